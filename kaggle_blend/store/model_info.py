"""What a saved model's footer says about how good it is and how it was made."""

import platform
import sys
from typing import Any

import numpy as np

from kaggle_blend.store.artifacts import Artifacts

LIBRARIES = (
    "kaggle_blend",
    "numpy",
    "pandas",
    "sklearn",
    "lightgbm",
    "xgboost",
    "catboost",
    "torch",
    "tensorflow",
    "jax",
)


def versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules[name], "__version__", "?") for name in LIBRARIES if name in sys.modules}
    return {"python": platform.python_version(), **{name: str(version) for name, version in loaded.items()}}


def scores(artifacts: Artifacts, oof: np.ndarray, first_fold: int = 0) -> dict[str, Any]:
    """Unscored if the metric is the user's own and was not passed."""
    if not artifacts.can_score:
        return {"metric": artifacts.metric.name, "score": None, "fold_scores": None}
    metric, numbers = artifacts.metric, artifacts.folds.numbers
    rows = slice(None) if numbers.min() >= first_fold else np.flatnonzero(numbers >= first_fold)
    truth, numbers = artifacts.truth.take(rows), numbers[rows]
    decided = metric.decide_model(truth, oof[rows])
    by_fold = (np.flatnonzero(numbers == fold) for fold in range(first_fold, int(numbers.max()) + 1))
    return {
        "metric": metric.name,
        "score": metric.score_decided(truth, decided),
        "fold_scores": [metric.score_decided(truth, decided, own) for own in by_fold],
    }


def scores_hold(artifacts: Artifacts, info: dict[str, Any]) -> bool:
    """Whether a footer's scores are for today's metric, weights and folds. An edited function keeps its name."""
    return not artifacts.has_custom_metric and is_scored_alike(artifacts, info)


def is_scored_alike(artifacts: Artifacts, info: dict[str, Any]) -> bool:
    """Whether a footer has scores under today's metric name, weights and folds."""
    theirs = info.get("fingerprints", {})
    ours = artifacts.manifest.fingerprints
    return info.get("score") is not None and all(theirs.get(key) == ours[key] for key in ("scoring", "folds"))
