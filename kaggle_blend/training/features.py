"""Which of a competition's columns are features. Nothing here looks at the target."""

from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.errors import BlendError, listed, warn
from kaggle_blend.store.cells import ambiguous_dates, date_readings
from kaggle_blend.store.data import Data
from kaggle_blend.store.inferring import PANDAS_INDEX


def is_words(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)


def competition_features(data: Data) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The columns that train and test share, with dates parsed. A lone id counts only if it is a date or the time."""
    manifest, train, test = data.manifest, data.train, data.frozen_test()
    if test is None and data.artifacts.has_test:
        raise BlendError("There is a sample but no test file to predict. Run `init` again with --test FILE.")
    barred = {*manifest.task.targets, manifest.reserved.get("folds"), manifest.reserved.get("weights")}
    names = [
        name
        for name in train
        if name not in barred and not PANDAS_INDEX.fullmatch(name) and (test is None or name in test)
    ]
    x, x_test = with_dates(train[names], None if test is None else test[names])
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
    """Both parts are read together, so that they agree on which is the day and which the month."""
    parsed = {}
    for name in (name for name in x if is_words(x[name]) and date_readings(x[name][:200])):
        both = pd.concat([x[name], *([] if x_test is None else [x_test[name]])], ignore_index=True)
        readings = date_readings(both)
        if len(readings) == 1:
            parsed[name] = readings[0].to_numpy()
        elif readings:
            warn(f"{ambiguous_dates(name, both)} Until then they are used as categories.")

    def replaced(frame: pd.DataFrame, rows: slice) -> pd.DataFrame:
        frame = frame.copy(deep=False)
        for name, dates in parsed.items():
            frame[name] = dates[rows]
        return frame

    return replaced(x, slice(len(x))), None if x_test is None else replaced(x_test, slice(len(x), None))


def own_features(data: Data, features: Any, test_features: Any) -> tuple[Any, Any]:
    """The user's features, checked against the competition's rows."""
    artifacts, targets = data.artifacts, data.manifest.task.targets
    if features is None:
        raise BlendError("test_features needs features, for the train rows. Pass both.")
    if test_features is None and artifacts.test_is_real:
        raise BlendError("features needs test_features, the same columns for the test rows. Pass both.")
    x = _checked("features", features, artifacts.train_rows)
    x_test = None if test_features is None else _checked("test_features", test_features, artifacts.test_rows)
    if isinstance(x, pd.DataFrame):
        if leaked := [name for name in targets if name in x]:
            raise BlendError(f"features holds the target {listed(leaked)}. Drop that column.")
        if isinstance(x_test, pd.DataFrame):
            if odd := x.columns.symmetric_difference(x_test.columns, sort=False).tolist():
                raise BlendError(
                    f"Only one of features and test_features has {listed(odd)}. Give both the same columns."
                )
            x_test = x_test[x.columns]
    return x, x_test


def _checked(argument: str, values: Any, rows: Any) -> Any:
    if not isinstance(values, pd.DataFrame | pd.Series):
        values = values.tocsr() if hasattr(values, "tocsr") else np.asarray(values)
    if values.shape[0] != rows.count:
        raise BlendError(
            f"{argument} has {values.shape[0]:,} rows, and the file has {rows.count:,}. Give one for each, "
            "in file order."
        )
    if isinstance(values, pd.DataFrame | pd.Series):
        index, ids = values.index, [column.to_numpy() for column in rows.ids]
        is_the_id = len(ids) == 1 and np.array_equal(index, ids[0])
        carried = [
            (values[name], known)
            for name, known in zip(rows.names, ids, strict=True)
            if name in getattr(values, "columns", ())
        ]
        shuffled = index.dtype.kind == "i" and not index.is_monotonic_increasing and index.is_unique and not is_the_id
        if shuffled or any(given.dtype == known.dtype and not np.array_equal(given, known) for given, known in carried):
            raise BlendError(
                f"{argument} is not in the file's row order, going by its index or ids. Restore the order "
                "(.sort_index()), or reset the index if the order is right."
            )
    return values
