"""What a submission's cells hold for one test row: numbers, labels, guesses or a set of labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.io.arrays import to_arrow
from kaggle_blend.io.dtypes import as_values
from kaggle_blend.lazy import pd
from kaggle_blend.submission.lists import as_text, join_lists, split_lists
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import class_code

# Called only by the cells that show them.
Probabilities = Callable[[], np.ndarray]
Cells = Sequence[pa.ChunkedArray]


def _columns(values: np.ndarray) -> list[pa.ChunkedArray]:
    return [to_arrow(column) for column in values.reshape(len(values), -1).T]


def _by_class(probabilities: np.ndarray) -> np.ndarray:
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities


def numbers_in(cells: Cells) -> np.ndarray:
    """NaN where a cell is no number."""
    parsed = (pd.to_numeric(as_values(column).to_pandas(), errors="coerce") for column in cells)
    return np.column_stack([column.to_numpy(float) for column in parsed])


@dataclass(frozen=True)
class Numbers:
    """A column for each of a model's. The other kinds of cell write the classes as `labels`."""

    task: Task
    labels: list[str]
    separator: str = " "

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        """`decided` is what the metric scores, with classes as codes."""
        return _columns(decided)

    def read(self, cells: Cells) -> np.ndarray:
        """`(rows, columns)`, as a model would give them. Labels come as votes of 0 and 1."""
        return numbers_in(cells)

    def _written(self, codes: np.ndarray) -> pa.ChunkedArray:
        return pa.chunked_array([pa.array(self.labels, pa.string()).take(codes.astype(np.intp))])

    def _codes(self, text: pa.ChunkedArray, known: Sequence[str]) -> np.ndarray:
        found = text.combine_chunks().dictionary_encode()
        places, written = {label: code for code, label in enumerate(known)}, found.dictionary.to_pylist()
        codes = []
        for label in written:
            code = places.get(label, places.get(label.removesuffix(".0")))
            if code is None and (tuple(known) == self.task.targets or (code := class_code(label, self.task)) is None):
                raise InputError("unknown-labels", f"has the label {label!r}. Use {format_list(known)}.")
            codes.append(code)
        return np.array(codes, np.intp)[found.indices.to_numpy()]

    @property
    def _names_targets(self) -> bool:
        return len(self.task.targets) > 1 and self.labels == list(self.task.targets)

    def _as_a_model(self, by_class: np.ndarray) -> np.ndarray:
        if self.task.target.is_binary and not self._names_targets:
            return by_class[:, 1:]
        return by_class


class ClassProbabilities(Numbers):
    """A column for each class, even of two."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        return _columns(_by_class(probabilities()))

    def read(self, cells: Cells) -> np.ndarray:
        return self._as_a_model(numbers_in(cells))


class ClassFlags(ClassProbabilities):
    """A column for each class, with a 1 in that of the chosen one."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        return _columns(np.eye(len(self.labels), dtype=np.int8)[decided])


class ProbabilityAndLabel(Numbers):
    """A model's probabilities, and then the label. That is the likeliest class, unless the metric takes labels."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        shown = probabilities()
        if decided.dtype.kind in "iub":
            codes = decided
        else:
            codes = _by_class(shown).argmax(axis=1)
        return [*_columns(self._shown(shown)), self._written(codes)]

    def _shown(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def read(self, cells: Cells) -> np.ndarray:
        return numbers_in(cells[:-1])[:, -self.task.width :]


class ClassProbabilitiesAndLabel(ProbabilityAndLabel):
    def _shown(self, probabilities: np.ndarray) -> np.ndarray:
        return _by_class(probabilities)


class Labels(Numbers):
    """A label for each target."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        return [self._written(column) for column in decided.reshape(len(decided), -1).T]

    def read(self, cells: Cells) -> np.ndarray:
        votes = []
        for column in cells:
            asked = column.is_valid()
            flags = np.full((len(column), len(self.labels)), np.nan)
            codes = self._codes(as_text(column.filter(asked)), self.labels)
            flags[asked.to_numpy()] = codes[:, None] == np.arange(len(self.labels))
            votes.append(self._as_a_model(flags))
        return np.hstack(votes)


class Guesses(Numbers):
    """One cell with the likeliest classes, best first."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        guesses = decided.reshape(len(decided), -1)
        return [join_lists(self._written(guesses.ravel()), np.full(len(guesses), guesses.shape[1]), self.separator)]

    def read(self, cells: Cells) -> np.ndarray:
        """Shares that fall down the list."""
        guesses, rows, ranks = split_lists(cells[0], self.separator)
        scores = np.zeros((len(cells[0]), len(self.labels)))
        np.maximum.at(scores, (rows, self._codes(guesses, self.labels)), 1 / (ranks + 1))
        scores[~scores.any(axis=1)] = 1
        return self._as_a_model(scores / scores.sum(axis=1, keepdims=True))


class LabelSet(Numbers):
    """One cell with the names of the targets that are a yes."""

    def write(self, decided: np.ndarray, probabilities: Probabilities) -> list[pa.ChunkedArray]:
        flags = decided.reshape(len(decided), -1) == 1
        names = pa.chunked_array([pa.array(self.task.targets, pa.string()).take(np.nonzero(flags)[1])])
        return [join_lists(names, flags.sum(axis=1), self.separator)]

    def read(self, cells: Cells) -> np.ndarray:
        names, rows, _ = split_lists(cells[0], self.separator)
        votes = np.zeros((len(cells[0]), len(self.task.targets)))
        votes[rows, self._codes(names, self.task.targets)] = 1
        return votes
