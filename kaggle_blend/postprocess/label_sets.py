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
# What chance does to a difference in micro F, times the root of the positives.
MICRO_NOISE = 0.1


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
    if truth.weight is None:
        return np.ones((len(truth), 1))
    return truth.weight[:, None]


def _never_empty(truth: GroundTruth) -> bool:
    return truth.known is None and bool((truth.y == 1).any(axis=1).all())


def _must_have_label(truth: GroundTruth) -> bool:
    """A cell that always lists something in train is never left empty."""
    return isinstance(truth.task.target, LabelSets) and _never_empty(truth)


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


def _halves(truth: GroundTruth, bins: np.ndarray, *amounts: np.ndarray) -> np.ndarray:
    """`(2, amounts, labels, 1 + cuts)`: the weighted amounts above each cut, in the even and in the odd rows."""
    labels, weights = bins.shape[1], cell_weights(truth) * _row_weights(truth)
    bins = bins + (len(CUTS) + 1) * (np.arange(labels) + labels * (np.arange(len(truth)) % 2)[:, None])
    return np.stack([_above(bins, weights * one, 2 * labels).reshape(2, labels, -1) for one in amounts], axis=1)


def _pulled(truth: GroundTruth, scores: np.ndarray, shared: int) -> list[np.ndarray]:
    """Each label's best cut, pulled toward the shared one, and the more so the rarer the label is."""
    distance = (LOGITS - LOGITS[shared]) ** 2 / ((truth.y == 1).sum(axis=0)[:, None] + 1)
    return [(scores - penalty * distance).argmax(axis=1) for penalty in PENALTIES]


def _rule(cuts: np.ndarray, at_least_one: bool) -> LabelThresholds:
    return LabelThresholds(CUTS[cuts if np.ptp(cuts) else cuts[:1]].tolist(), at_least_one)


def micro_thresholds(beta: float, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """One cut is best for calibrated labels. Each gets its own only if that wins clearly on both unseen halves."""
    labels, bins = np.arange(output.shape[1]), _bins(output)

    def score(counts: np.ndarray, cuts: np.ndarray) -> float:
        tp, predicted = counts[:, labels, cuts + 1].sum(axis=1)
        return float(f_beta(beta, tp, counts[0, :, 0].sum(), predicted))

    def candidates(counts: np.ndarray) -> list[np.ndarray]:
        tp, predicted = counts
        curve = f_beta(beta, tp[:, 1:].sum(axis=0), tp[:, 0].sum(), predicted[:, 1:].sum(axis=0))
        # Near its optimum a ratio is a sum over the labels (Dinkelbach, 1967).
        gains = ratio(tp[:, 1:] - curve.max() / (1 + beta**2) * predicted[:, 1:], tp[:, :1])
        return [np.full(len(labels), _peak(curve)), *_pulled(truth, gains, _peak(curve))]

    found, noise = [], MICRO_NOISE / np.sqrt(np.count_nonzero(truth.y == 1) + 1)
    for at_least_one in (True,) if _must_have_label(truth) else (False, True) if _never_empty(truth) else (False,):
        if at_least_one:
            bins[np.arange(len(truth)), output.argmax(axis=1)] = len(CUTS)
        halves = _halves(truth, bins, truth.y == 1, np.ones(1))
        held_out = np.array([[score(held, one) for one in candidates(seen)] for seen, held in (halves, halves[::-1])])
        wins = (held_out - held_out[:, :1]).min(axis=0)
        cuts = candidates(halves.sum(axis=0))[int(wins.argmax()) if wins.max() > noise else 0]
        found.append((score(halves.sum(axis=0), cuts), _rule(cuts, at_least_one)))
    return max(found, key=lambda pair: pair[0])[1]


def macro_thresholds(beta: float, by_support: bool, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """The best of a shared cut, the cuts that calibrated output implies, and swept cuts.

    Each is found on one half of the rows and judged on the other.
    """
    labels, halves = np.arange(output.shape[1]), _halves(truth, _bins(output), truth.y == 1, output, np.ones(1))
    if by_support:
        importance = halves[:, 0, :, 0].sum(axis=0)
    else:
        importance = cell_weights(truth).max(axis=0)

    def curves(tp: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return f_beta(beta, tp[:, 1:], tp[:, :1], predicted[:, 1:])

    def candidates(tp: np.ndarray, expected: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
        scores = curves(tp, predicted)
        shared = _peak(ratio(importance, importance.sum()) @ scores)
        # The best cut of calibrated probabilities is the best score over 1 + beta² (Lipton and others, 2014).
        implied = np.searchsorted(CUTS[:-1], curves(expected, predicted).max(axis=1) / (1 + beta**2))
        return [np.full(len(labels), shared), implied, *_pulled(truth, scores, shared)]

    held_out = sum(
        curves(held[0], held[2])[labels, np.array(candidates(*seen))] @ importance
        for seen, held in (halves, halves[::-1])
    )
    return _rule(candidates(*halves.sum(axis=0))[int(np.argmax(held_out))], _must_have_label(truth))


def searched_label_threshold(gain: Score, truth: GroundTruth, output: np.ndarray) -> LabelThresholds:
    """For a metric known only as a function: a coarse grid, and then a fine one about its best point."""

    def score(rule: LabelThresholds) -> float:
        return np.nan_to_num(gain(truth, rule.apply(output)), nan=-np.inf)

    def best(logits: np.ndarray) -> LabelThresholds:
        return max((LabelThresholds([cut], required) for cut in inverse_link(logits, "logit").tolist()), key=score)

    required = _must_have_label(truth)
    coarse = best(np.array([0.0, -1, 1, -2, 2, -3, -4, -5])).cuts[0]
    rule = best(np.log(coarse / (1 - coarse)) + np.array([0, -0.2, 0.2, -0.4, 0.4, -0.6, 0.6]))
    if _never_empty(truth):
        return max(rule, replace(rule, at_least_one=True), key=score)
    return rule
