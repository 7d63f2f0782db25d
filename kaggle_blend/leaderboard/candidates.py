"""What a score is for: a file, a model, a saved blend or an array, as the ledger keeps it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.audit.validation import check_usable
from kaggle_blend.blending.remember import from_blend
from kaggle_blend.blending.replay import open_blend
from kaggle_blend.blending.unvalidated import rule_without_oof, unvalidated_blend
from kaggle_blend.blending.write_submission import blend_submission
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.load import load_predictions
from kaggle_blend.catalog.read_given import read_given
from kaggle_blend.errors import BlendError
from kaggle_blend.importers.align import Split
from kaggle_blend.importers.prediction_file import PredictionFile
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.files import File
from kaggle_blend.io.table import TableReader
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.ledger.archive import CELLS, Archive, Candidate, telling_size
from kaggle_blend.store.ledger.content import cells_of
from kaggle_blend.store.ledger.predictions import read_cells
from kaggle_blend.store.models import ModelStore
from kaggle_blend.tasks.targets import flat

# A script may write its model's predictions with six digits.
_is_printed_from = partial(np.allclose, rtol=1e-5, atol=1e-6)


def from_file(archive: Archive, path: Path, models: Sequence[str] | None = None) -> Candidate:
    """It has a CV score if we wrote it, or if it holds the predictions of one of `models` (by default, any)."""
    cells, values = _read(archive.artifacts, path)
    return replace(_from_cells(archive, cells, values, models), size=telling_size(path, cells))


def _from_cells(archive: Archive, cells: pa.Table, values: np.ndarray, models: Sequence[str] | None) -> Candidate:
    candidate = archive.candidate(cells, test=values)
    note = archive.note(candidate.source.content)
    if note and note.source.recipe:
        return Candidate(note.source, {CELLS: cells})
    if name := _model_with(archive.artifacts, values, models):
        return from_model(archive, name, cells)
    if note:
        return Candidate(note.source, candidate.parts)
    return candidate


def from_values(archive: Archive, name: str, given: object) -> Candidate:
    values = _read_given(archive.artifacts, name, given)
    return archive.candidate(_cells_for(archive.artifacts, values), test=values)


def from_model(archive: Archive, name: str, cells: pa.Table | None = None) -> Candidate:
    artifacts, store = archive.artifacts, ModelStore(archive.artifacts)
    predictions = load_predictions(artifacts, name)
    if predictions.test is None:
        raise BlendError(f"{name!r} has no test predictions, so it cannot have been submitted. Save it with test=.")
    if not store.path(name).exists() and store.path(name, BLENDS).exists():
        blend = open_blend(store.path(name, BLENDS), None, None, artifacts.root)
        cells = cells or _own_cells(artifacts, blend_submission(blend, None, None, None).table)
        candidate = from_blend(archive, cells, blend, name)
        return replace(candidate, source=replace(candidate.source, cv=predictions.info["score"]))
    oof, test = (np.reshape(part, (len(part), -1)) for part in (predictions.oof, predictions.test))
    cells = cells or _cells_for(artifacts, test, oof)
    return archive.candidate(
        cells, recipe=f"the model {name}", inputs={name: 1.0}, cv=predictions.info["score"], oof=oof, test=test
    )


def read_predictions(artifacts: Artifacts, path: Path) -> np.ndarray:
    return _read(artifacts, path)[1]


def _read(artifacts: Artifacts, path: Path) -> tuple[pa.Table, np.ndarray]:
    """A submission as it is, or else test predictions in any form that `add` reads."""
    file, as_submission = File(path), None
    if file.format not in ("npy", "npz"):
        table = TableReader(file, artifacts.manifest.submission_format.has_header).read()
        try:
            if (cells := cells_of(table, artifacts)) is not None:
                values = read_cells(artifacts, str(path), cells := _typed(cells, artifacts))
                check_usable(str(path), values, artifacts.test_rows, artifacts)
                return cells, values
        except BlendError as error:
            # It may hold probabilities where labels are due. If it cannot be read that way either, this is the truer
            # account, except of words among numbers.
            if _has_text(cells) and not artifacts.metric.scores_labels:
                as_submission = None
            else:
                as_submission = error
    try:
        values = _read_given(artifacts, str(path), PredictionFile(file).read().values)
    except BlendError as error:
        raise as_submission or error from None
    return _cells_for(artifacts, values), values


def _has_text(cells: pa.Table | None) -> bool:
    return cells is not None and any(map(is_text, cells.columns))


def _typed(cells: pa.Table, artifacts: Artifacts) -> pa.Table:
    """Labels stay as they are spelt."""
    with suppress(pa.ArrowInvalid):
        if not artifacts.metric.scores_labels:
            return cells.cast(pa.schema((name, pa.float64()) for name in cells.column_names))
    return cells


def _read_given(artifacts: Artifacts, name: str, given: object) -> np.ndarray:
    values = read_given(artifacts, name, given, Split.test(artifacts))[0]
    check_usable(repr(name), values, artifacts.test_rows, artifacts)
    return values


def _cells_for(artifacts: Artifacts, values: np.ndarray, oof: np.ndarray | None = None) -> pa.Table:
    """With `oof`, labels are decided as they were for the model's CV score."""
    prediction = artifacts.task.prediction.for_width(values.shape[1])
    if prediction.on_class_scale:
        output = prediction.encode(values)
    else:
        output = values
    rule = rule_without_oof(artifacts, output)
    if oof is not None and artifacts.metric.response == "labels" and not np.array_equal(output, output.round()):
        rows = np.flatnonzero(np.isfinite(oof).all(axis=1))
        rule = artifacts.metric.plain_rule(artifacts.truth.take(rows), flat(prediction.encode(oof[rows])))
    blend = unvalidated_blend(CompetitionData(artifacts, None), "", "", {"": 1}, prediction, output, rule=rule)
    return _own_cells(artifacts, blend_submission(blend, None, None, None).table)


def _own_cells(artifacts: Artifacts, table: pa.Table) -> pa.Table:
    cells = cells_of(table, artifacts)
    assert cells is not None
    return cells


def _model_with(artifacts: Artifacts, values: np.ndarray, names: Sequence[str] | None) -> str | None:
    """The model whose test predictions these are, as when a training script wrote its own submission."""
    found = {}
    for name, source in Catalog.read(artifacts).sources.items():
        if (names is None or name in names) and "test" in source.info["parts"]:
            with suppress(BlendError):
                first = source.read_test(slice(0, 1))
                if _is_printed_from(values[:100, :1], first[:100]):
                    test = source.read_test(slice(None))
                    if test.shape == values.shape and _is_printed_from(values, test):
                        found[name] = float(np.abs(test - values).mean())
    return min(found, key=lambda name: found[name], default=None)
