"""A model whose folds are on different scales, as when each stopped at another round.

Its test predictions are the folds' mean, so its OOF predictions are mapped to that scale before weights are fitted:
each rank within a fold gets that rank's mean value over the folds. The maps use no target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise, product
from typing import Annotated

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.combiners import Average, Combiner, SubsetCombiner, Wrapper
from kaggle_blend.ensemble.matrix.blocks import InMemoryBlock, PredictionSource
from kaggle_blend.ensemble.matrix.repaired import RepairedMatrix
from kaggle_blend.ensemble.matrix.storage import Matrix
from kaggle_blend.ensemble.optim.losses import subsample
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.consensus import (
    MAX_ANCHORS,
    Consensus,
    by_centrality,
    row_median,
    sampled_consensus,
)
from kaggle_blend.ensemble.remedies.evidence import score_losses, z_score
from kaggle_blend.ensemble.remedies.tails import wide_clips
from kaggle_blend.errors import format_list
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import inverse_link

MIN_FOLD_ROWS, ROWS_PER_KNOT, MAX_KNOTS = 30, 150, 15
MAX_MAP_ROWS = 60_000
# A model is tried if its folds differ this many times more than chance has them. Maps cost a large problem time,
# so there they must also explain a share of its variance about the others, or of a typical model's if that is more.
MIN_VARIANCE_RATIO, MIN_LARGE_FOLD_SHARE = 3.0, 0.1
# A map is used if it lowers the model's loss by this many standard errors. A large problem's have passed a harder
# test already, and a bar that few are near lets its training sets agree, and share their passes.
MIN_Z, MIN_LARGE_Z, MIN_PLAIN_Z = 2.5, 1.0, 4.0


@dataclass(frozen=True, eq=False)
class FoldMap:
    """One model's piecewise linear maps from `before` to `after`, `(folds, columns, knots)`, on the link's scale."""

    model: int
    before: np.ndarray
    after: np.ndarray

    def apply(self, scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Fold f has `scores[:, edges[f] : edges[f + 1]]`."""
        mapped = scores.copy()
        for before, after, (start, stop) in zip(self.before, self.after, pairwise(edges), strict=True):
            if stop > start:
                mapped[:, start:stop] = list(map(_interpolate, scores[:, start:stop], before, after))
        return mapped


@dataclass(frozen=True, eq=False)
class FoldMaps:
    """`bounds` are those of the maps' folds among the rows, and `map_of` says which each of the problem's is in."""

    consensus: Consensus
    bounds: np.ndarray
    map_of: np.ndarray
    maps: tuple[FoldMap, ...]

    def within(self, fold: int, rows: int) -> "FoldMaps":
        """For a matrix of that many rows, all of them in one of the problem's folds."""
        return replace(self, bounds=rows * (np.arange(len(self.bounds)) > self.map_of[fold]))

    def repair(self, values: np.ndarray, models: Sequence[int], source: Matrix, rows: RowSelection) -> None:
        positions = np.arange(*rows.indices(source.shape[2])) if isinstance(rows, slice) else rows
        order = slice(None) if (positions[1:] >= positions[:-1]).all() else np.argsort(positions)
        edges = np.searchsorted(positions[order], self.bounds)
        for fold_map in self.maps:
            if fold_map.model in models:
                block = values[models.index(fold_map.model)]
                scores = _scores(self.consensus, block[:, order], fold_map.model)
                block[:, order] = inverse_link(fold_map.apply(scores, edges), self.consensus.link)


@dataclass(frozen=True)
class Aligned(Wrapper):
    """`inner`, fitted after the folds of the models in `names` were put on one scale. New rows need no map."""

    stored_name = "aligned"

    names: list[str]
    maps: Annotated[FoldMaps | None, Stored(is_given=True)] = None

    def combine(self, columns: PredictionSource) -> np.ndarray:
        if self.maps and isinstance(columns, InMemoryBlock):
            rows = columns.matrix.shape[2]
            if columns.fold is None:
                maps = self.maps
            else:
                maps = self.maps.within(columns.fold, rows)
            assert rows == maps.bounds[-1], "Rows other than those that were aligned must say which fold they are in."
            columns = replace(columns, matrix=RepairedMatrix(columns.matrix, maps))
        return self.inner.combine(columns)

    def __str__(self) -> str:
        return f"{self.inner}, folds of {format_list(self.names, 3)} put on one scale"


