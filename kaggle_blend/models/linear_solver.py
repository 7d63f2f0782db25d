"""Ridge and logistic regression by L-BFGS, which can start from an earlier solution and stop at a deadline.

They minimise `sum of weight * loss + alpha / 2 * sum of squared coefficients`, where the loss is half the squared error
or the log loss. Beside sparse columns, such as a category's levels, the dense ones are few and well measured, and so
get a smaller penalty.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from kaggle_blend.deadline import Deadline
from kaggle_blend.models.learner import Matrix

DENSE_PENALTY = 0.1
# A column of a sparse matrix counts as dense if this share of it is filled.
DENSE_SHARE = 0.3
MAX_STEPS = 300


@dataclass(frozen=True)
class LinearWeights:
    """`coefficients` is `(columns, outputs)`. `classes` is 0 for values, and two classes have one output."""

    coefficients: np.ndarray
    intercepts: np.ndarray
    classes: int

    def predict(self, x: Matrix) -> np.ndarray:
        scores = x @ self.coefficients + self.intercepts
        if not self.classes:
            return scores[:, 0]
        if self.classes <= 2:
            return special.expit(np.hstack([-scores, scores]))
        return special.softmax(scores, axis=1)


class LinearProblem:
    """`y` is values, or codes below `classes`."""

    def __init__(self, x: Matrix, y: np.ndarray, weight: np.ndarray, classes: int) -> None:
        self.classes = classes
        self.weight = weight[:, None]
        if classes > 2:
            self.goal = np.eye(classes)[y]
        else:
            self.goal = y[:, None].astype(float)
        self.penalties = np.ones(x.shape[1])
        self.is_dense = np.ones(x.shape[1], bool)
        self.sparse = None
        if sparse.issparse(x):
            x = sparse.csc_matrix(x)
            self.is_dense = np.diff(x.indptr) > DENSE_SHARE * x.shape[0]
            self.penalties[self.is_dense] = DENSE_PENALTY
            self.sparse = x[:, ~self.is_dense].astype(float).tocsr()
            x = x[:, self.is_dense].toarray()
        # Centred, or the intercept would be tied to every coefficient.
        self.means = weight @ x / weight.sum()
        self.dense = (x - self.means).astype(np.float32)
        self.gram = (self.dense.T @ (self.dense * self.weight.astype(np.float32))).astype(float)

    def solve(self, alpha: float, start: LinearWeights | None, tolerance: float, deadline: Deadline) -> LinearWeights:
        """It stops when a step lowers the objective by less than the share `tolerance`."""
        basis, scales = self._preconditioner(alpha)
        count, outputs = len(basis), self.goal.shape[1]
        is_dense, total = self.is_dense, self.weight.sum()

        def unpacked(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = flat.reshape(-1, outputs)
            coefficients = np.empty((len(is_dense), outputs))
            coefficients[is_dense] = basis @ values[:count]
            coefficients[~is_dense] = scales * values[count:-1]
            return coefficients, values[-1] / np.sqrt(self._curvature * total)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coefficients, intercepts = unpacked(flat)
            scores = self.dense @ coefficients[is_dense].astype(np.float32) + intercepts
            if self.sparse is not None:
                scores += self.sparse @ coefficients[~is_dense]
            loss, slopes = self._loss(scores)
            gradient = alpha * self.penalties[:, None] * coefficients
            loss += float((gradient * coefficients).sum()) / 2
            gradient[is_dense] += self.dense.T @ slopes.astype(np.float32)
            if self.sparse is not None:
                gradient[~is_dense] += self.sparse.T @ slopes
            of_intercepts = slopes.sum(axis=0) / np.sqrt(self._curvature * total)
            return loss, np.vstack([basis.T @ gradient[is_dense], scales * gradient[~is_dense], of_intercepts]).ravel()

        def stop_in_time(_: np.ndarray) -> None:
            if deadline.must_stop():
                raise StopIteration

        first = np.zeros((len(is_dense) + 1, outputs))
        if start is not None:
            first[:count] = np.linalg.solve(basis, start.coefficients[is_dense])
            first[count:-1] = start.coefficients[~is_dense] / scales
            first[-1] = (start.intercepts + self.means @ start.coefficients[is_dense]) * np.sqrt(
                self._curvature * total
            )
        options = {"maxiter": MAX_STEPS, "ftol": tolerance}
        found = optimize.minimize(
            objective, first.ravel(), jac=True, method="L-BFGS-B", callback=stop_in_time, options=options
        )
        coefficients, intercepts = unpacked(found.x)
        return LinearWeights(coefficients, intercepts - self.means @ coefficients[is_dense], self.classes)

    @property
    def _curvature(self) -> float:
        """Of the loss, on a typical row."""
        if self.classes:
            return 0.2 / self.classes
        return 1.0

    def _preconditioner(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Coordinates in which the objective curves alike: a basis for the dense columns, and the others' scales."""
        hessian = self._curvature * self.gram + np.diag(alpha * self.penalties[self.is_dense])
        values, vectors = np.linalg.eigh(hessian)
        basis = vectors / np.sqrt(np.maximum(values, 1e-7 * values.max(initial=1)))
        if self.sparse is None:
            return basis, np.zeros((0, 1))
        return basis, 1 / np.sqrt(self._curvature * (self.sparse.power(2).T @ self.weight) + alpha + 1e-9)

    def _loss(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted total, and its slope for each score."""
        if not self.classes:
            errors = scores - self.goal
            return float((self.weight * errors**2).sum()) / 2, self.weight * errors
        if self.classes <= 2:
            losses = np.logaddexp(0, scores) - self.goal * scores
            return float((self.weight * losses).sum()), self.weight * (special.expit(scores) - self.goal)
        logs = special.log_softmax(scores, axis=1)
        return -float((self.weight * self.goal * logs).sum()), self.weight * (np.exp(logs) - self.goal)
