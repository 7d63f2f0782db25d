"""Scores of probabilities: `(n,)` for the positive class of two, or `(n, classes)`."""

import numpy as np

from kaggle_blend.metrics.regression import EPSILON
from kaggle_blend.tasks.ground_truth import GroundTruth


def chance_of_truth(y: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if probabilities.ndim == 1:
        chances = np.subtract(1 - y, probabilities, dtype=float)
        return np.abs(chances, out=chances)
    return probabilities[np.arange(len(y)), y] / probabilities.sum(axis=1, dtype=float)


def log_loss(truth: GroundTruth, probabilities: np.ndarray) -> float:
    chances = chance_of_truth(truth.y, probabilities)
    return -truth.mean(np.log(chances.clip(EPSILON, 1 - EPSILON, out=chances), out=chances))


def brier(truth: GroundTruth, probabilities: np.ndarray) -> float:
    hits = truth.y if probabilities.ndim == 1 else truth.y[:, None] == np.arange(probabilities.shape[1])
    errors = np.subtract(probabilities, hits, dtype=float) ** 2
    return truth.mean(errors if errors.ndim == 1 else errors.sum(axis=1))