def aligned_names(combiner: Combiner) -> list[str]:
    """The models whose folds the combiner puts on one scale."""
    while isinstance(combiner, Wrapper | SubsetCombiner):
        if isinstance(combiner, Aligned):
            if combiner.maps:
                return combiner.names
            return []
        combiner = combiner.inner
    return []


def aligned_alone(combiner: Combiner, model: int, among: int) -> Combiner:
    """One model as it is, but for what the combiner does to its folds."""
    alone = Average(np.eye(among)[model], normalize=False)
    if isinstance(combiner, Aligned):
        return replace(combiner, inner=alone)
    if isinstance(combiner, Wrapper):
        return aligned_alone(combiner.inner, model, among)
    if isinstance(combiner, SubsetCombiner) and model in combiner.models:
        inner = aligned_alone(combiner.inner, combiner.models.index(model), len(combiner.models))
        return replace(combiner, inner=inner)
    return alone


def choose_fold_maps(problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[FoldMaps | None]:
    """For each training set, the maps that lower their own models' loss on its rows. Equal choices are one object."""
    _, firsts, map_of = np.unique(problem.cv_folds, return_index=True, return_inverse=True)
    bounds = np.append(problem.bounds[firsts], problem.bounds[-1])
    # Periods truly differ, and a forecast is on the scale of none of them.
    if problem.in_time_order or np.count_nonzero(np.diff(bounds) >= MIN_FOLD_ROWS) < 2:
        return [None] * len(train_masks)
    consensus, scores = sampled_consensus(problem, wide_clips(problem))
    median, edges = row_median(scores[consensus.anchors]), np.searchsorted(subsample(problem)[0], bounds)
    min_share = MIN_LARGE_FOLD_SHARE if problem.is_large else 0
    alone = np.flatnonzero(_differs_by_fold(scores - median, median, edges, min_share)).tolist()
    together = _differs_by_fold(median[None], median, edges, min_share)[0]
    if not (alone or together):
        return [None] * len(train_masks)
    search = _MapSearch(problem, consensus, bounds, by_centrality(scores))
    choices = []
    for training in train_masks:
        # If all models move together, then most likely the folds really differ. The most central one tells.
        suspects = range(problem.model_count) if together and search.best(search.central[0], training) else alone
        choices.append(tuple(filter(None, (search.best(model, training) for model in suspects))))
    distinct = {maps: FoldMaps(consensus, bounds, map_of, maps) for maps in choices if maps}
    return [distinct.get(maps) for maps in choices]


def _differs_by_fold(distances: np.ndarray, median: np.ndarray, edges: np.ndarray, min_share: float) -> np.ndarray:
    """For each model, an analysis of variance: do the folds explain its distances, by an offset or by a slope?"""
    starts, sizes = edges[:-1][np.diff(edges) > 0], np.diff(edges)[np.diff(edges) > 0]
    differs = np.zeros(len(distances), bool)
    for part in (distances, distances * np.sign(median)):
        part = part - part.mean(axis=-1, keepdims=True)
        between = (np.add.reduceat(part, starts, axis=-1) ** 2 / sizes).sum(axis=(1, 2))
        total = np.einsum("mcr,mcr->m", part, part)
        by_chance = total * (len(sizes) - 1) / edges[-1]
        differs |= between > np.maximum(MIN_VARIANCE_RATIO * by_chance, min_share * np.maximum(total, np.median(total)))
    return differs


class _MapSearch:
    """Two maps are tried for a model: to the mean over the folds, and to that with the other models' differences
    between folds left in. The second keeps what really differs, and is free of the chance in each fold's rows.
    """

    def __init__(self, problem: BlendProblem, consensus: Consensus, bounds: np.ndarray, central: list[int]) -> None:
        self.problem, self.consensus, self.central = problem, consensus, central
        total = problem.matrix.shape[2]
        self.rows = np.flatnonzero(np.random.default_rng(0).random(total) < MAX_MAP_ROWS / total)
        self.edges = np.searchsorted(self.rows, bounds)
        self.piece = np.searchsorted(problem.bounds, self.rows, "right") - 1
        self._scores, self._try = cache(self._load), cache(self._candidates)

    def _load(self, model: int) -> np.ndarray:
        return _scores(self.consensus, self.problem.matrix.select([model]).block(self.rows)[0], model)

    def _candidates(self, model: int) -> tuple[list[FoldMap], np.ndarray]:
        scores = self._scores(model)
        others = [other for other in self.central if other != model][:MAX_ANCHORS]
        peers = row_median(np.array([self._scores(other) / self.consensus.scale[other] for other in others]))
        means, theirs = _bin_means(scores, self.edges), _bin_means(peers, self.edges)
        is_mapped = np.diff(self.edges) >= MIN_FOLD_ROWS
        mean, following = means[is_mapped].mean(axis=0), np.zeros_like(means)
        # What each fold's model would have said where the others stand as they do in each fold.
        for fold, column in product(np.flatnonzero(is_mapped), range(len(scores))):
            following[:, column] += _interpolate(theirs[:, column], theirs[fold, column], means[fold, column])
        following /= is_mapped.sum()
        maps = [FoldMap(model, means, np.where(is_mapped[:, None, None], to, means)) for to in (mean, following)]
        tried = np.stack([scores, *(candidate.apply(scores, self.edges) for candidate in maps)], axis=1)
        return maps, score_losses(self.problem, tried, self.rows)

    def best(self, model: int, training: FoldMask) -> FoldMap | None:
        maps, losses = self._try(model)
        unmapped, plain, following = losses[:, training[self.piece]]
        if z_score(following - plain) > MIN_PLAIN_Z:
            best, mapped = (maps[0], plain)
        else:
            best, mapped = (maps[1], following)
        min_z = MIN_LARGE_Z if self.problem.is_large else MIN_Z
        if z_score(unmapped - mapped) > min_z:
            return best
        return None


def _scores(consensus: Consensus, values: np.ndarray, model: int) -> np.ndarray:
    """Log probabilities are centred, so that a change of temperature is a change of scale."""
    scores = consensus.linked(values[None], [model])[0].astype(float)
    if len(scores) > 1:
        return scores - scores.mean(axis=0)
    return scores


def _bin_means(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """`(folds, columns, knots)`: means between quantiles that crowd toward the ends, without the outermost 1%."""
    sizes = np.diff(edges)
    count = int(np.clip(sizes[sizes >= MIN_FOLD_ROWS].min() // ROWS_PER_KNOT, 2, MAX_KNOTS))
    levels = 0.5 - 0.49 * np.cos(np.linspace(0, np.pi, count + 1))
    means = np.zeros((len(sizes), len(scores), count))
    for fold in np.flatnonzero(sizes >= MIN_FOLD_ROWS):
        ordered, cuts = np.sort(scores[:, edges[fold] : edges[fold + 1]]), (levels * sizes[fold]).round().astype(int)
        means[fold] = np.add.reduceat(ordered[:, : cuts[-1]], cuts[:-1], axis=1) / np.diff(cuts)
    return means


def _interpolate(values: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Tied knots share the mean of their values. Beyond the ends it goes on with the overall slope."""
    group = np.cumsum(np.diff(before, prepend=before[0]) > 1e-12 * np.abs(before).max())
    before, after = (np.bincount(group, knots) / np.bincount(group) for knots in (before, after))
    slope = 1.0
    if len(before) > 1:
        slope = (after[-1] - after[0]) / (before[-1] - before[0])
    return np.interp(values, before, after) + slope * (values - values.clip(before[0], before[-1]))
