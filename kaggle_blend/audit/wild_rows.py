"""A few test predictions that lie far from the other models', where no OOF prediction does."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from kaggle_blend.audit.repairs import Repair
from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.errors import pluralize

# A wild row is this many times further from the peers than any OOF row, and than all but a few test rows.
MIN_DISTANCE, MAX_WILD_SHARE = 2.0, 0.02
PEERS = 3


def wild_rows(
    samples: Sequence[PredictionSample], sampler: RowSampler, read_test: Callable[[str], np.ndarray]
) -> Iterator[tuple[str, Repair]]:
    """For each model that has some, a repair that gives those rows the median of its calmest peers."""
    prediction = sampler.prediction
    if len(samples) < 2 or prediction.holds_probabilities or not prediction.has_target_units:
        return
    if sampler.task.classes:
        y = sampler.y
    else:
        y = sampler.artifacts.truth.y
    lowest, highest = float(np.nanmin(y)), float(np.nanmax(y))
    spans = np.array([sample.facts.test_span for sample in samples])
    excess = np.maximum(spans[:, 1] - highest, lowest - spans[:, 0])
    calmest = np.argsort(excess, kind="stable")[: PEERS + 1]
    for model in np.flatnonzero(excess > max(excess.min(), 0)).tolist():
        sample, peers = samples[model], [samples[other] for other in calmest if other != model][:PEERS]
        rows = covered_by(sample, *peers)
        oof, usual = sample.oof[:, rows], np.median([peer.oof[:, rows] for peer in peers], axis=0)
        limit = MIN_DISTANCE * np.nanmax(np.abs(oof - usual))
        # The spans are known already, so most models are passed without reading them.
        if excess[model] - max(excess.min(), 0) < limit / 2:
            continue
        test, *others = (read_test(one.name) for one in (sample, *peers))
        if any(other.shape[1] != prediction.width for other in (test, *others)):
            continue
        median = np.median(others, axis=0)
        points = prediction.point(test)
        distances = np.abs(points - prediction.point(median)).max(axis=1)
        limit = max(limit, MIN_DISTANCE * np.quantile(distances, 1 - MAX_WILD_SHARE, method="lower"))
        outside = np.maximum(points - highest, lowest - points).max(axis=1)
        # Of two models that differ, the one further from the targets is the wild one.
        median_outside = np.maximum(prediction.point(median) - highest, lowest - prediction.point(median)).max(axis=1)
        if len(wild := np.flatnonzero((distances > limit) & (outside > np.maximum(median_outside, 0)))):
            worst = wild[distances[wild].argmax()]
            value, row = max(points[worst], key=abs), sampler.artifacts.test_rows.describe(worst)
            slip = (
                f"wild in {pluralize(len(wild), 'row')} ({value:.4g} for {row}, and the target runs from "
                f"{lowest:.4g} to {highest:.4g})"
            )
            yield sample.name, _replacing(wild, median[wild], slip)


def _replacing(rows: np.ndarray, values: np.ndarray, slip: str) -> Repair:
    def apply(test: np.ndarray) -> np.ndarray:
        test = test.copy()
        test[rows] = values
        return test

    return Repair("test-outliers", slip, "given the other models' values there", apply)
