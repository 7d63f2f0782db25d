"""Telling cells that list labels from class names that happen to hold a space or a comma.

`cells` are a column's different values.
"""

from __future__ import annotations

from collections.abc import Sequence

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.column_names import label_groups

SEPARATORS = "|;, "
MAX_JUDGED_CELLS = 20_000


def separator_of(cells: pd.Series) -> str | None:
    """The first mark that the cells have, with the space that always follows it."""
    text = "\n".join(cells[:MAX_JUDGED_CELLS].astype(str))
    mark = next((mark for mark in SEPARATORS if mark in text), None)
    if mark and text.count(mark) == text.count(f"{mark} "):
        return f"{mark} "
    return mark


def _sets(cells: pd.Series, separator: str) -> list[list[str]]:
    return [[label.strip() for label in str(cell).split(separator) if label.strip()] for cell in cells]


def named_separator(cells: pd.Series, columns: Sequence[str]) -> str | None:
    """The separator, if splitting at it gives the labels that the columns are named for."""
    if (separator := separator_of(cells)) is None:
        return None
    labels = sorted({label for listed in _sets(cells, separator) for label in listed})
    is_named = len(labels) == len(columns) and any(labels[0].casefold() in name.casefold() for name in columns)
    if is_named and label_groups(labels, columns):
        return separator
    return None


def evident_separator(cells: pd.Series, column: str) -> str | None:
    """The separator, if the labels combine freely. The words of a class's name seldom stand alone, or recombine."""
    if (separator := separator_of(cells)) is None:
        return None
    sets = _sets(cells[:MAX_JUDGED_CELLS], separator)
    labels = {label for listed in sets for label in listed}
    alone = {listed[0] for listed in sets if len(listed) == 1}
    combined = {label for listed in sets if len(listed) > 1 for label in listed}
    sizes, variety = set(map(len, sets)), len(sets) / max(len(labels), 1)
    # "1,5" may be one number.
    are_numbers = all(label.lstrip("-").isdecimal() for label in labels) and (separator != "," or max(sizes) > 2)
    share_alone = len(combined & alone) / max(len(combined), 1)
    if are_numbers or share_alone == 1 or (share_alone >= 0.6 and variety > 1.5) or (len(sizes) > 1 and variety >= 3):
        return separator
    # "Very High" beside "High" is a class's name.
    if variety >= 2 or (share_alone > 0.5 and variety > 1 and separator != " "):
        raise BlendError(
            f"Cannot tell whether each cell of {column!r}, such as {format_list(cells, 3)}, is one class or lists "
            f"labels. Pass separator={separator!r} (--separator) for lists, or separator='' for classes."
        )
    return None
