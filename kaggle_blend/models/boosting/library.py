"""What we ask of a boosting library. Its estimators are driven only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from kaggle_blend.deadline import Deadline
from kaggle_blend.estimators import Estimator
from kaggle_blend.models.rows import Features, Rows

# Our names for the settings that all the libraries have. Others go by their library's main name.
ROUNDS, PATIENCE, THREADS, SEED = "n_estimators", "early_stopping_rounds", "n_jobs", "random_state"
OBJECTIVE, LEARNING_RATE = "objective", "learning_rate"
# Predicting a row is about as much work as fitting so many cells.
PREDICTION_WORK = 100
Loss = Literal["squared", "absolute", "relative"]
# Gives values, or each class's probability. Of two classes it may give only the second's.
Predict = Callable[[Features], np.ndarray]


@dataclass(frozen=True)
class Stop:
    """The best round, counted from 1, and the learning rate if the library chose it."""

    rounds: int
    learning_rate: float | None = None


class Library(ABC):
    name: ClassVar[str]
    default_rounds: ClassVar[int] = 100
    # Settings that a built-in model cannot honour, and what to do instead.
    refused: ClassVar[Mapping[str, str]] = {}
    # Settings that name columns, devices or files, and so cannot be tried on made-up rows.
    untried: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def main_names(self) -> Mapping[str, str]:
        """From each other name of a setting to the main one."""

    @abstractmethod
    def estimator(self, classes: int, loss: Loss, usual: Mapping[str, Any], settings: Mapping[str, Any]) -> Estimator:
        """For a built-in model. `classes` is 0 for values. A `usual` setting gives way to any that it clashes with."""

    @abstractmethod
    def quantile_settings(self, level: float) -> dict[str, Any]: ...

    @abstractmethod
    def fit(self, booster: Estimator, rows: Rows, deadline: Deadline) -> int:
        """Run all its rounds, or as many as there is time for, and return how many."""

    @abstractmethod
    def fit_and_stop(self, booster: Estimator, rows: Rows, watched: Rows, patience: int, deadline: Deadline) -> Stop:
        """Fit until `watched` stops improving. It then predicts from its best round."""

    @abstractmethod
    def never_stop(self, booster: Estimator) -> None:
        """Take out whatever would need watched rows."""

    @abstractmethod
    def save(self, booster: Estimator) -> bytes:
        """Its native file, up to its best round."""

    @abstractmethod
    def load(self, file: bytes, classify: bool) -> Predict: ...

    def unknown_settings(self, booster: Estimator, rows: Rows) -> list[str]:
        """Fit to a few made-up rows, and return the main names of the settings that the library passes over."""
        self.fit(booster, rows, Deadline())
        return []

    def as_input(self, x: Features, categorical: list[int]) -> Features:
        """Our encoder's matrix, as a built-in model gives it to the library."""
        return x

    def by_main_name(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Of two names for one setting, the later counts. None means unset, as in the libraries."""
        main = self.main_names()
        return {main.get(key, key): value for key, value in settings.items() if value is not None}

    def settings(self, booster: Estimator) -> dict[str, Any]:
        return self.by_main_name(booster.get_params())

    def set(self, booster: Estimator, settings: Mapping[str, Any]) -> None:
        """Each under every name that the booster has for it already, so that none contradicts another."""
        main, present = self.main_names(), booster.get_params()
        for name, value in settings.items():
            taken = [key for key in present if present[key] is not None and main.get(key, key) == name]
            booster.set_params(**dict.fromkeys(taken or [name], value))

    def patience(self, booster: Estimator) -> int | None:
        """The rounds without gain after which it asks to stop."""
        rounds = self.settings(booster).get(PATIENCE, 0)
        if rounds > 0:
            return int(rounds)
        return None

    def round_limit(self, booster: Estimator) -> int:
        return int(self.settings(booster).get(ROUNDS, self.default_rounds))


def names_to_main(aliases: Mapping[str, str]) -> dict[str, str]:
    return {alias: name for name, others in aliases.items() for alias in others.split()}


def query_sizes(rows: Rows) -> np.ndarray | None:
    """For a ranker, of rows that are sorted by query."""
    if rows.queries is None:
        return None
    return np.unique(rows.queries, return_counts=True)[1]
