"""How often a value, or a pair of values, occurs in train and test together."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.features.auto.keys import Key, Levels, shared_count_name
from kaggle_blend.features.auto.made import Columns, Feature
from kaggle_blend.features.auto.terms import Category, Number, Term, category_columns, number_columns
from kaggle_blend.lazy import pd

SAMPLE_ROWS = 100_000
MAX_TERMS = 10
MAX_PAIRS = 36
MIN_LEVELS = 30
MIN_SPIKINESS = 2.0


@dataclass(frozen=True)
class Counts:
    levels: Levels
    counts: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {shared_count_name(self.levels.key): self.counts[self.levels.codes(frame)]}

    def describe(self) -> str:
        return f"how often each value of {self.levels.key.name} occurs in train and test"


def counts(frame: pd.DataFrame) -> list[Feature]:
    sample = frame
    if len(frame) > SAMPLE_ROWS:
        sample = frame.sample(SAMPLE_ROWS, random_state=0)
    spikiness = {name: _spikiness(Number(name).values(sample)) for name in number_columns(frame)}
    spiky = sorted((name for name in spikiness if spikiness[name] > MIN_SPIKINESS), key=lambda name: -spikiness[name])
    terms: list[Term] = [
        Category(name) for name in category_columns(frame) if MIN_LEVELS < sample[name].nunique() < len(sample) / 2
    ]
    terms = [*terms, *map(Number, spiky)][:MAX_TERMS]
    terms.sort(key=lambda term: frame.columns.get_loc(term.column))
    # The encoder counts single categories.
    keys = [Key((term,)) for term in terms if isinstance(term, Number)]
    keys += [Key(pair) for pair in combinations(terms, 2) if _go_together(*pair, sample)][:MAX_PAIRS]
    features: list[Feature] = []
    for key in keys:
        levels, codes = Levels.fit(key, frame)
        # Each fitted row counts itself, so a new value counts once too.
        features.append(Counts(levels, np.append(np.bincount(codes), 1).astype(np.float32)))
    return features


def _spikiness(values: np.ndarray) -> float:
    """About 1 for a measurement, whose neighbouring values are about equally common. Far more for ids and prices."""
    sizes = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(sizes) <= MIN_LEVELS:
        return 0.0
    return float(np.minimum(np.diff(sizes) ** 2 / (sizes[1:] + sizes[:-1]), 100).mean())


def _go_together(first: Term, second: Term, sample: pd.DataFrame) -> bool:
    """The count of an independent pair, or of one where a column fixes the other, follows from the single counts."""
    left, right = pd.factorize(first.tokens(sample))[0], pd.factorize(second.tokens(sample))[0]
    pairs = len(pd.unique(left * len(sample) + right))
    by_chance = len(pd.unique(left * len(sample) + np.random.default_rng(0).permutation(right)))
    return 1.02 * (max(left.max(), right.max()) + 1) < pairs < 0.85 * by_chance
