"""A part of a page: a title, tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kaggle_blend.report.display import Table

# Draws on one matplotlib Axes.
Drawing = Callable[[Any], object]


@dataclass(frozen=True)
class Section:
    title: str
    tables: Sequence[Table]
    plots: Sequence[Drawing] = ()


def pictures(drawings: Iterable[Drawing]) -> Iterator[tuple[str, str]]:
    """The title of each, and its PNG in base 64."""
    from matplotlib.figure import Figure

    for draw in drawings:
        figure = Figure((6.4, 4.6), layout="constrained")
        draw(ax := figure.subplots())
        with warnings.catch_warnings():
            # The tables show any name in full; a plot's font may lack some of its letters.
            warnings.filterwarnings("ignore", "Glyph")
            figure.savefig(png := io.BytesIO(), format="png", dpi=150, facecolor="white")
        yield ax.get_title("left"), base64.b64encode(png.getvalue()).decode()
