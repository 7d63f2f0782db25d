"""Scores of predicted values."""

import numpy as np

from kaggle_blend.metrics.aggregation import mean_of_scored
from kaggle_blend.postprocess.confusion import cell_weights
from kaggle_blend.tasks.ground_truth import GroundTruth

EPSILON = float(np.finfo(float).eps)


def squared_errors(truth: GroundTruth, values: np.ndarray) -> np.ndarray:
    errors = values - truth.y
    return np.square(errors, out=errors)


def squared_log_errors(truth: GroundTruth, values: np.ndarray) -> np.ndarray:
    return (np.log1p(np.maximum(values, 0), dtype=float) - np.log1p(truth.y)) ** 2


def absolute_errors(truth: GroundTruth, values: np.ndarray) -> np.ndarray:
    return np.abs(values - truth.y)


def relative_errors(truth: GroundTruth, values: np.ndarray) -> np.ndarray:
    return np.abs(values - truth.y) / np.maximum(np.abs(truth.y), EPSILON)


def symmetric_errors(truth: GroundTruth, values: np.ndarray) -> np.ndarray:
    """In percent, from 0 to 200, as on Kaggle. A row where both are zero counts as right."""
    sizes = np.abs(values) + np.abs(truth.y)
    return 200 * np.abs(values - truth.y) / np.where(sizes, sizes, 1)


def mse(truth: GroundTruth, values: np.ndarray) -> float:
    return truth.mean(squared_errors(truth, values))


def r2(truth: GroundTruth, values: np.ndarray) -> float:
    error = mse(truth, values)
    variance = truth.mean((truth.y - truth.mean(truth.y)) ** 2)
    if variance:
        return 1 - error / variance
    return float(error == 0)


def r2_zero_mean(truth: GroundTruth, values: np.ndarray) -> float:
    """Against a prediction of zero, and not of the mean."""
    baseline = truth.mean(truth.y**2)
    if baseline:
        return 1 - mse(truth, values) / baseline
    return np.nan


def medae(truth: GroundTruth, values: np.ndarray) -> float:
    errors = absolute_errors(truth, values)
    if truth.weight is None:
        return float(np.median(errors))
    order = np.argsort(errors)
    below = np.cumsum(truth.weight[order])
    # Where the weight splits exactly in two, the errors on either side are averaged, as they are without weights.
    return float(errors[order[np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))]].mean())


def inverse_squares(truth: GroundTruth) -> np.ndarray:
    """The weights under which a squared error is a relative one, with a mean of 1."""
    weights = np.divide(1, truth.y**2, out=np.zeros(len(truth)), where=truth.y != 0)
    if weights.any():
        return weights / weights.mean()
    return np.ones(len(truth))


def rmspe(truth: GroundTruth, values: np.ndarray) -> float:
    """A row whose target is zero has no relative error, and is skipped."""
    return float(np.sqrt(mean_of_scored((1 - values / np.where(truth.y, truth.y, np.nan)) ** 2, truth.weight)))


def mrrmse(truth: GroundTruth, values: np.ndarray) -> float:
    """The mean of each row's RMSE over its targets."""
    if values.ndim == 1:
        return truth.mean(absolute_errors(truth, values))
    errors, weights = squared_errors(truth, values), cell_weights(truth)
    if truth.known is not None:
        errors[~truth.known] = 0
    totals = weights.sum(axis=1)
    means = np.einsum("rc,rc->r", errors, weights) / np.where(totals > 0, totals, np.nan)
    return mean_of_scored(np.sqrt(means), truth.weight)
