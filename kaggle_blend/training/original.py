"""Reading the original data set, and leaving out the rows that would give away a validation row's answer."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.features.cells import Cells, is_gap_word
from kaggle_blend.features.column_types import ColumnTypes, unique_names
from kaggle_blend.features.original.matching import as_written, match_columns, same_name, spelled_places
from kaggle_blend.frames import as_pandas
from kaggle_blend.io.dtypes import as_values
from kaggle_blend.io.files import File
from kaggle_blend.io.table import TableReader
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.original import StoredOriginal
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import LabelSets
from kaggle_blend.training.cache_key import cache_key
from kaggle_blend.training.data import NO_UNIT, Original, TrainingData
from kaggle_blend.training.extra_columns import encoded_target, groups_of, steps_of
from kaggle_blend.training.extra_rows import check_units
from kaggle_blend.training.original_use import outputs_of
from kaggle_blend.training.row_copies import copies_among

MIN_ROWS = 20
MAX_CHANGES_SHOWN = 6


def set_original(data: TrainingData, competition: CompetitionData, given: Any) -> None:
    """`given` is a file or a frame. With None, the stored one is matched again if the competition has changed."""
    artifacts = competition.artifacts
    if given is not None:
        _matched(*_read(given), data, competition).write(artifacts)
    elif (stored := StoredOriginal.read(artifacts)) and stored.matched_to != _key(data, competition):
        _up_to_date(stored, data, competition).write(artifacts)


def with_original(data: TrainingData, competition: CompetitionData) -> TrainingData:
    """`data` has the competition's own columns, and any extra rows."""
    stored = StoredOriginal.read(competition.artifacts)
    if stored is None or data.types is None:
        return data
    stored = _up_to_date(stored, data, competition)
    table = stored.table[stored.is_used].reset_index(drop=True)
    if len(table) < MIN_ROWS:
        return data
    y = encoded_target("The original", table[list(data.truth.task.target.columns)], data)
    return replace(data, original=Original(_typed(table, data.types), y))


def _up_to_date(stored: StoredOriginal, data: TrainingData, competition: CompetitionData) -> StoredOriginal:
    if stored.matched_to == _key(data, competition):
        return stored
    try:
        return _matched(stored.source, stored.table, data, competition)
    except BlendError as error:
        raise BlendError(f"{error} It was kept from an earlier `init`: --original none clears it.") from None


def _key(data: TrainingData, competition: CompetitionData) -> str:
    manifest = competition.manifest
    prints = [manifest.fingerprints[name] for name in ("rows", "folds")]
    return cache_key(data.columns_key, prints, dict(manifest.reserved), [rows.x for rows in data.extra_tables])


def _read(given: Any) -> tuple[str, pd.DataFrame]:
    if isinstance(given, str | Path):
        if not (file := File(Path(given))).path.is_file():
            raise BlendError(
                f"There is no file {file} for original= (--original). Give a CSV or parquet file, or none."
            )
        reader = TableReader(file)
        table = reader.read()
        if reader.is_csv:
            table = pa.table([as_values(column) for column in table.columns], table.column_names)
        return file.name, table.to_pandas(date_as_object=False).reset_index(drop=True)
    if not isinstance(frame := as_pandas(given), pd.DataFrame):
        raise BlendError(f"original is a {type(given).__name__}. Give a file, or a frame with the target, or 'none'.")
    return "a frame", frame.set_axis(unique_names(frame.columns), axis=1).reset_index(drop=True)


