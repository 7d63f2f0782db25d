"""A key is one term or several, read as a category. It reaches a model as the target's mean and a count."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.made import Columns, Made
from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.auto.terms import Term
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import TargetMeans, fit_means
from kaggle_blend.lazy import pd

SMOOTHING = 10.0
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Key:
    terms: tuple[Term, ...]

    @property
    def name(self) -> str:
        return "+".join(term.name for term in self.terms)

    def tokens(self, frame: pd.DataFrame) -> np.ndarray:
        mixed = np.zeros(len(frame), np.uint64)
        for term in self.terms:
            mixed ^= term.tokens(frame)
            for _ in range(2):
                mixed ^= mixed >> np.uint64(32)
                mixed *= _ODD
        return mixed


@dataclass(frozen=True)
class Levels:
    """The sorted tokens that a key had on the fitted rows."""

    key: Key
    tokens: np.ndarray

    @classmethod
    def fit(cls, key: Key, frame: pd.DataFrame) -> tuple[Levels, np.ndarray]:
        codes, tokens = pd.factorize(key.tokens(frame), sort=True)
        return cls(key, tokens), codes

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """-1 for a level that was never seen."""
        rows, tokens = pd.factorize(self.key.tokens(frame), sort=True)
        places = np.searchsorted(self.tokens, tokens).clip(max=len(self.tokens) - 1)
        return np.where(self.tokens[places] == tokens, places, -1)[rows]


@dataclass(frozen=True)
class KeyMeans:
    levels: Levels
    targets: tuple[str, ...]
    means: TargetMeans
    counts: np.ndarray | None

    def columns(self, frame: pd.DataFrame) -> Columns:
        codes = self.levels.codes(frame)
        if self.counts is None:
            return self.named(self.means.encode(codes), None)
        return self.named(self.means.encode(codes), self.counts[codes])

    def named(self, means: np.ndarray, counts: np.ndarray | None) -> Columns:
        key = self.levels.key.name
        columns: Columns = {f"{target} by {key}": means[:, place] for place, target in enumerate(self.targets)}
        if counts is not None:
            columns[f"count of {key}"] = counts
        return columns

    def describe(self) -> str:
        what = "the target's mean"
        if self.counts is not None:
            what += " and the count of rows"
        return f"{what} in each of the {len(self.levels.tokens):,} values of {self.levels.key.name}"


def encode_key(key: Key, frame: pd.DataFrame, labels: Labels, targets: Targets, with_counts: bool) -> Made:
    levels, codes = Levels.fit(key, frame)
    means, cross_fitted = fit_means(codes, len(levels.tokens), targets.values, labels, SMOOTHING)
    # Counts grow with time, so later rows would have ones that no training row had.
    if not with_counts or labels.in_time_order:
        feature = KeyMeans(levels, targets.names, means, None)
        return Made(feature, feature.named(cross_fitted, None))
    counts = np.append(np.bincount(codes), 0).astype(np.float32)
    feature = KeyMeans(levels, targets.names, means, counts)
    return Made(feature, feature.named(cross_fitted, counts[codes] - _rows_of_same_unit(codes, labels)))


def _rows_of_same_unit(codes: np.ndarray, labels: Labels) -> np.ndarray:
    """A new row's count leaves out the row and its group, so a training row's must too."""
    if not labels.has_groups:
        return np.ones(len(codes), np.float32)
    cells = pd.factorize(pd.factorize(labels.splitter.units)[0] * len(codes) + codes)[0]
    return np.bincount(cells).astype(np.float32)[cells]
