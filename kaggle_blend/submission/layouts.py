"""How a submission's rows stand to the test rows. What is in the cells is no concern here."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.io.ids import UNKNOWN, RowIndex
from kaggle_blend.lazy import pc
from kaggle_blend.submission.lists import as_text, join_lists, split_lists

Columns = dict[str, pa.ChunkedArray]


@dataclass(frozen=True)
class SubmissionRows:
    """The rows of one submission, for `test_count` test rows.

    `ids` are its columns other than predictions, and `keys` those of them that tell its rows apart. `places` has
    the first test row that each row stands for, or -1. `parts` has each row's index among a melted layout's parts.
    For each test row, `groups` has the first one that shares its submission row, and `items` the candidate's name.
    """

    ids: Columns
    keys: list[str]
    places: np.ndarray
    test_count: int
    parts: np.ndarray | None = None
    groups: np.ndarray | None = None
    items: pa.ChunkedArray | None = None

    @property
    def index(self) -> RowIndex:
        return RowIndex(self.keys, [self.ids[name] for name in self.keys], len(self.places))

    def take(self, rows: np.ndarray) -> "SubmissionRows":
        ids = {name: column.take(rows) for name, column in self.ids.items()}
        return replace(self, ids=ids, places=self.places[rows], parts=None if self.parts is None else self.parts[rows])


def take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    """With a null where the row is -1."""
    return column.take(pa.array(rows, mask=rows < 0))


@dataclass(frozen=True)
class Layout:
    """A row for each test row. Subclasses lay the same cells out in other ways."""

    stored_name = "test_rows"

    has_row_ids: ClassVar[bool] = True

    @property
    def test_columns(self) -> list[str]:
        """Those that it needs, besides the submission's ids."""
        return []

    @property
    def per_test_row(self) -> "Layout":
        """The layout but for melting."""
        return self

    def rows(self, ids: Columns, keys: list[str], test: Columns, count: int) -> SubmissionRows:
        """In the test file's order. `ids` has a value for each test row, under the submission's names."""
        return SubmissionRows(ids, keys, np.arange(count), count)

    def units(self, rows: SubmissionRows) -> np.ndarray | None:
        """Codes of the test rows whose predictions are averaged, if any are."""
        return None

    def write(self, rows: SubmissionRows, cells: Columns) -> Columns:
        """From cells in the test file's order to the submission's columns."""
        if np.array_equal(rows.places, np.arange(rows.test_count)):
            return cells
        return {name: column.take(rows.places) for name, column in cells.items()}

    def read(self, rows: SubmissionRows, columns: Columns) -> Columns:
        """The way back from `write`. What the submission does not ask for is null."""
        row_of = _row_of_each_test_row(rows)
        return {name: take(column, row_of) for name, column in columns.items()}

    def describe(self, ids: str) -> str:
        return ""


def _row_of_each_test_row(rows: SubmissionRows) -> np.ndarray:
    # The last place takes the rows that stand for no test row.
    row_of = np.full(rows.test_count + 1, UNKNOWN)
    row_of[rows.places] = np.arange(len(rows.places))
    if rows.groups is None:
        return row_of[:-1]
    return row_of[rows.groups]


def _grouped_rows(ids: Columns, count: int) -> SubmissionRows:
    groups = RowIndex(list(ids), list(ids.values()), count).first_rows()
    every_row = SubmissionRows(ids, list(ids), np.arange(count), count, groups=groups)
    return every_row.take(np.flatnonzero(groups == np.arange(count)))


class Aggregated(Layout):
    """A row for each value of the id columns, which several test rows share."""

    stored_name = "aggregated"

    has_row_ids = False

    def rows(self, ids: Columns, keys: list[str], test: Columns, count: int) -> SubmissionRows:
        return _grouped_rows(ids, count)

    def units(self, rows: SubmissionRows) -> np.ndarray | None:
        return rows.groups

    def describe(self, ids: str) -> str:
        return f"a row for each {ids}, whose test rows are averaged"


