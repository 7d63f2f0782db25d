"""The penalised linear stack, with its penalty chosen inside each training set.

With `d = coef - prior_mean` and the design's penalties `P` and `F`, it minimises

    sum of row weight * loss(y, scores(coef)) + dispersion * d' (alpha P + F) d / 2

subject to the design's order constraints, by Newton's method (tolerances in newton.py). To choose `alpha`, the loss
is replaced by each fold's quadratic model. One generalised eigendecomposition then gives the whole ridge path
(Demmler and Reinsch, 1975). `log(alpha)` is averaged over the path, with weights that fall exponentially in the inner
cross-validated loss.
"""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.ensemble.combiners import LinearCombiner
from kaggle_blend.ensemble.matrix.blocks import Clips
from kaggle_blend.ensemble.optim.design import stack_design
from kaggle_blend.ensemble.optim.newton import (
    NewtonState,
    dispersion_at,
    fit_quadratics,
    minimize_batch,
    starting_weights,
)
from kaggle_blend.ensemble.optim.objective import objective_of
from kaggle_blend.ensemble.optim.quadratic import Quadratic, cholesky, constrained_minimum, free_minimum, solve_lower
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.parallel import thread_map

# Cross-validated losses are noisy, so choices within a few units of log likelihood share the vote.
TEMPERATURE = 2.0


def softmin_weights(losses: np.ndarray, dispersion: float) -> np.ndarray:
    weights = np.exp(-np.minimum((losses - losses.min()) / (TEMPERATURE * dispersion), 700))
    return weights / weights.sum()


class RidgePath:
    """`alpha` is the prior precision of each weight about the weights' mean."""

    def __init__(self, problem: BlendProblem, nonlinear: bool, clips: Clips = None) -> None:
        self.problem = problem
        self.design = design = stack_design(problem, nonlinear, clips)
        self.alphas = 10.0 ** np.arange(-1.5, np.log10(10 * max(design.models, 20) ** 2) + 0.3, 0.5)
        self.default_alpha = 3.0 * max(design.models, 10)
        objective = objective_of(problem, design)
        coef = design.prior_mean.copy()
        coef[: design.models] = starting_weights(problem)
        start = objective.points(coef[None])[0]
        penalty = self.penalty(self.default_alpha, dispersion_at(objective, start, problem.all_folds))
        self.quadratics = fit_quadratics(objective, start, self.ordered_minimum, penalty)
        self._paths: dict[bytes, np.ndarray] = {}

    @classmethod
    def of(cls, problem: BlendProblem, nonlinear: bool, clips: Clips = None) -> "RidgePath":
        key = ("ridge path", nonlinear, None if clips is None else clips.tobytes())
        return problem.cached(key, lambda: cls(problem, nonlinear, clips))

    def penalty(self, alpha: float, dispersion: float | None = None) -> Quadratic:
        chosen, fixed = self.design.penalties
        hessian = (dispersion or self.quadratics.dispersion(self.problem.all_folds)) * (alpha * chosen + fixed)
        return Quadratic(self.design.prior_mean, 0.0, np.zeros(self.design.size), hessian)

    def ordered_minimum(self, model: Quadratic) -> np.ndarray:
        """The nonlinear terms may not reverse the order that the weights give, whichever way that runs."""
        free, constraints = free_minimum(model), self.design.order_constraints
        if not len(constraints):
            return free
        constraints = constraints * (-1 if self.design.overall_slope @ free < 0 else 1)
        if (constraints @ free >= 0).all():
            return free
        return constrained_minimum(model, constraints)

    def path(self, folds: FoldMask) -> np.ndarray:
        """The coefficients at every alpha, from one eigendecomposition of the quadratic model."""
        if folds.tobytes() not in self._paths:
            model, prior_mean = self.quadratics.quadratic(folds), self.design.prior_mean
            dispersion = self.quadratics.dispersion(folds)
            lower = cholesky(model.hessian + self.penalty(self.default_alpha, dispersion).hessian)
            whiten = solve_lower(lower, np.eye(len(lower)))
            eigenvalues, axes = np.linalg.eigh(whiten @ self.design.penalties[0] @ whiten.T * dispersion)
            axes = whiten.T @ axes
            eigenvalues = eigenvalues.clip(0, 1 / self.default_alpha)
            shrinkage = 1 + np.outer(self.alphas - self.default_alpha, eigenvalues)
            self._paths[folds.tobytes()] = prior_mean - (model.gradient_at(prior_mean) @ axes / shrinkage) @ axes.T
        return self._paths[folds.tobytes()]

    def alpha_weights(self, training: FoldMask) -> np.ndarray:
        """Only folds of the training set are looked at, so the choice cannot flatter another fold."""
        losses = np.zeros(len(self.alphas))
        for fitted, held in self.problem.inner_splits(training):
            losses += self.quadratics.quadratic(held).at(self.path(fitted))
        return softmin_weights(losses, self.quadratics.dispersion(training))

    def alpha(self, training: FoldMask) -> float:
        return float(np.exp(self.alpha_weights(training) @ np.log(self.alphas)))

    def fit(self, train_masks: Sequence[FoldMask]) -> list[LinearCombiner]:
        if self.problem.is_large:
            # Training sets share inner splits, so each path is worked out once here and remembered.
            inner = {
                fitted.tobytes(): fitted for folds in train_masks for fitted, _ in self.problem.inner_splits(folds)
            }
            list(thread_map(self.path, inner.values()))
        alphas = [self.alpha(folds) for folds in train_masks]
        states = [
            NewtonState(
                self.quadratics, folds, self.ordered_minimum, self.penalty(alpha, self.quadratics.dispersion(folds))
            )
            for folds, alpha in zip(train_masks, alphas, strict=True)
        ]
        return [LinearCombiner(self.design, *pair) for pair in zip(minimize_batch(states), alphas, strict=True)]
