"""A small neural net that takes sample weights."""

from itertools import cycle

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from kaggle_blend.models.base import Learner, Matrix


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

    def _fit(self, x: Matrix, y: np.ndarray, weight: np.ndarray) -> None:
        x = x.astype(np.float32)
        y = y if self.classify else y.astype(np.float32)
        count = 3 if len(y) < 10_000 and not self.quick_ else 1
        splits = self._inner_splits(y, 7, count) or [(np.arange(len(y)), np.arange(len(y)))]
        seeds = range(first := count * (self.seed_ or 0), first + count)
        self.nets_ = [self._fit_one(seed % 2**32, x, y, weight, *split) for seed, split in zip(seeds, cycle(splits))]

    def _fit_one(
        self, seed: int, x: Matrix, y: np.ndarray, weight: np.ndarray, fitted: np.ndarray, held: np.ndarray
    ) -> MLPClassifier | MLPRegressor:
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
        shares = weight[fitted] / weight[fitted].sum()
        for _ in range(self.max_epochs):
            # Rows are drawn by weight, since older scikit-learn nets take no weights.
            rows = random.choice(fitted, len(fitted), p=shares) if np.ptp(shares) else random.permutation(fitted)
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

    def _predict(self, x: Matrix) -> np.ndarray:
        x = x.astype(np.float32)
        return np.mean(
            [net.predict_proba(x) if self.classify else net.predict(x) for net in self.nets_], axis=0, dtype=float
        )
