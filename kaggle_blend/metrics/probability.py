"""Scores of probabilities: `(n,)` for the positive class of two, or `(n, classes)`. Labels may be soft."""

import numpy as np

from kaggle_blend.metrics.regression import EPSILON
from kaggle_blend.tasks.ground_truth import GroundTruth


def chance_of_truth(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Of class codes."""
    if probabilities.ndim == 1:
        proba = np.subtract(1 - y, probabilities, dtype=float)
        return np.abs(proba, out=proba)
    return probabilities[np.arange(len(y)), y] / probabilities.sum(axis=1, dtype=float)


def _by_class(shares: np.ndarray) -> np.ndarray:
    shares = shares.astype(float, copy=False)
    if shares.ndim == 1:
        return np.column_stack([1 - shares, shares])
    return shares / shares.sum(axis=1, keepdims=True)


def _soft_log_losses(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """`(n, classes)`."""
    return -_by_class(y) * np.log(_by_class(probabilities).clip(EPSILON, 1 - EPSILON))


def log_losses(truth: GroundTruth, probabilities: np.ndarray) -> np.ndarray:
    if not truth.task.target.has_codes:
        return _soft_log_losses(truth.y, probabilities).sum(axis=1)
    proba = chance_of_truth(truth.y, probabilities)
    return np.negative(np.log(proba.clip(EPSILON, 1 - EPSILON, out=proba), out=proba), out=proba)


def log_loss(truth: GroundTruth, probabilities: np.ndarray) -> float:
    return truth.mean(log_losses(truth, probabilities))


def divergences(truth: GroundTruth, probabilities: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's: the log loss, less that of predicting the labels themselves."""
    losses = log_losses(truth, probabilities)
    if truth.task.target.has_codes:
        return losses
    return losses - log_losses(truth, truth.y)


def brier_scores(truth: GroundTruth, probabilities: np.ndarray) -> np.ndarray:
    if probabilities.ndim == truth.y.ndim:
        y = truth.y
    else:
        y = truth.y[:, None] == np.arange(probabilities.shape[1])
    errors = np.subtract(probabilities, y, dtype=float) ** 2
    if errors.ndim == 1:
        return errors
    return errors.sum(axis=1)


def brier(truth: GroundTruth, probabilities: np.ndarray) -> float:
    return truth.mean(brier_scores(truth, probabilities))


def _class_totals(truth: GroundTruth) -> np.ndarray:
    if truth.task.target.has_codes:
        return truth.class_totals()
    if truth.weight is None:
        return _by_class(truth.y).sum(axis=0)
    return truth.weight @ _by_class(truth.y)


def class_weights(given: tuple[float, ...], balanced: bool, truth: GroundTruth) -> np.ndarray:
    """What a row of each class counts, with a mean of 1 over the rows. `balanced` divides by the class's size."""
    totals = _class_totals(truth)
    weights = np.array(given or np.ones(len(totals))) / (np.where(totals > 0, totals, np.inf) if balanced else 1)
    return weights * totals.sum() / (weights @ totals or np.inf)


def weighted_log_loss(given: tuple[float, ...], balanced: bool, truth: GroundTruth, probabilities: np.ndarray) -> float:
    weights = class_weights(given, balanced, truth)
    if not weights.any():
        return np.nan
    if truth.task.target.has_codes:
        return truth.mean(log_losses(truth, probabilities) * weights[truth.y])
    return truth.mean(_soft_log_losses(truth.y, probabilities) @ weights)


def probabilistic_f(beta: float, truth: GroundTruth, probabilities: np.ndarray) -> float:
    """F-beta in which a probability counts as that share of a positive prediction (Yacouby and Axman, 2020)."""
    proba = probabilities.astype(float).clip(0, 1)
    whole = beta**2 * truth.mean(truth.y) + truth.mean(proba)
    if whole:
        return (1 + beta**2) * truth.mean(proba * truth.y) / whole
    return np.nan
