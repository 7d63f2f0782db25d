"""Which outside rows repeat train's or test's."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from kaggle_blend.lazy import pd
from kaggle_blend.training.fold import ExtraRows, Features, TrainingData, stack_rows

# Among copies, targets differ this share as often as when shuffled, at most; or else match that seldom when shuffled.
CHANCE_SHARE = 0.1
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
    """The train row of which each is a copy, in features and target, or -1.

    A row that train has in several folds is left alone: it is a common one, and its fold trains on it anyway.
    """
    features, targets = _row_hashes(stack_rows(data.x, x), ids), _row_hashes(np.concatenate([data.truth.y, y]))
    count, whole = len(data.truth), features * MULTIPLIER + targets
    if _match_by_chance(features, targets, count):
        return np.full(len(y), -1)
    train = pd.DataFrame({"row": np.arange(count), "fold": data.folds.numbers}).groupby(whole[:count])
    first = train["row"].min()[train["fold"].nunique() == 1]
    return first.reindex(whole[count:], fill_value=-1).to_numpy()


def _match_by_chance(features: np.ndarray, targets: np.ndarray, count: int) -> bool:
    """Of hashes with train's `count` first. With coarse features and few classes, different rows often look alike.

    Leaving out those that have a validation row's target, and keeping the others, would teach the opposite target.
    """
    alike = count + np.flatnonzero(np.isin(features[count:], features[:count]))
    known = features[:count] * MULTIPLIER + targets[:count]
    as_given, shuffled = (
        np.count_nonzero(np.isin(features[alike] * MULTIPLIER + own, known))
        for own in (targets[alike], np.random.default_rng(0).permutation(targets[alike]))
    )
    others_differ = len(alike) - as_given > CHANCE_SHARE * (len(alike) - shuffled)
    return bool(others_differ and shuffled > CHANCE_SHARE * as_given)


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
