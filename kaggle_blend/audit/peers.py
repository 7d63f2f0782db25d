"""Mistakes that show beside other models.

An honest model stands in the same relation to its peers on test rows as on out-of-fold rows, apart
from the noise that averaging over folds removes. Each check here measures one break in that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kaggle_blend.audit.alone import CERTAIN
from kaggle_blend.audit.glimpse import Glimpse, Viewer, better_pairing, standardised
from kaggle_blend.finding import Finding
from kaggle_blend.threads import in_threads

# With one peer, a disagreement does not say which is wrong. A leak needs a firmer majority.
PEERS_TO_JUDGE, PEERS_TO_JUDGE_LEAKS = 2, 3
NEAREST_PEERS, CONSENSUS_OF = 7, 41


def judge_among_peers(glimpses: Sequence[Glimpse], viewer: Viewer) -> list[Finding]:
    """At most one finding a model."""
    if len(glimpses) < 2:
        return []
    known = ~np.any([np.isnan(seen.oof).any(axis=0) for seen in glimpses], axis=0)
    tested = [seen for seen in glimpses if seen.test is not None]
    found: dict[str | None, Finding] = {}
    if len(tested) > 1:
        for finding in _Comparison(tested, viewer, known).mix_ups():
            found.setdefault(finding.model, finding)
    # A muddled model would drag the consensus, and make honest ones look too good.
    tested = [seen for seen in tested if seen.name not in found or found[seen.name].action != "left out"]
    if len(tested) > 1:
        found |= {finding.model: finding for finding in _Comparison(tested, viewer, known).leaks()}
    rest = [seen for seen in glimpses if seen.name not in found]
    return [*found.values(), *_by_skill_alone(rest, viewer, known, len(tested) > PEERS_TO_JUDGE_LEAKS)]


def _on_one_scale(parts: Sequence[np.ndarray | None], viewer: Viewer) -> np.ndarray:
    """`(models, columns, rows)` in the blend's space, with several targets made alike in spread."""
    values = np.array(parts)
    if viewer.task.kind != "regression":
        return values.astype(np.float32)
    y = viewer.space.encode(viewer.y)
    spread = y.std(axis=1, keepdims=True)
    scaled = (viewer.space.encode(values) - y.mean(axis=1, keepdims=True)) / np.where(spread, spread, 1)
    return scaled.clip(-1e6, 1e6).astype(np.float32)


def _ranks(columns: np.ndarray) -> np.ndarray:
    """Standardised ranks, with ties sharing theirs, as one vector."""
    ranks = np.empty(columns.shape, np.float32)
    for own, column in zip(ranks, columns, strict=True):
        order = np.argsort(column)
        edges = np.flatnonzero(np.diff(column[order], prepend=-np.inf, append=np.inf))
        own[order] = np.repeat((edges[:-1] + edges[1:]) / 2, np.diff(edges))
    return standardised(ranks).ravel() / np.float32(np.sqrt(len(columns)))


def _agreement(values: np.ndarray) -> np.ndarray:
    ranks = np.array(list(in_threads(_ranks, values)))
    return (ranks @ ranks.T).astype(float)


