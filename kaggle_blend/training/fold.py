"""Fitting one model on one fold. This is all that a worker does."""

import time
import traceback
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kaggle_blend.blending.estimators import class_probabilities, is_classifier, seeded_copy, weight_argument
from kaggle_blend.errors import BlendError, listed, warn
from kaggle_blend.folds import REFIT, Folds
from kaggle_blend.metrics.truth import Truth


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
class Material:
    """What every fold of every model needs. It is sent to a worker once."""

    x: Any
    x_test: Any
    truth: Truth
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
        # A copy, so that a function that adds columns to it does not pass them on to the next fold.
        x_test = self.x_test.copy() if isinstance(self.x_test, pd.DataFrame) else self.x_test
        return Fold(number, rows[fitted].copy(), y, own.weight, rows[held].copy(), x_test, fitted, held, params)


@dataclass(frozen=True)
class Work:
    """`model` is an estimator, or a function of a `Fold`. `quiet` hides the libraries' own warnings."""

    name: str
    model: Any
    fold: int
    wants_test: bool = True
    params: Mapping[str, Any] = field(default_factory=dict)
    quiet: bool = False


@dataclass
class Done:
    name: str
    fold: int
    valid: Any = None
    test: Any = None
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None
    trace: str = ""


def run_fold(material: Material, work: Work, threads: int | None) -> Done:
    """`threads` is this fold's share of the cores, or None if it runs alone."""
    done, start = Done(work.name, work.fold), time.perf_counter()
    # The built-in models' arithmetic must not depend on how many threads BLAS happens to have.
    limits = {"blas": 1 if work.quiet else threads, "openmp": threads}
    with warnings.catch_warnings(record=True) as caught, threadpool_limits(limits):
        warnings.simplefilter("always")
        try:
            fold = material.fold(work.fold, work.params)
            if hasattr(work.model, "fit"):
                done.valid, done.test = _run_estimator(material, work, fold, threads)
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
    material: Material, work: Work, fold: Fold, threads: int | None
) -> tuple[np.ndarray, np.ndarray | None]:
    parts = [fold.x_valid, *([fold.x_test] if work.wants_test and fold.x_test is not None else [])]
    targets = fold.y_train.reshape(len(fold.y_train), -1).T
    by_target = [_fit_and_predict(_configured(work, fold, threads), material, fold, y, parts) for y in targets]
    valid, *test = (np.column_stack(columns) for columns in zip(*by_target, strict=True))
    return valid, test[0] if test else None


def _configured(work: Work, fold: Fold, threads: int | None) -> Any:
    from kaggle_blend.training.adapting import adapted

    model = seeded_copy(work.model)
    if work.params:
        model.set_params(**work.params)
    if threads and hasattr(model, "get_params"):
        greedy = [
            key
            for key, value in model.get_params().items()
            if key.endswith("n_jobs") and _takes_all_cores(model, key, value)
        ]
        model.set_params(**dict.fromkeys(greedy, threads))
    return adapted(model, fold.x_train)


def _takes_all_cores(model: Any, key: str, value: Any) -> bool:
    """To scikit-learn an unset `n_jobs` means one core, and to the boosting libraries all of them."""
    owner = model.get_params().get(key.rpartition("__")[0], model)
    return value == -1 or (value is None and not type(owner).__module__.startswith("sklearn"))


def _fit_and_predict(model: Any, material: Material, fold: Fold, y: np.ndarray, parts: list[Any]) -> list[np.ndarray]:
    task = material.truth.task
    weights = weight_argument(model, fold.weight_train)
    if not is_classifier(model):
        if task.kind == "multiclass":
            raise BlendError("It is a regressor, and the target has unordered classes. Choose a classifier.")
        y = task.labels(y).astype(float) if task.kind == "ordinal" else y
        model.fit(fold.x_train, np.log1p(y) if material.in_log_space else y, **weights)
        values = [np.ravel(model.predict(x)).astype(float) for x in parts]
        if task.kind == "binary":
            return [part.clip(0, 1) for part in values]
        return [np.expm1(part) for part in values] if material.in_log_space else values
    if task.kind == "regression":
        raise BlendError("It is a classifier, and the metric needs values. Choose a regressor.")
    # Codes without gaps, which XGBoost insists on.
    seen, codes = np.unique(y, return_inverse=True)
    if len(seen) < len(task.classes):
        absent = task.labels(np.setdiff1d(np.arange(len(task.classes)), seen))
        warn(f"Fold {fold.number} has no training row of class {listed(absent)}, which gets probability 0 there.")
    if len(seen) == 1:
        chances = [np.eye(len(task.classes))[np.repeat(seen, x.shape[0])] for x in parts]
    else:
        model.fit(fold.x_train, codes, **weights)
        chances = [class_probabilities(model, x, seen, len(task.classes)) for x in parts]
    return [part[:, 1] for part in chances] if task.kind == "binary" else chances
