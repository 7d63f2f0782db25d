"""Bringing the original's columns to train's names, codes, units and rounding."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.features.cells import Cells, Tally, is_gap_word
from kaggle_blend.features.column_kinds import CategoryColumn, ColumnType, DateColumn, NumberColumn
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.number_parsing import NumberFormat
from kaggle_blend.features.original.codes import MAX_CODES, paired_codes
from kaggle_blend.io.table import find_column
from kaggle_blend.lazy import pd

MAX_DECIMALS = 6
MIN_LIKENESS = 0.8
MAX_ANCHORS = 30
# A column is used if this share of its filled cells can be read as train's are.
MIN_READ_SHARE = 0.5


@dataclass(frozen=True)
class MatchedColumns:
    """`frame` has train's names. `changes` says in words what was done to a column, and `surplus` what was not used."""

    frame: pd.DataFrame
    changes: list[str]
    lacking: list[str]
    surplus: list[str]


@dataclass(frozen=True)
class _Read:
    values: pd.Series
    change: str = ""


@dataclass(frozen=True)
class _Anchors:
    """Numbers that both tables have, by which codes are told apart."""

    original: np.ndarray
    train: np.ndarray


def plain_spelling(name: str) -> str:
    """Without case and punctuation. Signs and decimal points stay, since they tell `A+` from `A-`."""
    return re.sub(r"[\s_/()\[\]'\"`?:,]|(?<=[^\W\d])[-.](?=\w)|\.$", "", name.casefold())


def same_name(name: str, labels: Collection[str]) -> str | None:
    alike = [label for label in labels if plain_spelling(label) == plain_spelling(name)]
    if len(alike) == 1:
        return alike[0]
    return find_column(name, labels)


