"""One target's training rows as plain classes or values. Until they get features, their `x` is their places."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.features.steps import Labels
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.rows import Rows
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task
from kaggle_blend.training.data import Objective, TrainingData
from kaggle_blend.training.fold_features import Supervision


def known_rows(truth: GroundTruth, splitter: InnerSplitter) -> Rows:
    """Those with an answer."""
    places = np.arange(len(truth))
    rows = Rows(places, truth.y, truth.weight, splitter, queries=truth.by)
    if truth.known is None:
        return rows
    return rows.take(places[truth.known])


def sampled(rows: Rows, count: int | None, fold: int) -> Rows:
    """The latest ones in time, and otherwise other ones for each fold."""
    if count is None or len(rows) <= count:
        return rows
    if rows.splitter.steps is not None:
        return rows.take(np.sort(np.argsort(rows.splitter.steps, kind="stable")[-count:]))
    return rows.take(np.sort(np.random.default_rng(fold + 1).choice(len(rows), count, replace=False)))


def class_rows(task: Task, rows: Rows) -> Rows:
    """A soft label becomes a weighted row for each class."""
    prediction = task.prediction
    is_yes_or_no = not prediction.has_target_units and rows.y.ndim == 1 and np.isin(rows.y, (0, 1)).all()
    if not task.classes and not is_yes_or_no:
        raise BlendError(f"It is a classifier, and the metric needs {prediction.description}. Choose a regressor.")
    plain = task.target.plain(rows.y)
    if plain.rows is None or plain.weight is None:
        return replace(rows, y=plain.y, classify=True)
    rows = rows.take(plain.rows)
    if rows.weight is None:
        weight = plain.weight
    else:
        weight = plain.weight * rows.weight
    return replace(rows, y=plain.y, weight=weight, classify=True, sources=plain.rows)


def value_rows(task: Task, rows: Rows, scale: Callable[[np.ndarray], np.ndarray] | None) -> Rows:
    """What a regressor is fitted to. `scale` is the metric's, such as ranks."""
    target = task.target
    if task.prediction.has_class_columns and not target.is_ordered:
        raise BlendError("It is a regressor, and the target has unordered classes. Choose a classifier.")
    if target.is_binary:
        return replace(rows, y=rows.y.astype(float))
    if target.is_ordered:
        y = target.labels(rows.y).astype(float)
    else:
        y = target.plain(rows.y).y
    if scale:
        y = scale(y)
    if task.prediction.in_log_space:
        y = np.log1p(y)
    return replace(rows, y=y)


def metric_weighted(task: Task, rows: Rows, objective: Objective) -> Rows:
    if objective.weighting is None:
        return rows
    factor = objective.weighting(GroundTruth(task, rows.y, rows.weight))
    factor = factor / factor.mean()
    return replace(rows, weight=factor if rows.weight is None else factor * rows.weight)


def supervision_of(rows: Rows, is_absolute: bool) -> tuple[Supervision, np.ndarray]:
    """What feature steps learn from, which is each row once; and the place there of each of `rows`."""
    once, places = rows.distinct()
    classes = int(rows.y.max()) + 1 if rows.classify else 0
    return Supervision(once.x, Labels(once.y, classes, once.weight, once.splitter, is_absolute)), places


def function_supervision(data: TrainingData, fold: int) -> Supervision:
    """For the features of a function of one fold, from the first target."""
    truth = data.training_truth(fold).by_target()[0]
    task, rows = truth.task, known_rows(truth, data.inner_splitter(fold))
    if len(data.truth.task.targets) > 1:
        raise BlendError("A function gets one table for all targets, so its features can use none. Give it 'raw'.")
    if task.classes and not task.target.is_ordered:
        rows = class_rows(task, rows)
        rows = replace(rows, y=rows.y.astype(int))
    else:
        rows = value_rows(task, rows, None)
    return supervision_of(rows, data.objective.is_absolute)[0]
