"""Scores of predicted values."""

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth

EPSILON = float(np.finfo(float).eps)


def mse(truth: GroundTruth, values: np.ndarray) -> float:
    errors = values - truth.y
    return truth.mean(np.square(errors, out=errors))


def rmse(truth: GroundTruth, values: np.ndarray) -> float:
    return float(np.sqrt(mse(truth, values)))


def rmsle(truth: GroundTruth, values: np.ndarray) -> float:
    errors = np.log1p(np.maximum(values, 0), dtype=float) - np.log1p(truth.y)
    return float(np.sqrt(truth.mean(errors**2)))


def mae(truth: GroundTruth, values: np.ndarray) -> float:
    return truth.mean(np.abs(values - truth.y))


def r2(truth: GroundTruth, values: np.ndarray) -> float:
    error = mse(truth, values)
    variance = truth.mean((truth.y - truth.mean(truth.y)) ** 2)
    return 1 - error / variance if variance else float(error == 0)


def mape(truth: GroundTruth, values: np.ndarray) -> float:
    return truth.mean(np.abs(values - truth.y) / np.maximum(np.abs(truth.y), EPSILON))


def smape(truth: GroundTruth, values: np.ndarray) -> float:
    """In percent, from 0 to 200, as on Kaggle. A row where both are zero counts as right."""
    sizes = np.abs(values) + np.abs(truth.y)
    return 200 * truth.mean(np.abs(values - truth.y) / np.where(sizes, sizes, 1))
