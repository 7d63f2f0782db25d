"""`save_features` and `features`: a set is made once, from frames, a function or a transformer, and kept by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kaggle_blend.audit.target_encoding import leaking_columns
from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.estimators import Estimator, seeded_copy
from kaggle_blend.features.column_types import unique_names
from kaggle_blend.folds import REFIT
from kaggle_blend.frames import as_pandas
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.models.rows import stack_rows
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.feature_sets import FeatureStore, SavedFeatures, Source
from kaggle_blend.training.cache_key import cache_key
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import BUILT_IN_SETS
from kaggle_blend.training.features import own_features
from kaggle_blend.training.stale import set_aside_models_of_set
from kaggle_blend.training.train import DataOptions

# A set is a dense table.
MAX_COLUMNS = 20_000
MAX_SPARSE_VALUES = 200_000_000


def save_features(competition: CompetitionData, name: str, made: Any, test: Any, overwrite: bool) -> list[str]:
    """`made` is train's frame, a function or a transformer. Return the columns."""
    store = FeatureStore(competition.artifacts)
    if isinstance(name, str) and name.casefold() in BUILT_IN_SETS:
        raise BlendError(f"The feature set {name!r} is built in. Choose another name.")
    store.check_free(name, overwrite)
    is_code = hasattr(made, "fit") or callable(made)
    if isinstance(made, type) or (is_code and test is not None):
        raise BlendError(f"For {name!r}, give two frames, or else one function or one transformer such as PCA().")
    source: Source = "frames"
    made_from = None
    if is_code:
        data = DataOptions().read(competition)[0]
        made_from = data.columns_key
        if hasattr(made, "fit"):
            source, tables = "transformer", _from_transformer(name, made, data)
        else:
            source, tables = "function", [_from_function(name, made, data, competition)]
    else:
        tables = [_from_frames(name, made, test, competition)]
    if not 0 < tables[0].shape[1] <= MAX_COLUMNS:
        raise BlendError(f"{name!r} has {pluralize(tables[0].shape[1], 'new column')}. Give 1 to {MAX_COLUMNS:,}.")
    rows = competition.manifest.train_rows
    if source != "transformer":
        _refuse_leaks(name, tables[0][:rows], competition)
    is_replaced = store.path(name).exists()
    store.write(name, SavedFeatures(source, tables, rows, cache_key(tables), made_from), overwrite)
    if is_replaced:
        set_aside_models_of_set(competition, name)
    return list(tables[0])


def _refuse_leaks(name: str, train: pd.DataFrame, competition: CompetitionData) -> None:
    if targets := [column for column in competition.manifest.task.target.columns if column in train]:
        raise BlendError(f"The feature set {name!r} holds the target {format_list(targets)}. Drop that column.")
    if found := leaking_columns(train, competition.train, competition.artifacts.truth):
        raise BlendError(
            f"{' '.join(found.values())} So {name!r} is not saved. Give a transformer, such as a TargetEncoder, which "
            "is then fitted inside each fold; or use the set 'auto'."
        )


def _as_table(name: str, made: Any, names: Any = None) -> pd.DataFrame:
    """With names of text. Columns that have none are numbered after the set."""
    if sparse.issparse(made):
        if made.shape[0] * made.shape[1] > MAX_SPARSE_VALUES:
            raise BlendError(f"{name!r} is a large sparse matrix, and a set is dense. Pass it to fit as features=.")
        made = made.toarray()
    made = as_pandas(made)
    if not isinstance(made, pd.DataFrame | pd.Series | np.ndarray) or made.ndim not in (1, 2):
        raise BlendError(f"The feature set {name!r} came as a {type(made).__name__}. Give a DataFrame.")
    table = pd.DataFrame(made).infer_objects()
    if isinstance(table.columns, pd.RangeIndex):
        if names is None:
            names = [f"{name}_{place}" for place in table]
        return table.set_axis(unique_names(names), axis=1)
    return table.set_axis(unique_names(table.columns), axis=1)


