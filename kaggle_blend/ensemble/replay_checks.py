"""Noticing slips in fresh predictions, by the summaries of those that the blend was made from.

A hidden test set may truly differ. So a moderate difference counts only if a known slip explains it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.ensemble.summaries import LEVELS, MAX_ROWS, InputSummary, sample_columns, summarize
from kaggle_blend.tasks.links import inverse_link
from kaggle_blend.tasks.prediction_types import PredictionType

# Differences between distributions are Kolmogorov-Smirnov distances. A shift of one deviation gives 0.38.
SMALL, LARGE, HUGE = 0.12, 0.3, 0.6
# A slip explains a difference if undoing it leaves no more than this share.
EXPLAINED = 0.4
UNLIKELY = 1e-6
MIN_ROWS_FOR_RANGE, MIN_ROWS_FOR_TIES, MIN_ROWS = 3, 5, 20
MAX_SUSPECTS = 10


@dataclass(frozen=True)
class _Input:
    name: str
    sample: np.ndarray
    now: InputSummary
    before: InputSummary

    @property
    def noise(self) -> float:
        """The distance that chance exceeds once in a thousand times."""
        return 1.95 * (1 / self.now.rows + 1 / self.before.rows) ** 0.5

    def distance(self, sample: np.ndarray) -> float:
        return max(map(_distance, sample.T, self.before.quantiles))

    def is_explained_by(self, repaired: np.ndarray, at_least: float) -> bool:
        distance = self.distance(self.sample)
        if distance <= max(at_least, self.noise) or self.distance(repaired) >= EXPLAINED * distance:
            return False
        # Drift can look like a slip in the bulk of the values, but then undoing it overshoots in the tail.
        known = np.array(self.before.quantiles)
        overshoot = np.mean(repaired > known[:, -1] + np.ptp(known, axis=1) / 4)
        return bool(distance > HUGE or overshoot <= 3 / self.before.rows + 2 / self.now.rows)


def suspicions(
    samples: Mapping[str, np.ndarray], before: Mapping[str, InputSummary], prediction: PredictionType
) -> dict[str, str]:
    """A message for each input that looks wrong."""
    summaries = summarize(samples, folds=0)
    inputs = [_Input(name, samples[name], summaries[name], before[name]) for name in samples]
    found: dict[str, str] = {}
    for name, message in (*_duplicates(inputs), *_swapped_models(inputs)):
        found.setdefault(name, message)
    for one in inputs:
        if one.name not in found and (
            slip := _ties(one, prediction)
            or _swapped_columns(one, prediction)
            or _scale(one, prediction)
            or _rescaled_copy(one)
        ):
            found[one.name] = f"{one.name!r} {slip}"
    # One wrong input lowers the agreement of all the others.
    return found or dict(_disagreement(inputs))


def _distance(values: np.ndarray, quantiles: list[float]) -> float:
    ordered, known = np.sort(values), np.array(quantiles)
    # Averaging over folds moves tied values a little, which would otherwise count as a great difference.
    slack = 0.01 * (known[-3] - known[2]) + 1e-12 * np.abs(known) + 1e-9 * (known[-1] - known[0])
    below = np.searchsorted(ordered, known - slack, "left") / len(ordered)
    up_to = np.searchsorted(ordered, known + slack, "right") / len(ordered)
    return float(max((below - LEVELS).max(), (LEVELS - up_to).max()))


def _same_rows(now: InputSummary, before: InputSummary) -> bool:
    tolerance = 1e-3 * np.ptp(before.check_values)
    return now.rows == before.rows and bool(
        np.abs(np.subtract(now.check_values, before.check_values)).max() < tolerance
    )


def _duplicates(inputs: list[_Input]) -> Iterator[tuple[str, str]]:
    seen: dict[bytes, _Input] = {}
    for one in inputs:
        first = seen.setdefault(one.sample.tobytes(), one)
        varied = len(np.unique(one.sample[:100], axis=0)) >= MIN_ROWS_FOR_TIES and one.before.tied < 0.1
        if varied and not one.now.whole and first.before.quantiles != one.before.quantiles:
            yield one.name, f"{one.name!r} has the same predictions as {first.name!r}. Give each model its own."


def _swapped_models(inputs: list[_Input]) -> Iterator[tuple[str, str]]:
    changed = [one for one in inputs if not _same_rows(one.now, one.before)]
    changed.sort(key=lambda one: -one.distance(one.sample) - abs(_agreement(one.now) - _agreement(one.before)))
    for first, second in combinations(changed[:MAX_SUSPECTS], 2):
        for one, other in ((first, second), (second, first)):
            if _same_rows(one.now, other.before) or (_looks_like(one, other) and _looks_like(other, one)):
                yield one.name, f"{one.name!r} looks as {other.name!r} did. Check that the models are not swapped."


def _agreement(summary: InputSummary) -> float:
    """On Fisher's scale, where its error depends on the number of rows alone."""
    return float(np.arctanh(np.clip(summary.agreement, -0.999, 0.999)).mean())


