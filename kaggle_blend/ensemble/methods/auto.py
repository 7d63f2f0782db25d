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
from kaggle_blend.ensemble.remedies.heavy_tails import with_far_targets_pulled_in, with_tail_weighted_down
from kaggle_blend.ensemble.remedies.inputs import advantage, fit_with_best_inputs
from kaggle_blend.ensemble.remedies.rounding import with_rounding
from kaggle_blend.ensemble.remedies.within_groups import fit_within_groups, ranks_within_groups
from kaggle_blend.ensemble.training_sets import fit_apart, fit_by_choice

# A heavy tail has its full say only if that wins by this many standard errors, which one lucky row cannot give.
MIN_TAIL_Z = 2.0


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Without `finish` there is no median and no snapping, so the output is a smooth start for corrections."""

    finish: bool = True
    name = "auto"
    gives_way = True
    tags = MethodTags(recalibrates=True)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        if problem.model_count == 1:
            return Mean().fit(problem, train_masks)
        if ranks_within_groups(problem):
            if problem.link == "logit" and problem.metric.loss:
                return fit_within_groups(problem, train_masks)
            return Greedy().fit(problem, train_masks)
        if problem.linear_only:
            return self._fit_aligned(problem, None, list(train_masks))
        return fit_by_choice(partial(self._fit_aligned, problem), choose_fold_maps(problem, train_masks), train_masks)

    def _fit_aligned(self, problem: BlendProblem, maps: FoldMaps | None, masks: list[FoldMask]) -> Sequence[Combiner]:
        if maps is not None:
            names = [problem.names[fold_map.model] for fold_map in maps.maps]
            return [Aligned(one, names, maps) for one in self._fit_aligned(repaired(problem, maps), None, masks)]
        if problem.metric.loss is None:
            return Greedy().fit(problem, masks)
        return fit_apart(self._fit_stacks, problem, masks)

    def _fit_stacks(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Combiner]:
        if problem.linear_only:
            return [fit.combiner for fit in fit_mixture(problem, train_masks)]
        problem = with_far_targets_pulled_in(problem)
        trial = trial_problem(problem)
        fits = fit_with_best_inputs(problem, trial, train_masks)
        if steadied := with_tail_weighted_down(problem):
            steady_fits = fit_with_best_inputs(steadied, trial_problem(steadied), train_masks)
            for place, (steady, training) in enumerate(zip(steady_fits, train_masks, strict=True)):
                if advantage(problem, steady, fits[place], training) < MIN_TAIL_Z:
                    fits[place] = steady
        if self.finish:
            return with_rounding(problem, trial, fits, train_masks)
        return [fit.combiner for fit in fits]
