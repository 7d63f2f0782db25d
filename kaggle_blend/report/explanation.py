"""Showing what `explain` found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from kaggle_blend.diagnosis.bins import number_text
from kaggle_blend.diagnosis.explain import ModelDiagnosis
from kaggle_blend.errors import format_list
from kaggle_blend.report.diagnosis_display import MAX_ROWS, PlottedMixin, percent, short
from kaggle_blend.report.diagnosis_plots import share_bars, slice_bars
from kaggle_blend.report.display import Table, sentence
from kaggle_blend.report.sections import Drawing

# Below this R², the imitation says little about the model.
GOOD_IMITATION = 0.7
NOTABLE_RATIO = 1.2
SMALLEST_SHOWN, MAX_SLICES = 0.005, 6


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(PlottedMixin, ModelDiagnosis):
    """`Competition.explain` describes the fields."""

    def _tables(self) -> list[Table]:
        tables = [sentence(self._headline()), self._importance_table(), self._slices_table()]
        if len(self.missed):
            rows = [(short(name), percent(share)) for name, share in self.missed.iloc[:MAX_ROWS].items()]
            tables.append(Table(("missed", "share of its errors"), rows, (1,)))
        return [*tables, sentence(f"Next: {self._advice()}")]

    def _plots(self) -> dict[str, Drawing]:
        plots: dict[str, Drawing] = {}
        if self.importance.any():
            plots["importance"] = partial(share_bars, self.importance, "What it relies on", "share of importance")
        if len(self.slices):
            plots["slices"] = partial(slice_bars, self)
        if len(self.missed):
            plots["missed"] = partial(share_bars, self.missed, "What it has missed", "share of its errors predicted")
        return plots

    def _headline(self) -> str:
        name = "The blend" if self.name == "the blend" else repr(self.name)
        leading = self.importance[self.importance >= self.importance.max() / 4].index[:3]
        if not self.importance.any():
            relies = f"{name} follows no column."
        elif self.imitation < GOOD_IMITATION / 2:
            relies = f"{name} is hard to imitate from the files' columns."
        else:
            relies = f"{name} relies most on {format_list(leading)}."
        if self.missed.empty:
            return f"{relies} No column still predicts its errors."
        return f"{relies} It has missed something in {format_list(self.missed.index, 3)}."

    def _importance_table(self) -> Table:
        if not self.importance.any():
            return sentence("Its predictions hardly vary, so no column has any importance.")
        shown = self.importance[self.importance >= min(SMALLEST_SHOWN, self.importance.max())].iloc[:MAX_ROWS]
        rows = [(short(name), percent(share)) for name, share in shown.items()]
        if others := len(self.importance) - len(shown):
            rows.append((f"({others:,} more)", percent(self.importance.iloc[len(shown) :].sum())))
        note = f"From a quick model that reproduces {self.imitation:.0%} of its predictions' variance."
        if self.imitation < GOOD_IMITATION:
            note += " The rest is noise, or comes from other features, so take these shares as rough."
        return Table(("relies on", "share"), rows, (1,), note)

    def _slices_table(self) -> Table:
        if self.slices.empty:
            return sentence("No value or range of a column has more error than chance allows.")
        rows = [
            (short(one.column, 20), short(one.value), f"{one.rows:,}", number_text(one.error), f"{one.at_least:.2f}")
            for one in self.slices.iloc[:MAX_SLICES].itertuples()
        ]
        note = (
            f"The error is the mean {self.error_name}: {number_text(self.error)} over all rows. The last column "
            "is the least multiple of that which chance allows."
        )
        return Table(("worst in", "where it is", "rows", "error", "x usual"), rows, (2, 3, 4), note)

    def _advice(self) -> str:
        if len(self.missed):
            return f"make features from {format_list(self.missed.index[:3])}, and see with `ablate` what they add."
        if (self.slices["at_least"] >= NOTABLE_RATIO).any():
            column, value = self.slices.iloc[0][["column", "value"]]
            return f"read the rows where {column!r} is {value}, and look for what would tell them apart."
        return "add a model of another kind, and `blend`."
