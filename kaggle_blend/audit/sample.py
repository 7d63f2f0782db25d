"""The same few rows of every model, which is all that the audit needs of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.audit.validation import why_not_probabilities
from kaggle_blend.store.artifacts import STUB_ROWS, Artifacts
from kaggle_blend.store.models import PredictionSet
from kaggle_blend.tasks.prediction_types import PredictionType

GLIMPSE_VALUES, MIN_ROWS = 12_000, 2_000


@dataclass(frozen=True)
class PredictionSample:
    """`(columns, rows)`, in the target's units. `test` is None where there is no real test set to judge.

    The rest is about the whole model: the parts that hold one value, why its scores (seen here as
    ranks) are not probabilities, and whether our fold loop made it from an estimator.
    """

    name: str
    oof: np.ndarray
    test: np.ndarray | None
    test_span: tuple[float, float] = (0.0, 0.0)
    constant: Sequence[str] = ()
    not_probabilities: str | None = None
    by_estimator: bool = False


class RowSampler:
    """Chooses the rows. `y` is `(columns, rows)` like a glimpse: values, or 0 and 1 for each class."""

    def __init__(self, artifacts: Artifacts, prediction: PredictionType) -> None:
        self.artifacts, self.task, self.prediction = artifacts, artifacts.task, prediction
        self.rows = self._few(np.flatnonzero(artifacts.folds.numbers >= 0))
        self.test_rows = self._few(np.arange(artifacts.manifest.test_rows))
        self.folds, y = artifacts.folds.numbers[self.rows], artifacts.truth.y[self.rows]
        if prediction.on_class_scale:
            y = self.task.labels(y)
        elif self.task.prediction.has_class_columns:
            y = y[:, None] == np.arange(prediction.width)
        self.y = y.reshape(len(y), -1).T.astype(float)

    def _few(self, rows: np.ndarray) -> np.ndarray:
        most = max(MIN_ROWS, GLIMPSE_VALUES // self.prediction.width)
        return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))

    def _look(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        seen = values[rows].astype(float)
        if seen.shape[1] != self.prediction.width:
            seen = self.prediction.to_model(self.prediction.encode(seen))
        return np.ascontiguousarray(seen.T)

    def row_sample(self, name: str, arrays: PredictionSet, info: Mapping[str, Any] | None = None) -> PredictionSample:
        """`info` is the model's footer, which says how it was made."""
        oof, test, span = self._look(arrays.oof, self.rows), None, (0.0, 0.0)
        constant = ["OOF"] if _is_constant(oof.T) and _is_constant(arrays.oof) else []
        if arrays.test is not None and len(arrays.test) > STUB_ROWS:
            test = self._look(arrays.test, self.test_rows)
            whole = arrays.test if arrays.test.shape[1] == self.prediction.width else test
            span = float(whole.min()), float(whole.max())
            constant += ["test"] if _is_constant(test.T) and _is_constant(arrays.test) else []
        if why := why_not_probabilities(name, arrays, self.artifacts):
            oof, test = _as_ranks(oof), None if test is None else _as_ranks(test)
        info = info or {}
        by_estimator = bool(info.get("signature")) and "estimator" in (info.get("params") or {})
        return PredictionSample(name, oof, test, span, constant, why, by_estimator)


def _is_constant(values: np.ndarray) -> bool:
    return len(values) > 5 and bool(np.all(np.nanmax(values, axis=0) == np.nanmin(values, axis=0)))


def _as_ranks(columns: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    ranks = rankdata(columns, axis=1, nan_policy="omit")
    return ranks / (np.nanmax(ranks) + 1)


def standardised(values: np.ndarray) -> np.ndarray:
    """Along the last axis, so that the product of two is their correlation. Constants become zero."""
    centred = values - values.mean(axis=-1, keepdims=True)
    size = np.sqrt((centred * centred).sum(axis=-1, keepdims=True))
    return centred / np.where(size > 0, size, np.inf)


def better_pairing(first: np.ndarray, second: np.ndarray, margin: float) -> list[tuple[int, int]]:
    """Columns of `first` that go with another column of `second` than their own, by `margin` of correlation."""
    agreement = standardised(first) @ standardised(second).T
    if (agreement.argmax(axis=1) == np.arange(len(agreement))).all():
        return []
    from scipy.optimize import linear_sum_assignment

    own, other = linear_sum_assignment(agreement, maximize=True)
    moved = own != other
    now, instead = agreement[own, own][moved], agreement[own, other][moved]
    if moved.any() and instead.mean() > max(2 * now.mean(), now.mean() + margin):
        return list(zip(own[moved].tolist(), other[moved].tolist(), strict=True))
    return []
