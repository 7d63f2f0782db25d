"""The one loop that runs trials' folds on a runner, within a deadline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from kaggle_blend.audit.validation import check_usable
from kaggle_blend.catalog.read_given import fold_part, read_given
from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.importers.align import Split
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import PredictionSet
from kaggle_blend.training.runners import Runner
from kaggle_blend.training.trial import Trial
from kaggle_blend.training.worker import FoldJob, FoldReport, FoldResult

# Past the deadline, the time that a job has to predict and answer before its worker is ended: seconds, and a share of
# the whole time, since a longer search has larger models.
GRACE_SECONDS, GRACE_SHARE = 1.0, 0.015
# A trial's first folds may have to start a worker and load a library, which is no sign that it is slow.
LOADING_SECONDS = 5.0
# For the first fold of a trial that must finish, whatever starting took. The other folds may go by its rounds.
FIRST_FIT_SECONDS = 1.0
# Of a job's time, for fitting. The rest is for its predictions.
FITTING_SHARE = 0.92
Outcome = Literal["finished", "failed", "pruned", "no time left"]


@dataclass(frozen=True)
class FinishedFold:
    """`feature_seconds` are a part of `seconds`. `cut_short` says that the deadline stopped its fit."""

    predictions: PredictionSet
    report: FoldReport
    seconds: float
    feature_seconds: float
    cut_short: bool
    columns: Sequence[str] | None
    kept: bytes | None = None


@dataclass(eq=False)
class TrialRun:
    """A trial on its way through the folds in `waiting`. `reports` may include those of folds from an earlier run.

    With `one_at_a_time`, each fold waits for the one before, so that a poor trial can be dropped. One that
    `must_finish` is given a result even after the deadline, from fits that are as short as can be. No fit takes
    more than `fold_seconds`. A fold in `repeats` runs the rounds that its report there has.
    """

    trial: Trial
    waiting: list[int]
    one_at_a_time: bool = False
    must_finish: bool = False
    fold_seconds: float = math.inf
    repeats: dict[int, FoldReport] = field(default_factory=dict)
    running: set[int] = field(default_factory=set)
    finished: dict[int, FinishedFold] = field(default_factory=dict)
    reports: dict[int, FoldReport] = field(default_factory=dict)
    outcome: Outcome = "finished"
    failure: BlendError | None = None
    seconds: float = 0.0

    @property
    def cut_short(self) -> bool:
        return any(fold.cut_short for fold in self.finished.values())

    def stop(self, outcome: Outcome, failure: BlendError | None = None) -> None:
        self.waiting.clear()
        if self.failure is None:
            self.outcome, self.failure = outcome, failure

    def next_fold(self) -> int | None:
        """None while it must wait for a fold that is running."""
        if self.running and (self.one_at_a_time or (self.trial.shares_rounds and not self.reports)):
            return None
        for fold in self.waiting:
            if fold != REFIT or not self.trial.refit_waits or not (self.running or self.waiting[1:]):
                return fold
        return None


class Plan(Protocol):
    """Says which trials to run, as Optuna's ask and tell do."""

    def ask(self) -> TrialRun | None:
        """None if there is nothing to start now. The plan ends when nothing is running either."""

    def fold_finished(self, run: TrialRun, fold: int) -> None:
        """It may stop the run. A BlendError fails the run."""

    def tell(self, run: TrialRun) -> None:
        """The run has ended, as its `outcome` says."""


