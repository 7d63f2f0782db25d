"""Does this model help? The held-out loss when the weights are refitted without it."""

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve

from kaggle_blend.blending.averaging import average_landscape, rough_weights
from kaggle_blend.blending.combiners import Combiner, Linear, Mixture
from kaggle_blend.blending.crossfit import HeldOut
from kaggle_blend.blending.panel import Panel
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.quadratic import cholesky, simplex_minimum
from kaggle_blend.blending.stacking import Stacker
from kaggle_blend.threads import single_threaded_blas

# Models without weight that get the chance to step in for a dropped one.
UNDERSTUDIES = 30


def drop_one(panel: Panel, held_out: HeldOut) -> pd.Series:
    """The relative rise in the smooth loss. Every refit is arithmetic on the folds' quadratic models."""
    if len(panel.names) == 1:
        return pd.Series(np.nan, panel.names, name="drop_one")
    rises = []
    with single_threaded_blas():
        for problem, combiners in zip(panel.problems, held_out.combiners, strict=True):
            rise, total = np.zeros(problem.model_count), 0.0
            folds = range(panel.first_scored_fold, problem.fold_count)
            for fold, training, combiner in zip(folds, held_out.trainings, combiners, strict=True):
                held = np.arange(problem.fold_count) == fold
                for share, losses in _held_losses(problem, combiner, training, held):
                    rise += share * (losses[1:] - losses[0]) / (losses[0] or 1) * np.diff(problem.bounds)[fold]
                total += np.diff(problem.bounds)[fold]
            rises.append(rise / total)
    return pd.Series(np.mean(rises, axis=0), panel.names, name="drop_one").sort_values(ascending=False, kind="stable")


def _held_losses(
    problem: Problem, combiner: Combiner, training: Training, held: Training
) -> list[tuple[float, np.ndarray]]:
    """For each part of the combiner, its share and its loss with all models, then without each."""
    if isinstance(combiner, Linear):
        return [(1.0, _stack_losses(problem, combiner, training, held))]
    share = combiner.share if isinstance(combiner, Mixture) else 0.0
    parts = [(1 - share, _average_losses(problem, training, held))] if share < 1 else []
    if isinstance(combiner, Mixture) and share:
        parts.append((share, _stack_losses(problem, combiner.stack, training, held)))
    return parts


def _stack_losses(problem: Problem, stack: Linear, training: Training, held: Training) -> np.ndarray:
    design, stacker = stack.design, Stacker.of(problem, stack.design.curved)
    hessian = stacker.landscape.quadratic(training).hessian + stacker.penalty(stack.strength).hessian
    # Holding one weight at zero moves the others along that weight's row of the inverse Hessian.
    moves = cho_solve((cholesky(hessian), True), np.eye(design.size, design.models)).T
    thetas = stack.theta - moves * (stack.shares() / moves.diagonal())[:, None]
    return stacker.landscape.surface.losses(np.vstack([stack.theta, thetas]), held)


def _average_losses(problem: Problem, training: Training, held: Training) -> np.ndarray:
    landscape, weights = average_landscape(problem), rough_weights(problem, training)
    model, active = landscape.quadratic(training), np.flatnonzero(weights)
    candidates = np.union1d(active, np.argsort(model.slope_at(weights))[: len(active) + UNDERSTUDIES])
    thetas = np.zeros((len(active), len(weights)))
    for theta, dropped in zip(thetas, active, strict=True):
        rest = candidates[candidates != dropped]
        theta[rest] = simplex_minimum(model.restricted(rest))
    found = landscape.surface.losses(np.vstack([weights, thetas]), held)
    losses = np.full(len(weights) + 1, found[0])
    losses[active + 1] = found[1:]
    return losses
