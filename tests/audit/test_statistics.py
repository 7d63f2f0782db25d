import numpy as np
import pytest
from scipy.stats import rankdata

from kaggle_blend.audit.statistics import median_of_others, ranks


@pytest.mark.parametrize("levels", [1, 3, 200, 10**9])
def test_ranks_are_scipys(levels):
    random = np.random.default_rng(levels)
    values = np.where(random.random((3, 300)) < 0.1, np.nan, random.integers(-levels, levels, (3, 300)))
    assert np.array_equal(ranks(values) + 0.5, rankdata(values, axis=1, nan_policy="omit"), equal_nan=True)


@pytest.mark.parametrize("count", range(2, 9))
def test_the_median_of_the_others_is_that_of_brute_force(count):
    values = np.random.default_rng(count).integers(0, 6, (count, 50)).astype(float)
    wanted = [np.median(np.delete(values, place, axis=0), axis=0) for place in range(count)]
    assert np.array_equal(median_of_others(values), wanted)
