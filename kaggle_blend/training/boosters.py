"""Gradient boosting whose number of rounds is found on rows taken from the training part."""

from typing import Any

import numpy as np

from kaggle_blend.threads import thread_count
from kaggle_blend.training.learner import Learner

Rows = tuple[Any, np.ndarray, np.ndarray]
# Fewer rows than this give a noisy stopping point, so several splits vote.
FEW_ROWS = 3_000


class Booster(Learner):
    """`settings` are the library's own parameters. `loss` is "squared", "absolute" or "relative" for regression."""

    def __init__(
        self,
        classify: bool = False,
        settings: dict[str, Any] | None = None,
        loss: str = "squared",
        in_time_order: bool = False,
        max_rounds: int = 2_000,
        n_jobs: int | None = None,
    ) -> None:
        self.classify, self.settings, self.loss = classify, settings, loss
        self.in_time_order, self.max_rounds, self.n_jobs = in_time_order, max_rounds, n_jobs

    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        """The model, and its best round on the watched rows."""
        raise NotImplementedError

    def _raw(self, x: Any) -> np.ndarray:
        raise NotImplementedError

    def _objective(self, squared: Any, absolute: Any, binary: Any, multiclass: Any) -> Any:
        if self.classify:
            return binary if len(self.classes_) == 2 else multiclass
        return squared if self.loss == "squared" else absolute

    @property
    def _threads(self) -> int:
        return self.n_jobs if self.n_jobs and self.n_jobs > 0 else thread_count()

    @property
    def _patience(self) -> int:
        return int(np.clip(2 / (self.settings or {}).get("learning_rate", 0.05), 20, 100))

    def _fit(self, x: Any, y: np.ndarray, weight: np.ndarray) -> None:
        if self.loss == "relative" and not self.classify:
            sizes = np.abs(y + self.centre_ / self.spread_)
            weight = weight * sizes.mean() / np.maximum(sizes, sizes.mean() / 100)
        splits = list(self._inner_splits(y, 5, 3 if len(y) < FEW_ROWS else 1))
        if self.in_time_order and not self.classify:
            splits = [(np.arange(last := max(1, int(0.8 * len(y)))), np.arange(last, len(y)))]
        found = [
            self._train((x[fitted], y[fitted], weight[fitted]), self.max_rounds, (x[held], y[held], weight[held]))[1]
            for fitted, held in splits
        ]
        # A quarter more rows can take a few more rounds.
        self.rounds_ = max(5, int(1.15 * np.mean(found or [50])))
        self.model_ = self._train((x, y, weight), self.rounds_, None)[0]

    def _predict(self, x: Any) -> np.ndarray:
        output = np.asarray(self._raw(x), float)
        return np.column_stack([1 - output, output]) if self.classify and output.ndim == 1 else output


class Lgbm(Booster):
    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import lightgbm

        settings = {
            "objective": self._objective("l2", "l1", "binary", "multiclass"),
            "num_class": self._objective(1, 1, 1, len(getattr(self, "classes_", ()))),
            "num_threads": self._threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            **(self.settings or {}),
        }
        data = lightgbm.Dataset(rows[0], rows[1], weight=rows[2], params=settings)
        if watched is None:
            return lightgbm.train(settings, data, rounds), rounds
        stop = lightgbm.early_stopping(self._patience, verbose=False)
        model = lightgbm.train(settings, data, rounds, [data.create_valid(*watched)], callbacks=[stop])
        return model, model.best_iteration

    def _raw(self, x: Any) -> np.ndarray:
        return self.model_.predict(x, num_threads=self._threads)


class Xgb(Booster):
    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import xgboost

        settings = {
            "objective": self._objective("reg:squarederror", "reg:absoluteerror", "binary:logistic", "multi:softprob"),
            **self._objective({}, {}, {}, {"num_class": len(getattr(self, "classes_", ()))}),
            "nthread": self._threads,
            **(self.settings or {}),
        }
        data = xgboost.DMatrix(rows[0], rows[1], weight=rows[2], nthread=self._threads)
        if watched is None:
            return xgboost.train(settings, data, rounds), rounds
        held = [(xgboost.DMatrix(watched[0], watched[1], weight=watched[2], nthread=self._threads), "held")]
        model = xgboost.train(
            settings, data, rounds, evals=held, early_stopping_rounds=self._patience, verbose_eval=False
        )
        return model, model.best_iteration + 1

    def _raw(self, x: Any) -> np.ndarray:
        return self.model_.inplace_predict(x)


class Cat(Booster):
    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import catboost

        model = catboost.CatBoost(
            {
                "loss_function": self._objective("RMSE", "MAE", "Logloss", "MultiClass"),
                "iterations": rounds,
                "thread_count": self._threads,
                "allow_writing_files": False,
                "logging_level": "Silent",
                **(self.settings or {}),
            }
        )
        data = catboost.Pool(rows[0], rows[1], weight=rows[2])
        if watched is None:
            return model.fit(data), rounds
        held = catboost.Pool(watched[0], watched[1], weight=watched[2])
        return model.fit(data, eval_set=held, early_stopping_rounds=self._patience), model.get_best_iteration() + 1

    def _raw(self, x: Any) -> np.ndarray:
        return self.model_.predict(x, "Probability" if self.classify else "RawFormulaVal", thread_count=self._threads)
