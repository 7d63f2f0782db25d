"""Matching a table's rows to known ones: by id, by row number, or else by position."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list, pluralize, warn
from kaggle_blend.findings import InputError
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.importers.row_labels import Role, label_roles
from kaggle_blend.importers.split import Alignment, Split, by_position
from kaggle_blend.io.dtypes import as_ids, as_values, is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import PANDAS_INDEX, find_column

HEAD_ROWS = 200


def id_columns(names: Sequence[str], rows: RowIndex) -> list[str]:
    found = [find_column(name, names) for name in rows.names]
    if all(found):
        return list(filter(None, found))
    return []


def align_table(
    who: str,
    table: pa.Table,
    split: Split,
    given: Sequence[str] | None = None,
    is_confirmed: Callable[[Alignment], bool] = lambda _: False,
) -> Alignment:
    """`given` names the id columns, if the user did; empty means by position.

    `is_confirmed` says whether true values that came with the rows bear an alignment out.
    """
    names, rows = table.column_names, split.rows
    labels = label_roles(names, rows.names)
    if given is not None:
        keys = [find_column(name, names) for name in given]
        if not all(keys) or len(keys) not in (0, len(rows.ids)):
            raise InputError(
                "wrong-rows",
                f"{who} has the columns {format_list(names)}. "
                f"--id (in Python, id=) must name those that match {format_list(rows.names) or 'no id'}.",
            )
        chosen = list(filter(None, keys))
        if chosen:
            aligned = _by_id(who, _ids_in(table, chosen, rows), split)
        else:
            aligned = by_position(who, len(table), split)
        return replace(aligned, used=[*chosen, *labels])
    if ids := id_columns(names, rows):
        return replace(_by_id(who, _ids_in(table, ids, rows), split), used=list(labels))
    if len(names) > 1:
        labels |= {name: "counter" for name in names if name not in labels and _counts_rows(name, table[name], split)}
    for name in dict.fromkeys([*labels, *names[: len(names) > 1]]) if len(rows.ids) == 1 else ():
        if labels.get(name) == "row number" and _row_numbers(table[name], split) is not None:
            continue
        if joined := _by_unnamed_id(who, table, name, labels.get(name), split, is_confirmed):
            return replace(joined, used=[name, *labels])
    return replace(_by_row_number(who, table, labels, split, is_confirmed), used=list(labels))


def _counts_rows(name: str, column: pa.ChunkedArray, split: Split) -> bool:
    """Whether a column of any other name holds each row's number. Ranks look the same, so their names count."""
    if len(column) < 20 or roles_in(name) or "rank" in name.lower() or find_column(name, split.data_columns):
        return False
    return _whole_numbers(column[:HEAD_ROWS]) is not None and _row_numbers(column, split) is not None


def _whole_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    column = as_values(column)
    if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    numbers = column.to_numpy()
    is_whole = numbers.dtype.kind != "f" or ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all()
    if is_whole:
        return numbers.astype(np.int64)
    return None


def _row_numbers(column: pa.ChunkedArray, split: Split) -> np.ndarray | None:
    """The column as indices, if it holds the number of each row once, counted from 0 or from 1."""
    if not len(column) or not split.fits(len(column)) or (numbers := _whole_numbers(column)) is None:
        return None
    is_whole = len(column) == split.rows.count or split.required is None
    if is_whole:
        wanted = np.arange(len(column))
    else:
        wanted = np.flatnonzero(np.asarray(split.required))
    start = numbers.min() - wanted[0]
    if start not in (0, 1, split.first_row, split.first_row + 1) or not np.array_equal(
        np.sort(numbers) - start, wanted
    ):
        return None
    return numbers - start


def as_ids_like(column: pa.ChunkedArray, ours: pa.ChunkedArray) -> pa.ChunkedArray:
    """As ids. NumPy and R write whole numbers as `5.0e+03`."""
    ids = as_ids(column)
    if is_text(ids) and not is_text(ours) and (numbers := _whole_numbers(ids)) is not None:
        return pa.chunked_array([numbers])
    return ids


def _ids_in(table: pa.Table, names: Sequence[str], rows: RowIndex) -> RowIndex:
    return RowIndex(
        names, [as_ids_like(table[name], ours) for name, ours in zip(names, rows.ids, strict=True)], len(table)
    )


