"""`tune`: Optuna chooses the trials of one model, and the best are saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optuna
from optuna.trial import BaseTrial, FixedTrial, FrozenTrial, TrialState

from kaggle_blend.deadline import Deadline
from kaggle_blend.ensemble.methods.optuna import quiet_optuna
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.estimators import last_step, seeded_copy
from kaggle_blend.io.lock import locked
from kaggle_blend.models.registry import family_named
from kaggle_blend.progress import progress
from kaggle_blend.search.choices import AnyChoices
from kaggle_blend.search.portfolio import entry_of, model_name
from kaggle_blend.search.study import open_study, study_path
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.cache_key import Hasher, cache_key
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.model_recipe import ModelRecipe, context_of
from kaggle_blend.training.runners import Runner, runner_for
from kaggle_blend.training.saved_runs import SaveAll, SavedRun, TrainResult, sets_key
from kaggle_blend.training.scheduler import Scheduler, TrialRun
from kaggle_blend.training.train import DataOptions
from kaggle_blend.training.trial import Trial, checked

Space = Callable[[Any], Mapping[str, Any]]
DEFAULT_TRIALS = 30
# A space in which nothing works is given up on.
FAILURES_IN_A_ROW = 5
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


@dataclass(frozen=True)
class Limits:
    """`trials` counts the study's finished ones, those of earlier runs and other processes included."""

    trials: int | None
    deadline: Deadline
    best: int


@dataclass(frozen=True)
class Subject:
    """What is tuned. `base` is the trial with no parameters, `draw` makes one with them, and `start` is the first."""

    base: Trial
    draw: Callable[[BaseTrial], Trial]
    start: Mapping[str, Any]


def tune(
    competition: CompetitionData,
    base: Trial,
    space: Space | None,
    options: DataOptions,
    limits: Limits,
    overwrite: bool,
    jobs: int,
    cluster: Any,
) -> list[TrainResult]:
    """With no model, `base` is named for a built-in one."""
    artifacts = competition.artifacts
    if base.model is None:
        if space is not None:
            raise BlendError(f"space= needs the model that it is for, such as comp.estimator({base.name!r}).")
        data, subject = _built_in(competition, base, options)
    else:
        data, subject = _users_model(competition, base, space, options)
    with quiet_optuna(), runner_for(data, jobs, cluster) as runner:
        return Tuning(artifacts, data, subject, limits).run(runner, overwrite)


def _built_in(competition: CompetitionData, base: Trial, options: DataOptions) -> tuple[TrainingData, Subject]:
    family, context = family_named(base.name), context_of(competition.artifacts)
    data, feature_sets = options.read(competition, base.refit)
    recipe = ModelRecipe(family.name, feature_sets=tuple(options.feature_sets))
    is_from_files = options.features is None and options.extra is None and options.train_mask is None
    if options.features is None:
        name = model_name(entry_of(family.name, context), options.feature_sets)
    else:
        name = family.name

    def with_settings(settings: Mapping[str, Any]) -> Trial:
        trial = replace(recipe, settings=settings).trial(name, data, feature_sets, context)
        # A recipe holds only what the competition's files give, with the usual options.
        is_whole = is_from_files and not (base.early_stopping or base.seeds or base.refit is not None)
        info = {**base.info, **trial.info} if is_whole else base.info
        trial = replace(base, name=name, model=trial.model, feature_sets=feature_sets, info=info)
        return _completed(trial, data)

    return data, Subject(with_settings({}), lambda drawn: with_settings(family.space(drawn, context)), family.start)


def _users_model(
    competition: CompetitionData, base: Trial, space: Space | None, options: DataOptions
) -> tuple[TrainingData, Subject]:
    checked(base)
    if not callable(space):
        raise BlendError(
            f"Tuning {base.name!r} needs space=, a function that takes an Optuna trial and returns parameters."
        )
    data, feature_sets = options.read(competition, base.refit)
    base = replace(base, feature_sets=feature_sets)
    classes = context_of(competition.artifacts).classes

    def draw(drawn: BaseTrial) -> Trial:
        trial = _completed(replace(base, params=dict(space(AnyChoices(drawn)))), data)
        if trial.is_built_in:
            last_step(seeded_copy(trial.model, None, trial.params)).check_settings(classes)
        return trial

    return data, Subject(base, draw, {})


def _completed(trial: Trial, data: TrainingData) -> Trial:
    trial = checked(trial)
    return replace(trial, refit=data.refit(trial.refit))


