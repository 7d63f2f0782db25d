"""Running models over the folds, saving each fold as it finishes so that a second run does only the rest."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.importers.align import Split
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.registry import default_set, fit_cost, make_estimator
from kaggle_blend.progress import progress
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore, PredictionSet
from kaggle_blend.training.cache_key import Hasher, cache_key, described
from kaggle_blend.training.features import competition_features, own_features
from kaggle_blend.training.fold import FoldJob, FoldResult, TrainingData
from kaggle_blend.training.runners import Runner, runner_for
from kaggle_blend.workflows.fold_parts import open_folds
from kaggle_blend.workflows.save import assemble, fold_part, read_given, save_fold


@dataclass(frozen=True)
class ModelSpec:
    """One model to train. `cost` is rough seconds for a fold; `folds` limits which are run."""

    name: str
    model: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    built_in: bool = False
    refit: bool | None = None
    keep_folds: bool = False
    folds: Sequence[int] | None = None
    cost: float = 0.0
    info: Mapping[str, Any] = field(default_factory=dict)
    # The types of any of its parts that could not be compared with an earlier run's.
    hidden: Sequence[str] = ()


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


def context_of(artifacts: Artifacts) -> ModelContext:
    return ModelContext(artifacts.task, artifacts.metric, artifacts.manifest.train_rows, artifacts.folds.in_time_order)


def training_data_of(data: CompetitionData, features: Any = None, test_features: Any = None) -> TrainingData:
    artifacts, is_own = data.artifacts, features is not None or test_features is not None
    x, x_test = own_features(data, features, test_features) if is_own else competition_features(data)
    return TrainingData(
        x, x_test, replace(artifacts.truth, columns=None), artifacts.folds, artifacts.task.prediction.in_log_space
    )


def check_model(name: str, model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
        raise BlendError(
            f"{name!r} was given {model!r}. Give an estimator, such as Ridge(), or a function of one fold."
        )


def fold_arrays(artifacts: Artifacts, done: FoldResult) -> PredictionSet:
    """Raises what went wrong in the worker, or with what it returned."""
    if done.failure:
        where = "the refit" if done.fold == REFIT else f"fold {done.fold}"
        failure = BlendError(f"{done.name!r} failed in {where}. {done.failure}")
        failure.add_note(done.trace)
        raise failure
    test = None if done.test is None else read_given(artifacts, done.name, done.test, Split.test(artifacts))[0]
    if done.fold != REFIT:
        return PredictionSet(read_given(artifacts, done.name, done.valid, fold_part(artifacts, done.fold)[0])[0], test)
    if test is None:
        raise BlendError(f"{done.name!r} gave no test predictions from its refit. Return them, or pass refit=False.")
    return PredictionSet(test[:0], test)


class Trainer:
    """One run. With `seconds`, a model is started only if it is likely to end in time."""

    def __init__(
        self, artifacts: Artifacts, training_data: TrainingData, overwrite: bool, seconds: float | None = None
    ) -> None:
        self.artifacts, self.training_data, self.overwrite = artifacts, training_data, overwrite
        self.deadline = None if seconds is None else time.monotonic() + seconds
        self.spent, self.expected, self.queued = 0.0, 0.0, 0.0
        self.results: dict[str, TrainResult] = {}
        self.warned: set[str] = set()
        self.features = cache_key(
            training_data.x, training_data.x_test, training_data.truth.weight, training_data.in_log_space
        )

    def run(self, entries: Sequence[ModelSpec], runner: Runner) -> list[TrainResult]:
        entries = [self._completed(entry) for entry in entries]
        by_name = {entry.name: entry for entry in entries}
        todo = {entry.name: self._missing(entry) for entry in entries}
        self.results = {entry.name: TrainResult(entry.name, "unfinished") for entry in entries}
        for entry in (entry for entry in entries if not todo[entry.name]):
            self._finish(entry)
        with progress(entries[0].name if len(entries) == 1 else "training", sum(map(len, todo.values()))) as advance:
            for done in runner.run(
                self._works(entries, {name: list(folds) for name, folds in todo.items()}, runner.width)
            ):
                todo[done.name].remove(done.fold)
                self._take(by_name[done.name], done, is_last=not todo[done.name])
                advance()
        return list(self.results.values())

    def _signature(self, entry: ModelSpec, hasher: Hasher) -> str:
        return hasher.cache_key(entry.model, dict(entry.params), self.features, entry.refit, entry.keep_folds)

    def _completed(self, entry: ModelSpec) -> ModelSpec:
        refit = self.artifacts.folds.in_time_order if entry.refit is None else entry.refit
        entry, hasher = replace(entry, refit=refit and self.training_data.x_test is not None), Hasher()
        current = self._signature(entry, hasher)
        for part in open_folds(self.artifacts, entry.name).values():
            # A function may change what it is made of, as by noting scores in a list, and then carry on its run.
            carries_on = part.info.get("signature_after") == current
            if "written_ns" not in part.info and hasattr(entry.model, "get_params"):
                carries_on = part.info.get("signature") == self._signature(entry, Hasher(deep=False))
            if carries_on:
                current = part.info["signature"]
                break
        info = {
            **entry.info,
            "params": described(entry.model) | dict(entry.params),
            "signature": current,
            "refit": entry.refit,
            "keep_folds": entry.keep_folds,
        }
        return replace(entry, info=info, hidden=sorted(hasher.hidden))

    def _missing(self, entry: ModelSpec) -> list[int]:
        every = range(self.artifacts.folds.count)
        wanted = list(dict.fromkeys(every if entry.folds is None else entry.folds))
        for fold in wanted:
            fold_part(self.artifacts, fold)
        wanted += [REFIT] if entry.refit and every[-1] in wanted else []
        saved = open_folds(self.artifacts, entry.name)
        same = [fold for fold, part in saved.items() if part.info.get("signature") == entry.info["signature"]]
        if same and entry.hidden:
            outcome = "all are run again" if entry.folds is None else "see that those you keep are of this run"
            warn(
                f"{entry.name!r} uses an object that cannot be compared ({format_list(entry.hidden)}), "
                f"so its saved folds may be of other settings: {outcome}."
            )
        reused = [fold for fold in wanted if fold in same and not entry.hidden]
        for fold in saved:
            if fold not in reused and (entry.folds is None or fold in wanted):
                ModelStore(self.artifacts).part_path(entry.name, fold).unlink(missing_ok=True)
        if reused and not entry.built_in:
            warn(
                f"{entry.name!r} reuses {pluralize(len(reused), 'fold')} from an earlier run. "
                "Remove it first to start afresh."
            )
        return [fold for fold in wanted if fold not in reused]

    def _works(self, entries: Sequence[ModelSpec], todo: dict[str, list[int]], width: int) -> Iterator[FoldJob]:
        for entry in entries:
            cost = entry.cost * len(todo[entry.name])
            pace = self.spent / self.expected if self.expected else 1.0
            needed = pace * (self.queued - self.expected + cost) / width
            if self.deadline and self.queued and time.monotonic() + needed > self.deadline:
                self.results[entry.name].status = "no time left"
                continue
            self.queued += cost
            for fold in todo[entry.name]:
                if self.results[entry.name].failure is None:
                    wants_test = fold == REFIT or entry.keep_folds or not entry.refit
                    yield FoldJob(entry.name, entry.model, fold, wants_test, entry.params, entry.built_in)

    def _take(self, entry: ModelSpec, done: FoldResult, is_last: bool) -> None:
        result = self.results[entry.name]
        result.seconds += done.seconds
        self.spent, self.expected = self.spent + done.seconds, self.expected + entry.cost
        for message in (message for message in dict.fromkeys(done.warnings) if message not in self.warned):
            self.warned.add(message)
            warn(message)
        try:
            arrays = fold_arrays(self.artifacts, done)
            info = {**entry.info, "seconds": done.seconds}
            if not hasattr(entry.model, "fit"):
                info["signature_after"] = self._signature(entry, Hasher())
            save_fold(self.artifacts, entry.name, done.fold, arrays, info, True)
        except BlendError as fault:
            result.status, result.failure = "failed", result.failure or fault
        if is_last and result.failure is None:
            self._finish(entry)

    def _finish(self, entry: ModelSpec) -> None:
        result = self.results[entry.name]
        try:
            finished, result.score = assemble(self.artifacts, entry.name, self.overwrite)
            result.status = "trained" if finished else "unfinished"
        except BlendError as fault:
            result.status, result.failure = "failed", fault


def fit_one(
    artifacts: Artifacts, training_data: TrainingData, entry: ModelSpec, overwrite: bool, jobs: int, scheduler: Any
) -> float | None:
    with runner_for(training_data, jobs, scheduler) as runner:
        (result,) = Trainer(artifacts, training_data, overwrite).run([entry], runner)
    if result.failure:
        raise result.failure
    return result.score


def fit_built_in(
    data: CompetitionData, names: Sequence[str], seconds: float | None, overwrite: bool, jobs: int, scheduler: Any
) -> list[TrainResult]:
    artifacts = data.artifacts
    model_store = ModelStore(data.artifacts)
    job = context_of(data.artifacts)
    for name in names:
        make_estimator(name, job, {})
    training_data = training_data_of(data)
    training = Trainer(artifacts, training_data, overwrite, seconds)
    columns = training_data.x.shape[1]
    results, entries = [], []
    for name in dict.fromkeys(names or default_set(job, columns, artifacts.folds.count)):
        if model_store.path(name).exists() and not overwrite:
            results.append(_already_there(model_store, name))
        else:
            entries.append(
                ModelSpec(name, make_estimator(name, job, {}), built_in=True, cost=fit_cost(name, job, columns))
            )
    if entries:
        with runner_for(training_data, jobs, scheduler) as runner:
            results += training.run(entries, runner)
    failures = [result.failure for result in results if result.failure]
    if len(failures) == len(results):
        raise failures[0]
    for failure in failures:
        warn(str(failure))
    return results


def _already_there(model_store: ModelStore, name: str) -> TrainResult:
    try:
        info = model_store.open(model_store.path(name)).info
    except BlendError as fault:
        return TrainResult(name, "failed", failure=BlendError(f"{fault} --overwrite trains it again."))
    return TrainResult(name, "already there", info["score"], info.get("seconds") or 0.0)
