"""How far chance moves the entries' scores on a given number of rows, and how far together.

All entries are scored on the same random subsets of the OOF rows. That needs only the metric's score, and gives the
covariance of the row losses where the metric has such losses (Politis, Romano and Wolf, Subsampling, 1999).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.ledger.order import only_order_counts, ranks
from kaggle_blend.store.ledger.sampling import OOFSample, draw_rows, sample_size, ties_of
from kaggle_blend.tasks.ground_truth import GroundTruth

DRAWS, MIN_DRAWS = 160, 20
MIN_ROWS_PER_DRAW, MAX_ROWS_PER_DRAW, CELLS_PER_DRAW = 250, 2_500, 10_000
# Enough to measure the distance between two submissions.
MAX_TEST_ROWS = 10_000


@dataclass(frozen=True)
class Evidence:
    """What is known of an entry's predictions. `test` is called only if some entry has no OOF."""

    oof: OOFSample | None
    test: Callable[[], np.ndarray | None]


@dataclass(frozen=True)
class Noise:
    """`draws` is `(draws, entries)`. Over the root of a number of rows, it is the scores' chance part there.

    `offsets` move each CV score to the rows that all entries predict, since blends of time folds skip the first.
    """

    draws: np.ndarray
    offsets: np.ndarray

    def error(self, differences: np.ndarray, *rows: float) -> np.ndarray:
        """The standard error of some differences of `draws`, summed over separate sets of rows."""
        return np.sqrt(np.mean(differences**2, axis=0) * sum(1 / count for count in rows))


def estimate_noise(artifacts: Artifacts, entries: Sequence[Evidence], models: Sequence[Evidence]) -> Noise | None:
    """`models` serve only to measure the noise. None if too few of them and of the entries have OOF predictions."""
    count, entries = len(entries), [*entries, *models]
    known = {place: entry.oof for place, entry in enumerate(entries) if entry.oof}
    if not known or not artifacts.can_score:
        return None
    scorer, rows = artifacts.metric, reduce(np.intersect1d, (oof.rows for oof in known.values()))
    if len(rows) < MIN_DRAWS:
        return None
    truth = artifacts.truth.take(rows)
    decided = [scorer.decide_model(truth, oof.values[np.searchsorted(oof.rows, rows)]) for oof in known.values()]
    measured = _subsample(scorer, truth, decided)
    if measured is None:
        return None
    draws, offsets = np.zeros((len(measured), len(entries))), np.zeros(len(entries))
    draws[:, list(known)] = measured
    for (place, oof), y_pred in zip(known.items(), decided, strict=True):
        if len(oof.rows) > len(rows):
            offsets[place] = scorer.score(truth, y_pred) - scorer.score_model(
                artifacts.truth.take(oof.rows), oof.values
            )
    if len(known) < len(entries) and not _fill_in(draws, list(known), [_sketch(artifacts, e.test()) for e in entries]):
        return None
    return Noise(draws[:, :count], offsets[:count])


def _subsample(scorer: Scorer, truth: GroundTruth, decided: Sequence[np.ndarray]) -> np.ndarray | None:
    count, ties, rng = len(truth), ties_of(truth), np.random.default_rng(0)
    if ties is None:
        ties = None
    else:
        ties = np.unique(ties, return_inverse=True)[1]
    size = min(count // 2, int(np.clip(CELLS_PER_DRAW // truth.task.width, MIN_ROWS_PER_DRAW, MAX_ROWS_PER_DRAW)))
    while True:
        subsets = [draw_rows(count, size, ties, rng) for _ in range(DRAWS)]
        scores = np.array([_scores(scorer, truth.take(rows), [y_pred[rows] for y_pred in decided]) for rows in subsets])
        is_scored = np.isfinite(scores).all(axis=1)
        # A small subset may lack a rare class.
        if is_scored.all() or size == count // 2:
            break
        size = min(count // 2, 4 * size)
    drawn = np.mean([len(rows) for rows in subsets])
    if is_scored.sum() < MIN_DRAWS or not 0 < drawn < count:
        return None
    return (scores[is_scored] - scores[is_scored].mean(axis=0)) / np.sqrt(1 / drawn - 1 / count)


def _scores(scorer: Scorer, truth: GroundTruth, decided: Sequence[np.ndarray]) -> list[float]:
    try:
        return [scorer.score(truth, y_pred) for y_pred in decided]
    except BlendError:  # A user's metric may refuse a subset.
        return [np.nan] * len(decided)


def _sketch(artifacts: Artifacts, test: np.ndarray | None) -> np.ndarray | None:
    """Some test predictions, on a scale where two submissions' distance follows that of their row losses."""
    if test is None:
        return None
    size = min(MAX_TEST_ROWS, sample_size(artifacts.task.width) // 2)
    values = test[draw_rows(len(test), size, None, np.random.default_rng(0))].astype(float)
    prediction, scorer = artifacts.task.prediction, artifacts.metric
    values = prediction.for_width(min(prediction.widths)).encode(values)
    if only_order_counts(artifacts):
        values = ranks(values)
    return (values.round() if scorer.response == "labels" else values).ravel()


def _fill_in(draws: np.ndarray, known: list[int], sketches: Sequence[np.ndarray | None]) -> bool:
    """An entry with no OOF moves as the nearest one with OOF does, plus a part that grows with their distance.

    The noise for a unit of distance is measured between the entries that have OOF.
    """
    rng = np.random.default_rng(0)
    anchors = {place: sketch for place in known if (sketch := sketches[place]) is not None}
    pairs = [
        (np.std(draws[:, first] - draws[:, second]), np.linalg.norm(anchors[first] - anchors[second]))
        for first, second in zip(anchors, list(anchors)[1:], strict=False)
    ]
    if not (pairs := [(spread, distance) for spread, distance in pairs if spread and distance]):
        return False
    spreads, distances = np.transpose(pairs)
    # One set of random directions for all, so that two near-copies move together.
    directions = rng.standard_normal((len(draws), len(next(iter(anchors.values())))), np.float32)
    for place, sketch in enumerate(sketches):
        if place in known:
            continue
        if sketch is None:
            draws[:, place] = draws[:, known].mean(axis=1) + np.median(spreads) * rng.standard_normal(len(draws))
        else:
            nearest = min(anchors, key=lambda other: float(np.linalg.norm(sketch - anchors[other])))
            step = (sketch - anchors[nearest]).astype(np.float32)
            draws[:, place] = draws[:, nearest] + np.median(spreads / distances) * (directions @ step)
    return True
