"""What the built-in estimators share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from kaggle_blend.folds import shuffled_folds


class Learner(BaseEstimator):
    """A classifier or a regressor, as `classify` says. Subclasses see class codes, or a standardised target."""

    classify: bool

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
        raise NotImplementedError

    def _predict(self, x: Any) -> np.ndarray:
        """`(rows, classes)` probabilities, or `(rows,)` values."""
        raise NotImplementedError

    def fit(self, x: Any, y: Any, sample_weight: Any = None) -> "Learner":
        y = np.asarray(y)
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float) / np.mean(sample_weight)
        if self.classify:
            self.classes_, y = np.unique(y, return_inverse=True)
        else:
            self.centre_ = float(np.average(y, weights=weight))
            self.spread_ = float(y.std()) or 1.0
            y = (y - self.centre_) / self.spread_
        self._fit(x if sparse.issparse(x) else np.asarray(x), y, weight)
        return self

    @available_if(lambda self: self.classify)
    def predict_proba(self, x: Any) -> np.ndarray:
        return self._predict(x if sparse.issparse(x) else np.asarray(x))

    def predict(self, x: Any) -> np.ndarray:
        output = self._predict(x if sparse.issparse(x) else np.asarray(x))
        return (
            self.classes_[output.argmax(axis=1)]
            if self.classify
            else self.centre_ + self.spread_ * output.astype(float)
        )

    def _inner_splits(self, y: np.ndarray, count: int, used: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The first `used` of `count` splits of the training rows. A class's only row is never held out."""
        numbers = shuffled_folds(len(y), max(2, min(count, len(y))), 0, y if self.classify else None).numbers
        if self.classify:
            numbers = np.where(np.bincount(y)[y] > 1, numbers, -1)
        for fold in np.unique(numbers[numbers >= 0])[:used]:
            yield np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.classify:
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
