"""Rows, columns or scales that went wrong in one part of a model, and show beside its peers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kaggle_blend.audit.peer_group import PeerGroup, mean_square, ranks_of
from kaggle_blend.audit.sample import better_pairing
from kaggle_blend.audit.single_model import Z_THRESHOLD
from kaggle_blend.findings import Finding
from kaggle_blend.parallel import thread_map

NEAREST_PEERS = 7


def check_consistency(peer_group: PeerGroup) -> Iterator[Finding]:
    for check in (_swapped_in_test, _misaligned, _rescaled, _wild):
        yield from check(peer_group)


def _swapped_in_test(peer_group: PeerGroup) -> Iterator[Finding]:
    def is_swapped(values: np.ndarray, consensus: np.ndarray) -> bool:
        return bool(better_pairing(values, consensus, max(0.3, Z_THRESHOLD * peer_group.noise)))

    for model in range(len(peer_group.oof)) if peer_group.oof.shape[1] > 1 else ():
        if is_swapped(peer_group.test[model], peer_group.test_consensus(model)) and not is_swapped(
            peer_group.oof[model], peer_group.oof_consensus(model)
        ):
            yield peer_group.finding(
                "classes-swapped",
                model,
                "has its test columns in another order than its OOF columns, going by the other models. "
                "Put them in the same order.",
            )


def _misaligned(peer_group: PeerGroup) -> Iterator[Finding]:
    on_oof, on_test = _agreement(peer_group.oof), _agreement(peer_group.test)
    others = ~np.eye(len(on_oof), dtype=bool)
    # A test set from elsewhere can make all the models agree less.
    drift = 1.0
    if peer_group.peers > 3:
        drift = max(1.0, float(np.median(((1.001 - on_test) / (1.001 - on_oof))[others])))
    for model in range(len(on_oof)):
        oof, test = on_oof[model, others[model]], on_test[model, others[model]]
        for part, wrong, right in (("test", test, oof), ("OOF", oof, test)):
            nearest = np.argsort(-right)[:NEAREST_PEERS]
            peer = nearest[np.argsort((right - wrong)[nearest])[(len(nearest) - 1) // 2]]
            yield from _judge_drop(peer_group, model, part, wrong[peer], right[peer], drift)


def _judge_drop(
    peer_group: PeerGroup, model: int, part: str, wrong: float, right: float, drift: float
) -> Iterator[Finding]:
    if right < 0.4 or right - wrong < max(0.08, (Z_THRESHOLD - 1) * peer_group.noise):
        return
    other = "OOF" if part == "test" else "test"
    evidence = f"its rank correlation with similar models is {right:.2f} on {other} rows and {wrong:.2f} on {part} rows"
    growth = (1.001 - wrong) / (1.001 - right)
    if part == "OOF":
        # Averaging k folds can honestly raise the signal-to-noise ratio k times.
        odds = [max(value, 0) ** 2 / (1.001 - value**2) for value in (wrong, right)]
        is_worse = mean_square(peer_group.oof[model] - peer_group.y) > mean_square(
            peer_group.oof_consensus(model) - peer_group.y
        )
        if is_worse and wrong < 0.6 * right and odds[1] > 3 * peer_group.sampler.artifacts.folds.count * odds[0]:
            yield peer_group.finding(
                "oof-misaligned",
                model,
                f"has OOF rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
            )
    elif wrong < -right / 2:
        yield peer_group.finding(
            "classes-swapped", model, f"has its test predictions reversed: {evidence}. Save the same class in both."
        )
    elif wrong < 0.25 * right or (wrong < 0.65 * right and growth > 3 * drift):
        yield peer_group.finding(
            "test-misaligned",
            model,
            f"has test rows under the wrong ids: {evidence}. Take ids and predictions from the same rows.",
        )
    elif growth > 4 * drift:
        finding = peer_group.finding(
            "test-differs",
            model,
            f"behaves differently on the test rows: {evidence}. Check their order and features.",
            0,
        )
        yield replace(finding, action="warning")


def _rescaled(peer_group: PeerGroup) -> Iterator[Finding]:
    """Averaging over folds keeps a model's mean, so the mean should move as the peers' means do."""
    if peer_group.sampler.task.prediction.has_class_columns and peer_group.sampler.prediction.holds_probabilities:
        return
    parts: list[list[Any]] = [
        [seen.oof[:, peer_group.known] for seen in peer_group.row_samples],
        [seen.test for seen in peer_group.row_samples],
    ]
    spread = peer_group.sampler.y.std(axis=1)
    means, sizes, deviations = (
        np.array([[measure(values) for values in part] for part in parts])
        for measure in (lambda v: v.mean(axis=1), lambda v: np.abs(v).mean(axis=1), lambda v: v.std(axis=1))
    )
    growths = np.log(np.maximum(sizes[1], 1e-300) / np.maximum(sizes[0], 1e-300))
    errors = np.hypot(*(deviations / np.maximum(sizes, 1e-300))) * peer_group.noise
    shifts = (means[1] - means[0]) / np.where(spread, spread, np.inf)
    for model in range(len(peer_group.row_samples)):
        for column in range(len(spread)):
            growth, shift = (_beyond_peers(values[:, column], model) for values in (growths, shifts))
            # Predictions of both signs also shrink honestly when folds are averaged.
            shrunk = 0.6 if abs(means[0, model, column]) > 0.9 * sizes[0, model, column] else 0.3
            is_scaled = not np.log(shrunk) < growth < np.log(1.6) and abs(growth) > 3 * errors[model, column]
            noise = peer_group.noise * deviations[1, model, column]
            is_shifted = abs(shift) > 0.7 and abs(shift) * spread[column] > Z_THRESHOLD * noise
            if is_scaled or is_shifted:
                yield _scale_finding(peer_group, model, column, means[:, model, column], np.exp(growth))
                break


def _is_in_other_units(peer_group: PeerGroup, model: int, column: int, factor: float) -> bool:
    """A wrong scale changes all of a prediction. A feature that drifts leaves alone what is shared with the peers."""
    seen, y = peer_group.row_samples[model], peer_group.sampler.y[column]
    assert seen.test is not None
    oof, test = seen.oof[column, peer_group.known], seen.test[column]
    is_outside = np.quantile(test, 0.99) < y.min() or np.quantile(test, 0.01) > y.max()
    if peer_group.sampler.prediction.holds_probabilities:
        was_clipped_or_centred = np.mean(test == 1) > 0.01 > 10 * np.mean(oof == 1)
    else:
        was_clipped_or_centred = abs(test.mean()) < 0.15 * abs(oof.mean())
    if is_outside or was_clipped_or_centred:
        return True
    parts = (peer_group.oof, peer_group.oof_consensus), (peer_group.test, peer_group.test_consensus)
    (before, before_error), (after, after_error) = (
        _slope(consensus(model)[column], values[model, column]) for values, consensus in parts
    )
    change = test.std() / max(oof.std(), 1e-300)
    # On the log scale a factor is a shift, which slopes do not show.
    if before > Z_THRESHOLD * before_error and not peer_group.sampler.prediction.in_log_space:
        if abs(after - before) < 2 * np.hypot(before_error, after_error):
            return False
        change = after / before
    if peer_group.sampler.prediction.holds_probabilities:
        # Probabilities that drift towards 0 or 1 flatten too, but by less than their mean falls.
        return bool(factor / 1.35 < change < 1.35 * factor)
    return not 0.67 < change < 1.5


def _slope(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Of the least-squares line, with its standard error."""
    x, y = x - x.mean(), y - y.mean()
    size = max(mean_square(x), 1e-30)
    slope = float(np.mean(x * y, dtype=float)) / size
    return slope, float(np.sqrt(mean_square(y - slope * x) / size / len(x)))


