from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from simulation import competition, library
from sklearn import metrics as sk

import kaggle_blend as kb
from kaggle_blend.metrics.custom import metric_traits, scorer_of
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.ground_truth import GroundTruth


def pinball(y, p):
    return np.maximum(0.9 * (y - p), 0.1 * (p - y)).mean()


def test_a_custom_metric_without_a_stand_in_is_climbed_directly():
    made, metric = library("regression"), kb.Metric(pinball, greater_is_better=False, needs="values")
    oof = {"centre": made.oof["m0"], "high": made.oof["m1"] + 3}
    best = min(pinball(made.y, (1 - w) * oof["centre"] + w * oof["high"]) for w in np.linspace(0, 1, 101))
    assert kb.blend(oof, made.y, metric=metric).fit_score == pytest.approx(best, rel=1e-3)
    with pytest.raises(kb.BlendError, match=r"'slsqp'.*'pinball'"):
        kb.blend(oof, made.y, metric=metric, method="slsqp")


def test_a_custom_metric_sees_labels_weights_groups_and_columns():
    def profit(y, p, sample_weight, groups, columns):
        assert len(np.unique(groups)) > 1
        return np.sum(sample_weight * columns["price"] * (y == p)) / np.sum(sample_weight)

    metric = kb.Metric(profit, greater_is_better=True, needs="labels", stand_in="accuracy", columns=["price"])
    extra = {"w": 1 + np.arange(600) % 3, "shop": np.arange(600) // 5, "price": np.arange(600) / 7}
    comp, made = competition(metric=metric, columns=extra, init={"weights": "w", "groups": "shop"})
    right = made.y == (made.oof["m0"] > 0.5)
    assert comp.score(made.oof["m0"]) == pytest.approx(np.average(extra["price"] * right, weights=extra["w"]))
    assert comp.blend().metric == "profit"


def test_without_the_custom_metric_models_save_unscored():
    metric = kb.Metric(pinball, greater_is_better=False, needs="values")
    _, made = competition("regression", metric, saved=False)
    assert kb.Competition().save("m0", oof=made.oof["m0"], test=made.test["m0"]) is None
    assert kb.Competition().models()["status"].tolist() == ["unscored"]
    with pytest.raises(kb.BlendError, match="Pass it again"):
        kb.Competition().blend()
    assert kb.Competition(metric=metric).models()["score"][0] == pytest.approx(pinball(made.y, made.oof["m0"]))


def test_a_custom_metric_may_not_ignore_weights():
    made, metric = library("regression"), kb.Metric(pinball, greater_is_better=False, needs="values")
    with pytest.raises(kb.BlendError, match="sample_weight"):
        kb.blend(made.oof, made.y, metric=metric, sample_weight=np.arange(600))


def seen_by(target, y, y_pred, more=None, **traits):
    """The scorer, and the arguments of each call that the function got."""
    calls = []

    def spy(y_true, y_pred, target_weights=None):
        calls.append((y_true, y_pred, target_weights))
        return len(y_true)

    metric = scorer_of(kb.Metric(spy, greater_is_better=True, **traits)).for_target(target)
    score = metric.score(GroundTruth(metric.task_for(target), np.array(y), **more or {}), np.array(y_pred))
    return score, calls


def test_empty_cells_are_dropped_for_one_target_and_are_nan_for_all():
    target, y, proba = targets.Binary(("a", "b"), (0, 1)), [[1, -1], [0, 1], [-1, -1]], np.full((3, 2), 0.5)
    assert [call[0].tolist() for call in seen_by(target, y, proba, needs="probabilities")[1]] == [[1, 0], [1]]
    more = {"target_weights": np.array([1.0, 3])}
    ((y_true, y_pred, weights),) = seen_by(target, y, proba, more, needs="probabilities", joint=True)[1]
    assert np.array_equal(y_true, [[1, np.nan], [0, 1]], equal_nan=True)
    assert (y_pred.shape, weights.tolist()) == ((2, 2), [1, 3])


def test_a_joint_metric_may_not_ignore_the_targets_weights():
    metric = scorer_of(kb.Metric(pinball, greater_is_better=False, needs="values", joint=True))
    truth = GroundTruth(metric.task_for(targets.Continuous(("a", "b"))), np.eye(2))
    with pytest.raises(kb.BlendError, match="target_weights parameter"):
        metric.score(replace(truth, target_weights=np.array([1.0, 2])), np.eye(2))


def test_a_custom_metric_goes_by_group():
    by = {"by": np.array([0, 1, 1, 1])}
    assert seen_by(targets.Continuous(), np.arange(4.0), np.ones(4), by, needs="values")[0] == 2
    traits = {"needs": "scores", "stand_in": "ndcg@3"}
    assert seen_by(targets.Relevance(), np.arange(4.0), np.ones(4), by, **traits)[0] == 2


@pytest.mark.parametrize("traits", [{"needs": "scores"}, {"needs": "values", "stand_in": "c_index"}])
def test_survival_comes_as_time_and_event(traits):
    ((y_true, risk, _),) = seen_by(targets.Survival(), [[3.0, 1], [5, 0]], [-1.0, -2], **traits)[1]
    assert (y_true.tolist(), risk.tolist()) == ([[3, 1], [5, 0]], [-1, -2])


def test_one_hot_columns_and_shares_come_as_columns():
    made = library("multiclass")
    hard = np.eye(made.oof["m0"].shape[1])[np.unique(made.y, return_inverse=True)[1]]

    def loss(y, p):
        return -(y * np.log(p)).sum(axis=1).mean()

    metric = kb.Metric(loss, greater_is_better=False, needs="probabilities", stand_in="logloss")
    for y in (hard, (hard + made.oof["m3"]) / 2):
        blend = kb.blend(made.oof, y, metric=metric, method="mean")
        assert blend.score == pytest.approx(loss(y, np.mean(list(made.oof.values()), axis=0)))


def test_values_are_never_clipped():
    made = library("regression")
    metric = kb.Metric(sk.mean_absolute_error, greater_is_better=False, needs="values", stand_in="mae")
    blend = kb.blend(made.oof, made.y.clip(18, 22), metric=metric, method="mean")
    assert blend.predict(dict.fromkeys(made.oof, np.array([-5.0, 50]))) == pytest.approx([-5, 50])


@pytest.mark.parametrize(("kind", "stand_in"), [("regression", None), ("regression", "spearman"), ("binary", "auc")])
def test_scores_may_have_any_sign_and_scale(kind, stand_in):
    made = library(kind)
    metric = kb.Metric(lambda y, p: stats.spearmanr(y, p)[0], greater_is_better=True, needs="scores", stand_in=stand_in)
    stretched = {name: (values - 30) * 100.0**place for place, (name, values) in enumerate(made.oof.items())}
    scores = [kb.blend(oof, made.y, metric=metric, method="mean").score for oof in (made.oof, stretched)]
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_a_stand_in_lends_its_quantiles_or_its_spread():
    made = library("regression")
    metric = kb.Metric(
        lambda y, p: pinball(y, p[:, 1]), greater_is_better=False, needs="values", stand_in="pinball@.1,.9"
    )
    oof = {name: values[:, None] + [-1, 1] for name, values in made.oof.items()}
    crossed = dict.fromkeys(oof, np.array([[1.0, -2], [0, 1], [0, 1]]))
    assert kb.blend(oof, made.y, metric=metric, method="mean").predict(crossed)[0].tolist() == [-2, 1]

    def wants_width(y, p):
        return -stats.norm.logpdf(3 * (y - p[:, 0]), 0, p[:, 1]).mean()

    metric = kb.Metric(wants_width, greater_is_better=False, needs="values", stand_in="gaussian_nll")
    oof = {name: np.column_stack([values, np.ones(600)]) for name, values in made.oof.items()}
    value, spread = kb.blend(oof, made.y, metric=metric, method="mean").predict(oof).T
    assert spread == pytest.approx(3 * sk.root_mean_squared_error(made.y, value), rel=0.05)


def test_a_joint_metric_of_labels_gets_one_threshold():
    random = np.random.default_rng(0)
    proba = random.beta(1, 4, (600, 4))
    y = (random.random(proba.shape) < proba) * 1

    def f2(y, p):
        return 5 * (y * p).sum() / (4 * y.sum() + p.sum())

    metric = kb.Metric(f2, greater_is_better=True, needs="labels", stand_in="f1_micro", joint=True)
    best = max(f2(y, proba > cut) for cut in np.linspace(0, 1, 100))
    assert f2(y, kb.blend({"m": proba}, y, metric=metric, method="mean").predict({"m": proba})) > best - 0.01


def test_a_stand_in_of_another_kind_is_refused():
    for needs, stand_in in (("values", "auc"), ("labels", "rmse"), ("scores", "gaussian_nll")):
        with pytest.raises(kb.BlendError, match=f"'{stand_in}' cannot stand in for 'pinball'"):
            kb.Metric(pinball, greater_is_better=False, needs=needs, stand_in=stand_in)


@pytest.mark.parametrize("joint", [False, True])
def test_the_stored_traits_give_the_metric_back(joint):
    metric = kb.Metric(pinball, greater_is_better=False, needs="values", stand_in="mae", joint=joint)
    assert kb.Metric(pinball, **metric_traits(metric)) == metric
    assert ("joint" in metric_traits(metric)) == joint
