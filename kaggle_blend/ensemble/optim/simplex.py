"""Weights from 0 to 1 that add up to 1, fitted to the metric's smooth loss.

They minimise `sum of row weight * loss(y, weights @ predictions)`, with no penalty, by Newton's method on the
simplex. Its sources and tolerances are in newton.py and quadratic.py.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kaggle_blend.ensemble.optim.design import AverageDesign
from kaggle_blend.ensemble.optim.losses import average_loss
from kaggle_blend.ensemble.optim.newton import (
    FoldQuadratics,
    NewtonState,
    Solver,
    fit_quadratics,
    minimize_batch,
    starting_weights,
)
from kaggle_blend.ensemble.optim.objective import objective_of
from kaggle_blend.ensemble.optim.quadratic import simplex_minimum
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.training_sets import fit_apart
from kaggle_blend.metrics.row_losses import Absolute


def average_quadratics(problem: BlendProblem) -> FoldQuadratics:
    def make() -> FoldQuadratics:
        objective = objective_of(problem, AverageDesign(problem.model_count))
        return fit_quadratics(objective, objective.points(starting_weights(problem)[None])[0], simplex_minimum)

    return problem.cached("average quadratics", make)


def average_weights(
    problem: BlendProblem, train_masks: Sequence[FoldMask], solve: Solver = simplex_minimum
) -> list[np.ndarray]:
    """With passes and scales shared among the training sets."""
    quadratics = average_quadratics(problem)
    return minimize_batch([NewtonState(quadratics, folds, solve) for folds in train_masks])


def fit_weights(
    problem: BlendProblem, train_masks: Sequence[FoldMask], solve: Solver = simplex_minimum
) -> list[np.ndarray]:
    fit = partial(average_weights, solve=solve)
    # Only the absolute error's rounded corner takes its width from the targets.
    is_scaled = isinstance(average_loss(problem), Absolute)
    if is_scaled:
        return fit_apart(fit, problem, train_masks)
    return fit(problem, train_masks)


def rough_weights(problem: BlendProblem, folds: FoldMask) -> np.ndarray:
    """From the quadratic models alone, with no pass over the rows."""
    quadratics = average_quadratics(problem)
    return problem.cached(("rough weights", folds.tobytes()), lambda: simplex_minimum(quadratics.quadratic(folds)))
