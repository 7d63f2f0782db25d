"""Fitting one model on one fold. This is all that a worker does."""

import sys
import time
import traceback
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.estimators import (
    class_probabilities,
    estimators_in,
    is_classifier,
    limit_threads,
    predict_argument,
    seeded_copy,
    weight_argument,
)
from kaggle_blend.folds import REFIT, Folds
from kaggle_blend.parallel import threads_for
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task


@dataclass(frozen=True)
class Fold:
    """What a function of one fold is given. It returns `(validation predictions, test predictions)`.

    `y_train` holds class codes (places in `comp.classes`) or the target's own values. `train_rows` and
    `valid_rows` are positions in `comp.train`. `params` are the trial's, when tuning. The validation
    targets are left out on purpose: stopping early on them flatters the OOF score.
    """

    number: int
    x_train: Any
    y_train: np.ndarray
    weight_train: np.ndarray | None
    x_valid: Any
    x_test: Any
    train_rows: np.ndarray
    valid_rows: np.ndarray
    params: Mapping[str, Any]


@dataclass(frozen=True)
class TrainingData:
    """What every fold of every model needs. It is sent to a worker once."""

    x: Any
    x_test: Any
    truth: GroundTruth
    folds: Folds
    in_log_space: bool

    def fold(self, number: int, params: Mapping[str, Any]) -> Fold:
        if number == REFIT:
            # One row to validate, since estimators refuse to predict none.
            fitted, held = np.arange(len(self.truth)), np.arange(1)
        else:
            fitted, held = self.folds.split_of(number)
        if self.folds.steps is not None:
            fitted = fitted[np.argsort(self.folds.steps[fitted], kind="stable")]
        rows = self.x.iloc if isinstance(self.x, pd.DataFrame | pd.Series) else self.x
        own = self.truth.take(fitted)
        y = own.y.astype(int) if own.task.classes else own.y
        # Copies, so that a model that changes its input does not pass that on to the next fold.
        y, weight, x_test, fitted, held = map(_copied, (y, own.weight, self.x_test, fitted, held))
        params = {key: deepcopy(value) if isinstance(value, list | dict) else value for key, value in params.items()}
        return Fold(number, rows[fitted].copy(), y, weight, rows[held].copy(), x_test, fitted, held, params)


def _copied(values: Any) -> Any:
    return None if values is None else values.copy()


@dataclass(frozen=True)
class FoldJob:
    """`model` is an estimator, or a function of a `Fold`. `quiet` hides the libraries' own warnings."""

    name: str
    model: Any
    fold: int
    wants_test: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    quiet: bool = False


@dataclass
class FoldResult:
    name: str
    fold: int
    valid: Any = None
    test: Any = None
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    trace: str = ""


@lru_cache(1)
def _thread_pools(imported_modules: int) -> ThreadpoolController:
    """Finding them is slow, and only an import brings a new one."""
    return ThreadpoolController()


def _held_to(limits: Mapping[str, int]) -> ExitStack:
    """Lower each pool of BLAS or OpenMP threads to its limit. None is raised."""
    pools, stack = _thread_pools(len(sys.modules)), ExitStack()
    for pool in pools.info():
        if pool["num_threads"] > limits.get(pool["user_api"], pool["num_threads"]):
            stack.enter_context(pools.select(filepath=pool["filepath"]).limit(limits=limits[pool["user_api"]]))
    return stack


def run_fold(training_data: TrainingData, work: FoldJob, cores: int) -> FoldResult:
    """`cores` is this fold's share of them."""
    done, start = FoldResult(work.name, work.fold), time.perf_counter()
    # A function may load far more than the features, such as images, so their size says nothing of its work.
    threads = min(cores, threads_for(training_data.x.size)) if hasattr(work.model, "fit") else cores
    # The built-in models' arithmetic must not depend on how many threads BLAS happens to have.
    limits = {"blas": 1 if work.quiet else cores, "openmp": threads}
    with warnings.catch_warnings(record=True) as caught, _held_to(limits):
        warnings.simplefilter("always")
        try:
            fold = training_data.fold(work.fold, work.params)
            if hasattr(work.model, "fit"):
                done.valid, done.test = _run_estimator(training_data, work, fold, threads)
            else:
                done.valid, done.test = _as_pair(work.model(fold))
        except Exception as fault:
            cause = str(fault) if isinstance(fault, BlendError) else f"{type(fault).__name__}: {fault}"
            done.failure = cause.strip().splitlines()[0]
            done.trace = traceback.format_exc()
    shown = (one for one in caught if not issubclass(one.category, DeprecationWarning | ResourceWarning))
    done.warnings = [str(one.message) for one in shown if not work.quiet or one.filename == "kaggle_blend"]
    done.seconds = time.perf_counter() - start
    return done


