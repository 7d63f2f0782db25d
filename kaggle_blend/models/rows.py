"""What one fit is given: its rows, and how it is to run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kaggle_blend.deadline import Deadline
from kaggle_blend.features.encoding import Encoder
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd

Features: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | sparse.csr_matrix


def take_rows(x: Features, rows: np.ndarray) -> Features:
    if isinstance(x, pd.DataFrame | pd.Series):
        return x.take(rows)
    if sparse.issparse(x):
        return sparse.csr_matrix(x)[rows]
    return x[rows]


def stack_rows(first: Features, second: Features) -> Features:
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat([first, second], ignore_index=True)
    if sparse.issparse(first):
        return sparse.vstack([first, second], "csr")
    return np.concatenate([first, second])


@dataclass(frozen=True)
class Rows:
    """`y` is plain values, or class codes with no gap if `classify`. `queries` are a ranker's groups.

    A soft label makes several rows of one, which then share their value of `sources`.
    """

    x: Features
    y: np.ndarray
    weight: np.ndarray | None
    splitter: InnerSplitter
    classify: bool = False
    queries: np.ndarray | None = None
    sources: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> Rows:
        taken = replace(self, x=take_rows(self.x, rows), y=self.y[rows], splitter=self.splitter.take(rows))
        if self.weight is not None:
            taken = replace(taken, weight=self.weight[rows])
        if self.queries is not None:
            taken = replace(taken, queries=self.queries[rows])
        if self.sources is not None:
            taken = replace(taken, sources=self.sources[rows])
        return taken

    def distinct(self) -> tuple[Rows, np.ndarray]:
        """Each source once, with its likeliest class; and where each row went."""
        if self.sources is None or self.weight is None:
            return self, np.arange(len(self))
        order = np.lexsort((-self.weight, self.sources))
        _, first = np.unique(self.sources[order], return_index=True)
        places = np.unique(self.sources, return_inverse=True)[1]
        return replace(self.take(order[first]), weight=np.bincount(places, self.weight), sources=None), places

    def inner_splits(self, count: int, used: int, seed: int | None) -> list[tuple[np.ndarray, np.ndarray]]:
        return self.splitter.split(count, used, seed or 0, self.y if self.classify else None)


@dataclass(frozen=True)
class FitOptions:
    """`quick` is for one of very many fits. `encoder` made the columns, if ours did.

    A booster runs just `rounds` if they are given, at `learning_rate` if that is too. Otherwise, with `patience`, it
    finds its rounds on a part of its training rows.
    """

    seed: int | None = None
    quick: bool = False
    deadline: Deadline = field(default_factory=Deadline)
    encoder: Encoder | None = None
    patience: int | None = None
    rounds: int | None = None
    learning_rate: float | None = None