def _matched(source: str, frame: pd.DataFrame, data: TrainingData, competition: CompetitionData) -> StoredOriginal:
    who, types, task = f"The original ({source})", data.types, data.truth.task
    assert types is not None
    labels, target_sources = _labels(who, frame, data)
    if len(task.targets) > 1:
        is_labelled = labels.notna().any(axis=1)
    else:
        is_labelled = labels.notna().all(axis=1)
    frame, labels = (part[is_labelled].reset_index(drop=True) for part in (frame, labels))
    if len(frame) < MIN_ROWS:
        raise BlendError(f"{who} has {pluralize(len(frame), 'row')} with a target. Give {MIN_ROWS} or more, or none.")
    y = encoded_target(who, labels, data)
    check_units(who, y, data)
    parts = [data.x, data.x_test, *(rows.x for rows in data.extra_tables)]
    contest = pd.concat([types.conform(pd.DataFrame(part)) for part in parts if part is not None], ignore_index=True)
    both = outputs_of(GroundTruth(task, np.concatenate([y, data.truth.y])), is_absolute=False).values
    columns = match_columns(frame.drop(columns=target_sources), both[: len(y)], types, contest, both[len(y) :])
    if columns.frame.columns.empty:
        raise BlendError(
            f"{who} has none of train's features ({format_list(columns.lacking)}), or none with values like train's. "
            f"Its columns are {format_list(list(frame))}. Give them train's names and codes."
        )
    table = pd.concat([columns.frame, labels], axis=1)
    left_out = {
        "with no target": np.ones(int((~is_labelled).sum()), bool),
        "that repeat a train or test row, or nearly": copies_among(contest, _typed(table, types)),
    }
    is_used = ~left_out["that repeat a train or test row, or nearly"]
    for role in ("groups", "by", "time"):
        name = competition.manifest.reserved.get(role)
        if name and (label := same_name(name, list(frame))):
            if name not in table:
                table[name] = as_written(frame[label])
            reason, flags = _too_close(who, role, frame[label].rename(name), data, competition)
            left_out[reason], is_used = flags & is_used, is_used & ~flags

    wanted = columns.frame.shape[1] + len(columns.lacking)
    report = [f"{source}, {pluralize(len(is_labelled), 'row')}, with {columns.frame.shape[1]} of {wanted} features"]
    report += [f"{flags.sum():,} left out {reason}" for reason, flags in left_out.items() if flags.any()]
    if is_used.sum() < MIN_ROWS:
        report.append("too few rows remain, so it is not used")
    if columns.lacking:
        report.append(f"lacks {format_list(columns.lacking)}")
    if columns.surplus:
        report.append(f"not used: {format_list(columns.surplus)}")
    report += columns.changes[:MAX_CHANGES_SHOWN]
    if more := columns.changes[MAX_CHANGES_SHOWN:]:
        report.append(f"and {pluralize(len(more), 'more such change')}")
    if y.ndim == 1 and (task.target.is_binary or not task.classes):
        report.append(f"its target's mean is {y.mean():.4g}, and train's {data.truth.y.mean():.4g}")
    return StoredOriginal(table, is_used, source, report, _key(data, competition))


def _labels(who: str, frame: pd.DataFrame, data: TrainingData) -> tuple[pd.DataFrame, list[str]]:
    """The target's columns, with classes spelled as train's are; and their names in `frame`."""
    task, labels, sources = data.truth.task, {}, []
    for name in task.target.columns:
        if (source := same_name(name, list(frame))) is None:
            raise BlendError(
                f"{who} lacks the target {name!r}. Its columns are {format_list(list(frame), 12)}. Rename it."
            )
        sources.append(source)
        cells = Cells.of(frame[source])
        text = cells.text.to_numpy(zero_copy_only=False)
        if isinstance(task.target, LabelSets):
            labels[name] = pd.Series(cells.spread(text, ""), dtype=object)
            continue
        text = np.where(is_gap_word(cells.text), None, text)
        if name in task.target.names and task.target.has_codes:
            known = task.labels(np.arange(len(task.classes))).tolist()
            classes = np.array([str(int(label) if isinstance(label, bool) else label) for label in known], object)
            places = spelled_places(cells.text, classes.tolist())
            text = np.where(places < 0, text, classes[places])
        elif frame[source].dtype.kind in "biuf":
            labels[name] = frame[source].astype(float)
            continue
        labels[name] = pd.Series(cells.spread(text, None), dtype=object)
    return pd.DataFrame(labels), sources


def _typed(table: pd.DataFrame, types: ColumnTypes) -> pd.DataFrame:
    return types.conform(table.reindex(columns=types.names), "the original")


def _too_close(
    who: str, role: str, column: pd.Series, data: TrainingData, competition: CompetitionData
) -> tuple[str, np.ndarray]:
    """The rows that the folds would keep from some validation row, and why."""
    folds, train, flags = data.folds, competition.train[column.name], np.zeros(len(column), bool)
    if role != "time":
        if data.truth.groups is not None:
            flags = groups_of(column, train, data.units) != NO_UNIT
        return f"that share a {column.name!r} with train", flags
    if folds.steps is not None:
        flags, is_dated = np.ones(len(column), bool), column.notna().to_numpy()
        first = folds.steps[folds.numbers >= 0].min() - folds.gap
        flags[is_dated] = steps_of(who, column[is_dated], train, folds.steps) >= first
    return f"that are not from before the first validated {column.name!r}", flags
