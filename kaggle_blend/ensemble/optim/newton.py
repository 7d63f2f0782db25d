"""Newton's method for several training sets at once, sharing each pass over the rows.

Each minimises `sum of row weight * loss(y, scores(coef)) + penalty(coef)` over its own rows, on the simplex or
freely as its solver does. A step goes to the minimum of a quadratic model (proximal Newton: Lee, Sun and Saunders,
2014), and is shortened by quadratic interpolation if the objective rises (Nocedal and Wright, Numerical
Optimization, 2006, section 3.5). Losses and gradients are exact. With many rows the Hessian comes from a sample
(Byrd, Chin, Neveitt and Nocedal, 2011), and is corrected by BFGS.

A fit ends when the decrease that is expected to remain is under `TOLERANCE` of the objective, or
`ROUNDED_TOLERANCE` with float32 or a sampled Hessian. It warns if that takes over `MAX_PASSES`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.optim.losses import subsample_errors
from kaggle_blend.ensemble.optim.objective import Evaluation, Objective
from kaggle_blend.ensemble.optim.quadratic import Quadratic, warn_not_converged
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask

Solver = Callable[[Quadratic], np.ndarray]

MAX_PASSES = 80
# The share of the loss that may be left after the last step, which is taken without a pass to confirm it.
TOLERANCE, ROUNDED_TOLERANCE = 1e-11, 2e-7
# The share of a step's gain that it leaves for the next: assumed at first, and at least this once measured.
USUAL_LEFTOVER, LEAST_LEFTOVER = 0.05, 0.005
# How close the expansion point is brought to the minimum, as a share of the loss.
EXPANSION_TOLERANCE = 1e-5
MAX_SAMPLE_FACTOR = 16


@dataclass(frozen=True)
class FoldQuadratics:
    """Each fold's quadratic model about one expansion point, near the fit to all rows."""

    objective: Objective
    expansion_point: Evaluation
    hessians: np.ndarray

    def quadratic(self, folds: FoldMask) -> Quadratic:
        point = self.expansion_point
        hessian = np.tensordot(folds, self.hessians, 1)
        return Quadratic(point.coef, float(folds @ point.losses), folds @ point.gradients, hessian)

    def dispersion(self, folds: FoldMask) -> float:
        return dispersion_at(self.objective, self.expansion_point, folds)


def dispersion_at(objective: Objective, point: Evaluation, folds: FoldMask) -> float:
    """From those folds alone, so that no other fold's targets set the scale of their penalty."""
    rows = folds @ np.diff(objective.problem.bounds)
    return (
        max(objective.loss.dispersion(folds @ point.losses / max(rows, 1)), 1e-200) * objective.problem.overdispersion
    )


