"""Bringing outside rows' columns to the types and codes that train's have."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.cells import Cells, Tally, is_gap_word
from kaggle_blend.features.column_kinds import DateColumn
from kaggle_blend.features.date_parsing import day_orders
from kaggle_blend.features.number_parsing import NumberFormat
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.models.rows import Features
from kaggle_blend.tasks.targets import LabelSets
from kaggle_blend.training.data import NO_UNIT, TrainingData


def conformed(who: str, given: Any, x: Features) -> Features:
    """The features of the outside rows, as `x` holds train's."""
    if isinstance(x, pd.Series):
        if isinstance(given, pd.DataFrame) and x.name in given:
            column = given[x.name]
        else:
            column = np.ravel(given)
        return _like(who, pd.Series(column, name=x.name).reset_index(drop=True), x)
    if isinstance(x, pd.DataFrame) and isinstance(given, pd.DataFrame):
        labels = [label for label in given if isinstance(label, str)]
        names = {name: name if name in given else find_column(str(name), labels) for name in x}
        if lacking := [name for name, found in names.items() if found is None]:
            raise BlendError(f"{who} lacks the feature {format_list(lacking)}. Add it, as NaN if it is unknown.")
        given = given.reset_index(drop=True)
        return pd.DataFrame({name: _like(who, given[found], x[name]) for name, found in names.items()})
    if sparse.issparse(given) and sparse.issparse(x):
        values = sparse.csr_matrix(given)
    else:
        values = np.asarray(given)
    if values.shape[1:] != x.shape[1:]:
        raise BlendError(
            f"{who} has shape {values.shape} and the features have {x.shape}. "
            "Give it as a pair (features, target), with the same columns in the same order."
        )
    if isinstance(x, pd.DataFrame):
        return conformed(who, pd.DataFrame(values, columns=x.columns), x)
    if sparse.issparse(x):
        return sparse.csr_matrix(values)
    return values


def _like(who: str, column: pd.Series, train: pd.Series) -> pd.Series:
    if column.dtype == train.dtype:
        return column
    if train.dtype.kind == "M":
        dates = _dates(who, [column])[0]
        if zone := getattr(train.dtype, "tz", None):
            has_zone = getattr(column.dtype, "tz", None) is not None
            dates = dates.dt.tz_localize("UTC" if has_zone else zone)
        return dates.astype(train.dtype)
    if train.dtype.kind in "biuf":
        return _numbers_like(who, column, train)
    values = column.astype(object)
    if pd.api.types.infer_dtype(train.dropna().iloc[:1_000].astype(object)) == "string":
        cells = Cells.of(column)
        values = pd.Series(cells.spread(cells.text.to_numpy(zero_copy_only=False), None), column.index, object)
    if isinstance(train.dtype, pd.CategoricalDtype):
        return values
    return values.astype(train.dtype).where(column.notna())


def _numbers_like(who: str, column: pd.Series, train: pd.Series) -> pd.Series:
    numbers = column
    if column.dtype.kind not in "biuf":
        cells = Cells.of(column)
        values = NumberFormat.of(Tally.of([column])).parse(cells.text)
        if words := cells.text.filter(np.isnan(values) & ~is_gap_word(cells.text)).to_pylist():
            raise BlendError(f"{who} has {words[0]!r} in {column.name!r}, which is numbers in train. Code it alike.")
        numbers = pd.Series(cells.spread(values, np.nan), column.index)
    with suppress(ValueError, TypeError):
        if ((cast := numbers.astype(train.dtype)) == numbers).all() or train.dtype.kind == "f":
            return cast
    if train.dtype.kind == "b":
        return numbers.astype("boolean")
    return numbers.astype(float)


