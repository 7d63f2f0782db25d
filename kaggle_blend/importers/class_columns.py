"""Class probabilities as R and PyCaret write them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kaggle_blend.findings import InputError
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import class_code

PYCARET_LABEL, PYCARET_SCORE = "prediction_label", "prediction_score"


def r_name(label: Any) -> str:
    """What R's `make.names` turns a label into."""
    text = str(label).removesuffix(".0")
    return re.sub(r"[^\w.]", ".", text if re.match(r"[^\W\d_]|\.(?!\d)", text) else f"X{text}")


def label_code(label: str, task: Task) -> int | None:
    """The class that a word means, also as R spells it."""
    if (code := class_code(label, task)) is not None:
        return code
    codes = [code for code, known in enumerate(task.classes) if r_name(known) == label]
    if len(codes) == 1:
        return codes[0]
    return None


def r_class_columns(names: Sequence[str], task: Task) -> list[str]:
    """A column for each class, in the task's order: named by `make.names`, or a matrix's `V1`, `V2` and so on."""
    if len(task.targets) > 1 or not task.classes:
        return []
    spelt = [r_name(label) for label in task.classes]
    if len(set(spelt)) == len(spelt) and set(spelt) <= set(names):
        return spelt
    # The columns of a matrix follow the factor's levels, which are sorted unless it is ordered.
    if task.target.is_ordered:
        levels = list(task.classes)
    else:
        levels = sorted(task.classes)
    for letter in "VX":
        numbered = [f"{letter}{levels.index(label) + 1}" for label in task.classes]
        if {name for name in names if re.fullmatch(rf"{letter}\d+", name)} == set(numbered):
            return numbered
    return []


def with_confidence_resolved(who: str, columns: Mapping[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    """Turn a predicted label and the probability of that label into the probability of the positive class."""
    if not task.classes or len(task.targets) > 1 or not (pair := _label_and_confidence(columns, task)):
        return dict(columns)
    label, score = pair
    if not task.target.is_binary:
        raise InputError(
            "not-probabilities",
            f"{who} has in {score!r} only the probability of the label in {label!r}. Save one for each class "
            "(in PyCaret, predict_model(raw_score=True)).",
        )
    positive = np.where(_codes(columns[label], task) == 1, columns[score], 1 - columns[score])
    resolved = {name: values for name, values in columns.items() if name != label}
    return resolved | {score: np.where(np.isnan(columns[label]), np.nan, positive)}


def _codes(labels: np.ndarray, task: Task) -> np.ndarray | None:
    """None unless the column holds nothing but classes. Words have been coded already."""
    if len(np.unique(labels[:1_000])) > len(task.classes) + 1:
        return None
    spellings = []
    if not isinstance(task.classes[0], str):
        spellings = [np.array(task.classes, float)]
    for classes in (*spellings, np.arange(len(task.classes))):
        if (np.isin(labels, classes) | np.isnan(labels)).all():
            order = np.argsort(classes)
            return order[np.searchsorted(classes[order], np.nan_to_num(labels, nan=classes[0]))]
    return None


def _label_and_confidence(columns: Mapping[str, np.ndarray], task: Task) -> tuple[str, str] | None:
    if PYCARET_SCORE in columns and PYCARET_LABEL in columns and _codes(columns[PYCARET_LABEL], task) is not None:
        return PYCARET_LABEL, PYCARET_SCORE
    if len(columns) != 2:
        return None
    for label, score in (list(columns), list(columns)[::-1]):
        codes, known = _codes(columns[label], task), ~np.isnan(columns[score])
        if codes is None or not known.any() or _codes(columns[score], task) is not None:
            continue
        codes, values = codes[known], columns[score][known]
        if values.min() < 1 / len(task.classes) - 1e-3 or values.max() > 1:
            continue
        # A label that was made by cutting the score at a threshold leaves the score a plain probability.
        is_cut = task.target.is_binary and values[codes == 0].max(initial=0) <= values[codes == 1].min(initial=np.inf)
        if not is_cut or not codes.any():
            return label, score
    return None
