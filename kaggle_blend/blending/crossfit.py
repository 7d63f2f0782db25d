"""Fitting any method, with its decision rule, to all rows and to each fold's training rows."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from kaggle_blend.blending.combiners import Combiner
from kaggle_blend.blending.methods.base import Method
from kaggle_blend.blending.panel import Panel
from kaggle_blend.blending.problem import Problem, Training, inner_splits
from kaggle_blend.blending.recipe import Recipe
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.rules import Rule
from kaggle_blend.task import flat
from kaggle_blend.threads import single_threaded_blas


@dataclass(frozen=True)
class HeldOut:
    """For the panel's scored rows, what was predicted by fits that had not seen them."""

    trainings: list[Training]
    combiners: list[list[Combiner]]
    output: np.ndarray
    decided: list[np.ndarray]
    score: float


@dataclass(frozen=True)
class Fit:
    panel: Panel
    recipe: Recipe
    fit_score: float
    held_out: HeldOut | None


def fit_blend(panel: Panel, method: Method, crossfit: bool = True) -> Fit:
    numbers = np.arange(len(panel.bounds) - 1)
    scored = numbers[panel.first_scored_fold :].tolist() if crossfit else []
    if crossfit and not scored:
        raise BlendError("Only one time fold is covered by every model, so a blend cannot be scored. Use more --folds.")
    trainings = [numbers >= 0, *(numbers < fold if panel.folds.in_time_order else numbers != fold for fold in scored)]
    with nullcontext() if method.learns_rows else single_threaded_blas():
        targets = [
            _fit_target(problem, method, trainings, combiners, scored)
            for problem, combiners in zip(panel.problems, method.fit_targets(panel.problems, trainings), strict=True)
        ]
    recipe = Recipe(
        method.name,
        panel.metric.name,
        panel.metric.needs,
        panel.names,
        panel.space,
        [target.combiners[0] for target in targets],
        [target.rule for target in targets],
        panel.encoding if method.learns_rows else None,
        targets[0].spread,
    )
    held_out = None
    if crossfit:
        decided = [np.concatenate(target.held_decided) for target in targets]
        outputs = [target.held_output for target in targets]
        held_out = HeldOut(
            trainings[1:],
            [target.combiners[1:] for target in targets],
            np.column_stack(outputs) if outputs[1:] else outputs[0].reshape(len(outputs[0]), -1),
            decided,
            panel.metric.score_decided(panel.truth.take(panel.scored_rows), decided),
        )
    return Fit(panel, recipe, float(np.mean([target.fit_score for target in targets])), held_out)


@dataclass(frozen=True)
class _Target:
    combiners: list[Combiner]
    rule: Rule
    fit_score: float
    spread: float | None
    held_output: np.ndarray
    held_decided: list[np.ndarray]


def _fit_target(
    problem: Problem, method: Method, trainings: list[Training], combiners: list[Combiner], scored: list[int]
) -> _Target:
    def predict(combiner: Combiner, folds: Training) -> np.ndarray:
        return flat(problem.space.decode(problem.output(combiner.combine, folds)).T)

    def fit_rule(combiner: Combiner, folds: Training, in_sample: np.ndarray | None = None) -> Rule:
        output = np.empty(0)
        if problem.metric.needs == "labels":
            splits = list(inner_splits(folds, 3)) if method.learns_rows else []
            if splits:
                # A learner that memorises rows looks better on them than it is, which would misplace the cuts.
                inner = method.fit(problem, [fitted for fitted, _ in splits])
                output = np.concatenate([predict(one, held) for one, (_, held) in zip(inner, splits, strict=True)])
            else:
                output = predict(combiner, folds) if in_sample is None else in_sample
        return problem.metric.fit_rule(problem.truth.take(problem.rows_of(folds)), output)

    plans = [dict.fromkeys(range(problem.fold_count), combiners[0].combine)]
    plans.append({fold: combiner.combine for fold, combiner in zip(scored, combiners[1:], strict=True)})
    output, held_output = (flat(problem.space.decode(part).T) for part in problem.outputs(plans))
    rule = fit_rule(combiners[0], trainings[0], output)
    fit_score = problem.metric.score(problem.truth, rule.apply(output))
    spread = None
    if problem.space.name == "class scale":
        spread = max(float(np.sqrt(problem.truth.mean((output - problem.truth.y) ** 2))), 1e-6)
    by_fold = np.split(held_output, np.cumsum(np.diff(problem.bounds)[scored]))
    decided = [
        fit_rule(combiner, training).apply(part)
        for combiner, training, part in zip(combiners[1:], trainings[1:], by_fold, strict=False)
    ]
    return _Target(combiners, rule, fit_score, spread, held_output, decided)
