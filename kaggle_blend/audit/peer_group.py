"""Models side by side on the same rows and scale, each with the consensus of the others."""

from collections.abc import Callable, Sequence

import numpy as np

from kaggle_blend.audit.sample import PredictionSample, RowSampler, standardised
from kaggle_blend.findings import Finding

# With one peer, a disagreement does not say which is wrong. A leak needs a firmer majority.
PEERS_TO_JUDGE, PEERS_TO_JUDGE_LEAKS = 2, 3
CONSENSUS_OF = 41


def on_one_scale(parts: Sequence[np.ndarray | None], sampler: RowSampler) -> np.ndarray:
    """`(models, columns, rows)` in the blend's space, with several targets made alike in spread."""
    values = np.array(parts)
    if sampler.task.classes:
        return values.astype(np.float32)
    y = sampler.prediction.encode(sampler.y)
    spread = y.std(axis=1, keepdims=True)
    scaled = (sampler.prediction.encode(values) - y.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return scaled.clip(-1e6, 1e6).astype(np.float32)


def ranks_of(columns: np.ndarray) -> np.ndarray:
    """Standardised ranks, with ties sharing theirs, as one vector."""
    ranks = np.empty(columns.shape, np.float32)
    for own, column in zip(ranks, columns, strict=True):
        order = np.argsort(column)
        edges = np.flatnonzero(np.diff(column[order], prepend=-np.inf, append=np.inf))
        own[order] = np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))
    return standardised(ranks).ravel() / np.float32(np.sqrt(len(columns)))


def _consensus(values: np.ndarray) -> Callable[[int], np.ndarray]:
    """The median of the other models. Among many, one more makes no difference."""
    if len(values) <= 12:
        return lambda model: np.median(np.delete(values, model, axis=0), axis=0)
    median = np.median(values[:: -(-len(values) // CONSENSUS_OF)], axis=0)
    return lambda model: median


def mean_square(values: np.ndarray) -> float:
    return float(np.mean(values * values, dtype=float))


class PeerGroup:
    def __init__(self, row_samples: Sequence[PredictionSample], sampler: RowSampler, known: np.ndarray) -> None:
        self.row_samples = row_samples
        self.sampler = sampler
        self.known = known
        self.peers = len(row_samples) - 1
        self.oof = on_one_scale([seen.oof[:, known] for seen in row_samples], sampler)
        self.test = on_one_scale([seen.test for seen in row_samples], sampler)
        self.y = on_one_scale([sampler.y[:, known]], sampler)[0]
        self.oof_consensus = _consensus(self.oof)
        self.test_consensus = _consensus(self.test)
        self.noise = 1 / np.sqrt(min(self.oof.shape[2], self.test.shape[2]))

    def finding(self, code: str, model: int, text: str, needed: int = PEERS_TO_JUDGE) -> Finding:
        name = self.row_samples[model].name
        if self.peers >= needed:
            return Finding(code, name, f"{name!r} {text}")
        return Finding(
            code, name, f"{name!r} {text} There are too few other models to be sure, so it stays.", "warning"
        )
