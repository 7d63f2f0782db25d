"""What is being predicted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Kind = Literal["regression", "binary", "multiclass", "ordinal"]
MAX_CLASSES = 2_000


@dataclass(frozen=True)
class Task:
    """The targets and their classes. Of two classes, the last is the positive one."""

    kind: Kind
    targets: tuple[str, ...] = ("target",)
    classes: tuple[Any, ...] = ()

    @property
    def has_class_columns(self) -> bool:
        return self.kind in ("multiclass", "ordinal")

    @property
    def width(self) -> int:
        """Columns in one model's predictions. An ordinal model may have a single one instead."""
        return len(self.classes) if self.has_class_columns else len(self.targets)

    def holds_probabilities(self, width: int) -> bool:
        return self.kind != "regression" and not (self.kind == "ordinal" and width == 1)

    def columns_of(self, target: int) -> slice:
        """Where one target sits among a model's columns."""
        return slice(target, target + 1) if len(self.targets) > 1 else slice(None)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        text = isinstance(self.classes[0], str)
        return np.array(self.classes, dtype=object if text else None)[codes]

    def column_groups(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Sets of columns with one for each class (or target), such as `prob_A`, `prob_B`, by what they share."""
        labels = [str(label) for label in (self.targets if len(self.targets) > 1 else self.classes)]
        whole = [label.removesuffix(".0") for label in labels]
        for spellings in (labels, whole, [str(code) for code in range(len(labels))]) if labels else ():
            for tidy in (str, _loosely):
                if groups := _groups({tidy(name): name for name in names}, [tidy(label) for label in spellings]):
                    return groups
        return {}

    def __str__(self) -> str:
        several = f", {len(self.targets)} targets" if len(self.targets) > 1 else ""
        return self.kind + (f", {len(self.classes)} classes" if self.has_class_columns else several)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Task":
        return cls(fields["kind"], tuple(fields["targets"]), tuple(fields["classes"]))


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


def flat(columns: np.ndarray) -> np.ndarray:
    """`(n, 1)` as `(n,)`; anything wider as it is."""
    return columns[:, 0] if columns.ndim == 2 and columns.shape[1] == 1 else columns
