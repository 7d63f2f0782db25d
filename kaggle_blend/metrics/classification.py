"""Scores of predicted class codes.

Most need only three totals for each class: its hits, its true rows and its predicted rows. Written
on those, with classes along the last axis, one formula scores a submission or a whole sweep.
"""

from collections.abc import Callable

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth

Formula = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.inf)


def accuracy(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return _share(hits.sum(-1), actual.sum(-1))


def balanced_accuracy(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return _share(_share(hits, actual).sum(-1), (actual > 0).sum(-1))


def f1(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return _share(2 * hits, actual + predicted)[..., 1]


def f1_macro(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return _share(_share(2 * hits, actual + predicted).sum(-1), (actual + predicted > 0).sum(-1))


def mcc(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    total = actual.sum(-1)
    spreads = (total**2 - (actual**2).sum(-1)) * (total**2 - (predicted**2).sum(-1))
    # Rounding leaves a trace of spread where only one class was predicted.
    spreads = np.where(spreads > 1e-14 * total**4, spreads, 0)
    return _share(hits.sum(-1) * total - (actual * predicted).sum(-1), np.sqrt(spreads))


def confusion_counts(truth: GroundTruth, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    classes, right = len(truth.task.classes), codes == truth.y
    hits = np.bincount(truth.y, right if truth.weight is None else right * truth.weight, classes)
    return hits, truth.class_totals(), np.bincount(codes, truth.weight, classes).astype(float)


def score_labels(formula: Formula, truth: GroundTruth, codes: np.ndarray) -> float:
    return float(formula(*confusion_counts(truth, codes)))


def quadratic_kappa(truth: GroundTruth, codes: np.ndarray) -> float:
    classes = len(truth.task.classes)
    # As in scikit-learn, a class that is neither true nor predicted takes no place on the scale.
    places = np.cumsum(np.bincount(truth.y, minlength=classes) + np.bincount(codes, minlength=classes) > 0)
    actual, predicted = places[truth.y], places[codes]
    by_chance = truth.mean(actual**2) + truth.mean(predicted**2) - 2 * truth.mean(actual) * truth.mean(predicted)
    return 1 - truth.mean((actual - predicted) ** 2) / by_chance if by_chance > 1e-12 else np.nan


def mean_average_precision(truth: GroundTruth, guesses: np.ndarray) -> float:
    return truth.mean((guesses == truth.y[:, None]) @ (1 / np.arange(1, guesses.shape[1] + 1)))
