"""The folds that `init`'s options ask for, from train's columns."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from kaggle_blend import folds as schemes
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.folds import DEFAULT_FOLDS, DEFAULT_SEED, Folds
from kaggle_blend.io.dtypes import ambiguous_dates, as_ids, as_values, date_readings, is_text
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.task_inference import checked_weights
from kaggle_blend.schema.options import OWN_FOLDS, Options
from kaggle_blend.schema.splitters import NamedFolds, OwnFolds, own_folds
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task


def make_folds(
    table: pa.Table,
    reserved: dict[str, str],
    options: Options,
    truth: GroundTruth,
    units: tuple[str, np.ndarray] | None,
    given: OwnFolds | NamedFolds | None,
) -> tuple[Folds, str, dict[str, np.ndarray]]:
    """The folds, their description, and the columns to keep beside them.

    `units` names and numbers the rows that share a submission row. `given` may be folds that were made before.
    """
    seed = DEFAULT_SEED if options.seed is None else options.seed
    _check_options(reserved, options, seed)
    count, strata = (
        options.folds if isinstance(options.folds, int) else DEFAULT_FOLDS,
        truth.task.target.strata(truth.y),
    )
    columns = _role_columns(table, reserved)
    ties = {repr(reserved[role]): columns[key] for role, key in (("groups", "group"), ("by", "by")) if key in columns}
    if "by" in columns and columns["by"].max() + 1 < count and "group" not in columns and given is None:
        # Too few to keep whole, so each fold gets its share of each.
        strata = columns["by"] if strata is None else strata.astype(int) * count + columns["by"]
        ties = {}
    ties |= dict([units] if units else [])
    if given is not None:
        labels = truth.y if strata is None or (truth.y.ndim == 1 and truth.known is None) else strata
        groups, steps = next(iter(ties.values()), None), columns.get("time_step")
        folds, scheme = given if isinstance(given, NamedFolds) else own_folds(given, labels, groups, steps)
        columns.pop("time_step", None)
        columns |= {} if folds.steps is None else {"time_step": folds.steps}
    elif name := reserved.get("folds"):
        folds, scheme = (
            schemes.given_folds(as_values(table[name]).to_numpy(), f"Column {name!r}"),
            f"from column {name!r}",
        )
    elif name := reserved.get("time"):
        folds = schemes.time_folds(columns["time_step"], count, options.gap or 0)
        scheme = f"in time order of {name!r}" + (f", gap {options.gap}" if options.gap else "")
    elif ties:
        name, whole = _widest(ties, "group" in columns)
        folds, scheme = schemes.group_folds(whole, count, seed, strata), f"by groups of {name}, seed {seed}"
    else:
        folds = schemes.shuffled_folds(len(truth), count, seed, strata)
        scheme = f"{'shuffled' if strata is None else 'stratified'}, seed {seed}"
    for name, tied in ties.items():
        if not _is_constant_within(tied, folds.numbers):
            warn(f"The folds ({scheme}) split some groups of {name}, so scores may be too hopeful.")
    if "weight" in columns and not np.bincount(folds.numbers + 1, columns["weight"])[1:].all():
        raise BlendError(f"One fold has only weights of zero in {reserved['weights']!r}. Choose other folds.")
    if truth.scored_rows is not None and len(set(range(folds.count)) - set(folds.numbers[truth.scored_rows].tolist())):
        raise BlendError("One fold has only empty target cells. Choose fewer folds, or other ones.")
    return folds, scheme, columns


def _check_options(reserved: dict[str, str], options: Options, seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise BlendError(f"seed= (--seed) must be from 0 to {2**32 - 1}, not {seed}.")
    if options.gap and options.folds == OWN_FOLDS:
        raise BlendError("gap= does not apply to folds of your own. Set the splitter's gap, and pass gap='none'.")
    if options.gap and "time" not in reserved:
        raise BlendError("gap= (--gap) counts timestamps between training and validation. Pass time= (--time) too.")
    if "time" in reserved and ("folds" in reserved or "groups" in reserved):
        raise BlendError("time= (--time) makes its own folds. Pass it without groups= (--groups) or a column of folds.")


def _role_columns(table: pa.Table, reserved: dict[str, str]) -> dict[str, np.ndarray]:
    columns = {}
    if name := reserved.get("weights"):
        columns["weight"] = checked_weights(
            as_values(table[name]).to_numpy(), len(table), f"The weight column {name!r}"
        )
    for role, key in (("groups", "group"), ("by", "by")):
        if name := reserved.get(role):
            columns[key] = _ranks(name, as_ids(table[name]).to_pandas())
    if name := reserved.get("time"):
        columns["time_step"] = _ranks(name, _times(name, as_values(table[name])))
    return columns


def _is_constant_within(groups: np.ndarray, values: np.ndarray) -> bool:
    one_of_each = np.empty(groups.max() + 1, values.dtype)
    one_of_each[groups] = values
    return bool((one_of_each[groups] == values).all())


def _widest(ties: dict[str, np.ndarray], is_chosen: bool) -> tuple[str, np.ndarray]:
    """The first grouping, unless the user did not choose it and it lies within the last."""
    first, last = next(iter(ties.items())), next(reversed(ties.items()))
    return last if not is_chosen and _is_constant_within(first[1], last[1]) else first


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
            f"time= (--time) needs numbers or dates in one spelling, and {name!r} holds "
            f"{format_list(values.dropna().unique(), 3)}. Write dates as YYYY-MM-DD."
        )
    return readings[0]


def warn_of_rare_classes(task: Task, y: np.ndarray, folds: Folds) -> None:
    if task.target.has_codes and y.ndim == 1:
        counts = np.bincount(y[task.target.known(y)], minlength=len(task.classes))
        if rare := [label for label, count in zip(task.classes, counts, strict=True) if count < folds.count]:
            warn(f"Class {format_list(rare)} has fewer rows than there are folds, so some folds lack it.")
