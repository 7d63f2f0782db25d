"""Which rows each fold validates, and the ways of deciding that."""

from dataclasses import dataclass

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd

UNVALIDATED = -1
# The fit to all rows, which is run and kept like one more fold.
REFIT = -1
MAX_FOLDS = 100
DEFAULT_FOLDS, DEFAULT_SEED = 5, 42


@dataclass(frozen=True)
class Folds:
    """A fold number for each row. With `steps`, each row's place in time, folds train on the past."""

    numbers: np.ndarray
    steps: np.ndarray | None = None
    gap: int = 0

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    @property
    def in_time_order(self) -> bool:
        return self.steps is not None

    def split(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self.split_of(fold) for fold in range(self.count)]

    def split_of(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        held = self.numbers == fold
        if self.steps is None:
            fitted = ~held
        else:
            fitted = self.steps < self.steps[held].min() - self.gap
        return np.flatnonzero(fitted), np.flatnonzero(held)

    def keep_whole(self, groups: np.ndarray) -> bool:
        return is_constant_within(groups, self.numbers)

    def sorted_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The validated rows, fold after fold, and where each fold starts and ends among them."""
        if not self.numbers.any():
            return np.arange(len(self.numbers)), np.array([0, len(self.numbers)])
        parts = [np.flatnonzero(self.numbers == fold) for fold in range(self.count)]
        if self.steps is not None and self.gap:
            # In order of time, the rows in the gap before a fold lie together.
            parts = [rows[np.argsort(self.steps[rows], kind="stable")] for rows in parts]
        return np.concatenate(parts), np.cumsum([0, *map(len, parts)])

    def training_ends(self, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """For time folds that begin at `starts` among the sorted rows, where their training rows end."""
        if self.steps is None or not self.gap:
            return starts
        steps = self.steps[order].astype(np.int64)
        return np.searchsorted(steps, steps[starts] - self.gap)


def is_constant_within(groups: np.ndarray, values: np.ndarray) -> bool:
    one_of_each = np.empty(groups.max() + 1, values.dtype)
    one_of_each[groups] = values
    return bool((one_of_each[groups] == values).all())


def check_count(count: int, units: int, unit: str) -> None:
    if not 2 <= count <= MAX_FOLDS:
        raise BlendError(f"There must be 2 to {MAX_FOLDS} folds, not {count}. Change folds= (--folds).")
    if units < count:
        raise BlendError(
            f"{count} folds need at least {count} {unit}, but there are {units}. Lower --folds (in Python, folds=)."
        )


def shuffled_folds(rows: int, count: int, seed: int, strata: np.ndarray | None = None) -> Folds:
    """The folds of scikit-learn's shuffled KFold or StratifiedKFold, without the cost of importing it."""
    check_count(count, rows, "rows")
    random, numbers = np.random.RandomState(seed), np.empty(rows, np.int8)
    dealt = np.arange(count, dtype=np.int8)
    if strata is None:
        numbers[random.permutation(rows)] = dealt.repeat(_dealt_to_each(rows, count))
        return Folds(numbers)
    codes, start = pd.factorize(strata, size_hint=64)[0].astype(np.int16), 0
    by_class = np.argsort(codes, kind="stable")
    for stop in np.cumsum(np.bincount(codes)).tolist():
        folds = dealt.repeat(_dealt_to_each(stop, count) - _dealt_to_each(start, count))
        numbers[by_class[start:stop]] = folds[random.permutation(stop - start)]
        start = stop
    return Folds(numbers)


def _dealt_to_each(cards: int, players: int) -> np.ndarray:
    return cards // players + (np.arange(players) < cards % players)


def group_folds(groups: np.ndarray, count: int, seed: int, strata: np.ndarray | None = None) -> Folds:
    """Whole groups, largest first, each to the fold that is shortest of the group's classes."""
    sizes = np.bincount(groups)
    check_count(count, len(sizes), "groups")
    if strata is None:
        strata = np.zeros(len(groups), int)
    classes = np.bincount(strata)
    cells, rows = np.unique(groups.astype(np.int64) * len(classes) + strata, return_counts=True)
    starts = np.searchsorted(cells, np.arange(len(sizes) + 1) * len(classes))
    cell_classes = cells % len(classes)
    shares = rows / classes[cell_classes]
    order = np.random.RandomState(seed).permutation(len(sizes))
    filled = np.zeros((len(classes), count))
    fold_of = np.empty(len(sizes), np.int8)
    for place, group in enumerate(order[np.argsort(-sizes[order], kind="stable")]):
        in_group = slice(starts[group], starts[group + 1])
        if place < count:
            fold = place
        else:
            fold = (shares[in_group] @ filled[cell_classes[in_group]]).argmin()
        filled[cell_classes[in_group], fold] += shares[in_group]
        fold_of[group] = fold
    return Folds(fold_of[groups])


def dealt_group_folds(groups: np.ndarray, count: int, seed: int, strata: np.ndarray | None = None) -> Folds:
    """Whole groups dealt in turn, by class and size. Of many small groups, that is as even and far quicker."""
    sizes = np.bincount(groups)
    check_count(count, len(sizes), "groups")
    classes = np.zeros(len(sizes), np.int64)
    if strata is not None:
        classes[groups] = strata
    shuffled = np.random.RandomState(seed).permutation(len(sizes))
    order = shuffled[np.argsort((classes * (len(groups) + 1) - sizes)[shuffled], kind="stable")]
    fold_of = np.empty(len(sizes), np.int8)
    fold_of[order] = np.arange(len(sizes)) % count
    return Folds(fold_of[groups])


def time_folds(steps: np.ndarray, count: int, gap: int) -> Folds:
    """TimeSeriesSplit over the distinct timestamps, so that none is split."""
    distinct = int(steps.max()) + 1
    check_count(count, distinct - 1, "timestamps after the first")
    return last_periods(steps, count, distinct // (count + 1), gap)


def last_periods(steps: np.ndarray, count: int, span: int, gap: int) -> Folds:
    """Each fold validates `span` timestamps, and the last ends where train does."""
    first = int(steps.max()) + 1 - count * span
    if not 0 <= gap < first:
        raise BlendError(f"--gap must be from 0 to {first - 1} timestamps, or the first fold has no training rows.")
    return Folds(np.where(steps < first, UNVALIDATED, (steps - first) // span).astype(np.int8), steps, gap)


def given_folds(values: np.ndarray, source: str) -> Folds:
    """Folds from the user's labels. Negative or missing ones mark rows that are never validated."""
    labels = pd.Series(values)
    if pd.api.types.is_numeric_dtype(labels):
        labels = labels.where(labels >= 0)
    numbers, distinct = pd.factorize(labels, sort=True)
    if not 2 <= len(distinct) <= MAX_FOLDS:
        raise BlendError(
            f"{source} must hold 2 to {MAX_FOLDS} different folds, but holds {len(distinct):,}. "
            "Give each row the number of the fold that validates it."
        )
    return Folds(numbers.astype(np.int8))
