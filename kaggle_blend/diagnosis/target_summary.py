"""The target in a sentence, and as bars."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.diagnosis.bins import number_text
from kaggle_blend.errors import format_list
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import Survival

LISTED_CLASSES, BARS = 5, 40
# A value with this share of a continuous target is a cap, a floor or a placeholder.
SPIKE = 0.03


@dataclass(frozen=True)
class TargetSummary:
    """`shares` of the rows are for each of `labels`, or else lie between `edges`, for the first target."""

    columns: list[str]
    kind: str
    description: str
    shares: list[float]
    labels: list[str]
    edges: list[float]


def summarize_target(truth: GroundTruth) -> TargetSummary:
    target = truth.task.target
    columns, y = [str(name) for name in target.columns], truth.y.reshape(len(truth), -1)
    gaps = ""
    if truth.known is not None:
        gaps = f"; {1 - truth.known.mean():.0%} of the answers are empty"
    if not target.classes:
        values = y[:, 0][~np.isnan(y[:, 0])]
        text = _describe_values(values)
        if isinstance(target, Survival):
            text += f"; the event happened in {np.nanmean(y[:, 1]):.0%}"
        elif len(columns) > 1:
            text = f"{format_list(columns[:1])} runs {text}"
        counts, edges = np.histogram(values, BARS)
        return TargetSummary(columns, str(target), text + gaps, (counts / counts.sum()).tolist(), [], edges.tolist())
    labels = [str(label) for label in target.classes]
    if len(target.names) > 1:
        labels, known = list(target.names), target.known(truth.y)
        shares = np.where(known, y, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    elif target.has_codes:
        counts = np.bincount(truth.y[truth.y >= 0], minlength=len(labels))
        shares = counts / counts.sum()
    else:
        shares = np.nanmean(y, axis=0)
        if target.is_binary:
            shares = np.append(1 - shares, shares)
    return TargetSummary(columns, str(target), _describe_shares(labels, shares) + gaps, shares.tolist(), labels, [])


def _describe_values(values: np.ndarray) -> str:
    if not len(values):
        return "with no answers"
    low, median, high = map(number_text, np.quantile(values, [0, 0.5, 1]))
    text = f"from {low} to {high}, median {median}, mean {number_text(values.mean())}"
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > BARS and counts.max() >= max(SPIKE * len(values), 3 * np.sort(counts)[-3]):
        text += f"; {counts.max() / len(values):.0%} of the rows are {number_text(distinct[counts.argmax()])}"
    return text


def _describe_shares(labels: list[str], shares: np.ndarray) -> str:
    def share_of(place: int) -> str:
        return f"{labels[place]} in {100 * shares[place]:.3g}%"

    if len(labels) <= LISTED_CLASSES:
        return ", ".join(map(share_of, range(len(labels))))
    return f"from {share_of(int(shares.argmax()))} down to {share_of(int(shares.argmin()))}"
