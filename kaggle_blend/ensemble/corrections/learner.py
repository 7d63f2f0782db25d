"""What a learner is fitted to, and what a fitted one does."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kaggle_blend.ensemble.corrections.inputs import Inputs
from kaggle_blend.metrics.row_losses import RowLoss

Rows = slice | np.ndarray


class Learner(Protocol):
    def predict(self, inputs: Inputs, rows: Rows = slice(None)) -> np.ndarray:
        """`(columns, rows)` to add to the scores."""


def size_of(scores: np.ndarray, relative: bool) -> np.ndarray | float:
    """What a correction is multiplied by."""
    if relative:
        return np.abs(scores)
    return 1.0


@dataclass(frozen=True)
class Residuals:
    """The weighted loss of some rows as a function of what is added to their `(columns, rows)` scores.

    Row i is the problem's row `places[i]`. The weights have a mean of 1. A `relative` correction is a share of
    its score, as suits a relative error.
    """

    loss: RowLoss
    scores: np.ndarray
    places: np.ndarray
    weight: np.ndarray
    relative: bool = False

    def take(self, rows: Rows) -> "Residuals":
        return Residuals(self.loss, self.scores[:, rows], self.places[rows], self.weight[rows], self.relative)

    def corrected(self, correction: np.ndarray | float, rows: Rows = slice(None)) -> np.ndarray:
        scores = self.scores[:, rows]
        return scores + correction * size_of(scores, self.relative)

    def value_and_gradient(self, correction: np.ndarray | float, rows: Rows = slice(None)) -> tuple[float, np.ndarray]:
        value, gradient = self.loss.value_and_gradient(self.corrected(correction, rows)[:, None], self.places[rows])
        return float(value[0] @ self.weight[rows]), gradient[:, 0] * self.weight[rows] * size_of(
            self.scores[:, rows], self.relative
        )

    def hessian(self, correction: np.ndarray | float) -> np.ndarray:
        """Each cell's own second derivative."""
        hessian = self.loss.hessian(self.corrected(correction)[:, None], self.places)[:, 0]
        if len(hessian) > 1:
            hessian = hessian * (1 - hessian)
        return hessian * self.weight * size_of(self.scores, self.relative) ** 2

    @cached_property
    def curvature(self) -> float:
        return float(self.hessian(0).mean()) or 1.0

    @cached_property
    def unit(self) -> float:
        """The size of a Newton step. Learners work in it, so that their settings hold at any scale."""
        return float(np.sqrt(np.mean(self.value_and_gradient(0)[1] ** 2))) / self.curvature or 1.0
