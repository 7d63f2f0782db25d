"""A key is one term or several, read as a category."""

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
_SHARED = " in train and test"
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

    def columns(self, frame: pd.DataFrame) -> Columns:
        return self.named(self.means.encode(self.levels.codes(frame)))

    def named(self, means: np.ndarray) -> Columns:
        return {f"{target} by {self.levels.key.name}": means[:, place] for place, target in enumerate(self.targets)}

    def describe(self) -> str:
        return f"the target's mean in each of the {len(self.levels.tokens):,} values of {self.levels.key.name}"


@dataclass(frozen=True)
class KeyAsCategory:
    levels: Levels

    def columns(self, frame: pd.DataFrame) -> Columns:
        labels = np.arange(len(self.levels.tokens)).astype(str)
        return {self.describe(): pd.Categorical.from_codes(self.levels.codes(frame), labels)}

    def describe(self) -> str:
        return f"{self.levels.key.name} as category"


def as_category(key: Key, frame: pd.DataFrame) -> Made:
    feature = KeyAsCategory(Levels.fit(key, frame)[0])
    return Made(feature, feature.columns(frame))


def shared_count_name(key: Key) -> str:
    return f"count of {key.name}{_SHARED}"


def is_shared_count(name: str) -> bool:
    return name.startswith("count of ") and name.endswith(_SHARED)


def encode_key(key: Key, frame: pd.DataFrame, labels: Labels, targets: Targets, smoothing: float) -> Made:
    levels, codes = Levels.fit(key, frame)
    means, cross_fitted = fit_means(codes, len(levels.tokens), targets.values, labels, smoothing)
    feature = KeyMeans(levels, targets.names, means)
    return Made(feature, feature.named(cross_fitted))
