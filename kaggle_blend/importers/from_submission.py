"""Test predictions that come as a submission, where that is not a row of numbers for each test row."""

import numpy as np
import pyarrow as pa

from kaggle_blend.importers.row_labels import numbers_rows
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Layout, Melted, SubmissionRows


def is_laid_out_as_submission(table: pa.Table, submission_format: SubmissionFormat) -> bool:
    """It must have the sample's columns and, but for an index, no others."""
    if submission_format.layout == Layout() and not submission_format.separator:
        return False
    columns = submission_format.columns_in(table)
    if len(columns) < len(submission_format.header):
        return False
    return table.num_columns - sum(map(numbers_rows, table.column_names)) <= len(columns)


def read_submission(who: str, table: pa.Table, submission_format: SubmissionFormat, rows: SubmissionRows) -> np.ndarray:
    """`(test rows, columns)`. A cell that the submission does not ask for gets its column's mean."""
    values, layout = submission_format.read(rows, table, who), submission_format.layout
    if not isinstance(layout, Melted) or not np.isnan(values).any():
        return values
    asked = dict.fromkeys(layout.values, pa.chunked_array([np.ones(len(rows.places))]))
    gaps = layout.read(rows, asked)
    is_unasked = np.column_stack([gaps[name].is_null().to_numpy() for name in submission_format.columns])
    if is_unasked.shape != values.shape:
        return values
    means = np.where(is_unasked, 0, np.nan_to_num(values)).sum(axis=0) / (~is_unasked).sum(axis=0).clip(1)
    return submission_format.task.prediction.with_gaps_filled(np.where(is_unasked, means, values), is_unasked)
