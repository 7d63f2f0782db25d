"""Taking predictions that come as arrays, with no files and no ids."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.blending.averaging import errors_are_finite
from kaggle_blend.blending.matrix import Borrowed, Matrix, Owned
from kaggle_blend.blending.memory import require_memory
from kaggle_blend.blending.methods.base import Method
from kaggle_blend.blending.panel import Panel, matrix_type
from kaggle_blend.blending.recipe import Recipe
from kaggle_blend.errors import BlendError, listed
from kaggle_blend.folds import DEFAULT_SEED, Folds, given_folds, shuffled_folds
from kaggle_blend.metrics.inputs import as_columns, require_finite, require_probabilities
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.targets import checked_weights, encode_targets
from kaggle_blend.metrics.truth import Truth
from kaggle_blend.threads import in_threads, single_threaded_blas

COPIED_UP_TO_VALUES = 10_000_000


def by_model(predictions: Any, argument: str) -> dict[str, Any]:
    if not isinstance(predictions, Mapping | pd.DataFrame):
        raise BlendError(
            f"{argument} must map model names to predictions, or be a DataFrame with a column a model; "
            f"it is a {type(predictions).__name__}."
        )
    pairs = [(str(name), values) for name, values in predictions.items()]
    named = dict(pairs)
    if len(named) < len(pairs):
        names = pd.Index([name for name, _ in pairs])
        raise BlendError(f"{argument} has {listed(names[names.duplicated()])} twice. Give each model its own name.")
    if not named:
        raise BlendError(f"{argument} holds no models. Give at least one.")
    return named


def require_one_order(things: Mapping[str, Any]) -> None:
    """Rows are matched by position, so pandas objects must not hold the same rows in different orders."""
    indexed = [(name, thing.index) for name, thing in things.items() if isinstance(thing, pd.Series | pd.DataFrame)]
    for name, index in indexed[1:]:
        first, known = indexed[0]
        if not index.equals(known) and len(index) == len(known) and index.isin(known).all():
            raise BlendError(
                f"{name!r} and {first!r} have the same index in different orders. Align them with "
                ".sort_index(), or pass .to_numpy() if the rows already match by position."
            )


def panel_from_arrays(
    oof: Any, y: Any, metric: Objective, folds: Any, sample_weight: Any, features: Any, method: Method, crossfit: bool
) -> Panel:
    models = by_model(oof, "oof")
    require_one_order({"y": y, **models, "folds": folds, "sample_weight": sample_weight, "features": features})
    truth = _truth(y, metric, sample_weight, features)
    method.check(metric, truth)
    task, names = truth.task, list(models)
    # Without folds to tell apart, the rows can be read in the order that they lie in.
    in_order = not (crossfit or method.looks_at_folds) and isinstance(folds, int)
    frozen = Folds(np.zeros(len(truth), np.int8)) if in_order else _folds(folds, truth)
    columns = [as_columns(repr(name), values, task) for name, values in models.items()]
    for name, values in zip(names, columns, strict=True):
        _require_rows(repr(name), len(values), len(truth))
    space = metric.space(task, min(values.shape[1] for values in columns))
    (order, bounds), dtype = frozen.sorted_rows(), matrix_type(len(names), truth, space)
    require_memory((len(names), space.width, len(order)), dtype.itemsize, method.learns_rows, space.name == "plain")
    scored = np.sort(order) if len(order) < len(truth) else None

    def checked(model: int) -> np.ndarray:
        who = repr(names[model])
        values = columns[model] if scored is None else columns[model][scored]
        span = require_finite(who, values, lambda row: f"at position {row if scored is None else scored[row]}")
        if not method.takes_any_scale:
            require_probabilities(who, values, span, task, metric.needs)
        return space.encode(columns[model])

    def panel_of(encoded: list[np.ndarray]) -> Panel:
        matrix: Matrix = Borrowed.of(encoded, None if in_order else order, dtype)
        if math.prod(matrix.shape) <= COPIED_UP_TO_VALUES:
            matrix = Owned(matrix.block(slice(None)))
        sorted_truth = truth if in_order else truth.take(order)
        return Panel(names, matrix, sorted_truth, frozen, order, bounds, metric, space, truth.columns)

    with single_threaded_blas():
        if method.fits_average and (task.kind, space.name, metric.loss) == ("regression", "plain", "squared"):
            panel = panel_of(columns)
            if all(map(errors_are_finite, panel.problems)):
                return panel
        return panel_of(list(in_threads(checked, range(len(names)))))


def fresh_output(recipe: Recipe, below: Mapping[str, Any], models: Mapping[str, Any], features: Any) -> np.ndarray:
    """Apply a recipe. An input that is itself a blend, and is not given, is made from its recipe in `below`."""
    task, given = recipe.task, dict(models)
    for name in (name for name in recipe.used if name not in given and name in below):
        lower = Recipe.from_json(below[name])
        given[name] = lower.as_model(fresh_output(lower, below, models, features))
    if missing := [name for name in recipe.used if name not in given]:
        raise BlendError(f"The blend needs {listed(missing)}, and test has {listed(given)}. Add what is missing.")
    require_one_order({name: given[name] for name in recipe.used} | {"features": features})
    columns = {name: as_columns(repr(name), given[name], task) for name in recipe.used}
    first = recipe.used[0]
    for name, values in columns.items():
        if len(values) != len(columns[first]) or not len(values):
            raise BlendError(
                f"{name!r} has {len(values):,} rows and {first!r} has {len(columns[first]):,}. Give the same rows."
            )
        if recipe.space.name != "class scale" and values.shape[1] != task.width:
            raise BlendError(f"{name!r} was blended as class probabilities. Give a column for each class.")
        span = require_finite(repr(name), values, lambda row: f"at position {row}")
        if not recipe.method.startswith("rank"):
            require_probabilities(repr(name), values, span, task, recipe.needs)
    return recipe.output(lambda name, wanted: columns[name][:, wanted], features)


def _require_rows(who: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise BlendError(f"{who} has {found:,} rows, but y has {wanted:,}. Give one for each row of y.")


def _truth(y: Any, metric: Objective, sample_weight: Any, features: Any) -> Truth:
    if np.ndim(y) not in (1, 2) or not len(y):
        raise BlendError(f"y has shape {np.shape(y)}. Give the target of each row, with a column for each target.")
    targets = pd.DataFrame(y)
    if targets.shape[1] == 1 and not isinstance(targets.columns[0], str):
        targets.columns = ["y"]
    task, encoded = encode_targets(targets, metric)
    weight = None if sample_weight is None else checked_weights(sample_weight, len(encoded), "sample_weight")
    if features is not None:
        features = pd.DataFrame(features)
        _require_rows("features", len(features), len(encoded))
    return Truth(task, encoded, weight, None, features)


def _folds(folds: Any, truth: Truth) -> Folds:
    if isinstance(folds, int | np.integer):
        strata = truth.y if truth.task.classes and truth.y.ndim == 1 else None
        return shuffled_folds(len(truth), int(folds), DEFAULT_SEED, strata)
    if not isinstance(folds, np.ndarray | pd.Series | list) or not all(map(np.isscalar, folds[:1])):
        raise BlendError("folds must be a count, or a fold number for each row (-1 for rows never validated).")
    _require_rows("folds", len(folds), len(truth))
    return given_folds(np.asarray(folds), "folds")
