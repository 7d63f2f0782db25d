"""Ways to read one column, from which keys and formulas are built.

A term's tokens are 64-bit numbers, equal where its values are equal. They come from the values alone, so they agree
between frames whatever their categories' codes are.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kaggle_blend.lazy import pd


class Term(Protocol):
    @property
    def column(self) -> str: ...

    @property
    def name(self) -> str: ...

    def tokens(self, frame: pd.DataFrame) -> np.ndarray: ...


@dataclass(frozen=True)
class Number:
    column: str

    @property
    def name(self) -> str:
        return self.column

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        return frame[self.column].to_numpy(float)

    def tokens(self, frame: pd.DataFrame) -> np.ndarray:
        return number_tokens(self.values(frame))


@dataclass(frozen=True)
class Category:
    column: str

    @property
    def name(self) -> str:
        return self.column

    def tokens(self, frame: pd.DataFrame) -> np.ndarray:
        return label_tokens(frame[self.column])


@dataclass(frozen=True)
class Bins:
    column: str
    edges: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, column: str, count: int) -> Bins:
        return cls(column, quantile_edges(Number(column).values(frame), count))

    @property
    def name(self) -> str:
        return f"{self.column} in {len(self.edges) + 1} bins"

    def tokens(self, frame: pd.DataFrame) -> np.ndarray:
        return bin_numbers(Number(self.column).values(frame), self.edges).astype(np.uint64)


def number_tokens(values: np.ndarray) -> np.ndarray:
    # Zero and NaN each have several patterns of bits.
    return np.where(np.isnan(values), np.inf, values + 0.0).view(np.uint64)


def label_tokens(labels: pd.Series) -> np.ndarray:
    codes, seen = pd.factorize(labels)
    hashes = pd.util.hash_array(np.asarray(seen.astype(str), object), categorize=False)
    return np.append(hashes, np.uint64(0))[codes]


def quantile_edges(values: np.ndarray, count: int) -> np.ndarray:
    some = values[:: 1 + len(values) // (100 * count)]
    some = np.sort(some[np.isfinite(some)])
    if not len(some):
        return some
    return np.unique(some[len(some) * np.arange(1, count) // count])


def bin_numbers(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Gaps have the last bin, `len(edges) + 1`, to themselves."""
    if len(edges) > 32:
        return np.searchsorted(edges, values) + np.isnan(values)
    # Several times faster than a binary search, whose branches cannot be predicted.
    numbers = np.isnan(values) * np.uint8(len(edges) + 1)
    for edge in edges:
        numbers += values > edge
    return numbers


def number_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind == "f"]


def category_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
