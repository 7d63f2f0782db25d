"""The scale on which values are blended."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kaggle_blend.tasks.task import Task

SpaceName = Literal["plain", "log1p", "class scale"]


@dataclass(frozen=True)
class Space:
    """`log1p` for RMSLE; the class scale (0, 1, 2...) where an ordinal target is predicted as a value."""

    name: SpaceName
    task: Task

    @property
    def width(self) -> int:
        return 1 if self.name == "class scale" else self.task.width

    @property
    def holds_probabilities(self) -> bool:
        return self.task.holds_probabilities(self.width)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """From a model's `(n, columns)` predictions."""
        if self.name == "log1p":
            return np.log1p(np.maximum(values, 0))
        if self.name == "plain":
            return values
        codes = np.arange(len(self.task.classes), dtype=float)
        if values.shape[1] > 1:
            return values @ codes[:, None]
        return _extrapolated(values, np.array(self.task.classes, float), codes)

    def decode(self, output: np.ndarray) -> np.ndarray:
        """To what decision rules take, which for an ordinal target is still the class scale."""
        return np.expm1(output) if self.name == "log1p" else output

    def in_target_units(self, decoded: np.ndarray) -> np.ndarray:
        if self.name != "class scale":
            return decoded
        labels = np.array(self.task.classes, float)
        return _extrapolated(decoded, np.arange(len(labels), dtype=float), labels)


def _extrapolated(values: np.ndarray, known: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    slope = (mapped[-1] - mapped[0]) / (known[-1] - known[0])
    return np.interp(values, known, mapped) + slope * (values - values.clip(known[0], known[-1]))
