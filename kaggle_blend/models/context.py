"""What a built-in model is configured for."""

from dataclasses import dataclass

from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.task import Task


@dataclass(frozen=True)
class ModelContext:
    task: Task
    metric: Scorer
    rows: int
    in_time_order: bool = False

    @property
    def classify(self) -> bool:
        """Kappa is served better by a regression on the class."""
        return bool(self.task.classes) and not self.task.target.is_ordered

    @property
    def outputs(self) -> int:
        return (
            len(self.task.classes) if self.task.prediction.has_class_columns and not self.task.target.is_ordered else 1
        )
