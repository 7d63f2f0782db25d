"""What every block makes: features, each of which adds a few named columns to the frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from kaggle_blend.lazy import pd

Columns: TypeAlias = "dict[str, np.ndarray | pd.Categorical]"


class Feature(Protocol):
    """A dataclass of plain values, arrays and such dataclasses."""

    def columns(self, frame: pd.DataFrame) -> Columns: ...

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Made:
    """A feature, and its columns on the rows that it was fitted to."""

    feature: Feature
    columns: Columns


@dataclass(frozen=True)
class AddedFeatures:
    """A fitted step."""

    features: tuple[Feature, ...]

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        return with_columns(frame, [feature.columns(frame) for feature in self.features])

    def describe(self) -> list[str]:
        return [feature.describe() for feature in self.features]


def with_columns(frame: pd.DataFrame, additions: list[Columns]) -> pd.DataFrame:
    added: Columns = {}
    for columns in additions:
        for name, values in columns.items():
            while name in added or name in frame.columns:
                name += "'"
            added[name] = values
    if not added:
        return frame
    return pd.concat([frame, pd.DataFrame(added, index=frame.index, copy=False)], axis=1)


def finite_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    narrow[np.isinf(narrow)] = np.nan
    return narrow
