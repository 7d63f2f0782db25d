"""Matching given rows to known ones: by id, by row number, or else by position."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import format_list, pluralize, warn
from kaggle_blend.findings import InputError
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.io.dtypes import as_ids, as_values, is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import PANDAS_INDEX, find_column
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.tasks.prediction_types import PredictionType, Values
from kaggle_blend.tasks.targets import Continuous

UNNAMED_INDEX = "Unnamed: 0"
_INDEX = re.compile(rf"{PANDAS_INDEX.pattern}|index|idx|level_0|row[._]?names?|rn|\.\.\.1", re.IGNORECASE)
# Unlike an index, which outlives a shuffle by accident, these are written in order to say where a row belongs.
_ROW_NUMBER = re.compile(
    r"\.?row([._ ]?(index|idx|number|num|no|nr))?|(oof|val|valid|train|test|orig|original)_(index|idx|indices)",
    re.IGNORECASE,
)
_ID = re.compile(r"(.*[_ ])?ids?", re.IGNORECASE)
HEAD_ROWS = 200
ANY_VALUES = Values(Continuous())


@dataclass(frozen=True)
class Split:
    """The rows that predictions must cover. `required` marks those that a fold validates; `y` is their target.

    `first_row` is the number of the first of them if train and test are numbered as one table.
    `data_columns` are the competition's own, which are not taken for row numbers.
    `prediction` says how the folds' predictions for these rows are averaged.
    """

    label: str
    rows: RowIndex
    required: np.ndarray | None = None
    y: np.ndarray | None = None
    first_row: int = 0
    data_columns: Sequence[str] = ()
    prediction: PredictionType = ANY_VALUES

    @classmethod
    def oof(cls, artifacts: Artifacts) -> "Split":
        validated = artifacts.folds.numbers >= 0
        required, columns = None if validated.all() else validated, artifacts.manifest.train_columns
        return cls("OOF", artifacts.train_rows, required, artifacts.truth.y, data_columns=columns)

    @classmethod
    def test(cls, artifacts: Artifacts) -> "Split":
        manifest = artifacts.manifest
        return cls(
            "test",
            artifacts.test_rows,
            first_row=manifest.train_rows,
            data_columns=manifest.train_columns,
            prediction=artifacts.task.prediction,
        )

    def fits(self, count: int) -> bool:
        return count == self.rows.count or (self.required is not None and count == self.required.sum())


@dataclass(frozen=True)
class Alignment:
    """Where each given row goes: `places` is None if they are in place already, and -1 for a row to drop."""

    count: int
    places: np.ndarray | None = None
    used: Sequence[str] = ()

    @property
    def extra(self) -> int:
        return 0 if self.places is None else int(np.count_nonzero(self.places < 0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.places is None:
            return values
        placed = np.full((self.count + 1, *values.shape[1:]), np.nan, np.promote_types(values.dtype, np.float32))
        placed[self.places] = values
        return placed[:-1]

    @property
    def order(self) -> np.ndarray:
        """The given row that belongs in each place, or -1."""
        if self.places is None:
            return np.arange(self.count)
        order = np.full(self.count + 1, -1)
        order[self.places] = np.arange(len(self.places))
        return order[:-1]


def by_position(who: str, count: int, part: Split) -> Alignment:
    if not part.fits(count):
        raise InputError(
            "wrong-rows",
            f"{who} has {pluralize(count, 'row')} and no ids, but there are {part.rows.count:,} {part.label} rows. "
            "Give one for each, in file order, or add the id column.",
        )
    if count == part.rows.count or part.required is None:
        return Alignment(count)
    return Alignment(part.rows.count, np.flatnonzero(part.required))


def id_columns(names: Sequence[str], rows: RowIndex) -> list[str]:
    found = [find_column(name, names) for name in rows.names]
    return list(filter(None, found)) if all(found) else []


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
    return {UNNAMED_INDEX if UNNAMED_INDEX not in columns else "__index_level_0__": index.get_level_values(0)}


def carried_ids(values: Any, id_names: Sequence[str]) -> RowIndex | None:
    """The ids that a frame or series names, in columns of any letter case or in its index."""
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return None
    labels = _labels_of(values, id_names)
    keys = id_columns(labels.column_names, RowIndex(id_names, [], 0))
    return replace(RowIndex.of(labels, keys), names=id_names) if keys else None


def align(who: str, values: Any, part: Split, keep_ids: bool = False) -> Any:
    """A frame or series with the part's rows, in their order. Anything that has no index is returned as it is.

    With `keep_ids` the id columns stay, as features, and may have been scaled or encoded.
    """
    if not isinstance(values := as_pandas(values), pd.DataFrame | pd.Series):
        return values
    rows, labels = part.rows, _labels_of(values, part.rows.names)
    telling = [name for name in labels.column_names if _tells_order(name, labels[name], rows, keep_ids)]
    placement = place_rows(who, labels.select(telling), part) if telling else by_position(who, len(values), part)
    if placement.places is not None:
        values = values.take(placement.order)
        if not any(find_column(str(name), rows.names) for name in values.index.names):
            values = values.reset_index(drop=True)
    if isinstance(values, pd.DataFrame) and not keep_ids:
        return values.drop(columns=[name for name in values if find_column(str(name), rows.names)])
    return values


def _labels_of(values: pd.DataFrame | pd.Series, id_names: Sequence[str]) -> pa.Table:
    names = [str(name) for name in values.columns] if isinstance(values, pd.DataFrame) else []
    keys = filter(None, (find_column(name, names) for name in id_names))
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
    theirs = _like(column, ours)
    if own and theirs.type == ours.type and not pa.types.is_floating(column.type):
        return True
    if not own and len(theirs.unique()) < len(theirs) / 2:
        return False
    known, head = ours.unique(), theirs[:HEAD_ROWS]
    found = RowIndex([name], [pa.chunked_array([known])], len(known)).locate(RowIndex([name], [head], len(head)))
    return bool(2 * np.count_nonzero(found >= 0) > len(found))


def place_rows(
    who: str,
    table: pa.Table,
    part: Split,
    given: Sequence[str] | None = None,
    is_confirmed: Callable[[Alignment], bool] = lambda _: False,
) -> Alignment:
    """`given` names the id columns, if the user did; empty means by position.

    `is_confirmed` says whether true values that came with the rows bear a placement out.
    """
    names, rows = table.column_names, part.rows
    labels = [name for name in names if _is_label(name) or find_column(name, rows.names)]
    if given is not None:
        keys = [find_column(name, names) for name in given]
        if not all(keys) or len(keys) not in (0, len(rows.ids)):
            raise InputError(
                "wrong-rows",
                f"{who} has the columns {format_list(names)}. "
                f"--id (in Python, id=) must name those that match {format_list(rows.names) or 'no id'}.",
            )
        chosen = list(filter(None, keys))
        placed = _by_id(who, _ids_in(table, chosen, rows), part) if chosen else by_position(who, len(table), part)
        return replace(placed, used=[*chosen, *labels])
    if ids := id_columns(names, rows):
        return replace(_by_id(who, _ids_in(table, ids, rows), part), used=labels)
    if len(names) > 1:
        labels += [name for name in names if name not in labels and _counts_rows(name, table[name], part)]
    for name in dict.fromkeys([*labels, *names[: len(names) > 1]]) if len(rows.ids) == 1 else ():
        if _ROW_NUMBER.fullmatch(name) and _numbered_places(table[name], part) is not None:
            continue
        if joined := _by_unnamed_id(who, table, name, part, is_confirmed):
            return replace(joined, used=[name, *labels])
    return replace(_by_row_number(who, table, labels, part, is_confirmed), used=labels)


def _is_label(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_INDEX, _ROW_NUMBER, _ID))


def _counts_rows(name: str, column: pa.ChunkedArray, part: Split) -> bool:
    """Whether a column of any other name holds each row's number. Ranks look the same, so their names count."""
    if len(column) < 20 or roles_in(name) or "rank" in name.lower() or find_column(name, part.data_columns):
        return False
    return _whole_numbers(column[:HEAD_ROWS]) is not None and _numbered_places(column, part) is not None


