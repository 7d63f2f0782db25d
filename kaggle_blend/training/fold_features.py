"""Each fold's features, made once in a worker and shared by the trials that it runs."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

import numpy as np
import psutil

from kaggle_blend.errors import BlendError
from kaggle_blend.features.auto.made import with_columns
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.encoding import Encoder, fit_encoder, needs_labels
from kaggle_blend.features.steps import FeatureSet, FittedStep, Labels
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.lazy import pd
from kaggle_blend.models.adapters import ModelInput
from kaggle_blend.models.rows import Features, take_rows
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.original_use import OriginalColumns, OriginalUse
from kaggle_blend.training.trial import RAW, Trial

# The cache takes this share of the free memory, divided among the workers, and no more than so many bytes in each.
MEMORY_SHARE, MAX_CACHED_BYTES = 0.25, 600_000_000


@dataclass(frozen=True)
class FittedSet:
    """One that the user saved has no steps, and its own `saved_types`."""

    name: str
    steps: tuple[FittedStep, ...] = ()
    saved_types: ColumnTypes | None = None

    def transform(self, typed: pd.DataFrame) -> pd.DataFrame:
        for step in self.steps:
            typed = step.transform(typed)
        return typed


@dataclass(frozen=True)
class FittedFeatures:
    """The way from raw rows to what a model takes."""

    types: ColumnTypes | None
    sets: tuple[FittedSet, ...]
    model_input: ModelInput | None = None
    encoder: Encoder | None = None

    def transform(self, rows: pd.DataFrame) -> Features:
        """The columns of a set that the user saved are looked for among those of `rows`."""
        if self.types is None:
            return rows
        frames = {}
        for fitted in self.sets:
            if fitted.saved_types is None:
                frames[fitted.name] = fitted.transform(self.types.conform(rows, "The new rows"))
            else:
                frames[fitted.name] = fitted.saved_types.conform(rows, f"For the set {fitted.name!r}, the new rows")
        return self.encode(side_by_side(frames))

    def encode(self, frame: pd.DataFrame) -> Features:
        if self.model_input is None or self.encoder is None:
            return frame
        return self.model_input.encode(frame, self.encoder)


@dataclass(frozen=True)
class FoldFeatures:
    """`columns` are the names before any encoding. Nothing here may be changed, since other trials share it."""

    fitted: FittedFeatures
    train: Features
    valid: Features
    test: Features | None
    columns: Sequence[str] | None

    @property
    def size(self) -> int:
        return sum(_bytes_of(part) for part in (self.train, self.valid, self.test) if part is not None)


@dataclass(frozen=True)
class SharedRows:
    """What a set's first steps, which use no target, made of every row."""

    steps: tuple[FittedStep, ...]
    frame: pd.DataFrame

    @property
    def size(self) -> int:
        return _bytes_of(self.frame)


@dataclass(frozen=True)
class Supervision:
    """One target's `labels`, for the fold's training rows at `places`."""

    places: np.ndarray
    labels: Labels

    @cached_property
    def key(self) -> str:
        return fingerprint(self.places, self.labels.y, self.labels.weight, str(self.labels.classes))


Entry = TypeVar("Entry", FoldFeatures, SharedRows)


def uses_target(feature_sets: Sequence[FeatureSet]) -> bool:
    return any(step.uses_target for feature_set in feature_sets for step in feature_set.steps)


