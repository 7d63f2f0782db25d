"""A column of train and test together, in the form in which the two are compared."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from kaggle_blend.io.dtypes import as_values, decoded, is_text
from kaggle_blend.lazy import pc, pd

MISSING = -1


def words_in(name: str) -> list[str]:
    """`TransactionDT` and `date_block_num` each have several."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@dataclass(frozen=True)
class Column:
    """`values` are train's rows, and then test's."""

    name: str
    values: pa.ChunkedArray
    train_rows: int

    @classmethod
    def of(cls, name: str, train: pa.ChunkedArray, test: pa.ChunkedArray) -> Column:
        parts = [decoded(train), decoded(test)]
        if parts[0].type != parts[1].type:
            parts = [part.cast(pa.string()) for part in parts]
        joined = pa.chunked_array([*parts[0].chunks, *parts[1].chunks], parts[0].type)
        values = as_values(joined)
        if is_text(joined) and pa.types.is_floating(values.type) and _has_long_codes(joined):
            values = joined
        return cls(name, values, len(train))

    @cached_property
    def codes(self) -> np.ndarray:
        """Equal for equal values, in any letter case, and `MISSING` for gaps."""
        values = self.values
        if is_text(values):
            values = pc.utf8_lower(values)
        elif pa.types.is_floating(values.type):
            values = values.cast(pa.float64())
            values = pc.if_else(pc.is_nan(values), None, values)
        codes: np.ndarray = values.combine_chunks().dictionary_encode().indices.fill_null(MISSING).to_numpy()
        return codes

    @property
    def train_codes(self) -> np.ndarray:
        return self.codes[: self.train_rows]

    @property
    def test_codes(self) -> np.ndarray:
        return self.codes[self.train_rows :]

    @cached_property
    def levels(self) -> int:
        """How many different values train has."""
        return int(np.count_nonzero(np.bincount(self.train_codes + 1)[1:]))

    @cached_property
    def numbers(self) -> np.ndarray | None:
        if not pa.types.is_integer(self.values.type) and not pa.types.is_floating(self.values.type):
            return None
        numbers = self.values.cast(pa.float64(), safe=False).to_numpy()
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def has_fractions(self) -> bool:
        return self.numbers is not None and bool((self.numbers > np.floor(self.numbers)).any())

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap.of(self.train_codes, self.test_codes)


@dataclass(frozen=True)
class Overlap:
    """Under a random split, as large a share of test's rows has a value that is in train as train's rows repeat."""

    repeated: float
    seen: float
    # Those that are not gaps.
    train_rows: int
    test_rows: int

    @classmethod
    def of(cls, train: np.ndarray, test: np.ndarray) -> Overlap:
        train, test = train[train != MISSING], test[test != MISSING]
        if not len(train) or not len(test):
            return cls(0, 0, len(train), len(test))
        counts = np.bincount(train, minlength=test.max() + 1)
        return cls(float(np.mean(counts[train] > 1)), float(np.mean(counts[test] > 0)), len(train), len(test))


def is_rescaled(numbers: np.ndarray, train_rows: int) -> bool:
    """Whether test has train's values in other units. Later times or ids are greater by one amount, not one factor."""
    ours, theirs = (np.nanquantile(part, [0.1, 0.5, 0.9]) for part in np.split(numbers, [train_rows]))
    if not min(ours[0], theirs[0]) > 0 or ours[2] < 1.5 * ours[0]:
        return False
    factors = np.log(theirs / ours)
    return bool(np.abs(factors).min() > np.log(2) and np.ptp(factors) < np.log(1.25))


def is_comparable(kind: pa.DataType) -> bool:
    """Lists, images and the like are not."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()) or pa.types.is_decimal(kind)


def _has_long_codes(text: pa.ChunkedArray) -> bool:
    """Floats would merge them."""
    return bool(pc.any(pc.match_substring_regex(text[:100], r"^\d{16,}$")).as_py())


def joint_codes(columns: Iterable[Column]) -> np.ndarray:
    """Equal for the rows that agree in every column. A gap is a value like any other."""
    digest = np.zeros(1, np.uint64)
    for column in columns:
        digest = pd.util.hash_array(digest + column.codes.astype(np.uint64))
    codes: np.ndarray = pd.factorize(digest)[0]
    return codes


def joint_column(name: str, columns: Sequence[Column]) -> Column:
    return Column(name, pa.chunked_array([joint_codes(columns)]), columns[0].train_rows)


def id_prefix(column: Column) -> Column:
    """The group in ids such as `0013_01` and `patient7-scan2`."""
    prefixes = pc.replace_substring_regex(column.values, r"[-_/:. ][^-_/:. ]*$", "")
    return Column(column.name, prefixes, column.train_rows)
