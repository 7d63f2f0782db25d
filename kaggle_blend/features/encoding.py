"""From a typed frame to the float32 matrix that a model takes, fitted on a fold's training rows alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from kaggle_blend.features.column_encoders import Codes, LevelStatistics, Numbers, OneHot, SeenLevels
from kaggle_blend.features.column_kinds import as_floats
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.text_encoding import Terms, count_element, elements_in
from kaggle_blend.lazy import pd

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Matrix: TypeAlias = "np.ndarray | csr_matrix"
# Numbers keep their `gaps`, have them `filled`, or are also `scaled`. `categories` is `gaps` with categories as codes.
# `sparse` is `scaled` with a column for each term of a text and each level of a large category.
Takes = Literal["categories", "gaps", "filled", "scaled", "sparse"]
# Categories with more levels than this are target-encoded.
ONE_HOT_LEVELS = {"gaps": 8, "filled": 8, "scaled": 30, "sparse": 30}
# Text is a category too if this share of its rows repeat another.
REPEATED_SHARE = 0.2
# A larger trend is penalised less, so that a linear model does not spread it over the months.
TREND_WEIGHT = 5
# The days after which each part of a date comes round again.
_PERIODS = {"year": 0, "month": 365, "day": 28, "day_of_week": 7, "day_of_year": 365, "hour": 1, "minute": 1 / 24}
# Parts that a linear model can only follow as categories, with a bound on their values.
_CYCLES = {"month": 13, "day_of_week": 7, "hour": 24}


@dataclass(frozen=True)
class View:
    """What is read from a typed column: its `value`, a part of a date, or a text's `length`, `level` or `element`."""

    source: str
    aspect: str = "value"
    keys: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        if self.aspect == "element":
            return f"{self.source} {self.keys[0]}"
        if self.aspect in ("value", "code", "rank", "days", "level", "text"):
            return self.source
        return f"{self.source} {self.aspect}"

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Numbers with NaN for a gap, or codes with -1."""
        column = frame[self.source]
        match self.aspect:
            case "value":
                return as_floats(column, "float32" if column.dtype == np.float32 else "float64")
            case "code":
                return column.array.codes
            case "rank":
                return np.where(column.array.codes < 0, np.nan, column.array.codes)
            case "days":
                return (column.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
            case "length":
                return column.str.len().to_numpy(float, na_value=0)
            case "level":
                return self._levels.get_indexer(column.to_numpy(object, na_value=None))
            case "element":
                return count_element(column, self.keys[0])
        return getattr(column.dt, self.aspect).to_numpy(float, na_value=np.nan)

    @cached_property
    def _levels(self) -> pd.Index:
        return pd.Index(self.keys, object)


@dataclass(frozen=True)
class Block:
    """Some columns of the matrix, all from one view."""

    view: View
    encoder: Numbers | Codes | OneHot | LevelStatistics | Terms

    def encode(self, frame: pd.DataFrame) -> Matrix:
        if isinstance(self.encoder, Terms):
            return self.encoder.encode(frame[self.view.source])
        values = self.view.read(frame)
        if self.view.aspect in _CYCLES and isinstance(self.encoder, OneHot):
            values = _as_codes(values)
        return self.encoder.encode(values)


@dataclass(frozen=True)
class Encoder:
    """The matrix starts with a column for each typed column, in its place. All further ones come after those.

    It is CSR if any block is sparse, which only `sparse` allows. A frame must have the levels of the fitted one.
    """

    takes: Takes
    blocks: list[Block]

    @cached_property
    def _places(self) -> list[np.ndarray]:
        """Where each block's columns go. Sparse blocks are last, in `blocks` too."""
        sources = {source: place for place, source in enumerate(dict.fromkeys(b.view.source for b in self.blocks))}
        places, end = [], len(sources)
        for block in self.blocks:
            first = []
            if block.view.source in sources:
                first = [sources.pop(block.view.source)]
            further = len(block.encoder.suffixes) - len(first)
            places.append(np.array([*first, *range(end, end + further)], int))
            end += further
        return places

    def _in_order(self, values: list[str]) -> list[str]:
        return [values[place] for place in np.argsort(np.concatenate(self._places))]

    @cached_property
    def names(self) -> list[str]:
        return self._in_order([block.view.name + suffix for block in self.blocks for suffix in block.encoder.suffixes])

    @cached_property
    def sources(self) -> list[str]:
        """The typed column that each of the matrix's came from."""
        return self._in_order([block.view.source for block in self.blocks for _ in block.encoder.suffixes])

    @cached_property
    def code_counts(self) -> dict[int, int]:
        """For each place that holds category codes, how many codes there are."""
        pairs = zip(self.blocks, self._places, strict=True)
        return {int(places[0]): block.encoder.count for block, places in pairs if isinstance(block.encoder, Codes)}

    @property
    def categorical(self) -> list[int]:
        return sorted(self.code_counts)

    def transform(self, frame: pd.DataFrame) -> Matrix:
        return self._matrix(frame, {})

    def _matrix(self, frame: pd.DataFrame, cross_fitted: dict[int, np.ndarray]) -> Matrix:
        pairs = list(zip(self.blocks, self._places, strict=True))
        width = sum(len(places) for block, places in pairs if not block.encoder.is_sparse)
        # Filled a column at a time, which is several times quicker in this order.
        dense, sparse_blocks = np.empty((len(frame), width), np.float32, order="F"), []
        for block, places in pairs:
            values = cross_fitted.pop(id(block), None)
            if values is None:
                values = block.encode(frame)
            if block.encoder.is_sparse:
                sparse_blocks.append(values)
            else:
                dense[:, places] = values
        if not sparse_blocks:
            return dense
        from scipy import sparse

        return sparse.hstack([sparse.csr_matrix(dense), *sparse_blocks], format="csr", dtype=np.float32)


