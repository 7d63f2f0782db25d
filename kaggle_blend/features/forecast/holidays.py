"""Days that stand out year after year. They are learned from the series, so no country need be named."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.lazy import pd

# From Carnival to Corpus Christi.
BEFORE_EASTER, AFTER_EASTER = 50, 62
NAMES = 12 * 35
# An effect within so many standard errors of 0 is dropped, and a larger one is shrunk.
STANDARD_ERRORS = 2.2


def day_names(dates: pd.DatetimeIndex) -> np.ndarray:
    """Three numbers for each day: its date, its distance from Easter, and such as November's fourth Thursday."""
    years, places = np.unique(dates.year, return_inverse=True)
    easters = pd.DatetimeIndex([pd.Timestamp(year, 1, 1) + pd.offsets.Easter() for year in years])
    from_easter = dates.day_of_year.to_numpy() - easters.day_of_year.to_numpy()[places]
    is_near = (from_easter >= -BEFORE_EASTER) & (from_easter <= AFTER_EASTER)
    month, day, weekday = dates.month.to_numpy() - 1, dates.day.to_numpy() - 1, dates.day_of_week.to_numpy()
    movable = np.where(is_near, from_easter + BEFORE_EASTER, NAMES - 1)
    return np.stack([31 * month + day, movable, 35 * month + 7 * (day // 7) + weekday])


@dataclass(frozen=True)
class Holidays:
    """`effects` are by the way of naming a day, then by series, then by the day's name."""

    effects: np.ndarray

    @classmethod
    def fit(cls, errors: np.ndarray, is_known: np.ndarray, dates: pd.DatetimeIndex) -> Holidays:
        """From a table of series by periods."""
        from scipy.sparse import csr_matrix

        def sums(table: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
            return table @ csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)), (len(codes), count))

        # The hours of one day are no separate evidence.
        places, days = pd.factorize(dates)
        hours = sums(is_known.astype(float), places, len(days))
        left, known = sums(errors * is_known, places, len(days)) / hours.clip(1), hours.clip(0, 1)
        usual = (left**2).sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1)
        effects = []
        for names in day_names(days):
            counts = sums(known, names, NAMES)
            means = sums(left, names, NAMES) / counts.clip(1)
            scatter = (sums(left**2, names, NAMES) - counts * means**2) / (counts - 1).clip(1)
            doubt = STANDARD_ERRORS**2 * np.maximum(scatter, usual) / counts.clip(1)
            effects.append(means * (1 - doubt / np.maximum(means**2, 1e-300)).clip(0) * (counts > 1))
            left = left - known * effects[-1][:, names]
        return cls(np.array(effects, np.float32))

    def table(self, dates: pd.DatetimeIndex) -> np.ndarray:
        return np.sum([effects[:, names] for effects, names in zip(self.effects, day_names(dates), strict=True)], 0)
