"""Recognising a column for each class, target or quantile by its name."""

import re
from collections.abc import Sequence

from kaggle_blend.findings import InputError
from kaggle_blend.tasks.distribution_columns import distribution_columns
from kaggle_blend.tasks.task import Task

_NO_DEVIATION = re.compile(r"(^|[^a-z])(var|variance|log_?(var|sigma|std|sd|scale))([^a-z]|$)", re.IGNORECASE)


def column_groups(task: Task, names: Sequence[str]) -> dict[str, list[str]]:
    """Sets of columns with one for each class (or target), such as `prob_A`, `prob_B`, by what they share."""
    if task.width > 1:
        labels = task.prediction.column_names
    else:
        labels = task.classes
    return label_groups([str(label) for label in labels], names)


def distribution_groups(who: str, task: Task, names: Sequence[str]) -> dict[str, list[str]]:
    """Sets of columns with the quantiles, or the value and the spread, in a model's order, by what they share."""
    if task.prediction.has_class_columns or task.width == len(task.targets) or len(names) % task.width:
        return {}
    for name in names if task.prediction.has_spread_columns else ():
        if _NO_DEVIATION.search(name) and not any(map(_NO_DEVIATION.search, task.targets)):
            raise InputError(
                "not-a-spread",
                f"{who} has a column {name!r}, and the metric takes a standard deviation. "
                "Convert it (np.sqrt of a variance), and name it 'std'.",
            )
    if len(names) == task.width:
        if all(map(str.isdigit, names)) and sorted(map(int, names)) == list(range(task.width)):
            return {"": sorted(names, key=int)}
        # Numbers that are not the levels may be other levels, so only words are taken in their order.
        says_nothing = task.prediction.has_spread_columns or not any(re.search(r"\d", name) for name in names)
        found = distribution_columns(task, names) or (names if says_nothing and len(task.targets) == 1 else None)
        if found:
            return {"": list(found)}
        return {}
    for side, cut in ((0, str.rpartition), (0, str.partition), (2, str.rpartition), (2, str.partition)):
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(cut(name, "_")[side] or name, []).append(name)
        bare = {key: {name.replace(key, "", 1): name for name in members} for key, members in groups.items()}
        ordered = {key: distribution_columns(task, list(members)) for key, members in bare.items()}
        if all(ordered.values()):
            return {key: [bare[key][name] for name in members or ()] for key, members in ordered.items()}
    return {}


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
