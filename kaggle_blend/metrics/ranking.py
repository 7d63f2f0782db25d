"""Scores that depend only on how the rows are ordered. Several classes score one against the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kaggle_blend.metrics.aggregation import per_group
from kaggle_blend.metrics.groups import group_mean, ranks
from kaggle_blend.postprocess.confusion import roc_counts
from kaggle_blend.tasks.ground_truth import GroundTruth

BinaryScore = Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]


def _auc(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    if weight is not None:
        _, tp, fp = roc_counts(positive, scores, weight)
        pairs = tp[-1] * fp[-1]
        if pairs:
            return float(np.trapezoid(np.append(0, tp), np.append(0, fp)) / pairs)
        return np.nan
    high = np.sort(np.compress(positive, scores))
    low = np.sort(np.compress(~positive, scores))
    if not len(high) or not len(low):
        return np.nan
    below = np.searchsorted(low, high)
    tied = np.flatnonzero(low[np.minimum(below, len(low) - 1)] == high)
    ties = np.searchsorted(low, high[tied], "right") - below[tied]
    return float((below.sum() + ties.sum() / 2) / len(high) / len(low))


def _average_precision(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    _, tp, fp = roc_counts(positive, scores, weight)
    precision = tp / np.where(tp + fp, tp + fp, 1)
    if tp[-1]:
        return float(np.diff(tp, prepend=0) @ precision / tp[-1])
    return np.nan


def _partial_auc(min_tpr: float, positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    _, tp, fp = roc_counts(positive, scores, weight)
    if not (tp[-1] and fp[-1]):
        return np.nan
    tpr, fpr = np.append(0, tp / tp[-1]), np.append(0, fp / fp[-1])
    first = int(np.searchsorted(tpr, min_tpr, "right"))
    crossing = np.interp(min_tpr, tpr[first - 1 : first + 1], fpr[first - 1 : first + 1])
    return float(np.trapezoid(np.append(0, tpr[first:] - min_tpr), np.append(crossing, fpr[first:])))


def _auc_of_rows(y: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    positive, negative = (flags * (1.0 if weight is None else weight) for flags in (y == 1, y != 1))
    pairs = positive.sum(axis=1) * negative.sum(axis=1)
    return (positive * ranks(scores, negative)).sum(axis=1) / np.where(pairs > 0, pairs, np.nan)


def _over_classes(score: BinaryScore, truth: GroundTruth, scores: np.ndarray) -> float:
    if scores.ndim == 1:
        return score(truth.y == 1, scores, truth.weight)
    present = np.flatnonzero(truth.class_totals())
    return float(np.mean([score(truth.y == code, scores[:, code], truth.weight) for code in present]))


def auc(truth: GroundTruth, scores: np.ndarray) -> float:
    return _over_classes(_auc, truth, scores)


def gini(truth: GroundTruth, scores: np.ndarray) -> float:
    return 2 * auc(truth, scores) - 1


def average_precision(truth: GroundTruth, scores: np.ndarray) -> float:
    return _over_classes(_average_precision, truth, scores)


def partial_auc(min_tpr: float, truth: GroundTruth, scores: np.ndarray) -> float:
    """The area between the ROC curve and a true positive rate of `min_tpr`, which is at most `1 - min_tpr`."""
    return _over_classes(partial(_partial_auc, min_tpr), truth, scores)


def auc_by_group(truth: GroundTruth, scores: np.ndarray) -> float:
    if scores.ndim == 1:
        return group_mean(_auc_of_rows, truth, scores)
    return per_group(auc, truth, scores)


def gini_by_group(truth: GroundTruth, scores: np.ndarray) -> float:
    return 2 * auc_by_group(truth, scores) - 1
