"""Heavy-tailed values, where a few rows would otherwise decide the weights.

Under squared error, rows far from the median count for less, by that distance squared, unless full weights win by two
standard errors. Under absolute error, far targets are pulled in for the fit, which leaves its minimum where it was.
"""

from dataclasses import replace

import numpy as np

from kaggle_blend.ensemble.optim.losses import FAR_ERRORS, subsample, subsample_errors
from kaggle_blend.ensemble.problem import BlendProblem
from kaggle_blend.ensemble.remedies.consensus import row_median, sampled_consensus
from kaggle_blend.metrics.losses import AbsoluteError, SquaredError

# Predictions are heavy-tailed from this kurtosis, where a normal distribution has 3.
MIN_KURTOSIS = 8.0
# Where the tail counts for this many equal rows, it is no longer a few.
MAX_TAIL_ROWS = 100
FULL_WEIGHT_QUANTILE = 0.9


def with_far_targets_pulled_in(problem: BlendProblem) -> BlendProblem:
    """An absolute error asks only on which side a target lies, so the best blend stays the same.

    Left where they are, such targets would set the scale of the penalty and of the loss's rounded corner.
    """
    loss = problem.metric.loss
    if problem.link != "identity" or not isinstance(loss, AbsoluteError) or loss.relative:
        return problem
    y, usual = problem.truth.y, np.median(subsample(problem)[1], axis=0)
    far = FAR_ERRORS * float(np.quantile(np.median(np.abs(subsample_errors(problem)), axis=0), 0.9))
    if not far or problem.prediction.in_log_space:
        return problem
    consensus = _central_median(problem)
    # The models may all be out by a factor, so there is more room further out.
    room = far + 3 * np.abs(consensus - np.median(usual))
    pulled = y.clip(consensus - room, consensus + room)
    if np.abs(y - consensus).sum() < 1.5 * np.abs(pulled - consensus).sum():
        return problem
    return replace(problem, truth=replace(problem.truth, y=pulled))


def with_tail_weighted_down(problem: BlendProblem) -> BlendProblem | None:
    """Rows whose predictions lie far out count for less (Mallows' weights). None if a few rows do not rule.

    Errors grow with such predictions, so these weights lose little and steady the fit. No target is looked at.
    """
    if problem.link != "identity" or not isinstance(problem.metric.loss, SquaredError):
        return None
    usual = np.median(subsample(problem)[1][:, 0], axis=0)
    centre = float(np.median(usual))
    if len(usual) < MIN_KURTOSIS * _equal_rows(usual - centre):
        return None
    distances = np.abs(_central_median(problem) - centre)
    limit = float(np.quantile(distances, FULL_WEIGHT_QUANTILE))
    if not limit or _equal_rows(distances) > MAX_TAIL_ROWS:
        return None
    weight = (limit / np.maximum(distances, limit)) ** 2
    if problem.truth.weight is not None:
        weight *= problem.truth.weight
    return replace(problem, truth=replace(problem.truth, weight=weight))


def _central_median(problem: BlendProblem) -> np.ndarray:
    """Of a few central models, which takes a short pass however many there are."""
    central = problem.select(sampled_consensus(problem, None)[0].anchors)
    return central.output(lambda block: row_median(block.view("identity")), problem.all_folds)[0]


def _equal_rows(distances: np.ndarray) -> float:
    """How many equal rows would make a sum of squares as steady as these do."""
    squares = (distances / (np.abs(distances).max() or 1)) ** 2
    if squares.any():
        return float(squares.sum() ** 2 / (squares @ squares))
    return len(distances)
