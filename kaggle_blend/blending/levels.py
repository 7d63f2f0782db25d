"""A blend over saved blends: finding its base models, and applying every level to fresh predictions.

With time folds, each level starts one fold later. A scikit-learn meta-learner is never stored, but refitted from the
OOF predictions, so a blend with one on two levels cannot be saved.
"""

from collections.abc import Container, Mapping

import numpy as np

from kaggle_blend.audit.fresh import check_fresh
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.findings import Finding
from kaggle_blend.tasks.validation import as_columns, check_finite

MAX_WARNINGS = 5


def _without(below: Mapping[str, Recipe], name: str) -> dict[str, Recipe]:
    """After an overwrite, a name can stand for an input of its own."""
    return {other: recipe for other, recipe in below.items() if other != name}


def needed_inputs(recipe: Recipe, below: Mapping[str, Recipe], given: Container[str] = ()) -> list[str]:
    """The base models. A lower blend whose name is in `given` stands for its own."""
    names = []
    for name in recipe.used:
        is_made = name in below and name not in given
        names += needed_inputs(below[name], _without(below, name), given) if is_made else [name]
    return list(dict.fromkeys(names))


def fresh_output(
    recipe: Recipe,
    below: Mapping[str, Recipe],
    given: Mapping[str, object],
    features: object,
    units: np.ndarray | None = None,
) -> np.ndarray:
    """Apply a recipe to predictions in one order of rows. A lower blend that is not given is made from `below`."""
    needed = needed_inputs(recipe, below, given)
    if missing := [name for name in needed if name not in given]:
        raise BlendError(
            f"The blend needs {format_list(missing)}, and test has {format_list(given)}. Add what is missing."
        )
    models = {name: as_columns(repr(name), given[name], recipe.task) for name in needed}
    first, rows = needed[0], len(models[needed[0]])
    for name, values in models.items():
        if len(values) != rows or not rows:
            raise BlendError(f"{name!r} has {len(values):,} rows and {first!r} has {rows:,}. Give the same rows.")
    if units is not None and len(units) != rows:
        raise BlendError(f"test has {rows:,} rows, and ids has {len(units):,}. Give the same rows in both.")
    doubts: dict[str | None, Finding] = {}
    output = _output(recipe, below, models, features, units, doubts)
    doubted = [doubts[name] for name in needed if name in doubts]
    if errors := [finding.message for finding in doubted if finding.action == "error"]:
        raise BlendError(" ".join(errors[:MAX_WARNINGS]))
    for finding in doubted[:MAX_WARNINGS]:
        warn(finding.message)
    if others := [finding.model for finding in doubted[MAX_WARNINGS:]]:
        warn(f"More inputs have changed since the blend was made: {format_list(others)}.")
    return output


def _output(
    recipe: Recipe,
    below: Mapping[str, Recipe],
    models: Mapping[str, np.ndarray],
    features: object,
    units: np.ndarray | None,
    doubts: dict[str | None, Finding],
) -> np.ndarray:
    task, columns = recipe.task, {}
    for name in recipe.used:
        if name in models:
            values = models[name]
        else:
            values = below[name].as_model(_output(below[name], _without(below, name), models, features, units, doubts))
        columns[name] = values = values.reshape(len(values), -1)
        if not recipe.prediction.on_class_scale and values.shape[1] != task.width:
            raise BlendError(f"{name!r} was blended as class probabilities. Give a column for each class.")
        span = check_finite(repr(name), values, lambda row: f"at position {row}")
        if not recipe.method.startswith("rank") and name not in recipe.rescalings:
            task.prediction.validate(repr(name), values, span, recipe.response == "ranking")
    if recipe.inputs:
        columns, findings = check_fresh(columns, recipe.inputs, recipe.prediction)
        for finding in findings:
            doubts.setdefault(finding.model, finding)
    return recipe.output(lambda name, wanted: columns[name][:, wanted], features, units)
