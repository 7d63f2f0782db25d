"""MAP, NDCG and recall at K: of each group's candidates, or of each row's classes or labels.

Tied candidates score the mean over all their orders. A list with nothing relevant to find is skipped.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kaggle_blend.metrics.aggregation import mean_of_scored
from kaggle_blend.metrics.groups import group_blocks, running_total, tie_bounds
from kaggle_blend.postprocess.confusion import cell_weights
from kaggle_blend.tasks.ground_truth import GroundTruth


class Listed(NamedTuple):
    """`(lists, places)`: the relevance at each place, best first, and the bounds of the run of ties that it is in."""

    relevance: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def expected(self, k: int, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the first `k` places: the mean gain in a place's run, and the sum of the gains before the run."""
        totals, start, stop = running_total(gains), self.start[:, :k], self.stop[:, :k]
        before = np.take_along_axis(totals, start, axis=1)
        return (np.take_along_axis(totals, stop, axis=1) - before) / (stop - start), before


# From K, the lists, and the relevance of all that could have been listed.
AtK = Callable[[int, Listed, np.ndarray], np.ndarray]


def _over(found: np.ndarray, most: np.ndarray) -> np.ndarray:
    return found / np.where(most > 0, most, np.nan)


def average_precision(k: int, listed: Listed, relevance: np.ndarray) -> np.ndarray:
    """With ties as by McSherry and Najork (2008)."""
    share, before = listed.expected(k, listed.relevance > 0)
    places, start = np.arange(share.shape[1]), listed.start[:, :k]
    size = listed.stop[:, :k] - start
    found = before + 1 + (places - start) * (share * size - 1) / np.maximum(size - 1, 1)
    return _over(share * found @ (1 / (places + 1)), np.minimum((relevance > 0).sum(axis=1), k))


def recall(k: int, listed: Listed, relevance: np.ndarray) -> np.ndarray:
    return _over(listed.expected(k, listed.relevance > 0)[0].sum(axis=1), (relevance > 0).sum(axis=1))


def ndcg(k: int, listed: Listed, relevance: np.ndarray) -> np.ndarray:
    gains, ideal = listed.expected(k, listed.relevance)[0], np.sort(relevance, axis=1)[:, ::-1][:, :k]
    discounts = 1 / np.log2(np.arange(gains.shape[1]) + 2)
    return _over(gains @ discounts, ideal @ discounts[: ideal.shape[1]])


def exponential_gain(relevance: np.ndarray) -> np.ndarray:
    return np.exp2(relevance, dtype=float) - 1


def ndcg_exp(k: int, listed: Listed, relevance: np.ndarray) -> np.ndarray:
    return ndcg(k, listed._replace(relevance=exponential_gain(listed.relevance)), exponential_gain(relevance))


def of_candidates(at_k: AtK, k: int, truth: GroundTruth, scores: np.ndarray) -> float:
    """A group counts as much as its rows' mean weight."""
    found, weights = [], []
    for rows in [np.arange(len(truth))[None]] if truth.by is None else group_blocks(truth.by):
        relevance, falling = truth.y[rows], -scores[rows]
        order = np.argsort(falling, axis=1)
        edge = np.take_along_axis(falling, order[:, k - 1 : k + 1], axis=1)
        if edge.shape[1] == 2 and (edge[:, 0] != edge[:, 1]).all():
            order = order[:, :k]
        bounds = tie_bounds(np.take_along_axis(falling, order, axis=1))
        found.append(at_k(k, Listed(np.take_along_axis(relevance, order, axis=1), *bounds), relevance))
        weights.append(np.ones(len(rows)) if truth.weight is None else truth.weight[rows].mean(axis=1))
    return mean_of_scored(np.concatenate(found), np.concatenate(weights))


def of_guesses(at_k: AtK, k: int, truth: GroundTruth, guesses: np.ndarray) -> float:
    """`guesses` has the places of each row's best classes or labels. An empty cell is not relevant."""
    if truth.y.ndim == 1:
        found, relevance = guesses == truth.y[:, None], np.ones((len(truth), 1))
    else:
        relevance = (truth.y == 1) * cell_weights(truth)
        found = np.take_along_axis(relevance, guesses, axis=1)
    places = np.arange(guesses.shape[1])[None]
    return mean_of_scored(at_k(k, Listed(found, places, places + 1), relevance), truth.weight)


def reciprocal_ranks(truth: GroundTruth, guesses: np.ndarray) -> np.ndarray:
    """The average precision of a row that has one class."""
    return (guesses == truth.y[:, None]) @ (1 / np.arange(1, guesses.shape[1] + 1))
