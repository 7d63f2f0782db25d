"""The scales on which submissions are averaged. Arrays are `(rows, columns)`."""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.leaderboard.public_weights import MIN_PROBABILITY, Scale
from kaggle_blend.store.ledger.order import ranks
from kaggle_blend.tasks.prediction_types import PredictionType

# Where only the order counts, a file whose spread is further than this from the blend's is on another scale.
MAX_SPREAD_RATIO = 2.0


def votes(values: np.ndarray, classes: Sequence[float]) -> np.ndarray:
    """From a value among ordered classes to a column for each class, shared between the two nearest."""
    return np.column_stack([np.interp(values[:, 0], classes, indicator) for indicator in np.eye(len(classes))])


def encode(values: np.ndarray, scale: Scale, prediction: PredictionType) -> np.ndarray:
    if scale == "ranks":
        return ranks(values)
    values = values.astype(float)
    if scale == "values":
        return prediction.encode(values)
    values = values.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(values if prediction.has_class_columns else values / (1 - values))


def decode(blended: np.ndarray, scale: Scale, prediction: PredictionType) -> np.ndarray:
    """To what decision rules take."""
    if scale == "values":
        return prediction.decode(blended)
    if scale == "logits":
        blended = np.exp(blended if prediction.has_class_columns else -np.logaddexp(0, -blended))
    if prediction.has_class_columns:
        return blended / blended.sum(axis=1, keepdims=True)
    return blended


def is_on_other_scale(values: np.ndarray, reference: np.ndarray) -> bool:
    spread, usual = values.std(axis=0), reference.std(axis=0)
    is_shifted = np.abs(values.mean(axis=0) - reference.mean(axis=0)) > MAX_SPREAD_RATIO * usual
    return bool((is_shifted | (spread > MAX_SPREAD_RATIO * usual) | (usual > MAX_SPREAD_RATIO * spread)).any())


def on_scale_of(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The reference's values, in the order of `values`."""
    levels = (np.arange(len(reference)) + 0.5) / len(reference)
    pairs = zip(ranks(values).T, np.sort(reference, axis=0).T, strict=True)
    return np.column_stack([np.interp(column, levels, known) for column, known in pairs])
