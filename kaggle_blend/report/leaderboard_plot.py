"""CV against the public leaderboard, with the band that chance alone gives."""

from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.report.display import printable
from kaggle_blend.report.plots import BLUE, GREY, ORANGE
from kaggle_blend.store.ledger.standings import Standings

MAX_NAMED, MAX_NAME_LENGTH = 6, 24
# An early baseline would squeeze the entries that matter into a corner.
MAX_SPREADS_BEHIND, MIN_ENTRIES_TO_ZOOM = 10, 5


def plot_leaderboard(standings: Standings, metric: str, ax: Any = None) -> Any:
    if not standings.has_cv.any():
        raise BlendError("No entry has both a CV score and a public score yet. Run `submit` or `record` first.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.4, 4.4), layout="constrained")[1]
    cv, public, surprise = standings.comparable_cv, standings.public, standings.surprise
    shown = _shown(standings)
    _band(standings, shown, ax)
    usual = shown & ~surprise
    ax.plot(cv[usual], public[usual], "o", color=BLUE, markersize=5)
    if surprise.any():
        ax.plot(cv[surprise], public[surprise], "D", color=ORANGE, markersize=6, label="surprise")
    best_first = np.argsort(standings.behind, kind="stable")
    for place in best_first[~standings.has_cv[best_first]][:1]:
        if standings.behind[place] <= standings.behind[shown].max():
            label = f"best with no CV: {_label(standings.entries[place].name)}"
            ax.axhline(public[place], color=GREY, linestyle="--", linewidth=0.8, label=label)
    named = [*best_first[shown[best_first]][:1], *np.flatnonzero(surprise)]
    for place in list(dict.fromkeys(named))[:MAX_NAMED]:
        side = -1 if cv[place] > np.mean(ax.get_xlim()) else 1
        options = {"textcoords": "offset points", "ha": "right" if side < 0 else "left", "fontsize": "small"}
        ax.annotate(_label(standings.entries[place].name), (cv[place], public[place]), (6 * side, 4), **options)
    ax.legend(frameon=False, fontsize="small")
    ax.locator_params(nbins=5)
    ax.ticklabel_format(useOffset=False)
    hidden = np.count_nonzero(standings.has_cv & ~shown)
    ax.set_title(
        "CV against the public leaderboard" + (f"\n{hidden} far behind not shown" if hidden else ""),
        loc="left",
        fontsize="medium",
    )
    ax.set(xlabel=f"CV {_label(metric)}", ylabel=f"public {_label(metric)}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _shown(standings: Standings) -> np.ndarray:
    cv = standings.sign * standings.comparable_cv
    if standings.has_cv.sum() < MIN_ENTRIES_TO_ZOOM:
        return standings.has_cv
    low, high = np.nanquantile(cv, [0.25, 0.75])
    return (cv >= low - MAX_SPREADS_BEHIND * (high - low)) | standings.surprise


def _band(standings: Standings, shown: np.ndarray, ax: Any) -> None:
    """Each entry has its own width, since one that differs more from the others is moved further by chance."""
    order = np.flatnonzero(shown)[np.argsort(standings.comparable_cv[shown])]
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
