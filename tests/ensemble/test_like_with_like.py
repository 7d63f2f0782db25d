"""Single models get what the blend gets: the same rows, and the same cross-fitted decision rule."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax
from scipy.stats import rankdata
from simulation import PLAIN_METRICS, competition, library
from sklearn import metrics as sk

import kaggle_blend as kb
from kaggle_blend.codec import from_json
from kaggle_blend.ensemble import dataset
from kaggle_blend.ensemble.combiner_types import COMBINER_TYPES
from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions
from kaggle_blend.ensemble.methods.lightgbm import ALIASES
from kaggle_blend.metrics.registry import METRICS

AVERAGES = ["auto", "mean", "slsqp", "greedy", {"m": 3}, kb.AtMost(1), kb.Optuna(trials=1)]


def kinds_of(metric):
    if metric == "map@2":
        return ["multiclass"]
    if METRICS[metric].response == "values":
        return ["regression"]
    return {"f1": ["binary"], "qwk": ["ordinal"]}.get(metric, ["binary", "multiclass"])


@pytest.mark.parametrize("metric", [*PLAIN_METRICS, "map@2"])
def test_one_model_passes_through_and_gains_nothing(metric):
    for kind in kinds_of(metric):
        made = library(kind, rows=150, test_rows=20)
        oof, test = made.oof["m0"].round(3), made.test["m0"].round(3)
        for method in AVERAGES + ["rank"] * (metric in ("auc", "gini", "average_precision")):
            blend = kb.blend({"m": oof}, made.y, metric=metric, method=method, folds=2)
            if kind != "ordinal":
                predict = blend.predict if kind == "regression" else blend.predict_proba
                assert np.array_equal(predict({"m": test}), test)
                assert np.array_equal(blend.oof, oof)
            if method in ("auto", "rank"):
                assert (blend.gain.value, blend.gain.verdict) == (0, "within noise")
            assert blend.score == blend._evaluation.cross_fit[0].model_scores["m"]


def test_single_models_are_clipped_as_the_blend_is_but_keep_their_own_score():
    comp, made = competition("regression", saved=False)
    oof = np.where(np.arange(600) % 50, made.oof["m0"], -2.0)
    comp.save("m", oof=oof, test=made.test["m0"])
    blend = comp.blend(keep=["m"])
    clipped = sk.root_mean_squared_error(made.y, oof.clip(0))
    assert blend.gain.model_score == blend.score == pytest.approx(clipped)
    assert blend._evaluation.cross_fit[0].model_scores["m"] == pytest.approx(clipped)
    assert comp.score(oof) == pytest.approx(sk.root_mean_squared_error(made.y, oof))


def miscalibrated_copies(kind, rows=6_000):
    made, random = library(kind, rows=rows, models=1), np.random.default_rng(1)
    first = made.oof["m0"]
    distort = {
        "binary": lambda noise: expit(0.6 * logit(first) + 2 + noise),
        "multiclass": lambda noise: softmax(np.log(first) + np.array([2, 0, -1]) + noise, axis=1),
    }.get(kind, lambda noise: 0.8 * first + 0.2 + noise)
    return {name: distort(random.normal(0, 0.02, first.shape)) for name in "abc"}, made.y


@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        ("binary", "f1"),
        ("binary", "accuracy"),
        ("binary", "mcc"),
        ("multiclass", "accuracy"),
        ("multiclass", "balanced_accuracy"),
        ("multiclass", "f1_macro"),
        ("ordinal", "qwk"),
    ],
)
def test_a_miscalibrated_model_gets_a_rule_that_suits_it(kind, metric):
    oof, y = miscalibrated_copies(kind, 1_500)
    blend = kb.blend(oof, y, metric=metric)
    assert blend.gain.verdict != "a real gain"
    assert abs(blend.gain.value) < 0.02
    alone = max(kb.blend({name: oof[name]}, y, metric=metric).score for name in oof)
    # Beside `auto`, a model's folds may be aligned as well.
    assert kb.blend(oof, y, metric=metric, method="mean").gain.model_score == alone


@pytest.mark.parametrize(("kind", "metric"), [("binary", "logloss"), ("multiclass", "logloss"), ("regression", "rmse")])
def test_a_gain_from_recalibration_is_called_that(kind, metric):
    oof, y = miscalibrated_copies(kind)
    blend = kb.blend(oof, y, metric=metric)
    assert blend.gain.value > blend.gain.margin
    assert "from recalibration, not from blending" in repr(blend)
    made = library(kind, rows=6_000)
    assert kb.blend(made.oof, made.y, metric=metric).gain.verdict == "a real gain"


def test_the_best_of_many_models_gets_its_rule_from_every_row(monkeypatch):
    made = library("binary", rows=1_000, models=8)
    exact = kb.blend(made.oof, made.y, metric="f1", method="mean").gain
    monkeypatch.setattr(dataset, "RULE_ROWS", 0)
    monkeypatch.setattr(dataset, "MIN_RULE_ROWS", 200)
    gain = kb.blend(made.oof, made.y, metric="f1", method="mean").gain
    assert (gain.model, gain.model_score) == (exact.model, exact.model_score)


@pytest.mark.parametrize("gap", [1, 9, 22])
@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmse"), ("binary", "f1")])
def test_the_cross_fit_leaves_out_the_gap(kind, metric, gap):
    """Folds have 20 timestamps, in no order, so the longest gap leaves the second fold nothing to learn from."""
    days = np.random.default_rng(0).permutation(600) % 125
    comp, made = competition(kind, metric, columns={"t": days}, init={"time": "t", "gap": gap})
    blend, predicted = comp.blend("slsqp"), np.full(600, np.nan)
    for training, held in comp.split():
        if len(known := training[days[training] >= 25]):
            fit = kb.blend(
                {name: p[known] for name, p in made.oof.items()}, made.y[known], metric=metric, method="slsqp"
            )
            predicted[held] = fit.predict({name: p[held] for name, p in made.oof.items()})
    scored = ~np.isnan(predicted)
    score = sk.f1_score if metric == "f1" else sk.root_mean_squared_error
    assert np.array_equal(~np.isnan(blend.oof), scored)
    assert blend.score == pytest.approx(score(made.y[scored], predicted[scored]))
    assert comp.blend().drop_one.notna().all()


def test_inner_splits_keep_folds_whole_and_stay_out_of_the_gap():
    comp, _ = competition("regression", columns={"t": np.arange(600)}, init={"time": "t", "gap": 30})
    data = comp.blend("mean")._evaluation.cross_fit[0]
    problem = data.problems[0]
    inner = [data.order[problem.rows_of(held)] for _, held in problem.inner_splits(data.splits[2].training)]
    assert [(rows.min(), rows.max()) for rows in inner] == [(100, 199), (200, 299), (300, 369)]


def test_a_cap_on_rank_takes_any_scale():
    made = library("binary")
    scaled = {name: 10.0 ** (3 - 2 * j) * logit(p) - 50 for j, (name, p) in enumerate(made.oof.items())}
    plain, blend = (kb.blend(oof, made.y, metric="auc", method=kb.AtMost(2, "rank")) for oof in (made.oof, scaled))
    assert blend.models == plain.models
    assert blend.predict(scaled) == pytest.approx((sum(rankdata(scaled[name]) for name in blend.models) - 1) / 1_200)
    assert blend.drop_one.to_dict() == pytest.approx(plain.drop_one.to_dict())
    assert blend.compare().loc["rank", "score"] == pytest.approx(
        kb.blend(made.oof, made.y, metric="auc", method="rank").score, 1e-4
    )


def test_the_class_ranks_of_a_row_add_up_to_one():
    made = library("multiclass")
    total = sum(rankdata(p, axis=0) - 0.5 for p in made.oof.values())
    blend = kb.blend(made.oof, made.y, metric="auc", method="rank")
    assert blend.predict(made.oof) == pytest.approx(total / total.sum(axis=1, keepdims=True))


def test_ranks_stored_in_format_1_are_not_normalized():
    stored = from_json({"type": "ranks", "tables": [[[[0.0, 1.0], [0.1, 0.9]]] * 3]}, Combiner, types=COMBINER_TYPES)
    assert stored.combine(LazyPredictions([lambda: np.array([[0.5, 0.5, 0.0]])]))[:, 0] == pytest.approx(
        [0.5, 0.5, 0.1]
    )


def test_lightgbm_heeds_aliases():
    from lightgbm.basic import _ConfigAliases

    for name in ALIASES.keys() - {"force_col_wise"}:
        assert ALIASES[name] == _ConfigAliases.get(name) - {name}
    made = library("regression", rows=300)

    def oof(**params):
        return kb.blend(made.oof, made.y, metric="rmse", method=kb.LightGBM(params=params, rounds=5), folds=2).oof

    assert np.array_equal(oof(reg_lambda=1e3, eta=0.5), oof(lambda_l2=1e3, learning_rate=0.5))
    assert not np.array_equal(oof(reg_lambda=1e3, eta=0.5), oof())