def fit_encoder(frame: pd.DataFrame, takes: Takes, labels: Labels | None) -> tuple[Encoder, Matrix]:
    """Also return `frame` encoded, each row without the help of its own target.

    Without `labels`, a category of many levels gives only its counts.
    """
    fitter = _Fitter(frame, takes, labels)
    blocks = [block for name in frame for block in fitter.blocks(name)]
    encoder = Encoder(takes, sorted(blocks, key=lambda block: block.encoder.is_sparse))
    return encoder, encoder._matrix(frame, fitter.cross_fitted)


def needs_labels(frame: pd.DataFrame, takes: Takes) -> bool:
    """Whether any column would be target-encoded."""
    if takes in ("categories", "sparse"):
        return False
    return any(_count_levels(name, column) > ONE_HOT_LEVELS[takes] for name, column in frame.items())


def _count_levels(name: str, column: pd.Series) -> int:
    is_category = isinstance(column.dtype, pd.CategoricalDtype) and not column.dtype.ordered
    if is_category or (_is_text(column) and _repeated_text(name, column)):
        return column.nunique(dropna=False)
    return 0


@dataclass
class _Fitter:
    """Chooses and fits each typed column's blocks. The first is the one that stands for the column."""

    frame: pd.DataFrame
    takes: Takes
    labels: Labels | None
    cross_fitted: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def fills(self) -> bool:
        return self.takes not in ("categories", "gaps")

    @property
    def scales(self) -> bool:
        return self.takes in ("scaled", "sparse")

    def blocks(self, name: str) -> Iterator[Block]:
        column = self.frame[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = column.dtype.categories
            if column.dtype.ordered:
                yield self._numbers(View(name, "rank"))
            if not column.dtype.ordered or (self.scales and len(levels) <= ONE_HOT_LEVELS[self.takes]):
                yield from self._category(View(name, "code"), levels)
        elif column.dtype.kind == "M":
            yield from self._date(name)
        elif _is_text(column):
            yield from self._text(name, column)
        else:
            yield self._numbers(View(name))

    def _numbers(self, view: View, values: np.ndarray | None = None) -> Block:
        if values is None:
            values = view.read(self.frame)
        return Block(view, Numbers.fit(values, self.fills, self.scales))

    def _category(self, view: View, levels: pd.Index) -> Iterator[Block]:
        codes = view.read(self.frame)
        seen = SeenLevels.fit(codes, len(levels))
        if self.takes == "categories":
            yield Block(view, Codes(seen))
        elif len(seen) <= ONE_HOT_LEVELS[self.takes]:
            yield Block(view, OneHot(seen, seen.names(levels), unseen_is_average=self.scales))
        else:
            # Beside a level's own column, its cross-fitted mean would give away the targets of the row's own fold.
            labels = None if self.takes == "sparse" else self.labels
            statistics, values = LevelStatistics.fit(codes, seen, labels, self.scales)
            block = Block(view, statistics)
            self.cross_fitted[id(block)] = values
            yield block
            if self.takes == "sparse":
                yield Block(view, OneHot(seen, seen.names(levels), is_sparse=True))

    def _date(self, name: str) -> Iterator[Block]:
        days = View(name, "days").read(self.frame)
        trend = Numbers.fit(days, self.fills, self.scales, is_trend=True)
        if self.takes == "sparse":
            trend = replace(trend, spread=trend.spread / TREND_WEIGHT)
        yield Block(View(name, "days"), trend)
        if np.isnan(days).all():
            return
        for part in self._date_parts(float(np.nanmax(days) - np.nanmin(days))):
            view = View(name, part)
            values = view.read(self.frame)
            if np.nanmin(values) == np.nanmax(values):
                continue
            if self.scales and part in _CYCLES:
                seen = SeenLevels.fit(_as_codes(values), _CYCLES[part])
                yield Block(view, OneHot(seen, seen.names(range(_CYCLES[part])), unseen_is_average=True))
            else:
                yield self._numbers(view, values)

    def _date_parts(self, days: float) -> list[str]:
        """A part that has not come round in so many days would stand in for the trend, and then restart."""
        if not self.scales:
            return [part for part, period in _PERIODS.items() if days >= period]
        # A linear model needs the cycles to bend at all, and its trend is weighted to come first.
        cycles = [part for part in _CYCLES if self.takes == "sparse" or days >= _PERIODS[part]]
        # Until the months come round too, the month and the day together make a straight line.
        return cycles + [part for part in ("day", "minute") if days >= 24 * _PERIODS[part]]

    def _text(self, name: str, column: pd.Series) -> Iterator[Block]:
        if view := _repeated_text(name, column):
            yield from self._category(view, pd.Index(view.keys, object))
        yield self._numbers(View(name, "length"))
        for element in elements_in(column):
            yield self._numbers(View(name, "element", [element]))
        if terms := Terms.fit(column, whole=self.takes == "sparse"):
            yield Block(View(name, "text"), terms)


def _is_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype)


def _repeated_text(name: str, column: pd.Series) -> View | None:
    counts = column.value_counts()
    if counts.sum() - len(counts) < max(REPEATED_SHARE * len(column), 1):
        return None
    return View(name, "level", sorted(counts.index))


def _as_codes(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, nan=-1).astype(np.int8)
