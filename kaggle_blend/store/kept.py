"""A kept model's files: a zip of JSON, arrays and native files for each fit, named by the hash of its bytes.

The footer of the model's predictions lists those hashes, which ties the two together.
"""

import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.store.parquet import FORMAT, check_known_format

# The footer's keys: the hashes, and by fold the reports of the fits that a deadline stopped.
KEPT_FILES, CUT_SHORT = "kept", "cut_short"
CONTENTS = "model.json"


def pack(fields: Mapping[str, Any], attachments: Sequence[np.ndarray | bytes]) -> bytes:
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(CONTENTS), json.dumps({"format": FORMAT, **fields}))
        for place, attachment in enumerate(attachments):
            if isinstance(attachment, bytes):
                archive.writestr(zipfile.ZipInfo(f"{place}.bin"), attachment)
            else:
                np.save(array := io.BytesIO(), attachment, allow_pickle=False)
                archive.writestr(zipfile.ZipInfo(f"{place}.npy"), array.getvalue())
    return sink.getvalue()


def unpack(packed: bytes, path: Path) -> tuple[dict[str, Any], list[np.ndarray | bytes]]:
    attachments: list[np.ndarray | bytes] = []
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        fields = json.loads(archive.read(CONTENTS))
        check_known_format(path, fields)
        for name in archive.namelist()[1:]:
            if name.endswith(".npy"):
                attachments.append(np.load(io.BytesIO(archive.read(name)), allow_pickle=False))
            else:
                attachments.append(archive.read(name))
    return fields, attachments


def _digest(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()[:24]


class KeptFolder:
    """One model's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.zip"

    def write(self, packed: bytes) -> str:
        digest = _digest(packed)
        atomic_write(self.path(digest), [packed], follow_links=False)
        return digest

    def read(self, digest: str) -> bytes:
        """Verified, since half a native file can crash the library that reads it."""
        path = self.path(digest)
        if not path.is_file():
            fault = "is missing"
        elif _digest(packed := path.read_bytes()) != digest:
            fault = "is damaged: its checksum does not match"
        else:
            return packed
        raise BlendError(f"{path} {fault}. Restore it from a copy, or train again with keep_models (--keep-models).")

    def is_sound(self, footer: Mapping[str, Any]) -> bool:
        """Whether the footer lists files, and all are as they were written."""
        try:
            for digest in footer.get(KEPT_FILES, ()):
                self.read(digest)
        except BlendError:
            return False
        return KEPT_FILES in footer

    def size(self, footer: Mapping[str, Any]) -> int:
        """In bytes. It is 0 unless all that the footer lists are there."""
        paths = {self.path(digest) for digest in footer.get(KEPT_FILES, ())}
        if not all(path.is_file() for path in paths):
            return 0
        return sum(path.stat().st_size for path in paths)

    def drop_all_but(self, digests: Collection[str]) -> None:
        if not digests:
            shutil.rmtree(self.folder, ignore_errors=True)
        for path in self.folder.glob("*.zip"):
            if path.stem not in digests:
                path.unlink(missing_ok=True)
