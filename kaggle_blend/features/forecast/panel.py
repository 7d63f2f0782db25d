"""Finding the series: the columns that, with the time, tell the rows apart."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.features.forecast.clock import Clock
from kaggle_blend.folds import is_constant_within
from kaggle_blend.lazy import pd

MIN_PERIODS, MAX_PERIODS = 8, 60_000
MAX_KEYS, MAX_SHARED = 5, 5
# Shares of the rows: those alone in their series and period, and those that follow another of their series.
ALONE, FOLLOWING = 0.95, 0.5
# A table of all series and periods may have this many cells for each row.
MAX_CELLS_PER_ROW = 8
# The keys are looked for in the latest periods that hold so many rows.
SEARCH_ROWS = 200_000


@dataclass(frozen=True)
class Panel:
    """`keys` name a series, and there are none if there is only one. Test ends `horizon` periods after train.

    Series that agree in one of `shared`, such as a store or its type, may move together. `covariates` change within
    a series.
    """

    clock: Clock
    keys: tuple[str, ...]
    shared: tuple[str, ...]
    covariates: tuple[str, ...]
    horizon: int


@dataclass(frozen=True)
class Groups:
    """The combinations of values that some columns had in the training rows, as sorted hashes."""

    columns: tuple[str, ...]
    hashes: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, columns: Sequence[str]) -> Groups:
        return cls(tuple(columns), np.sort(pd.unique(_hashes(frame, columns))))

    def __len__(self) -> int:
        return len(self.hashes)

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """-1 for a new combination."""
        return pd.Index(self.hashes).get_indexer(_hashes(frame, self.columns))


def _hashes(frame: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    hashes = np.zeros(len(frame), np.uint64)
    for name in columns:
        column = frame[name]
        if column.dtype.kind == "f":
            values = np.nan_to_num(column.to_numpy(float), nan=np.inf) + 0.0
        else:
            values = column.array.codes.astype(float)
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(values))
    return hashes


def find_panel(train: pd.DataFrame, test: pd.DataFrame | None, time_units: Mapping[str, str]) -> Panel | None:
    """From typed frames. None if the rows are no regular series, as single sales or visits are not."""
    if not time_units or not set(time_units) <= set(train) or (clock := Clock.find(train, time_units)) is None:
        return None
    panel = _panel_by(clock, train, test, time_units)
    if panel is None and clock.measure == "days" and 1 <= clock.pace < 7:
        # Weekly series may each have a weekday of their own.
        return _panel_by(replace(clock, pace=7.0), train, test, time_units)
    return panel


def _panel_by(clock: Clock, train: pd.DataFrame, test: pd.DataFrame | None, times: Collection[str]) -> Panel | None:
    periods = clock.periods(train)
    train, periods = train[np.isfinite(periods)], periods[np.isfinite(periods)]
    if not MIN_PERIODS <= periods.max() + 1 <= MAX_PERIODS:
        return None
    periods = periods.astype(np.int64)
    others = [name for name in train if name not in (*times, *clock.columns)]
    discrete = [name for name in others if _is_discrete(train[name])]
    is_late = periods >= min(np.sort(periods)[-SEARCH_ROWS:][0], periods.max() - MIN_PERIODS)
    keys = _find_keys(train.loc[is_late, discrete], periods[is_late])
    if keys is None:
        return None
    groups = Groups.of(train, keys)
    series = groups.codes(train)
    if len(groups) * (periods.max() + 1) > MAX_CELLS_PER_ROW * len(train):
        return None
    fixed = [name for name in others if is_constant_within(series, pd.factorize(train[name])[0])]
    covariates = [name for name in others if name not in fixed and (name in discrete or train[name].dtype.kind == "f")]
    sizes = {name: train[name].nunique() for name in discrete if name in fixed}
    shared = sorted((name for name in sizes if 1 < sizes[name] <= len(groups) / 2), key=lambda name: name not in keys)
    horizon = max(1, int(periods.max()) // 10)
    if test is not None:
        horizon = _horizon(series, periods, groups.codes(test), clock.periods(test)) or horizon
    return Panel(clock, keys, tuple(sorted(shared[:MAX_SHARED], key=sizes.__getitem__)), tuple(covariates), horizon)


def _is_discrete(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return column.dtype.kind == "f" and not (column.to_numpy() % 1 > 0).any()


@dataclass(frozen=True)
class _Cells:
    """How many pairs of a series and a period have rows, and how many of those follow another."""

    filled: int
    following: int

    @classmethod
    def of(cls, frame: pd.DataFrame, keys: Sequence[str], periods: np.ndarray) -> _Cells:
        series = pd.factorize(_hashes(frame, keys))[0]
        cells = np.sort(pd.unique(series * (periods.max() + 2) + periods))
        return cls(len(cells), int(np.count_nonzero(np.diff(cells) == 1)))


def _find_keys(frame: pd.DataFrame, periods: np.ndarray) -> tuple[str, ...] | None:
    """A price or a count tells rows apart too, but only a key makes runs from one period to the next."""
    keys: list[str] = []
    cells = _Cells.of(frame, keys, periods)
    while cells.filled < len(frame) and len(keys) < MAX_KEYS:
        tried = {name: _Cells.of(frame, [*keys, name], periods) for name in frame if name not in keys}
        best = max(tried, key=lambda name: tried[name].following, default=None)
        if best is None or tried[best].following <= cells.following:
            break
        keys.append(best)
        cells = tried[best]
    for name in list(keys):
        rest = [key for key in keys if key != name]
        if (without := _Cells.of(frame, rest, periods)).following >= cells.following:
            keys, cells = rest, without
    if cells.filled < ALONE * len(frame) or cells.following < FOLLOWING * len(frame):
        return None
    return tuple(name for name in frame if name in keys)


def _horizon(series: np.ndarray, periods: np.ndarray, test_series: np.ndarray, test_periods: np.ndarray) -> int:
    """That of the usual series, or 0 if test does not come later."""
    ends = pd.Series(test_periods).groupby(test_series).max() - pd.Series(periods).groupby(series).max()
    if not (ends > 0).any():
        return 0
    return int(ends[ends > 0].quantile(0.5, interpolation="higher"))
