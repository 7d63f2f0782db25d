"""How a user's estimator gets its columns: as they were given if it can take them, and else encoded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.estimators import library_of
from kaggle_blend.features.cells import Cells
from kaggle_blend.features.column_kinds import ListColumn, NumberColumn, UnusedColumn
from kaggle_blend.features.column_types import ColumnTypes, unique_names
from kaggle_blend.features.encoding import Encoder, Matrix, Takes
from kaggle_blend.lazy import pd
from kaggle_blend.models.column_settings import (
    LIBRARIES,
    category_settings,
    mend_categories,
    mend_constraints,
    named_categories,
    named_columns,
    set_list,
    settings_of,
)

_BOOSTERS = ("lightgbm", "xgboost", "catboost")
# The ends of the names of scikit-learn's steps that pick or encode columns themselves.
_COLUMN_HANDLERS = ("ColumnTransformer", "FunctionTransformer", "FeatureUnion", "Encoder", "Vectorizer", "Hasher")
# Parts of the names of its wrappers that hand their input on untouched.
_PLAIN_WRAPPERS = ("Pipeline", "Search", "Calibrated", "TransformedTarget", "Voting", "Stacking", "Threshold", "VsRest")
# Estimators inside a wrapper that never see the features.
_OTHER_INPUT = ("final_estimator", "transformer")
_REFUSED_IN_NAMES = re.compile(r'[",:\[\]{}<\s]')


@dataclass(frozen=True)
class Levels:
    """A column of numbers or text that is to be a category."""

    name: str
    values: tuple[float, ...] | tuple[str, ...]


@dataclass(frozen=True)
class ModelInput:
    """With no `takes`, the estimator gets the columns as they were given.

    With `as_frame`, it gets the matrix with its columns' names. `as_float64` is for linear algebra on unscaled columns.
    `texts` and `embeddings` are left for CatBoost to encode. Each embedding is the typed columns of one list.
    """

    takes: Takes | None
    as_frame: bool = False
    as_float64: bool = False
    as_categories: tuple[Levels, ...] = ()
    texts: tuple[str, ...] = ()
    embeddings: tuple[tuple[str, ...], ...] = ()

    def retyped(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The typed frame as the encoder should see it."""
        frame = frame.copy(deep=False)
        for levels in self.as_categories:
            known = pd.Index(levels.values)
            frame[levels.name] = pd.Categorical.from_codes(known.get_indexer(frame[levels.name]), known)
        for name in (*self.texts, *(name for names in self.embeddings for name in names)):
            frame[name] = np.float32(0)
        return frame

    def encode(self, frame: pd.DataFrame, encoder: Encoder) -> Matrix | pd.DataFrame:
        return self.wrap(encoder.transform(self.retyped(frame)), encoder, frame)

    def wrap(self, matrix: Matrix, encoder: Encoder, frame: pd.DataFrame) -> Matrix | pd.DataFrame:
        """`matrix` as the estimator needs it. `frame` is the same rows, typed but not retyped."""
        if self.as_float64:
            matrix = matrix.astype(np.float64)
        if not self.as_frame:
            return matrix
        inputs = list(frame)
        names = [*inputs, *encoder.names[len(inputs) :]]
        if self.takes == "categories":
            names = [_REFUSED_IN_NAMES.sub("_", name) for name in names]
        columns: list[Any] = list(matrix.T)
        for place, count in encoder.code_counts.items():
            columns[place] = pd.Categorical.from_codes(columns[place].astype(np.int32), pd.RangeIndex(count))
        for name in self.texts:
            cells = Cells.of(frame[name])
            columns[inputs.index(name)] = cells.spread(cells.text.to_numpy(zero_copy_only=False), "")
        for parts in self.embeddings:
            columns[inputs.index(parts[0])] = list(np.nan_to_num(frame[list(parts)].to_numpy(np.float32)))
        return pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)), copy=False)

    def configure(self, estimator: Any, encoder: Encoder) -> None:
        """Mend its settings, in place and only once, for the encoded columns."""
        names = list(dict.fromkeys(encoder.sources))
        left = {"text_features": self.texts, "embedding_features": [parts[0] for parts in self.embeddings]}
        for part in _fitted_to_the_columns(estimator):
            if library_of(part) not in LIBRARIES:
                continue
            mend_categories(part, encoder)
            mend_constraints(part, encoder)
            for key, columns in left.items():
                if library_of(part) == "catboost":
                    set_list(part, key, [names.index(name) for name in columns])


