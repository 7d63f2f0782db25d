"""Wild rows: each model is kept within a limit of what the others say.

A distance `d` beyond the limit `c` becomes `c * c / d`, so the wilder a value is, the nearer it comes to the median.
Like Hampel's redescending estimators, this was measured to beat stopping at the limit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from kaggle_blend.codec import Stored, from_json, to_json
from kaggle_blend.ensemble.combiners import Wrapper
from kaggle_blend.ensemble.matrix.blocks import Clips, InMemoryBlock, LazyPredictions, PredictionSource
from kaggle_blend.ensemble.matrix.repaired import RepairedMatrix
from kaggle_blend.ensemble.matrix.storage import Matrix
from kaggle_blend.ensemble.optim.design import AverageDesign
from kaggle_blend.ensemble.optim.losses import subsample
from kaggle_blend.ensemble.optim.objective import GramObjective
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask, RowChunk
from kaggle_blend.ensemble.remedies.consensus import Consensus, quantiles, sampled_consensus
from kaggle_blend.ensemble.remedies.evidence import score_losses
from kaggle_blend.errors import format_list
from kaggle_blend.metrics.row_losses import Squared
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import inverse_link

# The limit is twice the 99th percentile of a model's distance. For normal errors that is three times the 90th,
# which takes its place if the 99th is so far above the 90th that it is itself wild.
LIMIT_99, LIMIT_90, MAX_TAIL_RATIO = 2.0, 3.0, 6.0
# A model is wild if this share of its squared distance lies beyond its limit.
MIN_WILD_SHARE = 0.2
# The models' variance about their mean is this many times the sample's if the sample missed wild rows.
MISSED_VARIANCE = 1.5


@dataclass(frozen=True, eq=False)
class Limits:
    """`widths`, `(models, columns, 1)`, are in the consensus's units, and infinite for a model that is left alone.

    Where the median is further out than `reach`, they grow in proportion, so that models can extrapolate together.
    """

    consensus: Consensus
    widths: np.ndarray
    reach: np.ndarray

    def to_json(self) -> dict[str, Any]:
        """JSON has no infinity, so a model that is left alone has None."""
        widths = [row.tolist() if np.isfinite(row).all() else None for row in self.widths[:, :, 0]]
        return {"consensus": to_json(self.consensus), "widths": widths, "reach": self.reach[:, 0].tolist()}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Limits":
        reach = np.array(fields["reach"], float)[:, None]
        widths = np.array([row or [np.inf] * len(reach) for row in fields["widths"]], float)[:, :, None]
        return cls(from_json(fields["consensus"], Consensus), widths, reach)

    def only(self, models: Sequence[int]) -> "Limits":
        is_limited = np.isin(np.arange(len(self.widths)), models)[:, None, None]
        return replace(self, widths=np.where(is_limited, self.widths, np.inf))

    def distances(self, values: np.ndarray, models: Sequence[int], median: np.ndarray) -> np.ndarray:
        distances = self.consensus.standardized(values, models)
        distances -= median
        distances /= np.maximum(1, np.abs(median) / self.reach.astype(median.dtype))
        return distances

    def limit(self, values: np.ndarray, model: int, median: np.ndarray) -> None:
        """Limit one model's `(columns, rows)` in place."""
        consensus, width = self.consensus, self.widths[model]
        sizes = np.abs(self.distances(values[None], [model], median)[0])
        if len(rows := np.flatnonzero((sizes > width).any(axis=0))):
            expected = consensus.location[model] + consensus.scale[model] * median[:, rows]
            scores = _pulled_in(consensus.linked(values[None, :, rows], [model])[0], expected, sizes[:, rows], width)
            values[:, rows] = inverse_link(scores, consensus.link)

    def repair(self, values: np.ndarray, models: Sequence[int], source: Matrix, rows: RowSelection) -> None:
        median = self.consensus.median(source.select(self.consensus.anchors).block(rows))
        for block, model in zip(values, models, strict=True):
            if np.isfinite(self.widths[model, 0, 0]):
                self.limit(block, model, median)


