"""The answers that predictions are scored against."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaggle_blend.lazy import pd
from kaggle_blend.tasks.task import Task

RowSelection = slice | np.ndarray


@dataclass(frozen=True)
class GroundTruth:
    """`y` is as the task's target encodes it. `columns` are train columns that a custom metric asked for.

    Three kinds of code, each from 0 up, tie rows together. Folds keep `groups` whole. The metric is worked out within
    each value of `by`. Rows with one value of `units` share a submission row, and so are averaged and scored once.
    """

    task: Task
    y: np.ndarray
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: pd.DataFrame | None = None
    by: np.ndarray | None = None
    units: np.ndarray | None = None
    target_weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: RowSelection) -> GroundTruth:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        weight, groups, by, units = (
            None if values is None else values[rows] for values in (self.weight, self.groups, self.by, self.units)
        )
        columns = None if self.columns is None else self.columns.iloc[rows]
        # With each target's answers together, `by_target` needs no second copy.
        if isinstance(rows, slice) or len(self.task.targets) == 1:
            y = self.y[rows]
        else:
            y = np.asfortranarray(self.y[rows])
        return GroundTruth(self.task, y, weight, groups, columns, by, units, self.target_weights)

    def by_target(self) -> list[GroundTruth]:
        """Each target alone, with its unknown rows still there."""
        if len(self.task.targets) == 1:
            return [self]
        return self._single_targets

    @cached_property
    def _single_targets(self) -> list[GroundTruth]:
        return [
            replace(self, task=Task(self.task.prediction.single(index)), y=column, target_weights=None)
            for index, column in enumerate(map(np.ascontiguousarray, self.y.T))
        ]

    @cached_property
    def known(self) -> np.ndarray | None:
        """Flags for the cells that hold an answer, or None if all do."""
        known = self.task.target.known(self.y)
        if known.all():
            return None
        return known

    @cached_property
    def scored_rows(self) -> np.ndarray | None:
        """The rows with some answer, and only the first of each unit. None if that is every row."""
        if self.known is None and self.units is None:
            return None
        rows = np.arange(len(self))
        if self.known is not None:
            rows = rows[self.known.reshape(len(self), -1).any(axis=1)]
        if self.units is not None:
            rows = rows[np.sort(np.unique(self.units[rows], return_index=True)[1])]
        if len(rows) == len(self):
            return None
        return rows

    @cached_property
    def scored(self) -> GroundTruth:
        if self.scored_rows is None:
            return self
        return replace(self.take(self.scored_rows), units=None)

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.y, self.weight, len(self.task.classes)).astype(float)


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`(rows, columns)`, with each value replaced by the mean over the rows that have its code."""
    counts = np.maximum(np.bincount(codes), 1)
    return np.column_stack([(np.bincount(codes, column) / counts)[codes] for column in values.T])
