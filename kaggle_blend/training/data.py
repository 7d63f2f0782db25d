"""The rows and columns that every fold of every trial draws on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kaggle_blend.features.column_kinds import DateColumn
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.forecast.panel import Panel, find_panel
from kaggle_blend.folds import REFIT, Folds
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.losses import AbsoluteError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.models.rows import Features, stack_rows, take_rows
from kaggle_blend.schema.split.times import calendar_unit
from kaggle_blend.store.feature_sets import SavedFeatures
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.training.cache_key import cache_key
from kaggle_blend.training.fold import Fold
from kaggle_blend.training.trial import RAW

NO_UNIT = -1
# Of the original's rows, a fold trains on at most so many, or so many for each of train's if that is more.
ORIGINAL_ROWS, ORIGINAL_ROWS_PER_ROW = 50_000, 2


@dataclass(frozen=True)
class ExtraRows:
    """Rows from outside. `units` are the train group, or else the train row, that each belongs to."""

    x: Features
    y: np.ndarray
    weight: np.ndarray | None
    units: np.ndarray
    steps: np.ndarray | None


@dataclass(frozen=True)
class FoldExtra:
    """Outside rows, and those of them that one fold may train on."""

    rows: ExtraRows
    used: np.ndarray


@dataclass(frozen=True)
class Original:
    """The typed rows of the original data set that every fold may use."""

    x: pd.DataFrame
    y: np.ndarray

    @cached_property
    def digest(self) -> str:
        return cache_key(self.x, self.y)


@dataclass(frozen=True)
class Objective:
    """What fitting needs of a `Scorer`, which may itself hold a function that cannot be sent to a worker."""

    weighting: Callable[[GroundTruth], np.ndarray] | None = None
    target_scale: Callable[[np.ndarray], np.ndarray] | None = None
    takes_event: bool = False
    is_absolute: bool = False
    is_relative: bool = False

    @classmethod
    def of(cls, metric: Scorer) -> Objective:
        weighting = metric.loss.weighting if metric.loss else None
        is_absolute = isinstance(metric.loss, AbsoluteError)
        is_relative = isinstance(metric.loss, AbsoluteError) and metric.loss.relative
        return cls(weighting, metric.target_scale, metric.takes_event, is_absolute, is_relative)


@dataclass(frozen=True)
class TrainingData:
    """It is sent to a worker once. `time_columns` are counters that are real time, and so no row numbers."""

    x: Features
    x_test: Features | None
    truth: GroundTruth
    folds: Folds
    objective: Objective
    time_columns: tuple[str, ...] = ()
    # Whether the columns are the competition's own.
    is_from_files: bool = True
    train_mask: np.ndarray | None = None
    extra: Mapping[int, FoldExtra] = field(default_factory=dict)
    # The test predictions must come from a refit, since only that may train on some of the extra rows.
    needs_refit: bool = False
    written_dates: tuple[DateColumn, ...] = ()
    saved_sets: Mapping[str, SavedFeatures] = field(default_factory=dict)
    original: Original | None = None
    # Set where the extra rows are the original's, which have no say in the types.
    fixed_types: ColumnTypes | None = None
    # That of the competition's files and set-up, when they were read.
    version: str | None = None

    @cached_property
    def types(self) -> ColumnTypes | None:
        """None for features that are no table of columns, such as a sparse matrix."""
        if self.fixed_types is not None:
            return self.fixed_types
        if sparse.issparse(self.x) or self.x.ndim > 2:
            return None
        test = None if self.x_test is None else pd.DataFrame(self.x_test)
        train = self.x
        if self.extra:
            # A flag that marks them is no constant, and their categories are not unknown.
            train = stack_rows(train, next(iter(self.extra.values())).rows.x)
        return ColumnTypes.infer(pd.DataFrame(train), test, keep=self.time_columns)

    @cached_property
    def panel(self) -> Panel | None:
        """The series, if the folds are in time order and the rows form any."""
        if not self.folds.in_time_order or self.types is None:
            return None
        test = None
        if self.x_test is not None:
            test = self.types.conform(pd.DataFrame(self.x_test))
        units = {name: calendar_unit(name) or "" for name in self.time_columns}
        return find_panel(self.types.conform(pd.DataFrame(self.x)), test, units)

    @cached_property
    def columns_key(self) -> str:
        return cache_key(self.x, self.x_test)

    @cached_property
    def key(self) -> str:
        """Of the columns and weights, and the scale of the target."""
        return cache_key(self.columns_key, self.truth.weight, self.truth.task.prediction.in_log_space)

    @cached_property
    def rows_key(self) -> str:
        """Of the rows that are added or left out."""
        return cache_key(self.train_mask, {fold: (vars(extra.rows), extra.used) for fold, extra in self.extra.items()})

    def uses_original(self, set_name: str) -> bool:
        """`auto` and its variants do."""
        return self.original is not None and set_name != RAW.name and set_name not in self.saved_sets

    def set_digest(self, name: str) -> str | None:
        """Of what a feature set draws on beyond the competition's columns, if anything."""
        if name in self.saved_sets:
            return self.saved_sets[name].digest
        if self.original is not None and self.uses_original(name):
            return self.original.digest
        return None

    @property
    def extra_tables(self) -> list[ExtraRows]:
        """Each once, though folds may share it."""
        return list({id(extra.rows): extra.rows for extra in self.extra.values()}.values())

    @cached_property
    def original_rows(self) -> np.ndarray:
        """Those of the original that may be trained on."""
        count = 0 if self.original is None else len(self.original.y)
        most = max(ORIGINAL_ROWS, ORIGINAL_ROWS_PER_ROW * len(self.truth))
        return np.sort(np.random.default_rng(0).permutation(count)[:most])

    def with_original_rows(self, fold: int, weight: float) -> TrainingData:
        """The original's rows as that fold's extra rows, each worth `weight` of train's. In time they come first."""
        assert self.original is not None
        count, truth = len(self.original.y), self.truth
        if truth.weight is None and weight != 1:
            truth = replace(truth, weight=np.ones(len(truth)))
        weights = None
        if truth.weight is not None:
            weights = np.full(count, weight * truth.weight.mean())
        steps = None
        if self.folds.steps is not None:
            steps = np.full(count, -np.inf)
        rows = ExtraRows(self.original.x, self.original.y, weights, np.full(count, NO_UNIT), steps)
        return replace(self, truth=truth, extra={fold: FoldExtra(rows, self.original_rows)}, fixed_types=self.types)

    @property
    def test_count(self) -> int:
        if self.x_test is None:
            return 0
        return self.x_test.shape[0]

    @property
    def units(self) -> np.ndarray:
        """What a fold never splits."""
        for units in (self.truth.groups, self.truth.units):
            if units is not None:
                return units
        return np.arange(len(self.truth))

    def refit(self, asked: bool | float | None) -> bool | float:
        """The default is to refit for time folds, whose models have not seen the latest rows."""
        if self.x_test is None:
            return False
        if asked is None:
            return self.folds.in_time_order or self.needs_refit
        return asked

    def summary(self) -> dict[str, int]:
        counts = {"extra_rows": max((len(extra.used) for extra in self.extra.values()), default=0)}
        if self.train_mask is not None:
            counts["dropped_rows"] = int((~self.train_mask).sum())
        return {key: count for key, count in counts.items() if count}

    def rows_of(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The train rows that a fold trains on, and those that it validates."""
        if number == REFIT:
            # It validates one row, since estimators refuse to predict none.
            train, valid = np.arange(len(self.truth)), np.arange(1)
        else:
            train, valid = self.folds.split_of(number)
        if (known := self.truth.known) is not None:
            train = train[known[train].reshape(len(train), -1).any(axis=1)]
        if self.train_mask is not None:
            train = train[self.train_mask[train]]
        if self.folds.steps is not None:
            train = train[np.argsort(self.folds.steps[train], kind="stable")]
        return train, valid

    def training_truth(self, number: int) -> GroundTruth:
        truth = self.truth.take(self.rows_of(number)[0])
        if (extra := self.extra.get(number)) is None:
            return truth
        weight = None
        if truth.weight is not None and extra.rows.weight is not None:
            weight = np.append(truth.weight, extra.rows.weight[extra.used])
        return GroundTruth(truth.task, np.concatenate([truth.y, extra.rows.y[extra.used]]), weight)

    def training_features(self, number: int) -> Features:
        """As the user gave them."""
        x = take_rows(self.x, self.rows_of(number)[0])
        if (extra := self.extra.get(number)) is None:
            return x
        return stack_rows(x, take_rows(extra.rows.x, extra.used))

    def fold(self, number: int, params: Mapping[str, Any], x: Features, x_valid: Features, x_test: Any) -> Fold:
        """All copies, so that a function that changes its input does not pass that on to the next."""
        train, valid = self.rows_of(number)
        truth = self.training_truth(number)
        y = truth.y
        if truth.task.target.has_codes:
            if truth.known is None:
                y = y.astype(int)
            else:
                y = np.where(truth.known, y, np.nan)
        if x_test is not None:
            x_test = x_test.copy()
        params = {key: deepcopy(value) if isinstance(value, list | dict) else value for key, value in params.items()}
        return Fold(number, x.copy(), y, truth.weight, x_valid.copy(), x_test, train, valid, params)

    def inner_splitter(self, number: int) -> InnerSplitter:
        train = self.rows_of(number)[0]
        splitter = InnerSplitter(self.units, np.zeros(len(self.truth), bool), self.folds.steps, self.folds.gap)
        splitter = splitter.take(train)
        if (extra := self.extra.get(number)) is None:
            return splitter
        units = extra.rows.units[extra.used]
        units = np.append(splitter.units, np.where(units == NO_UNIT, len(self.truth) + np.arange(len(units)), units))
        steps = None
        if splitter.steps is not None and extra.rows.steps is not None:
            steps = np.append(splitter.steps, extra.rows.steps[extra.used])
        return replace(splitter, units=units, is_extra=np.arange(len(units)) >= len(train), steps=steps)
