"""From a submission's cells back to predictions like a model's."""

import numpy as np
import pyarrow as pa

from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.content import with_ids
from kaggle_blend.store.ledger.entry import Source
from kaggle_blend.submission.cells import numbers_in


def read_cells(artifacts: Artifacts, who: str, cells: pa.Table) -> np.ndarray:
    """`(rows, columns)` in the test file's order. Labels come as votes."""
    values = artifacts.manifest.submission_format.read(artifacts.submission_rows, with_ids(cells, artifacts), who)
    is_gap = np.isnan(values)
    if is_gap.any() and np.isfinite(numbers_in(cells.columns)).all():
        # The sample does not ask for these, so they are never written. A usual value keeps sums and ranks defined.
        return np.where(is_gap, np.nansum(values, axis=0) / np.maximum((~is_gap).sum(axis=0), 1), values)
    return values


def predictions_of(archive: Archive, name: str, source: Source | None) -> np.ndarray:
    test = archive.test(source)
    if test is None:
        return read_cells(archive.artifacts, repr(name), archive.cells(name, source))
    return test
