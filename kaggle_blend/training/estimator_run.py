"""Fitting a scikit-learn-style estimator to one fold, whatever the target and the type of prediction.

Each target is restated as plain weighted rows, and gets its own copy of the estimator.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.estimators import class_probabilities, is_classifier, last_step, limit_threads, seeded_copy
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.folds import REFIT
from kaggle_blend.models.adapters import adapted
from kaggle_blend.models.context import MANY_FITS, MAX_SEPARATE_TARGETS, TARGET_COMPONENTS
from kaggle_blend.models.early_stopping import round_limit, set_rounds
from kaggle_blend.models.objectives import cox_labels, recode_class_weights, set_quantile
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import Output, Values
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.tasks.task import Task
from kaggle_blend.training.fold import Features, TrainingData
from kaggle_blend.training.plain_fit import PlainFit, Rows, predict_values, steps_of
from kaggle_blend.training.spec import ModelSpec

# A normal error's standard deviation, over its mean size.
SPREAD_PER_ERROR = np.sqrt(np.pi / 2)


@dataclass
class EstimatorRun:
    """`results` are the folds' reports, if this is the refit."""

    data: TrainingData
    spec: ModelSpec
    number: int
    seed: int | None
    threads: int
    results: Sequence[dict[str, Any]] = ()
    reports: dict[int, dict[str, float]] = field(default_factory=dict)

    def run(self, wants_test: bool) -> tuple[np.ndarray, np.ndarray | None, dict[str, Any]]:
        """The validation and test predictions, and what fitting chose."""
        fold, truth = self.data.fold(self.number, self.spec.params), self.data.training_truth(self.number)
        valid, splitter = self.data.truth.take(fold.valid_rows), self.data.inner_splitter(self.number)
        self.template = seeded_copy(self.spec.model, self.seed, fold.params)
        limit_threads(self.template, self.threads)
        self.is_built_in = isinstance(steps_of(self.template)[0], TabularPreprocessor)
        self.template = adapted(self.template, [x for x in (fold.x_train, fold.x_valid, fold.x_test) if x is not None])
        x, *self.parts = self._encoded_once(
            [fold.x_train, fold.x_valid, *([fold.x_test] if wants_test and fold.x_test is not None else [])]
        )
        basis = None
        if self.is_built_in and _has_components(truth):
            mean = truth.y.mean(axis=0)
            basis = _components(truth.y - mean)
            task = Task(Values(Continuous(tuple(map(str, range(len(basis)))))))
            truth, valid = (replace(own, task=task, y=(own.y - mean) @ basis.T) for own in (truth, valid))
        self.outputs = truth.task.prediction.outputs
        columns: dict[int, np.ndarray] = {}
        by_target: dict[int, dict[int, Output]] = {}
        for place, output in enumerate(self.outputs):
            by_target.setdefault(output.target, {})[place] = output
        for own, own_valid, outputs in zip(truth.by_target(), valid.by_target(), by_target.values(), strict=True):
            rows, validation = Rows.of(x, own, splitter), Rows.of(self.parts[0], own_valid)
            if not len(rows.y):
                raise BlendError(f"No training row has an answer for {own.task.targets[0]!r}. Choose other folds.")
            columns |= self._predict_target(own, rows, validation, outputs)
        values = np.column_stack([columns[place] for place in range(len(self.outputs))])
        values = values if basis is None else mean + values @ basis
        count = len(fold.valid_rows)
        return values[:count], values[count:] if self.parts[1:] else None, self._report()

    def _encoded_once(self, parts: list[Features]) -> list[Features]:
        """Several outputs share an encoding that does not depend on the target."""
        first, *others = steps_of(self.template)
        is_shared = len(self.data.truth.task.prediction.outputs) > 1 and len(others) == 1
        if not (is_shared and isinstance(first, TabularPreprocessor)) or first.needs_target(parts[0]):
            return parts
        self.template = others[0]
        return [first.fit_transform(parts[0]), *map(first.transform, parts[1:])]

    def _predict_target(
        self, truth: GroundTruth, rows: Rows, validation: Rows, outputs: dict[int, Output]
    ) -> dict[int, np.ndarray]:
        """For each output, the validation rows' predictions and then the test rows'."""
        target, prediction, (place, first) = truth.task.target, truth.task.prediction, next(iter(outputs.items()))
        if is_classifier(self.template):
            return {place: self._probabilities(truth.task, rows, validation, place)}
        if prediction.has_class_columns and not target.is_ordered:
            raise BlendError("It is a regressor, and the target has unordered classes. Choose a classifier.")
        rows, validation = (own.with_y(self._as_values(truth.task, own.y)) for own in (rows, validation))
        rows, validation = (self._weighted(truth.task, own) for own in (rows, validation))
        if first.quantile is not None:
            return self._quantiles(rows, validation, outputs)
        model = self._fitted(place, rows, validation)
        values = self._predict(model)
        if spread := next((place for place, output in outputs.items() if output.spread_of), None):
            return {place: values, spread: self._spread(model, rows, validation, place, spread)}
        if prediction.holds_probabilities and not target.is_ordered:
            return {place: values.clip(0, 1)}
        return {place: np.expm1(values) if prediction.in_log_space else values}

    def _as_values(self, task: Task, y: np.ndarray) -> np.ndarray:
        """What a regressor is fitted to."""
        target, objective = task.target, self.data.objective
        if not len(y) or target.is_binary:
            return y.astype(float)
        if objective.takes_event and (labels := cox_labels(last_step(self.template), y)) is not None:
            return labels
        y = target.labels(y).astype(float) if target.is_ordered else target.plain(y).y
        y = objective.target_scale(y) if self.is_built_in and objective.target_scale else y
        return np.log1p(y) if task.prediction.in_log_space else y

    def _weighted(self, task: Task, rows: Rows) -> Rows:
        """The built-in models weight rows as the metric does."""
        if not (self.is_built_in and self.data.objective.weighting and len(rows.y)):
            return rows
        factor = self.data.objective.weighting(GroundTruth(task, rows.y, rows.weight))
        return replace(rows, weight=factor / factor.mean() * (1 if rows.weight is None else rows.weight))

    def _probabilities(self, task: Task, rows: Rows, validation: Rows, place: int) -> np.ndarray:
        target, prediction = task.target, task.prediction
        is_yes_or_no = not prediction.has_target_units and rows.y.ndim == 1 and np.isin(rows.y, (0, 1)).all()
        if not task.classes and not is_yes_or_no:
            raise BlendError(f"It is a classifier, and the metric needs {prediction.description}. Choose a regressor.")
        rows, validation = (self._weighted(task, own.plain(target)) for own in (rows, validation))
        # Codes without gaps, which XGBoost insists on.
        seen, count = np.unique(rows.y).astype(int), len(task.classes) or 2
        if len(seen) < count and len(self.outputs) > 1:
            warn("Some folds have only one class of some target, and predict that class for it.")
        elif len(seen) < count and task.classes:
            absent = format_list(task.labels(np.setdiff1d(np.arange(count), seen)))
            warn(f"Fold {self.number} has no training row of class {absent}, which gets probability 0 there.")
        if len(seen) == 1:
            proba = np.eye(count)[np.repeat(seen, sum(x.shape[0] for x in self.parts))]
        else:
            validation = validation.take(np.flatnonzero(np.isin(validation.y, seen)))
            model = self._copy(place)
            recode_class_weights(model, task.labels(np.arange(count)).tolist() if task.classes else [0, 1], seen)
            rows, validation = (own.with_y(np.searchsorted(seen, own.y)) for own in (rows, validation))
            self._fitted(place, rows, validation, model)
            proba = np.vstack([class_probabilities(model, self._fresh(x), seen, count) for x in self.parts])
        return proba if prediction.has_class_columns else proba[:, 1]

    def _quantiles(self, rows: Rows, validation: Rows, outputs: dict[int, Output]) -> dict[int, np.ndarray]:
        """By the model's own quantile loss if it has one, or else from its errors on held-out training rows."""
        levels = {place: output.quantile or 0.0 for place, output in outputs.items()}
        models = {place: self._copy(place) for place in levels}
        if all(set_quantile(last_step(models[place]), level) for place, level in levels.items()):
            columns = [self._predict(self._fitted(place, rows, validation, model)) for place, model in models.items()]
            return dict(zip(levels, np.sort(columns, axis=0), strict=True))
        errors = self._held_out_errors(rows, validation, first := min(levels)).y
        values = self._predict(self._fitted(first, rows, validation))
        return {place: values + np.quantile(errors, level) for place, level in levels.items()}

    def _spread(self, model: Any, rows: Rows, validation: Rows, value_place: int, place: int) -> np.ndarray:
        """A second copy learns the size of the first's errors on held-out training rows."""
        report, errors = self.reports[value_place], self._held_out_errors(rows, validation, value_place)
        self.reports[value_place], sizes = report, errors.with_y(np.abs(errors.y))
        if len(validation.y):
            validation = validation.with_y(np.abs(validation.y - predict_values(model, validation.features())))
        predicted = self._predict(self._fitted(place, sizes, validation))
        return SPREAD_PER_ERROR * predicted.clip(sizes.y.mean() / 4 or 1e-6)

    def _held_out_errors(self, rows: Rows, validation: Rows, place: int) -> Rows:
        splits = rows.splitter.split(3, 3, self.seed or 0)
        if not splits:
            raise BlendError("There are too few training rows to measure its errors on. Choose fewer folds.")
        predicted = [
            predict_values(self._fitted(place, rows.take(fitted), validation), rows.take(held).features())
            for fitted, held in splits
        ]
        held_out = rows.take(np.concatenate([held for _, held in splits]))
        return held_out.with_y(held_out.y - np.concatenate(predicted))

    def _copy(self, place: int) -> Any:
        model = seeded_copy(self.template) if len(self.outputs) > 1 or self.reports else self.template
        if self.number == REFIT and self.spec.refit_waits:
            best = self._reported("best_iteration", place) or self._reported("rounds", place)
            rates, booster = self._reported("learning_rate", place), last_step(model)
            rounds = self.spec.refit_rounds(best or [round_limit(booster)])
            set_rounds(booster, rounds, float(np.mean(rates)) if rates else None)
        return model

    def _reported(self, key: str, place: int) -> list[float]:
        values = (report.get(key) for report in self.results)
        return [own for value in values if (own := value[place] if isinstance(value, list) else value)]

    def _fitted(self, place: int, rows: Rows, validation: Rows, model: Any = None) -> Any:
        model = self._copy(place) if model is None else model
        patience = self.spec.early_stopping if self.number != REFIT and len(validation.y) else None
        fit = PlainFit(self.spec.name, patience, self.seed, quick=len(self.outputs) >= MANY_FITS)
        self.reports[place] = fit.run(model, rows, validation)
        return model

    def _fresh(self, x: Features) -> Features:
        """A copy, if the next output's model needs it too."""
        return x.copy() if len(self.outputs) > 1 and not self.is_built_in else x

    def _predict(self, model: Any) -> np.ndarray:
        return np.concatenate([predict_values(model, self._fresh(x)) for x in self.parts])

    def _report(self) -> dict[str, Any]:
        """With several outputs, each entry is a list."""
        reports = [self.reports.get(place, {}) for place in range(len(self.outputs))]
        keys = dict.fromkeys(key for report in reports for key in report)
        return reports[0] if len(reports) == 1 else {key: [report.get(key, 0) for report in reports] for key in keys}


def _has_components(truth: GroundTruth) -> bool:
    task = truth.task
    is_plain = not task.classes and not task.prediction.in_log_space and task.width == len(task.targets)
    return is_plain and truth.known is None and len(task.targets) > MAX_SEPARATE_TARGETS


def _components(centred: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centred, min(TARGET_COMPONENTS, *centred.shape), random_state=0)[2]
