"""Each row's time, as a whole number of periods since train began."""

from __future__ import annotations

import calendar
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kaggle_blend.lazy import pd

DAYS_IN_YEAR = 365.25
_PARTS_OF_YEAR = {"quarter": 4, "month": 12, "week": 52}
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_YEAR_AND_PART = re.compile(r"((?:19|20)\d\d)\D*(\d\d?)")
_PART_AND_YEAR = re.compile(r"\D*(\d\d?)\D+((?:19|20)\d\d)")


@dataclass(frozen=True)
class Clock:
    """`columns` tell the time, and `units` has the calendar unit of each, or "".

    A period lasts `pace` of the `measure`. Labels such as 2020-W05 divide a year into `parts`.
    """

    columns: tuple[str, ...]
    units: tuple[str, ...]
    measure: Literal["days", "years", "count"]
    parts: int = 0
    origin: float = 0.0
    pace: float = 1.0

    @classmethod
    def find(cls, train: pd.DataFrame, time_units: Mapping[str, str]) -> Clock | None:
        """None if the columns hold too few times."""
        clock = _unpaced(train, time_units)
        times = clock._times(train)
        for name, dtype in train.dtypes.items():
            if clock.measure != "days" and dtype.kind == "M":
                # A date beside a year and a week is the surer guide around New Year.
                dated = cls((name,), ("",), "days")
                if _go_together(times, dated._times(train)):
                    clock, times = dated, dated._times(train)
        if len(np.unique(times[np.isfinite(times)])) < 3:
            return None
        if clock.measure == "days" and _usual_pause(times) >= 28 and _usual_pause(times) % 7:
            clock = replace(clock, measure="years")
            times = clock._times(train)
        return replace(clock, origin=float(np.nanmin(times)), pace=_usual_pause(times))

    @property
    def year(self) -> float | None:
        """Its length in periods, if that is known."""
        if self.measure == "count":
            return None
        if self.measure == "days":
            return DAYS_IN_YEAR / self.pace
        return round(1 / self.pace, 6)

    @property
    def has_days(self) -> bool:
        """Whether a period lies within one known day."""
        return self.measure == "days" and self.pace <= 1

    def periods(self, frame: pd.DataFrame) -> np.ndarray:
        """NaN for a row with no time."""
        return np.round((self._times(frame) - self.origin) / self.pace)

    def dates(self, periods: np.ndarray) -> pd.DatetimeIndex:
        days = np.floor(self.origin + periods * self.pace + 1e-6).clip(-100_000, 100_000)
        return pd.DatetimeIndex(days.astype(np.int64).astype("datetime64[D]"))

    def years(self, periods: np.ndarray) -> np.ndarray:
        if self.measure == "days":
            return self.dates(periods).year.to_numpy()
        return np.floor(self.origin + periods * self.pace + 1e-6)

    def _times(self, frame: pd.DataFrame) -> np.ndarray:
        first = frame[self.columns[0]]
        if first.dtype.kind == "M":
            if self.measure == "years":
                return (first.dt.year + (first.dt.month - 1) / 12).to_numpy(float, na_value=np.nan)
            return (first.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
        if len(self.columns) == 1:
            return _numbers(first, self.parts)
        values = {unit: _numbers(frame[name]) for name, unit in zip(self.columns, self.units, strict=True)}
        if self.measure == "years":
            unit = next((unit for unit in _PARTS_OF_YEAR if unit in values), "month")
            count = _PARTS_OF_YEAR[unit]
            return values["year"] + (np.minimum(values.get(unit, 1), count) - 1) / count
        months = np.nan_to_num(
            12 * (values.get("year", 1970) - 1970) + values.get("month", 1) - 1 + np.zeros(len(frame))
        )
        days = months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(float)
        days += values.get("day", 1) - 1 + values.get("hour", 0) / 24
        return np.where(np.isnan(sum(values.values())), np.nan, days)


def _unpaced(train: pd.DataFrame, time_units: Mapping[str, str]) -> Clock:
    columns, units = tuple(time_units), tuple(time_units.values())
    first = train[columns[0]]
    if first.dtype.kind == "M" or (len(columns) > 1 and ("day" in units or "year" not in units)):
        return Clock(columns, units, "days")
    if len(columns) > 1:
        return Clock(columns, units, "years")
    labels = [_year_and_part(_as_label(value)) for value in first.dropna().unique()[:1_000]]
    if labels and all(labels):
        last = max(label[1] for label in labels if label)
        return Clock(columns, units, "years", next((count for count in (4, 12) if last <= count), 52))
    return Clock(columns, units, "count")


def _as_label(value: object) -> str:
    return str(value).removesuffix(".0")


def _year_and_part(label: str) -> tuple[int, int] | None:
    if "." in label:
        return None
    if (found := _YEAR_AND_PART.fullmatch(label)) and int(found[2]) <= 53:
        return int(found[1]), int(found[2])
    if found := _PART_AND_YEAR.fullmatch(label):
        return int(found[2]), int(found[1])
    return None


def _numbers(column: pd.Series, parts: int = 0) -> np.ndarray:
    if column.dtype.kind == "f" and not parts:
        return column.to_numpy(float)
    codes, values = pd.factorize(column)
    return np.array([*(_number_in(_as_label(value), parts) for value in values), np.nan])[codes]


def _number_in(label: str, parts: int) -> float:
    """Of a label such as 2020Q3, d_17 or March."""
    if parts:
        if found := _year_and_part(label):
            return found[0] + (min(found[1], parts) - 1) / parts
        return np.nan
    if digits := re.fullmatch(r"\D*(\d+)", label):
        return float(digits[1])
    return _MONTHS.get(label[:3].lower(), np.nan)


def _go_together(times: np.ndarray, days: np.ndarray) -> bool:
    known = np.isfinite(times) & np.isfinite(days)
    if known.mean() < 0.99 or not np.ptp(times[known]) or not np.ptp(days[known]):
        return False
    is_as_fine = 0.8 < len(np.unique(days[known])) / len(np.unique(times[known])) < 1.25
    return bool(is_as_fine and np.corrcoef(times[known], days[known])[0, 1] > 0.99)


def _usual_pause(times: np.ndarray) -> float:
    pauses = np.diff(np.unique(times[np.isfinite(times)]))
    if not len(pauses):
        return 1.0
    middle = np.quantile(pauses, 0.5, method="lower")
    # The mean takes out rounding, which would add up over many periods.
    return float(pauses[np.abs(pauses - middle) <= 1e-3 * middle].mean())
