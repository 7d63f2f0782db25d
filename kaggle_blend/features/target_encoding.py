"""The target's smoothed, weighted mean in each level of a category, cross-fitted on the training rows."""

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.steps import Labels


@dataclass(frozen=True)
class TargetMeans:
    """A row of `means` for each level, and a last one for the code -1: a level that was never seen."""

    means: np.ndarray

    def encode(self, codes: np.ndarray) -> np.ndarray:
        return self.means[codes]


def target_columns(labels: Labels) -> np.ndarray:
    """What is averaged: the value, the second of two classes, or each of several."""
    if labels.classes > 2:
        return np.eye(labels.classes, dtype=np.float32)[labels.y]
    return labels.y.astype(float)[:, None]


def fit_target_means(
    codes: np.ndarray, levels: int, labels: Labels, smoothing: float
) -> tuple[TargetMeans, np.ndarray]:
    """`codes` run from 0 to below `levels`. Also return each row's encoding, made without its own inner fold."""
    return fit_means(codes, levels, target_columns(labels), labels, smoothing)


def fit_means(
    codes: np.ndarray, levels: int, values: np.ndarray, labels: Labels, smoothing: float
) -> tuple[TargetMeans, np.ndarray]:
    """As `fit_target_means`, for any columns of `values`. `labels` gives the weights and the inner folds."""
    weight = labels.unit_weight
    cells = labels.fold_numbers.astype(np.int64) * levels + codes
    shape = (int(labels.fold_numbers.max()) + 1, levels)

    def totals(amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each level, and for each row over the folds that it may draw on."""
        by_fold = np.bincount(cells, amounts, shape[0] * levels).reshape(shape)
        whole = by_fold.sum(axis=0)
        if labels.in_time_order:
            return whole, (by_fold.cumsum(axis=0) - by_fold).ravel()[cells]
        return whole, whole[codes] - by_fold.ravel()[cells]

    counts, other_counts = totals(weight)
    means = np.empty((levels + 1, values.shape[1]), np.float32)
    cross_fitted = np.empty(values.shape, np.float32)
    for place, column in enumerate(values.T):
        sums, other_sums = totals(weight * column)
        # One prior for all folds: with a prior for each, a rare level's encoding would tell a tree its fold.
        prior = sums.sum() / counts.sum()
        means[:, place] = np.append((sums + smoothing * prior) / (counts + smoothing), prior)
        cross_fitted[:, place] = (other_sums + smoothing * prior) / (other_counts + smoothing)
    return TargetMeans(means), cross_fitted
