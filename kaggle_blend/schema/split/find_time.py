"""Finding a time along which test's rows come after train's, or in stretches between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.errors import format_list
from kaggle_blend.folds import is_constant_within
from kaggle_blend.lazy import pd
from kaggle_blend.schema.split.columns import MISSING, Column, is_rescaled, joint_codes
from kaggle_blend.schema.split.data_split import DataSplit
from kaggle_blend.schema.split.find_groups import percent
from kaggle_blend.schema.split.signals import Signals
from kaggle_blend.schema.split.times import Kind, Times, calendar_unit, is_time_name

# Shares of test's rows.
MOST, NEARLY_ALL = 0.8, 0.98
# Two folds, and something before them to train on.
MIN_STEPS = 3
MAX_SERIES_COLUMNS = 8
# How many times longer than by chance a run of test's times must be.
MIN_STRETCH = 6
MIN_STRETCHES = 3


@dataclass(frozen=True)
class Later:
    """`share` of test's rows come after train's, or after those of their own series."""

    times: Times
    share: float
    series: Sequence[Column] = ()

    @property
    def split(self) -> DataSplit:
        series = [column.name for column in self.series]
        where = format_list(self.times.names)
        if series:
            where += f" within their {format_list(series)}"
        found = f"{percent(self.share)} of test's rows come after train's in {where}, and the target moves with it"
        return DataSplit("time", self.times.names, series, found)


def steps_of(times: np.ndarray) -> np.ndarray:
    """Each row's place among the distinct times."""
    known = np.isfinite(times)
    steps = np.full(len(times), MISSING, np.int32)
    steps[known] = np.unique(times[known], return_inverse=True)[1]
    return steps


def steps_to_a_common_end(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The same within each series, with the series laid side by side so that they end together."""
    from_end = pd.Series(times).groupby(series).rank(method="dense", ascending=False)
    steps: np.ndarray = (from_end.max() - from_end).fillna(MISSING).to_numpy(np.int32)
    return steps


def share_later(times: Times) -> float:
    """A few slips in train do not count, and test may start in the period in which train ends."""
    end, test = np.nanquantile(times.train, 0.99, method="lower"), times.test[np.isfinite(times.test)]
    if np.mean(test > end) < 0.5:
        return 0
    return float(np.mean(test >= end))


def find_named_time(
    candidates: Sequence[Times], features: Sequence[Column], signals: Signals, by: np.ndarray | None
) -> Later | None:
    """Among dates, and numbers that are named as times. The metric is worked out within each value of `by`."""
    found = []
    for times in candidates:
        if times.kind > Kind.NUMBER and _count(times) >= MIN_STEPS and (later := _later(times, features)):
            found.append(later)
    # The surest, and then the finest.
    found.sort(key=lambda later: (later.share >= NEARLY_ALL, later.times.kind, _count(later.times)), reverse=True)
    for later in found:
        steps = steps_of(later.times.train)
        if later.series:
            steps = steps_to_a_common_end(later.times.train, joint_codes(later.series)[: len(steps)])
        # Folds keep such periods whole anyway, which is enough unless one period tells of the next.
        are_scored_apart = by is not None and is_constant_within(by, steps) and steps.max() + 1 == len(np.unique(by))
        if are_scored_apart:
            has_effect = signals.drift_along
        else:
            has_effect = signals.move_along
        if has_effect(steps) or signals.move_within(steps, map(joint_codes, _possible_series(later.times, features))):
            return later
    return None


def find_unnamed_time(candidates: Sequence[Times], signals: Signals, groups: np.ndarray | None) -> Later | None:
    """A number that runs on into test is a counter or a batch, unless the target drifts along it."""
    for times in sorted(candidates, key=_count):
        if times.kind == Kind.NUMBER and _runs_on(times):
            values = times.train
            if groups is not None:
                # The rows of one group are alike anyway, so each group counts as one moment.
                moments = pd.Series(values).groupby(groups).transform("mean").to_numpy()
                values = np.where(groups == MISSING, values, moments)
            steps = steps_of(values)
            if signals.drift_along(steps) and not signals.are_sorted_along(steps):
                return Later(times, share_later(times))
    return None


def _count(times: Times) -> int:
    return int(pd.Series(times.train).nunique())


def _runs_on(times: Times) -> bool:
    """A measurement that is merely higher in test has fractions in no order, or starts far from train's end."""
    if share_later(times) < NEARLY_ALL:
        return False
    train = times.train[np.isfinite(times.train)]
    if is_rescaled(times.values, times.train_rows):
        return False
    is_count = (train == np.floor(train)).all() or (np.diff(train) >= 0).all()
    return bool(is_count and np.nanmin(times.test) - train.max() <= np.ptp(train) / 2)


def _later(times: Times, features: Sequence[Column]) -> Later | None:
    share = share_later(times)
    first, last = np.nanmin(times.train), np.nanmax(times.train)
    if times.kind == Kind.NAMED and np.nanmin(times.test) - last > 2 * (last - first):
        return None  # A filler such as 9999, or other units.
    if share >= NEARLY_ALL:
        return Later(times, share)
    best = Later(times, share)
    for series in _possible_series(times, features):
        if (within := _share_later_within(times, joint_codes(series))) > max(best.share + 0.01, 0.9):
            best = Later(times, within, series)
    if best.share < MOST:
        return None
    return best


def _possible_series(times: Times, features: Sequence[Column]) -> Iterator[list[Column]]:
    keys = [
        column
        for column in features
        if 2 <= column.levels <= column.train_rows / MIN_STEPS
        and column.overlap.seen >= MOST
        and not column.has_fractions
        and column.name not in times.names
        and not calendar_unit(column.name)
        and not is_time_name(column.name)
    ][:MAX_SERIES_COLUMNS]
    yield from ([key] for key in keys)
    yield from map(list, combinations(keys[:4], 2))
    if len(keys) > 2:
        yield keys[:3]


def _share_later_within(times: Times, series: np.ndarray) -> float:
    ends = np.full(series.max() + 1, np.nan)
    np.fmax.at(ends, series[: times.train_rows], times.train)
    return float(np.mean(times.test > ends[series[times.train_rows :]]))


@dataclass(frozen=True)
class Stretches:
    """The long runs of test's times that none of train's interrupts. `share` of test's rows lie in them."""

    starts: np.ndarray
    ends: np.ndarray
    share: float

    @classmethod
    def of(cls, times: Times) -> Stretches:
        train, test = (part[np.isfinite(part)] for part in (times.train, times.test))
        known = np.unique(train)
        unseen, rows = np.unique(test[~np.isin(test, known)], return_counts=True)
        _, firsts, lengths = np.unique(np.searchsorted(known, unseen), return_index=True, return_counts=True)
        is_long = lengths >= MIN_STRETCH * (len(known) + len(unseen)) / len(known)
        share = rows[np.repeat(is_long, lengths)].sum() / len(test)
        return cls(unseen[firsts[is_long]], unseen[(firsts + lengths - 1)[is_long]], float(share))


def find_periods(candidates: Sequence[Times], signals: Signals) -> DataSplit | None:
    for times in sorted((times for times in candidates if times.kind > Kind.NUMBER), key=_count, reverse=True):
        stretches = Stretches.of(times)
        if stretches.share < MOST or len(stretches.starts) < MIN_STRETCHES:
            continue
        if signals.move_along(steps_of(times.train)):
            found = (
                f"{percent(stretches.share)} of test's rows lie in {len(stretches.starts):,} stretches of "
                f"{format_list(times.names)} between train's, and the target moves with it"
            )
            return DataSplit("periods", times.names, evidence=found)
    return None
