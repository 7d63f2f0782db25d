from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from simulation import library
from sklearn import metrics as sk

import kaggle_blend as kb
from kaggle_blend.metrics import classification
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.postprocess import threshold_search
from kaggle_blend.postprocess.rules import Clip, LabelThresholds, ScaledClasses, ScaledSpread, Thresholds
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.ground_truth import GroundTruth


def truth_of(y, classes=0):
    kind = {0: targets.Continuous, 2: targets.Binary}.get(classes, targets.Multiclass)
    return GroundTruth(usual_task(kind(classes=tuple(range(classes)))), y)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ["f1", "mcc", "accuracy"])
def test_the_swept_threshold_is_the_best_of_all(name):
    made = library("binary", rows=150)
    truth, chances, metric = truth_of(made.y, 2), made.oof["m0"].round(2), built_in(name)
    best = max(metric.score(truth, (chances > cut) * 1) for cut in np.unique(chances)[:-1])
    assert metric.score(truth, metric.tuned_rule(truth, chances).apply(chances)) == pytest.approx(best)


def test_swept_cuts_are_the_best_of_all():
    made = library("ordinal", rows=300)
    truth, values, metric = truth_of(made.y - 3, 4), (made.oof["m0"] * 3).round() / 3 - 3, built_in("qwk")
    best = max(metric.score(truth, Thresholds(list(cuts)).apply(values)) for cuts in combinations(np.unique(values), 3))
    assert metric.score(truth, threshold_search.swept_cuts(truth, values).apply(values)) == pytest.approx(best)


def test_derived_rules_match_their_closed_forms():
    made = library("binary", rows=20_000)
    truth, chances = truth_of(made.y, 2), made.oof["m0"]
    rule = threshold_search.by_marginal_gain(partial(classification.f_positive, 1), truth, chances)
    assert rule.cuts[0] == pytest.approx(sk.f1_score(made.y, rule.apply(chances)) / 2, abs=1e-3)
    assert threshold_search.by_class_priors(truth, chances).cuts[0] == pytest.approx(made.y.mean())


@pytest.mark.parametrize("name", ["f1_macro", "mcc", "balanced_accuracy"])
def test_rules_for_unbalanced_classes_beat_the_likeliest_class(name):
    random, metric = np.random.default_rng(0), built_in(name)
    chances = random.dirichlet([6, 1, 0.5], 60_000)
    truth = truth_of((np.log(chances) + random.gumbel(size=chances.shape)).argmax(1), 3)
    ruled = metric.score(truth, metric.fit_rule(truth, chances).apply(chances))
    assert ruled > metric.score(truth, chances.argmax(1)) + 0.02


def test_a_threshold_is_swept_only_with_rows_enough():
    made, metric = library("binary", rows=20_000), built_in("accuracy")
    truth, skewed = truth_of(made.y, 2), made.oof["m0"] ** 0.25
    better = partial(threshold_search.better_rule, metric.default_rule, metric.tuned_rule, metric.signed_score)
    assert better(truth.take(slice(500)), skewed[:500]) == Thresholds([0.5])
    assert better(truth, skewed).cuts[0] == pytest.approx(0.5**0.25, abs=0.03)


def test_values_are_clipped_where_the_target_piles_up():
    made = library("regression", rows=2_000)
    blend = kb.blend(made.oof, made.y.clip(18, 22), metric="rmse", method="mean")
    assert blend.predict(made.test) == pytest.approx(np.mean(list(made.test.values()), axis=0).clip(18, 22))


def test_quantiles_are_sorted_in_a_blend_but_a_model_is_scored_as_it_is(random):
    y, crossing = random.normal(size=300), random.normal(size=(300, 2)) + np.array([-0.5, 0.5])
    metric = built_in("pinball@0.2,0.8")

    def loss(p):
        return (sk.mean_pinball_loss(y, p[:, 0], alpha=0.2) + sk.mean_pinball_loss(y, p[:, 1], alpha=0.8)) / 2

    assert metric.score_model(GroundTruth(metric.task_for(targets.Continuous()), y), crossing) == pytest.approx(
        loss(crossing)
    )
    blend = kb.blend({"m": crossing}, y, metric=metric.name, method="mean")
    assert np.array_equal(blend.predict({"m": crossing}), np.sort(crossing))
    assert blend.score == blend.gain.model_score == pytest.approx(loss(np.sort(crossing)))


@pytest.mark.parametrize("name", ["gaussian_nll", "laplace_nll", "crps"])
@pytest.mark.parametrize(("factor", "power"), [(0.5, 1), (1e-6, 2), (40, 0.5), (2, 0)])
def test_a_spread_is_recalibrated_to_the_optimum(random, name, factor, power):
    spread, metric = np.exp(random.normal(size=3_000) / 2), built_in(name)
    truth, output = (
        truth_of(spread * random.standard_t(6, 3_000)),
        np.column_stack([0 * spread, factor * spread**power]),
    )

    def loss(point):
        return metric.score(truth, ScaledSpread(np.exp(point[0]), point[1]).apply(output))

    best = minimize(loss, [-np.log(factor) / (power or 1), 1 / (power or 1)], method="Nelder-Mead").fun
    assert metric.score(truth, metric.fit_rule(truth, output).apply(output)) == pytest.approx(best, abs=1e-3)


