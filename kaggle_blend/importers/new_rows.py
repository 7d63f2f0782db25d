"""Predictions for rows that `init` never saw: finding their ids, and putting them all in one order."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align, carried_ids, label_columns
from kaggle_blend.importers.row_labels import row_labels
from kaggle_blend.io.dtypes import as_ids
from kaggle_blend.io.files import File
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.io.table import TableReader
from kaggle_blend.lazy import pd
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Columns, Layout, Melted

Indexed: TypeAlias = pd.DataFrame | pd.Series


@dataclass(frozen=True)
class RowOrder:
    """The rows to match, and the index of the frame that their ids came from."""

    rows: RowIndex
    index: pd.Index | None = None


def fresh_columns(
    ids: Any, test: Any, submission_format: SubmissionFormat, row_ids: Sequence[str]
) -> tuple[Columns, pd.Index | None]:
    """The test columns that a submission's rows are made from, and the index of the frame that held them.

    They come from a file, a frame, the only id's values, or else `test`. The `row_ids` come too, if they are there.
    """
    needed = list(dict.fromkeys(submission_format.test_columns))
    in_sample = {source: name for name, source in submission_format.id_columns.items()}
    if not needed:
        return {}, None
    if isinstance(ids, str | Path):
        reader = TableReader(File(Path(ids)), header=True)
        found = {name: reader.find(name) or reader.require(in_sample.get(name, name), "ids=") for name in needed}
        found |= {name: column for name in row_ids if (column := reader.find(name))}
        if submission_format.layout != Layout() and list(reader.names) == submission_format.header:
            return _ids_of_a_sample(reader, submission_format), None
        table = reader.read(list(found.values()))
        return {name: as_ids(table[column]) for name, column in found.items()}, None
    ids = as_pandas(ids)
    if ids is not None and not isinstance(ids, pd.DataFrame):
        if isinstance(ids, pd.Series):
            index, name = (ids.index, str(ids.name))
        else:
            index, name = (None, "")
        is_row_id = name in row_ids and name not in needed
        ids = pd.DataFrame({name if is_row_id else needed[0]: np.asarray(ids)}, index)
        if not (is_row_id or submission_format.layout.per_test_row.has_row_ids or ids.duplicated().any()):
            warn(f"ids is taken as each row's {needed[0]!r}, and no two are alike. To be sure, pass the test file.")
    everything = list(dict.fromkeys([*needed, *row_ids]))
    spellings = [(everything, everything), (needed, needed)]
    if submission_format.layout == Layout():
        spellings.append((needed, [in_sample[name] for name in needed]))
    carriers = [ids]
    if ids is None:
        carriers = list(test.values()) if isinstance(test, Mapping) else [test]
    for carrier in map(as_pandas, carriers):
        for names, spelt in spellings:
            if rows := carried_ids(carrier, spelt):
                return dict(zip(names, rows.ids, strict=True)), carrier.index
    if ids is not None:
        raise BlendError(f"ids has the columns {format_list(ids.columns)}. It needs {format_list(needed)}.")
    raise BlendError(
        f"Say which rows these are: pass ids= the test file's path, or a frame with {format_list(needed)}."
    )


def _ids_of_a_sample(reader: TableReader, submission_format: SubmissionFormat) -> Columns:
    """Where the sample is the only list of test rows, they are its ids in the order that they first come."""
    layout = submission_format.layout
    if not isinstance(layout, Melted) or not layout.inner.has_row_ids:
        raise BlendError(f"{reader.file} is a submission, which has no row for each test row. Pass ids= the test file.")
    table = reader.read()
    ids = pa.table({source: layout.ids_in(name, table) for name, source in submission_format.id_columns.items()})
    rows = RowIndex.of(ids, ids.column_names)
    return dict(zip(rows.names, rows.take(np.unique(rows.first_rows())).ids, strict=True))


def by_model(predictions: Any, argument: str) -> dict[str, Any]:
    if not isinstance(predictions, Mapping | pd.DataFrame):
        raise BlendError(
            f"{argument} must map model names to predictions, or be a DataFrame with a column a model; "
            f"it is a {type(predictions).__name__}."
        )
    pairs = [(str(name), values) for name, values in predictions.items()]
    named = dict(pairs)
    if len(named) < len(pairs):
        names = pd.Index([name for name, _ in pairs])
        raise BlendError(
            f"{argument} has {format_list(names[names.duplicated()])} twice. Give each model its own name."
        )
    if not named:
        raise BlendError(f"{argument} holds no models. Give at least one.")
    return named


def match_rows(
    argument: str,
    predictions: Any,
    others: Mapping[str, Any],
    id_names: Sequence[str],
    order: RowOrder | None = None,
    wanted: Container[str] | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The models by name, and the `others` (`y`, `features`...), all in one order of rows.

    That is `order`, or else the order of `y` or of the first model. Only the `wanted` models are matched.
    """
    predictions = as_pandas(predictions)
    models = by_model(predictions, argument)
    is_wide = isinstance(predictions, pd.DataFrame)
    labelled = {repr(name): values for name, values in models.items() if wanted is None or name in wanted}
    things = {"y": None} | ({argument: predictions} if is_wide else labelled) | dict(others)
    things = {label: as_pandas(thing) for label, thing in things.items() if thing is not None}
    order = order or _order_of(things, id_names)
    if order and order.rows.ids and (repeats := order.rows.repeats()).any() and "y" not in others:
        first = order.rows.describe(int(repeats.argmax()))
        warn(
            f"The ids repeat in {pluralize(repeats.sum(), 'row')} (first {first}). "
            "A submission needs one row for each id."
        )
    if order:
        things = {label: _aligned(label, thing, order) for label, thing in things.items()}
    if is_wide:
        models = by_model(things[argument], argument)
    else:
        models = {name: things.get(repr(name), values) for name, values in models.items()}
    return models, {label: things.get(label) for label in others}


