"""Taking predictions that come as arrays, with no files and no ids."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kaggle_blend.ensemble.dataset import OOFDataset, matrix_type
from kaggle_blend.ensemble.matrix.storage import ArrayViewMatrix, DenseMatrix, Matrix
from kaggle_blend.ensemble.memory import check_memory
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.rescaling import takes_any_scale
from kaggle_blend.errors import BlendError
from kaggle_blend.folds import DEFAULT_SEED, Folds, given_folds, shuffled_folds
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.metrics.task_inference import checked_weights, infer_task
from kaggle_blend.parallel import single_threaded_blas, thread_map
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.validation import as_columns, check_finite

MAX_COPIED_VALUES = 10_000_000


def dataset_from_arrays(
    models: Mapping[str, Any],
    y: Any,
    metric: Scorer,
    folds: Any,
    sample_weight: Any,
    features: Any,
    method: Method,
    crossfit: bool,
) -> OOFDataset:
    width = math.prod(np.shape(next(iter(models.values()), ()))[1:])
    truth, metric = _truth(y, metric, sample_weight, features, width)
    method.check(metric, truth)
    task, names = truth.task, list(models)
    # Without folds to tell apart, the rows can be read in the order that they lie in.
    in_order = not (crossfit or method.tags.uses_inner_cv) and isinstance(folds, int)
    if in_order:
        frozen = Folds(np.zeros(len(truth), np.int8))
    else:
        frozen = _folds(folds, truth)
    columns = [as_columns(repr(name), values, task) for name, values in models.items()]
    for name, values in zip(names, columns, strict=True):
        _check_rows(repr(name), len(values), len(truth))
    prediction = task.prediction.for_width(min(values.shape[1] for values in columns))
    (order, bounds), dtype = frozen.sorted_rows(), matrix_type(len(names), truth, prediction)
    is_borrowed = not (prediction.in_log_space or prediction.on_class_scale or not prediction.has_target_units)
    check_memory((len(names), prediction.width, len(order)), dtype.itemsize, method.tags.is_meta_learner, is_borrowed)
    any_scale, spans = method.tags.scale_invariant or takes_any_scale(truth, metric.order_only), {}
    scored = np.sort(order) if len(order) < len(truth) else None

    def checked(model: int) -> np.ndarray:
        who = repr(names[model])
        values = columns[model] if scored is None else columns[model][scored]
        span = check_finite(who, values, lambda row: f"at position {row if scored is None else scored[row]}")
        spans[names[model]] = span
        if not any_scale:
            task.prediction.validate(who, values, span, metric.order_only)
        return prediction.encode(columns[model])

    with single_threaded_blas():
        encoded = list(thread_map(checked, range(len(names))))
        matrix: Matrix = ArrayViewMatrix.of(encoded, None if in_order else order, dtype)
        if math.prod(matrix.shape) <= MAX_COPIED_VALUES:
            matrix = DenseMatrix(matrix.block(slice(None)))
    sorted_truth = truth if in_order else truth.take(order)
    dataset = OOFDataset(
        names,
        matrix,
        sorted_truth,
        frozen,
        order,
        bounds,
        metric,
        prediction,
        truth.columns,
        ordinal_features=method.tags.picks_features,
        load_oof=lambda name: columns[names.index(name)],
    )
    dataset.prepare(spans)
    return dataset


def _check_rows(who: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise BlendError(f"{who} has {found:,} rows, but y has {wanted:,}. Give one for each row of y.")


def _truth(y: Any, metric: Scorer, sample_weight: Any, features: Any, width: int) -> tuple[GroundTruth, Scorer]:
    """`width` is how many columns the models have."""
    if np.ndim(y) not in (1, 2) or not len(y):
        raise BlendError(f"y has shape {np.shape(y)}. Give the target of each row, with a column for each target.")
    targets = pd.DataFrame(y)
    if targets.shape[1] == 1 and not isinstance(targets.columns[0], str):
        targets.columns = ["y"]
    if width > 2 and targets.shape[1] == 1:
        # Beside a column for each of them, fractions are classes and not soft labels.
        task, metric, encoded = infer_task(targets, metric, separator="", submitted=list(map(str, range(width))))
    else:
        task, metric, encoded = infer_task(targets, metric)
    weight = None
    if sample_weight is not None:
        weight = checked_weights(sample_weight, len(encoded), "sample_weight")
    if features is not None:
        features = pd.DataFrame(features)
        _check_rows("features", len(features), len(encoded))
    return GroundTruth(task, encoded, weight, None, features), metric


def _folds(folds: Any, truth: GroundTruth) -> Folds:
    if isinstance(folds, int | np.integer):
        return shuffled_folds(len(truth), int(folds), DEFAULT_SEED, truth.task.target.strata(truth.y))
    if not isinstance(folds, np.ndarray | pd.Series | list) or not all(map(np.isscalar, folds[:1])):
        raise BlendError("folds must be a count, or a fold number for each row (-1 for rows never validated).")
    _check_rows("folds", len(folds), len(truth))
    return given_folds(np.asarray(folds), "folds")
