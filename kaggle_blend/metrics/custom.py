"""The user's own metric.

A stand-in lends its shape. The function then gets a column a quantile, or the value and its standard deviation; the
time and the event; one group's relevance and scores at a time; or a column a class for one-hot columns and votes. A
function can be edited, so its stored scores are never trusted.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.metrics.scorer import Response, Scorer
from kaggle_blend.postprocess.label_sets import searched_label_threshold
from kaggle_blend.postprocess.rules import DecisionRule, ScaledSpread, SortedQuantiles
from kaggle_blend.postprocess.threshold_search import Decider, likeliest, searched_threshold
from kaggle_blend.tasks.distributions import ValueAndSpread
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import Scores
from kaggle_blend.tasks.targets import OneHot, Relevance, Survival, Target

Needs = Literal["values", "scores", "probabilities", "ranking", "labels"]
NEEDS = get_args(Needs)


@dataclass(frozen=True)
class Metric:
    """A metric of your own.

    Parameters
    ----------
    function : callable
        `function(y_true, y_pred)` returns a number, or NaN for a target or group that cannot be scored. It is called
        for one target, and one group of `by`, at a time, on the rows whose answer is known. It also receives
        `sample_weight`, `groups`, `columns` and, if `joint`, `target_weights`, where it has parameters of those names.
        For survival, `y_true` has two columns: the time and the event. For one-hot columns and votes it has a column
        a class, and each row adds up to 1.
    greater_is_better : bool
        Whether a higher score is better.
    needs : {"values", "scores", "probabilities", "ranking", "labels"}
        What `y_pred` is. Values are never clipped. "scores" may have any sign and scale, and only their order counts.
        "ranking" is probabilities of which only the order counts.
    stand_in : str, optional
        A built-in metric whose smooth loss the fast methods fit in this one's place. It also lends its shape:
        quantiles (`pinball@0.1,0.9`), a value and its spread (`gaussian_nll`), survival (`c_index`), candidates
        (`ndcg@10`) or soft labels (`logloss`). Without one, `auto` climbs the function itself.
    columns : sequence of str, optional
        Train columns that the function receives as the DataFrame `columns`.
    name : str, optional
        The name that is stored and shown. By default, the function's.
    joint : bool, default False
        Whether the function gets all targets at once, a column each. An empty cell is NaN in `y_true`.

    Examples
    --------
    >>> def cost(y_true, y_pred):
    ...     return np.mean(np.where(y_true == 1, 5, 1) * (y_true != y_pred))
    >>> metric = kb.Metric(cost, greater_is_better=False, needs="labels", stand_in="accuracy")
    >>> sorted(set(kb.blend(oof, y, metric=metric).predict(test).tolist()))
    [0, 1]
    """

    function: Callable[..., float]
    _: KW_ONLY
    greater_is_better: bool
    needs: Needs
    stand_in: str | None = None
    columns: Sequence[str] = ()
    name: str = ""
    joint: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", "custom"))
        object.__setattr__(self, "columns", (self.columns,) if isinstance(self.columns, str) else self.columns)
        if self.needs not in NEEDS:
            raise BlendError(f"Metric {self.name!r} cannot need {self.needs!r}. Choose from {format_list(NEEDS)}.")
        if self.stand_in:
            _response(self, built_in(self.stand_in))


def metric_traits(metric: Metric) -> dict[str, Any]:
    """What is stored of a metric beside its name. `Metric(function, name=name, **traits)` takes it back."""
    traits = {"greater_is_better": metric.greater_is_better, "needs": metric.needs, "stand_in": metric.stand_in}
    return traits | ({"joint": True} if metric.joint else {})


def _response(metric: Metric, other: Scorer) -> Response:
    """What the function is given, if `other` stands in for it."""
    needs = metric.needs
    if (other.takes_event and needs in ("values", "scores", "ranking")) or (other.k and needs in ("values", "scores")):
        return "scores"
    if other.response == "distribution" and needs == "values":
        return "distribution"
    if needs == "scores" and other.response != "distribution":
        if other.reads_numbers:
            return "scores"
        return "ranking"
    if needs == "ranking" and other.response == "scores":
        return "scores"
    if other.reads_numbers != (needs == "values"):
        raise BlendError(
            f"{metric.stand_in!r} cannot stand in for {metric.name!r}, which needs {needs}. "
            "Choose a regression metric for values, and a classification metric otherwise."
        )
    return needs


def scorer_of(metric: str | Metric) -> Scorer:
    if not isinstance(metric, Metric):
        if callable(metric):
            raise BlendError("Wrap your metric: kb.Metric(function, greater_is_better=..., needs=...).")
        return built_in(metric)
    score = partial(_call, metric, inspect.signature(metric.function).parameters)
    scorer = Scorer(metric.name, score, metric.greater_is_better, metric.needs, None, joint=metric.joint)
    if metric.needs == "labels":
        scorer = replace(scorer, default_rule=likeliest)
    other = None
    if metric.stand_in:
        other = built_in(metric.stand_in, quiet=True)
    if other:
        scorer = _shaped_like(replace(scorer, response=_response(metric, other)), other)
    elif metric.needs == "scores":
        scorer = replace(scorer, prediction=Scores)
    return replace(scorer, variant=partial(_for_target, other))


def _shaped_like(scorer: Scorer, other: Scorer) -> Scorer:
    scorer = replace(scorer, loss=other.loss, k=other.k, takes_event=other.takes_event)
    if scorer.response == "scores":
        prediction = other.prediction if other.response == "scores" else None
        return replace(scorer, prediction=prediction or Scores, target_scale=other.target_scale)
    if other.response != "scores":
        scorer = replace(scorer, prediction=other.prediction)
    if scorer.response in ("probabilities", "ranking"):
        scorer = replace(scorer, takes_soft_labels=other.takes_soft_labels)
    if scorer.response == other.response:
        scorer = replace(scorer, default_rule=other.default_rule, ordinal=other.ordinal)
    if scorer.response == other.response == "probabilities" or other.prediction is ValueAndSpread:
        return replace(scorer, tuned_rule=other.tuned_rule)
    if scorer.response == "distribution":
        return replace(scorer, tuned_rule=lambda *_: SortedQuantiles())
    return scorer


def _for_target(other: Scorer | None, scorer: Scorer, target: Target) -> Scorer:
    stand_in = other and other.for_target(target)
    scorer = replace(scorer, variant=None)
    if isinstance(target, Survival) and scorer.response == "scores":
        return replace(scorer, takes_event=True)
    if isinstance(target, Relevance) and stand_in and scorer.response != "labels":
        return replace(
            scorer, response="scores", loss=stand_in.loss, target_scale=stand_in.target_scale, prediction=None
        )
    sees_several = scorer.joint and len(target.names) > 1
    if scorer.response == "labels" and sees_several:
        return replace(
            scorer, default_rule=likeliest, tuned_rule=partial(searched_label_threshold, scorer.signed_score)
        )
    if scorer.response == "labels" and not scorer.ordinal:
        return replace(scorer, tuned_rule=partial(searched_threshold, scorer.signed_score))
    if scorer.prediction is ValueAndSpread and scorer.tuned_rule and not sees_several:
        return replace(scorer, tuned_rule=partial(_searched_spread, scorer.tuned_rule, scorer))
    return scorer


def _searched_spread(fit: Decider, scorer: Scorer, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    """The stand-in's rule, with its factor moved to where the metric itself is best."""
    rule = fit(truth, output)
    assert isinstance(rule, ScaledSpread)
    for step in (2, 1.4, 1.2, 1.1, 1.05):
        rules = [replace(rule, factor=rule.factor * change) for change in (1, step, 1 / step)]
        rule = max(rules, key=lambda one: scorer.signed_score(truth, one.apply(output)))
    return rule


