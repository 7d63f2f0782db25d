"""Another matrix, with some values changed as each block is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kaggle_blend.ensemble.matrix.scratch import scratch
from kaggle_blend.ensemble.matrix.stacked import StackedMatrix
from kaggle_blend.ensemble.matrix.storage import ArrayViewMatrix, Matrix
from kaggle_blend.tasks.ground_truth import RowSelection


class Repair(Protocol):
    def repair(self, values: np.ndarray, models: Sequence[int], source: Matrix, rows: RowSelection) -> None:
        """Change in place `values`, which hold those `models` and `rows` of `source`."""


@dataclass(frozen=True)
class Substitutes:
    """Other `(columns, rows)` for some of the models."""

    by_model: Mapping[int, np.ndarray]

    def repair(self, values: np.ndarray, models: Sequence[int], source: Matrix, rows: RowSelection) -> None:
        for block, model in zip(values, models, strict=True):
            if model in self.by_model:
                block[:] = self.by_model[model][:, rows]


@dataclass(frozen=True)
class RepairedMatrix:
    source: Matrix
    change: Repair
    models: Sequence[int] | None = None
    wanted: range | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        models, columns, rows = self.source.shape
        return len(self.models or range(models)), len(self.wanted or range(columns)), rows

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def block(self, rows: RowSelection) -> np.ndarray:
        values = (self.source.select(self.models) if self.models else self.source).block(rows)
        if not isinstance(self.source, ArrayViewMatrix | StackedMatrix | RepairedMatrix):
            values = np.positive(values, out=scratch(values.shape, values.dtype))
        self.change.repair(values, self.models or range(len(values)), self.source, rows)
        if self.wanted:
            return values[:, self.wanted]
        return values

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        return self.block(rows)[:, columns, np.arange(len(columns))][:, None]

    def select(self, models: Sequence[int]) -> "RepairedMatrix":
        return replace(self, models=[self.models[model] for model in models] if self.models else list(models))

    def columns(self, wanted: slice) -> "RepairedMatrix":
        return replace(self, wanted=(self.wanted or range(self.shape[1]))[wanted])
