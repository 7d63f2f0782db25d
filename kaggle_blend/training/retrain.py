"""Training a saved built-in model again, from the recipe in its footer."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError, BlendNotice, format_list, warn
from kaggle_blend.models.registry import FAMILIES, family_named
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.kept import CUT_SHORT
from kaggle_blend.store.model_info import MADE_BY
from kaggle_blend.store.models import ModelStore, StoredModel
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import AUTO, BUILT_IN_SETS, with_feature_sets
from kaggle_blend.training.model_recipe import ModelRecipe, context_of
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.saved_runs import SaveAll, SavedRun, TrainResult
from kaggle_blend.training.scheduler import Scheduler
from kaggle_blend.training.train import DataOptions
from kaggle_blend.training.trial import Trial
from kaggle_blend.training.worker import FoldReport


def recipe_of(model: StoredModel) -> ModelRecipe:
    recipe = ModelRecipe.from_footer(model.info)
    assert recipe is not None
    return recipe


def data_for(competition: CompetitionData, models: Iterable[StoredModel]) -> TrainingData:
    saved = [name for model in models for name in recipe_of(model).feature_sets if name not in BUILT_IN_SETS]
    return DataOptions(feature_sets=[AUTO, *saved]).read(competition)[0]


def trial_of(artifacts: Artifacts, data: TrainingData, model: StoredModel) -> Trial:
    recipe = recipe_of(model)
    family_named(recipe.family)
    feature_sets = with_feature_sets(data, artifacts, recipe.feature_sets)[1]
    return recipe.trial(model.name, data, feature_sets, context_of(artifacts))


def stops_to_repeat(model: StoredModel) -> dict[int, FoldReport]:
    """The reports of the fits that a deadline stopped. Only a booster's say how far it got."""
    if not FAMILIES[recipe_of(model).family].finds_rounds:
        return {}
    return {int(fold): report for fold, report in model.info.get(CUT_SHORT, {}).items()}


def keep_saved_models(
    competition: CompetitionData, families: Collection[str], deadline: Deadline, jobs: int, cluster: Any
) -> list[TrainResult]:
    """Those of `families`, or of any if none is named, that were saved without being kept.

    A fit that was stopped would replace a whole one, so none starts unless all can end by the `deadline`.
    """
    artifacts, store = competition.artifacts, ModelStore(competition.artifacts)
    models = []
    for name, path in store.paths().items():
        with suppress(BlendError):
            model = store.open(path)
            is_asked = MADE_BY in model.info and recipe_of(model).family in (families or FAMILIES)
            if is_asked and not store.kept(name).is_sound(model.info):
                models.append(model)
    if not models:
        return []
    data, runs = data_for(competition, models), {}
    for model in models:
        trial = trial_of(artifacts, data, model)
        info = {**trial.info, **{key: model.info[key] for key in ("trial", "note") if key in model.info}}
        saved = SavedRun(artifacts, data, replace(trial, keep_models=True, info=info))
        run = saved.resume(announce=False)
        run.repeats = stops_to_repeat(model)
        runs[run] = saved
    names = format_list(model.name for model in models)
    with runner_for(data, jobs, cluster) as runner:
        seconds = sum(model.info.seconds or 0 for model in models) / runner.width
        if seconds > deadline.seconds_left:
            raise BlendError(
                f"To be kept, {names} must be trained again, which takes about {seconds:,.0f} s. "
                "Give more seconds, or first run `kaggle-blend train --keep-models` with no time limit."
            )
        warn(f"Training {names} again, since only predictions were saved and `predict` needs more.", BlendNotice)
        return SaveAll(runs, overwrite=True).results(Scheduler(artifacts, runner))
