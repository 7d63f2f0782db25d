"""Models side by side on the same rows and scale, each with the consensus of the others."""

from collections.abc import Callable, Sequence

import numpy as np

from kaggle_blend.audit.sample import PredictionSample, RowSampler
from kaggle_blend.audit.statistics import correlations, rank_vector, standard_scores
from kaggle_blend.ensemble.rescaling import MIN_SLOPE
from kaggle_blend.findings import Finding
from kaggle_blend.tasks.ground_truth import RowSelection

# In a forecast, two honest models may part ways. Where the features may drift, a leak needs a firmer majority.
PEERS_TO_JUDGE, PEERS_TO_JUDGE_LEAKS = 2, 3
CONSENSUS_OF = 41


def on_one_scale(parts: Sequence[np.ndarray | None], sampler: RowSampler) -> np.ndarray:
    """`(models, columns, rows)` on the scale of the metric's errors, with several targets made alike in spread."""
    if sampler.task.classes:
        return np.array(parts, np.float32)
    encode = sampler.prediction.encode if sampler.prediction.in_log_space else np.asarray
    y = encode(sampler.y)
    mean, spread = np.nanmean(y, axis=1, keepdims=True), np.nanstd(y, axis=1, keepdims=True)
    scaled = ((encode(np.asarray(part)) - mean) / np.where(spread, spread, 1) for part in parts)
    return np.array([part.clip(-1e6, 1e6).astype(np.float32) for part in scaled])


def consensus_of(values: np.ndarray) -> Callable[[int], np.ndarray]:
    """The median of the other models. Among many, one more makes no difference."""
    if len(values) <= 12:
        return lambda model: _median(np.delete(values, model, axis=0))
    median = _median(values[:: -(-len(values) // CONSENSUS_OF)])
    return lambda model: median


def _median(values: np.ndarray) -> np.ndarray:
    """Along a short first axis, sorting is quicker than NumPy's median."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


class PeerGroup:
    """Models that have test predictions, on the OOF `rows` that all cover."""

    def __init__(self, samples: Sequence[PredictionSample], sampler: RowSampler, rows: RowSelection) -> None:
        self.samples, self.sampler, self.rows = samples, sampler, rows
        self.peers = len(samples) - 1
        self.oof = on_one_scale([sample.oof[:, rows] for sample in samples], sampler)
        self.test = on_one_scale([sample.test for sample in samples], sampler)
        self.y = on_one_scale([sampler.y[:, rows]], sampler)[0]
        if not sampler.prediction.has_target_units:
            # How far scores spread says nothing, and must not count as distance between models.
            slope = max(float(np.median(correlations(self.oof, self.y).mean(axis=1))), MIN_SLOPE)
            for values in (*self.oof, *self.test):
                values[:] = slope * standard_scores(values, sampler.prediction.is_order_only)
        self.oof_consensus, self.test_consensus = consensus_of(self.oof), consensus_of(self.test)
        self.column_noise = sampler.noise(np.minimum(np.isfinite(self.y).sum(axis=1), self.test.shape[2]))
        self.noise = float(np.sqrt(np.mean(self.column_noise**2)))

    def rank_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each model's, on the OOF rows and on the test rows."""
        oof = [
            one.ranks.oof if isinstance(self.rows, slice) else rank_vector(one.oof[:, self.rows])
            for one in self.samples
        ]
        return np.array(oof), np.array([one.ranks.test for one in self.samples])

    def finding(self, code: str, model: int, text: str, needed: int = 1) -> Finding:
        name = self.samples[model].name
        if self.sampler.artifacts.folds.in_time_order:
            needed = max(needed, PEERS_TO_JUDGE)
        if self.peers >= needed:
            return Finding(code, name, f"{name!r} {text}")
        return Finding(
            code, name, f"{name!r} {text} There are too few other models to be sure, so it stays.", "warning"
        )
