"""Folds that set their validation rows apart as the test rows are set apart.

Time folds are 3 to 5 periods at the end of train: as long as the test, after the same pause, as far as train's length
allows, and longer if they would hold few rows. Series have their ends lined up. Groups are balanced in size and class.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.folds import DEFAULT_FOLDS, Folds, check_count, dealt_group_folds, group_folds, last_periods
from kaggle_blend.io.table import TableReader
from kaggle_blend.lazy import pd
from kaggle_blend.schema.split.columns import MISSING, Column, id_prefix, joint_codes
from kaggle_blend.schema.split.data_split import DataSplit
from kaggle_blend.schema.split.find_time import Stretches, steps_of, steps_to_a_common_end
from kaggle_blend.schema.split.times import Times, read_times

# A blend is scored from the second time fold on, so it needs a few.
MIN_TIME_FOLDS = 3
# A fold is longer than the test period if it would otherwise hold too few rows to fit a blend to.
ENOUGH_ROWS, ENOUGH_SHARE = 1_000, 1 / 15
MIN_PERIODS = 10
MAX_BALANCED_GROUPS = 20_000


@dataclass(frozen=True)
class ChosenFolds:
    """`scheme` describes them. `groups` are what they keep whole."""

    folds: Folds
    scheme: str
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Imitation:
    split: DataSplit
    train: TableReader
    test: TableReader

    def folds(self, count: int | None, gap: int | None, seed: int, strata: np.ndarray | None) -> ChosenFolds:
        """With no `count` or `gap`, the test rows decide them."""
        if self.split.kind == "time":
            return self._time_folds(count, gap)
        groups = self.groups()
        distinct = int(groups.max()) + 1
        if count is None:
            count = min(DEFAULT_FOLDS, distinct)
        if distinct <= MAX_BALANCED_GROUPS:
            make = group_folds
        else:
            make = dealt_group_folds
        return ChosenFolds(make(groups, count, seed, strata), f"{self.split}, seed {seed}", groups)

    def groups(self) -> np.ndarray:
        """Each train row's. A row with none is a group of its own."""
        if self.split.kind == "periods":
            codes = _periods(self._times())
        elif self.split.kind == "copies" or len(self.split.columns) > 1:
            codes = joint_codes(self._in_train(self.split.columns))
        else:
            (column,) = self._in_train(self.split.columns)
            codes = (id_prefix(column) if self.split.kind == "id_prefix" else column).codes
        codes = np.where(codes == MISSING, -1 - np.arange(len(codes)), codes)
        groups: np.ndarray = pd.factorize(codes)[0].astype(np.int32)
        return groups

    def _in_train(self, names: Sequence[str]) -> Iterator[Column]:
        table = self.train.read(names)
        return (Column.of(name, table[name], table[name][:0]) for name in names)

    def _in_both(self, names: Sequence[str]) -> list[Column]:
        train, test = self.train.read(names), self.test.read([self.test.require(name, "the folds") for name in names])
        return [Column.of(*parts) for parts in zip(names, train.columns, test.columns, strict=True)]

    def _times(self) -> Times:
        times = read_times(self._in_both(self.split.columns))
        if times is None:
            raise BlendError(
                f"The folds should go by {format_list(self.split.columns)}, but some of its cells are no times. "
                "Correct them, or pass time='none' (--time none)."
            )
        return times

    def _time_folds(self, count: int | None, gap: int | None) -> ChosenFolds:
        times = self._times()
        if self.split.series:
            timeline = _of_series(times, joint_codes(self._in_both(self.split.series)))
        else:
            timeline = _of_one_series(times)
        rows_before = np.cumsum(np.bincount(timeline.steps))
        distinct, rows = len(rows_before), int(rows_before[-1])

        def room(folds: int) -> int:
            """The steps that can be validated, while the first fold trains on as many rows as it validates."""
            return distinct - 1 - int(np.searchsorted(rows_before, rows // (folds + 1)))

        if count is None:
            counts = range(DEFAULT_FOLDS, MIN_TIME_FOLDS, -1)
            # A period may be a little short, as a year is of a leap year.
            count = next((folds for folds in counts if room(folds) >= 0.9 * folds * timeline.horizon), MIN_TIME_FOLDS)
            count = min(count, distinct - 1)
        check_count(count, distinct - 1, "timestamps after the first")
        wanted = count * min(ENOUGH_ROWS, rows * ENOUGH_SHARE)
        enough = -(-(distinct - 1 - int(np.searchsorted(rows_before, rows - wanted))) // count)
        span = max(1, min(max(timeline.horizon, enough), room(count) // count))
        if gap is None:
            gap = min(timeline.gap, (distinct - count * span) // 2)
        scheme = f"{self.split}, {pluralize(span, 'timestamp')} each (test spans {timeline.horizon:,})"
        if gap:
            scheme += f", gap {gap:,}"
        return ChosenFolds(last_periods(timeline.steps, count, span, gap), scheme)


@dataclass(frozen=True)
class _Timeline:
    """Test would cover `horizon` of train's `steps`, after a `gap` of so many."""

    steps: np.ndarray
    horizon: int
    gap: int = 0


def _of_one_series(times: Times) -> _Timeline:
    # A row with no time is only trained on.
    steps = steps_of(times.train).clip(min=0)
    known = np.unique(times.train[np.isfinite(times.train)])
    test = times.test[np.isfinite(times.test)]
    start, end = np.quantile(test, [0.001, 0.999], method="nearest")
    pauses = np.diff(known)
    pace = float(np.median(pauses))

    def steps_in(duration: float) -> int:
        if duration > known[-1] - known[0]:
            return round(duration / pauses.mean())
        return len(known) - int(np.searchsorted(known, known[-1] - duration + pace / 2))

    pause = start - known[-1]
    gap = steps_in(pause - pace) if pause > pauses.max() else 0
    return _Timeline(steps, max(1, steps_in(end - start + pace)), gap)


def _of_series(times: Times, series: np.ndarray) -> _Timeline:
    rows = times.train_rows
    steps = steps_to_a_common_end(times.train, series[:rows]).clip(min=0)
    horizon = pd.Series(times.test).groupby(series[rows:]).nunique().median()
    return _Timeline(steps, max(1, round(horizon)))


def _periods(times: Times) -> np.ndarray:
    """Train's time between the stretches of test, cut into periods about as long as those."""
    stretches, known = Stretches.of(times), np.isfinite(times.train)
    train = times.train[known]
    if not len(stretches.starts):
        return steps_of(times.train)
    length = min(np.median(stretches.ends - stretches.starts), np.ptp(train) / MIN_PERIODS)
    run = np.searchsorted(stretches.starts, train)
    by_run = pd.Series(train).groupby(run)
    start = by_run.transform("min").to_numpy()
    duration = np.maximum(by_run.transform("max").to_numpy() - start, length)
    pieces = np.round(duration / length)
    piece = np.minimum((train - start) / duration * pieces, pieces - 1).astype(np.int64)
    periods = np.full(len(known), MISSING, np.int64)
    periods[known] = run * (piece.max() + 1) + piece
    return periods