class Tuning:
    """The plan that asks a study for trials. Each goes through the folds in turn, and a poor one drops out."""

    def __init__(self, artifacts: Artifacts, data: TrainingData, subject: Subject, limits: Limits) -> None:
        self.artifacts, self.data, self.subject, self.limits = artifacts, data, subject, limits
        self.name = subject.base.name
        # Processes that share a study start it and save from it one at a time.
        self.turn = study_path(artifacts, self.name).with_suffix(".saving")
        self.running: dict[TrialRun, optuna.Trial] = {}
        self.fold_scores: dict[TrialRun, list[float]] = {}
        # By trial number, the predictions of the best so far.
        self.kept: dict[int, TrialRun] = {}
        self.failures: list[BlendError] = []

    def run(self, runner: Runner, overwrite: bool) -> list[TrainResult]:
        hasher = Hasher()
        self.study = open_study(self.artifacts, self.name, self._identity(hasher), hasher.hidden)
        with locked(self.turn):
            if self.subject.start and not self.study.trials:
                self.study.enqueue_trial(dict(self.subject.start))
        with progress(f"tuning {self.name}", self.limits.trials) as self.advance:
            for _ in self.study.get_trials(False, FINISHED):
                self.advance()
            Scheduler(self.artifacts, runner, self.limits.deadline).run(self)
        if len(self.failures) >= FAILURES_IN_A_ROW or (self.failures and not self._ranked()):
            raise self.failures[-1]
        with locked(self.turn):
            saved = self._save(runner, overwrite)
        # A function may change what it is made of, as by noting scores in a list.
        self.study.set_user_attr("identity_after", self._identity(Hasher()))
        return saved

    def _identity(self, hasher: Hasher) -> str:
        artifacts, base = self.artifacts, self.subject.base
        frozen = [artifacts.manifest.fingerprints[key] for key in ("rows", "folds", "scoring")]
        # A custom metric can be edited under the same name.
        metric = None
        if artifacts.manifest.custom:
            metric = artifacts.metric.score
        made_of = [self.data.key, self.data.rows_key, sets_key(base, self.data), base.early_stopping, list(base.seeds)]
        return cache_key(hasher.cache_key(base.model), made_of, frozen, metric)

    def _ranked(self) -> list[FrozenTrial]:
        complete = self.study.get_trials(False, (TrialState.COMPLETE,))
        return sorted(complete, key=lambda trial: -self.artifacts.metric.sign * trial.values[0])

    def ask(self) -> TrialRun | None:
        started = len(self.study.get_trials(False, FINISHED)) + len(self.running)
        if len(self.failures) >= FAILURES_IN_A_ROW or started >= (self.limits.trials or np.inf):
            return None
        if started and self.limits.deadline.seconds_left <= 0:
            return None
        drawn = self.study.ask()
        # Seeded by its number, so that processes that share the study never repeat each other.
        self.study.sampler = optuna.samplers.TPESampler(seed=drawn.number, n_startup_trials=8, constant_liar=True)
        trial = replace(self.subject.draw(drawn), name=f"{self.name}, trial {drawn.number}")
        run = TrialRun(trial, list(range(self.artifacts.folds.count)), one_at_a_time=True, must_finish=not started)
        self.running[run], self.fold_scores[run] = drawn, []
        return run

    def fold_finished(self, run: TrialRun, fold: int) -> None:
        truth = self.artifacts.truth.take(np.flatnonzero(self.artifacts.folds.numbers == fold))
        score = self.artifacts.metric.score_model(truth, run.finished[fold].predictions.oof)
        # A fold that lacks a class has no score, for any trial.
        if np.isfinite(score):
            self.fold_scores[run].append(score)
        drawn = self.running[run]
        drawn.report(float(np.mean(self.fold_scores[run] or [0])), fold)
        if run.cut_short and not run.must_finish:
            run.stop("no time left")
        elif run.waiting and drawn.should_prune():
            run.stop("pruned")

    def tell(self, run: TrialRun) -> None:
        drawn, scores = self.running.pop(run), self.fold_scores.pop(run)
        if run.failure:
            self.failures.append(run.failure)
            warn(str(run.failure))
        if run.outcome in ("failed", "no time left"):
            self.study.tell(drawn, state=TrialState.FAIL)
            return
        self.advance()
        if run.outcome == "pruned":
            self.study.tell(drawn, state=TrialState.PRUNED)
            return
        self.failures.clear()
        self.study.tell(drawn, float(np.mean(scores or [0])))
        self.kept[drawn.number] = run
        best = {trial.number for trial in self._ranked()[: self.limits.best]}
        self.kept = {number: kept for number, kept in self.kept.items() if number in best}

    def _saved_trials(self, base: str) -> dict[str | None, TrainResult]:
        store, saved = ModelStore(self.artifacts), {}
        for name, path in store.paths().items():
            if name.startswith(base):
                with suppress(BlendError):
                    info = store.open(path).info
                    saved[info.get("trial")] = TrainResult(name, "already there", info.score, info.seconds or 0.0)
        return saved

    def _save(self, runner: Runner, overwrite: bool) -> list[TrainResult]:
        """The best as `NAME_tuned`. Other trials, and a later best when that is taken, get their number too."""
        base = f"{self.name}_tuned"
        saved = self._saved_trials(base)
        results, runs = [], {}
        for place, frozen in enumerate(self._ranked()[: self.limits.best]):
            key = f"{frozen.number}:{cache_key(frozen.params)}"
            takes_base = not place and (overwrite or not ModelStore(self.artifacts).path(base).exists())
            name = base if takes_base else f"{base}_{frozen.number}"
            is_saved = key in saved and not (overwrite and (takes_base or saved[key].name == base))
            if is_saved:
                name = saved[key].name
                if not self.subject.base.keep_models or ModelStore(self.artifacts).is_kept(name):
                    results.append(saved[key])
                    continue
            trial = self._trial_of(frozen)
            saved_run = SavedRun(
                self.artifacts,
                self.data,
                replace(trial, name=name, info={**trial.info, "trial": key}),
                replaces=is_saved,
            )
            run = saved_run.resume(announce=False)
            if kept := self.kept.get(frozen.number):
                saved_run.take_over(run, kept)
            runs[run] = saved_run
        if runs:
            results += SaveAll(runs, overwrite).results(Scheduler(self.artifacts, runner))
        for result in results:
            if result.failure:
                raise result.failure
        return results

    def _trial_of(self, frozen: FrozenTrial) -> Trial:
        try:
            return self.subject.draw(FixedTrial(frozen.params))
        except ValueError as error:
            raise BlendError(
                f"Trial {frozen.number} does not fit today's space ({error}). Tune under another name."
            ) from error
