"""Independent batches of rows, which are the units of an error bar.

Rows that share a value of `by` or a submission row are always kept whole. So are `groups`, unless they cross the `by`
groups and would leave fewer than five units; stretches of time, with time folds; and with no groups the folds, if they
differ by more than chance.
"""

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth

BATCHES = 40
# Fold groups that run across a metric's groups are kept whole too, unless that leaves fewer units than this.
MIN_UNITS = 5
# The random deal repeats after so many rows: a prime, which no pattern in the rows keeps step with.
DEALT_ROWS = 65_521


def batches_of(truth: GroundTruth, folds: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
    """Each row's batch, from 0 up. `folds` and `steps` are each row's fold and time step.

    No batch cuts a metric's group or a submission's row in two, since the parts would score as something else. Rows
    that may move together stay together too: a fold group, or a stretch of time. Other rows are dealt at random
    within their folds.
    """
    rng, units = np.random.default_rng(0), _units(truth)
    if units is None and steps is None:
        numbers = folds - folds.min()
        each = max(2, BATCHES // int(np.count_nonzero(np.bincount(numbers))))
        order = np.resize(rng.permuted(np.arange(min(len(folds), DEALT_ROWS), dtype=np.int32) % each), len(folds))
        return _from_zero(numbers.astype(np.int16) * each + order.astype(np.int16))
    if steps is None:
        assert units is not None
        return (rng.permutation(units.max() + 1) % BATCHES).astype(np.int16)[units]
    if units is not None:
        first = np.full(units.max() + 1, steps.max())
        np.minimum.at(first, units, steps)
        # Groups that all begin together, such as shops, are units whatever the time.
        if len(np.unique(first)) >= min(MIN_UNITS, len(first)):
            steps = first[units]
        else:
            steps = units
    ranks = _from_zero(steps).astype(np.int64)
    count = int(ranks.max()) + 1
    return (ranks * min(BATCHES, count) // count).astype(np.int16)


def _units(truth: GroundTruth) -> np.ndarray | None:
    scored = _connected([truth.by, truth.units])
    if scored is None or truth.groups is None:
        if scored is None:
            return _connected([truth.groups])
        return scored
    joined = _connected([scored, truth.groups])
    assert joined is not None
    enough = min(MIN_UNITS, scored.max() + 1, len(np.unique(truth.groups)))
    if joined.max() + 1 >= enough:
        return joined
    return scored


def _connected(codes: list[np.ndarray | None]) -> np.ndarray | None:
    """One code for all the rows that a chain of shared codes ties together. There are at most two kinds."""
    given = [_from_zero(labels) for labels in codes if labels is not None]
    if len(given) < 2:
        if given:
            return given[0]
        return None
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = given[0], given[1] + given[0].max() + 1
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(second.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][first]


def _from_zero(codes: np.ndarray) -> np.ndarray:
    """Without gaps, in the same order."""
    codes = codes - codes.min()
    return (np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes]
