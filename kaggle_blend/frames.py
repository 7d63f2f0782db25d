"""Other libraries' frames become pandas' on entry, so that the rest of the package knows one kind."""

import sys
from typing import Any

import pyarrow as pa


def as_pandas(values: Any) -> Any:
    """Convert a polars frame, lazy frame or series, or an Arrow table or array. Return anything else as it is."""
    # Whoever holds a polars object has imported polars, which is not a dependency.
    if polars := sys.modules.get("polars"):
        if isinstance(values, polars.LazyFrame):
            values = values.collect()
        if isinstance(values, polars.DataFrame | polars.Series):
            return values.to_pandas()
    if isinstance(values, pa.Table | pa.RecordBatch | pa.ChunkedArray | pa.Array):
        return values.to_pandas(date_as_object=False)
    return values
