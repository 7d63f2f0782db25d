"""What a built-in model is configured for."""

from dataclasses import dataclass

from kaggle_blend.metrics.losses import AbsoluteError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.models.boosting.library import Loss
from kaggle_blend.tasks.task import Task

# From this many fits in a fold, each is made cheaper.
MANY_FITS = 16
# Past this many targets with no empty cell, the built-in models fit their principal components.
MAX_SEPARATE_TARGETS, TARGET_COMPONENTS = 300, 64


@dataclass(frozen=True)
class ModelContext:
    """A family that can is to take `speed` times less time than it usually does."""

    task: Task
    metric: Scorer
    rows: int
    in_time_order: bool = False
    speed: float = 1.0

    @property
    def classify(self) -> bool:
        """Kappa is served better by a regression on the class."""
        return bool(self.task.classes) and not self.task.target.is_ordered

    @property
    def classes(self) -> int:
        """Of one fit, or 0 for values."""
        if self.classify:
            return max(2, self.outputs)
        return 0

    @property
    def loss(self) -> Loss:
        """What a booster fits values by."""
        loss = self.metric.loss
        if not isinstance(loss, AbsoluteError):
            return "squared"
        if loss.relative and not loss.symmetric:
            return "relative"
        return "absolute"

    @property
    def outputs(self) -> int:
        """Of one fit."""
        if self.classify and self.task.prediction.has_class_columns:
            return len(self.task.classes)
        return 1

    @property
    def fits(self) -> int:
        """In one fold. A spread needs errors from two more fits' worth of rows."""
        return sum(3 if output.spread_of else 1 for output in self.task.prediction.outputs)
