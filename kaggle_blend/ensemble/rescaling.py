"""Bringing scores of any sign and scale to one scale, by a rising function for each model and column."""

from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.codec import FloatArray
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import GroundTruth, group_means
from kaggle_blend.tasks.links import Link, inverse_link
from kaggle_blend.tasks.prediction_types import RANKING_OVERSHOOT, Probabilities, Scores

# Knots are evenly spaced in normal scores, and reach as far out as leaves this many rows beyond them.
KNOTS, TAIL_ROWS = 65, 5
MAX_SORTED_ROWS = 200_000
# Log odds for each standard deviation of a model's normal scores.
MIN_SLOPE, MAX_SLOPE = 0.1, 6.0
# Of the overall standard deviation.
MIN_WITHIN_SPREAD = 0.6


@dataclass(frozen=True)
class Rescaling:
    """Straight lines through the knots, which go on beyond them, and then the inverse of `link`."""

    knots: FloatArray
    values: FloatArray
    link: Link = "identity"

    def apply(self, scores: np.ndarray) -> np.ndarray:
        knots, values = self.knots, self.values
        # The mean slope, since that of the last piece may be wild where scores pile up at an end.
        slope = (values[-1] - values[0]) / (knots[-1] - knots[0])
        beyond = slope * (scores - scores.clip(knots[0], knots[-1]))
        return inverse_link(
            np.interp(scores, knots, values) + (_tamed(beyond) if knots[2:].size else beyond), self.link
        )


def _tamed(beyond: np.ndarray) -> np.ndarray:
    """A heavy tail keeps its order, and does not outweigh the other models."""
    outside = np.flatnonzero(beyond)
    beyond[outside] = np.sign(beyond[outside]) * np.log1p(np.abs(beyond[outside])) / 4
    return beyond


# For each model that needs it, one for each column.
Rescalings = dict[str, list[Rescaling]]


def takes_any_scale(truth: GroundTruth, order_only: bool) -> bool:
    """Whether models may be on any scale. `order_only` is the metric's."""
    prediction = truth.task.prediction
    return isinstance(prediction, Scores) or (order_only and isinstance(prediction, Probabilities))


def fit_rescalings(models: dict[str, np.ndarray], truth: GroundTruth) -> Rescalings:
    """From each model's `(columns, rows)`."""
    sample = np.arange(len(truth))
    if len(truth) > MAX_SORTED_ROWS:
        sample = np.sort(np.random.default_rng(0).choice(len(truth), MAX_SORTED_ROWS, replace=False))
    prediction = truth.task.prediction

    def of_model(columns: np.ndarray) -> list[Rescaling]:
        if isinstance(prediction, Scores):
            by = None if truth.by is None else truth.by[sample]
            return [_of_scores(column[sample].astype(float), prediction.order_only, by) for column in columns]
        y = truth.y[sample].reshape(len(sample), -1).T
        return [
            _probabilities(column[sample].astype(float), answers) for column, answers in zip(columns, y, strict=True)
        ]

    return dict(zip(models, thread_map(of_model, models.values()), strict=True))


def rescalings_of(values: np.ndarray, truth: GroundTruth) -> list[Rescaling]:
    """From one model's `(rows, columns)`, in which a NaN is passed over."""
    given = ~np.isnan(values)
    if given.all():
        return fit_rescalings({"": values.T}, truth)[""]
    return [
        fit_rescalings({"": column[None, rows]}, target_truth.take(rows))[""][0]
        if rows.any()
        else _standard_scores(np.zeros(1))
        for column, rows, target_truth in zip(values.T, given.T, truth.by_target(), strict=True)
    ]


def needs_rescaling(truth: GroundTruth, span: tuple[float, float]) -> bool:
    """Of a model whose lowest and highest values are `span`, where `takes_any_scale`."""
    return isinstance(truth.task.prediction, Scores) or span[0] < -RANKING_OVERSHOOT or span[1] > 1 + RANKING_OVERSHOOT


def _of_scores(scores: np.ndarray, order_only: bool, by: np.ndarray | None) -> Rescaling:
    """A metric by group ignores each group's level. Where that is most of a model's spread, it sets no scale here."""
    if order_only:
        overall = _normal_scores(scores)
    else:
        overall = _standard_scores(scores)
    if by is None or not 0 < (spreads := _group_spreads(overall.apply(scores), by)).mean() < MIN_WITHIN_SPREAD:
        return overall
    # Normal scores would squeeze the groups at either end, unless the scores' tails need that.
    straight = _standard_scores(scores)
    straight_spreads = _group_spreads(straight.apply(scores), by)
    if straight_spreads.std() * spreads.mean() < spreads.std() * straight_spreads.mean():
        overall, spreads = straight, straight_spreads
    return replace(overall, values=overall.values / spreads.mean())


def _group_spreads(scores: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The standard deviation within each group of several rows, or a lone 0."""
    sizes = np.bincount(by)
    squares = np.bincount(by, (scores - group_means(scores[:, None], by)[:, 0]) ** 2)
    if sizes.max() > 1:
        return np.sqrt(squares[sizes > 1] / (sizes[sizes > 1] - 1))
    return np.zeros(1)


def _standard_scores(scores: np.ndarray) -> Rescaling:
    mean = scores.mean()
    return Rescaling(np.array([mean, mean + (scores.std() or max(abs(mean), 1))]), np.array([0.0, 1.0]))


def _normal_scores(scores: np.ndarray) -> Rescaling:
    from scipy.special import ndtr, ndtri

    ordered = np.sort(scores)
    reach = -ndtri(min(TAIL_ROWS / len(scores), 0.1))
    knots = np.unique(ordered[(ndtr(np.linspace(-reach, reach, KNOTS)) * len(scores)).astype(int)])
    if len(knots) < 3:
        return _standard_scores(scores)
    middles = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return Rescaling(knots, ndtri(middles / len(scores)))


def _probabilities(scores: np.ndarray, y: np.ndarray) -> Rescaling:
    """Normal scores, made log odds by linear discriminant analysis."""
    normal = _normal_scores(scores)
    low, high = (normal.apply(scores[y == code]) for code in (0, 1))
    slope, intercept = 1.0, 0.0
    if len(low) and len(high):
        variance = (len(low) * low.var() + len(high) * high.var()) / (len(low) + len(high))
        slope = float(np.clip((high.mean() - low.mean()) / (variance or 1), MIN_SLOPE, MAX_SLOPE))
        intercept = np.log(len(high) / len(low)) - slope * (high.mean() + low.mean()) / 2
    return Rescaling(normal.knots, slope * normal.values + intercept, "logit")


def rescaled(values: np.ndarray, rescalings: list[Rescaling]) -> np.ndarray:
    """Of one model's `(rows, columns)`."""
    return np.array([one.apply(column) for one, column in zip(rescalings, values.T, strict=True)]).T
