"""Optuna over the fold loop. The study lives in `artifacts/studies/`, so it can be resumed and shared."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.audit.validation import check_usable
from kaggle_blend.ensemble.methods.optuna import quiet_optuna
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.models.registry import built_in, make_estimator
from kaggle_blend.models.search_spaces import AnyChoices
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import STUDIES, Artifacts
from kaggle_blend.store.models import ModelStore, file_name
from kaggle_blend.training.cache_key import Hasher, cache_key
from kaggle_blend.training.fold import FoldJob, FoldResult, TrainingData
from kaggle_blend.training.runners import Runner
from kaggle_blend.workflows.save import fold_part
from kaggle_blend.workflows.train import ModelSpec, Trainer, TrainResult, check_model, context_of, fold_arrays

DEFAULT_TRIALS = 30
# A space in which nothing works is given up on.
FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class Search:
    """`entry` makes the model for a trial. `identity` is what a resumed study must still be about.

    `model` is the user's own, and `hidden` has the types of any parts of it that cannot be compared.
    """

    name: str
    entry: Callable[[Any], ModelSpec]
    identity: str
    start: Mapping[str, Any]
    model: Any = None
    hidden: Collection[str] = ()


def built_in_search(artifacts: Artifacts, name: str) -> Search:
    spec, job = built_in(name), context_of(artifacts)
    return Search(
        name,
        lambda trial: ModelSpec(name, make_estimator(name, job, spec.space(trial, job)), built_in=True),
        name,
        spec.start,
    )


def own_search(name: str, model: Any, space: Callable[[Any], Mapping[str, Any]] | None) -> Search:
    check_model(name, model)
    if not callable(space):
        raise BlendError(f"Tuning {name!r} needs space=, a function that takes an Optuna trial and returns parameters.")
    hasher = Hasher()
    identity = hasher.cache_key(model)
    return Search(
        name, lambda trial: ModelSpec(name, model, dict(space(AnyChoices(trial)))), identity, {}, model, hasher.hidden
    )


class Tuner:
    def __init__(self, artifacts: Artifacts, training_data: TrainingData, search: Search, runner: Runner) -> None:
        self.artifacts, self.training_data, self.search, self.runner = artifacts, training_data, search, runner
        self.journal = artifacts.root / STUDIES / f"{file_name(search.name)}.log"
        # Processes that share a study start it and save from it one at a time.
        self.turn = self.journal.with_suffix(".saving")
        self.failures: list[BlendError] = []
        self.warned: set[str] = set()

    def tune(self, trials: int | None, seconds: float | None, best: int, overwrite: bool) -> list[TrainResult]:
        """`trials` counts the study's finished trials, those of earlier runs and other processes included."""
        from kaggle_blend.training.journal import locked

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
                saved = self._save(complete[:best], overwrite)
            if self.search.model is not None:
                # A function may change what it is made of, as by noting scores in a list.
                study.set_user_attr("identity_after", self._identity(cache_key(self.search.model)))
            return saved

    def _identity(self, model: str, with_metric: bool = True) -> str:
        artifacts = self.artifacts
        data = [artifacts.manifest.fingerprints[key] for key in ("rows", "folds", "scoring")]
        # A custom metric can be edited under the same name.
        metric = [artifacts.metric.score] if with_metric and artifacts.manifest.custom else []
        return cache_key(model, self.training_data.x, data, *metric)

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

        from kaggle_blend.training.journal import Journal, locked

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
        except (OSError, ValueError, KeyError) as fault:
            raise BlendError(f"Cannot use the study {path} ({fault}). Delete it to start again.") from fault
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
            running[f"{self.search.name}, trial {trial.number}"] = trial, self.search.entry(trial), []
        states, last = self.optuna.trial.TrialState, self.artifacts.folds.count - 1
        for fold in range(last + 1):
            works = [
                FoldJob(key, entry.model, fold, False, entry.params, entry.built_in)
                for key, (_, entry, _) in running.items()
            ]
            for done in sorted(self.runner.run(works), key=lambda done: running[done.name][0].number) if works else ():
                trial, _, scores = running[done.name]
                try:
                    scores.append(self._score(done))
                except BlendError as fault:
                    self.failures.append(fault)
                    warn(str(fault))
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
        for message in set(done.warnings) - self.warned:
            self.warned.add(message)
            warn(message)
        values, (part, rows) = (
            fold_arrays(self.artifacts, replace(done, test=None)).oof,
            fold_part(self.artifacts, done.fold),
        )
        check_usable(f"{done.name!r} (fold {done.fold})", values, part.rows, self.artifacts)
        return self.artifacts.metric.score_model(self.artifacts.truth.take(rows), values)

    def _save(self, trials: list[Any], overwrite: bool) -> list[TrainResult]:
        """The best as `NAME_tuned`. Other trials, and a later best when that is taken, get their number too."""
        model_store = ModelStore(self.artifacts)
        base = f"{self.search.name}_tuned"
        saved = {}
        for name in (name for name in model_store.paths() if name.startswith(base)):
            with suppress(BlendError):
                info = model_store.open(model_store.path(name)).info
                saved[info.get("trial")] = TrainResult(name, "already there", info["score"], info.get("seconds") or 0.0)
        results, entries = [], []
        for place, trial in enumerate(trials):
            key = f"{trial.number}:{cache_key(trial.params)}"
            takes_base = not place and (overwrite or not model_store.path(base).exists())
            if key in saved and not (overwrite and (takes_base or saved[key].name == base)):
                results.append(saved[key])
                continue
            try:
                entry = self.search.entry(self.optuna.trial.FixedTrial(trial.params))
            except ValueError as fault:
                raise BlendError(
                    f"Trial {trial.number} does not fit today's space ({fault}). Tune under another name."
                ) from fault
            entries.append(replace(entry, name=base if takes_base else f"{base}_{trial.number}", info={"trial": key}))
        if entries:
            training = Trainer(self.artifacts, self.training_data, overwrite)
            training.warned = self.warned
            results += training.run(entries, self.runner)
        if failure := next((result.failure for result in results if result.failure), None):
            raise failure
        return results