def input_for(estimator: Any, given: Any, types: ColumnTypes | None, frame: pd.DataFrame | None) -> ModelInput:
    """`given` is train's features. `frame` is every row typed, test's too, with the columns of any feature sets."""
    if types is None or frame is None or given.ndim != 2:
        return ModelInput(None)
    receivers = list(_receivers(estimator))
    if any(receiver.handles_columns for receiver in receivers):
        return ModelInput(None)
    names, parts = list(frame), [receiver.estimator for receiver in receivers]
    libraries = {library_of(part) for part in parts}
    takes_gaps = all(receiver.takes_gaps for receiver in receivers)
    is_array = not isinstance(given, pd.DataFrame) and types.names == names
    lists_columns = any(_lists_columns(part, is_array) for part in parts)
    if is_array and not lists_columns and (given.dtype.kind != "f" or not libraries <= {"sklearn", "xgboost"}):
        return ModelInput(None)
    given = pd.DataFrame(given, copy=False)
    is_plain = _is_plain(given, types, frame, takes_gaps)
    has_bad_names = libraries & {"lightgbm", "xgboost"} and (
        not given.columns.is_unique or any(_REFUSED_IN_NAMES.search(name.replace(" ", "")) for name in names)
    )
    if is_plain and not lists_columns and not has_bad_names and (is_array or not _misleads(types, takes_gaps)):
        return ModelInput(None)
    categories = dict.fromkeys(name for part in parts for name in named_categories(part, names))
    levels = tuple(_levels(name, frame[name]) for name in categories if _can_become_category(frame[name]))
    if not all(receiver.takes_categories(frame, levels) for receiver in receivers):
        # A class of the user's may pick plain numbers by name.
        as_frame = is_plain and not is_array and not libraries & set(_BOOSTERS)
        return ModelInput("gaps" if takes_gaps else "filled", as_frame, as_float64=not takes_gaps, as_categories=levels)
    if libraries != {"catboost"}:
        return ModelInput("categories", as_frame=True, as_categories=levels)
    texts = dict.fromkeys(name for part in parts for name in named_columns(part, "text_features", names))
    vectors = {name for part in parts for name in named_columns(part, "embedding_features", names)}
    embeddings = tuple(
        (column.name, *types.further_names[column.name][: column.width - 1])
        for column in types.columns
        if column.name in vectors and isinstance(column, ListColumn)
    )
    filled = tuple(name for name in texts if frame[name].notna().any())
    return ModelInput("categories", as_frame=True, as_categories=levels, texts=filled, embeddings=embeddings)


@dataclass(frozen=True)
class _Receiver:
    """An estimator or a step that is the first to work on the features, unless a wrapper changes them on the way."""

    estimator: Any
    is_step: bool
    gets_them_untouched: bool

    @property
    def handles_columns(self) -> bool:
        library = library_of(self.estimator)
        if self.is_step:
            return library != "sklearn" or type(self.estimator).__name__.endswith(_COLUMN_HANDLERS)
        return library not in LIBRARIES and bool(category_settings(self.estimator))

    @property
    def takes_gaps(self) -> bool:
        from sklearn.utils import get_tags

        library = library_of(self.estimator)
        if not self.gets_them_untouched:
            return False
        if self.is_step:
            return type(self.estimator).__name__.endswith("Imputer")
        return library in _BOOSTERS or (library == "sklearn" and get_tags(self.estimator).input_tags.allow_nan)

    def takes_categories(self, frame: pd.DataFrame, levels: tuple[Levels, ...]) -> bool:
        library, settings = library_of(self.estimator), settings_of(self.estimator)
        if not self.gets_them_untouched or self.is_step:
            return False
        if library == "sklearn" and _lists_columns(self.estimator):
            counts = [column.nunique() for _, column in frame.items() if column.dtype.kind == "O"]
            return max([0, *counts, *(len(column.values) for column in levels)]) < settings.get("max_bins", 0)
        return library == "lightgbm" or bool(settings.get("enable_categorical")) or _lists_columns(self.estimator)