def _y_true(truth: GroundTruth) -> np.ndarray:
    """As train has it, and the function's own copy."""
    target = truth.task.target
    if not target.has_codes:
        return truth.y.copy()
    if isinstance(target, OneHot):
        return (truth.y[:, None] == np.arange(len(target.classes))).astype(int)
    if truth.known is None:
        return target.labels(truth.y)
    return np.where(truth.known, target.labels(truth.y), np.nan)


def _call(metric: Metric, parameters: Collection[str], truth: GroundTruth, y_pred: np.ndarray) -> float:
    weights = {"sample_weight": truth.weight, "target_weights": truth.target_weights if metric.joint else None}
    for (key, given), weighted in zip(weights.items(), ("rows", "targets"), strict=True):
        if given is not None and key not in parameters:
            raise BlendError(f"The {weighted} have weights, so give metric {metric.name!r} a {key} parameter.")
    offered = weights | {"groups": truth.groups, "columns": truth.columns}
    extras = {key: value for key, value in offered.items() if key in parameters and value is not None}
    try:
        if metric.needs == "labels":
            predicted = truth.task.labels(y_pred)
        else:
            predicted = y_pred.astype(float)
        return float(metric.function(_y_true(truth), predicted, **extras))
    except Exception as error:
        raise BlendError(
            f"Metric {metric.name!r} failed ({type(error).__name__}: {error}). It was given "
            f"{format_list(['y_true', 'y_pred', *extras])} for {len(truth):,} rows, and must return one number."
        ) from error
