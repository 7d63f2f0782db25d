"""Reading train's answers: the targets, the event of a survival time, and how much each target counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.io.dtypes import as_labels, as_values, is_text
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.submission.lists import as_text
from kaggle_blend.tasks.targets import LabelSets, Target
from kaggle_blend.tasks.task import Task


def answers_in(table: pa.Table, names: Sequence[str], as_numbers: bool) -> pd.DataFrame:
    return pd.DataFrame({name: (as_values if as_numbers else as_labels)(table[name]).to_pandas() for name in names})


def typed_answers(target: Target, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """One of the target's columns, read as `init` read it."""
    if isinstance(target, LabelSets):
        if is_text(labels := as_labels(column)):
            return labels
        return as_text(labels)
    has_words = target.columns == target.names and any(isinstance(label, str) for label in target.classes)
    if has_words:
        return as_labels(column)
    return as_values(column)


def rows_fingerprint(rows: RowIndex, task: Task, y: np.ndarray) -> str:
    if isinstance(task.target, LabelSets):
        labels = task.targets
    else:
        labels = task.classes
    return fingerprint(rows.fingerprint, y, str([str(label).removesuffix(".0") for label in labels]))


def is_yes_or_no(column: pa.ChunkedArray) -> bool:
    return set(as_values(column).unique().drop_null().to_pylist()) <= {0, 1}


def target_weights(given: Mapping[str, float], task: Task) -> list[float]:
    """One for each target. A target that is not named counts 1."""
    if len(task.targets) == 1:
        raise BlendError(
            f"target_weights= (--target-weights) needs several targets, and there is one ({task}). "
            "To weight rows, pass weights=. To weight classes, choose a metric such as balanced_logloss."
        )
    names = {name: find_column(name, task.targets) for name in given}
    if unknown := [name for name, found in names.items() if not found]:
        raise BlendError(
            f"target_weights= (--target-weights) names {format_list(unknown)}. "
            f"Choose among the targets {format_list(task.targets, 12)}."
        )
    by_target = {names[name]: weight for name, weight in given.items()}
    weights = [by_target.get(name, 1.0) for name in task.targets]
    if not all(0 <= weight < np.inf for weight in weights) or not any(weights):
        raise BlendError("target_weights= (--target-weights) must hold numbers from 0 up, not all zero.")
    return weights
