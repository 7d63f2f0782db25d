"""Counts of right and wrong decisions, which both the metrics and the searches for a rule are built on."""

from collections.abc import Callable

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth

# A score from each class's true positives, true rows and predicted rows, with classes along the last axis.
Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Zero where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)


def f_beta(beta: float, tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio((1 + beta**2) * tp, beta**2 * actual + predicted)


def roc_counts(
    positive: np.ndarray, scores: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct score, falling, with the weight of the positives and negatives at or above it."""
    order = np.argsort(scores)[::-1]
    scores, positive = scores[order], positive[order]
    ends = np.append(np.flatnonzero(scores[1:] != scores[:-1]), len(scores) - 1)
    weights = 1.0 if weight is None else weight[order]
    return scores[ends], np.cumsum(positive * weights)[ends], np.cumsum(~positive * weights)[ends]


def confusion_counts(truth: GroundTruth, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classes, right = len(truth.task.classes), codes == truth.y
    tp = np.bincount(truth.y, right if truth.weight is None else right * truth.weight, classes)
    return tp, truth.class_totals(), np.bincount(codes, truth.weight, classes).astype(float)


def cell_weights(truth: GroundTruth) -> np.ndarray:
    """For several targets, what each cell counts within its row: its target's weight, or nothing if it is empty."""
    if truth.target_weights is None:
        weights = np.ones(truth.y.shape[1])
    else:
        weights = truth.target_weights
    if truth.known is None:
        return np.broadcast_to(weights, truth.y.shape)
    return truth.known * weights


def quadratic_kappa(truth: GroundTruth, codes: np.ndarray) -> float:
    classes = len(truth.task.classes)
    # As in scikit-learn, a class that is neither true nor predicted takes no place on the scale.
    places = np.cumsum(np.bincount(truth.y, minlength=classes) + np.bincount(codes, minlength=classes) > 0)
    actual, predicted = places[truth.y], places[codes]
    by_chance = truth.mean(actual**2) + truth.mean(predicted**2) - 2 * truth.mean(actual) * truth.mean(predicted)
    if by_chance > 1e-12:
        return 1 - truth.mean((actual - predicted) ** 2) / by_chance
    return np.nan
