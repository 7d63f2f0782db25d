"""The kinds of prediction: a model's columns, their valid values, and the scale on which they are blended.

Arrays here are `(rows, columns)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.tasks.links import Link
from kaggle_blend.tasks.targets import Target

# Room for float16 and for files rounded to two decimals.
ROUNDING = 1e-6
ROW_SUM_ROUNDING = 0.02
# Where only the order counts, a regressor's overshoot on a yes/no target does no harm.
RANKING_OVERSHOOT = 1.0


class Output(NamedTuple):
    """Columns that one combiner blends: their place, their own type, and the index of their target.

    `quantile` is the level that they estimate. `spread_of` is the column whose error they describe.
    """

    columns: slice
    prediction: "PredictionType"
    target: int = 0
    quantile: float | None = None
    spread_of: slice | None = None


@dataclass(frozen=True)
class PredictionType:
    """What a model predicts for `target`. Unless a subclass says otherwise, that is a number for each name."""

    target: Target

    link: ClassVar[Link] = "identity"
    # Whether a column is a class, and not a target.
    has_class_columns: ClassVar[bool] = False
    # Whether a prediction is in the target's units, so that the two can be subtracted.
    has_target_units: ClassVar[bool] = True
    in_log_space: ClassVar[bool] = False
    # Whether the blend's output is a place among the classes: 0, 1, 2...
    on_class_scale: ClassVar[bool] = False
    # Whether the points are followed by a standard deviation for each.
    has_spread_columns: ClassVar[bool] = False
    description: ClassVar[str] = "a value"

    @property
    def holds_probabilities(self) -> bool:
        return self.link != "identity"

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.target.names

    @property
    def width(self) -> int:
        return len(self.column_names)

    @property
    def widths(self) -> tuple[int, ...]:
        """The numbers of columns that a model may have."""
        return (self.width,)

    @property
    def layout(self) -> str:
        """The columns in words, to follow "Give a row a case and"."""
        return f"a column for each target ({format_list(self.column_names)})"

    def for_width(self, narrowest: int) -> "PredictionType":
        """The type in which models are blended, if the narrowest has that many columns."""
        return self

    def columns_of(self, target: int) -> slice:
        """Where one target sits among a model's columns."""
        if len(self.target.names) > 1:
            return slice(target, target + 1)
        return slice(None)

    def single(self, target: int) -> "PredictionType":
        """The type of `columns_of(target)`."""
        return replace(self, target=self.target.single(target))

    @cached_property
    def outputs(self) -> list[Output]:
        return [Output(self.columns_of(index), self.single(index), index) for index in range(len(self.target.names))]

    def encode(self, values: np.ndarray) -> np.ndarray:
        """From a model's predictions to the scale on which they are blended."""
        return values

    def decode(self, blended: np.ndarray) -> np.ndarray:
        """From that scale to what decision rules take."""
        return blended

    def to_model(self, decoded: np.ndarray) -> np.ndarray:
        """From what decision rules take to what a base model would give."""
        return decoded

    def average(self, tests: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """The mean of the folds' test predictions, on the scale where the metric measures errors."""
        return np.mean(tests, axis=0, dtype=float)

    def point(self, values: np.ndarray) -> np.ndarray:
        """The columns of a model that should rise with `expected`, one for one."""
        return values

    def spread(self, values: np.ndarray) -> np.ndarray | None:
        """How far each `point` is said to be off, if the model says so."""
        return None

    @property
    def is_order_only(self) -> bool:
        """Whether any rising function of a prediction is as good."""
        return False

    def expected(self, y: np.ndarray) -> np.ndarray:
        """What a perfect model's `point` would be, with NaN where the target is unknown."""
        return np.where(self.target.known(y), y, np.nan).reshape(len(y), -1)

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        """Refuse finite values that cannot be of this type. `span` is the lowest and the highest."""

    def with_gaps_filled(self, values: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
        """The gaps hold their column's mean, which must not disturb the other cells of their row."""
        return values


class Values(PredictionType):
    pass


class LogValues(PredictionType):
    """Values whose errors are measured between logarithms, as by RMSLE."""

    in_log_space = True

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(values, 0))

    def decode(self, blended: np.ndarray) -> np.ndarray:
        return np.expm1(blended)

    def average(self, tests: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return np.expm1(np.log1p(np.maximum(tests, 0), dtype=float).mean(axis=0))


@dataclass(frozen=True)
class Scores(PredictionType):
    """Numbers of any sign and scale. If `order_only`, any rising function of them is as good."""

    order_only: bool = True

    has_target_units = False
    description = "a score of any sign and scale"

    @property
    def is_order_only(self) -> bool:
        return self.order_only

    def expected(self, y: np.ndarray) -> np.ndarray:
        if len(self.target.names) > 1:
            return super().expected(y)
        known, expected = self.target.known(y), np.full((len(y), 1), np.nan)
        expected[known, 0] = self.target.plain(y[known]).y
        return expected


class Probabilities(PredictionType):
    """Of the positive class, for each target."""

    link = "logit"
    description = "a probability"

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        _check_range(who, span, RANKING_OVERSHOOT if order_only else ROUNDING)


def _check_range(who: str, span: tuple[float, float], slack: float) -> None:
    if span[0] < -slack or span[1] > 1 + slack:
        raise InputError(
            "not-probabilities",
            f"{who} should hold probabilities, but runs from {span[0]:.4g} to {span[1]:.4g}. Apply a sigmoid "
            "or softmax to logits, divide a sum over folds by their number, or rescale scores to 0-1.",
        )


class ClassProbabilities(PredictionType):
    link = "log"
    has_class_columns = True
    description = "a probability for each class"

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.target.classes))

    @property
    def layout(self) -> str:
        return f"a column for each class ({format_list(self.column_names)})"

    def expected(self, y: np.ndarray) -> np.ndarray:
        if not self.target.has_codes:
            return y
        return np.where(self.target.known(y)[:, None], y[:, None] == np.arange(self.width), np.nan)

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        _check_range(who, span, ROUNDING)
        totals = values @ np.ones(values.shape[1], values.dtype)
        worst = max(totals.min(initial=1), totals.max(initial=1), key=lambda total: abs(total - 1))
        if abs(worst - 1) > ROW_SUM_ROUNDING:
            raise InputError(
                "not-probabilities",
                f"{who} has class probabilities that add up to {worst:.4g}, not 1. Divide each row by its sum.",
            )


