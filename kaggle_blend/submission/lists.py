"""Cells that list several things: guesses, labels or candidates."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kaggle_blend.io.dtypes import as_ids, is_text
from kaggle_blend.lazy import pc


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trimmed, with "" for a null. A whole number has no decimal point."""
    text = column if is_text(column) else as_ids(column)
    return pc.utf8_trim_whitespace(text.cast(pa.string())).fill_null("")


def join_lists(entries: pa.ChunkedArray, sizes: np.ndarray, separator: str) -> pa.ChunkedArray:
    lists = pa.LargeListArray.from_arrays(np.append(0, np.cumsum(sizes)), entries.combine_chunks())
    return pa.chunked_array([pc.binary_join(lists, separator)])


def split_lists(cells: pa.ChunkedArray, separator: str) -> tuple[pa.ChunkedArray, np.ndarray, np.ndarray]:
    """All entries, with the row that each is in and its rank there from 0."""
    lists = pc.split_pattern(as_text(cells).combine_chunks(), separator.strip() or " ")
    entries = pc.utf8_trim_whitespace(lists.flatten())
    kept = pc.not_equal(entries, "")
    rows = pc.list_parent_indices(lists).filter(kept).to_numpy().astype(np.intp)
    sizes = np.bincount(rows)
    return pa.chunked_array([entries.filter(kept)]), rows, np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]


def separator_in(cells: Sequence[str], default: str, among: str = ",;| ") -> str:
    """What the cells list their entries with, and the space after it if they have one."""
    text = "\n".join(cells)
    mark = next((mark for mark in among if mark in text), None)
    if mark is None:
        return default
    if text.count(mark) == text.count(f"{mark} "):
        return f"{mark} "
    return mark
