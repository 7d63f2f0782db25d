"""Where a submission or a report may be written: anywhere but over what the user cannot make again."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kaggle_blend.errors import BlendError
from kaggle_blend.importers.walk import files_under
from kaggle_blend.io.files import File, expanded
from kaggle_blend.store.artifacts import STORED_NAMES, Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.manifest import MANIFEST


def output_path(
    given: str | Path, data: CompetitionData | None = None, inputs: Mapping[Path, str] | None = None
) -> Path:
    """The path to write to, or a refusal. `inputs` are further files to keep, each with what it is."""
    path = expanded(Path(given))
    if os.path.isdir(path) or str(given).endswith(("/", os.sep)):
        raise BlendError(f"{path} is a folder. Add a file's name to the path.")
    if what := _what_is_at(path, data, inputs or {}):
        raise BlendError(f"{path} is {what}, so it is left as it is. Choose another path.")
    return path


def _what_is_at(path: Path, data: CompetitionData | None, inputs: Mapping[Path, str]) -> str | None:
    competitions = {data.artifacts.root: data} if data else {}
    for spelling in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        for root in (folder for folder in spelling.parents if os.path.isfile(folder / MANIFEST)):
            if spelling.relative_to(root).parts[0].casefold() in STORED_NAMES:
                return f"part of the store in {root}"
            with suppress(BlendError):
                competitions.setdefault(root, CompetitionData(Artifacts(root), None))
    if not os.path.isfile(path):
        return None
    kept = [*inputs.items(), *(pair for one in competitions.values() for pair in _files_of(one))]
    status = path.stat()
    for file, what in kept:
        # Names do not tell: there are links, and drives that ignore case.
        with suppress(OSError):
            if os.path.samestat(os.stat(file), status):
                return what
    if os.access(path, os.W_OK):
        return None
    return "read-only"


def _files_of(data: CompetitionData) -> Iterator[tuple[Path, str]]:
    root = data.artifacts.root
    for place in (data, CompetitionData(data.artifacts, None)):
        for role in data.manifest.files:
            with suppress(BlendError):
                yield place.file(role).path, f"the competition's {role} file"
    for name in STORED_NAMES:
        for file in (root / name, *(root / name).glob("*")):
            yield file, f"part of the store in {root}"
    with suppress(BlendError):
        if files := files_under(root, with_models=False).files:
            yield from ((path, f"a model's predictions in {root}") for path in _predictions_among(files))


def _predictions_among(files: Sequence[File]) -> Iterator[Path]:
    from kaggle_blend.importers.name_patterns import roles_in
    from kaggle_blend.importers.pair_files import group_files
    from kaggle_blend.importers.prediction_file import PredictionFile

    for group in group_files(map(PredictionFile, files)):
        # A submission that belongs with no other file is an earlier output.
        is_paired = len({item.role for item in group.items}) > 1
        if is_paired or any(roles_in(item.file.stem)[:1] in (["oof"], ["train"], ["test"]) for item in group.items):
            yield from (item.file.path for item in group.items)
