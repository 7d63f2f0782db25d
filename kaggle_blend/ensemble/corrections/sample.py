"""The rows that the learners are fitted to and weighed on: all of them, or as many as time allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.corrections.inputs import Basis, Inputs, main_directions, model_views, scores_of
from kaggle_blend.ensemble.corrections.learner import Residuals
from kaggle_blend.ensemble.corrections.steps import folds_are_random
from kaggle_blend.ensemble.matrix.blocks import InMemoryBlock, apply_link, block_rows
from kaggle_blend.ensemble.optim.losses import stack_loss, subsample
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.metrics.losses import AbsoluteError

# The learners see at most so many views of the models, and fewer where the cells are very many.
MAX_VIEWS, MIN_VIEWS, VIEWED_VALUES = 24, 8, 100_000_000
# Original columns beyond so many are paid for with fewer rows.
FREE_COLUMNS = 40
MIN_ROWS = 5_000
# Enough to measure a variance, or to tell whether folds are random.
MEASURED_ROWS = 50_000


@dataclass(frozen=True)
class TrainingSample:
    """Row i is the problem's row `places[i]`. Fold f has rows `bounds[f]:bounds[f + 1]`."""

    problem: BlendProblem
    places: np.ndarray
    bounds: np.ndarray
    weight: np.ndarray
    directions: np.ndarray
    features: np.ndarray
    basis: Basis
    expanded: np.ndarray
    center: float

    @classmethod
    def of(cls, problem: BlendProblem, max_cells: int, all_cells: int) -> "TrainingSample":
        if problem.features is None:
            features = np.empty((len(problem.truth), 0))
        else:
            features = problem.features
        cost = problem.matrix.shape[1] * max(1, features.shape[1] / FREE_COLUMNS)
        drawn = problem.sample(max(int(max_cells / cost), MIN_ROWS))
        weight = drawn.multiples * (1 if problem.weight is None else problem.weight[drawn.rows])
        linked = apply_link(subsample(problem)[1], problem.link)
        directions = main_directions(linked, int(np.clip(VIEWED_VALUES // all_cells, MIN_VIEWS, MAX_VIEWS)))
        features = features[drawn.rows].astype(np.float32)
        basis, center = Basis.of(features), float(np.median(linked))
        return cls(
            problem, drawn.rows, drawn.bounds, weight, directions, features, basis, basis.expand(features), center
        )

    @property
    def relative(self) -> bool:
        loss = self.problem.metric.loss
        return self.problem.link == "identity" and isinstance(loss, AbsoluteError) and loss.relative

    def rows_in(self, folds: FoldMask) -> np.ndarray:
        return np.flatnonzero(np.repeat(folds, np.diff(self.bounds)))

    def inputs(self, start: Combiner, rows: slice | np.ndarray = slice(None)) -> Inputs:
        link, blocks = self.problem.link, _blocks(self.problem, self.places[rows])
        parts = [(start.combine(block), model_views(start, link, self.directions, block)) for block in blocks]
        output, views = (np.concatenate(chunks, axis=-1) for chunks in zip(*parts, strict=True))
        return Inputs(link, scores_of(output, link), views, self.features[rows], self.expanded[rows], self.center)

    def residuals(self, scores: np.ndarray, rows: np.ndarray) -> Residuals:
        weight = self.weight[rows]
        return Residuals(
            stack_loss(self.problem), scores, self.places[rows], weight / (weight.mean() or 1), self.relative
        )

    @cached_property
    def has_random_folds(self) -> bool:
        problem = self.problem
        if problem.features is None or problem.truth.groups is not None or problem.truth.units is not None:
            return False
        rows = some_of(len(problem.truth), 8 * MEASURED_ROWS)
        folds = problem.cv_folds[np.searchsorted(problem.bounds, rows, "right") - 1]
        # Distinct rows seldom tie in the mean of a few models.
        models = problem.matrix.select(range(min(problem.model_count, MIN_VIEWS))).columns(slice(1))
        return folds_are_random(folds, problem.features[rows], models.block(rows).mean(axis=(0, 1), dtype=float))


def some_of(count: int, most: int = MEASURED_ROWS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False, shuffle=False))


def _blocks(problem: BlendProblem, rows: np.ndarray) -> Iterator[InMemoryBlock]:
    size = block_rows(problem.matrix.shape[0] * problem.matrix.shape[1])
    return (InMemoryBlock(problem.matrix, rows[start : start + size]) for start in range(0, len(rows), size))
