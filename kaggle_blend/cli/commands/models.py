"""`add`, `remove`, `rename`, `models` and `check`."""

import sys
from argparse import Namespace

from kaggle_blend.cli.command import (
    Commands,
    Result,
    UsageError,
    add_list,
    columns_or_none,
    metric_name,
    open_competition,
)
from kaggle_blend.cli.output import say, show, suggest
from kaggle_blend.errors import format_list

_BLEND = "`kaggle-blend blend` audits the models, blends them and writes the submission."


def register(commands: Commands) -> None:
    parser = commands.add(add, "bring in other people's prediction files")
    parser.add_argument("paths", metavar="PATH", nargs="*", help="files or folders")
    parser.add_argument("--name", metavar="N", help="with --oof and --test: one model, whatever its files are called")
    parser.add_argument("--oof", metavar="F", help="its out-of-fold predictions")
    parser.add_argument("--test", metavar="F", help="its test predictions")
    add_list(parser, "--id", "C", "the files' id columns, or none for file order")
    add_list(parser, "--column", "C", "the columns that hold the predictions")
    add_list(parser, "--classes", "LABEL", "the class of each prediction column")
    parser.add_argument("--prefix", metavar="TEXT", default="", help="put before each name, such as anna_")
    parser.add_argument("--overwrite", action="store_true", help="replace models of the same name")

    parser = commands.add(remove, "delete models or saved blends", metric=False)
    parser.add_argument("names", metavar="GLOB", nargs="+", help="names, or quoted globs such as 'exp*'")

    parser = commands.add(rename, "rename a model or a saved blend", metric=False)
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")

    parser = commands.add(models, "list the models, best first")
    parser.add_argument("patterns", metavar="GLOB", nargs="*", help="names, or quoted globs (default: all)")

    parser = commands.add(check, "audit the models, or check a submission")
    parser.add_argument("submission", metavar="SUBMISSION", nargs="?", help="a file to check against the sample")


def add(options: Namespace) -> Result:
    from kaggle_blend.report import tables

    is_pair = options.name and options.oof and not options.paths
    if not is_pair and not (options.paths and not (options.name or options.oof or options.test)):
        raise UsageError("Give either PATH..., or --name with --oof and --test.")
    comp = open_competition(options)
    given = {key: getattr(options, key) for key in ("name", "oof", "test", "column", "classes", "prefix", "overwrite")}
    added = comp.add(*options.paths, id=columns_or_none(options.id), **given)
    show(*tables.added_tables(added, metric_name(comp)))
    suggest(_BLEND)
    return Result({"metric": metric_name(comp), "models": added})


def remove(options: Namespace) -> Result:
    removed = open_competition(options).remove(*options.names)
    say(f"Removed {', '.join(removed)}.")
    return Result({"removed": removed})


def rename(options: Namespace) -> Result:
    open_competition(options).rename(options.old, options.new)
    say(f"Renamed {options.old} to {options.new}.")
    return Result({"old": options.old, "new": options.new})


def models(options: Namespace) -> Result:
    from kaggle_blend.report import tables

    comp = open_competition(options)
    summary = comp.models(*options.patterns)
    if options.patterns and summary.empty:
        say(f"No model matches {format_list(options.patterns)}.")
    else:
        show(tables.summary_table(summary, metric_name(comp), 50 if sys.stdout.isatty() else None))
        if len(summary) and sys.stdout.isatty():
            suggest(_BLEND)
    return Result(summary)


def check(options: Namespace) -> Result:
    findings = open_competition(options).check(options.submission)
    print(findings)
    return Result(findings, int(any(finding.action == "error" for finding in findings)))
