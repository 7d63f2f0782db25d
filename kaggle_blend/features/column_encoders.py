"""One column as a few of a matrix's. Each encoder has `suffixes` for the names of those that `encode` returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import TargetMeans, fit_target_means, target_columns

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

CLIP_SIGMAS = 6
LARGEST = 1e37
MOST_SMOOTHING = 20.0
# A median or a skew is known well enough from this many rows.
SUMMARY_ROWS = 200_000


@dataclass(frozen=True)
class Numbers:
    """Gaps become `fill`. After any log, `centre` is taken off, the rest is divided by `spread` and cut at `limit`."""

    is_sparse: ClassVar[bool] = False
    fill: float | None = None
    marks_gaps: bool = False
    takes_log: bool = False
    centre: float = 0.0
    spread: float = 1.0
    limit: float = LARGEST

    @classmethod
    def fit(cls, values: np.ndarray, fills: bool, scales: bool, is_trend: bool = False) -> Numbers:
        """Even without `fills`, gaps are filled if these rows have none: a booster would take them for the lowest."""
        is_known = np.isfinite(values)
        has_gaps = not is_known.all()
        known = values[is_known] if has_gaps else values
        if not len(known):
            return cls(fill=0.0, limit=0.0)
        low, high = float(known.min()), float(known.max())
        sample = known[:: 1 + len(known) // SUMMARY_ROWS].astype(float).clip(-LARGEST, LARGEST)
        numbers = cls()
        if fills or not has_gaps:
            numbers = cls(float(np.median(sample)), marks_gaps=has_gaps)
        if not scales:
            # So that float32 tells timestamps apart.
            is_far_out = abs(low) > max(1e6, high - low) or abs(low) > 1e4 * (high - low) > 0
            return replace(numbers, centre=low if is_far_out else 0.0)
        is_flag = low == 0 and high == 1 and np.isin(sample, (0, 1)).all()
        takes_log = not is_trend and low >= 0 and high > 1 and _skew(sample) > 1.5
        shaped = known.astype(float).clip(-LARGEST, LARGEST)
        if takes_log:
            shaped = np.log1p(shaped)
        spread = float(shaped.std())
        # A flag keeps its size, or a rare one would outweigh everything else.
        if is_flag or low == high or spread == 0:
            spread = 1.0
        limit = LARGEST if is_trend else CLIP_SIGMAS
        return replace(numbers, takes_log=takes_log, centre=float(shaped.mean()), spread=spread, limit=limit)

    @property
    def suffixes(self) -> list[str]:
        if self.marks_gaps:
            return ["", " is missing"]
        return [""]

    def encode(self, values: np.ndarray) -> np.ndarray:
        is_gap = ~np.isfinite(values)
        values = values.astype(float)
        values[is_gap] = np.nan if self.fill is None else self.fill
        if self.takes_log:
            values = np.log1p(values.clip(0))
        values -= self.centre
        values /= self.spread
        values.clip(-self.limit, self.limit, out=values)
        if self.marks_gaps:
            return np.column_stack([values, is_gap])
        return values[:, None]


def _skew(values: np.ndarray) -> float:
    if values.std() == 0:
        return 0.0
    standard = (values - values.mean()) / values.std()
    return float(np.mean(standard * standard * standard))


@dataclass(frozen=True)
class SeenLevels:
    """Numbers from 0 the levels that the fitted rows have. `places` has one for each code, and a last for a gap."""

    places: np.ndarray
    counts: np.ndarray

    @classmethod
    def fit(cls, codes: np.ndarray, levels: int) -> SeenLevels:
        counts = np.roll(np.bincount(codes.astype(np.int64) + 1, minlength=levels + 1), -1)
        is_seen = counts > 0
        return cls(np.where(is_seen, is_seen.cumsum() - 1, -1).astype(np.int32), counts[is_seen])

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, codes: np.ndarray) -> np.ndarray:
        """-1 for a level that they do not have."""
        return self.places[codes]

    def names(self, levels: Iterable[object]) -> list[str]:
        return [str(name) for name, place in zip([*levels, "(missing)"], self.places, strict=True) if place >= 0]


@dataclass(frozen=True)
class Codes:
    """Whole numbers from 0. The last is for gaps and unseen levels."""

    is_sparse: ClassVar[bool] = False
    suffixes: ClassVar[list[str]] = [""]
    seen: SeenLevels

    @property
    def count(self) -> int:
        return len(self.seen) + int(self.seen.places[-1] < 0)

    def encode(self, codes: np.ndarray) -> np.ndarray:
        return (self.seen.of(codes) % self.count)[:, None]


@dataclass(frozen=True)
class OneHot:
    """An unseen level is 0 in each column, or with `unseen_is_average` the share of the rows that have its level."""

    seen: SeenLevels
    names: list[str]
    is_sparse: bool = False
    unseen_is_average: bool = False

    @property
    def suffixes(self) -> list[str]:
        return [f"={name}" for name in self.names]

    def encode(self, codes: np.ndarray) -> np.ndarray | csr_matrix:
        places, width = self.seen.of(codes), len(self.seen)
        if self.is_sparse:
            from scipy.sparse import csr_matrix

            is_seen = places >= 0
            ones, starts = np.ones(is_seen.sum(), np.float32), np.append(0, is_seen.cumsum())
            return csr_matrix((ones, places[is_seen], starts), shape=(len(codes), width))
        table = np.eye(width + 1, width, dtype=np.float32)
        if self.unseen_is_average:
            table[-1] = self.seen.counts / self.seen.counts.sum()
        return table[places]


@dataclass(frozen=True)
class LevelStatistics:
    """A category of many levels, as the target's mean in each level, and as how common each is."""

    is_sparse: ClassVar[bool] = False
    seen: SeenLevels
    means: TargetMeans | None
    scalers: list[Numbers]

    @classmethod
    def fit(
        cls, codes: np.ndarray, seen: SeenLevels, labels: Labels | None, scales: bool
    ) -> tuple[LevelStatistics, np.ndarray]:
        """Also return the rows encoded. None counts itself or sees its own target, so each looks like a new row."""
        places = seen.of(codes)
        means, columns = None, [np.log(seen.counts)[places]]
        if labels is not None:
            means, cross_fitted = fit_target_means(places, len(seen), labels, _smoothing(places, labels))
            columns = [*cross_fitted.T, *columns]
        encoder = cls(seen, means, [Numbers.fit(values, fills=True, scales=scales) for values in columns])
        return encoder, encoder._scaled(columns)

    @property
    def suffixes(self) -> list[str]:
        if len(self.scalers) == 2:
            return [" target mean", " count"]
        return [*(f" share of class {code}" for code in range(len(self.scalers) - 1)), " count"]

    def encode(self, codes: np.ndarray) -> np.ndarray:
        places = self.seen.of(codes)
        columns = [np.log1p(np.append(self.seen.counts, 0))[places]]
        if self.means is not None:
            columns = [*self.means.encode(places).T, *columns]
        return self._scaled(columns)

    def _scaled(self, columns: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self.scalers, columns, strict=True)
        return np.hstack([scaler.encode(values) for scaler, values in pairs], dtype=np.float32)


def _smoothing(places: np.ndarray, labels: Labels) -> float:
    """The target's variance within levels over that between them, which is the best weight for the prior."""
    weight = np.ones(len(places))
    if labels.weight is not None:
        weight = labels.weight / labels.weight.mean()
    sizes = np.bincount(places, weight)
    levels, rows = int(np.count_nonzero(sizes)), int(np.count_nonzero(weight))
    total = explained = 0.0
    for values in target_columns(labels).T:
        centred = values - np.average(values, weights=weight)
        total += weight @ centred**2
        explained += np.sum(np.bincount(places, weight * centred)[sizes > 0] ** 2 / sizes[sizes > 0])
    within = (total - explained) / max(rows - levels, 1)
    between = (explained - within * (levels - 1)) / len(places)
    if between <= 0:
        return MOST_SMOOTHING
    return float(np.clip(within / between, 1, MOST_SMOOTHING))
