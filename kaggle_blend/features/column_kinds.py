"""The kinds of column. Each reads a raw column, in whatever type it comes, into its place in the typed frame."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.features.cells import FALSE_WORDS, TRUE_WORDS, Cells, is_gap_word, matches, refuse_unread, rewritten
from kaggle_blend.features.date_parsing import DATE_TYPE, day_orders, parse_dates
from kaggle_blend.features.number_parsing import NumberFormat
from kaggle_blend.lazy import pc, pd

WRITTEN_LIST = r"^[\[(]([-+\d.eE,;\s]|nan|NaN|None|null)*[\])]$"


@dataclass(frozen=True)
class NumberColumn:
    """Flags and durations too. `stand_ins` and `gap_words` are what the files write for a gap.

    It `is_plain` if it came as numbers in train and in test, with no infinity. `usual_range` holds nearly all of its
    values, if it is mostly filled and test's are like train's.
    """

    kind: ClassVar[str] = "number"
    name: str
    description: str
    format: NumberFormat = field(default_factory=NumberFormat)
    stand_ins: list[float] = field(default_factory=list)
    gap_words: list[str] = field(default_factory=list)
    dtype: str = "float64"
    is_plain: bool = False
    usual_range: list[float] | None = None

    def read(self, column: pd.Series, who: str) -> pd.Series:
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "biuf":
            values = as_floats(column, self.dtype)
        else:
            cells = Cells.of(column)
            numbers = self.format.parse(cells.text)
            refuse_unread(cells, self._is_read(cells.text, numbers), who, self.name, "numbers")
            values = cells.spread(numbers.astype(self.dtype), np.nan)
        is_gap = np.isinf(values)
        for stand_in in self.stand_ins:
            is_gap |= np.abs(values - stand_in) <= min(0.01, 1e-7 * abs(stand_in))
        if is_gap.any():
            values = np.where(is_gap, np.nan, values)
        return pd.Series(values, copy=False)

    def odd_cells(self, column: pd.Series) -> list[str]:
        """Those that are read as gaps, though they are no word for one."""
        if column.dtype.kind in "biufm":
            return []
        text = Cells.of(column).text
        return text.filter(~self._is_read(text, self.format.parse(text)) & ~is_gap_word(text)).to_pylist()

    def _is_read(self, text: pa.Array, numbers: np.ndarray) -> np.ndarray:
        is_known_word = pc.is_in(text, pa.array(self.gap_words, pa.string())).to_numpy(zero_copy_only=False)
        return ~np.isnan(numbers) | is_known_word


def as_floats(column: pd.Series, dtype: str = "float64") -> np.ndarray:
    """With no copy if it is that already."""
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column, dtype)
    return column.to_numpy(dtype, na_value=np.nan)


@dataclass(frozen=True)
class CategoryColumn:
    """`levels` are as `level_names` writes them."""

    kind: ClassVar[str] = "category"
    name: str
    description: str
    levels: list[str]
    is_ordered: bool = False

    def read(self, column: pd.Series, who: str) -> pd.Series:
        cells = Cells.of(column)
        codes = cells.spread(self.places(cells.text), -1)
        return pd.Series(pd.Categorical.from_codes(codes, dtype=self._dtype))

    def places(self, text: pa.Array) -> np.ndarray:
        """-1 for an unseen level. Another letter case will do, unless case tells two of the levels apart."""
        places = _places_in(self._dtype.categories, text)
        if (is_unseen := places < 0).any():
            places[is_unseen] = _places_in(self._dtype.categories, level_names(text.filter(is_unseen)))
        if (is_unseen := places < 0).any() and self._loose_levels.is_unique:
            places[is_unseen] = _places_in(self._loose_levels, _loosely(level_names(text.filter(is_unseen))))
        return places

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(self.levels, object), self.is_ordered)

    @cached_property
    def _loose_levels(self) -> pd.Index:
        return pd.Index(_loosely(pa.array(self.levels, pa.large_string())).to_pylist(), object)


def _places_in(levels: pd.Index, text: pa.Array) -> np.ndarray:
    return levels.get_indexer(pd.Index(text.to_numpy(zero_copy_only=False), object)).astype(np.int32)


def level_names(text: pa.Array) -> pa.Array:
    """The same for `7`, `007` and `7.0`, since a file's other rows decide which of them a cell is read as."""
    return rewritten(text, (r"^(-?)0*(\d+)(\.0*)?$", r"\1\2"), ("(?i)^true$", "True"), ("(?i)^false$", "False"))


def _loosely(names: pa.Array) -> pa.Array:
    """Whatever the letter case, the Unicode form or a closing full stop."""
    rules = (r"\.$", ""), (r"^(-?\d+\.\d*[1-9])0+$", r"\1"), (f"^({TRUE_WORDS})$", "1"), (f"^({FALSE_WORDS})$", "0")
    return rewritten(pc.utf8_lower(pc.utf8_normalize(names, "NFKD")), *rules)


@dataclass(frozen=True)
class DateColumn:
    """`day_first` has an entry for each separator that was seen in dates such as `03/04/2021`."""

    kind: ClassVar[str] = "date"
    name: str
    description: str
    day_first: dict[str, bool] = field(default_factory=dict)

    def read(self, column: pd.Series, who: str) -> pd.Series:
        if column.dtype.kind == "M":
            dates = pd.DatetimeIndex(column)
            if dates.tz is not None:
                dates = dates.tz_convert(None)
            return pd.Series(np.asarray(dates, DATE_TYPE), copy=False)
        cells = Cells.of(column)
        dates = parse_dates(cells.text, day_orders(cells.text, self.name, self.day_first))
        refuse_unread(cells, ~np.isnat(dates) | is_blank_date(cells.text), who, self.name, "dates")
        return pd.Series(cells.spread(dates, "NaT"), copy=False)


