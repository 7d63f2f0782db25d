"""Sums, differences, products and ratios of two numbers, which a tree can only follow as a staircase."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.features.auto.made import Columns, Made, finite_float32
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Number, number_columns
from kaggle_blend.lazy import pd

STRONG_COLUMNS = 9
CLOSE_PAIRS = 20
MAX_NUMBERS = 500
MAX_FORMULAS = 8
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_WORDS = {"+": "sum", "-": "difference", "*": "product", "/": "ratio"}


@dataclass(frozen=True)
class Arithmetic:
    left: str
    sign: str
    right: str

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = _OPERATIONS[self.sign](Number(self.left).values(frame), Number(self.right).values(frame))
        return finite_float32(result)

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {f"{self.left} {self.sign} {self.right}": self.values(frame)}

    def describe(self) -> str:
        return f"the {_WORDS[self.sign]} of {self.left} and {self.right}"


def arithmetic(screen: Screen) -> list[Made]:
    strong = [name for name in screen.numbers if screen.levels(Number(name)) > 2][:STRONG_COLUMNS]
    others = [name for name in number_columns(screen.sample) if name not in screen.counts]
    names = list(dict.fromkeys(screen.numbers + others))[:MAX_NUMBERS]
    some = screen.sample[names].iloc[:: 1 + len(screen.sample) // 2_000].astype(float)
    spread, zeros = some.std(), (some == 0).mean()
    formulas = []
    for left, right in dict.fromkeys([*combinations(strong, 2), *_close_pairs(some)]):
        formulas.append(Arithmetic(left, "*", right))
        if zeros[left] < zeros[right]:
            formulas.append(Arithmetic(right, "/", left))
        else:
            formulas.append(Arithmetic(left, "/", right))
        # Between unlike scales, a sum is only a copy of the larger.
        if spread[left] < 5 * spread[right] and spread[right] < 5 * spread[left]:
            formulas += [Arithmetic(left, "+", right), Arithmetic(left, "-", right)]
    return [Made(formula, formula.columns(screen.frame)) for formula in screen.best_formulas(formulas, MAX_FORMULAS)]


def _close_pairs(numbers: pd.DataFrame) -> list[tuple[str, str]]:
    """Columns that move together. Neither need be strong for the little that parts them to matter."""
    numbers = numbers.loc[:, numbers.nunique() > 2]
    standard = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy(float)
    likeness = np.triu(np.abs(standard.T @ standard), 1) / len(numbers)
    closest = np.argsort(-likeness, axis=None, kind="stable")[:CLOSE_PAIRS]
    places = zip(*np.unravel_index(closest, likeness.shape), strict=True)
    return [(numbers.columns[left], numbers.columns[right]) for left, right in places if likeness[left, right] > 0.7]
