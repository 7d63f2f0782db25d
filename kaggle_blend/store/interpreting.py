"""Telling which columns of a table, or which axes of an array, are which model's predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import counted, listed
from kaggle_blend.finding import Fault
from kaggle_blend.frames import as_pandas
from kaggle_blend.metrics.inputs import ROW_SUM_ROUNDING, as_columns, class_code
from kaggle_blend.store.aligning import Part, Placement, by_position, index_columns, place_rows
from kaggle_blend.store.cells import as_labels, as_values, is_text
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.store.roles import roles_in, without_roles
from kaggle_blend.store.sheets import find_column
from kaggle_blend.task import Task

_FOLD = re.compile(r"(cv|k|sk)?_?folds?(_?(id|no|num|number|idx|index))?", re.IGNORECASE)
_OF_ONE_FOLD = re.compile(r".*(fold|^f)_?\d+.*", re.IGNORECASE)
_TRUTH = re.compile(r"y|target|label|actual|(.*_)?(true|truth)(_.*)?", re.IGNORECASE)
_NO_NAME = re.compile(r"y|target|label|class|value|score|0|", re.IGNORECASE)
MOST_AVERAGED_FOLDS = 100


@dataclass(frozen=True)
class Hints:
    """What the user said about a file: its id columns, its prediction columns, and their classes."""

    id: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    classes: Sequence[Any] | None = None


@dataclass
class Reading:
    """`models` maps what tells a model from the file's others to its `(rows, columns)` in file order."""

    models: dict[str, np.ndarray]
    folds: np.ndarray | None = None
    extra_rows: int = 0
    # Names of the competition's own columns that the file also carries.
    data_columns: list[str] = field(default_factory=list)
    named_as_predictions: bool = False


def to_table(values: pd.DataFrame | pd.Series, part: Part) -> pa.Table:
    frame = values.to_frame("pred") if isinstance(values, pd.Series) else values
    frame = frame.rename(columns=str)
    frame = frame.assign(**index_columns(frame.index, list(frame.columns), part.rows.names))
    try:
        return pa.Table.from_pandas(frame, preserve_index=False)
    except (ValueError, pa.ArrowException) as fault:
        raise Fault("not-numbers", f"The {part.label} predictions cannot be read ({fault}). Give numbers.") from None


def interpret(who: str, content: Any, part: Part, manifest: Manifest, hints: Hints) -> Reading:
    if not isinstance(content, pa.Table) and isinstance(content := as_pandas(content), pd.DataFrame | pd.Series):
        content = to_table(content, part)
    if isinstance(content, pa.Table):
        return _Table(who, content, part, manifest, hints).reading()
    return _read_array(who, np.asarray(content), part, manifest.task, hints)


def _read_array(who: str, array: np.ndarray, part: Part, task: Task, hints: Hints) -> Reading:
    if not 1 <= array.ndim <= 3:
        raise Fault("wrong-shape", f"{who} has shape {array.shape}. Give a row for each {part.label} row.")
    by_fold = part.y is None and array.ndim > 1 and array.shape[1] == part.rows.count and array.dtype.kind in "fiub"
    if by_fold and len(array) <= MOST_AVERAGED_FOLDS and (array.ndim == 3 or len(array) != part.rows.count):
        array = array.mean(axis=0, dtype=float)
    placement = by_position(who, len(array), part)
    if hints.columns and array.ndim == 2:
        names = [str(place) for place in range(array.shape[1])]
        array = array[:, [names.index(name) for name in _chosen(who, hints.columns, names)]]
    if array.ndim == 2 and array.shape[1] > 1 == task.width and hints.classes is None and not _adds_to_one(array, task):
        models = {str(place): as_columns(who, column, task) for place, column in enumerate(array.T)}
    else:
        models = {"": as_columns(who, array, task, hints.classes)}
    return Reading({name: placement.apply(values) for name, values in models.items()})


def _adds_to_one(array: np.ndarray, task: Task) -> bool:
    if array.shape[1] != len(task.classes) or array.dtype.kind not in "fiub":
        return False
    return not (np.abs(array.sum(axis=1) - 1) > ROW_SUM_ROUNDING).any()


