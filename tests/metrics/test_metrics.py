from functools import partial
from itertools import combinations

import numpy as np
import pytest
from simulation import competition, library
from sklearn import metrics as sk

import kaggle_blend as kb
from kaggle_blend.metrics import classification
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.postprocess import threshold_search
from kaggle_blend.postprocess.rules import Thresholds, TopK
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task


def smape(y, p, sample_weight):
    return np.average([200 * abs(a - b) / (abs(a) + abs(b)) for a, b in zip(y, p, strict=True)], weights=sample_weight)


def truth_of(y, classes=0, weight=None):
    kind = {0: "regression", 2: "binary"}.get(classes, "multiclass")
    return GroundTruth(Task(kind, classes=tuple(range(classes))), y, weight)


OF_VALUES = {
    "rmse": sk.root_mean_squared_error,
    "mse": sk.mean_squared_error,
    "rmsle": sk.root_mean_squared_log_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "mape": sk.mean_absolute_percentage_error,
    "smape": smape,
}
OF_CHANCES = {
    "auc": sk.roc_auc_score,
    "gini": lambda y, p, **weights: 2 * sk.roc_auc_score(y, p, **weights) - 1,
    "average_precision": sk.average_precision_score,
    "logloss": sk.log_loss,
    "brier": sk.brier_score_loss,
}
OF_LABELS = {
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "f1_macro": partial(sk.f1_score, average="macro"),
    "f1_micro": partial(sk.f1_score, average="micro"),
    "mcc": sk.matthews_corrcoef,
    "qwk": partial(sk.cohen_kappa_score, weights="quadratic"),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_metric_equals_scikit_learns(seed, weighted):
    random = np.random.default_rng(seed)
    weight = random.uniform(0, 3, 200) if weighted else None
    two, many = random.integers(0, 2, (2, 200)), random.choice([0, 1, 3, 4], (2, 200))
    by_class = {"logloss": sk.log_loss, "auc": partial(sk.roc_auc_score, multi_class="ovr")}
    for references, classes, y, predicted in [
        (OF_VALUES, 0, random.uniform(1, 9, 200), random.uniform(1, 9, 200)),
        (OF_CHANCES, 2, two[0], random.random(200).round(1)),  # Ties, and certainty that is wrong.
        (OF_LABELS | {"f1": sk.f1_score}, 2, *two),
        (OF_LABELS, 5, *many),  # One class never occurs.
        (by_class, 3, random.integers(0, 3, 200), random.dirichlet([1, 1, 1], 200)),
    ]:
        for name, reference in references.items():
            found = built_in(name).score(truth_of(y, classes, weight), predicted)
            assert found == pytest.approx(reference(y, predicted, sample_weight=weight), abs=1e-12), name


def test_map_at_k_by_hand():
    chances = np.array([[0.5, 0.3, 0.1, 0.1], [0.1, 0.2, 0.3, 0.4], [0.4, 0.3, 0.2, 0.1]])
    score = built_in("MAP@3").score(truth_of(np.array([0, 1, 3]), 4), TopK(3).apply(chances))
    assert score == pytest.approx((1 + 1 / 3 + 0) / 3)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("ROC_AUC", "auc"), ("neg_log_loss", "logloss"), ("neg_root_mean_squared_error", "rmse"), ("r2_score", "r2"),
     ("matthews_corrcoef", "mcc"), ("neg_brier_score", "brier"), ("F1-macro", "f1_macro"), ("map5", "map@5")],
)  # fmt: skip
def test_spellings(spelling, name):
    assert built_in(spelling).name == name


def test_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(kb.BlendError, match="balanced_accuracy"):
        built_in("acuracy")


@pytest.mark.parametrize("name", ["f1", "mcc", "accuracy"])
def test_the_swept_threshold_is_the_best_of_all(name):
    made = library("binary", rows=150)
    truth, chances, metric = truth_of(made.y, 2), made.oof["m0"].round(2), built_in(name)
    best = max(metric.score(truth, (chances > cut) * 1) for cut in np.unique(chances)[:-1])
    assert metric.score(truth, metric.sweep(truth, chances).apply(chances)) == pytest.approx(best)


def test_swept_cuts_are_the_best_of_all():
    made = library("ordinal", rows=300)
    truth, values, metric = truth_of(made.y - 3, 4), (made.oof["m0"] * 3).round() / 3 - 3, built_in("qwk")
    best = max(metric.score(truth, Thresholds(list(cuts)).apply(values)) for cuts in combinations(np.unique(values), 3))
    assert metric.score(truth, threshold_search.swept_cuts(truth, values).apply(values)) == pytest.approx(best)


def test_derived_rules_match_their_closed_forms():
    made = library("binary", rows=20_000)
    truth, chances = truth_of(made.y, 2), made.oof["m0"]
    rule = threshold_search.by_marginal_gain(classification.f1, truth, chances)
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
    assert metric.fit_rule(truth.take(slice(500)), skewed[:500]) == Thresholds([0.5])
    assert metric.fit_rule(truth, skewed).cuts[0] == pytest.approx(0.5**0.25, abs=0.03)


def test_values_are_clipped_where_the_target_piles_up():
    made = library("regression", rows=2_000)
    blend = kb.blend(made.oof, made.y.clip(18, 22), metric="rmse", method="mean")
    assert blend.predict(made.test) == pytest.approx(np.mean(list(made.test.values()), axis=0).clip(18, 22))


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
