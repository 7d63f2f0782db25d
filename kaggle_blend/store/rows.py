"""The tables of `sample.parquet`: the submission's rows, and the test rows if they are others."""

import numpy as np
import pyarrow as pa

from kaggle_blend.io.arrays import to_numpy
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Layout, SubmissionRows


def id_names(count: int) -> list[str]:
    """Our own names, so that the user's can never clash with the other columns."""
    return ["id", *(f"id_{place}" for place in range(2, count + 1))][:count]


def _stored_ids(submission_format: SubmissionFormat) -> dict[str, str]:
    """The submission's columns other than predictions, each with its name in the file."""
    values = set(submission_format.value_columns)
    names = list(
        dict.fromkeys([*submission_format.id_columns, *(n for n in submission_format.header if n not in values)])
    )
    return dict(zip(names, id_names(len(names)), strict=True))


def rows_to_tables(rows: SubmissionRows, test: RowIndex, submission_format: SubmissionFormat) -> list[pa.Table]:
    """With one schema, since they are row groups of one file."""
    listed = {stored: rows.ids[name] for name, stored in _stored_ids(submission_format).items()} | {
        "place": rows.places
    }
    if submission_format.layout == Layout():
        return [pa.table(listed)]
    ids = {f"test_{name}": column for name, column in zip(id_names(len(test.ids)), test.ids, strict=True)}
    parts = (
        listed | {"part_index": rows.parts},
        ids | {"row": np.arange(test.count), "group": rows.groups, "item": rows.items},
    )
    tables = [pa.table({name: column for name, column in part.items() if column is not None}) for part in parts]
    whole = pa.concat_tables(tables, promote_options="default")
    return [whole[: len(rows.places)], whole[len(rows.places) :]]


def rows_from_tables(
    tables: list[pa.Table], submission_format: SubmissionFormat, test_ids: list[str]
) -> tuple[SubmissionRows, RowIndex]:
    listed, test, keys = tables[0], tables[-1], submission_format.key_columns(test_ids)
    ids = {name: listed[stored] for name, stored in _stored_ids(submission_format).items()}
    places = to_numpy(listed["place"])
    if len(tables) == 1:
        by_source = {source: ids[name] for name, source in submission_format.id_columns.items()}
        index = RowIndex(test_ids, [by_source[name] for name in test_ids], len(places))
        if not (np.diff(places) == 1).all():
            index = index.take(np.argsort(places))
        return SubmissionRows(ids, keys, places, len(places)), index
    has = set(test.column_names)
    rows = SubmissionRows(
        ids,
        keys,
        places,
        len(test),
        parts=to_numpy(listed["part_index"]) if "part_index" in has else None,
        groups=to_numpy(test["group"]) if "group" in has else None,
        items=test["item"] if "item" in has else None,
    )
    return rows, RowIndex(test_ids, [test[f"test_{name}"] for name in id_names(len(test_ids))], len(test))
