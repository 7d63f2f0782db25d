"""Noting each submission file that we write, so that it is known when it is submitted or recorded."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FileOrigin, FittedBlend
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.last_blend import LastBlend
from kaggle_blend.store.ledger.archive import Archive, Candidate
from kaggle_blend.store.ledger.content import cells_of
from kaggle_blend.store.models import ModelStore


def remember_file(
    artifacts: Artifacts, path: Path, table: pa.Table, values: np.ndarray | None, blend: FittedBlend | None
) -> None:
    """The submission matters more than the note, so a folder that is read-only or full is passed over."""
    with suppress(BlendError, OSError):
        if blend and artifacts.root.is_dir():
            _as_last_blend(artifacts, blend).write(artifacts.root)
        if artifacts.root.is_dir() and (cells := cells_of(table, artifacts)) is not None:
            archive = Archive(artifacts)
            archive.remember(
                path, from_blend(archive, cells, blend) if blend else archive.candidate(cells, test=values)
            )


def _as_last_blend(artifacts: Artifacts, blend: FittedBlend) -> LastBlend:
    origin, predictor = blend.origin, blend.predictor
    if isinstance(origin, FileOrigin):
        names = {path: name for name, path in ModelStore(artifacts).paths(BLENDS).items()}
        return LastBlend(saved=names.get(origin.file))
    if predictor is None or not isinstance(origin, CompetitionOrigin) or origin.why_not_saved:
        return LastBlend()
    below = {name: recipe.to_json() for name, recipe in predictor.below.items()}
    return LastBlend(recipe=predictor.recipe.to_json(), below=below, parents=dict(origin.parents))


def from_blend(archive: Archive, cells: pa.Table, blend: FittedBlend, name: str = "") -> Candidate:
    artifacts, evaluation, cv, oof = archive.artifacts, blend.evaluation, None, None
    inputs: dict[str, float | None] = dict.fromkeys(blend.inputs)
    if blend.weights is not None:
        inputs = {member: weight for member, weight in blend.weights.items() if weight}
    is_scored = evaluation and evaluation.score is not None and blend.decision.metric == artifacts.metric.name
    if evaluation and is_scored and len(evaluation.oof) == artifacts.manifest.train_rows:
        cv, oof = evaluation.score, evaluation.oof
    if len(inputs) <= 3:
        members = ", ".join(inputs)
    else:
        members = pluralize(len(inputs), "input")
    return archive.candidate(
        cells,
        recipe=f"{name and name + ': '}{blend.method} of {members}",
        inputs=inputs,
        cv=cv,
        oof=oof,
        test=blend.origin.test.values if blend.origin.test else None,
    )
