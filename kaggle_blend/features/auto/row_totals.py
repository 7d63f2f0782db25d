"""Totals along a row: its gaps, and the sum of columns that share a scale, such as symptoms, ratings or expenses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.made import Columns, Made, finite_float32
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import number_columns
from kaggle_blend.lazy import pd

MIN_COLUMNS = 3
MAX_TOTALS = 4


@dataclass(frozen=True)
class RowTotal:
    statistic: str
    inputs: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.statistic} of {self.inputs[0]} and {len(self.inputs) - 1} more"

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        if self.statistic == "gaps":
            return frame[list(self.inputs)].isna().sum(axis=1).to_numpy(np.float32)
        total, squares = np.zeros(len(frame)), np.zeros(len(frame))
        for name in self.inputs:
            values = frame[name].to_numpy(float, na_value=0.0)
            total += values
            squares += values**2
        if self.statistic == "sum":
            return finite_float32(total)
        return finite_float32(np.sqrt((squares / len(self.inputs) - (total / len(self.inputs)) ** 2).clip(0)))

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {self.name: self.values(frame)}

    def describe(self) -> str:
        return f"each row's {self.name} columns"


def row_totals(screen: Screen) -> list[Made]:
    some = screen.sample.iloc[:: 1 + len(screen.sample) // 2_000]
    with_gaps = tuple(some.columns[some.isna().any()])
    candidates = []
    if len(with_gaps) >= MIN_COLUMNS:
        candidates = [RowTotal("gaps", with_gaps)]
    for family in _families(some[number_columns(some)].astype(float)):
        candidates += [RowTotal("sum", family), RowTotal("spread", family)]
    return [Made(total, total.columns(screen.frame)) for total in screen.best_formulas(candidates, MAX_TOTALS)]


def _families(numbers: pd.DataFrame) -> list[tuple[str, ...]]:
    """Runs of neighbouring columns with a like spread and place."""
    runs: list[list[str]] = []
    spread, mean = numbers.std(), numbers.mean()
    for name in numbers.columns[spread > 0]:
        last = runs[-1][-1] if runs else name
        if runs and 0.4 < spread[name] / spread[last] < 2.5 and abs(mean[name] - mean[last]) < 2 * spread[last]:
            runs[-1].append(name)
        else:
            runs.append([name])
    return [tuple(run) for run in sorted(runs, key=len, reverse=True)[:10] if len(run) >= MIN_COLUMNS]
