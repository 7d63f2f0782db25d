"""`record`: a score that is typed in. And taking entries out of the ledger again, as files or for good."""

import math
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path

from kaggle_blend.blending.write_submission import Submission, write_submission_file
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.output_paths import output_path
from kaggle_blend.catalog.rename import removable_names
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.files import expanded
from kaggle_blend.leaderboard.candidates import from_file, from_model, from_values
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.ledger.archive import CELLS, Archive, Candidate
from kaggle_blend.store.ledger.content import with_ids
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import Ledger
from kaggle_blend.store.models import ModelStore

ENTRY_PREFIX = "submissions/"


def record_score(artifacts: Artifacts, name: str | Path, public: float, private: float | None, test: object) -> str:
    """Returns the entry's name."""
    name, archive = str(name), Archive(artifacts)
    if not name.strip() or not name.isprintable():
        raise BlendError(f"{name!r} cannot name an entry. Use printable text.")
    public = _checked("public", public, artifacts)
    if private is None:
        private = None
    else:
        private = _checked("private", private, artifacts)
    if test is None and name.startswith(ENTRY_PREFIX) and not expanded(name).is_file():
        name, candidate, file = name.removeprefix(ENTRY_PREFIX), None, ""
    else:
        candidate, file = _candidate(archive, name, test)
    with Ledger.editing(artifacts.root) as ledger:
        entry = _entry_to_update(ledger, name, candidate, file, public if test is None and private else None)
        if entry is None:
            entry = _new_entry(ledger, name, candidate, file)
        if candidate and entry.content in (None, candidate.source.content):
            if entry.source and candidate.source.cv is None and archive.cv(entry.source) is not None:
                # An entry's CV score is not given up for the same file with none. The file may still mend its cells.
                candidate = Candidate(entry.source, {CELLS: candidate.parts[CELLS]}, candidate.size)
            entry.source = archive.keep(candidate)
            entry.size = candidate.size or entry.size
        entry.status, entry.public, entry.error = "scored", public, ""
        if private is not None:
            entry.private = private
    return entry.name


def _new_entry(ledger: Ledger, name: str, candidate: Candidate | None, file: str) -> Entry:
    same = [other for other in ledger.entries if candidate and other.content == candidate.source.content]
    entry = ledger.add(Entry(name, "scored", file=file))
    if entry.name != name:
        warn(
            f"{name!r} already names an entry with other predictions, so this one is {entry.name!r}. "
            f"To correct that entry instead, record {ENTRY_PREFIX}{name} and remove {ENTRY_PREFIX}{entry.name}."
        )
    if scored := [other for other in same if other.public is not None]:
        warn(
            f"{entry.name!r} has the same predictions as the entry {scored[0].name!r}, which scored "
            f"{scored[0].public}. If they are one submission, remove {ENTRY_PREFIX}{entry.name}."
        )
    return entry


def _checked(part: str, score: object, artifacts: Artifacts) -> float:
    if isinstance(score, str):
        with suppress(ValueError):
            score = float(score)
    if isinstance(score, bool) or not isinstance(score, Real) or not math.isfinite(score):
        raise BlendError(f"{part}= (--{part}) cannot be {score!r}. Give the score as a number.")
    scorer = artifacts.metric
    if not artifacts.has_custom_metric and (scorer.order_only or scorer.scores_labels) and abs(float(score)) > 1:
        raise BlendError(f"{part}= (--{part}) is {score}, and {scorer.name} is at most 1. Give 0.85 for 85%.")
    return float(score)


def _candidate(archive: Archive, name: str, test: object) -> tuple[Candidate | None, str]:
    """With the name of its file, if it is one. None if `name` is only an entry's."""
    artifacts = archive.artifacts
    if isinstance(test, str | Path):
        return from_file(archive, expanded(test), models=[name]), expanded(test).name
    if test is not None:
        return from_values(archive, name, test), ""
    catalog = Catalog.read(artifacts)
    if name in catalog.names:
        return from_model(archive, name), ""
    if (path := expanded(name)).is_file():
        candidate = from_file(archive, path)
        if not candidate.source.recipe:
            warn(f"{path} holds no blend's or model's own predictions, so it has no CV score.")
        return candidate, path.name
    if Ledger.read(artifacts.root).find(name):
        return None, ""
    raise BlendError(
        f"{name!r} is no model, saved blend, file or entry. The models are {format_list(catalog.names) or 'none yet'}. "
        "For someone's submission, give its file as test= (--file)."
    )


def _entry_to_update(
    ledger: Ledger, name: str, candidate: Candidate | None, file: str, repeated_public: float | None
) -> Entry | None:
    """A private score beside an entry's own public score is for that entry, whatever has its name by now."""
    named = ledger.find(name)
    if candidate is None or (named and repeated_public is not None and named.public == repeated_public):
        return ledger.named(name)
    is_by_file = bool(file) and Path(name).name == file
    for entry in reversed(ledger.entries):
        is_named = name in (entry.name, entry.name.rpartition("@")[0])
        if entry.content == candidate.source.content and (is_named or (is_by_file and entry.public is None)):
            return entry
    # An entry from Kaggle's list gets its predictions, but only when they are given for that very name.
    if named and named.source is None and not is_by_file:
        return named
    return None


def export_entry(data: CompetitionData, name: str, path: str | Path) -> Path:
    artifacts = data.artifacts
    cells = Archive(artifacts).cells(name, Ledger.read(artifacts.root).named(name).source)
    submission = Submission(with_ids(cells, artifacts), artifacts.manifest.submission_format)
    return write_submission_file(output_path(path, data), submission, data, remember=False)


def forget_entries(artifacts: Artifacts, given: Sequence[str]) -> tuple[list[str], list[str]]:
    """Removes those given as `submissions/NAME`, and returns them and the rest. A sync brings back Kaggle's."""
    forgotten = [name for name in given if str(name).startswith(ENTRY_PREFIX)]
    rest = [name for name in given if name not in forgotten]
    if not (names := [name.removeprefix(ENTRY_PREFIX) for name in forgotten]):
        return [], rest
    if rest:
        # If the rest is going to be refused, no entry may go either.
        removable_names(ModelStore(artifacts), rest)
    with Ledger.editing(artifacts.root) as ledger:
        gone = [ledger.named(name) for name in names]
        ledger.entries = [entry for entry in ledger.entries if entry.name not in names]
    # Apart, so that a kill leaves no entry without its predictions; and locked, since `record` may want them again.
    with Ledger.editing(artifacts.root) as ledger:
        in_use = {entry.source.key for entry in ledger.entries if entry.source}
        for entry in gone:
            if entry.source and entry.source.key not in in_use:
                Archive(artifacts).drop(entry.source)
    return forgotten, rest
