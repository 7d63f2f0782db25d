"""Which outside rows are copies, or near-copies, of train's or test's."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from kaggle_blend.features.original.matching import decimals_of
from kaggle_blend.lazy import pd
from kaggle_blend.models.rows import Features, stack_rows
from kaggle_blend.training.data import TrainingData

NO_ROW = -1
# Among copies, targets differ this share as often as when shuffled, at most; or else match that seldom when shuffled.
CHANCE_SHARE = 0.1
MULTIPLIER = np.uint64(1_000_003)
# Distances are measured in at most so many dimensions, and a neighbour may be this much farther than the nearest.
DIMENSIONS, SLACK = 16, 1.0
REFERENCE_ROWS = 2_000
# Of the rows' distances to their own nearest neighbours, the quantiles that are tried as the limit of "near".
NEAR_QUANTILES = (0.5, 0.25, 0.1, 0.02)
# A row is compared with so many known rows for each of its rarest values.
RAREST_VALUES, CANDIDATES = 2, 16


def _row_hashes(x: Features, without: tuple[str, ...] = ()) -> np.ndarray:
    """Floats count to single precision, since one copy may have been stored so."""
    if sparse.issparse(x):
        return pd.util.hash_array(x.astype(np.float32) @ np.random.default_rng(0).random(x.shape[1]))
    frame = _as_frame(x)
    hashes = np.zeros(len(frame), np.uint64)
    for name, column in frame.items():
        if name in without:
            continue
        if column.dtype.kind == "f":
            column = column.astype(np.float32)
        elif column.dtype == object:
            column = column.astype(str)
        hashes = hashes * MULTIPLIER + pd.util.hash_pandas_object(column, index=False).to_numpy()
    return hashes


def _as_frame(x: Features) -> pd.DataFrame:
    return pd.DataFrame(x.reshape(len(x), -1) if isinstance(x, np.ndarray) else x)


def train_twins(x: Features, y: np.ndarray, data: TrainingData, ids: tuple[str, ...]) -> np.ndarray:
    """The train row of which each is a copy or a near-copy, or NO_ROW.

    A row that train has in several folds is left alone: it is a common one, and its fold trains on it anyway.
    """
    both, answers = stack_rows(data.x, x), np.concatenate([data.truth.y, y])
    features, targets = _row_hashes(both, ids), _row_hashes(answers)
    count, whole = len(data.truth), features * MULTIPLIER + targets
    twins = np.full(len(y), NO_ROW)
    if not _match_by_chance(features, targets, count):
        train = pd.DataFrame({"row": np.arange(count), "fold": data.folds.numbers}).groupby(whole[:count])
        first = train["row"].min()[train["fold"].nunique() == 1]
        twins = first.reindex(whole[count:], fill_value=NO_ROW).to_numpy()
    if isinstance(both, pd.DataFrame) and (twins == NO_ROW).any():
        alike, is_sure = _agreeing_rows(both.drop(columns=list(ids), errors="ignore"), count)
        # Many rows that each have a twin of their own, with its target, are train's with a column lost or converted.
        same = alike[is_sure & (targets[alike] == targets[count:])]
        if len(np.unique(same)) > max(0.8 * is_sure.sum(), 0.1 * min(count, len(y))):
            twins = np.where(twins == NO_ROW, alike, twins)
    # Matching on a class would leave out the rows that agree with a validation row, and so teach the opposite.
    points = _points(both, ids, None if data.truth.task.classes else answers)
    near = near_copies(points[:count], points[count:])
    return np.where(twins == NO_ROW, near, twins)


def _match_by_chance(features: np.ndarray, targets: np.ndarray, count: int) -> bool:
    """Of hashes with train's `count` first. With coarse features and few classes, different rows often look alike.

    Leaving out those that have a validation row's target, and keeping the others, would teach the opposite target.
    """
    alike = count + np.flatnonzero(np.isin(features[count:], features[:count]))
    known = features[:count] * MULTIPLIER + targets[:count]
    as_given, shuffled = (
        np.count_nonzero(np.isin(features[alike] * MULTIPLIER + answers, known))
        for answers in (targets[alike], np.random.default_rng(0).permutation(targets[alike]))
    )
    others_differ = len(alike) - as_given > CHANCE_SHARE * (len(alike) - shuffled)
    return bool(others_differ and shuffled > CHANCE_SHARE * as_given)


def from_test(x: Features, data: TrainingData, ids: tuple[str, ...]) -> np.ndarray:
    """Flags for the rows that are copies or near-copies of test's, if there are more than chance would give."""
    if data.x_test is None or not x.shape[0]:
        return np.zeros(x.shape[0], bool)
    rows = stack_rows(stack_rows(data.x, data.x_test), x)
    ends = [len(data.truth), len(data.truth) + data.test_count]
    train, test, outside = np.split(_row_hashes(rows, ids), ends)
    # Rows that train has too say nothing of where they are from. Train's lone rows show how often any row is in test.
    values, counts = np.unique(train, return_counts=True)
    chance = 1.0
    if (counts == 1).any():
        chance = np.isin(values[counts == 1], test).mean()
    is_telling, is_copy = ~np.isin(outside, train), np.isin(outside, test)
    if is_telling.any() and is_copy[is_telling].mean() > min(0.9, 2 * chance + 0.01):
        return is_copy
    train_points, test_points, points = np.split(_points(rows, ids, None), ends)
    return near_copies(test_points, points, strangers=train_points) != NO_ROW


