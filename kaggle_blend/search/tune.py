"""Optuna over the fold loop. The study lives in `artifacts/studies/`, so it can be resumed and shared."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.audit.validation import check_usable
from kaggle_blend.catalog.read_given import fold_part
from kaggle_blend.ensemble.methods.optuna import quiet_optuna
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.models.registry import built_in, make_estimator
from kaggle_blend.models.search_spaces import AnyChoices
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import STUDIES, Artifacts
from kaggle_blend.store.models import ModelStore, file_name
from kaggle_blend.training.cache_key import Hasher, cache_key
from kaggle_blend.training.fold import TrainingData
from kaggle_blend.training.runners import Runner
from kaggle_blend.training.spec import ModelSpec, checked
from kaggle_blend.training.train_built_in import context_of
from kaggle_blend.training.trainer import Trainer, TrainResult, fold_predictions
from kaggle_blend.training.worker import FoldJob, FoldResult

Space = Callable[[Any], Mapping[str, Any]]
DEFAULT_TRIALS = 30
# A space in which nothing works is given up on.
FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class Search:
    """`spec_for` makes the model for a trial. `identity` is what a resumed study must still be about.

    `model` is the user's own, and `hidden` has the types of any parts of it that cannot be compared.
    """

    name: str
    spec_for: Callable[[Any], ModelSpec]
    identity: str
    start: Mapping[str, Any]
    model: Any = None
    hidden: Collection[str] = ()


def search_for(artifacts: Artifacts, name: str, model: Any, space: Space | None) -> Search:
    if model is None and space is not None:
        raise BlendError(f"space= needs the model that it is for, such as comp.estimator({name!r}).")
    return _built_in_search(artifacts, name) if model is None else _own_search(name, model, space)


def _built_in_search(artifacts: Artifacts, name: str) -> Search:
    known, context = built_in(name), context_of(artifacts)
    return Search(
        name,
        lambda trial: ModelSpec(name, make_estimator(name, context, known.space(trial, context)), built_in=True),
        name,
        known.start,
    )


def _own_search(name: str, model: Any, space: Space | None) -> Search:
    checked(ModelSpec(name, model))
    if not callable(space):
        raise BlendError(f"Tuning {name!r} needs space=, a function that takes an Optuna trial and returns parameters.")
    hasher = Hasher()
    identity = hasher.cache_key(model)

    def spec_for(trial: Any) -> ModelSpec:
        return checked(ModelSpec(name, model, dict(space(AnyChoices(trial)))))

    return Search(name, spec_for, identity, {}, model, hasher.hidden)


class Tuner:
    def __init__(
        self, artifacts: Artifacts, data: TrainingData, search: Search, runner: Runner, overwrite: bool
    ) -> None:
        self.artifacts, self.data, self.search, self.runner = artifacts, data, search, runner
        self.journal = artifacts.root / STUDIES / f"{file_name(search.name)}.log"
        # Processes that share a study start it and save from it one at a time.
        self.turn = self.journal.with_suffix(".saving")
        self.failures: list[BlendError] = []
        self.trainer = Trainer(artifacts, data, overwrite)

    def tune(self, trials: int | None, seconds: float | None, best: int) -> list[TrainResult]:
        """`trials` counts the study's finished trials, those of earlier runs and other processes included."""
        from kaggle_blend.search.journal import locked

        trials = trials or (None if seconds else DEFAULT_TRIALS)
        deadline = time.monotonic() + (seconds or np.inf)
        with quiet_optuna() as self.optuna, progress(f"tuning {self.search.name}", trials) as advance:
            study, states, shown = self._study(), self.optuna.trial.TrialState, 0
            while True:
                finished = len(study.get_trials(False, (states.COMPLETE, states.PRUNED)))
                for _ in range(shown, shown := finished):
                    advance()
                room = self.runner.width if trials is None else min(self.runner.width, trials - finished)
                if room <= 0 or (finished and time.monotonic() > deadline):
                    break
                self._run_trials(study, room)
                if len(self.failures) >= FAILURES_IN_A_ROW:
                    raise self.failures[-1]
            with locked(self.turn):
                complete = study.get_trials(False, (states.COMPLETE,))
                complete.sort(key=lambda trial: -self.artifacts.metric.sign * trial.value)
                saved = self._save(complete[:best], self.trainer.overwrite)
            if self.search.model is not None:
                # A function may change what it is made of, as by noting scores in a list.
                study.set_user_attr("identity_after", self._identity(cache_key(self.search.model)))
            return saved

    def _identity(self, model: str, with_metric: bool = True) -> str:
        artifacts = self.artifacts
        frozen = [artifacts.manifest.fingerprints[key] for key in ("rows", "folds", "scoring")]
        # A custom metric can be edited under the same name.
        metric = [artifacts.metric.score] if with_metric and artifacts.manifest.custom else []
        return cache_key(model, self.data.x, frozen, *metric)

    def _check_same(self, study: Any) -> None:
        search, stored = self.search, study.user_attrs
        identity = self._identity(search.identity)
        accepted = ["identity" not in stored, identity in (stored.get("identity"), stored.get("identity_after"))]
        if not any(accepted) and "identity_after" not in stored:
            # The first release stored less of the model, and nothing of a custom metric.
            model = search.identity if search.model is None else Hasher(deep=False).cache_key(search.model)
            accepted.append(stored["identity"] == self._identity(model, with_metric=False))
        if not any(accepted):
            raise BlendError(
                f"The study {self.journal} is of another model, settings, features, folds or metric. "
                "Tune under another name, or delete it."
            )
        if search.hidden and study.trials:
            warn(
                f"{search.name!r} uses an object that cannot be compared ({format_list(sorted(search.hidden))}). "
                "If it changed since the study's earlier trials, tune under another name."
            )
        if "identity_after" not in stored:
            study.set_user_attr("identity", identity)
            study.set_user_attr("identity_after", identity)

    def _study(self) -> Any:
        from optuna.storages.journal import JournalStorage

        from kaggle_blend.search.journal import Journal, locked

        path, artifacts = self.journal, self.artifacts
        try:
            path.parent.mkdir(exist_ok=True)
            study = self.optuna.create_study(
                storage=JournalStorage(Journal(path)),
                study_name=self.search.name,
                direction="maximize" if artifacts.metric.greater_is_better else "minimize",
                pruner=self.optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=1),
                load_if_exists=True,
            )
        except BlendError:
            raise
        except (OSError, ValueError, KeyError) as error:
            raise BlendError(f"Cannot use the study {path} ({error}). Delete it to start again.") from error
        self._check_same(study)
        with locked(self.turn):
            if self.search.start and not study.trials:
                study.enqueue_trial(dict(self.search.start))
        return study

    def _run_trials(self, study: Any, count: int) -> None:
        """A trial for each worker. They go through the folds in step, and poor ones drop out between folds."""
        running: dict[str, tuple[Any, ModelSpec, list[float]]] = {}
        for _ in range(count):
            trial = study.ask()
            # Seeded by its number, so that processes that share the study never repeat each other.
            study.sampler = self.optuna.samplers.TPESampler(seed=trial.number, n_startup_trials=8, constant_liar=True)
            running[f"{self.search.name}, trial {trial.number}"] = trial, self.search.spec_for(trial), []
        states, last = self.optuna.trial.TrialState, self.artifacts.folds.count - 1
        for fold in range(last + 1):
            jobs = [FoldJob(replace(spec, name=key), fold, False) for key, (_, spec, _) in running.items()]
            for done in sorted(self.runner.run(jobs), key=lambda done: running[done.name][0].number) if jobs else ():
                trial, _, scores = running[done.name]
                try:
                    scores.append(self._score(done))
                except BlendError as error:
                    self.failures.append(error)
                    warn(str(error))
                    study.tell(running.pop(done.name)[0], state=states.FAIL)
                    continue
                # A fold that lacks a class has no score, for any trial.
                trial.report(mean := float(np.mean([score for score in scores if np.isfinite(score)] or [0])), fold)
                if fold == last:
                    self.failures.clear()
                    study.tell(trial, mean)
                elif trial.should_prune():
                    study.tell(running.pop(done.name)[0], state=states.PRUNED)

    def _score(self, done: FoldResult) -> float:
        self.trainer.warn_once(done.warnings)
        values = fold_predictions(self.artifacts, replace(done, test=())).oof
        part, rows = fold_part(self.artifacts, done.fold)
        check_usable(f"{done.name!r} (fold {done.fold})", values, part.rows, self.artifacts)
        return self.artifacts.metric.score_model(self.artifacts.truth.take(rows), values)

    def _save(self, trials: list[Any], overwrite: bool) -> list[TrainResult]:
        """The best as `NAME_tuned`. Other trials, and a later best when that is taken, get their number too."""
        store = ModelStore(self.artifacts)
        base = f"{self.search.name}_tuned"
        saved = {}
        for name in (name for name in store.paths() if name.startswith(base)):
            with suppress(BlendError):
                info = store.open(store.path(name)).info
                saved[info.get("trial")] = TrainResult(name, "already there", info["score"], info.get("seconds") or 0.0)
        results, specs = [], []
        for place, trial in enumerate(trials):
            key = f"{trial.number}:{cache_key(trial.params)}"
            takes_base = not place and (overwrite or not store.path(base).exists())
            if key in saved and not (overwrite and (takes_base or saved[key].name == base)):
                results.append(saved[key])
                continue
            try:
                spec = self.search.spec_for(self.optuna.trial.FixedTrial(trial.params))
            except ValueError as error:
                raise BlendError(
                    f"Trial {trial.number} does not fit today's space ({error}). Tune under another name."
                ) from error
            specs.append(replace(spec, name=base if takes_base else f"{base}_{trial.number}", info={"trial": key}))
        if specs:
            results += self.trainer.run(specs, self.runner)
        if failure := next((result.failure for result in results if result.failure), None):
            raise failure
        return results
