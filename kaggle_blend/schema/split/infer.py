"""Working out, from a sample of both files, how the rows were split into train and test."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kaggle_blend.io.table import PANDAS_INDEX, TableReader, find_column
from kaggle_blend.schema.split.columns import Column, Overlap, is_comparable
from kaggle_blend.schema.split.data_split import DataSplit
from kaggle_blend.schema.split.find_groups import Grouping, find_groups, is_group_name, is_unshared
from kaggle_blend.schema.split.find_time import (
    MOST,
    Later,
    find_named_time,
    find_periods,
    find_unnamed_time,
    share_later,
    steps_of,
)
from kaggle_blend.schema.split.signals import Signals
from kaggle_blend.schema.split.times import Kind, is_time_name, possible_times
from kaggle_blend.tasks.ground_truth import GroundTruth

MAX_ROWS, MAX_CELLS, MAX_COLUMNS = 200_000, 6_000_000, 300
# With fewer, nothing can be told from chance.
MIN_ROWS = 30


def infer_split(
    train: pa.Table,
    test: pa.Table,
    truth: GroundTruth,
    ids: Sequence[str] = (),
    *,
    sampled: float = 1,
) -> DataSplit:
    """From the columns that both tables have, which may be text as a CSV has it. `truth` is for `train`'s rows.

    `sampled` is the share of train's rows that `train` holds.
    """
    names = [
        name
        for name in train.column_names
        if name in test.column_names and is_comparable(train[name].type) and is_comparable(test[name].type)
    ]
    if len(train) < MIN_ROWS or not len(test) or not names:
        return DataSplit()
    columns = [Column.of(name, train[name], test[name]) for name in names]
    row_id = next((column for column in columns if [column.name] == list(ids)), None)
    features = [column for column in columns if column is not row_id]
    # An id that counts on into test says only how the files were numbered.
    times = [one for one in possible_times(columns) if one.kind > Kind.NUMBER or one.names != list(ids)]
    # What stands in for the time or the group would explain their effect away.
    stand_ins = {name for one in times if one.kind == Kind.DATE or share_later(one) >= MOST for name in one.names}
    shared = [column for column in features if column.name not in stand_ins and not is_unshared(column.overlap)]
    signals = Signals.of(truth, shared)

    if later := find_named_time(times, features, signals, truth.by):
        others = [column for column in features if column.name not in stand_ins and is_unshared(column.overlap)]
        grouping = find_groups(others, row_id, signals, sampled)
        if grouping and _outweighs_time(grouping, later, signals):
            evidence = f"{grouping.split.evidence} (they come later too, which matters less)"
            return replace(grouping.split, evidence=evidence)
        return later.split
    if periods := find_periods(times, signals):
        return periods
    grouping = find_groups(features, row_id, signals, sampled)
    # Ids are often given out in order.
    counters = [one for one in times if not (grouping and one.names == grouping.names and _is_id(one.names[0]))]
    if later := find_unnamed_time(counters, signals, grouping.column.train_codes if grouping else None):
        return later.split
    if grouping:
        split = grouping.split
        if sampled < 1:
            # Fewer rows have a mate in a sample than in the whole.
            return replace(split, evidence=f"in a sample of {len(train):,}, {split.evidence}")
        return split
    return DataSplit(evidence="no time, group or copy that matters to the target sets test's rows apart")


def _outweighs_time(grouping: Grouping, later: Later, signals: Signals) -> bool:
    """Folds can keep apart either time or groups. Time folds do both only if groups are short-lived."""
    steps, groups = steps_of(later.times.train), grouping.column.train_codes
    is_late = steps > np.quantile(steps, 0.7, method="lower")
    if grouping.kind == "copies" or Overlap.of(groups[~is_late], groups[is_late]).seen < MOST:
        return False
    return signals.share_between(groups) > 2 * max(signals.share_between(steps), 0.05)


def _is_id(name: str) -> bool:
    return is_group_name(name) and not is_time_name(name)


def infer_split_of_files(
    train: TableReader,
    test: TableReader,
    truth: GroundTruth,
    test_rows: int,
    ids: Sequence[str],
    ignored: Collection[str],
) -> DataSplit:
    """`infer_split` on a sample. `ignored` are the columns that are no features, such as the target."""
    names = [name for name in train.names if name not in ignored and not PANDAS_INDEX.fullmatch(name)]
    if len(names) > MAX_COLUMNS:
        names.sort(key=lambda name: not (is_time_name(name) or is_group_name(name)))
    in_test = {name: found for name in names[:MAX_COLUMNS] if (found := find_column(name, test.names))}
    if not in_test or len(set(in_test.values())) < len(in_test):
        return DataSplit()
    most = min(MAX_ROWS, MAX_CELLS // len(in_test))
    rows = _sample(len(truth), most)
    return infer_split(
        train.read_rows(list(in_test), rows),
        test.read_rows(list(in_test.values()), _sample(test_rows, most)).rename_columns(list(in_test)),
        truth.take(rows),
        ids,
        sampled=len(rows) / len(truth),
    )


def _sample(count: int, most: int) -> np.ndarray:
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.RandomState(0).choice(count, most, replace=False))
