"""Working out the submission's columns, and how it spells the classes."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.dtypes import as_labels, without_exponents
from kaggle_blend.io.files import File
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.lists import separator_in
from kaggle_blend.tasks.column_names import column_groups
from kaggle_blend.tasks.distribution_columns import distribution_columns
from kaggle_blend.tasks.label_order import natural_ranks
from kaggle_blend.tasks.targets import MAX_CLASSES, LabelSets
from kaggle_blend.tasks.task import Task
from kaggle_blend.tasks.validation import class_code

SET_ASIDE = 'set the sample aside with sample="none" (--sample none)'
_PROBABILITY_NAME = re.compile(r"prob|chance|likel|score|auc|loss|brier|risk", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|class|f1|accuracy|binary|decision", re.IGNORECASE)
_PROBABILITY_METRIC = re.compile(r"auc|roc|log_? ?loss|brier|gini|entropy", re.IGNORECASE)
_VALUE_METRIC = re.compile(r"r?msl?e|ma[ep]|r2", re.IGNORECASE)
_TRUTH_VALUES = (("False", "True"), ("false", "true"), ("FALSE", "TRUE"))


@dataclass(frozen=True)
class Sample:
    """The sample submission, with a column for each prediction."""

    file: File
    table: pa.Table
    has_header: bool

    def shown(self, column: str) -> list[str]:
        """The different cells at the top of one column."""
        cells = self.table[column][:10_000].unique().to_pylist()
        return [_written(cell) for cell in cells if cell not in (None, "")]


def infer_format(
    sample: Sample | None,
    task: Task,
    metric: Scorer,
    id_columns: dict[str, str],
    written: pa.ChunkedArray,
    has_positive: bool,
) -> SubmissionFormat:
    """With a row for each test row. `written` is the target as train has it. `has_positive` if the user named it."""
    labels, target = _class_labels(task, written), task.target
    if sample is None:
        return _without_sample(task, metric, id_columns, labels)
    header = sample.table.column_names
    predicted = [name for name in header if name not in id_columns]
    found = SubmissionFormat(task, metric.response, header, predicted, id_columns, False, labels, sample.has_header)
    if len(predicted) == 1 and metric.scores_labels and (separator := _set_separator(sample, task, *predicted)):
        return replace(found, separator=separator)
    if repeats := _repeats(task, metric, predicted):
        found = replace(found, repeats=repeats)
        predicted = [name for name in predicted if name not in repeats]
    label_column = _label_beside_probabilities(sample, task, metric, predicted)
    predicted = [name for name in predicted if name != label_column]
    per_class = bool(task.classes) and len(task.targets) == 1 and len(predicted) > 1
    if task.prediction.has_class_columns and not metric.scores_labels and len(predicted) == 1:
        raise BlendError(
            f"Metric {metric.name!r} needs a probability for each of the {len(task.classes)} classes of "
            f"{format_list(target.columns)}, but {sample.file} has one column for them. "
            "Choose a metric of labels, such as accuracy, or of values, such as rmse."
        )
    columns = _in_model_order(sample, task, metric, predicted)
    found = replace(found, columns=columns, per_class=per_class, label_column=label_column)
    if not task.classes or (per_class and not label_column):
        return found
    shown = sample.shown(label_column or predicted[0])
    response = "labels" if label_column else metric.response
    if response == "top":
        separator = separator_in(shown, " ", "".join(mark for mark in ",;|" if mark not in "".join(labels)))
        found = replace(found, separator=None if separator == " " else separator)
        if separator != " ":
            shown = [guess.strip() for cell in shown for guess in cell.split(separator)]
        elif any(" " in label for label in labels):
            warn("Some classes hold spaces, which also separate the guesses. Check how the competition spells them.")
    if response in ("labels", "top") and (codes := _codes(task, shown, response)):
        if not has_positive:
            codes = _by_meaning(sample, task, labels, codes)
        return replace(found, codes=codes)
    if response == "labels" and task.classes == (0, 1) and len(task.targets) > 1:
        words = next((pair for pair in _TRUTH_VALUES if shown and set(shown) <= set(pair)), None)
        if words:
            return replace(found, class_labels=list(words))
    spelt = _as_the_sample_spells(sample, task, replace(metric, response=response), shown, labels)
    return replace(found, class_labels=spelt)


def _without_sample(task: Task, metric: Scorer, id_columns: dict[str, str], labels: list[str]) -> SubmissionFormat:
    """The submission looks like train."""
    target, separator = task.target, None
    per_class = task.prediction.has_class_columns and (not metric.scores_labels or target.columns != target.names)
    if per_class:
        has_class_columns = target.columns != target.names
        if has_class_columns:
            columns = list(target.columns)
        else:
            columns = [f"{task.targets[0]}_{label}" for label in labels]
    elif isinstance(target, LabelSets) and metric.scores_labels:
        columns, separator = [target.column], target.separator
    elif len(task.targets) > 1 and metric.response == "top":
        columns, separator = ["prediction"], " "
    else:
        columns = list(task.targets if task.prediction.has_class_columns else task.prediction.column_names)
    header = [*id_columns, *columns]
    return SubmissionFormat(task, metric.response, header, columns, id_columns, per_class, labels, separator=separator)


def _set_separator(sample: Sample, task: Task, column: str) -> str | None:
    """What the sample's one column lists labels with, if the target is several yes/no labels."""
    if not task.target.is_binary or len(task.targets) == 1:
        return None
    names, shown = "".join(task.targets), sample.shown(column)
    in_train = None
    if isinstance(task.target, LabelSets):
        in_train = task.target.separator
    separator = separator_in(shown, in_train or " ", "".join(mark for mark in ",;| " if mark not in names))
    listed = {label.strip() for cell in shown for label in cell.split(separator)}
    is_set = in_train or (listed <= set(task.targets) and column not in task.targets)
    if is_set and separator not in names:
        return separator
    return None


