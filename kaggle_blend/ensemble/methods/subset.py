"""The best blend of at most N models."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner, SubsetCombiner
from kaggle_blend.ensemble.methods.base import Method, MethodTags, check_positive
from kaggle_blend.ensemble.methods.fixed import Fixed
from kaggle_blend.ensemble.methods.greedy import Greedy
from kaggle_blend.ensemble.methods.rank import in_ranks
from kaggle_blend.ensemble.optim.quadratic import simplex_minimum
from kaggle_blend.ensemble.optim.simplex import average_quadratics
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.training_sets import fit_by_choice
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.ground_truth import GroundTruth

Subset = tuple[int, ...]
MAX_ENUMERATED_SUBSETS = 500
# Newcomers tried at each step, and subsets that are scored on the rows at the end.
SHORTLIST = 8


class AtMost(Method):
    """Another method, on the best few models. They are chosen again inside each fold of the cross-fit.

    Parameters
    ----------
    count : int
        The most models that the blend may need, over all targets.
    method : str, method or estimator, default "auto"
        What blends the chosen models: anything that `blend` takes, except fixed weights.

    Examples
    --------
    >>> len(comp.blend(kb.AtMost(2, "mean")).models)
    2
    """

    def __init__(self, count: int, method: Any = "auto") -> None:
        from kaggle_blend.ensemble.methods.registry import method_of

        check_positive("AtMost", count=count)
        self.count, self.method = int(count), method_of(method)
        if isinstance(self.method, Fixed):
            raise BlendError(
                "Fixed weights already choose their models, so a cap makes no sense. Use one or the other."
            )

    @property
    def name(self) -> str:
        return f"{self.method.name} of at most {self.count}"

    @property
    def tags(self) -> MethodTags:
        return self.method.tags

    def check(self, metric: Scorer, truth: GroundTruth) -> None:
        self.method.check(metric, truth)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Combiner]:
        return next(self.fit_targets([problem], train_masks))

    def fit_targets(
        self, problems: Sequence[BlendProblem], train_masks: Sequence[FoldMask]
    ) -> Iterator[list[Combiner]]:
        """The targets share one subset, since the cap is on the models that must be run."""
        among = problems[0].model_count
        if among <= self.count:
            yield from self.method.fit_targets(problems, train_masks)
            return
        judged = [in_ranks(problem) for problem in problems] if self.tags.scale_invariant else problems
        subsets = [self._choose(judged, folds) for folds in train_masks]
        for problem in problems:
            yield fit_by_choice(partial(self._fit_subset, problem), subsets, train_masks)

    def _fit_subset(self, problem: BlendProblem, subset: Subset, train_masks: list[FoldMask]) -> list[Combiner]:
        fits = self.method.fit(problem.select(subset), train_masks)
        return [SubsetCombiner(list(subset), problem.model_count, one) for one in fits]

    def _choose(self, problems: Sequence[BlendProblem], folds: FoldMask) -> Subset:
        if problems[0].metric.loss is None:
            weights = np.sum([Greedy().climb(problem, folds, self.count) for problem in problems], axis=0)
            return tuple(sorted(int(model) for model in np.argsort(-weights)[: self.count] if weights[model]))
        return _SubsetSearch(problems, folds).best(self.count)


class _SubsetSearch:
    """Forward selection and swaps on the quadratic models; the finalists are then scored on the rows.

    It minimises the targets' summed relative loss under simplex weights. Small searches are exhaustive. Larger ones
    are Miller's sequential replacement (Subset Selection in Regression, 2002), which may end at a local minimum.
    """

    def __init__(self, problems: Sequence[BlendProblem], folds: FoldMask) -> None:
        self.problems, self.folds, self.among = problems, folds, problems[0].model_count
        self.models = [average_quadratics(problem).quadratic(folds) for problem in problems]
        self.scales = [abs(model.value) or 1.0 for model in self.models]
        self.tried: dict[Subset, tuple[float, np.ndarray]] = {}

    def loss(self, subset: Subset) -> float:
        if subset not in self.tried:
            weights, loss = np.zeros((len(self.models), self.among)), 0.0
            for row, model, scale in zip(weights, self.models, self.scales, strict=True):
                small = model.restricted(np.array(subset))
                row[list(subset)] = simplex_minimum(small)
                loss += float(small.at(row[list(subset)])) / scale
            self.tried[subset] = loss, weights
        return self.tried[subset][0]

    def grown(self, subset: Subset) -> Subset:
        """The subset with its best newcomer."""
        promise = np.zeros(self.among)
        if subset:
            self.loss(subset)
        for target, (model, scale) in enumerate(zip(self.models, self.scales, strict=True)):
            if not subset:
                promise -= model.at(np.eye(self.among)) / scale
                continue
            weights = self.tried[subset][1][target]
            gradient, pull = model.gradient_at(weights), model.hessian @ weights
            curvature = model.hessian.diagonal() - 2 * pull + weights @ pull
            promise += np.maximum(gradient @ weights - gradient, 0) ** 2 / np.maximum(curvature, 1e-12 * scale) / scale
        newcomers = [int(model) for model in np.argsort(-promise, kind="stable") if model not in subset][:SHORTLIST]
        return min((tuple(sorted((*subset, model))) for model in newcomers), key=self.loss)

    def best(self, count: int) -> Subset:
        if comb(self.among, count) <= MAX_ENUMERATED_SUBSETS:
            subset = min(combinations(range(self.among), count), key=self.loss)
        else:
            subset = ()
            for _ in range(count):
                subset = self.grown(subset)
            for _ in range(count):
                swapped = min((self.grown(subset[:out] + subset[out + 1 :]) for out in range(count)), key=self.loss)
                if self.loss(swapped) >= self.loss(subset) - 1e-9:
                    break
                subset = swapped
        finalists = sorted((other for other in self.tried if len(other) == count), key=self.loss)[:SHORTLIST]
        subset = max(finalists, key=self._exact_gain)
        problem = self.problems[0]
        if len(self.problems) == 1 and not (problem.metric.scores_labels or problem.metric.loss_is_exact):
            # The stand-in may shun the model that is best on the metric itself.
            best_single, single_gain = problem.best_member(self.folds)
            if best_single not in subset and single_gain > self._exact_gain(subset):
                swaps = (tuple(sorted((*subset[:out], best_single, *subset[out + 1 :]))) for out in range(count))
                subset = min(swaps, key=self.loss)
        return subset

    def _exact_gain(self, subset: Subset) -> float:
        total = 0.0
        for problem, weights, scale in zip(self.problems, self.tried[subset][1], self.scales, strict=True):
            if problem.metric.scores_labels:
                total -= float(average_quadratics(problem).objective.losses(weights[None], self.folds)[0]) / scale
            else:
                blended = problem.output(Average(weights).combine, self.folds)
                total += problem.judge(problem.rows_of(self.folds))(blended)
        return total
