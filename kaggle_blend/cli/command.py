"""What every command is made of. Like the commands' own files, it loads no numerical library until one runs."""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn

import kaggle_blend as kb
from kaggle_blend.errors import BlendError


class UsageError(Exception):
    """The words on the command line are wrong, whatever the data. `usage` is the line to show first."""

    def __init__(self, message: str, usage: str = "") -> None:
        super().__init__(message)
        self.usage = usage


@dataclass(frozen=True)
class Result:
    """What `--json` prints in place of the command's text, and the exit code. See `output.plain` for the types."""

    value: object
    code: int = 0


class Parser(ArgumentParser):
    """`more_help` makes the help's last paragraph, and is called only when that is shown."""

    more_help: Callable[[], str] | None = None

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, self.format_usage())

    def format_help(self) -> str:
        if self.more_help:
            self.epilog = self.more_help()
        return super().format_help()


class Commands:
    """`summaries` has those of the commands so far, by name."""

    def __init__(self, parser: Parser) -> None:
        # The help lists them by step, in place of argparse's one list.
        self._parsers = parser.add_subparsers(
            dest="command", required=True, metavar="COMMAND", help=SUPPRESS, prog="kaggle-blend"
        )
        self.summaries: dict[str, str] = {}

    def add(
        self,
        run: Callable[[Namespace], Result],
        summary: str,
        *,
        metric: bool = True,
        data: bool = False,
        output: str | None = None,
        artifacts: str = "artifacts",
    ) -> Parser:
        """Add the command that has the name of `run`, with the flags that commands share."""
        # No abbreviations, or a new flag could break a script that relied on one.
        description = f"{summary[0].upper()}{summary[1:]}."
        self.summaries[run.__name__] = summary
        parser = self._parsers.add_parser(run.__name__, description=description, allow_abbrev=False)
        parser.set_defaults(run=run)
        parser.add_argument(
            "--artifacts", metavar="DIR", default=artifacts, help=f"where predictions are kept (default: {artifacts})"
        )
        parser.add_argument("--json", action="store_true", help="print the result, or the error, as JSON")
        if metric:
            parser.add_argument("--metric", metavar="MODULE:NAME", help="your own metric again, if init was given one")
        if data:
            parser.add_argument("--data", metavar="DIR", help="where the competition's files are now, if they moved")
        if output:
            parser.add_argument("-o", "--output", metavar="FILE", default=output, help=f"default: {output}")
        return parser


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_list(group: Any, flag: str, metavar: str, help: str) -> None:
    group.add_argument(flag, metavar=metavar, action="extend", nargs="+", help=help)


def columns_or_none(names: list[str] | None) -> list[str] | None:
    if names == ["none"]:
        return []
    return names


def metric_of(text: str | None) -> Any:
    from kaggle_blend.metrics.registry import built_in

    if text is None:
        return None
    module, colon, name = text.partition(":")
    if not colon:
        return built_in(text).name
    sys.path.insert(0, os.getcwd())
    try:
        metric = getattr(import_module(module.removesuffix(".py")), name)
    except Exception as error:
        raise BlendError(
            f"Cannot load the metric {text} ({type(error).__name__}: {error}). Check the module and name."
        ) from error
    if not isinstance(metric, kb.Metric):
        raise BlendError(f"{text} is not a kb.Metric. Wrap it: kb.Metric(function, greater_is_better=..., needs=...).")
    return metric


def open_competition(options: Namespace) -> "kb.Competition":
    data, metric = (getattr(options, key, None) for key in ("data", "metric"))
    return kb.Competition(options.artifacts, data=data, metric=metric_of(metric))


def metric_name(comp: "kb.Competition") -> str:
    return comp._artifacts.manifest.metric
