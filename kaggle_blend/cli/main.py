"""The entry point. Exit 0 is success, 1 a problem with the data, and 2 wrong usage."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from kaggle_blend.cli.parser import build_parser
from kaggle_blend.errors import BlendError


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console that is not UTF-8 cannot show every name.
            stream.reconfigure(errors="backslashreplace")
    parser = build_parser()
    options = parser.parse_args(arguments)

    from kaggle_blend.cli import commands
    from kaggle_blend.io.atomic import is_stdout
    from kaggle_blend.report.display import printable

    def say(label: str, message: object) -> None:
        print(f"{label}: {printable(message)}", file=sys.stderr)

    def show_warning(message: Any, *_: Any, **__: Any) -> None:
        say("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            # With `-o /dev/stdout`, the file is all that goes there.
            is_piped = is_stdout(Path(getattr(options, "output", ".")))
            with redirect_stdout(sys.stderr if is_piped else sys.stdout):
                code = getattr(commands, options.command)(options) or 0
            sys.stdout.flush()
            return code
        except commands.UsageError as fault:
            say("error", fault)
            return 2
        except BrokenPipeError:
            # The reader, such as `head`, has had enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (BlendError, OSError) as fault:
            say("error", fault)
            return 1
        except KeyboardInterrupt:
            say("stopped", "whatever was finished is saved.")
            return 130
