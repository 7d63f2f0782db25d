"""A number's mean among the rows of one category, and how far a row lies from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.evidence import Evidence
from kaggle_blend.features.auto.keys import Key, Levels
from kaggle_blend.features.auto.made import Columns, Made, finite_float32
from kaggle_blend.features.auto.screen import FEW_LEVELS, Screen
from kaggle_blend.features.auto.terms import Category, Number, Term
from kaggle_blend.lazy import pd

MAX_KEYS = 6
MAX_NUMBERS = 6
MAX_STATISTICS = 6


@dataclass(frozen=True)
class Statistic:
    term: Term
    column: str
    is_distance: bool

    def from_means(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        if self.is_distance:
            return finite_float32(values - means)
        return finite_float32(means)


@dataclass(frozen=True)
class GroupMean:
    statistic: Statistic
    levels: Levels
    means: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        values, means = Number(self.statistic.column).values(frame), self.means[self.levels.codes(frame)]
        return {self.describe(): self.statistic.from_means(values, means)}

    def describe(self) -> str:
        if self.statistic.is_distance:
            return f"{self.statistic.column} - its mean by {self.levels.key.name}"
        return f"mean {self.statistic.column} by {self.levels.key.name}"


def group_statistics(screen: Screen) -> list[Made]:
    terms = [term for term in screen.terms if _is_group(term, screen)][:MAX_KEYS]
    candidates = [
        Statistic(term, name, is_distance)
        for term in terms
        for name in screen.numbers[:MAX_NUMBERS]
        for is_distance in (False, True)
        if name != term.column and screen.levels(Number(name)) > FEW_LEVELS
    ]

    def read(statistic: Statistic) -> np.ndarray:
        values, codes = Number(statistic.column).values(screen.sample), screen.codes(statistic.term)
        return statistic.from_means(values, _means(codes, values)[codes])

    made = []
    for statistic in screen.best(candidates, MAX_STATISTICS, read, Evidence.of_number, Evidence.remove_number):
        levels, codes = Levels.fit(Key((statistic.term,)), screen.frame)
        feature = GroupMean(statistic, levels, _means(codes, Number(statistic.column).values(screen.frame)))
        made.append(Made(feature, feature.columns(screen.frame)))
    return made


def _is_group(term: Term, screen: Screen) -> bool:
    """A training row is part of its level's mean and a new row is not, which matters little if levels are large."""
    if not 4 < screen.levels(term) < len(screen.sample) / 5 or not screen.recurs(term):
        return False
    return isinstance(term, Category) or term in screen.ids


def _means(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each level, and the overall mean at -1."""
    known = ~np.isnan(values)
    values = np.where(known, values, 0.0)
    overall = values.sum() / max(known.sum(), 1)
    return np.append((np.bincount(codes, values) + overall) / (np.bincount(codes, known) + 1), overall)
