"""Submissions under a metric that looks only at their order."""

import numpy as np

from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.tasks.prediction_types import Scores


def only_order_counts(artifacts: Artifacts) -> bool:
    prediction = artifacts.task.prediction
    return artifacts.metric.order_only or (isinstance(prediction, Scores) and prediction.order_only)


def ranks(values: np.ndarray) -> np.ndarray:
    """Between 0 and 1, in each column. Ties share their mean rank."""
    ranked = np.empty(values.shape)
    for column, ranks in zip(values.T, ranked.T, strict=True):
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:] = (np.cumsum(counts) - counts / 2)[places] / len(column)
    return ranked
