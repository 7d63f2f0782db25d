"""What the models agree on: the median of a few central ones, each put on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.matrix.blocks import Clips, apply_link
from kaggle_blend.ensemble.optim.losses import subsample
from kaggle_blend.ensemble.problem import BlendProblem
from kaggle_blend.tasks.links import Link

# A median of all the models would need them all in memory at once.
MAX_ANCHORS = 5
RANKING_ROWS = 250

_WITHOUT_LAST_AXIS = Stored(
    write=lambda values: values[:, :, 0].tolist(), read=lambda stored: np.array(stored, float)[:, :, None]
)


@dataclass(frozen=True, eq=False)
class Consensus:
    """`location` and `scale` are `(models, columns, 1)`, on the link's scale. `anchors` make the median."""

    link: Link
    clips: Clips
    location: Annotated[np.ndarray, _WITHOUT_LAST_AXIS]
    scale: Annotated[np.ndarray, _WITHOUT_LAST_AXIS]
    anchors: list[int]

    def linked(self, values: np.ndarray, models: Sequence[int]) -> np.ndarray:
        return apply_link(values, self.link, clips=None if self.clips is None else self.clips[models])

    def standardized(self, values: np.ndarray, models: Sequence[int]) -> np.ndarray:
        scores = self.linked(values, models) - self.location[models].astype(values.dtype)
        scores /= self.scale[models].astype(values.dtype)
        return scores

    def median(self, anchor_values: np.ndarray) -> np.ndarray:
        return row_median(self.standardized(anchor_values, self.anchors))


def row_median(values: np.ndarray) -> np.ndarray:
    """Over the first axis. For a few models, odd-even transposition sorts many times faster than `np.median`."""
    count = len(values)
    if count > 9:
        ordered = list(np.moveaxis(np.sort(np.moveaxis(values, 0, -1).copy()), -1, 0))
    else:
        ordered = list(values)
        for low in (low for turn in range(count) for low in range(turn % 2, count - 1, 2)):
            pair = ordered[low : low + 2]
            ordered[low : low + 2] = np.minimum(*pair), np.maximum(*pair)
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2


def quantiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Order statistics along the last axis, `(levels, ..., 1)`. One sort is quicker than `np.quantile`."""
    places = (np.array(levels) * (values.shape[-1] - 1)).round().astype(int)
    return np.moveaxis(np.sort(values)[..., places], -1, 0)[..., None].astype(float)


def sampled_consensus(problem: BlendProblem, clips: Clips) -> tuple[Consensus, np.ndarray]:
    """The consensus, and the standardized models on the problem's subsample. No target is looked at."""

    def make() -> tuple[Consensus, np.ndarray]:
        scores = apply_link(subsample(problem)[1].astype(problem.matrix.dtype), problem.link, clips=clips)
        low, high = quantiles(scores, (0.05, 0.95))
        scale = np.where(high > low, high - low, np.ptp(scores, axis=-1, keepdims=True)) / 2
        location, scale = (low + high) / 2, np.where(scale > 0, scale, 1.0)
        scores -= location.astype(scores.dtype)
        scores /= scale.astype(scores.dtype)
        anchors = sorted(by_centrality(scores)[:MAX_ANCHORS])
        return Consensus(problem.link, clips, location, scale, anchors), scores

    return problem.cached(("consensus", None if clips is None else clips.tobytes()), make)


def by_centrality(scores: np.ndarray) -> list[int]:
    """The models, the nearest to the median of them all first."""
    few = scores[:, :, :: max(1, scores[0].size // RANKING_ROWS)]
    return np.argsort(np.abs(few - row_median(few)).mean(axis=(1, 2)), kind="stable").tolist()
