"""The answers that predictions are scored against."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.tasks.task import Task


@dataclass(frozen=True)
class GroundTruth:
    """`y` holds values or class codes: `(n,)` for one target, `(n, targets)` for several."""

    task: Task
    y: np.ndarray
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: pd.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> "GroundTruth":
        return GroundTruth(
            self.task,
            self.y[rows],
            None if self.weight is None else self.weight[rows],
            None if self.groups is None else self.groups[rows],
            None if self.columns is None else self.columns.iloc[rows],
        )

    def by_target(self) -> list["GroundTruth"]:
        if self.y.ndim == 1:
            return [self]
        return [
            replace(self, task=replace(self.task, targets=(name,)), y=np.ascontiguousarray(column))
            for name, column in zip(self.task.targets, self.y.T, strict=True)
        ]

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))

    def class_totals(self) -> np.ndarray:
        return np.bincount(self.y, self.weight, len(self.task.classes)).astype(float)
