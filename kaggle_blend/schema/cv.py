"""The folds that `init`'s options ask for, from train's columns."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend import folds as schemes
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.folds import DEFAULT_FOLDS, DEFAULT_SEED, Folds
from kaggle_blend.io.dtypes import ambiguous_dates, as_ids, as_values, date_readings, is_text
from kaggle_blend.metrics.task_inference import checked_weights
from kaggle_blend.store.manifest import Options
from kaggle_blend.tasks.task import Task


def make_folds(
    table: pa.Table, reserved: dict[str, str], options: Options, task: Task, y: np.ndarray
) -> tuple[Folds, str, dict[str, Any]]:
    """The folds, their description, and the columns to keep beside them."""
    count = options.folds if isinstance(options.folds, int) else DEFAULT_FOLDS
    seed = DEFAULT_SEED if options.seed is None else options.seed
    columns = {}
    strata = y if task.classes and y.ndim == 1 else None
    if not 0 <= seed < 2**32:
        raise BlendError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
    if options.gap and "time" not in reserved:
        raise BlendError("--gap is the number of timestamps between training and validation. Pass --time too.")
    if "time" in reserved and ("folds" in reserved or "groups" in reserved):
        raise BlendError("--time makes its own folds. Pass it without --groups or a --folds column.")
    if name := reserved.get("weights"):
        columns["weight"] = checked_weights(as_values(table[name]).to_numpy(), len(y), f"The weight column {name!r}")
    if name := reserved.get("groups"):
        columns["group"] = _ranks(name, as_ids(table[name]).to_pandas())
    if name := reserved.get("folds"):
        folds = schemes.given_folds(as_values(table[name]).to_numpy(), f"Column {name!r}")
        scheme = f"from column {name!r}"
        if "group" in columns and pd.Series(folds.numbers).groupby(columns["group"]).nunique().max() > 1:
            warn(f"The folds in {name!r} split some groups of {reserved['groups']!r}, so scores may be too hopeful.")
    elif name := reserved.get("time"):
        columns["time_step"] = _ranks(name, _times(name, as_values(table[name])))
        folds = schemes.time_folds(columns["time_step"], count, options.gap or 0)
        scheme = f"in time order of {name!r}" + (f", gap {options.gap}" if options.gap else "")
    elif name := reserved.get("groups"):
        folds = schemes.group_folds(columns["group"], count, seed, strata)
        scheme = f"by groups of {name!r}, seed {seed}"
    else:
        folds = schemes.shuffled_folds(len(y), count, seed, strata)
        scheme = f"{'shuffled' if strata is None else 'stratified'}, seed {seed}"
    if "weight" in columns and not np.bincount(folds.numbers + 1, columns["weight"])[1:].all():
        raise BlendError(f"One fold has only weights of zero in {reserved['weights']!r}. Choose other folds.")
    return folds, scheme, columns


def _ranks(name: str, values: pd.Series) -> np.ndarray:
    if values.isna().any():
        raise BlendError(f"Column {name!r} is empty in data row {values.isna().argmax() + 1:,}. Fill or drop that row.")
    return pd.factorize(values, sort=True)[0].astype(np.int32)


def _times(name: str, column: pa.ChunkedArray) -> pd.Series:
    values = column.to_pandas()
    if not is_text(column):
        return values
    readings = date_readings(values)
    if len(readings) > 1:
        raise ambiguous_dates(name, values)
    if not readings:
        raise BlendError(
            f"--time needs numbers or dates in one spelling, and {name!r} holds {format_list(values.dropna().unique(), 3)}. "
            "Write dates as YYYY-MM-DD."
        )
    return readings[0]


def warn_of_rare_classes(task: Task, y: np.ndarray, folds: Folds) -> None:
    if task.classes and y.ndim == 1:
        counts = np.bincount(y)
        if rare := [label for label, count in zip(task.classes, counts, strict=True) if count < folds.count]:
            warn(f"Class {format_list(rare)} has fewer rows than there are folds, so some folds lack it.")
