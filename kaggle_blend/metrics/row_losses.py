"""Smooth losses. Scores are `(columns, fits, rows)`; each loss gives a value, a gradient and a Hessian for each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import inverse_link

# Keeps a probability of zero finite, and is well above float32's rounding near 1.
PROBABILITY_FLOOR = 2e-6


class RowLoss(ABC):
    @abstractmethod
    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray: ...

    def value(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        return self.value_and_gradient(scores, rows)[0]

    def dispersion(self, mean_loss: float) -> float:
        """How much loss makes one unit of log likelihood."""
        return 1.0


def _one_hot(codes: np.ndarray, classes: int) -> np.ndarray:
    return (codes == np.arange(classes, dtype=codes.dtype)[:, None])[:, None]


@dataclass(frozen=True)
class Squared(RowLoss):
    y: np.ndarray

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - (self.y[rows] if len(scores) == 1 else _one_hot(self.y[rows], len(scores)))
        return np.einsum("csr,csr->sr", errors, errors) / 2, errors

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        return np.ones_like(scores)

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss


@dataclass(frozen=True)
class Absolute(RowLoss):
    """Pseudo-Huber: absolute error times `scale`, rounded off within `delta` of zero.

    With `tilt` = 1 - 2q it is twice the pinball loss of quantile q.
    """

    y: np.ndarray
    scale: np.ndarray
    delta: float
    tilt: float = 0.0

    def _errors(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors = (scores - self.y[rows]) * self.scale[rows]
        return errors, np.sqrt(errors * errors + self.delta**2)

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors, sizes = self._errors(scores, rows)
        value = sizes + self.tilt * errors if self.tilt else sizes
        return value[0], (errors / sizes + self.tilt) * self.scale[rows]

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        sizes = self._errors(scores, rows)[1]
        return (self.delta / sizes * self.scale[rows]) ** 2 / sizes

    def dispersion(self, mean_loss: float) -> float:
        return mean_loss


@dataclass(frozen=True)
class LogOfAverage(RowLoss):
    """Log loss of averaged probabilities: of the positive class, or of the true one if `y` is None."""

    y: np.ndarray | None

    def _proba(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray | int]:
        if self.y is None:
            return np.maximum(scores, 0) + PROBABILITY_FLOOR, 1
        sign = 2 * self.y[rows] - 1
        return np.maximum(1 - self.y[rows] + sign * scores, 0) + PROBABILITY_FLOOR, sign

    def value(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        return PROBABILITY_FLOOR * 2 - np.log(self._proba(scores, rows)[0][0])

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        proba, sign = self._proba(scores, rows)
        return PROBABILITY_FLOOR * 2 - np.log(proba[0]), -sign / proba

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        return self._proba(scores, rows)[0] ** -2


@dataclass(frozen=True)
class Logistic(RowLoss):
    y: np.ndarray

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        sign = 1 - 2 * self.y[rows]
        odds_against = np.exp(np.minimum(sign * scores, 80))
        total = 1 + odds_against
        return np.log(total[0]), sign * odds_against / total

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        proba = inverse_link(scores, "logit")
        return proba * (1 - proba)


@dataclass(frozen=True)
class Softmax(RowLoss):
    y: np.ndarray

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        proba = inverse_link(scores, "log")
        one_hot = _one_hot(self.y[rows], len(scores)).astype(scores.dtype)
        value = -np.log(np.einsum("csr,cr->sr", proba, one_hot[:, 0]) + 1e-35)
        return value, np.subtract(proba, one_hot, out=proba)

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        """The diagonal part, which is the probabilities. The design adds the coupling between classes."""
        return inverse_link(scores, "log")