def side_by_side(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A column whose name is taken gets its set's name too."""
    joined, *others = (frame.reset_index(drop=True) for frame in frames.values())
    for name, frame in zip(list(frames)[1:], others, strict=True):
        renamed = frame.rename(columns={column: f"{column} ({name})" for column in frame if column in joined})
        joined = pd.concat([joined, renamed], axis=1)
    return joined


def _bytes_of(x: Features) -> int:
    if isinstance(x, pd.DataFrame | pd.Series):
        return int(np.sum(x.memory_usage(index=False)))
    if isinstance(x, np.ndarray):
        return x.nbytes
    return 8 * x.nnz


@dataclass
class _Spent:
    seconds: float = 0.0


class FeatureCache:
    """What was used longest ago goes first."""

    def __init__(self, data: TrainingData, workers: int) -> None:
        self.data = data
        self._limit = min(MAX_CACHED_BYTES, MEMORY_SHARE * psutil.virtual_memory().available / workers)
        self._entries: OrderedDict[Hashable, FoldFeatures | SharedRows] = OrderedDict()
        self._sizes: dict[Hashable, int] = {}
        self._spent = _Spent()
        self._use = OriginalUse()

    @property
    def seconds(self) -> float:
        """Spent on making features for models."""
        return self._spent.seconds

    def serving(self, trial: Trial, fold: int) -> FeatureCache:
        """This cache, or a view of it whose `data` and automatic set have what that fold takes of the original."""
        data = self.data
        if not any(data.uses_original(feature_set.name) for feature_set in trial.feature_sets):
            return self
        start = time.perf_counter()
        use = self._original.use_in(fold)
        # Its rows have no queries, and a function expects just those of `fold.train_rows`.
        if trial.is_function or data.extra or data.truth.by is not None:
            use = replace(use, row_weight=0.0)
        elif use.row_weight and not trial.is_built_in and data.truth.weight is None:
            # The user's model may take no weights.
            use = replace(use, row_weight=1.0)
        view = copy(self)
        view._use = use
        if use.row_weight:
            view.data = data.with_original_rows(fold, use.row_weight)
        self._spent.seconds += time.perf_counter() - start
        return view

    @cached_property
    def _original(self) -> OriginalColumns:
        return OriginalColumns(self.data, self._all_rows)

    def as_given(self, fold: int) -> FoldFeatures:
        data = self.data
        columns = None
        if isinstance(data.x, pd.DataFrame):
            columns = [str(name) for name in data.x]
        valid = take_rows(data.x, data.rows_of(fold)[1])
        return FoldFeatures(FittedFeatures(None, ()), data.training_features(fold), valid, data.x_test, columns)

    def sample(self, feature_sets: Sequence[FeatureSet]) -> pd.DataFrame:
        """Every row, with the columns that can be had without a target, and one that stands for the others."""
        frames, count = {}, len(self._all_rows)
        if self.data.original is not None and not self._use.row_weight:
            count -= len(self.data.original.y)
        for feature_set in feature_sets:
            if saved := self.data.saved_sets.get(feature_set.name):
                frames[feature_set.name] = saved.frame(0)
            else:
                frames[feature_set.name] = self._shared(feature_set).frame[:count]
        if uses_target(feature_sets):
            frames[""] = pd.DataFrame({"made in the fold": pd.Categorical([None]).repeat(count)})
        return side_by_side(frames)

    def typed(self, fold: int, feature_sets: Sequence[FeatureSet], supervision: Supervision | None) -> FoldFeatures:
        """If a set uses the target, the training rows are only those of `supervision`."""
        if not uses_target(feature_sets):
            supervision = None
        made = {one.name: self._of_set(fold, one, supervision) for one in feature_sets}
        for name in filter(self.data.uses_original, made):
            made[name] = self._with_lookups(fold, made[name], supervision)
        train = side_by_side({name: features.train for name, features in made.items()})
        valid = side_by_side({name: features.valid for name, features in made.items()})
        test = None
        if self.data.x_test is not None:
            test = side_by_side({name: features.test for name, features in made.items()})
        fitted = FittedFeatures(self.data.types, tuple(features.fitted.sets[0] for features in made.values()))
        return FoldFeatures(fitted, train, valid, test, list(train))

    def for_model(
        self, fold: int, feature_sets: tuple[FeatureSet, ...], model_input: ModelInput, supervision: Supervision
    ) -> FoldFeatures:
        """The training rows are those of `supervision`."""
        start = time.perf_counter()
        features = self._for_model(fold, feature_sets, model_input, supervision)
        self._spent.seconds += time.perf_counter() - start
        return features

    def _for_model(
        self, fold: int, feature_sets: tuple[FeatureSet, ...], model_input: ModelInput, supervision: Supervision
    ) -> FoldFeatures:
        if model_input.takes is None and feature_sets == (RAW,):
            return _only(self.as_given(fold), supervision)
        names = (*(feature_set.name for feature_set in feature_sets), self._use)
        for key in ((fold, names, model_input), (fold, names, model_input, supervision.key)):
            if key in self._entries:
                return _only(self._cached(key, None), supervision)
        typed = self.typed(fold, feature_sets, supervision)
        if model_input.takes is None:
            return _only(typed, supervision)
        if not uses_target(feature_sets) and not needs_labels(model_input.retyped(typed.train), model_input.takes):
            shared = self._cached((fold, names, model_input), lambda: _encoded(typed, model_input, None))
            return _only(shared, supervision)
        key = (fold, names, model_input, supervision.key)
        return self._cached(key, lambda: _encoded(_only(typed, supervision), model_input, supervision.labels))

    def _cached(self, key: Hashable, make: Callable[[], Entry] | None) -> Entry:
        if key not in self._entries:
            assert make is not None
            self._entries[key] = entry = make()
            self._sizes[key] = entry.size
            while len(self._entries) > 1 and sum(self._sizes.values()) > self._limit:
                del self._sizes[self._entries.popitem(last=False)[0]]
        self._entries.move_to_end(key)
        return self._entries[key]  # type: ignore[return-value]

    @cached_property
    def _all_rows(self) -> pd.DataFrame:
        """Typed: train's rows, then test's, then each distinct table of extra rows, then the original."""
        data = self.data
        if data.types is None:
            raise BlendError("Feature sets need a table of columns, and the features are not one.")
        parts = [data.x, data.x_test, *(rows.x for rows in data.extra_tables)]
        typed = [data.types.conform(pd.DataFrame(part)) for part in parts if part is not None]
        if data.original is not None:
            typed.append(data.original.x)
        return pd.concat(typed, ignore_index=True)

    def _positions(self, fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of a fold's training, validation and test rows, among all rows."""
        data = self.data
        train, valid = data.rows_of(fold)
        start = len(data.truth) + data.test_count
        test = np.arange(len(data.truth), start)
        for rows in data.extra_tables:
            if fold in data.extra and rows is data.extra[fold].rows:
                train = np.append(train, start + data.extra[fold].used)
            start += len(rows.y)
        return train, valid, test

    def _shared(self, feature_set: FeatureSet) -> SharedRows:
        steps = list(takewhile(lambda step: not step.uses_target, feature_set.steps))
        if not steps:
            return SharedRows((), self._all_rows)

        def make() -> SharedRows:
            count = len(self.data.truth) + self.data.test_count
            frame, fitted_steps = self._all_rows[:count], []
            for step in steps:
                fitted, frame = step.fit(frame, None)
                fitted_steps.append(fitted)
            if count < len(self._all_rows):
                extra = self._all_rows[count:].reset_index(drop=True)
                frame = pd.concat([frame, FittedSet("", tuple(fitted_steps)).transform(extra)], ignore_index=True)
            return SharedRows(tuple(fitted_steps), frame)

        return self._cached(tuple(steps), make)

    def _of_set(self, fold: int, feature_set: FeatureSet, supervision: Supervision | None) -> FoldFeatures:
        if supervision is not None and uses_target([feature_set]):
            made = self._supervised(fold, feature_set, len(feature_set.steps), supervision)
            fitted = replace(made.fitted.sets[0], name=feature_set.name)
            return replace(made, fitted=FittedFeatures(self.data.types, (fitted,)))
        if saved := self.data.saved_sets.get(feature_set.name):
            fitted, frame = FittedSet(feature_set.name, saved_types=saved.types), saved.frame(fold)
            if self._use.row_weight:
                # The original's rows have gaps in the user's columns.
                frame = frame.reindex(range(len(self._all_rows)))
        else:
            shared = self._shared(feature_set)
            fitted, frame = FittedSet(feature_set.name, shared.steps), shared.frame
        train, valid, test = self._positions(fold)
        if supervision is not None:
            train = train[supervision.places]
        x, x_valid, x_test = (frame.take(rows).reset_index(drop=True) for rows in (train, valid, test))
        return FoldFeatures(FittedFeatures(self.data.types, (fitted,)), x, x_valid, x_test, columns=None)

    def _with_lookups(self, fold: int, made: FoldFeatures, supervision: Supervision | None) -> FoldFeatures:
        if self._use == OriginalUse():
            return made
        train, valid, test = self._positions(fold)
        if supervision is not None:
            train = train[supervision.places]
        x, x_valid, x_test = (
            with_columns(frame, [self._original.columns(self._use, rows)])
            for frame, rows in ((made.train, train), (made.valid, valid), (made.test, test))
        )
        (fitted,) = made.fitted.sets
        fitted = replace(fitted, steps=(*fitted.steps, self._original.step(self._use)))
        return FoldFeatures(replace(made.fitted, sets=(fitted,)), x, x_valid, x_test, columns=None)

    def _supervised(self, fold: int, feature_set: FeatureSet, count: int, supervision: Supervision) -> FoldFeatures:
        """After its first `count` steps. Sets that begin with the same steps share those."""
        shared = self._shared(feature_set)
        if count == len(shared.steps):
            train, valid, test = self._positions(fold)
            x, x_valid, x_test = (
                shared.frame.take(rows).reset_index(drop=True) for rows in (train[supervision.places], valid, test)
            )
            return FoldFeatures(FittedFeatures(None, (FittedSet("", shared.steps),)), x, x_valid, x_test, None)

        def make() -> FoldFeatures:
            before = self._supervised(fold, feature_set, count - 1, supervision)
            fitted, x = feature_set.steps[count - 1].fit(before.train, supervision.labels)
            steps = FittedSet("", (*before.fitted.sets[0].steps, fitted))
            x_valid, x_test = fitted.transform(before.valid), fitted.transform(before.test)
            return FoldFeatures(FittedFeatures(None, (steps,)), x, x_valid, x_test, None)

        return self._cached((fold, feature_set.steps[:count], supervision.key), make)


def _only(features: FoldFeatures, supervision: Supervision) -> FoldFeatures:
    """With the supervised training rows alone, unless it has only those already."""
    if features.train.shape[0] == len(supervision.places):
        return features
    train = take_rows(features.train, supervision.places)
    return replace(features, train=train.reset_index(drop=True) if isinstance(train, pd.DataFrame) else train)


def _encoded(typed: FoldFeatures, model_input: ModelInput, labels: Labels | None) -> FoldFeatures:
    assert model_input.takes is not None
    encoder, matrix = fit_encoder(model_input.retyped(typed.train), model_input.takes, labels)
    fitted = replace(typed.fitted, model_input=model_input, encoder=encoder)
    test = None if typed.test is None else fitted.encode(typed.test)
    return FoldFeatures(
        fitted, model_input.wrap(matrix, encoder, typed.train), fitted.encode(typed.valid), test, typed.columns
    )
