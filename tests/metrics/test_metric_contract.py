"""What every scorer and the rules that it fits must do, on every kind of target that it takes."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, ndtri, softmax

from kaggle_blend.codec import from_json, to_json
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.registry import FAMILIES, METRICS, built_in
from kaggle_blend.postprocess import rules
from kaggle_blend.postprocess.rules import RULE_TYPES, DecisionRule
from kaggle_blend.tasks import targets
from kaggle_blend.tasks.distributions import Quantiles, ValueAndSpread
from kaggle_blend.tasks.ground_truth import GroundTruth

rule_to_json = partial(to_json, hint=DecisionRule, types=RULE_TYPES)
rule_from_json = partial(from_json, hint=DecisionRule, types=RULE_TYPES)

ROWS, NAMES = 300, tuple("abc")
NUMBERS = {"map": "2", "ndcg": "2", "ndcg_exp": "2", "recall": "2"}
EVERY = [*METRICS, "f2", "f0.5_samples", *(f"{one}@{NUMBERS.get(one, usual)}" for one, (_, usual) in FAMILIES.items())]
TARGETS = {
    "value": targets.Continuous(),
    "values": targets.Continuous(NAMES),
    "survival": targets.Survival(),
    "candidates": targets.Relevance(),
    "binary": targets.Binary(classes=(0, 1)),
    "classes": targets.Multiclass(classes=(0, 1, 2)),
    "labels": targets.Binary(NAMES, (0, 1)),
    "sets": targets.LabelSets(NAMES, (0, 1)),
    "votes": targets.SoftClasses(classes=NAMES),
    "fractions": targets.SoftBinary(classes=(0, 1)),
}


def takes(name, kind):
    metric, is_numeric = built_in(name), kind in ("value", "values", "survival")
    if kind != "candidates" and (metric.reads_numbers != is_numeric or (metric.two_classes_only and kind == "classes")):
        return False
    try:
        # Of two classes, a list of two always has the right one.
        return bool(metric.for_target(TARGETS[kind])) and not (metric.k and kind == "binary")
    except BlendError:
        return False


def made_up(name, kind):
    """The scorer, the truth, and the outputs of a good model and of a useless one."""
    target, random = TARGETS[kind], np.random.default_rng(0)
    metric = built_in(name).for_target(target)
    task = metric.task_for(targets.Ordinal(classes=target.classes) if metric.ordinal and kind == "classes" else target)
    signal, other = 2 * random.normal(size=(2, ROWS, 3))
    noisy = signal + random.normal(size=signal.shape)
    y = {
        "value": 20 + noisy[:, 0],
        "values": 20 + noisy,
        "survival": np.column_stack([20 - noisy[:, 0], random.random(ROWS) < 0.7]),
        "candidates": noisy[:, 0].clip(0, 2).round(),
        "binary": (noisy[:, 0] > 0) * 1,
        "classes": noisy.argmax(axis=1),
        "votes": softmax(noisy, axis=1),
        "fractions": expit(noisy[:, 0]),
    }.get(kind, (noisy > 0) * 1)

    def output(scores):
        if task.prediction.has_class_columns:
            return softmax(scores, axis=1)
        scores = scores[:, : len(target.names)]
        if isinstance(task.prediction, Quantiles):
            return 20 + (scores[:, :, None] + ndtri(task.prediction.levels)).reshape(ROWS, -1)
        if isinstance(task.prediction, ValueAndSpread):
            return np.hstack([20 + scores, np.exp(other[:, : scores.shape[1]] / 9)])
        return targets.flat(expit(scores) if task.prediction.holds_probabilities else 20 + scores)

    return metric, GroundTruth(task, y, random.uniform(0.5, 2, ROWS)), output(signal), output(other)


CASES = [(name, kind) for name in EVERY for kind in TARGETS if takes(name, kind)]


def test_every_scorer_is_tried_and_its_name_finds_it_again():
    assert {name for name, _ in CASES} == set(EVERY)
    assert [built_in(name).name for name in EVERY] == EVERY


@pytest.mark.parametrize("name", EVERY)
def test_scorer(name):
    for kind in (kind for one, kind in CASES if one == name):
        metric, truth, good, useless = made_up(name, kind)
        good.flags.writeable = truth.y.flags.writeable = False
        rule = metric.fit_rule(truth, good)
        y_pred = rule.apply(good)
        score = metric.score(truth, y_pred)
        assert metric.sign * score > metric.signed_score(truth, metric.fit_rule(truth, useless).apply(useless)), kind
        assert metric.for_target(truth.task.target).score(truth, y_pred) == score, kind

        order = np.random.default_rng(0).permutation(ROWS)
        assert metric.score_rows(truth, y_pred, order) == pytest.approx(score), kind
        assert metric.score(replace(truth, weight=truth.weight * 1e-6), y_pred) == pytest.approx(score), kind
        assert metric.score(truth, rule.apply(good.astype(np.float32))) == pytest.approx(score, rel=1e-4), kind

        gaps = truth.y.copy()
        gaps[:50] = targets.UNKNOWN if truth.task.target.has_codes else np.nan
        known_score = metric.score_rows(truth, y_pred, slice(50, None))
        assert metric.score(replace(truth, y=gaps), y_pred) == pytest.approx(known_score), kind
        assert metric.fit_rule(replace(truth, y=gaps), good).apply(good).shape == y_pred.shape, kind
        for few in (slice(1), slice(3)):
            assert np.isfinite(metric.fit_rule(truth.take(few), good[few]).apply(good)).all(), kind

        for own in rules.target_rules(rule):
            assert rule_from_json(json.loads(json.dumps(rule_to_json(own), allow_nan=False))) == own, kind
        assert np.array_equal(rule.apply(good[7:8]), y_pred[7:8]), kind
        assert "object" not in str(rule), kind


@pytest.mark.parametrize("name", EVERY)
def test_a_score_by_group_is_the_mean_of_the_groups_scores(name):
    for kind in (kind for one, kind in CASES if one == name):
        metric, truth, good, _ = made_up(name, kind)
        y_pred = metric.plain_rule(truth, good).apply(good.round(1).clip(0.01))
        by = np.append(9, np.random.default_rng(0).choice([0, 2, 3], ROWS - 1))
        for own, codes in ((truth, by), (replace(truth, weight=None), np.sort(by)[::-1])):
            # Lists of candidates are weighted as wholes.
            own = replace(own, weight=None) if kind == "candidates" else own
            if len(own.task.targets) > 1 and not metric.joint:
                continue
            each = [metric.score_rows(own, y_pred, np.flatnonzero(codes == code)) for code in np.unique(by)]
            assert metric.score(replace(own, by=codes), y_pred) == pytest.approx(np.nanmean(each)), kind


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if case[1] in ("values", "labels")])
def test_a_target_of_weight_zero_does_not_count(name, kind):
    metric, truth, good, _ = made_up(name, kind)
    truth, y_pred = replace(truth, target_weights=np.array([1.0, 2, 0])), metric.plain_rule(truth, good).apply(good)
    other = np.column_stack([truth.y[:, :2], truth.y[::-1, 2]])
    assert metric.score(replace(truth, y=other), y_pred) == pytest.approx(metric.score(truth, y_pred))


RULES = [
    rules.Clip(0.0, None),
    rules.Clip(0.0, 9.0, (-1.0, 11.0)),
    rules.Thresholds([0.4]),
    rules.Argmax([1.0, 2.0], [0.0, 0.1]),
    rules.TopK(2),
    rules.LabelThresholds([0.2, 0.3], True),
    rules.ScaledClasses([1.0, 2.0]),
    rules.Sharpen(0.3, 9.0),
    rules.ZeroBelow(0.5),
    rules.Affine(0.9, 1.0),
    rules.SortedQuantiles(),
    rules.ScaledSpread(1.5, 0.8),
    rules.Chain([rules.SortedQuantiles(), rules.Clip(0.0, 1.0)]),
]


def test_every_rule_has_a_stored_form():
    defined = {one for one in vars(rules).values() if isinstance(one, type) and hasattr(one, "apply")}
    assert defined - set(map(type, RULES)) == {rules.DecisionRule, rules.PerTarget}
    for rule in RULES:
        assert rule_from_json(rule_to_json(rule)) == rule
    with pytest.raises(BlendError, match="Upgrade"):
        rule_from_json({"type": "from the future"})


@pytest.mark.parametrize(
    ("name", "kind", "cure"),
    [
        ("rmse", "survival", "c_index"),
        ("c_index", "value", "event="),
        ("auc", "candidates", "map@K"),
        ("auc", "votes", "kl"),
        ("mae", "sets", "f1_micro"),
        ("f2", "sets", "f2_samples"),
        ("lwlrap", "binary", "average_precision"),
        ("row_pearson", "value", "Choose pearson"),
        ("weighted_logloss@1,2", "classes", "one for each class"),
    ],
)
def test_a_bad_pairing_is_refused_naming_both(name, kind, cure):
    with pytest.raises(BlendError, match=cure) as refusal:
        built_in(name).for_target(TARGETS[kind])
    assert f"'{name}'" in str(refusal.value)
    assert str(TARGETS[kind]) in str(refusal.value)


def test_corrected_definitions_have_a_new_revision():
    for name in ("f1_micro", "f1_macro"):
        assert [built_in(name).for_target(TARGETS[kind]).revision for kind in ("classes", "labels")] == [0, 1]
