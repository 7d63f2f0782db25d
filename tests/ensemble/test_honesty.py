"""The cross-fitted score, its error bar, and the drop-one values."""

import numpy as np
import pytest
from simulation import competition, library
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import mean_squared_error, root_mean_squared_error

import kaggle_blend as kb


@pytest.mark.parametrize(
    "method", ["auto", "slsqp", "greedy", "linear", kb.AtMost(3)], ids=lambda method: getattr(method, "name", method)
)
def test_noise_shows_no_skill(method):
    scores = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        oof = {f"n{j}": random.uniform(0.2, 0.8, 600) for j in range(40)}
        blend = kb.blend(oof, random.integers(0, 2, 600), metric="auc", method=method)
        scores.append((blend.score, blend.fit_score))
    crossfitted, in_sample = np.mean(scores, axis=0)
    assert crossfitted < 0.52 < in_sample


@pytest.mark.parametrize(
    "method",
    ["slsqp", "greedy", "lightgbm", kb.Optuna(trials=5), kb.AtMost(2, "slsqp")],
    ids=lambda method: getattr(method, "name", method),
)
@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmse"), ("binary", "logloss")])
def test_a_folds_predictions_do_not_depend_on_its_own_targets(method, kind, metric):
    made, folds = library(kind), np.arange(600) % 5
    spoilt = made.y.copy()
    spoilt[folds == 2] = made.y[folds == 2][::-1]
    first, second = (kb.blend(made.oof, y, metric=metric, method=method, folds=folds).oof for y in (made.y, spoilt))
    assert first[folds == 2] == pytest.approx(second[folds == 2], abs=1e-4)
    assert first[folds != 2] != pytest.approx(second[folds != 2], abs=1e-4)


def test_the_score_equals_a_cross_validation_by_hand():
    made, folds, predicted = library("binary"), np.arange(600) % 4, np.zeros(600)
    for fold in range(4):
        fitted, held = ({name: p[rows] for name, p in made.oof.items()} for rows in (folds != fold, folds == fold))
        predicted[folds == fold] = kb.blend(fitted, made.y[folds != fold], metric="f1", method="slsqp").predict(held)
    wanted = 2 * (predicted * made.y).sum() / (predicted.sum() + made.y.sum())
    assert kb.blend(made.oof, made.y, metric="f1", method="slsqp", folds=folds).score == pytest.approx(wanted)


def test_a_memorising_learner_gets_its_threshold_from_unseen_rows():
    made = library("binary")
    blend = kb.blend(made.oof, made.y, metric="f1", method=ExtraTreesClassifier(20))
    chances, decided = blend.predict_proba(made.test), blend.predict(made.test)
    assert chances[decided == 1].min() < 0.45  # In-sample F1 is 1, which would put the cut at a half.


def test_time_folds_learn_from_the_past_and_compare_on_the_same_rows():
    comp, made = competition("regression", columns={"t": np.arange(600)}, init={"time": "t"})
    blend = comp.blend("slsqp")
    early = kb.blend({name: p[100:200] for name, p in made.oof.items()}, made.y[100:200], metric="rmse", method="slsqp")
    assert np.isnan(blend.oof[:200]).all()
    assert blend.oof[200:300] == pytest.approx(early.predict({name: p[200:300] for name, p in made.oof.items()}))
    assert blend.gain.model_score == pytest.approx(
        root_mean_squared_error(made.y[200:], made.oof[blend.gain.model][200:])
    )


@pytest.mark.parametrize(
    ("kind", "metric", "rows"), [("regression", "mse", 400), ("binary", "auc", 400), ("regression", "rmse", 21_000)]
)
def test_the_error_bar_covers_the_true_gain_as_often_as_it_claims(kind, metric, rows):
    def gain(seed, size):
        made = library(kind, rows=size, models=2, seed=seed, test_rows=1)
        made.oof["m1"] = (made.oof["m1"] + np.roll(made.oof["m1"], 1)) / 2  # Clearly the worse one.
        return kb.blend(made.oof, made.y, metric=metric, method={"m0": 0.8, "m1": 0.2}).gain

    true = gain(999, 1_500_000).value
    covered = np.mean([abs((found := gain(seed, rows)).value - true) <= found.margin for seed in range(150)])
    assert 0.89 <= covered <= 0.995


def test_the_error_bar_widens_where_rows_of_a_group_move_together():
    def margin(**init):
        shops = np.arange(600) // 15
        comp, made = competition("regression", saved=False, columns={"shop": shops}, init=init)
        for name, seed in (("a", 1), ("b", 2)):
            comp.save(name, oof=made.y + np.random.default_rng(seed).normal(size=40)[shops])
        return comp.blend("mean").gain.margin

    assert margin(groups="shop", artifacts="grouped") > 2 * margin(artifacts="plain")


def test_a_gain_within_noise_is_said_to_be():
    made = library("regression", rows=5_000)
    twins = {"a": made.oof["m0"], "b": made.oof["m0"] + np.random.default_rng(5).normal(0, 1e-3, 5_000)}
    assert "within noise" in repr(kb.blend(twins, made.y, metric="rmse", method="mean"))
    assert "a real gain" in repr(kb.blend(made.oof, made.y, metric="rmse"))


@pytest.mark.parametrize(("method", "tolerance"), [("slsqp", 1e-4), ("linear", 4e-3)])
def test_drop_one_equals_blending_without_the_model(method, tolerance):
    made = library("regression", rows=4_000)
    blend = kb.blend(made.oof, made.y, metric="mse", method=method)
    for name in made.oof:
        without = kb.blend({n: p for n, p in made.oof.items() if n != name}, made.y, metric="mse", method=method)
        wanted = mean_squared_error(made.y, without.oof) / mean_squared_error(made.y, blend.oof) - 1
        assert blend.drop_one[name] == pytest.approx(wanted, abs=tolerance)


def test_drop_one_tells_a_useful_model_from_a_copy():
    made = library("multiclass", rows=4_000)
    values = kb.blend(made.oof | {"copy": made.oof["m1"]}, made.y, metric="logloss").drop_one
    assert values.index[0] == "m0"
    assert abs(values["copy"]) < values["m0"] / 10


def test_compare_scores_every_suitable_method():
    made = library("regression", rows=200, models=2)
    table = kb.blend(made.oof, made.y, metric="rmse", folds=2).compare()
    assert {"auto", "mean", "slsqp", "greedy", "optuna", "linear", "lightgbm"} == set(table.dropna().index)
    assert table.loc["slsqp", "score"] == kb.blend(made.oof, made.y, metric="rmse", method="slsqp", folds=2).score
