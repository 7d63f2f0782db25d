"""One process or thread at a time, on any drive. Network drives often lack `flock`, so the lock is a file."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kaggle_blend.errors import BlendError

# A lock that its holder has not touched for this long is a dead process's.
STALE_SECONDS = 5.0
POLL_SECONDS = 0.01


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock file `path`. It needs nothing of a drive but exclusive creation."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _acquire(path)
    except OSError as error:
        raise BlendError(
            f"Cannot write in {path.parent} ({error.strerror or error}). Make room, or copy the artifacts folder "
            "to a writable place and pass it as artifacts= (--artifacts)."
        ) from error
    released = threading.Event()

    def keep_fresh() -> None:
        while not released.wait(STALE_SECONDS / 5):
            with suppress(OSError):
                os.utime(path)

    try:
        threading.Thread(target=keep_fresh, daemon=True).start()
        yield
    finally:
        released.set()
        path.unlink(missing_ok=True)


def _acquire(path: Path) -> None:
    last_touched, since = None, time.monotonic()
    while True:
        with suppress(FileExistsError):
            return path.touch(exist_ok=False)
        with suppress(FileNotFoundError):
            # Timed by our own clock, since a mounted drive's may differ.
            if (touched := path.lstat().st_mtime_ns) != last_touched:
                last_touched, since = touched, time.monotonic()
            elif time.monotonic() - since > STALE_SECONDS:
                path.unlink()
        time.sleep(POLL_SECONDS)