def _chosen(who: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    found = [find_column(name, names) for name in wanted]
    if not all(found):
        raise Fault("wrong-shape", f"{who} has no column {listed(wanted)}; it has {listed(names)}. Check --column.")
    return list(filter(None, found))


class _Table:
    def __init__(self, who: str, table: pa.Table, part: Part, manifest: Manifest, hints: Hints) -> None:
        self.who, self.table, self.part, self.hints = who, table, part, hints
        self.task, self.manifest = manifest.task, manifest
        # Columns of text, each with a cell that is no number; and columns of labels, held as codes.
        self.words: dict[str, str] = {}
        self.coded: set[str] = set()
        self.placement = place_rows(who, table, part, hints.id, self._confirms)

    def _confirms(self, placement: Placement) -> bool:
        self.placement = placement
        found = (self._numbers(name) for name in self.table.column_names if self.part.y is not None)
        return any(v is not None and any(_close(v, truth) for truth in self._truths()) for v in found)

    def reading(self) -> Reading:
        table, task = self.table, self.task
        fold_names = [self.manifest.reserved.get("folds", "")]
        folds = [name for name in table.column_names if _FOLD.fullmatch(name) or find_column(name, fold_names)]
        names = [name for name in table.column_names if name not in (*self.placement.used, *folds)]
        features = [name for name in self.manifest.train_columns if name not in task.targets]
        carried = [name for name in names if find_column(name, features) and not name.isdigit()]
        wanted = _chosen(self.who, self.hints.columns, table.column_names) if self.hints.columns else None
        truths = [name for name in names if self._is_named_as_truth(name)]
        columns = {
            name: values
            for name in dict.fromkeys([*wanted, *truths] if wanted else (n for n in names if n not in carried))
            if (values := self._numbers(name)) is not None
        }
        self._drop_truth(columns, wanted or [])
        if wanted:
            columns = {name: columns[name] for name in wanted if name in columns}
        elif carried and any(map(self._is_named_as_prediction, columns)):
            columns = {name: values for name, values in columns.items() if self._is_named_as_prediction(name)}
        for name, cell in self.words.items():
            if not columns or (self._is_named_as_prediction(name) and not self._is_named_as_truth(name)):
                raise Fault(
                    "not-numbers",
                    f"{self.who} has {cell!r} in column {name!r}, where a number belongs. Give plain numbers.",
                )
        named = bool(wanted) or any(map(self._is_named_as_prediction, columns))
        own_folds = self._own_folds(folds[0]) if folds and self.part.y is not None else None
        return Reading(self._models(columns, bool(wanted)), own_folds, self.placement.extra, carried, named)

    def _own_folds(self, name: str) -> np.ndarray:
        values = as_values(self.table[name]).to_pandas()
        codes = pd.factorize(values.where(values != -1), sort=True)[0]
        return np.nan_to_num(self.placement.apply(codes), nan=-1).astype(np.int32)

    def _is_named_as_truth(self, name: str) -> bool:
        return bool(_TRUTH.fullmatch(name) or find_column(name, self.task.targets)) and name not in self.placement.used

    def _is_named_as_prediction(self, name: str) -> bool:
        return bool({"oof", "prediction"} & set(roles_in(name)) or find_column(name, self.task.targets))

    def _numbers(self, name: str) -> np.ndarray | None:
        """The column in file order, with labels that are words as their codes. None if it is neither."""
        column = as_values(self.table[name])
        if column.null_count == len(column) and len(self.table.column_names) > len(self.placement.used) + 1:
            return None
        if (
            self.task.classes
            and isinstance(self.task.classes[0], str)
            and is_text(labels := as_labels(self.table[name]))
        ):
            places, distinct = pd.factorize(labels.to_numpy())
            codes = [class_code(label, self.task) for label in distinct[: len(self.task.classes) + 1]]
            if None not in codes and len(codes) == len(distinct):
                self.coded.add(name)
                return self.placement.apply(np.array([*codes, np.nan])[places])
        kind = column.type
        if (
            pa.types.is_floating(kind)
            or pa.types.is_integer(kind)
            or pa.types.is_boolean(kind)
            or pa.types.is_decimal(kind)
        ):
            numbers = column if pa.types.is_floating(kind) else column.cast(pa.float64(), safe=False)
            return self.placement.apply(numbers.to_numpy())
        if is_text(column):
            cells = column.to_pandas().dropna()
            self.words[name] = cells.iloc[int(pd.to_numeric(cells, errors="coerce").isna().argmax())]
        return None

    def _truths(self) -> list[np.ndarray]:
        """The target in each form that a file may carry it."""
        assert self.part.y is not None
        y = self.part.y.reshape(len(self.part.y), -1).T
        if not self.task.classes:
            with np.errstate(all="ignore"):
                return [*y, *np.log(y), *np.log1p(y)]
        return [*y, *(() if isinstance(self.task.classes[0], str) else self.task.labels(y).astype(float))]

    def _drop_truth(self, columns: dict[str, np.ndarray], wanted: list[str]) -> bool:
        """Drop the true values, unless nothing else is there. Return whether they confirm the row order."""
        if self.part.y is None or len(columns) < 2:
            return False
        truths, confirmed = self._truths(), False
        for name, values in list(columns.items()):
            known = ~np.isnan(values)
            if name in wanted or len(columns) == 1 or not known.any():
                continue
            if any(_close(values[known], truth[known]) for truth in truths):
                confirmed = True
                del columns[name]
            elif self._is_named_as_truth(name) and any(_close(np.sort(values), np.sort(truth)) for truth in truths):
                wrong = min(np.count_nonzero(~np.isclose(values, truth)) for truth in truths)
                raise Fault(
                    "oof-misaligned",
                    f"{self.who} has a column {name!r} that is train's target in another order "
                    f"({counted(wrong, 'row')} differ), so its rows are not where they belong. "
                    "Save it with the right ids.",
                )
        return confirmed

    def _models(self, columns: dict[str, np.ndarray], chosen: bool) -> dict[str, np.ndarray]:
        task, who = self.task, self.who

        def stacked(names: Sequence[str]) -> np.ndarray:
            return np.array([columns[name] for name in names]).T

        if self.hints.classes is not None and columns:
            return {"": as_columns(who, stacked(list(columns)), task, self.hints.classes)}
        groups = task.column_groups(list(columns))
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
        if unnamed_classes or len(task.targets) > 1 or (task.kind == "multiclass" and len(rest) > 1):
            several = len(task.targets) > 1
            raise Fault(
                "ambiguous",
                f"{who} has the columns {listed(rest)}, "
                f"which do not name {listed(task.targets if several else task.classes)}. "
                + (
                    "Rename them, or give them in that order with --column."
                    if several
                    else "Say each column's class with --classes (in Python, classes=)."
                ),
            )
        if self.part.y is None and len(rest) > 1 and all(map(_OF_ONE_FOLD.fullmatch, rest)):
            return {"": stacked(rest).mean(axis=1, keepdims=True, dtype=float)}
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
        if name in self.coded and task.has_class_columns:
            return np.where(np.isnan(values[:, None]), np.nan, values[:, None] == np.arange(task.width))
        negative = str(task.classes[0]) if task.kind == "binary" else "0"
        if not negative[0].isdigit() and re.fullmatch(rf"(?i)(p|prob\w*?|pred\w*?)[_ ]{re.escape(negative)}", name):
            values = 1 - values
        return as_columns(f"{self.who} (column {name!r})", values, task)

    def _key(self, name: str) -> str:
        """What is left of a column's name without the words that any model's column might have."""
        key = without_roles(re.sub(rf"(?i)(?<![a-z]){re.escape(self.task.targets[0])}(?![a-z])", "", name))
        return "" if _NO_NAME.fullmatch(key) else key


def _close(values: np.ndarray, truth: np.ndarray) -> bool:
    return all(np.allclose(values[rows], truth[rows], rtol=1e-5, atol=0) for rows in (slice(100), slice(None)))