def _by_unnamed_id(
    who: str, table: pa.Table, name: str, role: Role | None, split: Split, is_confirmed: Callable[[Alignment], bool]
) -> Alignment | None:
    """Join on a column that holds the ids under another name, unless it only numbers the rows."""
    rows = split.rows
    head = _ids_in(table[:HEAD_ROWS], [name], rows)
    if head.repeats().any() or rows.locate(head, exactly=role in (None, "counter")).min(initial=0) < 0:
        return None
    theirs, indices = _ids_in(table, [name], rows), _row_numbers(table[name], split)
    is_ascending = not is_text(theirs.ids[0]) and (np.diff(theirs.ids[0].to_numpy()) > 0).all()
    try:
        joined = _by_id(who, theirs, split)
    except InputError:
        if indices is not None or (is_ascending and split.fits(len(table)) and role == "index"):
            return None
        raise
    if indices is None or joined.indices is None or np.array_equal(joined.indices, indices):
        return joined
    # The ids are the row numbers in another order, so the column could be either.
    numbered = Alignment(rows.count, indices)
    if confirmed := [alignment for alignment in (joined, numbered) if is_confirmed(alignment)]:
        return confirmed[0]
    if is_ascending and role == "index" and theirs.ids[0][0].as_py() == 0:
        return None
    is_id = not is_ascending or role == "other id"
    warn(
        f"{who} has {_described(name)} that could hold the ids or the row numbers, and it was read as the "
        f"{'ids' if is_id else 'row numbers'}. Name it {format_list(rows.names)} if it is the id, and drop it if "
        "the rows are in file order."
    )
    if is_id:
        return joined
    return None


def _by_row_number(
    who: str, table: pa.Table, labels: Mapping[str, Role], split: Split, is_confirmed: Callable[[Alignment], bool]
) -> Alignment:
    """By position, unless a column that labels the rows says that they are in another order."""
    rows, in_order = split.rows, by_position(who, len(table), split)
    for name in sorted(labels, key=lambda name: labels[name] != "row number"):
        if id_name := find_column(name, rows.names):
            ours = rows.ids[list(rows.names).index(id_name)]
            if in_order.indices is not None:
                ours = ours.take(in_order.indices)
            if as_ids_like(table[name], ours).equals(ours):
                continue
            raise _unclear_order(who, name, rows)
        indices = _row_numbers(table[name], split)
        numbers = _whole_numbers(table[name]) if indices is None else indices
        if numbers is not None and (np.diff(numbers) > 0).all():
            continue
        if indices is not None:
            numbered = Alignment(rows.count, indices)
            if is_confirmed(numbered):
                return numbered
            if is_confirmed(in_order):
                return in_order
            if labels[name] == "row number":
                return numbered
        raise _unclear_order(who, name, rows)
    return in_order


def _described(column: str) -> str:
    if PANDAS_INDEX.fullmatch(column):
        return "an index"
    return f"a column {column!r}"


def _unclear_order(who: str, column: str, rows: RowIndex) -> InputError:
    cure = "Sort it"
    if rows.ids:
        cure = f"Add the id ({format_list(rows.names)})"
    return InputError(
        "ambiguous",
        f"{who} has no ids that match, and {_described(column)} that suggests that the rows are in another order. "
        f"{cure}, or if they are in the file's row order, drop it: .reset_index(drop=True), or --id none for `add`.",
    )


def _by_id(who: str, theirs: RowIndex, split: Split) -> Alignment:
    rows = split.rows
    if rows.same_as(theirs):
        return Alignment(rows.count)
    indices = rows.locate(theirs)
    counts = np.bincount(indices + 1, minlength=rows.count + 1)[1:]
    if counts.max(initial=0) > 1:
        raise InputError(
            "repeated-ids",
            f"{who} has {pluralize(np.count_nonzero(counts > 1), 'id')} more than once (first "
            f"{rows.describe(int((counts > 1).argmax()))}). Save it again with one row for each id.",
        )
    missing = (counts == 0) & split.needed
    if missing.any():
        unknown = indices < 0
        besides = ""
        if unknown.any():
            besides = f", and has {unknown.sum():,} unknown (first {theirs.describe(int(unknown.argmax()))})"
        raise InputError(
            "missing-ids",
            f"{who} lacks {missing.sum():,} of the {rows.count:,} {split.label} ids (first "
            f"{rows.describe(int(missing.argmax()))}){besides}. Save it again with one row for each id.",
        )
    return Alignment(rows.count, indices)
