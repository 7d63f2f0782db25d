"""Where folds run: in this process, in local workers, or on a Dask cluster."""

import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, Protocol

from kaggle_blend.errors import BlendError
from kaggle_blend.parallel import core_count
from kaggle_blend.training.fold import TrainingData
from kaggle_blend.training.worker import FoldJob, FoldResult, run_fold

CONNECT_SECONDS, WORKER_SECONDS = 5, 30


class Runner(Protocol):
    width: int

    def run(self, fold_jobs: Iterable[FoldJob]) -> Iterator[FoldResult]:
        """Results come as they finish. `fold_jobs` is drawn from only as workers fall free."""


class Local:
    def __init__(self, data: TrainingData, jobs: int) -> None:
        if not jobs:
            raise BlendError("jobs must be a number of processes, or -1 for one on each core.")
        cores = core_count()
        self.data, self.width = data, cores if jobs < 0 else jobs
        self.threads = max(1, cores // self.width)

    def run(self, fold_jobs: Iterable[FoldJob]) -> Iterator[FoldResult]:
        from joblib import Parallel, delayed

        if self.width == 1:
            yield from (run_fold(self.data, job, self.threads) for job in fold_jobs)
            return
        # Fresh processes, because a forked child hangs if its parent has used OpenMP.
        parallel = Parallel(self.width, "loky", return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs")
        try:
            yield from parallel(delayed(run_fold)(self.data, job, self.threads) for job in fold_jobs)
        except BrokenExecutor as error:
            raise BlendError(
                "A worker process died, most likely for lack of memory. Finished folds are kept; "
                "run again with jobs=1 (--jobs 1)."
            ) from error


class Cluster:
    """Dask's own futures, since they let a lost worker's fold run again elsewhere."""

    def __init__(self, data: TrainingData, client: Any) -> None:
        self.client = client
        self._check_workers()
        self.width = len(client.nthreads())
        # The scheduler keeps a task's arguments. Scattered data would be lost with the last worker that held it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self.data = client.submit(_as_it_is, data, pure=False)

    def _check_workers(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except OSError as error:
            raise BlendError(
                "The Dask cluster has no workers. Start some with `dask worker ADDRESS`; finished folds are kept."
            ) from error

    def run(self, fold_jobs: Iterable[FoldJob]) -> Iterator[FoldResult]:
        waiting = iter(fold_jobs)
        running: dict[Any, FoldJob] = {}
        finished: SimpleQueue[Any] = SimpleQueue()
        while True:
            for job in islice(waiting, self.width - len(running)):
                running[future := self.client.submit(_on_worker, self.data, job, pure=False)] = job
                future.add_done_callback(finished.put)
            if not running:
                return
            try:
                future = finished.get(timeout=CONNECT_SECONDS)
            except Empty:
                self._check_workers()
                continue
            yield _outcome(future, running.pop(future))


def _as_it_is(data: TrainingData) -> TrainingData:
    return data


def _on_worker(data: TrainingData, job: FoldJob) -> FoldResult:
    from distributed import get_worker

    return run_fold(data, job, get_worker().state.nthreads)


def _outcome(future: Any, job: FoldJob) -> FoldResult:
    try:
        return future.result()
    except Exception as error:
        if future.cancelled():
            raise BlendError("The Dask cluster lost the work. Finished folds are kept; run again.") from error
        return FoldResult(job.spec.name, job.fold, failure=f"{type(error).__name__}: {error}".splitlines()[0])


@contextmanager
def runner_for(data: TrainingData, jobs: int, scheduler: Any) -> Iterator[Runner]:
    """`scheduler` is None, an address, or a Dask client."""
    if scheduler is None:
        yield Local(data, jobs)
    elif not isinstance(scheduler, str):
        yield Cluster(data, scheduler)
    else:
        with _connect(scheduler) as client:
            yield Cluster(data, client)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise BlendError("A scheduler needs Dask. Run `pip install 'dask[distributed]'`.") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BlendError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, or check the address."
        ) from error
