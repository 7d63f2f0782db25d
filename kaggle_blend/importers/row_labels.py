"""A frame as a table, and the columns of a table that say which rows it has."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa

from kaggle_blend.io.table import PANDAS_INDEX, find_column
from kaggle_blend.lazy import pd

# An `index` outlives a shuffle by accident, where a `row number` is written in order to say where a row belongs.
# An `other id` may hold the ids under another name, and a `counter` is known by its values alone.
Role = Literal["id", "row number", "index", "other id", "counter"]

UNNAMED_INDEX = "Unnamed: 0"
_NAMES: dict[Role, str] = {
    "row number": r"\.?row([._ ]?(index|idx|number|num|no|nr))?"
    r"|(oof|val|valid|train|test|orig|original)_(index|idx|indices)",
    "index": rf"{PANDAS_INDEX.pattern}|index|idx|level_0|row[._]?names?|rn|\.\.\.1",
    "other id": r"(.*[_ ])?ids?",
}
_ROLES = {role: re.compile(pattern, re.IGNORECASE) for role, pattern in _NAMES.items()}


def label_roles(names: Iterable[str], id_names: Sequence[str]) -> dict[str, Role]:
    """Of the columns whose names give them one."""
    roles: dict[str, Role] = {}
    for name in names:
        if find_column(name, id_names):
            roles[name] = "id"
        elif role := next((role for role, pattern in _ROLES.items() if pattern.fullmatch(name)), None):
            roles[name] = role
    return roles


def numbers_rows(name: str) -> bool:
    return label_roles([name], ()).get(name) in ("row number", "index")


def as_table(values: pd.DataFrame | pd.Series, id_names: Sequence[str], only_labels: bool = False) -> pa.Table:
    """With what its index says about the rows as further columns."""
    if isinstance(values, pd.Series):
        frame = values.to_frame("pred")
    else:
        frame = values
    names = [str(name) for name in frame.columns]
    if isinstance(frame.columns, pd.MultiIndex):
        names = ["_".join(filter(None, map(str, levels))) for levels in frame.columns]
    wanted = label_roles(names, id_names) if only_labels else set(names)
    columns = [(name, frame.iloc[:, place]) for place, name in enumerate(names) if name in wanted]
    if len(columns) > len(wanted) and not only_labels:
        raise ValueError("a column's name is there twice")
    named = dict(columns) | _index_columns(frame.index, names, id_names)
    return pa.table({name: _as_arrow(column) for name, column in named.items()})


def _as_arrow(column: pd.Series | pd.Index) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Its cells are of several types.
        return pa.array(column.astype(str), from_pandas=True)


def _index_columns(index: pd.Index, columns: Sequence[str], id_names: Sequence[str]) -> dict[str, pd.Index]:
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
    if index.nlevels == 1 or last.is_unique:
        return last
    return index.get_level_values(0)
