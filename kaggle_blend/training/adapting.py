"""Letting the user's estimator take a raw frame."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kaggle_blend.blending.estimators import is_classifier
from kaggle_blend.training.columns import Column, as_category, expanded, kind_of
from kaggle_blend.training.prepare import Prepare

# First steps that pick or encode columns themselves.
_OWN_ENCODING = ("ColumnTransformer", "FunctionTransformer", "FeatureUnion", "Encoder", "Vectorizer")


class NativeCategories(TransformerMixin, BaseEstimator):
    """For LightGBM: pandas categories that agree between the parts, dates in parts, and names that it accepts."""

    def fit(self, x: pd.DataFrame, y: Any = None) -> "NativeCategories":
        self.kinds_ = [
            Column("date") if kind_of(c).kind == "date" else Column("category" if c.dtype.kind == "O" else "number")
            for _, c in x.items()
        ]
        pairs = zip(x.items(), self.kinds_, strict=True)
        self.levels_ = [
            pd.Index(as_category(c).unique()).sort_values() if how.kind == "category" else None for (_, c), how in pairs
        ]
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for place, ((_, column), how, levels) in enumerate(zip(x.items(), self.kinds_, self.levels_, strict=True)):
            for suffix, _, values in expanded(column, how):
                known = values if levels is None else pd.Categorical.from_codes(levels.get_indexer(values), levels)
                columns[f"c{place}{suffix}"] = known
        return pd.DataFrame(columns)


def adapted(estimator: Any, x: Any) -> Any:
    """The estimator itself if it can take `x`, or else behind an encoder."""
    if not isinstance(x, pd.DataFrame):
        return estimator
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    library = type(first).__module__.partition(".")[0]
    settings = first.get_params() if hasattr(first, "get_params") else {}
    is_step = first is not estimator and hasattr(first, "transform")
    if is_step and (library != "sklearn" or type(first).__name__.endswith(_OWN_ENCODING)):
        return estimator
    if settings.get("cat_features") is not None or any(isinstance(value, Prepare) for value in settings.values()):
        return estimator
    if library == "lightgbm" or settings.get("enable_categorical"):
        return Pipeline([("encode", NativeCategories()), ("model", estimator)])
    takes_gaps = library in ("xgboost", "catboost") or (
        library == "sklearn" and not is_step and get_tags(first).input_tags.allow_nan
    )
    takes_gaps = takes_gaps or type(first).__name__.endswith("Imputer")
    if all(kind.kind in "biuf" for kind in x.dtypes) and (takes_gaps or not x.isna().any(axis=None)):
        return estimator if library != "xgboost" else Pipeline([("encode", NativeCategories()), ("model", estimator)])
    return Pipeline(
        [("encode", Prepare("gaps" if takes_gaps else "filled", is_classifier(estimator))), ("model", estimator)]
    )
