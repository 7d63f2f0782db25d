"""A blend's test predictions for each fold, made without that fold's targets, as pseudo-labels must be."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.cross_fit import FitResult
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.methods.fixed import Fixed
from kaggle_blend.ensemble.recipe import Recipe, Share
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.lazy import pd
from kaggle_blend.postprocess.rules import Clip
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import ModelSource, StoredModel


def blend_fold_tests(
    artifacts: Artifacts,
    fit: FitResult,
    method: Method,
    sources: Mapping[str, ModelSource],
    features: pd.DataFrame | None,
) -> np.ndarray:
    """Each fold's models, under the weights and the rule that the cross-fit found without that fold."""
    assert fit.held_out is not None
    recipes = fit.held_out.recipes
    # The first time folds have no earlier rows to learn weights from.
    recipes = [_unfitted(fit.recipe, method)] * (artifacts.folds.count - len(recipes)) + recipes
    used = {name: sources[name] for recipe in recipes for name in recipe.used}
    if lacking := [name for name, source in used.items() if not _has_fold_tests(source)]:
        raise BlendError(
            f"{format_list(lacking)} did not keep each fold's test predictions. "
            "Fit or save again with keep_folds=True, or blend with exclude=."
        )
    if foreign := [name for name, source in used.items() if source.info.on_other_folds(artifacts)]:
        raise BlendError(
            f"{format_list(foreign)} came from other folds, whose models saw the targets of ours. "
            "Make it again over comp.split(), or blend with exclude=."
        )

    def on_test(fold: int, recipe: Recipe) -> np.ndarray:
        return recipe.as_model(
            recipe.output(lambda name, columns: _read(used[name], fold, columns), features, artifacts.test_units)
        )

    return np.array([on_test(fold, recipe) for fold, recipe in enumerate(recipes)])


def _unfitted(recipe: Recipe, method: Method) -> Recipe:
    """The user's own weights, or else the plain mean."""
    count = len(recipe.names)
    combiners = [recipe.combiners[0] if isinstance(method, Fixed) else Average(np.full(count, 1 / count))]
    return replace(recipe, combiners=combiners, shares=[Share(0)] * len(recipe.shares), rule=Clip(), encoding=None)


def _has_fold_tests(source: ModelSource) -> bool:
    if isinstance(source, StoredModel):
        return source.info.has_fold_tests
    return source.read().fold_tests is not None


def _read(source: ModelSource, fold: int, columns: slice) -> np.ndarray:
    if isinstance(source, StoredModel):
        return source.read_fold_test(fold, columns)
    fold_tests = source.read().fold_tests
    assert fold_tests is not None
    return fold_tests[fold][:, columns]
