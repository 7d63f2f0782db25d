"""Submitting the user's own values: predictions, labels, or a frame in the sample's shape."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.blending.check_submission import check_submission
from kaggle_blend.blending.rule_for_values import rule_for_values
from kaggle_blend.blending.unvalidated import rule_without_oof, unvalidated_blend
from kaggle_blend.blending.write_submission import Submission, blend_submission, write_submission_file
from kaggle_blend.catalog.output_paths import output_path
from kaggle_blend.catalog.read_given import read_given
from kaggle_blend.catalog.unlike_models import check_like_models
from kaggle_blend.errors import BlendError, format_list, pluralize, warn
from kaggle_blend.findings import Finding
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.lazy import pd
from kaggle_blend.postprocess.rules import Clip, DecisionRule
from kaggle_blend.postprocess.threshold_search import likeliest
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.ledger.content import cells_of
from kaggle_blend.submission.write import write_submission
from kaggle_blend.tasks.prediction_types import ROUNDING
from kaggle_blend.tasks.validation import check_finite

NAME = "values"
# A spread on the class scale that leaves a value no doubt about its class.
SHARP = 1e-6


def write_values(data: CompetitionData, values: Any, path: str | Path) -> Path:
    if isinstance(values, str | Path):
        raise BlendError("to_csv takes the values first and the path second, as in comp.to_csv(values, path).")
    if hasattr(values, "to_csv") and not hasattr(values, "shape"):
        raise BlendError("comp.to_csv takes values, such as blend.test. For a blend as it is, call blend.to_csv(path).")
    if not data.artifacts.has_test:
        raise BlendError("This competition has no test rows to submit. Run `init` again with test= (--test).")
    path, values = output_path(path, data), as_pandas(values)
    data.check_submission_files()
    submission, findings = _as_laid_out(data.artifacts, values)
    if submission is None or any(finding.action == "error" for finding in findings):
        try:
            submission = _from_values(data, values)
        except BlendError:
            # Of a frame with the sample's header, the check has the truer account.
            _report(findings)
            if submission is None:
                raise
        else:
            findings = _check(data.artifacts, submission)
    _report(findings)
    check_like_models(data.artifacts, "The submission", cells_of(submission.table, data.artifacts))
    return write_submission_file(path, replace(submission, is_given=True), data)


def _as_laid_out(artifacts: Artifacts, values: Any) -> tuple[Submission | None, list[Finding]]:
    """A frame with the sample's header, as from `to_frame`, is the submission already."""
    form = artifacts.manifest.submission_format
    if not isinstance(values, pd.DataFrame) or list(values) != form.header:
        return None, []
    if not values.index.equals(pd.RangeIndex(len(values))) and not artifacts.test_rows.ids:
        # With no ids, only the index can tell of another order.
        return None, []
    columns = {}
    for name, column in values.items():
        is_number = column.dtype.kind in "iu" or (column.dtype.kind == "f" and not artifacts.metric.scores_labels)
        columns[name] = pa.array(column if is_number else column.astype(str).where(column.notna()), from_pandas=True)
    submission = Submission(_in_sample_order(artifacts, pa.table(columns)), form)
    return submission, _check(artifacts, submission)


def _in_sample_order(artifacts: Artifacts, table: pa.Table) -> pa.Table:
    ids = artifacts.submission_rows.ids
    if not ids:
        return table
    sample = RowIndex.of(pa.table(ids), list(ids))
    if sample.repeats().any():
        return table
    return table.take(np.argsort(sample.locate(RowIndex.of(table, list(ids))), kind="stable"))


def _from_values(data: CompetitionData, given: Any) -> Submission:
    artifacts, metric = data.artifacts, data.artifacts.metric
    values = None
    if metric.scores_labels:
        values = _from_labels(artifacts, given)
    if undecided := values is None:
        values = read_given(artifacts, NAME, given, Split.test(artifacts))[0]
    assert values is not None
    check_range(NAME, values, artifacts)
    prediction = artifacts.task.prediction.for_width(values.shape[1])
    if prediction.on_class_scale:
        output = prediction.encode(values)
    else:
        output = values
    rule: DecisionRule = Clip()
    if undecided and _needs_thresholds(artifacts):
        rule = rule_for_values(artifacts, prediction, output)
    elif metric.scores_labels:
        rule = rule_without_oof(artifacts, output)
    blend = unvalidated_blend(
        data,
        NAME,
        NAME,
        {NAME: 1.0},
        prediction,
        output,
        rule=rule,
        spread=SHARP if prediction.on_class_scale else None,
    )
    return replace(blend_submission(blend, None, None, None), blend=None)


