"""What the built-in estimators share."""

from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from kaggle_blend.inner_splits import InnerSplitter

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix


def as_matrix(x: ArrayLike) -> Matrix:
    return x if sparse.issparse(x) else np.asarray(x)


class Learner(BaseEstimator):
    """A classifier or a regressor, as `classify` says. Subclasses see class codes, or a standardised target."""

    classify: bool
    in_time_order = False

    def _fit(self, x: Matrix, y: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, x: Matrix) -> np.ndarray:
        """`(rows, classes)` probabilities, or `(rows,)` values."""
        raise NotImplementedError

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        splitter: InnerSplitter | None = None,
        seed: int | None = None,
        quick: bool = False,
    ) -> Self:
        """`quick` makes do with one inner split."""
        y, self.quick_ = np.asarray(y), quick
        self.splitter_, self.seed_ = splitter or InnerSplitter.of_rows(len(y), self.in_time_order), seed
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        weight = weight / weight.mean()
        if self.classify:
            self.classes_, y = np.unique(y, return_inverse=True)
        else:
            self.centre_ = float(np.average(y, weights=weight))
            self.spread_ = float(y.std()) or 1.0
            y = (y - self.centre_) / self.spread_
        self._fit(as_matrix(x), y, weight)
        return self

    @available_if(lambda self: self.classify)
    def predict_proba(self, x: ArrayLike) -> np.ndarray:
        return self._predict(as_matrix(x))

    def predict(self, x: ArrayLike) -> np.ndarray:
        output = self._predict(as_matrix(x))
        return (
            self.classes_[output.argmax(axis=1)]
            if self.classify
            else self.centre_ + self.spread_ * output.astype(float)
        )

    def _inner_splits(self, y: np.ndarray, count: int, used: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return self.splitter_.split(count, 1 if self.quick_ else used, self.seed_ or 0, y if self.classify else None)

    def chosen_settings(self) -> dict[str, float]:
        """What fitting chose by itself."""
        return {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.classify:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
