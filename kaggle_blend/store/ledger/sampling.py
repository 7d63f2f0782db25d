"""Random subsets of the OOF rows that cut no group in two. Error bars need a sample of the rows, not all of them."""

from dataclasses import dataclass

import numpy as np

from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.tasks.ground_truth import GroundTruth

MAX_ROWS, MIN_ROWS, MAX_CELLS = 50_000, 2_000, 1_000_000
# With fewer groups than this, rows are drawn within them.
MIN_GROUPS = 20


@dataclass(frozen=True)
class OOFSample:
    """`(rows, columns)` predictions for some places in the train file."""

    rows: np.ndarray
    values: np.ndarray


def ties_of(truth: GroundTruth) -> np.ndarray | None:
    """A code from 0 up for each row. Rows with the same code are drawn together."""
    codes = (truth.by, truth.groups, truth.units)
    return next((groups for groups in codes if groups is not None and groups.max() + 1 >= MIN_GROUPS), None)


def draw_rows(count: int, size: int, ties: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """About `size` of `count` rows, in order."""
    if size >= count:
        return np.arange(count)
    if ties is None:
        return np.sort(rng.choice(count, size, replace=False, shuffle=False))
    groups = int(ties.max()) + 1
    wanted = max(round(groups * size / count), min(MIN_GROUPS, groups // 2))
    chosen = np.zeros(groups, bool)
    chosen[rng.choice(groups, wanted, replace=False, shuffle=False)] = True
    return np.flatnonzero(chosen[ties])


def sample_size(width: int) -> int:
    return int(np.clip(MAX_CELLS // width, MIN_ROWS, MAX_ROWS))


def sample_oof(artifacts: Artifacts, oof: np.ndarray) -> OOFSample:
    """The same rows for every entry, less those that this one does not predict."""
    rows = draw_rows(len(oof), sample_size(artifacts.task.width), ties_of(artifacts.truth), np.random.default_rng(0))
    values = oof[rows].reshape(len(rows), -1)
    is_predicted = np.isfinite(values).all(axis=1)
    return OOFSample(rows[is_predicted], values[is_predicted])
