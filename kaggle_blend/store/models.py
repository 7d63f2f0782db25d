"""Saved predictions: a file a model, holding its out-of-fold rows and its test rows."""

import os
import re
import shutil
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.findings import InputError
from kaggle_blend.folds import REFIT
from kaggle_blend.io.arrays import to_numpy
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.lock import locked
from kaggle_blend.store.artifacts import BLENDS, KEPT, MODELS, PARTS, Artifacts, id_names
from kaggle_blend.store.cache import drop_entries
from kaggle_blend.store.kept import KEPT_FILES, KeptFolder
from kaggle_blend.store.model_info import ModelInfo
from kaggle_blend.store.parquet import ChecksummedParquet, sealed_parquet
from kaggle_blend.tasks.task import Task

MAX_NAME_BYTES = 200
# Windows takes these for devices, whatever ending follows.
_RESERVED = re.compile(r"(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class PredictionSet:
    """`(rows, columns)` in file order. `folds` are the model's own, where they differ from the frozen ones."""

    oof: np.ndarray
    test: np.ndarray | None = None
    folds: np.ndarray | None = None
    fold_tests: np.ndarray | None = None

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.oof, self.test)


class ModelSource(Protocol):
    """A model that a blend can draw on. `info` is what a stored model's footer holds."""

    @property
    def name(self) -> str: ...

    @property
    def info(self) -> ModelInfo: ...

    def read(self) -> PredictionSet: ...

    def read_test(self, columns: slice) -> np.ndarray: ...


@dataclass(frozen=True)
class StoredModel:
    name: str
    file: ChecksummedParquet
    info: ModelInfo

    @classmethod
    def open(cls, path: Path) -> "StoredModel":
        file = ChecksummedParquet.open(path)
        if "parts" not in file.info:
            raise InputError("damaged", f"{path} is not a saved model or blend. Give one from models/ or blends/.")
        return cls(unquote(path.stem), file, ModelInfo.from_footer(file.info))

    def read(self, with_fold_tests: bool = False) -> PredictionSet:
        parts, columns = self.info.parts, self.info.columns
        count = len(parts) if with_fold_tests else min(2, len(parts))
        tables = self.file.read(range(count), [*columns, *(["fold"] if self.info.own_folds else [])])
        oof, *tests = (_matrix(table.select(columns)) for table in tables)
        folds = to_numpy(tables[0]["fold"]) if self.info.own_folds else None
        return PredictionSet(oof, tests[0] if tests else None, folds, np.array(tests[1:]) if tests[1:] else None)

    def test_rows(self) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
        """The test ids by their names in the test file, and the place there of each row of a blend's submission."""
        (table,), names = self.file.read([1]), self.info.ids[1]
        if "place" in table.column_names:
            places = to_numpy(table["place"])
        else:
            places = np.arange(len(table))
        return dict(zip(names, table.select(id_names(len(names))).columns, strict=True)), places

    def read_test(self, columns: slice) -> np.ndarray:
        return _matrix(self.file.read([1], self.info.columns[columns], verify_again=False)[0])

    def read_fold_test(self, fold: int, columns: slice) -> np.ndarray:
        return _matrix(self.file.read([2 + fold], self.info.columns[columns], verify_again=False)[0])


def _matrix(table: pa.Table) -> np.ndarray:
    columns = [to_numpy(column) for column in table.columns]
    if len(columns) == 1:
        return columns[0][:, None]
    return np.array(columns).T


def file_name(name: str) -> str:
    """Characters that some systems refuse in file names are escaped. Paths are refused."""
    if (
        not isinstance(name, str)
        or not name.strip()
        or name.startswith(".")
        or not name.isprintable()
        or {"/", "\\"} & set(name)
    ):
        raise BlendError(f"{name!r} cannot name a model. Use printable text with no slash and no leading dot.")
    escaped = "".join(quote(character, safe="") if character in '%<>:"|?*' else character for character in name)
    if len(escaped.encode()) > MAX_NAME_BYTES:
        raise BlendError(f"The name {name[:30]!r}... is too long. Keep it under {MAX_NAME_BYTES} bytes.")
    return escaped


def saved_path(folder: Path, name: str) -> Path:
    return _entry(folder, name, ".parquet")


def saved_paths(folder: Path) -> dict[str, Path]:
    return {unquote(path.stem): path for path in sorted(folder.glob("*.parquet")) if not path.name.startswith(".")}


