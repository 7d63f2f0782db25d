"""Weights from 0 to 1 that add up to 1, by SciPy's SLSQP inside Newton's method."""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.optim.quadratic import slsqp_minimum
from kaggle_blend.ensemble.optim.simplex import fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask


class Slsqp(Method):
    name = "slsqp"
    tags = MethodTags(needs_smooth_loss=True, uses_inner_cv=False)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        found = fit_weights(problem, train_masks, slsqp_minimum)
        # A label metric is too noisy to overrule the smooth loss.
        if not (problem.metric.loss_is_exact or problem.metric.scores_labels):
            found = [_at_least_the_best_member(problem, *pair) for pair in zip(train_masks, found, strict=True)]
        return [Average(weights) for weights in found]


def _at_least_the_best_member(problem: BlendProblem, folds: FoldMask, weights: np.ndarray) -> np.ndarray:
    """A stand-in can mislead: log loss shuns a model that ranks best but is badly calibrated."""
    best, best_gain = problem.best_member(folds)
    gain = problem.judge(problem.rows_of(folds))
    blended = problem.output(Average(weights).combine, folds)
    if gain(blended) >= best_gain:
        return weights
    member = problem.column(best, folds)
    share = max(np.linspace(1, 0.1, 10), key=lambda share: gain((1 - share) * blended + share * member))
    return (1 - share) * weights + share * (np.arange(len(weights)) == best)
