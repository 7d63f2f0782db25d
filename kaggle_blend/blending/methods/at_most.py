"""The best blend of at most N models."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from kaggle_blend.blending.averaging import average_landscape
from kaggle_blend.blending.combiners import Average, Combiner, Subset
from kaggle_blend.blending.methods.base import Method, MethodTags, require_positive
from kaggle_blend.blending.methods.fixed import Fixed
from kaggle_blend.blending.methods.greedy import Greedy
from kaggle_blend.blending.methods.rank import in_ranks
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.quadratic import simplex_minimum
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.truth import Truth

Team = tuple[int, ...]
EVERY_TEAM_UP_TO = 500
# Newcomers tried at each step, and teams that are scored on the rows at the end.
SHORTLIST = 8


class AtMost(Method):
    """`method` on the best `count` models or fewer. They are chosen again inside each fold of the cross-fit."""

    def __init__(self, count: int, method: Any = "auto") -> None:
        from kaggle_blend.blending.methods.table import method_of

        require_positive("AtMost", count=count)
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

    def check(self, metric: Objective, truth: Truth) -> None:
        self.method.check(metric, truth)

    def fit(self, problem: Problem, trainings: Sequence[Training]) -> list[Combiner]:
        return next(self.fit_targets([problem], trainings))

    def fit_targets(self, problems: Sequence[Problem], trainings: Sequence[Training]) -> Iterator[list[Combiner]]:
        """The targets share one team, since the cap is on the models that must be run."""
        among = problems[0].model_count
        if among <= self.count:
            yield from self.method.fit_targets(problems, trainings)
            return
        judged = [in_ranks(problem) for problem in problems] if self.tags.scale_invariant else problems
        teams = [self._choose(judged, folds) for folds in trainings]
        for problem in problems:
            fitted: dict[int, Combiner] = {}
            for team in set(teams):
                places = [place for place, other in enumerate(teams) if other == team]
                inner = self.method.fit(problem.select(team), [trainings[place] for place in places])
                fitted |= {place: Subset(list(team), among, one) for place, one in zip(places, inner, strict=True)}
            yield [fitted[place] for place in range(len(teams))]

    def _choose(self, problems: Sequence[Problem], folds: Training) -> Team:
        if problems[0].metric.loss is None:
            weights = np.sum([Greedy().climb(problem, folds, self.count) for problem in problems], axis=0)
            return tuple(sorted(int(model) for model in np.argsort(-weights)[: self.count] if weights[model]))
        return _TeamSearch(problems, folds).best(self.count)


class _TeamSearch:
    """Forward selection and swaps on the quadratic models; the finalists are then scored on the rows.

    It minimises the targets' summed relative loss under simplex weights. Small searches are exhaustive. Larger ones
    are Miller's sequential replacement (Subset Selection in Regression, 2002), which may end at a local minimum.
    """

    def __init__(self, problems: Sequence[Problem], folds: Training) -> None:
        self.problems, self.folds, self.among = problems, folds, problems[0].model_count
        self.models = [average_landscape(problem).quadratic(folds) for problem in problems]
        self.scales = [abs(model.value) or 1.0 for model in self.models]
        self.tried: dict[Team, tuple[float, np.ndarray]] = {}

    def loss(self, team: Team) -> float:
        if team not in self.tried:
            weights, loss = np.zeros((len(self.models), self.among)), 0.0
            for own, model, scale in zip(weights, self.models, self.scales, strict=True):
                small = model.restricted(np.array(team))
                own[list(team)] = simplex_minimum(small)
                loss += float(small.at(own[list(team)])) / scale
            self.tried[team] = loss, weights
        return self.tried[team][0]

    def grown(self, team: Team) -> Team:
        """The team with its best newcomer."""
        promise = np.zeros(self.among)
        if team:
            self.loss(team)
        for target, (model, scale) in enumerate(zip(self.models, self.scales, strict=True)):
            if not team:
                promise -= model.at(np.eye(self.among)) / scale
                continue
            weights = self.tried[team][1][target]
            gradient, pull = model.gradient_at(weights), model.hessian @ weights
            curvature = model.hessian.diagonal() - 2 * pull + weights @ pull
            promise += np.maximum(gradient @ weights - gradient, 0) ** 2 / np.maximum(curvature, 1e-12 * scale) / scale
        newcomers = [int(model) for model in np.argsort(-promise, kind="stable") if model not in team][:SHORTLIST]
        return min((tuple(sorted((*team, model))) for model in newcomers), key=self.loss)

    def best(self, count: int) -> Team:
        if comb(self.among, count) <= EVERY_TEAM_UP_TO:
            team = min(combinations(range(self.among), count), key=self.loss)
        else:
            team = ()
            for _ in range(count):
                team = self.grown(team)
            for _ in range(count):
                swapped = min((self.grown(team[:out] + team[out + 1 :]) for out in range(count)), key=self.loss)
                if self.loss(swapped) >= self.loss(team) - 1e-9:
                    break
                team = swapped
        finalists = sorted((other for other in self.tried if len(other) == count), key=self.loss)[:SHORTLIST]
        team = max(finalists, key=self._exact_gain)
        problem = self.problems[0]
        if len(self.problems) == 1 and not (problem.metric.scores_labels or problem.metric.loss_is_exact):
            # The stand-in may shun the model that is best on the metric itself.
            best_single, single_gain = problem.best_member(self.folds)
            if best_single not in team and single_gain > self._exact_gain(team):
                swaps = (tuple(sorted((*team[:out], best_single, *team[out + 1 :]))) for out in range(count))
                team = min(swaps, key=self.loss)
        return team

    def _exact_gain(self, team: Team) -> float:
        total = 0.0
        for problem, weights, scale in zip(self.problems, self.tried[team][1], self.scales, strict=True):
            if problem.metric.scores_labels:
                total -= float(average_landscape(problem).surface.losses(weights[None], self.folds)[0]) / scale
            else:
                blended = problem.output(Average(weights).combine, self.folds)
                total += problem.judge(problem.rows_of(self.folds))(blended)
        return total
