"""LightGBM's estimators."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator
from kaggle_blend.models.boosting.library import (
    OBJECTIVE,
    PATIENCE,
    PREDICTION_WORK,
    ROUNDS,
    SEED,
    THREADS,
    Library,
    Loss,
    Predict,
    Stop,
    query_sizes,
)
from kaggle_blend.models.rows import Rows
from kaggle_blend.parallel import threads_for

_OUR_NAMES = {"num_iterations": ROUNDS, "early_stopping_round": PATIENCE, "num_threads": THREADS, "seed": SEED}
# Parameters of its scikit-learn estimators alone.
_ESTIMATOR_NAMES = ("class_weight", "importance_type")


@cache
def _main_names() -> dict[str, str]:
    from lightgbm.basic import _ConfigAliases

    names = {name: name for name in _ESTIMATOR_NAMES} | {"eval_metric": "metric"}
    for main, aliases in _ConfigAliases._get_all_param_aliases().items():
        names |= dict.fromkeys(aliases, _OUR_NAMES.get(main, main))
    return names


class StopAtDeadline:
    """LightGBM takes the round that a callback names for the best, so this one keeps track of it."""

    # After early stopping, whose order is 30.
    order = 40

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self.best_round, self.best_gain = 0, -float("inf")

    def __call__(self, env: Any) -> None:
        from lightgbm.callback import EarlyStopException

        results = env.evaluation_result_list or []
        gain = float(env.iteration)
        if results:
            value, is_higher_better = results[0][2], results[0][3]
            gain = value if is_higher_better else -value
        if gain > self.best_gain:
            self.best_round, self.best_gain = env.iteration, gain
        if env.iteration + 1 < env.end_iteration and self.deadline.must_stop():
            raise EarlyStopException(self.best_round, results)


class LightGBM(Library):
    name = "lightgbm"
    refused: ClassVar[Mapping[str, str]] = {
        "categorical_feature": "The built-in models encode columns themselves",
        "callbacks": "The built-in models pass their own",
    }
    untried = (
        *("monotone_constraints", "interaction_constraints", "feature_contri", "max_bin_by_feature"),
        *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"),
        *("device_type", "forcedsplits_filename", "forcedbins_filename"),
    )

    def main_names(self) -> Mapping[str, str]:
        return _main_names()

    def estimator(self, classes: int, loss: Loss, usual: Mapping[str, Any], settings: Mapping[str, Any]) -> Estimator:
        import lightgbm

        usual = {"deterministic": True, "verbosity": -1, **usual}
        if "force_row_wise" not in settings:
            usual["force_col_wise"] = True
        if "goss" in (settings.get("data_sample_strategy"), settings.get("boosting")):
            usual |= {"bagging_fraction": 1.0, "bagging_freq": 0}
        if classes:
            return lightgbm.LGBMClassifier(**usual | dict(settings))
        usual[OBJECTIVE] = "l2" if loss == "squared" else "l1"
        return lightgbm.LGBMRegressor(**usual | dict(settings))

    def quantile_settings(self, level: float) -> dict[str, Any]:
        return {OBJECTIVE: "quantile", "alpha": level}

    def unknown_settings(self, booster: Estimator, rows: Rows) -> list[str]:
        unknown = [name for name in booster.get_params() if name not in self.main_names()]
        return unknown or super().unknown_settings(booster, rows)

    def never_stop(self, booster: Estimator) -> None:
        if self.patience(booster):
            self.set(booster, {PATIENCE: 0})

    def save(self, booster: Estimator) -> bytes:
        return booster.booster_.model_to_string().encode()

    def load(self, file: bytes, classify: bool) -> Predict:
        import lightgbm

        booster = lightgbm.Booster(model_str=file.decode())
        return lambda x: np.asarray(booster.predict(x, num_threads=threads_for(PREDICTION_WORK * x.shape[0])))

    def fit(self, booster: Estimator, rows: Rows, deadline: Deadline) -> int:
        booster.fit(rows.x, rows.y, **_arguments(rows, deadline))
        return int(booster.booster_.current_iteration())

    def fit_and_stop(self, booster: Estimator, rows: Rows, watched: Rows, patience: int, deadline: Deadline) -> Stop:
        if self.settings(booster).get("boosting") == "dart":
            raise BlendError("LightGBM cannot stop early under dart. Give n_estimators, and no early stopping.")
        self.set(booster, {PATIENCE: patience})
        arguments = _arguments(rows, deadline)
        # 4.7 replaces `eval_set`.
        if "eval_X" in inspect.signature(booster.fit).parameters:
            arguments |= {"eval_X": (watched.x,), "eval_y": (watched.y,)}
        else:
            arguments["eval_set"] = [(watched.x, watched.y)]
        if watched.weight is not None:
            arguments["eval_sample_weight"] = [watched.weight]
        if watched.queries is not None:
            arguments["eval_group"] = [query_sizes(watched)]
        if rows.classify and (class_weight := booster.get_params().get("class_weight")):
            arguments["eval_class_weight"] = [class_weight]
        booster.fit(rows.x, rows.y, **arguments)
        return Stop(booster.best_iteration_ or booster.booster_.current_iteration())


def _arguments(rows: Rows, deadline: Deadline) -> dict[str, Any]:
    arguments: dict[str, Any] = {"sample_weight": rows.weight}
    if deadline.is_set:
        arguments["callbacks"] = [StopAtDeadline(deadline)]
    if rows.queries is not None:
        arguments["group"] = query_sizes(rows)
    return arguments
