"""Letting the user's estimator take a raw frame."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.estimators import is_classifier, library_of
from kaggle_blend.features.old_column_types import Column, as_category, as_number, expanded, kind_of
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.lazy import pd

# First steps that pick or encode columns themselves.
_OWN_ENCODING = ("ColumnTransformer", "FunctionTransformer", "FeatureUnion", "Encoder", "Vectorizer")
_CATBOOST_LISTS = {"cat_features": "category", "text_features": "text", "embedding_features": "embedding"}


class NativeCategories(TransformerMixin, BaseEstimator):
    """For LightGBM: pandas categories that agree between the parts, dates in parts, and names that it accepts."""

    def fit(self, x: pd.DataFrame, y: Any = None) -> NativeCategories:
        kinds = [kind_of(column) for _, column in x.items()]
        self.kinds_ = [how if how.kind in ("date", "number") else Column("category") for how in kinds]
        # Settings such as monotone_constraints may name columns.
        keeps_names = x.columns.is_unique and all(re.fullmatch(r"\w+", str(name), re.ASCII) for name in x)
        self.names_ = [str(name) if keeps_names else f"c{place}" for place, name in enumerate(x)]
        pairs = zip(x.items(), self.kinds_, strict=True)
        self.levels_ = [
            pd.Index(as_category(c).unique()).sort_values() if how.kind == "category" else None for (_, c), how in pairs
        ]
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for (_, column), name, how, levels in zip(x.items(), self.names_, self.kinds_, self.levels_, strict=True):
            for suffix, _, values in expanded(column, how):
                known = values if levels is None else pd.Categorical.from_codes(levels.get_indexer(values), levels)
                columns[f"{name}.{suffix}" if suffix else name] = known
        return pd.DataFrame(columns)


class CatBoostColumns(TransformerMixin, BaseEstimator):
    """Each column in its place and under its name, with a `kinds` entry. CatBoost refuses gaps in categories."""

    def __init__(self, kinds: Sequence[str]) -> None:
        self.kinds = kinds

    def fit(self, x: Any, y: Any = None) -> CatBoostColumns:
        self.names_ = pd.DataFrame(x).columns
        return self

    def transform(self, x: Any) -> pd.DataFrame:
        columns = {}
        for name, (_, column), kind in zip(self.names_, pd.DataFrame(x).items(), self.kinds, strict=True):
            if kind == "embedding":
                columns[name] = column.to_numpy()
            elif kind == "number":
                columns[name] = as_number(column)
            elif kind == "category":
                columns[name] = as_category(column).to_numpy()
            else:
                columns[name] = np.asarray(next(expanded(column, Column("date" if kind == "date" else "text")))[2])
        return pd.DataFrame(columns)


def _with_categories(estimator: Any, catboost: Any, x: pd.DataFrame) -> Pipeline:
    """Text columns that the user did not list are categories too."""
    settings = catboost.get_params()
    found = (kind_of(column).kind for _, column in x.items())
    kinds: list[str] = [kind if kind in ("number", "date") else "category" for kind in found]
    for key, kind in _CATBOOST_LISTS.items():
        for column in () if settings.get(key) is None else settings[key]:
            if column not in (x.columns if isinstance(column, str) else range(len(kinds))):
                raise BlendError(f"{key} names {column!r}, which is not among the features ({format_list(x)}).")
            kinds[list(x).index(column) if isinstance(column, str) else column] = kind
    catboost.set_params(cat_features=[place for place, kind in enumerate(kinds) if kind == "category"])
    return Pipeline([("encode", CatBoostColumns(kinds)), ("model", estimator)])


def adapted(estimator: Any, parts: Sequence[Any]) -> Any:
    """The estimator itself if it can take all the `parts`, or else behind an encoder. The first part is fitted to."""
    is_frame = isinstance(parts[0], pd.DataFrame)
    if not is_frame and not (isinstance(parts[0], np.ndarray) and parts[0].ndim == 2):
        return estimator
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    library = library_of(first)
    settings = first.get_params() if hasattr(first, "get_params") else {}
    is_step = first is not estimator and hasattr(first, "transform")
    if is_step and (library != "sklearn" or type(first).__name__.endswith(_OWN_ENCODING)):
        return estimator
    if library == "catboost" and any(settings.get(key) is not None for key in _CATBOOST_LISTS):
        return _with_categories(estimator, first, pd.DataFrame(parts[0]))
    if settings.get("cat_features") is not None or any(
        isinstance(value, TabularPreprocessor) for value in settings.values()
    ):
        return estimator
    if not is_frame and (parts[0].dtype.kind != "f" or library not in ("sklearn", "xgboost")):
        return estimator
    if is_frame and (library == "lightgbm" or settings.get("enable_categorical")):
        return Pipeline([("encode", NativeCategories()), ("model", estimator)])
    takes_gaps = library in ("xgboost", "catboost") or (
        library == "sklearn" and not is_step and get_tags(first).input_tags.allow_nan
    )
    takes_gaps = takes_gaps or type(first).__name__.endswith("Imputer")
    if all(_is_plain(pd.DataFrame(part, copy=False), takes_gaps) for part in parts):
        renames = is_frame and library == "xgboost"
        return Pipeline([("encode", NativeCategories()), ("model", estimator)]) if renames else estimator
    return Pipeline(
        [
            ("encode", TabularPreprocessor("gaps" if takes_gaps else "filled", is_classifier(estimator))),
            ("model", estimator),
        ]
    )


def _is_plain(x: pd.DataFrame, takes_gaps: bool) -> bool:
    """Whether it holds only finite numbers, and gaps if those are taken."""
    if not all(dtype.kind in "biuf" for dtype in x.dtypes):
        return False
    columns = (column.to_numpy(float, na_value=np.nan) for _, column in x.items())
    return not any((np.isinf(values) if takes_gaps else ~np.isfinite(values)).any() for values in columns)
