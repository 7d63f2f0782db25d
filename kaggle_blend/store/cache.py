"""Arrays that were worked out from a model's file, kept in `.cache/`.

An entry is used only while the model's file, the set-up and this package's code are what they were, and while its
own checksum holds. Any other is a miss, and a failure to write one is no error.

A blend's entry is a model as it reads it: sorted by fold, audited and, for probabilities, as logits. That takes 4 bytes
for each OOF value. The logits take 4 more, and 8 for each test value, and are kept only while memory allows. A command
maps the files into memory. From Python they are copied, so an open blend does not depend on them.
"""

import glob
import json
import os
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.store.artifacts import CACHE, Artifacts
from kaggle_blend.store.parquet import ChecksummedParquet

SAMPLE, INPUT, LEAKS = KINDS = "sample", "input", "leaks"
PAGE = 4096
# A temporary file as old as this was left by a process that was killed.
ABANDONED_SECONDS = 3_600
# Backup tools pass over a folder with this tag: https://bford.info/cachedir/
_NOTICES = {"CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n", ".gitignore": "*\n"}
# Blends that are open at once share one copy of an entry.
_in_memory: WeakValueDictionary[tuple[Path, int], np.ndarray] = WeakValueDictionary()
_may_map = False


@contextmanager
def mapping_entries() -> Iterator[None]:
    """Map entries into memory instead of copying them, which is far quicker. Only for work that keeps no blend open.

    A process ends with a bus error if it touches a mapped file that another program has cut short.
    """
    global _may_map
    _may_map = True
    try:
        yield
    finally:
        _may_map = False


def _bytes_of(path: Path) -> np.ndarray:
    version = path, path.stat().st_ctime_ns
    if (data := _in_memory.get(version)) is not None:
        return data
    if _may_map:
        with pa.memory_map(str(path)) as file:
            return np.frombuffer(file.read_buffer(), np.uint8)
    with pa.OSFile(str(path)) as file:
        data = _in_memory[version] = np.frombuffer(file.read_buffer(), np.uint8)
    data.flags.writeable = False
    return data


@dataclass(frozen=True)
class Entry:
    """`facts` holds JSON's types."""

    arrays: Mapping[str, np.ndarray]
    facts: Any


class ModelCache:
    """An entry of one `kind` for each model. `depends_on` is whatever else the entries were made from.

    The file is the arrays, each in whole pages; a JSON footer; the footer's length; and a checksum of all that.
    """

    def __init__(self, artifacts: Artifacts, kind: str, *depends_on: object) -> None:
        self.folder, self.kind = artifacts.root / CACHE, kind
        self._setting = repr([artifacts.manifest, artifacts.metric.order_only, CODE_VERSION, *depends_on])

    def _path(self, model: Path, key: str) -> Path:
        return self.folder / f"{model.stem}.{key}.{self.kind}"

    def _key(self, model: ChecksummedParquet) -> str:
        return fingerprint(self._setting, model.path.name, str(model.stamp), model.footer.hex())

    def read(self, model: ChecksummedParquet) -> Entry | None:
        """The arrays are read-only."""
        key = self._key(model)
        with suppress(OSError, ValueError, LookupError, TypeError):
            data = _bytes_of(self._path(model.path, key))
            split = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
            if not 0 <= split < len(data) - 8 or split % PAGE:
                return None
            footer = data[split:-4].tobytes()
            fields = json.loads(footer[:-4])
            if fields["key"] != key or _checksum([data[:split]], footer) != data[-4:].tobytes():
                return None
            arrays = {name: np.ndarray(shape, dtype, data, start) for name, shape, dtype, start in fields["arrays"]}
            return Entry(arrays, fields["facts"])
        return None

    def write(self, model: ChecksummedParquet, entry: Entry) -> None:
        pages: list[np.ndarray] = []
        key, listed = self._key(model), []
        for name, values in entry.arrays.items():
            listed.append([name, values.shape, values.dtype.str, sum(map(len, pages))])
            data = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
            whole, rest = np.split(data, [len(data) // PAGE * PAGE])
            pages += [whole, np.pad(rest, (0, -len(rest) % PAGE))]
        text = json.dumps({"key": key, "arrays": listed, "facts": entry.facts}).encode()
        footer = text + len(text).to_bytes(4, "little")
        with suppress(OSError, BlendError):
            self.create()
            pieces = [*(page.data for page in pages), footer, _checksum(pages, footer)]
            atomic_write(path := self._path(model.path, key), pieces, follow_links=False, sync=False)
            for older in set(self.folder.glob(f"{glob.escape(model.path.stem)}.{'?' * len(key)}.{self.kind}")) - {path}:
                older.unlink()

    def create(self) -> None:
        self.folder.mkdir(exist_ok=True)
        for name, text in _NOTICES.items():
            if not (self.folder / name).exists():
                (self.folder / name).write_text(text)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob(f"*.{self.kind}"))


def drop_entries(artifacts: Artifacts, keep: Collection[Path]) -> None:
    """Those of every model but the files to `keep`, and abandoned temporary files."""
    stems = {path.stem for path in keep}
    for path in (artifacts.root / CACHE).glob("*"):
        with suppress(OSError):
            is_abandoned = path.suffix == ".tmp" and time.time() - path.stat().st_mtime > ABANDONED_SECONDS
            if is_abandoned or (path.suffix[1:] in KINDS and path.name.rsplit(".", 2)[0] not in stems):
                path.unlink()


def _checksum(pages: list[np.ndarray], footer: bytes) -> bytes:
    """A CRC of each page's sum, which takes a sixth of the time of a CRC of the pages."""
    sums = np.concatenate([part.view(np.uint64).reshape(-1, PAGE // 8).sum(axis=1) for part in pages])
    return zlib.crc32(footer, zlib.crc32(sums.data)).to_bytes(4, "little")


def _code_version() -> str:
    """Installs from git share a version number, and NumPy's logarithm differs in its last bit between processors."""
    folders = os.walk(Path(__file__).parents[1])
    sources = sorted(os.path.join(folder, name) for folder, _, names in folders for name in names if name[-3:] == ".py")
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, sources)]
    logs = [np.log(np.linspace(1e-4, 1e4, 1_000, dtype=dtype)) for dtype in (np.float32, np.float64)]
    return fingerprint(str(stamps), np.__version__, *logs)


# Taken now, since a notebook goes on running this code after another is installed.
CODE_VERSION = _code_version()
