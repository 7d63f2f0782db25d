"""Working out the submission's columns, and how it spells the classes."""

import re
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.dtypes import as_labels, without_exponents
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.schema.columns import SET_ASIDE, CompetitionFiles
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.tasks.column_names import column_groups
from kaggle_blend.tasks.targets import MAX_CLASSES
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import class_code

_PROBABILITY_NAME = re.compile(r"prob|chance|likel|score|auc|loss|brier|risk", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|class|f1|accuracy|binary|decision", re.IGNORECASE)
_PLAINLY_CODED = (["no", "yes"], ["n", "y"], ["false", "true"])


def infer_format(
    files: CompetitionFiles,
    task: Task,
    metric: Scorer,
    sources: dict[str, str],
    written: pa.ChunkedArray,
    has_positive: bool,
) -> SubmissionFormat:
    """`written` is the target as train has it. `has_positive` if the user named the positive class."""
    spellings = _spellings(task, written)
    wants_classes = task.prediction.has_class_columns and not metric.scores_labels
    if files.sample is None or files.sample_table is None:
        columns = [f"{task.targets[0]}_{label}" for label in spellings] if wants_classes else list(task.targets)
        return SubmissionFormat([*sources, *columns], columns, sources, wants_classes, spellings)
    predicted = [name for name in files.header if name not in sources]
    label_column = _label_beside_probabilities(files, task, metric, predicted)
    predicted = [name for name in predicted if name != label_column]
    groups = [group for group in column_groups(task, predicted).values() if len(group) == len(predicted)]
    if not files.has_header:
        groups = _columns_by_position(files, task, predicted)
    per_class = len(task.targets) == 1 and len(predicted) > 1
    if (len(predicted) > 1 and not groups) or (len(predicted) < len(task.targets)):
        raise BlendError(
            f"{files.sample.file} asks for {format_list(predicted) or 'nothing'}, which does not fit the target "
            f"{format_list(task.targets)} ({task}) under {metric.name}. Check --target, --id and --metric, or {SET_ASIDE}."
        )
    if wants_classes and not per_class:
        raise BlendError(
            f"Metric {metric.name!r} needs a probability for each of the {len(task.classes)} classes of "
            f"{format_list(task.targets)}, but {files.sample.file} has one column for them. "
            "Choose a metric of labels, such as accuracy, or of values, such as rmse."
        )
    if metric.response == "top" and any(" " in label for label in spellings) and not per_class:
        warn("Some classes hold spaces, which also separate the guesses. Check how the competition spells them.")
    columns = groups[0] if len(predicted) > 1 else predicted
    form = SubmissionFormat(
        files.header, columns, sources, per_class, spellings, files.has_header, label_column=label_column
    )
    if not task.classes or (per_class and not label_column):
        return form
    shown = _shown(files, label_column or predicted[0])
    needs = "labels" if label_column else metric.response
    if needs in ("labels", "top") and (codes := _codes(task, shown, needs)):
        is_plain = [label.lower() for label in spellings] in _PLAINLY_CODED
        if not has_positive and not is_plain:
            meanings = ", ".join(f"{code} for {label!r}" for code, label in zip(codes[:8], spellings, strict=False))
            cure = "pass --positive with the class that is 1" if len(codes) == 2 else "put its numbers in train"
            warn(
                f"{files.sample.file} holds numbers in place of train's labels, so the submission has {meanings}. "
                f"If the competition numbers them otherwise, {cure}. To submit the labels, {SET_ASIDE}."
            )
        return replace(form, codes=codes)
    return replace(
        form, spellings=_as_the_sample_spells(files, task, replace(metric, response=needs), shown, spellings)
    )


def _shown(files: CompetitionFiles, column: str) -> list[str]:
    """The different cells at the top of one of the sample's columns."""
    assert files.sample_table is not None
    cells = files.sample_table[column][:10_000].unique().to_pylist()
    return [_written(cell) for cell in cells if cell not in (None, "")]


def _columns_by_position(files: CompetitionFiles, task: Task, predicted: list[str]) -> list[list[str]]:
    assert files.sample
    names = task.targets if len(task.targets) > 1 else task.classes
    if len(predicted) != len(names):
        return []
    warn(f"{files.sample.file} has no header, so its columns are taken to be {format_list(names)}, in that order.")
    return [predicted]


def _label_beside_probabilities(
    files: CompetitionFiles, task: Task, metric: Scorer, predicted: list[str]
) -> str | None:
    """The column for the label, if the sample wants probabilities too."""
    if not task.classes or len(task.targets) > 1 or len(predicted) < 2 or metric.response == "top":
        return None
    if groups := list(column_groups(task, predicted).values()):
        others = [name for name in predicted if name not in groups[0]]
        return others[0] if len(others) == 1 else None
    # A confidence is that of the label beside it, not of the positive class.
    if not task.target.is_binary or len(predicted) > 2 or any("conf" in name.lower() for name in predicted):
        return None

    def likeness_to_a_label(name: str) -> tuple[int, int]:
        numbers = pd.to_numeric(pd.Series(_shown(files, name), dtype=object), errors="coerce")
        by_cells = int(numbers.isna().any()) - int((numbers % 1 > 0).any())
        by_name = (
            -1 if _PROBABILITY_NAME.search(name) and "f1" not in name.lower() else int(bool(_LABEL_NAME.search(name)))
        )
        return by_cells, by_name

    first, second = map(likeness_to_a_label, predicted)
    return None if first == second else predicted[second > first]


def _codes(task: Task, shown: list[str], needs: str) -> list[str] | None:
    """The numbers that stand for the classes, if the sample has those in place of train's labels."""
    cells = {word.removesuffix(".0") for cell in shown for word in (cell.split() if needs == "top" else [cell])}
    if all(class_code(cell, task) is not None for cell in cells):
        return None
    first = int("0" not in cells and cells != {"1"} if task.target.is_binary else "0" not in cells)
    codes = [str(first + place) for place in range(len(task.classes))]
    # Beside classes that are numbers themselves, a lone 0 only fills the column.
    are_numbers = pd.to_numeric(pd.Series(map(str, task.classes)), errors="coerce").notna().any()
    return codes if (cells == set(codes) if are_numbers else cells <= set(codes)) else None


def _as_the_sample_spells(
    files: CompetitionFiles, task: Task, metric: Scorer, shown: list[str], spellings: list[str]
) -> list[str]:
    assert files.sample
    codes = [class_code(cell, task) for cell in shown[:MAX_CLASSES]]
    if metric.response == "labels" and shown and all(code is None for code in codes):
        warn(
            f"{files.sample.file} holds {format_list(shown, 3)}, "
            f"but {metric.name} submits labels such as {format_list(spellings, 3)}. Check --metric."
        )
    if not metric.scores_labels and shown and pd.to_numeric(pd.Series(shown), errors="coerce").isna().all():
        warn(
            f"{files.sample.file} holds labels such as {format_list(shown, 3)}, "
            f"but {metric.name} submits probabilities. Check --metric."
        )
    if metric.response != "labels":
        return spellings
    known = {code: cell for code, cell in zip(codes, shown, strict=False) if code is not None}
    # A sample often shows one class only, so its style is carried over to the others.
    for style in (str, lambda text: text.removesuffix(".0"), str.capitalize, str.lower, str.upper):
        styled = [style(label) for label in spellings]
        if all(styled[code] == cell for code, cell in known.items()) and len(set(styled)) == len(styled):
            return styled
    return [known.get(code, label) for code, label in enumerate(spellings)]


def _written(cell: object) -> str:
    text = str(cell).strip()
    return without_exponents(pa.chunked_array([[text]]))[0].as_py() if "e+" in text.lower() else text


def _spellings(task: Task, column: pa.ChunkedArray) -> list[str]:
    """Each class as train writes it."""
    if not task.classes:
        return []
    distinct = pa.chunked_array([column.unique()])
    written = dict(zip(as_labels(distinct).to_pylist(), map(_written, distinct.to_pylist()), strict=True))
    return [written.get(label, str(label)) for label in task.classes]
