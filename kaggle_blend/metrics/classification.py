"""Scores of predicted class codes.

Most need only three totals for each class: its true positives, its true rows and its predicted rows. Written
on those, with classes along the last axis, one formula scores a submission or a whole sweep.
"""

import numpy as np

from kaggle_blend.postprocess.confusion import Formula, confusion_counts, f_beta, ratio
from kaggle_blend.tasks.ground_truth import GroundTruth


def accuracy(tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(tp.sum(-1), actual.sum(-1))


def balanced_accuracy(tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(ratio(tp, actual).sum(-1), (actual > 0).sum(-1))


def f_positive(beta: float, tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return f_beta(beta, tp, actual, predicted)[..., 1]


def f_macro(beta: float, tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio(f_beta(beta, tp, actual, predicted).sum(-1), (actual + predicted > 0).sum(-1))


def f_weighted(beta: float, tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return ratio((f_beta(beta, tp, actual, predicted) * actual).sum(-1), actual.sum(-1))


def mcc(tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    total = actual.sum(-1)
    spreads = (total**2 - (actual**2).sum(-1)) * (total**2 - (predicted**2).sum(-1))
    # Rounding leaves a trace of spread where only one class was predicted.
    spreads = np.where(spreads > 1e-14 * total**4, spreads, 0)
    return ratio(tp.sum(-1) * total - (actual * predicted).sum(-1), np.sqrt(spreads))


def score_labels(formula: Formula, truth: GroundTruth, codes: np.ndarray) -> float:
    return float(formula(*confusion_counts(truth, codes)))


def f_of_label(beta: float, truth: GroundTruth, codes: np.ndarray) -> float:
    """Of one label among several. One that is neither true nor predicted anywhere cannot be scored."""
    tp, actual, predicted = confusion_counts(truth, codes)
    if actual[1] + predicted[1]:
        return float(f_positive(beta, tp, actual, predicted))
    return np.nan


def is_right(truth: GroundTruth, codes: np.ndarray) -> np.ndarray:
    return codes == truth.y