def _looks_like(one: _Input, other: _Input) -> bool:
    if one.now.rows < MIN_ROWS:
        return False
    to_own, to_other = (abs(_agreement(one.now) - _agreement(known.before)) for known in (one, other))
    if to_own > 0.2 + 2 * one.noise and to_other < EXPLAINED * to_own:
        return True
    to_own, to_other = one.distance(one.sample), other.distance(one.sample)
    return to_own > max(SMALL, one.noise) and to_other < EXPLAINED * to_own


def _ties(one: _Input, prediction: PredictionType) -> str | None:
    def is_unlikely(share_before: float) -> bool:
        return one.now.rows >= MIN_ROWS_FOR_TIES and share_before ** (one.now.rows - 1) < UNLIKELY

    if one.now.tied == 1 and is_unlikely(one.before.tied):
        return "is constant, which it was not when the blend was made. Check that its inference ran."
    if prediction.target.classes and one.now.whole == 1 and is_unlikely(one.before.whole):
        return "holds hard labels, which it did not when the blend was made. Give its probabilities or raw values."
    if one.now.rows >= MIN_ROWS and one.now.tied > one.before.tied + LARGE + one.noise:
        return f"is constant in {one.now.tied:.0%} of the rows. Check that its inference reached every row."
    return None


def _swapped_columns(one: _Input, prediction: PredictionType) -> str | None:
    if one.now.rows < MIN_ROWS:
        return None
    if prediction.target.is_binary and one.is_explained_by(1 - one.sample, LARGE + one.noise):
        return "looks like the probability of the other class. Check that the classes are not swapped."
    columns, quantiles = one.sample.T, one.before.quantiles
    moved = [
        distance > LARGE + one.noise and min(_distance(column, other) for other in quantiles) < EXPLAINED * distance
        for column, distance in zip(columns, map(_distance, columns, quantiles), strict=True)
    ]
    if sum(moved) > 1:
        return (
            "looks as if its columns were swapped. Give the classes or targets in the order of its saved predictions."
        )
    return None


def _scale(one: _Input, prediction: PredictionType) -> str | None:
    now, before = np.array(one.now.quantiles), np.array(one.before.quantiles)
    column = int(np.argmax(list(map(_distance, one.sample.T, one.before.quantiles))))
    change = "runs from {:.4g} to {:.4g}, and ran from {:.4g} to {:.4g} when the blend was made".format(
        *now[column, [0, -1]], *before[column, [0, -1]]
    )
    if one.now.rows >= MIN_ROWS:
        for cure, repaired in _repairs(one, prediction):
            if one.is_explained_by(repaired, SMALL):
                return f"{change}. {cure}"
    if (
        one.now.rows >= MIN_ROWS
        and one.distance(one.sample) > max(SMALL / 2, one.noise / 2)
        and _are_ranks(now, one.now.rows)
    ):
        return f"{change}. It is spread evenly, as ranks are: give its own values."
    span, gap = before[:, -1] - before[:, 0], np.maximum(now[:, 0] - before[:, -1], before[:, 0] - now[:, -1])
    is_outside = one.now.rows >= MIN_ROWS_FOR_RANGE and ((gap > span / 4) & (span > 0)).any()
    distance = one.distance(one.sample) if one.now.rows >= MIN_ROWS else 0
    # The middle half of the values is wider than nearly all of them were.
    is_wider = (
        distance > max(SMALL, one.noise) and (now[:, 15] - now[:, 5] > 1.5 * (before[:, 19] - before[:, 1])).all()
    )
    if is_outside or is_wider or distance > HUGE + one.noise:
        return f"{change}. Check its scale: a log, a sum over folds, or other units."
    return None


