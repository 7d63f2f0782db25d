"""Predictions on another scale in one part of a model than in the other, where its peers' are not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.audit.peer_group import PeerGroup, consensus_of
from kaggle_blend.audit.sample import OofAndTest
from kaggle_blend.audit.statistics import Z_THRESHOLD, beyond_peers, enough_columns, mean_square
from kaggle_blend.findings import Finding

MAX_GROWTH = 1.6
TINY = 1e-300


def check_scales(group: PeerGroup) -> Iterator[Finding]:
    for check in (_rescaled_values, _rescaled_scores, _rescaled_spreads, _variances, _wild):
        yield from check(group)


def _measured(
    group: PeerGroup, models: Sequence[OofAndTest], measure: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`(2, models, columns)`: on the OOF rows, and on the test rows."""
    return np.array([[measure(oof[:, group.rows]), measure(np.asarray(test))] for oof, test in models]).swapaxes(0, 1)


def _mean(values: np.ndarray) -> np.ndarray:
    if np.isfinite(sums := values.sum(axis=1)).all():
        return sums / max(values.shape[1], 1)
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1).clip(1)


def _deviation(values: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean((values - _mean(values)[:, None]) ** 2))


def _growth(sizes: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(sizes[1], TINY)) - np.log(np.maximum(sizes[0], TINY))


def _rescaled_values(group: PeerGroup) -> Iterator[Finding]:
    """Averaging over folds keeps a model's mean, so the mean should move as the peers' means do."""
    if group.sampler.prediction.has_class_columns or not group.sampler.prediction.has_target_units:
        return
    models = [OofAndTest(sample.oof, sample.test) for sample in group.samples]
    means, sizes, deviations = (_measured(group, models, one) for one in (_mean, lambda v: _mean(abs(v)), _deviation))
    spread, growths = _deviation(group.sampler.y), _growth(sizes)
    errors = np.hypot(*(deviations / np.maximum(sizes, TINY))) * group.column_noise
    shifts = (means[1] - means[0]) / np.where(spread, spread, np.inf)
    growths, shifts = beyond_peers(growths), beyond_peers(shifts)
    for model in (model for model, sample in enumerate(group.samples) if not sample.facts.any_scale):
        growth, shift = growths[model], np.abs(shifts[model])
        # Predictions of both signs also shrink honestly when folds are averaged.
        shrunk = np.where(np.abs(means[0, model]) > 0.9 * sizes[0, model], 0.6, 0.3)
        is_scaled = ((growth <= np.log(shrunk)) | (growth >= np.log(MAX_GROWTH))) & (np.abs(growth) > 3 * errors[model])
        is_shifted = (shift > 0.7) & (shift * spread > Z_THRESHOLD * group.column_noise * deviations[1, model])
        if enough_columns(flags := is_scaled | is_shifted):
            column = int(flags.argmax())
            yield _scale_finding(group, model, column, means[:, model, column], np.exp(growth[column]))


def _is_in_other_units(group: PeerGroup, model: int, column: int, factor: float) -> bool:
    """A wrong scale changes all of a prediction. A feature that drifts leaves alone what is shared with the peers."""
    sample, y, prediction = group.samples[model], group.sampler.y[column], group.sampler.prediction
    assert sample.test is not None
    oof, test = sample.oof[column, group.rows], sample.test[column]
    oof = oof[~np.isnan(oof)]
    is_outside = np.quantile(test, 0.99) < np.nanmin(y) or np.quantile(test, 0.01) > np.nanmax(y)
    if prediction.holds_probabilities:
        was_clipped_or_centred = np.mean(test == 1) > 0.01 > 10 * np.mean(oof == 1)
    else:
        was_clipped_or_centred = abs(test.mean()) < 0.15 * abs(oof.mean())
    if is_outside or was_clipped_or_centred:
        return True
    parts = (group.oof, group.oof_consensus), (group.test, group.test_consensus)
    (before, before_error), (after, after_error) = (
        _slope(consensus(model)[column], values[model, column]) for values, consensus in parts
    )
    change = test.std() / max(oof.std(), TINY)
    # On the log scale a factor is a shift, which slopes do not show.
    if before > Z_THRESHOLD * before_error and not prediction.in_log_space:
        if abs(after - before) < 2 * np.hypot(before_error, after_error):
            return False
        change = after / before
    if prediction.holds_probabilities:
        # Probabilities that drift towards 0 or 1 flatten too, but by less than their mean falls.
        return bool(factor / 1.35 < change < 1.35 * factor)
    return not 0.67 < change < 1.5


