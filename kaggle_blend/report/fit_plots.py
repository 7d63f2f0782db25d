"""How well the cross-fitted blend fits, drawn as suits the type of prediction."""

from typing import Any

import numpy as np

from kaggle_blend.lazy import pd
from kaggle_blend.postprocess.rules import Thresholds, expected_class
from kaggle_blend.report.plot_data import BLUE, GREY, MAX_POINTS, ORANGE, PlotData, finish
from kaggle_blend.tasks.targets import flat

MAX_CELLS = 2_000_000


def fit(data: PlotData, ax: Any) -> None:
    prediction = data.dataset.prediction
    if prediction.holds_probabilities:
        has_threshold = isinstance(data.rule, Thresholds) and len(data.rule.cuts) == 1
        if has_threshold and len(prediction.target.names) == 1:
            plot = _threshold
        else:
            plot = _calibration
    elif not prediction.has_target_units:
        plot = _target_by_score
    elif prediction.has_spread_columns:
        plot = _spread
    else:
        if len({output.quantile for output in prediction.outputs}) > 1:
            plot = _coverage
        else:
            plot = _residuals
    plot(data, ax)


def _binned_means(x: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Of `x` and the others, over bins of `x` that hold equally many."""
    bins = np.array_split(np.argsort(x, kind="stable"), min(len(x), int(np.clip(len(x) // 100, 3, 25))))
    return [np.array([values[rows].mean() for rows in bins]) for values in (x, *others)]


def _against_diagonal(ax: Any, said: np.ndarray, observed: np.ndarray) -> None:
    ax.plot([0, said.max()], [0, said.max()], ":", color=GREY)
    ax.plot(said, observed, "o-", color=BLUE, markersize=4)


def _residuals(data: PlotData, ax: Any) -> None:
    (truth, values), prediction = data.one_target(data.held_out.output), data.dataset.prediction
    rows = slice(None, None, 1 + len(truth) // MAX_POINTS)
    output, y = values[rows, 0], truth.y[rows]
    if prediction.in_log_space:
        output, y = prediction.encode(output), prediction.encode(y)
    ax.plot(output, y - output, ".", color=BLUE, alpha=0.3, markersize=4)
    ax.axhline(0, color=ORANGE)
    scale = " (log1p)"
    if not prediction.in_log_space:
        scale = " (class scale)" if prediction.on_class_scale else ""
    finish(ax, f"Residuals{data.target_note}", f"cross-fitted prediction{scale}", "target - prediction")


def _threshold(data: PlotData, ax: Any) -> None:
    truth, output = data.one_target(data.held_out.output)
    values = expected_class(flat(output))
    cuts = np.unique(np.quantile(values, np.linspace(0.005, 0.995, 80)))
    ax.plot(cuts, [data.dataset.metric.score(truth, Thresholds([cut]).apply(values)) for cut in cuts], color=BLUE)
    assert isinstance(data.rule, Thresholds)
    ax.axvline(data.rule.cuts[0], color=ORANGE, label=f"chosen: {data.rule.cuts[0]:.3f}")
    ax.legend(frameon=False)
    finish(ax, "Score against the threshold", "threshold", data.metric)


def _calibration(data: PlotData, ax: Any) -> None:
    """All classes or labels together."""
    rows = slice(None, None, 1 + data.held_out.output.size // MAX_CELLS)
    proba, hits = data.held_out.output[rows], data.dataset.prediction.expected(data.truth.y[rows])
    known, targets = ~np.isnan(hits), len(data.truth.task.targets)
    _against_diagonal(ax, *_binned_means(proba[known], hits[known]))
    note = f": all {targets:,} targets" if targets > 1 else ""
    finish(ax, f"Calibration{note}", "cross-fitted probability", "observed rate")


def _target_by_score(data: PlotData, ax: Any) -> None:
    truth, output = data.one_target(data.held_out.output)
    scores, target = pd.Series(output[:, 0]), truth.task.target
    ranked = scores if truth.by is None else scores.groupby(truth.by)
    percentiles = 100 * (ranked.rank() - 0.5) / (len(scores) if truth.by is None else ranked.transform("size"))
    expected = truth.task.prediction.expected(truth.y)[:, 0]
    ax.plot(*_binned_means(percentiles.to_numpy(), expected), "o-", color=BLUE, markersize=4)
    ax.axhline(expected.mean(), color=GREY, linestyle=":")
    x = "percentile of the cross-fitted score" + ("" if truth.by is None else " in its group")
    finish(ax, f"The target by score{data.target_note}", x, f"mean {target.expected_name}")


def _coverage(data: PlotData, ax: Any) -> None:
    """All targets together, after the decision rule."""
    outputs, y = data.dataset.prediction.outputs, data.truth.y.reshape(len(data.truth), -1)
    levels, known = sorted({output.quantile or 0.0 for output in outputs}), ~np.isnan(y)
    quantiles = data.held_out.decided.reshape(*y.shape, len(levels))[known]
    # A tie counts half, since a target of counts often equals its quantile.
    below = ((y[known][:, None] < quantiles).mean(axis=0) + (y[known][:, None] <= quantiles).mean(axis=0)) / 2
    _against_diagonal(ax, np.array(levels), below)
    finish(ax, "Coverage of the quantiles", "level", "share of targets below the quantile")


def _spread(data: PlotData, ax: Any) -> None:
    truth, output = data.one_target(data.held_out.decided)
    spread, squares = _binned_means(output[:, 1], (truth.y - output[:, 0]) ** 2)
    _against_diagonal(ax, spread, np.sqrt(squares))
    finish(ax, f"Errors against the spread{data.target_note}", "cross-fitted standard deviation", "RMS error")
