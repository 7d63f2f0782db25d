"""Judging test predictions with no other model: an honest one is the same function of the features in both parts.

A ridge regression imitates the OOF predictions from the competition's columns. The test predictions should follow it
as the OOF rows that it has not seen do. Only columns that are alike in train and test count, so that drift passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kaggle_blend.audit.feature_sample import FeatureSample
from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.scales import MAX_GROWTH, sum_cure
from kaggle_blend.audit.statistics import Z_THRESHOLD, correlations, distance, ridge_slopes
from kaggle_blend.ensemble.summaries import LEVELS
from kaggle_blend.findings import Finding

MIN_ROWS, MAX_ROWS, MAX_COLUMNS = 50, 4_000, 8
MIN_CORRELATION, MIN_SLOPE, TAIL = 0.3, 0.4, 0.01
# In standard deviations of the OOF predictions.
MAX_SHIFT = 3.0
USUAL_FOLDS = 5, 10


@dataclass(frozen=True)
class Reading:
    """One column of one model. `oof` and `test` are its values, and `mean` what the features expect of the test's.

    The correlations are with the imitation: `before` on OOF rows and `after` on test rows, where a slip in their
    order alone would have left `due`. `slope` is the test's on the imitation, as a multiple of the OOF's.
    `by_itself` is how well the test predictions can be imitated from the test's own features.
    """

    oof: np.ndarray
    test: np.ndarray
    mean: float
    noise: float
    before: float
    after: float
    due: float
    slope: float
    by_itself: float

    @property
    def is_telling(self) -> bool:
        return self.before > max(MIN_CORRELATION, Z_THRESHOLD * self.noise)

    @property
    def slope_error(self) -> float:
        """As a share of the slope."""
        return 1.5 * self.noise * np.sqrt(1.05 - self.before**2) / self.before

    @property
    def shift(self) -> float:
        return float(abs(self.test.mean() - self.mean) / (self.oof.std() or np.inf))

    @property
    def follows(self) -> bool:
        """Whether the features show that the rows and the sign are right."""
        return self.is_telling and self.after > 0.75 * self.before

    @property
    def is_reversed(self) -> bool:
        return self.is_telling and self.after < -max(0.4 * self.before, Z_THRESHOLD * self.noise)

    @property
    def is_unrelated(self) -> bool:
        is_due = self.due > max(MIN_CORRELATION, Z_THRESHOLD * self.noise)
        return self.is_telling and is_due and abs(self.after) < 0.4 * min(self.due, self.before)

    @property
    def is_stretched(self) -> bool:
        if not self.follows or MIN_SLOPE < self.slope < MAX_GROWTH:
            return False
        # Another scale would change the spread too.
        if 0.7 * self.oof.std() < self.test.std() < 1.3 * self.oof.std():
            return False
        return abs(np.log(self.slope)) > Z_THRESHOLD * self.slope_error and self._has_moved

    @property
    def is_shifted(self) -> bool:
        """By more than a feature from elsewhere could drift, which makes only the part that is not imitated."""
        unexplained = np.sqrt(1 - self.before**2) if self.is_telling else 1
        return self.shift > MAX_SHIFT * unexplained + 0.3 + 4 * self.noise and self._has_moved

    @property
    def _has_moved(self) -> bool:
        return distance(self.test, np.quantile(self.oof, LEVELS).tolist()) > 0.05 + 2 * self.noise

    @property
    def is_sound(self) -> bool:
        """Far stricter than being under no suspicion, since it decides on a repair."""
        spread = self.test.std() / (self.oof.std() or np.inf)
        if self.shift > 0.1 + 4 * self.noise or not 0.7 < spread < 1.2 + 4 * self.noise:
            return False
        return not self.is_telling or (self.follows and abs(np.log(self.slope)) < 0.05 + 3 * self.slope_error)

    @cached_property
    def _growth(self) -> float:
        return np.abs(self.test).mean() / (np.abs(self.oof).mean() or np.inf)

    def is_sum_of(self, folds: int) -> bool:
        """Growth in a forecast starts from where train ended, and so moves the quantiles unequally."""
        if folds < 3 or not 0.7 < self._growth / folds < 1.4:
            return False
        oof, test = (np.quantile(part, (0.1, 0.5, 0.9)) for part in (self.oof, self.test / folds))
        return self._has_moved and bool((np.abs(test - oof) < 0.25 * np.maximum(np.abs(oof), np.abs(oof).mean())).all())


class Yardstick:
    """Fitted to the rows that all of `samples` cover. Without features, it expects the OOF's mean and spread."""

    def __init__(self, samples: Sequence[PredictionSample], sampler: RowSampler, features: FeatureSample | None):
        self.sampler, self.drifts = sampler, features is None or features.drifts
        covered = np.arange(len(sampler.rows))[covered_by(*samples)]
        known = ~np.isnan(sampler.y[:, covered])
        # Where cells are empty, no row may have them all: the fullest column stands for the others.
        fullest = known[known.sum(axis=1).argmax()]
        self._columns = np.flatnonzero(known[:, fullest].all(axis=1))[:MAX_COLUMNS]
        # The imitation is fitted to the first folds, so that it is tried on later times and on other groups.
        random = np.random.default_rng(0)
        rows = random.permutation(covered[fullest])[:MAX_ROWS]
        self._rows = rows[np.argsort(sampler.folds[rows], kind="stable")]
        self._test_rows = random.permutation(len(sampler.test_rows))[:MAX_ROWS]
        self._fitted = len(rows) // 2
        self.has_rows = min(self._fitted, len(self._test_rows)) >= MIN_ROWS
        self._x, self._x_test = np.zeros((len(rows), 0)), np.zeros((len(self._test_rows), 0))
        self._is_stable = np.zeros(0, bool)
        if features:
            self._x, self._x_test = features.train[self._rows].clip(-5, 5), features.test[self._test_rows].clip(-5, 5)
            self._is_stable = features.is_stable

    def read(self, samples: Sequence[PredictionSample]) -> list[list[Reading]]:
        """A reading for each column of each model. They must have test predictions."""
        oof = self._values([sample.given.oof for sample in samples], self._rows)
        test = self._values([sample.given.test for sample in samples], self._test_rows)
        half, stable = self._fitted, self._is_stable
        x, x_test = self._x[:, stable], self._x_test[:, stable]
        centred, centred_test = _centred(oof), _centred(test)
        slopes = ridge_slopes(self._x[:half], centred[:, :half])
        means = oof.mean(axis=1) + slopes @ (self._x_test.mean(axis=0) - self._x.mean(axis=0))
        imitated, imitated_test = slopes[:, stable] @ x[half:].T, slopes[:, stable] @ x_test.T
        before, after = correlations(imitated, centred[:, half:]), correlations(imitated_test, centred_test)
        with np.errstate(all="ignore"):
            widening = imitated_test.std(axis=1) / imitated.std(axis=1)
            due = np.nan_to_num(before * widening * centred[:, half:].std(axis=1) / centred_test.std(axis=1))
            growth = np.nan_to_num(after / due)
        middle = len(x_test) // 2
        imitated_anew = ridge_slopes(x_test[:middle], centred_test[:, :middle]) @ x_test[middle:].T
        by_itself = correlations(imitated_anew, centred_test[:, middle:])
        noise = float(self.sampler.noise(min(len(self._rows) - half, len(self._test_rows))))
        if self.sampler.artifacts.folds.in_time_order:
            folds = self.sampler.folds[self._rows]
            oof = oof[:, folds == folds.max()]
        readings = [
            Reading(oof[at], test[at], means[at], noise, before[at], after[at], due[at], growth[at], by_itself[at])
            for at in range(len(oof))
        ]
        width = len(self._columns)
        return [readings[start : start + width] for start in range(0, len(readings), width)]

    def _values(self, parts: Sequence[np.ndarray | None], rows: np.ndarray) -> np.ndarray:
        """Without their tails, in which a few rows would decide every statistic."""
        columns = [part[column] for part in map(np.asarray, parts) for column in self._columns]
        values, tail = np.empty((len(columns), len(rows))), int(TAIL * len(rows))
        for out, column in zip(values, columns, strict=True):
            ordered = np.sort(taken := column.take(rows))
            taken.clip(ordered[tail], ordered[-1 - tail], out=out)
        return values

    def has_stray_oof(self, sample: PredictionSample, readings: Sequence[Reading]) -> bool:
        """Whether the OOF follows neither the target nor the features, though the test predictions follow those."""
        # Our fold loop cannot make this slip. Test rows of one group tell of each other, so they always seem to follow.
        if sample.facts.by_estimator or self.sampler.artifacts.truth.groups is not None:
            return False
        for one in readings:
            if one.by_itself < max(0.6, 2 * Z_THRESHOLD * one.noise) or abs(one.before) > 3 * one.noise:
                return False
        skill = correlations(sample.oof, self.sampler.y).mean()
        return bool(abs(skill) < max(0.05, 3 * readings[0].noise))

    def doubts(self, readings: Sequence[Reading]) -> bool:
        """Whether repairs are worth trying. Under drift, only one that fits can show that there was a slip."""
        return any(
            one.is_reversed or one.is_unrelated or one.is_stretched or one.is_shifted or self._folds_summed(one)
            for one in readings
        )

    def _folds_summed(self, reading: Reading) -> int | None:
        return next(filter(reading.is_sum_of, (self.sampler.artifacts.folds.count, *USUAL_FOLDS)), None)

    def finding(self, name: str, readings: Sequence[Reading]) -> Finding | None:
        for one in readings:
            evidence = (
                f"the competition's columns give its OOF predictions with a correlation of {one.before:.2f}, "
                f"and its test predictions with {one.after:.2f}"
            )
            if one.is_reversed and not self.drifts:
                code = "reversed"
                if self.sampler.task.classes:
                    code = "classes-swapped"
                text = f"has its test predictions reversed: {evidence}. Save the same classes and sign in both."
                return Finding(code, name, f"{name!r} {text}")
            if one.is_unrelated and max(other.by_itself for other in readings) < one.before / 2:
                text = f"has test rows under the wrong ids: {evidence}. Take ids and predictions from the same rows."
                return Finding("test-misaligned", name, f"{name!r} {text}")
            folds = self._folds_summed(one)
            if folds or (not self.drifts and (one.is_stretched or (one.is_telling and one.is_shifted))):
                test, oof = (f"{part.mean():.4g} ± {part.std():.2g}" for part in (one.test, one.oof))
                text = (
                    f"has test predictions on another scale than its OOF ones ({test}, and {oof}), and no column of "
                    f"the competition explains that. {sum_cure(folds or one.slope, 'Save both on one scale.')}"
                )
                return Finding("test-scale", name, f"{name!r} {text}")
        return None


def _centred(values: np.ndarray) -> np.ndarray:
    """Before single precision would round a large offset's last digits away."""
    centred = np.empty(values.shape, np.float32)
    with np.errstate(over="ignore"):
        np.subtract(values, values.mean(axis=1, keepdims=True), out=centred)
    return centred.clip(-1e15, 1e15, out=centred)
