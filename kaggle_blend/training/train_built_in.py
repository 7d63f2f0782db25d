"""`fit_built_in`: a set of built-in models, of which one may fail without stopping the rest."""

from collections.abc import Sequence
from typing import Any

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.registry import default_set, fit_cost, make_estimator
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.spec import ModelSpec
from kaggle_blend.training.train import DataOptions
from kaggle_blend.training.trainer import Trainer, TrainResult


def context_of(artifacts: Artifacts) -> ModelContext:
    return ModelContext(artifacts.task, artifacts.metric, artifacts.manifest.train_rows, artifacts.folds.in_time_order)


def fit_built_in(
    competition: CompetitionData,
    names: Sequence[str],
    seconds: float | None,
    overwrite: bool,
    jobs: int,
    scheduler: Any,
) -> list[TrainResult]:
    artifacts = competition.artifacts
    store, context = ModelStore(artifacts), context_of(artifacts)
    # A wrong name is refused before the data is read.
    for name in names:
        make_estimator(name, context, {})
    data = DataOptions().read(competition)
    trainer, columns = Trainer(artifacts, data, overwrite, seconds), data.x.shape[1]
    results, specs = [], []
    for name in dict.fromkeys(names or default_set(context, columns, artifacts.folds.count)):
        if store.path(name).exists() and not overwrite:
            results.append(_already_there(store, name))
        else:
            cost = fit_cost(name, context, columns)
            specs.append(ModelSpec(name, make_estimator(name, context, {}), built_in=True, cost=cost))
    if specs:
        with runner_for(data, jobs, scheduler) as runner:
            results += trainer.run(specs, runner)
    failures = [result.failure for result in results if result.failure]
    if len(failures) == len(results):
        raise failures[0]
    for failure in failures:
        warn(str(failure))
    return results


def _already_there(store: ModelStore, name: str) -> TrainResult:
    try:
        info = store.open(store.path(name)).info
    except BlendError as error:
        return TrainResult(name, "failed", failure=BlendError(f"{error} overwrite=True (--overwrite) trains it again."))
    return TrainResult(name, "already there", info["score"], info.get("seconds") or 0.0)
