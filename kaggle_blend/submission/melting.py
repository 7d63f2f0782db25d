"""Recognising a sample with a row for each id and target, and restating it with a column for each target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np
import pyarrow as pa

from kaggle_blend.io.dtypes import as_ids, is_text
from kaggle_blend.io.ids import UNKNOWN, RowIndex
from kaggle_blend.lazy import pc, pd
from kaggle_blend.submission.layouts import Layout, Melted, SubmissionRows, take
from kaggle_blend.submission.lists import as_text

MAX_PARTS = 20_000
# Parts are looked for in so many cells at a time, and then matched in all.
CELLS_PER_SEARCH = 2_000


@dataclass(frozen=True)
class MeltedSample:
    """`wide` has each id once. `table` is the sample itself, with each row's place in `wide` and its part."""

    layout: Melted
    wide: pa.Table
    table: pa.Table
    wide_rows: np.ndarray
    parts: np.ndarray

    @property
    def is_full(self) -> bool:
        return len(self.table) == len(self.wide) * len(self.layout.parts)

    def rows(self, wide: SubmissionRows) -> SubmissionRows:
        """The sample's rows, given those of `wide`."""
        ids = {name: as_ids(self.table[name]) for name in self.table.column_names if name not in self.layout.values}
        keys = []
        if wide.keys:
            keys = list(dict.fromkeys([*wide.keys, self.layout.column]))
        return replace(wide, ids=ids, keys=keys, places=wide.places[self.wide_rows], parts=self.parts)


def _widened(layout: Melted, table: pa.Table, ids: pa.Table, parts: np.ndarray) -> MeltedSample | None:
    first, wide_rows = np.unique(RowIndex.of(ids, ids.column_names).first_rows(), return_inverse=True)
    if len(first) * len(layout.parts) > 50 * len(table):
        return None
    row_of = np.full((len(layout.parts), len(first)), UNKNOWN)
    row_of[parts, wide_rows] = np.arange(len(table))
    if np.count_nonzero(row_of >= 0) < len(table):
        return None
    wide, values = ids.take(first), table.select(layout.values).combine_chunks()
    cells = {
        layout.cell_name(part, value): take(values[value], part_rows)
        for part, part_rows in zip(layout.parts, row_of, strict=True)
        for value in layout.values
    }
    wide = pa.table([*wide.columns, *cells.values()], [*wide.column_names, *cells])
    if len(set(wide.column_names)) == wide.shape[1]:
        return MeltedSample(layout, wide, table, wide_rows, parts)
    return None


def named_in_a_column(table: pa.Table, ids: Sequence[str]) -> MeltedSample | None:
    """If the `ids` repeat, and another column says what each row is for."""
    others = [name for name in table.column_names if name not in ids]
    if not ids or len(others) < 2:
        return None
    rows = RowIndex.of(table, ids)
    if any(column.null_count for column in rows.ids) or not rows.repeats().any():
        return None
    counters = [name for name in others[:-1] if _counts_rows(table[name])]
    others = [name for name in others if name not in counters]
    for name in others if len(others) > 1 else ():
        named = as_text(table[name]).combine_chunks().dictionary_encode()
        if 1 < len(named.dictionary) <= MAX_PARTS:
            values = tuple(other for other in others if other != name)
            layout = Melted(Layout(), name, "alone", tuple(named.dictionary.to_pylist()), values)
            if found := _widened(layout, table, table.select(ids), named.indices.to_numpy()):
                return found
    return None


def _counts_rows(column: pa.ChunkedArray) -> bool:
    numbers = as_ids(column)
    return not is_text(numbers) and bool((np.diff(np.sort(numbers.to_numpy())) == 1).all())


