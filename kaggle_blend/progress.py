"""A progress bar for terminals and notebooks that stays out of logs and pipes."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

NOTEBOOK_REFRESH_SECONDS = 0.2
Advance = Callable[[], None]


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Advance]:
    """Yield a function to call after each step."""
    if _is_notebook():
        yield from _in_notebook(label, total)
    elif sys.stderr.isatty():
        yield from _in_terminal(label, total)
    else:
        yield lambda: None


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a line of text in place of the one before."""
    if _is_notebook():
        from IPython.display import Pretty, display

        handle = display(Pretty(""), display_id=True)
        try:
            yield lambda text: handle.update(Pretty(text))
        finally:
            handle.update(Pretty(""))
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting") as status:
            yield lambda text: status.update(Text(text))
    else:
        yield lambda text: None


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython() is not None


def _in_terminal(label: str, total: int | None) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def _in_notebook(label: str, total: int | None) -> Iterator[Advance]:
    """Plain HTML, because rich's live display needs the ipywidgets extension."""
    from html import escape

    from IPython.display import HTML, display

    done, drawn = 0, 0.0

    def bar() -> HTML:
        if total:
            filled, count = (f' value="{done}" max="{total}"', f"{done}/{total}")
        else:
            filled, count = ("", str(done))
        return HTML(f"<span>{escape(label)} <progress{filled}></progress> {count}</span>")

    def advance() -> None:
        nonlocal done, drawn
        done += 1
        if time.monotonic() - drawn > NOTEBOOK_REFRESH_SECONDS:
            drawn = time.monotonic()
            handle.update(bar())

    handle = display(bar(), display_id=True)
    try:
        yield advance
    finally:
        handle.update(HTML(""))
