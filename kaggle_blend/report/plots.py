"""The plots of a fitted blend. Each draws on one matplotlib Axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.ensemble.cross_fit import CrossFitResult, fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.gain import model_decided, paired_margin
from kaggle_blend.ensemble.methods.fixed import Mean
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.postprocess.rules import DecisionRule, Thresholds, expected_class
from kaggle_blend.report.display import printable
from kaggle_blend.tasks.targets import flat

BLUE, ORANGE, GREY = "#3b7dd8", "#e8833a", "#8a8f98"
MAX_MODELS, MAX_POINTS, LONGEST_LABEL = 15, 4_000, 32


@dataclass(frozen=True)
class PlotData:
    """What the plots are drawn from. `test` is the blend's output on the test rows."""

    dataset: OOFDataset
    held_out: CrossFitResult
    rule: DecisionRule
    weights: pd.Series | None
    drop_one: Callable[[], pd.Series]
    test: np.ndarray | None

    @property
    def metric(self) -> str:
        return f"{_text(self.dataset.metric.name)} ({self.dataset.metric.direction})"

    def best_models(self, most: int = MAX_MODELS) -> list[str]:
        return list(self.dataset.model_scores.index[:most])

    def first_target(self) -> tuple[Any, np.ndarray, str]:
        """The truth and the cross-fitted output of the first target, and a note if there are others."""
        truth = self.dataset.truth.take(self.dataset.scored_rows).by_target()[0]
        task = self.dataset.truth.task
        note = f": {_text(task.targets[0])}, first of {len(task.targets)}" if len(task.targets) > 1 else ""
        return truth, flat(self.held_out.output[:, task.prediction.columns_of(0)]), note


def _text(name: object) -> str:
    """Kept from being read as mathematics."""
    text = printable(name)
    if len(text) > LONGEST_LABEL:
        text = f"{text[: LONGEST_LABEL - 10]}…{text[-9:]}"
    return text.replace("$", r"\$")


def _finish(ax: Any, title: str, x: str, y: str = "") -> None:
    ax.set_title(title, loc="left", fontsize="medium")
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)