def _pulled_in(scores: np.ndarray, expected: np.ndarray, sizes: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return expected + (scores - expected) * (widths / np.maximum(sizes, widths)) ** 2


@dataclass(frozen=True)
class Limited(Wrapper):
    """`inner` on limited predictions. `names` are the models that were found wild."""

    stored_name = "limited"

    limits: Annotated[Limits, Stored(is_inline=True, write=Limits.to_json, read=Limits.from_json)]
    names: list[str]

    def combine(self, columns: PredictionSource) -> np.ndarray:
        if isinstance(columns, InMemoryBlock):
            return self.inner.combine(replace(columns, matrix=RepairedMatrix(columns.matrix, self.limits)))
        assert isinstance(columns, LazyPredictions)
        consensus = self.limits.consensus
        median = consensus.median(np.array(list(columns.select(consensus.anchors).each()), float))

        def load(model: int) -> np.ndarray:
            values = columns.loaders[model]()
            if np.isfinite(self.limits.widths[model, 0, 0]):
                values = values.astype(float)
                self.limits.limit(values.T, model, median)
            return values

        loaders = [partial(load, model) for model in range(len(columns.loaders))]
        return self.inner.combine(replace(columns, loaders=loaders))

    def uses(self, models: int) -> np.ndarray:
        return self.inner.uses(models) | np.isin(np.arange(models), self.limits.consensus.anchors)

    def __str__(self) -> str:
        what = "guarded against wild rows"
        if self.names:
            what = f"wild rows of {format_list(self.names, 3)} limited"
        return f"{self.inner}, {what}"


def candidate_limits(problem: BlendProblem, clips: Clips) -> list[Limits]:
    """From the predictions alone. Two models have no median, so each is tried as the other's anchor."""
    consensus, scores = sampled_consensus(problem, clips)
    values = subsample(problem)[1]
    candidates = []
    for anchors in [consensus.anchors] if problem.model_count > 2 else [[0], [1]]:
        anchored = replace(consensus, anchors=anchors)
        median = anchored.median(values[anchors]).astype(scores.dtype)
        reach = np.maximum(quantiles(np.abs(median), [0.99])[0], 1)
        usual, high = quantiles(np.abs(scores - median), (0.9, 0.99))
        widths = np.where((high > MAX_TAIL_RATIO * usual) & (usual > 1e-6), LIMIT_90 * usual, LIMIT_99 * high)
        # A model that has never left the median gives no scale to judge it by.
        is_median = (widths < 1e-6).any(axis=1, keepdims=True)
        candidates.append(Limits(anchored, np.where(is_median, np.inf, widths), reach))
    return candidates


@dataclass(frozen=True)
class Excess:
    """For each fold and model: its squared distance, the part beyond its limit, and what limiting it saves."""

    squares: np.ndarray
    beyond: np.ndarray
    gains: np.ndarray
    squared_gains: np.ndarray

    @classmethod
    def of(cls, problem: BlendProblem, limits: Limits) -> "Excess":
        consensus, models = limits.consensus, range(problem.model_count)

        def measure(chunk: RowChunk) -> np.ndarray:
            values = problem.matrix.block(chunk.rows)
            median = consensus.median(values[consensus.anchors])
            distances = limits.distances(values, models, median)
            np.abs(distances, out=distances)
            model, row = np.nonzero((distances > limits.widths.astype(values.dtype)).any(axis=1))
            # From here on, only the few cells that pass a limit, as (cells, columns).
            sizes, widths = distances[model, :, row], limits.widths[model, :, 0]
            before = consensus.linked(values[model, :, row][:, :, None], model.tolist())[:, :, 0]
            expected = consensus.location[model, :, 0] + consensus.scale[model, :, 0] * median[:, row].T
            after = _pulled_in(before, expected, sizes, widths)
            losses = score_losses(problem, np.stack([before.T, after.T], axis=1), chunk.start + row)
            gains = losses[0] - losses[1]
            parts = (np.maximum(sizes**2 - widths**2, 0).sum(axis=1), gains, gains**2)
            squares = np.einsum("mcr,mcr->m", distances, distances)
            return np.array([squares, *(np.bincount(model, part, len(values)) for part in parts)])

        totals = np.zeros((4, problem.fold_count, problem.model_count))
        for chunk, found in problem.each_chunk(measure):
            totals[:, chunk.fold] += found
        return cls(*totals)

    @property
    def wild(self) -> np.ndarray:
        """By the predictions alone, so that training sets mostly agree and can share their passes."""
        return self.beyond.sum(axis=0) > MIN_WILD_SHARE * self.squares.sum(axis=0)

    def z_scores(self, training: FoldMask) -> np.ndarray:
        """Negative for a model that was right on the rows where it stood alone."""
        return training @ self.gains / np.sqrt(training @ self.squared_gains + 1e-300)


def sample_misses_outliers(problem: BlendProblem, sample: BlendProblem) -> bool:
    """Values have no bound, so one row in a million can matter. It shows in the products that a fit needs anyway."""

    def variances(rows: BlendProblem) -> np.ndarray:
        objective = GramObjective(rows, AverageDesign(rows.model_count), Squared(rows.goal))
        products = objective.hessians(np.zeros(rows.model_count)).sum(axis=0) / rows.matrix.shape[2]
        # The targets cancel in a difference between two models' errors.
        return products.diagonal() - 2 * products.mean(axis=0) + products.mean()

    return bool((variances(problem) > MISSED_VARIANCE * variances(sample)).any())
