"""Weights from public scores and test predictions alone.

For some metrics, a blend's score follows from its members' scores and from how their predictions differ, with no
labels. For squared error that is the Netflix Prize's "quiz blending".
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kaggle_blend.store.artifacts import Artifacts

Scale = Literal["values", "logits", "ranks"]
# A loss of the weights, with its gradient.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

USUAL_GUESS = (0.5, 0.3, 0.2)
# Public scores are noisy, so this much of the weight goes to the usual guess whatever the fit says.
SHRINKAGE = 0.4
# With no formula, the best three get shares with which any two outvote the third, unless their error is this much
# over the best one's.
CAUTIOUS_SHARES, MAX_EXTRA_ERROR = (0.4, 0.3, 0.3), 0.1
MIN_PROBABILITY = 1e-7


@dataclass(frozen=True)
class Formula:
    """`objective` takes `(submissions, rows, columns)` predictions on the `scale`, and their scores."""

    scale: Scale
    objective: Callable[[np.ndarray, np.ndarray], Objective]


def formula_for(artifacts: Artifacts) -> Formula | None:
    """None where the metric has none, as for a mean of roots over targets or groups."""
    truth = artifacts.truth
    is_one_mean = truth.by is None and truth.units is None and truth.known is None and truth.target_weights is None
    if artifacts.has_custom_metric or not is_one_mean:
        return None
    formulas = {
        "mse": Formula("values", lambda values, scores: _squared_error(values, scores * values.shape[2])),
        "brier": Formula("values", lambda values, scores: _squared_error(values, scores * len(truth.task.targets))),
        "logloss": Formula("logits", lambda z, scores: _log_loss(z, scores, truth.task.prediction.has_class_columns)),
        "auc": Formula("ranks", lambda ranks, scores: _auc(ranks, scores - 0.5)),
        "gini": Formula("ranks", _auc),
    }
    if len(truth.task.targets) == 1:
        formulas |= dict.fromkeys(("rmse", "rmsle"), Formula("values", lambda v, scores: _squared_error(v, scores**2)))
        formulas["r2"] = Formula("values", lambda values, scores: _squared_error(values, (1 - scores) * truth.y.var()))
    return formulas.get(artifacts.metric.name)


def public_weights(formula: Formula | None, samples: Sequence[np.ndarray], scores: np.ndarray, sign: int) -> np.ndarray:
    """`samples` are on the formula's scale, for the same rows."""
    if formula is None:
        return _cautious(scores, sign)
    fitted = _minimize(formula.objective(np.array(samples, float), scores), int(np.argmax(sign * scores)), len(scores))
    return (1 - SHRINKAGE) * fitted + SHRINKAGE * _on_the_best(sign * scores, USUAL_GUESS)


def _on_the_best(signed: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    best, weights = np.argsort(-signed, kind="stable")[: len(shares)], np.zeros(len(signed))
    weights[best] = shares[: len(best)]
    return weights / weights.sum()


def _cautious(scores: np.ndarray, sign: int) -> np.ndarray:
    signed = sign * scores
    best = signed.max()
    # Scores that rise are nearly all perfect at 1.
    error = 1 - best if sign > 0 and best <= 1 else abs(best)
    return _on_the_best(signed, CAUTIOUS_SHARES[: np.count_nonzero(best - signed <= MAX_EXTRA_ERROR * error)])


def _gram(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    return flat @ flat.T / values.shape[1]


def _squared_error(values: np.ndarray, errors: np.ndarray) -> Objective:
    """`w·errors - w·diag(G) + w'Gw`. Weights that add up to 1 let the mean be taken out, which keeps the digits."""
    gram = _gram(values - values.mean(axis=0))
    linear = errors - np.diag(gram)
    return lambda w: (w @ linear + w @ gram @ w, linear + 2 * gram @ w)


def _log_loss(logits: np.ndarray, losses: np.ndarray, has_class_columns: bool) -> Objective:
    """`w·(losses - mean softplus(z)) + mean softplus(w·z)`, since the labels enter the loss only through `y·z`."""

    def softplus(z: np.ndarray) -> np.ndarray:
        if has_class_columns:
            return np.logaddexp.reduce(z, axis=-1, keepdims=True)
        return np.logaddexp(0, z)

    linear = losses - softplus(logits).mean(axis=(1, 2))

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        z = np.tensordot(w, logits, 1)
        totals = softplus(z)
        return w @ linear + totals.mean(), linear + np.tensordot(logits, np.exp(z - totals), 2) / totals.size

    return objective


def _auc(ranks: np.ndarray, leads: np.ndarray) -> Objective:
    """`-w·leads / sqrt(w'Gw)`, since AUC less a half is a multiple of the covariance of ranks with the labels."""
    gram = _gram(ranks - ranks.mean(axis=1, keepdims=True))

    def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
        spread = np.sqrt(max(w @ gram @ w, 1e-12))
        return -(w @ leads) / spread, (w @ leads) * (gram @ w) / spread**3 - leads / spread

    return objective


def _minimize(objective: Objective, start: int, count: int) -> np.ndarray:
    """On the simplex, from all weight on one submission."""
    from scipy.optimize import minimize

    first = np.eye(count)[start]
    value, gradient = objective(first)
    # SLSQP stops at once on a tiny objective, so it is scaled by the steepest way down.
    slope = gradient[start] - gradient.min()
    if not slope > 0:
        return first

    def scaled(w: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient_at_w = objective(w)
        return (loss - value) / slope, gradient_at_w / slope

    adds_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    options = {"ftol": 1e-10, "maxiter": 500}
    found = minimize(
        scaled, first, jac=True, method="SLSQP", bounds=[(0, 1)] * count, constraints=adds_to_one, options=options
    )
    weights = np.where(found.x > 1e-6, found.x, 0)
    if weights.any() and objective(weights / weights.sum())[0] <= value:
        return weights / weights.sum()
    return first