@dataclass(frozen=True)
class Candidates(Layout):
    """A row for each group, which lists the `item` of its `k` best test rows. Numbers are padded to `digits`."""

    stored_name = "candidates"

    item: str
    k: int
    separator: str = " "
    digits: int = 0

    has_row_ids = False

    @property
    def test_columns(self) -> list[str]:
        return [self.item]

    def rows(self, ids: Columns, keys: list[str], test: Columns, count: int) -> SubmissionRows:
        items = pc.utf8_lpad(test[self.item].cast(pa.string()), self.digits, "0")
        pairs = RowIndex([*ids, self.item], [*ids.values(), items], count)
        pairs.check_unique("The test data", "Keep one row for each candidate of a group.")
        if (spaced := pc.index(pc.match_substring(items, self.separator), True).as_py()) >= 0:
            raise BlendError(
                f"The candidate {items[spaced].as_py()!r} in {self.item!r} holds {self.separator!r}, which also "
                "separates the submission's list. Name the candidates as the competition does."
            )
        return replace(_grouped_rows(ids, count), items=items)

    def write(self, rows: SubmissionRows, cells: Columns) -> Columns:
        assert rows.items is not None
        ((name, scores),), row_of = cells.items(), _row_of_each_test_row(rows)
        order = np.lexsort((-scores.to_numpy(), row_of))
        sizes = np.bincount(row_of, minlength=len(rows.places))
        best = order[np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < self.k]
        return {name: join_lists(rows.items.take(best), sizes.clip(max=self.k), self.separator)}

    def find(self, rows: SubmissionRows, lists: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry of the lists: its submission row, its rank from 0, and its test row or -1."""
        assert rows.items is not None
        listed, owners, ranks = split_lists(lists, self.separator)
        names = ["row", self.item]
        known = RowIndex(names, [pa.chunked_array([_row_of_each_test_row(rows)]), rows.items], rows.test_count)
        return owners, ranks, known.locate(RowIndex(names, [pa.chunked_array([owners]), listed], len(owners)), True)

    def read(self, rows: SubmissionRows, columns: Columns) -> Columns:
        """Scores that fall from 1 down the list. A candidate that is not listed gets 0."""
        ((name, lists),) = columns.items()
        _, ranks, found = self.find(rows, lists)
        scores = np.zeros(rows.test_count + 1)
        np.maximum.at(scores, found, 1 - ranks / max(self.k, ranks.max(initial=0) + 1))
        return {name: pa.chunked_array([scores[:-1]])}

    def describe(self, ids: str) -> str:
        return f"a row for each {ids}, which lists its best {self.k} of {self.item!r}"


@dataclass(frozen=True)
class Melted(Layout):
    """Each row of the `inner` layout becomes a row for each of `parts`, with its cells in the `values` columns.

    A part is written in `column`: alone, or else after or before the id there, with the `separator` between them.
    """

    stored_name = "melted"

    inner: "StoredLayout"
    column: str
    position: Literal["alone", "after", "before"]
    parts: tuple[str, ...]
    values: tuple[str, ...]
    separator: str = ""

    @property
    def per_test_row(self) -> Layout:
        return self.inner

    def cell_name(self, part: str, value: str) -> str:
        """What the column would be called if the submission were not melted."""
        if len(self.parts) == 1:
            return value
        if len(self.values) == 1:
            return part
        return f"{part}_{value}"

    def rows(self, ids: Columns, keys: list[str], test: Columns, count: int) -> SubmissionRows:
        whole = self.inner.rows(ids, keys, test, count)
        wide_rows, parts = np.divmod(np.arange(len(whole.places) * len(self.parts)), len(self.parts))
        rows, named = whole.take(wide_rows), pa.chunked_array([pa.array(self.parts, pa.string()).take(parts)])
        if self.position != "alone":
            pieces = [as_text(rows.ids[self.column]), named]
            named = pc.binary_join_element_wise(*(pieces if self.position == "after" else pieces[::-1]), self.separator)
        keys = []
        if rows.keys:
            keys = list(dict.fromkeys([*rows.keys, self.column]))
        return replace(rows, ids=rows.ids | {self.column: named}, keys=keys, parts=parts)

    def ids_in(self, name: str, submission: pa.Table) -> pa.ChunkedArray:
        """One of a submission's id columns, less the parts."""
        if name != self.column:
            return submission[name]
        parts, separator = "|".join(map(re.escape, self.parts)), re.escape(self.separator)
        if self.position == "after":
            pattern = f"{separator}({parts})$"
        else:
            pattern = f"^({parts}){separator}"
        return pc.replace_substring_regex(as_text(submission[name]), pattern, "", max_replacements=1)

    def units(self, rows: SubmissionRows) -> np.ndarray | None:
        return self.inner.units(rows)

    def write(self, rows: SubmissionRows, cells: Columns) -> Columns:
        assert rows.parts is not None
        places, columns = rows.parts.astype(np.int64) * rows.test_count + rows.places, {}
        for value in self.values:
            by_part = [cells[self.cell_name(part, value)] for part in self.parts]
            if len({column.type for column in by_part}) != 1:
                by_part = list(map(as_text, by_part))
            columns[value] = pa.chunked_array([chunk for column in by_part for chunk in column.chunks]).take(places)
        return columns

    def rows_of_parts(self, rows: SubmissionRows) -> np.ndarray:
        """`(parts, test rows)`: the submission's row that holds each cell, or -1."""
        row_of = np.full((len(self.parts), rows.test_count), UNKNOWN)
        row_of[rows.parts, rows.places] = np.arange(len(rows.places))
        if rows.groups is None:
            return row_of
        return row_of[:, rows.groups]

    def read(self, rows: SubmissionRows, columns: Columns) -> Columns:
        columns = {name: pa.chunked_array([column.combine_chunks()]) for name, column in columns.items()}
        return {
            self.cell_name(part, value): take(columns[value], row_of)
            for part, row_of in zip(self.parts, self.rows_of_parts(rows), strict=True)
            for value in self.values
        }

    def describe(self, ids: str) -> str:
        example = self.separator.join(["ID", self.parts[0]][:: 1 if self.position == "after" else -1])
        if self.position == "alone":
            how = f"named in {self.column!r}"
        else:
            how = f"as in {example!r}"
        melted = f"{pluralize(len(self.parts), 'row')} for each {ids}, {how}"
        return melted + ("" if self.inner.has_row_ids else ", with its test rows averaged")


# As a hint, it has the name of the layout stored.
StoredLayout = Layout | Aggregated | Candidates | Melted
