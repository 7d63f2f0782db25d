"""What the learners see. A cell is one row's score for one class, so one learner serves every class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.matrix.blocks import Link, PredictionSource, apply_link
from kaggle_blend.ensemble.remedies.fold_scales import Aligned
from kaggle_blend.tasks.links import inverse_link

# Far enough out that a blend's probabilities keep their order.
SCORE_CLIP = 1e-15
KNOT_ROWS, KNOTS = 20_000, 256
# The network gets at most so many inputs from the original columns, and so many cosines from each.
BASIS_WIDTH, MAX_COSINES, MAX_LEVELS = 192, 8, 128


def scores_of(output: np.ndarray, link: Link) -> np.ndarray:
    if link == "identity":
        return output
    proba = output.clip(SCORE_CLIP, 1 - SCORE_CLIP)
    return np.log(proba / (1 - proba) if link == "logit" else proba)


def main_directions(linked: np.ndarray, count: int) -> np.ndarray:
    """`(views, models)` weights: each model if they are few, else their mean and its main departures from it."""
    models = len(linked)
    if models <= count:
        return np.eye(models)
    apart = (linked - linked.mean(axis=0)).reshape(models, -1).astype(float)
    components = np.linalg.eigh(apart @ apart.T)[1][:, : -count - 1 : -1].T
    return 1 / models + components - components.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class _Views(Combiner):
    link: Link
    directions: np.ndarray

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return columns.sums(self.link, self.directions)


def model_views(start: Combiner, link: Link, directions: np.ndarray, columns: PredictionSource) -> np.ndarray:
    """`(columns, views, rows)`, with a model's folds on one scale wherever `start` puts them so."""
    views = _Views(link, directions)
    return (replace(start, inner=views) if isinstance(start, Aligned) else views).combine(columns)


@dataclass(frozen=True)
class Basis:
    """Original columns for the network: a flag for each level of a short column, else its quantile and cosines.

    For each column, `knots` are its levels if `cosines` is 0, and otherwise its quantiles.
    """

    knots: Annotated[list[np.ndarray], Stored(read=lambda stored: [np.array(knots, np.float32) for knots in stored])]
    cosines: list[int]
    has_gaps: list[bool]

    @classmethod
    def of(cls, features: np.ndarray) -> "Basis":
        sample = features[:: max(1, len(features) // KNOT_ROWS)].T
        known = [np.sort(column[~np.isnan(column)]) for column in sample]
        levels = [np.unique(column) for column in known]
        knots, cosines, room = list(levels), [0] * len(levels), BASIS_WIDTH
        # What the short columns leave of their share goes to the longer ones.
        for done, column in enumerate(np.argsort(list(map(len, levels)), kind="stable").tolist()):
            share = max(1, room // (len(levels) - done))
            spare = room - MAX_COSINES * (len(levels) - done - 1)
            if len(levels[column]) > min(max(share, spare), MAX_LEVELS):
                knots[column] = known[column][np.linspace(0, len(known[column]) - 1, KNOTS).astype(int)]
                cosines[column] = min(share, MAX_COSINES)
            room -= cosines[column] or len(levels[column])
        return cls(knots, cosines, [len(values) < sample.shape[1] for values in known])

    def expand(self, features: np.ndarray) -> np.ndarray:
        """`(rows, inputs)`, each of about unit size."""
        parts = [np.empty((len(features), 0), np.float32)]
        for column, knots, cosines, has_gaps in zip(features.T, self.knots, self.cosines, self.has_gaps, strict=True):
            gaps = np.isnan(column)[:, None]
            if has_gaps:
                parts.append(gaps * np.float32(2))
            if not cosines:
                parts.append((column[:, None] == knots) * np.float32(2))
                continue
            levels, places = np.unique(knots, return_inverse=True)
            middles = (np.cumsum(counts := np.bincount(places)) - counts / 2) / len(knots)
            angles = (np.pi * np.interp(column, levels, middles)).astype(np.float32)[:, None]
            waves = np.cos(angles * np.arange(1, cosines + 1, dtype=np.float32)) * np.float32(2**0.5)
            parts.append(np.where(gaps, np.float32(0), waves))
        return np.hstack(parts)


@dataclass(frozen=True)
class Inputs:
    """Some rows' `(columns, rows)` scores of the blend, `(columns, views, rows)` of the models, and original columns.

    `expanded` is those columns in a `Basis`. `center` is taken off the scores, to spare float32.
    """

    link: Link
    scores: np.ndarray
    views: np.ndarray
    features: np.ndarray
    expanded: np.ndarray
    center: float

    @cached_property
    def predictions(self) -> np.ndarray:
        """`(columns, rows, inputs)`: the score, the spread of the models' distances from it, and those distances."""
        # The models come through the link's clip, so the score that they are measured from does too.
        if self.link == "identity":
            clipped = self.scores
        else:
            clipped = apply_link(inverse_link(self.scores, self.link), self.link)
        distances = self.views - clipped[:, None]
        parts = [(self.scores - self.center)[:, None], distances.std(axis=1, keepdims=True), distances]
        return np.ascontiguousarray(np.concatenate(parts, axis=1).transpose(0, 2, 1), np.float32)

    def table(self, with_models: bool, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """`(cells, inputs)` for trees, class after class."""
        predictions = self.predictions[:, rows, : None if with_models else 1]
        classes, count = predictions.shape[:2]
        parts = [predictions, np.broadcast_to(self.features[rows], (classes, count, self.features.shape[1]))]
        if classes > 1:
            parts.append(np.broadcast_to(np.arange(classes)[:, None, None], (classes, count, 1)))
        return np.concatenate(parts, axis=2, dtype=np.float32).reshape(classes * count, -1)
