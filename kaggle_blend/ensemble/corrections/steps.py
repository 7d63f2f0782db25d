"""How far to follow each correction, by the loss on rows that its learners did not see.

Corrections are `(kinds, columns, rows)`. Near its least, the loss of steps `s` is `s'Gs / 2 - b's`. The signal `b`
is the same for one learner as for the mean of several, but the mean has less noise, and so a smaller `G`.

Out-of-fold predictions bias `b`. A fold's targets went into the predictions that a learner trains on, and the
learner's targets into the fold's predictions, and each of the two lowers `b`. Test rows have only the second, and
rows of a learner's own fold have neither. So the signal on test rows is halfway between that on another fold
and that on the learner's own.
"""

from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.ensemble.corrections.learner import Residuals
from kaggle_blend.tasks.links import inverse_link

# A learner is already regularised, so it is never followed beyond its own fit.
MAX_STEP = 1.0
MIN_STEP = 0.02
# A signal within so many standard errors of zero is taken for noise.
STANDARD_ERRORS = 2.5
RANDOM_FOLD_BINS, RANDOM_FOLD_LEVEL = 64, 1e-4


@dataclass(frozen=True)
class StepLoss:
    """`G`, `b` and the standard error of `b`, and the correction at which the loss was expanded."""

    gram: np.ndarray
    signal: np.ndarray
    error: np.ndarray
    expansion_point: np.ndarray

    def best_steps(self) -> np.ndarray:
        from scipy.optimize import lsq_linear

        size = self.gram.trace()
        if not size > 0:
            return np.zeros(len(self.gram))
        factor = np.linalg.cholesky(self.gram / size + 1e-9 * np.eye(len(self.gram)))
        wanted = np.linalg.solve(factor, _shrunk(self.signal, self.error) / size)
        steps = lsq_linear(factor.T, wanted, (0, MAX_STEP), "bvls").x.round(2)
        return np.where(steps < MIN_STEP, 0, steps)


def held_out_loss(residuals: Residuals, held: np.ndarray) -> StepLoss:
    """Of single learners. It is expanded at its least, since a strong correction goes beyond where it is quadratic."""
    from scipy.optimize import minimize

    size = len(residuals.weight) * residuals.curvature * residuals.unit**2

    def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = residuals.value_and_gradient(np.tensordot(steps, held, 1))
        return value / size, np.tensordot(held, gradient) / size

    bounds, options = [(0, MAX_STEP)] * len(held), {"ftol": 1e-12, "gtol": 1e-8, "maxiter": 30}
    steps = minimize(loss, np.zeros(len(held)), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    point = np.tensordot(steps, held, 1)
    gram = _gram(residuals, held, point)
    return StepLoss(gram, gram @ steps - size * loss(steps)[1], _slopes(residuals, held)[1], point)


def loss_of_mean(residuals: Residuals, held: np.ndarray, mean: np.ndarray, rows: np.ndarray) -> StepLoss:
    """`mean` is the learners' mean on some of the rows. Most of them saw those rows, which errs toward short steps."""
    loss = held_out_loss(residuals, held)
    gram = _gram(residuals.take(rows), mean, loss.expansion_point[:, rows]) * held.shape[2] / len(rows)
    return replace(loss, gram=gram)


def loss_on_test_rows(
    residuals: Residuals, by_fold: np.ndarray, by_row: np.ndarray, folds: int, learners: int
) -> StepLoss:
    """Of the mean of `learners`, from held-out folds and held-out random rows.

    Those rows share their fold with one training row in `folds`, so the signal is carried on to one in two. Each
    row has two corrections that did not see it, and their difference measures the noise that a mean removes.
    """
    from scipy.linalg import eigh

    loss = held_out_loss(residuals, by_row)
    rise, error = _slopes(residuals, by_row - by_fold)
    further = (folds / 2 - 1) * _shrunk(rise, error).clip(0)
    single = (loss.gram + _gram(residuals, by_fold, loss.expansion_point)) / 2
    if not single.trace() > 0:
        return loss
    noise = _gram(residuals, by_row - by_fold, loss.expansion_point) / 2
    # No direction can be more than all noise.
    shares, directions = eigh(noise, single + 1e-9 * single.trace() * np.eye(len(single)))
    back = np.linalg.inv(directions)
    gram = back.T @ np.diag(1 - shares.clip(0, 1) * (1 - 1 / learners)) @ back
    # What is carried on has already passed its own test, so the error stays that of the random rows.
    return replace(loss, gram=gram, signal=loss.signal + further)


def _shrunk(signal: np.ndarray, error: np.ndarray) -> np.ndarray:
    """A weak positive signal becomes zero, and a strong one is almost kept (the garrote; Breiman, 1995)."""
    limit = STANDARD_ERRORS * error
    return np.where(signal > limit, signal - limit**2 / np.where(signal > limit, signal, 1), np.minimum(signal, 0))


def _slopes(residuals: Residuals, corrections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How fast the loss falls along each correction, and the standard error of that."""
    by_row = -np.einsum("kcr,cr->kr", corrections, residuals.value_and_gradient(0)[1])
    return by_row.sum(axis=1), by_row.std(axis=1) * by_row.shape[1] ** 0.5


def _gram(residuals: Residuals, corrections: np.ndarray, point: np.ndarray) -> np.ndarray:
    if len(point) == 1:
        return np.tensordot(corrections * residuals.hessian(point), corrections, ((1, 2), (1, 2)))
    proba = inverse_link(residuals.scores + point, "log")
    apart = corrections - (corrections * proba).sum(axis=1, keepdims=True)
    return np.tensordot(apart * (proba * residuals.weight), apart, ((1, 2), (1, 2)))


def folds_are_random(folds: np.ndarray, features: np.ndarray, scores: np.ndarray) -> bool:
    """Whether rows were dealt to folds one by one, as far as tests can tell.

    Under groups or time, a learner could recognise a held-out row's relatives, which test rows do not have. Then
    some column's distribution differs between the folds, or rows with neighbouring scores tend to share one.
    """
    from scipy.special import chdtrc, ndtr

    folds = np.unique(folds, return_inverse=True)[1]
    shares, rng = np.bincount(folds) / len(folds), np.random.default_rng(0)
    ordered, alike = folds[np.lexsort([rng.random(len(folds)), scores])], shares @ shares
    p_values = [ndtr((alike - np.mean(ordered[1:] == ordered[:-1])) / np.sqrt(alike * (1 - alike) / len(folds)))]
    for column in features.T:
        edges = np.unique(np.sort(column)[:: max(1, len(column) // RANDOM_FOLD_BINS)])
        cells = np.searchsorted(edges, column, "right") * len(shares) + folds
        counts = np.bincount(cells, minlength=(len(edges) + 1) * len(shares)).reshape(-1, len(shares))
        counts = counts[counts.sum(axis=1) * shares.min() >= 5]
        if len(counts) > 1:
            expected = counts.sum(axis=1, keepdims=True) * shares
            p_values.append(chdtrc((len(counts) - 1) * (len(shares) - 1), ((counts - expected) ** 2 / expected).sum()))
    return bool(min(p_values) > RANDOM_FOLD_LEVEL)
