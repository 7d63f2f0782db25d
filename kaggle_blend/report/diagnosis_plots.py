"""The plots of `inspect` and `explain`. Each draws on one matplotlib Axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from kaggle_blend.diagnosis.explain import ModelDiagnosis
from kaggle_blend.diagnosis.target_summary import TargetSummary
from kaggle_blend.lazy import pd
from kaggle_blend.report.plot_data import BLUE, GREY, ORANGE, finish, label_text

MAX_BARS = 15
# Room is kept for this many, so that a lone bar does not fill the plot.
MIN_BARS = 6


def share_bars(shares: pd.Series, title: str, x: str, ax: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    shown = shares.iloc[:MAX_BARS]
    ax.barh(range(len(shown)), shown.to_numpy(), 0.65, color=BLUE)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    if len(shares) > len(shown):
        title += f" ({len(shown)} of {len(shares):,})"
    _name_bars(ax, [label_text(name) for name in shown.index], title, x)


def target_bars(target: TargetSummary, ax: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    if target.labels:
        shares = pd.Series(target.shares, target.labels)
        if len(shares) > MAX_BARS:
            shares = shares.sort_values(ascending=False)
        share_bars(shares, "The target", "share of train's rows", ax)
        return
    ax.stairs(target.shares, target.edges, fill=True, color=BLUE)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="x", nbins=6)
    finish(ax, "The target", label_text(target.columns[0]), "share of train's rows")


def slice_bars(found: ModelDiagnosis, ax: Any) -> None:
    shown = found.slices.iloc[:MAX_BARS]
    places = np.arange(len(shown))
    ax.barh(places, shown["ratio"], 0.65, color=ORANGE, alpha=0.4, label="measured")
    ax.barh(places, shown["at_least"], 0.65, color=ORANGE, label="at least")
    ax.axvline(1, color=GREY, linestyle=":")
    ax.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2)
    names = [f"{label_text(name)}: {label_text(value)}" for name, value in shown[["column", "value"]].to_numpy()]
    _name_bars(ax, names, "Where it is worst", "error, over that of all rows")


def _name_bars(ax: Any, names: list[str], title: str, x: str) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(max(len(names), MIN_BARS) - 0.4, -0.6)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=5)
    finish(ax, title, x)
