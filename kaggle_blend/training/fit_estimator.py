"""Fitting a scikit-learn-style estimator to one fold, whatever the target and the type of prediction.

Each target is restated as plain weighted rows, and gets its own copy of the estimator.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.estimators import Estimator, is_classifier, last_step, limit_threads, seeded_copy
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.folds import REFIT
from kaggle_blend.models.adapters import ModelInput, input_for
from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.boosting.rounds import library_for
from kaggle_blend.models.context import MANY_FITS, MAX_SEPARATE_TARGETS, TARGET_COMPONENTS
from kaggle_blend.models.learner import Report
from kaggle_blend.models.objectives import cox_labels, recode_class_weights, set_quantile
from kaggle_blend.models.rows import FitOptions, Rows, take_rows
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import Output
from kaggle_blend.tasks.prediction_types import Values as ValuePrediction
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.tasks.task import Task
from kaggle_blend.training.fitted_model import (
    Classes,
    Components,
    FittedModel,
    Predictor,
    Quantiles,
    ShiftedQuantiles,
    TargetModel,
    ValueAndSpread,
    Values,
    predict_values,
)
from kaggle_blend.training.fold_features import FeatureCache, FoldFeatures
from kaggle_blend.training.from_baseline import FromBaseline, baseline_scale, remainder_rows, with_baseline
from kaggle_blend.training.plain_fit import fit_plain, steps_of
from kaggle_blend.training.target_rows import (
    class_rows,
    known_rows,
    metric_weighted,
    sampled,
    supervision_of,
    value_rows,
)
from kaggle_blend.training.trial import Trial


@dataclass(frozen=True)
class FoldFit:
    """`features` has each target's. With several outputs, each entry of `report` is a list."""

    model: FittedModel
    features: Sequence[FoldFeatures]
    report: dict[str, Any]


