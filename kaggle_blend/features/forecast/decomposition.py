"""Series as sums of layers: what all share, what those of one store or product share, and what is left to each.

Each layer has its own level, trend, seasons and holidays, as far as the series support them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.features.forecast.clock import Clock
from kaggle_blend.features.forecast.covariates import Covariates
from kaggle_blend.features.forecast.curves import (
    Curve,
    calendar_seasons,
    columns_of,
    level_curves,
    long_waves,
    season_curves,
    step_curves,
    trend_curves,
)
from kaggle_blend.features.forecast.holidays import Holidays
from kaggle_blend.features.forecast.panel import Groups, Panel
from kaggle_blend.features.forecast.seasons import comes_round, find_seasons
from kaggle_blend.features.forecast.shrinkage import BlockRidge
from kaggle_blend.lazy import pd

# The mean of fewer series is mostly their own noise.
MIN_SERIES_TO_SHARE = 4
# The log-likelihood that long waves and trends must add, and more for each further series.
LONG_WAVE_EVIDENCE, TREND_EVIDENCE, EVIDENCE_PER_SERIES = 5.0, 1.5, 0.5
# In mean absolute errors.
OUTLIER = 4.0


@dataclass(frozen=True)
class Layer:
    """`coefficients` has a row for each of the `groups`. Their `offsets` are their usual sizes."""

    groups: Groups
    offsets: np.ndarray
    curves: tuple[Curve, ...]
    coefficients: np.ndarray
    holidays: Holidays | None = None

    def movement(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        """Groups by periods, without the offsets."""
        table = self.coefficients @ columns_of(self.curves, periods, clock).T
        if self.holidays is not None:
            table += self.holidays.table(clock.dates(periods))
        return table


@dataclass(frozen=True)
class Decomposition:
    """Its `clock` counts periods from the first that it saw, and `end` is the last."""

    clock: Clock
    layers: tuple[Layer, ...]
    covariates: Covariates
    end: int

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        """A new series gets the layers that it shares with others, and a row with no time the last period."""
        periods, places = np.unique(np.nan_to_num(self.clock.periods(frame), nan=self.end), return_inverse=True)
        values = self.covariates.predict(frame)
        for layer in self.layers:
            codes = layer.groups.codes(frame)
            table = layer.offsets[:, None] + layer.movement(periods, self.clock)
            values += np.where(codes >= 0, table[codes, places], 0)
        return values


@dataclass(frozen=True)
class _Table:
    """Groups by periods: the mean of each cell's rows, and its weight, which is 0 for an empty one."""

    values: np.ndarray
    weights: np.ndarray

    @property
    def is_known(self) -> np.ndarray:
        return self.weights > 0

    @property
    def spreads(self) -> np.ndarray:
        """Each group's usual change from one period to the next."""
        pairs = self.is_known[:, 1:] & self.is_known[:, :-1]
        squares, counts = (np.diff(self.values) ** 2 * pairs).sum(axis=1), pairs.sum(axis=1)
        is_moving = squares > 1e-20
        if not is_moving.any():
            return np.ones(len(counts))
        usual = np.median(squares[is_moving] / counts[is_moving])
        return np.sqrt((squares + usual) / (counts + 1) / 2)


def decompose(frame: pd.DataFrame, values: np.ndarray, panel: Panel) -> Decomposition:
    """Every row must have a time."""
    return _Fitter(frame, values, panel).run()


