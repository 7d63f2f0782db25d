"""Nearest neighbours that take sample weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.estimators import Estimator
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import Learner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

# The weight of the overall mean, beside that of about one for each neighbour.
PRIOR_VOTE = 0.3


@dataclass(frozen=True)
class KnownRows:
    """`targets` has a column for each class, or one of values."""

    x: np.ndarray
    targets: np.ndarray
    weight: np.ndarray
    count: int
    classify: bool

    @cached_property
    def _index(self) -> Estimator:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=self.count, algorithm="brute").fit(self.x)

    def predict(self, x: Matrix) -> np.ndarray:
        distances, nearest = self._index.kneighbors(x)
        votes = self.weight[nearest] * (1.5 - distances / (distances[:, -1:] + 1e-12))
        totals = PRIOR_VOTE * np.average(self.targets, axis=0, weights=self.weight)
        for vote, rows in zip(votes.T, nearest.T, strict=True):
            totals = totals + vote[:, None] * self.targets[rows]
        output = totals / (votes.sum(axis=1, keepdims=True) + PRIOR_VOTE)
        if self.classify:
            return output
        return output[:, 0]


class Neighbors(Learner):
    """A weighted mean of the nearest rows, with one more vote for the overall mean."""

    def __init__(self, classify: bool = False, n_neighbors: int | None = None) -> None:
        self.classify = classify
        self.n_neighbors = n_neighbors

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        usual, targets = np.sqrt(len(rows)) / 4, rows.y[:, None]
        if self.classify:
            usual, targets = np.sqrt(len(rows)), np.eye(len(self.classes_))[rows.y]
        count = min(len(rows), self.n_neighbors or int(np.clip(usual, 3, 100)))
        self.fitted_ = KnownRows(rows.x, targets, weight, count, self.classify)
        return {}


def make(context: ModelContext, **settings: Any) -> Neighbors:
    return Neighbors(context.classify, **settings)


def cost(size: Size) -> float:
    return 0.1 + 5e-11 * size.rows**2 * (size.columns + 50)


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {"n_neighbors": trial.suggest_int("n_neighbors", 2, 300, log=True)}


KNN = Family("knn", "scaled", make, cost, space, is_random=False)
