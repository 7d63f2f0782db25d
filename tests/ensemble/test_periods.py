"""`auto` on time folds, whose levels are only a few draws."""

import numpy as np
import pandas as pd
import pytest
from simulation import write

import kaggle_blend as kb


def blended(biases):
    """Two models that are too low by one bias for each period, and right on the test rows."""
    random = np.random.default_rng(0)
    signal = 50 + 10 * random.normal(size=5_000)
    table = pd.DataFrame({"id": range(5_000), "t": np.arange(5_000) // 50, "y": signal + random.normal(size=5_000)})
    comp = kb.init(write(table[:4_000], table[4_000:].drop(columns="y")), metric="rmse", time="t", folds=3)
    for name in "ab":
        values = signal + random.normal(size=5_000)
        for bias, (_, held) in zip(biases, comp.split(), strict=True):
            values[held] -= bias
        comp.save(name, oof=values[:4_000], test=values[4_000:])
    blend = comp.blend()
    return blend, np.mean(blend.test - signal[4_000:])


def test_a_bias_that_some_period_lacks_is_not_carried_into_test():
    blend, shift = blended([3, 0, 4])
    assert shift == pytest.approx(0, abs=0.1)
    assert "one scale" not in str(blend)


def test_a_bias_that_every_period_has_is():
    assert blended([3, 3, 3])[1] == pytest.approx(3, abs=0.3)
