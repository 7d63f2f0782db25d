"""Rows added to training and rows left out of it. Neither touches what a fold validates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align
from kaggle_blend.importers.new_rows import are_reordered
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.training.data import NO_UNIT, ExtraRows, FoldExtra, TrainingData
from kaggle_blend.training.extra_columns import conformed, encoded_target, groups_of, steps_of, with_categories_of
from kaggle_blend.training.row_copies import from_test, train_twins

MIN_ROWS_FOR_UNITS = 20


def with_train_mask(data: TrainingData, competition: CompetitionData, given: Any) -> TrainingData:
    rows = competition.artifacts.train_rows
    flags = np.asarray(align("train_mask", given, Split("train", rows)))
    if flags.shape[1:] == (1,):
        flags = flags[:, 0]
    if flags.shape != (rows.count,) or pd.isna(flags).any() or not np.isin(flags, (0, 1)).all():
        raise BlendError(
            f"train_mask must be True or False for each of the {rows.count:,} train rows, with no gaps. "
            "Give flags such as comp.y < 500, not positions or weights."
        )
    if flags.all():
        return data
    data = replace(data, train_mask=flags.astype(bool))
    for fold in range(data.folds.count):
        if not len(data.rows_of(fold)[0]) and fold not in data.extra:
            raise BlendError(f"train_mask leaves fold {fold} no training row. True marks the rows to keep.")
    return data


def with_extra_rows(
    data: TrainingData, competition: CompetitionData, extra: Any, refit: bool | float | None
) -> TrainingData:
    """`extra` is the rows, or a function that makes them from a fold's number."""
    folds, ids = range(data.folds.count), tuple(competition.manifest.train_ids)
    if callable(extra):
        by_fold = {number: _read(f"extra (fold {number})", extra(number), data, competition) for number in folds}
    else:
        by_fold = dict.fromkeys(folds, _read("extra", extra, data, competition))
    first = by_fold[0]
    is_pseudo_label = np.zeros(len(first.y), bool)
    if all(np.array_equal(rows.y, first.y, equal_nan=True) for rows in by_fold.values()):
        is_pseudo_label = from_test(first.x, data, ids)
    if is_pseudo_label.any():
        data = replace(data, needs_refit=True)
        _explain_pseudo_labels(int(is_pseudo_label.sum()), bool(data.refit(refit)))
    if data.refit(refit):
        if callable(extra):
            by_fold[REFIT] = _read("extra (the refit)", extra(REFIT), data, competition)
        else:
            by_fold[REFIT] = first
    distinct = {id(rows): rows for rows in by_fold.values()}
    x, x_test, *others = with_categories_of([data.x, data.x_test, *(rows.x for rows in distinct.values())])
    distinct = {key: replace(rows, x=typed) for (key, rows), typed in zip(distinct.items(), others, strict=True)}
    usable = {number: FoldExtra(distinct[id(rows)], _usable(rows, data, number)) for number, rows in by_fold.items()}
    _warn_of_left_out(usable, competition)
    if is_pseudo_label.any():
        for number in folds:
            used = usable[number].used
            usable[number] = replace(usable[number], used=used[~is_pseudo_label[used]])
    return replace(data, x=x, x_test=x_test, extra={key: one for key, one in usable.items() if len(one.used)})


def _explain_pseudo_labels(count: int, has_refit: bool) -> None:
    cause = (
        f"extra holds {pluralize(count, 'test row')} with the same labels in every fold. If those are predictions, "
        "they carry the validation targets and would flatter the score."
    )
    cure = "To have them in the score, pass extra= a function that labels them from blend.fold_tests[fold]."
    if not has_refit:
        raise BlendError(f"{cause} Leave out refit=False, so that only the test predictions use them. {cure}")
    warn(f"{cause} So only the refit, which makes the test predictions, trains on them. {cure}")


