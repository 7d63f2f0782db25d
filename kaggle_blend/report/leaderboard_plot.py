"""CV against the public leaderboard, with the band that chance alone gives."""

from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.leaderboard.standings import Standings
from kaggle_blend.report.display import printable
from kaggle_blend.report.plots import BLUE, GREY, ORANGE

MAX_NAMED, MAX_NAME_LENGTH, MAX_WITHOUT_CV = 6, 24, 3


def plot_leaderboard(standings: Standings, metric: str, ax: Any = None) -> Any:
    if not standings.has_cv.any():
        raise BlendError("No entry has both a CV score and a public score yet. Run `submit` or `record` first.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    cv, public, surprise = standings.comparable_cv, standings.public, standings.surprise
    _band(standings, ax)
    usual = standings.has_cv & ~surprise
    ax.plot(cv[usual], public[usual], "o", color=BLUE, markersize=5)
    if surprise.any():
        ax.plot(cv[surprise], public[surprise], "D", color=ORANGE, markersize=6, label="surprise")
    best_first = np.argsort(standings.behind, kind="stable")
    for count, place in enumerate(best_first[~standings.has_cv[best_first]][:MAX_WITHOUT_CV]):
        ax.axhline(public[place], color=GREY, linestyle="--", linewidth=0.8, label=None if count else "best with no CV")
    named = [*best_first[standings.has_cv[best_first]][:1], *np.flatnonzero(surprise)]
    for place in list(dict.fromkeys(named))[:MAX_NAMED]:
        side = -1 if cv[place] > np.mean(ax.get_xlim()) else 1
        options = {"textcoords": "offset points", "ha": "right" if side < 0 else "left", "fontsize": "small"}
        ax.annotate(_label(standings.entries[place].name), (cv[place], public[place]), (6 * side, 4), **options)
    ax.legend(frameon=False, fontsize="small")
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False)
    ax.set_title("CV against the public leaderboard", loc="left", fontsize="medium")
    ax.set(xlabel=f"CV {_label(metric)}", ylabel=f"public {_label(metric)}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _band(standings: Standings, ax: Any) -> None:
    """Each entry has its own width, since one that differs more from the others is moved further by chance."""
    order = np.argsort(standings.comparable_cv)[: standings.has_cv.sum()]
    cv, band = standings.comparable_cv[order], standings.band[order]
    overhang = 0.06 * np.ptp(cv) or np.nan_to_num(band.max()) or 0.001
    cv, band = np.r_[cv[0] - overhang, cv, cv[-1] + overhang], np.pad(band, 1, "edge")
    middle = cv + standings.usual_gap
    ax.plot(cv, middle, ":", color=GREY, label="CV plus the usual gap" if standings.usual_gap else "public equals CV")
    if standings.noise:
        label = f"chance alone, on {standings.public_rows:,.0f} public rows"
        ax.fill_between(cv, middle - band, middle + band, color=BLUE, alpha=0.14, linewidth=0, label=label)


def _label(name: str) -> str:
    """Kept from being read as mathematics."""
    text = printable(name)
    return (text if len(text) <= MAX_NAME_LENGTH else "…" + text[1 - MAX_NAME_LENGTH :]).replace("$", r"\$")
