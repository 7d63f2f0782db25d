"""The built-in booster: a library's estimator with our settings, whose rounds are found on the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.estimators import Estimator, predict_argument
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.boosting.library import LEARNING_RATE, PATIENCE, ROUNDS, SEED, THREADS, Library, Loss, Stop
from kaggle_blend.models.boosting.native import NativeBooster
from kaggle_blend.models.boosting.rounds import LIBRARIES, find_rounds, fit_rounds
from kaggle_blend.models.column_settings import configure_built_in
from kaggle_blend.models.learner import LibraryLearner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows
from kaggle_blend.parallel import threads_for

MIN_ROUNDS = 5
# Settings that mean the same whatever the target's units. With any other, the library gets the target as it is.
_SCALE_FREE = {
    *(ROUNDS, PATIENCE, THREADS, SEED, LEARNING_RATE),
    *("num_leaves", "max_depth", "depth", "min_data_in_leaf", "min_child_weight", "max_bin", "border_count"),
    *("feature_fraction", "colsample_bytree", "rsm", "bagging_fraction", "bagging_freq", "subsample"),
    *(
        "lambda_l2",
        "reg_lambda",
        "l2_leaf_reg",
        "random_strength",
        "extra_trees",
        "max_ctr_complexity",
        "verbosity",
        "verbose",
    ),
}


@dataclass(frozen=True)
class BoostedTrees:
    native: NativeBooster
    categorical: list[int]

    def predict(self, x: Matrix) -> np.ndarray:
        return _adding_up(self.native.predict(LIBRARIES[self.native.library].as_input(x, self.categorical)))


class Booster(LibraryLearner):
    """`settings` are the library's own parameters, and overrule the family's `usual` ones.

    A number of rounds among them is used as it is, or as the limit if they ask for early stopping too.
    """

    def __init__(
        self,
        classify: bool = False,
        library: str = "lightgbm",
        usual: Mapping[str, Any] | None = None,
        metric_loss: Loss = "squared",
        in_time_order: bool = False,
        max_rounds: int = 2_000,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> None:
        self.classify = classify
        self.library = library
        self.usual = usual
        self.metric_loss = metric_loss
        self.in_time_order = in_time_order
        self.max_rounds = max_rounds
        self.n_jobs = n_jobs
        self.settings = settings

    @property
    def adapter(self) -> Library:
        return LIBRARIES[self.library]

    @property
    def given(self) -> dict[str, Any]:
        """The user's settings, by their main names."""
        return self.adapter.by_main_name(self.settings)

    def _standardises(self) -> bool:
        return self.metric_loss != "relative" and set(self.given) <= _SCALE_FREE

    def _estimator(self, classes: int, settings: Mapping[str, Any]) -> Estimator:
        settings = {name: value for name, value in settings.items() if name not in (PATIENCE, "class_weight")}
        return self.adapter.estimator(classes, self.metric_loss, self.usual or {}, settings)

    def check_settings(self, classes: int) -> None:
        """The library judges them itself, in one round on made-up rows."""
        given = self.given
        if refused := [name for name in given if name in self.adapter.refused]:
            raise BlendError(
                f"{self.adapter.refused[refused[0]]}, and so take no {refused[0]}. "
                "Leave it out, or give the library's own estimator to comp.fit."
            )
        if isinstance(given.get(PATIENCE), bool):
            raise BlendError("early_stopping must be the number of rounds to wait for a gain, such as 50.")
        if given.get("boosting") == "dart" and (ROUNDS not in given or PATIENCE in given):
            raise BlendError("LightGBM cannot stop early under dart. Give n_estimators, and no early stopping.")
        tried = {name: value for name, value in given.items() if name not in self.adapter.untried}
        if not tried:
            return
        rows = _made_up_rows(classes)
        try:
            booster = self._estimator(classes, tried | {ROUNDS: 3, THREADS: 1})
            unknown = [name for name in self.adapter.unknown_settings(booster, rows) if name in given]
            output = None if unknown else _output(booster, rows.x, self.classify)
        except Exception as error:
            cause = str(error).strip().splitlines()[0].rpartition("() ")[2]
            raise BlendError(f"{self.library} refuses the settings {format_list(tried)}: {cause}") from None
        if output is None:
            raise BlendError(f"{self.library} makes no use of {format_list(unknown)}. Check the spelling, or drop it.")
        if not _is_usable(output, len(rows), classes):
            needed = "each class's probability" if classes else "one value a row"
            raise BlendError(f"With {format_list(tried)}, {self.library} does not predict {needed}. Change those.")

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        given = self.given
        booster = self._estimator(len(self.classes_) if self.classify else 0, self._all_settings(rows, options))
        self.categorical_ = []
        if options.encoder is not None:
            configure_built_in(booster, options.encoder)
            self.categorical_ = list(options.encoder.categorical)
        x = self.adapter.as_input(rows.x, self.categorical_)
        rows = replace(rows, x=x, weight=self._weighted(rows.y, weight))
        self.model_, stop = booster, None
        if options.rounds:
            stop = Stop(options.rounds)
        elif options.patience or PATIENCE in given or ROUNDS not in given:
            patience = options.patience or given.get(PATIENCE) or self._usual_patience(options.quick)
            if options.quick and (splits := rows.inner_splits(8, 1, options.seed)):
                # The model that stopped is kept, which saves a second fit.
                fitted, watched = (rows.take(part) for part in splits[0])
                return {
                    "rounds": self.adapter.fit_and_stop(booster, fitted, watched, patience, options.deadline).rounds
                }
            found = find_rounds(booster, rows, replace(options, patience=patience))
            stop = Stop(min(max(found.rounds, MIN_ROUNDS), self.adapter.round_limit(booster)))
        return {"rounds": fit_rounds(booster, rows, stop, options)}

    def _all_settings(self, rows: Rows, options: FitOptions) -> dict[str, Any]:
        settings = {ROUNDS: self.max_rounds, SEED: 0} | self.given
        if options.seed is not None:
            settings[SEED] = options.seed
        asked = [count for count in (settings.get(THREADS), self.n_jobs) if count and count > 0]
        settings[THREADS] = asked[0] if asked else threads_for(rows.x.size)
        return settings

    def _usual_patience(self, quick: bool) -> int:
        rate = (dict(self.usual or {}) | self.given).get(LEARNING_RATE, 0.05)
        return int(np.clip(2 / rate, 10 if quick else 20, 100))

    def _weighted(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
        """None for equal weights, with which the libraries are quicker."""
        if self.classify:
            weight = weight * compute_sample_weight(self.given.get("class_weight"), self.classes_[y])
        elif self.metric_loss == "relative" and "objective" not in self.given:
            sizes = np.abs(y)
            weight = weight * sizes.mean() / np.maximum(sizes, sizes.mean() / 100)
        if np.ptp(weight):
            return weight
        return None

    def _predict(self, x: Matrix) -> np.ndarray:
        return _adding_up(_output(self.model_, self.adapter.as_input(x, self.categorical_), self.classify))

    def _state(self) -> BoostedTrees:
        return BoostedTrees(NativeBooster.of(self.model_, self.classify), self.categorical_)


def _adding_up(output: np.ndarray) -> np.ndarray:
    """One-against-all objectives give shares that do not."""
    if output.ndim == 1:
        return output
    return output / output.sum(axis=1, keepdims=True)


def _output(booster: Estimator, x: Matrix, classify: bool) -> np.ndarray:
    predict = booster.predict_proba if classify else booster.predict
    return np.asarray(predict(x, **predict_argument(booster)), float)


def _made_up_rows(classes: int) -> Rows:
    """The values lie between 0 and 1, which every objective takes."""
    count = max(200, 10 * classes)
    x = np.linspace(0.1, 0.9, count)
    y = np.arange(count) * classes // count if classes else x
    return Rows(np.column_stack([x, x[::-1] ** 2]), y, None, InnerSplitter.of_rows(count), bool(classes))


def _is_usable(output: np.ndarray, rows: int, classes: int) -> bool:
    if not classes:
        return output.shape == (rows,)
    return output.shape == (rows, classes) and bool(((output > 0) & (output < 1)).all())
