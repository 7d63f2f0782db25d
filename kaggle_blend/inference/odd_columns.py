"""Columns of new rows that are unlike those that the models learnt from.

New rows may truly differ, and a hidden test set must get its submission, so this stops nothing.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from kaggle_blend.features.column_kinds import CategoryColumn, NumberColumn
from kaggle_blend.lazy import pd

MIN_ROWS, JUDGED_ROWS = 30, 5_000
# Beyond so many levels, new rows may well have only new ones, as with ids.
MAX_LEVELS = 50

Column = NumberColumn | CategoryColumn


def odd_columns(columns: Mapping[str, Column], rows: pd.DataFrame) -> dict[str, str]:
    """By name, what is wrong with each, in words that follow the name."""
    found = {name: _fault(column, rows[name]) for name, column in columns.items() if name in rows}
    return {name: fault for name, fault in found.items() if fault}


def _fault(column: Column, raw: pd.Series) -> str | None:
    if isinstance(column, NumberColumn) and (cells := column.odd_cells(raw)):
        return f"has cells that are not numbers, such as {cells[0]!r}. They count as gaps."
    if len(raw := raw.iloc[:JUDGED_ROWS]) < MIN_ROWS:
        return None
    values = column.read(raw, "the new rows").dropna()
    if isinstance(column, CategoryColumn):
        if values.empty and raw.count() >= MIN_ROWS and len(column.levels) <= MAX_LEVELS:
            return (
                f"has only unknown values, such as {str(raw.dropna().iloc[0])!r}, where train has such as "
                f"{column.levels[0]!r}. Give it as the competition's files do."
            )
        return None
    if column.usual_range is None:
        return None
    if values.empty:
        return "is empty, which it seldom was in training. Fill it in if it is known."
    (low, high), (first, third) = column.usual_range, np.quantile(values, [0.25, 0.75])
    if len(values) >= MIN_ROWS and (third < low or first > high):
        return (
            f"lies around {values.median():.4g}, and ran from {low:.4g} to {high:.4g} in training. "
            "Give it in the units of the competition's files."
        )
    return None
