"""Tests of whether a candidate explains what a quick model gets wrong, on a sample of a fold's training rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kaggle_blend.features.auto.terms import bin_numbers, quantile_edges

FALSE_ALARMS = 0.005
SMOOTHING = 10.0
BINS = 12


def threshold(candidates: int) -> float:
    """The z-score that the best of so many useless candidates seldom reaches."""
    return float(-ndtri(FALSE_ALARMS / max(candidates, 1)))


@dataclass
class Evidence:
    """`residuals` has a row for each output of the quick model."""

    residuals: np.ndarray
    curvature: np.ndarray
    folds: np.ndarray

    def copy(self) -> Evidence:
        return Evidence(self.residuals.copy(), self.curvature, self.folds)

    def of_key(self, codes: np.ndarray) -> float:
        """A z-score of how far the rows of one level err alike.

        Only products of two different inner folds count, so a group or a period cannot vouch for itself. The variance
        is the one under random signs, so neither can a few large errors.
        """
        levels, folds = int(codes.max()) + 1, int(self.folds.max()) + 1
        cells = self.folds * levels + codes
        shrink = 1 / (np.bincount(codes, self.curvature, levels) + SMOOTHING)
        agreement, spread = 0.0, []
        for residuals in self.residuals:
            sums = np.bincount(cells, residuals, folds * levels).reshape(folds, levels)
            whole = sums.sum(axis=0)
            sums *= sums
            squares = sums.sum(axis=0)
            agreement += (whole**2 - squares) @ shrink
            spread.append(2 * (squares**2 - np.einsum("ij,ij->j", sums, sums)) @ shrink**2)
        return agreement / np.sqrt(max(sum(spread), 1e-12))

    def of_number(self, values: np.ndarray) -> float:
        """A z-score of how far the errors differ between quantiles of `values`."""
        codes = _binned(values)
        statistic, terms = 0.0, 0
        for residuals in self.residuals:
            squares = np.bincount(codes, residuals**2)
            # A bin with none of a rare class has tiny errors of one sign, and must not seem certain for that.
            variance = np.maximum(squares, np.bincount(codes, self.curvature) * squares.sum() / len(codes))
            seen = variance > 0
            statistic += (np.bincount(codes, residuals)[seen] ** 2 / variance[seen]).sum()
            terms += int(seen.sum())
        if not terms:
            return 0.0
        # Wilson and Hilferty's normal form of a chi-square.
        return ((statistic / terms) ** (1 / 3) - 1 + 2 / (9 * terms)) / np.sqrt(2 / (9 * terms))

    def remove_key(self, codes: np.ndarray) -> None:
        """Take out what the levels explain, so that a second candidate must add to the first."""
        levels, folds = int(codes.max()) + 1, int(self.folds.max()) + 1
        cells = self.folds * levels + codes

        def of_other_folds(amounts: np.ndarray) -> np.ndarray:
            return np.bincount(codes, amounts)[codes] - np.bincount(cells, amounts, folds * levels)[cells]

        support = of_other_folds(self.curvature) + SMOOTHING
        for residuals in self.residuals:
            effect = of_other_folds(residuals) / support
            size = residuals @ effect / max(self.curvature @ effect**2, 1e-12)
            residuals -= np.clip(size, 0, 1) * self.curvature * effect

    def remove_number(self, values: np.ndarray) -> None:
        codes = _binned(values)
        support = np.bincount(codes, self.curvature) + SMOOTHING
        for residuals in self.residuals:
            residuals -= self.curvature * (np.bincount(codes, residuals) / support)[codes]


def _binned(values: np.ndarray) -> np.ndarray:
    return bin_numbers(values, quantile_edges(values, BINS)).astype(np.intp)
