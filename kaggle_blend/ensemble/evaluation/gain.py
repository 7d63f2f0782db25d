"""The blend's gain over the best single model, with a paired error bar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.cross_fit import CrossFitResult, fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask

BATCHES = 40
CONFIDENCE = 0.95
# From here each batch is large enough to be scored alone, which costs one pass and not forty.
ROWS_PER_BATCH = 500
# A gain is put down to recalibration if blending adds less than this share of it, or under half and within noise.
MIN_BLENDING_SHARE = 0.05


@dataclass(frozen=True)
class Gain:
    """How far a blend is ahead of `model`, the best single one, which has `model_score` on the same rows.

    `value` is positive when the blend is better, and `margin` is half the width of its 95% interval.
    `from_recalibration` is true when `model` alone, once recalibrated, has nearly all of that gain.
    """

    model: str
    model_score: float
    value: float
    margin: float
    from_recalibration: bool = False

    @property
    def within_noise(self) -> bool:
        """Whether the interval includes zero."""
        return not abs(self.value) > self.margin

    @property
    def verdict(self) -> str:
        """The comparison in words."""
        if self.within_noise:
            return "within noise"
        if self.from_recalibration:
            return "from recalibration, not from blending"
        return "a real gain" if self.value > 0 else "the single model is better"


def gain_over_best(dataset: OOFDataset, decided: np.ndarray, score: float) -> Gain:
    name = dataset.model_scores.index[0]
    single = model_decided(dataset, name)
    # Scored afresh, as the blend is, so that equal predictions differ by exactly nothing.
    model_score = dataset.metric.score(dataset.truth.take(dataset.scored_rows), single)
    value = dataset.metric.sign * (score - model_score) or 0.0
    return Gain(name, model_score, value, paired_margin(dataset, decided, single))


def blend_gain(dataset: OOFDataset, held_out: CrossFitResult) -> Gain:
    gain = gain_over_best(dataset, held_out.decided, held_out.score)
    # Recalibration keeps the order of a single column.
    could_help = dataset.metric.loss and (
        not dataset.metric.order_only or dataset.truth.task.prediction.has_class_columns
    )
    if not (gain.value > gain.margin and held_out.tags.recalibrates and could_help):
        return gain
    matrix = dataset.matrix.select([dataset.names.index(gain.model)])
    alone = fit_blend(replace(dataset, names=[gain.model], matrix=matrix, features=None), _Recalibration()).held_out
    assert alone is not None
    beyond = dataset.metric.sign * (held_out.score - alone.score)
    if beyond > gain.value / 2:
        return gain
    is_slight = beyond < MIN_BLENDING_SHARE * gain.value
    return replace(
        gain, from_recalibration=is_slight or beyond <= paired_margin(dataset, held_out.decided, alone.decided)
    )


class _Recalibration(Method):
    """The default's stack, for a panel of one model."""

    name = "recalibration"

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return RidgePath.of(problem, nonlinear=True).fit(train_masks)


def model_decided(dataset: OOFDataset, name: str) -> np.ndarray:
    return dataset.decided(name)[dataset.scored_rows]


def paired_margin(dataset: OOFDataset, first: np.ndarray, second: np.ndarray) -> float:
    """Half the interval for the difference in score, by batch means or, with few rows, the jackknife."""
    from scipy.special import stdtrit

    truth, batches = dataset.truth.take(dataset.scored_rows), _batches(dataset)
    sizes = np.bincount(batches)
    count = len(sizes)
    rarest = len(truth)
    if truth.task.target.has_codes:
        rarest = min(
            int(own.scored.class_totals().min() if own.weight is None else np.bincount(own.scored.y, minlength=1).min())
            for own in truth.by_target()
        )
    alone = rarest >= count * ROWS_PER_BATCH and sizes.max() < 1.2 * sizes.min()
    parts = np.split(np.argsort(batches, kind="stable"), np.cumsum(sizes)[:-1])
    differences = np.empty(count)
    for batch, own in enumerate(parts):
        rows = own if alone else np.flatnonzero(batches != batch)
        differences[batch] = dataset.metric.score_rows(truth, first, rows) - dataset.metric.score_rows(
            truth, second, rows
        )
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2:
        return np.inf
    error = differences.std(ddof=1) / np.sqrt(count) * (1 if alone else count - 1)
    return float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error)


def _batches(dataset: OOFDataset) -> np.ndarray:
    """Rows that may move together stay together: a group, or a stretch of time."""
    rows, groups = dataset.order[dataset.scored_rows], dataset.truth.groups
    if dataset.folds.steps is not None:
        steps = dataset.folds.steps[rows] - dataset.folds.steps[rows].min()
        count = int(steps.max()) + 1
        return (steps.astype(np.int64) * min(BATCHES, count) // count).astype(np.int8)
    if groups is not None:
        units = np.unique(groups[dataset.scored_rows], return_inverse=True)[1]
        return (np.random.default_rng(0).permutation(units.max() + 1) % BATCHES).astype(np.int8)[units]
    return np.random.default_rng(0).permuted(np.resize(np.arange(BATCHES, dtype=np.int8), len(rows)))
