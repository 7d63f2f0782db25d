"""Models that were made on shuffled folds or on none, and do not say so."""

import numpy as np
import pandas as pd
import pytest
from simulation import write
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
ROWS = 800


def save(comp, name, model, x, y, folds):
    oof, tests = np.full(len(comp.train), np.nan), []
    for fitted, held in folds:
        oof[held] = model.fit(x[fitted], y[fitted]).predict(x[held])
        tests.append(model.predict(x[len(oof) :]))
    comp.save(name, oof=oof, test=np.mean(tests, axis=0))


def left_out(comp):
    return {finding.model: finding.code for finding in comp.check() if finding.action == "left out"}


def started(table, rows=ROWS, **options):
    table = table.rename_axis("id").reset_index()
    write(table[:rows], table[rows:].drop(columns="y"))
    comp = kb.init("data", metric="rmse", id="id", target="y", **options)
    return comp, table.drop(columns=["id", "y"]).to_numpy(), table.y.to_numpy()


@pytest.mark.parametrize("role", ["groups", "time"])
def test_a_model_on_shuffled_folds_is_left_out(role):
    random, key = np.random.default_rng(0), np.arange(ROWS + 300) // 10
    height, level = random.normal(size=(2, key.max() + 1))
    level = (level.cumsum() if role == "time" else 2 * level)[key]
    a, noise = random.normal(size=(2, len(key)))
    table = pd.DataFrame({"key": key, "height": height[key], "a": a, "y": level + a + noise / 2})
    comp, x, y = started(table, **{role: "key"})
    trees = ExtraTreesRegressor(20, min_samples_leaf=2, random_state=0)
    save(comp, "line", Ridge(), x, y, comp.split())
    save(comp, "trees", trees, x, y, comp.split())
    save(comp, "shuffled", trees, x, y, KFold(5, shuffle=True, random_state=0).split(x[:ROWS]))
    assert [name for name, code in left_out(comp).items() if code == "leak"] == ["shuffled"]
    comp.remove("shuffled")
    save(comp, "knows more", Ridge(), np.c_[x, level], y, comp.split())
    assert "knows more" not in left_out(comp)


@pytest.mark.parametrize("in_sample", [True, False])
def test_a_second_level_is_left_out_only_if_it_predicted_its_own_rows(in_sample):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 3 * ROWS))
    # Out of fold, there is a real gain to be had from the product.
    table = pd.DataFrame({"a": a, "b": b, "y": a + b + (not in_sample) * a * b + noise})
    comp, x, y = started(table, rows=2 * ROWS)
    for name, values in {"first": a + b / 2, "second": b + a / 2}.items():
        comp.save(name, oof=values[: 2 * ROWS], test=values[2 * ROWS :])
    every = np.arange(2 * ROWS)
    forest = RandomForestRegressor(20, min_samples_leaf=8, random_state=0)
    save(comp, "stack", forest, x, y, [(every, every)] if in_sample else comp.split())
    assert left_out(comp) == ({"stack": "leak"} if in_sample else {})


@pytest.mark.parametrize("trend", [0.01, 0.03, 0.1])
def test_trees_that_lag_behind_a_trend_stay(trend):
    random, step = np.random.default_rng(0), np.arange(7 * 28 * 12)
    table = pd.DataFrame({"month": step // (28 * 12) + 1, "day": step // 12 % 28 + 1, "hour": step % 12})
    weather = np.convolve(random.normal(size=len(step)), np.ones(24), "same")
    table["humidity"] = weather + 3 * random.normal(size=len(step))
    comp, x, y = started(table.assign(y=trend * step + weather + 3 * np.sin(table.hour / 2)), rows=6 * 28 * 12)
    assert comp._artifacts.folds.in_time_order
    save(comp, "trees", ExtraTreesRegressor(20, random_state=0), x, y, comp.split())
    assert left_out(comp) == {}
