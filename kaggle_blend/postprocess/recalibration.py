"""Fitting the rules that correct values, quantiles, spreads and probabilities."""

from collections.abc import Callable

import numpy as np

from kaggle_blend.postprocess.calibration import MIN_CHI_SQUARED
from kaggle_blend.postprocess.rules import (
    TINY,
    Affine,
    Chain,
    Clip,
    DecisionRule,
    ScaledClasses,
    ScaledSpread,
    Sharpen,
    SortedQuantiles,
    Thresholds,
    ZeroBelow,
)
from kaggle_blend.postprocess.threshold_search import Decider, Score, clip_to_target
from kaggle_blend.tasks.ground_truth import GroundTruth

# The gradient and the Hessian of each row's loss in the logarithm of its spread, from standard errors and spreads.
SpreadDerivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

MAX_NEWTON_STEPS, NEWTON_TOLERANCE = 30, 1e-4
# The pull of a spread's power toward 1, in rows.
POWER_PRIOR, MAX_POWER = 4.0, 3.0
SHARPNESS = 200.0
# The standard errors that setting small values to zero must gain.
MIN_ZERO_Z = 2.0


def _unit_weights(truth: GroundTruth) -> np.ndarray:
    if truth.weight is None:
        return np.ones(len(truth))
    return truth.weight / (truth.weight.mean() or 1)


