"""Choosing a decision rule from training rows.

Each label metric has a rule that theory derives from calibrated probabilities, and some have a swept
rule too. A sweep has free parameters, so it must earn its place on rows that it has not seen.
"""

from collections.abc import Callable

import numpy as np

from kaggle_blend.postprocess.confusion import Formula, confusion_counts, quadratic_kappa, roc_counts
from kaggle_blend.postprocess.rules import Argmax, Clip, DecisionRule, LabelThresholds, Thresholds, expected_class
from kaggle_blend.tasks.ground_truth import GroundTruth

Decider = Callable[[GroundTruth, np.ndarray], DecisionRule]
Score = Callable[[GroundTruth, np.ndarray], float]

ROWS_PER_SWEPT_CUT = 1_000
FIXED_POINT_STEPS = 6
CANDIDATE_CUTS = 1_000


def clip_to_target(truth: GroundTruth, output: np.ndarray) -> Clip:
    """Clip at zero if the target is never negative, and at an end where it piles up."""
    low, high = float(truth.y.min()), float(truth.y.max())
    piled_low, piled_high = [np.count_nonzero(truth.y == end) >= max(20, len(truth) / 100) for end in (low, high)]
    ceiling = high if piled_high else None
    if piled_low:
        return Clip(low, ceiling)
    return Clip(0.0 if low >= 0 else None, ceiling)


def likeliest(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    if len(truth.task.targets) > 1:
        return LabelThresholds([0.5])
    if output.ndim == 1:
        return Thresholds([0.5])
    return Argmax()


def by_class_priors(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    totals = truth.class_totals()
    return _class_rule(np.where(totals, totals.sum(), 0) / np.where(totals, totals, 1), 0 * totals)


def _class_rule(scale: np.ndarray, offset: np.ndarray) -> DecisionRule:
    if len(scale) > 2:
        return Argmax(scale.tolist(), offset.tolist())
    threshold = 0.5
    if scale.sum() > 0:
        threshold = (scale[0] + offset[0] - offset[1]) / scale.sum()
    return Thresholds([float(np.clip(threshold, 1e-9, 1 - 1e-9))])


def by_marginal_gain(formula: Formula, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """Predict the class that raises the metric most in expectation. For F1, that is a cut at F1 / 2."""
    rule = by_class_priors(truth, output)
    tp, actual, predicted = confusion_counts(truth, rule.apply(output))
    step = 1e-6 * actual.sum() / len(actual)
    nudges = step * np.eye(len(actual))
    for _ in range(FIXED_POINT_STEPS):
        now = formula(tp, actual, predicted)
        per_tp = (formula(tp + nudges, actual, predicted) - now) / step
        # A guess is taken from the other classes, so that the guesses still add up to the rows.
        moved = predicted * (1 - step / predicted.sum()) + nudges
        rule = _class_rule(per_tp, (formula(tp, actual, moved) - now) / step)
        new_tp, _, new_predicted = confusion_counts(truth, rule.apply(output))
        tp, predicted = (tp + 2 * new_tp) / 3, (predicted + 2 * new_predicted) / 3
    return rule


def stretched_by_kappa(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """Stretch the expected class about the mean by 1 / kappa, and round."""
    values, mean = expected_class(output), truth.mean(truth.y)
    halves, kappa = np.arange(len(truth.task.classes) - 1) + 0.5, 0.5
    for _ in range(FIXED_POINT_STEPS):
        rule = Thresholds((mean + kappa * (halves - mean)).tolist())
        kappa = float(np.fmax(quadratic_kappa(truth, rule.apply(values)), 0.05))
    return rule


def swept_threshold(formula: Formula, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    levels, tp, fp = roc_counts(truth.y == 1, output, truth.weight)
    if len(levels) < 2:
        return Thresholds([0.5])
    actual, called = truth.class_totals(), tp + fp
    scores = formula(np.stack([actual[0] - fp, tp]).T, actual, np.stack([actual.sum() - called, called]).T)
    best = int(scores[:-1].argmax())
    return Thresholds([(float(levels[best]) + float(levels[best + 1])) / 2])


def searched_threshold(gain: Score, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """For a metric known only as a function."""
    rules = [Thresholds([float(cut)]) for cut in np.unique(np.quantile(output, np.linspace(0.01, 0.99, 50)))]
    return max(rules, key=lambda rule: gain(truth, rule.apply(output)))


def swept_cuts(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """Move one cut at a time to where kappa is highest."""
    values = expected_class(output)
    grid = np.unique(np.quantile(values, np.linspace(0, 1, CANDIDATE_CUTS + 1)))
    if truth.weight is None:
        weight = np.ones(len(values))
    else:
        weight = truth.weight
    mean, bins = truth.mean(truth.y), np.searchsorted(grid, values)
    above, excess = (
        np.cumsum(np.bincount(bins, amount / weight.sum(), len(grid) + 1)[::-1])[::-1][1:]
        for amount in (weight, weight * (truth.y - mean))
    )
    # Kappa is twice the covariance over the chance disagreement, and each cut adds a term to both.
    rises = 2 * np.arange(len(truth.task.classes) - 1) + 1 - 2 * mean
    square = truth.mean(np.square(truth.y, dtype=float))
    places = np.zeros(len(rises), int)
    for _ in range(4 * FIXED_POINT_STEPS):
        kappa = 2 * excess[places].sum() / max(square + float(rises @ above[places]), 1e-12)
        places = np.array([(2 * excess - max(kappa, 0.01) * rise * above).argmax() for rise in rises])
    return Thresholds(np.sort(grid[places]).tolist())


def better_rule(derive: Decider, sweep: Decider, gain: Score, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """The swept rule if there are rows enough and it wins on each half when fitted to the other."""
    counts = np.bincount(truth.y)
    if len(truth) - counts.max() < ROWS_PER_SWEPT_CUT * (len(truth.task.classes) - 1):
        return derive(truth, output)
    halves = [(truth.take(rows), output[rows]) for rows in (slice(0, None, 2), slice(1, None, 2))]
    sweep_wins = all(
        gain(held, sweep(*fitted).apply(unseen)) > gain(held, derive(*fitted).apply(unseen))
        for fitted, (held, unseen) in (halves, halves[::-1])
    )
    return (sweep if sweep_wins else derive)(truth, output)