def _rescaled_copy(one: _Input) -> str | None:
    """On the rows that the blend was made for, even a slip that leaves the distribution alone is seen."""
    now, before = np.array(one.now.check_values), np.array(one.before.check_values)
    if one.now.rows != one.before.rows or len(np.unique(before)) < len(before):
        return None
    slope, offset = np.polyfit(before - before.mean(), now, 1)
    is_line = np.abs(slope * (before - before.mean()) + offset - now).max() < 1e-3 * abs(slope) * np.median(
        np.diff(np.sort(before))
    )
    if not is_line or np.abs(now - before).max() < 0.02 * np.ptp(before):
        return None
    slip = "reversed. Check its class or sign" if slope < 0 else f"shifted or scaled (by {slope:.3g}). Check its units"
    return f"holds the predictions that the blend was made from, but {slip}."


def _are_ranks(quantiles: np.ndarray, rows: int) -> bool:
    """Far more even than a sample of any distribution would be."""
    shares = (quantiles - quantiles[:, :1]) / np.ptp(quantiles, axis=1, keepdims=True).clip(1e-300)
    # Of more rows than a summary looks at, even ranks are a sample.
    return bool(np.abs(shares - LEVELS).max() < (0.2 if rows < MAX_ROWS else 1.5) / np.sqrt(rows))


def _repairs(one: _Input, prediction: PredictionType) -> Iterator[tuple[str, np.ndarray]]:
    if prediction.has_spread_columns:
        is_spread = sample_columns(prediction) >= len(prediction.target.names)
        roots = np.where(is_spread, np.sqrt(np.abs(one.sample)), one.sample)
        yield "It looks like a variance: give its square root, the standard deviation.", roots
    if not prediction.has_target_units or prediction.target.is_binary:
        yield "It looks as if its sign had been turned.", -one.sample
        yield "It looks like logits, and held probabilities: apply a sigmoid.", inverse_link(one.sample, "logit")
        if one.sample.min() >= 0 and one.sample.max() <= 1:
            proba = one.sample.clip(1e-12, 1 - 1e-12)
            yield "It looks like probabilities, and held logits: leave out the sigmoid.", np.log(proba / (1 - proba))
    yield "It looks like a sum over folds: divide it by their number.", one.sample / one.before.folds
    yield "It looks as if it had been divided by the number of folds twice.", one.sample * one.before.folds
    if not prediction.holds_probabilities:
        # Clipped where exp would overflow.
        unlogged = np.exp(one.sample.clip(max=700))
        yield "It looks like a log scale: apply np.expm1.", unlogged - 1
        yield "It looks like a log scale: apply np.exp.", unlogged
        yield "It looks as if np.expm1 had been applied once too often.", np.log1p(one.sample.clip(0))


def _disagreement(inputs: list[_Input]) -> Iterator[tuple[str, str]]:
    falls = []
    for one in inputs:
        for now, before in zip(one.now.agreement, one.before.agreement, strict=True):
            if one.now.rows >= MIN_ROWS and before > 0.5 and now < 0.3 * before and before - now > 2 * one.noise:
                falls.append((before - now, one.name, now, before))
    if falls:
        _, name, now, before = max(falls)
        message = (
            f"{name!r} has a correlation of {now:.2f} with the other inputs, and had {before:.2f} when the blend "
            "was made. Check that none of them has its classes swapped, its sign turned or its rows in another order."
        )
        yield name, message
