"""The ways in which a table's columns hold models. A new way is one function, and one row of `LAYOUTS`."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.importers.class_columns import r_class_columns
from kaggle_blend.importers.name_patterns import without_roles
from kaggle_blend.importers.split import Split
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.tasks.column_names import column_groups, distribution_groups
from kaggle_blend.tasks.prediction_types import ROW_SUM_ROUNDING
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import as_columns

_OF_ONE_FOLD = re.compile(r".*(fold|^f)_?\d+.*", re.IGNORECASE)
_NO_NAME = re.compile(r"y|target|label|class|value|score|0|", re.IGNORECASE)

# Each model's `(rows, columns)`, under what tells it from the table's others.
Models = dict[str, np.ndarray]


@dataclass(frozen=True)
class PredictionColumns:
    """`classes` and `is_chosen` say whether the user named the classes or the columns. `coded` hold class codes."""

    who: str
    values: Mapping[str, np.ndarray]
    split: Split
    manifest: Manifest
    classes: Sequence[Any] | None
    is_chosen: bool
    coded: Collection[str]

    @property
    def task(self) -> Task:
        return self.manifest.task

    @property
    def names(self) -> list[str]:
        return list(self.values)

    def stacked(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.values[name] for name in names]).T

    def only(self, names: Sequence[str]) -> "PredictionColumns":
        return replace(self, values={name: self.values[name] for name in names})

    def models(self, groups: Mapping[str, Sequence[str]]) -> Models:
        return {self.key(key): as_columns(self.who, self.stacked(names), self.task) for key, names in groups.items()}

    def key(self, name: str) -> str:
        """What is left of a column's name without the words that any model's column might have."""
        key = without_roles(re.sub(rf"(?i)(?<![a-z]){re.escape(self.task.targets[0])}(?![a-z])", "", name))
        if _NO_NAME.fullmatch(key):
            return ""
        return key


def adds_to_one(array: np.ndarray, task: Task) -> bool:
    if array.shape[1] != len(task.classes) or array.dtype.kind not in "fiub":
        return False
    return not (np.abs(array.sum(axis=1) - 1) > ROW_SUM_ROUNDING).any()


def _classes_named_by_user(columns: PredictionColumns) -> Models | None:
    if columns.classes is None:
        return None
    return {"": as_columns(columns.who, columns.stacked(columns.names), columns.task, columns.classes)}


def _named_as_in_sample(columns: PredictionColumns) -> Models | None:
    """The sample may have names of its own for the targets, the quantiles or the spread."""
    wanted, task = columns.manifest.submission_format.columns, columns.task
    if task.prediction.has_class_columns or not 1 < len(wanted) == len(columns.values) == task.width:
        return None
    if set(wanted) == set(columns.values):
        return columns.models({"": wanted})
    return None


def _quantiles_or_spread(columns: PredictionColumns) -> Models | None:
    """Such as `q10`, `q50`, `q90`; `mean`, `std`; or several models' sets of them."""
    groups = distribution_groups(columns.who, columns.task, columns.names)
    if groups:
        return columns.models(groups)
    return None


def _named_for_classes_or_targets(columns: PredictionColumns) -> Models | None:
    """Such as `prob_A`, `prob_B`, for one model or several."""
    task, names = columns.task, columns.names
    groups = column_groups(task, names)
    if task.width == 1 or sum(map(len, groups.values())) > len(names):
        # `model_0` and `model_1` may be two classes or two models.
        groups = {key: group for key, group in groups.items() if adds_to_one(columns.stacked(group), task)}
    if task.target.is_ordered:
        # Numbered models rise together, where the lowest and the highest class are opposed.
        groups = {key: group for key, group in groups.items() if not _rise_together(columns.stacked(group))}
    if groups:
        return _with_other_models(columns, groups)
    return None


def _rise_together(values: np.ndarray) -> bool:
    ends = pd.DataFrame(values[:, [0, -1]])
    return len(values) > 20 and values.shape[1] > 1 and bool(ends.corr().iloc[0, 1] > 0.5)


def _named_by_r(columns: PredictionColumns) -> Models | None:
    names = r_class_columns(columns.names, columns.task)
    is_by_class = bool(names) and adds_to_one(columns.stacked(names), columns.task)
    if is_by_class:
        return _with_other_models(columns, {"": names})
    return None


