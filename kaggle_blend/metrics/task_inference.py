"""Working out the kind of target from its values and the metric."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.label_order import natural_ranks
from kaggle_blend.tasks.label_sets import evident_separator, named_separator, separator_of
from kaggle_blend.tasks.targets import MAX_CLASSES, Target
from kaggle_blend.tasks.task import Task

MAX_FRACTIONAL_CLASSES = 20
MAX_LABELS = 10_000
# Names of a column that is 1 where the event did not happen, and of one that data sets code either way.
_NO_EVENT = re.compile(
    r"(?<!un)(?<!not)(?<!non)(censored|alive|living|survived|survivor)|cnsr|eventfree|^noevent"
    r"|^(is)?(still|ongoing|active$|retained)|losttofollow"
)
_EITHER_WAY = re.compile(r"cens(?!ored|us)|^survival$")
# So many rows that end together, at the last time, were cut off by the end of the study.
MIN_CUT_OFF = 10
_ONE_LABEL = (targets.Binary(classes=(0, 1)), targets.Multiclass(classes=(0, 1, 2)))


def infer_task(
    answers: pd.DataFrame,
    metric: Scorer,
    positive: Any = None,
    *,
    event: pd.Series | None = None,
    has_candidates: bool = False,
    separator: str | None = None,
    submitted: Sequence[str] = (),
) -> tuple[Task, Scorer, np.ndarray]:
    """The task, the metric as it applies to that task, and `y`.

    `has_candidates` says that a row is a candidate within a group. `separator` says that cells list labels, or if it
    is empty that they do not. `submitted` are the sample's columns for predictions.
    """
    names = tuple(map(str, answers.columns))
    for name, column in answers.items():
        if column.isna().all():
            raise BlendError(f"The target {str(name)!r} is empty in every row. Choose another with target= (--target).")
    target: Target
    if event is not None:
        answers = _times_and_events(answers, event, metric)
        target = targets.Survival(names, (), str(event.name), _marks_censored(answers, positive))
    elif has_candidates or metric.reads_numbers:
        answers = _numbers(answers, metric)
        target = (targets.Relevance if has_candidates else targets.Continuous)(names)
    elif positive is not None:
        target = _classes(answers, names, metric, positive)
    elif separator := _separator(answers, metric, submitted) if separator is None else separator:
        answers, target = _label_sets(answers, separator)
    else:
        target = _shares(answers, names, metric, submitted) or _classes(answers, names, metric, None)
    metric = metric.for_target(target)
    task, y = metric.task_for(target), target.encode(answers)
    if has_candidates and (len(names) > 1 or np.nanmin(y) < 0):
        raise BlendError(
            f"Metric {metric.name!r} needs one target that says how well a candidate suits, from 0 up, "
            f"and {format_list(names)} is not that. Check target= (--target)."
        )
    if task.prediction.in_log_space and np.nanmin(y) < 0:
        raise BlendError(
            f"Metric {metric.name!r} needs a target that is never negative, but {format_list(names)} goes down to "
            f"{np.nanmin(y):g}. Choose rmse."
        )
    return task, metric, y


def _numbers(answers: pd.DataFrame, metric: Scorer) -> pd.DataFrame:
    numbers = answers.apply(pd.to_numeric, errors="coerce")
    bad = ~np.isfinite(numbers.to_numpy(float, na_value=np.nan)) & answers.notna().to_numpy()
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        raise BlendError(
            f"Metric {metric.name!r} needs a numeric target, but {str(answers.columns[column])!r} holds "
            f"{str(answers.iloc[row, column])!r} in data row {row + 1}. Correct it, or choose a classification "
            "metric such as accuracy."
        )
    return numbers


def _times_and_events(answers: pd.DataFrame, event: pd.Series, metric: Scorer) -> pd.DataFrame:
    if not _variant(metric, targets.Survival()):
        raise BlendError(f"Metric {metric.name!r} has no use for event= (--event). Choose c_index, or pass 'none'.")
    if answers.shape[1] > 1 or event.name in answers:
        raise BlendError(
            f"With event= (--event), target= (--target) is the one column of times, not {format_list(answers)}."
        )
    if others := [value for value in event.dropna().unique().tolist() if value not in (0, 1)]:
        raise BlendError(
            f"The event column {event.name!r} holds {format_list(others, 3)}. Make it 1 where the event happened, "
            "and 0 where the row was censored."
        )
    return _numbers(pd.concat([answers, event.astype(float)], axis=1), metric)


def _marks_censored(answers: pd.DataFrame, positive: Any) -> bool:
    """Whether the second column is 0 where the event happened. `positive` is the value that it has there."""
    name, times, flags = str(answers.columns[1]), answers.iloc[:, 0], answers.iloc[:, 1]
    letters, last = re.sub("[^a-z]", "", name.lower()), flags[times == times.max()]
    if positive is not None:
        if _whole(positive) not in ("0", "1", "false", "true"):
            raise BlendError(f"positive= (--positive) is the value of {name!r} where the event happened: 0 or 1.")
        marks_censored = _whole(positive) in ("0", "false")
    elif not _EITHER_WAY.search(letters):
        marks_censored = bool(_NO_EVENT.search(letters))
    elif len(last) >= MIN_CUT_OFF and last.nunique() == 1:
        marks_censored = bool(last.max())
    else:
        raise BlendError(
            f"Cannot tell whether {name!r} is 1 where the event happened, or where the row was censored. "
            "Give its value for an event: --positive 1 or --positive 0 (in Python, positive=)."
        )
    if not (flags == int(not marks_censored)).any():
        raise BlendError(
            f"The event column {name!r} is never {int(not marks_censored)}, so no two rows can be compared. "
            "Check event=."
        )
    return marks_censored


def _variant(metric: Scorer, target: Target) -> Scorer | None:
    """None if the metric does not suit the target."""
    try:
        return metric.for_target(target)
    except BlendError:
        return None


def _scores_sets(metric: Scorer) -> bool:
    """Whether it scores several labels of a row together, as F1 does and accuracy does not."""
    variant = _variant(metric, targets.LabelSets(("a", "b", "c"), (0, 1)))
    return variant is not None and variant.joint


def _separator(answers: pd.DataFrame, metric: Scorer, submitted: Sequence[str]) -> str | None:
    if answers.shape[1] > 1:
        return None
    cells = pd.Series(answers.iloc[:, 0].dropna().unique())
    is_text = isinstance(cells.iloc[0], str)
    if is_text and _scores_sets(metric) and cells[:100].astype(str).str.fullmatch(r"""\[(['"].*['"])?\]""").all():
        raise BlendError(
            f"{str(answers.columns[0])!r} holds lists in brackets, such as {max(cells[:100], key=len)}. "
            "Join each row's labels with a space, "
            'or pass separator="" (--separator "") if each cell is one class.'
        )
    if is_text and len(submitted) > 1:
        return named_separator(cells, submitted)
    if _scores_sets(metric) and not any(_variant(metric, plain) for plain in _ONE_LABEL):
        if is_text:
            return separator_of(cells) or " "
        return " "
    if not is_text or (metric.scores_labels and not _scores_sets(metric)):
        return None
    return evident_separator(cells, str(answers.columns[0]))


def _label_sets(answers: pd.DataFrame, separator: str) -> tuple[pd.DataFrame, Target]:
    if answers.shape[1] > 1:
        raise BlendError(f"separator= (--separator) splits one target column, and there are {format_list(answers)}.")
    if pd.api.types.is_float_dtype(answers.dtypes.iloc[0]):
        answers = answers.map(lambda number: str(number).removesuffix(".0"), na_action="ignore")
    target = targets.LabelSets.of(answers.iloc[:, 0], separator)
    if not 2 <= len(target.names) <= MAX_LABELS:
        raise BlendError(
            f"Split at {separator!r}, {target.column!r} lists {pluralize(len(target.names), 'label')}, and label sets "
            f"need 2 to {MAX_LABELS:,}. Check target= and separator= (--target, --separator)."
        )
    return answers, target


def _shares(answers: pd.DataFrame, names: tuple[str, ...], metric: Scorer, submitted: Sequence[str]) -> Target | None:
    """One-hot columns, votes and fractional labels."""
    # Under these, one class in each row is all that 0/1 columns can mean.
    picks_one = len(names) > 1 and metric.scores_labels and (len(submitted) == 1 or not _scores_sets(metric))
    if not (metric.takes_soft_labels or picks_one) or not all(map(pd.api.types.is_numeric_dtype, answers.dtypes)):
        return None
    if len(names) == 1 and answers.dtypes.iloc[0].kind in "biu":
        return None
    values = answers.to_numpy(float, na_value=np.nan)
    if np.nanmin(values) < 0 or np.isinf(values).any():
        return None
    if len(names) == 1 and len(submitted) >= len(pd.unique(values.ravel())):
        # The sample has a column for each value, so they are classes.
        return None
    totals = values.sum(axis=1)[~np.isnan(values).all(axis=1)]
    is_whole = not np.any(values > np.floor(values))
    # Shares that were rounded to two decimals miss 1 by more as there are more of them.
    add_up = len(names) > 1 and np.allclose(totals, 1, atol=min(0.1, max(0.02, 0.005 * len(names))))
    if add_up and (is_whole or metric.takes_soft_labels):
        return (targets.OneHot if is_whole else targets.SoftClasses)(("target",), names)
    if not metric.takes_soft_labels:
        return None
    is_votes = len(names) > 1 and not np.isnan(totals).any()
    if np.nanmax(values) <= 1 and not (is_votes and metric.name == "kl"):
        if is_whole:
            return None
        return targets.SoftBinary(names, (0, 1))
    # Columns of classes 0, 1, 2 look the same, but would need more than a probability each.
    are_counts = len(submitted) == len(names) or np.ptp(totals) == 0
    is_certain = metric.name == "kl" or (are_counts and len(pd.unique(values.ravel())) > 2)
    if is_votes and is_certain:
        return targets.SoftClasses(("target",), names)
    return None


def _classes(answers: pd.DataFrame, names: tuple[str, ...], metric: Scorer, positive: Any) -> Target:
    found = pd.factorize(answers.to_numpy().ravel(), size_hint=MAX_CLASSES)[1].tolist()
    classes = _sorted_classes(found, names, metric, positive)
    if len(names) > 1 and len(classes) > 2:
        raise BlendError(
            f"Metric {metric.name!r} does not fit the targets {format_list(names)}, which hold {format_list(classes)}. "
            "Several targets must all be numbers or all be yes/no; otherwise run each with its own target= (--target). "
            "If they count votes for classes, choose the metric kl."
        )
    if len(classes) == 2:
        return targets.Binary(names, classes)
    if metric.two_classes_only:
        raise BlendError(
            f"Metric {metric.name!r} needs two classes, but {format_list(names)} has {len(classes)}. "
            "Choose f1_macro or f1_micro."
        )
    return (targets.Ordinal if metric.ordinal else targets.Multiclass)(names, classes)


def _sorted_classes(found: list[Any], names: tuple[str, ...], metric: Scorer, positive: Any) -> tuple[Any, ...]:
    fractional = any(isinstance(label, float) and not label.is_integer() for label in found)
    if len(found) > MAX_CLASSES or (fractional and len(found) > MAX_FRACTIONAL_CLASSES):
        raise BlendError(
            f"Metric {metric.name!r} needs classes (at most {MAX_CLASSES:,}), but {format_list(names)} has "
            f"{len(found):,} different values. Choose a regression metric such as rmse, or another target= (--target)."
        )
    if len(found) < 2:
        raise BlendError(f"The target {format_list(names)} has only one class, {format_list(found)}. Check --target.")
    numbers = pd.to_numeric(pd.Series(found, dtype=object), errors="coerce")
    if metric.ordinal and len(found) > 2 and numbers.isna().any():
        if positive is None and (ranks := natural_ranks(list(map(str, found)))):
            return tuple(found[place] for place in np.argsort(ranks))
        raise BlendError(
            f"Metric {metric.name!r} needs ordered classes, but {format_list(names)} holds text "
            f"({format_list(found)}). Replace the labels by numbers in their order."
        )
    keys = [(0 if numbers.isna().any() else number, str(label)) for number, label in zip(numbers, found, strict=True)]
    classes = [found[place] for place in sorted(range(len(found)), key=keys.__getitem__)]
    if positive is None:
        return tuple(classes)
    chosen = [label for label in classes if positive == label or str(positive) in (str(label), _whole(label))]
    if len(classes) != 2 or len(chosen) != 1:
        raise BlendError(
            f"positive= (--positive) {str(positive)!r} must be one of two classes, but they are {format_list(classes)}."
        )
    return tuple(sorted(classes, key=lambda label: label in chosen))


def _whole(label: Any) -> str:
    return str(label).removesuffix(".0").lower()


def checked_weights(weights: Any, rows: int, source: str) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(np.ravel(weights)), errors="coerce").to_numpy(float)
    if len(numbers) != rows:
        raise BlendError(f"{source} has {len(numbers):,} weights for {rows:,} rows. Give one for each row.")
    bad = ~(np.isfinite(numbers) & (numbers >= 0))
    if bad.any() or not numbers.any():
        raise BlendError(
            f"{source} must hold numbers from 0 up, not all zero, but data row {bad.argmax() + 1} has "
            f"{str(np.ravel(weights)[bad.argmax()])!r}. Correct the weights."
        )
    return numbers
