"""The rows on which a remedy is judged, and by how much they favour it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import apply_link
from kaggle_blend.ensemble.matrix.repaired import Repair, RepairedMatrix
from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.ensemble.optim.losses import stack_loss
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.training_sets import on_rows
from kaggle_blend.metrics.row_losses import Absolute
from kaggle_blend.tasks.ground_truth import RowSelection

TRIAL_VALUES, MIN_TRIAL_ROWS, MAX_TRIAL_ROWS = 1_500_000, 3_000, 30_000
OUTPUT_CLIPS = np.array([[1e-15, 1 - 1e-15]])


def trial_problem(problem: BlendProblem) -> BlendProblem:
    """The problem on which remedies are tried: itself, or a sample if it has many rows."""
    models, columns, total = problem.matrix.shape
    sample = problem.sample(int(np.clip(TRIAL_VALUES // (models * columns), MIN_TRIAL_ROWS, MAX_TRIAL_ROWS)))
    if len(sample.rows) == total:
        return problem
    return on_rows(problem, sample.rows, sample.multiples)


def repaired(problem: BlendProblem, change: Repair) -> BlendProblem:
    matrix = RepairedMatrix(problem.matrix, change)
    return replace(problem, matrix=matrix if problem.is_large else DenseMatrix(matrix.block(slice(None))))


def training_rows(problem: BlendProblem, training: FoldMask) -> np.ndarray:
    return np.flatnonzero(np.repeat(training, np.diff(problem.bounds)))


def score_losses(problem: BlendProblem, scores: np.ndarray, rows: RowSelection) -> np.ndarray:
    """Weighted losses, `(fits, rows)`, of `(columns, fits, rows)` on the link's scale. Corners are not rounded."""
    loss = stack_loss(problem)
    if isinstance(loss, Absolute):
        loss = replace(loss, delta=1e-6 * loss.delta)
    losses = loss.value(scores.astype(float, copy=False), rows)
    if problem.weight is None:
        return losses
    return losses * problem.weight[rows]


def output_losses(problem: BlendProblem, output: np.ndarray, rows: RowSelection) -> np.ndarray:
    """The same, `(rows,)`, of a combiner's `(columns, rows)`."""
    return score_losses(problem, apply_link(output[None], problem.link, clips=OUTPUT_CLIPS)[0][:, None], rows)[0]


def z_score(gains: np.ndarray | Sequence[float]) -> float:
    """The sum of the rows' gains, in standard errors under the hypothesis that they have no gain."""
    return float(np.sum(gains) / (np.linalg.norm(gains) or 1))
