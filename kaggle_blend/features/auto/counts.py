"""How often a number's exact value occurs, where that is no smooth function of the value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.keys import Key, Levels
from kaggle_blend.features.auto.made import Columns, Feature
from kaggle_blend.features.auto.terms import Number, number_columns
from kaggle_blend.lazy import pd

MAX_COUNTS = 12
MIN_LEVELS = 50
MIN_SPIKINESS = 5.0


@dataclass(frozen=True)
class Counts:
    levels: Levels
    counts: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {f"count of {self.levels.key.name}": self.counts[self.levels.codes(frame)]}

    def describe(self) -> str:
        return f"how often each value of {self.levels.key.name} occurs"


def counts(frame: pd.DataFrame) -> list[Feature]:
    spikiness = {name: _spikiness(Number(name).values(frame)) for name in number_columns(frame)}
    features: list[Feature] = []
    for name in sorted(spikiness, key=lambda name: -spikiness[name])[:MAX_COUNTS]:
        if spikiness[name] > MIN_SPIKINESS:
            levels, codes = Levels.fit(Key((Number(name),)), frame)
            # Each fitted row counts itself, so a new value counts once too.
            features.append(Counts(levels, np.append(np.bincount(codes), 1).astype(np.float32)))
    return features


def _spikiness(values: np.ndarray) -> float:
    """About 1 for a measurement, whose neighbouring values are about equally common. Far more for ids and prices."""
    sizes = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(sizes) < MIN_LEVELS:
        return 0.0
    return float(np.minimum(np.diff(sizes) ** 2 / (sizes[1:] + sizes[:-1]), 100).mean())