def _from_frames(name: str, train: Any, test: Any, competition: CompetitionData) -> pd.DataFrame:
    if test is None and competition.artifacts.has_test:
        raise BlendError(f"The feature set {name!r} needs the same columns for the test rows. Pass both frames.")
    try:
        x, x_test = own_features(competition, train, test)
    except BlendError as error:
        cause = str(error).replace("test_features", "the test frame").replace("features", "the train frame")
        raise BlendError(f"For the feature set {name!r}: {cause}") from error
    parts = [_as_table(name, part) for part in (x, x_test) if part is not None]
    table = pd.concat(parts, ignore_index=True)
    for column in table:
        # Two frames' categories seldom agree, and would be joined as plain values.
        if isinstance(parts[0][column].dtype, pd.CategoricalDtype) and table[column].dtype != parts[0][column].dtype:
            table[column] = table[column].astype("category")
    ids = [*competition.manifest.train_ids, *competition.manifest.test_ids]
    return table.drop(columns=[column for column in table if find_column(column, ids)])


def _from_function(
    name: str, function: Callable[[pd.DataFrame], Any], data: TrainingData, competition: CompetitionData
) -> pd.DataFrame:
    rows = pd.concat([data.x, data.x_test], ignore_index=True)
    if data.x_test is None:
        parts = [competition.train]
    else:
        parts = [competition.train, competition.test]
    for column in competition.manifest.train_ids[::-1]:
        if column not in rows and all(column in part for part in parts):
            rows.insert(0, column, pd.concat([part[column] for part in parts], ignore_index=True))
    made = _as_table(name, function(rows.copy()))
    if len(made) != len(rows):
        raise BlendError(
            f"The function for {name!r} was given {len(rows):,} rows and returned {len(made):,}. Keep all."
        )
    if pd.api.types.is_integer_dtype(made.index) and made.index.sort_values().equals(rows.index):
        made = made.sort_index()
    made = made.reset_index(drop=True)
    returned = [column for column in made if column in rows]
    unchanged = [column for column in returned if made[column].equals(rows[column])]
    for column in returned:
        if column not in unchanged and _same_values(made[column], rows[column]):
            raise BlendError(
                f"The function for {name!r} returned the rows in another order, as {column!r} shows. "
                "Keep their order or their index."
            )
    return made.drop(columns=unchanged)


def _same_values(first: pd.Series, second: pd.Series) -> bool:
    hashes = [pd.util.hash_pandas_object(column.astype(str), index=False).to_numpy() for column in (first, second)]
    return not np.array_equal(*hashes) and np.array_equal(np.sort(hashes[0]), np.sort(hashes[1]))


def _from_transformer(name: str, transformer: Estimator, data: TrainingData) -> list[pd.DataFrame]:
    """Each fold's training rows are as `fit_transform` gives them, and all others as `transform` does."""
    if not hasattr(transformer, "transform"):
        raise BlendError(f"{type(transformer).__name__} has no transform method, so it cannot make the set {name!r}.")
    if data.x_test is None:
        every = data.x
    else:
        every = stack_rows(data.x, data.x_test)
    tables = []
    for number in [*range(data.folds.count), REFIT]:
        x = data.training_features(number)
        fold, fitted = data.fold(number, {}, x, x[:0], None), seeded_copy(transformer)
        others = np.setdiff1d(np.arange(len(every)), fold.train_rows)
        if hasattr(fitted, "fit_transform"):
            outputs = [fitted.fit_transform(fold.x_train, fold.y_train)]
        else:
            outputs = [fitted.fit(fold.x_train, fold.y_train).transform(x)]
        if len(others):
            outputs.append(fitted.transform(every.take(others)))
        parts = [_as_table(name, output, _names_out(fitted)) for output in outputs]
        table = pd.concat(parts).set_axis(np.append(fold.train_rows, others))
        tables.append(table.sort_index().reset_index(drop=True))
    columns = list(dict.fromkeys(column for table in tables[::-1] for column in table))
    return [table.reindex(columns=columns) for table in tables]


def _names_out(fitted: Estimator) -> Any:
    try:
        return fitted.get_feature_names_out()
    except AttributeError:
        return None


def list_features(artifacts: Artifacts) -> pd.DataFrame:
    store = FeatureStore(artifacts)
    rows: list[tuple[str, str, int | None, str]] = [
        ("raw", "files", None, "the columns that train and test share"),
        ("auto", "built in", None, "raw, and whatever a search in each fold finds"),
    ]
    for name in store.names():
        try:
            footer = store.open(name).info
            rows.append((name, footer["source"], len(footer["columns"]), format_list(footer["columns"], 3)))
        except BlendError as error:
            rows.append((name, "unusable", None, str(error)))
    return pd.DataFrame(rows, columns=["name", "source", "columns", "holds"]).astype({"columns": "Int64"})
