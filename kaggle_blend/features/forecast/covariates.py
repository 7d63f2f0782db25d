"""The straight-line effects of columns such as a price or a promotion, which would otherwise pass for the level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.lazy import pd

MAX_LEVELS, MAX_TERMS = 12, 60
# A slope within so many standard errors of 0 is dropped, and a larger one is shrunk.
STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Term:
    """A number kept within `low` and `high`, or whether a category has the `code`. Less its `mean`."""

    column: str
    code: int | None = None
    low: float = 0.0
    high: float = 1.0
    mean: float = 0.0

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        if self.code is not None:
            return (frame[self.column].array.codes == self.code) - self.mean
        return np.nan_to_num(frame[self.column].to_numpy(float).clip(self.low, self.high) - self.mean)


@dataclass(frozen=True)
class Covariates:
    terms: tuple[Term, ...]
    slopes: np.ndarray

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Sequence[str]) -> Covariates:
        """With no effects yet."""
        terms = [term for name in names for term in _terms(name, frame[name])][:MAX_TERMS]
        return cls(tuple(terms), np.zeros(len(terms)))

    def refitted(self, frame: pd.DataFrame, values: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> Covariates:
        """To the changes between pairs of rows of one series, in which its level cancels."""
        if not self.terms or len(later) < 5 * len(self.terms):
            return self
        x = np.empty((len(later), len(self.terms)), order="F")
        for place, term in enumerate(self.terms):
            column = term.read(frame)
            x[:, place] = column[later] - column[earlier]
        y = values[later] - values[earlier]
        x -= x.mean(axis=0)
        gram = x.T @ x
        sizes = np.sqrt(gram.diagonal()).clip(1e-9)
        inverse = np.linalg.inv(gram / sizes / sizes[:, None] + 1e-3 * np.eye(len(sizes))) / sizes / sizes[:, None]
        slopes = inverse @ (x.T @ y)
        doubt = STANDARD_ERRORS**2 * np.var(y - x @ slopes) * inverse.diagonal()
        return replace(self, slopes=slopes * (1 - doubt / np.maximum(slopes**2, doubt + 1e-300)))

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        effects = np.zeros(len(frame))
        for place in np.flatnonzero(self.slopes):
            effects += self.slopes[place] * self.terms[place].read(frame)
        return effects


def _terms(name: str, column: pd.Series) -> list[Term]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        shares = pd.Series(column.array.codes).value_counts(normalize=True).iloc[1:MAX_LEVELS]
        return [Term(name, int(code), mean=float(share)) for code, share in shares.items()]
    known = column.dropna().to_numpy(float)
    if not len(known) or not np.ptp(known):
        return []
    low, high = np.quantile(known, [0.001, 0.999])
    if low == high:
        low, high = known.min(), known.max()
    return [Term(name, None, float(low), float(high), float(known.clip(low, high).mean()))]
