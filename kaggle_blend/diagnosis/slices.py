"""The values and ranges of columns in which a model's error is higher than chance allows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, fields, replace

import numpy as np
from scipy.special import ndtri

from kaggle_blend.diagnosis.bins import Bins, every_binning
from kaggle_blend.diagnosis.row_errors import RowErrors
from kaggle_blend.lazy import pd

BINS, MIN_ROWS, MOST_PER_COLUMN = 10, 20, 3
# How often a model with even errors may get any slice at all.
FALSE_ALARMS = 0.01
SMALLEST_RATIO = 1.1
# A slice that shares so many of its rows with a worse one is not shown. It is compared with only the worst few.
SAME_ROWS, MOST_COMPARED = 0.9, 20


@dataclass(frozen=True)
class Slice:
    """`ratio` is its `error` over that of all rows, and `at_least` is what chance leaves of that."""

    column: str
    value: str
    rows: int
    error: float
    ratio: float
    at_least: float


@dataclass(frozen=True)
class _Runs:
    """The slices that are tried in one binning, each from bin `first` to bin `last`."""

    column: str
    bins: Bins
    first: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, column: str, bins: Bins) -> _Runs:
        first = last = np.arange(bins.gap + 1)
        if bins.highs is not None:
            first, last = (np.append(ends, bins.gap) for ends in np.triu_indices(bins.gap))
        rows = cls(column, bins, first, last).totals(None)
        is_tried = (rows >= MIN_ROWS) & (rows <= len(bins.codes) - MIN_ROWS)
        return cls(column, bins, first[is_tried], last[is_tried])

    def totals(self, amounts: np.ndarray | None) -> np.ndarray:
        running = np.append(0, self.bins.totals(amounts).cumsum())
        return running[self.last + 1] - running[self.first]


def worst_slices(
    typed: pd.DataFrame, sources: Mapping[str, str], errors: RowErrors, clusters: np.ndarray, sampled: float
) -> pd.DataFrame:
    """`sampled` is the share of the rows that `typed` holds."""
    tried = [[_Runs.of(name, bins) for bins in every_binning(column, BINS)] for name, column in typed.items()]
    z = -ndtri(FALSE_ALARMS / max(sum(len(runs.first) for column in tried for runs in column), 1))
    found: list[_Found] = []
    if np.ptp(errors.loss) > 0:
        for column in tried:
            found += _distinct([one for runs in column for one in _slices_in(runs, errors, clusters, z)])
    slices = [replace(one.slice, rows=round(len(one.rows) / sampled)) for one in _without_repeats(found)]
    frame = pd.DataFrame(map(astuple, slices), columns=[field.name for field in fields(Slice)])
    return frame.groupby(frame["column"].map(sources)).head(MOST_PER_COLUMN).reset_index(drop=True)


@dataclass(frozen=True)
class _Found:
    slice: Slice
    rows: np.ndarray

    def has_rows_of(self, other: _Found) -> bool:
        fewer, more = sorted((len(self.rows), len(other.rows)))
        return fewer >= SAME_ROWS * more and int(np.isin(self.rows, other.rows).sum()) >= SAME_ROWS * more


def _distinct(found: list[_Found]) -> Iterator[_Found]:
    """Of one column's slices, those that do not lie within a worse one."""
    shown = np.empty(0, np.intp)
    for one in sorted(found, key=lambda one: -one.slice.at_least):
        if np.isin(one.rows, shown).mean() < SAME_ROWS:
            shown = np.append(shown, one.rows)
            yield one


def _without_repeats(found: list[_Found]) -> list[_Found]:
    """The worst first. Columns that move together would each show the same rows."""
    kept: list[_Found] = []
    for one in sorted(found, key=lambda one: -one.slice.at_least):
        if not any(one.has_rows_of(worse) for worse in kept[:MOST_COMPARED]):
            kept.append(one)
    return kept


def _slices_in(runs: _Runs, errors: RowErrors, clusters: np.ndarray, z: float) -> Iterator[_Found]:
    weight, overall = errors.weight, np.average(errors.loss, weights=errors.weight)
    ratios = errors.loss / overall
    totals, counts = np.maximum(runs.totals(weight), 1e-12), runs.totals(None)
    means = runs.totals(weight * ratios) / totals
    # Errors are skewed, so a few large ones must widen the bar, and a lack of them must not narrow it.
    variances = np.maximum(runs.totals(weight * ratios**2) / totals - means**2, np.mean(weight * (ratios - 1) ** 2))
    margins = z * np.sqrt(variances * runs.totals(weight**2) * (1 - counts / len(weight))) / totals
    is_taken = np.zeros(runs.bins.gap + 1, bool)
    for place in np.argsort(margins - means, kind="stable")[: 20 * MOST_PER_COLUMN]:
        first, last, mean = runs.first[place], runs.last[place], means[place]
        if mean - margins[place] <= 1:
            return
        if mean < SMALLEST_RATIO or is_taken[first : last + 1].any():
            continue
        rows = np.flatnonzero((runs.bins.codes >= first) & (runs.bins.codes <= last))
        deviations = weight[rows] * (ratios[rows] - 1)
        at_least = mean - margins[place] * np.sqrt(_design_effect(deviations, clusters[rows]))
        if at_least > 1:
            is_taken[first : last + 1] = True
            if runs.bins.highs is not None and first < runs.bins.gap:
                # The ranges beside the worst one would only repeat it.
                is_taken[:-1] = True
            name = runs.bins.name(first, last)
            yield _Found(Slice(runs.column, name, len(rows), mean * overall, mean, at_least), rows)


def _design_effect(deviations: np.ndarray, clusters: np.ndarray) -> float:
    """How many rows count as one, given that those of a cluster err together."""
    if np.all(clusters == clusters[0]):
        # The slice is the group itself, and nothing is claimed of other groups.
        return 1.0
    centred = deviations - deviations.mean()
    return max(1.0, np.sum(np.bincount(clusters, centred) ** 2) / max(np.sum(centred**2), 1e-300))
