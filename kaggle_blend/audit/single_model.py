"""Mistakes that show in one model's predictions and the target, with no other model to compare."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from kaggle_blend.audit.sample import PredictionSample, RowSampler, better_pairing, standardised
from kaggle_blend.findings import Finding

# Standard errors that evidence must reach. Hundreds of honest models must all stay below it.
Z_THRESHOLD = 5.0
EXTREME_ROWS = 5


def check_model(seen: PredictionSample, sampler: RowSampler) -> list[Finding]:
    """At most one mistake: the first explains whatever the later checks would find."""
    model = _Model(seen, sampler)
    checks = [model.the_target, model.constant]
    # Our fold loop fills every fold, orders the classes, keeps the target's units and asks for probabilities.
    if not seen.by_estimator:
        checks += [model.zero_fold, model.confidence, model.swapped]
        checks.append(model.hard_labels if sampler.prediction.holds_probabilities else model.scale)
    return list(islice((finding for check in checks for finding in check()), 1))


def other_folds(own: np.ndarray | None, frozen: np.ndarray) -> np.ndarray | None:
    """The model's own folds, unless they are the frozen ones under other numbers."""
    if own is None:
        return None
    both = (own >= 0) & (frozen >= 0)
    pairs = np.count_nonzero(np.bincount(own[both].astype(np.int64) * 128 + frozen[both]))
    return None if pairs == len(np.unique(own[both])) == frozen.max() + 1 else own


def other_folds_finding(name: str) -> Finding:
    return Finding(
        "other-folds",
        name,
        f"{name!r} was made on other folds than this competition's, which can flatter a blend's score a little. "
        "It stays; to be exact, make it again over comp.split().",
        "warning",
    )


