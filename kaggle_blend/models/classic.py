"""A linear model, nearest neighbours and a small neural net, each of which takes sample weights."""

from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier, MLPRegressor

from kaggle_blend.models.base import Learner
from kaggle_blend.models.compat import logistic_regression

ALPHAS = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)


class LinearModel(Learner):
    """Ridge or logistic regression. Unless given, `alpha` is chosen on the training rows."""

    def __init__(self, classify: bool = False, alpha: float | None = None) -> None:
        self.classify, self.alpha = classify, alpha

    def _model(self, alpha: float) -> Any:
        return logistic_regression(alpha) if self.classify else Ridge(alpha)

    def _held_loss(self, alpha: float, x: Any, y: np.ndarray, weight: np.ndarray) -> float:
        loss = 0.0
        for fitted, held in self._inner_splits(y, 3, 3 if len(y) < 10_000 else 1):
            model = self._model(alpha).fit(x[fitted], y[fitted], sample_weight=weight[fitted])
            if self.classify:
                loss -= weight[held] @ np.log(model.predict_proba(x[held])[np.arange(len(held)), y[held]] + 1e-9)
            else:
                loss += weight[held] @ (model.predict(x[held]) - y[held]) ** 2
        return loss

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
        self.alpha_, best = self.alpha or ALPHAS[0], np.inf
        # From strong to weak, until it stops helping. With very many rows the choice hardly matters.
        for alpha in () if self.alpha else ALPHAS if len(y) < 100_000 else (3.0,):
            if (loss := self._held_loss(alpha, x, y, weight)) > best:
                break
            self.alpha_, best = alpha, loss
        self.model_ = self._model(self.alpha_).fit(x, y, sample_weight=weight)

    def _predict(self, x: Any) -> np.ndarray:
        return self.model_.predict_proba(x) if self.classify else self.model_.predict(x)


class Neighbours(Learner):
    """A weighted mean of the nearest rows, with one more vote for the overall mean."""

    def __init__(self, classify: bool = False, n_neighbors: int | None = None) -> None:
        self.classify, self.n_neighbors = classify, n_neighbors

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
        usual = np.sqrt(len(y)) if self.classify else np.sqrt(len(y)) / 4
        count = min(len(y), self.n_neighbors or int(np.clip(usual, 3, 100)))
        self.index_ = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(x)
        self.weight_ = weight
        self.targets_ = np.eye(len(self.classes_))[y] if self.classify else y[:, None]

    def _predict(self, x: Any) -> np.ndarray:
        distances, nearest = self.index_.kneighbors(x)
        votes = self.weight_[nearest] * (1.5 - distances / (distances[:, -1:] + 1e-12))
        prior = np.average(self.targets_, axis=0, weights=self.weight_)
        totals = sum(
            (vote[:, None] * self.targets_[rows] for vote, rows in zip(votes.T, nearest.T, strict=True)), 0.3 * prior
        )
        output = totals / (votes.sum(axis=1, keepdims=True) + 0.3)
        return output if self.classify else output[:, 0]


class MLP(Learner):
    """The mean of a few small nets. Each stops on its own slice of the training rows."""

    def __init__(
        self,
        classify: bool = False,
        hidden: tuple[int, ...] = (96, 32),
        alpha: float = 0.03,
        learning_rate: float = 0.003,
        max_epochs: int = 150,
    ) -> None:
        self.classify, self.hidden, self.alpha = classify, hidden, alpha
        self.learning_rate, self.max_epochs = learning_rate, max_epochs

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
        x = x.astype(np.float32)
        y = y if self.classify else y.astype(np.float32)
        splits = self._inner_splits(y, 7, 3 if len(y) < 10_000 else 1)
        self.nets_ = [self._fit_one(seed, x, y, weight, *split) for seed, split in enumerate(splits)]

    def _fit_one(
        self, seed: int, x: Any, y: np.ndarray, weight: np.ndarray, fitted: np.ndarray, held: np.ndarray
    ) -> Any:
        random = np.random.default_rng(seed)
        batch = int(np.clip(len(fitted) // 30, min(32, len(fitted)), 512))
        net = (MLPClassifier if self.classify else MLPRegressor)(
            hidden_layer_sizes=self.hidden,
            alpha=self.alpha,
            batch_size=batch,
            learning_rate_init=self.learning_rate,
            random_state=seed,
        )
        classes = {"classes": np.arange(len(self.classes_))} if self.classify else {}
        best = np.inf
        stale = 0
        kept = None
        chances = weight[fitted] / weight[fitted].sum()
        for _ in range(self.max_epochs):
            # Rows are drawn by weight, since older scikit-learn nets take no weights.
            rows = random.choice(fitted, len(fitted), p=chances) if np.ptp(chances) else random.permutation(fitted)
            net.partial_fit(x[rows], y[rows], **classes)
            if self.classify:
                loss = -weight[held] @ np.log(net.predict_proba(x[held])[np.arange(len(held)), y[held]] + 1e-7)
            else:
                loss = weight[held] @ (net.predict(x[held]) - y[held]) ** 2
            stale = 0 if loss < best else stale + 1
            if not stale:
                best = loss
                kept = [[layer.copy() for layer in part] for part in (net.coefs_, net.intercepts_)]
            if stale > (6 if self.classify else 12):
                break
        net.coefs_, net.intercepts_ = kept or (net.coefs_, net.intercepts_)
        return net

    def _predict(self, x: Any) -> np.ndarray:
        x = x.astype(np.float32)
        return np.mean(
            [net.predict_proba(x) if self.classify else net.predict(x) for net in self.nets_], axis=0, dtype=float
        )
