"""What the feature sets, and the gains that `ablate` found for them, look like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd  # noqa: TID253

from kaggle_blend.errors import format_list
from kaggle_blend.report.diagnosis_display import html_with_plots
from kaggle_blend.report.display import Table, as_text, number, score_format, sentence
from kaggle_blend.report.plot_data import BLUE, GREY, finish, label_text
from kaggle_blend.store.last_ablation import SetGain

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sets_table(sets: pd.DataFrame) -> Table:
    counts = ["" if pd.isna(count) else f"{count:,}" for count in sets["columns"]]
    rows = list(zip(sets["name"], sets["source"], counts, sets["holds"], strict=True))
    return Table(("set", "from", "columns", "holds"), rows, (2,))


class Ablation(pd.DataFrame):
    """A frame that shows itself. Whatever is taken from it is a plain one."""

    _metadata = ["metric"]  # noqa: RUF012

    @classmethod
    def of(cls, gains: Sequence[SetGain], metric: str) -> Ablation:
        frame = cls([asdict(gain) for gain in gains])
        frame.metric = metric
        return frame

    def tables(self) -> list[Table]:
        style = score_format([*self["score_with"], *self["score_without"]])
        rows = [
            (
                row.name,
                f"{row.gain:+{style}} ± {number(row.margin, style)}",
                number(row.score_without, style),
                _verdict(row),
            )
            for row in self.itertuples()
        ]
        note = f"With all sets, the CV {self.metric} is {number(self['score_with'].iloc[0], style)}."
        return [sentence(self._headline()), Table(("set", "adds (95%)", "without it", ""), rows, (1, 2), note)]

    def names_of(self, verdict: str) -> list[str]:
        """The sets of which it can be said that each "helps", "hurts" or is "within noise"."""
        return [row.name for row in self.itertuples() if _verdict(row) == verdict]

    def _headline(self) -> str:
        parts = []
        for verdict, lead in (("helps", "Worth keeping"), ("hurts", "Better left out")):
            if names := self.names_of(verdict):
                parts.append(f"{lead}: {format_list(names)}.")
        return " ".join(parts) or "No set adds more than noise to the others."

    def draw(self, ax: Axes) -> None:
        places = range(len(self), 0, -1)
        ax.errorbar(self["gain"], places, xerr=self["margin"], fmt="o", color=BLUE, capsize=3)
        ax.axvline(0, color=GREY, linestyle=":")
        ax.set_yticks(places, [label_text(name) for name in self["name"]])
        ax.set_ylim(0.4, len(self) + 0.6)
        ax.locator_params(axis="x", nbins=5)
        finish(ax, "What each feature set adds", f"gain in {label_text(self.metric)}, with its 95% interval")

    def __repr__(self) -> str:
        return as_text(self.tables())

    def _repr_html_(self) -> str:
        return html_with_plots(self.tables(), [self.draw])


def _verdict(row: Any) -> str:
    if not abs(row.gain) > row.margin:
        return "within noise"
    if row.gain > 0:
        return "helps"
    return "hurts"
