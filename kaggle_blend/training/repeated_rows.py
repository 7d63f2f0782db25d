"""Which outside rows repeat train's or test's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from kaggle_blend.training.fold import ExtraRows, Features, TrainingData, stack_rows

# Look-alikes are copies if their targets differ from train's less than this share as often as by chance, and chance
# would make at least so many differ.
MAX_COPY_MISMATCH, MIN_CHANCE_MISMATCHES = 0.1, 3
MIN_TEST_SHARE = 0.9
MULTIPLIER = np.uint64(1_000_003)


def _row_hashes(x: Features, without: tuple[str, ...] = ()) -> np.ndarray:
    """Floats count to single precision, since one copy may have been stored so."""
    if sparse.issparse(x):
        x = x.astype(np.float32) @ np.random.default_rng(0).random(x.shape[1])
    frame = pd.DataFrame(x.reshape(len(x), -1) if isinstance(x, np.ndarray) else x)
    hashes = np.zeros(len(frame), np.uint64)
    for name, column in frame.items():
        if name not in without:
            is_number = column.dtype.kind == "f" and not sparse.issparse(x)
            values = (
                column.astype(np.float32) if is_number else column.astype(str) if column.dtype == object else column
            )
            hashes = hashes * MULTIPLIER + pd.util.hash_pandas_object(values, index=False).to_numpy()
    return hashes


def train_twins(x: Features, y: np.ndarray, data: TrainingData, ids: tuple[str, ...]) -> np.ndarray:
    """The train row that each repeats, or -1.

    It goes by the features. Leaving out only the look-alikes that have a validation row's target would teach the
    model the opposite target. That is right only where the outside rows prove to hold copies of train's.
    """
    features, targets = _row_hashes(stack_rows(data.x, x), ids), _row_hashes(np.concatenate([data.truth.y, y]))
    count, twins = len(data.truth), _in_one_fold(features, data.folds.numbers)
    whole, alike = features * MULTIPLIER + targets, count + np.flatnonzero(twins >= 0)
    shuffled = features[alike] * MULTIPLIER + np.random.default_rng(0).permutation(targets[alike])
    mismatches, by_chance = (np.count_nonzero(~np.isin(rows, whole[:count])) for rows in (whole[alike], shuffled))
    if by_chance < MIN_CHANCE_MISMATCHES or mismatches > MAX_COPY_MISMATCH * by_chance:
        return twins
    return np.where(twins >= 0, twins, _in_one_fold(whole, data.folds.numbers))


def _in_one_fold(hashes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Train's hashes come first. A row that train has in several folds is common, and is trained on anyway."""
    count = len(folds)
    train = pd.DataFrame({"row": np.arange(count), "fold": folds}).groupby(hashes[:count])
    first = train["row"].min()[train["fold"].nunique() == 1]
    return first.reindex(hashes[count:], fill_value=-1).to_numpy()


def are_test_rows_labelled_once(by_fold: Sequence[ExtraRows], data: TrainingData) -> bool:
    rows, *others = by_fold
    if data.x_test is None or not len(rows.y):
        return False
    if any(other is not rows and not np.array_equal(other.y, rows.y, equal_nan=True) for other in others):
        return False
    hashes = _row_hashes(stack_rows(stack_rows(data.x, data.x_test), rows.x))
    train, test, extra = np.split(hashes, [data.x.shape[0], -len(rows.y)])
    # Rows that train has too say nothing of where they are from.
    telling = extra[~np.isin(extra, train)]
    return len(telling) > len(extra) / 10 and bool(np.isin(telling, test).mean() > MIN_TEST_SHARE)
