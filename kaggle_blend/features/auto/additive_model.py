"""A ridge regression with a bent line for each number, cross-fitted, and the effects of keys on what it leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.keys import Key, Levels
from kaggle_blend.features.auto.made import Columns, Made
from kaggle_blend.features.auto.targets import Targets
from kaggle_blend.features.auto.terms import Number, bin_numbers, quantile_edges
from kaggle_blend.features.steps import Labels
from kaggle_blend.lazy import pd

RIDGE = 10.0
PIECES = 6


@dataclass(frozen=True)
class Ramps:
    """A column that rises from 0 to 1 between each two knots, and one for gaps."""

    column: str
    knots: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, column: str) -> Ramps:
        shares = [0.002, *np.arange(1, PIECES) / PIECES, 0.998]
        return cls(column, np.unique(np.nanquantile(Number(column).values(frame), shares, method="nearest")))


@dataclass(frozen=True)
class Basis:
    ramps: tuple[Ramps, ...]
    flags: tuple[Levels, ...]

    def read(self, frame: pd.DataFrame) -> Iterator[np.ndarray]:
        # So large that the ridge leaves the intercept alone.
        yield np.full(len(frame), 1000.0)
        for ramps in self.ramps:
            values = Number(ramps.column).values(frame)
            gaps = np.isnan(values)
            values = np.where(gaps, ramps.knots[len(ramps.knots) // 2], values)
            for low, high in zip(ramps.knots, ramps.knots[1:], strict=False):
                yield (values.clip(low, high) - low) / (high - low)
            yield gaps
        for levels in self.flags:
            yield from levels.codes(frame) == np.arange(len(levels.tokens))[:, None]


@dataclass(frozen=True)
class Prediction:
    basis: Basis
    coefficients: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        # Not a product of matrices, whose rounding depends on the number of rows.
        scores = sum(weight * values for weight, values in zip(self.coefficients, self.basis.read(frame), strict=True))
        return {self.describe(): np.asarray(scores, np.float32)}

    def describe(self) -> str:
        return "prediction of an additive model"


@dataclass(frozen=True)
class Effects:
    """Each of `effects` has a row for each of `names`, and a column for each level and one for new ones."""

    subject: str
    names: tuple[str, ...]
    levels: tuple[Levels, ...]
    effects: tuple[np.ndarray, ...]

    def columns(self, frame: pd.DataFrame) -> Columns:
        total = np.zeros((len(self.names), len(frame)), np.float32)
        for levels, effects in zip(self.levels, self.effects, strict=True):
            total += effects[:, levels.codes(frame)]
        return dict(zip(self.names, total, strict=True))

    def describe(self) -> str:
        return f"the effect of {self.subject} on the target, beyond each column's trend"


@dataclass(frozen=True)
class _Fit:
    rows: np.ndarray
    held: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray


class AdditiveModel:
    """Fitted once for each inner fold, so that nothing made from it knows a row's own target, and once to all rows."""

    def __init__(self, basis: Basis, frame: pd.DataFrame, labels: Labels, targets: Targets) -> None:
        self._basis, self._frame, self._names, self._weight = basis, frame, targets.names, labels.unit_weight
        x, y = np.array(list(basis.read(frame)), float), targets.values.astype(float)
        splits = list(labels.cross_fits())
        grams, moments = [], []
        for _, held in splits:
            roots = np.sqrt(self._weight[held])
            scaled = x[:, held] * roots
            grams.append(scaled @ scaled.T)
            moments.append(scaled @ (roots[:, None] * y[held]))
        first_rows = [held[0] for _, held in splits]
        self._fits, self._scores = [], np.empty(len(frame), np.float32)
        for rows, held in [*splits, (np.arange(len(frame)), np.arange(0))]:
            used = np.isin(first_rows, rows)
            gram = np.array(grams)[used].sum(axis=0) + RIDGE * np.eye(len(x))
            coefficients = np.linalg.solve(gram, np.array(moments)[used].sum(axis=0))
            scores = coefficients.T @ x
            self._scores[held] = scores[0, held]
            residuals = _residuals(scores[:, rows], y[rows].T, self._weight[rows])
            self._fits.append(_Fit(rows, held, coefficients[:, 0], residuals))
        centred = y[:, 0] - np.average(y[:, 0], weights=self._weight)
        self.unexplained = self._weight @ (y[:, 0] - self._scores) ** 2 / max(self._weight @ centred**2, 1e-300)

    def prediction(self) -> Made:
        """Of the first target."""
        feature = Prediction(self._basis, self._fits[-1].coefficients)
        return Made(feature, {feature.describe(): self._scores})

    def effects(self, subject: str, keys: Sequence[Key], smoothing: float) -> Made:
        """The sum, over the keys, of the mean residual in a row's level."""
        totals = np.zeros((len(self._names), len(self._frame)), np.float32)
        all_levels, all_effects = [], []
        for key in keys:
            levels, codes = Levels.fit(key, self._frame)
            for fit in self._fits:
                fitted, size = codes[fit.rows], len(levels.tokens) + 1
                support = np.bincount(fitted, self._weight[fit.rows], size) + smoothing
                effects = np.array([np.bincount(fitted, errors, size) / support for errors in fit.residuals])
                totals[:, fit.held] += effects[:, codes[fit.held]]
            all_levels.append(levels)
            all_effects.append(effects.astype(np.float32))
        names = tuple(f"effect of {subject} on {name}" for name in self._names)
        feature = Effects(subject, names, tuple(all_levels), tuple(all_effects))
        return Made(feature, dict(zip(names, totals, strict=True)))


def _residuals(scores: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weighted, from the target's mean at each height of the score, which stands in for a link function."""
    residuals = np.empty(y.shape)
    for place, (score, values) in enumerate(zip(scores, y, strict=True)):
        codes = bin_numbers(score, quantile_edges(score, 24)).astype(np.intp)
        means = np.bincount(codes, weight * values) / np.bincount(codes, weight).clip(1e-9)
        residuals[place] = weight * (values - means[codes])
    return residuals
