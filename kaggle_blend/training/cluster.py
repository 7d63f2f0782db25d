"""Fold jobs on a Dask cluster, as its own futures, which let a lost worker's job run again elsewhere."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.fold_features import FeatureCache
from kaggle_blend.training.worker import FoldJob, FoldResult, failure_of, run_fold

CONNECT_SECONDS, WORKER_SECONDS = 5, 30


class Cluster:
    def __init__(self, data: TrainingData, client: Any) -> None:
        self._client = client
        self._check_workers()
        self.width = len(client.nthreads())
        self._running: dict[Any, FoldJob] = {}
        self._finished: SimpleQueue[Any] = SimpleQueue()
        # The scheduler keeps a task's arguments. Scattered data would be lost with the last worker that held it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._features = client.submit(FeatureCache, data, 1, pure=False)

    def _check_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except OSError as error:
            raise BlendError(
                "The Dask cluster has no workers. Start some with `dask worker ADDRESS`; finished folds are kept."
            ) from error

    def submit(self, job: FoldJob) -> None:
        seconds = Deadline(job.deadline).seconds_left
        future = self._client.submit(_on_worker, self._features, job, seconds, pure=False)
        self._running[future] = job
        future.add_done_callback(self._finished.put)

    def next_result(self, timeout: float | None) -> tuple[FoldJob, FoldResult] | None:
        deadline = Deadline.after(timeout)
        while True:
            try:
                future = self._finished.get(timeout=max(0.0, min(CONNECT_SECONDS, deadline.seconds_left)))
            except Empty:
                if deadline.seconds_left <= 0:
                    return None
                self._check_workers()
                continue
            if future in self._running:
                return self._running.pop(future), _outcome(future)

    def cancel(self) -> None:
        self._client.cancel(list(self._running))
        self._running.clear()


def _on_worker(features: FeatureCache, job: FoldJob, seconds: float) -> FoldResult:
    """The deadline comes as `seconds`, since another machine's clock may differ."""
    from distributed import get_worker

    return run_fold(features, replace(job, deadline=Deadline.after(seconds).at), get_worker().state.nthreads)


def _outcome(future: Any) -> FoldResult:
    try:
        return future.result()
    except Exception as error:
        if future.cancelled():
            raise BlendError("The Dask cluster lost the work. Finished folds are kept; run again.") from error
        return FoldResult(failure=failure_of(error))


@contextmanager
def cluster_runner(data: TrainingData, scheduler: Any) -> Iterator[Cluster]:
    """`scheduler` is an address or a client."""
    if not isinstance(scheduler, str):
        yield Cluster(data, scheduler)
        return
    try:
        from distributed import Client
    except ImportError:
        raise BlendError("A scheduler needs Dask. Run `pip install 'dask[distributed]'`.") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BlendError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, or check the address."
        ) from error
    with client:
        yield Cluster(data, client)
