"""Which of a competition's columns are features. Nothing here looks at the target."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.column_inference import infer_written_dates
from kaggle_blend.features.unused_columns import is_empty_in_test
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align, by_position, carried_ids
from kaggle_blend.io.table import PANDAS_INDEX, find_column
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.training.feature_order import check_feature_order


def competition_features(data: CompetitionData) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The columns that train and test both fill, with dates parsed. A lone id counts only if it is a date or time."""
    manifest, train, test = data.manifest, data.train, data.frozen_test()
    if test is None and data.artifacts.has_test:
        raise BlendError("There is a sample but no test file to predict. Run `init` again with test= (--test).")
    barred = {*manifest.task.target.columns, manifest.reserved.get("folds"), manifest.reserved.get("weights")}
    names = [
        name
        for name in train
        if name not in barred and not PANDAS_INDEX.fullmatch(name) and (test is None or name in test)
    ]
    if test is not None:
        names = [name for name in names if not is_empty_in_test(train[name], test[name])]
    x, x_test = with_dates(*with_numbers(train[names], None if test is None else test[names]))
    if (
        len(ids := manifest.train_ids) == 1
        and ids[0] in x
        and x[ids[0]].dtype.kind != "M"
        and ids[0] != manifest.reserved.get("time")
    ):
        x = x.drop(columns=ids)
        x_test = None if x_test is None else x_test.drop(columns=ids)
    if x.columns.empty:
        raise BlendError("Train and test share no feature column. Pass your own features to comp.fit.")
    return x, x_test


def with_dates(x: pd.DataFrame, x_test: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Dates that can be read in two ways stay text, which a function may parse itself."""
    frames = [frame.copy(deep=False) for frame in (x, x_test) if frame is not None]
    for name, column in x.items():
        if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
            continue
        with suppress(BlendError):
            if dates := infer_written_dates(name, [frame[name] for frame in frames]):
                parsed = [dates.read(frame[name], "test").to_numpy() for frame in frames]
                for frame, values in zip(frames, parsed, strict=True):
                    frame[name] = values
    return frames[0], None if x_test is None else frames[1]


def with_numbers(x: pd.DataFrame, x_test: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Decimals and floats held as Python objects would pass for categories, so they become floats."""
    frames = [x] if x_test is None else [x, x_test]
    names = {name for frame in frames for name, column in frame.items() if _holds_fractions(column)}
    names = {name for name in names if not any(_holds_words(frame[name]) for frame in frames)}

    def converted(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name in names:
            frame[name] = frame[name].to_numpy(object, na_value=np.nan).astype(float)
        return frame

    if names:
        return (converted(x), None if x_test is None else converted(x_test))
    return (x, x_test)


def _holds_fractions(column: pd.Series) -> bool:
    """Whole numbers held as objects are left, since that is how people mark codes as categories."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(pa.types.is_decimal(column.dtype.pyarrow_dtype))
    return column.dtype == object and pd.api.types.infer_dtype(column) not in ("string", "integer", "boolean", "empty")


def _holds_words(column: pd.Series) -> bool:
    return not all(isinstance(cell, Real | Decimal) for cell in column.dropna())


def own_features(data: CompetitionData, features: Any, test_features: Any) -> tuple[Any, Any]:
    """The user's features, in the competition's row order and with the same columns in both parts."""
    artifacts, targets = data.artifacts, data.manifest.task.target.columns
    if features is None:
        raise BlendError("test_features needs features, for the train rows. Pass both.")
    if test_features is None and artifacts.test_is_real:
        raise BlendError("features needs test_features, the same columns for the test rows. Pass both.")
    x = _in_row_order("features", features, Split("train", artifacts.train_rows))
    x_test = None
    if test_features is not None:
        x_test = _in_row_order("test_features", test_features, Split.test(artifacts))
    for argument, role, values, rows in (
        ("features", "train", x, artifacts.train_rows),
        ("test_features", "test", x_test, artifacts.test_rows),
    ):
        if values is not None and not carried_ids(values, rows.names):
            check_feature_order(argument, values, data, role)
    if isinstance(x, pd.DataFrame):
        if leaked := [name for name in targets if name in x]:
            raise BlendError(f"features holds the target {format_list(leaked)}. Drop that column.")
        if isinstance(x_test, pd.DataFrame):
            return with_numbers(
                *_with_same_columns(x, x_test, [*artifacts.train_rows.names, *artifacts.test_rows.names])
            )
        x = with_numbers(x, None)[0]
    if x_test is not None and x.shape[1:] != x_test.shape[1:]:
        raise BlendError(
            f"features has shape {x.shape} and test_features has {x_test.shape}. Give both the same columns."
        )
    return x, x_test


def _in_row_order(argument: str, values: Any, part: Split) -> Any:
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        values = align(argument, values, part, keep_ids=True)
        is_decimal = isinstance(values, pd.Series) and _holds_fractions(values) and not _holds_words(values)
        if is_decimal:
            return with_numbers(values.to_frame(), None)[0].iloc[:, 0]
        return values
    if hasattr(values, "tocsr"):
        values = values.tocsr()
    else:
        values = np.asarray(values)
    by_position(argument, values.shape[0] if values.ndim else 0, part)
    return values


def _with_same_columns(x: pd.DataFrame, x_test: pd.DataFrame, ids: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Columns are matched by name. An id that only one part has served to match its rows, and is no feature."""
    if x.columns.equals(x_test.columns):
        return x, x_test
    lacking = [name for name in x if isinstance(name, str) and name not in x_test]
    x_test = x_test.rename(columns={name: find_column(str(name), lacking) or name for name in x_test if name not in x})
    odd = x.columns.symmetric_difference(x_test.columns, sort=False).tolist()
    if strangers := [name for name in odd if not find_column(str(name), set(ids))]:
        raise BlendError(
            f"Only one of features and test_features has {format_list(strangers)}. Give both the same columns."
        )
    x = x.drop(columns=odd, errors="ignore")
    if not x.columns.is_unique or not x_test.columns.is_unique:
        raise BlendError(
            "features or test_features has two columns of one name, so they cannot be matched. Rename one."
        )
    return x, x_test[x.columns]
