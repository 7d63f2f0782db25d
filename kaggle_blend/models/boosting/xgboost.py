"""XGBoost's estimators."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from kaggle_blend.deadline import Deadline
from kaggle_blend.estimators import Estimator
from kaggle_blend.models.boosting.library import (
    LEARNING_RATE,
    OBJECTIVE,
    PREDICTION_WORK,
    ROUNDS,
    SEED,
    THREADS,
    Library,
    Loss,
    Predict,
    Stop,
    names_to_main,
    query_sizes,
)
from kaggle_blend.models.rows import Features, Rows
from kaggle_blend.parallel import threads_for

_MAIN_NAMES = names_to_main(
    {
        ROUNDS: "num_boost_round num_round num_rounds nrounds num_trees",
        THREADS: "nthread num_threads",
        SEED: "seed",
        LEARNING_RATE: "eta",
        "reg_lambda": "lambda",
        "reg_alpha": "alpha",
        "gamma": "min_split_loss",
        "verbosity": "verbose",
    }
)


def _stopping_callbacks(booster: Estimator) -> list[Any]:
    return [callback for callback in booster.callbacks or () if hasattr(callback, "stopping_history")]


class XGBoost(Library):
    name = "xgboost"
    refused: ClassVar[Mapping[str, str]] = {
        "enable_categorical": "The built-in models encode columns themselves",
        "feature_types": "The built-in models encode columns themselves",
        "callbacks": "The built-in models pass their own",
    }
    untried = ("monotone_constraints", "interaction_constraints", "feature_weights", "device")

    def main_names(self) -> Mapping[str, str]:
        return _MAIN_NAMES

    def estimator(self, classes: int, loss: Loss, usual: Mapping[str, Any], settings: Mapping[str, Any]) -> Estimator:
        import xgboost

        usual = dict(usual)
        if settings.get("booster") == "gblinear":
            # The rest are for trees, and its usual updater is not repeatable.
            usual = {key: usual[key] for key in (LEARNING_RATE, THREADS, SEED) if key in usual}
            usual["updater"] = "coord_descent"
        if classes:
            return xgboost.XGBClassifier(**usual | dict(settings))
        if loss == "squared":
            usual[OBJECTIVE] = "reg:squarederror"
        else:
            usual[OBJECTIVE] = "reg:absoluteerror"
        return xgboost.XGBRegressor(**usual | dict(settings))

    def quantile_settings(self, level: float) -> dict[str, Any]:
        return {OBJECTIVE: "reg:quantileerror", "quantile_alpha": level}

    def unknown_settings(self, booster: Estimator, rows: Rows) -> list[str]:
        booster.set_params(verbosity=1)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            self.fit(booster, rows, Deadline())
        unused = re.findall(r"Parameters: \{(.*?)\} are not used", " ".join(str(one.message) for one in caught))
        return re.findall(r'"(\w+)"', " ".join(unused))

    def patience(self, booster: Estimator) -> int | None:
        if callbacks := _stopping_callbacks(booster):
            return int(callbacks[0].rounds)
        return super().patience(booster)

    def never_stop(self, booster: Estimator) -> None:
        others = [callback for callback in booster.callbacks or () if callback not in _stopping_callbacks(booster)]
        booster.set_params(early_stopping_rounds=None, callbacks=others or None)

    def save(self, booster: Estimator) -> bytes:
        native = booster.get_booster()
        if hasattr(booster, "best_iteration") and booster.booster != "gblinear":
            native = native[: booster.best_iteration + 1]
        # The estimator alone knows these.
        native.set_attr(missing=str(booster.missing), gives_labels=str(booster.objective == "multi:softmax"))
        return bytes(native.save_raw("ubj"))

    def load(self, file: bytes, classify: bool) -> Predict:
        import xgboost

        native = xgboost.Booster(model_file=bytearray(file))
        missing, gives_labels = float(native.attr("missing") or "nan"), native.attr("gives_labels") == "True"

        def predict(x: Features) -> np.ndarray:
            threads = threads_for(PREDICTION_WORK * x.shape[0])
            native.set_param("nthread", threads)
            matrix = xgboost.DMatrix(x, missing=missing, enable_categorical=True, nthread=threads)
            output = native.predict(matrix, output_margin=gives_labels, validate_features=False)
            if gives_labels:
                return softmax(output, axis=1)
            return output

        return predict

    def fit(self, booster: Estimator, rows: Rows, deadline: Deadline) -> int:
        self._fit(booster, rows, deadline, {})
        return int(booster.get_booster().num_boosted_rounds())

    def fit_and_stop(self, booster: Estimator, rows: Rows, watched: Rows, patience: int, deadline: Deadline) -> Stop:
        callbacks = _stopping_callbacks(booster)
        for callback in callbacks:
            callback.rounds = patience
        booster.set_params(early_stopping_rounds=None if callbacks else patience)
        arguments: dict[str, Any] = {"eval_set": [(watched.x, watched.y)]}
        if watched.weight is not None:
            arguments["sample_weight_eval_set"] = [watched.weight]
        if watched.queries is not None:
            arguments["eval_group"] = [query_sizes(watched)]
        self._fit(booster, rows, deadline, arguments)
        # A stop at the deadline in the first round leaves no best one.
        return Stop(getattr(booster, "best_iteration", 0) + 1)

    def _fit(self, booster: Estimator, rows: Rows, deadline: Deadline, arguments: dict[str, Any]) -> None:
        from xgboost.callback import TrainingCallback

        last_round = self.round_limit(booster) - 1

        class StopAtDeadline(TrainingCallback):
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                return epoch < last_round and deadline.must_stop()

        if rows.queries is not None:
            arguments["group"] = query_sizes(rows)
        given = booster.callbacks
        booster.callbacks = [*(given or ()), StopAtDeadline()]
        try:
            booster.fit(rows.x, rows.y, sample_weight=rows.weight, verbose=False, **arguments)
        finally:
            booster.callbacks = given