def _in_model_order(sample: Sample, task: Task, metric: Scorer, predicted: list[str]) -> list[str]:
    if task.width > 1:
        names = task.prediction.column_names
    else:
        names = tuple(map(str, task.classes))
    if len(predicted) == 1 and (task.width == 1 or task.prediction.has_class_columns):
        return predicted
    if not sample.has_header and len(predicted) == len(names) > 1:
        warn(f"{sample.file} has no header, so its columns are taken to be {format_list(names)}, in that order.")
        return predicted
    groups = [group for group in column_groups(task, predicted).values() if len(group) == len(predicted)]
    if columns := distribution_columns(task, predicted) if metric.response == "distribution" else groups and groups[0]:
        return columns
    raise BlendError(
        f"{sample.file} asks for {format_list(predicted) or 'nothing'}, which does not fit the target "
        f"{format_list(task.target.columns)} ({task}) under {metric.name}, which takes {task.prediction.description}. "
        f"Check target=, id= and metric= (--target, --id, --metric), or {SET_ASIDE}. "
        "If its id joins several test columns, add that joined column to train and test."
    )


def _repeats(task: Task, metric: Scorer, predicted: list[str]) -> list[str]:
    """Where columns are named for the metrics that score them, those that want what an earlier one holds."""
    if task.width > 1 or len(predicted) < 2 or any(len(group) > 1 for group in column_groups(task, predicted).values()):
        return []
    if not task.classes:
        return predicted[1:] * all(map(_VALUE_METRIC.search, predicted))
    named = [name for name in predicted if _PROBABILITY_METRIC.search(name)]
    if len(named) == len(predicted) and metric.scores_labels:
        return []
    return named[1:]


