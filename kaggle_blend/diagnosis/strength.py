"""How much of the target one column gives by itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.diagnosis.bins import every_binning
from kaggle_blend.diagnosis.sample import halves_of
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.ground_truth import GroundTruth

MAX_TARGETS, MIN_ROWS, MAX_BINS = 12, 30, 32


@dataclass(frozen=True)
class _Goal:
    """One target or class, as standardised ranks on the `rows` that have it."""

    rows: np.ndarray
    ranks: np.ndarray
    half: np.ndarray


class Strength:
    """Ranks keep a few large targets from deciding it. Classes are averaged, and of several targets the best counts."""

    def __init__(self, truth: GroundTruth, clusters: np.ndarray) -> None:
        self._goals, half = [], halves_of(clusters)
        self._has_classes = truth.task.prediction.has_class_columns
        for values in truth.task.prediction.expected(truth.y).T[:MAX_TARGETS]:
            rows = np.flatnonzero(~np.isnan(values))
            if len(rows) < MIN_ROWS:
                continue
            ranks = pd.Series(values[rows]).rank()
            # A class of a few rows is easily singled out by chance.
            if len(rows) - ranks.value_counts().max() >= MIN_ROWS / 3 and 0 < half[rows].mean() < 1:
                self._goals.append(_Goal(rows, ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy(), half[rows]))

    def of(self, column: pd.Series) -> float:
        """The R² of its bins' means, each half of the rows predicted from the other, or that of a rising curve."""
        if not self._goals:
            return 0.0
        count = int(np.clip(len(column) // 60, 3, MAX_BINS))
        shares = [
            [_cross_fitted(bins.codes[goal.rows], goal) for goal in self._goals]
            for bins in every_binning(column, count)
        ]
        if column.dtype.kind == "f":
            ranks = column.rank().to_numpy()
            shares.append([_in_order(ranks[goal.rows], goal) for goal in self._goals])
        by_goal = np.max(shares, axis=0).clip(0)
        return float(by_goal.mean() if self._has_classes else by_goal.max())


def _cross_fitted(codes: np.ndarray, goal: _Goal) -> float:
    # The last bit is the half.
    cells, size = 2 * codes + goal.half, 2 * codes.max() + 2
    counts, sums = np.bincount(cells, minlength=size), np.bincount(cells, goal.ranks, size)
    # Shrinking serves a weak column, and would hide one that is exact.
    errors = [goal.ranks - (sums / (counts + prior))[cells ^ 1] for prior in (1e-9, 3)]
    return float(1 - np.mean(np.square(errors), axis=1).min())


def _in_order(ranks: np.ndarray, goal: _Goal) -> float:
    """Spearman's correlation squared, or 1 if the target is a step function of the column. Bins are too coarse."""
    if np.isnan(ranks).any() or not np.ptp(ranks):
        return 0.0
    correlation = np.corrcoef(ranks, goal.ranks)[0, 1]
    order = np.argsort(ranks)
    steps, rises = np.diff(ranks[order]), np.diff(goal.ranks[order]) * np.copysign(1, correlation)
    if rises.min() >= 0 and not rises[steps == 0].any():
        return 1.0
    return float(correlation**2)
