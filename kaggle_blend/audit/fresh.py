"""Slips in fresh predictions on replay, by the summaries of those that the blend was made from.

A hidden test set may truly differ. So a slip is repaired, or stops the replay, only where no such set could mimic it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from kaggle_blend.audit.repairs import Repair, value_repairs
from kaggle_blend.audit.statistics import distance
from kaggle_blend.ensemble.summaries import LEVELS, MAX_ROWS, InputSummary, sample_of, sample_rows, summarize
from kaggle_blend.errors import BlendError
from kaggle_blend.findings import Finding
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
    values: np.ndarray
    sample: np.ndarray
    now: InputSummary
    before: InputSummary

    @property
    def noise(self) -> float:
        """The distance that chance exceeds once in a thousand times."""
        return 1.95 * (1 / self.now.rows + 1 / self.before.rows) ** 0.5

    def distance_of(self, sample: np.ndarray) -> float:
        return max(map(distance, sample.T, self.before.quantiles))

    @cached_property
    def change(self) -> float:
        return self.distance_of(self.sample)

    @property
    def is_unchanged(self) -> bool:
        return self.now.rows >= MIN_ROWS and self.change < SMALL + self.noise / 2

    def is_explained_by(self, repaired: np.ndarray, at_least: float) -> bool:
        if self.change <= max(at_least, self.noise) or self.distance_of(repaired) >= EXPLAINED * self.change:
            return False
        # Drift can look like a slip in the bulk of the values, but then undoing it overshoots in the tail.
        known = np.array(self.before.quantiles)
        overshoot = np.mean(repaired > known[:, -1] + np.ptp(known, axis=1) / 4)
        return bool(self.change > HUGE or overshoot <= 3 / self.before.rows + 2 / self.now.rows)

    def found(self, code: str, text: str, is_certain: bool) -> Finding:
        return Finding(code, self.name, f"{self.name!r} {text}", "error" if is_certain else "warning")


def check_fresh(
    models: Mapping[str, np.ndarray], before: Mapping[str, InputSummary], prediction: PredictionType
) -> tuple[dict[str, np.ndarray], list[Finding]]:
    """The models' `(rows, columns)` with any repairs, and at most one finding for each."""
    inputs, mended = _inputs(models, before, prediction), dict(models)
    found: dict[str | None, Finding] = {}
    for finding in (*_duplicates(inputs), *_swapped_models(inputs)):
        found.setdefault(finding.model, finding)
    for one in (one for one in inputs if one.name not in found):
        others = [other for other in inputs if other is not one]
        is_alone = any(other.is_unchanged for other in others)
        if tie := _ties(one, others, prediction):
            found[one.name] = tie
        elif repair := _certain_repair(one, is_alone, prediction):
            mended[one.name] = repair.apply(one.values.astype(float))
            message = f"{one.name!r} has predictions that are {repair.slip}, so they were {repair.cure}."
            found[one.name] = Finding(repair.code, one.name, message, "repaired")
        elif slip := _swapped_columns(one, is_alone) or _rescaled_copy(one) or _scale(one, is_alone, prediction):
            found[one.name] = slip
    # One wrong input lowers the agreement of all the others.
    if all(finding.action == "repaired" for finding in found.values()):
        if found:
            inputs = _inputs(mended, before, prediction)
        found |= {finding.model: finding for finding in _disagreement(inputs)}
    return mended, list(found.values())


def check_same_order(fresh: np.ndarray, saved: np.ndarray) -> None:
    """For a blend's values on the very rows that it was saved with, both in the order of the same ids."""
    if fresh.shape != saved.shape or len(fresh) < MIN_ROWS:
        return
    apart = np.mean((fresh - saved) ** 2)
    # Other rows of the same kind would still differ when sorted, by about a part in their number.
    if apart > saved.var(axis=0).mean() / 4 and np.mean((np.sort(fresh, 0) - np.sort(saved, 0)) ** 2) < (
        0.02 * apart / len(fresh)
    ):
        raise BlendError(
            "test holds the predictions that the blend was saved with, but under other ids. "
            "Give them in the order of ids=, or as a frame with the id."
        )


def _inputs(
    models: Mapping[str, np.ndarray], before: Mapping[str, InputSummary], prediction: PredictionType
) -> list[_Input]:
    samples = {name: sample_of(values, prediction) for name, values in models.items()}
    now = summarize(samples, folds=0)
    return [_Input(name, models[name], samples[name], now[name], before[name]) for name in models]


