"""A submission's format: a layout of rows, and a kind of cell."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
import pyarrow as pa

from kaggle_blend.codec import Stored
from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import find_column
from kaggle_blend.metrics.scorer import Response
from kaggle_blend.submission import cells as kinds
from kaggle_blend.submission.layouts import (
    Columns,
    Layout,
    Melted,
    StoredLayout,
    SubmissionRows,
)
from kaggle_blend.tasks.targets import OneHot
from kaggle_blend.tasks.task import Task


@dataclass(frozen=True)
class SubmissionFormat:
    """`columns` take the predictions: one for each class if `per_class`, and otherwise one for each of a model's.

    If the layout is melted, they are the columns that it melts. `id_columns` maps the header's ids to their names in
    the test file. `class_labels` are the classes as the submission writes them, unless it wants `codes` in their
    place. A `label_column` takes the label, beside `columns` of probabilities. A `separator` is what a cell lists
    labels with. `repeats` are more columns that hold what the first of `columns` does. `task` and `response` are stored
    elsewhere.
    """

    task: Annotated[Task, Stored(is_given=True)]
    response: Annotated[Response, Stored(is_given=True)]
    header: list[str]
    columns: list[str]
    id_columns: Annotated[dict[str, str], Stored(key="sources")]
    per_class: bool
    class_labels: Annotated[list[str], Stored(key="spellings")]
    has_header: Annotated[bool, Stored(omit_default=True)] = True
    codes: Annotated[list[str] | None, Stored(omit_default=True)] = None
    label_column: Annotated[str | None, Stored(omit_default=True)] = None
    separator: Annotated[str | None, Stored(omit_default=True)] = None
    repeats: Annotated[list[str], Stored(omit_default=True)] = field(default_factory=list)
    layout: Annotated[StoredLayout, Stored(omit_default=True)] = field(default_factory=Layout)

    @property
    def labels(self) -> list[str]:
        """What is written for each class."""
        return self.codes or self.class_labels

    @property
    def cells(self) -> kinds.Numbers:
        kind = kinds.Numbers
        if self.label_column:
            if self.per_class:
                kind = kinds.ClassProbabilitiesAndLabel
            else:
                kind = kinds.ProbabilityAndLabel
        elif self.per_class:
            is_decided = self.response == "labels" and isinstance(self.task.target, OneHot)
            kind = kinds.ClassFlags if is_decided else kinds.ClassProbabilities
        elif self.response == "top":
            # Of several yes/no targets, the guesses are their names.
            if len(self.task.targets) > 1:
                names = list(self.task.targets)
            else:
                names = self.labels
            return kinds.Guesses(self.task, names, self.separator or " ")
        elif self.response == "labels":
            kind = kinds.LabelSet if self.separator else kinds.Labels
        return kind(self.task, self.labels, self.separator or " ")

    @property
    def cell_names(self) -> list[str]:
        if self.label_column:
            return [*self.columns, self.label_column]
        return self.columns

    @property
    def value_columns(self) -> list[str]:
        """The header's columns that hold predictions."""
        if isinstance(self.layout, Melted):
            return list(self.layout.values)
        return [*self.cell_names, *self.repeats]

    @property
    def test_columns(self) -> list[str]:
        """Those that the submission's rows are made from."""
        return [*self.id_columns.values(), *self.layout.test_columns]

    def row_ids(self, test_ids: Sequence[str]) -> list[str]:
        """The columns that tell test rows apart, even where `init` saw no test rows."""
        return list(test_ids or (self.id_columns.values() if self.layout.per_test_row.has_row_ids else ()))

    def key_columns(self, test_ids: Sequence[str]) -> list[str]:
        """The header's columns that tell a submission's rows apart."""
        is_grouped = not self.layout.per_test_row.has_row_ids
        keys = [name for name, source in self.id_columns.items() if is_grouped or source in test_ids]
        if keys and isinstance(self.layout, Melted):
            return list(dict.fromkeys([*keys, self.layout.column]))
        return keys

    def rows_for(self, test: Columns, count: int) -> SubmissionRows:
        """In the order of `test`, which has `test_columns` for `count` rows."""
        ids = {name: test[source] for name, source in self.id_columns.items()}
        rows = self.layout.rows(ids, list(ids), test, count)
        # Any other column of a melted sample counts its rows.
        counters = set(self.header) - {*rows.ids, *self.value_columns}
        return replace(
            rows, ids=rows.ids | {name: pa.chunked_array([np.arange(len(rows.places))]) for name in counters}
        )

    def write(self, rows: SubmissionRows, decided: np.ndarray, probabilities: kinds.Probabilities) -> pa.Table:
        """From predictions in the test file's order, already averaged over `layout.units(rows)`."""
        written = dict(zip(self.cell_names, self.cells.write(decided, probabilities), strict=True))
        written |= dict.fromkeys(self.repeats, written[self.cell_names[0]])
        return pa.table(rows.ids | self.layout.write(rows, written)).select(self.header)

    def read(self, rows: SubmissionRows, table: pa.Table, who: object = "The submission") -> np.ndarray:
        """`(test rows, columns)` as a model would give them, from a table with the rows in any order.

        Labels come as votes of 0 and 1, and ranked lists as falling scores. A cell that is not asked for is NaN.
        """
        try:
            found = self.layout.read(rows, self.values_in(rows, table))
            return self.cells.read([found[name] for name in self.cell_names])
        except InputError as error:
            raise InputError(error.code, f"{who} {error}") from None

    def columns_in(self, table: pa.Table) -> Columns:
        """Those of the header that the table has, in any letter case, or by position if it is to have no header."""
        names = [find_column(name, table.column_names) for name in self.header]
        if not self.has_header and not all(names):
            if table.num_columns == len(self.header):
                return dict(zip(self.header, table.columns, strict=True))
            return {}
        return {name: table[found] for name, found in zip(self.header, names, strict=True) if found}

    def values_in(self, rows: SubmissionRows, table: pa.Table) -> Columns:
        """The table's `value_columns`, in the order of `rows`. An error's message lacks its subject."""
        columns = self.columns_in(table)
        if len(columns) < len(self.header):
            found = format_list(table.column_names)
            raise InputError("wrong-header", f"has the columns {found}. Make them {format_list(self.header)}.")
        if len(table) != len(rows.places):
            raise InputError("wrong-rows", f"has {pluralize(len(table), 'row')}. It needs {len(rows.places):,}.")
        values = {name: columns[name] for name in self.value_columns}
        if all(columns[name].equals(rows.ids[name]) for name in rows.keys):
            return values
        given = RowIndex.of(pa.table(columns), rows.keys)
        if given.same_as(rows.index):
            return values
        order = given.locate(rows.index)
        if order.min(initial=0) < 0:
            lacking = rows.index.describe(int(order.argmin()))
            raise InputError("missing-ids", f"lacks {lacking}. Give each of the sample's ids once.")
        return {name: column.take(order) for name, column in values.items()}

    def __str__(self) -> str:
        """What is unusual about it."""
        listed = ""
        if self.separator:
            listed = f"labels in one cell, with {self.separator!r} between them"
        return "; ".join(filter(None, [self.layout.describe(format_list(self.id_columns.values())), listed]))
