"""The target as a few columns to average, however many classes it has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.steps import Labels

MAX_CLASSES = 8


@dataclass(frozen=True)
class Targets:
    names: tuple[str, ...]
    values: np.ndarray

    @classmethod
    def of(cls, labels: Labels) -> Targets:
        if labels.classes > 2:
            commonest = np.sort(np.argsort(-np.bincount(labels.y), kind="stable")[:MAX_CLASSES])
            return cls(tuple(f"share of class {code}" for code in commonest), labels.y[:, None] == commonest)
        values = labels.y.astype(float)
        if labels.is_absolute:
            # The best guess is then a median, which the tails hardly move.
            low, high = np.quantile(values, [0.02, 0.98])
            if low < high:
                values = values.clip(low, high)
        return cls(("mean target",), values[:, None])
