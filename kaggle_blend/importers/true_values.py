"""Recognising train's target among the columns that come with OOF predictions. It shows the order of their rows."""

import re

import numpy as np
import pandas as pd

from kaggle_blend.errors import pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.io.table import find_column
from kaggle_blend.tasks.task import Task

_NAME = re.compile(r"y|targets?|labels?|actuals?|obs|observed|gt|(.*[_. ])?(true|truth)([_. ].*)?", re.IGNORECASE)
# Predictions may be mapped onto the target's distribution. Unlike its shuffled values, they then follow it closely.
MAX_CHANCE_ASSOCIATION = 0.4


def is_named_as_truth(name: str, task: Task) -> bool:
    return bool(_NAME.fullmatch(name) or find_column(name, task.targets))


class TrueValues:
    """Columns are given in train's order, with NaN in the rows that they lack."""

    def __init__(self, y: np.ndarray, task: Task) -> None:
        self.task = task
        self.targets = y.reshape(len(y), -1).T

    def match(self, name: str, values: np.ndarray) -> bool:
        return self._compare(name, values, in_order=True) is not None

    def refuse_if_reordered(self, who: str, name: str, values: np.ndarray) -> None:
        """For a column that does not `match`."""
        is_named = is_named_as_truth(name, self.task)
        if not is_named and {"oof", "prediction"} & set(roles_in(name)):
            return
        if (found := self._compare(name, values, in_order=False)) is None:
            return
        if is_named or self._association(*found) < MAX_CHANCE_ASSOCIATION:
            wrong = np.count_nonzero(~np.isclose(*found))
            differ = f" ({pluralize(wrong, 'row')} differ)" if np.isin(found[0], found[1]).all() else ""
            raise InputError(
                "oof-misaligned",
                f"{who} has a column {name!r} that is train's target in another order{differ}, "
                "so its rows are not where they belong. Save it with the right ids.",
            )

    def _compare(self, name: str, values: np.ndarray, in_order: bool) -> tuple[np.ndarray, np.ndarray] | None:
        """The known values and the target that they equal, row by row or else once both are sorted."""
        known = ~np.isnan(values)
        if not known.any():
            return None
        values, is_named = values[known], is_named_as_truth(name, self.task)
        for target in (target[known] for target in self.targets):
            if self.task.classes:
                if self._are_classes(values, target, in_order, is_named or not roles_in(name)):
                    return values, target
                continue
            with np.errstate(all="ignore"):
                for scale in (np.asarray, np.log, np.log1p):
                    if _are_close(values, scaled := scale(target), in_order, is_named):
                        return values, scaled
        return None

    def _are_classes(self, values: np.ndarray, target: np.ndarray, in_order: bool, may_be_recoded: bool) -> bool:
        classes = self.task.classes
        if len(pd.unique(values[: 100 * len(classes)])) > len(classes):
            return False
        if not may_be_recoded:
            forms = [target] if isinstance(classes[0], str) else [target, self.task.labels(target)]
            return in_order and any(np.array_equal(values, form) for form in forms)
        ours, theirs = pd.factorize(target)[0], pd.factorize(values)[0]
        if in_order:
            # Codes in order of appearance are equal however the classes are spelt.
            return np.array_equal(ours, theirs)
        return np.array_equal(np.sort(np.bincount(ours)), np.sort(np.bincount(theirs)))

    def _association(self, values: np.ndarray, target: np.ndarray) -> float:
        """The correlation, or Cramér's V for classes."""
        if values.min() == values.max():
            return 1.0
        if not self.task.classes:
            return abs(float(np.corrcoef(values, target)[0, 1]))
        counts = pd.crosstab(values, target).to_numpy()
        chi_square = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
        return float(np.sqrt(max(chi_square, 0) / (len(counts) - 1)))


def _are_close(values: np.ndarray, target: np.ndarray, in_order: bool, may_be_rounded: bool) -> bool:
    """Relative to the target's spread too, since beside a large offset every prediction is relatively close."""
    spread = float(target.std())

    def close(a: np.ndarray, b: np.ndarray) -> bool:
        room = np.clip(1e-5 * np.abs(b), 1e-3 * spread * may_be_rounded, 0.01 * spread)
        return bool((np.abs(a - b) <= room).all())

    if in_order:
        return close(values[:100], target[:100]) and close(values, target)
    ends = [np.array([column.min(), column.max()]) for column in (values, target)]
    return close(*ends) and close(np.sort(values), np.sort(target))
