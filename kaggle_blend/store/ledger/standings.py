"""CV against the public leaderboard: which entries are a surprise, and which differences mean anything."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice

import numpy as np

from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.archive import Archive
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.ledger.ledger import USUAL_PUBLIC_SHARE, Ledger
from kaggle_blend.store.ledger.noise import Evidence, Noise, estimate_noise
from kaggle_blend.store.ledger.predictions import predictions_of
from kaggle_blend.store.ledger.public_scores import public_scores

SURPRISE_ERRORS, SHARED_LEAK_ERRORS = 3, 4
# As a share of how far an entry falls short of its CV.
MIN_KEPT_LEAD = 0.25
Z_95 = 1.96
# Of two gaps, there is no telling which is the usual one.
MIN_ENTRIES_FOR_USUAL_GAP = 3
# With fewer entries that have OOF predictions, the best models help to measure the noise.
MIN_WITH_OOF = 4


@dataclass(frozen=True)
class Standings:
    """The entries that have a public score. `cv` has NaN for none, and `sign` is 1 if higher is better.

    `public` is on the metric's scale, and `shown` is as in `PublicScores`.
    """

    entries: list[Entry]
    public: np.ndarray
    cv: np.ndarray
    noise: Noise | None
    sign: int
    cv_rows: int
    public_rows: float
    private_rows: float
    share_is_assumed: bool = False
    shown: str = ""

    @cached_property
    def has_cv(self) -> np.ndarray:
        return ~np.isnan(self.cv)

    @cached_property
    def comparable_cv(self) -> np.ndarray:
        if self.noise:
            return self.cv + self.noise.offsets
        return self.cv

    @cached_property
    def rounding(self) -> float:
        """How far the leaderboard's last digit may have moved a score."""
        exponents = (int(Decimal(repr(entry.public)).as_tuple().exponent) for entry in self.entries)
        # A score that ends in zeros seems to have fewer digits than the leaderboard shows.
        return 10.0 ** min(-3, *exponents) / 2

    @cached_property
    def usual_gap(self) -> float:
        """From CV to public score. The public rows are easier or harder for all entries alike."""
        gaps = (self.public - self.comparable_cv)[self.has_cv]
        if len(gaps) < MIN_ENTRIES_FOR_USUAL_GAP:
            return 0.0
        if self.noise:
            errors = self.noise.error(self.noise.draws[:, self.has_cv], self.public_rows, self.cv_rows)
            errors = errors + self.rounding
            holds_up = self.sign * gaps > -Z_95 * errors
            # Most entries may share a leak. If so, those whose CV holds up show the gap, far from the median.
            if holds_up.any():
                honest_gap = float(np.median(gaps[holds_up]))
                if self.sign * (honest_gap - np.median(gaps)) > SHARED_LEAK_ERRORS * np.median(errors[holds_up]):
                    return honest_gap
        return float(np.median(gaps))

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
    def leaked(self) -> np.ndarray:
        """Those whose CV is too good beside another entry's. A gap that all share may only be drift."""
        if not (others := self.has_cv & ~self.cv_too_good).any():
            return np.zeros(len(self.entries), bool)
        public, gaps = self.sign * self.public, self.sign * (self.public - self.comparable_cv)
        shortfall = np.median(gaps[others]) - gaps
        # Drift may cost a strong model more than a weak one. But then much of its lead is left on the public rows.
        keeps_lead = public - public[others].max() > np.maximum(MIN_KEPT_LEAD * shortfall, self.band)
        return self.cv_too_good & (shortfall > self.band) & ~keeps_lead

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


def standings_of(
    artifacts: Artifacts,
    ledger: Ledger,
    without: Container[str] = (),
    models: Iterable[Evidence] = (),
    with_cv: bool = True,
) -> Standings:
    """Of the scored entries that are not in `without`. `models`, the best first, are read only to measure the noise.

    Raises UnknownDirection.
    """
    entries = [entry for entry in ledger.entries if entry.has_score and entry.name not in without]
    archive, public = Archive(artifacts), public_scores(artifacts, entries)
    sources = [entry.source if with_cv else None for entry in entries]
    evidence = [
        Evidence(archive.oof(source), partial(_test_of, archive, entry))
        for entry, source in zip(entries, sources, strict=True)
    ]
    with_oof = sum(one.oof is not None for one in evidence)
    needs_models = 1 < len(entries) > with_oof and with_oof < MIN_WITH_OOF and artifacts.can_score
    helpers = list(islice(models, MIN_WITH_OOF)) if needs_models else []
    share, test_rows = ledger.public_share or USUAL_PUBLIC_SHARE, max(artifacts.manifest.test_rows, 1)
    return Standings(
        entries,
        public.values,
        np.array([archive.cv(source) for source in sources], float),
        estimate_noise(artifacts, evidence, helpers) if artifacts.test_is_real else None,
        artifacts.metric.sign,
        cv_rows=int(np.count_nonzero(artifacts.folds.numbers >= 0)),
        public_rows=share * test_rows,
        private_rows=(1 - share) * test_rows,
        share_is_assumed=ledger.public_share is None,
        shown=public.shown,
    )


def _test_of(archive: Archive, entry: Entry) -> np.ndarray | None:
    if archive.has(entry.source):
        return predictions_of(archive, entry.name, entry.source)
    return None
