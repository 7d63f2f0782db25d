"""Probabilities beyond the link's usual clip, whose order may still count."""

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import LINK_CLIP, Clips
from kaggle_blend.ensemble.optim.losses import subsample
from kaggle_blend.ensemble.problem import BlendProblem

# Of a model's values, the share that must lie in a tail, and be distinct there.
MIN_TAIL_SHARE = 0.01
# How far beyond the sample's last value the clip lies, as a factor: in general, and where the model reaches 0 or 1.
TAIL_ROOM, SATURATED_ROOM = 1e-4, 0.5
LOWEST_CLIP = 1e-36


def wide_clips(problem: BlendProblem, min_share: float = MIN_TAIL_SHARE) -> Clips:
    """Each model's own clip, if any model needs one. A forest's exact zeros keep the usual one."""
    if problem.link == "identity":
        return None
    values = subsample(problem)[1].reshape(problem.model_count, -1)
    gaps = np.full((problem.model_count, 2), LINK_CLIP)
    gaps[:, 0] = _tail_ends(values, min_share, LOWEST_CLIP)
    if problem.link == "logit":
        gaps[:, 1] = _tail_ends(1 - values, min_share, float(np.finfo(problem.matrix.dtype).epsneg))
    if (gaps == LINK_CLIP).all():
        return None
    return np.column_stack([gaps[:, 0], 1 - gaps[:, 1] * (problem.link == "logit")])


def _tail_ends(distances: np.ndarray, min_share: float, lowest: float) -> np.ndarray:
    ends, beyond = np.full(len(distances), LINK_CLIP), distances < LINK_CLIP
    needed = max(min_share * distances.shape[1], 3)
    for model in np.flatnonzero(beyond.sum(axis=1) >= needed):
        tail = np.unique(distances[model, beyond[model]])
        if len(tail) >= min(needed, 20):
            ends[model] = max(tail[tail > 0][0] * (TAIL_ROOM if tail[0] > 0 else SATURATED_ROOM), lowest)
    return ends
