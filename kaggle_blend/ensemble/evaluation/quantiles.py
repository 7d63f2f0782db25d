"""Student's t and Fisher's F. The usual cases do without SciPy, whose import is a tenth of a large blend's time."""

from statistics import NormalDist

# From here the series is within 1e-4 of the 97.5% quantile.
MIN_SERIES_FREEDOM = 8


def student_quantile(freedom: float, level: float) -> float:
    """By Fisher's series in `1 / freedom` (Abramowitz and Stegun, 26.7.5)."""
    if freedom < MIN_SERIES_FREEDOM:
        from scipy.special import stdtrit

        return float(stdtrit(freedom, level))
    z = NormalDist().inv_cdf(level)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def is_significant_f(ratio: float, freedom: tuple[int, int], level: float) -> bool:
    """Whether chance gives so large a ratio of variances less often than `level`, which is 5% at most."""
    # F leans to the right, so its critical value lies beyond the normal approximation's.
    if ratio < 1 + NormalDist().inv_cdf(1 - level) * (2 / freedom[0]) ** 0.5:
        return False
    from scipy.special import fdtrc

    return bool(fdtrc(*freedom, ratio) <= level)
