"""Scores of several labels at once. A prediction is `(n, labels)`, and an empty cell counts for nothing."""

import numpy as np

from kaggle_blend.metrics.aggregation import mean_of_scored
from kaggle_blend.metrics.groups import running_total, tie_bounds
from kaggle_blend.postprocess.confusion import cell_weights, f_beta, ratio
from kaggle_blend.tasks.ground_truth import GroundTruth


def _cells(truth: GroundTruth, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flags for the true positives, the true labels and the predicted ones."""
    actual, predicted = truth.y == 1, chosen == 1 if truth.known is None else (chosen == 1) & truth.known
    return actual & predicted, actual, predicted


def _sums(flags: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Along the last axis."""
    if weights is None:
        return flags.sum(axis=-1)
    return flags @ weights


def f_micro(beta: float, truth: GroundTruth, chosen: np.ndarray) -> float:
    tp, actual, predicted = (_sums(_sums(one.T, truth.weight), truth.target_weights) for one in _cells(truth, chosen))
    return float(f_beta(beta, tp, actual, predicted))


def f_samples(beta: float, truth: GroundTruth, chosen: np.ndarray) -> float:
    """As in scikit-learn, a row with no label scores 0 whatever is predicted."""
    return truth.mean(f_beta(beta, *(_sums(one, truth.target_weights) for one in _cells(truth, chosen))))


def f_over_labels(beta: float, by_support: bool, truth: GroundTruth, chosen: np.ndarray) -> float:
    tp, actual, predicted = (_sums(one.T, truth.weight) for one in _cells(truth, chosen))
    weights = (actual if by_support else actual + predicted > 0) * cell_weights(truth).max(axis=0)
    return mean_of_scored(f_beta(beta, tp, actual, predicted), weights)


def label_ranking_precision(per_label: bool, truth: GroundTruth, scores: np.ndarray) -> float:
    """For each true label, the share of true ones among those scored at least as high.

    The mean is over all true labels if `per_label` (lwlrap), and otherwise first within each row (LRAP).
    """
    if scores.ndim > truth.y.ndim:
        return truth.mean(1 / (scores >= scores[np.arange(len(truth)), truth.y][:, None]).sum(axis=1))
    scores = np.where(cell_weights(truth) > 0, -scores, np.inf)
    order = np.argsort(scores, axis=1)
    stop, actual = tie_bounds(np.take_along_axis(scores, order, axis=1))[1], np.take_along_axis(truth.y == 1, order, 1)
    precision = np.take_along_axis(running_total(actual), stop, axis=1) / stop
    if truth.target_weights is None:
        weights = actual
    else:
        weights = actual * truth.target_weights[order]
    sums, totals = (precision * weights).sum(axis=1), weights.sum(axis=1)
    if per_label:
        if truth.mean(totals):
            return truth.mean(sums) / truth.mean(totals)
        return np.nan
    # As in scikit-learn, a row with no label cannot be ranked wrongly.
    return truth.mean(np.where(totals > 0, ratio(sums, totals), 1))
