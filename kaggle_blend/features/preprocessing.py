"""The column types and the encoder as a scikit-learn step, for people who fit a built-in model themselves."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from kaggle_blend.features.column_types import ColumnTypes, unique_names
from kaggle_blend.features.encoding import Matrix, Takes, fit_encoder, needs_labels
from kaggle_blend.features.steps import Labels
from kaggle_blend.frames import as_pandas
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd


class TabularPreprocessor(TransformerMixin, BaseEstimator):
    """From a raw frame or array to what a model `takes`. `classify` says whether the target is classes.

    A sparse matrix passes through.
    """

    def __init__(self, takes: Takes = "gaps", classify: bool = False) -> None:
        self.takes, self.classify = takes, classify

    def fit(self, x: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.fit_transform(x, y, sample_weight)
        return self

    def fit_transform(self, x: Any, y: Any = None, sample_weight: Any = None) -> Matrix:
        """No row is encoded with its own target."""
        self.types_ = self.encoder_ = None
        if sparse.issparse(x):
            return x
        frame = pd.DataFrame(as_pandas(x), copy=False)
        # With no test rows to compare, a counter may as well be the time.
        self.types_ = ColumnTypes.infer(frame, keep=set(unique_names(frame.columns)))
        typed, labels = self.types_.conform(frame), None
        if y is not None and needs_labels(typed, self.takes):
            labels = self._labels(np.ravel(y), sample_weight)
        self.encoder_, matrix = fit_encoder(typed, self.takes, labels)
        return matrix

    def transform(self, x: Any) -> Matrix:
        if self.types_ is None or self.encoder_ is None:
            return x
        frame = pd.DataFrame(as_pandas(x), copy=False)
        is_unnamed = isinstance(frame.columns, pd.RangeIndex) or self.types_.names[0] == "0"
        if is_unnamed and frame.shape[1] == len(self.types_.columns):
            frame = frame.set_axis(self.types_.names, axis=1)
        return self.encoder_.transform(self.types_.conform(frame))

    def _labels(self, y: np.ndarray, sample_weight: Any) -> Labels:
        weight = None
        if sample_weight is not None:
            weight = np.asarray(sample_weight, float)
        splitter = InnerSplitter.of_rows(len(y))
        if not self.classify:
            return Labels(y.astype(float), 0, weight, splitter)
        classes, codes = np.unique(y, return_inverse=True)
        return Labels(codes, len(classes), weight, splitter)
