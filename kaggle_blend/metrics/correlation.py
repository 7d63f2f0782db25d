"""Correlations, of each row of a matrix of answers with that of the predictions."""

import numpy as np

from kaggle_blend.metrics.aggregation import mean_of_scored
from kaggle_blend.metrics.groups import RowScores, ranks
from kaggle_blend.postprocess.confusion import cell_weights
from kaggle_blend.tasks.ground_truth import GroundTruth


def cosine(y: np.ndarray, values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Answers of zero cannot be scored. Predictions of zero score 0, so that giving up on a group gains nothing."""
    values = values.astype(float, copy=False)
    if weight is None:
        weighted_y, weighted_values = (y, values)
    else:
        weighted_y, weighted_values = (weight * y, weight * values)
    y_size, size = np.sqrt(np.vecdot(weighted_y, y)), np.sqrt(np.vecdot(weighted_values, values))
    return np.vecdot(weighted_y, values) / np.where(y_size > 0, y_size, np.nan) / np.where(size > 0, size, np.inf)


def _centred(values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    # From a cell that counts, so that a constant row comes out as exactly zero and not as rounding error.
    if weight is None:
        first = values[:, :1]
    else:
        first = np.take_along_axis(values, weight.argmax(axis=1)[:, None], axis=1)
    values = np.subtract(values, first, dtype=float)
    if weight is None:
        return values - values.mean(axis=1, keepdims=True)
    totals = weight.sum(axis=1)
    return values - (np.vecdot(values, weight) / np.where(totals > 0, totals, 1))[:, None]


def pearson(y: np.ndarray, values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return cosine(_centred(y, weight), _centred(values, weight), weight)


def spearman(y: np.ndarray, values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """A row of weight 2 counts as two rows, in the ranks as well."""
    return pearson(ranks(y, weight), ranks(values, weight), weight)


def across_targets(correlation: RowScores, truth: GroundTruth, values: np.ndarray) -> float:
    """The mean of each row's correlation over its targets."""
    if truth.known is None and truth.target_weights is None:
        return mean_of_scored(correlation(truth.y, values, None), truth.weight)
    return mean_of_scored(correlation(np.nan_to_num(truth.y), values, cell_weights(truth)), truth.weight)


def target_ranks(y: np.ndarray) -> np.ndarray:
    return ranks(y[None])[0] / len(y)
