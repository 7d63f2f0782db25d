"""Wrappers that take a score of one target, on rows with known answers, to groups and to several targets."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import flat

Score = Callable[[GroundTruth, np.ndarray], float]


def mean_of_scored(scores: np.ndarray | list[float], weights: np.ndarray | None = None) -> float:
    """A column or group that cannot be scored is NaN, and is skipped."""
    values = np.asarray(scores, float)
    weights = ~np.isnan(values) * (np.ones(len(values)) if weights is None else weights)
    if weights.any():
        return float(np.average(values[weights > 0], weights=weights[weights > 0]))
    return np.nan


def on_scored_rows(score: Score, truth: GroundTruth, y_pred: np.ndarray) -> float:
    if truth.scored_rows is not None:
        truth, y_pred = truth.scored, y_pred[truth.scored_rows]
    if len(truth) and (truth.weight is None or truth.weight.any()):
        return score(truth, y_pred)
    return np.nan


def per_target(score: Score, truth: GroundTruth, y_pred: np.ndarray) -> float:
    if len(truth.task.targets) == 1:
        return on_scored_rows(score, truth, y_pred)
    columns_of = truth.task.prediction.columns_of
    scores = [
        on_scored_rows(score, target_truth, np.ascontiguousarray(flat(y_pred[:, columns_of(index)])))
        for index, target_truth in enumerate(truth.by_target())
    ]
    return mean_of_scored(scores, truth.target_weights)


def per_group(score: Score, truth: GroundTruth, y_pred: np.ndarray) -> float:
    """Each value of `truth.by` counts once."""
    assert truth.by is not None
    order = np.argsort(truth.by, kind="stable")
    ungrouped, parts = replace(truth, by=None), np.split(order, np.flatnonzero(np.diff(truth.by[order])) + 1)
    return mean_of_scored([on_scored_rows(score, ungrouped.take(rows), y_pred[rows]) for rows in parts])
