"""Gradient-boosted trees, from LightGBM, XGBoost and CatBoost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.context import MANY_FITS, ModelContext
from kaggle_blend.models.family import Family, Settings, Size

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

# Limits on a booster that is fitted to each of many targets.
CHEAPER = {"num_leaves": 8, "max_bin": 63, "border_count": 32, "max_depth": 4, "depth": 4}
MANY_ROWS = 100_000
MAX_LEARNING_RATE = 0.35


@dataclass(frozen=True)
class MakeBooster:
    library: str
    usual: Mapping[str, Any]

    def __call__(self, context: ModelContext, **settings: Any) -> Booster:
        usual = dict(self.usual)
        if context.fits >= MANY_FITS:
            usual["learning_rate"] *= 3
            usual |= {key: min(usual[key], most) for key, most in CHEAPER.items() if key in usual}
        elif context.rows > MANY_ROWS:
            usual["learning_rate"] *= 2
        usual["learning_rate"] = min(MAX_LEARNING_RATE, usual["learning_rate"] * context.speed)
        if context.speed < 1:
            settings.setdefault("max_rounds", 6_000)
        return Booster(context.classify, self.library, usual, context.loss, context.in_time_order, **settings)


@dataclass(frozen=True)
class BoostingCost:
    factor: float
    class_power: float = 0.85

    def __call__(self, size: Size) -> float:
        return self.factor * size.outputs**self.class_power * (0.08 + 1.4e-6 * size.rows * (size.columns + 30))


def lightgbm_space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "num_leaves": trial.suggest_int("num_leaves", 4, 200, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 3, max(30, min(500, context.rows // 20)), log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.15, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 100, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
    }


def xgboost_space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "max_depth": trial.suggest_int("max_depth", 2, 10),
        "min_child_weight": trial.suggest_float("min_child_weight", 0.3, 100, log=True),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.15, 1),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "lambda": trial.suggest_float("lambda", 0.01, 100, log=True),
    }


def catboost_space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "depth": trial.suggest_int("depth", 3, 8),
        "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.5, 50, log=True),
        "random_strength": trial.suggest_float("random_strength", 0.1, 10, log=True),
    }


booster_family = partial(Family, max_speed=4.0, finds_rounds=True)


def _lightgbm(**usual: Any) -> MakeBooster:
    shared = {"learning_rate": 0.04, "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 255}
    return MakeBooster("lightgbm", shared | usual)


LGBM = booster_family(
    "lgbm",
    "gaps",
    _lightgbm(num_leaves=24, feature_fraction=0.45, lambda_l2=5),
    BoostingCost(1),
    lightgbm_space,
    start={"num_leaves": 12, "feature_fraction": 0.4, "extra_trees": False},
)
LGBM_SHALLOW = booster_family(
    "lgbm_shallow",
    "gaps",
    _lightgbm(num_leaves=6, feature_fraction=0.35, learning_rate=0.06, min_data_in_leaf=10),
    BoostingCost(1),
    lightgbm_space,
)
LGBM_RANDOM = booster_family(
    "lgbm_random",
    "gaps",
    _lightgbm(num_leaves=64, feature_fraction=0.6, extra_trees=True, min_data_in_leaf=10, lambda_l2=3),
    BoostingCost(2),
    lightgbm_space,
)
XGB = booster_family(
    "xgb",
    "gaps",
    MakeBooster(
        "xgboost",
        {"learning_rate": 0.05, "max_depth": 5, "subsample": 0.8, "colsample_bytree": 0.5, "min_child_weight": 3},
    ),
    BoostingCost(1.1),
    xgboost_space,
    library="xgboost",
)
CATBOOST = booster_family(
    "catboost",
    "categories",
    MakeBooster(
        "catboost",
        {"learning_rate": 0.08, "depth": 6, "border_count": 128, "max_ctr_complexity": 1, "one_hot_max_size": 8},
    ),
    BoostingCost(5, class_power=1.1),
    catboost_space,
    library="catboost",
)
