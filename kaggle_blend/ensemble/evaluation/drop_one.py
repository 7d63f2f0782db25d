"""Does this model help? The held-out loss when the weights are refitted without it.

For a stack the refit is `linear`, for `rank` a weighted average of ranks, and otherwise `slsqp`. Near zero means that
others can stand in for the model, so two near-copies both show zero.
"""

from __future__ import annotations

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner, LinearCombiner
from kaggle_blend.ensemble.cross_fit import CrossFitResult
from kaggle_blend.ensemble.dataset import FoldSplit, OOFDataset
from kaggle_blend.ensemble.methods.rank import in_ranks
from kaggle_blend.ensemble.optim.quadratic import simplex_minimum, solve_definite
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.optim.simplex import average_quadratics, rough_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.within_groups import ranks_within_groups, within_groups
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import single_threaded_blas

# Models without weight that get the chance to step in for a dropped one.
N_REPLACEMENTS = 30


def drop_one(dataset: OOFDataset, held_out: CrossFitResult) -> pd.Series:
    """The relative rise in the smooth loss. Every refit is arithmetic on the folds' quadratic models."""
    if len(dataset.names) == 1:
        return pd.Series(np.nan, dataset.names, name="drop_one")
    with single_threaded_blas():
        problems = map(in_ranks, held_out.problems) if held_out.tags.scale_invariant else held_out.problems
        rises = [_rises(*pair, dataset.splits) for pair in zip(problems, held_out.combiners, strict=True)]
    return pd.Series(np.mean(rises, axis=0), dataset.names, name="drop_one").sort_values(ascending=False, kind="stable")


def _rises(problem: BlendProblem, combiners: list[Combiner], splits: list[FoldSplit]) -> np.ndarray:
    """A stack's share of the blend is judged by the linear stack, and all else by the weighted average.

    Each has its loss with all the models, and then without each.
    """
    if ranks_within_groups(problem) and problem.link == "logit":
        problem = within_groups(problem)
    shares = [one.stack_share for one in combiners]
    # In a curved stack a model also acts through the level, so zeroing its weight would not drop it.
    stacks = []
    if any(shares):
        stacks = RidgePath.of(problem, nonlinear=False).fit([split.training for split in splits])
    of_average, of_stack = np.zeros((2, problem.model_count + 1))
    for place, (split, share) in enumerate(zip(splits, shares, strict=True)):
        if share < 1:
            of_average += (1 - share) * _average_losses(problem, split.training, split.held)
        if share:
            of_stack += share * _stack_losses(problem, stacks[place], split.training, split.held)
    parts = ((1 - np.mean(shares), of_average), (np.mean(shares), of_stack))
    return np.sum([share * (losses[1:] - losses[0]) / (losses[0] or 1) for share, losses in parts], axis=0)


def _stack_losses(problem: BlendProblem, stack: LinearCombiner, training: FoldMask, held: FoldMask) -> np.ndarray:
    design, ridge_path = stack.design, RidgePath.of(problem, nonlinear=False)
    hessian = ridge_path.quadratics.quadratic(training).hessian + ridge_path.penalty(stack.alpha).hessian
    # Holding one weight at zero moves the others along that weight's row of the inverse Hessian.
    moves = solve_definite(hessian, np.eye(design.size, design.models)).T
    coefs = stack.coef - moves * (stack.model_weights() / moves.diagonal())[:, None]
    return ridge_path.quadratics.objective.losses(np.vstack([stack.coef, coefs]), held)


def _average_losses(problem: BlendProblem, training: FoldMask, held: FoldMask) -> np.ndarray:
    quadratics = average_quadratics(problem)
    weights = rough_weights(problem, training)
    model, active = quadratics.quadratic(training), np.flatnonzero(weights)
    candidates = np.union1d(active, np.argsort(model.gradient_at(weights))[: len(active) + N_REPLACEMENTS])
    coefs = np.zeros((len(active), len(weights)))
    for coef, dropped in zip(coefs, active, strict=True):
        rest = candidates[candidates != dropped]
        coef[rest] = simplex_minimum(model.restricted(rest))
    found = quadratics.objective.losses(np.vstack([weights, coefs]), held)
    losses = np.full(len(weights) + 1, found[0])
    losses[active + 1] = found[1:]
    return losses
