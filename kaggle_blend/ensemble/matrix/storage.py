"""The out-of-fold predictions, `(models, columns, rows)`, handed out a block of rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kaggle_blend.ensemble.matrix.scratch import scratch
from kaggle_blend.tasks.ground_truth import RowSelection


def take_rows(arrays: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Some rows of each model's `(columns, rows)`, as one scratch block."""
    block = scratch((len(arrays), len(arrays[0]), len(rows)), arrays[0].dtype)
    for out, array in zip(block, arrays, strict=True):
        for column, source in zip(out, array, strict=True):
            source.take(rows, out=column, mode="wrap")
    return block


class Matrix(Protocol):
    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def block(self, rows: RowSelection) -> np.ndarray:
        """`(models, columns, rows)`, which may be a view or scratch memory."""

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        """`(models, 1, rows)`, with each row's own column."""

    def select(self, models: Sequence[int]) -> "Matrix": ...

    def columns(self, wanted: slice) -> "Matrix": ...


@dataclass(frozen=True)
class DenseMatrix:
    """One array, already in the order wanted. `models` picks some of them without a copy."""

    values: np.ndarray
    models: list[int] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.values if self.models is None else self.models), self.values.shape[1], self.values.shape[2]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def block(self, rows: RowSelection) -> np.ndarray:
        if isinstance(rows, slice):
            return self.values[slice(None) if self.models is None else self.models, :, rows]
        return take_rows([self.values[model] for model in self.models or range(len(self.values))], rows)

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        return self.block(rows)[:, columns, np.arange(len(columns))][:, None]

    def select(self, models: Sequence[int]) -> "DenseMatrix":
        return DenseMatrix(self.values, [self.models[model] for model in models] if self.models else list(models))

    def columns(self, wanted: slice) -> "DenseMatrix":
        return replace(self, values=self.values[:, wanted])


@dataclass(frozen=True)
class ArrayViewMatrix:
    """The user's own `(rows, columns)` arrays. Row i here is their row `order[i]`.

    Gathering each block again on every pass costs less than the fresh memory for one copy.
    """

    arrays: Sequence[np.ndarray]
    order: np.ndarray | None
    dtype: np.dtype
    wanted: range

    @classmethod
    def of(cls, arrays: Sequence[np.ndarray], order: np.ndarray | None, dtype: np.dtype) -> "ArrayViewMatrix":
        packed = [array if array.flags.forc else np.ascontiguousarray(array) for array in arrays]
        return cls(packed, order, dtype, range(arrays[0].shape[1]))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.arrays), len(self.wanted), len(self.arrays[0] if self.order is None else self.order)

    def block(self, rows: RowSelection) -> np.ndarray:
        if self.order is None and isinstance(rows, slice) and len(self.wanted) == 1:
            pieces = [array[rows, self.wanted[0]] for array in self.arrays]
            block = scratch((len(pieces), 1, len(pieces[0])), self.dtype)
            np.concatenate(pieces, out=block.reshape(-1))
            return block
        return self._gathered(rows, np.array(self.wanted)[:, None])

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        return self._gathered(rows, columns[None].astype(np.intp))

    def _gathered(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        count, width = self.arrays[0].shape
        if self.order is not None:
            rows = self.order[rows]
        elif isinstance(rows, slice):
            rows = np.arange(*rows.indices(count))
        by_rows, by_columns = rows * width + columns, columns * count + rows
        block = scratch((len(self.arrays), *by_rows.shape), self.dtype)
        for out, array in zip(block, self.arrays, strict=True):
            places = by_rows if array.flags.c_contiguous else by_columns
            if array.dtype == self.dtype:
                # Any mode but the default writes straight into `out`.
                array.ravel("K").take(places, out=out, mode="wrap")
            else:
                out[:] = array.ravel("K").take(places)
        return block

    def select(self, models: Sequence[int]) -> "ArrayViewMatrix":
        return replace(self, arrays=[self.arrays[model] for model in models])

    def columns(self, wanted: slice) -> "ArrayViewMatrix":
        return replace(self, wanted=self.wanted[wanted])


@dataclass(frozen=True)
class MatrixView:
    """Some `rows` of another matrix, less `offsets` and over `scale`.

    With `groups`, a code for each row here, `offsets` is `(models, groups)`.
    """

    base: Matrix
    rows: np.ndarray | None = None
    offsets: np.ndarray | float = 0.0
    scale: float = 1.0
    groups: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        models, width, rows = self.base.shape
        return models, width, rows if self.rows is None else len(self.rows)

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    def block(self, rows: RowSelection) -> np.ndarray:
        values = self.base.block(rows if self.rows is None else self.rows[rows])
        if isinstance(self.offsets, np.ndarray) and self.groups is not None:
            return values - self.offsets.take(self.groups[rows], axis=1)[:, None]
        if (self.offsets, self.scale) == (0, 1):
            return values
        return (values - self.offsets) / self.scale

    def picked(self, rows: RowSelection, columns: np.ndarray) -> np.ndarray:
        return self.block(rows)[:, columns, np.arange(len(columns))][:, None]

    def select(self, models: Sequence[int]) -> "MatrixView":
        offsets = self.offsets[list(models)] if isinstance(self.offsets, np.ndarray) else self.offsets
        return replace(self, base=self.base.select(models), offsets=offsets)

    def columns(self, wanted: slice) -> "MatrixView":
        return replace(self, base=self.base.columns(wanted))
