"""Smooth losses. Scores are `(columns, fits, rows)`; each loss gives a value, a gradient and a Hessian for each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import inverse_link
from kaggle_blend.ensemble.matrix.storage import RowSelection
from kaggle_blend.ensemble.problem import BlendProblem
from kaggle_blend.metrics.regression import EPSILON

# Keeps a probability of zero finite, and is well above float32's rounding near 1.
PROBABILITY_FLOOR = 2e-6
SUBSAMPLE_ROWS = 2_000


class Loss(ABC):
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
class Squared(Loss):
    y: np.ndarray

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - (self.y[rows] if len(scores) == 1 else _one_hot(self.y[rows], len(scores)))
        return np.einsum("csr,csr->sr", errors, errors) / 2, errors

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        return np.ones_like(scores)

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss


@dataclass(frozen=True)
class Absolute(Loss):
    """Pseudo-Huber: absolute error times `scale`, rounded off within `delta` of zero."""

    y: np.ndarray
    scale: np.ndarray
    delta: float

    def _errors(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors = (scores - self.y[rows]) * self.scale[rows]
        return errors, np.sqrt(errors * errors + self.delta**2)

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        errors, sizes = self._errors(scores, rows)
        return sizes[0], errors / sizes * self.scale[rows]

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        sizes = self._errors(scores, rows)[1]
        return (self.delta / sizes * self.scale[rows]) ** 2 / sizes

    def dispersion(self, mean_loss: float) -> float:
        return mean_loss


@dataclass(frozen=True)
class LogOfAverage(Loss):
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
class Logistic(Loss):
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
class Softmax(Loss):
    y: np.ndarray

    def value_and_gradient(self, scores: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        proba = inverse_link(scores, "log")
        one_hot = _one_hot(self.y[rows], len(scores)).astype(scores.dtype)
        value = -np.log(np.einsum("csr,cr->sr", proba, one_hot[:, 0]) + 1e-35)
        return value, np.subtract(proba, one_hot, out=proba)

    def hessian(self, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
        """The diagonal part, which is the probabilities. The design adds the coupling between classes."""
        return inverse_link(scores, "log")


def subsample(problem: BlendProblem) -> tuple[np.ndarray, np.ndarray]:
    """A few evenly spread rows and the predictions there, enough to judge scales by."""
    total = problem.matrix.shape[2]
    starts = np.linspace(0, total - 8, SUBSAMPLE_ROWS // 8).astype(int)
    rows = np.arange(total) if total < 2 * SUBSAMPLE_ROWS else (starts[:, None] + np.arange(8)).ravel()
    return rows, problem.cached("pilot", lambda: problem.matrix.block(rows).astype(float))


def subsample_errors(problem: BlendProblem) -> np.ndarray:
    """`(models, rows)` of a problem in values."""
    rows, values = subsample(problem)
    return values[:, 0] - problem.goal[rows]


def stack_loss(problem: BlendProblem) -> Loss:
    if problem.link == "identity":
        return problem.cached("loss of values", lambda: _loss_of_values(problem))
    return Logistic(problem.goal) if problem.link == "logit" else Softmax(problem.goal)


def average_loss(problem: BlendProblem) -> Loss:
    if problem.link == "identity":
        return stack_loss(problem)
    if problem.metric.loss == "squared" or (problem.metric.needs == "ranking" and _overshoots(problem)):
        return Squared(problem.goal)
    return LogOfAverage(problem.goal if problem.link == "logit" else None)


def _overshoots(problem: BlendProblem) -> bool:
    values = subsample(problem)[1]
    return bool(values.min() < -PROBABILITY_FLOOR or values.max() > 1 + PROBABILITY_FLOOR)


def _loss_of_values(problem: BlendProblem) -> Loss:
    y = problem.goal
    if problem.metric.loss not in ("absolute", "relative"):
        return Squared(y)
    rows, sizes = subsample(problem)[0], np.abs(subsample_errors(problem))
    scale = np.broadcast_to(np.ones(1, y.dtype), len(y))
    if problem.metric.loss == "relative":
        # Where the target is zero, a relative error is infinite or constant, and so no guide.
        smallest = max(float(np.median(sizes)) / 10, EPSILON)
        scale = 1 / np.maximum(np.abs(y), smallest if not y.all() else EPSILON)
    sizes = np.median(sizes, axis=0) * scale[rows]
    typical = max(np.median(sizes), sizes.mean() / 10) or 1e-6 * float(np.abs(y * scale).mean()) or 1.0
    # More rows can afford a sharper corner.
    return Absolute(y, scale, float(typical * np.clip(3.5 * len(y) ** (-1 / 3), 0.03, 0.2)))
