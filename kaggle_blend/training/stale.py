"""Built-in models that were trained on other columns, weights or loss than today's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.store.artifacts import STALE, Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.model_info import MADE_BY, ModelInfo
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import AUTO, with_feature_sets
from kaggle_blend.training.model_recipe import ModelRecipe, context_of
from kaggle_blend.training.train import DataOptions


def stale_among(footers: Mapping[str, Mapping[str, Any]], artifacts: Artifacts, data: TrainingData) -> list[str]:
    context, stale = context_of(artifacts), []
    for name, footer in footers.items():
        # A model whose feature set is gone cannot be judged.
        with suppress(BlendError):
            if recipe := ModelRecipe.from_footer(footer):
                its_data = with_feature_sets(data, artifacts, recipe.feature_sets)[0]
                if recipe.data_digest(its_data, context) != footer[MADE_BY]["data"]:
                    stale.append(name)
    return stale


def _footers(store: ModelStore) -> dict[str, ModelInfo]:
    footers = {}
    for name, path in store.paths().items():
        with suppress(BlendError):
            footers[name] = store.open(path).info
    return footers


def set_aside_models_of_set(competition: CompetitionData, feature_set: str) -> None:
    """At once, or `predict` would give its new columns to models that learnt from the old ones."""
    recipes = map(ModelRecipe.from_footer, _footers(ModelStore(competition.artifacts)).values())
    if any(recipe and feature_set in recipe.feature_sets for recipe in recipes):
        set_aside_stale_models(competition.artifacts, DataOptions(feature_sets=[AUTO]).read(competition)[0])


def set_aside_stale_models(artifacts: Artifacts, data: TrainingData) -> list[str]:
    """Move them to where no blend finds them, and return their names. `data` has the competition's own columns."""
    store = ModelStore(artifacts)
    if not (stale := stale_among(_footers(store), artifacts, data)):
        return stale
    folder = artifacts.root / STALE
    with store.locked():
        folder.mkdir(exist_ok=True)
        for name in stale:
            store.path(name).replace(folder / store.path(name).name)
            store.prune_kept(name)
    warn(
        f"The columns, the weights or the metric changed after {format_list(stale)} were trained. "
        f"They are moved to {artifacts.shown_root / STALE}, and are not blended."
    )
    return stale