def _needs_thresholds(artifacts: Artifacts) -> bool:
    """Whether the best labels can be other than the likeliest."""
    metric = artifacts.metric
    return metric.response == "labels" and (metric.default_rule is not likeliest or artifacts.has_custom_metric)


def _from_labels(artifacts: Artifacts, given: Any) -> np.ndarray | None:
    """Predictions that decide for exactly these labels, as `predict` gives them. None if they are no labels."""
    task, metric, rows = artifacts.task, artifacts.metric, artifacts.manifest.test_rows
    try:
        frame = pd.DataFrame(align(NAME, given, Split.test(artifacts)))
    except (ValueError, TypeError):
        return None
    if len(frame) != rows or not frame.shape[1]:
        return None
    is_text = not all(pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes)
    ranked = metric.response == "top"
    if len(task.targets) > 1 and set(frame) == set(task.targets):
        frame = frame[list(task.targets)]
    codes = _codes(artifacts, frame)
    if ranked and is_text and frame.shape[1] == 1 and (codes < 0).any():
        codes = _codes(artifacts, frame := frame.iloc[:, 0].astype(str).str.split(expand=True))
    fits = codes.shape[1] == (metric.k if ranked else len(task.targets))
    if is_text and (codes < 0).any():
        unknown = pd.unique(frame.to_numpy()[codes < 0])
        raise BlendError(f"{NAME} has {format_list(unknown, 3)}, and the classes are {format_list(task.classes)}.")
    if (codes < 0).any() or not fits or (ranked and (np.diff(np.sort(codes)) == 0).any()):
        if is_text:
            if ranked:
                wanted = f"{metric.k} different labels"
            else:
                wanted = pluralize(len(task.targets), "label")
            raise BlendError(f"{NAME} needs {wanted} in each row. Give those, or probabilities.")
        return None
    if not is_text and task.classes == (1, 0) and frame.dtypes.iloc[0].kind == "f":
        warn(f"{NAME} was read as the labels 0 and 1, and not as probabilities of the positive class, which is 0.")
    if not task.prediction.has_class_columns:
        return codes.astype(float)
    values = np.zeros((rows, len(task.classes)))
    falling = 1 / np.arange(1, codes.shape[1] + 1)
    np.put_along_axis(values, codes, falling / falling.sum(), axis=1)
    return values


def _codes(artifacts: Artifacts, frame: pd.DataFrame) -> np.ndarray:
    """Each cell's class, as train or the submission spells it, or -1."""
    known = {str(label): code for code, label in enumerate(artifacts.manifest.submission_format.class_labels)}
    known |= {label: code for code, label in enumerate(artifacts.task.classes)}
    places, distinct = pd.factorize(frame.to_numpy().ravel())
    codes = np.array([*(known.get(label, known.get(str(label), -1)) for label in distinct), -1])
    return codes[places].reshape(frame.shape)


def check_range(who: str, values: np.ndarray, artifacts: Artifacts) -> None:
    low, high = check_finite(who, values, artifacts.test_rows.describe)
    prediction = artifacts.task.prediction.for_width(values.shape[1])
    any_scale = artifacts.metric.order_only and not prediction.has_class_columns
    if prediction.holds_probabilities and not any_scale and (low < -ROUNDING or high > 1 + ROUNDING):
        raise BlendError(f"{who} should hold probabilities, but runs from {low:.4g} to {high:.4g}. Clip it to 0 to 1.")


def _check(artifacts: Artifacts, submission: Submission) -> list[Finding]:
    """What `check` would say of the file."""
    with tempfile.TemporaryDirectory(prefix="kaggle_blend_") as folder:
        write_submission(path := Path(folder, "submission.parquet"), submission.table)
        found = check_submission(path, artifacts)
    return [replace(f, message=f.message.replace(str(path), "The submission")) for f in found]


def _report(findings: Sequence[Finding]) -> None:
    if errors := [finding.message for finding in findings if finding.action == "error"]:
        raise BlendError(" ".join(errors))
    for finding in findings:
        warn(f"{finding.message} [{finding.code}]")