class OrdinalProbabilities(ClassProbabilities):
    """A model of ordered classes may instead give one value."""

    description = "a value, or a probability for each class"

    @property
    def widths(self) -> tuple[int, ...]:
        return self.width, 1

    def for_width(self, narrowest: int) -> PredictionType:
        if narrowest == 1:
            return OrdinalValues(self.target)
        return self

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        if values.shape[1] > 1:
            super().validate(who, values, span)


class OrdinalValues(PredictionType):
    """Ordered classes, blended as one value. Class probabilities come in as their expected class."""

    on_class_scale = True

    @property
    def widths(self) -> tuple[int, ...]:
        return 1, len(self.target.classes)

    def encode(self, values: np.ndarray) -> np.ndarray:
        codes = np.arange(len(self.target.classes), dtype=float)
        if values.shape[1] > 1:
            return values @ codes[:, None]
        return _extrapolated(values, np.array(self.target.classes, float), codes)

    def to_model(self, decoded: np.ndarray) -> np.ndarray:
        labels = np.array(self.target.classes, float)
        return _extrapolated(decoded, np.arange(len(labels), dtype=float), labels)

    def expected(self, y: np.ndarray) -> np.ndarray:
        return self.to_model(super().expected(y))

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        OrdinalProbabilities(self.target).validate(who, values, span)


def _extrapolated(values: np.ndarray, known: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    slope = (mapped[-1] - mapped[0]) / (known[-1] - known[0])
    return np.interp(values, known, mapped) + slope * (values - values.clip(known[0], known[-1]))
