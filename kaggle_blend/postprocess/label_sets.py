"""Choosing thresholds for several labels at once. Each search is one pass, into narrow bins of the log odds."""

from dataclasses import replace

import numpy as np

from kaggle_blend.postprocess.confusion import cell_weights, f_beta, ratio
from kaggle_blend.postprocess.rules import LabelThresholds
from kaggle_blend.postprocess.threshold_search import Score
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.links import inverse_link
from kaggle_blend.tasks.targets import LabelSets

MAX_LOGIT, BINS_PER_LOGIT = 10, 16
# Bin i + 1 holds what lies above cut i and not above the next.
LOGITS = np.linspace(-MAX_LOGIT, MAX_LOGIT, 2 * MAX_LOGIT * BINS_PER_LOGIT + 1)
CUTS = inverse_link(LOGITS, "logit")
# What a label's score must gain, times its positives, for its cut to lie one logit from the shared one.
PENALTIES = (1.0, 0.1)


def _bins(output: np.ndarray) -> np.ndarray:
    proba = output.astype(np.float32).clip(CUTS[0] / 2, (1 + CUTS[-1]) / 2)
    return np.ceil((np.log(proba / (1 - proba)) + MAX_LOGIT) * BINS_PER_LOGIT).clip(0, len(CUTS)).astype(np.intp)


def _above(bins: np.ndarray, amounts: np.ndarray, labels: int = 1) -> np.ndarray:
    """`(labels, 1 + cuts)`: the whole amount, and then the amount above each cut."""
    sums = np.bincount(bins.ravel(), amounts.ravel(), labels * (len(CUTS) + 1)).reshape(labels, -1)
    return sums[:, ::-1].cumsum(axis=1)[:, ::-1]


def _peak(curve: np.ndarray) -> int:
    """The middle of the highest stretch."""
    best = np.flatnonzero(curve >= curve.max() - 1e-12)
    return int(best[len(best) // 2])


def _row_weights(truth: GroundTruth) -> np.ndarray:
    return np.ones((len(truth), 1)) if truth.weight is None else truth.weight[:, None]


def _never_empty(truth: GroundTruth) -> bool:
    return truth.known is None and bool((truth.y == 1).any(axis=1).all())


def _must_have_label(truth: GroundTruth) -> bool:
    """A cell that always lists something in train is never left empty."""
    return isinstance(truth.task.target, LabelSets) and _never_empty(truth)


def micro_threshold(beta: float, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    weights, bins = cell_weights(truth) * _row_weights(truth), _bins(output)
    positives, found = weights * (truth.y == 1), []
    for at_least_one in (True,) if _must_have_label(truth) else (False, True) if _never_empty(truth) else (False,):
        if at_least_one:
            bins[np.arange(len(truth)), output.argmax(axis=1)] = len(CUTS)
        tp, predicted = _above(bins, positives)[0], _above(bins, weights)[0]
        curve = f_beta(beta, tp[1:], tp[0], predicted[1:])
        found.append((curve.max(), LabelThresholds([float(CUTS[_peak(curve)])], at_least_one)))
    return max(found, key=lambda pair: pair[0])[1]


def samples_threshold(beta: float, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """As the threshold falls, each label that comes in changes its own row's score by a known step."""
    order = np.argsort(-output, axis=1)
    weights = np.take_along_axis(cell_weights(truth), order, axis=1)
    tp = (weights * np.take_along_axis(truth.y == 1, order, axis=1)).cumsum(axis=1)
    steps = np.diff(f_beta(beta, tp, tp[:, -1:], weights.cumsum(axis=1)), prepend=0, axis=1) * _row_weights(truth)
    bins, at_least_one = _bins(np.take_along_axis(output, order, axis=1)), _never_empty(truth)
    if at_least_one:
        bins[:, 0] = len(CUTS)
    return LabelThresholds([float(CUTS[_peak(_above(bins, steps)[0, 1:] / len(truth))])], at_least_one)


def macro_thresholds(beta: float, by_support: bool, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """The best of a shared cut, the cuts that calibrated output implies, and swept cuts that are pulled to the shared.

    Each is found on one half of the rows and judged on the other.
    """
    labels = output.shape[1]
    weights = cell_weights(truth) * _row_weights(truth)
    bins = _bins(output) + (len(CUTS) + 1) * (np.arange(labels) + labels * (np.arange(len(truth)) % 2)[:, None])
    amounts = weights * (truth.y == 1), weights * output, weights
    halves = np.array([_above(bins, one, 2 * labels).reshape(2, labels, -1) for one in amounts]).swapaxes(0, 1)
    positives = (truth.y == 1).sum(axis=0)[:, None]
    importance = halves[:, 0, :, 0].sum(axis=0) if by_support else cell_weights(truth).max(axis=0)

    def curves(tp: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return f_beta(beta, tp[:, 1:], tp[:, :1], predicted[:, 1:])

    def candidates(tp: np.ndarray, expected: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
        scores = curves(tp, predicted)
        shared = _peak(ratio(importance, importance.sum()) @ scores)
        distance = (LOGITS - LOGITS[shared]) ** 2 / (positives + 1)
        # The best cut of calibrated probabilities is the best score over 1 + beta² (Lipton and others, 2014).
        implied = np.searchsorted(CUTS, curves(expected, predicted).max(axis=1) / (1 + beta**2)).clip(max=len(CUTS) - 1)
        return [np.full(labels, shared), implied, *((scores - one * distance).argmax(axis=1) for one in PENALTIES)]

    held_out = sum(
        np.array([importance @ curves(held[0], held[2])[np.arange(labels), cuts] for cuts in candidates(*fitted)])
        for fitted, held in (halves, halves[::-1])
    )
    cuts = CUTS[candidates(*halves.sum(axis=0))[int(np.argmax(held_out))]]
    return LabelThresholds(cuts.tolist() if np.ptp(cuts) else [float(cuts[0])], _must_have_label(truth))


def searched_label_threshold(gain: Score, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """For a metric known only as a function: a coarse grid, and then a fine one about its best point."""

    def score(rule: LabelThresholds) -> float:
        return np.nan_to_num(gain(truth, rule.apply(output)), nan=-np.inf)

    def best(logits: np.ndarray) -> LabelThresholds:
        return max((LabelThresholds([cut], required) for cut in inverse_link(logits, "logit").tolist()), key=score)

    required = _must_have_label(truth)
    coarse = best(np.array([0.0, -1, 1, -2, 2, -3, -4, -5])).cuts[0]
    rule = best(np.log(coarse / (1 - coarse)) + np.array([0, -0.2, 0.2, -0.4, 0.4, -0.6, 0.6]))
    return max(rule, replace(rule, at_least_one=True), key=score) if _never_empty(truth) else rule