def _name_rows(ax: Any, names: Sequence[str], title: str, x: str, hidden: int) -> None:
    ax.set_yticks(range(len(names)), [_text(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False)
    _finish(ax, title + (f"\n{pluralize(hidden, 'more model')} not shown" if hidden else ""), x)


def folds(subject: PlotData, ax: Any) -> None:
    dataset, names = subject.dataset, subject.best_models()
    spans = [slice(start, stop) for start, stop in zip(dataset.bounds, dataset.bounds[1:], strict=False)]
    for place, name in enumerate(names):
        decided = dataset.decided(name)
        scores = np.array([dataset.metric.score_rows(dataset.truth, decided, rows) for rows in spans])
        low, first, median, third, high = np.nanpercentile(scores, [0, 25, 50, 75, 100])
        # Drawn by hand because boxplot's argument for lying down differs between matplotlib versions.
        ax.hlines(place, low, high, color=GREY, zorder=1)
        ax.barh(place, third - first, 0.55, first, color="#c9dcf5", edgecolor=BLUE, zorder=2)
        ax.vlines(median, place - 0.275, place + 0.275, color=ORANGE, linewidth=2, zorder=3)
        ax.plot(scores, np.full(len(scores), place), ".", color=BLUE, markersize=4, zorder=4)
    ax.use_sticky_edges = False
    _name_rows(ax, names, "Score in each fold", subject.metric, len(dataset.names) - len(names))


def scores(subject: PlotData, ax: Any) -> None:
    dataset, names = subject.dataset, subject.best_models(MAX_MODELS - 2)
    mean = fit_blend(dataset, Mean()).held_out
    best = model_decided(dataset, names[0])
    assert mean is not None
    rows = [
        ("the blend", subject.held_out.score, subject.held_out.decided, ORANGE),
        ("plain mean", mean.score, mean.decided, GREY),
    ]
    rows += [(name, dataset.model_scores[name], model_decided(dataset, name), BLUE) for name in names]
    for place, (_, score, decided, colour) in enumerate(rows):
        ax.errorbar(score, place, xerr=paired_margin(dataset, decided, best), fmt="o", color=colour, capsize=3)
    ax.axvline(dataset.model_scores.iloc[0], color=GREY, linestyle=":", zorder=0)
    title = "Scores, with 95% bars against the best model"
    _name_rows(ax, [row[0] for row in rows], title, subject.metric, len(dataset.names) - len(names))


def _bars(ax: Any, values: pd.Series, title: str, x: str) -> None:
    shown = values[values.abs().sort_values(ascending=False, kind="stable").index[:MAX_MODELS]].sort_values(
        ascending=False
    )
    ax.barh(range(len(shown)), shown, 0.65, color=np.where(shown < 0, ORANGE, BLUE))
    ax.axvline(0, color=GREY, linewidth=0.8)
    _name_rows(ax, shown.index, title, x, len(values) - len(shown))


def weights(subject: PlotData, ax: Any) -> None:
    if subject.weights is None:
        raise BlendError("A meta-learner has no weights. Plot 'drop_one' to see which models help.")
    _bars(ax, subject.weights, "Weights", "weight")


def drop_one(subject: PlotData, ax: Any) -> None:
    _bars(ax, 100 * subject.drop_one().fillna(0), "What each model adds", "rise in held-out loss without it, %")


def correlation(subject: PlotData, ax: Any) -> None:
    from scipy.cluster.hierarchy import leaves_list, linkage

    dataset, ranked = subject.dataset, subject.dataset.model_scores
    if subject.weights is not None:
        ranked = subject.weights[ranked.index].abs().sort_values(ascending=False, kind="stable")
    names = list(ranked.index[: MAX_MODELS + 5])
    rows = slice(None, None, 1 + len(dataset.truth) // 100_000)
    goals = [problem.goal[rows] for problem in dataset.problems]
    goal = (
        goals[0] == np.arange(dataset.prediction.width)[:, None]
        if dataset.problems[0].link == "log"
        else np.array(goals)
    )
    errors = np.array([(dataset.values(name, rows) - goal).ravel() for name in names])
    with np.errstate(all="ignore"):
        matrix = np.nan_to_num(np.atleast_2d(np.corrcoef(errors)))
    distances = (1 - matrix)[np.triu_indices(len(names), 1)].clip(0)
    order = leaves_list(linkage(distances, "average", optimal_ordering=True)) if len(names) > 2 else range(len(names))
    ax.figure.colorbar(ax.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmax=1), ax=ax, shrink=0.8)
    labels = [_text(names[place]) for place in order]
    size = "small" if len(names) < 12 else "x-small"
    ax.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=size)
    ax.set_yticks(range(len(names)), labels, fontsize=size)
    hidden = len(dataset.names) - len(names)
    _finish(ax, "Correlation of errors" + (f"\n{pluralize(hidden, 'more model')} not shown" if hidden else ""), "")


def distributions(subject: PlotData, ax: Any) -> None:
    if subject.test is None:
        raise BlendError("This blend has no test predictions to compare. Make it with comp.blend().")
    (_, oof, note), prediction = subject.first_target(), subject.dataset.prediction
    parts = [prediction.to_model(part) for part in (oof, flat(subject.test[:, prediction.columns_of(0)]))]
    parts = [part if part.ndim == 1 else part.max(axis=1) for part in parts]
    bins = int(np.clip(np.sqrt(min(map(len, parts))), 5, 50))
    edges = np.histogram_bin_edges(np.quantile(np.concatenate(parts), [0.001, 0.999]), bins)
    for part, label, colour in zip(parts, ("out of fold", "test"), (BLUE, ORANGE), strict=True):
        ax.stairs(np.histogram(part, edges)[0] / len(part), edges, label=label, color=colour, linewidth=1.6)
    ax.legend(frameon=False)
    _finish(
        ax,
        f"The blend on OOF and test rows{note}",
        "prediction" if oof.ndim == 1 else "top probability",
        "share of rows",
    )


def fit(subject: PlotData, ax: Any) -> None:
    if not subject.dataset.prediction.holds_probabilities:
        return _residuals(subject, ax)
    has_threshold = isinstance(subject.rule, Thresholds) and len(subject.rule.cuts) == 1
    return _threshold(subject, ax) if has_threshold else _calibration(subject, ax)


def _residuals(subject: PlotData, ax: Any) -> None:
    (truth, output, note), prediction = subject.first_target(), subject.dataset.prediction
    rows, y = slice(None, None, 1 + len(truth) // MAX_POINTS), truth.y
    if prediction.in_log_space:
        output, y = prediction.encode(output), prediction.encode(y)
    ax.plot(output[rows], (y - output)[rows], ".", color=BLUE, alpha=0.3, markersize=4)
    ax.axhline(0, color=ORANGE)
    scale = " (log1p)" if prediction.in_log_space else " (class scale)" if prediction.on_class_scale else ""
    _finish(ax, f"Residuals{note}", f"cross-fitted prediction{scale}", "target - prediction")


def _threshold(subject: PlotData, ax: Any) -> None:
    truth, output, note = subject.first_target()
    values = expected_class(output)
    cuts = np.unique(np.quantile(output, np.linspace(0.005, 0.995, 80)))
    ax.plot(cuts, [subject.dataset.metric.score(truth, Thresholds([cut]).apply(values)) for cut in cuts], color=BLUE)
    assert isinstance(subject.rule, Thresholds)
    ax.axvline(subject.rule.cuts[0], color=ORANGE, label=f"chosen: {subject.rule.cuts[0]:.3f}")
    ax.legend(frameon=False)
    _finish(ax, f"Score against the threshold{note}", "threshold", subject.metric)


def _calibration(subject: PlotData, ax: Any) -> None:
    truth, output, note = subject.first_target()
    hits = (truth.y if output.ndim == 1 else truth.y[:, None] == np.arange(output.shape[1])).ravel()
    chances = output.ravel()
    bins = np.array_split(np.argsort(chances), int(np.clip(len(chances) // 100, 3, 25)))
    said, seen = (np.array([values[rows].mean() for rows in bins]) for values in (chances, hits))
    ax.plot([0, said.max()], [0, said.max()], ":", color=GREY)
    ax.plot(said, seen, "o-", color=BLUE, markersize=4)
    _finish(ax, f"Calibration{note}", "cross-fitted probability", "observed rate")


PLOTS: dict[str, Callable[[PlotData, Any], None]] = {
    plot.__name__: plot for plot in (scores, folds, weights, drop_one, correlation, distributions, fit)
}


def draw(subject: PlotData, kind: str, ax: Any) -> Any:
    if kind not in PLOTS:
        raise BlendError(f"There is no plot {kind!r}. Choose from {', '.join(PLOTS)}.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    PLOTS[kind](subject, ax)
    return ax
