"""Which kind a column is, from its cells in train and test together. `parts` are train's column and then test's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import pluralize
from kaggle_blend.features.cells import (
    FALSE_WORDS,
    ODD_SHARE,
    SAMPLE_SIZE,
    TRUE_WORDS,
    Tally,
    as_text,
    matches,
    rewritten,
)
from kaggle_blend.features.column_kinds import (
    WRITTEN_LIST,
    CategoryColumn,
    CodeColumn,
    ColumnType,
    DateColumn,
    ListColumn,
    NumberColumn,
    TextColumn,
    UnusedColumn,
    as_floats,
    as_lists,
    is_blank_date,
    level_names,
    split_codes,
)
from kaggle_blend.features.date_parsing import could_be_dates, day_orders
from kaggle_blend.features.number_parsing import NumberFormat, find_stand_ins
from kaggle_blend.features.text_encoding import UNSPACED_SCRIPTS
from kaggle_blend.features.unused_columns import is_row_number
from kaggle_blend.lazy import pc, pd

# With no more levels than this, a category loses nothing by not being read as numbers, text or a code.
FEW_LEVELS = 20
MOST_GAP_WORDS = 3
MOST_CODE_PARTS = 5
RAGGED_WIDTH = 16
FEWEST_IDS = 100
_CODE_SEPARATORS = "/_|:-"


def infer_column(name: str, parts: Sequence[pd.Series]) -> ColumnType:
    # An empty column's type says nothing.
    parts = [parts[0], *(part for part in parts[1:] if part.notna().any())]
    dtype = parts[0].dtype
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        levels = level_names(as_text(dtype.categories)).unique().to_pylist()
        return CategoryColumn(name, f"{pluralize(len(levels), 'level')} in a stated order", levels, is_ordered=True)
    if dtype.kind == "M":
        written = [part for part in parts if part.dtype.kind != "M"]
        return DateColumn(name, "dates", day_orders(Tally.of(written).text, name, {}) if written else {})
    if all(part.dtype.kind in "biufm" for part in parts):
        return _numeric(name, parts)
    if lists := _lists(name, parts):
        return lists
    tally = Tally.of(parts)
    if dates := _dates(name, tally):
        return dates
    if not isinstance(dtype, pd.CategoricalDtype) and (numbers := _written_numbers(name, parts, tally)):
        return numbers
    return _words(name, parts, tally)


def infer_written_dates(name: str, parts: Sequence[pd.Series]) -> DateColumn | None:
    """Like `infer_column`, but quick to tell that a column of text holds no dates."""
    if not could_be_dates(Tally.of([parts[0].dropna().iloc[:: 1 + len(parts[0]) // 200]]).text).any():
        return None
    return _dates(name, Tally.of(parts))


def _numeric(name: str, parts: Sequence[pd.Series]) -> NumberColumn | DateColumn:
    if any(part.dtype.kind == "m" for part in parts):
        return NumberColumn(name, "durations, in seconds")
    if parts[0].dtype.kind == "b":
        return NumberColumn(name, "a flag", is_plain=True)
    sample = as_floats(parts[0].iloc[:: 1 + len(parts[0]) // SAMPLE_SIZE])
    sample = sample[sample > 0]
    if len(sample) and np.median(sample) > 190_000 and (sample == np.floor(sample)).all():
        is_likely = could_be_dates(as_text(pd.Index(sample[:50]))).mean() > 0.5
        if is_likely and (dates := _dates(name, Tally.of(parts))):
            return dates
    column = NumberColumn(name, "numbers")
    if all(part.dtype in (np.float32, np.int8, np.uint8, np.int16, np.uint16) for part in parts):
        column = replace(column, dtype="float32")
    values = [as_floats(part, column.dtype) for part in parts]
    return _with_stand_ins(replace(column, is_plain=not any(np.isinf(part).any() for part in values)), values)


def _with_stand_ins(column: NumberColumn, values: Sequence[np.ndarray]) -> NumberColumn:
    stand_ins = find_stand_ins(values)
    marks = [f"{value:.10g}" for value in stand_ins] + [repr(word) for word in column.gap_words]
    if not marks:
        return column
    return replace(
        column, description=f"{column.description}, with {' or '.join(marks)} for a gap", stand_ins=stand_ins
    )


def _lists(name: str, parts: Sequence[pd.Series]) -> ListColumn | None:
    first = parts[0].iloc[:: 1 + len(parts[0]) // SAMPLE_SIZE].dropna().iloc[:20].tolist()
    is_list = [
        isinstance(cell, list | tuple | np.ndarray) or (isinstance(cell, str) and bool(re.match(WRITTEN_LIST, cell)))
        for cell in first
    ]
    if 2 * sum(is_list) <= len(first):
        return None
    lists = [as_lists(part) for part in parts]
    if any(part is None for part in lists):
        return None
    lengths = np.concatenate([pc.list_value_length(part).drop_null().to_numpy() for part in lists])
    if not lengths.any():
        return None
    usual = int(np.bincount(lengths[lengths > 0]).argmax())
    if np.mean(lengths[lengths > 0] != usual) <= ODD_SHARE:
        return ListColumn(name, f"lists of {pluralize(usual, 'number')}", usual, is_ragged=False)
    longest = int(lengths.max())
    return ListColumn(
        name, f"lists of up to {pluralize(longest, 'number')}", min(longest, RAGGED_WIDTH), is_ragged=True
    )


def _dates(name: str, tally: Tally) -> DateColumn | None:
    sample = tally.sample()
    if not matches(sample.text, r"\d\d").any():
        return None
    sample = sample.without_gap_words()
    sample = sample.where(~is_blank_date(sample.text))
    is_date = could_be_dates(sample.text)
    if not sample.nearly_all(is_date):
        return None
    # A few codes or amounts can look like 20210131 by chance, and many like 202101.
    if matches(sample.text, r"^\d{6}$").any() and (is_date.sum() < 12 or is_date.mean() < 1 - ODD_SHARE):
        return None
    if matches(sample.text, r"^\d+$").all() and (is_date.sum() < 3 or is_date.mean() < 0.75):
        return None
    orders = day_orders(tally.text, name, {})
    if len(set(orders.values())) != 1:
        return DateColumn(name, "dates", orders)
    return DateColumn(name, f"dates, with the {'day' if any(orders.values()) else 'month'} first", orders)


def _written_numbers(name: str, parts: Sequence[pd.Series], whole: Tally) -> NumberColumn | None:
    sample = whole.sample().without_gap_words()
    is_flag = matches(sample.text, rf"(?i)^({TRUE_WORDS}|{FALSE_WORDS})$")
    if is_flag.any() and len(whole) <= FEW_LEVELS:
        return _flag(name, whole)
    if not matches(sample.text, r"\d").any() or np.isnan(NumberFormat.of(sample).parse(sample.text)).mean() > 0.5:
        return None
    tally = whole.without_gap_words()
    number_format = NumberFormat.of(tally)
    numbers = number_format.parse(tally.text)
    is_odd = np.isnan(numbers)
    if _are_codes(parts, tally, is_odd, has_gap_words=len(tally) < len(whole)):
        return None
    gap_words = []
    if is_odd.sum() <= MOST_GAP_WORDS:
        gap_words = tally.text.filter(is_odd).to_pylist()
    description = "numbers written as text"
    if number_format.unit:
        description = f"numbers, in {number_format.unit}"
    return _with_stand_ins(NumberColumn(name, description, number_format, gap_words=gap_words), [numbers])


def _flag(name: str, tally: Tally) -> NumberColumn | None:
    """With a third word in train it is a category."""
    is_flag = matches(tally.text, rf"(?i)^({TRUE_WORDS}|{FALSE_WORDS}|[01](\.0)?)$")
    if tally.in_train[~is_flag].any() or tally.in_test[~is_flag].sum() > tally.in_test[is_flag].sum():
        return None
    # `N`, `F` and `T` are letters of some code, since two of them would mean the same.
    in_train = tally.text.filter(tally.in_train > 0)
    if (
        len(pc.utf8_lower(in_train).unique()) > len(set(NumberFormat().parse(in_train)))
        and matches(in_train, "^.$").all()
    ):
        return None
    return NumberColumn(name, "a flag")


def _are_codes(parts: Sequence[pd.Series], tally: Tally, is_odd: np.ndarray, has_gap_words: bool) -> bool:
    """Whether cells that mostly read as numbers are better taken as a category."""
    numbers = tally.where(~is_odd)
    if len(numbers) <= FEW_LEVELS:
        is_like_4wd = matches(numbers.text, r"^\d[A-Z]+$").any() and not matches(numbers.text, r"\d([KM]|[GT]B)$").any()
        if is_like_4wd or tally.in_train[is_odd].sum() > 0 or not tally.nearly_all(~is_odd):
            return True
    elif is_odd.sum() > MOST_GAP_WORDS:
        is_mostly_odd = any(counts[is_odd].sum() > counts[~is_odd].sum() for counts in (tally.in_train, tally.in_test))
        if is_mostly_odd or not tally.nearly_all(~is_odd):
            return True
    if parts[0].dtype.kind in "biuf" or not matches(numbers.text, r"^-?\d+$").all():
        return False
    if matches(numbers.text, r"^0\d").any():
        return True
    if is_odd.any() or has_gap_words or pd.api.types.infer_dtype(parts[0]) not in ("string", "integer"):
        return False
    # Nothing forced these whole numbers to be text, and that is how people mark codes.
    return len(numbers) <= max(FEW_LEVELS, numbers.counts.sum() / 2)


def _words(name: str, parts: Sequence[pd.Series], tally: Tally) -> ColumnType:
    if len(tally) <= FEW_LEVELS:
        return _category(name, tally)
    sample = tally.sample()
    words = pc.count_substring_regex(sample.text, r"\s+").to_numpy().mean() + 1
    unseen_share = tally.in_test[tally.in_train == 0].sum() / max(tally.in_test.sum(), FEW_LEVELS)
    is_varied = np.count_nonzero(tally.in_train) > tally.in_train.sum() / 2 or unseen_share > 0.2
    if words >= 5 or (words >= 1.9 and is_varied):
        return TextColumn(name, "free text")
    for separator in _CODE_SEPARATORS:
        counts = pc.count_substring(sample.text, separator).to_numpy()
        usual = int(np.median(counts))
        if 0 < usual < MOST_CODE_PARTS and sample.nearly_all(counts == usual):
            return _code(name, parts, tally, separator, usual + 1)
    if _is_unspaced_text(sample, is_varied):
        return TextColumn(name, "text without spaces")
    return _category_or_id(name, tally)


def _is_unspaced_text(sample: Tally, is_varied: bool) -> bool:
    """Chinese, formulas and sequences are. Names, hashes and serial numbers are not."""
    lengths = pc.utf8_length(sample.text).to_numpy()
    if matches(sample.text, UNSPACED_SCRIPTS).mean() > 0.5:
        return bool(lengths.mean() >= 10 or (is_varied and lengths.mean() >= 4))
    if not is_varied or lengths.mean() < 5:
        return False
    if matches(sample.text, r"^(\p{Lu}\p{Ll}+|\D*\d+|(0x)?[-\da-f]+)$").mean() > 0.8:
        return False
    alphabet = set("".join(sample.text[:200].to_pylist()))
    shapes = rewritten(sample.text, (r"\d", "0")).unique()
    return len(shapes) > 1 and bool(np.ptp(lengths) > 0 or len(alphabet) <= 26)


def _code(name: str, parts: Sequence[pd.Series], tally: Tally, separator: str, count: int) -> CodeColumn:
    pieces = zip(*(split_codes(part, separator, count) for part in parts), strict=True)
    kinds = [_code_part(f"{name}[{place}]", piece) for place, piece in enumerate(pieces)]
    description = f"codes such as {tally.text[0].as_py()!r}, in {count} parts"
    return CodeColumn(name, description, _category_or_id(name, tally), separator, kinds)


def _code_part(name: str, parts: Sequence[pd.Series]) -> NumberColumn | CategoryColumn | UnusedColumn:
    tally = Tally.of(parts)
    if len(tally) < 2:
        return UnusedColumn(name, "a constant")
    if not matches(tally.text, r"^\d+(\.\d+)?$").all():
        return _category_or_id(name, tally)
    column = NumberColumn(name, "numbers")
    if is_row_number(name, [column.read(part, "train") for part in parts]):
        return UnusedColumn(name, "a row number")
    return column


def _category_or_id(name: str, tally: Tally) -> CategoryColumn | UnusedColumn:
    if len(tally) >= FEWEST_IDS and tally.counts.max() == 1:
        return UnusedColumn(name, "an id: no two rows share a value")
    return _category(name, tally)


def _category(name: str, tally: Tally) -> CategoryColumn:
    """Test adds a level only if it is no other spelling of one of train's."""
    names = level_names(tally.text)
    levels = names.filter(tally.in_train > 0).unique()
    others = names.filter(tally.in_train == 0).unique()
    if len(others):
        others = others.filter(CategoryColumn(name, "", levels.to_pylist()).places(others) < 0)
    levels = pa.concat_arrays([levels, others]).sort()
    # pandas reads this word as a gap, and new rows must get the same prediction whoever read them.
    levels = levels.filter(pc.not_equal(levels, "None"))
    return CategoryColumn(name, f"a category of {pluralize(len(levels), 'level')}", levels.to_pylist())
