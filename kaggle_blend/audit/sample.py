"""The same few rows of every model, which is all that the audit needs of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kaggle_blend.audit.statistics import correlations, rank_vector, ranks, standard_scores
from kaggle_blend.audit.validation import is_any_scale, why_not_probabilities
from kaggle_blend.ensemble.rescaling import MIN_SLOPE, rescaled, rescalings_of
from kaggle_blend.findings import Finding
from kaggle_blend.store.artifacts import STUB_ROWS, Artifacts
from kaggle_blend.store.model_info import COVERS_START
from kaggle_blend.store.models import PredictionSet
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.prediction_types import PredictionType

SAMPLE_VALUES, MIN_ROWS, MAX_TARGETS = 12_000, 2_000, 500
MIN_KNOWN_CELLS, ROWS_PER_GROUP = 10, 10


class OofAndTest(NamedTuple):
    """`(columns, rows)`. `test` is None where there is no real test set to judge."""

    oof: np.ndarray
    test: np.ndarray | None


class ModelFacts(NamedTuple):
    """What is known of the whole model, and not of its sample alone.

    `constant` names the parts that hold one value. `any_scale` is for scores that a blend rescales, and
    `not_probabilities` says why only `rank` can take the model. `by_estimator` is for one from our fold loop, and
    `covers_start` for one that also predicted the earliest rows of time folds.
    """

    test_span: Sequence[float]
    constant: Sequence[str]
    any_scale: bool
    not_probabilities: str | None
    by_estimator: bool
    covers_start: bool


@dataclass(frozen=True)
class PredictionSample:
    """`oof` and `test` are `(columns, rows)` estimates of the sampler's `y`. `oof` is NaN where that is.

    `given` has the same columns before any rescaling, and `spread` how far each is said to be off, if it is.
    `whole` has all of the model's columns, and `ranks` the rank vectors of `oof` and `test`.
    """

    name: str
    oof: np.ndarray
    test: np.ndarray | None
    given: OofAndTest
    spread: OofAndTest | None
    whole: OofAndTest
    facts: ModelFacts
    ranks: OofAndTest
    # What `check_model` finds, if that is known already.
    findings: Sequence[Finding] | None = None


def covered_by(*samples: PredictionSample) -> RowSelection:
    """The rows for which all have predictions. A blend of time folds lacks the first."""
    lacking = np.any([np.isnan(sample.oof).all(axis=0) for sample in samples], axis=0)
    if lacking.any():
        return np.flatnonzero(~lacking)
    return slice(None)


class RowSampler:
    """Chooses the rows, and the columns if there are thousands.

    `expected` is `(columns, rows)` of what a perfect model would say, with NaN where the target is unknown.
    `y` is the same, but standardised where predictions have no units.
    """

    def __init__(self, artifacts: Artifacts, prediction: PredictionType) -> None:
        self.artifacts, self.task, self.prediction = artifacts, artifacts.task, prediction
        truth, usable = artifacts.truth, artifacts.folds.numbers >= 0
        if truth.known is not None:
            usable &= truth.known.reshape(len(truth), -1).any(axis=1)
        self._max_rows = max(MIN_ROWS, SAMPLE_VALUES // prediction.width)
        self.rows = self._some(self._in_few_groups(np.flatnonzero(usable), truth.by), self._max_rows)
        self.test_rows = self._some(np.arange(artifacts.manifest.test_rows), self._max_rows)
        self.folds, self.truth = artifacts.folds.numbers[self.rows], truth.take(self.rows)
        expected = prediction.expected(self.truth.y).T.astype(float)
        counts = np.count_nonzero(~np.isnan(expected), axis=1)
        self.columns = np.flatnonzero(counts >= min(MIN_KNOWN_CELLS, counts.max()))
        if not prediction.has_class_columns:
            self.columns = self._some(self.columns, MAX_TARGETS)
        self.y = self.expected = expected[self.columns]
        if not prediction.has_target_units:
            self.y = standard_scores(self.y, prediction.is_order_only)
        if self.truth.by is None:
            self.groups = None
        else:
            self.groups = np.unique(self.truth.by, return_inverse=True)[1]
        # Rows of one unit are not independent evidence.
        if self.truth.units is None:
            self.rows_per_unit = 1.0
        else:
            self.rows_per_unit = len(self.rows) / len(np.unique(self.truth.units))
        if self.truth.groups is not None:
            # Those of one group are partly so.
            self.rows_per_unit = max(self.rows_per_unit, (len(self.rows) / len(np.unique(self.truth.groups))) ** 0.5)

    @staticmethod
    def _some(indices: np.ndarray, most: int) -> np.ndarray:
        if len(indices) <= most:
            return indices
        return np.sort(np.random.default_rng(0).choice(indices, most, replace=False))

    def _in_few_groups(self, rows: np.ndarray, by: np.ndarray | None) -> np.ndarray:
        """Few enough for a sample to hold several rows of each, which can be compared."""
        if by is None or len(rows) <= self._max_rows:
            return rows
        groups = np.flatnonzero(np.bincount(by[rows]))
        chosen = self._some(groups, max(self._max_rows // ROWS_PER_GROUP, len(groups) * self._max_rows // len(rows)))
        return rows[np.isin(by[rows], chosen)]

    def name_of(self, column: int) -> str:
        if self.prediction.has_class_columns:
            labels = self.task.classes
        else:
            labels = self.task.targets
        return str(labels[self.columns[column]])

    def noise(self, rows: float | np.ndarray) -> Any:
        """The standard error of a correlation over so many of the sample's rows."""
        return np.sqrt(self.rows_per_unit / np.maximum(rows, 1))

    def row_sample(self, name: str, arrays: PredictionSet, info: Mapping[str, Any] | None = None) -> PredictionSample:
        """`info` is the model's footer, which says how it was made."""
        oof, test, span = self._rows_of(arrays.oof, self.rows), None, (0.0, 0.0)
        constant = []
        if _is_constant(oof.T) and _is_constant(arrays.oof):
            constant = ["OOF"]
        if arrays.test is not None and len(arrays.test) > STUB_ROWS:
            test = self._rows_of(arrays.test, self.test_rows)
            if arrays.test.shape[1] == self.prediction.width:
                points = self.prediction.point(arrays.test)
            else:
                points = test
            span = float(points.min()), float(points.max())
            constant += ["test"] if _is_constant(test.T) and _is_constant(arrays.test) else []
        info = info or {}
        facts = ModelFacts(
            span,
            constant,
            is_any_scale(arrays.oof, self.artifacts),
            why_not_probabilities(name, arrays, self.artifacts),
            bool(info.get("signature")) and "estimator" in (info.get("params") or {}),
            bool(info.get(COVERS_START)),
        )
        return self.sample_of(name, OofAndTest(oof, test), facts)

    def _rows_of(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        some = values[rows]
        if some.shape[1] != self.prediction.width:
            some = self.prediction.to_model(self.prediction.encode(some.astype(float)))
        return np.ascontiguousarray(some.T)

    def sample_of(
        self, name: str, whole: OofAndTest, facts: ModelFacts, ranked: OofAndTest | None = None
    ) -> PredictionSample:
        """From all of a model's columns on the sampled rows, and its rank vectors if they are known."""
        prediction, oof, test = self.prediction, whole.oof.T, None if whole.test is None else whole.test.T
        compared = given = self._compared_columns(
            prediction.point(oof), None if test is None else prediction.point(test)
        )
        if facts.any_scale:
            rescalings = rescalings_of(oof, self.truth)
            compared = self._compared_columns(
                rescaled(oof, rescalings), None if test is None else rescaled(test, rescalings)
            )
        elif facts.not_probabilities:
            compared = OofAndTest(_as_shares(given.oof), None if given.test is None else _as_shares(given.test))
        if not prediction.has_target_units:
            # Each standard score becomes an estimate of `y`, so that errors can be compared.
            slopes = correlations(compared.oof, self.y).clip(MIN_SLOPE)[:, None]
            compared = OofAndTest(slopes * compared.oof, None if compared.test is None else slopes * compared.test)
        spread = prediction.spread(oof)
        spreads = None
        if spread is not None:
            spreads = self._compared_columns(spread, None if test is None else prediction.spread(test))
        ranked = ranked or OofAndTest(
            rank_vector(compared.oof), None if compared.test is None else rank_vector(compared.test)
        )
        return PredictionSample(name, compared.oof, compared.test, given, spreads, whole, facts, ranked)

    def _compared_columns(self, oof: np.ndarray, test: np.ndarray | None) -> OofAndTest:
        """From `(rows, columns)`."""
        known = np.where(np.isnan(self.y), np.nan, oof.T[self.columns].astype(float))
        return OofAndTest(known, None if test is None else test.T[self.columns].astype(float))


def _is_constant(values: np.ndarray) -> bool:
    return len(values) > 5 and not np.any(np.fmax.reduce(values) > np.fmin.reduce(values))


def _as_shares(columns: np.ndarray) -> np.ndarray:
    return ranks(columns).astype(float) / columns.shape[1]
