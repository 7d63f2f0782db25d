"""All the models' out-of-fold predictions, held once, with what they are scored against."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from kaggle_blend.blending.features import FeatureEncoding
from kaggle_blend.blending.memory import require_memory
from kaggle_blend.blending.problem import Problem
from kaggle_blend.folds import Folds
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.space import Space
from kaggle_blend.metrics.truth import Truth
from kaggle_blend.threads import in_threads

FLOAT64_UP_TO_VALUES = 20_000_000
# Beyond this ratio of a target's size to its spread, float32 would round away real differences.
FLOAT32_HEADROOM = 100


def matrix_type(values: int, truth: Truth, space: Space) -> type[np.floating]:
    if values <= FLOAT64_UP_TO_VALUES:
        return np.float64
    if truth.task.kind == "regression":
        y = space.encode(truth.y[:: max(1, len(truth) // 10_000)])
        if np.any(np.abs(y.mean(axis=0)) > FLOAT32_HEADROOM * y.std(axis=0)) or not 1e-12 < y.std() < 1e12:
            return np.float64
    return np.float32


@dataclass(eq=False)
class Panel:
    """Column i of `matrix`, and row i of `truth`, is train row `order[i]`: validated rows, fold after fold."""

    names: list[str]
    matrix: np.ndarray
    truth: Truth
    folds: Folds
    order: np.ndarray
    bounds: np.ndarray
    metric: Objective
    space: Space
    features: pd.DataFrame | None = None
    known_scores: dict[str, float] = field(default_factory=dict)

    @classmethod
    def empty(
        cls, names: list[str], truth: Truth, folds: Folds, metric: Objective, space: Space, meta_learner: bool
    ) -> "Panel":
        order, bounds = folds.sorted_rows()
        shape = len(names), space.width, len(order)
        dtype = np.dtype(matrix_type(int(np.prod(shape)), truth, space))
        require_memory(shape, dtype.itemsize, meta_learner)
        return cls(names, np.empty(shape, dtype), truth.take(order), folds, order, bounds, metric, space)

    def fill(self, model: int, values: np.ndarray) -> None:
        """Take a model's `(train rows, columns)`."""
        values, row = self.space.encode(values), self.matrix[model]
        if values.dtype != row.dtype:
            values = values.astype(row.dtype)
        for column, source in zip(row, values.T, strict=True):
            # Any mode but the default writes straight into `out`.
            source.take(self.order, out=column, mode="wrap")

    def keep(self, names: list[str]) -> None:
        """Drop the other models, moving the rest up so that no copy is made."""
        kept = [model for model, name in enumerate(self.names) if name in set(names)]
        for place, model in enumerate(kept):
            if place != model:
                self.matrix[place] = self.matrix[model]
        self.names, self.matrix = [self.names[model] for model in kept], self.matrix[: len(kept)]

    def skip_folds(self, count: int) -> None:
        """Leave out the first folds, where a blend of time folds has no predictions."""
        rows = slice(int(self.bounds[count]), None)
        self.matrix, self.truth, self.order = self.matrix[:, :, rows], self.truth.take(rows), self.order[rows]
        self.bounds = self.bounds[count:] - rows.start

    @cached_property
    def encoding(self) -> FeatureEncoding | None:
        return None if self.features is None else FeatureEncoding.of(self.features)

    @cached_property
    def problems(self) -> list[Problem]:
        features = self.encoding.encode(self.features)[self.order] if self.encoding else None
        matrices = (
            self.matrix[:, self.truth.task.columns_of(target)] for target in range(len(self.truth.task.targets))
        )
        return [
            Problem(self.names, matrix, truth, self.bounds, self.metric, self.space, features)
            for matrix, truth in zip(matrices, self.truth.by_target(), strict=True)
        ]

    @property
    def first_scored_fold(self) -> int:
        """In time order, the first fold has no earlier one for a blend to learn from."""
        return int(self.folds.in_time_order)

    @property
    def scored_rows(self) -> slice:
        return slice(int(self.bounds[self.first_scored_fold]), None)

    def model_values(self, model: int, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """`(rows, columns)` as the model gave them."""
        return self.space.in_target_units(self.space.decode(self.matrix[model][:, rows].T))

    def decided(self, model: int) -> list[np.ndarray]:
        return self.metric.decide_model(self.truth, self.model_values(model))

    @cached_property
    def model_scores(self) -> pd.Series:
        """Each model's score on the rows where a blend is scored, best first."""

        def score(model: int) -> float:
            if self.names[model] in self.known_scores and not self.first_scored_fold:
                return self.known_scores[self.names[model]]
            return self.metric.score_decided(self.truth, self.decided(model), self.scored_rows)

        scores = pd.Series(list(in_threads(score, range(len(self.names)))), self.names, name=self.metric.name)
        return scores.sort_values(ascending=not self.metric.greater_is_better, kind="stable")

    def in_file_order(self, values: np.ndarray, rows: slice) -> np.ndarray:
        """Spread values for some of the panel's rows over the train rows, with NaN elsewhere."""
        spread = np.full((len(self.folds.numbers), *values.shape[1:]), np.nan)
        spread[self.order[rows]] = values
        return spread
