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
    """A fitted step. The features may read the columns of `parts`, which are not added themselves."""

    features: tuple[Feature, ...]
    parts: tuple[Feature, ...] = ()
    dropped: tuple[str, ...] = ()

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        source = with_columns(frame, [part.columns(frame) for part in self.parts])
        kept = frame.drop(columns=list(self.dropped))
        return with_columns(kept, [feature.columns(source) for feature in self.features])

    def describe(self) -> list[str]:
        lines = [feature.describe() for feature in self.features]
        if self.dropped:
            lines.append(f"left out {len(self.dropped)} of the counts in train and test, which did not help")
        return lines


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
