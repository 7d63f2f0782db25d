"""CV against the public leaderboard: which entries are a surprise, and which differences mean anything."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from kaggle_blend.leaderboard.noise import Noise
from kaggle_blend.store.ledger.entry import Entry

SURPRISE_ERRORS = 3
Z_95 = 1.96
# Of two gaps, there is no telling which is the usual one.
MIN_ENTRIES_FOR_USUAL_GAP = 3


@dataclass(frozen=True)
class Standings:
    """The entries that have a public score. `cv` has NaN for none, and `sign` is 1 if higher is better."""

    entries: list[Entry]
    cv: np.ndarray
    noise: Noise | None
    sign: int
    cv_rows: int
    public_rows: float
    private_rows: float
    share_is_assumed: bool = False

    @cached_property
    def public(self) -> np.ndarray:
        return np.array([entry.public for entry in self.entries], float)

    @cached_property
    def has_cv(self) -> np.ndarray:
        return ~np.isnan(self.cv)

    @cached_property
    def comparable_cv(self) -> np.ndarray:
        return self.cv + self.noise.offsets if self.noise else self.cv

    @cached_property
    def rounding(self) -> float:
        """How far the leaderboard's last digit may have moved a score."""
        exponents = (int(Decimal(repr(score)).as_tuple().exponent) for score in self.public.tolist())
        # A score that ends in zeros seems to have fewer digits than the leaderboard shows.
        return 10.0 ** min(-3, *exponents) / 2

    @cached_property
    def usual_gap(self) -> float:
        """From CV to public score. The public rows are easier or harder for all entries alike."""
        gaps = (self.public - self.comparable_cv)[self.has_cv]
        return float(np.median(gaps)) if len(gaps) >= MIN_ENTRIES_FOR_USUAL_GAP else 0.0

    @cached_property
    def expected_public(self) -> np.ndarray:
        return self.comparable_cv + self.usual_gap

    @cached_property
    def band(self) -> np.ndarray:
        """How far chance alone may take each public score from the expected one."""
        band = np.full(len(self.entries), np.nan)
        if self.noise and self.has_cv.any():
            draws = self.noise.draws[:, self.has_cv]
            if draws.shape[1] >= MIN_ENTRIES_FOR_USUAL_GAP:
                draws = draws - np.median(draws, axis=1, keepdims=True)
            errors = self.noise.error(draws, self.public_rows, self.cv_rows)
            # An average of the others lies in their middle on every draw, but is no surer than they are.
            band[self.has_cv] = SURPRISE_ERRORS * np.maximum(errors, np.median(errors)) + 2 * self.rounding
        return band

    @cached_property
    def surprise(self) -> np.ndarray:
        return np.abs(self.public - self.expected_public) > self.band

    @cached_property
    def cv_too_good(self) -> np.ndarray:
        return self.surprise & (self.sign * (self.public - self.expected_public) < 0)

    @cached_property
    def leader(self) -> int:
        return int(np.argmax(self.sign * self.public))

    @cached_property
    def behind(self) -> np.ndarray:
        """How far each public score is from the best."""
        return np.abs(self.public - self.public[self.leader])

    @cached_property
    def margins(self) -> np.ndarray:
        """Half the 95% interval of `behind`."""
        if self.noise is None:
            return np.full(len(self.entries), np.nan)
        errors = self.noise.error(self.noise.draws - self.noise.draws[:, [self.leader]], self.public_rows)
        return np.hypot(Z_95 * errors, 2 * self.rounding)