def _label_beside_probabilities(sample: Sample, task: Task, metric: Scorer, predicted: list[str]) -> str | None:
    """The column for the label, if the sample wants probabilities too."""
    if not task.classes or len(task.targets) > 1 or len(predicted) < 2 or metric.response == "top":
        return None
    if groups := list(column_groups(task, predicted).values()):
        others = [name for name in predicted if name not in groups[0]]
        if len(others) == 1:
            return others[0]
        return None
    # A confidence is that of the label beside it, not of the positive class.
    if not task.target.is_binary or len(predicted) > 2 or any("conf" in name.lower() for name in predicted):
        return None

    def likeness_to_a_label(name: str) -> tuple[int, int]:
        numbers = pd.to_numeric(pd.Series(sample.shown(name), dtype=object), errors="coerce")
        by_cells = int(numbers.isna().any()) - int((numbers % 1 > 0).any())
        if _PROBABILITY_NAME.search(name) and "f1" not in name.lower():
            by_name = -1
        else:
            by_name = int(bool(_LABEL_NAME.search(name)))
        return by_cells, by_name

    first, second = map(likeness_to_a_label, predicted)
    if first == second:
        return None
    return predicted[second > first]


def _codes(task: Task, shown: list[str], response: str) -> list[str] | None:
    """The numbers that stand for the classes, if the sample has those in place of train's labels."""
    cells = {word.removesuffix(".0") for cell in shown for word in (cell.split() if response == "top" else [cell])}
    if all(class_code(cell, task) is not None for cell in cells):
        return None
    first = int("0" not in cells and cells != {"1"} if task.target.is_binary else "0" not in cells)
    codes = [str(first + place) for place in range(len(task.classes))]
    # Beside classes that are numbers themselves, a lone 0 only fills the column.
    are_numbers = pd.to_numeric(pd.Series(map(str, task.classes)), errors="coerce").notna().any()
    are_codes = cells == set(codes) if are_numbers else cells <= set(codes)
    if are_codes:
        return codes
    return None


def _by_meaning(sample: Sample, task: Task, labels: list[str], codes: list[str]) -> list[str]:
    """Each class's number. The alphabet is no guide: it puts high before low."""
    if pd.to_numeric(pd.Series(labels), errors="coerce").notna().all():
        return codes
    if ranks := natural_ranks(labels):
        return [codes[rank] for rank in ranks]
    cure = "Put the competition's numbers in train's target"
    if task.target.is_binary:
        cure = f"Name the class that is {codes[1]} with positive= (--positive)"
    raise BlendError(
        f"{sample.file} holds numbers in place of train's labels ({format_list(labels)}), and nothing shows which is "
        f"which. {cure}. If the numbers only fill the column, {SET_ASIDE} to submit the labels."
    )


def _as_the_sample_spells(sample: Sample, task: Task, metric: Scorer, shown: list[str], labels: list[str]) -> list[str]:
    codes = [class_code(cell, task) for cell in shown[:MAX_CLASSES]]
    if metric.response == "labels" and shown and all(code is None for code in codes):
        warn(
            f"{sample.file} holds {format_list(shown, 3)}, "
            f"but {metric.name} submits labels such as {format_list(labels, 3)}. Check metric= (--metric)."
        )
    if not metric.scores_labels and shown and pd.to_numeric(pd.Series(shown), errors="coerce").isna().all():
        warn(
            f"{sample.file} holds labels such as {format_list(shown, 3)}, "
            f"but {metric.name} submits probabilities. Check metric= (--metric)."
        )
    if metric.response != "labels":
        return labels
    known = {code: cell for code, cell in zip(codes, shown, strict=False) if code is not None}
    # A sample often shows one class only, so its style is carried over to the others.
    for style in (str, lambda text: text.removesuffix(".0"), str.capitalize, str.lower, str.upper):
        styled = [style(label) for label in labels]
        if all(styled[code] == cell for code, cell in known.items()) and len(set(styled)) == len(styled):
            return styled
    return [known.get(code, label) for code, label in enumerate(labels)]


def _written(cell: object) -> str:
    text = str(cell).strip()
    if "e+" in text.lower():
        return without_exponents(pa.chunked_array([[text]]))[0].as_py()
    return text


def _class_labels(task: Task, column: pa.ChunkedArray) -> list[str]:
    """Each class as train writes it."""
    if not task.classes or task.target.columns != task.targets:
        return list(map(str, task.classes))
    distinct = pa.chunked_array([column.unique()])
    written = dict(zip(as_labels(distinct).to_pylist(), map(_written, distinct.to_pylist()), strict=True))
    return [written.get(label, str(label)) for label in task.classes]