def _slope(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Of the least-squares line, with its standard error."""
    x, y = (values[~np.isnan(x)] - np.nanmean(values) for values in (x, y))
    size = max(mean_square(x), 1e-30)
    slope = float(np.mean(x * y, dtype=float)) / size
    return slope, float(np.sqrt(mean_square(y - slope * x) / size / len(x)))


def sum_cure(factor: float, otherwise: str) -> str:
    is_a_sum = MAX_GROWTH < factor < 100 and abs(factor / round(factor) - 1) < 0.1
    if is_a_sum:
        return f"If they are a sum over folds, divide by {round(factor)}."
    return otherwise


def _scale_finding(group: PeerGroup, model: int, column: int, means: np.ndarray, factor: float) -> Finding:
    where = ""
    if len(group.y) > 1:
        where = f" for {group.sampler.name_of(column)!r}"
    evidence = f"(means {means[1]:.4g} and {means[0]:.4g}{where}), and the other models do not"
    if not _is_in_other_units(group, model, column, factor):
        name = group.samples[model].name
        message = (
            f"{name!r} has test predictions that lie elsewhere than its OOF ones {evidence}. That is right if one of "
            "its features differs in test, so it stays. Check that both were saved on the target's scale."
        )
        return Finding("drift", name, message, "warning")
    cure = sum_cure(factor, "Save both on the target's scale.")
    finding = group.finding(
        "test-scale", model, f"has test predictions on another scale than its OOF ones {evidence}. {cure}"
    )
    # In a forecast, one model may follow a trend that the others cannot.
    is_mild = group.sampler.artifacts.folds.in_time_order and 0.4 < factor < 1.9
    if is_mild:
        return replace(finding, action="warning")
    return finding


def _quartiles(values: np.ndarray) -> np.ndarray:
    """`(3, columns)`. Scores may have tails in which a mean says nothing."""
    indices = np.outer([0.25, 0.5, 0.75], np.isfinite(values).sum(axis=1)).astype(int)
    return np.take_along_axis(np.sort(values, axis=1), indices.T, axis=1).T


def _rescaled_scores(group: PeerGroup) -> Iterator[Finding]:
    """A blend rescales test scores by what it learnt from the OOF ones."""
    if not any(sample.facts.any_scale for sample in group.samples):
        return
    low, middle, high = np.moveaxis(_measured(group, [sample.given for sample in group.samples], _quartiles), 2, 0)
    widths = high - low
    is_spread = (widths > 0).all(axis=0)
    growths = beyond_peers(np.where(is_spread, _growth(widths), 0))
    shifts = beyond_peers((middle[1] - middle[0]) / np.where(is_spread, widths.max(axis=0), np.inf))
    # Averaging k folds can honestly narrow scores that are mostly noise by the root of k.
    shrunk = min(0.5, 0.8 / np.sqrt(group.sampler.artifacts.folds.count))
    for model in (model for model, sample in enumerate(group.samples) if sample.facts.any_scale):
        growth, shift, chance = growths[model], shifts[model], 8 * group.column_noise
        is_scaled = (growth > np.log(MAX_GROWTH) + chance) | (growth < np.log(shrunk) - chance / 2)
        if enough_columns(flags := is_spread[model] & (is_scaled | (np.abs(shift) > 0.6 + chance))):
            column = int(flags.argmax())
            oof, test = (f"{low[part, model, column]:.4g} to {high[part, model, column]:.4g}" for part in (0, 1))
            yield group.finding(
                "test-scale",
                model,
                f"has test scores on another scale than its OOF ones (the middle half runs from {test}, and from "
                f"{oof}), and the other models do not. {sum_cure(np.exp(growth[column]), 'Save both on one scale.')}",
            )


def _log_spreads(group: PeerGroup) -> list[OofAndTest]:
    spreads = [sample.spread for sample in group.samples if sample.spread]
    return [OofAndTest(*(np.log(np.maximum(np.asarray(part), TINY)) for part in parts)) for parts in spreads]


def _rescaled_spreads(group: PeerGroup) -> Iterator[Finding]:
    if not (models := _log_spreads(group)):
        return
    low, middle, high = np.moveaxis(_measured(group, models, _quartiles), 2, 0)
    # A variance varies twice as much, in logarithms, as its root. Averaging over folds makes nothing vary more.
    shifts, growths = beyond_peers(middle[1] - middle[0]), beyond_peers(_growth(high - low + 0.05))
    for model in range(len(models)):
        is_moved = np.abs(shifts[model]) > np.log(MAX_GROWTH) + 8 * group.column_noise
        is_wider = growths[model] > np.log(1.45) + 4 * group.column_noise
        if enough_columns(flags := is_moved | is_wider):
            oof, test = (
                "{:.4g} to {:.4g}".format(*np.exp([ends[part, model, flags.argmax()] for ends in (low, high)]))
                for part in (0, 1)
            )
            yield group.finding(
                "test-scale",
                model,
                f"has another spread on test rows than on OOF rows (the middle half runs from {test}, and from {oof}), "
                f"and the other models do not. In both, give {group.sampler.prediction.layout}.",
            )


def _variances(group: PeerGroup) -> Iterator[Finding]:
    if not group.sampler.prediction.has_spread_columns or group.peers < 2:
        return
    logs = np.array([parts.oof[:, group.rows] for parts in _log_spreads(group)])
    consensus = consensus_of(logs)
    for model, spread in enumerate(logs):
        if mean_square(spread - consensus(model)) > max(0.1, 6 * mean_square(spread / 2 - consensus(model))):
            text = (
                "gives standard deviations that are about the squares of the other models'. "
                "If they are variances, save their square roots."
            )
            yield group.finding("variance", model, text)


def _wild(group: PeerGroup) -> Iterator[Finding]:
    sampler = group.sampler
    if sampler.prediction.holds_probabilities or not sampler.prediction.has_target_units:
        return
    if sampler.task.classes:
        y = sampler.y
    else:
        y = sampler.artifacts.truth.y
    lowest, highest = np.nanmin(y), np.nanmax(y)
    spans = np.array([sample.facts.test_span for sample in group.samples])
    low = min(lowest, np.quantile(spans[:, 0], 0.5, method="higher"))
    high = max(highest, np.quantile(spans[:, 1], 0.5, method="lower"))
    for model, (sample, span) in enumerate(zip(group.samples, spans, strict=True)):
        reach = max(high, np.nanmax(sample.oof)) - min(low, np.nanmin(sample.oof))
        if max(span[1] - high, low - span[0]) > 10 * reach:
            worst = max(span, key=lambda value: abs(value - low))
            yield group.finding(
                "test-outliers",
                model,
                f"predicts {worst:.4g} for a test row, though the target runs from {lowest:.4g} to {highest:.4g}. "
                "Clip its predictions, or look for a feature that is out of range in test.",
            )
