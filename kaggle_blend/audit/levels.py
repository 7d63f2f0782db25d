"""Train's rows grouped by a column, or by a pair of columns, as a target encoding groups them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from kaggle_blend.lazy import pd

# In a larger level, a row's target is too small a part of the mean to matter.
MAX_LEVEL_ROWS = 500
MIN_LEVELS, MAX_ROWS, MAX_PAIRS, MAX_KEYS = 12, 20_000, 66, 200
# Pairs are formed on about so many rows. On ten million they would take minutes.
MAX_PAIRED_ROWS = 300_000


@dataclass(frozen=True)
class Levels:
    """Some whole levels of a key. `rows` are train's, level after level, and `codes` number their levels from 0.

    `coverage` is the share of train that they stand for: the rest is in large levels.
    """

    key: str
    rows: np.ndarray
    codes: np.ndarray
    coverage: float

    @classmethod
    def of(cls, key: str, codes: np.ndarray) -> Levels | None:
        """From a code for each train row. None if too few small levels have several rows."""
        counts = np.bincount(codes)
        small = np.random.default_rng(0).permutation(np.flatnonzero(counts <= MAX_LEVEL_ROWS))
        chosen = small[np.cumsum(counts[small]) <= MAX_ROWS]
        if np.count_nonzero(counts[chosen] > 1) < MIN_LEVELS:
            return None
        is_chosen = np.zeros(len(counts), bool)
        is_chosen[chosen] = True
        rows = np.flatnonzero(is_chosen[codes])
        rows = rows[np.argsort(codes[rows], kind="stable")]
        return cls(key, rows.astype(np.int32), _renumbered(codes[rows]), float(counts[small].sum() / len(codes)))

    def where(self, is_kept: np.ndarray) -> Levels:
        """`is_kept` has a flag for each of `rows`."""
        if is_kept.all():
            return self
        return Levels(self.key, self.rows[is_kept], _renumbered(self.codes[is_kept]), self.coverage)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes)

    def means(self, values: np.ndarray) -> np.ndarray:
        """One for each level, of a value for each of `rows`."""
        return np.bincount(self.codes, values) / self.counts

    def deviations(self, values: np.ndarray) -> np.ndarray:
        return values - self.means(values)[self.codes]


def _renumbered(ordered: np.ndarray) -> np.ndarray:
    return np.cumsum(np.diff(ordered, prepend=ordered[:1]) != 0, dtype=np.int32)


def level_codes(column: pd.Series | np.ndarray) -> np.ndarray:
    try:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
    except TypeError:  # Its cells are lists.
        return np.zeros(len(column), np.int32)
    return codes.astype(np.int32)


def levels_in(columns: pd.DataFrame) -> list[Levels]:
    return list(islice(filter(None, _candidates(columns)), MAX_KEYS))


def _candidates(columns: pd.DataFrame) -> Iterator[Levels | None]:
    coarse: list[tuple[str, np.ndarray]] = []
    for name, column in columns.items():
        codes = level_codes(column)
        yield Levels.of(repr(name), codes)
        if 0 < codes.max() < len(codes) // 10:
            coarse.append((repr(name), codes))
    # Those with the most levels first, since their pairs leak the most.
    coarse.sort(key=lambda named: -named[1].max())
    pairs = sorted(combinations(range(len(coarse)), 2), key=max)[:MAX_PAIRS]
    samples = {one: _some_whole_levels(coarse[one][1]) for one in {one for one, _ in pairs}}
    for one, other in pairs:
        (first, outer), (second, inner), rows = coarse[one], coarse[other], samples[one]
        codes = outer[rows].astype(np.int64) * (inner[rows].max() + 1) + inner[rows]
        if codes.max() > 4 * len(codes):
            codes = level_codes(codes)
        if levels := Levels.of(f"{first} and {second}", codes):
            yield replace(levels, rows=rows[levels.rows])


def _some_whole_levels(codes: np.ndarray) -> np.ndarray:
    """Their rows, which also hold whole levels of any pair with this column."""
    counts = np.bincount(codes)
    order = np.random.default_rng(0).permutation(len(counts))
    is_chosen = np.zeros(len(counts), bool)
    is_chosen[order] = np.cumsum(counts[order]) - counts[order] < MAX_PAIRED_ROWS
    return np.flatnonzero(is_chosen[codes]).astype(np.int32)
