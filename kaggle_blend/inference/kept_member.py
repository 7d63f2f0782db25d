"""One of a blend's models, as its kept fits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.inference.odd_columns import Column
from kaggle_blend.inference.shared_features import SharedFeatures
from kaggle_blend.lazy import pd
from kaggle_blend.models.rows import Features
from kaggle_blend.store.kept import KEPT_FILES
from kaggle_blend.store.models import ModelStore, StoredModel
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.training.fitted_model import FittedModel
from kaggle_blend.training.fold_features import FittedFeatures
from kaggle_blend.training.kept_model import unpack_fold


@dataclass(frozen=True)
class _GivenSet:
    """Stands for a saved set's types, and reads the frame that was given for it in place of the raw rows."""

    types: ColumnTypes
    name: str
    given: Mapping[str, Features]

    def conform(self, rows: pd.DataFrame, who: str) -> pd.DataFrame:
        return self.types.conform(self.given.get(self.name, rows), f"the new rows' feature set {self.name!r}")


class KeptMember:
    """`saved_sets` has the columns of each user's set that it reads, and `columns` its numbers and categories."""

    def __init__(self, store: ModelStore, model: StoredModel, shared: SharedFeatures) -> None:
        self.name = model.name
        self.saved_sets: dict[str, list[str]] = {}
        self.columns: dict[str, Column] = {}
        self._given: dict[str, Features] = {}
        self._folds: list[list[FittedModel]] = []
        folder = store.kept(model.name)
        for digest in model.info[KEPT_FILES]:
            fold = unpack_fold(folder.read(digest), folder.path(digest))
            self.is_from_files, self._takes_frame = fold.is_from_files, fold.fits[0].features[0].types is not None
            fits = [replace(fit, features=tuple(self._ready(one, shared) for one in fit.features)) for fit in fold.fits]
            self._folds.append([fit.joined() for fit in fits])

    def _ready(self, fitted: FittedFeatures, shared: SharedFeatures) -> FittedFeatures:
        if fitted.types is not None:
            self.columns |= {one.name: one for one in fitted.types.columns if isinstance(one, Column)}
        sets = []
        for one in fitted.sets:
            if one.saved_types is not None:
                self.saved_sets[one.name] = [part.name for part in one.saved_types.columns if part.kind != "unused"]
                one = replace(one, saved_types=_GivenSet(one.saved_types, one.name, self._given))  # type: ignore[arg-type]
            sets.append(one)
        return shared.share(replace(fitted, sets=tuple(sets)))

    def predict(self, rows: pd.DataFrame, given: Mapping[str, Features], prediction: PredictionType) -> np.ndarray:
        """`given` has the user's features for the same rows, by the name of their set or their model."""
        if not self.is_from_files:
            if self._takes_frame:
                rows = pd.DataFrame(given[self.name])
            else:
                rows = given[self.name]
        self._given.update({name: pd.DataFrame(given[name]) for name in self.saved_sets if name in given})
        try:
            return _mean([_mean([fit.predict(rows) for fit in fits], prediction) for fits in self._folds], prediction)
        except BlendError as error:
            raise BlendError(f"{self.name!r} cannot predict. {error}") from error
        finally:
            self._given.clear()


def _mean(values: list[np.ndarray], prediction: PredictionType) -> np.ndarray:
    if len(values) == 1:
        return values[0]
    return prediction.average(values)
