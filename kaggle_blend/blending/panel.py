"""All the models' out-of-fold predictions, held once, with what they are scored against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from kaggle_blend.blending.features import FeatureEncoding
from kaggle_blend.blending.matrix import Matrix, Rows
from kaggle_blend.blending.problem import Problem
from kaggle_blend.folds import Folds
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.space import Space
from kaggle_blend.metrics.truth import Truth
from kaggle_blend.threads import in_threads

FLOAT64_UP_TO_VALUES = 10_000_000
# Beyond this ratio of a target's size to its spread, float32 would round away real differences.
FLOAT32_HEADROOM = 100


def matrix_type(models: int, truth: Truth, space: Space) -> np.dtype:
    is_small = models * space.width * len(truth) <= FLOAT64_UP_TO_VALUES
    if truth.task.kind == "regression" and not is_small:
        y = space.encode(truth.y[:: max(1, len(truth) // 10_000)])
        if np.any(np.abs(y.mean(axis=0)) > FLOAT32_HEADROOM * y.std(axis=0)) or not 1e-12 < y.std() < 1e12:
            return np.dtype(np.float64)
    return np.dtype(np.float64 if is_small else np.float32)


def fill(row: np.ndarray, values: np.ndarray, order: np.ndarray) -> None:
    """Copy a model's `(train rows, columns)` into its `(columns, rows)` of an owned matrix."""
    for column, source in zip(row, values.T, strict=True):
        source.astype(row.dtype, copy=False).take(order, out=column, mode="wrap")


@dataclass(eq=False)
class Panel:
    """Row i of `matrix` and of `truth` is train row `order[i]`: the validated rows, fold after fold."""

    names: list[str]
    matrix: Matrix
    truth: Truth
    folds: Folds
    order: np.ndarray
    bounds: np.ndarray
    metric: Objective
    space: Space
    features: pd.DataFrame | None = None
    known_scores: dict[str, float] = field(default_factory=dict)
    # Gives the named model's `(train rows, columns)` as they came, untouched by the space or by float32.
    load_oof: Callable[[str], np.ndarray] | None = None

    @cached_property
    def encoding(self) -> FeatureEncoding | None:
        return None if self.features is None else FeatureEncoding.of(self.features)

    @cached_property
    def problems(self) -> list[Problem]:
        features = self.encoding.encode(self.features)[self.order] if self.encoding else None
        task, shared = self.truth.task, (self.bounds, self.metric, self.space, features)
        return [
            Problem(self.names, self.matrix.columns(task.columns_of(target)), truth, *shared)
            for target, truth in enumerate(self.truth.by_target())
        ]

    @property
    def first_scored_fold(self) -> int:
        """In time order, the first fold has no earlier one for a blend to learn from."""
        return int(self.folds.in_time_order)

    @property
    def scored_rows(self) -> slice:
        return slice(int(self.bounds[self.first_scored_fold]), None)

    def values(self, name: str, rows: Rows = slice(None)) -> np.ndarray:
        """One model's `(columns, rows)` in the blend's space."""
        return self.matrix.select([self.names.index(name)]).block(rows)[0]

    def decided(self, name: str) -> list[np.ndarray]:
        return self.metric.decide_model(self.truth, self.space.in_target_units(self.space.decode(self.values(name).T)))

    @cached_property
    def model_scores(self) -> pd.Series:
        """Each model's score on the rows where a blend is scored, best first."""

        def score(name: str) -> float:
            if name in self.known_scores and not self.first_scored_fold:
                return self.known_scores[name]
            return self.metric.score_decided(self.truth, self.decided(name), self.scored_rows)

        scores = pd.Series(list(in_threads(score, self.names)), self.names, name=self.metric.name)
        return scores.sort_values(ascending=not self.metric.greater_is_better, kind="stable")

    def in_file_order(self, values: np.ndarray, rows: slice) -> np.ndarray:
        """Spread values for some of the panel's rows over the train rows, with NaN elsewhere."""
        spread = np.full((len(self.folds.numbers), *values.shape[1:]), np.nan)
        spread[self.order[rows]] = values
        return spread
