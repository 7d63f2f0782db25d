"""Telling which columns of a table, or which axes of an array, are which model's predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Alignment, Split, by_position, index_columns, place_rows
from kaggle_blend.importers.class_columns import PYCARET_LABEL, label_code, r_class_columns, with_confidence_resolved
from kaggle_blend.importers.name_patterns import roles_in, without_roles
from kaggle_blend.importers.true_values import TrueValues, is_named_as_truth
from kaggle_blend.io.dtypes import as_labels, as_values, is_text
from kaggle_blend.io.table import find_column
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.tasks.column_names import column_groups
from kaggle_blend.tasks.prediction_types import ROW_SUM_ROUNDING
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import as_columns

_FOLD = re.compile(r"(cv|k|sk)?_?folds?(_?(id|no|num|number|idx|index))?|resample", re.IGNORECASE)
_OF_ONE_FOLD = re.compile(r".*(fold|^f)_?\d+.*", re.IGNORECASE)
_NO_NAME = re.compile(r"y|target|label|class|value|score|0|", re.IGNORECASE)
# What R calls a vector, and a matrix's columns.
_R_DEFAULT = re.compile(r"x|[VX]\d+")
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


def to_table(values: pd.DataFrame | pd.Series, part: Split) -> pa.Table:
    frame = values.to_frame("pred") if isinstance(values, pd.Series) else values
    frame = frame.rename(columns=str)
    frame = frame.assign(**index_columns(frame.index, list(frame.columns), part.rows.names))
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (ValueError, pa.ArrowException) as fault:
        raise InputError(
            "not-numbers", f"The {part.label} predictions cannot be read ({fault}). Give numbers."
        ) from None


def interpret(
    who: str, content: Any, part: Split, manifest: Manifest, hints: ReadOptions, row_labels: pa.Table | None = None
) -> ParsedPredictions:
    """`row_labels` holds the ids, row numbers or true values that were saved beside an array."""
    if not isinstance(content, pa.Table) and isinstance(content := as_pandas(content), pd.DataFrame | pd.Series):
        content = to_table(content, part)
    if isinstance(content, pa.Table):
        return _Table(who, content, part, manifest, hints).reading()
    if isinstance(content, list | tuple) and part.y is None and 0 < len(content) <= MAX_AVERAGED_FOLDS:
        folds = [as_pandas(fold) for fold in content]
        if any(isinstance(fold, pd.DataFrame | pd.Series) and len(fold) >= part.rows.count for fold in folds):
            return _averaged(who, [interpret(who, fold, part, manifest, hints) for fold in folds], part)
    if row_labels is None:
        return _read_array(who, np.asarray(content), part, manifest.task, hints)
    labels = _Table(who, row_labels, part, manifest, ReadOptions(hints.id))
    labels.check_truths(row_labels.column_names)
    return _read_array(who, np.asarray(content), part, manifest.task, hints, labels.placement)


def _averaged(who: str, folds: Sequence[ParsedPredictions], part: Split) -> ParsedPredictions:
    """Each fold's frame has been matched by its own ids and column names."""
    tests = [values for fold in folds for values in fold.models.values()]
    if len(tests) != len(folds) or len({values.shape for values in tests}) > 1:
        raise InputError(
            "wrong-shape", f"{who} has folds that differ in their columns. Give one model's for each fold."
        )
    return ParsedPredictions({"": part.prediction.average(tests)}, extra_rows=max(fold.extra_rows for fold in folds))


