"""Any shape of prediction, restated as what it says of each row, how wrong it is there, and in which direction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, xlogy

from kaggle_blend.metrics.losses import AbsoluteError, LogLoss
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.distributions import Quantiles
from kaggle_blend.tasks.ground_truth import GroundTruth, group_means

SMALLEST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class RowErrors:
    """`output` and `residuals` are `(rows, columns)`. Residuals average 0 wherever the model cannot be bettered.

    `loss` has a number for each row, and `name` says what it is. `weight` has a mean of 1.
    """

    output: np.ndarray
    residuals: np.ndarray
    loss: np.ndarray
    name: str
    weight: np.ndarray


@dataclass(frozen=True)
class _Cells:
    """A loss and a residual for each cell, with NaN where the answer is unknown."""

    name: str
    loss: np.ndarray
    residuals: np.ndarray


def row_errors(truth: GroundTruth, metric: Scorer, oof: np.ndarray) -> RowErrors:
    """Every row must have a prediction and some answer."""
    prediction = truth.task.prediction.for_width(1 if metric.ordinal else oof.shape[1])
    point, expected = prediction.point(oof), prediction.expected(truth.y)
    if prediction.in_log_space or prediction.on_class_scale:
        point, expected = prediction.encode(point), prediction.encode(expected)
    weight, output = _weights(truth, metric), point
    if isinstance(prediction, Quantiles):
        levels, output = np.array(prediction.levels), oof
        errors = np.repeat(expected, len(levels), axis=1) - oof
        cells = _pinball("pinball loss", errors, np.tile(levels, expected.shape[1]))
    elif metric.response in ("scores", "ranking", "labels", "top"):
        cells = _after_calibration(point, expected, weight, truth.by)
    elif isinstance(metric.loss, AbsoluteError):
        cells = _absolute(point, expected, metric.loss)
    elif isinstance(metric.loss, LogLoss) and prediction.holds_probabilities:
        cells = _log_loss(point, expected, prediction.has_class_columns)
    else:
        name = "squared error"
        if prediction.in_log_space:
            name = "squared log error"
        cells = _Cells(name, (expected - point) ** 2, expected - point)

    if prediction.is_order_only:
        output = _ranks(_within_groups(point, truth.by))
    elif metric.response == "scores":
        output = _within_groups(point, truth.by)
    elif prediction.link == "logit" and point.min() >= 0 and point.max() <= 1:
        output = logit(point.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    residuals = np.nan_to_num(cells.residuals) * weight[:, None]
    if prediction.has_class_columns:
        return RowErrors(output, residuals, cells.loss.sum(axis=1), cells.name, weight)
    if len(truth.task.targets) == 1:
        return RowErrors(output, residuals, cells.loss.mean(axis=1), cells.name, weight)
    # Targets may differ in their units, so each is measured against its own mean loss.
    is_known, loss = ~np.isnan(cells.loss), np.nan_to_num(cells.loss)
    usual = _or_one(loss.sum(axis=0) / _or_one(is_known.sum(axis=0)))
    loss = (loss / usual).sum(axis=1) / is_known.sum(axis=1)
    output, residuals = (values / _or_one(values.std(axis=0)) for values in (output, residuals))
    return RowErrors(output, residuals, loss, f"scaled {cells.name}", weight)


def _weights(truth: GroundTruth, metric: Scorer) -> np.ndarray:
    weight = np.ones(len(truth))
    if truth.weight is not None:
        weight = weight * truth.weight
    if metric.loss and metric.loss.weighting and truth.y.ndim == 1:
        weight = weight * metric.loss.weighting(truth)
    return weight / weight.mean()


def _pinball(name: str, errors: np.ndarray, levels: np.ndarray | float) -> _Cells:
    slopes = np.where(errors == 0, 0, np.sign(errors) / 2 + levels - 0.5)
    return _Cells(name, slopes * errors, slopes)


def _absolute(point: np.ndarray, expected: np.ndarray, loss: AbsoluteError) -> _Cells:
    cells = _pinball("absolute error", expected - point, loss.quantile)
    if not loss.relative:
        return _Cells(cells.name, 2 * cells.loss, cells.residuals)
    size = np.abs(expected)
    if loss.symmetric:
        size = (size + np.abs(point)) / 2
    size = np.where(size > 0, size, np.inf)
    residuals = cells.residuals
    if not loss.symmetric:
        residuals = residuals * np.abs(point) / size
    return _Cells("relative error", 2 * cells.loss / size, residuals)


def _log_loss(point: np.ndarray, expected: np.ndarray, has_class_columns: bool) -> _Cells:
    loss = -xlogy(expected, point.clip(SMALLEST_PROBABILITY))
    if not has_class_columns:
        loss -= xlogy(1 - expected, (1 - point).clip(SMALLEST_PROBABILITY))
    return _Cells("log loss", loss, expected - point)


def _after_calibration(point: np.ndarray, expected: np.ndarray, weight: np.ndarray, by: np.ndarray | None) -> _Cells:
    """The metric heeds only order or a decision, so a wrong scale is no error, nor is a group's level under `by`."""
    from sklearn.isotonic import IsotonicRegression

    errors = np.full(expected.shape, np.nan)
    for place in range(expected.shape[1]):
        rows = np.flatnonzero(~np.isnan(expected[:, place]))
        if not len(rows):
            continue
        pair = np.column_stack([point[rows, place], expected[rows, place]])
        if by is not None:
            pair = _within_groups(pair, by[rows])
        # Ranks, since the fit takes values that are very close for equal.
        calibrated = IsotonicRegression().fit_transform(
            _ranks(pair[:, :1])[:, 0], pair[:, 1], sample_weight=weight[rows]
        )
        errors[rows, place] = pair[:, 1] - calibrated
    return _Cells("squared error after calibration", errors**2, errors)


def _within_groups(values: np.ndarray, by: np.ndarray | None) -> np.ndarray:
    if by is None:
        return values
    return values - group_means(values, by)


def _ranks(values: np.ndarray) -> np.ndarray:
    from scipy.stats import rankdata

    return rankdata(values, axis=0) / len(values)


def _or_one(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1)