def _read(who: str, given: Any, data: TrainingData, competition: CompetitionData) -> ExtraRows:
    reserved, targets = competition.manifest.reserved, competition.manifest.task.target.columns
    if isinstance(given, tuple) and len(given) == 2:
        features, labels = as_pandas(given[0]), pd.DataFrame(as_pandas(given[1]))
        if all(hasattr(part, "iloc") for part in given) and are_reordered(labels.index, features.index):
            raise BlendError(f"{who} has its features and its target in different orders, by their indexes. Sort both.")
        if set(targets) <= set(labels):
            labels = labels[list(targets)]
    elif isinstance(features := as_pandas(given), pd.DataFrame):
        if lacking := [name for name in targets if _column(features, name) is None]:
            raise BlendError(f"{who} lacks the target {format_list(lacking)}. Add that column, as train has it.")
        labels = pd.concat([_column(features, name) for name in targets], axis=1)
    else:
        raise BlendError(
            f"{who} is a {type(given).__name__}. Give a frame with the features and the target, "
            "a pair (features, target), or a function that returns one of those for a fold's number."
        )
    x = conformed(who, features, data.x)
    if labels.shape != (x.shape[0], len(targets)):
        raise BlendError(f"{who} has {pluralize(x.shape[0], 'row')} and a target of shape {labels.shape}. Match them.")
    y = encoded_target(who, labels, data)
    check_units(who, y, data)
    twins = train_twins(x, y, data, tuple(competition.manifest.train_ids))
    units = np.where(twins < 0, NO_UNIT, data.units[twins])
    steps = None
    if data.folds.steps is not None:
        steps = np.where(twins < 0, -np.inf, data.folds.steps[twins])
    if steps is not None and "time" not in reserved:
        warn("The folds go by time but name no time column, so extra rows are taken to come before all of train's.")
    for role in ("groups", "time"):
        if name := reserved.get(role) or (role == "groups" and data.truth.groups is not None and reserved.get("by")):
            if (column := _column(features, name)) is None:
                warn(
                    f"extra has no column {name!r}, so its rows are trained on in every fold. Add it if they have one."
                )
            elif role == "groups":
                found = groups_of(column, competition.train[name], data.units)
                units = np.where(found == NO_UNIT, units, found)
            elif data.folds.steps is not None:
                steps = steps_of(who, column, competition.train[name], data.folds.steps)
    return ExtraRows(x, y, _weights(who, _column(features, reserved.get("weights")), len(y), data), units, steps)


def check_units(who: str, y: np.ndarray, data: TrainingData) -> None:
    if data.truth.task.target.has_codes or y.ndim != 1 or len(y) < MIN_ROWS_FOR_UNITS:
        return
    low, first, third, high = np.nanquantile(data.truth.y, [0, 0.25, 0.75, 1])
    middle = np.median(y)
    if low <= middle <= high:
        return
    found = f"{who} has targets of about {middle:.4g}, and train's run from {low:.4g} to {high:.4g}."
    is_logged = first > -1 and np.log1p(first) <= middle <= np.log1p(third)
    is_standardised = abs(middle) < 0.5 < y.std() < 1.5
    if is_logged or is_standardised:
        raise BlendError(f"{found} Give them in train's units, with no log or scaling.")
    warn(f"{found} See that they are in train's units.")


def _column(features: Any, name: str | None) -> pd.Series | None:
    if name is None or not isinstance(features, pd.DataFrame):
        return None
    found = find_column(name, [label for label in features if isinstance(label, str)])
    if found is None:
        return None
    return features[found].reset_index(drop=True)


def _weights(who: str, column: pd.Series | None, count: int, data: TrainingData) -> np.ndarray | None:
    if data.truth.weight is None:
        return None
    if column is None:
        return np.full(count, data.truth.weight.mean())
    weight = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise BlendError(f"{who} has weights in {column.name!r} that are empty, negative or not numbers. Fill them in.")
    return weight


def _usable(rows: ExtraRows, data: TrainingData, number: int) -> np.ndarray:
    if number == REFIT:
        return np.arange(len(rows.y))
    valid = data.folds.numbers == number
    usable = ~np.isin(rows.units, data.units[valid])
    if rows.steps is not None and data.folds.steps is not None:
        usable &= rows.steps < data.folds.steps[valid].min() - data.folds.gap
    return np.flatnonzero(usable)


def _warn_of_left_out(usable: Mapping[int, FoldExtra], competition: CompetitionData) -> None:
    most = max(len(extra.rows.y) - len(extra.used) for extra in usable.values())
    if not most:
        return
    reserved, cause = competition.manifest.reserved, "repeat a validation row, or nearly"
    if "groups" in reserved:
        cause += f", or share its {reserved['groups']!r}"
    if "time" in reserved:
        cause += f", or are not from before it in {reserved['time']!r}"
    warn(f"Each fold leaves out the rows of extra that {cause}: up to {most:,}.")
