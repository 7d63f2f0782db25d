"""Optuna's journal file, made to outlast a kill, a full disk and a drive without `flock` or `fsync`."""

import json
from pathlib import Path
from typing import Any

from optuna.storages.journal import JournalFileBackend

from kaggle_blend.errors import BlendError
from kaggle_blend.io.lock import locked

# Half a line may be followed by what a later run wrote before it noticed.
MAX_LOST_LINES = 3


class Journal(JournalFileBackend):
    """Drops a line that was cut short. The lock file is Optuna's own, so that its readers and writers can join."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path, self.lock = path, Path(f"{path}.lock")
        with locked(self.lock):
            self._drop_broken_end()

    def _drop_broken_end(self) -> None:
        with self.path.open("r+b") as file:
            last_lines = file.readlines()[-MAX_LOST_LINES:]
            for place, line in enumerate(last_lines):
                if not _is_whole(line):
                    file.truncate(file.tell() - sum(map(len, last_lines[place:])))
                    return

    def _ends_in_half_a_line(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - 1))
            return file.read() not in (b"", b"\n")

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs)
        try:
            with locked(self.lock):
                if self._ends_in_half_a_line():
                    self._drop_broken_end()
                with self.path.open("ab") as file:
                    file.write(lines.encode())
        except OSError as error:
            raise BlendError(
                f"Cannot write the study {self.path} ({error.strerror}). Make room and run again; its trials are kept."
            ) from error


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return line.endswith(b"\n")
