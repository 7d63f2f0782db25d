"""What `tune` searches: each built-in model's space, and the trial that a user's space is given."""

import json
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.models.context import ModelContext

if TYPE_CHECKING:
    from optuna.trial import BaseTrial


class AnyChoices:
    """An Optuna trial whose choices may be tuples or other objects, which its journal cannot give back."""

    def __init__(self, trial: "BaseTrial") -> None:
        self._trial = trial

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trial, name)

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        choices = list(choices)
        stored = json.loads(json.dumps(choices, default=_as_json))
        for place, value in enumerate(stored):
            # Two lambdas print alike.
            if value in stored[:place] and choices[place] not in choices[:place]:
                stored[place] = f"{value} ({place})"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Choices for a categorical distribution")
            chosen = self._trial.suggest_categorical(name, stored)
        return choices[stored.index(chosen)] if chosen in stored else chosen


def _as_json(choice: Any) -> Any:
    return choice.tolist() if isinstance(choice, np.generic | np.ndarray) else re.sub(r" at 0x\w+", "", repr(choice))


def lgbm(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {
        "num_leaves": trial.suggest_int("num_leaves", 4, 200, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 3, max(30, min(500, context.rows // 20)), log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.15, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 100, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
    }


def xgb(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {
        "max_depth": trial.suggest_int("max_depth", 2, 10),
        "min_child_weight": trial.suggest_float("min_child_weight", 0.3, 100, log=True),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.15, 1),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "lambda": trial.suggest_float("lambda", 0.01, 100, log=True),
    }


def catboost(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {
        "depth": trial.suggest_int("depth", 3, 8),
        "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.5, 50, log=True),
        "random_strength": trial.suggest_float("random_strength", 0.1, 10, log=True),
    }


def forest(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {
        "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 50, log=True),
        "max_features": trial.suggest_float("max_features", 0.1, 1),
    }


def linear(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {"alpha": trial.suggest_float("alpha", 0.01, 3_000, log=True)}


def knn(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {"n_neighbors": trial.suggest_int("n_neighbors", 2, 300, log=True)}


def mlp(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    return {
        "hidden": (trial.suggest_int("width", 16, 256, log=True),) * trial.suggest_int("layers", 1, 3),
        "alpha": trial.suggest_float("alpha", 1e-4, 3, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 5e-4, 1e-2, log=True),
    }


def svm(trial: "BaseTrial", context: ModelContext) -> dict[str, Any]:
    from kaggle_blend.models.svm import KERNELS

    kernel = trial.suggest_categorical("kernel", list(KERNELS))
    settings: dict[str, Any] = {"kernel": kernel, "C": trial.suggest_float("C", 0.03, 30, log=True)}
    if "gamma" in KERNELS[kernel][1]:
        settings["gamma_scale"] = trial.suggest_float("gamma_scale", 0.1, 5, log=True)
    if "degree" in KERNELS[kernel][1]:
        settings["degree"] = trial.suggest_int("degree", 2, 4)
    if "coef0" in KERNELS[kernel][1]:
        settings["coef0"] = trial.suggest_float("coef0", 0, 1)
    if not context.classify:
        settings["epsilon"] = trial.suggest_float("epsilon", 0.01, 0.5, log=True)
    return settings
