"""CatBoost's estimators."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator
from kaggle_blend.lazy import pd
from kaggle_blend.models.boosting.library import (
    LEARNING_RATE,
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
    names_to_main,
)
from kaggle_blend.models.rows import Features, Rows
from kaggle_blend.parallel import threads_for

_MAIN_NAMES = names_to_main(
    {
        ROUNDS: "iterations num_boost_round num_trees",
        PATIENCE: "od_wait",
        THREADS: "thread_count num_threads",
        SEED: "random_seed",
        OBJECTIVE: "loss_function",
        LEARNING_RATE: "eta",
        "depth": "max_depth",
        "border_count": "max_bin",
        "l2_leaf_reg": "reg_lambda",
        "rsm": "colsample_bylevel",
    }
)
_COLUMN_LISTS = ("cat_features", "text_features", "embedding_features")
# Its own, for an overfitting detector that is given no `od_wait`.
DEFAULT_PATIENCE = 20


class StopAtDeadline:
    def __init__(self, deadline: Deadline, rounds: int) -> None:
        self.deadline, self.rounds = deadline, rounds

    def after_iteration(self, info: Any) -> bool:
        """False stops it."""
        return info.iteration >= self.rounds or not self.deadline.must_stop()


class CatBoost(Library):
    name = "catboost"
    default_rounds = 1_000
    refused: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(_COLUMN_LISTS, "The built-in models encode columns themselves"),
        "use_best_model": "The built-in models always do",
    }
    untried = (
        *("monotone_constraints", "feature_weights", "ignored_features", "per_float_feature_quantization"),
        *("first_feature_use_penalties", "per_object_feature_penalties", "class_weights", "task_type", "devices"),
    )

    def main_names(self) -> Mapping[str, str]:
        return _MAIN_NAMES

    def estimator(self, classes: int, loss: Loss, usual: Mapping[str, Any], settings: Mapping[str, Any]) -> Estimator:
        import catboost

        chosen = {"allow_writing_files": False, **usual}
        if not {"verbose", "verbose_eval", "silent"} & set(settings):
            chosen["logging_level"] = "Silent"
        if "subsample" in settings and classes > 2:
            chosen["bootstrap_type"] = "Bernoulli"
        if not classes:
            chosen[OBJECTIVE] = "RMSE" if loss == "squared" else "MAE"
        chosen |= settings
        for ours, theirs in ((OBJECTIVE, "loss_function"), (THREADS, "thread_count")):
            if ours in chosen:
                chosen[theirs] = chosen.pop(ours)
        if classes:
            return catboost.CatBoostClassifier(**chosen)
        return catboost.CatBoostRegressor(**chosen)

    def as_input(self, x: Features, categorical: list[int]) -> Features:
        if not categorical:
            return x
        return pd.DataFrame(x).astype(dict.fromkeys(categorical, np.int32))

    def quantile_settings(self, level: float) -> dict[str, Any]:
        return {OBJECTIVE: f"Quantile:alpha={level}"}

    def patience(self, booster: Estimator) -> int | None:
        settings = self.settings(booster)
        has_detector = any(settings.get(key) for key in ("od_type", "od_pval", "use_best_model"))
        return super().patience(booster) or (DEFAULT_PATIENCE if has_detector else None)

    def never_stop(self, booster: Estimator) -> None:
        booster.set_params(use_best_model=False)

    def save(self, booster: Estimator) -> bytes:
        # It writes only to a path.
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.cbm")
            booster.save_model(str(path))
            return path.read_bytes()

    def load(self, file: bytes, classify: bool) -> Predict:
        import catboost

        if classify:
            predict = catboost.CatBoostClassifier().load_model(blob=file).predict_proba
        else:
            predict = catboost.CatBoostRegressor().load_model(blob=file).predict
        return lambda x: predict(x, thread_count=threads_for(PREDICTION_WORK * x.shape[0]))

    def fit(self, booster: Estimator, rows: Rows, deadline: Deadline) -> int:
        booster.fit(self._pool(booster, rows), callbacks=self._callbacks(booster, deadline))
        return int(booster.tree_count_)

    def fit_and_stop(self, booster: Estimator, rows: Rows, watched: Rows, patience: int, deadline: Deadline) -> Stop:
        settings = self.settings(booster)
        keeps_its_detector = patience == self.patience(booster) and not settings.get("use_best_model")
        booster.fit(
            self._pool(booster, rows),
            eval_set=self._pool(booster, watched),
            early_stopping_rounds=None if keeps_its_detector else patience,
            callbacks=self._callbacks(booster, deadline),
        )
        # Unless it is set, CatBoost picks a rate from the number of rounds, which the next fit changes.
        return Stop(booster.get_best_iteration() + 1, None if LEARNING_RATE in settings else booster.learning_rate_)

    def _pool(self, booster: Estimator, rows: Rows) -> Any:
        from catboost import Pool

        settings = self.settings(booster)
        objective = str(settings.get(OBJECTIVE))
        if objective.startswith(("Poisson", "Tweedie")) and rows.y.min() < 0:
            raise BlendError(f"{objective} takes no negative target, and there is {rows.y.min():g}. Choose another.")
        columns = {key: settings.get(key) for key in _COLUMN_LISTS}
        threads = settings.get(THREADS, -1)
        return Pool(rows.x, rows.y, weight=rows.weight, group_id=rows.queries, thread_count=threads, **columns)

    def _callbacks(self, booster: Estimator, deadline: Deadline) -> list[StopAtDeadline] | None:
        # It refuses callbacks on a GPU.
        if not deadline.is_set or self.settings(booster).get("task_type") == "GPU":
            return None
        return [StopAtDeadline(deadline, self.round_limit(booster))]
