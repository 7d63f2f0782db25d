"""Decision rules for predictions that are not calibrated.

A derived rule takes the output at its word. Where the training rows plainly contradict that, as they do for a
class-weighted model, the rule is derived from recalibrated output and then carried back to the original scale.
"""

import numpy as np

from kaggle_blend.postprocess.rules import Argmax, DecisionRule, Thresholds, expected_class
from kaggle_blend.postprocess.threshold_search import Decider, Score
from kaggle_blend.tasks.ground_truth import GroundTruth

# The score statistic from which output counts as miscalibrated. By chance it is reached about once in 20,000.
MIN_CHI_SQUARED = 20.0
MAX_LOGIT, BINS_PER_LOGIT = 14, 20
SCALING_STEPS = 10


def calibrated_rule(derive: Decider, gain: Score, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    if truth.weight is None:
        weight = np.ones(len(truth))
    else:
        weight = truth.weight * truth.weight.sum() / (truth.weight**2).sum()
    if truth.task.target.is_ordered:
        rule = _by_linear_fit(derive, truth, expected_class(output), weight)
    elif output.ndim == 1:
        rule = _by_platt_scaling(derive, truth, output, weight)
    else:
        rule = _by_class_scaling(derive, gain, truth, output, weight)
    return rule or derive(truth, output)


def _by_linear_fit(derive: Decider, truth: GroundTruth, values: np.ndarray, weight: np.ndarray) -> DecisionRule | None:
    mean, y_mean = truth.mean(values), truth.mean(truth.y)
    covariance = truth.mean((values - mean) * (truth.y - y_mean))
    if not covariance > 0:
        return None
    slope = covariance / truth.mean((values - mean) ** 2)
    fitted = y_mean + slope * (values - mean)
    if weight @ (fitted - values) ** 2 <= MIN_CHI_SQUARED * truth.mean((truth.y - fitted) ** 2):
        return None
    rule = derive(truth, fitted)
    if isinstance(rule, Thresholds):
        return Thresholds([mean + (cut - y_mean) / slope for cut in rule.cuts])
    return None


def _by_platt_scaling(
    derive: Decider, truth: GroundTruth, proba: np.ndarray, weight: np.ndarray
) -> DecisionRule | None:
    """Logistic regression on the logit (Platt, 1999), fitted to narrow bins of it."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    logits = logit(proba.clip(expit(-MAX_LOGIT), expit(MAX_LOGIT)))
    bins = np.rint((logits + MAX_LOGIT) * BINS_PER_LOGIT).astype(np.intp)
    totals = np.bincount(bins, weight)
    filled = totals > 0
    totals, positives = totals[filled], np.bincount(bins, weight * truth.y)[filled]
    x = np.array([np.bincount(bins, weight * logits)[filled] / totals, np.ones(len(totals))])

    def loss_and_gradient(coef: np.ndarray) -> tuple[float, np.ndarray]:
        scores = coef @ x
        return totals @ np.logaddexp(0, scores) - positives @ scores, x @ (totals * expit(scores) - positives)

    unchanged = np.array([1.0, 0.0])
    gradient, hessian = loss_and_gradient(unchanged)[1], x * (totals * expit(x[0]) * expit(-x[0])) @ x.T
    if len(totals) < 3 or gradient @ np.linalg.solve(hessian, gradient) <= MIN_CHI_SQUARED:
        return None
    slope, intercept = minimize(loss_and_gradient, unchanged, jac=True, method="L-BFGS-B").x
    rule = derive(truth, expit(slope * logits + intercept))
    if slope <= 0 or not isinstance(rule, Thresholds):
        return None
    return Thresholds([float(expit((logit(rule.cuts[0]) - intercept) / slope))])


def _by_class_scaling(
    derive: Decider, gain: Score, truth: GroundTruth, proba: np.ndarray, weight: np.ndarray
) -> DecisionRule | None:
    """A factor for each class, by iterative proportional fitting to the classes' totals."""
    actual, expected = np.bincount(truth.y, weight, proba.shape[1]), weight @ proba
    variance = weight @ (proba * (1 - proba))
    if np.all((actual - expected) ** 2 <= MIN_CHI_SQUARED * (variance + 1)) or not expected.all():
        return None
    factors, actual = np.ones(proba.shape[1]), np.maximum(actual, 1e-9)
    for _ in range(SCALING_STEPS):
        factors = actual / (weight / (proba @ factors) @ proba)
    sums = proba @ factors
    rule = derive(truth, proba * factors / sums[:, None])
    if not isinstance(rule, Argmax):
        return None
    scale = factors / truth.mean(sums) * np.array(rule.scale or 1.0)
    # With offsets, the rows' sums do not cancel and the rule is only approximate. So it must prove better.
    rules = derive(truth, proba), Argmax(scale.tolist(), rule.offset or [0.0] * len(scale))
    return max(rules, key=lambda one: gain(truth, one.apply(proba)))
