"""The columns that may tell the time, and each row's time as a number."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kaggle_blend.features.date_parsing import SEPARATORS, parse_dates
from kaggle_blend.io.dtypes import date_readings, is_text
from kaggle_blend.lazy import pc, pd
from kaggle_blend.schema.split.columns import Column, words_in

# A few cells may be gaps or slips.
MIN_READABLE = 0.9
# Each unit's words, and its largest value.
_UNITS = {
    "year": (r"(iso)?(years?|yr|yyyy|anno|ano|annee|jahr)", 2200),
    "quarter": (r"quarter(ofyear)?|qtr", 4),
    "month": (r"month(ofyear|num)?|mo|mon|mnth|mth|mm|mes|mois|monat", 12),
    "week": (r"(iso)?week(ofyear|num|no)?|wk|woy|semana|woche", 53),
    "day": (r"days?|dayof(month|year)|doy|dd|dia|jour", 366),
    "hour": (r"hour(ofday)?|hr|hh|hora", 24),
}
_WEEKDAY = re.compile(r"day_?of_?(the_?)?week|week_?day|week_?end", re.IGNORECASE)
_TIME_WORD = re.compile(
    r"t|d|dt|ts|date\w*|\w*(date|time|stamp)|(time)?step|period\w*|era|epoch|tick|season|round|gameweek|semester"
    r"|minutes?|seconds?|hours|weeks|months|year(month|week)|yyyymm(dd)?|fecha|datum|"
    + "|".join(words for words, _ in _UNITS.values())
)
_MONTHS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}
_YEAR_AND_PART = r"^((?:19|20)\d\d)[-_/ ]?[WwQqMm]?(\d\d?)$"
_PART_AND_YEAR = r"^[WwQqMm]?(\d\d?)[-_/. ]((?:19|20)\d\d)$"
_WORD_AND_NUMBER = r"^([A-Za-z]+)[-_ ]?(\d{1,9})$"
_SEASON = r"^((?:19|20)\d\d) ?[-/_] ?(?:19|20)\d\d$"
_MONTH = "(?:" + "|".join(_MONTHS) + ")[a-z]*"
_DATE_LIKE = rf"(?i)\d+[-/.]\d+[-/.]\d\d|\d年\d+月\d|\b{_MONTH}\W+\d\d|^\d*{_MONTH}\d{{4}}|^\d{{4}}\W{_MONTH}$"


class Kind(IntEnum):
    """How sure it is that the values are times."""

    NUMBER = 0
    NAMED = 1
    DATE = 2


@dataclass(frozen=True)
class Times:
    """`values` are evenly scaled, and NaN where a row has no time. Train's rows come first."""

    names: list[str]
    values: np.ndarray
    train_rows: int
    kind: Kind

    @property
    def train(self) -> np.ndarray:
        return self.values[: self.train_rows]

    @property
    def test(self) -> np.ndarray:
        return self.values[self.train_rows :]


def is_time_name(name: str) -> bool:
    return any(_TIME_WORD.fullmatch(word) for word in words_in(name))


def calendar_unit(name: str) -> str | None:
    """That of its first word for one, so that `week_of_year` is a week."""
    if _WEEKDAY.search(name):
        return None
    for word in words_in(name):
        for unit, (pattern, _) in _UNITS.items():
            if re.fullmatch(pattern, word):
                return unit
    return None


def possible_times(columns: Sequence[Column]) -> Iterator[Times]:
    calendars = list(_calendars(columns))
    # The days of a month start again with each month, so alone they are no time.
    recurring = {part.name for parts in calendars for larger, part in pairwise(parts) if _recurs(part, larger)}
    for parts in (*([column] for column in columns), *calendars):
        times = None if parts[0].name in recurring else read_times(parts)
        if times and min(np.isfinite(times.train).mean(), np.isfinite(times.test).mean()) >= MIN_READABLE:
            yield times


def _recurs(part: Column, larger: Column) -> bool:
    """A `month` is no part of a `birth_year`, and one that counts on has each value in one year only."""
    if _subject(part.name) != _subject(larger.name):
        return False
    pairs = part.train_codes.astype(np.int64) * (int(larger.codes.max()) + 2) + larger.train_codes
    return len(pd.unique(pairs)) > 1.5 * part.levels


def _subject(name: str) -> set[str]:
    """Its words apart from those for units."""
    return {word for word in words_in(name) if not calendar_unit(word)} - {"of", "the", "no", "num", "number"}


def read_times(parts: Sequence[Column]) -> Times | None:
    """From one column, or from several such as a year and a week."""
    if len(parts) == 1:
        return _of_one(parts[0])
    values = np.zeros(len(parts[0].values))
    for part in parts:
        numbers = _calendar_numbers(part)
        if numbers is None:
            return None
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        values = values * (high - low + 1) + numbers - low
    return Times([part.name for part in parts], values, parts[0].train_rows, Kind.DATE)


