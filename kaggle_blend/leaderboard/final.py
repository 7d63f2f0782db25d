"""The two entries to select: the pair whose better private score is expected to be best."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.leaderboard.standings import Standings

# Models are chosen and tuned on CV, so its rows count for less than fresh ones.
CV_ROW_WEIGHT = 0.5
SIMULATIONS = 10_000
MAX_CANDIDATES = 40


@dataclass(frozen=True)
class Choice:
    """`places` are among the entries. `chances` has each entry's chance of the best private score, or NaN."""

    places: list[int]
    reasons: list[str]
    chances: np.ndarray


def choose_final(standings: Standings) -> Choice:
    trusted = standings.has_cv & ~standings.cv_too_good
    count = len(standings.entries)
    if standings.noise is None or count == 1:
        places, chances = _rule_of_thumb(standings, trusted), np.full(count, 1.0 if count == 1 else np.nan)
    else:
        private = _simulate_private(standings, standings.noise.draws, trusted)
        chances = np.bincount(private.argmax(axis=0), minlength=count) / SIMULATIONS
        means = private.mean(axis=1)
        candidates = np.lexsort((-means, -chances))[:MAX_CANDIDATES].tolist()
        pair = max(combinations(candidates, 2), key=lambda two: np.maximum(private[two[0]], private[two[1]]).mean())
        places = sorted(pair, key=lambda place: -means[place])
    return Choice(places, [_reason(standings, trusted, place, place == places[0]) for place in places], chances)


def _rule_of_thumb(standings: Standings, trusted: np.ndarray) -> list[int]:
    by_public = np.argsort(-standings.sign * standings.public, kind="stable").tolist()
    by_cv = [_best_cv(standings, trusted)] if trusted.any() else []
    return list(dict.fromkeys(by_cv + by_public))[:2]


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
    # Copies of one submission share their chance.
    return private + rng.standard_normal(private.shape) * private.std() * 1e-9


def _reason(standings: Standings, trusted: np.ndarray, place: int, is_first: bool) -> str:
    bests = ["CV"] if trusted.any() and place == _best_cv(standings, trusted) else []
    bests += [] if standings.behind[place] else ["public score"]
    if bests:
        reason = "best " + " and best ".join(bests)
    elif standings.noise is None:
        reason = "next best public score"
    else:
        reason = "best on CV and public score together" if is_first else "covers best for the first"
    if standings.cv_too_good[place]:
        return f"{reason}; its CV is too good to trust"
    return reason if trusted[place] else f"{reason}; no CV, so it may fit the public rows"