def _then_clipped(rule: DecisionRule, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    clip = clip_to_target(truth, output)
    if clip == Clip():
        return rule
    return Chain([rule, clip])


def sorted_quantiles(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    return _then_clipped(SortedQuantiles(), truth, output)


def scaled_spread(derivatives: SpreadDerivatives, truth: GroundTruth, output: np.ndarray) -> ScaledSpread:
    """Newton's method on a straight line from the logarithm of the spread to that of a better one."""
    errors, weight = np.abs(truth.y - output[:, 0]), _unit_weights(truth)
    if not weight @ errors > 0:
        return ScaledSpread(1.0, 1.0)
    logs = np.log(np.maximum(output[:, 1], TINY, dtype=float))
    centre = float(np.median(logs))
    x = np.array([np.ones(len(logs)), logs - centre])
    # From a constant spread, where no row's loss can be huge.
    coef, prior = np.array([np.log(truth.mean(errors)), 0.0]), np.array([1e-9, POWER_PRIOR])
    typical = np.exp(coef[0])
    for _ in range(MAX_NEWTON_STEPS):
        spread = np.exp(coef @ x)
        gradient, hessian = derivatives(errors / spread, spread / typical)
        gradient, hessian = x @ (weight * gradient) + prior * (coef - 1), x * (weight * hessian) @ x.T + np.diag(prior)
        # The power stays within its limits, and the factor makes up for that.
        power_step = coef[1] - np.clip(coef[1] - np.linalg.solve(hessian, gradient)[1], 0, MAX_POWER)
        step = np.array([(gradient[0] - hessian[0, 1] * power_step) / hessian[0, 0], power_step])
        coef -= step / max(1, 2 * np.abs(step).max())
        if np.abs(step).max() < NEWTON_TOLERANCE:
            break
    return ScaledSpread(float(np.exp(coef[0] - coef[1] * centre)), float(coef[1]))


def scaled_classes(
    class_weights: Callable[[GroundTruth], np.ndarray], truth: GroundTruth, output: np.ndarray
) -> ScaledClasses:
    """The factors with the least class-weighted log loss, by Newton's method on their logarithms."""
    plain = truth.task.target.plain(truth.y)
    rows = slice(None) if plain.rows is None else plain.rows
    weight = _unit_weights(truth)[rows] * (1 if plain.weight is None else plain.weight) * class_weights(truth)[plain.y]
    weight = weight * len(truth) / (weight.sum() or 1)
    proba = np.maximum(np.array([1 - output, output]) if output.ndim == 1 else output.T, TINY, dtype=float)[:, rows]
    totals, logs = np.bincount(plain.y, weight, len(proba)), np.zeros(len(proba))
    # A slight ridge keeps the factor of a class that never occurs above zero.
    ridge = 0.1
    for _ in range(MAX_NEWTON_STEPS):
        scaled = proba * np.exp(logs)[:, None]
        scaled /= scaled.sum(axis=0)
        expected = scaled @ weight
        hessian = np.diag(expected + ridge) - scaled * weight @ scaled.T
        step = np.linalg.solve(hessian, expected - totals + ridge * logs)
        logs -= step / max(1, np.abs(step).max())
        if np.abs(step).max() < NEWTON_TOLERANCE:
            break
    return ScaledClasses(np.exp(logs).tolist())


def sharpened(decide: Decider, truth: GroundTruth, output: np.ndarray) -> Sharpen:
    """A probabilistic F-score is a ratio of sums, so it is highest at the hard labels that `decide` cuts."""
    rule = decide(truth, output)
    assert isinstance(rule, Thresholds)
    return Sharpen(rule.cuts[0], SHARPNESS)


def median_shift(gain: Score, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """The median error is least about the middle of the narrowest half of the errors, which skew moves off zero.

    That point is noisy, so it must win clearly on each half of the rows when it is found on the other.
    """

    def shift(target_truth: GroundTruth, values: np.ndarray) -> Affine:
        order = np.argsort(target_truth.y - values)
        errors, below = (target_truth.y - values)[order], np.cumsum(_unit_weights(target_truth)[order])
        ends = np.searchsorted(below, below[below <= below[-1] / 2] + below[-1] / 2).clip(max=len(target_truth) - 1)
        first = None
        if len(ends):
            first = int((errors[ends] - errors[: len(ends)]).argmin())
        return Affine(offset=0.0 if first is None else float(errors[first] + errors[ends[first]]) / 2)

    halves = [(truth.take(rows), output[rows]) for rows in (slice(0, None, 2), slice(1, None, 2))]
    helps = len(truth) >= 100 and all(
        gain(held, shift(*fitted).apply(unseen)) > gain(held, unseen) * (1 - len(held) ** -0.5)
        for fitted, (held, unseen) in (halves, halves[::-1])
    )
    if helps:
        return _then_clipped(shift(truth, output), truth, output)
    return clip_to_target(truth, output)


def relative_line(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """The line with the least squared relative error, if the rows plainly call for one. It lies below the mean."""
    rows = np.flatnonzero(truth.y)
    weight, x = _unit_weights(truth)[rows], np.array([output[rows], np.ones(len(rows))]) / truth.y[rows]
    sizes = np.sqrt(x**2 @ weight)
    if len(rows) < 10 or not sizes.all():
        return clip_to_target(truth, output)
    errors, x = 1 - x[0], x / sizes[:, None]
    step = np.linalg.lstsq(x * weight @ x.T, x @ (weight * errors), rcond=1e-10)[0]
    savings = weight * (errors**2 - (errors - step @ x) ** 2)
    # A few tiny targets can make all of the saving, so it is set against its own spread.
    if not 4 * savings.sum() ** 2 > MIN_CHI_SQUARED * (savings @ savings) or 1 + step[0] / sizes[0] <= 0:
        return clip_to_target(truth, output)
    return _then_clipped(Affine(float(1 + step[0] / sizes[0]), float(step[1] / sizes[1])), truth, output)


def small_to_zero(
    row_errors: Callable[[GroundTruth, np.ndarray], np.ndarray], truth: GroundTruth, output: np.ndarray
) -> DecisionRule:
    """For SMAPE, which gives a target of 0 its worst error for anything but exactly 0."""
    clip = clip_to_target(truth, output)
    if truth.y.all():
        return clip
    order = np.argsort(np.abs(output), kind="stable")
    savings = _unit_weights(truth) * (row_errors(truth, clip.apply(output)) - row_errors(truth, np.zeros(len(output))))
    sizes, totals = np.abs(output[order]), np.cumsum(savings[order])
    ends = np.flatnonzero(np.diff(sizes, append=np.inf))
    end = ends[totals[ends].argmax()]
    if not totals[end] > MIN_ZERO_Z * np.linalg.norm(savings[order[: end + 1]]):
        return clip
    return _then_clipped(ZeroBelow(float(sizes[end : end + 2].mean())), truth, output)
