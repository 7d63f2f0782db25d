"""What every blending method is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from kaggle_blend.blending.combiners import Average, Combiner
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.truth import Truth

# Where negative weights push a probability out of range, it stops this far from certainty.
OVERSHOOT_FLOOR = 1e-5


class Method(ABC):
    """Fits one combiner for each training set. It gets them together so that they can share passes."""

    needs_smooth_loss: ClassVar[bool] = False
    # Under squared error such a fit needs the errors' products, which check the input without a pass of its own.
    fits_average: ClassVar[bool] = False
    takes_any_scale: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def learns_rows(self) -> bool:
        """Meta-learners take features, run their own threads, and may memorise their training rows."""
        return False

    @property
    def looks_at_folds(self) -> bool:
        """Whether it cross-validates within its training rows."""
        return True

    @abstractmethod
    def fit(self, problem: Problem, trainings: Sequence[Training]) -> Sequence[Combiner]: ...

    def fit_targets(self, problems: Sequence[Problem], trainings: Sequence[Training]) -> Iterator[list[Combiner]]:
        return (list(self.fit(problem, trainings)) for problem in problems)

    def require_learner(self) -> None:
        if not self.learns_rows:
            raise BlendError(f"Method {self.name!r} cannot use features. Choose lightgbm or a scikit-learn estimator.")

    def check(self, metric: Objective, truth: Truth) -> None:
        """Refuse a pairing that makes no sense, before any predictions are read."""
        if self.needs_smooth_loss and metric.loss is None:
            raise BlendError(
                f"Method {self.name!r} needs a smooth loss, and metric {metric.name!r} has none. "
                "Give the metric a stand_in, or choose greedy or optuna."
            )


def average_of(problem: Problem, weights: np.ndarray) -> Average:
    can_overshoot = problem.link != "identity" and weights.min() < 0 and problem.metric.needs != "ranking"
    return Average(weights, OVERSHOOT_FLOOR if can_overshoot else None)


def require_positive(method: str, **options: float | None) -> None:
    for option, value in options.items():
        if value is not None and not value > 0:
            raise BlendError(f"{method} needs {option} above 0, not {value}.")
