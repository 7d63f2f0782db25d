"""Writing over a file only if nothing is lost. Any other is first copied aside.

The ledger's folder lists the digests of the files that we wrote. Losing that list costs only a needless copy.
"""

import hashlib
import shutil
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from kaggle_blend.errors import BlendError, BlendNotice, warn
from kaggle_blend.io.atomic import atomic_write, is_stdout
from kaggle_blend.store.artifacts import LEDGER

WRITTEN_FILES, MAX_LINES = "written.txt", 500
# A file is made by us, as a blend is; holds what the user gave, which we could not make again; or is for new rows.
MADE, GIVEN, NEW_ROWS = "made", "given", "new rows"
# For where there is no folder to write the list to.
_in_this_process: deque[str] = deque(maxlen=MAX_LINES)


@contextmanager
def keeping_old_file(path: Path, root: Path | None, kind: str) -> Iterator[None]:
    """Wrap the writing of `path`. A file that we made may be replaced, and so may one of the same `kind`.

    `root` is the artifacts folder, if one is at hand. A file for new rows is not noted there, and replaces nothing.
    """
    if is_stdout(path) or (path.exists() and not path.is_file()):
        yield
        return
    old, copy, is_noted = _digest(path), None, kind != NEW_ROWS
    replaceable = [*_listed(root), *_in_this_process] if is_noted else []
    if old and {f"{old} {MADE}", f"{old} {kind}"}.isdisjoint(replaceable):
        copy = _copy_aside(path)
    try:
        yield
    finally:
        new = _digest(path)
        if copy and new == old:
            copy.unlink()
    if copy and new != old:
        if is_noted:
            warn(f"{path} held your own work, which is now in {copy}.")
        else:
            warn(f"The earlier {path} is now {copy}.", BlendNotice)
    if new and is_noted:
        _add_line(root, f"{new} {kind}")


def _digest(path: Path) -> str | None:
    """None if there is nothing to lose."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:24]
            if file.tell():
                return digest
            return None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise BlendError(
            f"Cannot read {path} ({error.strerror or error}), so it is left as it is. "
            "Close it if it is open in Excel or another program, or choose another path."
        ) from error


def _copy_aside(path: Path) -> Path:
    """The ending keeps the copy from being taken for a sample submission or a model."""
    names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    copy = next(name for name in names if not name.exists() and not name.is_symlink())
    try:
        shutil.copyfile(path, copy)
    except OSError as error:
        with suppress(OSError):
            copy.unlink()
        raise BlendError(
            f"Cannot write {path}: it holds your own work, and {copy} cannot be made to keep it "
            f"({error.strerror or error}). Move it yourself, or choose another path."
        ) from error
    return copy


def _listed(root: Path | None) -> list[str]:
    with suppress(OSError, UnicodeError):
        if root:
            return (root / LEDGER / WRITTEN_FILES).read_text().splitlines()
    return []


def _add_line(root: Path | None, line: str) -> None:
    _in_this_process.append(line)
    if root and root.is_dir():
        lines = [*(other for other in _listed(root) if other != line), line][-MAX_LINES:]
        with suppress(BlendError):
            atomic_write(root / LEDGER / WRITTEN_FILES, ["\n".join(lines).encode()], sync=False)
