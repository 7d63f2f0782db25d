"""Working out the submission's columns, and how it spells the classes."""

import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import BlendError, listed, warn
from kaggle_blend.metrics.inputs import class_code
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.store.cells import as_labels
from kaggle_blend.store.inferring import Files
from kaggle_blend.store.submission import Form
from kaggle_blend.task import MOST_CLASSES, Task


def infer_form(files: Files, task: Task, metric: Objective, sources: dict[str, str], written: pa.ChunkedArray) -> Form:
    spellings = _spellings(task, written)
    wants_classes = task.has_class_columns and not metric.scores_labels
    if files.sample is None or files.sample_table is None:
        columns = [f"{task.targets[0]}_{label}" for label in spellings] if wants_classes else list(task.targets)
        return Form([*sources, *columns], columns, sources, wants_classes, spellings)
    predicted = [name for name in files.header if name not in sources]
    groups = [group for group in task.column_groups(predicted).values() if len(group) == len(predicted)]
    per_class = len(task.targets) == 1 and len(predicted) > 1
    if (len(predicted) > 1 and not groups) or (len(predicted) < len(task.targets)):
        raise BlendError(
            f"{files.sample.file} asks for {listed(predicted) or 'nothing'}, which does not fit the target "
            f"{listed(task.targets)} ({task}) under {metric.name}. Check --target, --id and --metric."
        )
    if wants_classes and not per_class:
        raise BlendError(
            f"Metric {metric.name!r} needs a probability for each of the {len(task.classes)} classes of "
            f"{listed(task.targets)}, but {files.sample.file} has one column for them. "
            "Choose a metric of labels, such as accuracy, or of values, such as rmse."
        )
    if metric.needs == "top" and any(" " in label for label in spellings) and not per_class:
        warn("Some classes hold spaces, which also separate the guesses. Check how the competition spells them.")
    if task.classes and not per_class:
        spellings = _as_the_sample_spells(files, task, metric, predicted[0], spellings)
    return Form(files.header, groups[0] if len(predicted) > 1 else predicted, sources, per_class, spellings)


def _as_the_sample_spells(files: Files, task: Task, metric: Objective, column: str, spellings: list[str]) -> list[str]:
    assert files.sample and files.sample_table is not None
    shown = [
        _written(cell) for cell in files.sample_table[column][:10_000].unique().to_pylist() if cell not in (None, "")
    ]
    codes = [class_code(cell, task) for cell in shown[:MOST_CLASSES]]
    if metric.needs == "labels" and shown and all(code is None for code in codes):
        warn(
            f"{files.sample.file} holds {listed(shown, 3)}, "
            f"but {metric.name} submits labels such as {listed(spellings, 3)}. Check --metric."
        )
    if not metric.scores_labels and shown and pd.to_numeric(pd.Series(shown), errors="coerce").isna().all():
        warn(
            f"{files.sample.file} holds labels such as {listed(shown, 3)}, "
            f"but {metric.name} submits probabilities. Check --metric."
        )
    if metric.needs != "labels":
        return spellings
    known = {code: cell for code, cell in zip(codes, shown, strict=False) if code is not None}
    # A sample often shows one class only, so its style is carried over to the others.
    for style in (str, lambda text: text.removesuffix(".0"), str.capitalize, str.lower, str.upper):
        styled = [style(label) for label in spellings]
        if all(styled[code] == cell for code, cell in known.items()) and len(set(styled)) == len(styled):
            return styled
    return [known.get(code, label) for code, label in enumerate(spellings)]


def _written(cell: object) -> str:
    return str(cell).strip()


def _spellings(task: Task, column: pa.ChunkedArray) -> list[str]:
    """Each class as train writes it."""
    if not task.classes:
        return []
    distinct = pa.chunked_array([column.unique()])
    written = dict(zip(as_labels(distinct).to_pylist(), map(_written, distinct.to_pylist()), strict=True))
    return [written.get(label, str(label)) for label in task.classes]
