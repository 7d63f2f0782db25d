"""Writing a file in one step, so that a failure or a kill leaves the old one whole."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from kaggle_blend.errors import BlendError

Pieces = Iterable[bytes | bytearray | memoryview | pa.Buffer]
STDOUT = 1


def atomic_write(
    path: Path, pieces: Pieces, overwrite: bool = True, follow_links: bool = True, sync: bool = True
) -> None:
    """Readers see the old file or the new one, never a part. Raises FileExistsError unless `overwrite`.

    The file keeps its permissions. A pipe or a device is written to as it is. Without `sync`, a power cut may
    leave the new file damaged.
    """
    try:
        if path.is_dir():
            raise BlendError(f"{path} is a folder. Give a file's name.")
        if is_stdout(path):
            # Opening it anew would empty a file that the shell is appending to.
            sys.stdout.flush()
            with open(STDOUT, "wb", closefd=False) as out:
                out.writelines(pieces)
        elif path.exists() and not path.is_file():
            with path.open("wb") as out:
                out.writelines(pieces)
        else:
            _write_and_rename(Path(os.path.realpath(path)) if follow_links else path, pieces, overwrite, sync)
    except OSError as error:
        if isinstance(error, BrokenPipeError) or (isinstance(error, FileExistsError) and path.exists()):
            raise
        cure = "Choose a writable folder with room."
        if isinstance(error, PermissionError) and os.path.exists(path):
            cure = "Close it if it is open in Excel or another program, or choose another name or a writable folder."
        raise BlendError(f"Cannot write {path} ({error.strerror or error}). {cure}") from error


def is_stdout(path: Path) -> bool:
    with suppress(OSError):
        # Windows gives every device and pipe the number 0.
        if (status := path.stat()).st_ino and os.path.samestat(status, os.fstat(STDOUT)):
            return not os.path.samestat(status, os.stat(os.devnull))
    return False


def _write_and_rename(path: Path, pieces: Pieces, overwrite: bool, sync: bool) -> None:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as out:
            # There may be no old file, or a drive with no permissions.
            with suppress(OSError):
                shutil.copymode(path, draft)
            out.writelines(pieces)
            out.flush()
            if sync:
                _sync(out.fileno())
        (_replace if overwrite else _link_if_absent)(draft, path)
    finally:
        if os.path.exists(draft):
            draft.unlink()


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # These mean lost data. Any other error is a mounted drive's way to say that it has no fsync.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise


def _replace(draft: Path, path: Path) -> None:
    try:
        os.replace(draft, path)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        # A file that is mounted by itself, as into a container, can only be written in place.
        shutil.copyfile(draft, path)


def _link_if_absent(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:
        # Either it exists, or this is a drive without hard links.
        if path.exists():
            raise FileExistsError(path) from None
        os.replace(draft, path)
