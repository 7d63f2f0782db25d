"""Recognising a column for each class or target by its name."""

import re
from collections.abc import Sequence

from kaggle_blend.tasks.task import Task


def column_groups(task: Task, names: Sequence[str]) -> dict[str, list[str]]:
    """Sets of columns with one for each class (or target), such as `prob_A`, `prob_B`, by what they share."""
    labels = task.prediction.column_names if task.width > 1 else task.classes
    return label_groups([str(label) for label in labels], names)


def label_groups(labels: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    whole = [label.removesuffix(".0") for label in labels]
    for spellings in (labels, whole, [str(code) for code in range(len(labels))]) if labels else ():
        for tidy in (str, _loosely):
            if groups := _groups({tidy(name): name for name in names}, [tidy(label) for label in spellings]):
                return groups
    return {}


def _loosely(text: str) -> str:
    return re.sub(r"[\s_]+", "_", text.strip().casefold())


def _groups(names: dict[str, str], labels: list[str]) -> dict[str, list[str]]:
    groups = {}
    for name in names if len(set(labels)) == len(labels) else ():
        for place in range(len(name)):
            before, after = name[:place], name[place + len(labels[0]) :]
            in_a_number = labels[0][:1].isdigit() and (before[-1:].isdigit() or after[:1].isdigit())
            if name.startswith(labels[0], place) and not in_a_number:
                wanted = [before + label + after for label in labels]
                if all(column in names for column in wanted):
                    groups[f"{before}_{after}"] = [names[column] for column in wanted]
    return groups
