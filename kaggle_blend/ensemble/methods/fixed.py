"""Weights that are not fitted: equal, or given by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.methods.base import Method, average_of
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError, format_list


class Mean(Method):
    name = "mean"

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        return [Average(np.full(problem.model_count, 1 / problem.model_count))] * len(train_masks)


@dataclass(frozen=True)
class Fixed(Method):
    """The weights are scaled to add up to 1. Models that are not named get none."""

    weights: Mapping[str, float]
    name = "fixed"

    def __post_init__(self) -> None:
        values = list(self.weights.values())
        if not all(isinstance(value, Real) and np.isfinite(value) for value in values) or not sum(values) > 0:
            raise BlendError(f"Fixed weights must be numbers with a sum above 0, but they are {dict(self.weights)}.")

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        if unknown := [name for name in self.weights if name not in problem.names]:
            raise BlendError(
                f"There is a weight for {format_list(unknown)}, which is not among the usable models "
                f"({format_list(problem.names)}). Correct the name, or take the weight out."
            )
        weights = np.array([self.weights.get(name, 0) for name in problem.names], float)
        return [average_of(problem, weights / weights.sum())] * len(train_masks)
