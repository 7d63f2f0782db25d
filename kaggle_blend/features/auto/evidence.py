"""Tests of whether a candidate explains what a quick model gets wrong, on a sample of a fold's training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
    """`residuals` has a row for each output of the quick model. With `is_clustered`, a fold's rows may err alike."""

    residuals: np.ndarray
    curvature: np.ndarray
    folds: np.ndarray
    is_clustered: bool

    def copy(self) -> Evidence:
        return replace(self, residuals=self.residuals.copy())

    def of_key(self, codes: np.ndarray) -> float:
        """A z-score of how far the rows of one level err alike.

        Only products of two different inner folds count, so a group or a period cannot vouch for itself. The variance
        is the one under random signs, so neither can a few large errors.
        """
        levels, folds = int(codes.max()) + 1, int(self.folds.max()) + 1
        cells = self.folds * levels + codes
        shrink = 1 / (np.bincount(codes, self.curvature, levels) + SMOOTHING)
        agreement, variance = 0.0, 0.0
        for residuals in self.residuals:
            sums = np.bincount(cells, residuals, folds * levels).reshape(folds, levels)
            whole = sums.sum(axis=0)
            sums *= sums
            squares = sums.sum(axis=0)
            agreement += float((whole**2 - squares) @ shrink)
            variance += float(2 * (squares**2 - np.einsum("ij,ij->j", sums, sums)) @ shrink**2)
        return agreement / np.sqrt(max(variance, 1e-12))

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
        score = ((statistic / terms) ** (1 / 3) - 1 + 2 / (9 * terms)) / np.sqrt(2 / (9 * terms))
        if self.is_clustered and score > threshold(1):
            return min(score, self.of_key(codes))
        return score

    def of_effect(self, effects: np.ndarray) -> float:
        """A z-score of how far cross-fitted `effects` point the way of the errors. Each two rows meet twice in it."""
        products = (self.residuals * effects).sum(axis=0)
        return products.sum() / np.sqrt(max(2 * products @ products, 1e-12))

    def gain_of_key(self, codes: np.ndarray) -> float:
        """In proportion to the loss that the levels' effects would save, beyond what they would by chance."""
        support = np.bincount(codes, self.curvature) + SMOOTHING
        excess = sum(np.bincount(codes, errors) ** 2 - np.bincount(codes, errors**2) for errors in self.residuals)
        return float((excess / support).sum())

    def scatter(self, codes: np.ndarray) -> float:
        """The squared errors that the levels' own means leave."""
        support = np.bincount(codes, self.curvature).clip(1e-9)
        return sum(errors @ errors - (np.bincount(codes, errors) ** 2 / support).sum() for errors in self.residuals)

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
