"""Settings that go by column, by its name or its place, carried over to the columns that the encoder made."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.estimators import library_of
from kaggle_blend.features.encoding import Encoder

_CATEGORY_LISTS = (
    "cat_features",
    "categorical_features",
    "categorical_feature",
    "cat_feature",
    "categorical_column",
    "cat_column",
)
_MONOTONE = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
# Settings with a value for each column, and that of a column that is not named.
_USUAL_VALUES: dict[str, float] = {
    **dict.fromkeys(_MONOTONE, 0),
    **dict.fromkeys(("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"), 1.0),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0.0),
    **dict.fromkeys(("first_feature_use_penalties", "per_object_feature_penalties"), 0.0),
    "max_bin_by_feature": 255,
}
_GROUPS = ("interaction_constraints", "interaction_cst")
LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")


def settings_of(estimator: Any) -> dict[str, Any]:
    """Those that are set."""
    if not hasattr(estimator, "get_params"):
        return {}
    return {key: value for key, value in estimator.get_params(deep=False).items() if value is not None}


def named_columns(estimator: Any, key: str, names: Sequence[str]) -> list[str]:
    """The columns that a setting lists."""
    return [names[place] for place in _places(key, settings_of(estimator).get(key, ()), names)]


def category_settings(estimator: Any) -> list[str]:
    """The settings in which it lists its categories."""
    settings = settings_of(estimator)
    keys = [key for key in (*_CATEGORY_LISTS, "feature_types") if key in settings]
    return [key for key in keys if not (isinstance(settings[key], str) and settings[key] in ("auto", "from_dtype"))]


def named_categories(estimator: Any, names: Sequence[str]) -> list[str]:
    return [name for key in category_settings(estimator) for name in named_columns(estimator, key, names)]


def configure_built_in(booster: Any, encoder: Encoder) -> None:
    mend_constraints(booster, encoder)
    mend_categories(booster, encoder)


def mend_categories(estimator: Any, encoder: Encoder) -> None:
    """Its categories become those that the encoder left as codes."""
    library, places = library_of(estimator), encoder.categorical
    if library == "catboost":
        set_list(estimator, "cat_features", places)
        return
    for key in category_settings(estimator):
        if key == "feature_types":
            # The frame's types say it.
            estimator.set_params(feature_types=None, enable_categorical=True)
        else:
            set_list(estimator, key, places)


def mend_constraints(estimator: Any, encoder: Encoder) -> None:
    """A further column, such as a date's month, takes its source's weight and groups, but is not held monotone."""
    settings = settings_of(estimator)
    if not settings.keys() & {*_USUAL_VALUES, *_GROUPS, "ignored_features"}:
        return
    names = list(dict.fromkeys(encoder.sources))
    origins = _origins(encoder.sources, names)
    for key, setting in settings.items():
        if key in _USUAL_VALUES:
            given, usual = _values(key, setting, names), _USUAL_VALUES[key]
            if key in _MONOTONE:
                sources = range(len(origins))
            else:
                sources = origins.tolist()
            set_list(estimator, key, [type(usual)(given.get(source, usual)) for source in sources])
        elif key == "ignored_features":
            set_list(estimator, key, np.flatnonzero(np.isin(origins, _places(key, setting, names))).tolist())
        elif key in _GROUPS and (groups := _groups(setting)):
            mended = [np.flatnonzero(np.isin(origins, _places(key, group, names))).tolist() for group in groups]
            # In a list, XGBoost takes only names.
            estimator.set_params(**{key: json.dumps(mended) if library_of(estimator) == "xgboost" else mended})


def set_list(estimator: Any, key: str, values: Sequence[float]) -> None:
    if not values and library_of(estimator) == "catboost":
        # It has no way to unset one, and cannot be cloned with None.
        estimator._init_params.pop(key, None)
    else:
        estimator.set_params(**{key: _as_taken(library_of(estimator), key, values)})


def _as_taken(library: str, key: str, values: Sequence[float]) -> object:
    """XGBoost wants tuples, and with a list CatBoost cannot be cloned."""
    if not values:
        return None
    if library == "catboost" and key in _USUAL_VALUES:
        return f"({','.join(map(str, values))})"
    if library in ("xgboost", "catboost"):
        return tuple(values)
    return list(values)


def _origins(sources: list[str], names: list[str]) -> np.ndarray:
    """For each encoded column, the place of the input that it came from. `cabin[0]` came from `cabin`."""
    places = {name: place for place, name in enumerate(names)}
    return np.array([places.get(re.sub(r"\[\w+\]$", "", source), places[source]) for source in sources])


def _items(text: str) -> list[str]:
    items = (item.strip(" '\"") for item in text.removeprefix("name:").strip("()[] ").split(","))
    return [item for item in items if item]


def _places(key: str, columns: Iterable[Any], names: Sequence[str]) -> list[int]:
    if isinstance(columns, str):
        columns = _items(columns)
    columns = list(columns)
    if key == "feature_types":
        columns = [kind == "c" for kind in columns]
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        columns = np.flatnonzero(columns).tolist()
    return [_place(key, column, names) for column in columns]


def _place(key: str, column: object, names: Sequence[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if str(column).isdigit() and int(str(column)) < len(names):
        return int(str(column))
    raise BlendError(f"{key} names {column!r}, which is not among the features ({format_list(names)}).")


def _values(key: str, setting: Any, names: Sequence[str]) -> dict[int, float]:
    """By place, from a list, a mapping, or either written as text."""
    if isinstance(setting, str) and ":" in setting:
        setting = dict(item.rsplit(":", 1) for item in _items(setting))
    if isinstance(setting, Mapping):
        return {_place(key, column, names): float(value) for column, value in setting.items()}
    if isinstance(setting, str):
        values = _items(setting)
    else:
        values = list(setting)
    if len(values) > len(names):
        raise BlendError(f"{key} has {len(values)} values for the features {format_list(names)}. Give one for each.")
    return dict(enumerate(map(float, values)))


def _groups(setting: Any) -> list[Any]:
    """Nothing for a word such as `pairwise`."""
    if isinstance(setting, str):
        return re.findall(r"\[([^\[\]]*)\]", setting)
    return list(setting)
