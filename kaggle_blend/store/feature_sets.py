"""Feature sets that the user saved: a parquet file each, with train's rows and then test's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.folds import REFIT
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import FEATURES, Artifacts
from kaggle_blend.store.models import saved_path, saved_paths
from kaggle_blend.store.parquet import ChecksummedParquet, write_parquet

Source = Literal["frames", "function", "transformer"]


@dataclass(frozen=True)
class SavedFeatures:
    """`tables` has one frame for all folds, or for a transformer one for each fold and a last for the refit.

    `made_from` is the digest of the competition's columns, if it was made from those.
    """

    source: Source
    tables: Sequence[pd.DataFrame]
    train_rows: int
    digest: str
    made_from: str | None = None

    @cached_property
    def types(self) -> ColumnTypes:
        table = self.tables[-1]
        if self.source == "transformer":
            # A column that only some folds have is no constant.
            return ColumnTypes.infer(table, keep=list(table))
        return ColumnTypes.infer(table[: self.train_rows], table[self.train_rows :])

    @cached_property
    def _typed(self) -> list[pd.DataFrame]:
        return [self.types.conform(table) for table in self.tables]

    def frame(self, fold: int) -> pd.DataFrame:
        return self._typed[fold if self.source == "transformer" else REFIT]


class FeatureStore:
    def __init__(self, artifacts: Artifacts) -> None:
        self.artifacts = artifacts
        self.folder = artifacts.root / FEATURES

    def path(self, name: str) -> Path:
        return saved_path(self.folder, name)

    def names(self) -> list[str]:
        return list(saved_paths(self.folder))

    def check_free(self, name: str, overwrite: bool) -> None:
        if self.path(name).exists() and not overwrite:
            raise _already_saved(name)
        for other in self.names():
            if other != name and other.casefold() == name.casefold():
                raise BlendError(f"The feature set {other!r} differs from {name!r} only in case. Choose another name.")

    def write(self, name: str, features: SavedFeatures, overwrite: bool) -> None:
        # Joined first, so that every part has the same types.
        whole = pd.concat(features.tables, ignore_index=True)
        table, rows = pa.Table.from_pandas(_storable(whole), preserve_index=False), len(features.tables[0])
        footer = {
            "fingerprints": self.artifacts.manifest.fingerprints,
            "source": features.source,
            "columns": list(whole),
            "categories": _categories(whole),
            "digest": features.digest,
            "made_from": features.made_from,
            "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        parts = [table.slice(start, rows) for start in range(0, len(table), rows)]
        try:
            write_parquet(self.path(name), parts, footer, overwrite)
        except FileExistsError:
            raise _already_saved(name) from None

    def open(self, name: str) -> ChecksummedParquet:
        file = ChecksummedParquet.open(self.path(name))
        if file.info["source"] == "transformer":
            compared = ["rows", "test", "folds"]
        else:
            compared = ["rows", "test"]
        if any(file.info["fingerprints"][key] != self.artifacts.manifest.fingerprints[key] for key in compared):
            raise BlendError(f"The feature set {name!r} was made for other rows or folds. Save it again.")
        return file

    def read(self, name: str) -> SavedFeatures:
        file = self.open(name)
        footer = file.info
        types = {column: pd.CategoricalDtype(**fields) for column, fields in footer["categories"].items()}
        tables = [part.to_pandas(date_as_object=False) for part in file.read(range(file.metadata.num_row_groups))]
        tables = [table.astype(types) for table in tables]
        rows = self.artifacts.manifest.train_rows
        return SavedFeatures(footer["source"], tables, rows, footer["digest"], footer["made_from"])


def _already_saved(name: str) -> BlendError:
    return BlendError(f"The feature set {name!r} is already saved. Pass overwrite=True, or choose another name.")


def _is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _categories(frame: pd.DataFrame) -> dict[str, Mapping[str, object]]:
    """Parquet alone would give them back as text, and in no order."""
    return {
        name: {"categories": list(dict.fromkeys(map(str, column.cat.categories))), "ordered": bool(column.cat.ordered)}
        for name, column in frame.items()
        if _is_category(column)
    }


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """Categories as text, and so too any column of Python objects that Arrow has no type for."""
    columns = {}
    for name, column in frame.items():
        is_mixed = column.dtype == object and pd.api.types.infer_dtype(column) in ("mixed-integer", "interval")
        if _is_category(column) or is_mixed:
            column = column.astype(object).map(str, na_action="ignore").astype("string")
        columns[name] = column
    return pd.DataFrame(columns)
