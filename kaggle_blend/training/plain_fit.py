"""Fitting one estimator or Pipeline to plain values or class codes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.estimators import Estimator, last_step, unfitted, weight_argument
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.boosting.library import Library, Stop
from kaggle_blend.models.boosting.rounds import Split, find_rounds, fit_rounds, library_for
from kaggle_blend.models.learner import Learner, Report
from kaggle_blend.models.objectives import is_ranker
from kaggle_blend.models.rows import FitOptions, Rows, take_rows


def steps_of(model: Estimator) -> list[Estimator]:
    """A Pipeline's steps, with those of any inside it."""
    if hasattr(model, "steps"):
        return [step for _, part in model.steps for step in steps_of(part)]
    if model is None or isinstance(model, str):
        return []
    return [model]


def fit_plain(name: str, model: Estimator, rows: Rows, options: FitOptions) -> Report:
    """Return what fitting chose."""
    last, earlier = last_step(model), steps_of(model)[:-1]
    if is_ranker(last):
        rows = _by_query(rows)
    else:
        rows = replace(rows, queries=None)
    if isinstance(last, Learner):
        report = last.fit_rows(_through(earlier, rows), options)
        if options.patience:
            return {"best_iteration": report["rounds"]}
        return report
    library = library_for(last)
    if library and (options.patience or options.rounds or options.deadline.is_set or is_ranker(last)):
        return _fit_booster(name, library, model, rows, options)
    if rows.sources is None:
        model.fit(rows.x.copy(), rows.y.copy(), **weight_argument(model, rows.weight))
    else:
        rows = _through(earlier, rows)
        last.fit(rows.x.copy(), rows.y.copy(), **weight_argument(last, rows.weight))
    return {}


def _fit_booster(name: str, library: Library, model: Estimator, rows: Rows, options: FitOptions) -> Report:
    booster, earlier = last_step(model), steps_of(model)[:-1]
    stop = None
    report: Report = {}
    if options.rounds:
        stop = Stop(options.rounds, options.learning_rate)
    elif options.patience:
        stop = find_rounds(booster, rows, options, partial(_prepared, earlier))
        report["best_iteration"] = stop.rounds
        if stop.learning_rate:
            report["learning_rate"] = stop.learning_rate
        if stop.rounds >= (limit := library.round_limit(booster)):
            warn(f"{name!r} did not stop early within its {limit:,} rounds. Raise n_estimators or iterations.")
    fit_rounds(booster, _through(earlier, rows), stop, options)
    return report


def _through(steps: Sequence[Estimator], rows: Rows) -> Rows:
    """Fit the steps, and return what they make of the rows. They see a row with a soft label only once."""
    if not steps:
        return rows
    once, places = rows.distinct()
    x, y = once.x.copy(), once.y.copy()
    for step in steps:
        if hasattr(step, "fit_resample"):
            if rows.weight is not None or rows.queries is not None:
                raise BlendError(f"{type(step).__name__} changes the rows, and would lose their weights or groups.")
            x, y = step.fit_resample(x, y)
            rows = replace(rows, y=np.asarray(y), splitter=InnerSplitter.of_rows(len(y)))
        elif hasattr(step, "fit_transform"):
            x = step.fit_transform(x, y)
        else:
            x = step.fit(x, y).transform(x)
    return replace(rows, x=x if rows.sources is None else take_rows(x, places))


def _prepared(steps: Sequence[Estimator], split: Split) -> Split:
    """With copies of the steps, which do not see the watched rows."""
    steps = [unfitted(step) for step in steps]
    fitted, x = _through(steps, split.fitted), split.watched.x
    for step in steps:
        if not hasattr(step, "fit_resample"):
            x = step.transform(x)
    return Split(fitted, replace(split.watched, x=x))


def _by_query(rows: Rows) -> Rows:
    if rows.queries is None:
        raise BlendError(
            "It is a ranker, and needs each row's query: by= (--by) in `init`, and no extra rows. "
            "Choose a classifier or a regressor, or give a function of one fold."
        )
    return rows.take(np.argsort(rows.queries, kind="stable"))
