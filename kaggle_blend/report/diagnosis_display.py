"""A result that shows itself as text, and with its plots in a notebook."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.report.display import DisplayMixin, Table, as_html, printable
from kaggle_blend.report.sections import Drawing, pictures

NAME_WIDTH, MAX_ROWS = 24, 8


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

    def _repr_html_(self) -> str:
        return html_with_plots(self._tables(), self._plots().values())


def html_with_plots(tables: Iterable[Table], plots: Iterable[Drawing]) -> str:
    images = [
        f'<img alt="{escape(title)}" width="460" src="data:image/png;base64,{png}">' for title, png in pictures(plots)
    ]
    return f"{as_html(tables)}<div>{''.join(images)}</div>"


def short(name: object, width: int = NAME_WIDTH) -> str:
    text = printable(name)
    if len(text) <= width:
        return text
    return f"{text[: width - 8]}…{text[-7:]}"


def percent(share: float) -> str:
    if 0 < share < 0.095 or 0.99 < share < 0.9995:
        return f"{share:.1%}"
    return f"{share:.0%}"
