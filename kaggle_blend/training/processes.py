"""Local worker processes. Each gets the data once, can be ended alone, and ends with its parent.

They are loky's, which start afresh (a forked child hangs if its parent has used OpenMP) and do not run the user's
script again. Its executor would not do: it replaces a worker that grows, as one that keeps features does.
"""

import os
import pickle
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait

import psutil
from joblib.externals.loky.backend import get_context
from joblib.externals.loky.backend.reduction import dumps

from kaggle_blend.errors import BlendError
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.fold_features import FeatureCache
from kaggle_blend.training.worker import FoldJob, FoldResult, failure_of, run_fold

PARENT_POLL_SECONDS = 0.5
DIED = "Its process died, most likely for lack of memory. Run again with jobs=1 (--jobs 1)."


class _Worker:
    def __init__(self, workers: int, threads: int) -> None:
        context = get_context("loky")
        self.connection, far_end = context.Pipe()
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self.process = context.Process(target=_serve, args=(far_end, os.getpid(), workers, threads), env=limits)
        with _children_ignore_ctrl_c():
            self.process.start()
        far_end.close()
        self.has_data = False

    def send(self, data: TrainingData, job: bytes) -> None:
        """From a thread, since a worker reads nothing until it has started."""
        messages = [job] if self.has_data else [dumps(data), job]
        self.has_data = True

        def write() -> None:
            # A dead worker shows when its answer is read.
            with suppress(OSError):
                for message in messages:
                    self.connection.send_bytes(message)

        threading.Thread(target=write, daemon=True).start()

    def end(self) -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.process.pid)
            for member in [*process.children(recursive=True), process]:
                member.kill()
        self.process.join()


class Processes:
    def __init__(self, data: TrainingData, width: int, threads: int) -> None:
        self.width = width
        self._data = data
        self._threads = threads
        self._idle: list[_Worker] = []
        self._running: dict[_Worker, FoldJob] = {}

    def submit(self, job: FoldJob) -> None:
        try:
            message = dumps(job)
        except (pickle.PicklingError, TypeError) as error:
            raise BlendError(f"{job.trial.name!r} cannot be sent to a worker ({error}). Run it with jobs=1.") from error
        if self._idle:
            worker = self._idle.pop()
        else:
            worker = _Worker(self.width, self._threads)
        self._running[worker] = job
        worker.send(self._data, message)

    def next_result(self, timeout: float | None) -> tuple[FoldJob, FoldResult] | None:
        ready = wait([worker.connection for worker in self._running], timeout)
        if not ready:
            return None
        worker = next(worker for worker in self._running if worker.connection in ready)
        try:
            result = pickle.loads(worker.connection.recv_bytes())
            self._idle.append(worker)
        except (EOFError, OSError):
            result = FoldResult(failure=DIED)
            worker.end()
        return self._running.pop(worker), result

    def cancel(self) -> None:
        for worker in self._running:
            worker.end()
        self._running.clear()

    def close(self) -> None:
        self.cancel()
        for worker in self._idle:
            worker.end()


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
    try:
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(PARENT_POLL_SECONDS)
    finally:
        os._exit(1)


def _serve(connection: Connection, parent_id: int, workers: int, threads: int) -> None:
    """A worker's whole life. All that it unpickles comes from its parent."""
    threading.Thread(target=_end_with_parent, args=(parent_id,), daemon=True).start()
    with suppress(EOFError, OSError):
        features = FeatureCache(pickle.loads(connection.recv_bytes()), workers)
        while True:
            message = connection.recv_bytes()
            try:
                answer = dumps(run_fold(features, pickle.loads(message), threads))
            except Exception as error:
                answer = dumps(FoldResult(failure=failure_of(error)))
            connection.send_bytes(answer)
