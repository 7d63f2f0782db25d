"""Knowing a submission by its cells, whatever the file's name, packing, row order or last digits."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.table import find_column
from kaggle_blend.store.artifacts import Artifacts


def cells_of(table: pa.Table, artifacts: Artifacts) -> pa.Table | None:
    """The columns that hold predictions, in the sample's order. None if the table has other rows or columns."""
    if not artifacts.has_test:
        return None
    form, (ids, places) = artifacts.manifest.form, artifacts.submission_rows
    names = [find_column(name, table.column_names) for name in form.header] if form.has_header else table.column_names
    if len(table) != len(places) or len(names) != len(form.header) or None in names:
        return None
    table = table.select(names).rename_columns(form.header)
    cells = table.drop_columns(list(ids))
    if all(table[name].equals(column) for name, column in ids.items()):
        return cells
    keys = _keys(artifacts)
    if not keys:
        return cells
    found = RowIndex.of(pa.table(ids), keys).locate(RowIndex.of(table, keys))
    order = np.argsort(found)
    return cells.take(order) if np.array_equal(found[order], np.arange(len(table))) else None


def _keys(artifacts: Artifacts) -> list[str]:
    """The submission's columns that tell its rows apart."""
    manifest, ids = artifacts.manifest, artifacts.submission_rows[0]
    own = [name for name in ids if manifest.form.sources.get(name) in manifest.test_ids]
    for keys in (own, list(ids)):
        if keys and not RowIndex.of(pa.table(ids), keys).repeats().any():
            return keys
    return []


def with_ids(cells: pa.Table, artifacts: Artifacts) -> pa.Table:
    """The way back from `cells_of`."""
    columns = artifacts.submission_rows[0] | dict(zip(cells.column_names, cells.columns, strict=True))
    return pa.table(columns).select(artifacts.manifest.form.header)


def content_digest(cells: pa.Table, artifacts: Artifacts) -> str:
    parts = (part for column in cells.columns for part in _canonical(column))
    return fingerprint(artifacts.manifest.fingerprints["test"], *parts)


def _canonical(column: pa.ChunkedArray) -> list[np.ndarray]:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Single precision is what survives being printed and parsed by another program. Adding 0 turns -0 into 0.
        numbers = column.cast(pa.float64(), safe=False).to_numpy()
        with np.errstate(over="ignore"):
            return [numbers.astype(np.float32) + np.float32(0)]
    text = (column if is_text(column) else column.cast(pa.string())).fill_null("")
    labels = pc.dictionary_encode(text.combine_chunks())
    return [labels.indices.to_numpy(), np.frombuffer("\0".join(labels.dictionary.to_pylist()).encode(), np.uint8)]
