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
        return np.eye(labels.classes)[labels.y]
    return labels.y.astype(float)[:, None]


def fit_target_means(
    codes: np.ndarray, levels: int, labels: Labels, smoothing: float
) -> tuple[TargetMeans, np.ndarray]:
    """`codes` run from 0 to below `levels`. Also return each row's encoding, made without its own inner fold."""
    values, folds = target_columns(labels), labels.fold_numbers
    weight = np.ones(len(codes))
    if labels.weight is not None:
        weight = labels.weight / labels.weight.mean()
    shape = (int(folds.max()) + 1, levels)
    cells = folds.astype(np.int64) * levels + codes
    counts = np.bincount(cells, weight, shape[0] * levels).reshape(*shape, 1)
    sums = np.stack([np.bincount(cells, weight * column, shape[0] * levels) for column in values.T], axis=1)
    sums = sums.reshape(*shape, -1)
    all_counts, all_sums = counts.sum(axis=0), sums.sum(axis=0)
    prior = all_sums.sum(axis=0) / all_counts.sum()
    if labels.in_time_order:
        other_counts, other_sums = counts.cumsum(axis=0) - counts, sums.cumsum(axis=0) - sums
    else:
        other_counts, other_sums = all_counts - counts, all_sums - sums
    # One prior for all folds: with a prior for each, a rare level's encoding would tell a tree its fold.
    cross_fitted = (other_sums[folds, codes] + smoothing * prior) / (other_counts[folds, codes] + smoothing)
    means = np.vstack([(all_sums + smoothing * prior) / (all_counts + smoothing), prior])
    return TargetMeans(means.astype(np.float32)), cross_fitted.astype(np.float32)
