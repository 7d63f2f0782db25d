"""Harrell's concordance index, in n log n.

A pair can be compared if one row has its event while the other is still known to be without it: later, or censored at
that same time. It is concordant if the first has the higher risk, and counts half if the risks are equal.
"""

import numpy as np

from kaggle_blend.metrics.groups import running_total
from kaggle_blend.tasks.ground_truth import GroundTruth


def concordance(truth: GroundTruth, risk: np.ndarray) -> float:
    """A pair counts as the product of its rows' weights."""
    count, event = len(truth), truth.y[:, 1] != 0
    times = 2 * np.unique(truth.y[:, 0], return_inverse=True)[1] + ~event
    order = np.argsort(risk)
    risk = risk[order]
    ranks = np.append(0, np.cumsum(risk[1:] != risk[:-1]))
    # Equal risks go in order of time, and equal times in order of risk, so that neither makes an inversion.
    order = order[np.argsort(ranks * 2 * count + times[order], kind="stable")]
    times, event, weight = times[order], event[order], None if truth.weight is None else truth.weight[order]
    by_time = np.sort(times << 32 | np.arange(count)) & 0xFFFFFFFF
    in_time = event[by_time], None if weight is None else weight[by_time]
    pairs = _comparable(np.zeros(count, np.int8), times[by_time], *in_time)
    tied = np.flatnonzero(np.bincount(ranks)[ranks] > 1)
    ties = _comparable(ranks[tied], times[tied], event[tied], None if weight is None else weight[tied])
    if pairs > 0:
        return (_inversions(by_time, *in_time) + ties / 2) / pairs
    return np.nan


def _comparable(groups: np.ndarray, times: np.ndarray, event: np.ndarray, weight: np.ndarray | None) -> float:
    """The weight of the comparable pairs within groups, for rows in order of group and then of time."""
    if weight is None:
        weight = np.ones(len(times))
    totals, new_group = np.cumsum(weight), groups[1:] != groups[:-1]

    def up_to_run_end(changes: np.ndarray) -> np.ndarray:
        ends = np.append(np.flatnonzero(changes), len(times) - 1)
        return np.repeat(totals[ends], np.diff(ends, prepend=-1))

    if not len(times):
        return 0.0
    return float(weight * event @ (up_to_run_end(new_group) - up_to_run_end(new_group | (times[1:] != times[:-1]))))


def _inversions(places: np.ndarray, event: np.ndarray, weight: np.ndarray | None) -> float:
    """The weight of the pairs in a permutation where an event comes before a smaller number.

    A radix sort from the top bit: at each bit, the numbers that agree above it form one row, of which half have it set.
    """
    size = 1 << (len(places) - 1).bit_length()
    # Reversed, so that the smaller numbers are counted before an event. The padding is larger than any and has none.
    keys = (np.append(2 * places + event, 2 * np.arange(len(places), size))[::-1]).astype(np.int32)
    if weight is not None:
        weight = np.append(weight, np.zeros(size - len(places)))[::-1]
    total, half = 0.0, size // 2
    while half:
        is_high = keys & 2 * half != 0
        low, high = np.flatnonzero(~is_high), np.flatnonzero(is_high)
        smaller = (high & 2 * half - 1).reshape(-1, half) - np.arange(half)
        keys = np.concatenate([keys[low], keys[high]])
        events = keys[size // 2 :] & 1
        if weight is not None:
            smaller = np.take_along_axis(running_total(weight[low].reshape(-1, half)), smaller, axis=1)
            events, weight = events * weight[high], np.concatenate([weight[low], weight[high]])
        total += float(smaller.ravel() @ events)
        half //= 2
    return total
