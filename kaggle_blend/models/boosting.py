"""Gradient boosting whose number of rounds is found on rows taken from the training part."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from kaggle_blend.models.aliases import by_main_name
from kaggle_blend.models.base import Learner, Matrix
from kaggle_blend.parallel import threads_for

Rows = tuple[Matrix, np.ndarray, np.ndarray]
# Fewer rows than this give a noisy stopping point, so several splits vote.
FEW_ROWS = 3_000


class Booster(Learner):
    """`settings` are the library's own parameters. `loss` is "squared", "absolute" or "relative" for regression.

    A number of rounds among the settings is used as it is, or as the limit if they ask for early stopping too.
    """

    library: ClassVar[str]
    seed_name: ClassVar[str] = "seed"
    _validation: Rows | None = None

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

    def _raw(self, x: Matrix) -> np.ndarray:
        raise NotImplementedError

    def _objective(self, squared: Any, absolute: Any, binary: Any, multiclass: Any) -> Any:
        if self.classify:
            return binary if len(self.classes_) == 2 else multiclass
        return squared if self.loss == "squared" else absolute

    def stop_on(self, x: Matrix, y: np.ndarray, weight: np.ndarray | None) -> Self:
        """Have the next fit stop on these rows, and not on a part of its own."""
        self._validation = x, y, np.ones(len(y)) if weight is None else weight
        return self

    def _fit(self, x: Matrix, y: np.ndarray, weight: np.ndarray) -> None:
        self.settings_ = by_main_name(self.library, self.settings or {})
        if self.seed_ is not None:
            self.settings_[self.seed_name] = self.seed_
        asked = [self.settings_.pop("num_threads", None), self.n_jobs]
        self.threads_ = next((count for count in asked if count and count > 0), threads_for(x.size))
        rounds, patience = self.settings_.pop("rounds", None), self.settings_.pop("early_stopping_rounds", None)
        self.patience_ = patience or int(
            np.clip(2 / self.settings_.get("learning_rate", 0.05), 10 if self.quick_ else 20, 100)
        )
        self.class_weight_ = self.settings_.pop("class_weight", None)
        rows, validation, self._validation = (x, y, self._weighted(y, weight)), self._validation, None
        if validation is None and self.quick_ and not rounds and (splits := self._inner_splits(y, 8, 1)):
            # The model that stopped is kept, which saves a second fit.
            fitted, held = ((x[own], y[own], rows[2][own]) for own in splits[0])
            self.model_, self.rounds_ = self._train(fitted, self.max_rounds, held)
            return
        if validation is None:
            self.rounds_ = rounds if rounds and not patience else self._best_rounds(*rows, rounds)
            self.model_ = self._train(rows, self.rounds_, None)[0]
            return
        x, y, weight = validation
        y = np.searchsorted(self.classes_, y) if self.classify else (y - self.centre_) / self.spread_
        self.model_, self.rounds_ = self._train(rows, rounds or self.max_rounds, (x, y, self._weighted(y, weight)))

    def _weighted(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        if self.classify:
            return weight * compute_sample_weight(self.class_weight_, self.classes_[y])
        if self.loss == "relative":
            sizes = np.abs(y + self.centre_ / self.spread_)
            return weight * sizes.mean() / np.maximum(sizes, sizes.mean() / 100)
        return weight

    def chosen_settings(self) -> dict[str, float]:
        return {"rounds": self.rounds_}

    def _best_rounds(self, x: Matrix, y: np.ndarray, weight: np.ndarray, limit: int | None) -> int:
        splits = self._inner_splits(y, 5, 3 if len(y) < FEW_ROWS else 1)
        most = limit or self.max_rounds
        found = [
            self._train((x[fitted], y[fitted], weight[fitted]), most, (x[held], y[held], weight[held]))[1]
            for fitted, held in splits
        ]
        # A quarter more rows can take a few more rounds.
        rounds = max(5, int(1.15 * np.mean(found or [50])))
        return min(rounds, limit or rounds)

    def _predict(self, x: Matrix) -> np.ndarray:
        output = np.asarray(self._raw(x), float)
        return np.column_stack([1 - output, output]) if self.classify and output.ndim == 1 else output


class Lgbm(Booster):
    library = "lightgbm"

    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import lightgbm

        settings = {
            "objective": self._objective("l2", "l1", "binary", "multiclass"),
            "num_class": self._objective(1, 1, 1, len(getattr(self, "classes_", ()))),
            "num_threads": self.threads_,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            **self.settings_,
        }
        data = lightgbm.Dataset(rows[0], rows[1], weight=rows[2], params=settings)
        if watched is None:
            return lightgbm.train(settings, data, rounds), rounds
        stop = lightgbm.early_stopping(self.patience_, verbose=False)
        model = lightgbm.train(settings, data, rounds, [data.create_valid(*watched)], callbacks=[stop])
        return model, model.best_iteration or rounds

    def _raw(self, x: Matrix) -> np.ndarray:
        return self.model_.predict(x, num_threads=self.threads_)


class Xgb(Booster):
    library = "xgboost"

    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import xgboost

        settings = {
            "objective": self._objective("reg:squarederror", "reg:absoluteerror", "binary:logistic", "multi:softprob"),
            **self._objective({}, {}, {}, {"num_class": len(getattr(self, "classes_", ()))}),
            "nthread": self.threads_,
            **self.settings_,
        }
        data = xgboost.DMatrix(rows[0], rows[1], weight=rows[2], nthread=self.threads_)
        if watched is None:
            return xgboost.train(settings, data, rounds), rounds
        held = [(xgboost.DMatrix(watched[0], watched[1], weight=watched[2], nthread=self.threads_), "held")]
        model = xgboost.train(
            settings, data, rounds, evals=held, early_stopping_rounds=self.patience_, verbose_eval=False
        )
        return model, model.best_iteration + 1

    def _raw(self, x: Matrix) -> np.ndarray:
        return self.model_.inplace_predict(x, iteration_range=(0, self.rounds_))


class CatBoost(Booster):
    library = "catboost"
    seed_name = "random_seed"

    def _train(self, rows: Rows, rounds: int, watched: Rows | None) -> tuple[Any, int]:
        import catboost

        model = catboost.CatBoost(
            {
                "loss_function": self._objective("RMSE", "MAE", "Logloss", "MultiClass"),
                "iterations": rounds,
                "thread_count": self.threads_,
                "allow_writing_files": False,
                **({} if {"verbose", "verbose_eval", "silent"} & set(self.settings_) else {"logging_level": "Silent"}),
                **self.settings_,
            }
        )
        data = catboost.Pool(rows[0], rows[1], weight=rows[2], thread_count=self.threads_)
        if watched is None:
            return model.fit(data), rounds
        held = catboost.Pool(watched[0], watched[1], weight=watched[2], thread_count=self.threads_)
        return model.fit(data, eval_set=held, early_stopping_rounds=self.patience_), model.get_best_iteration() + 1

    def _raw(self, x: Matrix) -> np.ndarray:
        return self.model_.predict(x, "Probability" if self.classify else "RawFormulaVal", thread_count=self.threads_)
