"""A ridge regression of many series on the same columns, with a penalty for each block of columns.

The penalties are those under which the series are likeliest, found by MacKay's updates. No rows are held out, so
the latest ones count in full.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

ROUNDS = 25
# The penalties are learned from so many patterns of gaps, and so many series of each.
MAX_PATTERNS, MAX_SERIES = 8, 200
# A block that takes fewer degrees of freedom in a series is dropped.
LEAST_FREEDOM = 0.02
# For series whose noise has a variance of about 1.
LEAST_NOISE, CONSTANT_VARIANCE = 1e-6, 1e4


@dataclass(frozen=True)
class Prior:
    """The variance of each block's coefficients, which is 0 if it was dropped. `evidence` is a log-likelihood."""

    variances: np.ndarray
    noise: float
    evidence: float = 0.0


@dataclass(frozen=True)
class _Sums:
    """Of series with the same gaps."""

    gram: np.ndarray
    moments: np.ndarray
    squares: float
    cells: int


class BlockRidge:
    """`values` and `weights` are series by periods. `widths` are the blocks', the first of which is the constant."""

    def __init__(self, columns: np.ndarray, widths: Sequence[int], values: np.ndarray, weights: np.ndarray) -> None:
        self.columns, self.values, self.weights = columns, values, weights
        self.widths = np.array(widths)
        self.blocks = np.repeat(np.arange(len(widths)), widths)
        alike: dict[bytes, list[int]] = {}
        for series, row in enumerate(weights):
            alike.setdefault(row.tobytes(), []).append(series)
        self.patterns = sorted(alike.values(), key=lambda members: -len(members) * weights[members[0]].sum())
        self.sample = [self._sums(members[:MAX_SERIES], columns) for members in self.patterns[:MAX_PATTERNS]]
        self.sampled_series = sum(sums.moments.shape[1] for sums in self.sample)

    def _sums(self, members: Sequence[int], columns: np.ndarray) -> _Sums:
        weights = self.weights[members[0]].astype(float)
        known = np.flatnonzero(weights)
        roots = np.sqrt(weights[known])
        x, y = columns[known] * roots[:, None], self.values[members][:, known] * roots
        return _Sums(x.T @ x, x.T @ y.T, float((y**2).sum()), y.size)

    def learn(self, is_allowed: np.ndarray) -> Prior:
        """With the allowed blocks alone."""
        variances = np.where(is_allowed, 1 / self.widths, 0)
        variances[0] = CONSTANT_VARIANCE
        prior = Prior(variances, 1.0, -np.inf)
        for _ in range(ROUNDS):
            last, prior = prior, self._updated(prior)
            if abs(prior.evidence - last.evidence) < 0.02 * np.sqrt(self.sampled_series):
                break
        return prior

    def _updated(self, prior: Prior) -> Prior:
        from scipy.linalg import lapack

        used = np.flatnonzero(prior.variances[self.blocks])
        blocks = self.blocks[used]
        scales = np.sqrt(prior.variances[blocks] / prior.noise)
        freedom, sizes = np.zeros(len(used)), np.zeros(len(used))
        errors = evidence = 0.0
        for sums in self.sample:
            count = sums.moments.shape[1]
            root = _root(sums.gram[used][:, used], scales)
            inverse = lapack.dtrtri(root, lower=True)[0]
            half = inverse @ (scales[:, None] * sums.moments[used])
            standard = inverse.T @ half
            unexplained = sums.squares - (half**2).sum()
            freedom += count * (1 - (inverse**2).sum(axis=0))
            sizes += (scales**2) * (standard**2).sum(axis=1)
            errors += unexplained - (standard**2).sum()
            evidence -= count * np.log(root.diagonal()).sum()
            evidence -= (unexplained / prior.noise + sums.cells * np.log(prior.noise)) / 2
        noise = errors / max(sum(sums.cells for sums in self.sample) - freedom.sum(), 1)
        freedom, sizes = (np.bincount(blocks, part, len(self.widths)) for part in (freedom, sizes))
        is_kept = freedom > LEAST_FREEDOM * self.sampled_series
        variances = np.where(is_kept, sizes / np.maximum(freedom, 1e-9), 0).clip(0, CONSTANT_VARIANCE)
        variances[0] = CONSTANT_VARIANCE
        return Prior(variances, max(noise, LEAST_NOISE), evidence)

    def coefficients(self, prior: Prior) -> np.ndarray:
        """Series by the columns of the blocks that were kept."""
        from scipy.linalg import cho_solve

        used = np.flatnonzero(prior.variances[self.blocks])
        columns, scales = self.columns[:, used], np.sqrt(prior.variances[self.blocks[used]] / prior.noise)
        coefficients = np.zeros((len(self.values), len(used)))
        for members in self.patterns:
            sums = self._sums(members, columns)
            root = _root(sums.gram, scales)
            coefficients[members] = scales * cho_solve((root, True), scales[:, None] * sums.moments).T
        return coefficients


def _root(gram: np.ndarray, scales: np.ndarray) -> np.ndarray:
    precision = gram * scales * scales[:, None]
    # The relative part keeps it positive where the columns fit the series exactly.
    np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-12) + 1)
    return np.linalg.cholesky(precision)
