"""The kinds of target: how train's columns become an array `y`, and what is known in it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from kaggle_blend.errors import pluralize
from kaggle_blend.lazy import pd

MAX_CLASSES = 2_000
# The class code of an empty cell.
UNKNOWN = -1


class PlainRows(NamedTuple):
    """One target restated as weighted rows of plain values or class codes, which any learner can fit.

    Row i stands for row `rows[i]` of the original. None means every row once, or equal weights.
    """

    target: Target
    y: np.ndarray
    rows: np.ndarray | None = None
    weight: np.ndarray | None = None


def flat(columns: np.ndarray) -> np.ndarray:
    """`(n, 1)` as `(n,)`; anything wider as it is."""
    if columns.ndim == 2 and columns.shape[1] == 1:
        return columns[:, 0]
    return columns


@dataclass(frozen=True)
class Target(ABC):
    """`names` has one entry for each thing that is predicted. Of two `classes`, the last is the positive one."""

    names: tuple[str, ...] = ("target",)
    classes: tuple[Any, ...] = ()

    # Whether `y` holds indices into `classes`.
    has_codes: ClassVar[bool] = False
    # Whether the classes lie on a scale.
    is_ordered: ClassVar[bool] = False
    # What a higher score says of a row, and what scores are compared with.
    higher_means: ClassVar[str] = "a higher target"
    expected_name: ClassVar[str] = "target"

    @property
    def columns(self) -> tuple[str, ...]:
        """The train columns that hold the answers. None of them may be a feature."""
        return self.names

    @property
    def y_columns(self) -> tuple[str, ...]:
        """A name for each column of `y`."""
        return self.names

    @property
    def is_binary(self) -> bool:
        """Whether each name is a yes or a no, or the chance of one."""
        return False

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        """`y`, from a frame of `columns`: `(n,)`, or `(n, len(y_columns))` if there are several."""
        return flat(answers.to_numpy(float, na_value=np.nan))

    def decode(self, y: np.ndarray) -> pd.DataFrame:
        """The frame that `encode` would take."""
        return pd.DataFrame(y.copy(), columns=self.columns)

    def known(self, y: np.ndarray) -> np.ndarray:
        """Flags for the cells that hold an answer: `(n,)`, or `(n, targets)` if there are several."""
        if self.has_codes:
            return y != UNKNOWN
        return ~np.isnan(y)

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        """Codes from 0 up that folds should spread evenly, if there are any."""
        return None

    def single(self, index: int) -> Target:
        """One of several targets, alone."""
        return replace(self, names=self.names[index : index + 1])

    def plain(self, y: np.ndarray) -> PlainRows:
        """Of a single target with every cell known."""
        return PlainRows(self, y)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        return np.array(self.classes, dtype=object if isinstance(self.classes[0], str) else None)[codes]

    @abstractmethod
    def __str__(self) -> str: ...

    @property
    def _several(self) -> str:
        if len(self.names) > 1:
            return f", {len(self.names)} targets"
        return ""


class Continuous(Target):
    """Numbers. An empty cell is NaN."""

    def __str__(self) -> str:
        return f"regression{self._several}"


class Relevance(Target):
    """How well a candidate suits its group, from 0 up."""

    higher_means = "a better candidate"

    def __str__(self) -> str:
        return "ranked candidates"


@dataclass(frozen=True)
class Survival(Target):
    """`y` is `(n, 2)`: a time, and 1 if the event happened then or 0 if the row was last seen then.

    With `marks_censored`, train's column `event` has 0 and 1 the other way round.
    """

    event: str = "event"
    marks_censored: bool = False

    higher_means = "a higher risk, and so an earlier event"
    expected_name = "earliness of the event (-1 to 1)"

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.names, self.event

    @property
    def y_columns(self) -> tuple[str, ...]:
        return self.columns

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        return self._turned(super().encode(answers))

    def decode(self, y: np.ndarray) -> pd.DataFrame:
        return super().decode(self._turned(y))

    def _turned(self, y: np.ndarray) -> np.ndarray:
        if self.marks_censored:
            return np.column_stack([y[:, 0], 1 - y[:, 1]])
        return y

    def known(self, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(y).any(axis=1)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return (y[:, 1] == 1).astype(np.int8)

    def plain(self, y: np.ndarray) -> PlainRows:
        """The Wilcoxon scores of Peto and Peto (1972): a row's expected rank, higher for an earlier event."""
        times = np.unique(y[:, 0], return_inverse=True)[1]
        at_risk = np.cumsum(np.bincount(times)[::-1])[::-1]
        after = np.cumprod(1 - np.bincount(times, y[:, 1]) / at_risk)
        before = np.append(1, after[:-1])
        return PlainRows(Continuous(self.names), after[times] + y[:, 1] * before[times] - 1)

    def __str__(self) -> str:
        if self.marks_censored:
            return f"survival (event: where {self.event!r} is 0)"
        return f"survival (event: {self.event!r})"


