"""What is being predicted: a target, and the type of prediction that the metric takes for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import Target


@dataclass(frozen=True)
class Task:
    prediction: PredictionType

    @property
    def target(self) -> Target:
        return self.prediction.target

    @property
    def targets(self) -> tuple[str, ...]:
        """A name for each thing that is predicted. Train's own columns are `target.columns`."""
        return self.target.names

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.target.classes

    @property
    def width(self) -> int:
        """Columns in one model's predictions. `prediction.widths` has any other number that will do."""
        return self.prediction.width

    def labels(self, codes: np.ndarray) -> np.ndarray:
        return self.target.labels(codes)

    def __str__(self) -> str:
        return str(self.target)