def _calendars(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Each column of a large unit, with those that divide it."""
    by_unit: dict[str, list[Column]] = {unit: [] for unit in _UNITS}
    for column in columns:
        if (unit := calendar_unit(column.name)) and _calendar_numbers(column) is not None:
            by_unit[unit].append(column)

    def within(unit: str, least: int = 0) -> list[Column]:
        for column in by_unit[unit]:
            numbers = _calendar_numbers(column)
            if numbers is not None and least <= np.nanmax(numbers) <= _UNITS[unit][1]:
                return [column]
        return []

    days = within("day") + within("hour") * bool(within("day"))
    for year in by_unit["year"][:4]:
        if within("day", least=32):
            yield [year, *within("day", least=32), *within("hour")]
        elif within("month"):
            yield [year, *within("month"), *days]
        if within("week") or within("quarter"):
            yield [year, *(within("week") or within("quarter"))]
    if days and within("month"):
        yield [*within("month"), *days]
    if by_unit["day"] and within("hour"):
        yield [by_unit["day"][0], *within("hour")]


def _calendar_numbers(column: Column) -> np.ndarray | None:
    numbers = column.numbers
    if is_text(column.values):
        starts = pc.utf8_lower(pc.utf8_slice_codeunits(column.values, 0, 3))
        numbers = pc.index_in(starts, pa.array(list(_MONTHS))).cast(pa.float64()).to_numpy() + 1
    if numbers is None or column.has_fractions or np.isnan(numbers).all():
        return None
    return numbers


def _of_one(column: Column) -> Times | None:
    def found(values: np.ndarray, kind: Kind) -> Times:
        return Times([column.name], values, column.train_rows, kind)

    kind = Kind.NAMED if is_time_name(column.name) else Kind.NUMBER
    if pa.types.is_timestamp(column.values.type) or pa.types.is_date(column.values.type):
        return found(_seconds(column.values.to_pandas(date_as_object=False)), Kind.DATE)
    if column.values.null_count == len(column.values):
        return None
    if (numbers := column.numbers) is not None:
        if not column.has_fractions and (dates := _packed_dates(numbers, kind)) is not None:
            return found(dates, Kind.DATE)
        return found(numbers, kind)
    if not is_text(column.values):
        return None
    head = column.values[:1_000].drop_null()
    for pattern, groups in ((_YEAR_AND_PART, (1, 2)), (_PART_AND_YEAR, (2, 1))):
        if _mostly(head, pattern):
            years, parts = (_extracted(column.values, pattern, group) for group in groups)
            return found(years * np.nanmax(parts) + parts, Kind.DATE)
    if _mostly(head, _SEASON):
        return found(_extracted(column.values, _SEASON, 1), Kind.DATE)
    if _mostly(head, _DATE_LIKE):
        return found(_dates(column), Kind.DATE)
    if _mostly(head, _WORD_AND_NUMBER):
        words = pc.replace_substring_regex(head, _WORD_AND_NUMBER, r"\1").unique().to_pylist()
        if len(words) == 1 and (kind == Kind.NAMED or (len(words[0]) > 1 and is_time_name(words[0]))):
            return found(_extracted(column.values, _WORD_AND_NUMBER, 2), Kind.NAMED)
        if words in (["d"], ["t"]):
            return found(_extracted(column.values, _WORD_AND_NUMBER, 2), Kind.NUMBER)
    return None


def _mostly(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(len(text)) and pc.mean(pc.match_substring_regex(text, pattern)).as_py() >= MIN_READABLE


def _extracted(text: pa.ChunkedArray, pattern: str, group: int) -> np.ndarray:
    matching = pc.if_else(pc.match_substring_regex(text, pattern), text, None)
    numbers: np.ndarray = pc.replace_substring_regex(matching, pattern, f"\\{group}").cast(pa.float64()).to_numpy()
    return numbers


def _seconds(dates: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    stamps = pd.DatetimeIndex(dates).tz_localize(None).to_numpy()
    seconds: np.ndarray = (stamps - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    return seconds


def _packed_dates(numbers: np.ndarray, kind: Kind) -> np.ndarray | None:
    """20240131, or under a name of time 202401, which would otherwise jump at the end of each month or year."""
    if np.isnan(numbers).all():
        return None
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    if low >= 1900_01_01 and high <= 2100_12_31:
        codes, distinct = pd.factorize(numbers)
        dates = pd.to_datetime(distinct.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
        if not dates.hasnans:
            return _seconds(dates.take(codes, fill_value=pd.NaT))
    if kind == Kind.NAMED and low >= 1900_00 and high <= 2100_53 and (last := np.nanmax(numbers % 100)) <= 53:
        periods: np.ndarray = numbers // 100 * last + numbers % 100
        return periods
    return None


def _dates(column: Column) -> np.ndarray:
    with suppress(pa.ArrowInvalid):
        return _seconds(column.values.cast(pa.timestamp("us")).to_pandas())
    text = pc.if_else(pc.match_substring_regex(column.values, _DATE_LIKE), column.values, None).to_pandas()
    if readings := date_readings(text):
        return _steadiest(readings)
    # Train and test may each have a spelling of their own.
    return np.concatenate([_of_one_file(text[: column.train_rows]), _of_one_file(text[column.train_rows :])])


def _of_one_file(text: pd.Series) -> np.ndarray:
    if readings := date_readings(text):
        return _steadiest(readings)
    codes, distinct = pd.factorize(text)
    cells = pa.array(list(distinct), pa.string())
    readings = [pd.Series(parse_dates(cells, dict.fromkeys(SEPARATORS, day_first))) for day_first in (False, True)]
    most = max(reading.count() for reading in readings)
    return np.append(_steadiest([reading for reading in readings if reading.count() == most]), np.nan)[codes]


def _steadiest(readings: Sequence[pd.Series]) -> np.ndarray:
    """With day and month swapped, the dates come in bursts with long pauses between them."""

    def longest_pause(seconds: np.ndarray) -> float:
        return float(np.diff(np.unique(seconds[np.isfinite(seconds)])).max(initial=0))

    return min(map(_seconds, readings), key=longest_pause)
