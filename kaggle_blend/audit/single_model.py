"""Mistakes that show in one model's predictions and the target, with no other model to compare."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from kaggle_blend.audit.sample import PredictionSample, RowSampler, covered_by
from kaggle_blend.audit.statistics import (
    FEW_COLUMNS,
    Z_THRESHOLD,
    better_pairing,
    correlations,
    enough_columns,
    within_groups,
)
from kaggle_blend.audit.units import is_logged, is_out_of_units, is_variance
from kaggle_blend.findings import Finding

MIN_ROWS, MIN_RARE_CASES = 20, 10


def check_model(sample: PredictionSample, sampler: RowSampler) -> list[Finding]:
    """At most one mistake: the first explains whatever the later checks would find."""
    if sample.findings is not None:
        return list(sample.findings)
    model, prediction = _Model(sample, sampler), sampler.prediction
    checks = [model.the_target, model.constant]
    # Our fold loop fills every fold, orders the classes, keeps the target's units and asks for probabilities.
    if not sample.facts.by_estimator:
        checks += [model.zero_fold, model.confidence, model.swapped, model.reversed]
        if prediction.holds_probabilities or not prediction.has_target_units:
            checks += [model.hard_labels, model.probabilities_in_one_part]
        else:
            checks += [model.spread_first, model.scale, model.variance]
    return list(islice((finding for check in checks for finding in check()), 1))


def other_folds(theirs: np.ndarray | None, frozen: np.ndarray) -> np.ndarray | None:
    """The model's own folds, unless they are the frozen ones under other numbers."""
    if theirs is None:
        return None
    both = (theirs >= 0) & (frozen >= 0)
    pairs = np.count_nonzero(np.bincount(theirs[both].astype(np.int64) * 128 + frozen[both]))
    if pairs == len(np.unique(theirs[both])) == frozen.max() + 1:
        return None
    return theirs


