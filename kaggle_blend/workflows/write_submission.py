"""From predictions to a submission, and the one place where a submission file is written."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError
from kaggle_blend.importers.new_rows import RowOrder, fresh_ids
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.submission.formats import SubmissionFormat, write_submission
from kaggle_blend.workflows.fitted_blend import FittedBlend
from kaggle_blend.workflows.original_columns import features_beside_ids
from kaggle_blend.workflows.predictor import Predictor
from kaggle_blend.workflows.remember import remember_file


@dataclass(frozen=True)
class Submission:
    """A table in the sample's shape, and what it was made from.

    `values` are the predictions as a model would give them, in the test file's order, unless the rows are
    fresh ones. `blend` is set if they are that blend's own, unchanged.
    """

    table: pa.Table
    form: SubmissionFormat
    values: np.ndarray | None = None
    blend: FittedBlend | None = None


def write_submission_file(path: Path, submission: Submission, data: CompetitionData | None) -> Path:
    """Every submission goes through here. `path` has passed `output_path`; `data` is the competition, if at hand."""
    write_submission(path, submission.table, header=submission.form.has_header)
    if data:
        remember_file(data.artifacts, path, submission.table, submission.values, submission.blend)
    return path


def blend_submission(blend: FittedBlend, test: Any, ids: Any, features: Any) -> Submission:
    origin, recipe = blend.origin, blend.predictor.recipe
    form = origin.submission_format()
    if test is not None:
        return _fresh_submission(blend.predictor, form, test, ids, features)
    if origin.test is None:
        raise BlendError(origin.why_no_test)
    columns, places = origin.submission_rows(ids)
    recipe, output = recipe.from_model(origin.test.values)
    return Submission(_table(recipe, form, columns, output[places]), form, origin.test.values, blend)


def _fresh_submission(predictor: Predictor, form: SubmissionFormat, test: Any, ids: Any, features: Any) -> Submission:
    columns, index = fresh_ids(ids, test, form)
    by_source = {form.sources[name]: column for name, column in columns.items()}
    keys = [by_source[name] for name in predictor.id_names]
    order = RowOrder(RowIndex(predictor.id_names, keys, len(keys[0])), index) if keys else None
    features = features_beside_ids(ids, predictor.feature_names) if features is None else features
    output = predictor.output(test, features, order)
    if any(len(column) != len(output) for column in columns.values()):
        raise BlendError(f"test has {len(output):,} rows, and ids has another number. Give the same rows in both.")
    return Submission(_table(predictor.recipe, form, columns, output), form)


def _table(recipe: Recipe, form: SubmissionFormat, columns: dict[str, pa.ChunkedArray], output: np.ndarray) -> pa.Table:
    if not np.isfinite(output).all():
        raise BlendError("The blend is not finite on some test rows. Look for extreme predictions or features.")
    return form.table(columns, _cells(recipe, form, output))


def _cells(recipe: Recipe, form: SubmissionFormat, output: np.ndarray) -> list[pa.Array]:
    if form.label_column:
        codes = recipe.decide(output) if recipe.response == "labels" else None
        return form.cells_with_label(recipe.probabilities(output), codes)
    if recipe.response in ("labels", "top") and not form.per_class:
        return form.label_cells(recipe.decide(output), ranked=recipe.response == "top")
    values = recipe.probabilities(output) if form.per_class else recipe.decide(output)
    values = np.column_stack([1 - values, values]) if form.per_class and values.ndim == 1 else values
    return [pa.array(column) for column in values.reshape(len(values), -1).T]
