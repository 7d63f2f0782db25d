"""Decision rules: how blended values or probabilities become what the metric scores."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.tasks.targets import flat


class DecisionRule(Protocol):
    def apply(self, output: np.ndarray) -> np.ndarray:
        """From `(n, columns)` output, or `(n,)` if that is one column."""


@dataclass(frozen=True)
class Clip:
    low: float | None = None
    high: float | None = None

    def apply(self, output: np.ndarray) -> np.ndarray:
        return output if self.low is None and self.high is None else np.clip(output, self.low, self.high)

    def __str__(self) -> str:
        ends = (("at least", self.low), ("at most", self.high))
        limits = " and ".join(f"{word} {end:g}" for word, end in ends if end is not None)
        return limits and f"clipped to {limits}"


@dataclass(frozen=True)
class Thresholds:
    """The class is the number of cuts below the value, the probability or the expected class."""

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

    scale: list[float] | None = None
    offset: list[float] | None = None

    def apply(self, output: np.ndarray) -> np.ndarray:
        return (output if self.scale is None else output * self.scale + self.offset).argmax(axis=1)

    def __str__(self) -> str:
        return "the likeliest class" if self.scale is None else "the class that adds most to the metric"


@dataclass(frozen=True)
class TopK:
    count: int

    def apply(self, output: np.ndarray) -> np.ndarray:
        left = np.column_stack([1 - output, output]) if output.ndim == 1 else np.array(output, order="C")
        guesses = np.empty((len(left), min(self.count, left.shape[1])), np.intp)
        for guess in guesses.T:
            guess[:] = left.argmax(axis=1)
            left[np.arange(len(left)), guess] = -np.inf
        return guesses

    def __str__(self) -> str:
        return f"the {self.count} likeliest classes"


@dataclass(frozen=True)
class PerTarget:
    """A rule for each target, on that target's `columns`."""

    rules: list[DecisionRule]
    columns: list[slice]

    def apply(self, output: np.ndarray) -> np.ndarray:
        parts = [rule.apply(flat(output[:, own])) for rule, own in zip(self.rules, self.columns, strict=True)]
        y_pred = np.empty(output.shape, np.result_type(*{part.dtype for part in parts}), "F")
        for own, part in zip(self.columns, parts, strict=True):
            y_pred[:, own] = part.reshape(len(output), -1)
        return y_pred

    def __str__(self) -> str:
        kinds = set(map(str, self.rules))
        return kinds.pop() if len(kinds) == 1 else "a rule for each target"


def target_rules(rule: DecisionRule) -> list[DecisionRule]:
    return rule.rules if isinstance(rule, PerTarget) else [rule]


def expected_class(output: np.ndarray) -> np.ndarray:
    if output.ndim == 1:
        return output
    return sum((code * column for code, column in enumerate(output.T)), np.zeros(len(output)))


def rule_to_json(rule: DecisionRule) -> dict[str, Any]:
    match rule:
        case Clip(low, high):
            return {"type": "clip", "low": low, "high": high}
        case Thresholds(cuts):
            return {"type": "cuts", "cuts": cuts}
        case Argmax(scale, offset):
            return {"type": "best_class", "scale": scale, "offset": offset}
        case TopK(count):
            return {"type": "top", "count": count}
    raise TypeError(f"{type(rule).__name__} has no stored form.")


def rule_format(rule: DecisionRule) -> int:
    """The oldest file format whose readers apply this rule."""
    return 1 if all(isinstance(one, Clip | Thresholds | Argmax | TopK) for one in target_rules(rule)) else 2


def rule_from_json(fields: dict[str, Any]) -> DecisionRule:
    match fields["type"]:
        case "clip":
            return Clip(fields["low"], fields["high"])
        case "cuts":
            return Thresholds(fields["cuts"])
        case "best_class":
            return Argmax(fields["scale"], fields["offset"])
        case "top":
            return TopK(fields["count"])
    raise BlendError(
        f"This blend uses the rule {fields['type']!r}, which this version does not know. Upgrade kaggle_blend."
    )
