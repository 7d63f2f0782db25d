"""What one model's predictions must look like, wherever they come from."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.frames import as_pandas
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.column_names import column_groups, distribution_groups
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import ROW_SUM_ROUNDING
from kaggle_blend.tasks.task import Task


def as_numbers(who: str, values: Any, task: Task) -> np.ndarray:
    """Floats, in float32 if they came so. Labels given as text become probabilities of 0 and 1."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return array.astype(np.float32 if array.itemsize <= 4 else float, copy=False)
    if array.dtype.kind in "OUS" and task.classes and isinstance(task.classes[0], str):
        codes = pd.Index(task.classes).get_indexer(array.ravel().astype(str))
        if codes.min(initial=0) >= 0 and array.size == len(array):
            return _one_hot(codes, task)
    try:
        if array.dtype.kind in "cmM":
            raise TypeError(array.dtype)
        return array.astype(float)
    except (TypeError, ValueError) as fault:
        raise InputError("not-numbers", f"{who} must hold numbers ({fault}). Give numeric predictions.") from None


def _one_hot(codes: np.ndarray, task: Task) -> np.ndarray:
    return (codes[:, None] == np.arange(len(task.classes))).astype(float)


def as_columns(who: str, values: Any, task: Task, classes: Sequence[Any] | None = None) -> np.ndarray:
    """`(n, columns)`: a column a target, or a column a class in the task's order."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and classes is None and values.shape[1] > 1:
        names = [str(name) for name in values.columns]
        is_one_model = len(names) in (2, task.width)
        groups = {}
        if is_one_model:
            groups = distribution_groups(who, task, names) or column_groups(task, names)
        for group in list(groups.values())[:1]:
            values = values.iloc[:, pd.Index(names).get_indexer_for(group)]
    array = as_numbers(who, values, task)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim == 3:
        array = _target_after_target(array, task)
    count = len(task.classes) if len(task.targets) == 1 else 0
    if classes is not None and array.ndim == 2:
        array = _in_class_order(who, array, task, classes)
    if array.ndim == 2 and array.shape[1] == 1 and count and not task.target.is_ordered:
        array = _labels_as_probabilities(array, task)
    if array.ndim == 2 and array.shape[1] == 2 == count and task.target.is_binary:
        if (np.abs(array[:, 0] + array[:, 1] - 1) > ROW_SUM_ROUNDING).any():
            raise InputError(
                "wrong-shape", f"{who} has two columns that do not add up to 1. Give one model's probabilities."
            )
        return array[:, 1:]
    if array.ndim != 2 or array.shape[1] not in task.prediction.widths:
        raise InputError(
            "wrong-shape", f"{who} has shape {np.shape(values)}. Give a row a case and {task.prediction.layout}."
        )
    return array


def _target_after_target(array: np.ndarray, task: Task) -> np.ndarray:
    """From `(rows, targets, each one's columns)`, or with the last two the other way round."""
    targets, prediction = len(task.targets), task.prediction
    if task.target.is_binary and array.shape[1:] == (targets, 2):
        if not (np.abs(array.sum(axis=2) - 1) > ROW_SUM_ROUNDING).any():
            return array[:, :, 1]
        return array
    wanted = (targets, task.width // targets)
    if array.shape[1:] not in (wanted, wanted[::-1]):
        return array
    if array.shape[1:] != wanted:
        array = array.swapaxes(1, 2)
    columns = np.empty((len(array), task.width), array.dtype)
    for target in range(targets):
        columns[:, prediction.columns_of(target)] = array[:, target]
    return columns


def _labels_as_probabilities(column: np.ndarray, task: Task) -> np.ndarray:
    if isinstance(task.classes[0], str) or task.classes == (0, 1) or not np.isin(column[:20], task.classes).all():
        return column
    codes = pd.Index(np.array(task.classes, float)).get_indexer(column[:, 0].astype(float))
    # Zeros and ones for classes 0 and 1 already are probabilities of the positive class.
    if codes.min(initial=0) < 0 or set(task.classes) == {0, 1}:
        return column
    return _one_hot(codes, task)


def _in_class_order(who: str, array: np.ndarray, task: Task, classes: Sequence[Any]) -> np.ndarray:
    if len(task.targets) > 1 and sorted(map(str, classes)) == sorted(task.targets) and len(classes) == array.shape[1]:
        # The labels of label sets are targets here.
        return array[:, [list(map(str, classes)).index(name) for name in task.targets]]
    codes = [class_code(label, task) for label in classes]
    if None in codes or len(set(codes)) != len(codes) or len(codes) != array.shape[1]:
        raise InputError(
            "wrong-shape",
            f"{who} has {pluralize(array.shape[1], 'column')} said to be classes {format_list(classes)}, but the "
            f"classes are {format_list(task.classes) or 'none'}. Name one class for each column.",
        )
    if len(codes) == 1 and task.target.is_binary:
        if codes == [1]:
            return array
        return 1 - array
    ordered = np.zeros((len(array), len(task.classes)), array.dtype)
    ordered[:, np.array(codes)] = array
    return ordered


def class_code(label: Any, task: Task) -> int | None:
    """The class that a label means, whether it comes as `10`, `10.0`, `"10"` or `"1e+01"`."""
    for spell in (str, lambda value: str(value).strip().lower().removesuffix(".0")):
        codes = [code for code, known in enumerate(task.classes) if spell(known) == spell(label)]
        if len(codes) == 1:
            return codes[0]
    with suppress(TypeError, ValueError):
        codes = [code for code, known in enumerate(task.classes) if float(known) == float(label)]
        if len(codes) == 1:
            return codes[0]
    return None


def filled(oof: np.ndarray, truth: GroundTruth) -> np.ndarray:
    """With its column's mean in each NaN cell whose target is unknown. Such cells are never fitted to or scored."""
    if truth.known is None or not (missing := np.isnan(oof)).any():
        return oof
    unknown = np.empty(oof.shape, bool)
    for target, known in enumerate(truth.known.reshape(len(truth), -1).T):
        unknown[:, truth.task.prediction.columns_of(target)] = ~known[:, None]
    means = np.nansum(oof, axis=0, dtype=float) / np.count_nonzero(~missing, axis=0).clip(1)
    return np.where(missing & unknown, means.astype(oof.dtype), oof)


def check_finite(who: str, values: np.ndarray, name_row: Callable[[int], str]) -> tuple[float, float]:
    """Return the lowest and the highest value."""
    if values.size:
        low, high = (float(values.min()), float(values.max()))
    else:
        low, high = (0.0, 0.0)
    if not np.isfinite(low + high):
        bad = ~np.isfinite(values).all(axis=1)
        raise InputError(
            "not-finite",
            f"{who} has {'NaN' if np.isnan(low) else 'infinity'} in {pluralize(bad.sum(), 'row')} "
            f"(first {name_row(int(bad.argmax()))}). Make its predictions again, with a number in every row.",
        )
    return low, high
