"""The contract that every method keeps, and what is particular to each."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import rankdata
from simulation import PLAIN_METRICS, library
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

import kaggle_blend as kb
from kaggle_blend.ensemble.methods.registry import METHODS, method_of
from kaggle_blend.ensemble.optim import mixture
from kaggle_blend.metrics.registry import METRICS
from kaggle_blend.report.blend_score import stack_settings

EVERY_METHOD = {name: method_of(name) for name in METHODS} | {
    "optuna": kb.Optuna(trials=4),
    "negative": kb.Greedy(negative=True),
    "fixed": {"m0": 2, "m1": 1},
    "ridge": Ridge(),
    "capped": kb.AtMost(2),
}
TASKS = [
    ("regression", "rmse", sk.root_mean_squared_error),
    ("regression", "mae", sk.mean_absolute_error),
    ("binary", "auc", sk.roc_auc_score),
    ("binary", "f1", sk.f1_score),
    ("multiclass", "logloss", sk.log_loss),
    ("ordinal", "qwk", lambda y, p, **weights: sk.cohen_kappa_score(y, p, weights="quadratic", **weights)),
]


@pytest.mark.parametrize(("kind", "metric", "reference"), TASKS, ids=[task[1] for task in TASKS])
@pytest.mark.parametrize("name", EVERY_METHOD)
def test_the_contract(name, kind, metric, reference):
    made, random = library(kind, rows=900, test_rows=3_000), np.random.default_rng(1)
    folds, weight = random.integers(-1, 3, 900), random.uniform(0.5, 2, 900)
    scored = folds >= 0
    for values in made.oof.values():
        values[~scored] = np.nan
    options = {"metric": metric, "method": EVERY_METHOD[name], "folds": folds, "sample_weight": weight}
    if name == "rank" and metric != "auc":
        with pytest.raises(kb.BlendError, match=f"'rank'.*'{metric}'"):
            kb.blend(made.oof, made.y, **options)
        return
    blend = kb.blend(made.oof, made.y, **options)
    predicted = blend.predict({name: made.test[name] for name in reversed(blend.models)})

    in_sample = blend.predict({name: values[scored] for name, values in made.oof.items()})
    assert blend.fit_score == pytest.approx(reference(made.y[scored], in_sample, sample_weight=weight[scored]))
    assert np.array_equal(np.isnan(blend.oof.reshape(900, -1)[:, 0]), ~scored)
    if metric not in ("f1", "qwk"):
        assert blend.score == pytest.approx(reference(made.y[scored], blend.oof[scored], sample_weight=weight[scored]))
    assert np.array_equal(kb.blend(made.oof, made.y, **options).predict(made.test), predicted)
    assert kb.blend(made.oof, made.y, **options, crossfit=False).predict(made.test) == pytest.approx(predicted)
    assert blend.predict({name: values[7:8] for name, values in made.test.items()})[0] == pytest.approx(predicted[7])
    worst = kb.blend(made.oof, made.y, **options | {"method": {"m3": 1}}).predict(made.test)
    assert METRICS[metric].sign * (reference(made.y_test, predicted) - reference(made.y_test, worst)) > 0


@pytest.mark.parametrize("metric", [*PLAIN_METRICS, "map@2", "medae", "rmspe", "spearman", "balanced_logloss", "pf1"])
@pytest.mark.parametrize("method", ["auto", "slsqp", "greedy", "linear"])
def test_every_metric_gains_from_blending(method, metric):
    needs = METRICS[metric].response if metric in METRICS else "top"
    kinds = ["regression"] if needs in ("values", "scores") else ["binary", "multiclass"]
    kinds = ["binary"] if metric in ("f1", "pf1") else kinds
    for kind in kinds[needs == "top" :]:
        made = library(kind, rows=5_000, models=6)
        noisy = {name: made.oof[name] for name in ("m2", "m3", "m4", "m5")}
        assert kb.blend(noisy, made.y, metric=metric, method=method).gain.value > 0


@pytest.mark.parametrize("method", ["auto", "slsqp", "linear", "greedy"])
@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmse"), ("binary", "logloss")])
def test_reordering_rows_and_models_changes_nothing(method, kind, metric):
    made, folds, order = library(kind), np.arange(600) % 5, np.random.default_rng(0).permutation(600)
    first = kb.blend(made.oof, made.y, metric=metric, method=method, folds=folds)
    shuffled = {name: made.oof[name][order] for name in reversed(made.oof)}
    second = kb.blend(shuffled, made.y[order], metric=metric, method=method, folds=folds[order])
    assert second.predict(made.test) == pytest.approx(first.predict(made.test), abs=1e-6)


@pytest.mark.parametrize("method", ["auto", "slsqp", "linear", "greedy"])
@pytest.mark.parametrize("metric", ["rmse", "mae"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e7, 0), (1, 1e6)])
def test_rescaling_the_target_rescales_the_blend(method, metric, scale, shift):
    made = library("regression")
    oof, test = ({name: scale * p + shift for name, p in part.items()} for part in (made.oof, made.test))
    found = (kb.blend(oof, scale * made.y + shift, metric=metric, method=method).predict(test) - shift) / scale
    assert found == pytest.approx(kb.blend(made.oof, made.y, metric=metric, method=method).predict(made.test), abs=5e-3)


@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmse"), ("binary", "logloss")])
def test_whole_weights_equal_repeated_rows(kind, metric):
    made, weight = library(kind), 1 + np.arange(600) % 3
    weighted = kb.blend(made.oof, made.y, metric=metric, method="slsqp", sample_weight=weight)
    repeated = {name: values.repeat(weight) for name, values in made.oof.items()}
    wanted = kb.blend(repeated, made.y.repeat(weight), metric=metric, method="slsqp").weights
    assert weighted.weights.to_numpy() == pytest.approx(wanted.to_numpy(), abs=1e-5)


@pytest.mark.parametrize("method", ["slsqp", "greedy", kb.Optuna(trials=5), kb.AtMost(1, "slsqp")])
def test_weights_are_never_worse_than_a_badly_calibrated_best_model(method):
    made = library("binary", rows=3_000)
    oof = {"skewed": made.oof["m0"] ** 0.05, "weak": expit(0.3 * logit(made.oof["m3"]) + np.sin(np.arange(3_000)) / 2)}
    assert (
        kb.blend(oof, made.y, metric="auc", method=method).fit_score >= sk.roc_auc_score(made.y, oof["skewed"]) - 1e-12
    )


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
@pytest.mark.parametrize("method", ["auto", "slsqp", "linear", "greedy"])
def test_copies_constants_and_a_wild_model_do_no_harm(kind, method):
    made, metric = library(kind, rows=1_500), "mae" if kind == "regression" else "logloss"
    clean = kb.blend(made.oof, made.y, metric=metric, method=method)
    odd = {f"copy{n}": made.oof["m0"] for n in range(3)} | {"flat": 0 * made.oof["m0"] + made.oof["m0"].mean(axis=0)}
    odd["wild"] = made.oof["m1"][::-1] * 1e6 if kind == "regression" else made.oof["m1"][::-1]
    assert kb.blend(made.oof | odd, made.y, metric=metric, method=method).score < 1.01 * clean.score


@pytest.mark.parametrize("method", ["auto", "slsqp", "linear", "greedy", "lightgbm"])
@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmse"), ("regression", "mae"), ("binary", "logloss")])
def test_a_perfect_model_is_followed(method, kind, metric):
    made = library(kind)
    assert kb.blend(made.oof | {"perfect": made.y}, made.y, metric=metric, method=method, folds=2).score < 0.02


def test_one_model_is_a_valid_blend():
    made = library("binary")
    blend = kb.blend({"only": made.oof["m0"]}, made.y, metric="auc")
    assert blend.weights.to_dict() == {"only": 1}
    assert np.array_equal(blend.predict({"only": made.test["m0"]}), made.test["m0"])


def test_rank_is_the_mean_rank_and_takes_any_scale():
    made = library("binary")
    oof = {"a": 100 * made.oof["m0"] - 7, "b": made.oof["m1"].round(1)}
    blend = kb.blend(oof, made.y, metric="auc", method="rank")
    assert blend.predict(oof) == pytest.approx((rankdata(oof["a"]) + rankdata(oof["b"]) - 1) / 1_200)
    assert np.all(np.diff(blend.predict({"a": [-900, -800, 800, 900], "b": [0.5] * 4})) > 0)


def test_greedy_finds_negative_weights_only_on_request():
    random = np.random.default_rng(0)
    y, error = random.normal(size=(2, 500))
    oof = {"near": y + error, "far": y + 2 * error}
    assert kb.blend(oof, y, metric="rmse", method="greedy").weights.tolist() == [1, 0]
    assert kb.blend(oof, y, metric="rmse", method=kb.Greedy(negative=True)).weights.tolist() == pytest.approx([2, -1])


@pytest.mark.parametrize("seed", range(3))
def test_optuna_never_ends_below_the_best_model_or_the_mean(seed):
    made = library("binary", rows=200, seed=seed)
    rivals = [*made.oof.values(), np.mean(list(made.oof.values()), axis=0)]
    blend = kb.blend(made.oof, made.y, metric="accuracy", method=kb.Optuna(trials=8), crossfit=False)
    assert blend.fit_score >= max(sk.accuracy_score(made.y, values > 0.5) for values in rivals)


def test_optuna_takes_a_time_budget():
    made = library("regression")
    assert kb.blend(made.oof, made.y, metric="rmse", method=kb.Optuna(seconds=0.2)).weights.sum() == pytest.approx(1)


def test_linear_tends_to_least_squares():
    made = library("regression", rows=50_000)
    oof = made.oof | {"m0": 0.5 * made.oof["m0"] - made.oof["m1"]}
    wanted = LinearRegression().fit(pd.DataFrame(oof), made.y).coef_
    assert kb.blend(oof, made.y, metric="rmse", method="linear").weights.to_numpy() == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_auto_does_not_lose_to_logistic_regression_on_many_rows(kind, monkeypatch):
    monkeypatch.setattr(mixture, "STACK_ALONE_FROM", 30_000)
    made = library(kind, rows=40_000, test_rows=80_000)
    for part in (made.oof, made.test):
        # A model that confuses its classes, which one weight a model cannot undo.
        part["m0"] = part["m0"][:, [1, 0, 2]] if kind == "multiclass" else part["m0"] ** 2
    link = np.log if kind == "multiclass" else logit
    x, x_test = (
        np.column_stack([link(p.clip(1e-6, 1 - 1e-6)) for p in part.values()]) for part in (made.oof, made.test)
    )
    theirs = sk.log_loss(made.y_test, LogisticRegression(max_iter=500).fit(x, made.y).predict_proba(x_test))
    blend = kb.blend(made.oof, made.y, metric="logloss")
    assert sk.log_loss(made.y_test, blend.predict(made.test)) < theirs + 2e-4
    assert "auto: stack" in repr(blend) and "curved" in stack_settings(blend._fitted.predictor.recipe)[0]


def test_an_estimator_equals_stacking_classifier():
    from sklearn.datasets import load_iris

    x, y = load_iris(return_X_y=True)
    models = {"bayes": GaussianNB(), "forest": RandomForestClassifier(10, random_state=0)}
    oof = {name: cross_val_predict(model, x, y, cv=5, method="predict_proba") for name, model in models.items()}
    test = {name: model.fit(x, y).predict_proba(x) for name, model in models.items()}
    theirs = StackingClassifier(list(models.items()), LogisticRegression(), cv=5).fit(x, y).predict_proba(x)
    blend = kb.blend(oof, y, metric="logloss", method=LogisticRegression())
    assert blend.predict(test) == pytest.approx(theirs, abs=1e-3)
    assert blend.weights is None


def test_a_meta_learner_uses_original_features():
    made = library("regression", rows=2_000)
    features = pd.DataFrame({"shop": np.resize(["a", "b"], 2_000), "day": pd.date_range("2024", periods=2_000)})
    y = made.y + 5 * (features["shop"] == "a")
    blend = kb.blend(made.oof, y, metric="rmse", method="lightgbm", features=features)
    assert blend.score < 1.2 < 2 < kb.blend(made.oof, y, metric="rmse", method="lightgbm").score
    with pytest.raises(kb.BlendError, match="features="):
        blend.predict(made.test)


@pytest.mark.parametrize("models", [8, 30])
def test_the_cap_finds_the_best_team(models):
    made = library("regression", rows=400, models=models, seed=3)
    errors = pd.DataFrame(made.oof).sub(made.y, axis=0).to_numpy()
    gram = errors.T @ errors / 400
    best = min(1 / np.linalg.inv(gram[np.ix_(subset, subset)]).sum() for subset in combinations(range(models), 3))
    blend = kb.blend(made.oof, made.y, metric="mse", method=kb.AtMost(3, "slsqp"))
    assert len(blend.models) == 3
    assert blend.fit_score == pytest.approx(best)


def test_several_targets_get_weights_of_their_own_and_one_cap():
    random = np.random.default_rng(0)
    y = random.normal(size=(800, 2))
    oof = {
        name: y + noise * random.normal(size=y.shape)
        for name, noise in {"a": [0.1, 3], "b": [3, 0.1], "c": [1, 1]}.items()
    }
    blend = kb.blend(oof, y, metric="rmse", method=kb.AtMost(2, "slsqp"))
    assert blend.models == ["a", "b"]
    assert (
        blend.fit_score
        == pytest.approx(sk.root_mean_squared_error(y, blend.predict(oof)))
        == pytest.approx(0.1, abs=0.01)
    )


def test_an_ordinal_blend_mixes_values_with_probabilities():
    made = library("ordinal")
    chances = np.exp(-((made.oof["m1"][:, None] - [3, 4, 5, 6]) ** 2) * 2)
    oof = {"values": made.oof["m0"], "chances": chances / chances.sum(axis=1, keepdims=True)}
    blend = kb.blend(oof, made.y, metric="qwk")
    assert set(blend.predict(oof)) == {3, 4, 5, 6}
    assert blend.predict_proba(oof).sum(axis=1) == pytest.approx(1)
    assert blend.gain.value > 0


def test_class_columns_of_a_frame_go_by_label():
    made, names = library("multiclass"), np.array(["a", "b", "c"])
    frame = pd.DataFrame(made.oof["m0"], columns=names)[["c", "a", "b"]]
    assert kb.blend({"m": frame}, names[made.y], metric="logloss").score == pytest.approx(
        sk.log_loss(made.y, made.oof["m0"])
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"oof": {"a": np.full(599, 0.5)}}, "'a' has 599 rows"),
        ({"oof": {"a": np.r_[np.nan, np.full(599, 0.5)]}}, "'a' has NaN in 1 row"),
        ({"oof": {"a": np.full(600, 7.0)}, "metric": "logloss"}, "should hold probabilities"),
        ({"oof": {"a": np.full((600, 3), 0.3)}}, r"shape \(600, 3\)"),
        ({"oof": {"a": pd.Series(0.5, range(600)), "b": pd.Series(0.5, range(599, -1, -1))}}, "different orders"),
        ({"oof": np.zeros((600, 2))}, "must map model names"),
        ({"oof": {}}, "no models"),
        ({"y": np.random.default_rng(0).random(600)}, "needs classes"),
        ({"method": "stack"}, "Choose from auto"),
        ({"method": {"nobody": 1}}, "weight for 'nobody'"),
        ({"method": LogisticRegression(), "metric": "rmse"}, "LogisticRegression is a classifier.*'rmse'"),
        ({"features": np.zeros((600, 1))}, "cannot use features"),
        ({"sample_weight": -np.ones(600)}, "from 0 up"),
        ({"folds": 1}, "2 to 100 folds"),
    ],
)
def test_unusable_input_is_refused(change, message):
    made = library("binary")
    with pytest.raises(kb.BlendError, match=message):
        kb.blend(**{"oof": made.oof, "y": made.y, "metric": "auc"} | change)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["slsqp", "greedy", "auto"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("weight", [0, 1])
def test_one_bad_value_is_refused_under_squared_error(method, value, word, weight):
    random = np.random.default_rng(0)
    y, weights = random.normal(size=(300, 2)), np.ones(300)
    oof = {name: y + random.normal(size=y.shape) for name in "abc"}
    oof["b"][17, 1], weights[17] = value, weight
    with pytest.raises(kb.BlendError, match=rf"'b' has {word} in 1 row \(first at position 17\)"):
        kb.blend(oof, y, metric="rmse", method=method, sample_weight=weights)
