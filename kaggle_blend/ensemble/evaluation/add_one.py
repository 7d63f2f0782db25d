"""Would this model help? The held-out loss of the weighted average with it, and without."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.cross_fit import fit_blend
from kaggle_blend.ensemble.dataset import FoldSplit, OOFDataset
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.optim.quadratic import simplex_minimum
from kaggle_blend.ensemble.optim.simplex import average_quadratics, rough_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.parallel import single_threaded_blas

# A smaller weight changes nothing that can be measured.
LEAST_WEIGHT = 0.005


@dataclass(frozen=True)
class Addition:
    """`gain` is the relative fall in the smooth loss, and `score` the metric's, both held out.

    `weights` are the models' mean weights. `is_used` says whether any fold's fit gave the new one a weight.
    """

    gain: float
    score: float
    weights: dict[str, float]
    is_used: bool


class _RoughAverage(Method):
    name = "rough average"
    tags = MethodTags()

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        return [Average(rough_weights(problem, folds)) for folds in train_masks]


def add_one(dataset: OOFDataset) -> Addition:
    """The dataset's last model is the new one. Every refit is arithmetic on the folds' quadratic models."""
    held_out = fit_blend(dataset, _RoughAverage()).held_out
    assert held_out is not None
    weights = np.array([[one.model_weights() for one in by_split] for by_split in held_out.combiners])
    gain = 0.0
    if len(dataset.names) > 1:
        with single_threaded_blas():
            gain = float(np.mean([_gain(problem, dataset.splits) for problem in held_out.problems]))
    mean_weights = dict(zip(dataset.names, weights.mean(axis=(0, 1)).tolist(), strict=True))
    return Addition(gain, held_out.score, mean_weights, bool(weights[:, :, -1].mean(axis=0).max() > LEAST_WEIGHT))


def _gain(problem: BlendProblem, splits: Sequence[FoldSplit]) -> float:
    quadratics, others = average_quadratics(problem), np.arange(problem.model_count - 1)
    losses = np.zeros(2)
    for split in splits:
        without = np.append(simplex_minimum(quadratics.quadratic(split.training).restricted(others)), 0)
        losses += quadratics.objective.losses(np.vstack([without, rough_weights(problem, split.training)]), split.held)
    return float((losses[0] - losses[1]) / (losses[0] or 1))
