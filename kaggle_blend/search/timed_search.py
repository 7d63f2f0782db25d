"""`--seconds`: spend the time on the trials that help the blend most, and save those that earn a place."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.folds import REFIT
from kaggle_blend.models.registry import FAMILIES
from kaggle_blend.search.costs import Costs
from kaggle_blend.search.next_trial import Choice, Chooser
from kaggle_blend.search.pool import Pool
from kaggle_blend.search.portfolio import Entry
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import ModelStore
from kaggle_blend.store.search_history import SearchHistory, TrialRecord, Verdict
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import with_feature_sets
from kaggle_blend.training.model_recipe import ModelRecipe, context_of
from kaggle_blend.training.runners import Runner
from kaggle_blend.training.saved_runs import SavedRun, TrainResult
from kaggle_blend.training.scheduler import Scheduler, TrialRun

# A trial's folds are stopped when they take this many times as long as was expected, and this share of the time left.
OVERRUN, OVERRUN_SHARE = 4.0, 0.1
# A trial may be dropped once it has validated so many rows.
MIN_ROWS_TO_PRUNE = 1_500


@dataclass(frozen=True)
class Started:
    record: TrialRecord
    recipe: ModelRecipe
    saved: SavedRun
    expected_seconds: float


def blending_seconds(artifacts: Artifacts, models: int) -> float:
    """Set aside for the blend and its file."""
    manifest, width = artifacts.manifest, artifacts.task.width
    fitting = 2e-7 * models * width * manifest.train_rows + 0.004 * models * width
    if len(artifacts.task.classes) > 2 and models > 1:
        # Confident models make it try several stacks, on a sample.
        fitting += 8e-6 * models * min(width * manifest.train_rows, 100_000)
    auditing = 5e-8 * manifest.train_rows * len(manifest.train_columns)
    return 0.8 + auditing + fitting + 5e-7 * width * manifest.test_rows


class TimedSearch:
    """The plan of the search. `show` is given a line on how it is going."""

    def __init__(
        self,
        artifacts: Artifacts,
        data: TrainingData,
        entries: Sequence[Entry],
        feature_sets: Sequence[str] | None,
        end: Deadline,
        keep_models: bool = False,
    ) -> None:
        self.artifacts, self.data, self.end = artifacts, data, end
        self.entries, self.feature_sets, self.keep_models = entries, feature_sets, keep_models
        self.context, self.store = context_of(artifacts), ModelStore(artifacts)
        self.history = self._read_history()
        self.began = time.time() - self.history.elapsed
        self.pool = Pool(artifacts)
        self.pool.add_saved_models()
        self.deadline = Deadline()
        self._set_deadline()
        self.interrupted = [trial for trial in self.history.trials if trial.verdict == "running"]
        self.running: dict[TrialRun, Started] = {}
        self.results: list[TrainResult] = []

    def _read_history(self) -> SearchHistory:
        """Without the trials of other data, or whose models are gone. Those of a run with no time limit count too."""
        history, digest = SearchHistory.read(self.artifacts.root), ModelRecipe("").data_digest(self.data, self.context)
        if history.data != digest:
            history = SearchHistory(digest)
        saved = self.store.paths()
        for trial in history.trials:
            if trial.verdict == "running" and trial.name in saved:
                trial.verdict = "saved"
        history.trials = [
            trial
            for trial in history.trials
            if trial.recipe["family"] in FAMILIES and (trial.verdict != "saved" or trial.name in saved)
        ]
        known = {trial.name for trial in history.trials}
        for entry in self.entries:
            if entry.name in saved and entry.name not in known:
                history.trials.append(
                    TrialRecord(entry.name, entry.name, asdict(ModelRecipe(entry.family)), {}, "saved")
                )
        return history

    def _set_deadline(self) -> None:
        self.deadline.at = self.end.at - blending_seconds(self.artifacts, len(self.pool.models) + 1)

    def run(self, runner: Runner, show: Callable[[str], None]) -> list[TrainResult]:
        self.show, self.workers = show, runner.width
        columns, folds = self.data.x.shape[1], self.artifacts.folds.count
        self.costs = Costs(self.context, columns, self.data.test_count, folds, runner.width, self.history.trials)
        try:
            Scheduler(self.artifacts, runner, self.deadline).run(self)
        except KeyboardInterrupt:
            if not self.pool.models:
                raise
            warn("The search was interrupted. Its saved models stay, and a second call carries on.")
        return self.results

    def ask(self) -> TrialRun | None:
        promised = sum(max(0.0, one.expected_seconds - run.seconds) for run, one in self.running.items())
        seconds = self.deadline.seconds_left * self.workers - promised
        has_nothing = not self.pool.models and not self.running
        while self.interrupted:
            # One that there is no time for keeps its folds for a later call.
            record = self.interrupted.pop(0)
            recipe = ModelRecipe(**record.recipe)
            share_left = 1 - len(self.store.saved_folds(record.name)) / self.artifacts.folds.count
            if FAMILIES[recipe.family].is_installed and share_left * self.costs.seconds(recipe) < seconds:
                return self._start(record, recipe, has_nothing)
        chooser = Chooser(
            self.entries, self.feature_sets, self.context, self.costs, self.history.trials, self.pool.weights
        )
        if has_nothing and not self.results:
            choice: Choice | None = chooser.first(max(seconds, 0))
        else:
            choice = chooser.next(seconds)
        if choice is None:
            return None
        record = TrialRecord(self._free_name(choice.entry), choice.entry.name, asdict(choice.recipe), {**choice.params})
        self.history.trials.append(record)
        self.history.write(self.artifacts.root)
        return self._start(record, choice.recipe, has_nothing and not self.results)

    def _free_name(self, entry: Entry) -> str:
        taken = {name.casefold() for name in self.store.names()}
        taken |= {trial.name for trial in self.history.trials if trial.verdict == "running"}
        names = (entry.name if number == 1 else f"{entry.name}_{number}" for number in count(1))
        return next(name for name in names if name not in taken and not self.store.parts_folder(name).exists())

    def _start(self, record: TrialRecord, recipe: ModelRecipe, must_finish: bool) -> TrialRun:
        data, feature_sets = with_feature_sets(self.data, self.artifacts, recipe.feature_sets)
        trial = recipe.trial(record.name, data, feature_sets, self.context)
        saved = SavedRun(self.artifacts, data, replace(trial, keep_models=self.keep_models))
        run, expected = saved.resume(announce=False), self.costs.seconds(recipe)
        run.must_finish = must_finish
        allowed = max(OVERRUN * expected, OVERRUN_SHARE * self.deadline.seconds_left)
        run.fold_seconds = 1 + allowed / self.artifacts.folds.count
        self.running[run] = Started(record, recipe, saved, expected)
        self._show()
        return run

    def fold_finished(self, run: TrialRun, fold: int) -> None:
        started = self.running[run]
        if run.cut_short and not run.must_finish and not FAMILIES[started.recipe.family].finds_rounds:
            # Its recipe would not make it again.
            run.stop("no time left")
            return
        started.saved.save_fold(run, fold)
        by_fold = {number: done.predictions.oof for number, done in run.finished.items() if number != REFIT}
        is_early = len(by_fold) <= 2 < self.artifacts.folds.count and run.waiting and fold != REFIT
        can_judge = is_early and self.pool.models and sum(map(len, by_fold.values())) >= MIN_ROWS_TO_PRUNE
        if can_judge and not self.pool.judge(started.record.name, by_fold).is_used:
            run.stop("pruned")
        self._show()

    def tell(self, run: TrialRun) -> None:
        started = self.running.pop(run)
        record = started.record
        self._measure(run, started)
        record.elapsed = round(time.time() - self.began, 2)
        if run.outcome != "finished":
            verdicts: dict[str, Verdict] = {"pruned": "no gain", "failed": "failed", "no time left": "no time left"}
            self._drop(record, verdicts[run.outcome], run.failure)
            return
        by_fold = started.saved.oof_by_fold(run)
        addition = self.pool.judge(record.name, by_fold)
        record.gain = addition.gain
        # One with no weight in any fold leaves the cross-fitted score as it is, so dropping it flatters nothing.
        if not addition.is_used or (run.cut_short and addition.gain < 0):
            self._drop(record, "no gain")
            return
        result = started.saved.publish(run, overwrite=False)
        if result.failure:
            self._drop(record, "failed", result.failure)
            return
        self.results.append(result)
        self.pool.add(record.name, by_fold, addition)
        record.verdict, record.model_score, record.score = "saved", result.score, addition.score
        self.history.write(self.artifacts.root)
        self._set_deadline()

    def _measure(self, run: TrialRun, started: Started) -> None:
        done, record = list(run.finished.values()), started.record
        if not done:
            return
        # A first fold that finds the rounds fits twice.
        extra = int(started.recipe.shares_rounds)
        folds = self.artifacts.folds.count + self.context.in_time_order
        # The median, since a worker's first fold also loads its library.
        by_fit = [
            (fold.seconds - fold.feature_seconds) / (1 + extra * (number == 0)) for number, fold in run.finished.items()
        ]
        fitting = (folds + extra) * float(np.median(by_fit))
        record.columns = len(done[0].columns or ())
        record.feature_seconds = folds * float(np.mean([fold.feature_seconds for fold in done]))
        record.pace = fitting / self.costs.usual_seconds(started.recipe, record.columns)
        if run.cut_short:
            record.pace *= 1.5

    def _drop(self, record: TrialRecord, verdict: Verdict, failure: BlendError | None = None) -> None:
        record.verdict = verdict
        self.store.drop_parts(record.name)
        self.history.write(self.artifacts.root)
        if failure:
            self.results.append(TrainResult(record.name, "failed", failure=failure))

    def _show(self) -> None:
        words = [f"{max(0.0, self.end.seconds_left):.0f} s left"]
        scored = [trial for trial in self.history.trials if trial.score is not None]
        if scored:
            latest = max(scored, key=lambda trial: trial.elapsed)
            helped = max([trial for trial in scored if trial.gain > 0] or scored, key=lambda trial: trial.elapsed)
            words.append(f"{self.artifacts.metric.name} {latest.score:.5f}, last helped by {helped.name}")
        self.show("; ".join(words))
