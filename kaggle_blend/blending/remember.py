"""Noting each submission file that we write, so that it is known when it is submitted or recorded."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive, Candidate
from kaggle_blend.store.ledger.content import cells_of


def remember_file(
    artifacts: Artifacts, path: Path, table: pa.Table, values: np.ndarray | None, blend: FittedBlend | None
) -> None:
    """The submission matters more than the note, so a folder that is read-only or full is passed over."""
    with suppress(BlendError, OSError):
        if artifacts.root.is_dir() and (cells := cells_of(table, artifacts)) is not None:
            archive = Archive(artifacts)
            archive.remember(
                path, from_blend(archive, cells, blend) if blend else archive.candidate(cells, test=values)
            )


def from_blend(archive: Archive, cells: pa.Table, blend: FittedBlend, name: str = "") -> Candidate:
    recipe, evaluation = blend.predictor.recipe, blend.evaluation
    weights = recipe.weights()
    inputs = dict.fromkeys(recipe.used) if weights is None else {k: v for k, v in weights.items() if v}
    has_cv = evaluation.score is not None and recipe.metric == archive.artifacts.metric.name
    has_cv = has_cv and len(evaluation.oof) == archive.artifacts.manifest.train_rows
    members = ", ".join(inputs) if len(inputs) <= 3 else pluralize(len(inputs), "input")
    return archive.candidate(
        cells,
        recipe=f"{name and name + ': '}{recipe.method} of {members}",
        inputs=inputs,
        cv=evaluation.score if has_cv else None,
        oof=evaluation.oof if has_cv else None,
        test=blend.origin.test.values if blend.origin.test else None,
    )
