"""A matrix whose models lie apart, as in a file each, and whose link may be worked out already."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.matrix.scratch import scratch
from kaggle_blend.ensemble.matrix.storage import take_rows
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import Link


@dataclass(frozen=True)
class StackedMatrix:
    """Each model's `(columns, rows)`, in the order wanted. `linked` has them through a link, with the usual clip."""

    arrays: Sequence[np.ndarray]
    linked: dict[Link, "StackedMatrix"]

    @property
    def shape(self) -> tuple[int, int, int]:
        columns, rows = self.arrays[0].shape
        return len(self.arrays), columns, rows

    @property
    def dtype(self) -> np.dtype:
        return self.arrays[0].dtype

    def block(self, rows: RowSelection) -> np.ndarray:
        if isinstance(rows, slice):
            pieces = [array[None, :, rows] for array in self.arrays]
            return np.concatenate(pieces, out=scratch((len(pieces), *pieces[0].shape[1:]), self.dtype))
        return take_rows(self.arrays, rows)

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        return self.block(rows)[:, columns, np.arange(len(columns))][:, None]

    def select(self, models: Sequence[int]) -> "StackedMatrix":
        linked = {link: matrix.select(models) for link, matrix in self.linked.items()}
        return StackedMatrix([self.arrays[model] for model in models], linked)

    def columns(self, wanted: slice) -> "StackedMatrix":
        linked = {link: matrix.columns(wanted) for link, matrix in self.linked.items()}
        return StackedMatrix([array[wanted] for array in self.arrays], linked)
