"""What a feature step is, and what one that uses the target is given.

A step takes a typed frame, as `ColumnTypes.conform` makes it, and returns one with the same rows. Its columns have
unique names, and their dtypes say what they are: floats are numbers, `category` is a category (ordered or not),
`datetime64` is a date, and `string` is free text.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd

CROSS_FIT_FOLDS = 5


@dataclass(frozen=True)
class Labels:
    """One target on a fold's training rows.

    With `classes`, `y` holds codes below that count. With 0, it holds values on the scale that the model is fitted
    to, and `is_absolute` says that the metric counts absolute errors rather than squared ones.
    """

    y: np.ndarray
    classes: int
    weight: np.ndarray | None
    splitter: InnerSplitter
    is_absolute: bool = False

    def take(self, rows: np.ndarray) -> Labels:
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, y=self.y[rows], weight=weight, splitter=self.splitter.take(rows))

    @cached_property
    def fold_numbers(self) -> np.ndarray:
        """For cross-fitting. In time order, a fold's rows may draw only on folds with lower numbers."""
        return self.splitter.fold_numbers(CROSS_FIT_FOLDS, self.y if self.classes else None)

    def cross_fits(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each inner fold, the rows that it may draw on, and its own. The earliest period has none to draw on."""
        numbers = self.fold_numbers
        for fold in np.flatnonzero(np.bincount(numbers)):
            usable = numbers < fold if self.in_time_order else numbers != fold
            yield np.flatnonzero(usable), np.flatnonzero(numbers == fold)

    @cached_property
    def unit_weight(self) -> np.ndarray:
        """The rows' weights, scaled to a mean of 1."""
        if self.weight is None or not self.weight.any():
            return np.ones(len(self.y))
        return self.weight / self.weight.mean()

    @cached_property
    def has_groups(self) -> bool:
        return len(pd.unique(self.splitter.units)) < len(self.y)

    @property
    def in_time_order(self) -> bool:
        return self.splitter.steps is not None


class FittedStep(Protocol):
    """A dataclass of plain values, arrays and such dataclasses, so that it is stored without pickle."""

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Each row's result depends on that row alone, and `frame` is left as it is."""


class Step(Protocol):
    """A step that does not use the target is fitted once, to train's and test's rows together, with no `labels`.

    One that does is fitted in each fold, to its training rows, and so is every step after it.
    """

    @property
    def uses_target(self) -> bool: ...

    def __hash__(self) -> int:
        """Equal steps share what they make."""

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[FittedStep, pd.DataFrame]:
        """Also return the rows of `frame` transformed, each without the help of its own target."""


@dataclass(frozen=True)
class FeatureSet:
    """Raise `version` when the same steps come to make other columns, so that old folds are not mixed with new."""

    name: str
    steps: tuple[Step, ...] = ()
    version: int = 1
