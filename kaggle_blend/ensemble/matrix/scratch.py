"""Buffers that are reused from one block of rows to the next.

The allocator hands arrays of a block's size back to the system when they are freed, so fresh ones would be
faulted in again, page by page, for every block of every pass.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from queue import Empty, LifoQueue
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

# A set of buffers for each thread that has ever worked at the same time.
_idle: LifoQueue[list[np.ndarray]] = LifoQueue()
# The running work's buffers: those still free, and those handed out.
_current: ContextVar[tuple[list[np.ndarray], list[np.ndarray]] | None] = ContextVar("scratch", default=None)


def with_scratch(work: Callable[[Item], Result], item: Item) -> Result:
    """Run `work(item)`, whose result must not be a view of any `scratch` array."""
    try:
        free = _idle.get_nowait()
    except Empty:
        free = []
    used: list[np.ndarray] = []
    token = _current.set((free, used))
    try:
        return work(item)
    finally:
        _current.reset(token)
        _idle.put(used + free)


def scratch(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`. Inside `with_scratch`, the memory is taken back when that returns."""
    if (buffers := _current.get()) is None:
        return np.empty(shape, dtype)
    (free, used), size = buffers, math.prod(shape) * dtype.itemsize
    buffer = free.pop(0) if free else None
    if buffer is None or len(buffer) < size:
        buffer = np.empty(size, np.uint8)
    used.append(buffer)
    return buffer[:size].view(dtype).reshape(shape)
