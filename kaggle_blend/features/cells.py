"""A column as its distinct cells, written as text, so that each is parsed once whatever type it came in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pc, pd

SAMPLE_SIZE = 2_000
# The share of cells that may be odd without changing a column's type.
ODD_SHARE = 0.05
# With fewer cells than this, all could be odd by chance.
FEWEST_TO_REFUSE = 5
TRUE_WORDS, FALSE_WORDS = "true|yes|t|y", "false|no|f|n"
_GAP_WORD = (
    r"(?i)^([-?.*_/ \p{Pd}]+|#?n[./]?a\.?|<na>|na[nt]|null|nil|none|\\n|unk(nown)?|missing|undefined|tb[ad]"
    r"|[-+]?inf(inity)?"
    r"|no data|not (available|applicable|known|specified|provided|reported)|#(value!|div/0!|ref!|num!))$"
)


@dataclass(frozen=True)
class Cells:
    """Row `i` holds `text[codes[i]]`. The code -1 is a gap."""

    codes: np.ndarray
    text: pa.Array

    @classmethod
    def of(cls, column: pd.Series) -> Cells:
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            # Lists and dictionaries cannot be hashed.
            codes, distinct = pd.factorize(pd.Series([_joined(cell) for cell in column], dtype=object))
        text = as_text(distinct)
        is_filled = pc.binary_length(text).to_numpy() > 0
        if not is_filled.all():
            codes = np.append(np.where(is_filled, is_filled.cumsum() - 1, -1), -1)[codes]
            text = text.filter(is_filled)
        return cls(codes, text)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.text) + 1)[1:]

    def spread(self, values: np.ndarray, gap: object) -> np.ndarray:
        """From a value for each distinct cell to one for each row."""
        return np.append(values, np.array([gap], values.dtype))[self.codes]


@dataclass(frozen=True)
class Tally:
    """The distinct cells of train and test together, and the rows of each that hold them."""

    text: pa.Array
    in_train: np.ndarray
    in_test: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[pd.Series]) -> Tally:
        cells = [Cells.of(part) for part in parts]
        joined = pa.concat_arrays([part.text for part in cells]).dictionary_encode()
        places, counts = joined.indices.to_numpy(), np.concatenate([part.counts for part in cells])
        split, size = len(cells[0].text), len(joined.dictionary)
        in_train = np.bincount(places[:split], counts[:split], size)
        return cls(joined.dictionary, in_train, np.bincount(places[split:], counts[split:], size))

    def __len__(self) -> int:
        return len(self.text)

    @property
    def counts(self) -> np.ndarray:
        return self.in_train + self.in_test

    def where(self, mask: np.ndarray) -> Tally:
        return Tally(self.text.filter(mask), self.in_train[mask], self.in_test[mask])

    def sample(self) -> Tally:
        step = 1 + len(self) // SAMPLE_SIZE
        return Tally(self.text[::step], self.in_train[::step], self.in_test[::step])

    def without_gap_words(self) -> Tally:
        return self.where(~is_gap_word(self.text))

    def share(self, mask: np.ndarray) -> float:
        return float(self.counts[mask].sum() / max(self.counts.sum(), 1))

    def nearly_all(self, mask: np.ndarray) -> bool:
        """One odd cell is always allowed, among three or more."""
        rows = self.counts.sum()
        return bool(mask.any() and self.counts[~mask].sum() <= max(ODD_SHARE * rows, rows >= 3))


def as_text(values: pd.Index) -> pa.Array:
    """Values with no gaps among them, as trimmed text. A whole number has no decimal point."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype)
    if values.dtype.kind == "f":
        numbers = values.to_numpy(float)
        if ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63)).all():
            values = pd.Index(numbers.astype(np.int64))
    if values.dtype.kind in "iu":
        return pa.array(values.to_numpy()).cast(pa.large_string())
    if pd.api.types.infer_dtype(values) != "string":
        values = pd.Index([_written(value) for value in values.to_numpy(_plain_dtype(values))], object)
    text = pa.array(values, pa.large_string())
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return pc.utf8_trim_whitespace(text.cast(pa.large_string()))


def _plain_dtype(values: pd.Index) -> type:
    """As a Python float, the float32 0.1 would be written 0.10000000149."""
    if values.dtype == np.float32:
        return np.float32
    return object


def _written(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)


def _joined(cell: object) -> object:
    if isinstance(cell, set):
        cell = sorted(map(str, cell))
    if isinstance(cell, list | tuple | np.ndarray):
        return " ".join(map(str, cell))
    if isinstance(cell, dict):
        return str(cell)
    return cell


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def rewritten(text: pa.Array, *rules: tuple[str, str]) -> pa.Array:
    """Each rule is a regular expression and its replacement."""
    for pattern, replacement in rules:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def is_gap_word(text: pa.Array) -> np.ndarray:
    return matches(text, _GAP_WORD)


def refuse_unread(cells: Cells, is_read: np.ndarray, who: str, name: str, wanted: str) -> None:
    """An odd cell is a gap, but a column of them was coded in another way."""
    if is_read.all():
        return
    is_odd, counts = ~is_read & ~is_gap_word(cells.text), cells.counts
    if counts[is_odd].sum() >= max(FEWEST_TO_REFUSE, counts[is_read].sum() + 1):
        example = cells.text[int(is_odd.argmax())].as_py()
        raise BlendError(f"In {who}, {name!r} has {example!r}, where train has {wanted}. Write it as train does.")
