"""Finding seasons that no calendar foretells, as peaks in the spectrum."""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.features.forecast.curves import MAX_HARMONIC

MAX_SEASONS, MAX_SERIES = 3, 50
MIN_CYCLES, MIN_PERIODS = 3, 24
# A peak's power over the upper quartile of its neighbours'. Noise stays below it.
PEAK, NEIGHBOURS = 13.0, 15
PADDING = 16
STANDARD_ERRORS = 2.0


def find_seasons(values: np.ndarray, is_known: np.ndarray, usual: Sequence[float]) -> list[float]:
    """The lengths of those in a table of series by periods, apart from the `usual` ones and their harmonics."""
    from scipy.ndimage import percentile_filter

    count = values.shape[1]
    if count < MIN_PERIODS:
        return []
    values, is_known = values[:MAX_SERIES], is_known[:MAX_SERIES]
    power, whole = _spectrum(values, is_known, usual), _spectrum(values, is_known, ())
    background = percentile_filter(power[::PADDING], 75, 2 * NEIGHBOURS + 1, mode="mirror")
    background = background.repeat(PADDING)[: len(power)]
    cycles = np.arange(len(power)) / PADDING
    # The floor keeps the side lobes of a season with no noise from counting.
    height = power / np.maximum(background, 1e-4 * power.max() + 1e-300)
    is_peak = np.append(False, (power[1:] > power[:-1]) & (power[1:] >= np.append(power[2:], 0)))
    peaks = np.flatnonzero(is_peak & (height > PEAK) & (cycles >= MIN_CYCLES))
    # One beside a stronger peak is only a change in that season.
    reach = 3 * PADDING
    strong = [peak for peak in peaks if power[peak] >= whole[peak - reach : peak + reach].max() / 2]
    found: list[float] = []
    for peak in sorted(sorted(strong, key=lambda peak: -power[peak])[: 4 * MAX_SEASONS]):
        if not any(_is_harmonic(cycles[peak], count / length) for length in (*usual, *found)):
            length = count / cycles[peak]
            if abs(count / round(length) - cycles[peak]) < 0.15:
                length = round(length)
            found.append(float(length))
    return found[:MAX_SEASONS]


def comes_round(values: np.ndarray, is_known: np.ndarray, length: float) -> bool:
    """Whether the series' changes repeat after that many periods, by more than chance."""
    changes = (np.diff(values) * (is_known[:, 1:] & is_known[:, :-1]))[:MAX_SERIES]
    changes = changes - changes.mean(axis=1, keepdims=True)
    products = (changes[:, round(length) :] * changes[:, : -round(length)]).sum(axis=0)
    return bool(products.sum() > STANDARD_ERRORS * np.sqrt((products**2).sum()))


def _is_harmonic(cycles: float, of_cycles: float) -> bool:
    multiple = round(cycles / of_cycles)
    distance = abs(cycles - multiple * of_cycles)
    return (1 <= multiple <= 12 and distance < 0.6) or (1 <= multiple <= MAX_HARMONIC and distance < 0.2)


def _spectrum(values: np.ndarray, is_known: np.ndarray, usual: Sequence[float]) -> np.ndarray:
    """Of the changes from one period to the next, in which a wandering level makes no peak."""
    count = values.shape[1]
    power = np.zeros(PADDING * count // 2 + 1)
    for series, known in zip(values, is_known, strict=True):
        pairs = known[1:] & known[:-1]
        changes = np.diff(series) * pairs
        # Regular gaps would give a usual season false neighbours.
        for length in (1, *(int(length) for length in usual if length % 1 == 0 and count >= 20 * length)):
            phases = np.arange(count - 1) % length
            changes -= pairs * (np.bincount(phases, changes) / np.bincount(phases, pairs).clip(1))[phases]
        power += np.abs(np.fft.rfft(changes, PADDING * count)) ** 2
    return power