def _dates(who: str, columns: list[pd.Series]) -> list[pd.Series]:
    """Read together, so that they agree on which is the day and which the month."""
    name, orders = str(columns[-1].name), {}
    if written := [column for column in columns if column.dtype.kind != "M"]:
        orders = day_orders(Tally.of(written).text, name, {})
    dates = [DateColumn(name, "dates", orders).read(column, who) for column in columns]
    if dates[-1].isna().all() and columns[-1].notna().any():
        raise BlendError(f"{who} has no dates that can be read in {name!r}. Write YYYY-MM-DD.")
    return dates


def with_categories_of(parts: list[Any]) -> list[Any]:
    """Each categorical column of the first part, with the same categories in all: its own, then the others'."""
    if not isinstance(first := parts[0], pd.DataFrame):
        return parts
    types = {}
    for name, dtype in first.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            seen = pd.concat([part[name].dropna().drop_duplicates().astype(object) for part in parts[2:]]).unique()
            new = [value for value in seen if value not in dtype.categories]
            types[name] = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
    return [part if part is None or not types else part.astype(types) for part in parts]


def encoded_target(who: str, labels: pd.DataFrame, data: TrainingData) -> np.ndarray:
    """Only several targets may have empty cells."""
    task, target, columns = data.truth.task, data.truth.task.target, {}
    for name, (_, column) in zip(target.columns, labels.reset_index(drop=True).items(), strict=True):
        if isinstance(target, LabelSets):
            if unknown := set(LabelSets.of(column, target.separator).names) - set(target.names):
                raise BlendError(f"{who} has labels that train lacks ({format_list(sorted(unknown))}). Remove them.")
            columns[name] = column
            continue
        if target.has_codes and name in target.names:
            classes = pd.Series(task.labels(np.arange(len(task.classes))))
            values = pd.Series(_places(column, classes)).map(classes)
            wanted = f"one of the classes {format_list(task.classes)}. Turn any probabilities into classes"
        else:
            values = pd.to_numeric(column, errors="coerce").astype(float)
            lowest = 0 if task.prediction.in_log_space or task.classes else -np.inf
            values = values.where(np.isfinite(values) & values.between(lowest, 1 if target.is_binary else np.inf))
            wanted = "a value that the metric takes. Correct or drop such rows"
        if len(bad := column[values.isna() & (column.notna() | (len(target.names) == 1))]):
            raise BlendError(f"{who} has {bad.tolist()[0]!r} in {name!r}, which is not {wanted}.")
        columns[name] = values
    return target.encode(pd.DataFrame(columns)).astype(data.truth.y.dtype)


def _places(values: pd.Series, known: pd.Series) -> np.ndarray:
    """Each value's place among the distinct `known` ones, or -1. Numbers match whatever type they have."""
    if known.dtype.kind in "biuf" or values.dtype.kind in "biuf":
        numbers = [pd.to_numeric(column.astype(object), errors="coerce") for column in (values, known)]
        if numbers[1].notna().all() and numbers[1].is_unique:
            numbers = [column.astype(int) if column.dtype.kind == "b" else column for column in numbers]
            return pd.Index(numbers[1]).get_indexer(numbers[0])
    return pd.Index(known.astype(str)).get_indexer(values.astype(str))


def groups_of(column: pd.Series, train: pd.Series, groups: np.ndarray) -> np.ndarray:
    """The train group of each outside row."""
    codes, first = np.unique(groups, return_index=True)
    places = _places(column, train.iloc[first])
    return np.where(places < 0, NO_UNIT, codes[places])


def steps_of(who: str, column: pd.Series, train: pd.Series, steps: np.ndarray) -> np.ndarray:
    """Each outside row's place in time. One between two of train's timestamps lies between their steps."""
    known = train.iloc[np.unique(steps, return_index=True)[1]]
    if known.dtype.kind in "biuf":
        times = _like(who, column, known.astype(float))
    else:
        known, times = _dates(who, [known, column])
    if times.isna().any():
        raise BlendError(f"{who} has rows with no {column.name!r}. Fill it in, or drop those rows.")
    before, through = (np.searchsorted(known.to_numpy(), times.to_numpy(), side) for side in ("left", "right"))
    return (before + through - 1) / 2
