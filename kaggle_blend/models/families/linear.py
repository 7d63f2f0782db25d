"""Ridge and logistic regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.estimators import Estimator, logistic_regression
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import Learner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

ALPHAS = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
# With so many rows the choice hardly matters.
MANY_ROWS, ALPHA_FOR_MANY_ROWS = 100_000, 10.0


class LinearModel(Learner):
    """Ridge or logistic regression. Unless given, `alpha` is chosen on the training rows."""

    def __init__(self, classify: bool = False, alpha: float | None = None) -> None:
        self.classify = classify
        self.alpha = alpha

    def _model(self, alpha: float) -> Estimator:
        from sklearn.linear_model import Ridge

        if self.classify:
            return logistic_regression(alpha)
        return Ridge(alpha)

    def _best_alpha(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> float:
        """From strong to weak, until it stops helping."""
        if len(rows) >= MANY_ROWS:
            return ALPHA_FOR_MANY_ROWS
        used = 3 if len(rows) < 10_000 and not options.quick else 1
        splits = rows.inner_splits(3, used, options.seed)
        deadline = options.deadline.share(0.6)
        best_alpha, best_loss = ALPHAS[0], np.inf
        for alpha in ALPHAS:
            if alpha != ALPHAS[0] and deadline.must_stop():
                break
            loss = sum(self._held_loss(alpha, rows, weight, fitted, held) for fitted, held in splits)
            if loss > best_loss:
                break
            best_alpha, best_loss = alpha, loss
        return best_alpha

    def _held_loss(self, alpha: float, rows: Rows, weight: np.ndarray, fitted: np.ndarray, held: np.ndarray) -> float:
        x, y = rows.x, rows.y
        model = self._model(alpha).fit(x[fitted], y[fitted], sample_weight=weight[fitted])
        if self.classify:
            return -weight[held] @ np.log(model.predict_proba(x[held])[np.arange(len(held)), y[held]] + 1e-9)
        return weight[held] @ (model.predict(x[held]) - y[held]) ** 2

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        self.alpha_ = self.alpha or self._best_alpha(rows, weight, options)
        self.model_ = self._model(self.alpha_).fit(rows.x, rows.y, sample_weight=weight)
        return {"alpha": self.alpha_}

    def _predict(self, x: Matrix) -> np.ndarray:
        return self.model_.predict_proba(x) if self.classify else self.model_.predict(x)


def make(context: ModelContext, **settings: Any) -> LinearModel:
    return LinearModel(context.classify, **settings)


def cost(size: Size) -> float:
    return 0.1 + 3e-7 * size.rows * size.columns * size.outputs


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {"alpha": trial.suggest_float("alpha", 0.01, 3_000, log=True)}


LINEAR = Family("linear", "sparse", make, cost, space, is_random=False)
