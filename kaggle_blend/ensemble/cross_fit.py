"""Fitting any method, with its decision rule, to all rows and to each fold's training rows.

Up to 2,500 rows (and 100,000 predictions), each fold's blend is fitted on a copy that holds no other target. Beyond,
the folds share their passes over the rows, and with them a few scales and the point about which the loss is expanded.
At 3,000 rows, reversing all of a fold's targets moves its predictions by under 3% of their error, and its score on the
true targets by under 0.2%. tests/ensemble/test_remedies.py holds both bounds.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.dataset import FoldSplit, OOFDataset
from kaggle_blend.ensemble.matrix.storage import MatrixView
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.methods.convex_blends import guarded
from kaggle_blend.ensemble.problem import BlendProblem, Combine, FoldMask
from kaggle_blend.ensemble.recipe import Recipe, Share
from kaggle_blend.ensemble.remedies.fold_scales import aligned_alone, aligned_names
from kaggle_blend.ensemble.subproblems import Subproblem
from kaggle_blend.errors import BlendError
from kaggle_blend.parallel import both, single_threaded_blas
from kaggle_blend.postprocess.bounds import with_reach
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.targets import flat

# The inner splits on which a meta-learner's decision rule is fitted.
RULE_SPLITS = 3
# Aligned models are held as copies, those with the most weight first.
MIN_ALIGNED_MODELS, MAX_ALIGNED_VALUES = 3, 10_000_000


@dataclass(frozen=True)
class CrossFitResult:
    """For the dataset's scored rows, what was predicted by fits that had not seen them.

    `combiners` has, for each of the `problems` that were fitted, one for each of the dataset's splits. `recipes` has
    each split's whole blend. `output` is `(rows, columns)` before the decision rule, and `decided` is what is scored.
    """

    tags: MethodTags
    problems: list[BlendProblem]
    combiners: list[list[Combiner]]
    recipes: list[Recipe]
    output: np.ndarray
    decided: np.ndarray
    score: float

    def as_model(self, splits: Sequence[FoldSplit]) -> np.ndarray:
        """The output as a base model would give it, each fold under its own rule."""
        parts = _by_split(self.output, splits)
        return np.concatenate([recipe.as_model(part) for recipe, part in zip(self.recipes, parts, strict=True)])


def _by_split(output: np.ndarray, splits: Sequence[FoldSplit]) -> list[np.ndarray]:
    return np.split(output, [split.rows.start - splits[0].rows.start for split in splits[1:]])


@dataclass(frozen=True)
class FitResult:
    """`dataset` has any model whose folds the blend aligned as aligned, so that like is compared with like."""

    dataset: OOFDataset
    recipe: Recipe
    fit_score: float
    held_out: CrossFitResult | None


def fit_blend(dataset: OOFDataset, method: Method, crossfit: bool = True) -> FitResult:
    method, splits = guarded(method, dataset), dataset.splits if crossfit else []
    if crossfit and not splits:
        raise BlendError(
            "No time fold has earlier rows that every model covers, so a blend cannot be scored. "
            "Use more folds (--folds), or a shorter gap (--gap)."
        )
    metric, truth, all_folds = dataset.metric, dataset.truth, dataset.columns[0].all_folds
    with nullcontext() if method.tags.is_meta_learner else single_threaded_blas():
        fits = _Fits(dataset, method, [all_folds, *(split.training for split in splits)])
        plans = [[(0, all_folds)], [(number, split.held) for number, split in enumerate(splits, 1)]]
        output, *held = fits.outputs(plans if crossfit else plans[:1])
        rule = fits.rule(0, output)
        recipe = fits.recipe(0, with_reach(rule, truth, output), output)
        held_out, fit_score = both(
            lambda: _held_out(fits, splits, held[0], recipe) if crossfit else None,
            lambda: metric.score(truth, rule.apply(flat(output))),
            values=output.size if crossfit else 0,
        )
        return FitResult(_as_aligned(fits, splits, recipe), recipe, fit_score, held_out)


def _as_aligned(fits: "_Fits", splits: Sequence[FoldSplit], recipe: Recipe) -> OOFDataset:
    """Only the OOF needs its folds aligned, so that is no gain of blending: the single models get it too."""
    dataset, weights = fits.dataset, recipe.weights() or {}
    found = {name for combiners in fits.combiners for one in combiners[1:] for name in aligned_names(one)}
    if not found:
        return dataset
    plan = [(0, dataset.columns[0].all_folds), *((number, split.held) for number, split in enumerate(splits, 1))]
    aligned, alone = {}, copy(fits)
    room = max(MIN_ALIGNED_MODELS, MAX_ALIGNED_VALUES // math.prod(dataset.matrix.shape[1:]))
    for name in sorted(found, key=lambda name: (-abs(weights.get(name, 0)), name))[:room]:
        model, among = dataset.names.index(name), len(dataset.names)
        alone.combiners = [[aligned_alone(one, model, among) for one in combiners] for combiners in fits.combiners]
        aligned[name] = dataset.prediction.encode(alone.outputs([plan])[0]).T.astype(dataset.matrix.dtype)
    return dataset.with_aligned(aligned)


def fit_combiners(dataset: OOFDataset, method: Method) -> list[Combiner]:
    """Those of `fit_blend`'s recipe, alone."""
    return [by_fold[0] for by_fold in _Fits(dataset, method, [dataset.columns[0].all_folds]).combiners]


