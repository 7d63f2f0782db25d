"""Pieces of text and of loosely formed codes: a family name, the deck in C85, a ticket's prefix or number."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.auto.keys import Key
from kaggle_blend.features.auto.made import Columns, Made, finite_float32
from kaggle_blend.features.auto.screen import Screen
from kaggle_blend.features.auto.terms import Category, label_tokens
from kaggle_blend.lazy import pd

MAX_COLUMNS = 6
MAX_PIECES = 6
_PATTERNS = {
    "first word": r"([^\W\d_]+|\d+)",
    "second word": r"\w+\W+(\w+)",
    "last word": r"(?<!\w)(\w+)\W*$",
    "first character": r"(\w)",
    "last number": r"(?<!\d)(\d{1,15})\D*$",
}


@dataclass(frozen=True)
class Piece:
    column: str
    piece: str

    @property
    def name(self) -> str:
        return f"{self.piece} of {self.column}"

    def tokens(self, frame: pd.DataFrame) -> np.ndarray:
        rows, pieces = self._found(frame)
        return label_tokens(pieces)[rows]

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        rows, pieces = self._found(frame)
        return finite_float32(pieces.to_numpy(float, na_value=np.nan))[rows]

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {self.name: self.values(frame)}

    def describe(self) -> str:
        return f"the {self.name}"

    def _found(self, frame: pd.DataFrame) -> tuple[np.ndarray, pd.Series]:
        """Each row's place among the distinct strings, and their pieces, with a gap at -1."""
        rows, seen = pd.factorize(frame[self.column])
        search = re.compile(_PATTERNS[self.piece]).search
        matches = (search(str(text)) for text in seen.tolist())
        return rows, pd.Series([*(match and match[1] for match in matches), None], dtype=object)


def words(screen: Screen) -> list[Made]:
    names = [name for name, dtype in screen.sample.dtypes.items() if isinstance(dtype, pd.StringDtype)]
    names += [name for name in screen.categories if screen.levels(Category(name)) > 50]
    keys, numbers = [], []
    for name in names[:MAX_COLUMNS]:
        pieces = [Piece(name, piece) for piece in _PATTERNS if piece != "last number"]
        keys += [Key((piece,)) for piece in pieces if 1 < screen.levels(piece) < 0.9 * screen.levels(Category(name))]
        numbers.append(Piece(name, "last number"))
    made = [screen.encode(key) for key in screen.best_keys(keys, MAX_PIECES)]
    return made + [Made(number, number.columns(screen.frame)) for number in screen.best_formulas(numbers, MAX_PIECES)]