class EstimatorFit:
    """`earlier` are the reports of the folds whose rounds this fit goes by."""

    def __init__(
        self,
        cache: FeatureCache,
        trial: Trial,
        fold: int,
        seed: int | None,
        threads: int,
        earlier: Sequence[Mapping[str, Any]],
    ) -> None:
        self.cache, self.data = cache, cache.data
        self.trial, self.fold, self.seed, self.earlier = trial, fold, seed, earlier
        self.template = seeded_copy(trial.model, seed, trial.params)
        limit_threads(self.template, threads)
        self.model_input = self._take_input()
        self.truth = self.data.training_truth(fold)
        self.components = None
        if trial.is_built_in and _has_components(self.truth):
            self.components, self.truth = _as_components(self.truth)
        self.outputs = self.truth.task.prediction.outputs
        self.reports: dict[int, Report] = {}

    def _take_input(self) -> ModelInput:
        """A built-in model's first step says what it takes, and the cache does that step's work."""
        first, *others = steps_of(self.template)
        if isinstance(first, TabularPreprocessor) and others and self.data.types is not None:
            self.template = others[0] if len(others) == 1 else _pipeline(others)
            return ModelInput(first.takes)
        frame = None
        if self.data.types is not None:
            frame = self.cache.sample(self.trial.feature_sets)
        return input_for(self.template, self.data.x, self.data.types, frame)

    def run(self, deadline: Deadline, least_seconds: float = 0.0) -> FoldFit:
        if isinstance(learner := last_step(self.template), Booster):
            # Loading it must not use up the time for fitting.
            import_module(learner.library)
        splitter = self.data.inner_splitter(self.fold)
        truths = self.truth.by_target()
        outputs: list[dict[int, Output]] = [{} for _ in truths]
        for place, output in enumerate(self.outputs):
            outputs[output.target][place] = output
        models, features = [], []
        for index, truth in enumerate(truths):
            rows = sampled(known_rows(truth, splitter), self.trial.max_rows, self.fold)
            if not len(rows):
                raise BlendError(f"No training row has an answer for {truth.task.targets[0]!r}. Choose other folds.")
            seen = None
            if is_classifier(self.template):
                rows = self._weighted(truth.task, class_rows(truth.task, rows))
                seen, codes = np.unique(rows.y.astype(int), return_inverse=True)
                rows = replace(rows, y=codes)
            else:
                rows = self._weighted(truth.task, self._as_values(truth.task, rows))
            supervision, places = supervision_of(rows, self.data.objective.is_absolute)
            made = self.cache.for_model(self.fold, self.trial.feature_sets, self.model_input, supervision)
            rows = replace(rows, x=made.train if rows.sources is None else take_rows(made.train, places))
            self.encoder = made.fitted.encoder
            self.deadline = deadline.share(1 / (len(truths) - index)).at_least(least_seconds / len(truths))
            predictor: Predictor
            if self.trial.is_built_in and (scale := baseline_scale(made.fitted, last_step(self.template))):
                typed = self.cache.typed(self.fold, self.trial.feature_sets, supervision)
                rows, made = remainder_rows(rows, typed, scale, self.data.objective), with_baseline(made, typed)
                model = self._fit(self._copy(), rows, min(outputs[index]))
                predictor = FromBaseline(model, scale, truth.task.prediction.in_log_space)
            elif seen is None:
                predictor = self._fit_values(truth.task, rows, outputs[index])
            else:
                predictor = self._fit_classes(truth.task, rows, seen, min(outputs[index]))
            models.append(TargetModel(made.fitted, predictor, tuple(outputs[index])))
            features.append(replace(made, train=made.train[:0]))
        return FoldFit(FittedModel(tuple(models), self.components), features, self._report())

    def _as_values(self, task: Task, rows: Rows) -> Rows:
        objective = self.data.objective
        if objective.takes_event and (labels := cox_labels(last_step(self.template), rows.y)) is not None:
            return replace(rows, y=labels)
        return value_rows(task, rows, objective.target_scale if self.trial.is_built_in else None)

    def _weighted(self, task: Task, rows: Rows) -> Rows:
        if self.trial.is_built_in:
            return metric_weighted(task, rows, self.data.objective)
        return rows

    def _fit_classes(self, task: Task, rows: Rows, seen: np.ndarray, place: int) -> Classes:
        count = len(task.classes) or 2
        if len(seen) < count and len(self.outputs) > 1:
            warn("Some folds have only one class of some target, and predict that class for it.")
        elif len(seen) < count and task.classes:
            absent = format_list(task.labels(np.setdiff1d(np.arange(count), seen)))
            warn(f"Fold {self.fold} has no training row of class {absent}, which gets probability 0 there.")
        model = None
        if len(seen) > 1:
            model = self._copy()
            recode_class_weights(model, task.labels(np.arange(count)).tolist() if task.classes else [0, 1], seen)
            self._fit(model, rows, place)
        return Classes(model, seen, count, task.prediction.has_class_columns)

    def _fit_values(self, task: Task, rows: Rows, outputs: Mapping[int, Output]) -> Predictor:
        place, prediction = min(outputs), task.prediction
        if outputs[place].quantile is not None:
            return self._fit_quantiles(rows, {place: output.quantile or 0.0 for place, output in outputs.items()})
        if spreads := [place for place, output in outputs.items() if output.spread_of]:
            errors = self._held_out_errors(rows, place)
            sizes = replace(errors, y=np.abs(errors.y))
            model = self._fit(self._copy(), rows, place, 1 / 2)
            return ValueAndSpread(model, self._fit(self._copy(), sizes, spreads[0]), sizes.y.mean() / 4 or 1e-6)
        model = self._fit(self._copy(), rows, place)
        if prediction.holds_probabilities and not task.target.is_ordered:
            return Values(model, "probability")
        return Values(model, "log1p" if prediction.in_log_space else "plain")

    def _fit_quantiles(self, rows: Rows, levels: Mapping[int, float]) -> Predictor:
        """By the model's own quantile loss if it has one, or else from its errors on held-out training rows."""
        models = {place: self._copy() for place in levels}
        if all(set_quantile(last_step(models[place]), level) for place, level in levels.items()):
            for done, (place, model) in enumerate(models.items()):
                self._fit(model, rows, place, 1 / (len(models) - done))
            return Quantiles(tuple(models.values()))
        errors = self._held_out_errors(rows, min(levels)).y
        return ShiftedQuantiles(self._fit(self._copy(), rows, min(levels)), np.quantile(errors, list(levels.values())))

    def _held_out_errors(self, rows: Rows, place: int) -> Rows:
        splits = rows.inner_splits(3, 3, self.seed)
        if not splits:
            raise BlendError("There are too few training rows to measure its errors on. Choose fewer folds.")
        predicted = []
        for fitted, held in splits:
            model = self._fit(self._copy(), rows.take(fitted), place, 1 / 5)
            predicted.append(predict_values(model, rows.take(held).x))
        held_out = rows.take(np.concatenate([held for _, held in splits]))
        return replace(held_out, y=held_out.y - np.concatenate(predicted))

    def _copy(self) -> Estimator:
        model = seeded_copy(self.template)
        if self.encoder is not None and not self.trial.is_built_in:
            self.model_input.configure(model, self.encoder)
        return model

    def _fit(self, model: Estimator, rows: Rows, place: int, time_share: float = 1.0) -> Estimator:
        quick = len(self.outputs) >= MANY_FITS
        options = FitOptions(self.seed, quick, self.deadline.share(time_share), self.encoder, self.trial.early_stopping)
        best = self._reported("best_iteration", place) or self._reported("rounds", place)
        if self.fold == REFIT and self.trial.refit_waits:
            rates = self._reported("learning_rate", place)
            rounds = self.trial.refit_rounds(best or [_round_limit(last_step(model))])
            options = replace(options, rounds=rounds, learning_rate=float(np.mean(rates)) if rates else None)
        elif best:
            options = replace(options, rounds=round(best[0]))
        self.reports[place] = fit_plain(self.trial.name, model, rows, options)
        return model

    def _reported(self, key: str, place: int) -> list[float]:
        values = [report.get(key) for report in self.earlier]
        values = [value[place] if isinstance(value, list) else value for value in values]
        return [value for value in values if value]

    def _report(self) -> dict[str, Any]:
        reports = [self.reports.get(place, {}) for place in range(len(self.outputs))]
        if len(reports) == 1:
            return reports[0]
        keys = dict.fromkeys(key for report in reports for key in report)
        return {key: [report.get(key, 0) for report in reports] for key in keys}


def _pipeline(steps: Sequence[Estimator]) -> Estimator:
    from sklearn.pipeline import make_pipeline

    return make_pipeline(*steps)


def _round_limit(booster: Estimator) -> int:
    if isinstance(booster, Booster):
        return booster.given.get("n_estimators", booster.max_rounds)
    library = library_for(booster)
    assert library is not None
    return library.round_limit(booster)


def _has_components(truth: GroundTruth) -> bool:
    task = truth.task
    is_plain = not task.classes and not task.prediction.in_log_space and task.width == len(task.targets)
    return is_plain and truth.known is None and len(task.targets) > MAX_SEPARATE_TARGETS


def _as_components(truth: GroundTruth) -> tuple[Components, GroundTruth]:
    from sklearn.utils.extmath import randomized_svd

    mean = truth.y.mean(axis=0)
    centred = truth.y - mean
    basis = randomized_svd(centred, min(TARGET_COMPONENTS, *centred.shape), random_state=0)[2]
    task = Task(ValuePrediction(Continuous(tuple(map(str, range(len(basis)))))))
    return Components(mean, basis), replace(truth, task=task, y=centred @ basis.T)
