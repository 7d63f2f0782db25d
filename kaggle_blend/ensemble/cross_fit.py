"""Fitting any method, with its decision rule, to all rows and to each fold's training rows."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.dataset import FoldSplit, OOFDataset
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError
from kaggle_blend.parallel import single_threaded_blas
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.tasks.task import flat


@dataclass(frozen=True)
class CrossFitResult:
    """For the panel's scored rows, what was predicted by fits that had not seen them.

    `combiners` has, for each target, one for each of the panel's splits.
    """

    tags: MethodTags
    combiners: list[list[Combiner]]
    output: np.ndarray
    decided: list[np.ndarray]
    score: float


@dataclass(frozen=True)
class FitResult:
    dataset: OOFDataset
    recipe: Recipe
    fit_score: float
    held_out: CrossFitResult | None


def fit_blend(dataset: OOFDataset, method: Method, crossfit: bool = True) -> FitResult:
    splits = dataset.splits if crossfit else []
    if crossfit and not splits:
        raise BlendError(
            "No time fold has earlier rows that every model covers, so a blend cannot be scored. "
            "Use more folds (--folds), or a shorter gap (--gap)."
        )
    train_masks = [dataset.problems[0].all_folds, *(split.training for split in splits)]
    with nullcontext() if method.tags.is_meta_learner else single_threaded_blas():
        targets = [
            _fit_target(problem, method, splits, [_simplified(one, problem) for one in combiners])
            for problem, combiners in zip(
                dataset.problems, method.fit_targets(dataset.problems, train_masks), strict=True
            )
        ]
    final, space = [target.combiners[0] for target in targets], dataset.space
    if space.name == "log1p" and all(combiner.lone_model is not None for combiner in final):
        # There is nothing to average, and the way through logarithms would change the last digits.
        space = replace(space, name="plain")
    recipe = Recipe(
        method.name,
        dataset.metric.name,
        dataset.metric.needs,
        dataset.names,
        space,
        final,
        [target.rule for target in targets],
        dataset.encoding if method.tags.is_meta_learner else None,
        targets[0].spread,
    )
    fit_score = float(np.mean([target.fit_score for target in targets]))
    return FitResult(dataset, recipe, fit_score, _held_out(dataset, method.tags, targets) if crossfit else None)


def _simplified(combiner: Combiner, problem: BlendProblem) -> Combiner:
    """A blend of one model gives that model's very numbers."""
    if combiner.lone_model is None:
        return combiner
    return Average((np.arange(problem.model_count) == combiner.lone_model).astype(float), normalize=False)


@dataclass(frozen=True)
class _Target:
    """The first combiner is fitted to all rows, and each of the others to one split's."""

    combiners: list[Combiner]
    rule: DecisionRule
    fit_score: float
    spread: float | None
    held_output: np.ndarray
    held_decided: list[np.ndarray]


def _held_out(dataset: OOFDataset, tags: MethodTags, targets: list[_Target]) -> CrossFitResult:
    combiners = [target.combiners[1:] for target in targets]
    decided = [np.concatenate(target.held_decided) for target in targets]
    outputs = [target.held_output for target in targets]
    output = np.column_stack(outputs) if outputs[1:] else outputs[0].reshape(len(outputs[0]), -1)
    lone, *others = {combiner.lone_model for own in combiners for combiner in own}
    if lone is not None and not others and dataset.load_oof and dataset.space.name != "class scale":
        output = dataset.load_oof(dataset.names[lone])[dataset.order[dataset.scored_rows]].astype(float)
    score = dataset.metric.score_decided(dataset.truth.take(dataset.scored_rows), decided)
    return CrossFitResult(tags, combiners, output, decided, score)


def _fit_target(problem: BlendProblem, method: Method, splits: list[FoldSplit], combiners: list[Combiner]) -> _Target:
    def predict(combiner: Combiner, folds: FoldMask) -> np.ndarray:
        return flat(problem.space.decode(problem.output(combiner.combine, folds)).T)

    def fit_rule(combiner: Combiner, folds: FoldMask, in_sample: np.ndarray | None = None) -> DecisionRule:
        output = np.empty(0)
        if problem.metric.needs == "labels":
            inner_splits = list(problem.inner_splits(folds, 3)) if method.tags.is_meta_learner else []
            if inner_splits:
                # A learner that memorises rows looks better on them than it is, which would misplace the cuts.
                inner = zip(method.fit(problem, [fitted for fitted, _ in inner_splits]), inner_splits, strict=True)
                output = np.concatenate([predict(one, held) for one, (_, held) in inner])
            else:
                output = predict(combiner, folds) if in_sample is None else in_sample
        return problem.metric.fit_rule(problem.truth.take(problem.rows_of(folds)), output)

    final, by_split = combiners[0], list(zip(splits, combiners[1:], strict=True))
    plans = [
        dict.fromkeys(range(problem.fold_count), final.combine),
        {fold: combiner.combine for split, combiner in by_split for fold in np.flatnonzero(split.held).tolist()},
    ]
    output, held_output = (flat(problem.space.decode(part).T) for part in problem.outputs(plans))
    rule = fit_rule(final, problem.all_folds, output)
    fit_score = problem.metric.score(problem.truth, rule.apply(output))
    spread = None
    if problem.space.name == "class scale":
        spread = max(float(np.sqrt(problem.truth.mean((output - problem.truth.y) ** 2))), 1e-6)
    parts = np.split(held_output, [split.rows.stop - splits[0].rows.start for split in splits])
    decided = [
        fit_rule(combiner, split.training).apply(part) for (split, combiner), part in zip(by_split, parts, strict=False)
    ]
    return _Target(combiners, rule, fit_score, spread, held_output, decided)