def _whole_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    column = as_values(column)
    if column.null_count or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return None
    numbers = column.to_numpy()
    is_whole = numbers.dtype.kind != "f" or ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all()
    return numbers.astype(np.int64) if is_whole else None


def _numbered_places(column: pa.ChunkedArray, part: Split) -> np.ndarray | None:
    """The column as places, if it holds the number of each row once, counted from 0 or from 1."""
    if not len(column) or not part.fits(len(column)) or (numbers := _whole_numbers(column)) is None:
        return None
    is_whole = len(column) == part.rows.count or part.required is None
    wanted = np.arange(len(column)) if is_whole else np.flatnonzero(np.asarray(part.required))
    start = numbers.min() - wanted[0]
    if start not in (0, 1, part.first_row, part.first_row + 1) or not np.array_equal(np.sort(numbers) - start, wanted):
        return None
    return numbers - start


def _like(column: pa.ChunkedArray, ours: pa.ChunkedArray) -> pa.ChunkedArray:
    """As ids. NumPy and R write whole numbers as `5.0e+03`."""
    ids = as_ids(column)
    if is_text(ids) and not is_text(ours) and (numbers := _whole_numbers(ids)) is not None:
        return pa.chunked_array([numbers])
    return ids


def _ids_in(table: pa.Table, names: Sequence[str], rows: RowIndex) -> RowIndex:
    return RowIndex(names, [_like(table[name], ours) for name, ours in zip(names, rows.ids, strict=True)], len(table))


