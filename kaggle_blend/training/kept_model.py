"""From a fold's fitted models to the bytes of a kept file, and back."""

from __future__ import annotations

import dataclasses
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend import features, models, training
from kaggle_blend.codec import Attachment, CodecError, from_json, to_json
from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import is_classifier, library_of
from kaggle_blend.features.column_kinds import DateColumn, NumberColumn
from kaggle_blend.features.column_types import ColumnTypes, unique_names
from kaggle_blend.lazy import pd
from kaggle_blend.models.boosting.native import NativeBooster
from kaggle_blend.models.boosting.rounds import LIBRARIES
from kaggle_blend.models.kept import KeptClassifier, KeptRegressor
from kaggle_blend.models.learner import Learner
from kaggle_blend.models.rows import Features, take_rows
from kaggle_blend.store.kept import pack, unpack
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.fit_estimator import FoldFit
from kaggle_blend.training.fitted_model import FittedModel
from kaggle_blend.training.fold_features import FittedFeatures, FittedSet
from kaggle_blend.training.trial import RAW

TRIED_ROWS = 64
_AS_GIVEN = FittedFeatures(None, ())


@dataclass(frozen=True)
class KeptFit:
    """`model` lacks its features, which many targets may share. Each target's are at its place in `features`."""

    model: FittedModel
    features: tuple[FittedFeatures, ...]
    places: tuple[int, ...]

    def joined(self) -> FittedModel:
        pairs = zip(self.model.targets, self.places, strict=True)
        targets = tuple(replace(target, features=self.features[place]) for target, place in pairs)
        return replace(self.model, targets=targets)


@dataclass(frozen=True)
class KeptFold:
    """A fit for each seed. Unless it `is_from_files`, its rows are the `features=` that the user made."""

    fits: tuple[KeptFit, ...]
    is_from_files: bool


@cache
def kept_types() -> tuple[type, ...]:
    """What a kept file may name: the dataclasses of our own features, models and training."""
    found = []
    for package in (features, models, training):
        for listed in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = vars(import_module(listed.name)).values()
            found += [kind for kind in members if isinstance(kind, type) and kind.__module__ == listed.name]
    return tuple(filter(dataclasses.is_dataclass, found))


def pack_fold(fits: Sequence[FoldFit], data: TrainingData) -> bytes:
    """It is read back and tried now, since a fault that shows first in a rerun cannot be mended."""
    fold = KeptFold(tuple(_kept_fit(fit.model, data) for fit in fits), data.is_from_files)
    attachments: list[Attachment] = []
    try:
        packed = pack(to_json(fold, types=kept_types(), attachments=attachments), attachments)
    except CodecError as error:
        raise BlendError(f"It cannot be kept ({error}). Leave keep_models out.") from error
    for fit, kept in zip(fits, unpack_fold(packed, Path()).fits, strict=True):
        rows = [_first_rows(made.valid) for made in fit.features]
        expected = fit.model.predict_from(rows)
        tolerance = 1e-4 * np.abs(expected).max()
        if not np.allclose(kept.model.predict_from(rows), expected, rtol=0, atol=tolerance, equal_nan=True):
            raise BlendError("It cannot be kept, since its library's file predicts otherwise. Leave keep_models out.")
    return packed


def unpack_fold(packed: bytes, path: Path) -> KeptFold:
    fields, attachments = unpack(packed, path)
    try:
        return from_json(fields, KeptFold, types=kept_types(), attachments=attachments)
    except CodecError as error:
        raise BlendError(f"{path} cannot be read ({error}). Use the version of kaggle_blend that made it.") from error


def _first_rows(x: Features) -> Features:
    return take_rows(x, np.arange(min(TRIED_ROWS, x.shape[0])))


def _kept_fit(model: FittedModel, data: TrainingData) -> KeptFit:
    distinct = {id(target.features): target.features for target in model.targets}
    keys = list(distinct)
    targets = [replace(one, features=_AS_GIVEN, predictor=_kept(one.predictor)) for one in model.targets]
    return KeptFit(
        replace(model, targets=tuple(targets)),
        tuple(_for_raw_rows(fitted, data) for fitted in distinct.values()),
        tuple(keys.index(id(target.features)) for target in model.targets),
    )


def _for_raw_rows(fitted: FittedFeatures, data: TrainingData) -> FittedFeatures:
    """Ready for raw rows. A booster that took plain numbers as they were given must find them among others."""
    if fitted.types is not None:
        dates = {column.name: column for column in data.written_dates}
        columns = [dates.get(one.name, one) if isinstance(one, DateColumn) else one for one in fitted.types.columns]
        return replace(fitted, types=replace(fitted.types, columns=columns))
    if not isinstance(data.x, pd.DataFrame):
        return fitted
    types = ColumnTypes([NumberColumn(name, "a number", is_plain=True) for name in unique_names(data.x.columns)])
    return FittedFeatures(types, (FittedSet(RAW.name),))


def _kept(part: Any) -> Any:
    """A predictor or a part of one, with each estimator in its kept form."""
    if isinstance(part, Learner):
        return part.kept()
    if library_of(part) in LIBRARIES:
        if is_classifier(part):
            return KeptClassifier(NativeBooster.of(part, classify=True))
        return KeptRegressor(NativeBooster.of(part, classify=False))
    if isinstance(part, tuple):
        return tuple(map(_kept, part))
    if dataclasses.is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: _kept(getattr(part, field.name)) for field in dataclasses.fields(part)})
    return part
