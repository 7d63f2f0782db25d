"""Threads for NumPy and Arrow work, which releases the interpreter lock."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Passes over the predictions are bound by memory well before this.
MAX_THREADS = 8
# Below this many values, OpenMP threads spend longer waiting for each other than working.
MIN_VALUES_PER_THREAD = 250_000
# Two jobs take turns on few values, to save a thread, and on many, since each copies them a few times.
MIN_CONCURRENT_VALUES, MAX_CONCURRENT_VALUES = 50_000, 2_000_000
# The quota and its period, in control groups version 2 and version 1.
CPU_QUOTA_FILES = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


@cache
def _cpu_quota() -> int | None:
    for paths in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path(path).read_text() for path in paths).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None


def core_count() -> int:
    """The cores that we may use, by the process's affinity, its container's quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(filter(None, [cores or 1, _cpu_quota(), int(asked) if asked.isdecimal() else None]))


def threads_for(values: int) -> int:
    """Threads for a library that fits to this many values, rows times columns."""
    return max(1, min(core_count(), values // MIN_VALUES_PER_THREAD))


def thread_count() -> int:
    return min(core_count(), MAX_THREADS)


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` in order. Only a few results are held ahead of the reader."""
    items, threads = list(items), thread_count()
    if min(len(items), threads) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def both(first: Callable[[], Item], second: Callable[[], Result], values: int) -> tuple[Item, Result]:
    """Run two jobs that each keep one core busy on so many `values`. The first has the calling thread, for Ctrl-C."""
    if thread_count() < 2 or not MIN_CONCURRENT_VALUES <= values <= MAX_CONCURRENT_VALUES:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(second)
        return first(), later.result()


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a second BLAS, so the libraries are looked for again once it is loaded."""
    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS from starting threads of its own beneath ours."""
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
