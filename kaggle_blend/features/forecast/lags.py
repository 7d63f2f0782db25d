"""What a series did earlier, but never more lately than the forecast's horizon allows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.forecast.clock import Clock
from kaggle_blend.features.forecast.curves import calendar_seasons
from kaggle_blend.features.forecast.panel import Groups, Panel
from kaggle_blend.lazy import pd

WINDOWS = (1, 7, 28)
SEASONS_AVERAGED = 4
# A lag that fewer of the training rows have would mostly tell early rows from late ones.
LEAST_KNOWN = 0.4


@dataclass(frozen=True)
class Lag:
    """The mean of `count` values, `stride` periods apart, of which the latest lies `back` periods before the row."""

    back: int
    count: int
    stride: int = 1

    @property
    def name(self) -> str:
        if self.count == 1:
            return f"target {self.back} back"
        return f"mean of {self.count} targets from {self.back} back, every {self.stride}"


@dataclass(frozen=True)
class Lags:
    """`history` is series by periods, with NaN for a gap. Each series' last period is in `ends`."""

    clock: Clock
    series: Groups
    history: np.ndarray
    ends: np.ndarray
    lags: tuple[Lag, ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, y: np.ndarray, panel: Panel) -> Lags:
        """Every row must have a time, from period 0 on."""
        series, periods = Groups.of(frame, panel.keys), panel.clock.periods(frame).astype(np.int64)
        codes, count = series.codes(frame), int(periods.max()) + 1
        cells = codes * count + periods
        rows = np.bincount(cells, minlength=len(series) * count)
        history = np.bincount(cells, y, len(rows)) / np.where(rows, rows, np.nan)
        lags = [Lag(panel.horizon, window) for window in WINDOWS]
        for length in calendar_seasons(panel.clock, count):
            stride = round(length)
            if panel.clock.has_days and length == panel.clock.year:
                # The same weekday.
                stride = round(364 / panel.clock.pace)
            lags.append(Lag(stride * -(-panel.horizon // stride), SEASONS_AVERAGED, stride))
        usable = tuple(lag for lag in lags if np.mean(periods - periods.min() >= lag.back) >= LEAST_KNOWN)
        ends = pd.Series(periods).groupby(codes).max().to_numpy()
        return cls(panel.clock, series, history.reshape(-1, count).astype(np.float32), ends, usable)

    def columns(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        codes = self.series.codes(frame)
        periods = np.nan_to_num(self.clock.periods(frame), nan=-1).clip(-1, 1e15).astype(np.int64)
        columns = {}
        for lag in self.lags:
            latest = periods - lag.back
            # A row beyond the horizon goes back by whole strides to what is known.
            latest += lag.stride * np.minimum((self.ends[codes] - latest) // lag.stride, 0)
            total, known = np.zeros(len(frame)), np.zeros(len(frame))
            for step in range(lag.count):
                places = latest - step * lag.stride
                values = self.history[codes, places.clip(0)]
                is_known = (places >= 0) & (codes >= 0) & ~np.isnan(values)
                total += np.where(is_known, values, 0)
                known += is_known
            columns[lag.name] = (total / np.where(known, known, np.nan)).astype(np.float32)
        return columns
