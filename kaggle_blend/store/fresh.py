"""Predictions for rows that `init` never saw, given to a fitted blend."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import BlendError, listed
from kaggle_blend.store.aligning import Part, id_columns, place_rows
from kaggle_blend.store.cells import as_ids
from kaggle_blend.store.files import File
from kaggle_blend.store.interpreting import to_table
from kaggle_blend.store.rows import Rows
from kaggle_blend.store.sheets import Sheet, find_column
from kaggle_blend.store.submission import Form


def fresh_ids(ids: Any, form: Form) -> dict[str, pa.ChunkedArray]:
    """The submission's id columns, from a test file, a frame, or the values of the only id column."""
    if not form.sources:
        return {}
    if ids is None:
        raise BlendError(
            f"Say which rows these are: pass ids= the test file's path, or a frame with {listed(form.sources)}."
        )
    if isinstance(ids, str | Path):
        sheet = Sheet(File(Path(ids)))
        wanted = [sheet.find(source) or sheet.require(name, "the ids") for name, source in form.sources.items()]
        table = sheet.read(wanted)
    else:
        frame = ids if isinstance(ids, pd.DataFrame) else pd.DataFrame({next(iter(form.sources)): np.asarray(ids)})
        found = [
            find_column(source, map(str, frame)) or find_column(name, map(str, frame))
            for name, source in form.sources.items()
        ]
        if not all(found):
            raise BlendError(f"ids has the columns {listed(frame.columns)}. It needs {listed(form.sources)}.")
        wanted = list(filter(None, found))
        table = pa.Table.from_pandas(frame[wanted], preserve_index=False)
    return {name: as_ids(table[column]) for name, column in zip(form.sources, wanted, strict=True)}


def joined_by_id(models: Mapping[str, Any], form: Form, ids: Mapping[str, pa.ChunkedArray] | None) -> dict[str, Any]:
    """Frames that carry the id lose it, and take the order of `ids` or else of the first of them."""
    names, joined = list(form.sources.values()), dict(models)
    rows = Rows(names, list(ids.values()), len(next(iter(ids.values())))) if ids else None
    for name, values in models.items():
        if not names or not isinstance(values, pd.DataFrame | pd.Series):
            continue
        table = to_table(values, Part("test", Rows(names, [], 0)))
        if keys := id_columns(table.column_names, Rows(names, [], 0)):
            rows = rows or Rows(names, Rows.of(table, keys).ids, len(table))
            placement = place_rows(repr(name), table, Part("test", rows))
            frame = table.drop_columns(placement.used).to_pandas()
            joined[name] = pd.DataFrame(placement.apply(frame.to_numpy()), columns=frame.columns)
    return joined
