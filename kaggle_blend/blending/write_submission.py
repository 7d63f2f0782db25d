"""From predictions to a submission, and the one place where a submission file is written."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.blending.keep_file import GIVEN, MADE, keeping_old_file
from kaggle_blend.blending.original_columns import features_beside_ids
from kaggle_blend.blending.remember import remember_file
from kaggle_blend.ensemble.decision import Decision
from kaggle_blend.errors import BlendError
from kaggle_blend.io.dtypes import is_text
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.lazy import pc
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import Columns, Layout, SubmissionRows
from kaggle_blend.submission.write import check_submission_format, write_submission
from kaggle_blend.tasks.ground_truth import group_means

HEAD_IDS = 1_000


@dataclass(frozen=True)
class Submission:
    """A table in the sample's shape, and what it was made from.

    `values` are the predictions as a model would give them, in the test file's order, unless the rows are
    fresh ones. `blend` is set if they are that blend's own, unchanged. `is_given` says that the user gave or
    changed them.
    """

    table: pa.Table
    format: SubmissionFormat
    values: np.ndarray | None = None
    blend: FittedBlend | None = None
    is_given: bool = False


def write_submission_file(
    path: Path, submission: Submission, data: CompetitionData | None, remember: bool = True
) -> Path:
    """Every submission goes through here. `path` has passed `output_path`; `data` is the competition, if at hand.

    Without `remember` the ledger's note of these predictions, which it has already, stays as it is.
    """
    check_submission_format(path)
    with keeping_old_file(path, data.artifacts.root if data else None, GIVEN if submission.is_given else MADE):
        write_submission(path, submission.table, header=submission.format.has_header)
    if data and remember:
        remember_file(data.artifacts, path, submission.table, submission.values, submission.blend)
    return path


def blend_submission(blend: FittedBlend, test: object, ids: object, features: object) -> Submission:
    origin, submission_format = blend.origin, blend.origin.submission_format()
    if test is not None:
        return _fresh_submission(blend, submission_format, test, ids, features)
    if origin.test is None:
        raise BlendError(origin.why_no_test)
    rows = origin.submission_rows(ids)
    decision, output = blend.decision.from_model(origin.test.values)
    if (units := submission_format.layout.units(rows)) is not None:
        # A blend's own values are averaged already, but those that the user gave or changed are not.
        output = output if np.array_equal(output, output[units]) else group_means(output, units)
    return Submission(_table(decision, submission_format, rows, output), submission_format, origin.test.values, blend)


def _fresh_submission(
    blend: FittedBlend, submission_format: SubmissionFormat, test: object, ids: object, features: object
) -> Submission:
    from kaggle_blend.importers.new_rows import RowOrder, fresh_columns

    predictor = blend.require_predictor()
    names = predictor.id_names
    columns, index = fresh_columns(ids, test, submission_format, names)
    columns = _with_leading_zeros(columns, blend)
    count = len(next(iter(columns.values()), ()))
    rows = submission_format.rows_for(columns, count)
    test_rows = RowIndex(names, [columns[name] for name in names if name in columns], count)
    order = None
    if names and len(test_rows.ids) == len(names):
        order = RowOrder(test_rows, index)
    if features is None:
        features = features_beside_ids(ids, predictor.feature_names)
    output = predictor.output(test, features, order, submission_format.layout.units(rows))
    if not columns:
        rows = submission_format.rows_for(columns, len(output))
    elif count != len(output):
        raise BlendError(f"test has {len(output):,} rows, and ids has {count:,}. Give the same rows in both.")
    _check_order(blend, test_rows, predictor.recipe.as_model(output))
    rows = _as_in_the_sample(rows, test_rows, submission_format, blend.origin.data)
    return Submission(_table(predictor.recipe, submission_format, rows, output), submission_format)


def _check_order(blend: FittedBlend, rows: RowIndex, values: np.ndarray) -> None:
    """If the rows are those that the blend has test predictions for."""
    from kaggle_blend.audit.fresh import check_same_order

    data, saved = blend.origin.data, blend.origin.test
    if data and saved and len(saved.values) == len(values) == data.manifest.test_rows:
        known = data.artifacts.test_rows
        if rows.ids and len(rows.ids) == len(known.ids) and (places := known.locate(rows)).min() >= 0:
            check_same_order(values, saved.values[places])


def _with_leading_zeros(columns: Columns, blend: FittedBlend) -> Columns:
    """pandas reads `00600` as 600, so ids that had one width get it back."""
    columns, origin = dict(columns), blend.origin
    with suppress(BlendError):
        for name, source in origin.submission_format().id_columns.items():
            known = origin.submission_rows(None).ids.get(name)
            if known is not None and is_text(known) and pa.types.is_integer(columns[source].type):
                head = known[:HEAD_IDS].to_pylist()
                widths = {len(text or "") for text in head}
                if len(widths) == 1 and all(text and text.isdecimal() for text in head):
                    columns[source] = pc.utf8_lpad(columns[source].cast(pa.string()), widths.pop(), "0")
    return columns


def _as_in_the_sample(
    rows: SubmissionRows, test: RowIndex, submission_format: SubmissionFormat, data: CompetitionData | None
) -> SubmissionRows:
    """For the test rows that `init` saw, only the sample knows which cells it leaves out and which groups it adds."""
    if (
        data is None
        or submission_format.layout == Layout()
        or data.manifest.submission_format.layout != submission_format.layout
    ):
        return rows
    if not test.ids or not data.artifacts.has_test or not data.artifacts.test_rows.same_as(test):
        return rows
    known = data.artifacts.submission_rows
    if known.groups is not None and rows.groups is not None and not np.array_equal(known.groups, rows.groups):
        return rows
    if known.items == rows.items:
        return known
    return rows


def _table(
    decision: Decision, submission_format: SubmissionFormat, rows: SubmissionRows, output: np.ndarray
) -> pa.Table:
    if not np.isfinite(output).all():
        raise BlendError("The blend is not finite on some test rows. Look for extreme predictions or features.")
    return submission_format.write(rows, decision.decide(output), lambda: decision.probabilities(output))
