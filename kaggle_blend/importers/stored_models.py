"""Models from someone else's `artifacts/`, joined by id and by label like any others."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.errors import BlendError
from kaggle_blend.importers.pair_models import ImportedModel, paired_models
from kaggle_blend.importers.parse import ReadOptions, interpret
from kaggle_blend.importers.split import Split
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.store.artifacts import FOLDS, Artifacts, id_names
from kaggle_blend.store.model_info import EXPERIMENT_KEYS, ModelInfo
from kaggle_blend.store.models import StoredModel, check_column_meaning
from kaggle_blend.store.parquet import INFO_KEY, ChecksummedParquet


def is_stored_model(file: File) -> bool:
    if file.format != "parquet" or not file.path.is_file():
        return False
    with suppress(OSError, ValueError, pa.ArrowException):
        return b'"parts"' in (pq.read_metadata(file.path).metadata or {}).get(INFO_KEY.encode(), b"")
    return False


def read_stored_model(path: Path, artifacts: Artifacts) -> ImportedModel:
    model, task = StoredModel.open(path), artifacts.task
    info, parsed, classes = model.info, [], None
    check_column_meaning(model.name, info.columns, task)
    tables = model.file.read(range(min(2, len(info.parts), 1 + artifacts.has_test)))
    if not info.own_folds and (folds := _their_folds(path, info)) is not None:
        tables[0] = tables[0].append_column("fold", folds)
    if task.classes and len(task.targets) == 1 and (len(info.columns) > 1 or len(info.classes) == 2):
        classes = info.classes[-len(info.columns) :]
    for table, split, ids in zip(tables, (Split.oof(artifacts), Split.test(artifacts)), info.ids, strict=False):
        options = ReadOptions(id_names(len(ids)) if split.rows.ids else [], info.columns, classes)
        parsed.append(interpret(str(path), table, split, artifacts.manifest, options))
    names = [model.name, f"{path.resolve().parents[2].name}_{model.name}"]
    found = next(paired_models(task.prediction, str(path), names, *parsed))
    assert isinstance(found, ImportedModel)
    kept: dict[str, object] = {key: info[key] for key in EXPERIMENT_KEYS if key in info}
    has_our_folds = info.fingerprints["folds"] == artifacts.manifest.fingerprints["folds"]
    if not has_our_folds or not _is_in_order(tables[0], len(info.ids[0]), artifacts.train_rows):
        kept["other_folds"] = True
    return replace(found, info=kept)


def _their_folds(path: Path, info: ModelInfo) -> pa.ChunkedArray | None:
    """If the model still lies in the `artifacts/` folder that it was made for."""
    with suppress(OSError, BlendError):
        frozen = ChecksummedParquet.open(path.resolve().parents[1] / FOLDS)
        if all(frozen.info["fingerprints"][key] == info.fingerprints[key] for key in ("rows", "folds")):
            if info.other_folds:
                return None
            return frozen.read([0], ["fold"])[0]["fold"]
    return None


def _is_in_order(table: pa.Table, id_count: int, ours: RowIndex) -> bool:
    if not ours.ids or id_count != len(ours.ids):
        return True
    return bool((ours.locate(RowIndex.of(table, id_names(id_count))) == np.arange(len(table))).all())
