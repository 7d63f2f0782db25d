"""The levels of the audit's sampled rows, in each column or pair of columns that a target could be encoded by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.audit.levels import MAX_PAIRED_ROWS, level_codes
from kaggle_blend.lazy import pd

MIN_ROWS, MAX_KEYS, MAX_PAIRED_COLUMNS = 40, 100, 8


@dataclass(frozen=True)
class SampledKey:
    """For train's sampled rows and then test's. A row `is_alone` if no other train row has its level."""

    name: str
    codes: np.ndarray
    is_alone: np.ndarray


def sampled_keys(train: pd.DataFrame, rows: np.ndarray, test: pd.DataFrame) -> list[SampledKey]:
    """`rows` are train's sampled ones, and `test` has only its own. Keys with more levels leak more, and come first."""
    found = []
    for name, codes in _keys(train, test):
        counts = np.bincount(codes[: len(train)], minlength=codes.max() + 1)
        is_alone = np.r_[counts[codes[rows]] == 1, counts[codes[len(train) :]] == 0]
        if np.count_nonzero(~is_alone[: len(rows)]) >= MIN_ROWS:
            sampled = level_codes(np.r_[codes[rows], codes[len(train) :]])
            found.append(SampledKey(name, sampled.astype(np.min_scalar_type(len(sampled))), is_alone))
    return sorted(found, key=lambda key: -int(key.codes.max()))[:MAX_KEYS]


def _keys(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each one's name, and a code for each row of train and then of test."""
    coarse: list[tuple[str, np.ndarray]] = []
    for name in test.columns:
        codes = level_codes(pd.concat([train[name], test[name]]))
        yield repr(name), codes
        if codes.max() < len(codes) // 4 and len(train) <= MAX_PAIRED_ROWS:
            coarse = sorted([*coarse, (repr(name), codes)], key=lambda named: -named[1].max())[:MAX_PAIRED_COLUMNS]
    for (first, outer), (second, inner) in combinations(coarse, 2):
        yield f"{first} and {second}", level_codes(outer.astype(np.int64) * (inner.max() + 1) + inner)
