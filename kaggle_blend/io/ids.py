"""A table's rows, known by their ids if they have any, and joining other rows to them."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list, pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.io.dtypes import as_ids, date_readings, is_text, without_exponents
from kaggle_blend.lazy import pc, pd

UNKNOWN = -1


def fingerprint(*parts: np.ndarray | str | None) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else str(part).encode())
        digest.update(b"|")
    return digest.hexdigest()[:24]


@dataclass(frozen=True)
class RowIndex:
    """With no id columns, rows are known only by their position."""

    names: Sequence[str]
    ids: Sequence[pa.ChunkedArray]
    count: int

    @classmethod
    def of(cls, table: pa.Table, names: Sequence[str]) -> "RowIndex":
        return cls(names, [as_ids(table[name]) for name in names], len(table))

    def take(self, places: np.ndarray) -> "RowIndex":
        return RowIndex(self.names, [column.take(places) for column in self.ids], len(places))

    def describe(self, row: int) -> str:
        if self.ids:
            return "id " + "/".join(str(column[row].as_py()) for column in self.ids)
        return f"data row {row + 1}"

    @cached_property
    def fingerprint(self) -> str:
        parts = ("\0".join(column.to_pylist()) if is_text(column) else column.to_numpy() for column in self.ids)
        return fingerprint(str(self.count), *parts)

    def check_filled(self, who: object) -> None:
        for name, column in zip(self.names, self.ids, strict=True):
            if column.null_count:
                row = pc.index(column.is_null(), True).as_py() + 1
                raise InputError(
                    "missing-ids", f"{who} has no {name!r} in data row {row:,}. Fill it in, or remove the row."
                )

    def check_unique(self, who: object, cure: str) -> None:
        self.check_filled(who)
        if self.ids and (again := self.repeats()).any():
            raise InputError(
                "repeated-ids",
                f"{who} repeats an earlier {format_list(self.names)} in {pluralize(again.sum(), 'row')} "
                f"(first {self.describe(int(again.argmax()))}). {cure}",
            )

    def repeats(self) -> np.ndarray:
        key = _own_key(self.ids)
        if not is_text(key) and not key.null_count and np.diff(_sorted(key.to_numpy())).all():
            return np.zeros(self.count, bool)
        return _places(key, key) != np.arange(self.count)

    def first_rows(self) -> np.ndarray:
        """For each row, the first that has its ids."""
        key = _own_key(self.ids)
        return _places(key, key)

    def same_as(self, other: "RowIndex") -> bool:
        return self.count == other.count and all(a.equals(b) for a, b in zip(self.ids, other.ids, strict=True))

    def locate(self, other: "RowIndex", exactly: bool = False) -> np.ndarray:
        """The place here of each of the other's rows. Ids that were respelt match if that is unambiguous."""
        if self.same_as(other):
            return np.arange(self.count)
        places = _join(self.ids, other.ids)
        if exactly or places.min(initial=0) >= 0:
            return places
        loose = [
            found for ours, theirs in _respellings(self.ids, other.ids) if (found := _join(ours, theirs, True)).size
        ]
        most = max((np.count_nonzero(found >= 0) for found in loose), default=0)
        best = [found for found in loose if np.count_nonzero(found >= 0) == most]
        is_better = most > np.count_nonzero(places >= 0) and all(np.array_equal(found, best[0]) for found in best)
        if is_better:
            return best[0]
        return places


def _key(ids: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len(ids) == 1:
        return ids[0]
    return pc.binary_join_element_wise(*(c.cast(pa.string()) for c in ids), "\x1f")


def _own_key(ids: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Far quicker than `_key`, but only to be compared with itself."""
    if len(ids) == 1 or len(ids[0]) ** len(ids) >= 2**63 or any(column.null_count for column in ids):
        return _key(ids)
    key = np.zeros(len(ids[0]), np.int64)
    for column in ids:
        key = key * len(key) + column.combine_chunks().dictionary_encode().indices.to_numpy()
    return pa.chunked_array([key])


def _sorted(numbers: np.ndarray) -> np.ndarray:
    if (numbers[1:] > numbers[:-1]).all():
        return numbers
    return np.sort(numbers)


def _places(wanted: pa.ChunkedArray, known: pa.ChunkedArray) -> np.ndarray:
    if wanted.type != known.type:
        wanted, known = wanted.cast(pa.string()), known.cast(pa.string())
    return pc.index_in(wanted, known.combine_chunks(), skip_nulls=True).fill_null(UNKNOWN).to_numpy().astype(np.intp)


def _join(ours: Sequence[pa.ChunkedArray], theirs: Sequence[pa.ChunkedArray], if_unique: bool = False) -> np.ndarray:
    known = _key(ours)
    if if_unique and pc.count_distinct(known).as_py() < len(known):
        return np.empty(0, np.intp)
    return _places(_key(theirs), known)


Ids = Sequence[pa.ChunkedArray]


def _respellings(ours: Ids, theirs: Ids) -> Iterator[tuple[Ids, Ids]]:
    """Without exponents, leading zeros or a trailing `.0`; then with one column read as dates."""

    def bare(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.replace_substring_regex(
            without_exponents(pc.ascii_trim_whitespace(column.cast(pa.string()))), r"^0*(\d+)(\.0+)?$", r"\1"
        )

    def dates(ids: Ids, place: int) -> list[Ids]:
        readings = []
        if is_text(ids[place]):
            readings = date_readings(ids[place].to_pandas())
        stamps = (pa.chunked_array([pa.array(pd.DatetimeIndex(found).as_unit("us").asi8)]) for found in readings)
        return [[*ids[:place], column, *ids[place + 1 :]] for column in stamps]

    yield [bare(column) for column in ours], [bare(column) for column in theirs]
    for place in range(len(ours)):
        yield from ((a, b) for a in dates(ours, place) for b in dates(theirs, place))
