"""Matching a frame's or a series' rows to known ones, by its id columns or its index."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align_table import (
    HEAD_ROWS,
    align_table,
    as_ids_like,
    id_columns,
    labels_rows,
    numbers_rows,
)
from kaggle_blend.importers.split import Split, by_position
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd

__all__ = ["Split", "align", "by_position", "carried_ids", "index_columns", "label_columns", "row_labels"]

UNNAMED_INDEX = "Unnamed: 0"


def index_columns(index: pd.Index, columns: Sequence[str], id_names: Sequence[str]) -> dict[str, pd.Index]:
    """What an index says about its rows, as columns to put beside `columns`."""
    names = [None if name is None else str(name) for name in index.names]
    if len(names) == len(id_names) > 1 and not any(names):
        names = list(id_names)
    keys = {name: level for level, name in enumerate(names) if name and find_column(name, id_names)}
    if keys:
        return {name: index.get_level_values(level) for name, level in keys.items() if not find_column(name, columns)}
    if isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1):
        return {}
    return {UNNAMED_INDEX if UNNAMED_INDEX not in columns else "__index_level_0__": row_labels(index)}


def row_labels(index: pd.Index) -> pd.Index:
    """`groupby.apply` and `concat(keys=)` put their keys in front of the rows' own labels."""
    last = index.get_level_values(-1)
    return last if index.nlevels == 1 or last.is_unique else index.get_level_values(0)


def carried_ids(values: Any, id_names: Sequence[str]) -> RowIndex | None:
    """The ids that a frame or series names, in columns of any letter case or in its index."""
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return None
    labels = _labels_of(values, id_names)
    keys = id_columns(labels.column_names, RowIndex(id_names, [], 0))
    return replace(RowIndex.of(labels, keys), names=id_names) if keys else None


def align(who: str, values: Any, split: Split, keep_ids: bool = False) -> Any:
    """A frame or series with the split's rows, in their order. Anything that has no index is returned as it is.

    With `keep_ids` the id columns stay, as features, and may have been scaled or encoded.
    """
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return values
    rows, others = split.rows, label_columns(values, split, keep_ids)
    labels = _labels_of(values, rows.names, others)
    telling = [name for name in labels.column_names if _tells_order(name, labels[name], rows, keep_ids)]
    alignment = align_table(who, labels.select(telling), split) if telling else by_position(who, len(values), split)
    if alignment.indices is not None:
        values = values.take(alignment.order)
        if not any(find_column(str(name), rows.names) for name in values.index.names):
            values = values.reset_index(drop=True)
    if isinstance(values, pd.DataFrame) and not keep_ids:
        return values.drop(columns=[name for name in values if find_column(str(name), [*rows.names, *others])])
    return values


def label_columns(values: pd.DataFrame | pd.Series, split: Split, are_features: bool = False) -> list[str]:
    """Where a frame lacks the id, its columns that hold an old index, a row number, or the ids under another name."""
    if not isinstance(values, pd.DataFrame) or carried_ids(values[:0], split.rows.names):
        return []
    names = [str(name) for name in values if labels_rows(str(name)) and not find_column(str(name), split.data_columns)]
    # A feature such as `parent_id` holds other rows' ids.
    maybe_ids = [] if are_features or len(split.rows.ids) != 1 else [name for name in names if not numbers_rows(name)]
    table = _labels_of(values, (), maybe_ids)
    return [name for name in names if numbers_rows(name) or (name in maybe_ids and _holds_ids(table[name], split.rows))]


def _labels_of(values: pd.DataFrame | pd.Series, id_names: Sequence[str], others: Sequence[str] = ()) -> pa.Table:
    names = [str(name) for name in values.columns] if isinstance(values, pd.DataFrame) else []
    keys = filter(None, (find_column(name, names) for name in (*id_names, *others)))
    columns = {name: values.iloc[:, names.index(name)] for name in keys} | index_columns(values.index, names, id_names)

    def arrow(column: pd.Series | pd.Index) -> pa.Array:
        is_mixed = column.dtype == object and pd.api.types.infer_dtype(column) not in ("string", "integer")
        return pa.array(column.astype(str) if is_mixed else column, from_pandas=True)

    return pa.table({name: arrow(column) for name, column in columns.items()})


def _tells_order(name: str, column: pa.ChunkedArray, rows: RowIndex, may_be_encoded: bool) -> bool:
    """Not an index of dates or words that are no ids, nor an id column that was turned into a feature."""
    own = find_column(name, rows.names)
    if own and not may_be_encoded:
        return True
    if not own and pa.types.is_integer(column.type) and len(column.unique()) == len(column):
        return True
    if not own and len(rows.ids) != 1:
        return False
    ours = rows.ids[list(rows.names).index(own) if own else 0]
    is_rounded = pa.types.is_floating(column.type) and not is_text(ours)
    if is_rounded and column.equals(ours.cast(column.type, safe=False)):
        return len(column.unique()) == len(ours.unique())
    theirs = as_ids_like(column, ours)
    if own and theirs.type == ours.type and not pa.types.is_floating(column.type):
        return True
    return _are_known(theirs, ours) if own else _holds_ids(column, rows)


def _holds_ids(column: pa.ChunkedArray, rows: RowIndex) -> bool:
    theirs = as_ids_like(column, rows.ids[0])
    return len(theirs.unique()) >= len(theirs) / 2 and _are_known(theirs, rows.ids[0])


def _are_known(theirs: pa.ChunkedArray, ours: pa.ChunkedArray) -> bool:
    """Whether most of the first few are among ours."""
    known, head = ours.unique(), theirs[:HEAD_ROWS]
    found = RowIndex(["id"], [pa.chunked_array([known])], len(known)).locate(RowIndex(["id"], [head], len(head)))
    return bool(2 * np.count_nonzero(found >= 0) > len(found))
