"""The smooth loss that a problem's average and its stack are fitted to."""

import numpy as np

from kaggle_blend.ensemble.problem import BlendProblem
from kaggle_blend.metrics.losses import SquaredError
from kaggle_blend.metrics.row_losses import PROBABILITY_FLOOR, Logistic, LogOfAverage, RowLoss, Softmax, Squared

SUBSAMPLE_ROWS = 2_000
# An error this many times the 90th percentile is far out.
FAR_ERRORS = 20.0


def subsample(problem: BlendProblem) -> tuple[np.ndarray, np.ndarray]:
    """A few evenly spread rows and the predictions there, enough to judge scales by."""
    total = problem.matrix.shape[2]
    starts = np.linspace(0, total - 8, SUBSAMPLE_ROWS // 8).astype(int)
    if total < 2 * SUBSAMPLE_ROWS:
        rows = np.arange(total)
    else:
        rows = (starts[:, None] + np.arange(8)).ravel()
    return rows, problem.cached("subsample", lambda: problem.matrix.block(rows).astype(float))


def subsample_errors(problem: BlendProblem) -> np.ndarray:
    """`(models, rows)` of a problem in values."""
    rows, values = subsample(problem)
    return values[:, 0] - problem.goal[rows]


def stack_loss(problem: BlendProblem) -> RowLoss:
    if problem.link == "identity":
        return problem.cached("loss of values", lambda: _loss_of_values(problem))
    if problem.link == "logit":
        return Logistic(problem.goal)
    return Softmax(problem.goal)


def average_loss(problem: BlendProblem) -> RowLoss:
    if problem.link == "identity":
        return stack_loss(problem)
    if isinstance(problem.metric.loss, SquaredError) or (problem.metric.order_only and _overshoots(problem)):
        return Squared(problem.goal)
    return LogOfAverage(problem.goal if problem.link == "logit" else None)


def _overshoots(problem: BlendProblem) -> bool:
    values = subsample(problem)[1]
    return bool(values.min() < -PROBABILITY_FLOOR or values.max() > 1 + PROBABILITY_FLOOR)


def _loss_of_values(problem: BlendProblem) -> RowLoss:
    loss = problem.metric.loss or SquaredError()
    return loss.of_values(problem.goal, lambda: (subsample(problem)[0], subsample_errors(problem)), problem.consensus)
