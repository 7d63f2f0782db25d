"""Working out the task from the target and the metric."""

from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.task import MAX_CLASSES, Kind, Task, flat


def encode_targets(targets: pd.DataFrame, metric: Scorer, positive: Any = None) -> tuple[Task, np.ndarray]:
    """The task, and the targets as values or class codes."""
    names = tuple(map(str, targets.columns))
    for name, missing in zip(names, targets.isna().to_numpy().T, strict=True):
        if missing.any():
            raise BlendError(
                f"The target {name!r} is missing in {pluralize(missing.sum(), 'row')} "
                f"(first: data row {missing.argmax() + 1}). Fill or drop those rows."
            )
    if metric.needs == "values":
        return Task("regression", names), flat(_values(targets, metric))
    codes, found = pd.factorize(targets.to_numpy().ravel(), size_hint=MAX_CLASSES)
    classes = _sorted_classes(found.tolist(), names, metric, positive)
    place = {label: code for code, label in enumerate(classes)}
    recoded = np.array([place[label] for label in found.tolist()], np.int16)[codes]
    return Task(_kind(classes, names, metric), names, classes), flat(recoded.reshape(targets.shape))


def _values(targets: pd.DataFrame, metric: Scorer) -> np.ndarray:
    for name, column in targets.items():
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(float)
        if not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            raise BlendError(
                f"Metric {metric.name!r} needs a numeric target, but {name!r} holds {str(column.iloc[row])!r} "
                f"in data row {row + 1}. Correct it, or choose a classification metric such as accuracy."
            )
        if metric.in_log_space and numbers.min() < 0:
            raise BlendError(
                f"Metric {metric.name!r} needs a target that is never negative, but {name!r} goes down to "
                f"{numbers.min():g}. Choose rmse."
            )
    return targets.to_numpy(float)


def _sorted_classes(found: list[Any], names: tuple[str, ...], metric: Scorer, positive: Any) -> tuple[Any, ...]:
    fractional = any(isinstance(label, float) and not label.is_integer() for label in found)
    if len(found) > MAX_CLASSES or (fractional and len(found) > 20):
        raise BlendError(
            f"Metric {metric.name!r} needs classes (at most {MAX_CLASSES:,}), but {format_list(names)} has "
            f"{len(found):,} different values. Choose a regression metric such as rmse, or another --target."
        )
    if len(found) < 2:
        raise BlendError(f"The target {format_list(names)} has only one class, {format_list(found)}. Check --target.")
    numbers = pd.to_numeric(pd.Series(found, dtype=object), errors="coerce")
    if metric.ordinal and len(found) > 2 and numbers.isna().any():
        raise BlendError(
            f"Metric {metric.name!r} needs ordered classes, but {format_list(names)} holds text ({format_list(found)}). "
            "Replace the labels by numbers in their order."
        )
    keys = [(0 if numbers.isna().any() else number, str(label)) for number, label in zip(numbers, found, strict=True)]
    classes = [found[place] for place in sorted(range(len(found)), key=keys.__getitem__)]
    if positive is None:
        return tuple(classes)
    chosen = [label for label in classes if positive == label or str(positive) in (str(label), _whole(label))]
    if len(classes) != 2 or len(chosen) != 1:
        raise BlendError(
            f"--positive {str(positive)!r} must be one of two classes, but they are {format_list(classes)}."
        )
    return tuple(sorted(classes, key=lambda label: label in chosen))


def _whole(label: Any) -> str:
    return str(label).removesuffix(".0").lower()


def _kind(classes: tuple[Any, ...], names: tuple[str, ...], metric: Scorer) -> Kind:
    if len(names) > 1 and (len(classes) > 2 or metric.needs == "top"):
        raise BlendError(
            f"Metric {metric.name!r} does not fit the targets {format_list(names)}, which hold {format_list(classes)}. "
            "Several targets must all be numbers or all be yes/no; otherwise run each with its own --target."
        )
    if len(classes) == 2:
        return "binary"
    if metric.two_classes_only:
        raise BlendError(
            f"Metric {metric.name!r} needs two classes, but {format_list(names)} has {len(classes)}. "
            "Choose f1_macro or f1_micro."
        )
    return "ordinal" if metric.ordinal else "multiclass"


def checked_weights(weights: Any, rows: int, source: str) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(np.ravel(weights)), errors="coerce").to_numpy(float)
    if len(numbers) != rows:
        raise BlendError(f"{source} has {len(numbers):,} weights for {rows:,} rows. Give one for each row.")
    bad = ~(np.isfinite(numbers) & (numbers >= 0))
    if bad.any() or not numbers.any():
        raise BlendError(
            f"{source} must hold numbers from 0 up, not all zero, but data row {bad.argmax() + 1} has "
            f"{str(np.ravel(weights)[bad.argmax()])!r}. Correct the weights."
        )
    return numbers
