"""The plots of a fitted blend. Each draws on one matplotlib Axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kaggle_blend.ensemble.cross_fit import fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.gain import model_decided, paired_margin
from kaggle_blend.ensemble.methods.fixed import Mean
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.lazy import pd
from kaggle_blend.report.fit_plots import fit
from kaggle_blend.report.plot_data import BLUE, GREY, MAX_MODELS, ORANGE, PlotData, finish, label_text

__all__ = ["BLUE", "GREY", "ORANGE", "PLOTS", "PlotData", "draw"]

MAX_CORRELATED_VALUES = 200_000


def _not_shown(models: int) -> str:
    if models:
        return f"\n{pluralize(models, 'more model')} not shown"
    return ""


def _name_rows(ax: Any, names: Sequence[str], title: str, x: str, hidden: int) -> None:
    ax.set_yticks(range(len(names)), [label_text(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False)
    finish(ax, title + _not_shown(hidden), x)


def folds(data: PlotData, ax: Any) -> None:
    dataset, names = data.dataset, data.best_models()
    spans = [slice(start, stop) for start, stop in zip(dataset.bounds, dataset.bounds[1:], strict=False)]
    for row, name in enumerate(names):
        decided = dataset.decided(name)
        scores = np.array([dataset.metric.score_rows(dataset.truth, decided, rows) for rows in spans])
        if np.isnan(scores).all():
            continue
        low, first, median, third, high = np.nanpercentile(scores, [0, 25, 50, 75, 100])
        # Drawn by hand because boxplot's argument for lying down differs between matplotlib versions.
        ax.hlines(row, low, high, color=GREY, zorder=1)
        ax.barh(row, third - first, 0.55, first, color="#c9dcf5", edgecolor=BLUE, zorder=2)
        ax.vlines(median, row - 0.275, row + 0.275, color=ORANGE, linewidth=2, zorder=3)
        ax.plot(scores, np.full(len(scores), row), ".", color=BLUE, markersize=4, zorder=4)
    ax.use_sticky_edges = False
    _name_rows(ax, names, "Score in each fold", data.metric, len(dataset.names) - len(names))


def scores(data: PlotData, ax: Any) -> None:
    dataset, names = data.dataset, data.best_models(MAX_MODELS - 2)
    mean = fit_blend(dataset, Mean()).held_out
    best = model_decided(dataset, names[0])
    assert mean is not None
    rows = [
        ("the blend", data.held_out.score, data.held_out.decided, ORANGE),
        ("plain mean", mean.score, mean.decided, GREY),
    ]
    rows += [(name, dataset.model_scores[name], model_decided(dataset, name), BLUE) for name in names]
    for row, (_, score, decided, colour) in enumerate(rows):
        ax.errorbar(score, row, xerr=paired_margin(dataset, decided, best), fmt="o", color=colour, capsize=3)
    ax.axvline(dataset.best_score, color=GREY, linestyle=":", zorder=0)
    title = "Scores, with 95% bars against the best model"
    _name_rows(ax, [label for label, *_ in rows], title, data.metric, len(dataset.names) - len(names))


def _bars(ax: Any, values: pd.Series, title: str, x: str) -> None:
    shown = values[values.abs().sort_values(ascending=False, kind="stable").index[:MAX_MODELS]].sort_values(
        ascending=False
    )
    ax.barh(range(len(shown)), shown, 0.65, color=np.where(shown < 0, ORANGE, BLUE))
    ax.axvline(0, color=GREY, linewidth=0.8)
    _name_rows(ax, shown.index, title, x, len(values) - len(shown))


def weights(data: PlotData, ax: Any) -> None:
    if data.weights is None:
        raise BlendError("A meta-learner has no weights. Plot 'drop_one' to see which models help.")
    _bars(ax, data.weights, "Weights", "weight")


def drop_one(data: PlotData, ax: Any) -> None:
    _bars(ax, 100 * data.drop_one().fillna(0), "What each model adds", "rise in held-out loss without it, %")


def _errors(dataset: OOFDataset, names: Sequence[str]) -> np.ndarray:
    """`(models, cells)`, with targets made alike in spread. Scores have no errors, and stand for themselves."""
    prediction = dataset.prediction
    rows = slice(None, None, 1 + len(dataset.truth) * prediction.width // MAX_CORRELATED_VALUES)
    expected = prediction.expected(dataset.truth.y[rows])
    if prediction.in_log_space or prediction.on_class_scale:
        expected = prediction.encode(expected)
    errors = np.array([prediction.point(dataset.values(name, rows).T) for name in names], float)
    known = ~np.isnan(expected)
    errors = np.where(known, errors - expected if prediction.has_target_units else errors, 0)
    if not prediction.holds_probabilities:
        errors /= np.sqrt((errors**2).sum(axis=(0, 1)) / known.sum(axis=0).clip(1)).clip(1e-300)
    return errors[:, known]


def correlation(data: PlotData, ax: Any) -> None:
    from scipy.cluster.hierarchy import leaves_list, linkage

    dataset, ranked = data.dataset, list(data.dataset.model_scores)
    if data.weights is not None:
        ranked = list(data.weights[ranked].abs().sort_values(ascending=False, kind="stable").index)
    names = ranked[: MAX_MODELS + 5]
    errors = _errors(dataset, names)
    with np.errstate(all="ignore"):
        matrix = np.nan_to_num(np.atleast_2d(np.corrcoef(errors)))
    distances = (1 - matrix)[np.triu_indices(len(names), 1)].clip(0)
    if len(names) > 2:
        order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    else:
        order = range(len(names))
    ax.figure.colorbar(ax.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmax=1), ax=ax, shrink=0.8)
    labels = [label_text(names[index]) for index in order]
    size = "small" if len(names) < 12 else "x-small"
    ax.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=size)
    ax.set_yticks(range(len(names)), labels, fontsize=size)
    hidden = len(dataset.names) - len(names)
    what = "scores"
    if dataset.prediction.has_target_units:
        what = "errors"
    finish(ax, f"Correlation of {what}{_not_shown(hidden)}", "")


def distributions(data: PlotData, ax: Any) -> None:
    if data.test is None:
        raise BlendError("This blend has no test predictions to compare. Make it with comp.blend().")
    prediction = data.dataset.prediction
    parts = [prediction.point(prediction.to_model(part)) for part in (data.held_out.output, data.test)]
    parts = [part.max(axis=1) if prediction.has_class_columns else part[:, data.target] for part in parts]
    parts = [part[np.isfinite(part)] for part in parts]
    bins = int(np.clip(np.sqrt(min(map(len, parts))), 5, 50))
    edges = np.histogram_bin_edges(np.quantile(np.concatenate(parts), [0.001, 0.999]), bins)
    for part, label, colour in zip(parts, ("out of fold", "test"), (BLUE, ORANGE), strict=True):
        ax.stairs(np.histogram(part, edges)[0] / len(part), edges, label=label, color=colour, linewidth=1.6)
    ax.legend(frameon=False)
    what = "prediction"
    if prediction.has_class_columns:
        what = "top probability"
    finish(ax, f"The blend on OOF and test rows{data.target_note}", what, "share of rows")


PLOTS: dict[str, Callable[[PlotData, Any], None]] = {
    plot.__name__: plot for plot in (scores, folds, weights, drop_one, correlation, distributions, fit)
}


def draw(data: PlotData, kind: str, ax: Any) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    PLOTS[kind](data, ax)
    return ax
