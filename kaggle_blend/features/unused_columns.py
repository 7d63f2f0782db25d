"""Columns that would mislead a model, or tell it nothing. `parts` are train's typed column and then test's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from kaggle_blend.features.cells import Cells, is_gap_word, matches
from kaggle_blend.lazy import pd

FEWEST_ROWS = 20
# How unlikely it must be that test is as it is by chance.
CHANCE = 1e-6
# A column is as good as empty if test fills it at most so often, beside train.
MAX_FILLED_SHARE = 0.1
# More values than a calendar's part has.
MANY_VALUES = 60
_INDEX_NAME = re.compile(r"(?i)index|idx|level_0|unnamed.*|id|row.?(id|no|num|number|index)?|s(erial|l|r)?\W*no\.?")
_TIME_NAME = re.compile(r"(?i)(^|[\W_])(t|(time|date|day|week|month|year|hour|period|step)s?|timestamp)($|[\W_])")


def is_constant(column: pd.Series) -> bool:
    """A value in some rows and a gap in others is not."""
    return all(rows.nunique(dropna=False) <= 1 for rows in (column.iloc[:100], column))


def is_row_number(name: str, parts: Sequence[pd.Series]) -> bool:
    train = parts[0]
    if train.dtype.kind != "f" or len(train) < FEWEST_ROWS or not train.iloc[:FEWEST_ROWS].is_monotonic_increasing:
        return False
    steps = np.diff(train.to_numpy())
    if _INDEX_NAME.fullmatch(name):
        return bool((steps >= 1).all() and (steps % 1 == 0).all())
    if not (steps == 1).all():
        return False
    if parts[1:] and parts[1].iloc[:1].tolist() == [train.iloc[0]]:
        return bool((np.diff(parts[1].to_numpy()) == 1).all())
    goes_on_in_test = all((np.diff(part.to_numpy()) == 1).all() for part in parts[1:])
    return goes_on_in_test and train.iloc[0] in (0, 1) and not _TIME_NAME.search(name)


def is_empty_in_test(train: pd.Series, test: pd.Series) -> bool:
    """Or nearly: a model that leans on the column would then be lost on all the other rows."""
    is_gap, filled = train.isna().to_numpy(), float(test.notna().mean())
    if filled > MAX_FILLED_SHARE * (1 - is_gap.mean()):
        return False
    return _is_beyond_chance(is_gap, len(test), 1 - filled)


def is_filled_in_test(train: pd.Series, test: pd.Series, times: Iterable[pd.Series]) -> bool:
    """Whether test holds one placeholder throughout. One period or one shop is no placeholder. `times` are train's."""
    if len(test) < FEWEST_ROWS or train.dtype.kind == "M" or not is_constant(test) or test.isna().any():
        return False
    value, text = test.iloc[0], Cells.of(test.iloc[:1]).text
    if train.dtype.kind == "f" and (train.is_monotonic_increasing or 0 <= value - train.max() <= 1 < value):
        return False
    is_value = train.eq(value).fillna(False).to_numpy(bool)
    is_blank = is_gap_word(text)[0] or matches(text, "^(0|-1|False)$")[0]
    if not is_blank and is_value.any() and (train.dtype.kind != "f" or train.nunique() <= MANY_VALUES):
        return False
    return _is_beyond_chance(is_value, len(test)) and not any(_follows(train, time) for time in times)


def _is_beyond_chance(is_like_test: np.ndarray, test_rows: int, test_share: float = 1) -> bool:
    """By Chernoff's bound, if `test_share` of test's rows are so. Rows in runs, as a day's are, count as fewer."""
    share = (is_like_test.sum() + 1) / (len(is_like_test) + 2)
    changes = np.count_nonzero(is_like_test[1:] != is_like_test[:-1])
    independence = 1.0
    if changes:
        independence = min(1.0, changes / (2 * share * (1 - share) * len(is_like_test)))
    per_row = (share / test_share) ** test_share * ((1 - share) / max(1 - test_share, 1e-300)) ** (1 - test_share)
    return bool(per_row ** (test_rows * independence) < CHANCE)


def _follows(column: pd.Series, time: pd.Series) -> bool:
    """Whether the rows of one time all have one value, as they do for a holiday."""
    values = column.groupby(time, observed=True).nunique()
    return 0 < len(values) <= len(column) / 2 and values.max() <= 1
