"""Each row's loss for predicted quantiles, or for a value and its standard deviation."""

import numpy as np

from kaggle_blend.postprocess.rules import TINY
from kaggle_blend.tasks.ground_truth import GroundTruth

ROOT_2, ROOT_PI = np.sqrt(2), np.sqrt(np.pi)


def pinball(levels: tuple[float, ...], truth: GroundTruth, quantiles: np.ndarray) -> np.ndarray:
    errors = truth.y[:, None] - quantiles.reshape(len(truth), -1)
    return (errors @ np.array(levels) - np.minimum(errors, 0) @ np.ones(len(levels))) / len(levels)


def quantile_crps(levels: tuple[float, ...], truth: GroundTruth, quantiles: np.ndarray) -> np.ndarray:
    """The CRPS is twice the pinball loss over all levels, for which these levels stand."""
    return 2 * pinball(levels, truth, quantiles)


def _standardized(truth: GroundTruth, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = np.maximum(output[:, 1], TINY, dtype=float)
    return np.abs(truth.y - output[:, 0]) / spread, spread


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / (ROOT_2 * ROOT_PI)


def gaussian_nll(truth: GroundTruth, output: np.ndarray) -> np.ndarray:
    z, spread = _standardized(truth, output)
    return z**2 / 2 + np.log(ROOT_2 * ROOT_PI * spread)


def laplace_nll(truth: GroundTruth, output: np.ndarray) -> np.ndarray:
    z, spread = _standardized(truth, output)
    return ROOT_2 * z + np.log(ROOT_2 * spread)


def gaussian_crps(truth: GroundTruth, output: np.ndarray) -> np.ndarray:
    """In the closed form of Gneiting and others (2005)."""
    from scipy.special import erf

    z, spread = _standardized(truth, output)
    return spread * (z * erf(z / ROOT_2) + 2 * _density(z) - 1 / ROOT_PI)


def gaussian_derivatives(z: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 1 - z**2, 2 * z**2


def laplace_derivatives(z: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return 1 - ROOT_2 * z, ROOT_2 * z


def crps_derivatives(z: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian leaves out a term that averages zero at the optimum, and could make it negative."""
    density = _density(z)
    return spread * (2 * density - 1 / ROOT_PI), 2 * spread * density * z**2
