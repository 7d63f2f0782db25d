"""Numbers as people write them: `$7,745.00`, `7745 km`, `12%`, `0,5`, `yes`, and -999 for a gap."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend.features.cells import FALSE_WORDS, TRUE_WORDS, Tally, matches, rewritten
from kaggle_blend.lazy import pc

_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|Rs\.?|USD|EUR|GBP|INR|CHF|JPY|CNY)"
# A unit is a word or two, with no digit or punctuation in it.
_WRITTEN = (
    rf"^(?P<sign>[-+(]? ?{_CURRENCY}? ?[-(]?)(?P<digits>\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?|[.,]\d+)"
    r" ?(?P<unit>[^ -#&-@\[-`{-~]+(?:[/. ][^ -@]+)?\.?)?\)?$"
)
_WITH_POINT = r"^(\d*|[1-9]\d{0,2}(,\d\d)*([,' ]\d{3})+)(\.\d+)?([eE][-+]?\d+)?$"
_WITH_COMMA = r"^(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?([eE][-+]?\d+)?$"
_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9}
_SCALES: tuple[dict[str, float], ...] = (
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6},
    {"mg": 1, "g": 1e3, "kg": 1e6},
    {"ml": 1, "cl": 10, "l": 1e3},
    {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
    {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3_600, "hr": 3_600, "hour": 3_600},
    {"day": 1, "week": 7, "month": 365.25 / 12, "year": 365.25},
)
_NINES = re.compile(r"-?9{2,}(\.9+)?")


@dataclass(frozen=True)
class NumberFormat:
    """`decimal_comma` settles only what could be read both ways, as `1,234` can.

    A number in another `unit` is converted to it, or else is a gap. With `has_multiples`, `5k` is 5,000.
    """

    decimal_comma: bool = False
    unit: str = ""
    has_multiples: bool = False

    @classmethod
    def of(cls, tally: Tally) -> NumberFormat:
        pieces = _Pieces.of(tally.text)
        with_point, with_comma = matches(pieces.digits, _WITH_POINT), matches(pieces.digits, _WITH_COMMA)
        decimal_comma = tally.share(with_comma & ~with_point) > tally.share(with_point & ~with_comma)
        units = pieces.unit.fill_null("").dictionary_encode()
        rows = dict(zip(units.dictionary.to_pylist(), np.bincount(units.indices.to_numpy(), tally.counts), strict=True))
        rows.pop("", None)
        if rows.keys() <= _MULTIPLES.keys() and ("k" in rows or tally.share(matches(tally.text, r"\p{Sc}")) > 0.5):
            return cls(decimal_comma, has_multiples=bool(rows))
        return cls(decimal_comma, max(rows, key=lambda unit: rows[unit], default=""))

    def parse(self, text: pa.Array) -> np.ndarray:
        """NaN for what is no number."""
        is_plain = matches(text, _PLAIN)
        if self.decimal_comma:
            is_plain = is_plain & ~matches(text, r"\.\d{3}$")
        numbers = np.empty(len(text))
        numbers[is_plain] = _floats(text.filter(is_plain))
        if not is_plain.all():
            numbers[~is_plain] = self._parse_written(text.filter(~is_plain))
        return numbers

    def _parse_written(self, text: pa.Array) -> np.ndarray:
        pieces = _Pieces.of(text)
        with_point, with_comma = matches(pieces.digits, _WITH_POINT), matches(pieces.digits, _WITH_COMMA)
        with_comma = with_comma & (self.decimal_comma | ~with_point)
        numbers = np.full(len(text), np.nan)
        numbers[with_point] = _floats(rewritten(pieces.digits.filter(with_point), ("[,' ]", "")))
        numbers[with_comma] = _floats(rewritten(pieces.digits.filter(with_comma), ("[.' ]", ""), (",", ".")))
        factors = {"": 1.0, self.unit: 1.0}
        for scale in _SCALES:
            if self.unit in scale:
                factors |= {unit: size / scale[self.unit] for unit, size in scale.items()}
        if self.has_multiples:
            factors |= _MULTIPLES
        places = pc.index_in(pieces.unit, pa.array(list(factors))).fill_null(-1).to_numpy()
        numbers *= np.array([*factors.values(), np.nan])[places]
        numbers[pieces.is_negative] *= -1
        numbers[matches(text, f"(?i)^({TRUE_WORDS})$")] = 1
        numbers[matches(text, f"(?i)^({FALSE_WORDS})$")] = 0
        return numbers


@dataclass(frozen=True)
class _Pieces:
    is_negative: np.ndarray
    digits: pa.Array
    unit: pa.Array

    @classmethod
    def of(cls, text: pa.Array) -> _Pieces:
        sign, digits, unit = pc.extract_regex(
            rewritten(text, (r"\p{Zs}+", " "), ("\N{MINUS SIGN}", "-")), _WRITTEN
        ).flatten()
        # `1 year` and `2 years` have one unit.
        return cls(matches(sign, "[-(]"), digits, rewritten(pc.utf8_lower(unit), (r"([a-z]{2})s?\.?$", r"\1")))


def _floats(text: pa.Array) -> np.ndarray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def find_stand_ins(parts: Sequence[np.ndarray]) -> list[float]:
    """Values such as -999 that stand for a gap: the lowest or the highest, and well apart from all the others."""
    found: list[float] = []
    low, high = _ends(parts, -np.inf, np.inf)
    while low < high:
        if _is_nines(low) or low == -1:
            next_low, next_high = _ends(parts, low, high if _is_nines(high) else np.inf)
            is_only_negative = low < -1 and next_low >= 0
            if low < 0 and next_low < next_high and (is_only_negative or next_low - low > next_high - next_low):
                found.append(low)
                low = next_low
                continue
        if high > 0 and _is_nines(high):
            next_high = _ends(parts, -np.inf, high)[1]
            if low < next_high and high - next_high > 5 * max(next_high - low, high / 50):
                found.append(high)
                high = next_high
                continue
        break
    return found


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(np.format_float_positional(value, precision=4, trim="-")))


def _ends(parts: Sequence[np.ndarray], above: float, below: float) -> tuple[float, float]:
    """The lowest and the highest value between two bounds."""
    low, high = np.inf, -np.inf
    for values in parts:
        inside = (values > above) & (values < below)
        if not inside.all():
            values = values[inside]
        low, high = min(low, values.min(initial=np.inf)), max(high, values.max(initial=-np.inf))
    return float(low), float(high)
