"""A penalised linear stack with free signs."""

from collections.abc import Sequence

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.heavy_tails import with_far_targets_pulled_in
from kaggle_blend.ensemble.training_sets import fit_apart


class Linear(Method):
    name = "linear"
    tags = MethodTags(needs_smooth_loss=True, recalibrates=True)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return fit_apart(_fit_stacks, problem, train_masks)


def _fit_stacks(problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
    return RidgePath.of(with_far_targets_pulled_in(problem), nonlinear=False).fit(train_masks)
