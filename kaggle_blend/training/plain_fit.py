"""Fitting one estimator or Pipeline to plain values or class codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, warn
from kaggle_blend.estimators import last_step, predict_argument, weight_argument
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.base import Learner
from kaggle_blend.models.early_stopping import fit_and_stop, round_limit
from kaggle_blend.models.objectives import is_ranker, query_argument
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import Target
from kaggle_blend.training.fold import Features, take_rows


@dataclass(frozen=True)
class Rows:
    """Row i has the features `x[places[i]]`. A soft label makes several rows of one. `by` are a ranker's queries."""

    x: Features
    places: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    by: np.ndarray | None
    splitter: InnerSplitter

    @classmethod
    def of(cls, x: Features, truth: GroundTruth, splitter: InnerSplitter | None = None) -> "Rows":
        """Those with an answer."""
        every = np.arange(len(truth))
        rows = cls(x, every, truth.y, truth.weight, truth.by, splitter or InnerSplitter.of_rows(len(truth)))
        return rows if truth.known is None else rows.take(every[truth.known])

    def take(self, rows: np.ndarray) -> "Rows":
        weight, by = (None if values is None else values[rows] for values in (self.weight, self.by))
        return Rows(self.x, self.places[rows], self.y[rows], weight, by, self.splitter.take(rows))

    def with_y(self, y: np.ndarray) -> "Rows":
        return replace(self, y=y)

    def plain(self, target: Target) -> "Rows":
        plain = target.plain(self.y)
        if plain.rows is None or plain.weight is None:
            return self.with_y(plain.y)
        rows = self.take(plain.rows)
        return replace(rows, y=plain.y, weight=plain.weight * (1 if rows.weight is None else rows.weight))

    def features(self) -> Features:
        """A copy, which a model may change."""
        return take_rows(self.x, self.places)

    def distinct(self) -> tuple["Rows", np.ndarray | None]:
        """Each row of features once, with its likeliest class; and where each row went, if any were merged."""
        if self.weight is None or np.bincount(self.places).max() == 1:
            return self, None
        order = np.lexsort((-self.weight, self.places))
        _, first = np.unique(self.places[order], return_index=True)
        return self.take(order[first]), np.unique(self.places, return_inverse=True)[1]


@dataclass(frozen=True)
class PlainFit:
    """With `patience`, a booster stops on the validation rows. `quick` is for one of very many fits."""

    name: str
    patience: int | None
    seed: int | None
    quick: bool

    def run(self, model: Any, rows: Rows, validation: Rows) -> dict[str, float]:
        """Return what fitting chose."""
        last, steps = last_step(model), steps_of(model)
        if is_ranker(last):
            rows, validation = (_by_query(own) for own in (rows, validation))
        (once, copies), weight, splitter = rows.distinct(), rows.weight, rows.splitter
        is_ours = any(isinstance(step, Learner | TabularPreprocessor) for step in steps)
        if not (self.patience or is_ours or is_ranker(last) or copies is not None):
            model.fit(rows.features(), rows.y.copy(), **weight_argument(model, weight))
            return {}
        # A Pipeline cannot transform validation rows for its last step, so the steps are fitted one by one.
        x, y, x_valid = once.features(), once.y.copy(), validation.features() if self.patience else None
        for step in steps[:-1]:
            if hasattr(step, "fit_resample"):
                x, y = step.fit_resample(x, y)
                splitter = InnerSplitter.of_rows(len(y))
                continue
            units = {"units": once.splitter.units} if isinstance(step, TabularPreprocessor) else {}
            x = step.fit_transform(x, y, **units) if hasattr(step, "fit_transform") else step.fit(x, y).transform(x)
            x_valid = step.transform(x_valid) if self.patience else None
        if copies is not None:
            x, y = take_rows(x, copies), rows.y
        more = query_argument(last, rows.by)
        if isinstance(last, Learner):
            more = {"splitter": splitter, "seed": self.seed, "quick": self.quick}
        if not self.patience:
            last.fit(x, y, **weight_argument(last, weight), **more)
            return last.chosen_settings() if isinstance(last, Learner) else {}
        limit, stopping = round_limit(last), (x_valid, validation.y, validation.weight)
        report = fit_and_stop(last, (x, y, weight), stopping, self.patience, more, query_argument(last, validation.by))
        if report["best_iteration"] >= limit:
            warn(f"{self.name!r} did not stop early within its {limit:,} rounds. Raise n_estimators or iterations.")
        return report


def _by_query(rows: Rows) -> Rows:
    if rows.by is None:
        raise BlendError(
            "It is a ranker, and needs each row's query: by= (--by) in `init`, and no extra rows. "
            "Choose a classifier or a regressor, or give a function of one fold."
        )
    return rows.take(np.argsort(rows.by, kind="stable"))


def steps_of(model: Any) -> list[Any]:
    """A Pipeline's steps, with those of any inside it."""
    if not hasattr(model, "steps"):
        return [] if model is None or isinstance(model, str) else [model]
    return [step for _, part in model.steps for step in steps_of(part)]


def predict_values(model: Any, x: Features) -> np.ndarray:
    values = np.asarray(model.predict(x, **predict_argument(model)), float)
    if values.size != x.shape[0]:
        raise BlendError(
            f"It predicts an array of shape {values.shape}, and is fitted to one column at a time. "
            "Choose a loss with one output, or give a function of one fold."
        )
    return values.ravel()
