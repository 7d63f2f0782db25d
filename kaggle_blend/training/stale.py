"""Built-in models that were trained on other columns, weights or loss than today's."""

from contextlib import suppress

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.store.artifacts import STALE, Artifacts
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import with_feature_sets
from kaggle_blend.training.model_recipe import MADE_BY, ModelRecipe, context_of


def set_aside_stale_models(artifacts: Artifacts, data: TrainingData) -> list[str]:
    """Move them to where no blend finds them, and return their names. `data` has the competition's own columns."""
    store, context = ModelStore(artifacts), context_of(artifacts)
    stale = []
    for name, path in store.paths().items():
        # A model that cannot be opened, or whose feature set is gone, cannot be judged.
        with suppress(BlendError):
            footer = store.open(path).info
            if recipe := ModelRecipe.from_footer(footer):
                its_data = with_feature_sets(data, artifacts, recipe.feature_sets)[0]
                if recipe.data_digest(its_data, context) != footer[MADE_BY]["data"]:
                    stale.append(name)
    if not stale:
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
