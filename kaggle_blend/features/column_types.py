"""Each column's type, decided once from train and test and without the target. Every encoder starts from it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.column_inference import infer_column
from kaggle_blend.features.column_kinds import CodeColumn, ColumnType, ListColumn, NumberColumn, UnusedColumn
from kaggle_blend.features.unused_columns import is_constant, is_empty_in_test, is_filled_in_test, is_row_number
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd

RANGE_ROWS = 2_000


@dataclass(frozen=True)
class ColumnTypes:
    """Each of `columns` has a `name`, a `kind` and a `description`.

    The kinds are number, category, date, text, code, list and unused.
    """

    columns: list[ColumnType]

    @classmethod
    def infer(cls, train: pd.DataFrame, test: pd.DataFrame | None = None, keep: Collection[str] = ()) -> ColumnTypes:
        """The columns in `keep` are used even if they look like a row number or a constant."""
        names = unique_names(train.columns)
        frames = [_find_columns(train, names, "train")]
        if test is not None and len(test):
            frames.append(_find_columns(test, names, "test"))
        types = [infer_column(name, [frame[name] for frame in frames]) for name in names]
        timed = [column for column in types if column.kind == "date" or column.name in keep]
        for place, column in enumerate(types):
            if column.name in keep or isinstance(column, UnusedColumn):
                continue
            parts = [_read_all(column, frame[column.name], "the rows") for frame in frames]
            # Read only if they are needed, which is seldom.
            times = (time.read(frames[0][time.name], "train") for time in timed)
            if all(map(is_constant, parts[0])):
                types[place] = _as_constant(column, [part[0] for part in parts])
            elif len(types) > 1 and (reason := _reason_not_to_use(column, parts, times)):
                is_plain = isinstance(column, NumberColumn) and column.is_plain and not parts[-1][0].isna().any()
                types[place] = UnusedColumn(column.name, reason, is_plain=is_plain)
            elif isinstance(column, NumberColumn):
                types[place] = replace(column, usual_range=_usual_range(parts[0][0], parts[-1][0]))
        return cls(types)

    @property
    def names(self) -> list[str]:
        """Of the input columns."""
        return [column.name for column in self.columns]

    @property
    def further_names(self) -> dict[str, list[str]]:
        """For each list and code, the typed columns that it adds after all the input columns."""
        split = [column for column in self.columns if isinstance(column, CodeColumn | ListColumn)]
        names = unique_names([*self.names, *(part.name for column in split for part in column.further)])
        further = iter(names[len(self.columns) :])
        return {column.name: [next(further) for _ in column.further] for column in split}

    def conform(self, frame: pd.DataFrame, who: str = "the rows") -> pd.DataFrame:
        """The typed frame, which may share memory with `frame`. Unused columns may be absent from it."""
        optional = {column.name for column in self.columns if column.kind == "unused"}
        given, further_names = _find_columns(frame, self.names, who, optional), self.further_names
        first: dict[str, pd.Series] = {}
        further: dict[str, pd.Series] = {}
        for column in self.columns:
            if isinstance(column, UnusedColumn):
                first[column.name] = column.gaps(len(frame))
                continue
            raw, names = given[column.name], further_names.get(column.name, [])
            if isinstance(column, CodeColumn | ListColumn) and _is_typed(raw, frame, names):
                parts = [part.read(frame[name], who) for part, name in zip(column.further, names, strict=True)]
                typed = [column.read(raw, who), *parts]
            else:
                typed = _read_all(column, raw, who)
            first[column.name] = typed[0]
            further |= dict(zip(names, typed[1:], strict=True))
        return pd.DataFrame(first | further, index=pd.RangeIndex(len(frame)), copy=False)


def unique_names(labels: Iterable[object]) -> list[str]:
    """As text. A repeated name gets a number, as pandas gives it."""
    names: dict[str, None] = {}
    for label in labels:
        name, repeats = str(label), 0
        while name in names:
            repeats += 1
            name = f"{label}.{repeats}"
        names[name] = None
    return list(names)


def _find_columns(
    frame: pd.DataFrame, names: list[str], who: str, optional: Collection[str] = ()
) -> dict[str, pd.Series]:
    columns = dict(zip(unique_names(frame.columns), (column for _, column in frame.items()), strict=True))
    wanted = set(names)
    spare = {label.strip(): label for label in columns if label not in wanted}
    for name in names:
        if name not in columns and (label := find_column(name, spare)):
            columns[name] = columns[spare.pop(label)]
    if missing := [name for name in names if name not in columns and name not in optional]:
        raise BlendError(f"There is no column {format_list(missing)} in {who}. Add it, with gaps if it is unknown.")
    return columns


def _is_typed(column: pd.Series, frame: pd.DataFrame, further_names: list[str]) -> bool:
    has_type = column.dtype.kind == "f" or isinstance(column.dtype, pd.CategoricalDtype)
    return has_type and all(name in frame for name in further_names)


def _read_all(column: ColumnType, raw: pd.Series, who: str) -> list[pd.Series]:
    if isinstance(column, CodeColumn | ListColumn):
        return column.read_all(raw, who)
    return [column.read(raw, who)]


def _usual_range(train: pd.Series, test: pd.Series) -> list[float] | None:
    parts = [part.to_numpy()[:: len(part) // RANGE_ROWS + 1] for part in (train, test)]
    if any(np.isnan(part).mean() > 0.5 for part in parts):
        return None
    low, high = np.nanquantile(parts[0], [0.01, 0.99]).tolist()
    if low <= np.nanmedian(parts[1]) <= high:
        return [low, high]
    return None


def _as_constant(column: ColumnType, parts: list[pd.Series]) -> UnusedColumn:
    is_plain = isinstance(column, NumberColumn) and column.is_plain
    if parts[0].isna().all():
        return UnusedColumn(column.name, "empty in train", is_constant=True, is_plain=is_plain)
    is_plain = is_plain and not parts[-1].isna().any()
    return UnusedColumn(column.name, "a constant in train", is_constant=True, is_plain=is_plain)


def _reason_not_to_use(column: ColumnType, parts: list[list[pd.Series]], times: Iterable[pd.Series]) -> str | None:
    """`parts` has train's typed columns and then test's."""
    if column.kind == "number" and is_row_number(column.name, [part[0] for part in parts]):
        return "a row number"
    if len(parts) == 1:
        return None
    train, test = (max(part, key=pd.Series.count) for part in parts)
    if is_empty_in_test(train, test):
        return f"empty in {'nearly ' * bool(test.notna().any())}all of test"
    if len(parts[0]) == 1 and is_filled_in_test(train, test, times):
        return "one value in all of test, though it varies in train"
    return None
