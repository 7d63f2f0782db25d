"""Statistics of `(columns, rows)` arrays, in which NaN marks a cell whose target is unknown."""

from collections.abc import Iterator, Sequence

import numpy as np

# Standard errors that evidence must reach. Hundreds of honest models must all stay below it.
Z_THRESHOLD = 5.0
# Among more columns than this, one that looks odd may be chance, and a real mistake shows in many.
FEW_COLUMNS = 10


def enough_columns(flags: np.ndarray) -> bool:
    """Whether the flagged columns speak for the model: any of a few, or a tenth of many."""
    return bool(np.count_nonzero(flags) * FEW_COLUMNS >= len(flags) > 0)


def known_mean(values: np.ndarray) -> float:
    mean = values.sum(dtype=float) / values.size
    return float(np.nanmean(values, dtype=float) if np.isnan(mean) else mean)


def mean_square(values: np.ndarray) -> float:
    return known_mean(values * values)


def standardised(values: np.ndarray) -> np.ndarray:
    """Along the last axis, so that the product of two is their correlation. Constants and NaN become zero."""
    mean = values.mean(axis=-1, keepdims=True)
    if np.isnan(mean).any():
        known = ~np.isnan(values)
        mean = np.nansum(values, axis=-1, keepdims=True) / known.sum(axis=-1, keepdims=True).clip(1)
        values = np.where(known, values, mean)
    centred = values - mean
    size = np.sqrt(np.vecdot(centred, centred))[..., None]
    centred /= np.where(size > 0, size, np.inf)
    return centred


def standard_scores(columns: np.ndarray, of_ranks: bool) -> np.ndarray:
    """With a mean of 0 and a variance of 1 in each column. NaN stays."""
    values = ranks(columns).astype(float) if of_ranks else columns
    known = ~np.isnan(values)
    return np.where(known, standardised(values) * np.sqrt(known.sum(axis=1, keepdims=True)), np.nan)


def correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each column with its counterpart."""
    return np.vecdot(standardised(first), standardised(second))


def ridge_slopes(x: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """`(goals, features)`, for standardised `(rows, features)` and centred `(goals, rows)`."""
    x = x - x.mean(axis=0)
    gram = (x.T @ x).astype(float) + (1 + x.shape[1]) * np.eye(x.shape[1])
    return np.linalg.solve(gram, (goals @ x).T).T.astype(np.float32)


def ranks(columns: np.ndarray) -> np.ndarray:
    """Ties share theirs."""
    found = np.full(columns.shape, np.nan, np.float32)
    for ranked, column in zip(found, columns, strict=True):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        ordered, places = column.take(order), np.arange(len(order), dtype=np.float32) + np.float32(0.5)
        tied = np.flatnonzero(ordered[1:] == ordered[:-1])
        first, end = (np.searchsorted(ordered, ordered[tied], side) for side in ("left", "right"))
        places[tied] = places[tied + 1] = (first + end) / 2
        ranked[order] = places
    return found


def rank_vector(columns: np.ndarray) -> np.ndarray:
    """The product of two of these is the mean of their columns' rank correlations."""
    return (standardised(ranks(columns)).ravel() / np.sqrt(len(columns))).astype(np.float32)


def distance(values: np.ndarray, quantiles: Sequence[float]) -> float:
    """Kolmogorov and Smirnov's, from a distribution that is known by evenly spaced quantiles."""
    ordered, known, levels = np.sort(values), np.array(quantiles), np.linspace(0, 1, len(quantiles))
    # Averaging over folds moves tied values a little, which would otherwise count as a great difference.
    slack = 0.01 * (known[-3] - known[2]) + 1e-12 * np.abs(known) + 1e-9 * (known[-1] - known[0])
    below = np.searchsorted(ordered, known - slack, "left") / len(ordered)
    up_to = np.searchsorted(ordered, known + slack, "right") / len(ordered)
    return float(max((below - levels).max(), (levels - up_to).max()))


def within_groups(columns: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Less each group's mean."""
    if groups is None:
        return columns
    known = ~np.isnan(columns)
    means = [
        np.bincount(groups, column) / np.bincount(groups, counted).clip(1)
        for column, counted in zip(np.nan_to_num(columns), known, strict=True)
    ]
    return columns - np.array(means)[:, groups]


def better_pairing(first: np.ndarray, second: np.ndarray, margin: float) -> list[tuple[int, int]]:
    """Columns of `first` that go with another column of `second` than their own, by `margin` of correlation."""
    agreement = standardised(first) @ standardised(second).T
    if not agreement.size or (agreement.argmax(axis=1) == np.arange(len(agreement))).all():
        return []
    from scipy.optimize import linear_sum_assignment

    partner, pairs = linear_sum_assignment(agreement, maximize=True)[1], []
    # Columns with no skill trade places at random, and must not dilute a true swap.
    for cycle in _cycles(partner):
        now, instead = agreement[cycle, cycle].mean(), agreement[cycle, partner[cycle]].mean()
        if instead > max(2 * now, max(now, 0) + margin):
            pairs += [(column, int(partner[column])) for column in cycle]
    return sorted(pairs)


def _cycles(permutation: np.ndarray) -> Iterator[list[int]]:
    waiting = set(np.flatnonzero(permutation != np.arange(len(permutation))).tolist())
    while waiting:
        cycle = [waiting.pop()]
        while (following := int(permutation[cycle[-1]])) in waiting:
            waiting.remove(following)
            cycle.append(following)
        yield cycle


def median_of_others(values: np.ndarray) -> np.ndarray:
    """For each place along the first axis, the median of all the other places."""
    ordered = np.sort(values, axis=0)
    middle = (len(values) - 2) // 2, (len(values) - 1) // 2
    # Taking out a value at or below a place moves the next one down into it.
    low, high = (np.where(values <= ordered[place], ordered[place + 1], ordered[place]) for place in middle)
    return (low + high) / 2


def beyond_peers(values: np.ndarray) -> np.ndarray:
    """How far each model's row of `values` is from its peers'. Of two the nearer counts, since one may be at fault."""
    if len(values) > 3:
        return values - median_of_others(values)
    if len(values) == 2:
        # The values are changes, so a gap is put down to the model that changed more.
        return np.where(np.abs(values) > np.abs(values[::-1]), values - values[::-1], 0)
    gaps = np.array([row - np.delete(values, model, axis=0) for model, row in enumerate(values)])
    return np.take_along_axis(gaps, np.abs(gaps).argmin(axis=1)[:, None], axis=1)[:, 0]
