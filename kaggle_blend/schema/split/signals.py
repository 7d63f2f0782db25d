"""Whether rows that lie together, in a group or in time, have alike targets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from kaggle_blend.lazy import pd
from kaggle_blend.schema.split.columns import MISSING, Column
from kaggle_blend.tasks.ground_truth import GroundTruth

# How often chance alone may pass for an effect.
FALSE_ALARMS = 1e-3
MAX_TARGETS, MAX_FEATURES, MAX_SLOPES = 4, 30, 8
MAX_BINS, ROWS_PER_BIN = 16, 50
# Drift shows in neighbouring blocks, which must be long enough for the likeness of nearby rows not to pass for it.
DRIFT_BLOCKS, MIN_DRIFT_BLOCKS = 40, 6


@dataclass(frozen=True)
class Signals:
    """A centred row for each thing that may differ between groups or times.

    `residuals` are the `targets` less what the features explain. `slopes` are high where a feature counts for more.
    """

    targets: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray

    @classmethod
    def of(cls, truth: GroundTruth, features: Sequence[Column]) -> Signals:
        targets = _targets(truth)
        residuals = targets.copy()
        features = [column for column in features if column.levels > 1]
        binned = [bins for column in features[:MAX_FEATURES] if (bins := _bins(column)) is not None]
        for bins in binned * 2:
            for row in residuals:
                row -= _means(row, bins)[bins]
        numbers = [column.numbers[: len(truth)] for column in features if column.numbers is not None]
        slopes = [residuals[0] * _ranks(values) for values in numbers[:MAX_SLOPES]]
        centred = [row - row.mean() for row in slopes]
        return cls(targets, residuals, np.reshape(centred, (len(slopes), len(truth))))

    def differ_between(self, groups: np.ndarray) -> bool:
        return self._least_chance(groups) < FALSE_ALARMS

    def share_between(self, groups: np.ndarray) -> float:
        """Of the first residual's variance, beyond what chance puts there."""
        known = groups != MISSING
        values, codes = self.residuals[0, known], groups[known]
        within = np.sum((values - _means(values, codes)[codes]) ** 2) / max(len(codes) - len(np.unique(codes)), 1)
        return float(1 - within / max(values.var(), 1e-12))

    def move_along(self, steps: np.ndarray) -> bool:
        """At any pace: from each time to the next, or over long stretches."""
        scales = [steps, *(_blocks(steps, count) for count in (3, 12, 50, 400, 5_000) if count < steps.max())]
        return min(map(self._least_chance, scales)) * len(scales) < 10 * FALSE_ALARMS

    def move_within(self, steps: np.ndarray, all_series: Iterable[np.ndarray]) -> bool:
        """Series that each go their own way cancel out when they are taken together."""
        known = steps != MISSING
        chances, blocks = [], [_blocks(steps, count)[known] for count in (4, 16)]
        for codes in all_series:
            series = codes[: len(steps)][known]
            cells = [series * (block.max() + 1) + block for block in blocks]
            for row in self.residuals[:, known]:
                centred = row - _means(row, series)[series]
                # Rows that were centred together are a little unlike by that alone.
                unlikeness = (_means(centred**2, series) / (np.bincount(series) - 1).clip(min=1))[series]
                for groups in cells:
                    expected = -unlikeness @ (np.bincount(groups)[groups] - 1)
                    chances.append(_chance_of_likeness(centred, groups, expected))
        return bool(chances) and min(chances) * len(chances) < FALSE_ALARMS

    def drift_along(self, steps: np.ndarray) -> bool:
        """Whether one stretch is like the next, as times are and batches are not."""
        blocks = _blocks(steps, DRIFT_BLOCKS)
        if blocks.max() + 1 < MIN_DRIFT_BLOCKS:
            return False
        known = blocks != MISSING
        chances = [_chance_of_drift(_means(row[known], blocks[known])) for row in self.residuals]
        return min(chances) * len(chances) < FALSE_ALARMS

    def are_sorted_along(self, steps: np.ndarray) -> bool:
        """As where a file was sorted by its target, and then numbered."""
        changes = np.diff(self.targets[:, np.argsort(steps, kind="stable")])
        is_monotonic = (changes >= 0).all(axis=1) | (changes <= 0).all(axis=1)
        return bool((is_monotonic | (np.count_nonzero(changes, axis=1) <= 2)).all())

    def _least_chance(self, groups: np.ndarray) -> float:
        known = groups != MISSING
        rows = [*self.targets, *self.residuals, *self.slopes]
        return min(_chance_of_likeness(row[known], groups[known]) for row in rows) * len(rows)


