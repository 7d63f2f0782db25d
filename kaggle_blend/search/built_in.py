"""`fit_built_in`: a fixed list of built-in models, or with a time limit the search. One failure stops no other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.models.registry import FAMILIES, family_named
from kaggle_blend.progress import status_line
from kaggle_blend.search.portfolio import TargetKind, entry_of, fixed_list, model_name, usable_entries
from kaggle_blend.search.timed_search import TimedSearch
from kaggle_blend.store.artifacts import SEARCH, Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import AUTO, with_feature_sets
from kaggle_blend.training.model_recipe import ModelRecipe, context_of
from kaggle_blend.training.retrain import keep_saved_models
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.saved_runs import SaveAll, SavedRun, TrainResult
from kaggle_blend.training.scheduler import Scheduler
from kaggle_blend.training.stale import set_aside_stale_models
from kaggle_blend.training.train import DataOptions

# With this much time, even one job runs in a process of its own, which can be ended and can die alone.
MIN_SECONDS_FOR_A_PROCESS = 45


@dataclass(frozen=True)
class Request:
    """`families` and `feature_sets` are those that the user named, if any. `cluster` is Dask's."""

    families: Sequence[str]
    feature_sets: Sequence[str] | None
    deadline: Deadline
    overwrite: bool
    jobs: int
    cluster: Any
    keep_models: bool = False


def fit_built_in(competition: CompetitionData, request: Request) -> list[TrainResult]:
    artifacts = competition.artifacts
    # A wrong name is refused before the data is read.
    for name in request.families:
        family_named(name)
    data = DataOptions(feature_sets=request.feature_sets or [AUTO]).read(competition)[0]
    stale = set_aside_stale_models(artifacts, data)
    if request.deadline.is_set:
        results = _keep_saved(competition, request) + _search(artifacts, data, request)
    else:
        results = _train_list(artifacts, data, request, _recipes(artifacts, data, request, stale))
        results = list({result.name: result for result in results + _keep_saved(competition, request)}.values())
    failures = [result.failure for result in results if result.failure]
    if failures and len(failures) == len(results):
        raise failures[0]
    for failure in failures:
        warn(str(failure))
    return results


def _keep_saved(competition: CompetitionData, request: Request) -> list[TrainResult]:
    if not request.keep_models:
        return []
    return keep_saved_models(competition, request.families, request.deadline, request.jobs, request.cluster)


def _recipes(
    artifacts: Artifacts, data: TrainingData, request: Request, stale: Sequence[str]
) -> dict[str, ModelRecipe]:
    context = context_of(artifacts)
    entries = [entry_of(family, context) for family in request.families]
    if not entries:
        kind = TargetKind.of(data, context, request.feature_sets)
        entries = fixed_list(context, kind, data.x.shape[1], artifacts.folds.count)
        # Those that the user once asked for by name.
        entries += [entry_of(name, context) for name in stale if name in FAMILIES and FAMILIES[name].is_installed]
    recipes = {}
    for entry in entries:
        recipe = ModelRecipe(entry.family, entry.settings, request.feature_sets or [entry.feature_set])
        recipes[model_name(entry, request.feature_sets)] = recipe
    return recipes


def _train_list(
    artifacts: Artifacts, data: TrainingData, request: Request, recipes: dict[str, ModelRecipe]
) -> list[TrainResult]:
    store, context = ModelStore(artifacts), context_of(artifacts)
    results, runs = [], {}
    for name, recipe in recipes.items():
        if store.path(name).exists() and not request.overwrite:
            results.append(_already_there(store, name))
            continue
        feature_sets = with_feature_sets(data, artifacts, recipe.feature_sets)[1]
        trial = recipe.trial(name, data, feature_sets, context)
        saved = SavedRun(artifacts, data, replace(trial, keep_models=request.keep_models))
        runs[saved.resume(announce=False)] = saved
    if runs:
        with runner_for(data, request.jobs, request.cluster) as runner:
            results += SaveAll(runs, request.overwrite).results(Scheduler(artifacts, runner))
    return results


def _already_there(store: ModelStore, name: str) -> TrainResult:
    try:
        info = store.open(store.path(name)).info
    except BlendError as error:
        return TrainResult(name, "failed", failure=BlendError(f"{error} overwrite=True (--overwrite) trains it again."))
    return TrainResult(name, "already there", info.score, info.seconds or 0.0)


def _search(artifacts: Artifacts, data: TrainingData, request: Request) -> list[TrainResult]:
    artifacts.check_metric()
    if not request.families and not (artifacts.root / SEARCH).exists():
        _name_missing_libraries()
    context = context_of(artifacts)
    entries = usable_entries(context, TargetKind.of(data, context, request.feature_sets), request.families)
    search = TimedSearch(artifacts, data, entries, request.feature_sets, request.deadline, request.keep_models)
    is_apart = request.deadline.seconds_left >= MIN_SECONDS_FOR_A_PROCESS
    with runner_for(data, request.jobs, request.cluster, True, is_apart) as runner, status_line() as show:
        return search.run(runner, show)


def _name_missing_libraries() -> None:
    missing = dict.fromkeys(family.requirement for family in FAMILIES.values() if not family.is_installed)
    if missing:
        warn(f"The search does better with more libraries. Run `pip install {' '.join(missing)}`.")
