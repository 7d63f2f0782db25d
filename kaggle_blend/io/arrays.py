"""Columns from Arrow to NumPy and back. Arrow's own conversions import pandas, which plain numbers do not need."""

import numpy as np
import pyarrow as pa


def to_numpy(column: pa.ChunkedArray) -> np.ndarray:
    """Read-only if it shares the column's memory."""
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if not is_number or column.null_count or not len(column):
        return column.to_numpy()
    kind = "f"
    if not pa.types.is_floating(column.type):
        kind = "i" if pa.types.is_signed_integer(column.type) else "u"
    dtype = np.dtype(f"{kind}{column.type.byte_width}")
    if column.num_chunks == 1:
        whole = column.chunk(0)
    else:
        whole = pa.concat_arrays(column.chunks)
    values = np.frombuffer(whole.buffers()[1], dtype, len(whole), whole.offset * dtype.itemsize)
    values.flags.writeable = False
    return values


def to_arrow(values: np.ndarray) -> pa.ChunkedArray:
    """For one dimension."""
    if values.dtype.kind not in "iuf":
        return pa.chunked_array([values])
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.chunked_array([pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)])
