"""A model fitted to one fold: its features, its estimators, and the way back to the competition's predictions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator, class_probabilities, last_step, predict_argument
from kaggle_blend.lazy import pd
from kaggle_blend.models.learner import Learner
from kaggle_blend.models.rows import Features
from kaggle_blend.training.fold_features import FittedFeatures

# A normal error's standard deviation, over its mean size.
SPREAD_PER_ERROR = np.sqrt(np.pi / 2)


class Predictor(Protocol):
    def predict(self, x: Features) -> list[np.ndarray]:
        """An array for each of one target's outputs."""


def _unshared(model: Estimator, x: Features) -> Features:
    """A copy for the user's estimator, which may change its input."""
    if isinstance(model, Learner):
        return x
    return x.copy()


def predict_values(model: Estimator, x: Features) -> np.ndarray:
    values = np.asarray(model.predict(_unshared(model, x), **predict_argument(model)), float)
    if values.size != x.shape[0]:
        raise BlendError(
            f"{type(last_step(model)).__name__} predicts an array of shape {values.shape}, and is fitted to one column "
            "at a time. Choose a loss with one output, or give a function of one fold."
        )
    return values.ravel()


@dataclass(frozen=True)
class Classes:
    """`model` was fitted to places in `seen`, and is None if that is one class. Two classes may make one column."""

    model: Estimator | None
    seen: np.ndarray
    count: int
    column_each: bool

    def predict(self, x: Features) -> list[np.ndarray]:
        if self.model is None:
            probabilities = np.eye(self.count)[np.repeat(self.seen, x.shape[0])]
        else:
            probabilities = class_probabilities(self.model, _unshared(self.model, x), self.seen, self.count)
        return [probabilities if self.column_each else probabilities[:, 1]]


@dataclass(frozen=True)
class Values:
    """`scale` is what `model` was fitted to."""

    model: Estimator
    scale: Literal["plain", "log1p", "probability"] = "plain"

    def predict(self, x: Features) -> list[np.ndarray]:
        values = predict_values(self.model, x)
        if self.scale == "log1p":
            return [np.expm1(values)]
        if self.scale == "probability":
            return [values.clip(0, 1)]
        return [values]


@dataclass(frozen=True)
class Quantiles:
    """A model for each level."""

    models: tuple[Estimator, ...]

    def predict(self, x: Features) -> list[np.ndarray]:
        return list(np.sort([predict_values(model, x) for model in self.models], axis=0))


@dataclass(frozen=True)
class ShiftedQuantiles:
    """One model, and the quantiles of its errors."""

    model: Estimator
    shifts: np.ndarray

    def predict(self, x: Features) -> list[np.ndarray]:
        values = predict_values(self.model, x)
        return [values + shift for shift in self.shifts]


@dataclass(frozen=True)
class ValueAndSpread:
    """`error_model` predicts the size of the other's errors."""

    value_model: Estimator
    error_model: Estimator
    least_error: float

    def predict(self, x: Features) -> list[np.ndarray]:
        errors = predict_values(self.error_model, x).clip(self.least_error)
        return [predict_values(self.value_model, x), SPREAD_PER_ERROR * errors]


@dataclass(frozen=True)
class TargetModel:
    """`places` are those of its outputs among all the targets'."""

    features: FittedFeatures
    predictor: Predictor
    places: tuple[int, ...]


@dataclass(frozen=True)
class Components:
    """Very many targets, as a few principal components."""

    mean: np.ndarray
    basis: np.ndarray


@dataclass(frozen=True)
class FittedModel:
    targets: tuple[TargetModel, ...]
    components: Components | None = None

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """From raw rows to `(rows, columns)`, as a saved model has them."""
        distinct = {id(target.features): target.features for target in self.targets}
        made = {key: features.transform(rows) for key, features in distinct.items()}
        return self.predict_from([made[id(target.features)] for target in self.targets])

    def predict_from(self, features: Sequence[Features]) -> np.ndarray:
        """From each target's features, where those are at hand already."""
        outputs: dict[int, np.ndarray] = {}
        for target, x in zip(self.targets, features, strict=True):
            outputs.update(zip(target.places, target.predictor.predict(x), strict=True))
        values = np.column_stack([outputs[place] for place in sorted(outputs)])
        if self.components is None:
            return values
        return self.components.mean + values @ self.components.basis
