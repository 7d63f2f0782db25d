"""A number's digits. Round amounts and prices that end in 99 come from other sources than their neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.made import Columns, Made
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Number
from kaggle_blend.lazy import pd

MAX_NUMBERS = 20
MAX_DIGITS = 4


@dataclass(frozen=True)
class Digit:
    column: str
    power: int

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        scaled = np.abs(Number(self.column).values(frame)) / 10.0**self.power
        # 0.29 is stored as 0.28999...
        whole = np.floor(scaled * (1 + 4 * float(np.finfo(frame[self.column].dtype).eps)))
        return (whole - 10 * np.floor(whole / 10)).astype(np.float32)

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {f"{10.0**self.power:g}s digit of {self.column}": self.values(frame)}

    def describe(self) -> str:
        return f"the digit of {self.column} that counts {10.0**self.power:g}s"


def digits(screen: Screen) -> list[Made]:
    candidates = []
    for name in [name for name in screen.numbers if screen.levels(Number(name)) > 100][:MAX_NUMBERS]:
        values = Number(name).values(screen.sample)[:: 1 + len(screen.sample) // 2_000]
        values = values[np.isfinite(values)]
        spread = 0
        if len(values):
            spread = np.ptp(np.quantile(values, [0.1, 0.9]))
        if spread > 0:
            # Higher digits only repeat the number's size.
            highest = int(np.floor(np.log10(spread / 30)))
            for power in range(highest, highest - 4, -1):
                candidates.append(Digit(name, power))
                scaled = values / 10.0**power
                if np.allclose(scaled, scaled.round(), rtol=4 * np.finfo(screen.sample[name].dtype).eps):
                    break
    return [Made(digit, digit.columns(screen.frame)) for digit in screen.best_formulas(candidates, MAX_DIGITS)]
