"""The train or test rows that predictions must cover, and where each given row goes among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.submission.layouts import SubmissionRows
from kaggle_blend.tasks.prediction_types import PredictionType, Values
from kaggle_blend.tasks.targets import Continuous

ANY_VALUES = Values(Continuous())


@dataclass(frozen=True)
class Split:
    """The rows that predictions must cover. `required` marks those that a fold validates; `y` is their target.

    `first_row` is the number of the first of them if train and test are numbered as one table.
    `data_columns` are the competition's own, which are not taken for row numbers.
    `prediction` is the type of their predictions. `submission_rows` gives those of a submission for them.
    """

    label: str
    rows: RowIndex
    required: np.ndarray | None = None
    y: np.ndarray | None = None
    first_row: int = 0
    data_columns: Sequence[str] = ()
    prediction: PredictionType = ANY_VALUES
    submission_rows: Callable[[], SubmissionRows] | None = None

    @classmethod
    def oof(cls, artifacts: Artifacts) -> "Split":
        validated = artifacts.folds.numbers >= 0
        required, columns = None if validated.all() else validated, artifacts.manifest.train_columns
        return cls("OOF", artifacts.train_rows, required, artifacts.truth.y, 0, columns, artifacts.task.prediction)

    @classmethod
    def test(cls, artifacts: Artifacts) -> "Split":
        manifest = artifacts.manifest
        return cls(
            "test",
            artifacts.test_rows,
            first_row=manifest.train_rows,
            data_columns=manifest.train_columns,
            prediction=artifacts.task.prediction,
            submission_rows=lambda: artifacts.submission_rows,
        )

    @property
    def is_test(self) -> bool:
        return self.y is None

    @property
    def needed(self) -> np.ndarray:
        """Flags for the rows that a table with ids may not lack: those with an answer that a fold validates."""
        if self.required is None:
            needed = np.ones(self.rows.count, bool)
        else:
            needed = self.required
        if self.y is None:
            return needed
        return needed & self.prediction.target.known(self.y).reshape(len(self.y), -1).any(axis=1)

    def fits(self, count: int) -> bool:
        return count == self.rows.count or (self.required is not None and count == self.required.sum())


@dataclass(frozen=True)
class Alignment:
    """Where each given row goes: `indices` is None if they are in place already, and -1 for a row to drop."""

    count: int
    indices: np.ndarray | None = None
    used: Sequence[str] = ()

    @property
    def extra(self) -> int:
        if self.indices is None:
            return 0
        return int(np.count_nonzero(self.indices < 0))

    def apply(self, values: np.ndarray) -> np.ndarray:
        if self.indices is None:
            return values
        aligned = np.full((self.count + 1, *values.shape[1:]), np.nan, np.promote_types(values.dtype, np.float32))
        aligned[self.indices] = values
        return aligned[:-1]

    @property
    def order(self) -> np.ndarray:
        """The given row that belongs in each place, or -1."""
        if self.indices is None:
            return np.arange(self.count)
        order = np.full(self.count + 1, -1)
        order[self.indices] = np.arange(len(self.indices))
        return order[:-1]


def by_position(who: str, count: int, split: Split) -> Alignment:
    if not split.fits(count):
        raise InputError(
            "wrong-rows",
            f"{who} has {pluralize(count, 'row')} and no ids, but there are {split.rows.count:,} {split.label} rows. "
            "Give one for each, in file order, or add the id column.",
        )
    if count == split.rows.count or split.required is None:
        return Alignment(count)
    return Alignment(split.rows.count, np.flatnonzero(split.required))