class NewtonState:
    """One training set's way down, with an optional penalty that is itself a quadratic."""

    def __init__(self, start: FoldQuadratics, folds: FoldMask, solve: Solver, penalty: Quadratic | None = None) -> None:
        self.objective, self.folds, self.solve, self.penalty = start.objective, folds, solve, penalty
        self.point, self.hessian = start.expansion_point, start.quadratic(folds).hessian
        self.fresh, self.sample_factor, self.predicted_decrease = True, 1, np.inf
        self.coef, self.min_decrease = start.expansion_point.coef, 0.0

    def _model(self, point: Evaluation) -> Quadratic:
        value = float(self.folds @ point.losses)
        gradient = self.folds @ point.gradients
        if self.penalty is None:
            return Quadratic(point.coef, value, gradient, self.hessian)
        value = value + self.penalty.at(point.coef)
        gradient = gradient + self.penalty.gradient_at(point.coef)
        return Quadratic(point.coef, float(value), gradient, self.hessian + self.penalty.hessian)

    def propose(self, tolerance: float) -> bool:
        """Set `coef` to the next point to try. Return whether it is worth a pass."""
        model = self._model(self.point)
        self.coef = self.solve(model)
        predicted_decrease = model.value - float(model.at(self.coef))
        if self.predicted_decrease == np.inf:
            leftover = USUAL_LEFTOVER
        else:
            leftover = predicted_decrease / max(self.predicted_decrease, predicted_decrease, 1e-300)
        if (
            predicted_decrease <= self.min_decrease
            or predicted_decrease * max(leftover, LEAST_LEFTOVER) <= tolerance * model.value
        ):
            return False
        if predicted_decrease > 0.15 * self.predicted_decrease and not self.fresh:
            # Slow progress means poor curvature: measure it here, on more rows each time.
            self.hessian = np.tensordot(self.folds, self.objective.hessians(self.point.coef, self.sample_factor), 1)
            self.fresh, self.sample_factor = True, min(2 * self.sample_factor, MAX_SAMPLE_FACTOR)
            return self.propose(tolerance)
        self.predicted_decrease = predicted_decrease
        return True

    def take(self, tried: Evaluation, tolerance: float) -> bool:
        """Move to the tried point, or part of the way next time. Return whether to go on."""
        before, after = self._model(self.point), self._model(tried)
        step = tried.coef - self.point.coef
        decrease = -float(before.gradient @ step)
        if not after.value <= before.value * (1 + tolerance):
            share = np.nan_to_num(decrease / 2 / (after.value - before.value + decrease))
            self.coef = self.point.coef + np.clip(share, 0.05, 0.5) * step * (decrease > tolerance * before.value)
            self.predicted_decrease = 0.0
            return decrease > tolerance * before.value
        if self.objective.is_sampled:
            self._bfgs_update(step, self.folds @ (tried.gradients - self.point.gradients))
        self.point, self.fresh = tried, False
        return self.propose(tolerance)

    def _bfgs_update(self, step: np.ndarray, change: np.ndarray) -> None:
        """BFGS: exact gradients tell the true curvature along the last step."""
        if self.penalty is None:
            # Weights add up to 1, so what all models' gradients share is no curvature.
            change = change - change @ self.point.coef
        expected = self.hessian @ step
        if step @ change > 0 and step @ expected > 0:
            gained = np.outer(change, change) / (step @ change)
            lost = np.outer(expected, expected) / (step @ expected)
            self.hessian = self.hessian + gained - lost


def minimize_batch(states: Sequence[NewtonState]) -> list[np.ndarray]:
    """Run each to convergence, or rows that it must not see would leak in through the expansion point."""
    objective = states[0].objective
    rounded = objective.is_sampled or objective.problem.matrix.dtype.itemsize < 8
    tolerance = ROUNDED_TOLERANCE if rounded else TOLERANCE
    running = [state for state in states if state.propose(tolerance)]
    for _ in range(MAX_PASSES):
        if running:
            tried = objective.points(np.array([state.coef for state in running]))
            running = [state for state, point in zip(running, tried, strict=True) if state.take(point, tolerance)]
    if running:
        warn_not_converged("Newton's method")
    return [state.point.coef if state in running else state.coef for state in states]


def fit_quadratics(
    objective: Objective, start: Evaluation, solve: Solver, penalty: Quadratic | None = None
) -> FoldQuadratics:
    """Walk from `start` to near the fit to all rows, and model each fold there."""
    first = FoldQuadratics(objective, start, objective.hessians(start.coef))
    state = NewtonState(first, objective.problem.all_folds, solve, penalty)
    state.min_decrease = EXPANSION_TOLERANCE * start.losses.sum()
    if objective.is_sampled and penalty is not None:
        # Chance alone moves a fold's loss by about a unit for each parameter, which hides a nearer point's worth.
        state.min_decrease = min(
            5 * len(start.coef) * first.dispersion(objective.problem.all_folds), 0.005 * start.losses.sum()
        )
    minimize_batch([state])
    if state.point is start:
        return first
    if objective.is_sampled and objective.problem.fold_count == 1:
        return FoldQuadratics(objective, state.point, state.hessian[None])
    return FoldQuadratics(
        objective, state.point, objective.hessians(state.point.coef, max(1, state.sample_factor // 2))
    )


def starting_weights(problem: BlendProblem) -> np.ndarray:
    """The plain mean, without any model of values that is far worse than the rest."""
    sane = np.ones(problem.model_count, bool)
    if problem.link == "identity":
        errors = np.abs(subsample_errors(problem)).mean(axis=1)
        sane = errors <= 2 * errors.min()
    return sane / sane.sum()
