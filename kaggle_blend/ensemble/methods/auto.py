"""The default: a stack mixed with an average, and whichever remedies each training set's own rows favour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.methods.fixed import Mean
from kaggle_blend.ensemble.methods.greedy import Greedy
from kaggle_blend.ensemble.optim.mixture import fit_mixture
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.evidence import repaired, trial_problem
from kaggle_blend.ensemble.remedies.fold_scales import Aligned, FoldMaps, choose_fold_maps
from kaggle_blend.ensemble.remedies.inputs import fit_with_best_inputs
from kaggle_blend.ensemble.remedies.rounding import with_rounding
from kaggle_blend.ensemble.training_sets import fit_apart, fit_by_choice


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Without `finish` there is no median and no snapping, so the output is a smooth start for corrections."""

    finish: bool = True
    name = "auto"
    tags = MethodTags(recalibrates=True)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        if problem.model_count == 1:
            return Mean().fit(problem, train_masks)
        if problem.linear_only:
            return self._fit_aligned(problem, None, list(train_masks))
        return fit_by_choice(partial(self._fit_aligned, problem), choose_fold_maps(problem, train_masks), train_masks)

    def _fit_aligned(self, problem: BlendProblem, maps: FoldMaps | None, masks: list[FoldMask]) -> Sequence[Combiner]:
        if maps is not None:
            names = [problem.names[own.model] for own in maps.maps]
            return [Aligned(one, names, maps) for one in self._fit_aligned(repaired(problem, maps), None, masks)]
        if problem.metric.loss is None:
            return Greedy().fit(problem, masks)
        return fit_apart(self._fit_stacks, problem, masks)

    def _fit_stacks(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Combiner]:
        if problem.linear_only:
            return [fit.combiner for fit in fit_mixture(problem, train_masks)]
        trial = trial_problem(problem)
        fits = fit_with_best_inputs(problem, trial, train_masks)
        return with_rounding(problem, trial, fits, train_masks) if self.finish else [fit.combiner for fit in fits]
