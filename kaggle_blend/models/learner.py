"""What the built-in estimators share."""

from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.kept import FittedState, KeptClassifier, KeptRegressor
from kaggle_blend.models.rows import FitOptions, Rows

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix
# What a fit chose by itself, such as its rounds.
Report: TypeAlias = dict[str, float]


def as_matrix(x: ArrayLike) -> Matrix:
    if sparse.issparse(x):
        return x
    return np.asarray(x)


class Learner(BaseEstimator):
    """A classifier or a regressor, as `classify` says."""

    classify: bool
    in_time_order = False
    fitted_: FittedState

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        """`rows.y` is class codes or the target, standardised if `_standardises`. `weight` has the mean 1."""
        raise NotImplementedError

    def _predict(self, x: Matrix) -> np.ndarray:
        """`(rows, classes)` probabilities, or `(rows,)` values. Override it where a library is quicker."""
        return self._state().predict(x)

    def _state(self) -> FittedState:
        """All that `_fit` learned, as it is kept. Override it unless `_fit` sets `fitted_` to that."""
        return self.fitted_

    def kept(self) -> KeptClassifier | KeptRegressor:
        if self.classify:
            return KeptClassifier(self._state())
        return KeptRegressor(self._state(), self.centre_, self.spread_)

    def _standardises(self) -> bool:
        return True

    def check_settings(self, classes: int) -> None:
        """Raise BlendError for a setting that would fail or do nothing. `classes` is 0 for values."""

    def fit(
        self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, options: FitOptions | None = None
    ) -> Self:
        y = np.asarray(y)
        weight = None
        if sample_weight is not None:
            weight = np.asarray(sample_weight, float)
        rows = Rows(x, y, weight, InnerSplitter.of_rows(len(y), self.in_time_order))
        self.fit_rows(rows, options or FitOptions())
        return self

    def fit_rows(self, rows: Rows, options: FitOptions) -> Report:
        weight = np.ones(len(rows))
        if rows.weight is not None:
            weight = rows.weight / rows.weight.mean()
        y = rows.y
        self.centre_, self.spread_ = 0.0, 1.0
        if self.classify:
            self.classes_, y = np.unique(y, return_inverse=True)
        elif self._standardises():
            self.centre_ = float(np.average(y, weights=weight))
            self.spread_ = float(y.std()) or 1.0
            y = (y - self.centre_) / self.spread_
        return self._fit(replace(rows, x=as_matrix(rows.x), y=y, classify=self.classify), weight, options)

    @available_if(lambda self: self.classify)
    def predict_proba(self, x: ArrayLike) -> np.ndarray:
        return self._predict(as_matrix(x))

    def predict(self, x: ArrayLike) -> np.ndarray:
        output = self._predict(as_matrix(x))
        if self.classify:
            return self.classes_[output.argmax(axis=1)]
        return self.centre_ + self.spread_ * output.astype(float)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.classify:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags


class LibraryLearner(Learner):
    """A learner whose further parameters are a library's. It keeps them in `settings`."""

    settings: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep=False) | self.settings

    def set_params(self, **params: Any) -> Self:
        declared = super().get_params(deep=False)
        for key, value in params.items():
            if key in declared:
                setattr(self, key, value)
            else:
                # Moved to the end, since the later of two names for one parameter counts.
                self.settings.pop(key, None)
                self.settings[key] = value
        return self

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["settings"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None