def copies_among(known: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Flags for the typed `rows` that repeat a `known` row, or nearly, in the columns that they fill.

    No target is looked at: to leave rows out by their labels would teach the opposite ones.
    """
    names = [name for name in rows if rows[name].notna().any()]
    both, count = pd.concat([known[names], rows[names]], ignore_index=True), len(known)
    for name in names:
        if both[name].dtype.kind == "f" and (decimals := decimals_of(rows[name].to_numpy(float))) is not None:
            both[name] = both[name].round(decimals)
    hashes = _row_hashes(both)
    is_copy = np.isin(hashes[count:], hashes[:count]) | (_agreeing_rows(both, count)[0] != NO_ROW)
    # Only the others are measured, since plain copies would widen what counts as near.
    points, others = _points(both, (), None), np.flatnonzero(~is_copy)
    is_copy[others] = near_copies(points[:count], points[count + others]) != NO_ROW
    return is_copy


def _agreeing_rows(both: pd.DataFrame, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row after the first `count`, one of those that it equals but for gaps, or NO_ROW.

    The flags are for matches that rule out chance, in which one column may differ too.
    """
    known, codes = np.split(np.array([pd.factorize(column)[0] for _, column in both.items()], np.int32), [count], 1)
    size = max(known.max(), codes.max()) + 2
    sizes = np.array(
        [np.bincount(ours[ours >= 0], minlength=size)[theirs] for ours, theirs in zip(known, codes, strict=True)]
    )
    surprise = np.log(count / np.maximum(sizes, 1), dtype=np.float32)
    rarest = np.argsort(np.where(sizes > 0, sizes, count + 1), axis=0, kind="stable")[:RAREST_VALUES]
    twins, is_sure = np.full(codes.shape[1], NO_ROW), np.zeros(codes.shape[1], bool)
    for column in np.unique(rarest):
        rows = np.flatnonzero((rarest == column).any(axis=0))
        order = np.argsort(known[column], kind="stable")
        starts = np.searchsorted(known[column][order], codes[column, rows])
        for place in range(CANDIDATES):
            has_more = sizes[column, rows] > place
            rows, starts = rows[has_more], starts[has_more]
            candidates = order[starts + place]
            ours, theirs = known[:, candidates], codes[:, rows]
            differences = ((ours != theirs) & (ours >= 0) & (theirs >= 0)).sum(axis=0)
            evidence = (surprise[:, rows] * ((ours == theirs) & (theirs >= 0))).sum(axis=0)
            # A lone value that one known row has is as surprising as this, and proves nothing.
            is_telling = evidence > np.log(count) + 3
            agrees = ((differences == 0) | ((differences == 1) & is_telling)) & ~is_sure[rows]
            twins[rows[agrees]], is_sure[rows[agrees]] = candidates[agrees], is_telling[agrees]
    return twins, is_sure


def _points(x: Features, without: tuple[str, ...], y: np.ndarray | None) -> np.ndarray:
    """The rows in a space of few dimensions, where each column counts alike and two categories lie far apart."""
    random = np.random.default_rng(0)
    if sparse.issparse(x):
        return np.asarray(x @ random.normal(size=(x.shape[1], DIMENSIONS)), np.float32)
    columns = [column for name, column in _as_frame(x).items() if name not in without]
    if y is not None:
        columns += [column for _, column in _as_frame(y).items()]
    width = min(len(columns), DIMENSIONS)
    if width == len(columns):
        directions = np.eye(len(columns))
    else:
        directions = random.normal(size=(len(columns), width))
    points = np.zeros((x.shape[0], width), np.float32)
    for column, direction in zip(columns, directions, strict=True):
        if column.dtype.kind in "biuf":
            values = column.to_numpy(float, na_value=np.nan)
            values = np.where(np.isfinite(values), values, np.nan)
            values = np.nan_to_num((values - pd.Series(values).mean()) / (pd.Series(values).std() or 1))
        else:
            codes, levels = pd.factorize(column.astype(str), use_na_sentinel=False)
            values = random.normal(size=len(levels))[codes]
        points += np.outer(values.astype(np.float32), direction.astype(np.float32))
    return points


def near_copies(known: np.ndarray, points: np.ndarray, strangers: np.ndarray | None = None) -> np.ndarray:
    """For each point, the known one to which it lies nearer than those do to each other, or NO_ROW.

    With `strangers`, it is those that show how near chance brings a point, and a few near ones prove nothing.
    """
    from scipy.spatial import KDTree

    nothing = np.full(len(points), NO_ROW)
    if len(known) < 20 or not len(points) or not known.shape[1]:
        return nothing
    tree = KDTree(known, balanced_tree=False)
    if strangers is None:
        usual = tree.query(_some(known), 2, SLACK)[0][:, 1]
        limit = np.quantile(usual, NEAR_QUANTILES[-1]) / 4
    else:
        usual, limit = tree.query(_some(strangers), 1, SLACK)[0], 0.0
    if not usual.any() or (usual == 0).mean() > NEAR_QUANTILES[1]:
        # The columns are so coarse that rows coincide by chance.
        return nothing
    sampled = tree.query(_some(points), 1, SLACK)[0]
    for share in NEAR_QUANTILES:
        within = np.quantile(usual, share)
        noise = 3 * np.sqrt(share / len(sampled) + share / len(usual))
        # Far more rows must lie within it than would by chance.
        if within and (sampled <= within).mean() > 1.5 * share + noise:
            limit = within
            break
    if not limit:
        return nothing
    distances, nearest = tree.query(points, 1, SLACK, distance_upper_bound=limit)
    return np.where(np.isfinite(distances), nearest, NO_ROW)


def _some(points: np.ndarray) -> np.ndarray:
    return points[:: 1 + len(points) // REFERENCE_ROWS]
