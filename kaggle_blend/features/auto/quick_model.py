"""A small booster. What it still gets wrong is where a new feature can help."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, logit

from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.steps import Labels

if TYPE_CHECKING:
    import lightgbm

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
        y, weight = as_outputs(targets.values.astype(float)), labels.unit_weight
        mean = np.average(y, axis=0, weights=weight)
        if labels.classes:
            return cls(y, weight, np.tile(logit(mean.clip(1e-6, 1 - 1e-6)), (len(y), 1)), True, False)
        return cls((y - mean) / (y.std() or 1.0), weight, np.zeros(y.shape), False, labels.is_absolute)

    def boost(self, x: np.ndarray, rounds: int, seed: int) -> np.ndarray:
        """Carry on from the present scores, and return each column's gain."""
        gains = np.zeros(x.shape[1])
        for output in range(self.y.shape[1]):
            booster = self._fit(x, np.arange(len(x)), output, rounds, seed)
            self.scores[:, output] += booster.predict(x, raw_score=True, num_threads=1)
            gains += booster.feature_importance("gain")
        return gains

    def held_out_losses(self, x: np.ndarray, held: np.ndarray, seed: int) -> np.ndarray:
        scores, y = self.scores[held], self.y[held]
        for output in range(y.shape[1]):
            booster = self._fit(x, np.flatnonzero(~held), output, ROUNDS // 2, seed)
            scores[:, output] += booster.predict(x[held], raw_score=True, num_threads=1)
        if self.is_binary:
            return self.weight[held] * (np.logaddexp(0, scores) - y * scores).sum(axis=1)
        return self.weight[held] * (np.abs(y - scores) ** (1 if self.is_absolute else 2)).sum(axis=1)

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residuals, with a row for each output, and the curvature of the loss, with a mean of 1."""
        if self.is_binary:
            chance = expit(self.scores)
            residuals = self.y - chance
            curvature = self.weight * ((chance * (1 - chance)).mean(axis=1) + 1e-9)
        else:
            residuals, curvature = self.y - self.scores, self.weight
            if self.is_absolute:
                limit = self._typical_error()
                residuals = residuals.clip(-limit, limit)
        residuals = self.weight * residuals.T
        residuals -= curvature * residuals.sum(axis=1, keepdims=True) / curvature.sum()
        return residuals, curvature / curvature.mean()

    def _typical_error(self) -> float:
        return max(float(np.median(np.abs(self.y - self.scores))), 1e-3)

    def _fit(self, x: np.ndarray, rows: np.ndarray, output: int, rounds: int, seed: int) -> lightgbm.Booster:
        import lightgbm

        settings = {
            "objective": "binary" if self.is_binary else "l2",
            "learning_rate": 0.2,
            "num_leaves": int(np.clip(len(rows) // 600, 3, 24)),
            "min_data_in_leaf": 20,
            "lambda_l2": 5.0,
            "feature_fraction": 0.6,
            "max_bin": 63,
            "bin_construct_sample_cnt": 5_000,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "seed": seed,
            "verbosity": -1,
        }
        if self.is_absolute and self.scores.any():
            # Squared errors first bring it near, which steps of a bounded size would do slowly.
            settings |= {"objective": "huber", "alpha": self._typical_error(), "learning_rate": 0.4}
        y, start = self.y[rows, output], self.scores[rows, output]
        data = lightgbm.Dataset(x[rows], y, weight=self.weight[rows], init_score=start, params=settings)
        return lightgbm.train(settings, data, rounds, keep_training_booster=True)


def as_outputs(by_class: np.ndarray) -> np.ndarray:
    """Many classes become three ways to split them in two, which between them tell any two of eight apart."""
    if by_class.shape[1] <= MAX_OUTPUTS:
        return by_class
    sides = (np.arange(by_class.shape[1])[:, None] >> np.arange(MAX_OUTPUTS)) & 1
    return by_class @ sides[:, sides.any(axis=0)]
