"""For values: a share of the models' median, and snapping to the values that the target takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kaggle_blend.codec import FloatArray, Stored
from kaggle_blend.ensemble.combiners import Combiner, Wrapper
from kaggle_blend.ensemble.matrix.blocks import PredictionSource, block_rows
from kaggle_blend.ensemble.optim.losses import stack_loss
from kaggle_blend.ensemble.optim.mixture import StackFit, held_out_outputs
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.consensus import row_median
from kaggle_blend.ensemble.remedies.evidence import score_losses, training_rows, z_score
from kaggle_blend.errors import pluralize
from kaggle_blend.metrics.row_losses import Absolute

MEDIAN_SIZES, MEDIAN_SHARES = (3, 5, 7, 11, 17, 27, 45), (0.25, 0.5, 0.75, 1.0)
# A median holds its models in memory together.
MAX_MEDIAN_MODELS, MAX_MEDIAN_VALUES = 101, 150_000_000
MAX_GRID_VALUES = 20_000
# Snapping is tried if the grid's step is this many median errors: under absolute error, and under any other.
MIN_STEP_ABSOLUTE, MIN_STEP = 0.2, 3.0
MIN_Z = 1.5


@dataclass(frozen=True)
class WithMedian(Wrapper):
    """`share` of the median of some `models`, and the rest of `inner`."""

    stored_name = "median"

    models: list[int]
    share: float

    def combine(self, columns: PredictionSource) -> np.ndarray:
        values, size = list(columns.select(self.models).each()), block_rows(len(self.models))
        starts = range(0, max(values[0].shape[1], 1), size)
        median = np.hstack(
            [row_median(np.array([model[:, at : at + size] for model in values], float)) for at in starts]
        )
        if self.share == 1:
            return median
        return self.share * median + (1 - self.share) * self.inner.combine(columns)

    def model_weights(self) -> np.ndarray | None:
        if (weights := self.inner.model_weights()) is None:
            return None
        return (1 - self.share) * weights + self.share * np.isin(range(len(weights)), self.models) / len(self.models)

    def uses(self, models: int) -> np.ndarray:
        return np.isin(range(models), self.models) | (self.inner.uses(models) & (self.share < 1))

    def __str__(self) -> str:
        median = f"median of {pluralize(len(self.models), 'model')}"
        if self.share == 1:
            return median
        return f"{self.share:.0%} {median} + {1 - self.share:.0%} of ({self.inner})"


@dataclass(frozen=True)
class Grid:
    """The target's own `values`. With a `step`, every multiple of it from the first, which is all that is kept."""

    values: FloatArray
    step: float | None = None

    def snap(self, output: np.ndarray) -> np.ndarray:
        values = self.values
        if self.step:
            return values[0] + self.step * np.round((output - values[0]) / self.step)
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, output)]
        # Nothing is known of the grid far beyond its ends.
        is_beyond = (output < 2 * values[0] - values[1]) | (output > 2 * values[-1] - values[-2])
        return np.where(is_beyond, output, nearest)


@dataclass(frozen=True)
class Snapped(Wrapper):
    stored_name = "snapped"

    grid: Annotated[Grid, Stored(is_inline=True)]

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return self.grid.snap(self.inner.combine(columns))

    def __str__(self) -> str:
        grid = self.grid
        if grid.step:
            where = f"steps of {grid.step:.6g}"
        else:
            where = f"the target's {len(grid.values):,} values"
        return f"{self.inner}, snapped to {where}"


def _grids(values: np.ndarray) -> list[Grid]:
    """The even grid through the values, if there is one, which has those not yet seen; and the values alone."""
    offsets, gaps = values - values[0], np.diff(values)
    step = float(np.mean(gaps[gaps < 1.5 * gaps.min()]))
    multiples = np.append(0, np.cumsum(np.round(gaps / step)))
    step = float(offsets[-1] / multiples[-1])
    is_even = np.abs(offsets - step * multiples).max() < 0.01 * step
    return [Grid(values[:1], step) if is_even else Grid(values), Grid(values)]