def _tried(one: _Input, prediction: PredictionType) -> Iterator[tuple[Repair, np.ndarray]]:
    """Each repair, with the sample that it would give."""
    whole = one.values[sample_rows(len(one.values))].astype(float)
    for repair in value_repairs(prediction, one.before.folds):
        yield repair, sample_of(repair.apply(whole), prediction)


def _certain_repair(one: _Input, is_alone: bool, prediction: PredictionType) -> Repair | None:
    """One that gives back the very predictions, or else their distribution from far off."""
    if one.now.rows < MIN_ROWS or _same_rows(one.now, one.before):
        return None
    if one.now.rows == one.before.rows:
        for repair, sample in _tried(one, prediction):
            if _same_rows(summarize({"": sample}, folds=0)[""], one.before):
                return repair
    if one.change < max(LARGE / 2 + one.noise / 2, one.noise):
        return None
    for repair, sample in _tried(one, prediction):
        if repair.is_like_drift and not is_alone:
            continue
        is_plain = one.change > 0.9 or one.distance_of(sample) < max(one.noise, SMALL / 2)
        if is_plain and one.is_explained_by(sample, SMALL):
            return repair
    return None


def _same_rows(now: InputSummary, before: InputSummary) -> bool:
    tolerance = 1e-3 * np.ptp(before.check_values)
    return now.rows == before.rows and bool(
        np.abs(np.subtract(now.check_values, before.check_values)).max() < tolerance
    )


def _duplicates(inputs: list[_Input]) -> Iterator[Finding]:
    seen: dict[bytes, _Input] = {}
    for one in inputs:
        first = seen.setdefault(one.sample.tobytes(), one)
        varied = len(np.unique(one.sample[:100], axis=0)) >= MIN_ROWS_FOR_TIES and one.before.tied < 0.1
        if varied and not one.now.whole and first.before.quantiles != one.before.quantiles:
            yield one.found("copy", f"has the same predictions as {first.name!r}. Give each model its own.", True)


def _swapped_models(inputs: list[_Input]) -> Iterator[Finding]:
    changed = [one for one in inputs if not _same_rows(one.now, one.before)]
    changed.sort(key=lambda one: -one.change - abs(_agreement(one.now) - _agreement(one.before)))
    for first, second in combinations(changed[:MAX_SUSPECTS], 2):
        for one, other in ((first, second), (second, first)):
            is_certain = _same_rows(one.now, other.before)
            if is_certain or (_looks_like(one, other) and _looks_like(other, one)):
                text = f"looks as {other.name!r} did. Check that the models are not swapped."
                yield one.found("models-swapped", text, is_certain)


def _agreement(summary: InputSummary) -> float:
    """On Fisher's scale, where its error depends on the number of rows alone."""
    return float(np.arctanh(np.clip(summary.agreement, -0.999, 0.999)).mean())


def _looks_like(one: _Input, other: _Input) -> bool:
    if one.now.rows < MIN_ROWS:
        return False
    to_itself, to_other = (abs(_agreement(one.now) - _agreement(known.before)) for known in (one, other))
    if to_itself > 0.2 + 2 * one.noise and to_other < EXPLAINED * to_itself:
        return True
    to_itself, to_other = one.change, other.distance_of(one.sample)
    return to_itself > max(SMALL, one.noise) and to_other < EXPLAINED * to_itself


def _ties(one: _Input, others: list[_Input], prediction: PredictionType) -> Finding | None:
    def is_unlikely(share_before: float) -> bool:
        return one.now.rows >= MIN_ROWS_FOR_TIES and share_before ** (one.now.rows - 1) < UNLIKELY

    # A code competition's placeholder rows may be all alike, for every model.
    is_alone = any(other.now.tied < one.now.tied / 2 for other in others)
    if one.now.tied == 1 and is_unlikely(one.before.tied):
        text = "is constant, which it was not when the blend was made. Check that its inference ran."
        return one.found("constant", text, is_alone and one.now.rows >= MIN_ROWS)
    if prediction.target.classes and one.now.whole == 1 and is_unlikely(one.before.whole):
        text = "holds hard labels, which it did not when the blend was made. Give its probabilities or raw values."
        return one.found("hard-test", text, one.now.rows >= MIN_ROWS)
    if one.now.rows >= MIN_ROWS and one.now.tied > one.before.tied + LARGE + one.noise:
        text = f"is constant in {one.now.tied:.0%} of the rows. Check that its inference reached every row."
        is_blank = np.mean(~one.sample.any(axis=1)) >= one.now.tied and np.min(one.before.quantiles) > 0
        return one.found("constant", text, is_alone and bool(is_blank))
    return None


