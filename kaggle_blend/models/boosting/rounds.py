"""Fitting any booster, with its number of rounds found on a part of its own training rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator, estimators_in, last_step, library_of, unfitted
from kaggle_blend.models.boosting.catboost import CatBoost
from kaggle_blend.models.boosting.library import LEARNING_RATE, ROUNDS, Library, Stop
from kaggle_blend.models.boosting.lightgbm import LightGBM
from kaggle_blend.models.boosting.xgboost import XGBoost
from kaggle_blend.models.rows import FitOptions, Rows

LIBRARIES: dict[str, Library] = {library.name: library for library in (LightGBM(), XGBoost(), CatBoost())}
# Fewer rows than this give a noisy stopping point, so several splits vote.
FEW_ROWS = 3_000
# The last fit has a quarter more rows than those that found the rounds, and can take a few more.
MORE_ROUNDS = 1.15
# Of the time, for finding the rounds. The last fit then needs about 1.4 times as long.
STOPPING_SHARE = 0.38


@dataclass(frozen=True)
class Split:
    fitted: Rows
    watched: Rows


def library_for(estimator: Estimator) -> Library | None:
    """None unless it is a library's booster. XGBoost's forests take one round, so there is nothing to stop."""
    if any(kind.__name__.startswith("XGBRF") for kind in type(estimator).__mro__):
        return None
    return LIBRARIES.get(library_of(estimator))


def asked_patience(model: Estimator) -> int | None:
    """The rounds without gain after which the estimator itself asks to stop."""
    for part in estimators_in(model):
        library = library_for(part)
        if library is None or not library.patience(part):
            continue
        if part is not last_step(model):
            raise BlendError(
                f"The {type(part).__name__} inside {type(model).__name__} asks for early stopping, which works only "
                "on its own or as a Pipeline's last step. Take that setting out, or give a function of one fold."
            )
        return library.patience(part)
    return None


def find_rounds(
    booster: Estimator, rows: Rows, options: FitOptions, prepare: Callable[[Split], Split] | None = None
) -> Stop:
    """The rounds to run on all of `rows`. `prepare` fits a Pipeline's earlier steps to each split."""
    library = LIBRARIES[library_of(booster)]
    assert options.patience
    limit, deadline = library.round_limit(booster), options.deadline.share(STOPPING_SHARE)
    votes = 3 if len(rows) < FEW_ROWS and not options.quick else 1
    stops: list[Stop] = []
    for fitted, watched in rows.inner_splits(5, votes, options.seed):
        if stops and deadline.must_stop():
            break
        split = Split(rows.take(fitted), rows.take(watched))
        if prepare:
            split = prepare(split)
        stops.append(library.fit_and_stop(unfitted(booster), split.fitted, split.watched, options.patience, deadline))
    if not stops:
        # Too few rows to hold any out.
        return Stop(min(50, limit))
    rounds = round(MORE_ROUNDS * float(np.mean([stop.rounds for stop in stops])))
    return Stop(min(rounds, limit), stops[0].learning_rate)


def fit_rounds(booster: Estimator, rows: Rows, stop: Stop | None, options: FitOptions) -> int:
    """Run the rounds of `stop`, or else its own. Return how many it ran."""
    library = LIBRARIES[library_of(booster)]
    if stop is not None:
        library.set(booster, {ROUNDS: stop.rounds})
        if stop.learning_rate:
            library.set(booster, {LEARNING_RATE: stop.learning_rate})
    library.never_stop(booster)
    return library.fit(booster, rows, options.deadline)
