"""The competition's own columns as features for a blend: those named, those picked, and those of a fresh test file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.ensemble.corrections.sample import some_of
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.blend_encodings import OrdinalEncoding
from kaggle_blend.frames import as_pandas
from kaggle_blend.io.dtypes import as_values
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.table import PANDAS_INDEX, TableReader, find_column
from kaggle_blend.lazy import pd
from kaggle_blend.store.competition_data import CompetitionData

# Train's columns, and test's if there is a test file.
Frames = tuple["pd.DataFrame | None", "pd.DataFrame | None"]

# So many columns are picked, or fewer if they would hold more values than this.
MAX_PICKED, MAX_PICKED_VALUES = 64, 200_000_000
RANKING_ROWS, RANKING_BINS, RANKING_MODELS = 20_000, 16, 20
FOLD_NAMES = "fold", "folds", "kfold", "cv_fold"


def named_features(data: CompetitionData, names: Sequence[str]) -> Frames:
    if not names:
        return None, None
    train, test = data.train, data.frozen_test()
    usable = _shared_columns(data)
    found = [find_column(name, usable) for name in names]
    if not all(found):
        unknown = [name for name, column in zip(names, found, strict=True) if not column]
        raise BlendError(f"{format_list(unknown)} cannot be a feature. Train and test share {format_list(usable, 12)}.")
    found = list(dict.fromkeys(found))
    return train[found], None if test is None else test[found]


def picked_features(data: CompetitionData, dataset: OOFDataset) -> Frames:
    """Every column that says something of a row, or of too many, those that the models' predictions follow most."""
    manifest, train, test = data.manifest, data.train, data.frozen_test()
    if test is None and data.artifacts.has_test:
        return None, None
    barred = {*manifest.train_ids, *manifest.test_ids}
    barred |= {name for role, name in manifest.reserved.items() if role != "time"}
    names = [
        name
        for name in _shared_columns(data)
        if name not in barred
        and name.lower() not in FOLD_NAMES
        and not PANDAS_INDEX.fullmatch(name)
        and (name == manifest.reserved.get("time") or not _counts_rows(train[name]))
        and _is_usable(train[name], None if test is None else test[name])
    ]
    rows = some_of(len(dataset.order), RANKING_ROWS)
    models = dataset.matrix.select(range(min(len(dataset.names), RANKING_MODELS)))
    mean, sample = models.block(rows).mean(axis=0, dtype=float).T, train[names].iloc[dataset.order[rows]]
    explained = {name: share for name in names if (share := _explained(sample[[name]], mean)) is not None}
    count = min(MAX_PICKED, MAX_PICKED_VALUES // len(train))
    best = set(sorted(explained, key=lambda name: -explained[name])[:count])
    names = [name for name in names if name in best]
    if not names:
        return None, None
    return train[names], None if test is None else test[names]


def _shared_columns(data: CompetitionData) -> list[str]:
    test, answers = data.frozen_test(), {*data.manifest.task.targets, *data.manifest.task.target.columns}
    return [name for name in data.train if name not in answers and (test is None or name in test)]


def _counts_rows(column: pd.Series) -> bool:
    """Whether it is a row number under another name."""
    return column.dtype.kind in "iu" and column.is_monotonic_increasing and column.is_unique


def _is_usable(train: pd.Series, test: pd.Series | None) -> bool:
    """Not if its cells are lists, or if test's are empty or cannot be read as train's are."""
    if not all(map(pd.api.types.is_scalar, train.dropna().iloc[:10])):
        return False
    if test is None:
        return True
    try:
        encoding = OrdinalEncoding.of(train.iloc[some_of(len(train), RANKING_ROWS)].to_frame())
        return not np.isnan(encoding.encode(test.to_frame())).all()
    except BlendError:
        return False


def _explained(column: pd.DataFrame, predictions: np.ndarray) -> float | None:
    """The predictions' variance between the column's bins. None if it is constant, as is text that never repeats."""
    values = OrdinalEncoding.of(column).encode(column)[:, 0]
    if len(np.unique(values)) < 2:
        return None
    bins = np.searchsorted(np.unique(np.sort(values)[:: max(1, len(values) // RANKING_BINS)]), values, "right")
    return float(pd.DataFrame(predictions).groupby(bins).transform("mean").var().sum())


def features_beside_ids(ids: object, names: Sequence[str]) -> dict[str, pd.Series] | None:
    """These columns of the file or frame that gave the ids, if it has any. As a dict, they are matched by position."""
    if isinstance(ids, str | Path) and names:
        reader = TableReader(File(expanded(ids)))
        found = {name: reader.require(name, "a feature that the blend was fitted with") for name in names}
        table = reader.read(list(found.values()))
        typed = {
            name: as_values(table[spelling]) if reader.comes_as_text(spelling) else table[spelling]
            for name, spelling in found.items()
        }
        return dict(pa.table(typed).to_pandas(date_as_object=False).items())
    frame = as_pandas(ids)
    if not isinstance(frame, pd.DataFrame):
        return None
    columns = {str(name): column.reset_index(drop=True) for name, column in frame.items()}
    return {name: columns[spelling] for name in names if (spelling := find_column(name, columns))} or None
