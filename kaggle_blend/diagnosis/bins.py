"""A typed column cut into bins that have names: its levels, or ranges of its numbers."""

from __future__ import annotations

import calendar
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.encoding import View
from kaggle_blend.lazy import pd

GAP = "(empty)"
_CALENDAR: dict[str, Callable[[int], str]] = {
    "month": lambda month: calendar.month_name[month],
    "day_of_week": lambda day: calendar.day_name[day],
    "hour": lambda hour: f"hour {hour}",
}


@dataclass(frozen=True)
class Bins:
    """`codes` run from 0, and `len(lows)` marks a gap. Ordered bins have `highs`, and a level's name is its low."""

    codes: np.ndarray
    lows: list[str]
    highs: list[str] | None = None

    @property
    def gap(self) -> int:
        return len(self.lows)

    def totals(self, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.codes, amounts, self.gap + 1)

    def name(self, first: int, last: int) -> str:
        """Of a run of bins."""
        if first == self.gap:
            return GAP
        if self.highs is None or self.lows[first] == self.highs[last]:
            return self.lows[first]
        return f"{self.lows[first]} to {self.highs[last]}"


def bins_of(column: pd.Series, count: int) -> Bins:
    """Numbers, dates and the lengths of texts get about `count` bins of equal size."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _levels(column.array.codes, [str(level) for level in column.dtype.categories])
    frame = column.to_frame("column")
    if column.dtype.kind == "M":
        return _ranges(View("column", "days").read(frame), count, _date_text)
    if isinstance(column.dtype, pd.StringDtype):
        return _ranges(View("column", "length").read(frame), count, lambda length: f"{length:.0f} chars")
    return _ranges(View("column").read(frame), count, number_text)


def every_binning(column: pd.Series, count: int) -> Iterator[Bins]:
    """`bins_of`, and also a date's calendar, and the values of a number or text that repeats them."""
    yield bins_of(column, count)
    if column.dtype.kind == "M":
        for part, name in _CALENDAR.items():
            codes, values = pd.factorize(getattr(column.dt, part))
            yield _levels(codes, [name(int(value)) for value in values])
    elif not isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = pd.factorize(column)
        if count < len(values) <= len(column) / 4:
            names = [str(value) for value in values.to_numpy()]
            if column.dtype.kind == "f":
                names = [name.removesuffix(".0") for name in names]
            yield _levels(codes, names)


def number_text(value: float) -> str:
    if abs(value) >= 1_000 and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.4g}"


def _date_text(days: float) -> str:
    return str(np.datetime64(int(np.floor(days)), "D"))


def _levels(codes: np.ndarray, names: list[str]) -> Bins:
    codes = codes.astype(np.intp)
    return Bins(np.where(codes < 0, len(names), codes), names)


def _ranges(values: np.ndarray, count: int, as_text: Callable[[float], str]) -> Bins:
    distinct, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
    starts = np.arange(len(distinct))
    if len(distinct) > count:
        # By the middle of each value's rows, so that a very common value has a bin to itself.
        places = ((sizes.cumsum() - sizes / 2) * count / sizes.sum()).astype(int)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
    lows, highs = distinct[starts], distinct[np.roll(starts, -1) - 1]
    codes = np.where(np.isnan(values), len(lows), np.searchsorted(lows, values, side="right") - 1)
    return Bins(codes, [as_text(low) for low in lows], [as_text(high) for high in highs])
