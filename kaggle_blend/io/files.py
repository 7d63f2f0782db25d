"""A user's file, on disk or in a zip, and its bytes once unpacked."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.findings import InputError

MAX_BYTES = 16 * 10**9
MAX_COLUMNS = 20_000
MAX_ROWS = 60_000_000
# No table packs this well, so a small file that unpacks without end is stopped early.
MAX_PACKING, PACKING_CHECKED_FROM = 250, 256 * 2**20

FORMATS = {
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("parquet", "pq", "parq"), "parquet"),
    **dict.fromkeys(("feather", "ftr", "arrow"), "feather"),
    **dict.fromkeys(("pkl", "pickle", "joblib", "pt", "pth"), "pickle"),
    "npy": "npy",
    "npz": "npz",
}
_ENDING = re.compile(rf"(?:\.({'|'.join(FORMATS)}))?(?:\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. Unlike `Path.expanduser`, this lets a name such as `~draft.csv` be."""
    return Path(os.path.expanduser(path))


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", expanded(self.path))

    def __str__(self) -> str:
        if self.member:
            return f"{self.path}/{self.member}"
        return str(self.path)

    @property
    def name(self) -> str:
        if self.member:
            return PurePosixPath(self.member).name
        return self.path.name

    @property
    def _ending(self) -> re.Match[str]:
        return next(_ENDING.finditer(self.name))

    @property
    def stem(self) -> str:
        return self.name[: self._ending.start()]

    @property
    def format(self) -> str | None:
        """None for a name that promises no table or array."""
        if self._ending[1]:
            return FORMATS[self._ending[1].lower()]
        return None

    @property
    def packing(self) -> str:
        return (self._ending[2] or "").lower()

    @property
    def unpacked_name(self) -> str:
        if self.packing:
            return self.name.rpartition(".")[0]
        return self.name

    @property
    def separator(self) -> str:
        """The one that the name promises."""
        if self.unpacked_name.lower().endswith(".tsv"):
            return "\t"
        return ","

    def contents(self) -> pa.Buffer:
        if not self.path.is_file():
            raise InputError(
                "unreadable",
                f"{self.path} {'is a folder' if self.path.is_dir() else 'does not exist'}. Check the path.",
            )
        size = self.path.stat().st_size
        packing = self.packing
        check_size(self, size)
        if self.member:
            with zipfile.ZipFile(self.path) as archive:
                data = self._from_zip(archive, archive.getinfo(self.member))
        else:
            # Feather's columns are views of these bytes, and must outlive a write to the file.
            with (pa.OSFile if self.format == "feather" else pa.memory_map)(str(self.path)) as opened:
                data = opened.read_buffer()
        if packing == "zip":
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if len(members := zip_members(archive)) != 1:
                    raise InputError("unreadable", f"{self} holds {len(members)} files, not one. Unpack it.")
                return self._from_zip(archive, members[0])
        if packing:
            return self._unpacked(_UNPACKERS[packing](io.BytesIO(data)), len(data))
        return data

    def _from_zip(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> pa.Buffer:
        check_size(self, member.file_size)
        return self._unpacked(archive.open(member), member.compress_size)

    def _unpacked(self, stream: Any, packed_size: int) -> pa.Buffer:
        data = bytearray()
        with stream:
            while chunk := stream.read(2**24):
                data += chunk
                check_size(self, len(data), packed_size=packed_size)
        return pa.py_buffer(data)


def zip_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [info for info in archive.infolist() if not info.is_dir() and not is_hidden(PurePosixPath(info.filename))]


def is_hidden(relative: PurePosixPath | Path) -> bool:
    return any(part.startswith((".", "__")) for part in relative.parts)


def check_size(file: object, size: int = 0, rows: int = 0, columns: int = 0, packed_size: int | None = None) -> None:
    for found, limit, noun in (
        (size, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
    ):
        if found > limit:
            raise InputError(
                "too-large", f"{file} has {found:,} {noun}, and the limit is {limit:,}. Keep only what is needed."
            )
    if packed_size is not None and size > max(PACKING_CHECKED_FROM, MAX_PACKING * packed_size):
        raise InputError(
            "too-large", f"{file} unpacks to over {MAX_PACKING} times its size. If it is sound, unpack it yourself."
        )


@contextmanager
def reading(file: object) -> Iterator[None]:
    """Turn whatever a parser raises on a cut or garbled file into our own error."""
    try:
        yield
    except BlendError:
        raise
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, pa.ArrowException, *_PACKING_ERRORS) as fault:
        cause = (str(fault).strip() or type(fault).__name__).splitlines()[0][:200]
        raise InputError("unreadable", f"{file} cannot be read ({cause}). Save or download it again.") from fault


_PACKING_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)