class _Fitter:
    def __init__(self, frame: pd.DataFrame, values: np.ndarray, panel: Panel) -> None:
        self.frame, self.values, self.panel = frame, values, panel
        periods = panel.clock.periods(frame)
        self.clock = replace(panel.clock, origin=panel.clock.origin + periods.min() * panel.clock.pace)
        self.periods = (periods - periods.min()).astype(np.int64)
        self.count = int(self.periods.max()) + 1
        self.times = np.arange(self.count, dtype=float)
        columns = dict.fromkeys([(), *((name,) for name in panel.shared), panel.keys])
        self.groups = [Groups.of(frame, names) for names in columns]
        self.codes = [groups.codes(frame) for groups in self.groups]
        self.series = self.codes[-1]
        self.weight = np.ones(len(frame))
        self.levels = level_curves(pd.Series(self.periods).groupby(self.series).max().to_numpy())

    def run(self) -> Decomposition:
        order = np.lexsort((self.periods, self.series))
        is_pair = np.diff(self.series[order]) == 0
        earlier, later = order[:-1][is_pair], order[1:][is_pair]
        covariates = Covariates.of(self.frame, self.panel.covariates).refitted(self.frame, self.values, earlier, later)
        left = self.values - covariates.predict(self.frame)
        # A noisy series says less about what it shares with others.
        spreads = self._table(left, self.series).spreads
        self.weight = 1 / np.maximum(spreads, np.median(spreads) / 2)[self.series] ** 2
        layers = self._flat_layers(left)
        left -= sum(layer.offsets[codes] for layer, codes in zip(layers, self.codes, strict=True))
        moving = range(len(layers))
        if len(self.groups[-1]) < MIN_SERIES_TO_SHARE:
            moving = moving[-1:]
        for place in moving:
            layers[place] = self._fitted(layers[place], self._table(left, self.codes[place]))
            left -= self._movement(layers[place], place)
        if covariates.terms:
            # A promotion that falls on weekends can be told from them only now.
            left += covariates.predict(self.frame)
            covariates = covariates.refitted(self.frame, left, earlier, later)
            left -= covariates.predict(self.frame)
        for place in moving:
            left += self._movement(layers[place], place)
            layers[place] = self._fitted(layers[place], self._table(left, self.codes[place]))
            left -= self._movement(layers[place], place)
        return Decomposition(self.clock, tuple(layers), covariates, self.count - 1)

    def _movement(self, layer: Layer, place: int) -> np.ndarray:
        return layer.movement(self.times, self.clock)[self.codes[place], self.periods]

    def _means(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, self.weight * values) / np.bincount(codes, self.weight).clip(1e-300)

    def _flat_layers(self, values: np.ndarray) -> list[Layer]:
        """A series that starts late is sized against the others of its time."""
        sizes = self._means(values, self.series)[self.series]
        if len(self.groups[-1]) >= MIN_SERIES_TO_SHARE:
            for _ in range(5):
                common = self._means(values - sizes, self.periods)[self.periods]
                sizes = self._means(values - common, self.series)[self.series]
        layers = []
        for groups, codes in zip(self.groups, self.codes, strict=True):
            offsets = np.bincount(codes, sizes) / np.bincount(codes)
            sizes = sizes - offsets[codes]
            layers.append(Layer(groups, offsets, (), np.zeros((len(groups), 1))))
        return layers

    def _table(self, values: np.ndarray, codes: np.ndarray) -> _Table:
        shape, cells = (codes.max() + 1, self.count), codes * self.count + self.periods
        totals = np.bincount(cells, self.weight, shape[0] * shape[1]).reshape(shape)
        sums = np.bincount(cells, self.weight * values, totals.size).reshape(shape)
        shares = totals / totals.max(axis=1, keepdims=True)
        # Rounded, so that groups with nearly the same gaps are solved together.
        weights = np.where(totals > 0, 4 ** np.round(np.log2(shares.clip(1e-6)) / 2), 0)
        return _Table(sums / totals.clip(1e-300), weights.astype(np.float32))

    def _fitted(self, layer: Layer, table: _Table) -> Layer:
        if self.count < 2:
            return layer
        layer = self._with_curves(layer, self._ordinary(layer, table))
        if not (self.clock.has_days and self.count * self.clock.pace > 366):
            return layer
        errors = table.values - replace(layer, holidays=None).movement(self.times, self.clock)
        return replace(layer, holidays=Holidays.fit(errors, table.is_known, self.clock.dates(self.times)))

    def _ordinary(self, layer: Layer, table: _Table) -> _Table:
        """Without the holidays and the outliers that the layer shows so far, which would bend its curves."""
        if not layer.curves and layer.holidays is None:
            return table
        errors = (table.values - layer.movement(self.times, self.clock)) * table.is_known
        sizes = np.abs(errors).sum(axis=1, keepdims=True) / table.is_known.sum(axis=1, keepdims=True)
        smooth = replace(layer, holidays=None).movement(self.times, self.clock)
        return replace(table, values=smooth + errors.clip(-OUTLIER * sizes, OUTLIER * sizes))

    def _with_curves(self, layer: Layer, table: _Table) -> Layer:
        spreads = table.spreads[:, None]
        values = table.values / spreads
        lengths = calendar_seasons(self.clock, self.count)
        if self.clock.year is None:
            lengths = [length for length in lengths if comes_round(values, table.is_known, length)]
        lengths += find_seasons(values, table.is_known, lengths)
        waves = long_waves(self.clock, lengths, self.count)
        trends, steps = trend_curves(self.clock, self.count), step_curves(self.clock, self.count)
        curves = [*self.levels, *season_curves(self.clock, lengths, self.count), *waves, *trends, *steps]
        widths = [1, *(curve.columns(self.times[:1], self.clock).shape[1] for curve in curves)]
        ridge = BlockRidge(columns_of(curves, self.times, self.clock), widths, values, table.weights)

        def blocks(chosen: list[Curve]) -> np.ndarray:
            return np.array([False, *(any(curve is other for other in chosen) for curve in curves)])

        # Trends and long waves carry far ahead what may be chance, so they must earn their place. A trend beside
        # yearly steps would cancel against the season in train, and not after it.
        margin = EVIDENCE_PER_SERIES * (ridge.sampled_series - 1)
        is_allowed = ~blocks(trends)
        prior, sloped = ridge.learn(is_allowed), ridge.learn(~blocks(steps))
        needed = TREND_EVIDENCE + margin
        if prior.variances[blocks(steps[1:])].any():
            # The steady steps are a trend too, and the rarer kind.
            needed = -TREND_EVIDENCE
        if sloped.evidence > prior.evidence + needed:
            prior, is_allowed = sloped, ~blocks(steps)
        if prior.variances[blocks(waves)].any():
            plain = ridge.learn(is_allowed & ~blocks(waves))
            if prior.evidence < plain.evidence + LONG_WAVE_EVIDENCE + margin:
                prior = plain
        kept = tuple(curve for curve, variance in zip(curves, prior.variances[1:], strict=True) if variance)
        return replace(layer, curves=kept, coefficients=spreads * ridge.coefficients(prior))
