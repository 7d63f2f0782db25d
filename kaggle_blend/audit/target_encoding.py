"""A row's own target in a feature or a prediction, by way of a mean over the whole of train.

The mean target of a level is its true effect plus the noise of its rows. Whatever was made without the targets can
follow the effect, but not the noise. So a column that predicts the levels' means better than that noise allows has
seen them. It remains to tell an encoding over all rows from one that was made out of fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from kaggle_blend.audit.levels import MIN_LEVELS, Levels, level_codes, levels_in
from kaggle_blend.audit.statistics import correlations, within_groups
from kaggle_blend.folds import Folds
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.ground_truth import GroundTruth

# Standard errors. A model must fail two tests, each by a little and together by much.
FEATURE_Z, EACH_Z, BOTH_Z = 5.0, 2.5, 7.0
# A feature is the encoding itself, and leaves next to none of the noise. A model mixes it with much else.
MAX_FEATURE_NOISE, MAX_MODEL_NOISE = 0.15, 0.85
SMOOTHINGS = 0, 3, 15, 100
MAX_TARGETS, SCREENED_ROWS = 8, 300
SCREENED_LEVELS, SCREENED_LEVELS_ROWS = 5, 50_000


def leaking_columns(features: pd.DataFrame, train: pd.DataFrame, truth: GroundTruth) -> dict[str, str]:
    """The features that were made from each row's own target over the whole of train, with the evidence for each.

    Both frames have train's rows in its order, and `train` has its raw columns. An encoding that was made out of fold,
    on any folds, passes. One that leaves out only the row itself does not.
    """
    train = train.drop(columns=list(truth.task.target.columns), errors="ignore")
    made = {
        str(name): column.to_numpy(float, na_value=np.nan)
        for name, column in features.select_dtypes("number").items()
        if not (name in train and column.reset_index(drop=True).equals(train[name].reset_index(drop=True)))
    }
    if not made:
        return {}
    keys, targets, found = levels_in(train), _encodable_targets(truth), {}
    for name, key in _left_out_means(made, train, targets).items():
        found[name] = (
            f"{name!r} is the mean target by {key!r} over all of train's other rows. Within a level it falls exactly "
            "as the row's own target rises, so trees read the target from it."
        )
    raw = [column.to_numpy(float, na_value=np.nan) for _, column in train.select_dtypes(["number", "bool"]).items()]
    for name, values in made.items():
        constant_in = [levels for levels in keys if _is_constant_within(levels, values)]
        if any(_is_a_count(levels, values) for levels in constant_in):
            continue
        # The feature's values stand for a key that is not among the columns, such as a triple or a binned number.
        for levels in filter(None, [*constant_in, Levels.of("some key", level_codes(values))]):
            if any(_is_mean_of(y, values, levels, [*raw, *made.values()]) for y in targets):
                found[name] = (
                    f"{name!r} is the mean target by {levels.key} over the whole of train, so it holds each row's own "
                    "target: it follows the means of the levels more closely than their noise allows."
                )
                break
    return found


def _left_out_means(made: dict[str, np.ndarray], train: pd.DataFrame, targets: Sequence[np.ndarray]) -> dict[str, str]:
    """The features that are leave-one-out means, each with its key. Any rows of its largest levels show that."""
    found: dict[str, str] = {}
    for key, column in train.iloc[:SCREENED_LEVELS_ROWS].items():
        codes = level_codes(column)
        counts = np.bincount(codes)
        largest = [level for level in np.argsort(-counts)[:SCREENED_LEVELS] if counts[level] >= MIN_LEVELS]
        levels = [np.flatnonzero(codes == level)[:SCREENED_ROWS] for level in largest]
        for y in targets:
            varied = [rows for rows in levels if np.ptp(y[rows]) > 0]
            values = (np.array([feature[rows] for feature in made.values()]) for rows in varied)
            is_exact = [correlations(x, y[rows]) < 1e-4 - 1 for x, rows in zip(values, varied, strict=True)]
            if len(varied) > 1:
                found = dict.fromkeys(compress(made, np.all(is_exact, axis=0)), str(key)) | found
    # One that falls with the target in all rows alike is no mean by level.
    return {name: key for name, key in found.items() if all(correlations(made[name], y) > 1e-4 - 1 for y in targets)}


def _encodable_targets(truth: GroundTruth) -> list[np.ndarray]:
    """What people take the mean of: each target or class, the classes' numbers, and the logarithm of an amount."""
    task = truth.task
    targets = list(task.prediction.expected(truth.y).T[:MAX_TARGETS].astype(float))
    if task.classes and len(task.classes) > 2 and truth.y.ndim == 1:
        targets.append(truth.y.astype(float))
    if not task.classes:
        targets += [np.log1p(y) for y in targets if np.nanmin(y) >= 0]
    return targets


