"""Honest models that look odd must stay, and real mistakes beside them must still go."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import write
from sklearn.linear_model import LogisticRegression, Ridge

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
ROWS = 500


def with_weak_models(metric, shift=0.0, spread=1.0, offset=10.0, rows=ROWS, seed=0):
    """The target follows `a` and `b`. Four weak models know only `b`, and `a` is shifted or spread in test."""
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, 2 * rows))
    a[rows:] = shift + spread * a[rows:]
    z = a + b / 2 + 0.3 * noise
    table = pd.DataFrame({"id": 100 + np.arange(2 * rows), "a": a, "b": b})
    table["y"] = z + offset if metric == "rmse" else (z > 0) * 1
    write(table[:rows], table[rows:].drop(columns="y"))
    comp = kb.init("data", metric=metric, id="id", target="y", folds=3)
    for n in range(4):
        weak = b / 2 + 0.1 * random.normal(size=2 * rows)
        weak = weak + offset if metric == "rmse" else expit(1.6 * weak)
        comp.save(f"weak{n}", oof=weak[:rows], test=weak[rows:])
    best = a + b / 2 + offset if metric == "rmse" else expit(5 * (a + b / 2))
    return comp, table, best


def left_out(comp):
    return {finding.model: finding.code for finding in comp.check() if finding.action == "left out"}


@pytest.mark.parametrize("metric", ["rmse", "auc"])
@pytest.mark.parametrize("drift", [{"shift": 1.5}, {"shift": -2.5}, {"spread": 0.2}])
def test_a_saved_model_stays_when_its_key_feature_drifts(metric, drift):
    comp, _, best = with_weak_models(metric, **drift)
    comp.save("best", oof=best[:ROWS], test=best[ROWS:])
    assert left_out(comp) == {}


@pytest.mark.parametrize("metric", ["rmse", "auc"])
@pytest.mark.parametrize("drift", [{"shift": -2.5}, {"spread": 0.2}])
def test_a_fitted_model_stays_without_the_data_to_explain_it(metric, drift):
    comp, table, _ = with_weak_models(metric, **drift)
    x = table[["a", "b"]].to_numpy()
    comp.fit("best", Ridge() if metric == "rmse" else LogisticRegression(), features=x[:ROWS], test_features=x[ROWS:])
    shutil.rmtree("data")
    assert left_out(comp) == {}


def test_the_blend_under_drift_is_as_good_as_the_noise_allows():
    comp, table, best = with_weak_models("rmse", shift=1.2)
    comp.save("best", oof=best[:ROWS], test=best[ROWS:])
    shutil.rmtree("data")
    assert np.sqrt(np.mean((comp.blend().test - table["y"][ROWS:]) ** 2)) == pytest.approx(0.3, abs=0.04)


def test_drift_does_not_excuse_real_mistakes():
    comp, table, best = with_weak_models("rmse", shift=1.2)
    comp.save("summed", oof=best[:ROWS], test=4 * best[ROWS:])
    comp.save("centred", oof=best[:ROWS] + 0.01, test=best[ROWS:] - 10)
    comp.save(
        "leaky", oof=(comp.load("weak0").oof + 9 * table["y"][:ROWS].to_numpy()) / 10, test=comp.load("weak0").test
    )
    assert left_out(comp) == {"summed": "test-scale", "centred": "test-scale", "leaky": "leak"}


def test_test_features_in_the_wrong_order_are_still_caught():
    comp, table, _ = with_weak_models("rmse")
    x = table[["b"]].to_numpy()
    comp.fit("muddled", Ridge(), features=x[:ROWS], test_features=np.roll(x[ROWS:], 1))
    assert left_out(comp) == {"muddled": "test-misaligned"}


def test_a_target_far_from_zero_is_no_leak_but_the_target_itself_is():
    comp, table, best = with_weak_models("rmse", offset=1e9)
    comp.save("best", oof=best[:ROWS], test=best[ROWS:])
    assert comp.check() == []
    comp.remove("weak1", "weak2", "weak3")
    assert comp.check() == []
    comp.save("truth", oof=table["y"][:ROWS].to_numpy(), test=best[ROWS:])
    assert left_out(comp) == {"truth": "leak"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", ["rmse", "auc"])
def test_very_few_rows_leave_nothing_out(metric, seed):
    comp, _, best = with_weak_models(metric, rows=24, seed=seed)
    comp.save("best", oof=best[:24], test=best[24:])
    assert left_out(comp) == {}


def test_one_huge_target_among_few_rows_is_not_a_wrong_scale():
    y = np.r_[np.linspace(1, 20, 29), 5_000]
    write({"id": 100 + np.arange(30), "y": y})
    comp = kb.init("data", metric="rmse", id="id", target="y")
    comp.save("m", oof=np.r_[y[:-1] + np.sin(y[:-1]), 600])
    assert comp.check() == []
