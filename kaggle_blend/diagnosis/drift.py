"""How test's rows differ from train's: in each column, and as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from kaggle_blend.diagnosis.bins import Bins, bins_of, number_text
from kaggle_blend.diagnosis.probe import Effort, Inputs, Probe
from kaggle_blend.lazy import pd

BINS, MIN_EXPECTED, MIN_ROWS = 20, 5, 30
# How often data without drift may be said to have some, over all its columns.
FALSE_ALARMS = 1e-4
TELLING_APART = Effort(rounds=40, rate=0.2, most_leaves=16, smoothing=20)
MOST_SUSPECTS = 8


@dataclass(frozen=True)
class Shift:
    """`size` is the share of test's rows that would have to change for it to look like train. 0 within chance."""

    size: float = 0.0
    how: str = ""
    # How much more of test than of train has test's commonest value, or a gap.
    collapse: float = 0.0


def column_shift(train: pd.Series, test: pd.Series, clusters: np.ndarray, columns: int) -> Shift:
    """Of one typed column among `columns`. `clusters` are for train's rows."""
    both = pd.concat([train, test], ignore_index=True)
    bins = bins_of(both, int(np.clip(min(len(train), len(test)) // 25, 2, BINS)))
    # Rare bins are pooled, so that the test holds.
    is_common = bins.totals() * min(len(train), len(test)) / len(both) >= MIN_EXPECTED
    codes = pd.factorize(np.where(is_common[bins.codes], bins.codes, -1))[0]
    count = codes.max() + 1
    if count < 2:
        return Shift()
    ours, theirs = (np.bincount(part, minlength=count) / len(part) for part in np.split(codes, [len(train)]))
    shares = np.bincount(codes) / len(codes)
    noise = (1 / len(train) + 1 / len(test)) * _design_effect(codes[: len(train)], clusters)
    if chdtrc(count - 1, np.sum((ours - theirs) ** 2 / shares) / noise) > FALSE_ALARMS / columns:
        return Shift()
    distance, by_chance = np.abs(ours - theirs).sum() / 2, np.sqrt(noise * shares * (1 - shares) / (2 * np.pi)).sum()
    size = np.sqrt(max(distance**2 - by_chance**2, 0) / max(1 - by_chance**2, 1e-9))
    return Shift(float(size), _describe(train, test, bins, size), _collapse(train, test))


def _design_effect(codes: np.ndarray, clusters: np.ndarray) -> float:
    """How many rows count as one: chi-squared between the clusters, over its degrees of freedom."""
    sizes, totals = np.bincount(clusters), np.bincount(codes)
    freedom = (len(sizes) - 1) * (np.count_nonzero(totals) - 1)
    if len(sizes) == len(codes) or not freedom:
        return 1.0
    cells, counts = np.unique(clusters * len(totals) + codes, return_counts=True)
    expected = sizes[cells // len(totals)] * totals[cells % len(totals)] / len(codes)
    # Each cluster counts by its size, as it does in the column's shares.
    by_cluster = np.bincount(cells // len(totals), counts**2 / expected) - sizes
    return max(1.0, np.average(by_cluster, weights=sizes) * len(sizes) / freedom)


def _collapse(train: pd.Series, test: pd.Series) -> float:
    commonest = test.value_counts(dropna=False).index[:1]
    return float(test.isin(commonest).mean() - train.isin(commonest).mean())


def _describe(train: pd.Series, test: pd.Series, bins: Bins, size: float) -> str:
    gaps = train.isna().mean(), test.isna().mean()
    if abs(gaps[0] - gaps[1]) > size / 2:
        return f"empty in {gaps[0]:.0%} of train, {gaps[1]:.0%} of test"
    if train.dtype.kind == "f" and bins.gap > 2:
        ours, theirs = train.quantile([0.25, 0.5, 0.75]).to_numpy(), test.quantile([0.25, 0.5, 0.75]).to_numpy()
        if abs(ours[1] - theirs[1]) > size * (ours[2] - ours[0]):
            return f"median {number_text(ours[1])} in train, {number_text(theirs[1])} in test"
        spreads = ours[2] - ours[0], theirs[2] - theirs[0]
        if max(spreads) > (1 + size) * min(spreads) > 0:
            return f"{spreads[1] / spreads[0]:.2g} times as spread out in test"
    ours, theirs = (
        np.bincount(part, minlength=bins.gap + 1) / len(part) for part in np.split(bins.codes, [len(train)])
    )
    most = int(np.abs(theirs - ours).argmax())
    return f"{bins.name(most, most)} in {ours[most]:.0%} of train, {theirs[most]:.0%} of test"


@dataclass(frozen=True)
class Separation:
    """How well a booster tells test's rows from train's. `columns` are those that it needs, if it beats chance."""

    auc: float
    columns: list[str]


def tell_apart(
    typed: pd.DataFrame, sources: Mapping[str, str], is_test: np.ndarray, is_fitted: np.ndarray
) -> Separation:
    """Adversarial validation, on train's and test's rows in one frame."""
    from sklearn.metrics import roc_auc_score

    inputs, rows = Inputs.of(typed, sources), np.arange(len(typed))
    probe, held = Probe.fit(inputs, is_test.astype(float), is_fitted, rows, TELLING_APART), rows[~is_fitted]
    is_test, scores = is_test[held], probe.predict(held)
    auc = float(roc_auc_score(is_test, scores))
    standard_error = np.sqrt((1 / is_test.sum() + 1 / (~is_test).sum()) / 12)
    if auc - 0.5 < 4 * standard_error:
        return Separation(auc, [])
    effects = probe.effects(held, probe.used[:MOST_SUSPECTS])
    losses = {name: auc - roc_auc_score(is_test, scores - effect) for name, effect in effects}
    return Separation(auc, [name for name, loss in losses.items() if loss > (auc - 0.5) / 5])
