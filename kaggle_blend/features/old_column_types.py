"""Raw columns as plain numbers, categories and text, with the kinds decided on the training rows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import numpy as np

from kaggle_blend.lazy import pd

Kind = Literal["number", "date", "category", "code", "text"]
MISSING = "(missing)"
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"
_CODE_SEPARATORS = "/_|:"
_DATE_PARTS = ("year", "month", "day", "day_of_week", "day_of_year", "hour", "minute")
# Parts that go round, which a linear model can only follow as categories.
CYCLES = ("month", "day_of_week", "hour")


@dataclass(frozen=True)
class Column:
    """A `code` such as `B/12/S` is split at `separator` into `parts`."""

    kind: Kind
    separator: str = ""
    parts: tuple[Kind, ...] = ()


def kind_of(column: pd.Series) -> Column:
    if column.dtype.kind in "biufm" or _holds_decimals(column):
        return Column("number")
    if column.dtype.kind == "M":
        return Column("date")
    seen = column.dropna().astype(str)
    seen = seen.iloc[:: 1 + len(seen) // 5_000]
    if not len(seen) or seen.nunique() <= 20:
        return Column("date" if len(seen) and seen.str.fullmatch(_ISO_DATE).all() else "category")
    if seen.str.fullmatch(_ISO_DATE).all():
        return Column("date")
    if seen.str.count(r"\s+").mean() >= 0.9 and seen.nunique() > len(seen) / 2:
        return Column("text")
    for separator in _CODE_SEPARATORS:
        counts = seen.str.count(re.escape(separator))
        if 1 <= counts.min() == counts.max() <= 4:
            pieces = seen.str.split(separator, expand=True, regex=False)
            return Column(
                "code", separator, tuple("number" if pieces[p].str.isdigit().all() else "category" for p in pieces)
            )
    return Column("category")


def _holds_decimals(column: pd.Series) -> bool:
    """Parquet's and databases' exact numbers, and floats beside None, come as objects."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return False
    known = column.dropna()
    types = set(map(type, known.iloc[:: 1 + len(known) // 5_000]))
    return bool(types - {int}) and all(issubclass(kind, Decimal | float | int) and kind is not bool for kind in types)


def as_category(column: pd.Series) -> pd.Series:
    """As text, so that a category reads the same whatever type each file gave it."""
    return column.astype(str).str.removesuffix(".0").astype(object).where(column.notna(), MISSING)


def as_number(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "O":
        column = pd.to_numeric(column.astype(object), errors="coerce")
    values = column.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def expanded(column: pd.Series, how: Column) -> Iterator[tuple[str, Kind, np.ndarray | pd.Series]]:
    """The plain columns that one raw column gives, each with a suffix for its name."""
    if how.kind == "number":
        yield "", "number", as_number(column)
    elif how.kind == "date":
        dates = pd.to_datetime(
            column, errors="coerce", utc=True, format=None if column.dtype.kind == "M" else "ISO8601"
        )
        yield "days", "number", as_number(dates - pd.Timestamp(0, tz="UTC")) / 86_400
        yield from ((part, "number", as_number(getattr(dates.dt, part))) for part in _DATE_PARTS)
    elif how.kind == "text":
        text = column.astype(object).where(column.notna(), "").astype(str)
        yield "", "text", text
        yield "length", "number", as_number(text.str.len())
    else:
        yield "", "category", (text := as_category(column))
        if how.kind == "code":
            pieces = text.str.split(how.separator, expand=True, regex=False).reindex(columns=range(len(how.parts)))
            for place, kind in enumerate(how.parts):
                yield (str(place), kind, as_number(pieces[place]) if kind == "number" else as_category(pieces[place]))