class _Model:
    def __init__(self, sample: PredictionSample, sampler: RowSampler) -> None:
        rows = covered_by(sample)
        self.sample, self.sampler, self.rows, self.test = sample, sampler, rows, sample.given.test
        self.oof, self.expected = sample.given.oof[:, rows], sampler.expected[:, rows]
        self.folds, self.known = sampler.folds[rows], ~np.isnan(self.oof)
        self.noise = sampler.noise(self.oof.shape[1])
        groups = None if sampler.groups is None else sampler.groups[rows]
        # A model may rightly ignore what sets one group above another.
        self.estimate, self.y = (within_groups(values[:, rows], groups) for values in (sample.oof, sampler.y))

    def _found(self, code: str, text: str) -> Finding:
        return Finding(code, self.sample.name, f"{self.sample.name!r} {text}")

    def _columns(self, *arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
        """Each column's known cells."""
        for known, *columns in zip(self.known, *arrays, strict=True):
            yield columns if known.all() else [column[known] for column in columns]

    def _where(self, flags: np.ndarray) -> str:
        if len(self.sampler.task.targets) == 1:
            return ""
        more = np.count_nonzero(flags) - 1
        return f" for {self.sampler.name_of(int(flags.argmax()))!r}" + (f" and {more} more" if more else "")

    def the_target(self) -> Iterator[Finding]:
        # Easy classes can be predicted perfectly, so that case is judged beside the other models.
        if (task := self.sampler.task).target.has_codes:
            return
        oof, y = self.oof[self.known], self.expected[self.known]
        if not np.allclose(oof, y, rtol=1e-7, atol=0):
            return
        # Far from zero, any prediction is within rounding of the target, so its spread must count too.
        if (oof - y).std() <= 1e-3 * y.std() and len(np.unique(y)) > (2 if task.classes else 50):
            yield self._found("leak", "has the target itself as its OOF predictions. Save the model's predictions.")

    def constant(self) -> Iterator[Finding]:
        for part in self.sample.facts.constant:
            if part == "test" and self.test is not None:
                value = self.test[0, 0]
            else:
                value = self.oof[self.known][0]
            yield self._found("constant", f"predicts {value:.6g} for every {part} row. Train it again, or remove it.")

    def confidence(self) -> Iterator[Finding]:
        if not self.sampler.task.target.is_binary or self.sample.facts.any_scale:
            return
        flags = np.array([_is_confidence(*pair) for pair in self._columns(self.oof, self.expected)])
        if enough_columns(flags):
            oof, y = (np.nanmean(values[flags.argmax()]) for values in (self.oof, self.expected))
            yield self._found(
                "label-confidence",
                f"is never below 0.5{self._where(flags)} and averages {oof:.2f}, though {y:.0%} of rows are positive. "
                "It looks like the confidence in its predicted label. Save the positive class's probability: "
                "np.where(label is positive, confidence, 1 - confidence).",
            )

    def zero_fold(self) -> Iterator[Finding]:
        zero = ~((self.oof != 0) & self.known).any(axis=0)
        if not 0 < zero.mean() < 0.95 or zero.sum() < 10:
            return
        shares = np.bincount(self.folds, zero) / np.maximum(np.bincount(self.folds), 1)
        blank, size = np.flatnonzero(shares == 1), np.nanmean(np.abs(self.expected), axis=0)
        in_blank, cure = np.isin(self.folds, blank), "Run the folds that are missing, and save it again."
        if len(blank) and zero[~in_blank].mean() < 0.5 and size[in_blank].any():
            yield self._found("zero-fold", f"is zero in every row of fold {', '.join(map(str, blank))}. {cure}")
        elif zero.mean() > 0.04 and self.test is not None and np.mean(~self.test.any(axis=0)) < zero.mean() / 20:
            # On other folds the gap is scattered. Honest zeros are where the target is low; these are anywhere.
            skill = abs(correlations(self.oof[0, ~zero], self.expected[0, ~zero]))
            if size[zero].mean() > 0.8 * size[~zero].mean() and skill > Z_THRESHOLD * self.noise:
                yield self._found(
                    "zero-fold", f"is exactly zero in {zero.mean():.0%} of its OOF rows, whatever their target. {cure}"
                )

    def swapped(self) -> Iterator[Finding]:
        columns, sampler = np.arange(len(self.y)), self.sampler
        if len(columns) > FEW_COLUMNS:
            # With a handful of cases, a label correlates with some other label's predictions by luck.
            lowest = np.fmin.reduce(self.expected, axis=1, keepdims=True)
            columns = np.flatnonzero((self.expected > lowest).sum(axis=1) >= MIN_RARE_CASES)
        if len(columns) > 1 and (
            pairs := better_pairing(self.estimate[columns], self.y[columns], Z_THRESHOLD * self.noise)
        ):
            moves = [" predicts ".join(repr(sampler.name_of(columns[one])) for one in pair) for pair in pairs[:4]]
            cure = " after the targets"
            if sampler.prediction.has_class_columns:
                cure = ", or pass classes= (--classes)"
            yield self._found(
                "classes-swapped", f"has its columns in another order: the one for {', '.join(moves)}. Name them{cure}."
            )

    def reversed(self) -> Iterator[Finding]:
        target, agreement = self.sampler.task.target, correlations(self.estimate, self.y)
        flags = agreement < -np.maximum(Z_THRESHOLD * self.sampler.noise(self.known.sum(axis=1)), 0.1)
        if not enough_columns(flags):
            return
        evidence = f"{self._where(flags)} (correlation {agreement[flags.argmax()]:.2f})"
        if target.is_binary:
            cure = "the other class's probability, 1 - p"
            if self.sample.facts.any_scale:
                cure = "its negative"
            yield self._found(
                "classes-swapped",
                f"falls as class {str(target.classes[1])!r} gets likelier{evidence}. Save {cure}.",
            )
        elif not self.sampler.prediction.has_target_units:
            yield self._found(
                "reversed",
                f"runs the wrong way{evidence}: a higher score must mean {target.higher_means}. "
                "Turn the sign of its OOF and test predictions.",
            )

    def hard_labels(self) -> Iterator[Finding]:
        oof = self.oof[self.known]
        hard = [
            part is not None and part.size > MIN_ROWS and bool(((part == 0) | (part == 1)).all())
            for part in (oof, self.test)
        ]
        if hard[0]:
            finding = self._found(
                "hard-labels", "has only 0 and 1 as OOF predictions. Save predict_proba, not predict."
            )
            # Where labels are scored, it is a fair vote.
            yield (replace(finding, action="warning") if self.sampler.artifacts.metric.scores_labels else finding)
        elif hard[1] and np.mean(oof % 1 > 0) * len(self.sampler.test_rows) > MIN_ROWS:
            yield self._found(
                "hard-test",
                "has probabilities for its OOF rows, but only 0 and 1 for its test rows. "
                "Save them before thresholding.",
            )

    def probabilities_in_one_part(self) -> Iterator[Finding]:
        """Scores may be on any scale, but on the same one in both parts."""
        if self.test is None or not self.sample.facts.any_scale:
            return
        parts = {"OOF": self.oof[self.known], "test": self.test}
        outside = {part: np.mean((values < 0) | (values > 1)) for part, values in parts.items()}
        if min(outside.values()) == 0 and max(outside.values()) > 0.5 and len(parts["OOF"]) > MIN_ROWS:
            spans = [f"from {values.min():.3g} to {values.max():.3g} on {part} rows" for part, values in parts.items()]
            yield self._found(
                "test-scale",
                f"runs {' and '.join(spans)}, as if only one were probabilities or ranks. Save both on one scale.",
            )

    def spread_first(self) -> Iterator[Finding]:
        if self.sample.spread is None or not self.sampler.prediction.has_spread_columns:
            return
        spread = self.sample.spread.oof[:, self.rows]
        as_given, if_swapped = (np.nanmean(np.abs(values - self.expected), axis=1) for values in (self.oof, spread))
        gain = correlations(spread, self.expected) - correlations(self.oof, self.expected)
        if enough_columns((if_swapped < 0.7 * as_given) & (gain > 0)):
            yield self._found(
                "classes-swapped",
                f"follows the target with its standard deviation, and not with its value. "
                f"Give {self.sampler.prediction.layout}.",
            )

    def scale(self) -> Iterator[Finding]:
        columns = list(self._columns(self.oof, self.expected))
        for code, is_wrong, verdict, cure in (
            ("log-scale", is_logged, "is on a log scale", "Save np.expm1(predictions)."),
            ("wrong-scale", is_out_of_units, "is not in the target's units", "Undo the scaling before you save."),
        ):
            flags = np.array([len(y) > MIN_ROWS and is_wrong(oof, y) for oof, y in columns])
            if code == "wrong-scale" and flags.any() and self.sampler.artifacts.folds.in_time_order:
                flags &= ~self._is_like_the_past()
            if enough_columns(flags):
                median, usual = map(np.median, columns[flags.argmax()])
                yield self._found(
                    code,
                    f"{verdict}{self._where(flags)}: its median is {median:.4g} and the target's {usual:.4g}. {cure}",
                )

    def _is_like_the_past(self) -> np.ndarray:
        """For each column, whether it is at a level that the target has had. Trees lag behind a trend."""
        sampler = self.sampler
        history = sampler.prediction.expected(sampler.artifacts.truth.y).T[sampler.columns]
        low, high = np.nanquantile(history, [0.1, 0.9], axis=1)
        middle = np.nanmedian(self.oof, axis=1)
        return (low < middle) & (middle < high)

    def variance(self) -> Iterator[Finding]:
        if self.sample.spread is None or not self.sampler.prediction.has_spread_columns:
            return
        columns = list(self._columns(self.sample.spread.oof[:, self.rows], self.oof - self.expected))
        flags = np.array([len(errors) > MIN_ROWS and is_variance(spread, errors) for spread, errors in columns])
        if enough_columns(flags) and flags.mean() > 0.5:
            spread, errors = columns[flags.argmax()]
            yield self._found(
                "variance",
                f"gives a standard deviation of about {np.median(spread):.3g}{self._where(flags)}, and its errors' is "
                f"{errors.std():.3g}. If that column is a variance, save its square root.",
            )


def _is_confidence(oof: np.ndarray, y: np.ndarray) -> bool:
    """max(p, 1 - p) starts at a half, where the classes are equally likely, and overstates the positives."""
    if not 0.5 <= oof.min(initial=1) < 0.6 or (oof - y).mean() < 3 * (oof - y).std() / np.sqrt(len(y)):
        return False
    # Honest scores that were squeezed above a half have hardly any positives at their low end.
    lowest = y[oof <= np.quantile(oof, 0.1)]
    return bool(lowest.mean() > min(0.35, y.mean() - 2 * y.std() / np.sqrt(len(lowest))) and len(lowest) >= 10)
