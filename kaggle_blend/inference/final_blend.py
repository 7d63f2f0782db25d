"""The blend that was last written, or one that is named, and the saved models that it was made from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from kaggle_blend.blending.fitted_blend import FileOrigin, FittedBlend
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.blending.replay import open_blend
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.store.artifacts import BLENDS, MODELS
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.last_blend import LastBlend, last_blend_path
from kaggle_blend.store.models import ModelStore, StoredModel

_AGAIN = "Blend again, and write or save that."


@dataclass(frozen=True)
class FinalBlend:
    """`members` go by the names that the blend knows them by."""

    blend: FittedBlend
    members: Mapping[str, StoredModel]


def final_blend(data: CompetitionData, name: str | None) -> FinalBlend:
    artifacts, store = data.artifacts, ModelStore(data.artifacts)
    if name is not None:
        last = LastBlend(saved=name)
    else:
        last = LastBlend.read(artifacts.root)
    if last.saved is not None:
        saved = open_blend(last.saved, None, None, artifacts.root)
        assert isinstance(saved.origin, FileOrigin)
        predictor, file = saved.require_predictor(), saved.origin.file
        digests = dict(store.open(file).info.parents)
    elif last.recipe is not None:
        below = {lower: Recipe.from_json(fields) for lower, fields in last.below.items()}
        predictor, file = Predictor(Recipe.from_json(last.recipe), below=below), last_blend_path(artifacts.root)
        digests = dict(last.parents)
    else:
        raise BlendError("The last submission was no blend of this folder's models. Write one, or name a saved one.")
    form = data.manifest.submission_format
    if (predictor.recipe.task.target, predictor.recipe.metric) != (artifacts.task.target, data.manifest.metric):
        raise BlendError(f"The blend was made for another metric or target than this competition's. {_AGAIN}")
    # What the inputs looked like is for catching slips in the user's own predictions. These have none.
    predictor = Predictor(
        replace(predictor.recipe, inputs={}),
        form.row_ids(data.manifest.test_ids),
        {lower: replace(recipe, inputs={}) for lower, recipe in predictor.below.items()},
    )
    rows = artifacts.submission_rows if artifacts.has_test else None
    origin = FileOrigin(data=data, file=file, format=form, rows=rows, data_files={})
    return FinalBlend(FittedBlend(predictor, None, origin), _members(store, predictor, digests))


def _members(store: ModelStore, predictor: Predictor, digests: dict[str, str]) -> dict[str, StoredModel]:
    # Each level comes after those that it rests on.
    for lower in reversed(list(predictor.below)):
        if found := _with_digest(store, lower, digests.get(lower), BLENDS):
            digests = dict(found.info.parents) | digests
    members = {name: _with_digest(store, name, digests.get(name)) for name in predictor.models}
    if gone := [name for name, model in members.items() if model is None]:
        raise BlendError(f"The blend was made from {format_list(gone)}, which was removed or replaced since. {_AGAIN}")
    return {name: model for name, model in members.items() if model is not None}


def _with_digest(store: ModelStore, name: str, digest: str | None, folder: str = MODELS) -> StoredModel | None:
    """It may have been renamed."""
    path = store.path(name, folder)
    if path.exists() and (model := store.open(path)).info.digest == digest:
        return model
    for path in store.paths(folder).values():
        with suppress(BlendError):
            if (model := store.open(path)).info.digest == digest:
                return model
    return None
