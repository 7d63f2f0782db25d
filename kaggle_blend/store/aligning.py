"""Putting a table of predictions into the competition's row order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import counted, listed
from kaggle_blend.finding import Fault
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.cells import as_ids, is_text
from kaggle_blend.store.inferring import PANDAS_INDEX
from kaggle_blend.store.rows import Rows
from kaggle_blend.store.sheets import find_column

_ROW_LABEL = re.compile(rf"{PANDAS_INDEX.pattern}|index|idx|level_0|row|(.*[_ ])?ids?", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """The rows that predictions must cover. `required` marks those that a fold validates; `y` is their target."""

    label: str
    rows: Rows
    required: np.ndarray | None = None
    y: np.ndarray | None = None

    @classmethod
    def oof(cls, artifacts: Artifacts) -> "Part":
        validated = artifacts.folds.numbers >= 0
        return cls("OOF", artifacts.train_rows, None if validated.all() else validated, artifacts.truth.y)

    @classmethod
    def test(cls, artifacts: Artifacts) -> "Part":
        return cls("test", artifacts.test_rows)

    def fits(self, count: int) -> bool:
        return count == self.rows.count or (self.required is not None and count == self.required.sum())


@dataclass(frozen=True)
class Placement:
    """Where each given row goes: `places` is None if they are in place already, and -1 for a row to drop."""

    count: int
    places: np.ndarray | None = None
    used: Sequence[str] = ()
    # Placed by pandas' index, which a column of true values must confirm.
    is_guess: bool = False

    @property
    def extra(self) -> int:
        return 0 if self.places is None else int(np.count_nonzero(self.places < 0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.places is None:
            return values
        placed = np.full((self.count + 1, *values.shape[1:]), np.nan, np.promote_types(values.dtype, np.float32))
        placed[self.places] = values
        return placed[:-1]


def by_position(who: str, count: int, part: Part) -> Placement:
    if not part.fits(count):
        raise Fault(
            "wrong-rows",
            f"{who} has {counted(count, 'row')} and no ids, but there are {part.rows.count:,} {part.label} rows. "
            "Give one for each, in file order, or add the id column.",
        )
    if count == part.rows.count or part.required is None:
        return Placement(count)
    return Placement(part.rows.count, np.flatnonzero(part.required))


def id_columns(names: Sequence[str], rows: Rows) -> list[str]:
    found = [find_column(name, names) for name in rows.names]
    return list(filter(None, found)) if all(found) else []


def place_rows(who: str, table: pa.Table, part: Part, given: Sequence[str] | None = None) -> Placement:
    """`given` names the id columns, if the user did; empty means by position."""
    names, rows = table.column_names, part.rows
    labels = [name for name in names if _ROW_LABEL.fullmatch(name) or find_column(name, rows.names)]
    if given is not None:
        keys = [find_column(name, names) for name in given]
        if not all(keys) or len(keys) not in (0, len(rows.ids)):
            raise Fault(
                "wrong-rows",
                f"{who} has the columns {listed(names)}. "
                f"--id must name those that match {listed(rows.names) or 'no id'}.",
            )
        chosen = list(filter(None, keys))
        placed = _by_id(who, Rows.of(table, chosen), part) if chosen else by_position(who, len(table), part)
        return Placement(placed.count, placed.places, [*chosen, *labels])
    if ids := id_columns(names, rows):
        return Placement(rows.count, _by_id(who, Rows.of(table, ids), part).places, labels)
    for name in dict.fromkeys([*labels, *names[:1]]) if len(rows.ids) == 1 and len(names) > 1 else ():
        theirs = Rows.of(table, [name])
        if not _is_row_count(theirs.ids[0]) and _holds_ids(theirs, rows):
            return Placement(rows.count, _by_id(who, theirs, part).places, [name, *labels])
    placed = by_position(who, len(table), part)
    for name in labels:
        column = as_ids(table[name])
        if (own := find_column(name, rows.names)) and placed.places is None:
            if column.equals(rows.ids[list(rows.names).index(own)]):
                continue
        elif not is_text(column) and not column.null_count:
            numbers = column.to_numpy()
            if (np.diff(numbers) > 0).all():
                continue
            if np.array_equal(np.sort(numbers), np.arange(rows.count)):
                return Placement(rows.count, numbers, labels, is_guess=True)
        raise unclear_order(who, name, rows)
    return Placement(placed.count, placed.places, labels)


def unclear_order(who: str, column: str, rows: Rows) -> Fault:
    cure = f"Add the id ({listed(rows.names)})" if rows.ids else "Sort it into file order"
    return Fault(
        "ambiguous",
        f"{who} has no ids that match, and its {column!r} suggests that the rows are in another order. "
        f"{cure}, or if they are in file order pass --id none (in Python, .to_numpy()).",
    )


def _is_row_count(column: pa.ChunkedArray) -> bool:
    return not is_text(column) and np.array_equal(column.to_numpy(), np.arange(len(column)))


def _holds_ids(theirs: Rows, rows: Rows) -> bool:
    head = theirs.take(np.arange(min(theirs.count, 200)))
    return not head.repeats().any() and rows.locate(head, exactly=True).min(initial=0) >= 0


def _by_id(who: str, theirs: Rows, part: Part) -> Placement:
    rows = part.rows
    if rows.same_as(theirs):
        return Placement(rows.count)
    places = rows.locate(theirs)
    counts = np.bincount(places + 1, minlength=rows.count + 1)[1:]
    if counts.max(initial=0) > 1:
        raise Fault(
            "repeated-ids",
            f"{who} has {counted(np.count_nonzero(counts > 1), 'id')} more than once (first "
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
        raise Fault(
            "missing-ids",
            f"{who} lacks {missing.sum():,} of the {rows.count:,} {part.label} ids (first "
            f"{rows.describe(int(missing.argmax()))}){strangers}. Save it again with one row for each id.",
        )
    return Placement(rows.count, places)