def _targets(truth: GroundTruth) -> np.ndarray:
    y = truth.y
    if truth.task.target.has_codes and y.ndim == 1:
        counts = np.bincount(y[y >= 0])
        commonest = np.argsort(-counts, kind="stable")[: min(len(counts) - 1, MAX_TARGETS) or 1]
        columns = [np.where(y < 0, np.nan, y == code) for code in commonest]
    else:
        columns = list(y.reshape(len(y), -1).T[:MAX_TARGETS].astype(float))
        if truth.task.target.has_codes:
            columns = [np.where(column < 0, np.nan, column) for column in columns]
    return np.array([_ranks(column) for column in columns])


def _ranks(values: np.ndarray) -> np.ndarray:
    """Centred, with 0 for gaps. Ranks keep a few huge values from deciding."""
    ranks = pd.Series(values).rank(pct=True)
    centred: np.ndarray = (ranks - ranks.mean()).fillna(0).to_numpy()
    return centred


def _bins(column: Column) -> np.ndarray | None:
    rows = column.train_rows
    if column.levels * ROWS_PER_BIN <= rows:
        return column.train_codes + 1
    if column.numbers is None:
        return None
    return ((_ranks(column.numbers[:rows]) + 0.5) * min(MAX_BINS, rows // ROWS_PER_BIN + 1)).astype(int)


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means: np.ndarray = np.bincount(groups, values) / np.bincount(groups).clip(min=1)
    return means


def _blocks(steps: np.ndarray, count: int) -> np.ndarray:
    """Runs of whole steps, with about as many rows in each."""
    sizes = np.bincount(steps[steps != MISSING])
    block_of = np.unique((np.cumsum(sizes) - sizes) * count // sizes.sum(), return_inverse=True)[1]
    return np.append(block_of, MISSING)[steps]


def _chance_of_likeness(values: np.ndarray, groups: np.ndarray, expected: float = 0) -> float:
    """The sum of products over pairs within groups, against its own spread, so that variances may differ."""
    squares = values * values
    sum_of_squares = np.bincount(groups, squares)
    products = np.sum(np.bincount(groups, values) ** 2 - sum_of_squares) - expected
    variances = (sum_of_squares**2 - np.bincount(groups, squares * squares)).clip(min=0)
    if variances.sum() < 1e-12:
        return 1
    # With few groups the sum is skewed, as a chi-square with the same third moment is.
    freedom = variances.sum() ** 3 / np.sum(variances**1.5) ** 2
    return float(special.chdtrc(freedom, max(0, freedom + products * np.sqrt(freedom / variances.sum()))))


def _chance_of_drift(means: np.ndarray) -> float:
    """The lesser of that of a trend, and that of neighbours as alike as these."""
    means, count = means - means.mean(), len(means)
    if means @ means < 1e-12:
        return 1
    neighbours = means[1:] @ means[:-1] / (means @ means)
    trend = min(np.corrcoef(means, np.arange(count))[0, 1] ** 2, 1)
    of_neighbours = special.ndtr(-(neighbours + 1 / count) * np.sqrt(count))
    return 2 * float(min(of_neighbours, special.betainc((count - 2) / 2, 0.5, 1 - trend)))
