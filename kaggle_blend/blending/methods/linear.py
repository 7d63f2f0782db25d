"""A penalised linear stack with free signs."""

from collections.abc import Sequence

from kaggle_blend.blending.combiners import Combiner
from kaggle_blend.blending.methods.base import Method, MethodTags
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.stacking import Stacker


class Linear(Method):
    name = "linear"
    tags = MethodTags(needs_smooth_loss=True, recalibrates=True)

    def fit(self, problem: Problem, trainings: Sequence[Training]) -> Sequence[Combiner]:
        return Stacker.of(problem, nonlinear=False).fit(trainings)
