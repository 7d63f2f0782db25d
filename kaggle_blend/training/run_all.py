"""The plan that runs a list of trials and leaves their predictions in memory."""

from collections.abc import Sequence

from kaggle_blend.progress import progress
from kaggle_blend.training.scheduler import Scheduler, TrialRun


class RunAll:
    """It stops at a failure. `label` is for the progress bar."""

    def __init__(self, runs: Sequence[TrialRun], label: str) -> None:
        self._label = label
        self._waiting = list(runs)

    def run(self, scheduler: Scheduler) -> None:
        with progress(self._label, sum(len(run.waiting) for run in self._waiting)) as self._advance:
            scheduler.run(self)

    def ask(self) -> TrialRun | None:
        if self._waiting:
            return self._waiting.pop(0)
        return None

    def fold_finished(self, run: TrialRun, fold: int) -> None:
        self._advance()

    def tell(self, run: TrialRun) -> None:
        if run.failure:
            raise run.failure
