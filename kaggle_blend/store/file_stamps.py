"""Telling whether a data file is what it was, mostly without reading it."""

import zlib
from dataclasses import dataclass
from pathlib import Path

BYTES_AT_A_TIME = 2**22


@dataclass(frozen=True)
class FileStamp:
    size: int
    modified_ns: int
    crc: int

    @classmethod
    def of(cls, path: Path, before: "FileStamp | None" = None) -> "FileStamp":
        status, crc = path.stat(), 0
        if before and (before.size, before.modified_ns) == (status.st_size, status.st_mtime_ns):
            return before
        with path.open("rb") as file:
            while block := file.read(BYTES_AT_A_TIME):
                crc = zlib.crc32(block, crc)
        return cls(status.st_size, status.st_mtime_ns, crc)

    @property
    def content(self) -> str:
        """The same for a copy of the file."""
        return f"{self.size}:{self.crc}"