def test_a_spread_that_runs_the_wrong_way_becomes_constant(random):
    spread = np.exp(random.normal(size=1_000))
    y = random.normal(size=1_000) / spread
    rule = built_in("gaussian_nll").fit_rule(truth_of(y), np.column_stack([0 * y, spread]))
    assert (rule.factor, rule.power) == pytest.approx((np.sqrt(np.mean(y**2)), 0), abs=0.01)


@pytest.mark.parametrize(("name", "shares"), [("balanced_logloss", [9, 1]), ("weighted_logloss@1,2,4", [3, 2, 1])])
def test_classes_are_scaled_to_the_optimum(random, name, shares):
    proba, metric = random.dirichlet(shares, 4_000), built_in(name)
    truth = truth_of((np.log(proba) + random.gumbel(size=proba.shape)).argmax(axis=1), len(shares))
    proba = proba if len(shares) > 2 else proba[:, 1]
    best = minimize(lambda logs: metric.score(truth, ScaledClasses(np.exp(logs)).apply(proba)), np.zeros(len(shares)))
    assert metric.score(truth, metric.fit_rule(truth, proba).apply(proba)) == pytest.approx(best.fun, abs=1e-6)


def test_sharpening_brings_probabilistic_f1_up_to_the_best_f1(random):
    proba, metric = random.beta(1, 6, 20_000), built_in("pf1")
    truth = truth_of((random.random(20_000) < proba) * 1, 2)
    precision, recall, _ = sk.precision_recall_curve(truth.y, proba)
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert metric.score(truth, metric.fit_rule(truth, proba).apply(proba)) == pytest.approx(best, abs=0.005)
    assert metric.score_model(truth, proba[:, None]) == pytest.approx(2 * proba @ truth.y / (proba + truth.y).sum())


def test_the_median_error_gets_a_shift_only_where_errors_are_skewed(random):
    values, metric = random.normal(size=4_000), built_in("medae")
    assert metric.fit_rule(truth_of(values + random.normal(size=4_000)), values) == Clip()
    rule = metric.fit_rule(truth_of(values + random.exponential(size=4_000) - np.log(2)), values)
    assert rule.offset == pytest.approx(-np.log(2) / 2, abs=0.03)


def test_relative_errors_get_a_line_only_where_it_helps(random):
    values, metric = random.uniform(1, 9, 20_000), built_in("rmspe")
    truth = truth_of(values * np.exp(0.3 * random.normal(size=20_000)))
    best = values * np.exp(-1.5 * 0.3**2)
    assert metric.fit_rule(truth, values).apply(values) == pytest.approx(best, rel=0.02)
    assert metric.fit_rule(truth, best) == Clip(0.0)


def label_sets(random, name, rows=2_000, kind=targets.LabelSets):
    proba, target = expit(2 * random.normal(size=(rows, 8)) - np.linspace(1, 6, 8)), kind(tuple("abcdefgh"), (0, 1))
    y = (random.random(proba.shape) < proba) * 1
    return built_in(name).for_target(target), GroundTruth(usual_task(target), y, random.uniform(1, 2, rows)), proba


@pytest.mark.parametrize("name", ["f1_micro", "f0.5_micro", "f2_samples"])
@pytest.mark.parametrize("never_empty", [False, True])
def test_a_shared_threshold_is_the_best_and_empties_no_row_unless_train_does(random, name, never_empty):
    metric, truth, proba = label_sets(random, name)
    rows = np.flatnonzero(truth.y.any(axis=1) | (not never_empty))
    truth, proba = truth.take(rows), proba[rows]
    chosen = metric.fit_rule(truth, proba).apply(proba)
    best = max(metric.score(truth, LabelThresholds([cut], never_empty).apply(proba)) for cut in np.arange(1, 40) / 40)
    assert metric.score(truth, chosen) > best - 1e-3
    assert chosen.any(axis=1).all() or not never_empty


@pytest.mark.parametrize("name", ["f1_macro", "f1_weighted", "f1_micro"])
def test_labels_on_different_scales_get_their_own_thresholds(random, name):
    metric, truth, proba = label_sets(random, name, 8_000)
    skewed, seen, unseen = proba ** np.resize([0.3, 2], 8), slice(4_000), slice(4_000, None)
    ideal, found = (
        metric.score_rows(truth, metric.fit_rule(truth.take(seen), one[seen]).apply(one), unseen)
        for one in (proba, skewed)
    )
    shared = max(metric.score_rows(truth, skewed > cut, unseen) for cut in np.arange(1, 20) / 20)
    assert found > max(shared + 0.05, ideal - 0.03)
