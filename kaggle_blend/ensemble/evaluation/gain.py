"""The blend's gain over the best single model, with a paired error bar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.cross_fit import CrossFitResult, fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.jackknife import Jackknife
from kaggle_blend.ensemble.evaluation.selection_bias import selection_bias
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask

# A gain is put down to recalibration if blending adds less than this share of it, or under half and within noise.
MIN_BLENDING_SHARE = 0.05
# A stored score comes from the file, and the blend's from float32, which differ by far less than this share.
CLOSE = 1e-3


@dataclass(frozen=True)
class Gain:
    """How far a blend is ahead of the best single model, on the same rows. `Blend.gain` gives one.

    Attributes
    ----------
    model : str
        The best single model.
    model_score : float
        Its score.
    value : float
        The difference between the blend's score and that one. It is positive when the blend is better.
    margin : float
        Half the width of the 95% interval of `value`, which allows for `selection_bias`.
    from_recalibration : bool
        Whether `model` alone, once recalibrated, has nearly all of the gain.
    selection_bias : float
        How much of `model_score` is the luck of coming first among close rivals. It is 0 for a clear winner.
    mean_score : float or None
        The score of the plain mean of the models, if there are several.

    Examples
    --------
    >>> gain = comp.blend().gain
    >>> low, high = gain.value - gain.margin, gain.value + gain.margin
    >>> gain.within_noise == (low <= 0 <= high)
    True
    """

    model: str
    model_score: float
    value: float
    margin: float
    from_recalibration: bool = False
    selection_bias: float = 0.0
    mean_score: float | None = None

    @property
    def within_noise(self) -> bool:
        """Whether the interval includes zero.

        Examples
        --------
        >>> kb.Gain("a", 0.81, value=0.002, margin=0.003).within_noise
        True
        """
        return not abs(self.value) > self.margin

    @property
    def verdict(self) -> str:
        """The comparison in words.

        Examples
        --------
        >>> kb.Gain("a", 0.81, value=0.004, margin=0.003).verdict
        'a real gain'
        """
        if self.within_noise:
            return "within noise"
        if self.from_recalibration:
            return "from recalibration, not from blending"
        if self.value > 0:
            return "a real gain"
        return "the single model is better"


def gain_over_best(dataset: OOFDataset, decided: np.ndarray, score: float) -> Gain:
    name = dataset.best_model
    single = model_decided(dataset, name)
    if np.isclose(score, model_score := dataset.best_score, rtol=CLOSE, atol=0):
        # Scored afresh, as the blend is, so that equal predictions differ by exactly nothing.
        model_score = dataset.metric.score(dataset.truth.take(dataset.scored_rows), single)
    jackknife = _jackknife(dataset)
    bias = selection_bias(jackknife, dataset.model_scores, partial(model_decided, dataset), decided)
    value = dataset.metric.sign * (score - model_score) or 0.0
    # Luck makes the value too low by about the bias, which is itself uncertain by about its size.
    margin = float(np.hypot(jackknife.margin(decided, single), 2 * bias))
    return Gain(name, model_score, value, margin, selection_bias=bias)


def blend_gain(dataset: OOFDataset, held_out: CrossFitResult) -> Gain:
    gain = gain_over_best(dataset, held_out.decided, held_out.score)
    if len(dataset.names) > 1:
        gain = replace(gain, mean_score=dataset.plain_mean.best_score)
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
    """The default's stack, for one model alone."""

    name = "recalibration"

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return RidgePath.of(problem, nonlinear=True).fit(train_masks)


def model_decided(dataset: OOFDataset, name: str) -> np.ndarray:
    return dataset.decided(name)[dataset.scored_rows]


def paired_margin(dataset: OOFDataset, first: np.ndarray, second: np.ndarray) -> float:
    """Half the 95% interval for the difference in score between two predictions of the dataset's scored rows."""
    return _jackknife(dataset).margin(first, second)


def _jackknife(dataset: OOFDataset) -> Jackknife:
    rows, folds = dataset.order[dataset.scored_rows], dataset.folds
    steps = None if folds.steps is None else folds.steps[rows]
    return Jackknife.of(dataset.metric, dataset.truth.take(dataset.scored_rows), folds.numbers[rows], steps)