class _Rounding:
    """Judges on the rows of `trial`, where each fold is snapped to values seen in other folds."""

    def __init__(self, problem: BlendProblem, trial: BlendProblem) -> None:
        self.problem, self.trial = problem, trial
        self.is_absolute = isinstance(stack_loss(trial), Absolute)
        self.values = trial.matrix.block(slice(None))[:, 0]

    def seen(self, folds: FoldMask) -> np.ndarray:
        problem = self.problem
        by_fold = problem.cached(
            "target values", lambda: [np.unique(part) for part in np.split(problem.goal, problem.bounds[1:-1])]
        )
        # By way of the shortest decimals, so that a float32 matrix does not blur the grid.
        values = np.unique(np.concatenate([by_fold[fold] for fold in np.flatnonzero(folds)]))
        if values.itemsize < 8:
            return values.astype(str).astype(float)
        return values

    def has_grid(self, training: FoldMask) -> bool:
        rows = training_rows(self.trial, training)
        rows = rows[:: max(1, len(rows) // 5_000)]
        y = self.trial.goal[rows]
        values, places = np.unique(y, return_inverse=True)
        if not 1 < len(values) < 0.8 * len(y):
            return False
        step = np.gradient(values)[places].mean()
        error = np.median(np.abs(row_median(self.values[:MAX_MEDIAN_MODELS, rows]) - y))
        is_coarse = step > (MIN_STEP_ABSOLUTE if self.is_absolute else MIN_STEP) * error
        return bool(is_coarse and len(self.seen(training)) <= MAX_GRID_VALUES)

    def best_median(self, rows: np.ndarray) -> tuple[list[int], np.ndarray]:
        """Of the medians of the best few models, the one with the least loss."""
        trial, values = self.trial, self.values[:, rows]
        ranked = np.argsort(score_losses(trial, values[None], rows).sum(axis=1), kind="stable")
        most = min(len(ranked), int(np.clip(MAX_MEDIAN_VALUES // len(self.problem.goal), 5, MAX_MEDIAN_MODELS)))
        sizes = [*(size for size in MEDIAN_SIZES if size < most), most]
        medians = np.array([row_median(values[ranked[:size]]) for size in sizes], float)
        best = score_losses(trial, medians[None], rows).sum(axis=1).argmin()
        return sorted(ranked[: sizes[best]].tolist()), medians[best]

    def snapped(self, outputs: np.ndarray, training: FoldMask, rows: np.ndarray) -> np.ndarray:
        """`(grids, fits, rows)`."""
        snapped, folds = np.array([outputs, outputs]), np.searchsorted(self.trial.bounds, rows, "right") - 1
        for fitted, held in self.trial.inner_splits(training):
            if len(values := self.seen(fitted)) > 1:
                snapped[:, :, held[folds]] = [grid.snap(outputs[:, held[folds]]) for grid in _grids(values)]
        return snapped

    def finish(self, combiner: Combiner, output: np.ndarray, training: FoldMask, has_grid: bool) -> Combiner:
        rows = training_rows(self.trial, training)
        models, median = self.best_median(rows)
        shares = np.array([0, *MEDIAN_SHARES] if len(models) > 2 else [0])
        mixed = output + shares[:, None] * (median - output)
        if has_grid:
            tried = np.concatenate([mixed[None], self.snapped(mixed, training, rows)])
        else:
            tried = mixed[None]
        losses = np.array([score_losses(self.trial, outputs[None], rows) for outputs in tried])
        totals = losses.sum(axis=2)
        grid, share = divmod(int(totals.argmin()), len(shares))
        # Each remedy must earn its place beside the best candidate that does without it.
        if z_score(losses[totals[:, 0].argmin(), 0] - losses[grid, share]) < MIN_Z:
            grid, share = int(totals[:, 0].argmin()), 0
        if z_score(losses[0, share] - losses[grid, share]) < MIN_Z:
            grid = 0
        if share:
            combiner = WithMedian(combiner, models, float(shares[share]))
        if grid:
            return Snapped(combiner, _grids(self.seen(training))[grid - 1])
        return combiner


def with_rounding(
    problem: BlendProblem, trial: BlendProblem, fits: Sequence[StackFit], train_masks: Sequence[FoldMask]
) -> list[Combiner]:
    """Each fit's combiner, with a median and snapping where its training rows favour them."""
    combiners = [fit.combiner for fit in fits]
    if problem.link != "identity" or problem.metric.scores_labels or not problem.prediction.has_target_units:
        return combiners
    rounding = _Rounding(problem, trial)
    for place, (fit, training) in enumerate(zip(fits, train_masks, strict=True)):
        has_grid = rounding.has_grid(training)
        if (has_grid or rounding.is_absolute) and (output := held_out_outputs(trial, fit)) is not None:
            combiners[place] = rounding.finish(fit.combiner, output, training, has_grid)
    return combiners