def _read_array(
    who: str, array: np.ndarray, part: Split, task: Task, hints: ReadOptions, placement: Alignment | None = None
) -> ParsedPredictions:
    if not 1 <= array.ndim <= 3:
        raise InputError("wrong-shape", f"{who} has shape {array.shape}. Give a row for each {part.label} row.")
    count = part.rows.count if placement is None or placement.places is None else len(placement.places)
    by_fold = part.y is None and array.ndim > 1 and array.shape[1] == count and array.dtype.kind in "fiub"
    if by_fold and len(array) <= MAX_AVERAGED_FOLDS and (array.ndim == 3 or len(array) != count):
        array = part.prediction.average(array)
    if placement is None:
        placement = by_position(who, len(array), part)
    elif len(array) != count:
        raise InputError("wrong-shape", f"{who} has shape {array.shape} beside {count:,} ids. Give a row for each.")
    if hints.columns and array.ndim == 2:
        names = [str(place) for place in range(array.shape[1])]
        array = array[:, [names.index(name) for name in _chosen(who, hints.columns, names)]]
    if array.ndim == 2 and array.shape[1] > 1 == task.width and hints.classes is None and not _adds_to_one(array, task):
        models = {str(place): as_columns(who, column, task) for place, column in enumerate(array.T)}
    else:
        models = {"": as_columns(who, array, task, hints.classes)}
    return ParsedPredictions(
        {name: placement.apply(values) for name, values in models.items()}, extra_rows=placement.extra
    )


def _adds_to_one(array: np.ndarray, task: Task) -> bool:
    if array.shape[1] != len(task.classes) or array.dtype.kind not in "fiub":
        return False
    return not (np.abs(array.sum(axis=1) - 1) > ROW_SUM_ROUNDING).any()


