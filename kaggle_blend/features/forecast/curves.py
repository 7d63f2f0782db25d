"""The shapes that a series may take over time. Each is a few columns, whose coefficients share one variance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from kaggle_blend.features.forecast.clock import Clock

EVEN_KNOTS = 60
MAX_HARMONIC = 64
# The share of past years' mean rise that each coming year is given.
YEARLY_RISE_KEPT = 0.5
# In counted periods: quarters, days, months, hours and weeks.
USUAL_SEASONS = (4.0, 7.0, 12.0, 24.0, 52.0, 365.25)


@dataclass(frozen=True)
class Level:
    """A random walk, straight between its `knots` and held after the last."""

    knots: np.ndarray

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        widths = np.diff(self.knots)
        ramps = ((periods[:, None] - self.knots[1:]) / widths).clip(-1, 0)
        return ramps * np.sqrt(widths / widths.sum())


@dataclass(frozen=True)
class Swing:
    """A departure from the level, which fades in about `memory` periods."""

    knots: np.ndarray
    memory: float

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        def likeness(times: np.ndarray) -> np.ndarray:
            return np.exp(-np.minimum(np.abs(times[:, None] - self.knots) / self.memory, 30))

        # Each knot adds what the one before it does not foretell.
        kept = np.exp(-np.diff(self.knots) / self.memory)
        columns = likeness(periods)
        columns[:, 1:] = (columns[:, 1:] - kept * columns[:, :-1]) / np.sqrt(1 - kept**2)
        return columns


@dataclass(frozen=True)
class Trend:
    """A slope from each of `starts`. After `end` it flattens, in about `memory` periods."""

    starts: np.ndarray
    end: float
    memory: float

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        ahead = (periods - self.end).clip(0)
        damped = np.minimum(periods, self.end) - self.memory * np.expm1(-ahead / self.memory)
        return (damped[:, None] - self.starts).clip(0) / self.end


@dataclass(frozen=True)
class YearSteps:
    """A jump at each New Year after `first`, up to `last`. If `is_steady`, one size for all, which goes on in part."""

    first: int
    last: int
    is_steady: bool = False

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        years = clock.years(periods)[:, None]
        if self.is_steady:
            ahead = years - self.last
            return np.where(ahead > 0, YEARLY_RISE_KEPT * ahead, ahead) / (self.last - self.first)
        return -1.0 * (years < np.arange(self.first + 1, self.last + 1))


@dataclass(frozen=True)
class Waves:
    """The harmonics `first` to `last` of a season. With `grows_until`, a change in the season up to that period."""

    length: float
    first: int = 1
    last: int = 1
    grows_until: float = 0.0

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        angles = 2 * np.pi / self.length * periods[:, None] * np.arange(self.first, self.last + 1)
        waves = np.hstack([np.cos(angles), np.sin(angles)])
        if self.grows_until:
            waves *= (periods[:, None] / self.grows_until).clip(0, 1) - 0.5
        return waves


@dataclass(frozen=True)
class DatePart:
    part: Literal["month", "day"]

    def columns(self, periods: np.ndarray, clock: Clock) -> np.ndarray:
        count = {"month": 12, "day": 31}[self.part]
        return np.eye(count)[getattr(clock.dates(periods), self.part) - 1] - 1 / count


Curve: TypeAlias = Level | Swing | Trend | YearSteps | Waves | DatePart


def columns_of(curves: Sequence[Curve], periods: np.ndarray, clock: Clock) -> np.ndarray:
    """A constant comes first."""
    return np.hstack([np.ones((len(periods), 1)), *(curve.columns(periods, clock) for curve in curves)])


def level_curves(ends: np.ndarray) -> list[Curve]:
    """For series that start at period 0 or later, and stop at `ends`."""
    end = float(ends.max())
    distinct, counts = np.unique(ends, return_counts=True)
    spacing = max(1.0, end / EVEN_KNOTS)
    # Closer towards the usual ends, since the forecast starts from there.
    back = np.append(0, 2.0 ** np.arange(np.log2(spacing)))
    late = distinct[np.argsort(-counts, kind="stable")[:3], None] - back
    knots = np.unique(np.concatenate([np.arange(end, 0, -spacing), late.ravel(), [0]]).round().clip(0))
    return [Level(knots), Swing(knots, 1.5 * spacing)]


def trend_curves(clock: Clock, count: int) -> list[Curve]:
    end = count - 1.0
    memory = end
    if clock.year and count < 2 * clock.year:
        # It may be part of the year's season.
        memory = end / 4
    return [Trend(np.zeros(1), end, memory), Trend(np.linspace(0, end, 10)[1:-2], end, memory)]


def step_curves(clock: Clock, count: int) -> list[Curve]:
    if clock.year is None or clock.year < 4:
        return []
    # A few days of a year do not show its level.
    margin = clock.year // 25
    first, last = map(int, clock.years(np.array([margin, count - 1 - margin])))
    if not 0 < last - first <= EVEN_KNOTS:
        return []
    if last - first < 3:
        return [YearSteps(first, last)]
    return [YearSteps(first, last), YearSteps(first, last, is_steady=True)]


def calendar_seasons(clock: Clock, count: int) -> list[float]:
    """The lengths of those that come round within `count` periods, the shortest first."""
    if clock.year is None:
        return [length for length in USUAL_SEASONS if 2 * length <= count]
    lengths = []
    if clock.has_days:
        lengths = [round(days / clock.pace, 3) for days in (1, 7)]
    return [length for length in (*lengths, clock.year) if 2 <= length <= count / 0.98]


def season_curves(clock: Clock, lengths: Sequence[float], count: int) -> Iterator[Curve]:
    for length in lengths:
        most = min(int(length / 2), MAX_HARMONIC)
        if length <= 12:
            yield Waves(length, 1, most)
        else:
            # In octaves, so that a smooth season is not given sharp detail.
            edges = [0, *(2**power for power in range(7) if 2**power < most), most]
            yield from (Waves(length, low + 1, high) for low, high in pairwise(edges))
        if count >= 4 * length:
            yield Waves(length, 1, min(most, 6), grows_until=count)
    if clock.has_days and count * clock.pace >= 90:
        yield DatePart("day")
    if clock.has_days and clock.year in lengths:
        yield DatePart("month")


def long_waves(clock: Clock, lengths: Sequence[float], count: int) -> list[Curve]:
    """Waves of one and two years that have not come round often enough to be told from a wandering level."""
    if clock.year is None or clock.year < 4:
        return []
    return [
        Waves(length) for length in (clock.year, 2 * clock.year) if length not in lengths and count >= 0.45 * length
    ]
