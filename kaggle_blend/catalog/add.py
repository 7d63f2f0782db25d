"""`add`: other people's files become stored models."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.audit.single_model import other_folds
from kaggle_blend.audit.validation import check_valid, repaired
from kaggle_blend.catalog.save import save_model
from kaggle_blend.codec import to_json
from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.findings import Finding, InputError
from kaggle_blend.importers.name_patterns import free_name
from kaggle_blend.importers.pair_models import ImportedModel, Skipped
from kaggle_blend.importers.parse import ReadOptions
from kaggle_blend.importers.scan import Scanner
from kaggle_blend.importers.walk import Listing, files_under
from kaggle_blend.io.files import expanded
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.manifest import MANIFEST
from kaggle_blend.store.models import ModelStore, PredictionSet, StoredModel, file_name, saved_paths

MAX_REASONS = 30


@dataclass(frozen=True)
class ImportResult:
    """One line of what `add` did."""

    name: str
    status: str
    score: float | None
    source: str
    note: str = ""


def prepared(name: str, found: ImportedModel, artifacts: Artifacts) -> tuple[PredictionSet, dict[str, Any]]:
    arrays, notes = repaired(name, found.arrays, artifacts)
    if found.extra_rows:
        rows = pluralize(found.extra_rows, "row")
        message = f"{name!r} has {rows} with ids that this competition lacks, which were dropped."
        notes.append(Finding("extra-ids", name, message, "repaired"))
    first_fold = check_valid(name, arrays, artifacts)
    oof = np.where(artifacts.folds.numbers[:, None] < 0, np.nan, arrays.oof)
    arrays = replace(arrays, oof=oof, folds=other_folds(arrays.folds, artifacts.folds.numbers))
    return arrays, {
        "versions": {},
        **found.info,
        "first_fold": first_fold,
        "notes": [to_json(note) for note in notes],
    }


class Importer:
    def __init__(self, artifacts: Artifacts, hints: ReadOptions, prefix: str, overwrite: bool) -> None:
        self.artifacts = artifacts
        self.scanner = Scanner(artifacts, hints)
        self.prefix, self.overwrite = prefix, overwrite
        store = ModelStore(artifacts)
        self.taken = {name.casefold() for name in (*store.paths(), *store.paths(BLENDS))}
        self.added: set[str] = set()
        self.by_digest: dict[str, tuple[str, float | None]] = {}
        for name, path in store.paths().items():
            with suppress(InputError):
                info = store.open(path).info
                self.by_digest[info.digest] = name, info["score"]

    def pair(self, name: str, oof: Path, test: Path | None) -> ImportResult:
        name = self.prefix + name
        found = self.scanner.pair(name, oof, test)
        arrays, info = prepared(name, found, self.artifacts)
        known = self.by_digest.get(arrays.digest)
        if known and known[0] == name:
            return ImportResult(name, "already there", known[1], found.source)
        return self._save(name, found, arrays, info)

    def paths(self, paths: Sequence[Path]) -> Iterator[ImportResult]:
        listings = [files_under(path) for path in paths]
        files = [file for listing in listings for file in listing.files]
        blends = [outcome for listing in listings for outcome in _saved_blends(listing)]
        passed = blends + [ImportResult("", "skipped", None, *note) for listing in listings for note in listing.notes()]
        if not files:
            raise BlendError(
                f"There is no parquet, CSV, feather, .npy or .npz file in {', '.join(map(str, paths))}. "
                f"Check the path.{_reasons(passed)}"
            )
        for found in self.scanner.scan(files):
            if isinstance(found, Skipped):
                yield ImportResult(found.name or "", "skipped", None, found.source, str(found.error))
                continue
            try:
                yield self._take(found)
            except BlendError as error:
                yield ImportResult(found.names[0], "skipped", None, found.source, str(error))
        yield from passed

    def _take(self, found: ImportedModel) -> ImportResult:
        name = free_name([self.prefix + name for name in found.names], self.added if self.overwrite else self.taken)
        arrays, info = prepared(name, found, self.artifacts)
        if known := self.by_digest.get(arrays.digest):
            self.added.add(known[0].casefold())
            return ImportResult(known[0], "already there", known[1], found.source)
        return self._save(name, found, arrays, info)

    def _save(self, name: str, found: ImportedModel, arrays: PredictionSet, info: dict[str, Any]) -> ImportResult:
        score = save_model(self.artifacts, name, arrays, info, self.overwrite)
        self.taken.add(name.casefold())
        self.added.add(name.casefold())
        self.by_digest[arrays.digest] = name, score
        notes = [note["message"] for note in info["notes"]]
        if arrays.folds is not None or info.get("other_folds"):
            notes.append("It was made on other folds.")
        return ImportResult(name, "added", score, found.source, " ".join(notes))


def _saved_blends(listing: Listing) -> list[ImportResult]:
    """Take the `blends` folders out of what was passed over, and give a line for each blend in them.

    As models they would enter every later blend beside their own inputs, so they come only when asked for.
    """
    outcomes = []
    for paths in listing.passed.values():
        for folder in [path for path in paths if path.name == BLENDS and (path.parent / MANIFEST).is_file()]:
            paths.remove(folder)
            for name, path in saved_paths(folder).items():
                try:
                    note = (
                        f"{path} is the saved blend {name!r} of {format_list(StoredModel.open(path).info.parents, 4)}. "
                        "Add that file to use it as a model, or open it with kb.load_blend."
                    )
                except InputError as error:
                    note = str(error)
                outcomes.append(ImportResult(name, "skipped", None, str(path), note))
    return outcomes


def _reasons(skipped: Sequence[ImportResult]) -> str:
    """A sentence for each file, and first those that were meant to be models."""
    notes = [outcome.note for outcome in sorted(skipped, key=lambda outcome: not outcome.name)]
    if rest := notes[MAX_REASONS:]:
        notes[MAX_REASONS:] = [f"{pluralize(len(rest), 'more file')} could not be used either."]
    return "".join(" " + note for note in notes)


def add_files(
    artifacts: Artifacts,
    paths: Sequence[str | Path],
    name: str | None,
    oof: str | Path | None,
    test: str | Path | None,
    hints: ReadOptions,
    prefix: str,
    overwrite: bool,
) -> list[ImportResult]:
    if not isinstance(prefix, str):
        raise BlendError(f"prefix= must be text, not a {type(prefix).__name__}.")
    file_name(f"{prefix}model")
    importer = Importer(artifacts, hints, prefix, overwrite)
    if paths and not (name or oof or test):
        outcomes = list(importer.paths([expanded(path) for path in paths]))
        if all(outcome.status == "skipped" for outcome in outcomes):
            raise BlendError(f"No model was added.{_reasons(outcomes)}")
        return outcomes
    if paths or not name or not oof:
        raise BlendError("Give either files and folders, or one model's name with its oof and test files.")
    return [importer.pair(name, expanded(oof), None if test is None else expanded(test))]
