"""Ridge and logistic regression."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from kaggle_blend.estimators import logistic_regression
from kaggle_blend.models.base import Learner, Matrix

ALPHAS = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)


class LinearModel(Learner):
    """Ridge or logistic regression. Unless given, `alpha` is chosen on the training rows."""

    def __init__(self, classify: bool = False, alpha: float | None = None) -> None:
        self.classify, self.alpha = classify, alpha

    def _model(self, alpha: float) -> LogisticRegression | Ridge:
        return logistic_regression(alpha) if self.classify else Ridge(alpha)

    def _held_loss(self, alpha: float, x: Matrix, y: np.ndarray, weight: np.ndarray) -> float:
        loss = 0.0
        for fitted, held in self._inner_splits(y, 3, 3 if len(y) < 10_000 else 1):
            model = self._model(alpha).fit(x[fitted], y[fitted], sample_weight=weight[fitted])
            if self.classify:
                loss -= weight[held] @ np.log(model.predict_proba(x[held])[np.arange(len(held)), y[held]] + 1e-9)
            else:
                loss += weight[held] @ (model.predict(x[held]) - y[held]) ** 2
        return loss

    def _fit(self, x: Matrix, y: np.ndarray, weight: np.ndarray) -> None:
        self.alpha_, best = self.alpha or ALPHAS[0], np.inf
        # From strong to weak, until it stops helping. With very many rows the choice hardly matters.
        for alpha in () if self.alpha else ALPHAS if len(y) < 100_000 else (3.0,):
            if (loss := self._held_loss(alpha, x, y, weight)) > best:
                break
            self.alpha_, best = alpha, loss
        self.model_ = self._model(self.alpha_).fit(x, y, sample_weight=weight)

    def _predict(self, x: Matrix) -> np.ndarray:
        return self.model_.predict_proba(x) if self.classify else self.model_.predict(x)

    def chosen_settings(self) -> dict[str, float]:
        return {"alpha": self.alpha_}