def _by_unnamed_id(
    who: str, table: pa.Table, name: str, part: Split, is_confirmed: Callable[[Alignment], bool]
) -> Alignment | None:
    """Join on a column that holds the ids under another name, unless it only numbers the rows."""
    rows = part.rows
    head = _ids_in(table[:HEAD_ROWS], [name], rows)
    if head.repeats().any() or rows.locate(head, exactly=not _is_label(name)).min(initial=0) < 0:
        return None
    theirs, places = _ids_in(table, [name], rows), _numbered_places(table[name], part)
    is_ascending = not is_text(theirs.ids[0]) and (np.diff(theirs.ids[0].to_numpy()) > 0).all()
    try:
        joined = _by_id(who, theirs, part)
    except InputError:
        if places is not None or (is_ascending and part.fits(len(table)) and _INDEX.fullmatch(name)):
            return None
        raise
    if places is None or joined.places is None or np.array_equal(joined.places, places):
        return joined
    # The ids are the row numbers in another order, so the column could be either.
    numbered = Alignment(rows.count, places)
    if confirmed := [placement for placement in (joined, numbered) if is_confirmed(placement)]:
        return confirmed[0]
    if is_ascending and _INDEX.fullmatch(name) and theirs.ids[0][0].as_py() == 0:
        return None
    is_id = not is_ascending or bool(_ID.fullmatch(name))
    warn(
        f"{who} has {_described(name)} that could hold the ids or the row numbers, and it was read as the "
        f"{'ids' if is_id else 'row numbers'}. Name it {format_list(rows.names)} if it is the id, and drop it if "
        "the rows are in file order."
    )
    return joined if is_id else None


def _by_row_number(
    who: str, table: pa.Table, labels: Sequence[str], part: Split, is_confirmed: Callable[[Alignment], bool]
) -> Alignment:
    """By position, unless a column that labels the rows says that they are in another order."""
    rows, in_order = part.rows, by_position(who, len(table), part)
    for name in sorted(labels, key=lambda name: not _ROW_NUMBER.fullmatch(name)):
        if own := find_column(name, rows.names):
            ours = rows.ids[list(rows.names).index(own)]
            ours = ours if in_order.places is None else ours.take(in_order.places)
            if _like(table[name], ours).equals(ours):
                continue
            raise _unclear_order(who, name, rows)
        places = _numbered_places(table[name], part)
        numbers = _whole_numbers(table[name]) if places is None else places
        if numbers is not None and (np.diff(numbers) > 0).all():
            continue
        if places is not None:
            numbered = Alignment(rows.count, places)
            if is_confirmed(numbered):
                return numbered
            if is_confirmed(in_order):
                return in_order
            if _ROW_NUMBER.fullmatch(name):
                return numbered
        raise _unclear_order(who, name, rows)
    return in_order


def _described(column: str) -> str:
    return "an index" if PANDAS_INDEX.fullmatch(column) else f"a column {column!r}"


def _unclear_order(who: str, column: str, rows: RowIndex) -> InputError:
    cure = f"Add the id ({format_list(rows.names)})" if rows.ids else "Sort it"
    return InputError(
        "ambiguous",
        f"{who} has no ids that match, and {_described(column)} that suggests that the rows are in another order. "
        f"{cure}, or if they are in the file's row order, drop it: .reset_index(drop=True), or --id none for `add`.",
    )


def _by_id(who: str, theirs: RowIndex, part: Split) -> Alignment:
    rows = part.rows
    if rows.same_as(theirs):
        return Alignment(rows.count)
    places = rows.locate(theirs)
    counts = np.bincount(places + 1, minlength=rows.count + 1)[1:]
    if counts.max(initial=0) > 1:
        raise InputError(
            "repeated-ids",
            f"{who} has {pluralize(np.count_nonzero(counts > 1), 'id')} more than once (first "
            f"{rows.describe(int((counts > 1).argmax()))}). Save it again with one row for each id.",
        )
    missing = (counts == 0) if part.required is None else (counts == 0) & part.required
    if missing.any():
        unknown = places < 0
        strangers = (
            f", and has {unknown.sum():,} unknown (first {theirs.describe(int(unknown.argmax()))})"
            if unknown.any()
            else ""
        )
        raise InputError(
            "missing-ids",
            f"{who} lacks {missing.sum():,} of the {rows.count:,} {part.label} ids (first "
            f"{rows.describe(int(missing.argmax()))}){strangers}. Save it again with one row for each id.",
        )
    return Alignment(rows.count, places)