def _as_pair(returned: Any) -> tuple[Any, Any]:
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise BlendError("The function must return a tuple: (validation predictions, test predictions or None).")
    return returned


def _run_estimator(
    training_data: TrainingData, work: FoldJob, fold: Fold, threads: int
) -> tuple[np.ndarray, np.ndarray | None]:
    from kaggle_blend.models.adapters import adapted

    by_target = []
    for target, y in enumerate(fold.y_train.reshape(len(fold.y_train), -1).T):
        # The last target's model may have changed the features.
        own = training_data.fold(work.fold, work.params) if target else fold
        parts = [own.x_valid, *([own.x_test] if work.wants_test and own.x_test is not None else [])]
        model = seeded_copy(work.model)
        if own.params:
            model.set_params(**own.params)
        limit_threads(model, threads)
        model = adapted(model, [own.x_train, own.x_valid, *([] if own.x_test is None else [own.x_test])])
        by_target.append(_fit_and_predict(model, training_data, own, y, parts))
    valid, *test = (np.column_stack(columns) for columns in zip(*by_target, strict=True))
    return valid, test[0] if test else None


def _recode_class_weights(model: Any, task: Task, seen: np.ndarray) -> None:
    """The model is fitted to places in `seen`, while its class weights go by label or by class code."""
    codes = range(len(task.classes))
    labels = task.labels(np.array(codes)).tolist()
    for part in estimators_in(model):
        for key, given in part.get_params(deep=False).items():
            if key == "class_weights" and isinstance(given, list | tuple) and len(given) == len(codes):
                part.set_params(class_weights=[given[code] for code in seen])
            elif key in ("class_weight", "class_weights") and isinstance(given, dict):
                names = next((names for names in (codes, labels) if set(given) <= set(names)), None)
                if names is None:
                    raise BlendError(
                        f"Its {key} names {format_list(given)}, and the classes are {format_list(labels)}."
                    )
                part.set_params(**{key: {place: given.get(names[code], 1) for place, code in enumerate(seen)}})


def _fit_and_predict(
    model: Any, training_data: TrainingData, fold: Fold, y: np.ndarray, parts: list[Any]
) -> list[np.ndarray]:
    task = training_data.truth.task
    weights = weight_argument(model, fold.weight_train)
    if not is_classifier(model):
        if task.prediction.has_class_columns and not task.target.is_ordered:
            raise BlendError("It is a regressor, and the target has unordered classes. Choose a classifier.")
        y = task.labels(y).astype(float) if task.target.is_ordered else y
        model.fit(fold.x_train, np.log1p(y) if training_data.in_log_space else y, **weights)
        values = [np.ravel(model.predict(x, **predict_argument(model))).astype(float) for x in parts]
        if task.target.is_binary:
            return [part.clip(0, 1) for part in values]
        return [np.expm1(part) for part in values] if training_data.in_log_space else values
    if not task.classes:
        raise BlendError("It is a classifier, and the metric needs values. Choose a regressor.")
    # Codes without gaps, which XGBoost insists on.
    seen, codes = np.unique(y, return_inverse=True)
    if len(seen) < len(task.classes):
        absent = task.labels(np.setdiff1d(np.arange(len(task.classes)), seen))
        warn(f"Fold {fold.number} has no training row of class {format_list(absent)}, which gets probability 0 there.")
    if len(seen) == 1:
        chances = [np.eye(len(task.classes))[np.repeat(seen, x.shape[0])] for x in parts]
    else:
        _recode_class_weights(model, task, seen)
        model.fit(fold.x_train, codes, **weights)
        chances = [class_probabilities(model, x, seen, len(task.classes)) for x in parts]
    return [part[:, 1] for part in chances] if task.target.is_binary else chances
