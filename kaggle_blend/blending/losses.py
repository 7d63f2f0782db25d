"""Smooth losses. Scores are `(columns, fits, rows)`; each loss gives a value a row, a slope and a curvature."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.blending.columns import unlinked
from kaggle_blend.blending.problem import Problem
from kaggle_blend.metrics.values import EPSILON

# Keeps a probability of zero finite, and is well above float32's rounding near 1.
PROBABILITY_FLOOR = 2e-6
PILOT_ROWS = 2_000


class Loss(ABC):
    @abstractmethod
    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray: ...

    def value(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        return self.value_and_slope(scores, rows)[0]

    def dispersion(self, mean_loss: float) -> float:
        """How much loss makes one unit of log likelihood."""
        return 1.0


def _one_hot(codes: np.ndarray, classes: int) -> np.ndarray:
    return (codes == np.arange(classes, dtype=codes.dtype)[:, None])[:, None]


@dataclass(frozen=True)
class Squared(Loss):
    goal: np.ndarray

    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - (self.goal[rows] if len(scores) == 1 else _one_hot(self.goal[rows], len(scores)))
        return np.einsum("csr,csr->sr", errors, errors) / 2, errors

    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        return np.ones_like(scores)

    def dispersion(self, mean_loss: float) -> float:
        return 2 * mean_loss


@dataclass(frozen=True)
class Absolute(Loss):
    """Absolute error times `stretch`, rounded off within `softness` of zero."""

    goal: np.ndarray
    stretch: np.ndarray
    softness: float

    def _errors(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        errors = (scores - self.goal[rows]) * self.stretch[rows]
        return errors, np.sqrt(errors * errors + self.softness**2)

    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        errors, sizes = self._errors(scores, rows)
        return sizes[0], errors / sizes * self.stretch[rows]

    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        sizes = self._errors(scores, rows)[1]
        return (self.softness / sizes * self.stretch[rows]) ** 2 / sizes

    def dispersion(self, mean_loss: float) -> float:
        return mean_loss


@dataclass(frozen=True)
class LogOfAverage(Loss):
    """Log loss of averaged probabilities: of the positive class, or of the true one if `goal` is None."""

    goal: np.ndarray | None

    def _chance(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, Any]:
        if self.goal is None:
            return np.maximum(scores, 0) + PROBABILITY_FLOOR, 1
        sign = 2 * self.goal[rows] - 1
        return np.maximum(1 - self.goal[rows] + sign * scores, 0) + PROBABILITY_FLOOR, sign

    def value(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        return PROBABILITY_FLOOR * 2 - np.log(self._chance(scores, rows)[0][0])

    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        chance, sign = self._chance(scores, rows)
        return PROBABILITY_FLOOR * 2 - np.log(chance[0]), -sign / chance

    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        return self._chance(scores, rows)[0] ** -2


@dataclass(frozen=True)
class Logistic(Loss):
    goal: np.ndarray

    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        sign = 1 - 2 * self.goal[rows]
        odds_against = np.exp(np.minimum(sign * scores, 80))
        total = 1 + odds_against
        return np.log(total[0]), sign * odds_against / total

    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        chance = unlinked(scores, "logit")
        return chance * (1 - chance)


@dataclass(frozen=True)
class Softmax(Loss):
    goal: np.ndarray

    def value_and_slope(self, scores: np.ndarray, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        chances = unlinked(scores, "log")
        hits = _one_hot(self.goal[rows], len(scores)).astype(scores.dtype)
        value = -np.log(np.einsum("csr,cr->sr", chances, hits[:, 0]) + 1e-35)
        return value, np.subtract(chances, hits, out=chances)

    def curvature(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        """The diagonal part, which is the probabilities. The design adds the coupling between classes."""
        return unlinked(scores, "log")


def pilot(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """A few evenly spread rows and the predictions there, enough to judge scales by."""
    total = problem.matrix.shape[2]
    starts = np.linspace(0, total - 8, PILOT_ROWS // 8).astype(int)
    rows = np.arange(total) if total < 2 * PILOT_ROWS else (starts[:, None] + np.arange(8)).ravel()
    return rows, problem.remembered("pilot", lambda: problem.matrix.block(rows).astype(float))


def pilot_errors(problem: Problem) -> np.ndarray:
    """`(models, rows)` of a problem in values."""
    rows, values = pilot(problem)
    return values[:, 0] - problem.goal[rows]


def stack_loss(problem: Problem) -> Loss:
    if problem.link == "identity":
        return problem.remembered("loss of values", lambda: _loss_of_values(problem))
    return Logistic(problem.goal) if problem.link == "logit" else Softmax(problem.goal)


def average_loss(problem: Problem) -> Loss:
    if problem.link == "identity":
        return stack_loss(problem)
    if problem.metric.loss == "squared" or (problem.metric.needs == "ranking" and _overshoots(problem)):
        return Squared(problem.goal)
    return LogOfAverage(problem.goal if problem.link == "logit" else None)


def _overshoots(problem: Problem) -> bool:
    values = pilot(problem)[1]
    return bool(values.min() < -PROBABILITY_FLOOR or values.max() > 1 + PROBABILITY_FLOOR)


def _loss_of_values(problem: Problem) -> Loss:
    goal = problem.goal
    if problem.metric.loss not in ("absolute", "relative"):
        return Squared(goal)
    rows, sizes = pilot(problem)[0], np.abs(pilot_errors(problem))
    stretch = np.broadcast_to(np.ones(1, goal.dtype), len(goal))
    if problem.metric.loss == "relative":
        # Where the target is zero, a relative error is infinite or constant, and so no guide.
        smallest = max(float(np.median(sizes)) / 10, EPSILON)
        stretch = 1 / np.maximum(np.abs(goal), smallest if not goal.all() else EPSILON)
    sizes = np.median(sizes, axis=0) * stretch[rows]
    typical = max(np.median(sizes), sizes.mean() / 10) or 1e-6 * float(np.abs(goal * stretch).mean()) or 1.0
    # More rows can afford a sharper corner.
    return Absolute(goal, stretch, float(typical * np.clip(3.5 * len(goal) ** (-1 / 3), 0.03, 0.2)))