def decimals_of(values: np.ndarray) -> int | None:
    """The fewest that nearly all values have, to single precision."""
    values = values[:: 1 + len(values) // 20_000]
    values = values[np.isfinite(values)]
    for decimals in range(MAX_DECIMALS + 1):
        if len(values) and np.isclose(values.round(decimals), values, rtol=1e-7, atol=0).mean() > 0.99:
            return decimals
    return None


def match_columns(
    given: pd.DataFrame, targets: np.ndarray, types: ColumnTypes, contest: pd.DataFrame, train_targets: np.ndarray
) -> MatchedColumns:
    """`contest` is typed, with train's rows first. The targets are columns of numbers."""
    columns = [column for column in types.columns if column.kind != "unused"]
    sources = _sources([column.name for column in columns], [name for name in given if name not in _unused(types)])
    numbers = [name for name, source in sources.items() if given[source].dtype.kind == contest[name].dtype.kind == "f"][
        :MAX_ANCHORS
    ]
    anchors = _Anchors(
        np.column_stack([targets, *(given[sources[name]].to_numpy(float, na_value=np.nan) for name in numbers)]),
        np.column_stack([train_targets, *(contest[name][: len(train_targets)] for name in numbers)]),
    )
    matched, changes, lacking = {}, [], []
    for column in columns:
        name, source, read = column.name, sources.get(column.name), None
        if source is not None:
            read = _read(column, given[source], contest[name], anchors)
        if source is None or read is None:
            lacking.append(name)
            if source is not None:
                changes.append(f"{source!r} left out, as its values are unlike train's")
            continue
        matched[name] = read.values
        if plain_spelling(source) != plain_spelling(name):
            changes.append(f"{source!r} taken for {name!r}")
        if read.change:
            changes.append(f"{name!r} {read.change}")
    surplus = [name for name in given if name not in sources.values()]
    return MatchedColumns(pd.DataFrame(matched, index=given.index), changes, lacking, surplus)


def _unused(types: ColumnTypes) -> set[str]:
    return {column.name for column in types.columns if column.kind == "unused"}


def _sources(names: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """For each of train's names, the original's. A near spelling counts if it is the only one, both ways."""
    sources = {name: name for name in names if name in labels}
    spare = [label for label in labels if label not in sources]
    for name in names:
        if name not in sources and (label := same_name(name, spare)):
            sources[name] = label
            spare.remove(label)
    near = [(name, label) for name in names if name not in sources for label in spare if _are_near(name, label)]
    for name, label in near:
        if sum(name == other_name or label == other_label for other_name, other_label in near) == 1:
            sources[name] = label
    return sources


def _are_near(name: str, label: str) -> bool:
    """A slip of the pen, or a unit in brackets. Another word, as in `min_price` and `max_price`, is neither."""
    first, second = (plain_spelling(re.sub(r"[(\[].*[)\]]", "", one)) for one in (name, label))
    if first == second:
        return bool(first)
    if re.findall(r"\d+", first) != re.findall(r"\d+", second):
        return False
    matcher = SequenceMatcher(None, first, second)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    return matcher.ratio() >= MIN_LIKENESS and min(len(first), len(second)) - shared <= 1


def _read(column: ColumnType, given: pd.Series, contest: pd.Series, anchors: _Anchors) -> _Read | None:
    if given.isna().all():
        return None
    if isinstance(column, NumberColumn):
        return _numbers(column, given, contest.to_numpy(float), anchors)
    if isinstance(column, CategoryColumn):
        return _categories(column, given, contest, anchors)
    try:
        if isinstance(column, DateColumn):
            return _Read(column.read(given, "the original"))
        text = as_written(given)
        ColumnTypes([column]).conform(text.to_frame(column.name))
    except BlendError:
        return None
    return _Read(text)


def as_written(column: pd.Series) -> pd.Series:
    cells = Cells.of(column)
    return pd.Series(cells.spread(cells.text.to_numpy(zero_copy_only=False), None), dtype=object)


def spelled_places(text: pa.Array, levels: Sequence[str]) -> np.ndarray:
    """Each text's place among the `levels`, however it is spelled, or -1."""
    places = CategoryColumn("", "", list(levels)).places(text)
    spellings = pd.Index([plain_spelling(level) for level in levels])
    if spellings.is_unique:
        unseen = places < 0
        places[unseen] = spellings.get_indexer([plain_spelling(cell) for cell in text.filter(unseen).to_pylist()])
    return places


def _categories(column: CategoryColumn, given: pd.Series, contest: pd.Series, anchors: _Anchors) -> _Read | None:
    cells, change = Cells.of(given), ""
    places = spelled_places(cells.text, column.levels)
    is_word = ~is_gap_word(cells.text)
    unseen = np.flatnonzero((places < 0) & is_word)
    free = np.setdiff1d(np.arange(len(column.levels)), places)
    if len(unseen) == len(free) and len(unseen) > 1:
        train_codes = contest.cat.codes.to_numpy()[: len(anchors.train)]
        paired = paired_codes(cells.codes, unseen, anchors.original, train_codes, free, anchors.train)
        if paired is not None:
            places[unseen] = paired
            change = _recoded(cells.text.take(unseen).to_pylist(), [column.levels[place] for place in paired])
    share = cells.counts[places >= 0].sum() / max(cells.counts[is_word | (places >= 0)].sum(), 1)
    # Of many levels, such as ids, a few in common are still of use.
    if not share or (share < MIN_READ_SHARE and len(column.levels) <= MAX_CODES):
        return None
    if share < 0.95:
        change = f"has levels that train lacks in {1 - share:.0%} of its rows"
    names = np.array([*column.levels, None], object)
    return _Read(pd.Series(cells.spread(names[places], None), dtype=object), change)


def _recoded(cells: Sequence[object], codes: Sequence[object]) -> str:
    pairs = [f"{cell} as {code}" for cell, code in zip(cells, codes, strict=True)]
    return f"recoded ({', '.join(pairs[:3])}{', ...' * (len(pairs) > 3)})"


def _numbers(column: NumberColumn, given: pd.Series, contest: np.ndarray, anchors: _Anchors) -> _Read | None:
    levels = np.unique(contest[~np.isnan(contest)])
    if not len(levels) or given.dtype.kind == "M":
        return None
    values = _parsed(column, given)
    filled = values[~np.isnan(values)]
    has_other_codes = not (filled % 1).any() and np.isin(filled, levels).sum() < 0.9 * given.count()
    if len(levels) <= MAX_CODES and has_other_codes and (read := _codes(given, levels, contest, anchors)):
        return read
    if len(filled) < MIN_READ_SHARE * min(given.count(), len(given) * (~np.isnan(contest)).mean()) or not len(filled):
        return None
    factor = _unit_factor(filled, contest)
    if factor is None:
        return None
    values, change = values * factor, ""
    if factor != 1:
        change = f"multiplied by {factor:g}"
    if (decimals := decimals_of(contest)) is not None and len(levels) > 1:
        rounded = np.where(np.isin(values, levels), values, values.round(decimals))
        if not change and np.mean(np.abs(rounded - values) > 1e-6 * np.abs(values)) > 0.05:
            change = f"rounded to {decimals} decimals"
        values = rounded
    return _Read(pd.Series(_snapped(values, levels)), change)


def _parsed(column: NumberColumn, given: pd.Series) -> np.ndarray:
    if given.dtype.kind not in "biufm":
        cells = Cells.of(given)
        numbers = NumberFormat.of(Tally.of([given])).parse(cells.text)
        flags = spelled_places(cells.text, ["0", "1"])
        given = pd.Series(cells.spread(np.where(np.isnan(numbers) & (flags >= 0), flags, numbers), np.nan))
    return column.read(given, "the original").to_numpy(float)


def _codes(given: pd.Series, levels: np.ndarray, contest: np.ndarray, anchors: _Anchors) -> _Read | None:
    """Words, or other numbers, for train's few numbers."""
    cells = Cells.of(given)
    words = np.flatnonzero(~is_gap_word(cells.text))
    if len(words) != len(levels):
        return None
    train_codes = pd.Index(levels).get_indexer(contest[: len(anchors.train)])
    paired = paired_codes(cells.codes, words, anchors.original, train_codes, np.arange(len(levels)), anchors.train)
    if paired is None:
        return None
    numbers = np.full(len(cells.text), np.nan)
    numbers[words] = levels[paired]
    change = _recoded(cells.text.take(words).to_pylist(), [f"{level:g}" for level in levels[paired]])
    return _Read(pd.Series(cells.spread(numbers, np.nan)), change)


def _unit_factor(values: np.ndarray, contest: np.ndarray) -> float | None:
    """1, or the power of ten that brings the values to train's, as from percent to shares. None if nothing does."""
    shares = [0.05, 0.25, 0.5, 0.75, 0.95]
    theirs, ours = np.quantile(values, shares), np.nanquantile(contest, shares)
    if np.ptp(theirs) and np.ptp(ours):
        factor = 10.0 ** np.round(np.log10(np.ptp(ours) / np.ptp(theirs)))
        misfit, scaled_misfit = (np.abs(theirs * one - ours).max() / np.ptp(ours) for one in (1, factor))
        if scaled_misfit < 0.3 < misfit / 2:
            return float(factor)
    if theirs[0] > ours[-1] or theirs[-1] < ours[0]:
        return None
    return 1.0


def _snapped(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Train's own number where the two differ only as single and double precision do."""
    nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
    return np.where(np.isclose(values, nearest, rtol=1e-7, atol=0), nearest, values)