class _Model:
    def __init__(self, seen: PredictionSample, sampler: RowSampler) -> None:
        known = ~np.isnan(seen.oof).any(axis=0)
        self.seen, self.name, self.test, self.sampler = seen, seen.name, seen.test, sampler
        self.oof, self.y, self.folds = seen.oof[:, known], sampler.y[:, known], sampler.folds[known]
        self.noise = 1 / np.sqrt(self.oof.shape[1])

    def _found(self, code: str, text: str) -> Finding:
        return Finding(code, self.name, f"{self.name!r} {text}")

    def the_target(self) -> Iterator[Finding]:
        # Easy classes can be predicted perfectly, so that case is judged beside the other models.
        if self.sampler.task.classes or not np.allclose(self.oof, self.y, rtol=1e-7, atol=0):
            return
        # Far from zero, any prediction is within rounding of the target, so its spread must count too.
        if np.all((self.oof - self.y).std(axis=1) <= 1e-3 * self.y.std(axis=1)) and len(np.unique(self.y)) > 50:
            yield self._found("leak", "has the target itself as its OOF predictions. Save the model's predictions.")

    def constant(self) -> Iterator[Finding]:
        for part in self.seen.constant:
            value = self.test[0, 0] if part == "test" and self.test is not None else self.oof[0, 0]
            yield self._found("constant", f"predicts {value:.6g} for every {part} row. Train it again, or remove it.")

    def confidence(self) -> Iterator[Finding]:
        """max(p, 1 - p) starts at a half, where the classes are equally likely, and overstates the positives."""
        for oof, y in zip(self.oof, self.y, strict=True) if self.sampler.task.target.is_binary else ():
            if not 0.5 <= oof.min() < 0.6 or (oof - y).mean() < 3 * (oof - y).std() * self.noise:
                continue
            # Honest scores that were squeezed above a half have hardly any positives at their low end.
            lowest = y[oof <= np.quantile(oof, 0.1)]
            error = y.std() / np.sqrt(len(lowest))
            if lowest.mean() > min(0.35, y.mean() - 2 * error) and len(lowest) >= 10:
                yield self._found(
                    "label-confidence",
                    f"is never below 0.5 and averages {oof.mean():.2f}, though {y.mean():.0%} of rows are positive. "
                    "It looks like the confidence in its predicted label. Save the positive class's probability: "
                    "np.where(label is positive, confidence, 1 - confidence).",
                )

    def zero_fold(self) -> Iterator[Finding]:
        zero = ~self.oof.any(axis=0)
        if not 0 < zero.mean() < 0.95 or zero.sum() < 10:
            return
        shares = np.bincount(self.folds, zero) / np.maximum(np.bincount(self.folds), 1)
        blank = np.flatnonzero(shares == 1)
        cure = "Run the folds that are missing, and save it again."
        if (
            len(blank)
            and zero[~np.isin(self.folds, blank)].mean() < 0.5
            and self.y[:, np.isin(self.folds, blank)].any()
        ):
            yield self._found("zero-fold", f"is zero in every row of fold {', '.join(map(str, blank))}. {cure}")
        elif zero.mean() > 0.04 and self.test is not None and np.mean(~self.test.any(axis=0)) < zero.mean() / 20:
            # On other folds the gap is scattered. Honest zeros are where the target is low; these are anywhere.
            size = np.abs(self.y).sum(axis=0)
            skill = abs(standardised(self.oof[0, ~zero]) @ standardised(self.y[0, ~zero]))
            if size[zero].mean() > 0.8 * size[~zero].mean() and skill > Z_THRESHOLD * self.noise:
                yield self._found(
                    "zero-fold", f"is exactly zero in {zero.mean():.0%} of its OOF rows, whatever their target. {cure}"
                )

    def swapped(self) -> Iterator[Finding]:
        task = self.sampler.task
        labels = task.classes if task.prediction.has_class_columns else task.targets
        if len(self.oof) > 1 and (pairs := better_pairing(self.oof, self.y, Z_THRESHOLD * self.noise)):
            moves = ", ".join(f"{str(labels[own])!r} predicts {str(labels[other])!r}" for own, other in pairs[:4])
            yield self._found(
                "classes-swapped",
                f"has its columns in another order: the one for {moves}. Name them, or pass classes= (--classes).",
            )
        agreement = (standardised(self.oof) * standardised(self.y)).sum(axis=1).min()
        if task.target.is_binary and agreement < -max(Z_THRESHOLD * self.noise, 0.1):
            yield self._found(
                "classes-swapped",
                f"falls as class {str(task.classes[1])!r} gets likelier (correlation {agreement:.2f}). "
                "Save the other class's probability, 1 - p.",
            )

    def hard_labels(self) -> Iterator[Finding]:
        hard = [
            part is not None and part.size > 20 and bool(((part == 0) | (part == 1)).all())
            for part in (self.oof, self.test)
        ]
        if hard[0]:
            finding = self._found(
                "hard-labels", "has only 0 and 1 as OOF predictions. Save predict_proba, not predict."
            )
            # Where labels are scored, it is a fair vote.
            yield (replace(finding, action="warning") if self.sampler.artifacts.metric.scores_labels else finding)
        elif hard[1] and np.mean(self.oof % 1 > 0) * len(self.sampler.test_rows) > 20:
            yield self._found(
                "hard-test",
                "has probabilities for its OOF rows, but only 0 and 1 for its test rows. "
                "Save them before thresholding.",
            )

    def scale(self) -> Iterator[Finding]:
        for oof, y in zip(self.oof, self.y, strict=True) if self.oof.shape[1] > 20 else ():
            error = np.sqrt(np.mean((oof - y) ** 2))
            sizes = f"its median is {np.median(oof):.4g} and the target's is {np.median(y):.4g}"
            if oof.max() < 50 and self._is_logged(oof, y, error):
                yield self._found("log-scale", f"is on a log scale: {sizes}. Save np.expm1(predictions).")
            is_far = np.median(np.abs(oof - y)) > 4 * np.abs(y - np.median(y)).mean() > 0
            # In a long tail, a few rows can make an honest model look too small or too large.
            usual = np.argsort(np.abs(y - np.median(y)) + np.abs(oof - np.median(oof)))[:-EXTREME_ROWS]
            if is_far or (self._fits_rescaled(oof, y) and self._fits_rescaled(oof[usual], y[usual])):
                yield self._found(
                    "wrong-scale", f"is not in the target's units: {sizes}. Undo the scaling before you save."
                )

    @staticmethod
    def _fits_rescaled(oof: np.ndarray, y: np.ndarray) -> bool:
        """It is poor as it is, and a straight line would halve its error."""
        error, agreement = np.sqrt(np.mean((oof - y) ** 2)), standardised(oof) @ standardised(y)
        rescaled = y.std() * np.sqrt(max(1 - agreement**2, 0))
        return bool(agreement > 0.3 and rescaled < error / 2 and error > 0.7 * y.std())

    @staticmethod
    def _is_logged(oof: np.ndarray, y: np.ndarray, error: float) -> bool:
        """Undoing a log must help: on the log scale, or where the log crushes a long tail, on the target's own."""
        logged, undone = np.log1p(np.maximum(y, 0)), np.expm1(oof)
        as_log, as_is = (np.sqrt(np.mean((values - logged) ** 2)) for values in (oof, np.log1p(np.maximum(oof, 0))))
        error_undone = np.sqrt(np.mean((undone - y) ** 2))
        was_crushed = undone.mean() > 3 * oof.mean() > 0 and error_undone < 0.9 * error
        return bool(was_crushed or (as_log < 0.7 * as_is and error_undone < error))