def _receivers(estimator: Any, is_step: bool = False, is_untouched: bool = True) -> Iterator[_Receiver]:
    if hasattr(estimator, "steps"):
        steps = _steps(estimator)
        # A sampler is no step: it has no say in the columns.
        first = next((step for step in steps if not hasattr(step, "fit_resample")), steps[-1])
        yield from _receivers(first, is_step or first is not steps[-1], is_untouched and first is steps[0])
    elif not is_step and (inner := _wrapped(estimator)):
        is_plain = library_of(estimator) == "sklearn" and any(
            end in type(estimator).__name__ for end in _PLAIN_WRAPPERS
        )
        is_untouched = is_untouched and is_plain and not settings_of(estimator).get("passthrough")
        for part in inner:
            yield from _receivers(part, False, is_untouched)
    else:
        yield _Receiver(estimator, is_step, is_untouched)


def _fitted_to_the_columns(estimator: Any) -> Iterator[Any]:
    """The estimators in it that get a column for each of the features, even if scaled or filled."""
    from sklearn.base import OneToOneFeatureMixin

    if hasattr(estimator, "steps"):
        for step in _steps(estimator):
            yield from _fitted_to_the_columns(step)
            is_imputer = type(step).__name__.endswith("Imputer") and not getattr(step, "add_indicator", False)
            if not (isinstance(step, OneToOneFeatureMixin) or is_imputer or hasattr(step, "fit_resample")):
                return
    elif inner := _wrapped(estimator):
        # One object may be in it twice, and must be mended once.
        yield from {id(found): found for part in inner for found in _fitted_to_the_columns(part)}.values()
    else:
        yield estimator


def _steps(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step is not None and not isinstance(step, str)]


def _wrapped(estimator: Any) -> list[Any]:
    """The models that a wrapper fits to its features."""
    found = []
    for key, value in settings_of(estimator).items():
        members = value if isinstance(value, list | tuple) else [value]
        for member in members:
            if isinstance(member, tuple) and member:
                model = member[-1]
            else:
                model = member
            is_model = hasattr(type(model), "predict") or hasattr(type(model), "predict_proba")
            if is_model and key not in _OTHER_INPUT:
                found.append(model)
    return found


def _lists_columns(estimator: Any, is_array: bool = False) -> bool:
    """Whether it names columns as categories or text. All but CatBoost find those in an array themselves."""
    if library_of(estimator) == "catboost":
        return bool(settings_of(estimator).keys() & {"cat_features", "text_features", "embedding_features"})
    return not is_array and bool(category_settings(estimator))


def _is_plain(given: pd.DataFrame, types: ColumnTypes, frame: pd.DataFrame, takes_gaps: bool) -> bool:
    """Whether all are finite numbers, or gaps that it takes and that train has too."""
    if any(dtype.kind not in "biuf" for dtype in given.dtypes):
        return False
    for column, (_, train) in zip(types.columns, given.items(), strict=True):
        if isinstance(column, NumberColumn | UnusedColumn) and not column.is_plain:
            return False
        has_gaps = train.isna().any()
        if has_gaps and not takes_gaps:
            return False
        is_number = isinstance(column, NumberColumn) and not column.stand_ins and column.name in frame
        if is_number and not has_gaps and frame[column.name].isna().any():
            return False
    # A feature set may yet add columns with gaps, in the fold.
    return all(takes_gaps and frame[name].dtype.kind == "f" for name in frame.columns.difference(types.names))


def _misleads(types: ColumnTypes, takes_gaps: bool) -> bool:
    """Whether some plain numbers are not what they seem. Trees, which take gaps, lose nothing by a -999."""
    for column in types.columns:
        if isinstance(column, NumberColumn):
            if column.stand_ins and not takes_gaps:
                return True
        elif not (isinstance(column, UnusedColumn) and column.is_constant):
            return True
    return False


def _can_become_category(column: pd.Series) -> bool:
    """A date is of more use in parts."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.dtype.ordered)
    return column.dtype.kind != "M" and bool(column.notna().any())


def _levels(name: str, column: pd.Series) -> Levels:
    return Levels(name, tuple(sorted(column.dropna().unique().tolist())))
