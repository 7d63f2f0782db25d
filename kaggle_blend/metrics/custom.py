"""The user's own metric."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.postprocess.threshold_search import likeliest, searched_threshold
from kaggle_blend.tasks.ground_truth import GroundTruth

NEEDS = ("values", "probabilities", "ranking", "labels")


@dataclass(frozen=True)
class Metric:
    """A metric of your own: `function(y_true, y_pred)` returns a number.

    `needs` says what `y_pred` is: "values", "probabilities", "ranking" (probabilities of which only
    the order counts) or "labels". `stand_in` names a built-in metric whose smooth loss the fast
    methods fit in its place. The function also receives `sample_weight`, `groups` and `columns` (a
    DataFrame of the train columns named here) if it has parameters of those names.
    """

    function: Callable[..., float]
    _: KW_ONLY
    greater_is_better: bool
    needs: Literal["values", "probabilities", "ranking", "labels"]
    stand_in: str | None = None
    columns: Sequence[str] = ()
    name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", "custom"))
        object.__setattr__(self, "columns", (self.columns,) if isinstance(self.columns, str) else self.columns)
        if self.needs not in NEEDS:
            raise BlendError(f"Metric {self.name!r} cannot need {self.needs!r}. Choose from {format_list(NEEDS)}.")
        if self.stand_in and (built_in(self.stand_in).reads_numbers) != (self.needs == "values"):
            raise BlendError(
                f"{self.stand_in!r} cannot stand in for {self.name!r}, which needs {self.needs}. "
                "Choose a regression metric for values, and a classification metric otherwise."
            )


def scorer_of(metric: str | Metric) -> Scorer:
    if not isinstance(metric, Metric):
        if callable(metric):
            raise BlendError("Wrap your metric: kb.Metric(function, greater_is_better=..., needs=...).")
        return built_in(metric)
    score = partial(_call, metric, inspect.signature(metric.function).parameters)
    own = Scorer(metric.name, score, metric.greater_is_better, metric.needs, None)
    if metric.needs == "labels":
        own = replace(own, default_rule=likeliest)
    if metric.stand_in:
        other = built_in(metric.stand_in)
        own = replace(own, loss=other.loss, prediction=other.prediction)
        if metric.needs == other.response:
            own = replace(own, default_rule=other.default_rule, ordinal=other.ordinal)
    if metric.needs == "labels" and not own.ordinal:
        own = replace(own, tuned_rule=partial(searched_threshold, own.signed_score))
    return own


def _call(metric: Metric, parameters: Any, truth: GroundTruth, decided: np.ndarray) -> float:
    if truth.weight is not None and "sample_weight" not in parameters:
        raise BlendError(f"The rows have weights, so give metric {metric.name!r} a sample_weight parameter.")
    offered = {"sample_weight": truth.weight, "groups": truth.groups, "columns": truth.columns}
    extras = {key: value for key, value in offered.items() if key in parameters and value is not None}
    y = truth.y if metric.needs == "values" else truth.task.labels(truth.y)
    try:
        predicted = truth.task.labels(decided) if metric.needs == "labels" else decided.astype(float)
        return float(metric.function(y.copy(), predicted, **extras))
    except Exception as fault:
        raise BlendError(
            f"Metric {metric.name!r} failed ({type(fault).__name__}: {fault}). It was given "
            f"{format_list(['y_true', 'y_pred', *extras])} for {len(y):,} rows, and must return one number."
        ) from fault