class Classes(Target):
    """Labels, held as codes."""

    has_codes = True

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        codes, found = pd.factorize(answers.to_numpy().ravel(), size_hint=MAX_CLASSES)
        place = {label: code for code, label in enumerate(self.classes)}
        recoded = np.array([*(place[label] for label in found.tolist()), UNKNOWN], np.int16)
        return flat(recoded[codes].reshape(answers.shape))

    def decode(self, y: np.ndarray) -> pd.DataFrame:
        frame, known = pd.DataFrame(self.labels(y), columns=self.columns), self.known(y)
        if known.all():
            return frame
        return frame.where(known.reshape(frame.shape))

    def strata(self, y: np.ndarray) -> np.ndarray | None:
        if y.ndim > 1:
            return None
        if y.min() == UNKNOWN:
            return y + 1
        return y


class Binary(Classes):
    @property
    def is_binary(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"binary{self._several}"


@dataclass(frozen=True)
class LabelSets(Binary):
    """One `column` that lists each row's labels. Each label is one of `names`: a yes or a no."""

    column: str = "labels"
    separator: str = " "

    @classmethod
    def of(cls, cells: pd.Series, separator: str) -> Self:
        """The labels are sorted, numbers as numbers."""
        labels = sorted(_listed(cells, separator).unique())
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        if numbers.notna().all():
            labels = [labels[place] for place in np.argsort(numbers.to_numpy(), kind="stable")]
        return cls(tuple(labels), (0, 1), str(cells.name), separator)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        """An empty cell is a row with no label."""
        listed = _listed(answers.iloc[:, 0], self.separator)
        y = np.zeros((len(answers), len(self.names)), np.int8)
        y[listed.index, pd.Index(self.names).get_indexer(listed)] = 1
        return flat(y)

    def decode(self, y: np.ndarray) -> pd.DataFrame:
        names = np.array(self.names, dtype=object)
        return pd.DataFrame({self.column: [self.separator.join(names[row]) for row in y.reshape(len(y), -1) == 1]})

    def single(self, index: int) -> Binary:
        return Binary(self.names[index : index + 1], self.classes)

    def __str__(self) -> str:
        return f"label sets, {pluralize(len(self.names), 'label')}"


def _listed(cells: pd.Series, separator: str) -> pd.Series:
    """Each label, under its row's position."""
    text = cells.reset_index(drop=True).dropna().astype(str)
    labels = text.str.split(separator, regex=False).explode().str.strip()
    return labels[labels != ""]


class Multiclass(Classes):
    def __str__(self) -> str:
        return f"multiclass, {len(self.classes)} classes"


class Ordinal(Classes):
    is_ordered = True

    def __str__(self) -> str:
        return f"ordinal, {len(self.classes)} classes"


class OneHot(Multiclass):
    """One class, spread over a 0/1 column for each of `classes`."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.classes

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        flags = answers.to_numpy(float, na_value=0)
        return np.where(flags.any(axis=1), flags.argmax(axis=1), UNKNOWN).astype(np.int16)

    def decode(self, y: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame((y[:, None] == np.arange(len(self.classes))).astype(int), columns=self.columns)
        if y.min() != UNKNOWN:
            return frame
        return frame.where(pd.Series(y != UNKNOWN), axis=0)

    def plain(self, y: np.ndarray) -> PlainRows:
        return PlainRows(Multiclass(self.names, self.classes), y)

    def __str__(self) -> str:
        return f"one-hot, {len(self.classes)} classes"


class SoftClasses(Target):
    """Votes or shares in a column for each of `classes`. `y` is `(n, classes)`, and each row adds up to 1."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.classes

    @property
    def y_columns(self) -> tuple[str, ...]:
        return self.classes

    def encode(self, answers: pd.DataFrame) -> np.ndarray:
        votes = answers.to_numpy(float, na_value=0)
        totals = votes.sum(axis=1, keepdims=True)
        return votes / np.where(totals > 0, totals, np.nan)

    def known(self, y: np.ndarray) -> np.ndarray:
        return ~np.isnan(y[:, 0])

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y.argmax(axis=1)

    def plain(self, y: np.ndarray) -> PlainRows:
        rows, codes = np.nonzero(y)
        return PlainRows(Multiclass(self.names, self.classes), codes.astype(np.int16), rows, y[rows, codes])

    def __str__(self) -> str:
        return f"shares of {len(self.classes)} classes"


class SoftBinary(Target):
    """Numbers from 0 to 1, such as the share of raters who said yes. Its `classes` are 0 and 1."""

    @property
    def is_binary(self) -> bool:
        return True

    def plain(self, y: np.ndarray) -> PlainRows:
        shares = np.column_stack([1 - y, y])
        rows, codes = np.nonzero(shares)
        return PlainRows(Binary(self.names, self.classes), codes.astype(np.int16), rows, shares[rows, codes])

    def __str__(self) -> str:
        return f"fractional labels{self._several}"
