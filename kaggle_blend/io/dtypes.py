"""From a column of text to numbers, labels, ids or dates."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping

import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pc, pd

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
LARGEST_EXACT_FLOAT = 2**53
_COMMA_NUMBER = r"^\s*([-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?|(?i:na|nan|n/a|#n/a|null|-?inf))?\s*$"
_SCIENTIFIC = r"^-?\d(\.\d+)?[eE]\+\d\d$"


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    return column


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    try:
        # A failing cast reads every row, so try a few first.
        column[:100].cast(kind)
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _without(column: pa.ChunkedArray, missing: list[str]) -> pa.ChunkedArray:
    absent = pc.is_in(column, pa.array(missing))
    if pc.any(absent).as_py():
        return pc.if_else(absent, None, column)
    return column


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py() for cells in (column[:100], column)
    )


def with_decimal_points(column: pa.ChunkedArray, commas_are_decimal: bool = False) -> pa.ChunkedArray:
    """Text such as `0,5` as `0.5`, if the whole column is numbers."""
    with_comma = pc.match_substring(column, ",")
    if not pc.any(with_comma).as_py() or not _all_match(column, _COMMA_NUMBER):
        return column
    # 1,234 may as well be a thousand, so it stays text and is refused as a number.
    if not commas_are_decimal and _all_match(column.filter(with_comma), r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$"):
        return column
    return pc.replace_substring(pc.replace_substring(column, ".", ""), ",", ".")


def without_exponents(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers such as R's `1e+05` and NumPy's `1.000e+00` in plain digits, and other text as it is."""
    scientific = pc.match_substring_regex(text, _SCIENTIFIC)
    if not pc.any(scientific).as_py():
        return text
    numbers = pc.if_else(scientific, text, None).cast(pa.float64())
    whole = pc.and_(pc.equal(numbers, pc.floor(numbers)), pc.less(pc.abs(numbers), float(LARGEST_EXACT_FLOAT)))
    return pc.coalesce(pc.if_else(whole, numbers, None).cast(pa.int64()).cast(text.type), text)


def as_values(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers, floats or booleans if every cell is one; otherwise text."""
    values = _typed(column)
    if is_text(values) and (pointed := with_decimal_points(values)) is not values:
        return _typed(pointed)
    return values


def as_words(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text as it was written, but for gaps and the spaces around it."""
    return _without(pc.ascii_trim_whitespace(text), MISSING)


def typed_alike(
    texts: Mapping[str, pa.ChunkedArray], read: Callable[[pa.ChunkedArray], pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    """One column of several files, as text in all if any needs text. Whole numbers stay whole beside fractions."""
    typed = {key: read(text) for key, text in texts.items()}
    kinds = {column.type for column in typed.values()}
    if len(kinds) < 2 or kinds == {pa.int64(), pa.float64()}:
        return typed
    joined = read(pa.chunked_array([chunk for text in texts.values() for chunk in text.chunks], pa.string()))
    start = 0
    for key, text in texts.items():
        typed[key] = joined.slice(start, len(text))
        start += len(text)
    return typed


def _typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_decimal((column := decoded(column)).type):
        # By way of text, since Arrow's own cast does not give the nearest float.
        return column.cast(pa.string()).cast(pa.float64())
    if not is_text(column):
        return column
    column = as_words(column)
    for kind in (pa.int64(), pa.float64()):
        if (numbers := _cast(column, kind)) is not None:
            return numbers
    if pc.all(pc.is_in(pc.ascii_lower(column.drop_null()), pa.array(["true", "false"]))).as_py():
        return pc.equal(pc.ascii_lower(column), "true")
    return column


def as_labels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Like `as_values`, but `007` and `1,2` stay as written, `1.10` is not `1.1`, and among words `NA` is a word."""
    values = _typed(column := decoded(column))
    if not is_text(column):
        return values
    text = _without(pc.ascii_trim_whitespace(column), MISSING[:1])
    padded = pc.any(pc.match_substring_regex(text.unique(), r"^(0\d+|\+\d+|0[xX].+)$")).as_py()
    if is_text(values) or padded or _differ_only_as_text(text, values):
        return text
    return values


def _differ_only_as_text(text: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """`1` and `1.0` are one label, but section `1.1` is not section `1.10`."""
    if not pa.types.is_floating(values.type):
        return False
    fractional = pc.not_equal(values, pc.floor(values))
    return len(text.filter(fractional).unique()) > len(values.filter(fractional).unique())


def as_ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """int64 where that loses nothing, and text otherwise."""
    kind = (column := decoded(column)).type
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column := column.cast(pa.float64())), None, column)
        if (pc.max(pc.abs(column)).as_py() or 0) >= LARGEST_EXACT_FLOAT:
            # These ids were rounded on their way here, so they must match nothing.
            return pc.binary_join_element_wise(column.cast(pa.string()), "(rounded)", " ")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        if (whole := _cast(column, pa.int64())) is None:
            return column.cast(pa.string())
        return whole
    if not is_text(column):
        written = column.to_pandas()
        return pa.chunked_array(
            [pa.array(written.astype(str).to_numpy(object), pa.string(), mask=written.isna().to_numpy())]
        )
    text = _without(column.cast(pa.string()), MISSING[:1])
    whole = _cast(text, pa.int64())
    if whole is not None and whole.cast(pa.string()).equals(text):
        return whole
    return text


def date_readings(text: pd.Series) -> list[pd.Series]:
    """Every way of reading all of the text as dates: none, one, or two if day and month could be swapped."""
    codes, distinct = pd.factorize(text)
    if not len(distinct) or not isinstance(distinct[0], str) or not 6 <= len(distinct[0]) <= 40:
        return []
    spellings: list[str | None] = ["ISO8601"] if distinct[0][:4].isdigit() and distinct[0][4] in "-/" else []
    if not spellings and sum(map(str.isalnum, distinct[0])) < len(distinct[0]) - 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            spellings = [pd.tseries.api.guess_datetime_format(distinct[0], dayfirst=first) for first in (False, True)]
        spellings += [f"{order}%y{time}" for order in ("%m/%d/", "%d/%m/", "%d.%m.") for time in ("", " %H:%M")]
    readings: list[pd.DatetimeIndex] = []
    for spelling in filter(None, spellings):
        try:
            dates = pd.to_datetime(pd.Index(distinct, object), format=spelling, utc=len(distinct[0]) > 19)
        except ValueError:
            continue
        if not any(dates.equals(known) for known in readings):
            readings.append(dates)
    return [pd.Series(dates.take(codes, fill_value=pd.NaT), text.index).dt.tz_localize(None) for dates in readings]


def ambiguous_dates(name: str, text: pd.Series) -> BlendError:
    return BlendError(
        f"The dates in {name!r}, such as {text.dropna().iloc[0]!r}, could have the day or the month first. "
        "Write them as YYYY-MM-DD."
    )
