"""Working out the kind of target from its values and the metric."""

from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.targets import MAX_CLASSES, Target
from kaggle_blend.tasks.task import Task

MAX_FRACTIONAL_CLASSES = 20


def infer_task(
    answers: pd.DataFrame,
    metric: Scorer,
    positive: Any = None,
    *,
    event: pd.Series | None = None,
    has_candidates: bool = False,
    separator: str | None = None,
) -> tuple[Task, Scorer, np.ndarray]:
    """The task, the metric as it applies to that task, and `y`.

    `has_candidates` says that a row is a candidate within a group. `separator` says that cells list labels.
    """
    names = tuple(map(str, answers.columns))
    for name, column in answers.items():
        if column.isna().all():
            raise BlendError(f"The target {str(name)!r} is empty in every row. Choose another with target= (--target).")
    target: Target
    if event is not None:
        answers = _numbers(pd.concat([answers, event], axis=1), metric)
        target = targets.Survival(names, (), str(event.name))
    elif separator is not None:
        target = targets.LabelSets.of(answers.iloc[:, 0], separator)
    elif has_candidates or metric.reads_numbers:
        answers = _numbers(answers, metric)
        target = (targets.Relevance if has_candidates else targets.Continuous)(names)
    else:
        target = _shares(answers, names, metric, positive) or _classes(answers, names, metric, positive)
    metric = metric.for_target(target)
    task, y = metric.task_for(target), target.encode(answers)
    if task.prediction.in_log_space and np.nanmin(y) < 0:
        raise BlendError(
            f"Metric {metric.name!r} needs a target that is never negative, but {format_list(names)} goes down to "
            f"{np.nanmin(y):g}. Choose rmse."
        )
    return task, metric, y


def _numbers(answers: pd.DataFrame, metric: Scorer) -> pd.DataFrame:
    numbers = answers.apply(pd.to_numeric, errors="coerce")
    bad = ~np.isfinite(numbers.to_numpy(float, na_value=np.nan)) & answers.notna().to_numpy()
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise BlendError(
            f"Metric {metric.name!r} needs a numeric target, but {str(answers.columns[column])!r} holds "
            f"{str(answers.iloc[row, column])!r} in data row {row + 1}. Correct it, or choose a classification "
            "metric such as accuracy."
        )
    return numbers


def _shares(answers: pd.DataFrame, names: tuple[str, ...], metric: Scorer, positive: Any) -> Target | None:
    """One-hot columns, votes and fractional labels."""
    if (
        not metric.takes_soft_labels
        or positive is not None
        or not all(map(pd.api.types.is_numeric_dtype, answers.dtypes))
    ):
        return None
    values = answers.to_numpy(float, na_value=np.nan)
    if np.nanmin(values) < 0:
        return None
    is_whole, totals = not np.any(values % 1 > 0), values.sum(axis=1)[~np.isnan(values).all(axis=1)]
    if len(names) > 1 and np.allclose(totals, 1, atol=0.02):
        return (targets.OneHot if is_whole else targets.SoftClasses)(("target",), names)
    if np.nanmax(values) <= 1:
        return None if is_whole else targets.SoftBinary(names, (0, 1))
    return targets.SoftClasses(("target",), names) if len(names) > 1 and metric.name == "kl" else None


def _classes(answers: pd.DataFrame, names: tuple[str, ...], metric: Scorer, positive: Any) -> Target:
    found = pd.factorize(answers.to_numpy().ravel(), size_hint=MAX_CLASSES)[1].tolist()
    classes = _sorted_classes(found, names, metric, positive)
    if len(names) > 1 and (len(classes) > 2 or metric.response == "top"):
        raise BlendError(
            f"Metric {metric.name!r} does not fit the targets {format_list(names)}, which hold {format_list(classes)}. "
            "Several targets must all be numbers or all be yes/no; otherwise run each with its own --target."
        )
    if len(classes) == 2:
        return targets.Binary(names, classes)
    if metric.two_classes_only:
        raise BlendError(
            f"Metric {metric.name!r} needs two classes, but {format_list(names)} has {len(classes)}. "
            "Choose f1_macro or f1_micro."
        )
    return (targets.Ordinal if metric.ordinal else targets.Multiclass)(names, classes)


def _sorted_classes(found: list[Any], names: tuple[str, ...], metric: Scorer, positive: Any) -> tuple[Any, ...]:
    fractional = any(isinstance(label, float) and not label.is_integer() for label in found)
    if len(found) > MAX_CLASSES or (fractional and len(found) > MAX_FRACTIONAL_CLASSES):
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
