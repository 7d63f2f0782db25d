"""Newton's method for several training sets at once, sharing each pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.blending.losses import pilot_errors
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.quadratic import Quadratic
from kaggle_blend.blending.surface import Point, Surface

Solver = Callable[[Quadratic], np.ndarray]

MOST_PASSES = 80
# The share of the loss that may be left after the last step, which is taken without a pass to confirm it.
TOLERANCE, ROUNDED_TOLERANCE = 1e-11, 2e-7
# The share of a step's gain that it leaves for the next: assumed at first, and at least this once measured.
USUAL_LEFTOVER, LEAST_LEFTOVER = 0.05, 0.005
# How close an anchor is brought to the minimum, as a share of the loss.
ANCHOR = 1e-5
MOST_EFFORT = 16


@dataclass(frozen=True)
class Landscape:
    """Each fold's quadratic model about one anchor, near the fit to all rows."""

    surface: Surface
    anchor: Point
    hessians: np.ndarray

    def quadratic(self, folds: Training) -> Quadratic:
        point = self.anchor
        hessian = np.tensordot(folds, self.hessians, 1)
        return Quadratic(point.theta, float(folds @ point.losses), folds @ point.gradients, hessian)

    @property
    def dispersion(self) -> float:
        return dispersion_at(self.surface, self.anchor)


def dispersion_at(surface: Surface, point: Point) -> float:
    return max(surface.loss.dispersion(point.losses.sum() / surface.problem.matrix.shape[2]), 1e-200)


class Descent:
    """One training set's way down, with an optional penalty that is itself a quadratic."""

    def __init__(self, start: Landscape, folds: Training, solve: Solver, penalty: Quadratic | None = None) -> None:
        self.surface, self.folds, self.solve, self.penalty = start.surface, folds, solve, penalty
        self.point, self.hessian = start.anchor, start.quadratic(folds).hessian
        self.fresh, self.effort, self.promised = True, 1, np.inf
        self.theta, self.near_enough = start.anchor.theta, 0.0

    def _model(self, point: Point) -> Quadratic:
        value = float(self.folds @ point.losses)
        gradient = self.folds @ point.gradients
        if self.penalty is None:
            return Quadratic(point.theta, value, gradient, self.hessian)
        value = value + self.penalty.at(point.theta)
        gradient = gradient + self.penalty.slope_at(point.theta)
        return Quadratic(point.theta, float(value), gradient, self.hessian + self.penalty.hessian)

    def propose(self, tolerance: float) -> bool:
        """Set `theta` to the next point to try. Return whether it is worth a pass."""
        model = self._model(self.point)
        self.theta = self.solve(model)
        promised = model.value - float(model.at(self.theta))
        leftover = USUAL_LEFTOVER if self.promised == np.inf else promised / max(self.promised, promised, 1e-300)
        if promised <= self.near_enough or promised * max(leftover, LEAST_LEFTOVER) <= tolerance * model.value:
            return False
        if promised > 0.15 * self.promised and not self.fresh:
            # Slow progress means poor curvature: measure it here, on more rows each time.
            self.hessian = np.tensordot(self.folds, self.surface.hessians(self.point.theta, self.effort), 1)
            self.fresh, self.effort = True, min(2 * self.effort, MOST_EFFORT)
            return self.propose(tolerance)
        self.promised = promised
        return True

    def take(self, tried: Point, tolerance: float) -> bool:
        """Move to the tried point, or part of the way next time. Return whether to go on."""
        before, after = self._model(self.point), self._model(tried)
        step = tried.theta - self.point.theta
        descent = -float(before.gradient @ step)
        if not after.value <= before.value * (1 + tolerance):
            share = np.nan_to_num(descent / 2 / (after.value - before.value + descent))
            self.theta = self.point.theta + np.clip(share, 0.05, 0.5) * step * (descent > tolerance * before.value)
            self.promised = 0.0
            return descent > tolerance * before.value
        if self.surface.is_sampled:
            self._correct_curvature(step, self.folds @ (tried.gradients - self.point.gradients))
        self.point, self.fresh = tried, False
        return self.propose(tolerance)

    def _correct_curvature(self, step: np.ndarray, change: np.ndarray) -> None:
        """BFGS: exact gradients tell the true curvature along the last step."""
        if self.penalty is None:
            # Weights add up to 1, so what all models' slopes share is no curvature.
            change = change - change @ self.point.theta
        expected = self.hessian @ step
        if step @ change > 0 and step @ expected > 0:
            gained = np.outer(change, change) / (step @ change)
            lost = np.outer(expected, expected) / (step @ expected)
            self.hessian = self.hessian + gained - lost


def descend(descents: Sequence[Descent]) -> list[np.ndarray]:
    """Run each to convergence, or rows that it must not see would leak in through the anchor."""
    surface = descents[0].surface
    rounded = surface.is_sampled or surface.problem.matrix.dtype.itemsize < 8
    tolerance = ROUNDED_TOLERANCE if rounded else TOLERANCE
    running = [descent for descent in descents if descent.propose(tolerance)]
    for _ in range(MOST_PASSES):
        if running:
            tried = surface.points(np.array([descent.theta for descent in running]))
            running = [descent for descent, point in zip(running, tried, strict=True) if descent.take(point, tolerance)]
    return [descent.point.theta if descent in running else descent.theta for descent in descents]


def survey(surface: Surface, start: Point, solve: Solver, penalty: Quadratic | None = None) -> Landscape:
    """Walk from `start` to near the fit to all rows, and model each fold there."""
    first = Landscape(surface, start, surface.hessians(start.theta))
    descent = Descent(first, surface.problem.all_folds, solve, penalty)
    descent.near_enough = ANCHOR * start.losses.sum()
    if surface.is_sampled and penalty is not None:
        # Chance alone moves a fold's loss by about a unit for each parameter, which hides a nearer anchor's worth.
        descent.near_enough = min(5 * len(start.theta) * first.dispersion, 0.005 * start.losses.sum())
    descend([descent])
    if descent.point is start:
        return first
    if surface.is_sampled and surface.problem.fold_count == 1:
        return Landscape(surface, descent.point, descent.hessian[None])
    return Landscape(surface, descent.point, surface.hessians(descent.point.theta, max(1, descent.effort // 2)))


def starting_weights(problem: Problem) -> np.ndarray:
    """The plain mean, without any model of values that is far worse than the rest."""
    sane = np.ones(problem.model_count, bool)
    if problem.link == "identity":
        errors = np.abs(pilot_errors(problem)).mean(axis=1)
        sane = errors <= 2 * errors.min()
    return sane / sane.sum()
