"""Dates in any ordinary spelling. Each cell is brought to the order year, month, day, and pandas reads it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.features.cells import ODD_SHARE, matches, rewritten
from kaggle_blend.lazy import pc, pd

DATE_TYPE = "datetime64[us]"
SEPARATORS = "/-."
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_END = r"([ T,:]|$)"
_ISO = r"^[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?$"
_YEAR_FIRST = rf"^[12]\d{{3}}-\d\d?-\d\d?{_END}"
_NAMED = rf"(?i)^{_WEEKDAY}({_DAY}[-/ ]?|\d{{4}}[-/ ])?{_MONTH}[-/ ,]*\d"
_SHORT_YEAR = (
    rf"(?i)^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.|{_WEEKDAY}(?:{_DAY}[-/ ]?{_MONTH}[-/ ]?|{_MONTH}[-/ ]{_DAY}(?:[-/ ]|, ))"
    rf"|{_MONTH}-)"
)
_REWRITES = (
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[ T]?(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3 \4:\5:\6"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(\.0)?$", r"\1-\2-\3"),
    (r"^((?:19|20)\d\d)[-/M]?(\d\d)$", r"\1-\2-01"),
    (r"^(\d\d?)[-/]((?:19|20)\d\d)$", r"\2-\1-01"),
    (rf"(?i)^([12]\d{{3}})[-/ ]({_MONTH})$", r"\2 \1"),
    (r"^(\d{4})[/.年] ?(\d\d?)[/.月] ?(\d\d?)日?", r"\1-\2-\3"),
    (rf"{_SHORT_YEAR}([0-4]\d)([ T,]|:\d\d:\d\d:|$)", r"\120\2\3"),
    (rf"{_SHORT_YEAR}([5-9]\d)([ T,]|:\d\d:\d\d:|$)", r"\119\2\3"),
    (r" ?(UTC|GMT)$", "Z"),
)
_GUESSES = 4


def parse_dates(text: pa.Array, day_first: Mapping[str, bool]) -> np.ndarray:
    """NaT for what is no date. Times with a zone are in UTC. `day_first` is by separator, as `day_orders` gives it."""
    is_iso = matches(text, _ISO)
    dates = np.full(len(text), "NaT", DATE_TYPE)
    dates[is_iso] = _read(text.filter(is_iso), "ISO8601")
    if not is_iso.all():
        dates[~is_iso] = _parse_other(rewritten(text.filter(~is_iso), *_REWRITES), day_first)
    return dates


def _parse_other(text: pa.Array, day_first: Mapping[str, bool]) -> np.ndarray:
    for separator, is_day_first in day_first.items():
        text = rewritten(text, (_year_last(separator), r"\3-\2-\1\4" if is_day_first else r"\3-\1-\2\4"))
    is_year_first = matches(text, _YEAR_FIRST)
    dates = np.full(len(text), "NaT", DATE_TYPE)
    dates[is_year_first] = _read(text.filter(is_year_first), "ISO8601")
    # Without a year, the parser would take this year's. With a month above 12, it would swap it with the day.
    is_left = matches(text, r"^\d{4}-(0?\d|1[012])-\d\d?[ T,]") | matches(text, _NAMED) & matches(text, r"[12]\d{3}")
    for attempt in range(_GUESSES + 1):
        is_left = is_left & np.isnat(dates)
        if not is_left.any():
            break
        left = text.filter(is_left)
        # "mixed" reads any spelling, but a cell at a time.
        spelling = "mixed" if attempt == _GUESSES else _guess(left[attempt * len(left) // _GUESSES].as_py())
        if spelling:
            dates[is_left] = _read(left, spelling)
    return dates


def _year_last(separator: str) -> str:
    return rf"^(?P<first>\d\d?)[{separator}](?P<second>\d\d?)[{separator}](?P<year>[12]\d{{3}})(?P<end>[ T,]|$)"


def _guess(cell: str) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pd.tseries.api.guess_datetime_format(cell)


def _read(text: pa.Array, spelling: str) -> np.ndarray:
    dates = np.empty(len(text), DATE_TYPE)
    # pandas 2 gives a cell with no zone that of the cell before it.
    has_zone = matches(text, r":\d\d(\.\d+)? ?(Z|[-+]\d\d)")
    for rows in filter(np.any, (has_zone, ~has_zone)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cells = text.filter(rows).to_numpy(zero_copy_only=False)
            dates[rows] = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True).tz_localize(None)
    return dates


def could_be_dates(text: pa.Array) -> np.ndarray:
    """Whether each cell is a date with the day or the month first."""
    readings = [parse_dates(text, dict.fromkeys(SEPARATORS, first)) for first in (True, False)]
    return ~(np.isnat(readings[0]) & np.isnat(readings[1]))


def day_orders(text: pa.Array, name: str, known: Mapping[str, bool]) -> dict[str, bool]:
    """For each separator of dates such as `03/04/2021`, whether the day is first. What is `known` must still fit."""
    orders = dict(known)
    candidates = text.filter(matches(text, r"^\d\d?[-/.]\d\d?[-/.]"))
    if not len(candidates):
        return orders
    candidates = rewritten(candidates, *_REWRITES)
    for separator in SEPARATORS:
        cells = candidates.filter(matches(candidates, _year_last(separator)))
        if not len(cells):
            continue
        fields = pc.extract_regex(cells, _year_last(separator)).flatten()[:3]
        first, second, year = (field.cast(pa.int32()).to_numpy() for field in fields)
        votes = {True: np.sum((first > 12) & (second <= 12)), False: np.sum((second > 12) & (first <= 12))}
        order = orders.get(separator, bool(votes[True] > votes[False]))
        if votes[not order] > max(1, ODD_SHARE * votes[order]):
            raise BlendError(
                f"Some dates in {name!r} have the day first and some the month. Write them all as YYYY-MM-DD."
            )
        if separator in orders or votes[True] != votes[False]:
            orders[separator] = order
        elif separator == ".":
            orders[separator] = True
        elif np.ptp(year) > 0 and (first == 1).all() != (second == 1).all():
            # The first of each month, rather than twelve days of each January.
            orders[separator] = bool((first == 1).all())
        else:
            orders[separator] = _order_nearest_to_others(cells, separator, parse_dates(text, orders), name)
    return orders


def _order_nearest_to_others(cells: pa.Array, separator: str, others: np.ndarray, name: str) -> bool:
    """A few days of test that follow a train in another spelling would be strewn over a year if read wrongly."""
    readings = {order: parse_dates(cells, {separator: order}) for order in (True, False)}
    if np.array_equal(readings[True], readings[False], equal_nan=True):
        return True
    others = others[~np.isnat(others)]
    if len(others) > 1:
        distances = {}
        for order, dates in readings.items():
            days = np.minimum(abs(dates - others.max()), abs(dates - others.min())) / np.timedelta64(1, "D")
            distances[order] = np.nanmean(days)
        for order in (True, False):
            if 3 * distances[order] < distances[not order]:
                return order
    raise BlendError(
        f"The dates in {name!r}, such as {cells[0].as_py()!r}, could have the day or the month first. "
        "Write them as YYYY-MM-DD."
    )
