"""Telling a table's predictions from its ids, folds, true values and features."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.importers.align_table import align_table
from kaggle_blend.importers.class_columns import PYCARET_LABEL, label_code, with_confidence_resolved
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.importers.split import Alignment, Split
from kaggle_blend.importers.true_values import TrueValues, is_named_as_truth
from kaggle_blend.io.dtypes import as_labels, as_values, is_text
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.store.manifest import Manifest

_FOLD = re.compile(r"(cv|k|sk)?_?folds?(_?(id|no|num|number|idx|index))?|resample", re.IGNORECASE)
# What R calls a vector, and a matrix's columns.
_R_DEFAULT = re.compile(r"x|[VX]\d+")


def chosen_columns(who: str, wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    found = [find_column(name, names) for name in wanted]
    if not all(found):
        raise InputError(
            "wrong-shape",
            f"{who} has no column {format_list(wanted)}; it has {format_list(names)}. Check column= (--column).",
        )
    return list(filter(None, found))


class TableColumns:
    def __init__(self, who: str, table: pa.Table, split: Split, manifest: Manifest, ids: Sequence[str] | None) -> None:
        self.who, self.table, self.split = who, table, split
        self.task, self.manifest = manifest.task, manifest
        # Columns of text, each with a cell that is no number; and columns of labels, held as codes.
        self._words: dict[str, str] = {}
        self.coded: set[str] = set()
        self._parsed: dict[str, np.ndarray | None] = {}
        if split.y is None:
            self._truth = None
        else:
            self._truth = TrueValues(split.y, self.task, table.column_names)
        self.alignment = align_table(who, table, split, ids, self._is_confirmed)
        fold_column = [manifest.reserved.get("folds", "")]
        self._folds = [name for name in table.column_names if _FOLD.fullmatch(name) or find_column(name, fold_column)]
        self._names = [name for name in table.column_names if name not in (*self.alignment.used, *self._folds)]

    def _is_confirmed(self, alignment: Alignment) -> bool:
        return self._truth is not None and any(
            self._truth.match(name, alignment.apply(values))
            for name in self.table.column_names
            if (values := self._numbers_or_codes(name)) is not None
        )

    def true_columns(self, names: Sequence[str]) -> set[str]:
        """Those of the columns that hold the true values. If they are in another order, so are the rows."""
        if self._truth is None:
            return set()
        columns = {
            name: self.alignment.apply(values)
            for name in names
            if name not in self.alignment.used and (values := self._numbers_or_codes(name)) is not None
        }
        return self._truth.among(self.who, columns)

    def predictions(self, wanted: Sequence[str] | None) -> dict[str, np.ndarray]:
        """The columns that may hold predictions, in file order. `wanted` are those that the user named."""
        columns = self._chosen(wanted) if wanted else self._found()
        candidates = wanted or set(self._names) - set(self.carried)
        for name, cell in self._words.items():
            is_class = self.task.prediction.has_class_columns and label_code(name, self.task) is not None
            is_prediction = (is_class or self.is_named_as_prediction(name)) and not is_named_as_truth(name, self.task)
            if find_column(name, list(candidates)) and (not columns or is_prediction):
                raise InputError(
                    "not-numbers",
                    f"{self.who} has {cell!r} in column {name!r}, where a number belongs. Give plain numbers.",
                )
        return columns

    def _chosen(self, wanted: Sequence[str]) -> dict[str, np.ndarray]:
        wanted = chosen_columns(self.who, wanted, self.table.column_names)
        others = set(self._names) - set(wanted)
        self.true_columns([name for name in self._names if name in others and is_named_as_truth(name, self.task)])
        columns = self._aligned(self._numeric([*wanted, *({PYCARET_LABEL} & others)]))
        if PYCARET_LABEL not in wanted:
            columns = with_confidence_resolved(self.who, columns, self.task)
        return {name: columns[name] for name in wanted if name in columns}

    def _found(self) -> dict[str, np.ndarray]:
        carried = set(self.carried)
        names = [name for name in self._names if name not in carried]
        columns = self._numeric(names)
        if len(self.task.targets) == 1:
            columns = {name: values for name, values in columns.items() if not np.isnan(values).all()} or columns
        columns = with_confidence_resolved(self.who, self._aligned(self._without_truths(columns, names)), self.task)
        named = []
        if carried:
            named = [name for name in columns if self.is_named_as_prediction(name)]
        # Among features, only named columns count. But a value named `pred` has a spread that may go by any name.
        if len(named) >= min(self.task.prediction.widths):
            return {name: columns[name] for name in named}
        return columns

    def _numeric(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        return {name: values for name in names if (values := self._numbers(name)) is not None}

    def _aligned(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: self.alignment.apply(values) for name, values in columns.items()}

    @cached_property
    def carried(self) -> list[str]:
        """The competition's own columns. R's default names for predictions may be those of features too."""
        task, names, ids = self.task, self._names, self.split.rows.names
        predicted = {*task.targets, *(task.target.columns if task.prediction.has_class_columns else ())}
        if len(task.targets) == 1 and task.width > 1 and not task.prediction.has_class_columns:
            # The sample may call a spread or a quantile what train calls a feature.
            predicted |= set(self.manifest.submission_format.columns)
        features = [name for name in self.manifest.train_columns if name not in predicted]
        carried = [
            name for name in names if name not in predicted and not name.isdigit() and find_column(name, features)
        ]
        has_real_id = any(find_column(name, ids) for name in self.alignment.used)
        is_whole_data = has_real_id and len(carried) >= len(features) - len(ids)
        is_narrow = len(names) <= max(len(task.classes), task.width)
        if is_narrow and not is_whole_data and all(map(_R_DEFAULT.fullmatch, names)):
            return []
        return carried

    def _without_truths(self, columns: dict[str, np.ndarray], names: Sequence[str]) -> dict[str, np.ndarray]:
        """Just enough columns are the prediction, whatever they hold. Tuning settings beside it are constant."""
        has_spare = len(columns) > len(self.task.targets)
        truths = self.true_columns([name for name in names if has_spare or name not in columns])
        rest = {name: values for name, values in columns.items() if name not in truths}
        columns = rest or dict(list(columns.items())[-self.task.width :])
        is_caret = {"obs", "pred"} <= set(names)
        settings = [name for name in columns if is_caret and np.ptp(columns[name]) == 0 and name != "pred"]
        return {name: values for name, values in columns.items() if name not in settings}

    def own_folds(self) -> np.ndarray | None:
        if not self._folds or self.split.is_test:
            return None
        values = as_values(self.table[self._folds[0]]).to_pandas()
        codes = pd.factorize(values.where(values != -1), sort=True)[0]
        return np.nan_to_num(self.alignment.apply(codes), nan=-1).astype(np.int32)

    @cached_property
    def _target_names(self) -> set[str]:
        return set(self.task.targets)

    def is_named_as_prediction(self, name: str) -> bool:
        is_said = name in self._target_names or {"oof", "prediction"} & set(roles_in(name))
        return bool(is_said or find_column(name, self.task.targets))

    def _numbers(self, name: str) -> np.ndarray | None:
        """The column as given, with labels that are words as their codes. None if it is neither."""
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        return self._parsed[name]

    def _parse(self, name: str) -> np.ndarray | None:
        column, task = as_values(self.table[name]), self.task
        if column.null_count == len(column):
            return np.full(len(column), np.nan)
        has_words = bool(task.classes) and (isinstance(task.classes[0], str) or is_text(column))
        if has_words and is_text(labels := as_labels(self.table[name])):
            indices, distinct = pd.factorize(labels.to_numpy())
            codes = [label_code(label, task) for label in distinct[: len(task.classes) + 1]]
            if None not in codes and len(codes) == len(distinct):
                self.coded.add(name)
                if isinstance(task.classes[0], str):
                    spelt = codes
                else:
                    spelt = [task.classes[code or 0] for code in codes]
                return np.array([*spelt, np.nan], float)[indices]
        if pa.types.is_floating(column.type):
            return column.to_numpy()
        if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
            return column.cast(pa.float64(), safe=False).to_numpy()
        if is_text(column) and len(cells := column.to_pandas().dropna()):
            self._words[name] = cells.iloc[int(pd.to_numeric(cells, errors="coerce").isna().argmax())]
        return None

    def _numbers_or_codes(self, name: str) -> np.ndarray | None:
        """Other words than train's may still stand for its classes."""
        values = self._numbers(name)
        if values is not None or name not in self._words or not self.task.classes:
            return values
        codes = pd.factorize(as_values(self.table[name]).to_numpy())[0]
        return np.where(codes < 0, np.nan, codes)
