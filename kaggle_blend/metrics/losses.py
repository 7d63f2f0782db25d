"""The smooth losses that stand in for metrics when weights and models are fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kaggle_blend.metrics import probability, regression
from kaggle_blend.metrics.row_losses import Absolute, RowLoss, Squared
from kaggle_blend.tasks.ground_truth import GroundTruth

# Gives a few rows' positions, and the models' `(models, rows)` errors there.
ErrorSample = Callable[[], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """`weighting` gives each row of one plain target a factor on its weight, such as one over its class's share."""

    weighting: Callable[[GroundTruth], np.ndarray] | None = None

    @abstractmethod
    def score(self, truth: GroundTruth, output: np.ndarray) -> float:
        """The mean loss, without `weighting`."""

    def of_values(self, y: np.ndarray, sample: ErrorSample, consensus: Callable[[], np.ndarray]) -> RowLoss:
        """The gradient and Hessian for predicted values. Probabilities have those of their link.

        `consensus` gives the models' median on every row.
        """
        return Squared(y)

    @property
    def lightgbm(self) -> dict[str, str | float]:
        """LightGBM's objective for predicted values."""
        return {"objective": "l2"}


class SquaredError(Loss):
    def score(self, truth: GroundTruth, output: np.ndarray) -> float:
        return (probability.brier if truth.task.prediction.holds_probabilities else regression.mse)(truth, output)


class LogLoss(Loss):
    def score(self, truth: GroundTruth, output: np.ndarray) -> float:
        return probability.log_loss(truth, output)


@dataclass(frozen=True, kw_only=True)
class AbsoluteError(Loss):
    """Twice the pinball loss of `quantile`. If `relative`, each error is divided by its target's size.

    If also `symmetric`, a blend's errors get the slope that SMAPE has at the models' median. Dividing by the target
    alone would pull it far too low.
    """

    quantile: float = 0.5
    relative: bool = False
    symmetric: bool = False

    def score(self, truth: GroundTruth, output: np.ndarray) -> float:
        errors = (output - truth.y) / (np.maximum(np.abs(truth.y), regression.EPSILON) if self.relative else 1)
        return truth.mean(np.abs(errors) + (1 - 2 * self.quantile) * errors)

    def of_values(self, y: np.ndarray, sample: ErrorSample, consensus: Callable[[], np.ndarray]) -> RowLoss:
        rows, errors = sample()
        sizes, scale = np.abs(errors), np.broadcast_to(np.ones(1, y.dtype), len(y))
        if self.relative:
            # Where the target is zero, a relative error is infinite or constant, and so no guide.
            smallest = max(float(np.median(sizes)) / 10, regression.EPSILON)
            scale = 1 / np.maximum(np.abs(y), smallest if not y.all() else regression.EPSILON)
        if self.symmetric:
            size = np.abs(y)
            scale = scale * (2 * size / np.maximum(size + np.abs(consensus()), regression.EPSILON)) ** 2
            scale = scale.astype(y.dtype)
        if scale[rows].any():
            sizes = (np.median(sizes, axis=0) * scale[rows])[scale[rows] > 0]
        else:
            sizes = np.zeros(1)
        typical = max(np.median(sizes), sizes.mean() / 10) or 1e-6 * float(np.abs(y * scale).mean()) or 1.0
        # More rows can afford a sharper corner.
        return Absolute(y, scale, float(typical * np.clip(3.5 * len(y) ** (-1 / 3), 0.03, 0.2)), 1 - 2 * self.quantile)

    @property
    def lightgbm(self) -> dict[str, str | float]:
        if self.quantile == 0.5:
            return {"objective": "l1"}
        return {"objective": "quantile", "alpha": self.quantile}