def _scale_finding(peer_group: PeerGroup, model: int, column: int, means: np.ndarray, factor: float) -> Finding:
    if not _is_in_other_units(peer_group, model, column, factor):
        name = peer_group.row_samples[model].name
        message = (
            f"{name!r} has test predictions that lie elsewhere than its OOF ones (means {means[1]:.4g} and "
            f"{means[0]:.4g}), and the other models do not. That is right if one of its features differs in test, "
            "so it stays. Check that both were saved on the target's scale."
        )
        return Finding("drift", name, message, "warning")
    is_a_sum = factor > 1.6 and abs(factor / round(factor) - 1) < 0.1
    cure = (
        f"If they are a sum over folds, divide by {round(factor)}." if is_a_sum else "Save both on the target's scale."
    )
    finding = peer_group.finding(
        "test-scale",
        model,
        f"has test predictions on another scale than its OOF ones (means {means[1]:.4g} and {means[0]:.4g}), "
        f"and the other models do not. {cure}",
    )
    # In a forecast, one model may follow a trend that the others cannot.
    is_mild = peer_group.sampler.artifacts.folds.in_time_order and 0.4 < factor < 1.9
    return replace(finding, action="warning") if is_mild else finding


def _wild(peer_group: PeerGroup) -> Iterator[Finding]:
    if peer_group.sampler.prediction.holds_probabilities:
        return
    y = peer_group.sampler.artifacts.truth.y if not peer_group.sampler.task.classes else peer_group.sampler.y
    spans = np.array([seen.test_span for seen in peer_group.row_samples])
    low = min(y.min(), np.median(spans[:, 0]))
    high = max(y.max(), np.median(spans[:, 1]))
    for model, (seen, span) in enumerate(zip(peer_group.row_samples, spans, strict=True)):
        reach = max(high, np.nanmax(seen.oof)) - min(low, np.nanmin(seen.oof))
        if max(span[1] - high, low - span[0]) > 10 * reach:
            worst = max(span, key=lambda value: abs(value - low))
            yield peer_group.finding(
                "test-outliers",
                model,
                f"predicts {worst:.4g} for a test row, though the target runs from {y.min():.4g} to {y.max():.4g}. "
                "Clip its predictions, or look for a feature that is out of range in test.",
            )


def _agreement(values: np.ndarray) -> np.ndarray:
    ranks = np.array(list(thread_map(ranks_of, values)))
    return (ranks @ ranks.T).astype(float)


def _beyond_peers(values: np.ndarray, model: int) -> float:
    """How far a model's value is from its peers'. Of two peers the nearer counts, since one may be at fault."""
    gaps = values[model] - np.delete(values, model)
    return float(gaps[np.abs(gaps).argmin()] if len(gaps) < 3 else np.median(gaps))
