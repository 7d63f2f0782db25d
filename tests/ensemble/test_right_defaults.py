"""The default blend where a plain stack goes wrong, or claims what fresh rows do not bear out."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import write
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import kaggle_blend as kb

ROWS = 1_000
FOLDS = np.arange(ROWS) % 5


def around(signal, noises, random):
    return {f"m{j}": signal + noise * random.normal(size=len(signal)) for j, noise in enumerate(noises)}


def parted(models, rows=ROWS):
    return {name: p[:rows] for name, p in models.items()}, {name: p[rows:] for name, p in models.items()}


def stored(columns, models, metric, **options):
    """A competition of the first `ROWS`, with these models saved."""
    table = pd.DataFrame(columns).rename_axis("id").reset_index()
    write(table[:ROWS], table[ROWS:].drop(columns="y"))
    comp = kb.init("data", metric=metric, id="id", target="y", **options)
    for name, values in models.items():
        comp.save(name, oof=values[:ROWS], test=values[ROWS:])
    return comp


@pytest.mark.parametrize("metric", ["rmse", "logloss", "auc"])
def test_a_clear_winner_that_no_blend_beats_is_written_alone(metric):
    random = np.random.default_rng(0)
    signal = random.normal(size=400)
    y, models = signal + random.normal(size=400) / 2, around(signal, [0, *[1] * 9], random)
    if metric != "rmse":
        y, models = y > 0, {name: expit(3.4 * p) for name, p in models.items()}
    oof, test = parted(models, 250)
    blend = kb.blend(oof, y[:250], metric=metric)
    assert blend.predict(test) == pytest.approx(test["m0"])
    assert blend.gain.value == 0 and "'m0' alone" in str(blend)


def test_the_luckiest_of_equal_models_is_not_written_and_the_gain_is_the_printed_difference():
    random = np.random.default_rng(0)
    y, oof = random.integers(0, 2, 300), {f"m{j}": random.uniform(0.2, 0.8, 300) for j in range(30)}
    blend = kb.blend(oof, y, metric="auc")
    assert len(blend.models) > 1
    assert blend.gain.value == pytest.approx(blend.score - max(roc_auc_score(y, p) for p in oof.values()))
    score, single, gain = (
        float(re.search(rf"^{label} +(\S+)", str(blend), re.M)[1]) for label in ("CV auc", "best single", "gain")
    )
    assert gain == pytest.approx(score - single, abs=1e-9) and gain < 0


def test_a_heavy_tail_does_not_put_the_blend_behind_the_mean_of_equal_models():
    ratios = []
    for random in np.random.default_rng(3).spawn(4):
        signal = 1 + random.pareto(2.5, 20 * ROWS)
        y = signal * random.gamma(2, 0.5, len(signal))
        oof, test = parted(around(signal, [0.2 * signal] * 5, random))
        ours, mean = kb.blend(oof, y[:ROWS], metric="rmse", crossfit=False).predict(test), sum(test.values()) / 5
        ratios.append(root_mean_squared_error(y[ROWS:], ours) / root_mean_squared_error(y[ROWS:], mean))
    assert np.mean(ratios) < 1.01


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_a_few_huge_targets_cost_nothing_under_mae(method):
    random = np.random.default_rng(0)
    signal = 10 + random.normal(size=5 * ROWS)
    y = signal + 0.3 * random.normal(size=len(signal))
    oof, test = parted(around(0.9 * signal, [0.1, 0.3, 1, 1], random))
    spiked = np.where(np.arange(ROWS) % 251 == 0, 1e7, y[:ROWS])
    clean, ours = (
        mean_absolute_error(y[ROWS:], kb.blend(oof, target, metric="mae", method=method, crossfit=False).predict(test))
        for target in (y[:ROWS], spiked)
    )
    assert ours < 1.005 * clean


@pytest.mark.parametrize("metric", ["auc", "average_precision"])
def test_a_ranking_within_groups_ignores_each_groups_level(metric):
    random, user = np.random.default_rng(0), np.arange(4 * ROWS) // 25
    signal, (level, offset) = 1.5 * random.normal(size=len(user)), random.normal(size=(2, user.max() + 1))[:, user]
    y = 1 * (random.random(len(user)) < expit(signal + level))
    scores = around(signal + level, [0.7, 1.5, 1.5], random)
    scores["m0"] += 4 * offset
    comp = stored({"user": user, "y": y}, {name: expit(p / 2) for name, p in scores.items()}, metric, by="user")

    def by_user(values):
        groups = zip(y[ROWS:].reshape(-1, 25), values.reshape(-1, 25), strict=True)
        return np.mean([(p[truth == 1, None] > p[truth == 0]).mean() for truth, p in groups if np.ptp(truth)])

    blend = comp.blend()
    assert blend.weights.idxmax() == blend.drop_one.idxmax() == "m0"
    assert by_user(blend.test) > by_user(scores["m0"][ROWS:]) + 0.003


def test_aligning_a_models_folds_is_no_gain():
    random = np.random.default_rng(0)
    signal = random.normal(size=ROWS)
    y, oof = signal + random.normal(size=ROWS) / 2, around(signal, [0.2, 0.5, 0.5], random)
    even = kb.blend(oof, y, metric="rmse", folds=FOLDS).gain
    oof["m0"] += np.array([0.5, -0.5, 0.3, -0.6, 0.3])[FOLDS]
    uneven = kb.blend(oof, y, metric="rmse", folds=FOLDS).gain
    assert uneven.model == "m0" and uneven.value == pytest.approx(even.value, abs=0.004)


def test_nor_is_it_a_gain_in_a_comparison():
    random = np.random.default_rng(0)
    signal = random.normal(size=2 * ROWS)
    y, models = signal + random.normal(size=2 * ROWS) / 2, around(signal, [0.2, 0.5, 0.5], random)
    models["m0"][:ROWS] += np.array([0.3, -0.3, 0.2, -0.4, 0.2])[FOLDS]
    comp = stored({"fold": np.tile(FOLDS, 2), "y": y}, models, "rmse", folds="fold")
    blend = comp.blend()
    assert comp.compare(blend, "m0").value == pytest.approx(blend.gain.value) and blend.gain.value < 0.02


@pytest.mark.parametrize("stack", ["ridge", "logistic", "our blend"])
def test_a_stack_beside_its_own_inputs_claims_nothing(stack):
    random = np.random.default_rng(0)
    signal = random.normal(size=ROWS)
    y, oof, metric = signal + random.normal(size=ROWS) / 2, around(signal, [0.3] * 8, random), "rmse"
    if stack != "ridge":
        y, oof, metric = y > 0, {name: expit(2.5 * p) for name, p in oof.items()}, "logloss"
    first, x, cv = kb.blend(oof, y, metric=metric, folds=FOLDS), pd.DataFrame(oof), PredefinedSplit(FOLDS)
    stacked = first.oof
    if stack == "ridge":
        stacked = cross_val_predict(Ridge(), x, y, cv=cv)
    elif stack == "logistic":
        stacked = cross_val_predict(LogisticRegression(), x, y, cv=cv, method="predict_proba")[:, 1]
    second = kb.blend(oof | {"stacked": stacked}, y, metric=metric, folds=FOLDS)
    assert second.score > 0.999 * min(first.score, second.gain.model_score)


@pytest.mark.parametrize("end", ["ceiling", "zero"])
def test_a_forecast_may_leave_trains_bounds(end):
    random = np.random.default_rng(0)
    signal = np.r_[np.linspace(50, 104, ROWS).clip(max=100), np.linspace(100, 130, ROWS)]
    y = signal + random.normal(size=2 * ROWS)
    y[:ROWS] = y[:ROWS].clip(max=100)
    if end == "zero":
        signal, y = 110 - signal, 110 - y
    models = around(signal, [0.4] * 3, random)
    blend = stored({"t": np.arange(2 * ROWS), "y": y}, models, "rmse", time="t").blend()
    assert root_mean_squared_error(y[ROWS:], blend.test) < 1.15
    assert kb.load_blend(blend.save("final")).predict(parted(models)[1]) == pytest.approx(blend.test)
    oof, test = parted(models)
    assert root_mean_squared_error(y[ROWS:], kb.blend(oof, y[:ROWS], metric="rmse").predict(test)) < 1.3


def test_a_bound_that_the_test_rows_keep_is_firm():
    random = np.random.default_rng(0)
    signal = random.normal(size=2 * ROWS).clip(-0.2)
    y, models = (signal + 0.3 * random.normal(size=2 * ROWS)).clip(0), around(signal, [0.2] * 2, random)
    for values in models.values():
        values[-1] = -4
    assert stored({"x": signal, "y": y}, models, "rmse").blend().test.min() == 0
