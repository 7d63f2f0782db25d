"""Matching a frame's or a series' rows to known ones, by its id columns or its index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align_table import HEAD_ROWS, align_table, as_ids_like, id_columns
from kaggle_blend.importers.row_labels import Role, as_table, label_roles
from kaggle_blend.importers.split import Split, by_position
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd

__all__ = ["Split", "align", "by_position", "carried_ids", "label_columns"]


def carried_ids(values: Any, id_names: Sequence[str]) -> RowIndex | None:
    """The ids that a frame or series names, in columns of any letter case or in its index."""
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return None
    labels = as_table(values, id_names, only_labels=True)
    keys = id_columns(labels.column_names, RowIndex(id_names, [], 0))
    if keys:
        return replace(RowIndex.of(labels, keys), names=id_names)
    return None


def align(who: str, values: Any, split: Split, keep_ids: bool = False) -> Any:
    """A frame or series with the split's rows, in their order. Anything that has no index is returned as it is.

    With `keep_ids` the id columns stay, as features, and may have been scaled or encoded.
    """
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return values
    rows, labels = split.rows, label_columns(values, split, keep_ids)
    roles = label_roles(labels.column_names, rows.names)
    telling = [name for name, role in roles.items() if _tells_order(name, role, labels[name], rows, keep_ids)]
    if telling:
        alignment = align_table(who, labels.select(telling), split)
    else:
        alignment = by_position(who, len(values), split)
    if alignment.indices is not None:
        values = values.take(alignment.order)
        if not any(find_column(str(name), rows.names) for name in values.index.names):
            values = values.reset_index(drop=True)
    if isinstance(values, pd.DataFrame) and not keep_ids:
        return values.drop(columns=[name for name in values if str(name) in roles])
    return values


def label_columns(values: pd.DataFrame | pd.Series, split: Split, are_features: bool = False) -> pa.Table:
    """Its ids; or else its index, and columns that hold an old one, a row number or the ids under another name."""
    rows, table = split.rows, as_table(values, split.rows.names, only_labels=True)
    has_ids, kept = bool(id_columns(table.column_names, rows)), []
    for name, role in label_roles(table.column_names, rows.names).items():
        is_data = name in getattr(values, "columns", ()) and find_column(name, split.data_columns)
        if role == "id":
            kept.append(name)
        elif has_ids or is_data:
            continue
        # A feature such as `parent_id` holds other rows' ids.
        elif role != "other id" or (not are_features and len(rows.ids) == 1 and _holds_ids(table[name], rows)):
            kept.append(name)
    return table.select(kept)


def _tells_order(name: str, role: Role, column: pa.ChunkedArray, rows: RowIndex, may_be_encoded: bool) -> bool:
    """Not an index of dates or words that are no ids, nor an id column that was turned into a feature."""
    if role != "id" and pa.types.is_integer(column.type) and len(column.unique()) == len(column):
        return True
    if (role == "id" and not may_be_encoded) or (role != "id" and len(rows.ids) != 1):
        return role == "id"
    ours = rows.ids[list(rows.names).index(find_column(name, rows.names) or rows.names[0])]
    is_float = pa.types.is_floating(column.type)
    if is_float and not is_text(ours) and column.equals(ours.cast(column.type, safe=False)):
        return len(column.unique()) == len(ours.unique())
    if role != "id":
        return _holds_ids(column, rows)
    theirs = as_ids_like(column, ours)
    return (theirs.type == ours.type and not is_float) or _are_known(theirs, ours)


def _holds_ids(column: pa.ChunkedArray, rows: RowIndex) -> bool:
    theirs = as_ids_like(column, rows.ids[0])
    return len(theirs.unique()) >= len(theirs) / 2 and _are_known(theirs, rows.ids[0])


def _are_known(theirs: pa.ChunkedArray, ours: pa.ChunkedArray) -> bool:
    """Whether most of the first few are among ours."""
    known, head = ours.unique(), theirs[:HEAD_ROWS]
    found = RowIndex(["id"], [pa.chunked_array([known])], len(known)).locate(RowIndex(["id"], [head], len(head)))
    return bool(2 * np.count_nonzero(found >= 0) > len(found))