def joined_to_ids(table: pa.Table, column: str, known: pa.ChunkedArray) -> MeltedSample | None:
    """If each cell of `column` is one of the `known` ids, with a part's name after it or before it."""
    values = [name for name in table.column_names if name != column]
    known = pa.chunked_array([as_text(known).unique()])
    if not values or not is_text(table[column]):
        return None
    cells = as_text(table[column])
    positions: tuple[Literal["after", "before"], ...] = ("after", "before")
    for position in positions:
        step = 1 if position == "after" else -1
        if found := _split(*((cells, known) if step == 1 else map(pc.utf8_reverse, (cells, known)))):
            tails, parts, places = found
            separator = _separator(tails)
            is_decimal = len(tails) == 1 and not any(map(str.isalpha, tails[0]))
            if not is_decimal and (separator or not any(tail[0].isdigit() for tail in tails)):
                names = tuple(tail[len(separator) :][::step] for tail in tails)
                layout = Melted(Layout(), column, position, names, tuple(values), separator[::step])
                return _widened(layout, table, pa.table({column: known.take(places)}), parts)
    return None


def _separator(tails: list[str]) -> str:
    """The punctuation that they all start with."""
    starts = takewhile(lambda marks: len(set(marks)) == 1, zip(*(tail[:-1] for tail in tails), strict=False))
    return "".join(takewhile(lambda mark: not mark.isalnum(), (marks[0] for marks in starts)))


def _split(cells: pa.ChunkedArray, known: pa.ChunkedArray) -> tuple[list[str], np.ndarray, np.ndarray] | None:
    """The tails that follow the ids, and for each cell the index of its tail and of its id."""
    ids = known.combine_chunks()
    tails: dict[str, None] = {}
    parts, places, left = np.empty(len(cells), np.intp), np.empty(len(cells), np.intp), np.arange(len(cells))
    while len(left):
        # One cell first, so that a column that holds no ids is soon dismissed.
        searched = left[np.random.default_rng(0).integers(len(left), size=min(len(left), CELLS_PER_SEARCH))]
        found = _tails(cells.take(searched if tails else left[:1]).to_pylist(), ids)
        if found is None or len(tails := tails | found) > MAX_PARTS:
            return None
        for length in sorted(set(map(len, found))):
            rest = cells.take(left)
            part = pc.index_in(pc.utf8_slice_codeunits(rest, -length), pa.array(list(tails))).fill_null(UNKNOWN)
            ended = np.flatnonzero(part.to_numpy() >= 0)
            place = pc.index_in(pc.utf8_slice_codeunits(rest.take(ended), 0, -length), ids).fill_null(UNKNOWN)
            matched = ended[is_known := place.to_numpy() >= 0]
            parts[left[matched]], places[left[matched]] = part.to_numpy()[matched], place.to_numpy()[is_known]
            left = np.delete(left, matched)
    # Were each id to have a tail of its own, the cells would just be other ids.
    if len(tails) > 1 and np.bincount(places).max() == 1:
        return None
    parts, as_they_come = pd.factorize(parts)
    return np.array(list(tails), object)[as_they_come].tolist(), parts, places


def _tails(cells: list[str], ids: pa.Array) -> dict[str, None] | None:
    """What follows the longest id that starts each cell."""
    starts = pa.array([cell[:end] for cell in cells for end in range(1, min(len(cell), 200))], pa.string())
    known = set(starts.filter(pc.is_in(starts, ids)).to_pylist())
    tails: dict[str, None] = {}
    for cell in cells:
        if not (end := max((end for end in range(1, min(len(cell), 200)) if cell[:end] in known), default=0)):
            return None
        tails[cell[end:]] = None
    return tails


def ids_beside_names(cells: pa.ChunkedArray, names: Sequence[str]) -> pa.ChunkedArray | None:
    """With no test file, the ids are what is left of the cells that end or start with one of train's `names`."""
    cells = as_text(cells)
    for step, text in ((1, cells), (-1, pc.utf8_reverse(cells))):
        either = "|".join(re.escape(name[::step]) for name in names)
        if found := re.search(rf"[^\W_]([\W_]+)({either})$", text[0].as_py()):
            ids = pc.replace_substring_regex(text, f"{re.escape(found[1])}({either})$", "", max_replacements=1)
            if step == 1:
                return ids
            return pc.utf8_reverse(ids)
    return None
