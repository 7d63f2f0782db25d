"""The entry point. Exit 0 is success, 1 a problem with the data, and 2 wrong usage."""

import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from kaggle_blend.cli.command import Result, UsageError
from kaggle_blend.cli.output import complain, print_json
from kaggle_blend.cli.parser import build_parser
from kaggle_blend.errors import BlendError, BlendNotice

GC_THRESHOLD = 20_000
REUSED_BYTES = 30 * 2**20
OUT_OF_MEMORY = (
    "The machine ran out of memory. Whatever was finished is saved. Close other programs, or use fewer rows or "
    "columns, fewer --jobs in training, or fewer --models in a blend."
)
# How the system, the loader and the C++ libraries say so without a MemoryError.
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|cannot allocate memory|can't allocate memory|failed to map segment"
    r"|can't start new thread|failed to launch worker thread",
    re.IGNORECASE,
)


def program() -> int:
    """`main`, for a process that runs nothing else."""
    # Importing makes many objects and no garbage, and at the exit nothing needs collecting.
    gc.set_threshold(GC_THRESHOLD)
    # Once it has freed so large a block, glibc reuses smaller ones, and does not fault each in afresh.
    bytes(REUSED_BYTES)
    # OpenBLAS's idle threads spin for 2 to the power of this many cycles. Its own 28 costs a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Arrow's own allocator takes fresh memory for each thread, where the system's reuses what NumPy has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A console that is not UTF-8 cannot show every name.
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _run(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _run(words: list[str]) -> int:
    # Words that do not parse get their error as JSON too.
    as_json, stream = "--json" in words, sys.stdout
    warned: list[str] = []

    def show_warning(message: object, category: type[Warning], *_: object, **__: object) -> None:
        warned.append(str(message))
        complain("note" if issubclass(category, BlendNotice) else "warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            options = build_parser().parse_args(words)
            from kaggle_blend.io.atomic import is_stdout
            from kaggle_blend.store.cache import mapping_entries

            if is_stdout(Path(getattr(options, "output", None) or ".")):
                # With `-o /dev/stdout`, the file is all that goes there.
                stream = sys.stderr
            with redirect_stdout(io.StringIO() if (as_json := options.json) else stream), mapping_entries():
                result = options.run(options)
        except UsageError as error:
            sys.stderr.write(error.usage)
            result = _failure("error", error, 2)
        except BrokenPipeError:
            raise
        except Exception as error:
            if _is_out_of_memory(error):
                result = _failure("error", OUT_OF_MEMORY, 1)
            elif isinstance(error, BlendError | OSError):
                result = _failure("error", error, 1)
            else:
                raise
        except KeyboardInterrupt:
            result = _failure("stopped", "whatever was finished is saved.", 130)
    if as_json:
        print_json(result.value, warned, stream)
    return result.code


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, BlendError):
        return False
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def _failure(label: str, reason: object, code: int) -> Result:
    complain(label, reason)
    return Result({"error": str(reason) if label == "error" else f"{label}: {reason}", "exit_code": code}, code)
