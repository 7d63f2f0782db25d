"""What every blending method is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.ground_truth import GroundTruth

# Where negative weights push a probability out of range, it stops this far from certainty.
OVERSHOOT_FLOOR = 1e-5


@dataclass(frozen=True, kw_only=True)
class MethodTags:
    """What the rest of the package needs to know of a method."""

    needs_smooth_loss: bool = False
    # It takes features, runs its own threads, and may memorise its training rows.
    is_meta_learner: bool = False
    # It takes features, each as one number, and picks a competition's by itself if none are named.
    picks_features: bool = False
    # It cross-validates within its training rows.
    uses_inner_cv: bool = True
    # It uses only the order of each model's predictions, which need not be probabilities.
    scale_invariant: bool = False
    # It can improve on a model with no help from another.
    recalibrates: bool = False


class Method(ABC):
    """Fits one combiner for each training set. It gets them together so that they can share passes."""

    # Whether it gives way to one model, or to the plain mean, that its own cross-fit puts ahead of it.
    gives_way = False

    @property
    @abstractmethod
    def name(self) -> str:
        """As users type it, and as recipes store it."""

    @property
    def tags(self) -> MethodTags:
        return MethodTags()

    @abstractmethod
    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]: ...

    def fit_targets(
        self, problems: Sequence[BlendProblem], train_masks: Sequence[FoldMask]
    ) -> Iterator[list[Combiner]]:
        return (list(self.fit(problem, train_masks)) for problem in problems)

    def check_learner(self) -> None:
        if not (self.tags.is_meta_learner or self.tags.picks_features):
            raise BlendError(
                f"Method {self.name!r} cannot use features. Choose lightgbm, thorough or a scikit-learn estimator."
            )

    def check(self, metric: Scorer, truth: GroundTruth) -> None:
        """Refuse a pairing that makes no sense, before any predictions are read."""
        if self.tags.needs_smooth_loss and metric.loss is None:
            raise BlendError(
                f"Method {self.name!r} needs a smooth loss, and metric {metric.name!r} has none. "
                "Give the metric a stand_in, or choose greedy or optuna."
            )


def average_of(problem: BlendProblem, weights: np.ndarray) -> Average:
    can_overshoot = problem.link != "identity" and weights.min() < 0 and not problem.metric.order_only
    return Average(weights, OVERSHOOT_FLOOR if can_overshoot else None)


def check_positive(method: str, **options: float | None) -> None:
    for option, value in options.items():
        if value is not None and not value > 0:
            raise BlendError(f"{method} needs {option} above 0, not {value}.")
