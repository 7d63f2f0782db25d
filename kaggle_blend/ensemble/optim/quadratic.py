"""Small quadratic models of a loss, and their minima."""

from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import warn

# Shares weight evenly between exact copies, and is too faint to move anything else.
TIE_BREAK = 1e-10
# How far above its minimum SLSQP may leave the model, as a share of its value.
MAX_DUALITY_GAP = 1e-7
MAX_NNLS_STEPS_PER_WEIGHT = 50


@dataclass(frozen=True)
class Quadratic:
    """`value + gradient @ d + d @ hessian @ d / 2`, where `d` is the step from `centre`."""

    centre: np.ndarray
    value: float
    gradient: np.ndarray
    hessian: np.ndarray

    def at(self, coefs: np.ndarray) -> np.ndarray:
        steps = coefs - self.centre
        return self.value + steps @ self.gradient + (steps @ self.hessian * steps).sum(axis=-1) / 2

    def gradient_at(self, coef: np.ndarray) -> np.ndarray:
        return self.gradient + self.hessian @ (coef - self.centre)

    def restricted(self, models: np.ndarray) -> "Quadratic":
        """The same function of weights that are zero outside `models`."""
        centre = np.zeros(len(self.centre))
        centre[models] = 1 / len(models)
        hessian = self.hessian[np.ix_(models, models)]
        return Quadratic(centre[models], float(self.at(centre)), self.gradient_at(centre)[models], hessian)


def warn_not_converged(solver: str) -> None:
    warn(
        f"{solver} did not converge, so the blend may fall short of the best one. Its score is still its own. "
        "Leave out models with extreme values or near-copies, or choose another method."
    )


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower factor, with the diagonal raised as little as rounding requires."""
    diagonal = np.abs(matrix.diagonal())
    diagonal = np.diag(np.where(diagonal > 0, diagonal, diagonal.max() or 1.0))
    for lift in 10.0 ** np.arange(-13, 0):
        try:
            return np.linalg.cholesky(matrix + lift * diagonal)
        except np.linalg.LinAlgError:
            continue
    return np.sqrt(diagonal)


def solve_lower(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`inv(lower) @ values`. Importing SciPy's triangular solver takes longer than it would save in a whole blend."""
    # Reversed, the matrix is upper triangular, which NumPy's elimination leaves as it is.
    return np.linalg.solve(lower[::-1, ::-1], values[::-1])[::-1]


def solve_definite(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`inv(matrix) @ values`, by Cholesky factorisation."""
    lower = cholesky(matrix)
    return np.linalg.solve(lower.T, solve_lower(lower, values))


def free_minimum(model: Quadratic) -> np.ndarray:
    """The unconstrained minimum: one Newton step."""
    return model.centre - solve_definite(model.hessian, model.gradient)


def constrained_minimum(model: Quadratic, constraints: np.ndarray) -> np.ndarray:
    """Minimise the model subject to `constraints @ coef >= 0`.

    The dual is a non-negative least squares problem (Lawson and Hanson, 1974, chapter 23), and is solved exactly.
    """
    free = free_minimum(model)
    if (constraints @ free >= 0).all():
        return free
    from scipy.optimize import nnls

    lower = cholesky(model.hessian)
    whitened = solve_lower(lower, constraints.T)
    whitened /= np.linalg.norm(whitened, axis=0)
    try:
        multipliers = nnls(whitened, -lower.T @ free, maxiter=MAX_NNLS_STEPS_PER_WEIGHT * len(constraints))[0]
    except RuntimeError:
        warn_not_converged("Non-negative least squares")
        return free
    return free + np.linalg.solve(lower.T, whitened @ multipliers)


def _on_simplex(model: Quadratic) -> tuple[np.ndarray, np.ndarray]:
    """`R` and `t` such that, among weights that add up to 1, the model rises with `|R w - t|`, which is near 1."""
    from scipy.linalg import solve_triangular

    centre, count = model.centre, len(model.centre)
    pull = model.hessian @ centre
    hessian = model.hessian - pull - pull[:, None] + centre @ pull
    scale = max(abs(model.value), 1e-9 * np.median(hessian.diagonal()), 1e-300)
    # A constant added to every entry changes nothing on the simplex, and makes the matrix definite.
    lower = cholesky(hessian / scale + 1 + TIE_BREAK * np.eye(count))
    linear = 1 - (model.gradient - model.gradient @ centre) / scale
    return lower.T, solve_triangular(lower, linear, lower=True, check_finite=False)


def _tidied(weights: np.ndarray) -> np.ndarray:
    weights = np.where(weights > 1e-10, weights, 0)
    return weights / weights.sum()


def simplex_minimum(model: Quadratic) -> np.ndarray:
    """Minimise the model over `w >= 0`, `sum(w) = 1`.

    By non-negative least squares, with the sum held at 1 by one heavy row (Lawson and Hanson, Solving Least
    Squares Problems, 1974, chapters 22 and 23). The active set method is exact, and so has no tolerance.
    """
    from scipy.optimize import nnls

    factor, target = _on_simplex(model)
    heavy = 1e4 * max(1, np.abs(target).max())
    rows = np.vstack([np.full(len(target), heavy), factor])
    try:
        weights = nnls(rows, np.append(heavy, target), maxiter=MAX_NNLS_STEPS_PER_WEIGHT * len(target))[0]
    except RuntimeError:
        warn_not_converged("Non-negative least squares")
        weights = model.centre
    return _tidied(weights)


def slsqp_minimum(model: Quadratic) -> np.ndarray:
    """The same minimum by SLSQP (Kraft, 1988), in variables that make the Hessian the identity, its first guess.

    An answer further than `MAX_DUALITY_GAP` from the minimum gives way to `simplex_minimum`.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    factor, target = _on_simplex(model)
    to_weights = solve_triangular(factor, np.eye(len(target)), check_finite=False)
    to_total = to_weights.sum(axis=0)
    found = minimize(
        lambda u: (u @ u / 2 - target @ u, u - target),
        factor @ model.centre,
        jac=True,
        method="SLSQP",
        constraints=[
            {"type": "eq", "fun": lambda u: to_total @ u - 1, "jac": lambda u: to_total},
            {"type": "ineq", "fun": lambda u: to_weights @ u, "jac": lambda u: to_weights},
        ],
        options={"ftol": 1e-12, "maxiter": 20},
    )
    weights = to_weights @ found.x
    if np.isfinite(weights).all() and weights.max() > 1e-3:
        # SLSQP can report success anywhere. At the minimum, no model slopes down more than the blend.
        weights = _tidied(weights)
        gradient = model.gradient_at(weights)
        if gradient @ weights - gradient.min() <= MAX_DUALITY_GAP * abs(model.at(weights)):
            return weights
    return simplex_minimum(model)
