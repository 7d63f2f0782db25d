"""The predictions behind the ledger, and a note of every submission file that we wrote.

People write a file after every model and submit few of them. So a written file leaves a small note, and its
predictions wait in `recent/`, which is pruned. Those of an entry move to `kept/`, and stay.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.codec import CodecError, from_json, to_json
from kaggle_blend.errors import BlendError
from kaggle_blend.findings import InputError
from kaggle_blend.io.arrays import to_arrow, to_numpy
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.store.artifacts import LEDGER, Artifacts
from kaggle_blend.store.ledger.content import content_digest
from kaggle_blend.store.ledger.entry import Source, now
from kaggle_blend.store.ledger.sampling import OOFSample, sample_oof
from kaggle_blend.store.parquet import FORMAT, ChecksummedParquet, write_parquet

WRITTEN, RECENT, KEPT = "written", "recent", "kept"
# Parquet files, with endings that no scan for predictions takes for a table.
CELLS, TEST, OOF = PARTS = "cells", "test", "oof"
MAX_NOTES = 2_000
MAX_RECENT_FILES, MAX_RECENT_BYTES = 60, 100 * 2**20
# A larger part is left out, and is read from the submission file when that is submitted or recorded.
MAX_RECENT_PART_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Note:
    """A file that we wrote: its name, its size if that tells it from others, and when."""

    source: Source
    file: str
    size: int | None
    date: str


@dataclass(frozen=True)
class Candidate:
    """A submission that may become an entry, with those of its parts that are at hand, and its `telling_size`."""

    source: Source
    parts: Mapping[str, pa.Table]
    size: int | None = None


class Archive:
    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts, self.folder = artifacts, artifacts.root / LEDGER
        prints = artifacts.manifest.fingerprints
        self.scoring = fingerprint(prints["rows"], prints["scoring"], str(artifacts.metric.revision))

    def candidate(
        self,
        cells: pa.Table,
        *,
        recipe: str = "",
        inputs: Mapping[str, float | None] | None = None,
        cv: float | None = None,
        oof: np.ndarray | None = None,
        test: np.ndarray | None = None,
    ) -> Candidate:
        content, parts = content_digest(cells, self.artifacts), {CELLS: cells}
        # Cells that are numbers already hold the predictions.
        if test is not None and _count_numbers(cells) < test.size:
            parts[TEST] = pa.table(_columns(test))
        sample = None if oof is None else sample_oof(self.artifacts, oof)
        if sample:
            parts[OOF] = pa.table({"row": to_arrow(sample.rows)} | _columns(sample.values))
        key = fingerprint(content, sample.values if sample else None, test if TEST in parts else None)
        cv = float(cv) if cv is not None and np.isfinite(cv) else None
        return Candidate(Source(content, key, recipe, inputs or {}, cv, self.scoring), parts)

    def remember(self, path: Path, candidate: Candidate) -> None:
        source, before = candidate.source, self.note(candidate.source.content)
        if before and source.cv is None and self.cv(before.source) is not None:
            source = before.source
        else:
            small = {part: table for part, table in candidate.parts.items() if table.nbytes <= MAX_RECENT_PART_BYTES}
            self._write(RECENT, source, small)
        note = Note(source, path.name, telling_size(path, candidate.parts[CELLS]), now())
        atomic_write(self._note_path(source.content), [json.dumps({"format": FORMAT, **to_json(note)}).encode()])
        _prune(self.folder / RECENT, MAX_RECENT_FILES, MAX_RECENT_BYTES)
        if len(os.listdir(self.folder / WRITTEN)) > MAX_NOTES:
            _prune(self.folder / WRITTEN, MAX_NOTES * 9 // 10, MAX_RECENT_BYTES)

    def _note_path(self, content: str) -> Path:
        return self.folder / WRITTEN / f"{content}.json"

    def note(self, content: str) -> Note | None:
        with suppress(OSError, ValueError, AttributeError, CodecError):
            return from_json(json.loads(self._note_path(content).read_bytes()), Note, needs_every_key=True)
        return None

    def notes(self) -> Iterator[Note]:
        return filter(None, (self.note(path.stem) for path in (self.folder / WRITTEN).glob("*.json")))

    def keep(self, candidate: Candidate) -> Source:
        """For good. Call it before the entry is written, so that a kill never leaves one without its predictions."""
        source = candidate.source
        (self.folder / KEPT).mkdir(parents=True, exist_ok=True)
        for part in PARTS:
            if self.has(source, part):
                self._path(RECENT, source, part).unlink(missing_ok=True)
                continue
            with suppress(FileNotFoundError):
                os.replace(self._path(RECENT, source, part), self._path(KEPT, source, part))
            if part in candidate.parts and not self.has(source, part):
                self._write(KEPT, source, {part: candidate.parts[part]})
        return source

    def drop(self, source: Source) -> None:
        for part in PARTS:
            self._path(KEPT, source, part).unlink(missing_ok=True)

    def _path(self, folder: str, source: Source, part: str) -> Path:
        return self.folder / folder / f"{source.key}.{part}"

    def _write(self, folder: str, source: Source, parts: Mapping[str, pa.Table]) -> None:
        for part, table in parts.items():
            write_parquet(
                self._path(folder, source, part), [table], {"fingerprints": self.artifacts.manifest.fingerprints}
            )

    def _open(self, source: Source, part: str) -> ChecksummedParquet | None:
        """None if it is gone or damaged, or is for rows that `init` has changed since."""
        rows = "rows" if part == OOF else "test"
        with suppress(InputError):
            file = ChecksummedParquet.open(self._path(KEPT, source, part))
            if file.info["fingerprints"][rows] == self.artifacts.manifest.fingerprints[rows]:
                file.verify()
                return file
        return None

    def has(self, source: Source | None, part: str = CELLS) -> bool:
        return source is not None and self._open(source, part) is not None

    def is_damaged(self, source: Source | None) -> bool:
        paths = []
        if source:
            paths = [self._path(KEPT, source, part) for part in PARTS]
        try:
            for path in filter(Path.exists, paths):
                ChecksummedParquet.open(path).verify()
        except InputError as error:
            return error.code == "damaged"
        return False

    def cv(self, source: Source | None) -> float | None:
        if source and source.scoring == self.scoring:
            return source.cv
        return None

    def cells(self, name: str, source: Source | None) -> pa.Table:
        if not source or not (file := self._open(source, CELLS)):
            raise BlendError(
                f"The ledger has the scores of {name!r}, but its predictions are missing or damaged. Get its file from "
                "the competition's Submissions page, and give it to `record` as test= (--file) under this name."
            )
        return _table(file)

    def test(self, source: Source | None) -> np.ndarray | None:
        """The predictions from which the cells were decided, if they say more than the cells."""
        file = self._open(source, TEST) if source else None
        if file:
            return _matrix(_table(file))
        return None

    def oof(self, source: Source | None) -> OOFSample | None:
        if not source or not (file := self._open(source, OOF)):
            return None
        table = _table(file)
        return OOFSample(to_numpy(table["row"]), _matrix(table.drop_columns("row")))


def telling_size(path: Path, cells: pa.Table) -> int | None:
    """The file's size, if that tells it from others. Files of labels are often all of one size."""
    if not _count_numbers(cells):
        return None
    return path.stat().st_size


def _count_numbers(cells: pa.Table) -> int:
    return sum(pa.types.is_floating(column.type) for column in cells.columns) * len(cells)


def _table(file: ChecksummedParquet) -> pa.Table:
    return file.read([0], verify_again=False)[0]


def _columns(values: np.ndarray) -> dict[str, pa.ChunkedArray]:
    return {f"pred_{place}": to_arrow(column) for place, column in enumerate(values.reshape(len(values), -1).T)}


def _matrix(table: pa.Table) -> np.ndarray:
    return np.column_stack([to_numpy(column) for column in table.columns])


def _prune(folder: Path, max_files: int, max_bytes: int) -> None:
    """Oldest first. Other scripts may be pruning and writing too."""
    files = []
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for place, (_, size, path) in enumerate(sorted(files, reverse=True)):
        total += size
        if place >= max_files or total > max_bytes:
            path.unlink(missing_ok=True)
