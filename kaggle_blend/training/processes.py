"""Local worker processes. Each gets the data once, can be ended alone, and ends with its parent."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.fold_features import FeatureCache
from kaggle_blend.training.worker import FoldJob, FoldResult, failure_of, run_fold

PARENT_POLL_SECONDS = 0.5
# In a worker, the data that it was sent.
_features: list[FeatureCache] = []


@dataclass(frozen=True)
class _Running:
    job: FoldJob
    worker: ProcessPoolExecutor


class Processes:
    """Fresh processes, because a forked child hangs if its parent has used OpenMP."""

    def __init__(self, data: TrainingData, width: int, threads: int) -> None:
        self.width = width
        self._data = data
        self._threads = threads
        self._idle: list[ProcessPoolExecutor] = []
        self._running: dict[Future[FoldResult], _Running] = {}

    def submit(self, job: FoldJob) -> None:
        if self._idle:
            worker = self._idle.pop()
            future = worker.submit(_run, job, self._threads)
        else:
            limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(self._threads))
            worker = ProcessPoolExecutor(1, initializer=_end_with_parent, initargs=(os.getpid(),), env=limits)
            with _children_ignore_ctrl_c():
                future = worker.submit(_keep_and_run, self._data, self.width, job, self._threads)
        self._running[future] = _Running(job, worker)

    def next_result(self, timeout: float | None) -> tuple[FoldJob, FoldResult] | None:
        done = wait(self._running, timeout, FIRST_COMPLETED).done
        if not done:
            return None
        future = next(future for future in self._running if future in done)
        running = self._running.pop(future)
        try:
            result = future.result()
        except Exception as error:
            running.worker.shutdown(kill_workers=True)
            failure = failure_of(error)
            if isinstance(error, BrokenExecutor) and "un-serialize" not in failure:
                failure = "Its process died, most likely for lack of memory. Run again with jobs=1 (--jobs 1)."
            return running.job, FoldResult(failure=failure)
        self._idle.append(running.worker)
        return running.job, result

    def cancel(self) -> None:
        for running in self._running.values():
            running.worker.shutdown(kill_workers=True)
        self._running.clear()

    def close(self) -> None:
        self.cancel()
        for worker in self._idle:
            worker.shutdown(kill_workers=True)


@contextmanager
def _children_ignore_ctrl_c() -> Iterator[None]:
    """A process that starts meanwhile inherits this, so even its imports print no traceback. The parent ends it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _end_with_parent(parent_id: int) -> None:
    def watch() -> None:
        try:
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_POLL_SECONDS)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _keep_and_run(data: TrainingData, workers: int, job: FoldJob, threads: int) -> FoldResult:
    _features[:] = [FeatureCache(data, workers)]
    return _run(job, threads)


def _run(job: FoldJob, threads: int) -> FoldResult:
    return run_fold(_features[0], job, threads)
