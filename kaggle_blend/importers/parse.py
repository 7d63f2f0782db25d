"""From an array, a frame or a table to models' predictions in file order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.findings import InputError
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.column_layouts import PredictionColumns, adds_to_one, models_in
from kaggle_blend.importers.from_submission import is_laid_out_as_submission, read_submission
from kaggle_blend.importers.row_labels import as_table
from kaggle_blend.importers.split import Alignment, Split, by_position
from kaggle_blend.importers.table_columns import TableColumns, chosen_columns
from kaggle_blend.lazy import pd
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import as_columns

MAX_AVERAGED_FOLDS = 100


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file: its id columns, its prediction columns, and their classes."""

    id: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    classes: Sequence[Any] | None = None


@dataclass
class ParsedPredictions:
    """`models` maps what tells a model from the file's others to its `(rows, columns)` in file order."""

    models: dict[str, np.ndarray]
    folds: np.ndarray | None = None
    extra_rows: int = 0
    # Names of the competition's own columns that the file also carries.
    data_columns: list[str] = field(default_factory=list)
    named_as_predictions: bool = False


def interpret(
    who: str, content: Any, split: Split, manifest: Manifest, options: ReadOptions, row_labels: pa.Table | None = None
) -> ParsedPredictions:
    """`row_labels` holds the ids, row numbers or true values that were saved beside an array."""
    if not isinstance(content, pa.Table) and isinstance(content := as_pandas(content), pd.DataFrame | pd.Series):
        content = as_table(content, split.rows.names)
    if isinstance(content, pa.Table):
        return _read_table(who, content, split, manifest, options)
    if isinstance(content, list | tuple) and 0 < len(content) <= MAX_AVERAGED_FOLDS:
        pieces = [as_pandas(piece) for piece in content]
        if split.is_test and any(_is_one_fold(piece, split) for piece in pieces):
            return _averaged(who, [interpret(who, fold, split, manifest, options) for fold in pieces], split)
    if row_labels is None:
        return _read_array(who, np.asarray(content), split, manifest.task, options)
    labels = TableColumns(who, row_labels, split, manifest, options.id)
    labels.true_columns(row_labels.column_names)
    return _read_array(who, np.asarray(content), split, manifest.task, options, labels.alignment)


def _read_table(who: str, table: pa.Table, split: Split, manifest: Manifest, options: ReadOptions) -> ParsedPredictions:
    submission_format = manifest.submission_format
    if split.submission_rows and not options.id and is_laid_out_as_submission(table, submission_format):
        given = read_submission(who, table, submission_format, split.submission_rows())
        return ParsedPredictions({"": given}, named_as_predictions=True)
    found = TableColumns(who, table, split, manifest, options.id)
    values = found.predictions(options.columns)
    columns = PredictionColumns(who, values, split, manifest, options.classes, bool(options.columns), found.coded)
    is_named = bool(options.columns) or any(map(found.is_named_as_prediction, values))
    return ParsedPredictions(models_in(columns), found.own_folds(), found.alignment.extra, found.carried, is_named)


def _is_one_fold(piece: Any, split: Split) -> bool:
    """Whether an entry of a list is a fold's test predictions, with ids or names of its own."""
    return isinstance(piece, pd.DataFrame) or (isinstance(piece, pd.Series) and len(piece) >= split.rows.count)


def _averaged(who: str, folds: Sequence[ParsedPredictions], split: Split) -> ParsedPredictions:
    """Each fold's frame has been matched by its own ids and column names."""
    tests = [values for fold in folds for values in fold.models.values()]
    if len(tests) != len(folds) or len({values.shape for values in tests}) > 1:
        raise InputError(
            "wrong-shape", f"{who} has folds that differ in their columns. Give one model's for each fold."
        )
    return ParsedPredictions({"": split.prediction.average(tests)}, extra_rows=max(fold.extra_rows for fold in folds))


def _read_array(
    who: str, array: np.ndarray, split: Split, task: Task, options: ReadOptions, alignment: Alignment | None = None
) -> ParsedPredictions:
    if not 1 <= array.ndim <= 4:
        raise InputError("wrong-shape", f"{who} has shape {array.shape}. Give a row for each {split.label} row.")
    if alignment is None or alignment.indices is None:
        count = split.rows.count
    else:
        count = len(alignment.indices)
    if array.ndim > 1 and array.shape[1] == count and array.dtype.kind in "fiub":
        array = _rows_first(array, split, task)
    if alignment is None:
        alignment = by_position(who, len(array), split)
    elif len(array) != count:
        raise InputError("wrong-shape", f"{who} has shape {array.shape} beside {count:,} ids. Give a row for each.")
    if options.columns and array.ndim == 2:
        names = [str(index) for index in range(array.shape[1])]
        array = array[:, [names.index(name) for name in chosen_columns(who, options.columns, names)]]
    if array.ndim == 2 and array.shape[1] > 1 == task.width and not (options.classes or adds_to_one(array, task)):
        models = {str(index): as_columns(who, column, task) for index, column in enumerate(array.T)}
    else:
        models = {"": as_columns(who, array, task, options.classes)}
    return ParsedPredictions(
        {name: alignment.apply(values) for name, values in models.items()}, extra_rows=alignment.extra
    )


def _rows_first(array: np.ndarray, split: Split, task: Task) -> np.ndarray:
    """From a list of arrays: one for each fold, or for each target, quantile, or the value and the spread."""
    targets, pieces, rest = len(task.targets), len(array), array.shape[2:]
    per_target = task.width // targets
    if array.ndim == 2 and pieces == array.shape[1]:
        return array
    if task.width > 1 and not task.prediction.has_class_columns:
        # So scikit-learn gives the probabilities of several labels.
        is_by_class = rest == (2,) and task.target.is_binary and adds_to_one(array.reshape(-1, 2), task)
        is_by_target = pieces == targets > 1 and (is_by_class or (per_target > 1 and rest == (per_target,)))
        if (pieces == task.width and not rest) or is_by_target:
            return np.moveaxis(array, 0, 1)
        if pieces == per_target > 1 and rest == (targets,):
            return np.moveaxis(array, 0, 2)
    if split.is_test and pieces <= MAX_AVERAGED_FOLDS:
        return split.prediction.average(array)
    return array
