"""Where fold jobs run: in this process, in local workers, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Protocol

from kaggle_blend.errors import BlendError
from kaggle_blend.parallel import core_count
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.fold_features import FeatureCache
from kaggle_blend.training.worker import FoldJob, FoldResult, run_fold


class Runner(Protocol):
    """It is given no more than `width` jobs at a time."""

    width: int

    def submit(self, job: FoldJob) -> None: ...

    def next_result(self, timeout: float | None) -> tuple[FoldJob, FoldResult] | None:
        """The next job to end, or None if none does in time."""

    def cancel(self) -> None:
        """Drop the jobs that are running."""


class InProcess:
    """Its one job runs when the result is asked for, and is stopped only by its learner."""

    width = 1

    def __init__(self, data: TrainingData, threads: int) -> None:
        self._features = FeatureCache(data, workers=1)
        self._threads = threads

    def submit(self, job: FoldJob) -> None:
        self._job = job

    def next_result(self, timeout: float | None) -> tuple[FoldJob, FoldResult]:
        return self._job, run_fold(self._features, self._job, self._threads)

    def cancel(self) -> None:
        pass


@contextmanager
def runner_for(
    data: TrainingData, jobs: int, scheduler: Any, one_core_each: bool = False, is_apart: bool = False
) -> Iterator[Runner]:
    """`scheduler` is None, a Dask scheduler's address, or a Dask client.

    Local jobs share all the cores, unless they get `one_core_each`. `is_apart` gives even one job a process.
    """
    if scheduler is not None:
        from kaggle_blend.training.cluster import cluster_runner

        with cluster_runner(data, scheduler) as cluster:
            yield cluster
        return
    if not jobs:
        raise BlendError("jobs must be a number of processes, or -1 for one on each core.")
    width = core_count() if jobs < 0 else jobs
    threads = 1 if one_core_each else max(1, core_count() // width)
    if width == 1 and not is_apart:
        yield InProcess(data, threads)
        return
    from kaggle_blend.training.processes import Processes

    with closing(Processes(data, width, threads)) as processes:
        yield processes
