"""Trials that become saved models. Each fold is saved as it ends, so that a second run does only the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.catalog.fold_parts import Parts, open_folds
from kaggle_blend.catalog.read_given import fold_part
from kaggle_blend.catalog.save import assemble, save_fold
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.kept import CUT_SHORT, KEPT_FILES
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.cache_key import KEY_VERSION, Hasher
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.run_all import RunAll
from kaggle_blend.training.scheduler import Scheduler, TrialRun
from kaggle_blend.training.settings import settings_of
from kaggle_blend.training.trial import Trial

_KEY_PREFIX = f"v{KEY_VERSION}:"


@dataclass
class TrainResult:
    name: str
    status: str
    score: float | None = None
    seconds: float = 0.0
    failure: BlendError | None = None


def as_frame(results: Sequence[TrainResult]) -> pd.DataFrame:
    rows = [(result.name, result.score, result.seconds, result.status) for result in results]
    return pd.DataFrame(rows, columns=["name", "score", "seconds", "status"]).astype({"score": float})


def sets_key(trial: Trial, data: TrainingData) -> list[Any]:
    """What tells its feature sets from others of the same names."""
    return [(one.name, one.version, data.set_digest(one.name)) for one in trial.feature_sets]


def _signature(trial: Trial, data: TrainingData, hasher: Hasher) -> str:
    options = [
        trial.early_stopping,
        trial.refit,
        list(trial.seeds),
        trial.keep_folds,
        trial.shares_rounds,
        trial.max_rows,
    ]
    made_of = [trial.model, dict(trial.params), sets_key(trial, data), data.key, data.rows_key]
    return _KEY_PREFIX + hasher.cache_key(*made_of, *options)


class SavedRun:
    """One trial's folds in `artifacts/parts/`, and the model that they become, which `replaces` a saved one if told."""

    def __init__(self, artifacts: Artifacts, data: TrainingData, trial: Trial, replaces: bool = False) -> None:
        self.artifacts, self.data, self.trial, self.replaces = artifacts, data, trial, replaces
        hasher = Hasher()
        self.signature = _signature(trial, data, hasher)
        self.hidden = sorted(hasher.hidden)
        for part in open_folds(artifacts, trial.name).values():
            # A function may change what it is made of, as by noting scores in a list, and then carry on its run.
            if part.info.get("signature_after") == self.signature:
                self.signature = part.info["signature"]
        self.info = {
            "params": settings_of(trial) | data.summary(),
            "signature": self.signature,
            "refit": bool(trial.refit),
            "keep_folds": trial.keep_folds,
            **trial.info,
        }
        if trial.early_stopping:
            self.info["early_stopping"] = trial.early_stopping

    def _same_run(self) -> Parts:
        saved = open_folds(self.artifacts, self.trial.name)
        return {fold: part for fold, part in saved.items() if part.info.get("signature") == self.signature}

    def is_saved_but_not_kept(self) -> bool:
        """Whether it is to be kept, and this same run is saved without that. It may then take its own place."""
        store, name = ModelStore(self.artifacts), self.trial.name
        if not self.trial.keep_models or not store.path(name).exists():
            return False
        return store.open(store.path(name)).info.get("signature") == self.signature and not store.is_kept(name)

    def resume(self, folds: Sequence[int] | None = None, announce: bool = True) -> TrialRun:
        """A run of those of `folds` that are not saved yet. Those that another run saved are cleared away."""
        name, every = self.trial.name, range(self.artifacts.folds.count)
        wanted = list(dict.fromkeys(every if folds is None else folds))
        for fold in wanted:
            fold_part(self.artifacts, fold)
        if self.trial.refit and (every[-1] in wanted or self.trial.refit_waits):
            wanted.append(REFIT)
        same = self._same_run()
        if same and self.hidden:
            outcome = "see that those you keep are of this run"
            if folds is None:
                outcome = "all are run again"
            warn(
                f"{name!r} uses an object that cannot be compared ({format_list(self.hidden)}), "
                f"so its saved folds may be of other settings: {outcome}."
            )
        reused = [fold for fold in wanted if fold in same and not self.hidden]
        kept = ModelStore(self.artifacts).kept(name)
        reused = [fold for fold in reused if not self.trial.keeps(fold) or kept.is_sound(same[fold].info)]
        saved = open_folds(self.artifacts, name)
        outdated = [fold for fold in saved if fold not in reused and (folds is None or fold in wanted)]
        if any(not saved[fold].info.get("signature", _KEY_PREFIX).startswith(_KEY_PREFIX) for fold in outdated):
            warn(f"The unfinished folds of {name!r} are from an earlier version of kaggle_blend, and are run again.")
        for fold in outdated:
            ModelStore(self.artifacts).part_path(name, fold).unlink(missing_ok=True)
        if reused and announce:
            warn(f"{name!r} reuses {pluralize(len(reused), 'fold')} from an earlier run. Remove it to start afresh.")
        run = TrialRun(self.trial, [fold for fold in wanted if fold not in reused])
        self._read_reports(run)
        return run

    def _read_reports(self, run: TrialRun) -> None:
        """From the files, since other scripts may run some of the folds."""
        if self.trial.refit_waits or self.trial.shares_rounds:
            run.reports |= {fold: part.info.get("result", {}) for fold, part in self._same_run().items()}

    def save_fold(self, run: TrialRun, fold: int) -> None:
        finished = run.finished[fold]
        info = self.info | {"seconds": finished.seconds, "result": finished.report}
        if finished.columns is not None:
            info["features"] = list(finished.columns)
        if self.trial.is_function:
            info["signature_after"] = _signature(self.trial, self.data, Hasher())
        if finished.cut_short or fold in run.repeats:
            info[CUT_SHORT] = {str(fold): finished.report}
        if finished.kept is not None:
            # First, so that no fold lists a file that is not there.
            info[KEPT_FILES] = [ModelStore(self.artifacts).kept(self.trial.name).write(finished.kept)]
            run.finished[fold] = replace(finished, kept=None)
        save_fold(self.artifacts, self.trial.name, fold, finished.predictions, info, True)
        self._read_reports(run)

    def oof_by_fold(self, run: TrialRun) -> dict[int, np.ndarray]:
        """Of a run that has finished, with the folds that it took up from an earlier one."""
        by_fold = {fold: done.predictions.oof for fold, done in run.finished.items()}
        if len(by_fold) < self.artifacts.folds.count + bool(self.trial.refit):
            by_fold = {fold: part.read().oof for fold, part in self._same_run().items()}
        return {fold: values for fold, values in by_fold.items() if fold != REFIT}

    def take_over(self, run: TrialRun, done: TrialRun) -> None:
        """Save the folds that the same trial finished under another name, so that `run` has only the rest to do."""
        for fold in [fold for fold in run.waiting if fold in done.finished]:
            run.waiting.remove(fold)
            run.seconds += done.finished[fold].seconds
            self.save_fold(done, fold)
        self._read_reports(run)

    def publish(self, run: TrialRun, overwrite: bool) -> TrainResult:
        result = TrainResult(self.trial.name, run.outcome, seconds=run.seconds, failure=run.failure)
        if run.outcome == "finished":
            try:
                overwrite = overwrite or self.replaces
                is_whole, result.score = assemble(self.artifacts, self.trial.name, overwrite)
                result.status = "trained" if is_whole else "unfinished"
            except BlendError as error:
                result.status, result.failure = "failed", error
        return result


class SaveAll(RunAll):
    """The plan that runs a list of trials, and saves each. A failure stops no other."""

    def __init__(self, runs: dict[TrialRun, SavedRun], overwrite: bool) -> None:
        first, *others = runs
        super().__init__(list(runs), "training" if others else first.trial.name)
        self._saved, self._overwrite = runs, overwrite
        self._results: dict[TrialRun, TrainResult] = {}

    def results(self, scheduler: Scheduler) -> list[TrainResult]:
        self.run(scheduler)
        return [self._results[run] for run in self._saved]

    def fold_finished(self, run: TrialRun, fold: int) -> None:
        self._saved[run].save_fold(run, fold)
        del run.finished[fold]
        super().fold_finished(run, fold)

    def tell(self, run: TrialRun) -> None:
        self._results[run] = self._saved[run].publish(run, self._overwrite)
