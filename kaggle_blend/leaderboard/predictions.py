"""From a submission's cells back to predictions like a model's."""

import numpy as np
import pyarrow as pa

from kaggle_blend.findings import InputError
from kaggle_blend.importers.align import Split
from kaggle_blend.importers.parse import ReadOptions, interpret
from kaggle_blend.leaderboard.archive import Archive
from kaggle_blend.leaderboard.content import with_ids
from kaggle_blend.leaderboard.entry import Source
from kaggle_blend.store.artifacts import Artifacts


def read_cells(artifacts: Artifacts, who: str, cells: pa.Table) -> np.ndarray:
    """`(rows, columns)` in the test file's order. Labels come as votes."""
    parsed = interpret(who, with_ids(cells, artifacts), Split.test(artifacts), artifacts.manifest, ReadOptions())
    if len(parsed.models) != 1:
        raise InputError("wrong-shape", f"{who} cannot be read as one model's predictions.")
    return next(iter(parsed.models.values()))


def predictions_of(archive: Archive, name: str, source: Source | None) -> np.ndarray:
    test = archive.test(source)
    return read_cells(archive.artifacts, repr(name), archive.cells(name, source)) if test is None else test
