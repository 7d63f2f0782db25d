"""One fold's rows, as a model gets them."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kaggle_blend.findings import Finding
from kaggle_blend.folds import REFIT, Folds
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.ground_truth import GroundTruth

NO_UNIT = -1
Features: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | sparse.csr_matrix


@dataclass(frozen=True)
class Fold:
    """What `Competition.fit` gives to a function of one fold.

    The function returns ``(validation predictions, test predictions)``, and may add a dict of what it
    found. That is stored as JSON, in the model's ``info["fold_results"]``. The validation targets are not
    given, so that they are not used by accident; they are ``comp.y.iloc[fold.valid_rows]``.

    Attributes
    ----------
    number : int
        From 0, or -1 in the refit, whose validation predictions are ignored.
    x_train, x_valid, x_test : DataFrame, array or sparse matrix
        This call's own copies of the features. Extra rows come last in `x_train`.
    y_train : ndarray
        Class codes (places in ``comp.classes``) or the target's own values, with a column for each of several
        targets or labels and NaN in empty cells. Votes come as shares, and survival as time and event.
    weight_train : ndarray or None
        The training rows' weights, if the competition has any.
    train_rows, valid_rows : ndarray of int
        Positions in ``comp.train``. Rows with no answer are not trained on, and extra rows have no position.
    params : dict
        The trial's parameters, when tuning.
    seed : int
        0, or each of ``fit(seeds=)`` in turn.
    results : list of dict
        In the refit, what each fold returned as its third result.
    rounds : int or None
        In the refit, the mean of the folds' ``"best_iteration"`` times ``fit(refit=)``.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> def one_fold(fold):
    ...     model = LogisticRegression().fit(fold.x_train, fold.y_train)
    ...     found = {"intercept": model.intercept_[0]}
    ...     return model.predict_proba(fold.x_valid), model.predict_proba(fold.x_test), found
    >>> score = comp.fit("mine", one_fold)
    >>> list(comp.load("mine").info["fold_results"][0])
    ['intercept']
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
    seed: int = 0
    results: Sequence[Mapping[str, Any]] = ()
    rounds: int | None = None


@dataclass(frozen=True)
class ExtraRows:
    """Rows from outside. `units` are the train group, or else the train row, that each belongs to."""

    x: Features
    y: np.ndarray
    weight: np.ndarray | None
    units: np.ndarray
    steps: np.ndarray | None


@dataclass(frozen=True)
class Objective:
    """What fitting needs of a `Scorer`, which may itself hold a function that cannot be sent to a worker."""

    weighting: Callable[[GroundTruth], np.ndarray] | None = None
    target_scale: Callable[[np.ndarray], np.ndarray] | None = None
    takes_event: bool = False


@dataclass(frozen=True)
class TrainingData:
    """What every fold of every model needs. It is sent to a worker once."""

    x: Features
    x_test: Features | None
    truth: GroundTruth
    folds: Folds
    objective: Objective
    train_mask: np.ndarray | None = None
    # For each fold, the rows and which of them it may train on.
    extra: Mapping[int, tuple[ExtraRows, np.ndarray]] = field(default_factory=dict)
    # What the audit should go on saying of a model that is trained on these rows.
    findings: Sequence[Finding] = ()

    @property
    def units(self) -> np.ndarray:
        """What a fold never splits."""
        units = self.truth.units if self.truth.groups is None else self.truth.groups
        return np.arange(len(self.truth)) if units is None else units

    def refit(self, asked: bool | float | None) -> bool | float:
        """The default is to refit for time folds, whose models have not seen the latest rows."""
        return self.x_test is not None and (self.folds.in_time_order if asked is None else asked)

    def summary(self) -> dict[str, int]:
        counts = {
            "extra_rows": max((len(used) for _, used in self.extra.values()), default=0),
            "dropped_rows": 0 if self.train_mask is None else int((~self.train_mask).sum()),
        }
        return {key: count for key, count in counts.items() if count}

    def rows_of(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        # The refit validates one row, since estimators refuse to predict none.
        train, valid = (np.arange(len(self.truth)), np.arange(1)) if number == REFIT else self.folds.split_of(number)
        if (known := self.truth.known) is not None:
            train = train[known[train].reshape(len(train), -1).any(axis=1)]
        if self.train_mask is not None:
            train = train[self.train_mask[train]]
        if self.folds.steps is not None:
            train = train[np.argsort(self.folds.steps[train], kind="stable")]
        return train, valid

    def training_truth(self, number: int) -> GroundTruth:
        own = self.truth.take(self.rows_of(number)[0])
        if number not in self.extra:
            return own
        extra, used = self.extra[number]
        weight = None if own.weight is None or extra.weight is None else np.append(own.weight, extra.weight[used])
        return GroundTruth(own.task, np.concatenate([own.y, extra.y[used]]), weight)

    def fold(self, number: int, params: Mapping[str, Any]) -> Fold:
        """All copies, so that a model that changes its input does not pass that on to the next."""
        (train, valid), truth = self.rows_of(number), self.training_truth(number)
        x, y, weight = take_rows(self.x, train), truth.y, truth.weight
        if number in self.extra:
            extra, used = self.extra[number]
            x = stack_rows(x, take_rows(extra.x, used))
        if truth.task.target.has_codes:
            y = y.astype(int) if truth.known is None else np.where(truth.known, y, np.nan)
        x_test = None if self.x_test is None else self.x_test.copy()
        params = {key: deepcopy(value) if isinstance(value, list | dict) else value for key, value in params.items()}
        return Fold(number, x, y, weight, take_rows(self.x, valid), x_test, train, valid, params)

    def inner_splitter(self, number: int) -> InnerSplitter:
        train = self.rows_of(number)[0]
        units, steps = self.units[train], None if self.folds.steps is None else self.folds.steps[train]
        if number in self.extra:
            extra, used = self.extra[number]
            alone = len(self.truth) + np.arange(len(used))
            units = np.concatenate([units, np.where(extra.units[used] == NO_UNIT, alone, extra.units[used])])
            steps = None if steps is None or extra.steps is None else np.concatenate([steps, extra.steps[used]])
        return InnerSplitter(units, np.arange(len(units)) >= len(train), steps, self.folds.gap)


def take_rows(x: Features, rows: np.ndarray) -> Features:
    if isinstance(x, pd.DataFrame | pd.Series):
        return x.take(rows)
    return (sparse.csr_matrix(x) if sparse.issparse(x) else x)[rows]


def stack_rows(first: Features, second: Features) -> Features:
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    return sparse.vstack([first, second], "csr") if sparse.issparse(first) else np.concatenate([first, second])
