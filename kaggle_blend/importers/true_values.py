"""Recognising train's target among the columns that come with OOF predictions. It shows their rows' order."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from kaggle_blend.errors import pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.importers.name_patterns import roles_in
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.column_names import label_groups
from kaggle_blend.tasks.task import Task

_NAME = re.compile(r"y|targets?|labels?|actuals?|obs|observed|gt|(.*[_. ])?(true|truth)([_. ].*)?", re.IGNORECASE)
# Predictions may be mapped onto the target's distribution. Unlike its shuffled values, they then follow it closely.
MAX_CHANCE_ASSOCIATION = 0.4
# Among more targets, a column is compared only with the one that it names.
MAX_COMPARED_TARGETS = 10


def is_named_as_truth(name: str, task: Task) -> bool:
    return bool(_NAME.fullmatch(name) or find_column(name, task.targets))


class TrueValues:
    """Columns are given in train's order, with NaN in the rows that they lack."""

    def __init__(self, y: np.ndarray, task: Task, names: Sequence[str]) -> None:
        """`names` are all of the table's columns."""
        target = task.target
        self.task, self.y = task, y
        self.targets = (np.where(target.known(y), y, np.nan) if target.has_codes else y).reshape(len(y), -1).T
        groups = label_groups(target.y_columns, names).values() if len(self.targets) > MAX_COMPARED_TARGETS else ()
        self._named = {name: index for group in groups for index, name in enumerate(group)}

    def among(self, who: str, columns: Mapping[str, np.ndarray]) -> set[str]:
        """The names of the columns that hold the true values. Those in another order are refused."""
        if found := self._class_columns(who, columns):
            return found
        found = {name for name, values in columns.items() if self.match(name, values)}
        for name, values in columns.items():
            if name not in found and (not found or is_named_as_truth(name, self.task)):
                self._refuse_if_reordered(who, name, values)
        if len(self.task.targets) > 1:
            # A label that never occurs is predicted perfectly by zeros, so the columns of one kind go together.
            for group in label_groups(self.task.targets, list(columns)).values():
                if 2 * len(found & set(group)) > len(group):
                    found = found | set(group)
                else:
                    found = found - set(group)
        return found

    def _class_columns(self, who: str, columns: Mapping[str, np.ndarray]) -> set[str]:
        """Train's one-hot columns or votes, where there are predictions beside them."""
        target = self.task.target
        if not self.task.prediction.has_class_columns or not 1 < len(target.columns) <= len(columns) / 2:
            return set()
        ours, groups = self.task.prediction.expected(self.y), label_groups(target.columns, list(columns))
        for names in groups.values():
            given = np.column_stack([columns[name] for name in names])
            rows = ~np.isnan(given + ours).any(axis=1)
            shares = given[rows] / given[rows].sum(axis=1, keepdims=True).clip(1e-12)
            if np.allclose(shares, ours[rows], atol=1e-3):
                return set(names)
            if np.allclose(np.sort(shares, axis=0), np.sort(ours[rows], axis=0), atol=1e-3):
                wrong = np.count_nonzero(~np.isclose(shares, ours[rows], atol=1e-3).all(axis=1))
                raise _reordered(who, names[0], wrong)
        return set()

    def match(self, name: str, values: np.ndarray) -> bool:
        return self._compare(name, values, in_order=True) is not None

    def _refuse_if_reordered(self, who: str, name: str, values: np.ndarray) -> None:
        """For a column that does not `match`."""
        is_named = is_named_as_truth(name, self.task)
        if not is_named and {"oof", "prediction"} & set(roles_in(name)):
            return
        if (found := self._compare(name, values, in_order=False)) is None:
            return
        if is_named or self._association(*found) < MAX_CHANCE_ASSOCIATION:
            is_same_scale = np.isin(found[0], found[1]).all()
            raise _reordered(who, name, np.count_nonzero(~np.isclose(*found)) if is_same_scale else 0)

    def _compare(self, name: str, values: np.ndarray, in_order: bool) -> tuple[np.ndarray, np.ndarray] | None:
        """The known values and the target that they equal, row by row or else once both are sorted."""
        targets = self.targets
        if len(targets) > MAX_COMPARED_TARGETS:
            if name in self._named:
                targets = targets[self._named[name], None]
            else:
                targets = targets[:0]
        given, is_named = values, is_named_as_truth(name, self.task)
        for column in targets:
            known = ~(np.isnan(given) | np.isnan(column))
            if not known.any():
                continue
            values, target = given[known], column[known]
            if self.task.target.has_codes:
                if self._are_classes(values, target.astype(np.intp), in_order, is_named or not roles_in(name)):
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
            if isinstance(classes[0], str):
                forms = [target]
            else:
                forms = [target, self.task.labels(target)]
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
        if not self.task.target.has_codes:
            return abs(float(np.corrcoef(values, target)[0, 1]))
        counts = pd.crosstab(values, target).to_numpy()
        chi_square = (counts**2 / np.outer(counts.sum(axis=1), counts.sum(axis=0))).sum() - 1
        return float(np.sqrt(max(chi_square, 0) / (len(counts) - 1)))


def _reordered(who: str, column: str, wrong_rows: int | np.integer) -> InputError:
    differ = ""
    if wrong_rows:
        differ = f" ({pluralize(int(wrong_rows), 'row')} differ)"
    return InputError(
        "oof-misaligned",
        f"{who} has a column {column!r} that is train's target in another order{differ}, "
        "so its rows are not where they belong. Save it with the right ids.",
    )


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
