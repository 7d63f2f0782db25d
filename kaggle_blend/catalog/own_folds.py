"""The folds on which a model was made, where they are not the competition's."""

from typing import Any

import numpy as np

from kaggle_blend.audit.single_model import other_folds
from kaggle_blend.errors import BlendError
from kaggle_blend.folds import UNVALIDATED, given_folds, is_constant_within
from kaggle_blend.frames import as_pandas
from kaggle_blend.importers.align import Split, align, carried_ids
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import Artifacts


def read_own_folds(artifacts: Artifacts, name: str, folds: Any, oof: Any) -> np.ndarray:
    """Each train row's fold. Folds that have no ids are for the rows of `oof`, in its order."""
    who, rows = f"folds= of {name!r}", artifacts.train_rows
    folds, oof = as_pandas(folds), as_pandas(oof)
    is_indexed = isinstance(oof, pd.Series | pd.DataFrame)
    if not isinstance(folds, pd.Series | pd.DataFrame):
        folds = pd.Series(_labels(who, folds, len(oof)), oof.index if is_indexed else None)
    if not carried_ids(folds, rows.names) and len(folds) == len(oof) and (ids := carried_ids(oof, rows.names)):
        if folds.index.is_unique and folds.index.isin(oof.index).all():
            folds = folds.loc[oof.index]
        columns = {key: column.to_pandas() for key, column in zip(ids.names, ids.ids, strict=True)}
        folds = pd.DataFrame(folds).reset_index(drop=True).assign(**columns)
    labels = pd.DataFrame(align(who, folds, Split.oof(artifacts)))
    if labels.shape[1] != 1:
        raise BlendError(f"{who} has {labels.shape[1]} columns besides the id. Give one, with each row's fold.")
    return given_folds(labels.iloc[:, 0].to_numpy(), who).numbers


def _labels(who: str, folds: Any, rows: int) -> np.ndarray:
    """From a label for each row, or from pairs of train and validation positions."""
    cure = "Give each row's fold, or the (train, validation) pairs that a splitter's split() gives."
    if isinstance(folds, str) or not hasattr(folds, "__iter__"):
        raise BlendError(f"{who} is a {type(folds).__name__}. {cure}")
    if not isinstance(folds, np.ndarray):
        folds = list(folds)
    if len(folds) and isinstance(folds[0], tuple | list | np.ndarray) and len(folds[0]) == 2:
        labels = np.full(rows, UNVALIDATED)
        try:
            for number, (_, held) in enumerate(folds):
                if (labels[held] != UNVALIDATED).any():
                    raise BlendError(f"{who} validates some rows twice. Give the folds of one repeat.")
                labels[held] = number
        except IndexError:
            raise BlendError(f"{who} has positions that are not among the {rows:,} rows. {cure}") from None
        return labels
    if np.size(folds) != rows or len(folds) != rows:
        raise BlendError(f"{who} has {np.size(folds):,} values for {rows:,} rows. {cure}")
    return np.ravel(folds)


def leak_in_folds(artifacts: Artifacts, numbers: np.ndarray) -> str | None:
    """How a model with these folds saw what the competition's folds hide from it, in words that follow "its folds"."""
    folds, groups = artifacts.folds, artifacts.truth.groups
    if groups is not None and folds.keep_whole(groups) and not is_constant_within(groups, numbers):
        return f"split groups that this competition's keep whole ({artifacts.manifest.scheme})"
    if folds.steps is not None:
        validated = numbers != UNVALIDATED
        by_fold = pd.Series(folds.steps[validated]).groupby(numbers[validated])
        # Periods may overlap at their edges. Shuffled folds each cover the whole time.
        if (by_fold.quantile(0.9) - by_fold.quantile(0.1)).sum() > 1.5 * np.ptp(folds.steps[validated]):
            return f"mix earlier and later rows, and this competition's are {artifacts.manifest.scheme}"
    return None


def fold_order(numbers: np.ndarray | None, frozen: np.ndarray) -> list[int]:
    """The model's folds in the order of ours, if they are ours under other numbers, and otherwise in its own."""
    if numbers is None:
        return list(range(int(frozen.max()) + 1))
    if other_folds(numbers, frozen) is not None:
        return list(range(int(numbers.max()) + 1))
    return [int(numbers[frozen == fold].max()) for fold in range(int(frozen.max()) + 1)]
