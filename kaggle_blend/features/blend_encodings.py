"""Original columns as numbers for a meta-learner, by an encoding that a recipe can store."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.codec import from_json, to_json
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.io.dtypes import date_readings
from kaggle_blend.lazy import pd

MAX_CATEGORIES, MAX_CODES = 50, 2_000
DAY = 86_400
_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"


@dataclass(frozen=True)
class OneHotEncoding:
    """For each column, None if it is a number, or else its commonest categories, which get a column each."""

    categories: dict[str, list[str] | None]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> OneHotEncoding:
        def categories(column: pd.Series) -> list[str] | None:
            if column.dtype.kind in "biufmM":
                return None
            return sorted(column.dropna().astype(str).value_counts().index[:MAX_CATEGORIES])

        return cls({str(name): categories(column) for name, column in frame.items()})

    @property
    def names(self) -> list[str]:
        return list(self.categories)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        parts = [
            _numbers(column)[:, None]
            if known is None
            else pd.Index(known).get_indexer(column.astype(str))[:, None] == np.arange(len(known))
            for column, known in zip(_columns(frame, self.names), self.categories.values(), strict=True)
        ]
        return np.hstack(parts, dtype=float)

    def to_json(self) -> dict[str, list[str] | None]:
        return self.categories


@dataclass(frozen=True)
class NumberColumn:
    """`origin` is taken off, so that float32 tells large values apart."""

    stored_name = "number"

    name: str
    origin: float
    width = 1

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        values = _numbers(column) - self.origin
        return [values.clip(-1e38, 1e38)]


@dataclass(frozen=True)
class CategoryColumn:
    """A category's code is its place among `levels`, which has the commonest first. All others share the next."""

    stored_name = "category"

    name: str
    levels: list[str]
    width = 1

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        codes, distinct = pd.factorize(column)
        places = pd.Index(self.levels, object).get_indexer(pd.Index(list(map(_label, distinct)), object))
        return [np.append(np.where(places < 0, len(self.levels), places), np.nan)[codes]]


@dataclass(frozen=True)
class DateColumn:
    """Days from `origin`, the weekday and the time of day. `example` settles whether text has the day first."""

    stored_name = "date"

    name: str
    origin: float
    example: str | None
    width = 3

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        days = _numbers(self._dates(column)) / DAY
        return [days - self.origin, np.floor(days) % 7, (days % 1).round(5)]

    def _dates(self, column: pd.Series) -> pd.Series:
        if column.dtype.kind == "M" or column.isna().all():
            return column
        if pd.api.types.infer_dtype(column) in ("date", "datetime"):
            return pd.to_datetime(column, utc=True)
        for lead in [[self.example], []] if self.example else [[]]:
            readings = date_readings(pd.concat([pd.Series(lead, dtype=object), column.astype(object)]))
            if len(readings) == 1:
                return readings[0].iloc[len(lead) :]
        raise BlendError(
            f"Feature {self.name!r} was a date in training, and now has {column.dropna().iloc[0]!r}, or others that "
            "cannot be read as one. Write them as YYYY-MM-DD."
        )


Column = NumberColumn | CategoryColumn | DateColumn


@dataclass(frozen=True)
class OrdinalEncoding:
    """One float32 for a number or a category, and three for a date. A gap is NaN."""

    columns: list[Column]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> OrdinalEncoding:
        names = list(map(str, frame))
        return cls([_column_of(name, column) for name, column in zip(names, _columns(frame, names), strict=True)])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        encoded = np.empty((len(frame), sum(column.width for column in self.columns)), np.float32)
        pairs = zip(self.columns, _columns(frame, self.names), strict=True)
        for place, values in enumerate(part for column, given in pairs for part in column.encode(given)):
            encoded[:, place] = values
        return encoded

    def to_json(self) -> list[dict[str, Any]]:
        return to_json(self.columns, list[Column])


FeatureEncoding = OneHotEncoding | OrdinalEncoding


def encoding_from_json(fields: dict[str, list[str] | None] | list[dict[str, Any]] | None) -> FeatureEncoding | None:
    if not fields:
        return None
    if isinstance(fields, dict):
        return OneHotEncoding(fields)
    return OrdinalEncoding(from_json(fields, list[Column]))


def _column_of(name: str, column: pd.Series) -> Column:
    known = column.dropna()
    kind = None
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(known)
    if column.dtype.kind in "biufm" or kind in _NUMBERS:
        return NumberColumn(name, _origin(_numbers(known)))
    if column.dtype.kind == "M" or kind in ("date", "datetime"):
        return DateColumn(name, _origin(_numbers(pd.to_datetime(known, utc=True)) / DAY), None)
    if date_readings(known.iloc[:200].astype(object)) and len(readings := date_readings(known.astype(object))) == 1:
        example = str(known.iloc[readings[0].dt.day.argmax()])
        return DateColumn(name, _origin(_numbers(readings[0]) / DAY), example)
    counts = known.value_counts(sort=False)
    counts = counts[counts > 1].groupby(_label, observed=True).sum()
    return CategoryColumn(name, counts.sort_values(ascending=False, kind="stable").index[:MAX_CODES].tolist())


def _origin(values: np.ndarray) -> float:
    """Zero, unless the values lie far from it."""
    finite = values[np.isfinite(values)]
    if len(finite) and np.ptp(finite) < abs(finite.min()):
        return float(np.floor(finite.min()))
    return 0.0


def _label(value: object) -> str:
    """The same for 7, 7.0 and "007", since a file's other rows decide which of them it is read as."""
    text = str(value).strip()
    with suppress(ValueError):
        return str(int(text))
    with suppress(ValueError):
        return repr(float(text)).removesuffix(".0")
    if text.lower() in ("true", "false"):
        return text.lower()
    return text


def _columns(frame: pd.DataFrame, names: Sequence[str]) -> list[pd.Series]:
    places: dict[str, int] = {}
    for place, name in enumerate(map(str, frame.columns)):
        if places.setdefault(name, place) != place and name in names:
            raise BlendError(f"features has two columns called {name!r}. Drop or rename one.")
    if missing := [name for name in names if name not in places]:
        raise BlendError(f"The blend was fitted with the features {format_list(missing)}. Pass them in features=.")
    return [frame.iloc[:, places[name]] for name in names]


def _numbers(column: pd.Series) -> np.ndarray:
    """Dates and durations are in seconds."""
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise BlendError(f"Feature {str(column.name)!r} was a number in training ({error}). Give numbers.") from None
