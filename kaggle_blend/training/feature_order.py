"""Features with no ids are taken in file order. The competition's own columns among them can contradict that."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.io.dtypes import as_values
from kaggle_blend.io.table import TableReader
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData

# One column alone may have been shuffled on purpose, to measure its worth.
MIN_COLUMNS, MAX_COLUMNS = 2, 4


def check_feature_order(argument: str, features: Any, data: CompetitionData, role: str) -> None:
    if not isinstance(features, pd.DataFrame) or not features.columns.is_unique:
        return
    numbers = [name for name in data.manifest.train_columns if name in features and features[name].dtype.kind in "iuf"]
    names = [name for name in numbers[:50] if features[name][:1_000].nunique() > 2][:MAX_COLUMNS]
    shuffled = []
    for name, theirs in _in_file(data, role, names if len(names) >= MIN_COLUMNS else []).items():
        ours = features[name].to_numpy(np.float32, na_value=np.nan)
        if len(ours) != len(theirs) or _same(ours, theirs):
            return
        shuffled += [name] if _same(np.sort(ours), np.sort(theirs)) else []
    if len(shuffled) >= MIN_COLUMNS:
        raise BlendError(
            f"{argument} has the {role} file's values of {format_list(shuffled)} in another order of rows. "
            "Keep the file's order, or keep the id column so that the rows can be matched."
        )


def _in_file(data: CompetitionData, role: str, names: list[str]) -> dict[str, np.ndarray]:
    """Nothing if the file is not at hand: the features need none."""
    with suppress(BlendError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if names:
            reader = TableReader(data.file(role))
            table = reader.read([name for name in names if name in reader.names])
            columns = zip(table.column_names, table.columns, strict=True)
            return {name: as_values(column).cast(pa.float32(), safe=False).to_numpy() for name, column in columns}
    return {}


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)
