"""Decision rules: how blended values or probabilities become what the metric scores."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kaggle_blend.tasks.links import inverse_link
from kaggle_blend.tasks.targets import flat

TINY = float(np.finfo(np.float32).tiny)


class DecisionRule(Protocol):
    def apply(self, output: np.ndarray) -> np.ndarray:
        """From `(n, columns)` output, or `(n,)` if that is one column."""


@dataclass(frozen=True)
class Clip:
    """`reach` has the lowest and the highest value that is clipped. One further out shows that the bound is gone."""

    stored_name = "clip"

    low: float | None = None
    high: float | None = None
    reach: tuple[float, float] | None = None

    def apply(self, output: np.ndarray) -> np.ndarray:
        if self.low is None and self.high is None:
            return output
        clipped = np.clip(output, self.low, self.high)
        if self.reach is None:
            return clipped
        return np.where((output < self.reach[0]) | (output > self.reach[1]), output, clipped)

    def __str__(self) -> str:
        ends = (("at least", self.low), ("at most", self.high))
        limits = " and ".join(f"{word} {end:g}" for word, end in ends if end is not None)
        if limits and self.reach:
            limits += " unless far beyond"
        return limits and f"clipped to {limits}"


@dataclass(frozen=True)
class ZeroBelow:
    """Values no farther from zero than `size` become exactly zero."""

    stored_name = "zero_below"

    size: float

    def apply(self, output: np.ndarray) -> np.ndarray:
        return np.where(np.abs(output) <= self.size, 0.0, output)

    def __str__(self) -> str:
        return f"set to 0 up to {self.size:.4g}"


@dataclass(frozen=True)
class Thresholds:
    """The class is the number of cuts below the value, the probability or the expected class."""

    stored_name = "cuts"

    cuts: list[float]

    def apply(self, output: np.ndarray) -> np.ndarray:
        values = expected_class(output)
        if len(self.cuts) == 1:
            return (values > np.float64(self.cuts[0])).astype(np.intp)
        return np.searchsorted(self.cuts, values)

    def __str__(self) -> str:
        return ("threshold " if len(self.cuts) == 1 else "cuts at ") + ", ".join(f"{c:.4g}" for c in self.cuts)


@dataclass(frozen=True)
class Argmax:
    """The class with the largest `scale * probability + offset`."""

    stored_name = "best_class"

    scale: list[float] | None = None
    offset: list[float] | None = None

    def apply(self, output: np.ndarray) -> np.ndarray:
        return (output if self.scale is None else output * self.scale + self.offset).argmax(axis=1)

    def __str__(self) -> str:
        if self.scale is None:
            return "the likeliest class"
        return "the class that adds most to the metric"


@dataclass(frozen=True)
class TopK:
    """The places of each row's best classes or labels, best first."""

    stored_name = "top"

    count: int

    def apply(self, output: np.ndarray) -> np.ndarray:
        if output.ndim == 1:
            left = np.column_stack([1 - output, output])
        else:
            left = np.array(output, order="C")
        guesses = np.empty((len(left), min(self.count, left.shape[1])), np.intp)
        for guess in guesses.T:
            guess[:] = left.argmax(axis=1)
            left[np.arange(len(left)), guess] = -np.inf
        return guesses

    def __str__(self) -> str:
        return f"the {self.count} likeliest classes"


@dataclass(frozen=True)
class LabelThresholds:
    """A 0 or 1 for each label, by its own cut or by a shared one. `at_least_one` gives an empty row its best label."""

    stored_name = "label_cuts"

    cuts: list[float]
    at_least_one: bool = False

    def apply(self, output: np.ndarray) -> np.ndarray:
        chosen = output > np.array(self.cuts)
        if self.at_least_one:
            empty = np.flatnonzero(~chosen.any(axis=1))
            chosen[empty, output[empty].argmax(axis=1)] = True
        return chosen.view(np.int8)

    def __str__(self) -> str:
        if self.cuts[1:]:
            cuts = "a threshold for each label"
        else:
            cuts = f"threshold {self.cuts[0]:.4g} for every label"
        return cuts + (", with at least one label" if self.at_least_one else "")


