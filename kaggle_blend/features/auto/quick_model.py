"""A small booster. What it still gets wrong is where a new feature can help."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.steps import Labels

MAX_OUTPUTS = 3
ROUNDS = 50


@dataclass
class QuickModel:
    """Its errors are those on its own rows. It has fitted some of their noise, which only makes a test stricter."""

    y: np.ndarray
    weight: np.ndarray
    scores: np.ndarray
    is_binary: bool
    is_absolute: bool

    @classmethod
    def start(cls, targets: Targets, labels: Labels) -> QuickModel:
        y, weight = targets.values.astype(float), labels.unit_weight
        mean = np.average(y, axis=0, weights=weight)
        if y.shape[1] > MAX_OUTPUTS:
            y = _halves(y)
            mean = np.average(y, axis=0, weights=weight)
        if labels.classes:
            return cls(y, weight, np.tile(logit(mean.clip(1e-6, 1 - 1e-6)), (len(y), 1)), True, False)
        return cls((y - mean) / (y.std() or 1.0), weight, np.zeros(y.shape), False, labels.is_absolute)

    def boost(self, x: np.ndarray, rounds: int, seed: int) -> np.ndarray:
        """Carry on from the present scores, and return each column's gain."""
        import lightgbm

        settings = {
            "objective": "binary" if self.is_binary else "l2",
            "learning_rate": 0.2,
            "num_leaves": int(np.clip(len(x) // 600, 3, 24)),
            "min_data_in_leaf": 20,
            "lambda_l2": 5.0,
            "feature_fraction": 0.6,
            "max_bin": 127,
            "bin_construct_sample_cnt": 5_000,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": seed,
            "verbosity": -1,
        }
        gains = np.zeros(x.shape[1])
        for place, y in enumerate(self.y.T):
            start = self.scores[:, place].copy()
            data = lightgbm.Dataset(x, y.copy(), weight=self.weight, init_score=start, params=settings)
            booster = lightgbm.train(settings, data, rounds)
            self.scores[:, place] += booster.predict(x, raw_score=True, num_threads=1)
            gains += booster.feature_importance("gain")
        return gains

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residuals, with a row for each output, and the curvature of the loss, with a mean of 1."""
        if self.is_binary:
            chance = expit(self.scores)
            residuals = self.y - chance
            curvature = self.weight * ((chance * (1 - chance)).mean(axis=1) + 1e-9)
        else:
            residuals, curvature = self.y - self.scores, self.weight
            if self.is_absolute:
                limit = np.quantile(np.abs(residuals), 0.5)
                residuals = residuals.clip(-limit, limit)
        residuals = self.weight * residuals.T
        residuals -= curvature * residuals.sum(axis=1, keepdims=True) / curvature.sum()
        return residuals, curvature / curvature.mean()


def _halves(indicators: np.ndarray) -> np.ndarray:
    """Three ways to split the classes in two, which between them tell any two of eight apart."""
    sides = (np.arange(indicators.shape[1])[:, None] >> np.arange(MAX_OUTPUTS)) & 1
    return (indicators @ sides)[:, sides.any(axis=0)]
