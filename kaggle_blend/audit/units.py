"""Whether one column of predictions is in the target's units."""

import numpy as np

from kaggle_blend.audit.statistics import correlations

EXTREME_ROWS = 5
# The median size of a standard normal error.
NORMAL_MEDIAN = 0.6745


def is_logged(oof: np.ndarray, y: np.ndarray) -> bool:
    """Undoing a log must help: on the log scale, or where the log crushes a long tail, on the target's own."""
    if oof.max() >= 50:
        return False
    logged, undone = np.log1p(np.maximum(y, 0)), np.expm1(oof)
    error, error_undone = _rms(oof - y), _rms(undone - y)
    was_crushed = undone.mean() > 3 * oof.mean() > 0 and error_undone < 0.9 * error
    fits_logs = _rms(oof - logged) < 0.7 * _rms(np.log1p(np.maximum(oof, 0)) - logged)
    return bool(was_crushed or (fits_logs and error_undone < error))


def is_out_of_units(oof: np.ndarray, y: np.ndarray) -> bool:
    if np.median(np.abs(oof - y)) > 4 * np.abs(y - np.median(y)).mean() > 0:
        return True
    if not _fits_rescaled(oof, y):
        return False
    # In a long tail, a few rows can make an honest model look too small or too large.
    usual = np.argsort(np.abs(y - np.median(y)) + np.abs(oof - np.median(oof)))[:-EXTREME_ROWS]
    return _fits_rescaled(oof[usual], y[usual])


def _fits_rescaled(oof: np.ndarray, y: np.ndarray) -> bool:
    """It is poor as it is, and a straight line would halve its error."""
    error, agreement = _rms(oof - y), correlations(oof, y)
    if agreement <= 0.3 or error <= max(0.7, 2 * np.sqrt(max(1 - agreement**2, 0))) * y.std():
        return False
    # A line would also shrink a model that is right on average, and merely noisy.
    is_centred = abs((oof - y).mean()) < 0.5 * y.std() + 3 * error / np.sqrt(len(y))
    return not (is_centred and y.std() < oof.std() < 1.3 * y.std() / agreement)


def is_variance(spread: np.ndarray, errors: np.ndarray) -> bool:
    """As a standard deviation it is far too large or too small for the errors, and its square root is right."""
    as_given, as_root = (np.median(np.abs(errors) / scale) / NORMAL_MEDIAN for scale in (spread, np.sqrt(spread)))
    return bool(0.6 < as_root < 1.7 and abs(np.log(as_given)) > max(np.log(2), 2.5 * abs(np.log(as_root))))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
