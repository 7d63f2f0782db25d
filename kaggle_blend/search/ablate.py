"""`ablate`: what each feature set adds to the others, on the same folds. Nothing is saved as a model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kaggle_blend.ensemble.evaluation.jackknife import Jackknife
from kaggle_blend.errors import BlendError
from kaggle_blend.models.registry import make_estimator
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.feature_sets import FeatureStore
from kaggle_blend.store.last_ablation import LastAblation, SetGain
from kaggle_blend.training.feature_sets import AUTO, with_feature_sets
from kaggle_blend.training.model_recipe import context_of
from kaggle_blend.training.run_all import RunAll
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.scheduler import Scheduler, TrialRun
from kaggle_blend.training.train import DataOptions
from kaggle_blend.training.trial import RAW, Trial, checked


def ablate(
    competition: CompetitionData, model: Any, names: Sequence[str] | None, jobs: int, cluster: Any
) -> list[SetGain]:
    """`model` is a built-in one's name, an estimator or a function. The largest gain comes first."""
    artifacts = competition.artifacts
    artifacts.check_metric()
    label = model if isinstance(model, str) else "the model"
    if isinstance(model, str):
        model = make_estimator(model, context_of(artifacts), {})
    base = checked(Trial(label, model, wants_test=False))
    names = list(dict.fromkeys([AUTO, *FeatureStore(artifacts).names()] if names is None else names))
    data, every = DataOptions(feature_sets=names).read(competition)
    trials = {}
    for name, rest in _each_left_out(names).items():
        trials[name] = replace(
            base, name=f"{label} without {name}", feature_sets=with_feature_sets(data, artifacts, rest)[1]
        )
    whole = TrialRun(replace(base, feature_sets=every), list(range(artifacts.folds.count)))
    runs = {name: TrialRun(trial, list(whole.waiting)) for name, trial in trials.items()}
    with runner_for(data, jobs, cluster) as runner:
        RunAll([whole, *runs.values()], "ablating").run(Scheduler(artifacts, runner))
    gains = sorted(_gains(artifacts, whole, runs), key=lambda found: -found.gain)
    # A folder that is only to be read must not cost the user the result.
    with suppress(OSError, BlendError):
        LastAblation(label, gains).write(artifacts)
    return gains


def _each_left_out(names: Sequence[str]) -> dict[str, list[str]]:
    """Without `auto`, the raw columns that it includes stay."""
    if AUTO in names:
        names = [name for name in names if name != RAW.name]
    elif len(names) < 2:
        raise BlendError(f"ablate needs another set to judge {names[0]!r} beside, such as 'raw' or 'auto'.")
    without = {name: [other for other in names if other != name] for name in names}
    if AUTO in without:
        without[AUTO].append(RAW.name)
    return without


def _gains(artifacts: Artifacts, whole: TrialRun, runs: dict[str, TrialRun]) -> list[SetGain]:
    folds, metric = artifacts.folds, artifacts.metric
    order = np.concatenate([np.flatnonzero(folds.numbers == fold) for fold in range(folds.count)])
    truth = artifacts.truth.take(order)
    jackknife = Jackknife.of(metric, truth, folds.numbers[order], None if folds.steps is None else folds.steps[order])

    def decided(run: TrialRun) -> np.ndarray:
        oof = np.concatenate([run.finished[fold].predictions.oof for fold in range(folds.count)])
        return metric.decide_model(truth, oof)

    with_all, gains = decided(whole), []
    score = metric.score(truth, with_all)
    for name, run in runs.items():
        without = decided(run)
        other = metric.score(truth, without)
        gains.append(SetGain(name, metric.sign * (score - other), jackknife.margin(with_all, without), score, other))
    return gains