def _entry(folder: Path, name: str, ending: str = "") -> Path:
    """The entry that holds a name already, or else one that every system allows."""
    plain = portable = file_name(name)
    if _RESERVED.fullmatch(portable):
        portable = f"%{ord(portable[0]):02X}{portable[1:]}"
    if not ending and portable.endswith((".", " ")):
        portable = f"{portable[:-1]}%{ord(portable[-1]):02X}"
    if portable != plain or not plain.isascii():
        entries = _entries(folder)
        # macOS may store an accent apart from its letter.
        same = [entry for entry in entries if _composed(entry) == _composed(plain + ending)]
        if same:
            return folder / min(same, key=lambda entry: entry != plain + ending)
    return folder / (portable + ending)


def _entries(folder: Path) -> list[str]:
    if folder.is_dir():
        return os.listdir(folder)
    return []


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class ModelStore:
    """The models, saved blends and unfinished folds of one competition."""

    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts, self.root = artifacts, artifacts.root

    @property
    def column_labels(self) -> Sequence[str]:
        """What each column stands for, where a model has several."""
        manifest = self.artifacts.manifest
        prediction = manifest.task.prediction
        if prediction.has_class_columns:
            return manifest.submission_format.class_labels
        return prediction.column_names

    def locked(self) -> AbstractContextManager[None]:
        """Held to write, rename or remove, so that none of them undoes another. Readers need no lock."""
        return locked(self.root / ".writing")

    def path(self, name: str, folder: str = MODELS) -> Path:
        return saved_path(self.root / folder, name)

    def find(self, name: str) -> Path | None:
        """The file of a model or a saved blend."""
        return next((path for path in (self.path(name), self.path(name, BLENDS)) if path.exists()), None)

    def parts_folder(self, name: str) -> Path:
        return _entry(self.root / PARTS, name)

    def kept(self, name: str) -> KeptFolder:
        return KeptFolder(_entry(self.root / KEPT, name))

    def is_kept(self, name: str) -> bool:
        return self.kept(name).is_sound(self.open(self.path(name)).info)

    def part_path(self, name: str, fold: int) -> Path:
        return self.parts_folder(name) / ("refit.parquet" if fold == REFIT else f"fold_{fold}.parquet")

    def paths(self, folder: str = MODELS) -> dict[str, Path]:
        return saved_paths(self.root / folder)

    def names(self) -> list[str]:
        """Of models, saved blends and unfinished models alike."""
        unfinished = (unquote(folder.name) for folder in (self.root / PARTS).glob("*/"))
        return sorted({*self.paths(), *self.paths(BLENDS), *unfinished})

    def saved_folds(self, name: str) -> list[int]:
        return [fold for fold in range(self.artifacts.folds.count) if self.part_path(name, fold).is_file()]

    def unfinished(self) -> Iterator[tuple[str, str]]:
        """Each model that has only some of its folds, and how many."""
        for folder in sorted((self.root / PARTS).glob("*/")):
            if saved := len(list(folder.glob("fold_[0-9]*.parquet"))):
                yield unquote(folder.name), f"{saved} of {self.artifacts.manifest.fold_count} folds"

    def open(self, path: Path) -> StoredModel:
        model = StoredModel.open(path)
        ours = self.artifacts.manifest.fingerprints
        if any(model.info.fingerprints[key] not in (ours[key], "") for key in ("rows", "test")):
            raise InputError(
                "other-data",
                f"{model.name!r} was saved for other rows, classes or targets than this competition's. "
                "Move it out and bring it in with `add`, which joins by id, or remove it.",
            )
        check_column_meaning(model.name, model.info.columns, self.artifacts.task)
        return model

    def check_free(self, name: str, overwrite: bool, folder: str = MODELS) -> None:
        if twin := self._other_case(name):
            raise BlendError(
                f"{name!r} differs from the saved {twin!r} only in case, so they would be one file on Windows "
                "and macOS. Choose another name."
            )
        if self.path(name, BLENDS if folder == MODELS else MODELS).exists():
            raise BlendError(
                f"{name!r} already names a {'saved blend' if folder == MODELS else 'model'}. Choose another name."
            )
        if self.path(name, folder).exists() and not overwrite:
            raise already_saved(repr(name))

    def _other_case(self, name: str) -> str | None:
        """A saved name that differs from this one only in case, unless this one is saved too."""
        files = (entry for folder in (MODELS, BLENDS) for entry in _entries(self.root / folder))
        entries = [
            *(entry.removesuffix(".parquet") for entry in files if entry.endswith(".parquet")),
            *_entries(self.root / PARTS),
        ]
        names, name = {_composed(unquote(entry)) for entry in entries}, _composed(name)
        if name in names:
            return None
        return next((other for other in names if other.casefold() == name.casefold()), None)

    def write(
        self, path: Path, arrays: PredictionSet, info: Mapping[str, Any], overwrite: bool, rows: RowIndex | None = None
    ) -> None:
        """`rows` are the out-of-fold rows, if they are not all of train's. Raises FileExistsError."""
        artifacts, manifest = self.artifacts, self.artifacts.manifest
        if arrays.oof.shape[1] == 1:
            columns = ["pred"]
        else:
            columns = [f"pred_{label}" for label in self.column_labels]
        parts = {"oof": (rows or artifacts.train_rows, arrays.oof)}
        if arrays.test is not None:
            parts["test"] = artifacts.test_rows, arrays.test
        for fold, values in enumerate(() if arrays.fold_tests is None else arrays.fold_tests):
            parts[f"test_fold_{fold}"] = artifacts.test_rows, values
        dtype = np.result_type(*(values for _, values in parts.values()))
        tables = []
        for part, (index, values) in parts.items():
            table = dict(zip(id_names(len(index.ids)), index.ids, strict=True))
            table["part"] = pa.DictionaryArray.from_arrays(np.zeros(index.count, np.int8), [part])
            table |= {name: np.ascontiguousarray(column, dtype) for name, column in zip(columns, values.T, strict=True)}
            if arrays.folds is not None and part == "oof":
                table["fold"] = arrays.folds
            if "form" in info and part == "test" and (places := artifacts.sample_order) is not None:
                table["place"] = places
            tables.append(pa.table(table))
        prints = manifest.fingerprints | ({"test": ""} if arrays.test is None else {})
        facts = {
            "fingerprints": prints,
            "parts": list(parts),
            "columns": columns,
            "classes": manifest.submission_format.class_labels,
            "ids": [manifest.train_ids, manifest.test_ids],
            "own_folds": arrays.folds is not None,
            "digest": arrays.digest,
            "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        pieces = sealed_parquet(_with_one_schema(tables, columns), ModelInfo.from_footer({**info, **facts}))
        with self.locked():
            atomic_write(path, pieces, overwrite, follow_links=False)
            if path.parent == self.root / MODELS:
                self.prune_kept(unquote(path.stem))

    def drop_parts(self, name: str) -> None:
        shutil.rmtree(self.parts_folder(name), ignore_errors=True)
        self.prune_kept(name)

    def prune_kept(self, name: str) -> None:
        """Free the kept files that neither the model nor its folds list. While a footer is damaged, all stay."""
        kept = self.kept(name)
        if not kept.folder.is_dir():
            return
        paths = filter(Path.exists, [self.path(name), *self.parts_folder(name).glob("*.parquet")])
        with suppress(InputError):
            kept.drop_all_but({file for path in paths for file in StoredModel.open(path).info.get(KEPT_FILES, ())})

    def remove(self, name: str) -> None:
        try:
            for path in filter(os.path.lexists, (self.path(name), self.path(name, BLENDS))):
                path.unlink()
        except OSError as error:
            raise BlendError(
                f"Cannot remove {name!r} ({error.strerror}). Use exclude= (--exclude) to blend without it."
            ) from error
        self.drop_parts(name)
        self.prune_cache()

    def prune_cache(self) -> None:
        drop_entries(self.artifacts, keep=[*self.paths().values(), *self.paths(BLENDS).values()])


def has_other_columns(columns: Sequence[str], task: Task) -> bool:
    """Quantiles and spreads mean what the metric said when they were saved, which the columns' names tell."""
    saved, wanted = _labels(columns), task.prediction.column_names
    return not task.classes and len(saved) == len(wanted) > len(task.targets) and set(saved) != set(wanted)


def check_column_meaning(name: str, columns: Sequence[str], task: Task) -> None:
    if has_other_columns(columns, task):
        raise InputError(
            "wrong-shape",
            f"{name!r} holds {format_list(_labels(columns))}, and the metric takes "
            f"{format_list(task.prediction.column_names)}. Use the metric that it was made for, or train it again.",
        )


def _labels(columns: Sequence[str]) -> list[str]:
    return [column.removeprefix("pred_") for column in columns]


def already_saved(what: str) -> BlendError:
    return BlendError(
        f"{what} is already saved. Choose another name, or pass overwrite=True (--overwrite) to replace it."
    )


def _with_one_schema(tables: list[pa.Table], required: list[str]) -> list[pa.Table]:
    """Train's and test's ids may differ in type, or be absent from one of them."""
    types: dict[str, pa.DataType] = {}
    for table in sorted(tables, key=lambda table: "id" not in table.column_names):
        for field in table.schema:
            if types.get(field.name, field.type) == field.type:
                types[field.name] = field.type
            else:
                types[field.name] = pa.string()
    schema = pa.schema(pa.field(name, kind, nullable=name not in required) for name, kind in types.items())
    return [
        pa.table(
            [
                table[f.name].cast(f.type) if f.name in table.column_names else pa.nulls(len(table), f.type)
                for f in schema
            ],
            schema=schema,
        )
        for table in tables
    ]