def _chosen(who: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    found = [find_column(name, names) for name in wanted]
    if not all(found):
        raise InputError(
            "wrong-shape", f"{who} has no column {format_list(wanted)}; it has {format_list(names)}. Check --column."
        )
    return list(filter(None, found))


class _Table:
    def __init__(self, who: str, table: pa.Table, part: Split, manifest: Manifest, hints: ReadOptions) -> None:
        self.who, self.table, self.part, self.hints = who, table, part, hints
        self.task, self.manifest = manifest.task, manifest
        # Columns of text, each with a cell that is no number; and columns of labels, held as codes.
        self.words: dict[str, str] = {}
        self.coded: set[str] = set()
        self.parsed: dict[str, np.ndarray | None] = {}
        self.truth = None if part.y is None else TrueValues(part.y, self.task)
        self.placement = place_rows(who, table, part, hints.id, self._is_confirmed)

    def _is_confirmed(self, placement: Alignment) -> bool:
        return self.truth is not None and any(
            self.truth.match(name, placement.apply(values))
            for name in self.table.column_names
            if (values := self._numbers_or_codes(name)) is not None
        )

    def check_truths(self, names: Sequence[str]) -> list[str]:
        """Those of the columns that hold the true values. If they are in another order, so are the rows."""
        if self.truth is None:
            return []
        found: list[str] = []
        others: list[str] = []
        for name in (name for name in names if name not in self.placement.used):
            if (values := self._numbers_or_codes(name)) is not None:
                is_truth = self.truth.match(name, self.placement.apply(values))
                (found if is_truth else others).append(name)
        for name in (name for name in others if not found or self._is_named_as_truth(name)):
            self.truth.refuse_if_reordered(
                self.who, name, self.placement.apply(np.asarray(self._numbers_or_codes(name)))
            )
        return found

    def reading(self) -> ParsedPredictions:
        table, task = self.table, self.task
        fold_names = [self.manifest.reserved.get("folds", "")]
        folds = [name for name in table.column_names if _FOLD.fullmatch(name) or find_column(name, fold_names)]
        names = [name for name in table.column_names if name not in (*self.placement.used, *folds)]
        carried = self._carried(names)
        wanted = _chosen(self.who, self.hints.columns, table.column_names) if self.hints.columns else []
        if wanted:
            self.check_truths([name for name in names if self._is_named_as_truth(name) and name not in wanted])
            names = [*wanted, *({PYCARET_LABEL} & set(names))]
        else:
            names = [name for name in names if name not in carried]
        columns = {name: values for name in names if (values := self._numbers(name)) is not None}
        if not wanted:
            columns = {name: values for name, values in columns.items() if not np.isnan(values).all()} or columns
            columns = self._without_truths(columns, names)
        columns = {name: self.placement.apply(values) for name, values in columns.items()}
        if not wanted or PYCARET_LABEL not in wanted:
            columns = with_confidence_resolved(self.who, columns, task)
        if wanted:
            columns = {name: columns[name] for name in wanted if name in columns}
        elif carried and any(map(self._is_named_as_prediction, columns)):
            columns = {name: values for name, values in columns.items() if self._is_named_as_prediction(name)}
        for name, cell in self.words.items():
            is_prediction = self._is_named_as_prediction(name) and not self._is_named_as_truth(name)
            if name in names and (not columns or is_prediction):
                raise InputError(
                    "not-numbers",
                    f"{self.who} has {cell!r} in column {name!r}, where a number belongs. Give plain numbers.",
                )
        named = bool(wanted) or any(map(self._is_named_as_prediction, columns))
        own_folds = self._own_folds(folds[0]) if folds and self.part.y is not None else None
        return ParsedPredictions(self._models(columns, bool(wanted)), own_folds, self.placement.extra, carried, named)

    def _carried(self, names: Sequence[str]) -> list[str]:
        """The competition's own columns. R's default names for predictions may be those of features too."""
        features = [name for name in self.manifest.train_columns if name not in self.task.targets]
        carried = [name for name in names if find_column(name, features) and not name.isdigit()]
        has_real_id = any(find_column(name, self.part.rows.names) for name in self.placement.used)
        is_whole_data = has_real_id and len(carried) >= len(features) - len(self.part.rows.names)
        is_narrow = len(names) <= max(len(self.task.classes), len(self.task.targets))
        return [] if is_narrow and not is_whole_data and all(map(_R_DEFAULT.fullmatch, names)) else carried

    def _without_truths(self, columns: dict[str, np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
        """A lone column is the prediction, whatever it holds. Tuning settings beside it are constant."""
        truths = self.check_truths([name for name in names if len(columns) > 1 or name not in columns])
        columns = {name: values for name, values in columns.items() if name not in truths} or dict(
            list(columns.items())[-1:]
        )
        is_caret = {"obs", "pred"} <= set(names)
        settings = [name for name in columns if is_caret and np.ptp(columns[name]) == 0 and name != "pred"]
        return {name: values for name, values in columns.items() if name not in settings}

    def _own_folds(self, name: str) -> np.ndarray:
        values = as_values(self.table[name]).to_pandas()
        codes = pd.factorize(values.where(values != -1), sort=True)[0]
        return np.nan_to_num(self.placement.apply(codes), nan=-1).astype(np.int32)

    def _is_named_as_truth(self, name: str) -> bool:
        return is_named_as_truth(name, self.task) and name not in self.placement.used

    def _is_named_as_prediction(self, name: str) -> bool:
        return bool({"oof", "prediction"} & set(roles_in(name)) or find_column(name, self.task.targets))

    def _numbers(self, name: str) -> np.ndarray | None:
        """The column as given, with labels that are words as their codes. None if it is neither."""
        if name not in self.parsed:
            self.parsed[name] = self._parse(name)
        return self.parsed[name]

    def _parse(self, name: str) -> np.ndarray | None:
        column, task = as_values(self.table[name]), self.task
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        has_words = bool(task.classes) and (isinstance(task.classes[0], str) or is_text(column))
        if has_words and is_text(labels := as_labels(self.table[name])):
            places, distinct = pd.factorize(labels.to_numpy())
            codes = [label_code(label, task) for label in distinct[: len(task.classes) + 1]]
            if None not in codes and len(codes) == len(distinct):
                self.coded.add(name)
                spelt = codes if isinstance(task.classes[0], str) else [task.classes[code or 0] for code in codes]
                return np.array([*spelt, np.nan], float)[places]
        if pa.types.is_floating(column.type):
            return column.to_numpy()
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy()
        if is_text(column) and len(cells := column.to_pandas().dropna()):
            self.words[name] = cells.iloc[int(pd.to_numeric(cells, errors="coerce").isna().argmax())]
        return None

    def _numbers_or_codes(self, name: str) -> np.ndarray | None:
        """Other words than train's may still stand for its classes."""
        values = self._numbers(name)
        if values is not None or name not in self.words or not self.task.classes:
            return values
        codes = pd.factorize(as_values(self.table[name]).to_numpy())[0]
        return np.where(codes < 0, np.nan, codes)

    def _models(self, columns: dict[str, np.ndarray], chosen: bool) -> dict[str, np.ndarray]:
        task, who = self.task, self.who

        def stacked(names: Sequence[str]) -> np.ndarray:
            return np.array([columns[name] for name in names]).T

        if self.hints.classes is not None and columns:
            return {"": as_columns(who, stacked(list(columns)), task, self.hints.classes)}
        groups = column_groups(task, list(columns))
        if not groups and (by_r := r_class_columns(list(columns), task)) and _adds_to_one(stacked(by_r), task):
            groups = {"": by_r}
        if task.width == 1 or sum(map(len, groups.values())) > len(columns):
            # `model_0` and `model_1` may be two classes or two models.
            groups = {key: names for key, names in groups.items() if _adds_to_one(stacked(names), task)}
        if not groups and chosen and len(columns) == len(task.targets) > 1:
            groups = {"": list(columns)}
        grouped = {name for names in groups.values() for name in names}
        models = {self._key(key): as_columns(who, stacked(names), task) for key, names in groups.items()}
        rest = [name for name in columns if name not in grouped]
        if (groups and task.width > 1) or not rest:
            return models
        unnamed_classes = len(rest) == len(task.classes) and _adds_to_one(stacked(rest), task)
        if (
            unnamed_classes
            or len(task.targets) > 1
            or (task.prediction.has_class_columns and not task.target.is_ordered and len(rest) > 1)
        ):
            several = len(task.targets) > 1
            raise InputError(
                "ambiguous",
                f"{who} has the columns {format_list(rest)}, "
                f"which do not name {format_list(task.targets if several else task.classes)}. "
                + (
                    "Rename them, or give them in that order with --column."
                    if several
                    else "Say each column's class with --classes (in Python, classes=)."
                ),
            )
        if self.part.y is None and len(rest) > 1 and all(map(_OF_ONE_FOLD.fullmatch, rest)):
            return {"": self.part.prediction.average(stacked(rest).T)[:, None]}
        soft = [
            name for name in rest if not task.classes or np.nansum(np.abs(columns[name] - columns[name].round())) > 0
        ]
        # Beside probabilities, a column of decisions made from them is no second model.
        rest = [name for name in rest if name in soft or not (soft or models) or self._key(name)]
        keys = [self._key(name) for name in rest]
        for name, key in zip(rest, keys, strict=True):
            models[key if keys.count(key) == 1 and key not in models else name] = self._single(name, columns[name])
        return models

    def _single(self, name: str, values: np.ndarray) -> np.ndarray:
        task = self.task
        form = self.manifest.form
        if form.codes and self.part.y is None and find_column(name, task.targets):
            # A submission, which writes its own codes for the classes.
            codes = pd.Index(np.array(form.codes, float)).get_indexer(values)
            if codes.min(initial=0) >= 0:
                return as_columns(self.who, codes[:, None] == np.arange(len(task.classes)), task)
        if name in self.coded and task.prediction.has_class_columns and isinstance(task.classes[0], str):
            return np.where(np.isnan(values[:, None]), np.nan, values[:, None] == np.arange(task.width))
        negative = str(task.classes[0]) if task.target.is_binary else "0"
        if not negative[0].isdigit() and re.fullmatch(rf"(?i)(p|prob\w*?|pred\w*?)[_ ]{re.escape(negative)}", name):
            values = 1 - values
        return as_columns(f"{self.who} (column {name!r})", values, task)

    def _key(self, name: str) -> str:
        """What is left of a column's name without the words that any model's column might have."""
        key = without_roles(re.sub(rf"(?i)(?<![a-z]){re.escape(self.task.targets[0])}(?![a-z])", "", name))
        return "" if _NO_NAME.fullmatch(key) else key
