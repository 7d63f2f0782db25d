"""A forecast of the target, and the remainder that a model which starts from it has to learn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.forecast.decomposition import Decomposition, decompose
from kaggle_blend.features.forecast.panel import Panel
from kaggle_blend.lazy import pd

# The forecast stays within so many times the target's range of it.
MAX_REACH = 2.0


@dataclass(frozen=True)
class Scale:
    """With a `shift`, effects multiply the target plus that much. With None, they add. No forecast is below `least`."""

    shift: float | None
    least: float = -np.inf

    @classmethod
    def of(cls, y: np.ndarray, is_logarithm: bool) -> Scale:
        if y.min() < 0:
            return cls(None)
        if is_logarithm or not y.any():
            return cls(None, 0.0)
        small = float(np.quantile(y[y > 0], 0.01))
        if y.min() > small / 10:
            return cls(0.0, 0.0)
        return cls(small, 0.0)

    def additive(self, y: np.ndarray) -> np.ndarray:
        if self.shift is None:
            return y
        return np.log(y + self.shift)

    def plain(self, values: np.ndarray) -> np.ndarray:
        if self.shift is not None:
            values = np.exp(values) - self.shift
        return values.clip(self.least)

    def remainder(self, y: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        if self.shift is None:
            return y - forecast
        return (y + self.shift) / (forecast + self.shift)

    def restored(self, remainder: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        if self.shift is None:
            return (forecast + remainder).clip(self.least)
        return (remainder * (forecast + self.shift) - self.shift).clip(self.least)


@dataclass(frozen=True)
class Baseline:
    """`low` and `high` bound the decomposition's values."""

    decomposition: Decomposition
    scale: Scale
    low: float
    high: float

    @classmethod
    def fit(cls, frame: pd.DataFrame, y: np.ndarray, panel: Panel, scale: Scale) -> Baseline:
        values = scale.additive(y)
        reach = MAX_REACH * np.ptp(values)
        return cls(decompose(frame, values, panel), scale, float(values.min() - reach), float(values.max() + reach))

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self.scale.plain(self.decomposition.predict(frame).clip(self.low, self.high))