def _held_out(fits: "_Fits", splits: list[FoldSplit], output: np.ndarray, final: Recipe) -> CrossFitResult:
    dataset, metric = fits.dataset, fits.dataset.metric
    shared = metric.fits_rule and not metric.rule_reads_output
    if shared:
        rules = dataset.target_rules
    else:
        rules = [fits.rule(number) for number in range(1, len(splits) + 1)]
    parts = _by_split(flat(output), splits)
    decided = np.concatenate([rule.apply(part) for rule, part in zip(rules, parts, strict=True)])
    lone, *others = {combiner.lone_model for by_fold in fits.combiners for combiner in by_fold[1:]}
    if lone is not None and not others and dataset.load_oof and final.passes_through:
        output = dataset.load_oof(dataset.names[lone])[dataset.order[dataset.scored_rows]].astype(float)
    score = metric.score(dataset.truth.take(dataset.scored_rows), decided)
    recipes = [replace(fits.recipe(number, rule), spread=final.spread) for number, rule in enumerate(rules, 1)]
    problems = [fits.subproblems[place].problem for place in fits.fitted]
    combiners = [fits.combiners[place][1:] for place in fits.fitted]
    return CrossFitResult(fits.method.tags, problems, combiners, recipes, output, decided, score)


class _Fits:
    """A method's combiners: for each subproblem, one for each training set."""

    def __init__(self, dataset: OOFDataset, method: Method, train_masks: Sequence[FoldMask]) -> None:
        self.dataset, self.method, self.train_masks = dataset, method, train_masks
        self.subproblems = parts = dataset.subproblems(centre=not method.tags.is_meta_learner)
        self.fitted = [place for place, one in enumerate(parts) if len(parts) == 1 or one.can_fit(train_masks)]
        self.fitted = self.fitted or list(range(len(parts)))
        problems = [parts[place].problem for place in self.fitted]
        if not all(np.diff(problem.bounds)[mask].any() for problem in problems for mask in train_masks):
            raise BlendError(
                "Some fold's training rows have no known target, so no blend can be fitted. Use other folds."
            )
        found = {
            place: [_simplified(combiner, len(dataset.names)) for combiner in by_fold]
            for place, by_fold in zip(self.fitted, method.fit_targets(problems, train_masks), strict=True)
        }
        borrowed = []
        if len(found) != len(parts):
            borrowed = [self._borrowed(in_fold) for in_fold in zip(*found.values(), strict=True)]
        self.combiners = [found.get(place, borrowed) for place in range(len(parts))]

    def _borrowed(self, combiners: Sequence[Combiner]) -> Combiner:
        """For a target with too few answers: the mean of the others' weights."""
        count = len(self.dataset.names)
        weights = [one.model_weights() for one in combiners]
        mean = np.mean(
            [one.uses(count) if weight is None else weight for one, weight in zip(combiners, weights, strict=True)], 0
        )
        mean = mean.clip(0) if mean.max() > 0 else np.ones(count)
        return Average(mean / mean.sum())

    def outputs(self, plans: Sequence[Sequence[tuple[int, FoldMask]]]) -> list[np.ndarray]:
        """Decoded `(rows, columns)`. A plan says which training set's fit predicts which folds."""
        dataset = self.dataset
        columns: dict[int, list[np.ndarray]] = {}
        for part, combiners in zip(self.subproblems, self.combiners, strict=True):
            by_fold = [
                {fold: combiners[number].combine for number, folds in plan for fold in np.flatnonzero(folds).tolist()}
                for plan in plans
            ]
            columns |= {index: self._predict(part, place, by_fold) for place, index in enumerate(part.outputs)}
        by_plan = zip(*(columns[index] for index in range(len(columns))), strict=True)
        return [
            dataset.prediction.decode((np.concatenate(pieces) if pieces[1:] else pieces[0]).T) for pieces in by_plan
        ]

    def _predict(self, part: Subproblem, place: int, plans: Sequence[Mapping[int, Combine]]) -> list[np.ndarray]:
        column = self.dataset.columns[part.outputs[place]]
        if part.units is None:
            return column.outputs(plans)
        offset, scale = part.units[place]
        standard = replace(column, matrix=MatrixView(column.matrix, offsets=offset, scale=scale))
        return [output * scale + offset for output in standard.outputs(plans)]

    def rule(self, number: int, in_sample: np.ndarray | None = None) -> DecisionRule:
        """The decision rule for one training set."""
        dataset, folds = self.dataset, self.train_masks[number]
        metric, layout = dataset.metric, dataset.columns[0]
        if not metric.rule_reads_output:
            if metric.fits_rule:
                truth = dataset.truth.take(layout.rows_of(folds))
            else:
                truth = dataset.truth
            return metric.fit_rule(truth, flat(np.broadcast_to(0.0, (len(truth), dataset.prediction.width))))
        if inner := list(layout.inner_splits(folds, RULE_SPLITS)) if self.method.tags.is_meta_learner else []:
            # A learner that memorises rows looks better on them than it is, which would misplace the cuts.
            refits = _Fits(dataset, self.method, [fitted for fitted, _ in inner])
            in_sample = refits.outputs([[(place, held) for place, (_, held) in enumerate(inner)]])[0]
        elif in_sample is None:
            in_sample = self.outputs([[(number, folds)]])[0]
        return metric.fit_rule(dataset.truth.take(layout.rows_of(folds)), flat(in_sample))

    def recipe(self, number: int, rule: DecisionRule, in_sample: np.ndarray | None = None) -> Recipe:
        dataset, prediction, spread = self.dataset, self.dataset.prediction, None
        combiners = [by_fold[number] for by_fold in self.combiners]
        shares = {
            index: Share(place, *(part.units[member] if part.units else ()))
            for place, part in enumerate(self.subproblems)
            for member, index in enumerate(part.outputs)
        }
        rescalings = dataset.rescalings
        if all(combiner.lone_model is not None for combiner in combiners):
            # There is nothing to average, and the way through another scale would change the last digits.
            shares = {index: Share(share.combiner) for index, share in shares.items()}
            if prediction.in_log_space:
                prediction = usual_task(prediction.target).prediction
            if not prediction.holds_probabilities:
                rescalings = {}
        if prediction.on_class_scale and in_sample is not None:
            truth = dataset.truth
            errors = (in_sample[:, 0] - truth.y)[slice(None) if truth.scored_rows is None else truth.scored_rows]
            spread = max(float(np.sqrt(truth.scored.mean(errors**2))), 1e-6)
        return Recipe(
            method=self.method.name,
            metric=dataset.metric.name,
            response=dataset.metric.response,
            names=dataset.names,
            task=dataset.truth.task,
            prediction=prediction,
            combiners=combiners,
            shares=[shares[index] for index in range(len(shares))],
            rule=rule,
            rescalings=rescalings,
            encoding=dataset.encoding if any(combiner.uses_features for combiner in combiners) else None,
            spread=spread,
        )


def _simplified(combiner: Combiner, models: int) -> Combiner:
    """A blend of one model gives that model's very numbers."""
    if combiner.lone_model is None:
        return combiner
    return Average((np.arange(models) == combiner.lone_model).astype(float), normalize=False)
