"""Predictions that describe a distribution: quantiles, or a value and its spread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.tasks.prediction_types import Output, PredictionType, Values


def _column(index: int) -> slice:
    return slice(index, index + 1)


@dataclass(frozen=True)
class Quantiles(PredictionType):
    """A column for each of the rising `levels`. Several targets come one after the other."""

    levels: tuple[float, ...] = (0.5,)

    description = "quantiles"

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(f"{name}_{level:g}" for name in self.target.names for level in self.levels)

    @property
    def layout(self) -> str:
        return f"a column for each quantile ({format_list(self.column_names)})"

    def columns_of(self, target: int) -> slice:
        return slice(target * len(self.levels), (target + 1) * len(self.levels))

    @cached_property
    def outputs(self) -> list[Output]:
        return [
            Output(_column(target * len(self.levels) + place), Values(self.target.single(target)), target, level)
            for target in range(len(self.target.names))
            for place, level in enumerate(self.levels)
        ]

    def point(self, values: np.ndarray) -> np.ndarray:
        return values[:, int(np.abs(np.array(self.levels) - 0.5).argmin()) :: len(self.levels)]

    def spread(self, values: np.ndarray) -> np.ndarray | None:
        count = len(self.levels)
        if count > 1:
            return np.abs(values[:, count - 1 :: count] - values[:, ::count])
        return None

    def with_gaps_filled(self, values: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
        """Each lies as far from its row's other quantiles as it does on average."""
        shape = (len(values), -1, len(self.levels))
        given, means = ~is_gap.reshape(shape), values.mean(axis=0).reshape(shape[1:])
        values = values.reshape(shape)
        shifts = (values - means).sum(axis=2, keepdims=True) / given.sum(axis=2, keepdims=True).clip(1)
        low = np.maximum.accumulate(np.where(given, values, -np.inf), axis=2)
        high = np.minimum.accumulate(np.where(given, values, np.inf)[..., ::-1], axis=2)[..., ::-1]
        return np.where(given, values, (means + shifts).clip(low, high)).reshape(len(values), -1)

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        """Quantiles that were fitted apart cross now and then, which the blend's rule mends."""
        falls = np.diff(values.reshape(len(values), len(self.target.names), len(self.levels))) < 0
        if falls.size and falls.mean(axis=0).max() > 0.75:
            raise InputError(
                "crossed-quantiles",
                f"{who} has a quantile that is below the one before it in {falls.mean(axis=0).max():.0%} of its "
                f"rows. Put the columns in the order {format_list(self.column_names)}.",
            )


class Spreads(PredictionType):
    """The spread alone, which is blended in logarithms so that it stays above zero."""

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, np.finfo(np.float32).tiny))

    def decode(self, blended: np.ndarray) -> np.ndarray:
        return np.exp(blended)


class ValueAndSpread(PredictionType):
    """Every target's value, and then every target's standard deviation."""

    has_spread_columns = True
    description = "a value and its standard deviation"

    @property
    def column_names(self) -> tuple[str, ...]:
        return *self.target.names, *(f"{name}_spread" for name in self.target.names)

    @property
    def layout(self) -> str:
        return f"columns for the value and then its standard deviation ({format_list(self.column_names)})"

    def columns_of(self, target: int) -> slice:
        return slice(target, None, len(self.target.names))

    @cached_property
    def outputs(self) -> list[Output]:
        singles = [self.target.single(index) for index in range(len(self.target.names))]
        return [Output(_column(index), Values(single), index) for index, single in enumerate(singles)] + [
            Output(_column(len(singles) + index), Spreads(single), index, spread_of=_column(index))
            for index, single in enumerate(singles)
        ]

    def encode(self, values: np.ndarray) -> np.ndarray:
        point, spread = np.hsplit(values, 2)
        return np.hstack([point, Spreads(self.target).encode(spread)])

    def decode(self, blended: np.ndarray) -> np.ndarray:
        point, spread = np.hsplit(blended, 2)
        return np.hstack([point, Spreads(self.target).decode(spread)])

    def point(self, values: np.ndarray) -> np.ndarray:
        return values[:, : len(self.target.names)]

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values[:, len(self.target.names) :]

    def validate(self, who: str, values: np.ndarray, span: tuple[float, float], order_only: bool = False) -> None:
        if (lowest := values[:, len(self.target.names) :].min(initial=1)) <= 0:
            raise InputError(
                "not-a-spread",
                f"{who} has a standard deviation of {lowest:.4g}, and each must be above 0. Give {self.layout}.",
            )
