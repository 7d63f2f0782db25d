"""A result that shows itself as text within 80 columns, and with its plots in a notebook."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.report.display import DisplayMixin, Table, as_html, as_text, printable
from kaggle_blend.report.sections import Drawing, pictures

WIDTH, NAME_WIDTH, MAX_ROWS = 80, 24, 8


class PlottedMixin(DisplayMixin):
    def _plots(self) -> dict[str, Drawing]:
        """Those that have something to show, by kind."""
        raise NotImplementedError

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:
        """Draw one plot, by default the first, on the matplotlib Axes `ax` or on a new figure. Return the Axes."""
        plots = self._plots()
        kind = kind or next(iter(plots), None)
        if kind not in plots:
            raise BlendError(f"There is no plot {kind!r} of this. It has {', '.join(plots) or 'none'}.")
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
        plots[kind](ax)
        return ax

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(_lines(table)) for table in self._tables())

    def _repr_html_(self) -> str:
        return html_with_plots(self._tables(), self._plots().values())


def html_with_plots(tables: Iterable[Table], plots: Iterable[Drawing]) -> str:
    images = [
        f'<img alt="{escape(title)}" width="460" src="data:image/png;base64,{png}">' for title, png in pictures(plots)
    ]
    return f"{as_html(tables)}<div>{''.join(images)}</div>"


def sentence(text: str) -> Table:
    return Table((), [], note=text)


def short(name: object, width: int = NAME_WIDTH) -> str:
    text = printable(name)
    if len(text) <= width:
        return text
    return f"{text[: width - 8]}…{text[-7:]}"


def percent(share: float) -> str:
    if 0 < share < 0.095 or 0.99 < share < 0.9995:
        return f"{share:.1%}"
    return f"{share:.0%}"


def _lines(table: Table) -> Iterator[str]:
    """The last column and the note are wrapped."""
    if table.rows:
        cells = [row[:-1] for row in (table.header, *table.rows) if row]
        room = WIDTH - sum(max(map(len, column)) + 2 for column in zip(*cells, strict=True))
        rows = []
        for *first, last in table.rows:
            top, *more = _wrapped(last, max(room, 12)) or [""]
            rows += [[*first, top], *([*[""] * len(first), line] for line in more)]
        yield as_text([replace(table, rows=rows, note="")])
    yield from _wrapped(table.note, WIDTH)


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False)
