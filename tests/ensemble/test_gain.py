"""The gain's interval, the best model's luck, the plain mean, and blends beside their parents."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from simulation import competition, library
from sklearn.linear_model import LinearRegression

import kaggle_blend as kb
from kaggle_blend.ensemble.evaluation import jackknife
from kaggle_blend.ensemble.evaluation.batches import batches_of
from kaggle_blend.ensemble.evaluation.jackknife import Jackknife
from kaggle_blend.ensemble.evaluation.quantiles import is_significant_f, student_quantile


def scored(y, metric="mse", **codes):
    """The scorer and the truth, in the order of `y`."""
    folds = np.arange(len(y)) * 2 // len(y)
    dataset = kb.blend({"a": np.nan_to_num(y)}, y, metric=metric, method="mean", folds=folds)._evaluation.cross_fit[0]
    return dataset.metric, replace(dataset.truth, **codes)


def is_whole(codes, batches):
    return len(set(zip(codes.tolist(), batches.tolist(), strict=True))) == len(set(codes.tolist()))


@pytest.mark.parametrize("in_time_order", [False, True])
def test_no_batch_cuts_a_metrics_group_or_a_unit(in_time_order):
    rows = np.arange(1_200)
    by, units = rows // 12, rows // 8
    truth = scored(rows / 7, by=by, units=units, groups=rows % 9)[1]
    batches = batches_of(truth, rows % 3, rows // 5 if in_time_order else None)
    assert is_whole(by, batches)
    assert is_whole(units, batches)
    assert batches.max() + 1 == 40


def test_fold_groups_stay_whole_around_the_metrics_groups():
    rows = np.arange(600)
    truth = scored(rows / 7, by=rows // 5, groups=rows // 50)[1]
    assert is_whole(rows // 50, batches_of(truth, rows // 300))


def test_the_margin_by_group_is_students_on_the_groups_scores():
    rng, by = np.random.default_rng(0), np.repeat(np.arange(8), np.arange(8) * 5 + 3)
    y, gains = rng.normal(size=len(by)), np.array([1, 2, 3, 4, 5, 6, 7, 8.0])
    metric, truth = scored(y, by=by)
    margin = Jackknife.of(metric, truth, by).margin(y, y + np.sqrt(gains[by]))
    assert margin == pytest.approx(stats.t.ppf(0.975, 7) * stats.sem(gains))


def test_batches_scored_alone_give_the_jackknifes_margin(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2_000)
    (metric, truth), folds = scored(y, weight=rng.uniform(1, 3, 2_000)), np.arange(2_000) % 5
    first, second = y + rng.normal(size=(2, 2_000))
    whole = Jackknife.of(metric, truth, folds).margin(first, second)
    monkeypatch.setattr(jackknife, "ROWS_PER_BATCH", 10)
    alone = Jackknife.of(metric, truth, folds)
    assert alone.margin(first, second) == pytest.approx(whole)
    noises = [alone.rough_noise([y + rng.normal(size=2_000)]) for _ in range(30)]
    variance = 2 * np.sum(truth.weight**2) / truth.weight.sum() ** 2
    assert np.mean([np.sum(noise**2) for noise in noises]) == pytest.approx(variance, rel=0.25)


@pytest.mark.parametrize("case", ["two folds", "empty cells", "joint", "undeclared groups"])
def test_the_interval_holds_a_true_difference_of_zero(case):
    rng, rows = np.random.default_rng(0), np.arange(400)
    y = rng.normal(size=(400, 2) if case in ("empty cells", "joint") else 400)
    if case == "empty cells":
        y[rng.random(400) < 0.8, 1] = np.nan
    metric, truth = scored(y)
    if case == "joint":
        metric = replace(metric, joint=True, function=lambda own, p: np.linalg.norm(own.y - p, axis=1).mean())
    folds = rows % (2 if case == "two folds" else 5)
    bars, errors, margins = Jackknife.of(metric, truth, folds), [], []
    for _ in range(40):
        scales = rng.uniform(0.3, 2, (2, 5))[:, folds] if case == "undeclared groups" else 1
        first, second = np.nan_to_num(y) + scales * rng.normal(size=(2, *y.shape))
        errors.append(metric.score(truth, first) - metric.score(truth, second))
        margins.append(bars.margin(first, second))
    assert np.mean(np.abs(errors) <= margins) >= 0.87
    assert np.mean(margins) < 3.5 * np.std(errors)


def test_the_luck_of_the_best_of_equals_is_estimated():
    errors, biases = [], []
    for rng in np.random.default_rng(0).spawn(25):
        y = rng.normal(size=300)
        gain = kb.blend({f"m{j}": y + rng.normal(size=300) for j in range(8)}, y, metric="mse", method="mean").gain
        errors.append(gain.value + gain.selection_bias - 7 / 8)
        biases.append(gain.selection_bias)
    assert abs(np.mean(errors)) < 0.04 < 0.07 < np.mean(biases)


def test_a_clear_winner_has_no_luck_and_gains_nothing_on_itself():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=600), rng.normal(size=(3, 600))
    blend = kb.blend({"good": y + noise[0] / 2, "poor": y + 2 * noise[1]}, y, metric="rmse", method="mean")
    assert blend.gain.value == blend.gain.model_score - blend.score
    equals = dict(zip("abc", y + noise, strict=True))
    best = kb.blend(equals, y, metric="rmse", method="mean").gain.model
    gain = kb.blend(equals, y, metric="rmse", method={best: 1}).gain
    assert (gain.value, gain.margin) == (0, 0)


@pytest.mark.parametrize(("kind", "metric"), [("regression", "rmsle"), ("binary", "f1"), ("multiclass", "logloss")])
def test_the_plain_mean_is_scored_as_the_method_mean_is(kind, metric):
    made = library(kind)
    blend, mean = (kb.blend(made.oof, made.y, metric=metric, method=method) for method in ("slsqp", "mean"))
    assert blend.gain.mean_score == pytest.approx(mean.score)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_a_blend_beside_its_parents_claims_nothing_new_and_replays(method):
    comp, made = competition("regression")
    first = comp.blend(method)
    first.save("mine")
    second = comp.blend(method, models=["mine", *made.oof])
    assert len(comp.blend(kb.AtMost(2, method), models=["mine", *made.oof]).weights) == 5
    assert second.score == pytest.approx(first.score, abs=2e-4)
    assert kb.load_blend(second.save("top")).predict(made.test) == pytest.approx(second.test, abs=1e-4)


@pytest.mark.parametrize("beside", [["m0", "m1", "m2", "m3"], ["by_mean"]])
def test_a_meta_learner_cannot_subtract_a_blend_and_is_refitted(beside):
    comp, made = competition("regression")
    first = comp.blend("linear")
    first.save("by_linear")
    comp.blend("mean").save("by_mean")
    second = comp.blend(LinearRegression(), models=["by_linear", *beside])
    assert second.score > 0.998 * min(first.score, comp.blend(LinearRegression()).score)
    loaded = kb.load_blend(second.save("top"), method=LinearRegression())
    assert loaded.predict(made.test) == pytest.approx(second.test, abs=1e-4)


def test_blends_of_the_same_models_are_averaged():
    comp, made = competition("regression")
    for method in ("linear", "mean"):
        comp.blend(method, models=list(made.oof)).save(f"by_{method}")
    weights = comp.blend(models=["by_linear", "by_mean"]).weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)


def test_the_plain_mean_is_in_the_text_the_report_and_the_json(cli):
    comp, made = competition("regression")
    blend, mean = comp.blend("slsqp"), np.mean(list(made.oof.values()), axis=0)
    assert blend.gain.mean_score == pytest.approx(np.sqrt(np.mean((mean - made.y) ** 2)), rel=1e-3)
    assert "plain mean" in str(blend)
    assert kb.load_blend(blend.save("mine")).gain == blend.gain
    assert json.loads(cli("blend", "--method", "slsqp", "--json").out)["gain"]["mean_score"] == blend.gain.mean_score
    assert "plain mean" in blend.report().read_text().partition("<svg")[0]


@pytest.mark.parametrize("freedom", [1, 2.5, 7.9, 8, 13.3, 99, 1e6])
def test_quantiles_and_tests_agree_with_scipy(freedom):
    assert student_quantile(freedom, 0.975) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-4)
    for between in (1, 2, 4, 9, 60):
        critical = stats.f.isf(0.01, between, freedom)
        found = [is_significant_f(critical * factor, (between, freedom), 0.01) for factor in (0.1, 0.99, 1.01)]
        assert found == [False, False, True]
