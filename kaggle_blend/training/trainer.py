"""Running models over the folds, saving each fold as it finishes so that a second run does only the rest."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.catalog.fold_parts import Parts, fold_results, open_folds
from kaggle_blend.catalog.read_given import fold_part, read_given
from kaggle_blend.catalog.save import assemble, save_fold
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.importers.align import Split
from kaggle_blend.lazy import pd
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import finding_to_json
from kaggle_blend.store.models import ModelStore, PredictionSet
from kaggle_blend.training.cache_key import Hasher, cache_key
from kaggle_blend.training.fold import TrainingData
from kaggle_blend.training.runners import Runner
from kaggle_blend.training.settings import settings_of
from kaggle_blend.training.spec import ModelSpec
from kaggle_blend.training.worker import FoldJob, FoldResult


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


def fold_predictions(artifacts: Artifacts, done: FoldResult) -> PredictionSet:
    """The mean over the seeds. Raises what went wrong in the worker, or with what it returned."""
    if done.failure:
        where = "the refit" if done.fold == REFIT else f"fold {done.fold}"
        failure = BlendError(f"{done.name!r} failed in {where}. {done.failure}")
        failure.add_note(done.trace)
        raise failure

    def mean(by_seed: Sequence[Any], split: Split) -> np.ndarray:
        first, *others = (read_given(artifacts, done.name, values, split)[0] for values in by_seed)
        if others and all(np.array_equal(first, other) for other in others) and np.ptp(first, axis=0).any():
            done.warnings.append(
                f"{done.name!r} predicts the same with every seed, so seeds= only costs time. "
                "A booster needs subsampling to vary, and a function must use fold.seed."
            )
        return artifacts.task.prediction.average([first, *others]) if others else first

    has_test = done.test and all(values is not None for values in done.test)
    test = mean(done.test, Split.test(artifacts)) if has_test else None
    if done.fold != REFIT:
        return PredictionSet(mean(done.valid, fold_part(artifacts, done.fold)[0]), test)
    if test is None:
        raise BlendError(f"{done.name!r} gave no test predictions from its refit. Return them, or pass refit=False.")
    return PredictionSet(test[:0], test)


class Trainer:
    """One run. With `seconds`, a model is started only if it is likely to end in time."""

    def __init__(self, artifacts: Artifacts, data: TrainingData, overwrite: bool, seconds: float | None = None) -> None:
        self.artifacts, self.data, self.overwrite = artifacts, data, overwrite
        self.deadline = None if seconds is None else time.monotonic() + seconds
        self.spent, self.expected, self.queued = 0.0, 0.0, 0.0
        self.results: dict[str, TrainResult] = {}
        self.warned: set[str] = set()
        self.data_key = cache_key(data.x, data.x_test, data.truth.weight, artifacts.task.prediction.in_log_space)

    def run(self, specs: Sequence[ModelSpec], runner: Runner) -> list[TrainResult]:
        self.specs = {spec.name: self._completed(spec) for spec in specs}
        self.todo = {name: self._missing(spec) for name, spec in self.specs.items()}
        self.results = {name: TrainResult(name, "unfinished") for name in self.specs}
        total = sum(map(len, self.todo.values()))
        with progress(specs[0].name if len(specs) == 1 else "training", total) as advance:
            for name in (name for name, folds in self.todo.items() if not folds):
                self._finish(name)
            for jobs in (self._fold_jobs(runner.width), self._late_refits()):
                for done in runner.run(jobs):
                    self._take(done)
                    advance()
        return list(self.results.values())

    def _key(self, spec: ModelSpec, hasher: Hasher) -> str:
        """Later options count only where they are used, so that the first release's keys hold."""
        extra = {fold: (vars(rows), used) for fold, (rows, used) in self.data.extra.items()}
        later = [spec.options, self.data.train_mask, extra]
        later = later if spec.options or self.data.train_mask is not None or extra else []
        return hasher.cache_key(spec.model, dict(spec.params), self.data_key, spec.refit, spec.keep_folds, *later)

    def _completed(self, spec: ModelSpec) -> ModelSpec:
        spec, hasher = replace(spec, refit=self.data.refit(spec.refit)), Hasher()
        key, settings = self._key(spec, hasher), settings_of(spec)
        for part in open_folds(self.artifacts, spec.name).values():
            # A function may change what it is made of, as by noting scores in a list, and then carry on its run.
            carries_on = part.info.get("signature_after") == key
            if "written_ns" not in part.info and hasattr(spec.model, "get_params"):
                carries_on = part.info.get("signature") == self._key(spec, Hasher(deep=False))
            if carries_on:
                key = part.info["signature"]
                break
        info = {"params": settings | self.data.summary(), "signature": key, "refit": bool(spec.refit)}
        info |= {"keep_folds": spec.keep_folds, **spec.info}
        if isinstance(self.data.x, pd.DataFrame):
            info["features"] = [str(name) for name in self.data.x]
        if spec.early_stopping:
            info["early_stopping"] = spec.early_stopping
        if self.data.findings:
            named = (replace(one, message=f"For {spec.name!r}, {one.message}") for one in self.data.findings)
            info["notes"] = list(map(finding_to_json, named))
        return replace(spec, info=info, hidden=sorted(hasher.hidden))

    def _same_run(self, spec: ModelSpec) -> Parts:
        saved = open_folds(self.artifacts, spec.name)
        return {fold: part for fold, part in saved.items() if part.info.get("signature") == spec.info["signature"]}

    def _missing(self, spec: ModelSpec) -> list[int]:
        every = range(self.artifacts.folds.count)
        wanted = list(dict.fromkeys(every if spec.folds is None else spec.folds))
        for fold in wanted:
            fold_part(self.artifacts, fold)
        wanted += [REFIT] if spec.refit and (every[-1] in wanted or spec.refit_waits) else []
        same = self._same_run(spec)
        if same and spec.hidden:
            outcome = "all are run again" if spec.folds is None else "see that those you keep are of this run"
            warn(
                f"{spec.name!r} uses an object that cannot be compared ({format_list(spec.hidden)}), "
                f"so its saved folds may be of other settings: {outcome}."
            )
        reused = [fold for fold in wanted if fold in same and not spec.hidden]
        for fold in open_folds(self.artifacts, spec.name):
            if fold not in reused and (spec.folds is None or fold in wanted):
                ModelStore(self.artifacts).part_path(spec.name, fold).unlink(missing_ok=True)
        if reused and not spec.built_in:
            warn(
                f"{spec.name!r} reuses {pluralize(len(reused), 'fold')} from an earlier run. "
                "Remove it first to start afresh."
            )
        return [fold for fold in wanted if fold not in reused]

    def _fold_jobs(self, width: int) -> Iterator[FoldJob]:
        for name, spec in self.specs.items():
            cost = spec.cost * len(self.todo[name])
            pace = self.spent / self.expected if self.expected else 1.0
            needed = pace * (self.queued - self.expected + cost) / width
            if self.deadline and self.queued and time.monotonic() + needed > self.deadline:
                self.results[name].status = "no time left"
                continue
            self.queued += cost
            for fold in [fold for fold in self.todo[name] if fold != REFIT or not spec.refit_waits]:
                if self.results[name].failure is None:
                    yield FoldJob(spec, fold, fold == REFIT or spec.keep_folds or not spec.refit)

    def _late_refits(self) -> Iterator[FoldJob]:
        """A refit that draws on the folds' results is run by whichever call finds them all."""
        for name, spec in self.specs.items():
            if spec.refit_waits and self.todo[name] == [REFIT] and self.results[name].failure is None:
                results, count = fold_results(parts := self._same_run(spec)), self.artifacts.folds.count
                if len(results) == count:
                    yield FoldJob(spec, REFIT, results=results)
                elif not any(results) and spec.refit is True and count - 1 in parts:
                    # So that folds run on several machines make a whole model when they are put together.
                    yield FoldJob(spec, REFIT)

    def _take(self, done: FoldResult) -> None:
        spec, result = self.specs[done.name], self.results[done.name]
        self.todo[done.name].remove(done.fold)
        result.seconds += done.seconds
        self.spent, self.expected = self.spent + done.seconds, self.expected + spec.cost
        try:
            arrays = fold_predictions(self.artifacts, done)
            info = {**spec.info, "seconds": done.seconds, "result": done.report}
            if spec.is_function:
                info["signature_after"] = self._key(spec, Hasher())
            save_fold(self.artifacts, spec.name, done.fold, arrays, info, True)
        except BlendError as error:
            result.status, result.failure = "failed", result.failure or error
        self.warn_once(done.warnings)
        if not self.todo[done.name] and result.failure is None:
            self._finish(done.name)

    def warn_once(self, messages: Sequence[str]) -> None:
        for message in (message for message in messages if message not in self.warned):
            self.warned.add(message)
            warn(message)

    def _finish(self, name: str) -> None:
        result = self.results[name]
        try:
            finished, result.score = assemble(self.artifacts, name, self.overwrite)
            result.status = "trained" if finished else "unfinished"
        except BlendError as error:
            result.status, result.failure = "failed", error
