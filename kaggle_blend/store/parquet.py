"""Parquet files that are published in one step and that show any damage, down to a bit.

Parquet's own checksums cover neither the footer nor the page headers, so the footer holds a seal:
a CRC-32 of everything before the footer, and one of the footer itself with that CRC left blank.
"""

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kaggle_blend.findings import InputError
from kaggle_blend.io.atomic import Pieces, atomic_write
from kaggle_blend.io.files import MAX_ROWS

# Every file is written with this number. Files with an earlier one are read too.
FORMAT = 3
INFO_KEY, SEAL_KEY = "kaggle_blend", "kaggle_blend.seal"
# Small enough to stay in the processor's cache.
_BLOCK_BYTES = 2**18
_BLANK = b"0" * 8
_SEAL = re.compile(rb"crc32:([0-9a-f]{8}):([0-9a-f]{8})")


def write_parquet(path: Path, parts: Sequence[pa.Table], info: Mapping[str, Any], overwrite: bool = True) -> None:
    # A link in the store leads to another folder's model, which is not ours to replace.
    atomic_write(path, sealed_parquet(parts, info), overwrite, follow_links=False)


def sealed_parquet(parts: Sequence[pa.Table], info: Mapping[str, Any]) -> Pieces:
    """Each part becomes one row group, which can be read without the others."""
    schema, sink = parts[0].schema, pa.BufferOutputStream()
    counters = [field.name for field in schema if pa.types.is_integer(field.type)]
    with pq.ParquetWriter(
        sink,
        schema,
        compression="none",
        use_dictionary=["part"],
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        write_statistics=False,
        store_schema=False,
    ) as writer:
        for part in parts:
            writer.write_table(part, row_group_size=MAX_ROWS)
        text = json.dumps({**info, "format": FORMAT}, default=repr)
        writer.add_key_value_metadata({INFO_KEY: text, SEAL_KEY: b"crc32:%s:%s" % (_BLANK, _BLANK)})
    data = memoryview(sink.getvalue())
    split = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = bytearray(data[split:])
    seal = list(_SEAL.finditer(bytes(footer)))[-1]
    footer[slice(*seal.span(1))] = _crc(data[:split])
    footer[slice(*seal.span(2))] = _crc(footer)
    return [data[:split], footer]


def _crc(data: Any) -> bytes:
    return b"%08x" % zlib.crc32(data)


def check_known_format(path: Path, info: dict[str, Any]) -> None:
    if info["format"] > FORMAT:
        raise InputError(
            "newer-format", f"{path} has format {info['format']}, from a later kaggle_blend. Upgrade to read it."
        )


@dataclass(eq=False)
class ChecksummedParquet:
    """Opening reads and verifies the footer alone. `stamp` changes whenever the file is written to or replaced."""

    path: Path
    info: dict[str, Any]
    metadata: pq.FileMetaData
    footer: bytes
    body_crc: bytes
    stamp: tuple[int, ...]
    _is_verified: bool = False

    @classmethod
    def open(cls, path: Path) -> "ChecksummedParquet":
        try:
            with path.open("rb") as file:
                status = os.fstat(file.fileno())
                file.seek(-8, os.SEEK_END)
                file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
                footer = file.read()
        except OSError:
            raise _damaged(path) from None
        seal = next(reversed(list(_SEAL.finditer(footer))), None)
        if not seal or _crc(footer[: seal.start(2)] + _BLANK + footer[seal.end(2) :]) != seal[2]:
            raise _damaged(path)
        metadata = pq.read_metadata(pa.BufferReader(b"PAR1" + footer))
        info = json.loads(metadata.metadata[INFO_KEY.encode()])
        check_known_format(path, info)
        return cls(path, info, metadata, footer, seal[1], (status.st_size, status.st_mtime_ns, status.st_ctime_ns))

    def read(
        self, groups: Sequence[int], columns: Sequence[str] | None = None, verify_again: bool = True
    ) -> list[pa.Table]:
        """The first read always verifies the whole file."""
        with self._reopened() as file:
            if verify_again or not self._is_verified:
                self._verify(file)
            reader = pq.ParquetFile(file, metadata=self.metadata)
            return [reader.read_row_group(group, columns, use_threads=False) for group in groups]

    def verify(self) -> None:
        with self._reopened() as file:
            self._verify(file)

    @contextmanager
    def _reopened(self) -> Iterator[pa.NativeFile]:
        """Never mapped into memory: if another program then cut the file short, that would end the process."""
        changed = InputError("changed", f"{self.path} was replaced or removed while it was in use. Run this again.")
        try:
            with pa.OSFile(str(self.path)) as file:
                split = file.size() - len(self.footer)
                if split < 0 or file.read_at(len(self.footer), split) != self.footer:
                    raise changed
                yield file
        except (OSError, pa.ArrowInvalid):
            raise changed from None

    def _verify(self, file: pa.NativeFile) -> None:
        crc, left, block = 0, file.size() - len(self.footer), memoryview(bytearray(_BLOCK_BYTES))
        file.seek(0)
        while left and (count := file.readinto(block[:left])):
            crc, left = zlib.crc32(block[:count], crc), left - count
        if b"%08x" % crc != self.body_crc:
            raise _damaged(self.path)
        self._is_verified = True

    def rewrite(self, path: Path, info: dict[str, Any]) -> None:
        """Write the same rows under another footer."""
        write_parquet(path, self.read(range(self.metadata.num_row_groups)), info)


def _damaged(path: Path) -> InputError:
    if not path.is_file():
        return InputError("damaged", f"{path} is missing. Restore it from a copy, or make it again.")
    return InputError(
        "damaged",
        f"{path} is damaged, or was rewritten by another program: its checksum does not match. "
        "Restore it from a copy, or make it again.",
    )
