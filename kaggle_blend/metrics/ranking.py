"""Scores that depend only on how the rows are ordered. Several classes score one against the rest."""

from collections.abc import Callable

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth

BinaryScore = Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]


def curve(
    positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with the weight of the positives and negatives at or above it."""
    order = np.argsort(scores)[::-1]
    scores, positive = scores[order], positive[order]
    ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
    weights = 1.0 if weight is None else weight[order]
    return scores[ends], np.cumsum(positive * weights)[ends], np.cumsum(~positive * weights)[ends]


def _auc(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    if weight is not None:
        _, hits, alarms = curve(positive, scores, weight)
        pairs = hits[-1] * alarms[-1]
        return float(np.trapezoid(np.append(0, hits), np.append(0, alarms)) / pairs) if pairs else np.nan
    high = np.sort(np.compress(positive, scores))
    low = np.sort(np.compress(~positive, scores))
    if not len(high) or not len(low):
        return np.nan
    below = np.searchsorted(low, high)
    tied = np.flatnonzero(low[np.minimum(below, len(low) - 1)] == high)
    ties = np.searchsorted(low, high[tied], "right") - below[tied]
    return float((below.sum() + ties.sum() / 2) / len(high) / len(low))


def _average_precision(positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None) -> float:
    _, hits, alarms = curve(positive, scores, weight)
    precision = hits / np.where(hits + alarms, hits + alarms, 1)
    return float(np.diff(hits, prepend=0) @ precision / hits[-1]) if hits[-1] else np.nan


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