def is_blank_date(text: pa.Array) -> np.ndarray:
    return matches(text, r"^([-0/.: ]+|-1|-?9+|9999-.*)$")


@dataclass(frozen=True)
class TextColumn:
    kind: ClassVar[str] = "text"
    name: str
    description: str

    def read(self, column: pd.Series, who: str) -> pd.Series:
        cells = Cells.of(column)
        return _text_series(cells.text.take(pa.array(cells.codes, mask=cells.codes < 0)))


def _text_series(text: pa.Array) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(text.cast(pa.large_string())))


@dataclass(frozen=True)
class UnusedColumn:
    """Its `description` is the reason. It `is_plain` if a model could take it as it came."""

    kind: ClassVar[str] = "unused"
    name: str
    description: str
    is_constant: bool = False
    is_plain: bool = False

    def read(self, column: pd.Series, who: str) -> pd.Series:
        return self.gaps(len(column))

    def gaps(self, rows: int) -> pd.Series:
        return pd.Series(np.full(rows, np.nan, np.float32), copy=False)


@dataclass(frozen=True)
class CodeColumn:
    """A category such as `B/12/S`, whose `parts` are further columns."""

    kind: ClassVar[str] = "code"
    name: str
    description: str
    whole: CategoryColumn | UnusedColumn
    separator: str
    parts: list[NumberColumn | CategoryColumn | UnusedColumn]

    @property
    def further(self) -> list[NumberColumn | CategoryColumn]:
        return [part for part in self.parts if not isinstance(part, UnusedColumn)]

    def read(self, column: pd.Series, who: str) -> pd.Series:
        return self.whole.read(column, who)

    def read_all(self, column: pd.Series, who: str) -> list[pd.Series]:
        pairs = zip(self.parts, split_codes(column, self.separator, len(self.parts)), strict=True)
        further = [part.read(piece, who) for part, piece in pairs if not isinstance(part, UnusedColumn)]
        return [self.read(column, who), *further]


def split_codes(column: pd.Series, separator: str, count: int) -> list[pd.Series]:
    """A cell with another number of parts has a gap in each."""
    cells = Cells.of(column)
    pattern = re.escape(separator).join(f"(?P<p{place}>[^{separator}]*)" for place in range(count))
    rows = pa.array(cells.codes, mask=cells.codes < 0)
    return [_text_series(part.take(rows)) for part in pc.extract_regex(cells.text, f"^{pattern}$").flatten()]


@dataclass(frozen=True)
class ListColumn:
    """Its first number takes its place, and the rest of the first `width` are further columns.

    Lists of several lengths also give their length, mean, lowest, highest and last number.
    """

    kind: ClassVar[str] = "list"
    name: str
    description: str
    width: int
    is_ragged: bool

    @property
    def further(self) -> list[NumberColumn]:
        suffixes = [str(place) for place in range(1, self.width)]
        if self.is_ragged:
            suffixes += ["length", "mean", "min", "max", "last"]
        return [NumberColumn(f"{self.name}[{suffix}]", "numbers") for suffix in suffixes]

    def read(self, column: pd.Series, who: str) -> pd.Series:
        return NumberColumn(self.name, "numbers").read(column, who)

    def read_all(self, column: pd.Series, who: str) -> list[pd.Series]:
        lists = as_lists(column)
        if lists is None:
            raise BlendError(f"In {who}, {self.name!r} is not lists of numbers, as it is in train. Write [1.5, 2].")
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        starts = lengths.cumsum() - lengths
        numbers = np.append(lists.flatten().to_numpy(zero_copy_only=False), np.nan)
        numbers[np.isinf(numbers)] = np.nan
        columns = [numbers[np.where(place < lengths, starts + place, -1)] for place in range(self.width)]
        if self.is_ragged:
            by_row = pd.Series(numbers[:-1]).groupby(np.repeat(np.arange(len(lists)), lengths))
            summaries = by_row.agg(["mean", "min", "max", "last"]).reindex(range(len(lists)))
            columns += [lengths.astype(float), *summaries.to_numpy().T]
        return [pd.Series(values, copy=False) for values in columns]


def as_lists(column: pd.Series) -> pa.Array | None:
    """Lists of floats, or None if it holds something else."""
    list_type = pa.large_list(pa.float64())
    known = column.dropna()
    if known.empty:
        return pa.nulls(len(column), list_type)
    if not isinstance(known.iloc[0], str):
        try:
            return pa.array(column.to_numpy(object, na_value=None), from_pandas=True).cast(list_type, safe=False)
        except (pa.ArrowException, TypeError):
            return None
    cells = Cells.of(column)
    is_list = matches(cells.text, WRITTEN_LIST)
    if not is_list.any() and not is_gap_word(cells.text).all():
        return None
    inside = rewritten(cells.text, (r"^[\[(]\s*|[,\s]*[\])]$", ""), (r"[,;\s]+", " "))
    words = pc.split_pattern(inside, " ")
    lists = pa.LargeListArray.from_arrays(words.offsets.cast(pa.int64()), NumberFormat().parse(words.flatten()))
    is_gap = cells.spread(~is_list | matches(inside, "^$"), True)
    return lists.take(pa.array(cells.codes, mask=is_gap))


ColumnType = NumberColumn | CategoryColumn | DateColumn | TextColumn | CodeColumn | ListColumn | UnusedColumn
