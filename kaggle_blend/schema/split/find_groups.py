"""Finding what train's rows share with each other, and not with test's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow as pa
from scipy import special

from kaggle_blend.io.dtypes import is_text
from kaggle_blend.lazy import pd
from kaggle_blend.schema.split.columns import (
    MISSING,
    Column,
    Overlap,
    id_prefix,
    is_rescaled,
    joint_codes,
    joint_column,
    words_in,
)
from kaggle_blend.schema.split.data_split import DataSplit, SplitKind
from kaggle_blend.schema.split.signals import Signals

# Test's share of known values, beside what a random split would give.
MAX_SEEN = 0.5
# The share of train's rows that repeat a value. With less, a column is an id with a few accidents in it.
MIN_GROUPED, MIN_COPIED = 0.2, 0.01
MIN_GROUPS, MAX_PAIRED_COLUMNS = 3, 8
_GROUP_WORDS = {
    *("id", "key", "code", "group", "batch", "site", "center", "centre", "hospital", "clinic", "lab", "school"),
    *("shop", "store", "city", "country", "region", "station", "farm", "plant", "machine", "device"),
    *("patient", "subject", "participant", "user", "customer", "client", "person", "speaker", "driver", "session"),
}


@dataclass(frozen=True)
class Grouping:
    kind: SplitKind
    names: list[str]
    column: Column

    @property
    def split(self) -> DataSplit:
        overlap = self.column.overlap
        repeated, seen = percent(overlap.repeated), percent(overlap.seen)
        if self.kind == "copies":
            found = f"{repeated} of train's rows have a copy in train, with a like target, and {seen} of test's do"
        else:
            what = " and ".join(map(repr, self.names))
            if self.kind == "id_prefix":
                what = f"the first part of {what}"
            found = (
                f"{repeated} of train's rows share {what} with another, {seen} of test's share it with train, "
                "and rows that share it have alike targets"
            )
        return DataSplit(self.kind, self.names, evidence=found)


def percent(share: float) -> str:
    if 0 < share < 0.01:
        return f"{share:.2%}"
    return f"{share:.0%}"


def is_group_name(name: str) -> bool:
    return not _GROUP_WORDS.isdisjoint(words_in(name))


def is_unshared(overlap: Overlap) -> bool:
    """Whether test has far fewer of train's values than a random split could leave it."""
    if overlap.seen >= MAX_SEEN * overlap.repeated:
        return False
    expected = min(overlap.repeated, 1 - 1 / overlap.train_rows)
    return bool(special.bdtr(round(overlap.seen * overlap.test_rows), overlap.test_rows, expected) < 1e-4)


def find_groups(features: Sequence[Column], row_id: Column | None, signals: Signals, sampled: float) -> Grouping | None:
    """The widest grouping that matters. `sampled` is the share of train that is here, and repeats thin out with it."""
    found = list(_groupings(features, row_id, sampled))
    if not any(grouping.kind == "groups" and not grouping.column.has_fractions for grouping in found):
        found += _pairs(features, sampled)
    if not found:
        return None
    found.sort(key=lambda grouping: _count(grouping.column))
    # Where the same groups go by several names, that of an id says most, and that of a measurement least.
    widest = [grouping for grouping in found if _count(grouping.column) <= 1.05 * _count(found[0].column)]
    found[: len(widest)] = sorted(widest, key=_plainness)
    return next((grouping for grouping in found[:10] if signals.differ_between(grouping.column.train_codes)), None)


def _count(column: Column) -> int:
    return column.levels + int(np.count_nonzero(column.train_codes == MISSING))


def _plainness(grouping: Grouping) -> tuple[bool, bool, bool]:
    return grouping.kind != "copies", not is_group_name(grouping.column.name), grouping.column.has_fractions


def _groupings(features: Sequence[Column], row_id: Column | None, sampled: float) -> Iterator[Grouping]:
    for column in features:
        if _holds_groups(column, sampled):
            yield Grouping("groups", [column.name], column)
    if row_id and is_text(row_id.values) and _holds_groups(prefix := id_prefix(row_id), sampled):
        yield Grouping("id_prefix", [row_id.name], prefix)
    # A copy may have a serial number or a name of its own, and a column that test leaves empty shows nothing.
    compared = [column for column in features if column.overlap.repeated > 0 and not _is_blank_in_test(column)]
    has_unique_values = any(column.has_fractions and not column.overlap.repeated for column in features)
    if compared and not has_unique_values:
        rows = joint_column("", compared)
        if is_unshared(rows.overlap) and _repeats_beyond_chance(rows, compared, sampled):
            yield Grouping("copies", [column.name for column in compared], rows)


def _pairs(features: Sequence[Column], sampled: float) -> Iterator[Grouping]:
    """As where pupils are numbered within their school."""
    keys = [one for one in features if one.overlap.repeated > 0.5 and one.levels > 1 and not one.has_fractions]
    keys = [one for one in keys if not is_unshared(one.overlap) and not _is_blank_in_test(one)]
    keys.sort(key=lambda column: (not is_group_name(column.name), -column.levels))
    for outer, inner in combinations(keys[:MAX_PAIRED_COLUMNS], 2):
        codes = pd.factorize(outer.codes.astype(np.int64) * (int(inner.codes.max()) + 2) + inner.codes)[0]
        pair = Column(f"{outer.name} {inner.name}", pa.chunked_array([codes]), outer.train_rows)
        if is_unshared(Overlap.of(codes[: pair.train_rows], codes[pair.train_rows :])) and _holds_groups(pair, sampled):
            yield Grouping("groups", [outer.name, inner.name], pair)


def _repeats_beyond_chance(rows: Column, columns: Sequence[Column], sampled: float) -> bool:
    """Rows of a few coarse columns repeat by nature, and still do when each column is shuffled."""
    random, count = np.random.RandomState(0), rows.train_rows
    shuffled = joint_codes(
        Column(column.name, column.values.take(random.permutation(count)), count) for column in columns
    )
    excess = rows.overlap.repeated - Overlap.of(shuffled, shuffled).repeated
    return excess >= max(MIN_COPIED * sampled, rows.overlap.repeated / 4)


def _is_blank_in_test(column: Column) -> bool:
    codes = column.test_codes
    return bool(np.mean(codes == MISSING) > 0.95 or (codes == codes[0]).all())


def _repeats_in_test(column: Column) -> bool:
    return Overlap.of(column.test_codes, column.test_codes).repeated > 0.1 * column.overlap.repeated


def _holds_groups(column: Column, sampled: float) -> bool:
    overlap = column.overlap
    if overlap.repeated * overlap.train_rows < MIN_GROUPED * sampled * column.train_rows or not is_unshared(overlap):
        return False
    if column.levels < MIN_GROUPS:
        return False
    # Numbers that only train has rounded repeat there alone.
    is_rounded = column.has_fractions and not _repeats_in_test(column)
    if is_group_name(column.name):
        return True
    is_converted = column.numbers is not None and is_rescaled(column.numbers, column.train_rows)
    return not (is_rounded or is_converted or _is_blank_in_test(column))
