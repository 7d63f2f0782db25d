"""The two entries to select: the pair whose better private score is expected to be best.

An entry's strength is a mean of its CV and public scores, weighted by their rows, and the private scores are simulated
from that. One with only a public score gives up a standard error of its lead, and one of the two has a CV score unless
all such are far behind.

Leaks are passed over: an entry whose CV is far too good for its public score and that keeps little of its lead, or one
that gives weight to a model which the audit leaves out as a leak. If all are leaks, the public scores decide.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.store.ledger.standings import Standings

# Models are chosen and tuned on CV, so its rows count for less than fresh ones.
CV_ROW_WEIGHT = 0.5
SIMULATIONS = 10_000
MAX_CANDIDATES = 40
MAX_MARGINS_BEHIND = 5


@dataclass(frozen=True)
class Choice:
    """`places` are among the entries. `chances` has each entry's chance of the best private score, or NaN."""

    places: list[int]
    reasons: list[str]
    chances: np.ndarray


def choose_final(standings: Standings) -> Choice:
    trusted, count = standings.has_cv, len(standings.entries)
    if standings.noise is None or count == 1:
        places, chances = _rule_of_thumb(standings, trusted), np.full(count, 1.0 if count == 1 else np.nan)
    else:
        private = _simulate_private(standings, standings.noise.draws, trusted)
        chances = np.bincount(private.argmax(axis=0), minlength=count) / SIMULATIONS
        means = private.mean(axis=1)
        candidates = np.lexsort((-means, -chances))[:MAX_CANDIDATES].tolist()
        pairs = list(combinations(candidates, 2))
        # A public score alone can be fitted without limit, so one of the two has CV, unless all such are far behind.
        if (hedges := np.flatnonzero(trusted & (standings.behind <= MAX_MARGINS_BEHIND * standings.margins))).size:
            hedges = hedges[np.argsort(-means[hedges])][:MAX_CANDIDATES]
            pairs = [(int(hedge), other) for hedge in hedges for other in candidates if other != hedge]
        pairs = [two for two in pairs if not _may_be_one(standings, *two)] or pairs
        pair = max(pairs, key=lambda two: np.maximum(private[two[0]], private[two[1]]).mean())
        places = sorted(pair, key=lambda place: -means[place])
    reasons = [_reason(standings, place, place == places[0]) + _caveat(trusted[place]) for place in places]
    return Choice(places, reasons, chances)


def _may_be_one(standings: Standings, first: int, second: int) -> bool:
    """The same predictions; or a typed score, and an upload with that score whose predictions only Kaggle has."""
    one, other = standings.entries[first], standings.entries[second]
    if one.source and other.source:
        return one.content == other.content
    return one.public == other.public and (one.ref is None or other.ref is None)


def _rule_of_thumb(standings: Standings, trusted: np.ndarray) -> list[int]:
    by_public = np.argsort(-standings.sign * standings.public, kind="stable").tolist()
    by_cv = [_best_cv(standings, trusted)] if trusted.any() else []
    first, *others = dict.fromkeys(by_cv + by_public)
    return [first, *sorted(others, key=lambda other: _may_be_one(standings, first, other))[:1]]


def _best_cv(standings: Standings, trusted: np.ndarray) -> int:
    return int(np.argmax(np.where(trusted, standings.sign * standings.comparable_cv, -np.inf)))


def _simulate_private(standings: Standings, draws: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """`(entries, simulations)`, signed so that more is better."""
    cv_rows, public_rows = CV_ROW_WEIGHT * standings.cv_rows, standings.public_rows
    public, by_cv = standings.sign * standings.public, standings.sign * standings.expected_public
    means = np.where(trusted, (cv_rows * by_cv + public_rows * public) / (cv_rows + public_rows), public)
    with_cv, without_cv = (
        np.sqrt(1 / rows + 1 / standings.private_rows) for rows in (cv_rows + public_rows, public_rows)
    )
    errors = draws * np.where(trusted, with_cv, without_cv)
    anchors = np.flatnonzero(trusted)
    for place in np.flatnonzero(~trusted) if len(anchors) else ():
        # An entry with only a public score is placed by its lead over the most similar one with CV.
        spreads = (draws[:, anchors] - draws[:, [place]]).std(axis=0)
        anchor = anchors[spreads.argmin()]
        lead = public[place] - public[anchor]
        # Such files are picked for their public score, so one standard error of a lead is put down to luck.
        means[place] = means[anchor] + lead - np.clip(lead, 0, spreads.min() / np.sqrt(public_rows))
        errors[:, place] = errors[:, anchor] + (draws[:, place] - draws[:, anchor]) * without_cv
    rng = np.random.default_rng(0)
    private = means[:, None] + errors.T @ rng.standard_normal((len(draws), SIMULATIONS)) / np.sqrt(len(draws))
    # Copies of one submission share their chance, unless one of them has a CV score.
    return private + (rng.random(private.shape) + trusted[:, None]) * private.std() * 1e-9


def _reason(standings: Standings, place: int, is_first: bool) -> str:
    bests = []
    if standings.has_cv.any() and place == _best_cv(standings, standings.has_cv):
        bests.append("CV")
    if not standings.behind[place]:
        bests.append("public score")
    if bests:
        return "best " + " and best ".join(bests)
    if standings.noise is None:
        return "next best public score"
    if is_first:
        return "best expected private score"
    return "does best where the first falls short"


def _caveat(has_cv: bool) -> str:
    if has_cv:
        return ""
    return "; no CV, so it may fit the public rows"