def _with_other_models(columns: PredictionColumns, groups: Mapping[str, Sequence[str]]) -> Models:
    """Where a model needs only one column, those that are left may be more models."""
    models, grouped = columns.models(groups), {name for names in groups.values() for name in names}
    rest = [name for name in columns.names if name not in grouped]
    if columns.task.width == 1:
        return _single_columns(columns.only(rest), models)
    return models


def _chosen_in_order(columns: PredictionColumns) -> Models | None:
    is_whole = len(columns.values) == columns.task.width > 1 and not columns.task.prediction.has_class_columns
    if columns.is_chosen and is_whole:
        return columns.models({"": columns.names})
    return None


def _unnamed(columns: PredictionColumns) -> None:
    """Columns whose order would be a guess are refused."""
    task, names = columns.task, columns.names
    prediction, found = task.prediction, f"{columns.who} has the columns {format_list(names)}"
    if task.width > 1 and not prediction.has_class_columns:
        raise InputError(
            "ambiguous",
            f"{found}, which do not name {format_list(prediction.column_names)}. "
            "Rename them, or give them in that order as an array or with column= (--column).",
        )
    are_classes = len(names) == len(task.classes) and adds_to_one(columns.stacked(names), task)
    if are_classes or (prediction.has_class_columns and not task.target.is_ordered and len(names) > 1):
        raise InputError(
            "ambiguous",
            f"{found}, which do not name {format_list(task.classes)}. "
            "Say each column's class with --classes (in Python, classes=).",
        )


def _a_column_a_fold(columns: PredictionColumns) -> Models | None:
    names = columns.names
    if not columns.split.is_test or len(names) < 2 or not all(map(_OF_ONE_FOLD.fullmatch, names)):
        return None
    return {"": columns.split.prediction.average(columns.stacked(names).T)[:, None]}


def _a_column_a_model(columns: PredictionColumns) -> Models:
    return _single_columns(columns, {})


def _single_columns(columns: PredictionColumns, found: Models) -> Models:
    has_classes, models = bool(columns.task.classes), dict(found)
    soft = [name for name, values in columns.values.items() if not has_classes or np.nansum(values % 1)]
    # Beside probabilities, a column of decisions made from them is no second model.
    names = [name for name in columns.names if name in soft or not (soft or found) or columns.key(name)]
    # Alone, `0` is pandas' name for a column that has none. Beside others it is a model's number.
    keys = [name if name == "0" and len(names) > 1 else columns.key(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        models[key if keys.count(key) == 1 and key not in models else name] = _single_column(columns, name)
    return models


def _single_column(columns: PredictionColumns, name: str) -> np.ndarray:
    task, values, written = columns.task, columns.values[name], columns.manifest.submission_format.codes
    if written and columns.split.is_test and find_column(name, task.targets):
        # A submission, which writes its own codes for the classes.
        codes = pd.Index(np.array(written, float)).get_indexer(values)
        if codes.min(initial=0) >= 0:
            return as_columns(columns.who, codes[:, None] == np.arange(len(task.classes)), task)
    if name in columns.coded and task.prediction.has_class_columns and isinstance(task.classes[0], str):
        return np.where(np.isnan(values[:, None]), np.nan, values[:, None] == np.arange(task.width))
    negative = str(task.classes[0]) if task.target.is_binary else "0"
    if not negative[0].isdigit() and re.fullmatch(rf"(?i)(p|prob\w*?|pred\w*?)[_ ]{re.escape(negative)}", name):
        values = 1 - values
    return as_columns(f"{columns.who} (column {name!r})", values, task)


# The first that gives models, or raises, decides.
LAYOUTS: list[Callable[[PredictionColumns], Models | None]] = [
    _classes_named_by_user,
    _named_as_in_sample,
    _quantiles_or_spread,
    _named_for_classes_or_targets,
    _named_by_r,
    _chosen_in_order,
    _unnamed,
    _a_column_a_fold,
    _a_column_a_model,
]


def models_in(columns: PredictionColumns) -> Models:
    found = (layout(columns) for layout in LAYOUTS if columns.values)
    return next((models for models in found if models is not None), {})
