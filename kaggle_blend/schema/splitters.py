"""Folds that the user gives in Python: a splitter, its splits, or a fold number for each row.

Each fold must train on all other rows or on all earlier ones, and validate rows of its own. So repeated splitters,
`ShuffleSplit` and `max_train_size` are refused.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Protocol

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.folds import MAX_FOLDS, UNVALIDATED, Folds, given_folds
from kaggle_blend.frames import as_pandas
from kaggle_blend.lazy import pd

Split = tuple[np.ndarray, np.ndarray]


class Splitter(Protocol):
    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[Split]: ...


OwnFolds = Splitter | Iterable[Any]
_NUMBERS = "Give each row's fold number instead, with -1 for rows that are never validated."


def own_folds(given: OwnFolds, y: np.ndarray, groups: np.ndarray | None, steps: np.ndarray | None) -> tuple[Folds, str]:
    """The folds and their description. With `steps`, a splitter splits the distinct timestamps and not the rows."""
    if hasattr(given, "split"):
        name, count = type(given).__name__, len(y) if steps is None else int(steps.max()) + 1
        by_row = {"y": y, "groups": groups if "Group" in name or "sklearn" not in type(given).__module__ else None}
        try:
            splits = list(islice(given.split(np.zeros((count, 1)), **by_row if steps is None else {}), MAX_FOLDS + 1))
        except Exception as error:
            if "groups" in str(error) and groups is None:
                cure = "Name their column with groups=."
            else:
                cure = _NUMBERS
            raise BlendError(f"folds={name}(...) failed ({type(error).__name__}: {error}) {cure}") from error
        folds = _of_splits(splits, count, groups if steps is None else None, f"folds={name}(...)")
        if steps is not None:
            folds = Folds(folds.numbers[steps], None if folds.steps is None else folds.steps[steps], folds.gap)
        return folds, f"from {name}"
    given = as_pandas(given)
    if not isinstance(given, Iterable) or isinstance(given, dict | set | bytes):
        raise BlendError(f"folds= must be a count, a train column, a splitter or an array, not {given!r:.40}.")
    if isinstance(given, pd.DataFrame):
        items = given.squeeze(axis=1)
    else:
        items = given
    if not isinstance(items, np.ndarray | pd.Series | pd.DataFrame):
        items = list(items)
    if isinstance(items, list) and items and all(isinstance(one, tuple | list) and len(one) == 2 for one in items):
        return _of_splits(items, len(y), groups, "folds="), "from the given splits"
    if (
        isinstance(items, pd.Series)
        and items.index.isin(range(len(y))).all()
        and not items.index.is_monotonic_increasing
    ):
        raise BlendError(
            "folds= has its index out of order. Call .sort_index(), or .to_numpy() if it is in file order."
        )
    numbers = np.asarray(items, object if isinstance(items, list) and not all(map(np.isscalar, items)) else None)
    if numbers.shape != (len(y),):
        raise BlendError(f"folds= has shape {numbers.shape}, and train has {len(y):,} rows. Give one number for each.")
    return given_folds(numbers, "folds="), "from the given array"


def _of_splits(splits: list[Split], count: int, groups: np.ndarray | None, who: str) -> Folds:
    if not 2 <= len(splits) <= MAX_FOLDS:
        raise BlendError(f"{who} must make 2 to {MAX_FOLDS} folds. Change its n_splits.")
    numbers, trained = np.full(count, UNVALIDATED, np.int8), []
    for fold, split in enumerate(splits):
        try:
            fitted, held = (np.sort(np.arange(count)[np.asarray(rows)]) for rows in split)
        except IndexError:
            raise BlendError(f"Fold {fold} of {who} is not positions among {count:,} rows. {_NUMBERS}") from None
        if (numbers[held] != UNVALIDATED).any():
            raise BlendError(
                f"{who} validates some rows in more than one fold, and a row has one OOF prediction. "
                "Use one round of folds; to repeat a model with other seeds, pass seeds= to fit."
            )
        numbers[held] = fold
        trained.append(fitted)
    # Each fold trains on all other rows, or else on the past: of the rows, of the groups or of the folds.
    options = [Folds(numbers)]
    for steps in (np.arange(count, dtype=np.int32), groups, numbers.astype(np.int32) + 1):
        if steps is not None and len(trained[0]) and (numbers == 0).any():
            options.append(Folds(numbers, steps, int(steps[numbers == 0].min() - steps[trained[0]].max() - 1)))
    for folds in options:
        is_usable = folds.gap >= 0 and folds.count == len(splits) and np.bincount(numbers + 1)[1:].all()
        if is_usable and all(np.array_equal(folds.split_of(fold)[0], rows) for fold, rows in enumerate(trained)):
            return folds
    raise BlendError(
        f"{who} trains neither on all other rows nor on all earlier ones, as with max_train_size, so its folds cannot "
        "be stored. Leave that setting out, and drop old rows in fit with train_mask=."
    )