@dataclass(frozen=True)
class ScaledClasses:
    """Each class's probability times its factor, as a share of the row's sum."""

    stored_name = "scaled_classes"

    factors: list[float]

    def apply(self, output: np.ndarray) -> np.ndarray:
        if output.ndim == 1:
            proba = output.astype(float).clip(0, 1)
            return proba * self.factors[1] / (proba * self.factors[1] + (1 - proba) * self.factors[0])
        scaled = np.maximum(output, TINY) * np.array(self.factors)
        return scaled / scaled.sum(axis=1, keepdims=True)

    def __str__(self) -> str:
        return "probabilities scaled to the classes' weights"


@dataclass(frozen=True)
class Sharpen:
    """The log odds' distance from those of `threshold`, times `slope`: nearly 0 or 1, but still in order."""

    stored_name = "sharpen"

    threshold: float
    slope: float

    def apply(self, output: np.ndarray) -> np.ndarray:
        return inverse_link(self.slope * (log_odds(output) - log_odds(np.array(self.threshold))), "logit")

    def __str__(self) -> str:
        return f"sharpened about {self.threshold:.4g}"


@dataclass(frozen=True)
class Affine:
    stored_name = "affine"

    scale: float = 1.0
    offset: float = 0.0

    def apply(self, output: np.ndarray) -> np.ndarray:
        return output * np.float64(self.scale) + self.offset

    def __str__(self) -> str:
        steps = [f"times {self.scale:.4g}"] * (self.scale != 1) + [f"shifted by {self.offset:.4g}"] * (self.offset != 0)
        return " and ".join(steps)


@dataclass(frozen=True)
class SortedQuantiles:
    """Sorting never raises the pinball loss (Chernozhukov, Fernández-Val and Galichon, 2010)."""

    stored_name = "sorted_quantiles"

    def apply(self, output: np.ndarray) -> np.ndarray:
        if output.ndim == 1:
            return output
        return np.sort(output, axis=1)

    def __str__(self) -> str:
        return "quantiles put in order"


@dataclass(frozen=True)
class ScaledSpread:
    """The value as it is, and `factor * spread ** power`."""

    stored_name = "scaled_spread"

    factor: float
    power: float

    def apply(self, output: np.ndarray) -> np.ndarray:
        spread = np.maximum(output[:, 1], TINY, dtype=float)
        return np.column_stack([output[:, 0], np.maximum(self.factor * spread**self.power, TINY)])

    def __str__(self) -> str:
        return f"spread recalibrated to {self.factor:.4g} * spread^{self.power:.3g}"


@dataclass(frozen=True)
class Chain:
    """One rule after the other."""

    stored_name = "chain"

    steps: list[DecisionRule]

    def apply(self, output: np.ndarray) -> np.ndarray:
        for step in self.steps:
            output = step.apply(output)
        return output

    def __str__(self) -> str:
        return ", then ".join(filter(None, map(str, self.steps)))


# Those that a recipe can hold.
RULE_TYPES = (
    *(Clip, ZeroBelow, Thresholds, Argmax, TopK, LabelThresholds),
    *(ScaledClasses, Sharpen, Affine, SortedQuantiles, ScaledSpread, Chain),
)


@dataclass(frozen=True)
class PerTarget:
    """A rule for each target, on that target's `columns`."""

    rules: list[DecisionRule]
    columns: list[slice]

    def apply(self, output: np.ndarray) -> np.ndarray:
        parts = [rule.apply(flat(output[:, place])) for rule, place in zip(self.rules, self.columns, strict=True)]
        y_pred = np.empty(output.shape, np.result_type(*{part.dtype for part in parts}), "F")
        for place, part in zip(self.columns, parts, strict=True):
            y_pred[:, place] = part.reshape(len(output), -1)
        return y_pred

    def __str__(self) -> str:
        kinds = set(map(str, self.rules))
        if len(kinds) == 1:
            return kinds.pop()
        return "a rule for each target"


def target_rules(rule: DecisionRule) -> list[DecisionRule]:
    if isinstance(rule, PerTarget):
        return rule.rules
    return [rule]


def expected_class(output: np.ndarray) -> np.ndarray:
    if output.ndim == 1:
        return output
    return sum((code * column for code, column in enumerate(output.T)), np.zeros(len(output)))


def log_odds(proba: np.ndarray) -> np.ndarray:
    proba = proba.astype(float).clip(1e-15, 1 - 1e-15)
    return np.log(proba / (1 - proba))
