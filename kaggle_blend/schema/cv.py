"""The folds that `init`'s options ask for, or else that the test rows call for."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend import folds as schemes
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.folds import DEFAULT_FOLDS, DEFAULT_SEED, Folds, is_constant_within
from kaggle_blend.io.dtypes import ambiguous_dates, as_ids, as_values, date_readings, is_text
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.task_inference import checked_weights
from kaggle_blend.schema.options import OWN_FOLDS, Options
from kaggle_blend.schema.split.columns import Column
from kaggle_blend.schema.split.imitate import ChosenFolds, Imitation
from kaggle_blend.schema.split.times import read_times
from kaggle_blend.schema.splitters import OwnFolds, own_folds
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task


@dataclass(frozen=True)
class Tie:
    """Rows that belong in one fold. `name` is quoted."""

    name: str
    codes: np.ndarray


class FoldMaker:
    """`units` are the rows that share a submission row."""

    def __init__(
        self, table: pa.Table, reserved: dict[str, str], options: Options, truth: GroundTruth, units: Tie | None
    ) -> None:
        self.table, self.reserved, self.options, self.truth, self.units = table, reserved, options, truth, units
        self.seed = DEFAULT_SEED if options.seed is None else options.seed
        self.asked_count = options.folds if isinstance(options.folds, int) else None
        if self.asked_count is None:
            self.count = DEFAULT_FOLDS
        else:
            self.count = self.asked_count
        _check_options(reserved, options, self.seed)
        self.columns = _role_columns(table, reserved)
        self.strata = truth.task.target.strata(truth.y)
        self.groups, self.by = self._tie("groups", "group"), self._tie("by", "by")
        if self.by and self.by.codes.max() + 1 < self.count and not self.groups and options.folds != OWN_FOLDS:
            # Too few to keep whole, so each fold gets its share of each.
            classes = 0 if self.strata is None else self.strata.astype(int)
            self.strata, self.by = classes * self.count + self.by.codes, None

    def _tie(self, role: str, key: str) -> Tie | None:
        if key not in self.columns:
            return None
        return Tie(repr(self.reserved[role]), self.columns[key])

    def from_options(self, given: OwnFolds | None) -> ChosenFolds:
        ties = [tie for tie in (self.groups, self.by, self.units) if tie]
        steps, gap = self.columns.get("time_step"), self.options.gap or 0
        if given is not None:
            labels = self.truth.y
            if self.strata is not None and (labels.ndim > 1 or self.truth.known is not None):
                labels = self.strata
            return ChosenFolds(*own_folds(given, labels, ties[0].codes if ties else None, steps))
        if name := self.reserved.get("folds"):
            numbers = as_values(self.table[name]).to_numpy()
            return ChosenFolds(schemes.given_folds(numbers, f"Column {name!r}"), f"from column {name!r}")
        if steps is not None:
            scheme = f"in time order of {self.reserved['time']!r}" + (f", gap {gap}" if gap else "")
            return ChosenFolds(schemes.time_folds(steps, self.count, gap), scheme)
        if ties:
            tie = ties[0]
            if not self.groups and is_constant_within(tie.codes, ties[-1].codes):
                tie = ties[-1]
            folds = schemes.group_folds(tie.codes, self.count, self.seed, self.strata)
            return ChosenFolds(folds, f"by groups of {tie.name}, seed {self.seed}")
        folds = schemes.shuffled_folds(len(self.truth), self.count, self.seed, self.strata)
        return ChosenFolds(folds, f"{'shuffled' if self.strata is None else 'stratified'}, seed {self.seed}")

    def imitating(self, imitation: Imitation) -> ChosenFolds | None:
        """None where what is scored as one decides the folds: such folds would split it, or would add nothing."""
        chosen = imitation.folds(self.asked_count, self.options.gap, self.seed, self.strata)
        if self.units and not chosen.folds.keep_whole(self.units.codes):
            return None
        if chosen.groups is not None:
            if self.by and not chosen.folds.keep_whole(self.by.codes):
                return None
            if any(is_constant_within(chosen.groups, tie.codes) for tie in (self.by, self.units) if tie):
                return None
        return chosen

    def check(self, chosen: ChosenFolds, are_stored: bool) -> None:
        """Folds that models were made on stay, whatever they split."""
        folds, scheme = chosen.folds, chosen.scheme
        if self.options.gap and not folds.in_time_order:
            raise BlendError("gap= (--gap) counts timestamps between training and validation. Pass time= (--time) too.")
        if self.groups and not are_stored and not folds.keep_whole(self.groups.codes):
            raise BlendError(
                f"The folds ({scheme}) split some groups of {self.groups.name}, so models would be scored on groups "
                "that they have seen. Pass folds='none' (--folds none) for folds that keep them whole, "
                "or groups='none' (--groups none) if test has rows of the same groups."
            )
        # Where time goes on within a group, its past is known for test's rows too.
        for tie in (self.groups, self.units, None if folds.in_time_order else self.by):
            if tie and not folds.keep_whole(tie.codes):
                warn(f"The folds ({scheme}) split some groups of {tie.name}, so scores may be too hopeful.")
        if "weight" in self.columns and not np.bincount(folds.numbers + 1, self.columns["weight"])[1:].all():
            raise BlendError(
                f"One fold ({scheme}) has only weights of zero in {self.reserved['weights']!r}. Choose other folds."
            )
        scored = self.truth.scored_rows
        if scored is not None and not np.bincount(folds.numbers[scored] + 1, minlength=folds.count + 1)[1:].all():
            raise BlendError(f"One fold ({scheme}) has only empty target cells. Choose fewer folds, or other ones.")

    def stored_columns(self, chosen: ChosenFolds) -> dict[str, np.ndarray]:
        """Those to keep beside the fold numbers."""
        columns = {key: column for key, column in self.columns.items() if key != "time_step"}
        if chosen.groups is not None:
            columns["group"] = chosen.groups
        if chosen.folds.steps is not None:
            columns["time_step"] = chosen.folds.steps
        return columns


def _check_options(reserved: dict[str, str], options: Options, seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise BlendError(f"seed= (--seed) must be from 0 to {2**32 - 1}, not {seed}.")
    if options.gap and options.folds == OWN_FOLDS:
        raise BlendError("gap= does not apply to folds of your own. Set the splitter's gap, and pass gap='none'.")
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
        # Periods such as `2020Q3`, and rarer spellings that leave no doubt of the order.
        times = read_times([Column.of(name, column, column[:0])])
        has_order = not any(re.match(r"\d\d?[-/.]\d\d?[-/.]", text) for text in values.dropna().unique())
        if times and has_order and np.array_equal(np.isnan(times.values), values.isna()):
            return pd.Series(times.values)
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
