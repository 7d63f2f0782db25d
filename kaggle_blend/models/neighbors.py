"""Nearest neighbours that take sample weights."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from kaggle_blend.models.base import Learner, Matrix


class Neighbors(Learner):
    """A weighted mean of the nearest rows, with one more vote for the overall mean."""

    def __init__(self, classify: bool = False, n_neighbors: int | None = None) -> None:
        self.classify, self.n_neighbors = classify, n_neighbors

    def _fit(self, x: Matrix, y: np.ndarray, weight: np.ndarray) -> None:
        usual = np.sqrt(len(y)) if self.classify else np.sqrt(len(y)) / 4
        count = min(len(y), self.n_neighbors or int(np.clip(usual, 3, 100)))
        self.index_ = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x)
        self.weight_ = weight
        self.targets_ = np.eye(len(self.classes_))[y] if self.classify else y[:, None]

    def _predict(self, x: Matrix) -> np.ndarray:
        distances, nearest = self.index_.kneighbors(x)
        votes = self.weight_[nearest] * (1.5 - distances / (distances[:, -1:] + 1e-12))
        prior = np.average(self.targets_, axis=0, weights=self.weight_)
        totals = sum(
            (vote[:, None] * self.targets_[rows] for vote, rows in zip(votes.T, nearest.T, strict=True)), 0.3 * prior
        )
        output = totals / (votes.sum(axis=1, keepdims=True) + 0.3)
        return output if self.classify else output[:, 0]