def _is_constant_within(levels: Levels, values: np.ndarray) -> bool:
    followers = np.flatnonzero(levels.codes[1:] == levels.codes[:-1])
    followers = followers[:: -(-len(followers) // SCREENED_ROWS)]
    first, second = values[levels.rows[followers]], values[levels.rows[followers + 1]]
    return bool(np.mean((first == second) | np.isnan(first + second)) > 0.99)


def _is_a_count(levels: Levels, values: np.ndarray) -> bool:
    counts, feature = levels.counts[levels.codes], values[levels.rows]
    by_count = np.zeros(counts.max() + 1)
    by_count[counts] = feature
    return bool(np.mean(by_count[counts] == feature) > 0.99)


def _is_mean_of(y: np.ndarray, values: np.ndarray, levels: Levels, rivals: Sequence[np.ndarray]) -> bool:
    levels = levels.where(np.isfinite(values[levels.rows] + y[levels.rows]))
    feature, target = values[levels.rows], y[levels.rows]
    if _gives_lone_targets(feature, target, levels):
        return True
    if _noise_followed(feature, target, levels, MAX_FEATURE_NOISE) < FEATURE_Z:
        return False
    # The mean of a column that all but gives the target follows the noise too, and that column's mean more closely.
    error = _noise_left(feature, target, levels).share
    for rival in (column[levels.rows] for column in rivals):
        with_values = levels.where(is_known := np.isfinite(rival))
        if is_known.mean() > 0.5 and _noise_left(feature[is_known], rival[is_known], with_values).share < error / 2:
            return False
    return True


def _gives_lone_targets(values: np.ndarray, y: np.ndarray, levels: Levels) -> bool:
    """Whether it is the very target, on some scale, in levels of one row, and ignores the target within the others.

    That holds whatever the smoothing, even one that depends on each level's variance, as scikit-learn's does.
    """
    is_lone = levels.counts[levels.codes] == 1
    lone_values, lone_y = values[is_lone], y[is_lone]
    if is_lone.all() or not is_lone.any() or np.count_nonzero(lone_y != np.median(lone_y)) < MIN_LEVELS:
        return False
    varies_within = np.mean(levels.deviations(y)[~is_lone] ** 2) > MAX_FEATURE_NOISE * lone_y.var()
    is_constant_within = np.abs(levels.deviations(values)).max() < 1e-6 * lone_values.std()
    return bool(varies_within and is_constant_within and np.corrcoef(lone_values, lone_y)[0, 1] ** 2 > 1 - 1e-6)


@dataclass(frozen=True)
class _NoiseLeft:
    """The errors of the levels' means, as a `share` of what noise alone would give, and its `z` below 1."""

    share: float = np.inf
    z: float = 0.0


def _noise_left(values: np.ndarray, y: np.ndarray, levels: Levels) -> _NoiseLeft:
    """An F test of the errors of `y` given `values`, between levels against within them."""
    is_shared = levels.counts > 1
    if np.count_nonzero(is_shared) < MIN_LEVELS:
        return _NoiseLeft()
    values, y = _standardised(values), _standardised(y)
    counts, means = levels.counts[is_shared], levels.means(values)[is_shared]
    # Smoothing is undone by a factor of 1 + m / count.
    design = np.column_stack([np.ones(len(counts)), 1 / counts, means, means / counts]) * np.sqrt(counts)[:, None]
    between = _Line(design, levels.means(y)[is_shared] * np.sqrt(counts)).errors
    errors = _Line(levels.deviations(values)[:, None], levels.deviations(y)).errors
    within = np.bincount(levels.codes, errors**2)[is_shared] / (counts - 1)
    if within.mean() < 1e-9:
        return _NoiseLeft()
    share = np.sum(between**2) / (len(counts) - design.shape[1]) / within.mean()
    # Paulson's approximation. Where a few levels have most of the noise, they count as few.
    freedom = max(within.sum() ** 2 / np.sum(within**2) - design.shape[1], 1)
    upper, lower, root = 2 / (9 * freedom), 2 / (9 * freedom) * np.mean(1 / (counts - 1)), np.cbrt(share)
    return _NoiseLeft(share, (1 - upper - root * (1 - lower)) / np.sqrt(upper + lower * root**2))


def _noise_followed(values: np.ndarray, y: np.ndarray, levels: Levels, at_most: float) -> float:
    """In standard errors, or 0 if more than that share of it is left."""
    noise = _noise_left(values, y, levels)
    # With one winner in each race, the means have no noise to begin with.
    if noise.share > at_most or noise.share > at_most * _noise_left(np.zeros(len(y)), y, levels).share:
        return 0.0
    return noise.z


@dataclass(frozen=True)
class Leak:
    """`share` is how much of a row's own target is in its prediction, on average."""

    key: str
    share: float


def _hidden_rows(levels: Levels, folds: Folds, values: np.ndarray) -> np.ndarray:
    """For each row, the sum over those of its level that an honest model has not seen, itself included."""
    numbers = folds.numbers[levels.rows]
    cells = levels.codes.astype(np.int64) * folds.count + numbers
    sums = np.bincount(cells, values, len(levels.counts) * folds.count).reshape(-1, folds.count)
    if folds.in_time_order:
        sums = sums[:, ::-1].cumsum(axis=1)[:, ::-1]
    return sums[levels.codes, numbers]


def leak_in(oof: np.ndarray, y: np.ndarray, peers: Sequence[np.ndarray], folds: Folds, levels: Levels) -> Leak | None:
    """For one column of predictions, beside other models'.

    The arrays have all of train's rows, with NaN where there is nothing.
    """
    levels = levels.where(np.isfinite(oof[levels.rows] + y[levels.rows]))
    oof, y = oof[levels.rows].astype(float), y[levels.rows]
    followed = _noise_followed(oof, y, levels, MAX_MODEL_NOISE)
    if folds.in_time_order and followed >= EACH_Z:
        # A trend that all the levels share would pass for noise within each.
        oof, y = within_groups(np.array([oof, y]), folds.numbers[levels.rows])
        followed = min(followed, _noise_followed(oof, y, levels, MAX_MODEL_NOISE))
    if followed < EACH_Z:
        return None
    oof, y, counts = _standardised(oof, y.std()), _standardised(y), levels.counts[levels.codes]
    ones, mates = np.ones(len(y)), levels.means(y)[levels.codes] * counts - y
    hidden_mates = _hidden_rows(levels, folds, ones) - 1
    in_fold = _hidden_rows(levels, folds, y) - y - hidden_mates * mates / np.maximum(counts - 1, 1)
    skills = [levels.deviations(_standardised(np.nan_to_num(peer[levels.rows]))) for peer in peers]

    def design(part: np.ndarray) -> np.ndarray:
        return np.column_stack([y, (mates + y) * part, in_fold * part, ones])

    parts = [1 / (counts + smoothing) for smoothing in SMOOTHINGS]
    part = min(parts, key=lambda part: np.sum(_Line(design(part), oof).errors ** 2))
    # An honest model gives the level's other rows the weight that they deserve. A leak gives them a row's own.
    overweighted = -_Line(np.column_stack([mates * part, oof, ones]), y).z(0)
    if overweighted < max(EACH_Z, BOTH_Z - followed):
        return None
    # Peers account for skill, which would hide that the row is left out. If they encode too, they hide it themselves.
    for terms in (design(part), np.column_stack([design(part), *skills])):
        skill, weight, fold_weight = _Line(terms, oof).slopes[:3]
        # Out of fold, the rows of its fold are taken out of the level's mean. On any folds the row itself is, so
        # that predictions fall as the target rises within a level, and the more in a small one.
        lacks_fold = fold_weight < -0.8 * weight
        lacks_row = skill < -weight * np.average(part, weights=1 - 1 / counts) / 4
        by_size = _Line(np.column_stack([y * part, terms]), oof)
        lacks_row_if_small = by_size.slopes[0] < -by_size.slopes[2] / 2 and by_size.z(0) < -2
        if weight <= 0 or lacks_fold or lacks_row or lacks_row_if_small:
            return None
    return Leak(levels.key, float(weight * part.mean() * levels.coverage))


class _Line:
    """Least squares."""

    def __init__(self, design: np.ndarray, goal: np.ndarray) -> None:
        self._design, self._inverse = design, np.linalg.pinv(design.T @ design, 1e-10, hermitian=True)
        self.slopes = self._inverse @ (design.T @ goal)
        self.errors = goal - design @ self.slopes

    def z(self, column: int) -> float:
        """The slope in standard errors, which allow for errors of unequal size."""
        error = np.linalg.norm(self._design @ self._inverse[column] * self.errors)
        return float(self.slopes[column] / max(float(error), 1e-300))


def _standardised(values: np.ndarray, unit: float = 0) -> np.ndarray:
    return (values - values.mean()) / (unit or values.std() or 1)
