"""Fitted estimators as dataclasses of arrays and native files, which predict by themselves."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, softmax

from kaggle_blend.estimators import Estimator
from kaggle_blend.models.rows import Features


class FittedState(Protocol):
    """A dataclass of plain values, arrays, bytes and such dataclasses, so that it is stored without pickle."""

    def predict(self, x: Features) -> np.ndarray:
        """`(rows, classes)` probabilities, or `(rows,)` values."""


@dataclass(frozen=True)
class KeptClassifier:
    state: FittedState

    def predict_proba(self, x: Features) -> np.ndarray:
        return self.state.predict(x)


@dataclass(frozen=True)
class KeptRegressor:
    state: FittedState
    centre: float = 0.0
    spread: float = 1.0

    def predict(self, x: Features) -> np.ndarray:
        return self.centre + self.spread * self.state.predict(x).astype(float)


@dataclass(frozen=True)
class Layers:
    """A linear model, or with several `(inputs, outputs)` weights a net with ReLU between them."""

    weights: tuple[np.ndarray, ...]
    offsets: tuple[np.ndarray, ...]
    classify: bool

    @classmethod
    def of_linear(cls, model: Estimator, classify: bool) -> "Layers":
        return cls((np.atleast_2d(model.coef_).T,), (np.atleast_1d(model.intercept_),), classify)

    def predict(self, x: Features) -> np.ndarray:
        scores = x @ self.weights[0] + self.offsets[0]
        for weights, offsets in zip(self.weights[1:], self.offsets[1:], strict=True):
            scores = np.maximum(scores, 0) @ weights + offsets
        if not self.classify:
            return scores[:, 0]
        if scores.shape[1] == 1:
            return both_classes(expit(scores[:, 0]))
        return softmax(scores, axis=1)


def both_classes(probabilities: np.ndarray) -> np.ndarray:
    """A column for each class, where a library gives only the second of two."""
    if probabilities.ndim == 2:
        return probabilities
    return np.column_stack([1 - probabilities, probabilities])
