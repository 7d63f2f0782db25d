"""Threads for NumPy and Arrow work, which releases the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Passes over the predictions are bound by memory well before this.
MOST_THREADS = 8


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order. Only a few results are held ahead of the reader."""
    items, threads = list(items), thread_count()
    if min(len(items), threads) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        pending: deque[tuple[Item, Future[Result]]] = deque()
        for item in items:
            pending.append((item, pool.submit(work, item)))
            if len(pending) > 2 * threads:
                yield _first_result(work, pending)
        while pending:
            yield _first_result(work, pending)


def _first_result(work: Callable[[Item], Result], pending: deque[tuple[Item, Future[Result]]]) -> Result:
    """The reader takes on work instead of waiting, since waking it for each result slows a pass by a tenth."""
    for place, (item, future) in enumerate(list(pending)):
        if not pending[0][1].done() and future.cancel():
            own: Future[Result] = Future()
            pending[place] = item, own
            try:
                own.set_result(work(item))
            except Exception as error:
                own.set_exception(error)
    return pending.popleft()[1].result()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy brings a second BLAS, which must be loaded to be found.

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS from starting threads of its own beneath ours."""
    return _controller().limit(limits=1, user_api="blas")
