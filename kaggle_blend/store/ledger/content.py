"""Knowing a submission by its cells, whatever the file's name, packing, row order or last digits."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from kaggle_blend.findings import InputError
from kaggle_blend.io.arrays import to_numpy
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.lazy import pc
from kaggle_blend.store.artifacts import Artifacts


def cells_of(table: pa.Table, artifacts: Artifacts) -> pa.Table | None:
    """The columns that hold predictions, in the sample's order. None if the table has other rows or columns."""
    if not artifacts.has_test:
        return None
    with suppress(InputError):
        cells = artifacts.manifest.submission_format.values_in(artifacts.submission_rows, table)
        return pa.table(cells).select([name for name in artifacts.manifest.submission_format.header if name in cells])
    return None


def with_ids(cells: pa.Table, artifacts: Artifacts) -> pa.Table:
    """The way back from `cells_of`."""
    columns = artifacts.submission_rows.ids | dict(zip(cells.column_names, cells.columns, strict=True))
    return pa.table(columns).select(artifacts.manifest.submission_format.header)


def content_digest(cells: pa.Table, artifacts: Artifacts) -> str:
    parts = (part for column in cells.columns for part in _canonical(column))
    return fingerprint(artifacts.manifest.fingerprints["test"], *parts)


def _canonical(column: pa.ChunkedArray) -> list[np.ndarray]:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # Single precision is what survives being printed and parsed by another program. Adding 0 turns -0 into 0.
        numbers = to_numpy(column if column.type == pa.float64() else column.cast(pa.float64(), safe=False))
        with np.errstate(over="ignore"):
            return [numbers.astype(np.float32) + np.float32(0)]
    text = (column if is_text(column) else column.cast(pa.string())).fill_null("")
    labels = pc.dictionary_encode(text.combine_chunks())
    return [labels.indices.to_numpy(), np.frombuffer("\0".join(labels.dictionary.to_pylist()).encode(), np.uint8)]