class Scheduler:
    def __init__(self, artifacts: Artifacts, runner: Runner, deadline: Deadline | None = None) -> None:
        self.artifacts = artifacts
        self.runner = runner
        self.deadline = deadline or Deadline()
        self._grace = GRACE_SECONDS + GRACE_SHARE * max(self.deadline.seconds_left, 0)
        self._active: list[TrialRun] = []
        self._runs_by_job: dict[FoldJob, TrialRun] = {}
        self._warned: set[str] = set()

    def run(self, plan: Plan) -> None:
        while True:
            self._start_jobs(plan)
            if not self._runs_by_job:
                return
            if answer := self.runner.next_result(self._patience()):
                self._take(plan, *answer)
            else:
                self._give_up()

    def _start_jobs(self, plan: Plan) -> None:
        while True:
            self._end_runs(plan)
            if len(self._runs_by_job) >= self.runner.width:
                return
            if ready := next((run for run in self._active if run.next_fold() is not None), None):
                self._start(ready)
            elif asked := plan.ask():
                self._active.append(asked)
            else:
                return

    def _end_runs(self, plan: Plan) -> None:
        for run in list(self._active):
            if run.waiting and not run.must_finish and self.deadline.seconds_left <= 0:
                run.stop("no time left")
            if not run.waiting and not run.running:
                self._active.remove(run)
                plan.tell(run)

    def _start(self, run: TrialRun) -> None:
        trial, fold = run.trial, run.next_fold()
        assert fold is not None
        turns = len(run.waiting) if run.one_at_a_time else np.ceil(len(run.waiting) / self.runner.width)
        seconds = run.fold_seconds
        if trial.shares_rounds and not run.reports:
            # It fits twice.
            turns, seconds = (turns + 1) / 2, 2 * seconds
        if len(run.finished) < self.runner.width:
            seconds += LOADING_SECONDS
        run.waiting.remove(fold)
        earlier = [run.reports[number] for number in sorted(run.reports) if number != REFIT]
        if fold in run.repeats:
            earlier = [run.repeats[fold]]
        elif fold == REFIT and trial.refit_waits:
            last = self.artifacts.folds.count - 1
            if len(earlier) <= last:
                # With nothing to draw on, it goes with the last fold, so that several machines make a whole model.
                if any(earlier) or trial.refit is not True or last not in run.reports:
                    return
                earlier = []
        elif trial.shares_rounds:
            earlier = earlier[:1]
        else:
            earlier = []
        wants_test = trial.wants_test and (fold == REFIT or trial.keep_folds or not trial.refit)
        deadline = min(self.deadline.share(FITTING_SHARE / turns).at, Deadline.after(seconds).at)
        least_seconds = 0.0
        if run.must_finish and not run.finished:
            least_seconds = FIRST_FIT_SECONDS
        job = FoldJob(trial, fold, wants_test, earlier, deadline, least_seconds)
        run.running.add(fold)
        self._runs_by_job[job] = run
        self.runner.submit(job)

    def _patience(self) -> float | None:
        if not self.deadline.is_set or any(run.must_finish for run in self._active):
            return None
        return max(0.0, self.deadline.seconds_left + self._grace)

    def _give_up(self) -> None:
        self.runner.cancel()
        for run in self._runs_by_job.values():
            run.running.clear()
            run.stop("no time left")
        self._runs_by_job.clear()

    def _take(self, plan: Plan, job: FoldJob, result: FoldResult) -> None:
        run = self._runs_by_job.pop(job)
        run.running.remove(job.fold)
        run.seconds += result.seconds
        for message in result.warnings:
            self._warn_once(message)
        try:
            predictions = self._predictions(job, result)
            run.finished[job.fold] = FinishedFold(
                predictions,
                result.report,
                result.seconds,
                result.feature_seconds,
                result.cut_short,
                result.seeds[0].columns,
                result.kept,
            )
            run.reports[job.fold] = result.report
            plan.fold_finished(run, job.fold)
        except BlendError as error:
            run.stop("failed", error)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _predictions(self, job: FoldJob, result: FoldResult) -> PredictionSet:
        """Raises what went wrong in the worker, or with what it returned."""
        name, where = job.trial.name, "the refit" if job.fold == REFIT else f"fold {job.fold}"
        if result.failure:
            failure = BlendError(f"{name!r} failed in {where}. {result.failure}")
            failure.add_note(result.trace)
            raise failure
        test = None
        if all(seed.test is not None for seed in result.seeds):
            test = self._mean_over_seeds(name, [seed.test for seed in result.seeds], Split.test(self.artifacts))
            check_usable(f"{name!r} (test, {where})", test, self.artifacts.test_rows, self.artifacts)
        if job.fold == REFIT:
            if test is None:
                raise BlendError(f"{name!r} gave no test predictions from its refit. Return them, or pass refit=False.")
            return PredictionSet(test[:0], test)
        part = fold_part(self.artifacts, job.fold)[0]
        valid = self._mean_over_seeds(name, [seed.valid for seed in result.seeds], part)
        check_usable(f"{name!r} ({where})", valid, part.rows, self.artifacts)
        return PredictionSet(valid, test)

    def _mean_over_seeds(self, name: str, by_seed: Sequence[Any], split: Split) -> np.ndarray:
        first, *others = (read_given(self.artifacts, name, values, split)[0] for values in by_seed)
        if not others:
            return first
        if all(np.array_equal(first, other) for other in others) and np.ptp(first, axis=0).any():
            self._warn_once(
                f"{name!r} predicts the same with every seed, so seeds= only costs time. "
                "A booster needs subsampling to vary, and a function must use fold.seed."
            )
        return self.artifacts.task.prediction.average([first, *others])
