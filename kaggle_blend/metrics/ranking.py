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
    positives = int(np.count_nonzero(positive))
    if positives in (0, len(positive)):
        return np.nan
    return _ordered_pairs(positive, scores) / positives / (len(positive) - positives)


def _ordered_pairs(positive: np.ndarray, scores: np.ndarray) -> float:
    """The pairs of a positive row and a negative one with a lower score. A tie counts as half."""
    if scores.dtype not in (np.float32, np.float64):
        scores = scores.astype(float)
    is_low = scores < 0
    if not is_low.any():
        return _ordered_by_size(positive, scores)
    low, high = np.flatnonzero(is_low), np.flatnonzero(~is_low)
    low_negative, high_positive = ~positive[low], positive[high]
    across = int(np.count_nonzero(low_negative)) * int(np.count_nonzero(high_positive))
    return across + _ordered_by_size(low_negative, scores[low]) + _ordered_by_size(high_positive, scores[high])


def _ordered_by_size(positive: np.ndarray, scores: np.ndarray) -> float:
    """By absolute value. A float's bits sort as it does, and without the sign they have room for the label."""
    keys = scores.view(f"u{scores.itemsize}") << 1
    keys |= positive
    keys.sort()
    places = np.flatnonzero((keys.astype(np.uint8) & 1).view(bool))
    # The negative rows of a tie come just before its positive ones.
    ties = np.flatnonzero((keys[1:] ^ keys[:-1]) == 1) + 1
    tied_pairs = (ties - keys.searchsorted(keys[ties - 1])) @ (keys.searchsorted(keys[ties], "right") - ties)
    return int(places.sum()) - len(places) * (len(places) - 1) // 2 - int(tied_pairs) / 2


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