def _consensus(values: np.ndarray) -> Callable[[int], np.ndarray]:
    """The median of the other models. Among many, one more makes no difference."""
    if len(values) <= 12:
        return lambda model: np.median(np.delete(values, model, axis=0), axis=0)
    median = np.median(values[:: -(-len(values) // CONSENSUS_OF)], axis=0)
    return lambda model: median


def _mean_square(values: np.ndarray) -> float:
    return float(np.mean(values * values, dtype=float))


class _Comparison:
    def __init__(self, glimpses: Sequence[Glimpse], viewer: Viewer, known: np.ndarray) -> None:
        self.glimpses = glimpses
        self.viewer = viewer
        self.known = known
        self.peers = len(glimpses) - 1
        self.oof = _on_one_scale([seen.oof[:, known] for seen in glimpses], viewer)
        self.test = _on_one_scale([seen.test for seen in glimpses], viewer)
        self.y = _on_one_scale([viewer.y[:, known]], viewer)[0]
        self.oof_consensus = _consensus(self.oof)
        self.test_consensus = _consensus(self.test)
        self.noise = 1 / np.sqrt(min(self.oof.shape[2], self.test.shape[2]))

    def mix_ups(self) -> Iterator[Finding]:
        for check in (self.swapped_in_test, self.misaligned, self.rescaled, self.wild):
            yield from check()

    def _found(self, code: str, model: int, text: str, needed: int = PEERS_TO_JUDGE) -> Finding:
        name = self.glimpses[model].name
        if self.peers >= needed:
            return Finding(code, name, f"{name!r} {text}")
        return Finding(
            code, name, f"{name!r} {text} There are too few other models to be sure, so it stays.", "warning"
        )

    def swapped_in_test(self) -> Iterator[Finding]:
        def is_swapped(values: np.ndarray, consensus: np.ndarray) -> bool:
            return bool(better_pairing(values, consensus, max(0.3, CERTAIN * self.noise)))

        for model in range(len(self.oof)) if self.oof.shape[1] > 1 else ():
            if is_swapped(self.test[model], self.test_consensus(model)) and not is_swapped(
                self.oof[model], self.oof_consensus(model)
            ):
                yield self._found(
                    "classes-swapped",
                    model,
                    "has its test columns in another order than its OOF columns, going by the other models. "
                    "Put them in the same order.",
                )

    def leaks(self) -> Iterator[Finding]:
        """Far better than the rest, by a distance from them that vanishes on the test rows."""
        models = range(len(self.oof))
        errors = np.array([_mean_square(values - self.y) for values in self.oof])
        apart = np.array(
            [
                [np.abs(values[model] - consensus(model)).mean() for model in models]
                for values, consensus in ((self.oof, self.oof_consensus), (self.test, self.test_consensus))
            ]
        ).astype(float)
        ratios = apart[0] / np.maximum(apart[1], 1e-12)
        for model in models:
            typical = float(np.median(np.delete(ratios, model)))
            ratio = ratios[model] / np.clip(typical if self.peers > 1 else 1, 0.5, 1.2)
            honest = np.delete(errors, model)[np.delete(ratios, model) <= max(typical, 1.25)]
            bar = min(_mean_square(self.oof_consensus(model) - self.y), honest.min())
            if errors[model] > 0.9 * bar:
                continue
            # A real gain must be visible on the test rows too, as distance from the peers.
            gain = bar - errors[model]
            visible = _mean_square(self.test[model] - self.test_consensus(model))
            gains = (self.oof_consensus(model) - self.y) ** 2 - (self.oof[model] - self.y) ** 2
            is_real = gains.mean() > 3 * gains.mean(axis=0).std() / np.sqrt(gains.shape[1])
            is_stark = errors[model] < 0.8 * bar and (ratio > 1.9 or (ratio > 1.15 and gain > 2.3 * visible))
            is_odd = errors[model] < 0.65 * bar and ratio > 1.09 and gain > 1.5 * visible
            if is_real and (is_stark or is_odd):
                finding = self._found(
                    "leak",
                    model,
                    f"looks as if it had seen its OOF targets: its squared error is {1 - errors[model] / bar:.0%} "
                    f"below the others', and it is {ratios[model]:.2f} times as far from them on OOF rows as on test "
                    "rows. Predict each fold with a model that was not fitted on it.",
                    PEERS_TO_JUDGE_LEAKS,
                )
                yield finding if is_stark else replace(finding, action="warning")

    def misaligned(self) -> Iterator[Finding]:
        on_oof, on_test = _agreement(self.oof), _agreement(self.test)
        others = ~np.eye(len(on_oof), dtype=bool)
        # A test set from elsewhere can make all the models agree less.
        drift = 1.0
        if self.peers > 3:
            drift = max(1.0, float(np.median(((1.001 - on_test) / (1.001 - on_oof))[others])))
        for model in range(len(on_oof)):
            oof, test = on_oof[model, others[model]], on_test[model, others[model]]
            for part, wrong, right in (("test", test, oof), ("OOF", oof, test)):
                nearest = np.argsort(-right)[:NEAREST_PEERS]
                peer = nearest[np.argsort((right - wrong)[nearest])[(len(nearest) - 1) // 2]]
                yield from self._judge_drop(model, part, wrong[peer], right[peer], drift)

    def _judge_drop(self, model: int, part: str, wrong: float, right: float, drift: float) -> Iterator[Finding]:
        if right < 0.4 or right - wrong < max(0.08, (CERTAIN - 1) * self.noise):
            return
        other = "OOF" if part == "test" else "test"
        evidence = (
            f"its rank correlation with similar models is {right:.2f} on {other} rows and {wrong:.2f} on {part} rows"
        )
        growth = (1.001 - wrong) / (1.001 - right)
        if part == "OOF":
            # Averaging k folds can honestly raise the signal-to-noise ratio k times.
            odds = [max(value, 0) ** 2 / (1.001 - value**2) for value in (wrong, right)]
            is_worse = _mean_square(self.oof[model] - self.y) > _mean_square(self.oof_consensus(model) - self.y)
            if is_worse and wrong < 0.6 * right and odds[1] > 3 * self.viewer.artifacts.folds.count * odds[0]:
                yield self._found(
                    "oof-misaligned",
                    model,
                    f"has OOF rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
                )
        elif wrong < -right / 2:
            yield self._found(
                "classes-swapped", model, f"has its test predictions reversed: {evidence}. Save the same class in both."
            )
        elif wrong < 0.25 * right or (wrong < 0.65 * right and growth > 3 * drift):
            yield self._found(
                "test-misaligned",
                model,
                f"has test rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
            )
        elif growth > 4 * drift:
            finding = self._found(
                "test-differs",
                model,
                f"behaves differently on the test rows: {evidence}. Check their order and features.",
                0,
            )
            yield replace(finding, action="warning")

    def rescaled(self) -> Iterator[Finding]:
        """Averaging over folds keeps a model's mean, so the mean should move as the peers' means do."""
        if self.viewer.task.has_class_columns and self.viewer.space.holds_probabilities:
            return
        parts: list[list[Any]] = [
            [seen.oof[:, self.known] for seen in self.glimpses],
            [seen.test for seen in self.glimpses],
        ]
        spread = self.viewer.y.std(axis=1)
        means, sizes, deviations = (
            np.array([[measure(values) for values in part] for part in parts])
            for measure in (lambda v: v.mean(axis=1), lambda v: np.abs(v).mean(axis=1), lambda v: v.std(axis=1))
        )
        growths = np.log(np.maximum(sizes[1], 1e-300) / np.maximum(sizes[0], 1e-300))
        errors = np.hypot(*(deviations / np.maximum(sizes, 1e-300))) * self.noise
        shifts = (means[1] - means[0]) / np.where(spread, spread, np.inf)
        for model in range(len(self.glimpses)):
            for column in range(len(spread)):
                growth, shift = (_beyond_peers(values[:, column], model) for values in (growths, shifts))
                # Predictions of both signs also shrink honestly when folds are averaged.
                shrunk = 0.6 if abs(means[0, model, column]) > 0.9 * sizes[0, model, column] else 0.3
                is_scaled = not np.log(shrunk) < growth < np.log(1.6) and abs(growth) > 3 * errors[model, column]
                if is_scaled or (
                    abs(shift) > 0.7
                    and abs(shift) * spread[column] > CERTAIN * self.noise * deviations[1, model, column]
                ):
                    yield self._scale_finding(model, means[:, model, column], np.exp(growth))
                    break

    def _scale_finding(self, model: int, means: np.ndarray, factor: float) -> Finding:
        is_a_sum = factor > 1.6 and abs(factor / round(factor) - 1) < 0.1
        cure = (
            f"If they are a sum over folds, divide by {round(factor)}."
            if is_a_sum
            else "Save both on the target's scale."
        )
        finding = self._found(
            "test-scale",
            model,
            f"has test predictions on another scale than its OOF ones (means {means[1]:.4g} and {means[0]:.4g}), "
            f"and the other models do not. {cure}",
        )
        # In a forecast, one model may follow a trend that the others cannot.
        is_mild = self.viewer.artifacts.folds.in_time_order and 0.4 < factor < 1.9
        return replace(finding, action="warning") if is_mild else finding

    def wild(self) -> Iterator[Finding]:
        if self.viewer.space.holds_probabilities:
            return
        y = self.viewer.artifacts.truth.y if self.viewer.task.kind == "regression" else self.viewer.y
        spans = np.array([seen.test_span for seen in self.glimpses])
        low = min(y.min(), np.median(spans[:, 0]))
        high = max(y.max(), np.median(spans[:, 1]))
        for model, (seen, span) in enumerate(zip(self.glimpses, spans, strict=True)):
            reach = max(high, np.nanmax(seen.oof)) - min(low, np.nanmin(seen.oof))
            if max(span[1] - high, low - span[0]) > 10 * reach:
                worst = max(span, key=lambda value: abs(value - low))
                yield self._found(
                    "test-outliers",
                    model,
                    f"predicts {worst:.4g} for a test row, though the target runs from {y.min():.4g} to {y.max():.4g}. "
                    "Clip its predictions, or look for a feature that is out of range in test.",
                )


def _beyond_peers(values: np.ndarray, model: int) -> float:
    """How far a model's value is from its peers'. Of two peers the nearer counts, since one may be at fault."""
    gaps = values[model] - np.delete(values, model)
    return float(gaps[np.abs(gaps).argmin()] if len(gaps) < 3 else np.median(gaps))


def _by_skill_alone(
    glimpses: Sequence[Glimpse], viewer: Viewer, known: np.ndarray, leaks_judged: bool
) -> Iterator[Finding]:
    """Without the test rows' evidence, an odd score earns only a warning."""
    if len(glimpses) < 2:
        return
    oof = _on_one_scale([seen.oof[:, known] for seen in glimpses], viewer)
    y = _on_one_scale([viewer.y[:, known]], viewer)[0]
    skills = (standardised(oof) * standardised(y)).sum(axis=2).mean(axis=1) * np.sqrt(y.shape[1])
    errors = np.array([_mean_square(values - y) for values in oof])
    for model, seen in enumerate(glimpses):
        best_other = np.delete(errors, model).min()
        if not leaks_judged and errors[model] < 0.4 * best_other and y.shape[1] > 50:
            text = (
                f"has {1 - errors[model] / best_other:.0%} less squared error than any other model, and there are too "
                "few test predictions to tell skill from a leak. Make sure that its OOF is out of fold."
            )
            yield Finding("leak", seen.name, f"{seen.name!r} {text}", "warning")
        elif (
            skills.max() > 3 * CERTAIN
            and skills[model] < 3
            and np.abs(_ranks(oof[model]) @ _ranks(y)) < 3 / np.sqrt(y.shape[1])
        ):
            text = "does no better than chance on its OOF rows. Check that they are in the order of their ids."
            yield Finding("no-skill", seen.name, f"{seen.name!r} {text}", "warning")
