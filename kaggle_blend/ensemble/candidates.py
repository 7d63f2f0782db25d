"""Writing what the cross-fit supports: the best single model and the plain mean are candidates too.

A candidate that wins by luck would be the worse blend and have a flattering score, so luck must be ruled out.

The best model is written if it is ahead at all and a clear winner, or among close rivals by more than their luck and
the 95% margin. The mean is written if it is ahead by that margin, under a metric of values or probabilities.

In time order a stack learns its level from a few periods, however many rows they have. So it must be clearly ahead of
the best model in each, or a weighted average takes its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.cross_fit import CrossFitResult, FitResult, fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.gain import model_decided, paired_margin
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.optim.simplex import fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.fold_scales import Aligned

# Scoring every model of a large problem takes as long as the fit. There only one with this weight is looked at.
MIN_LARGE_WEIGHT = 1 / 3
# The paired noise is measured for so many rivals, and the largest stands for the rest.
MEASURED_RIVALS = 3
# A winner is clear if its rivals' expected leads add up to less than this share of a standard error.
MAX_CLEAR_LUCK = 0.2
STANDARD_ERRORS_IN_MARGIN = 2.0
# The share of the best model's error that a stack must save in each period.
MIN_PERIOD_GAIN = 0.03


def fit_supported(dataset: OOFDataset, method: Method, crossfit: bool = True) -> FitResult:
    fit = fit_blend(dataset, method, crossfit)
    # The cross-fit understates what `thorough`'s corrections gain.
    is_corrected = any(combiner.is_corrected for combiner in fit.recipe.combiners)
    if not method.gives_way or fit.held_out is None or len(dataset.names) == 1 or is_corrected:
        return fit
    dataset, held_out, count = fit.dataset, fit.held_out, len(dataset.names)
    is_large = dataset.columns[0].is_large
    if not is_large and _mean_is_ahead(dataset, held_out):
        fit = _with_weights(dataset, method, np.full(count, 1 / count))
        held_out = fit.held_out or held_out
    in_time_order = dataset.folds.in_time_order
    is_in_doubt = not is_large or in_time_order or _lead(dataset, _score_of_heaviest(fit), held_out) > 0
    is_behind = is_in_doubt and _best_is_ahead(dataset, held_out)
    if not is_behind and in_time_order and _is_unsteady_stack(fit, held_out):
        fit = fit_blend(dataset, _AsAverage(method))
        is_behind = _best_is_ahead(dataset, fit.held_out or held_out)
    if is_behind:
        return _with_weights(dataset, method, np.eye(count)[dataset.names.index(dataset.best_model)])
    return fit


def _is_unsteady_stack(fit: FitResult, held_out: CrossFitResult) -> bool:
    """Whether some period gives it no clear lead over the best model."""
    dataset, metric = fit.dataset, fit.dataset.metric
    if metric.loss is None or metric.order_only or all(isinstance(one, Average) for one in fit.recipe.combiners):
        return False
    best, start = model_decided(dataset, dataset.best_model), dataset.scored_rows.start
    for split in dataset.splits:
        truth, rows = dataset.truth.take(split.rows), slice(split.rows.start - start, split.rows.stop - start)
        ours, theirs = (metric.signed_score(truth, decided[rows]) for decided in (held_out.decided, best))
        if ours < theirs + MIN_PERIOD_GAIN * abs(theirs) * (not metric.greater_is_better):
            return True
    return False


def _lead(dataset: OOFDataset, score: float, held_out: CrossFitResult) -> float:
    return dataset.metric.sign * (score - held_out.score)


def _standard_error(dataset: OOFDataset, first: np.ndarray, second: np.ndarray) -> float:
    return paired_margin(dataset, first, second) / STANDARD_ERRORS_IN_MARGIN


def _mean_is_ahead(dataset: OOFDataset, held_out: CrossFitResult) -> bool:
    """Metrics of ranks and labels move in steps, so that there a lead would mostly be luck."""
    if dataset.metric.response not in ("values", "probabilities", "distribution"):
        return False
    mean = dataset.plain_mean
    lead = _lead(dataset, mean.best_score, held_out)
    return lead > 0 and lead > paired_margin(dataset, model_decided(mean, mean.best_model), held_out.decided)


def _best_is_ahead(dataset: OOFDataset, held_out: CrossFitResult) -> bool:
    """Any lead will do for a clear winner. The first among close rivals must be ahead beyond all doubt."""
    lead = _lead(dataset, dataset.best_score, held_out)
    if not lead > 0:
        return False
    (best, score), *rivals = dataset.model_scores.items()
    decided = model_decided(dataset, best)
    errors = [_standard_error(dataset, decided, model_decided(dataset, name)) for name, _ in rivals[:MEASURED_RIVALS]]
    errors += [max(errors)] * (len(rivals) - len(errors))
    luck = sum(_expected_lead(abs(score - other), error) for (_, other), error in zip(rivals, errors, strict=True))
    return luck < MAX_CLEAR_LUCK * max(errors) or lead > luck + paired_margin(dataset, decided, held_out.decided)


def _expected_lead(gap: float, error: float) -> float:
    """Of a rival that is `gap` behind: the mean of its true lead where it has one, and of 0 where it has none."""
    if not error or np.isnan(gap):
        return 0.0
    return error * NormalDist().pdf(gap / error) - gap * NormalDist().cdf(-gap / error)


def _score_of_heaviest(fit: FitResult) -> float:
    """NaN unless the blend leans on one model."""
    weights = list((fit.recipe.weights() or {}).values())
    if max(weights, default=0) < MIN_LARGE_WEIGHT:
        return np.nan
    return fit.dataset.select([int(np.argmax(weights))]).best_score


@dataclass(frozen=True)
class _InPlaceOf(Method):
    """One combiner for every training set, under the name of the method that gave way to it."""

    method: Method
    combiner: Combiner

    @property
    def name(self) -> str:
        return self.method.name

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return [self.combiner] * len(train_masks)


@dataclass(frozen=True)
class _AsAverage(Method):
    """The best weighted average, under the name of the method that gave way to it."""

    method: Method

    @property
    def name(self) -> str:
        return self.method.name

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return [Average(weights) for weights in fit_weights(problem, train_masks)]


def _with_weights(dataset: OOFDataset, method: Method, weights: np.ndarray) -> FitResult:
    aligned = [name for name, weight in zip(dataset.names, weights, strict=True) if weight and name in dataset.aligned]
    combiner = Aligned(Average(weights), aligned) if aligned else Average(weights)
    return fit_blend(dataset, _InPlaceOf(method, combiner))