def _swapped_columns(one: _Input, is_alone: bool) -> Finding | None:
    if one.now.rows < MIN_ROWS:
        return None
    moved = 0
    for column, quantiles in zip(one.sample.T, one.before.quantiles, strict=True):
        change = distance(column, quantiles)
        nearest = min(distance(column, other) for other in one.before.quantiles)
        moved += change > LARGE + one.noise and nearest < EXPLAINED * change
    if moved < 2:
        return None
    text = "looks as if its columns were swapped. Give the classes or targets in the order of its saved predictions."
    return one.found("classes-swapped", text, is_alone or one.change > 0.9)


def _scale(one: _Input, is_alone: bool, prediction: PredictionType) -> Finding | None:
    now, before = np.array(one.now.quantiles), np.array(one.before.quantiles)
    column = int(np.argmax(list(map(distance, one.sample.T, one.before.quantiles))))
    change = "runs from {:.4g} to {:.4g}, and ran from {:.4g} to {:.4g} when the blend was made".format(
        *now[column, [0, -1]], *before[column, [0, -1]]
    )
    has_rows = one.now.rows >= MIN_ROWS
    if has_rows and one.change > max(SMALL, one.noise):
        for repair, sample in _tried(one, prediction):
            is_swap = repair.code == "classes-swapped"
            if one.is_explained_by(sample, LARGE + one.noise if is_swap else SMALL):
                text = f"{change}. If its predictions are {repair.slip}, they must be {repair.cure}."
                return one.found(repair.code, text, one.change > 0.9 and (is_alone or not repair.is_like_drift))
    if has_rows and one.change > max(SMALL / 2, one.noise / 2) and _are_ranks(now, one.now.rows):
        return one.found("test-scale", f"{change}. It is spread evenly, as ranks are: give its own values.", is_alone)
    span, gap = before[:, -1] - before[:, 0], np.maximum(now[:, 0] - before[:, -1], before[:, 0] - now[:, -1])
    is_outside = one.now.rows >= MIN_ROWS_FOR_RANGE and ((gap > span / 4) & (span > 0)).any()
    # The middle half of the values is wider than nearly all of them were.
    is_wider = (now[:, 15] - now[:, 5] > 1.5 * (before[:, 19] - before[:, 1])).all()
    if is_outside or (has_rows and one.change > (max(SMALL, one.noise) if is_wider else HUGE + one.noise)):
        text = f"{change}. Check its scale: a log, a sum over folds, or other units."
        return one.found("test-scale", text, bool(is_alone and (gap > 3 * span).any()))
    return None


def _rescaled_copy(one: _Input) -> Finding | None:
    """On the rows that the blend was made for, even a slip that leaves the distribution alone is seen."""
    now, before = np.array(one.now.check_values), np.array(one.before.check_values)
    if one.now.rows != one.before.rows or len(np.unique(before)) < len(before):
        return None
    slope, offset = np.polyfit(before - before.mean(), now, 1)
    misfit = np.abs(slope * (before - before.mean()) + offset - now).max()
    is_line = misfit < 1e-3 * abs(slope) * np.median(np.diff(np.sort(before)))
    if not is_line or np.abs(now - before).max() < 0.02 * np.ptp(before):
        return None
    lead = "holds the predictions that the blend was made from, but"
    if slope < 0:
        return one.found("reversed", f"{lead} reversed. Check its class or sign.", True)
    return one.found("test-scale", f"{lead} shifted or scaled (by {slope:.3g}). Give them as they were saved.", True)


def _are_ranks(quantiles: np.ndarray, rows: int) -> bool:
    """Far more even than a sample of any distribution would be."""
    shares = (quantiles - quantiles[:, :1]) / np.ptp(quantiles, axis=1, keepdims=True).clip(1e-300)
    # Of more rows than a summary looks at, even ranks are a sample.
    return bool(np.abs(shares - LEVELS).max() < (0.2 if rows < MAX_ROWS else 1.5) / np.sqrt(rows))


def _disagreement(inputs: list[_Input]) -> Iterator[Finding]:
    falls = []
    for one in inputs:
        for now, before in zip(one.now.agreement, one.before.agreement, strict=True):
            if one.now.rows >= MIN_ROWS and before > 0.5 and now < 0.3 * before and before - now > 2 * one.noise:
                falls.append((before - now, one, now, before))
    if falls:
        _, one, now, before = max(falls, key=lambda fall: fall[0])
        text = (
            f"has a correlation of {now:.2f} with the other inputs, and had {before:.2f} when the blend was made. "
            "Check that none of them has its classes swapped, its sign turned or its rows in another order."
        )
        # Drift that parted the models so far would show in their distributions too.
        yield one.found("test-misaligned", text, sum(not other.is_unchanged for other in inputs) <= (now < -0.3))
