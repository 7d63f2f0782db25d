"""Plain pairs that lie in `artifacts/`, read as `add` would read them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.findings import Finding, InputError
from kaggle_blend.importers.name_patterns import free_name
from kaggle_blend.importers.pair_models import ImportedModel, Skipped
from kaggle_blend.importers.parse import ReadOptions
from kaggle_blend.importers.scan import Scanner
from kaggle_blend.io.files import File
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import ModelInfo
from kaggle_blend.store.models import PredictionSet

# Repairs and checks a model, and gives its footer.
Prepare = Callable[[str, ImportedModel, Artifacts], tuple[PredictionSet, dict[str, Any]]]


@dataclass(frozen=True)
class UnmanagedModel:
    """A dropped-in pair, parsed once and parked in a temporary folder so that hundreds need no memory."""

    name: str
    info: ModelInfo
    stem: Path
    folder: tempfile.TemporaryDirectory[str] = field(repr=False)

    def _load(self, part: str) -> np.ndarray:
        return np.load(f"{self.stem}_{part}.npy")

    def read(self) -> PredictionSet:
        return PredictionSet(*map(self._load, self.info["parts"]))

    def read_test(self, columns: slice) -> np.ndarray:
        return self._load("test")[:, columns]


def unmanaged_models(
    artifacts: Artifacts, files: Sequence[File], taken: Sequence[str], prepare: Prepare
) -> Iterator[UnmanagedModel | Finding]:
    names = {name.casefold() for name in taken}
    folder = tempfile.TemporaryDirectory(prefix="kaggle_blend_")
    for number, found in enumerate(Scanner(artifacts, ReadOptions()).scan(files)):
        if isinstance(found, Skipped):
            if found.name:
                yield found.error.about(free_name([found.name], {name.casefold() for name in taken}))
            continue
        name = free_name(found.names, names)
        names.add(name.casefold())
        try:
            arrays, info = prepare(name, found, artifacts)
        except InputError as error:
            yield error.about(name)
            continue
        parts = {"oof": arrays.oof} | ({} if arrays.test is None else {"test": arrays.test})
        for part, values in parts.items():
            np.save(Path(folder.name, f"{number}_{part}.npy"), values)
        facts = {"parts": list(parts), "columns": range(arrays.oof.shape[1]), "digest": arrays.digest}
        yield UnmanagedModel(
            name,
            ModelInfo.from_footer(info | facts | {"own_folds": arrays.folds is not None}),
            Path(folder.name, str(number)),
            folder,
        )
