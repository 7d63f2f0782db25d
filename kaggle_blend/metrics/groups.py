"""Scoring many groups without a loop over them: groups of one size become the rows of a matrix."""

from collections.abc import Callable, Iterator

import numpy as np

from kaggle_blend.metrics.aggregation import mean_of_scored
from kaggle_blend.tasks.ground_truth import GroundTruth

# A score for each row of the matrices of answers, predictions and weights. NaN where there is none.
RowScores = Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray]
# What each row adds to a mean.
RowTerms = Callable[[GroundTruth, np.ndarray], np.ndarray]

CELLS_PER_BLOCK = 100_000


def group_blocks(by: np.ndarray) -> Iterator[np.ndarray]:
    """Row positions as `(groups, size)` matrices. There are fewer sizes than the root of twice the rows."""
    sizes, order = np.bincount(by), None
    starts = np.flatnonzero(np.append(True, by[1:] != by[:-1]))
    if len(starts) == np.count_nonzero(sizes):
        sizes = sizes[by[starts]]
    else:
        # Sorting packed integers is several times faster than a stable argsort.
        order = np.sort(by.astype(np.int64) << 32 | np.arange(len(by))) & 0xFFFFFFFF
        sizes = sizes[sizes > 0]
        starts = np.cumsum(sizes) - sizes
    by_size = np.argsort(sizes)
    for groups in np.split(by_size, np.flatnonzero(np.diff(sizes[by_size])) + 1):
        size = int(sizes[groups[0]])
        first_rows, step = np.sort(starts[groups]), max(CELLS_PER_BLOCK // size, 1)
        for first in range(0, len(first_rows), step):
            rows = first_rows[first : first + step, None] + np.arange(size)
            yield rows if order is None else order[rows]


def group_mean(row_scores: RowScores, truth: GroundTruth, y_pred: np.ndarray) -> float:
    """Each group that can be scored counts once. Without groups, all rows are one."""
    if truth.by is None:
        return float(row_scores(truth.y[None], y_pred[None], None if truth.weight is None else truth.weight[None])[0])
    scores = [
        row_scores(truth.y[rows], y_pred[rows], None if truth.weight is None else truth.weight[rows])
        for rows in group_blocks(truth.by)
    ]
    return mean_of_scored(np.concatenate(scores))


def mean_by_group(terms: RowTerms, truth: GroundTruth, y_pred: np.ndarray, *, root: bool = False) -> float:
    """For a metric that is the mean of its rows' terms, or the `root` of that."""
    assert truth.by is not None
    values, totals = terms(truth, y_pred), np.bincount(truth.by, truth.weight)
    sums = np.bincount(truth.by, values if truth.weight is None else values * truth.weight)
    means = sums[totals > 0] / totals[totals > 0]
    return mean_of_scored(np.sqrt(means) if root else means)


def tie_bounds(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell of sorted rows, where its run of equal values starts, and where the next run does."""
    size = ordered.shape[1]
    places, differs = np.arange(1, size), ordered[:, 1:] != ordered[:, :-1]
    if differs.all():
        return np.arange(size)[None], np.arange(1, size + 1)[None]
    start, stop = np.zeros(ordered.shape, np.intp), np.full(ordered.shape, size)
    start[:, 1:] = np.maximum.accumulate(differs * places, axis=1)
    stop[:, :-1] = np.minimum.accumulate(np.where(differs, places, size)[:, ::-1], axis=1)[:, ::-1]
    return start, stop


def running_total(values: np.ndarray) -> np.ndarray:
    """The sum before each place in a row, and then the whole."""
    totals = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=totals[:, 1:])
    return totals


def ranks(values: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """Within each row, the weight of the cells below a cell, and half the weight of those equal to it."""
    order = np.argsort(values, axis=1)
    start, stop = tie_bounds(np.take_along_axis(values, order, axis=1))
    if weight is not None:
        below = running_total(np.take_along_axis(weight, order, axis=1))
        start, stop = (np.take_along_axis(below, end, axis=1) for end in (start, stop))
    found = np.empty(values.shape)
    np.put_along_axis(found, order, (start + stop) / 2, axis=1)
    return found
