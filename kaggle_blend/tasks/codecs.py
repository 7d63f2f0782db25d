"""Tasks as JSON. The names and keys here are the file format."""

from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.distributions import Quantiles, ValueAndSpread
from kaggle_blend.tasks.prediction_types import (
    ClassProbabilities,
    LogValues,
    OrdinalProbabilities,
    PredictionType,
    Probabilities,
    Scores,
    Values,
)
from kaggle_blend.tasks.task import Task

# Each target, and what models predict for it unless the metric asks for something else.
TARGETS: dict[str, tuple[type[targets.Target], type[PredictionType]]] = {
    "regression": (targets.Continuous, Values),
    "binary": (targets.Binary, Probabilities),
    "multiclass": (targets.Multiclass, ClassProbabilities),
    "ordinal": (targets.Ordinal, OrdinalProbabilities),
    "one_hot": (targets.OneHot, ClassProbabilities),
    "soft_classes": (targets.SoftClasses, ClassProbabilities),
    "soft_binary": (targets.SoftBinary, Probabilities),
    "label_sets": (targets.LabelSets, Probabilities),
    "relevance": (targets.Relevance, Scores),
    "survival": (targets.Survival, Scores),
}


def _kind(target: targets.Target) -> str:
    return next(kind for kind, (target_type, _) in TARGETS.items() if type(target) is target_type)


def usual_task(target: targets.Target) -> Task:
    return Task(TARGETS[_kind(target)][1](target))


def task_to_json(task: Task) -> dict[str, Any]:
    """Whether values are blended in logarithms is stored beside this: in the metric, or in a recipe's `space`."""
    fields: dict[str, Any] = {"kind": _kind(task.target), "targets": list(task.targets), "classes": list(task.classes)}
    match task.target:
        case targets.LabelSets(column=column, separator=separator):
            fields |= {"column": column, "separator": separator}
        case targets.Survival(event=event, marks_censored=marks_censored):
            fields["event"] = event
            if marks_censored:
                fields["marks_censored"] = True
    match task.prediction:
        case Scores(order_only=order_only):
            fields["prediction"] = {"type": "scores", "order_only": order_only}
        case Quantiles(levels=levels):
            fields["prediction"] = {"type": "quantiles", "levels": list(levels)}
        case ValueAndSpread():
            fields["prediction"] = {"type": "value_and_spread"}
    return fields


def task_from_json(fields: dict[str, Any], in_log_space: bool = False) -> Task:
    target = _target(fields)
    match fields.get("prediction"):
        case None:
            if in_log_space:
                return Task(LogValues(target))
            return usual_task(target)
        case {"type": "scores", "order_only": order_only}:
            return Task(Scores(target, order_only))
        case {"type": "quantiles", "levels": levels}:
            return Task(Quantiles(target, tuple(levels)))
        case {"type": "value_and_spread"}:
            return Task(ValueAndSpread(target))
    raise _unknown(fields["prediction"]["type"])


def _target(fields: dict[str, Any]) -> targets.Target:
    kind, names, classes = fields["kind"], tuple(fields["targets"]), tuple(fields["classes"])
    if kind not in TARGETS:
        raise _unknown(kind)
    if kind == "label_sets":
        return targets.LabelSets(names, classes, fields["column"], fields["separator"])
    if kind == "survival":
        return targets.Survival(names, classes, fields["event"], fields.get("marks_censored", False))
    return TARGETS[kind][0](names, classes)


def _unknown(name: str) -> BlendError:
    return BlendError(f"This competition is of the kind {name!r}, which this version lacks. Upgrade kaggle_blend.")
