"""A small neural net that takes sample weights."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.estimators import Estimator
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.kept import Layers
from kaggle_blend.models.learner import Learner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


@dataclass(frozen=True)
class SmallNets:
    nets: tuple[Layers, ...]

    def predict(self, x: Matrix) -> np.ndarray:
        x = x.astype(np.float32, copy=False)
        return np.mean([net.predict(x) for net in self.nets], axis=0, dtype=float)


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
        self.classify = classify
        self.hidden = hidden
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.max_epochs = max_epochs

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        rows = replace(rows, x=rows.x.astype(np.float32, copy=False), weight=weight)
        if not self.classify:
            rows = replace(rows, y=rows.y.astype(np.float32))
        count = 3 if len(rows) < 10_000 and not options.quick else 1
        every = np.arange(len(rows))
        splits = rows.inner_splits(7, count, options.seed) or [(every, every)]
        self.nets_: list[Estimator] = []
        for place in range(count):
            if self.nets_ and options.deadline.must_stop():
                break
            fitted, held = splits[place % len(splits)]
            seed = (count * (options.seed or 0) + place) % 2**32
            self.nets_.append(self._fit_one(seed, rows, fitted, rows.take(held), options.deadline))
        return {}

    def _fit_one(self, seed: int, rows: Rows, fitted: np.ndarray, held: Rows, deadline: Deadline) -> Estimator:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        assert rows.weight is not None
        random = np.random.default_rng(seed)
        net = (MLPClassifier if self.classify else MLPRegressor)(
            hidden_layer_sizes=self.hidden,
            alpha=self.alpha,
            batch_size=int(np.clip(len(fitted) // 30, min(32, len(fitted)), 512)),
            learning_rate_init=self.learning_rate,
            random_state=seed,
        )
        classes = {}
        if self.classify:
            classes = {"classes": np.arange(len(self.classes_))}
        patience = 6 if self.classify else 12
        shares = rows.weight[fitted] / rows.weight[fitted].sum()
        best_loss, best_epoch, best_layers = np.inf, 0, None
        for epoch in range(self.max_epochs):
            if epoch and (epoch - best_epoch > patience + 1 or deadline.must_stop()):
                break
            order = random.permutation(fitted)
            if np.ptp(shares):
                # Rows are drawn by weight, since older scikit-learn nets take no weights.
                order = random.choice(fitted, len(fitted), p=shares)
            net.partial_fit(rows.x[order], rows.y[order], **classes)
            if (loss := self._loss(net, held)) < best_loss:
                best_loss, best_epoch = loss, epoch
                best_layers = deepcopy((net.coefs_, net.intercepts_))
        if best_layers:
            net.coefs_, net.intercepts_ = best_layers
        return net

    def _loss(self, net: Estimator, rows: Rows) -> float:
        if self.classify:
            losses = -np.log(net.predict_proba(rows.x)[np.arange(len(rows)), rows.y] + 1e-7)
        else:
            losses = (net.predict(rows.x) - rows.y) ** 2
        return float(losses @ rows.weight)

    def _state(self) -> SmallNets:
        return SmallNets(tuple(Layers(tuple(net.coefs_), tuple(net.intercepts_), self.classify) for net in self.nets_))


def make(context: ModelContext, **settings: Any) -> MLP:
    return MLP(context.classify, **settings)


def cost(size: Size) -> float:
    return 0.8 + 5e-7 * size.rows * (size.columns + 60)


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "hidden": (trial.suggest_int("width", 16, 256, log=True),) * trial.suggest_int("layers", 1, 3),
        "alpha": trial.suggest_float("alpha", 1e-4, 3, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 5e-4, 1e-2, log=True),
    }


SMALL_NET = Family("mlp", "scaled", make, cost, space)
