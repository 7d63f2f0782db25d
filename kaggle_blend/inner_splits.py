"""Splits of a fold's training rows, on which a built-in model stops or picks a setting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.folds import shuffled_folds


@dataclass(frozen=True)
class InnerSplitter:
    """Keeps apart what the competition's folds keep apart.

    Rows of one `unit` (a group, or a row and its copies) stay on one side. With `steps`, each row's place in
    time, the latest rows are held out, after a `gap`. Extra rows are never held out.
    """

    units: np.ndarray
    is_extra: np.ndarray
    steps: np.ndarray | None = None
    gap: int = 0

    @classmethod
    def of_rows(cls, count: int, in_time_order: bool = False) -> "InnerSplitter":
        return cls(np.arange(count), np.zeros(count, bool), np.arange(count) if in_time_order else None)

    def take(self, rows: np.ndarray) -> "InnerSplitter":
        steps = None if self.steps is None else self.steps[rows]
        return replace(self, units=self.units[rows], is_extra=self.is_extra[rows], steps=steps)

    def split(
        self, count: int, used: int, seed: int = 0, classes: np.ndarray | None = None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The first `used` of `count` splits, or one in time. Every class is among the fitted rows."""
        splits = []
        for fitted, held in self._masks(count, used, seed, classes):
            if classes is not None:
                absent = np.bincount(classes, fitted)[classes] == 0
                fitted, held = fitted | absent, held & ~absent
            if fitted.any() and held.any():
                splits.append((np.flatnonzero(fitted), np.flatnonzero(held)))
        return splits

    def fold_numbers(self, count: int, classes: np.ndarray | None = None) -> np.ndarray:
        """A fold for every row, extra rows too. In time they are periods, twice as many, numbered from the earliest."""
        if self.steps is not None:
            edges = np.sort(self.steps)[len(self.steps) * np.arange(1, 2 * count) // (2 * count)]
            return np.searchsorted(np.unique(edges), self.steps, side="right")
        if len(self.units) < 2:
            return np.zeros(len(self.units), int)
        return _shuffled(self.units, count, 0, classes)

    def _masks(
        self, count: int, used: int, seed: int, classes: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from_train = ~self.is_extra
        if self.steps is not None and len(later := np.unique(self.steps[from_train])[1:]):
            start = max(later[0], np.sort(self.steps[from_train])[from_train.sum() * (count - 1) // count])
            fitted = self.steps < start - self.gap
            if not (fitted & from_train).any():
                # The gap is longer than the first fold's whole past.
                fitted = self.steps < start
            yield fitted, from_train & (self.steps >= start)
            return
        if from_train.sum() < 2:
            return
        numbers = _shuffled(self.units[from_train], count, seed, None if classes is None else classes[from_train])
        for fold in range(min(used, numbers.max() + 1)):
            held = np.zeros(len(from_train), bool)
            held[from_train] = numbers == fold
            yield ~(held | self.is_extra & np.isin(self.units, self.units[held])), held


def _shuffled(units: np.ndarray, count: int, seed: int, classes: np.ndarray | None) -> np.ndarray:
    distinct, places = np.unique(units, return_inverse=True)
    if len(distinct) in (1, len(places)):
        return shuffled_folds(len(places), min(count, len(places)), seed, classes).numbers
    return shuffled_folds(len(distinct), min(count, len(distinct)), seed).numbers[places]
