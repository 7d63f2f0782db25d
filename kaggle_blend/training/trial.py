"""A model, its features and how it is to be run over the folds."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import last_step, library_of, seed_of, seeded_copy
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.features.steps import FeatureSet
from kaggle_blend.folds import REFIT
from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.boosting.rounds import LIBRARIES, asked_patience, library_for
from kaggle_blend.models.learner import Learner

MAX_SEEDS = 1_000
RAW = FeatureSet("raw")


@dataclass(frozen=True)
class Trial:
    """`model` is an estimator, or a function of a `Fold`. `params` are set on the one, and given to the other.

    With `shares_rounds`, a booster finds its rounds in the first fold alone. Each fold trains on a sample of
    `max_rows`. With `keep_models`, the fits that predict the test rows are kept. `info` goes into the saved model's
    footer.
    """

    name: str
    model: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    feature_sets: tuple[FeatureSet, ...] = (RAW,)
    early_stopping: int | None = None
    refit: bool | float | None = None
    seeds: Sequence[int] = ()
    keep_folds: bool = False
    shares_rounds: bool = False
    max_rows: int | None = None
    wants_test: bool = True
    keep_models: bool = False
    info: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_function(self) -> bool:
        return not hasattr(self.model, "fit")

    @property
    def is_built_in(self) -> bool:
        return isinstance(last_step(self.model), Learner)

    @property
    def refit_waits(self) -> bool:
        """Whether the refit may need the folds' results."""
        return bool(self.refit and (self.is_function or self.early_stopping or isinstance(self.refit, float)))

    def keeps(self, fold: int) -> bool:
        return self.keep_models and (fold == REFIT or not self.refit)

    def refit_rounds(self, best: Sequence[float]) -> int:
        return max(1, round(float(self.refit or 1) * float(np.mean(best))))


def checked(trial: Trial) -> Trial:
    """Refuse options that do not suit the model, and take up the early stopping that it asks for itself."""
    name, model, patience = trial.name, trial.model, trial.early_stopping
    if isinstance(model, type) or not (hasattr(model, "fit") or callable(model)):
        raise BlendError(
            f"{name!r} was given {model!r}. Give an estimator, such as Ridge(), or a function of one fold."
        )
    if patience is not None and patience is not False and not _is_count(patience):
        raise BlendError(
            f"early_stopping must be the number of rounds to wait for a gain, such as 50, not {patience!r}."
        )
    trial = replace(trial, refit=_checked_refit(trial.refit))
    if trial.keep_models:
        _check_keepable(trial)
    if trial.is_function:
        if patience:
            raise BlendError(
                f"{name!r} is a function, so early_stopping= cannot reach its model. Stop inside it, and return "
                "{'best_iteration': n} as a third result for the refit."
            )
        return trial
    last = last_step(model)
    if not (isinstance(last, Booster) or library_for(last)):
        needs = f"needs LightGBM, XGBoost or CatBoost, alone or as a Pipeline's last step, and {name!r} is a"
        if patience:
            raise BlendError(f"early_stopping= {needs} {type(last).__name__}. Leave it out, or give a function.")
        if isinstance(trial.refit, float):
            raise BlendError(f"refit={trial.refit} {needs} {type(last).__name__}. Pass refit=True, or give a function.")
    if trial.params:
        # These may ask for it too. Any that the model refuses fail that trial alone.
        with suppress(Exception):
            model = seeded_copy(model, None, trial.params)
    asked = asked_patience(model)
    return replace(trial, early_stopping=int(patience) if patience else asked)


def _check_keepable(trial: Trial) -> None:
    steps = [step for _, step in getattr(trial.model, "steps", [("", trial.model)])]
    is_built_in = trial.is_built_in and len(steps) == 2 and isinstance(steps[0], TabularPreprocessor)
    if not is_built_in and library_of(trial.model) not in LIBRARIES:
        kind = "function"
        if not trial.is_function:
            kind = type(trial.model).__name__
        raise BlendError(
            f"{trial.name!r} cannot be kept: a {kind} has no stored form but a pickle. Give a built-in model from "
            "comp.estimator, or LightGBM, XGBoost or CatBoost on its own; or leave keep_models out."
        )


def _checked_refit(refit: Any) -> bool | float | None:
    if refit is None:
        return None
    if not (isinstance(refit, Real | np.bool_) and 0 <= float(refit) < 100):
        raise BlendError(f"refit must be True, False, or a multiple of the best round such as 1.25, not {refit!r}.")
    if refit in (0, 1):
        return bool(refit)
    return float(refit)


def seeds_of(model: Any, seeds: int | Iterable[int] | None) -> list[int]:
    """A count starts from the estimator's own seed. A count of 1 leaves the model as it is."""
    if seeds is None:
        return []
    if not isinstance(seeds, Iterable) and _is_count(seeds) and seeds <= MAX_SEEDS:
        first = seed_of(model)
        if seeds > 1:
            return list(range(first, first + seeds))
        return []
    listed = list(seeds) if isinstance(seeds, Iterable) else []
    if not listed or not all(isinstance(seed, Integral) and 0 <= seed < 2**31 for seed in listed):
        raise BlendError(f"seeds must be a count from 1 to {MAX_SEEDS:,}, or a list of seeds, not {seeds!r}.")
    return list(dict.fromkeys(map(int, listed)))


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0