def _aligned(label: str, thing: Any, order: RowOrder) -> Any:
    if not isinstance(thing, Indexed):
        return thing
    names = order.rows.names
    split, are_features = Split("test", order.rows), label == "features"
    labels = label_columns(thing, split, are_features).column_names
    has_id_column = isinstance(thing, pd.DataFrame) and any(str(name) in labels for name in thing)
    if order.index is not None and not has_id_column and thing.index.equals(order.index):
        is_labelled_alike = list(thing.index.names) == list(order.index.names)
        if is_labelled_alike or not carried_ids(thing, names):
            return thing
    is_default = isinstance(thing.index, pd.RangeIndex) and not has_id_column and not carried_ids(thing, names)
    if (
        is_default
        and order.index is not None
        and not any(order.index.names)
        and are_reordered(thing.index, order.index)
    ):
        raise BlendError(
            f"{label} has no ids, and the frame with the ids has the same index in another order. "
            "If their rows match by position, reset that frame's index. If not, call .sort_index() on it."
        )
    return align(label, thing, split, keep_ids=are_features)


def _order_of(things: Mapping[str, Any], id_names: Sequence[str]) -> RowOrder | None:
    """None if position is all that there is to go by."""
    indexed = {label: thing for label, thing in things.items() if isinstance(thing, Indexed)}
    for label, thing in indexed.items():
        if label != "features" and (rows := carried_ids(thing, id_names)):
            if label != (first := next(iter(things))):
                _check_one_order(first, label, rows, indexed)
            return RowOrder(rows, thing.index)
    if not indexed:
        return None
    first, known = next((label, thing.index) for label, thing in indexed.items())
    for label, thing in indexed.items():
        if are_reordered(thing.index, known):
            # Row numbers outlive a shuffle by accident, so they are no ids.
            are_row_numbers = not known.name and known.isin(range(len(known))).all()
            if (
                are_row_numbers
                or not known.is_unique
                or max(known.nlevels, thing.index.nlevels) > 1
                or first != next(iter(things))
            ):
                raise BlendError(
                    f"{label} and {first} have the same index in different orders. Align them with "
                    ".sort_index(), or pass .to_numpy() if the rows already match by position."
                )
            name = str(known.name or "id")
            rows = carried_ids(pd.DataFrame(index=known.rename(name)), [name])
            if rows:
                return RowOrder(rows, known)
            return None
    return None


def are_reordered(index: pd.Index, other: pd.Index) -> bool:
    """Whether they have the same labels in different orders."""
    if index.nlevels != other.nlevels:
        index, other = row_labels(index), row_labels(other)
    return not index.equals(other) and len(index) == len(other) and bool(index.isin(other).all())


def _check_one_order(unlabelled: str, label: str, rows: RowIndex, indexed: Mapping[str, Indexed]) -> None:
    """What has no ids can only be matched to the others if they agree."""
    for other, thing in indexed.items():
        theirs = None
        if other != "features":
            theirs = carried_ids(thing, rows.names)
        if theirs and not rows.same_as(theirs):
            raise BlendError(
                f"{other} and {label} have their ids in different orders, and {unlabelled} has no ids. "
                f"Give it {format_list(rows.names)} as its index, or put them all in one order."
            )
