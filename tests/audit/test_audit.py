import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from simulation import as_text, competition, library, write
from sklearn.metrics import roc_auc_score

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
SIZE = {"rows": 2_000, "test_rows": 1_000, "models": 5}


def same(values):
    return values


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


def confidence(p):
    return np.maximum(p, 1 - p)


def drop_in(comp, name, oof, test):
    for part, values in (("oof", oof), ("test", test)):
        if values is not None:
            np.save(f"artifacts/{name}_{part}.npy", values)
    return [(finding.model, finding.code, finding.action) for finding in comp.check()]


def statuses(comp):
    return comp.models().set_index("name")["status"].to_dict()


def with_suspect(kind, **size):
    comp, made = competition(kind, **SIZE | size)
    comp.remove("m0")
    return comp, made, made.oof["m0"], made.test["m0"]


@pytest.mark.parametrize(
    ("kind", "code", "change_oof", "change_test"),
    [
        ("regression", "oof-misaligned", shuffled, same),
        ("regression", "test-misaligned", same, shuffled),
        ("multiclass", "test-misaligned", same, shuffled),
        ("regression", "not-finite", same, lambda p: np.r_[np.inf, p[1:]]),
        ("regression", "wrong-rows", lambda p: p[:-3], same),
        ("regression", "no-test", same, lambda p: None),
        ("regression", "no-oof", lambda p: None, same),
        ("regression", "log-scale", np.log1p, np.log1p),
        ("regression", "wrong-scale", lambda p: p / 5, same),
        ("regression", "test-scale", same, lambda p: 3 * p),
        ("binary", "test-scale", same, lambda p: np.minimum(5 * p, 1)),
        ("regression", "constant", same, lambda p: 0 * p + 20),
        ("regression", "zero-fold", lambda p: p * (np.arange(len(p)) % 5 > 0), same),
        ("binary", "classes-swapped", lambda p: 1 - p, lambda p: 1 - p),
        ("multiclass", "classes-swapped", lambda p: p[:, [1, 0, 2]], lambda p: p[:, [1, 0, 2]]),
        ("multiclass", "classes-swapped", same, lambda p: p[:, [0, 2, 1]]),
        ("binary", "hard-labels", np.round, np.round),
        ("binary", "label-confidence", confidence, confidence),
        ("binary", "hard-test", same, np.round),
        ("binary", "not-probabilities", same, logit),
    ],
)
def test_a_mistake_is_named_and_its_model_left_out(kind, code, change_oof, change_test):
    comp, _, oof, test = with_suspect(kind)
    without = comp.blend().test
    assert drop_in(comp, "suspect", change_oof(oof), change_test(test)) == [("suspect", code, "left out")]
    assert np.array_equal(comp.blend().test, without)
    assert statuses(comp).pop("suspect") in (f"left out: {code}", f"unusable: {code}", "no test predictions")


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_a_fold_left_at_zero(kind):
    comp, _, oof, test = with_suspect(kind)
    oof[comp.split()[3][1]] = 0
    assert drop_in(comp, "suspect", oof, test) == [("suspect", "zero-fold", "left out")]


@pytest.mark.parametrize(("kind", "share"), [("binary", 0.6), ("regression", 0.7), ("regression", 1)])
def test_a_leak_is_left_out(kind, share):
    comp, made, oof, test = with_suspect(kind)
    assert drop_in(comp, "suspect", (1 - share) * oof + share * made.y, test) == [("suspect", "leak", "left out")]


def test_one_peer_is_enough_where_the_features_rule_drift_out():
    comp, made, oof, test = with_suspect("binary", models=2)
    assert drop_in(comp, "suspect", 0.3 * oof + 0.7 * made.y, test) == [("suspect", "leak", "left out")]
    assert drop_in(comp, "suspect", oof, shuffled(test)) == [("suspect", "test-misaligned", "left out")]


@pytest.mark.parametrize(
    ("kind", "code", "change"),
    [("binary", "logits", logit), ("multiclass", "logits", np.log), ("multiclass", "row-sums", lambda p: 5 * p)],
)
def test_a_certain_repair_is_made_and_reported(kind, code, change):
    comp, _, oof, test = with_suspect(kind)
    assert drop_in(comp, "suspect", change(oof), change(test)) == [("suspect", code, "repaired")]
    assert comp.load("suspect").test == pytest.approx(test)


@pytest.mark.parametrize(
    ("change", "code", "action"),
    [
        (lambda frame: frame[1:], "missing-ids", "left out"),
        (lambda frame: pd.concat([frame, frame[:2]]), "repeated-ids", "left out"),
        (lambda frame: pd.concat([frame, frame[:2].assign(id=[-1, -2])]), "extra-ids", "repaired"),
        (lambda frame: frame.assign(fold=np.arange(len(frame)) % 5), "other-folds", "warning"),
    ],
)
def test_ids_and_folds(change, code, action):
    comp, _, oof, test = with_suspect("regression")
    change(pd.DataFrame({"id": comp.train["id"], "pred": oof})).to_parquet("artifacts/suspect_oof.parquet", index=False)
    assert drop_in(comp, "suspect", None, test) == [("suspect", code, action)]


def test_a_copy_is_left_out_and_a_near_copy_is_not():
    comp, made = competition(**SIZE)
    assert drop_in(comp, "near", made.oof["m1"] ** 1.001, made.test["m1"] ** 1.001) == []
    assert drop_in(comp, "twin", made.oof["m1"].astype(np.float32), made.test["m1"]) == [("twin", "copy", "left out")]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_honest_models_raise_no_alarm(kind, seed):
    """Among weak models: one that is far better, and one whose test predictions lost their noise to averaging."""
    comp, made = competition(kind, saved=False, seed=seed, **SIZE)
    noise = [library(kind, seed=100 + n, **SIZE) for n in range(9)]

    def diluted(part, source, others):
        return 0.5 * getattr(made, part)[source] + 0.5 * np.mean([getattr(o, part)["m0"] for o in others], axis=0)

    for n in range(1, 4):
        comp.save(
            f"weak{n}", oof=diluted("oof", f"m{n}", noise[n : n + 1]), test=diluted("test", f"m{n}", noise[n : n + 1])
        )
    comp.save("averaged", oof=diluted("oof", "m4", noise[4:5]), test=diluted("test", "m4", noise[4:]))
    comp.save("star", oof=made.oof["m0"], test=made.test["m0"])
    assert comp.check() == []


def test_keep_overrules_a_judgement_but_not_a_fact_and_strict_stops(cli):
    comp, _, oof, test = with_suspect("regression")
    drop_in(comp, "odd", oof, shuffled(test))
    drop_in(comp, "broken", oof * np.nan, test)
    assert list(comp.blend(keep=["odd", "broken"]).left_out) == ["broken"]
    assert "(--strict) at 2 findings" in cli("blend", "--strict", code=1).err
    assert not Path("submission.csv").exists()
    assert "test-misaligned" in cli("check").out


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_a_lone_model_at_chance_is_noticed(kind):
    comp, made = competition(kind, saved=False)
    assert drop_in(comp, "only", made.oof["m0"], made.test["m0"]) == []
    assert drop_in(comp, "only", shuffled(made.oof["m0"]), shuffled(made.test["m0"])) == [
        ("only", "no-skill", "warning")
    ]


@pytest.mark.parametrize("centre", [-2.5, 0, 1.5])
def test_a_confidence_is_told_from_honest_scores_above_a_half(centre):
    random = np.random.default_rng(0)
    p = expit(centre + 1.5 * random.normal(size=2_000))
    write({"id": 100 + np.arange(2_000), "y": (random.random(2_000) < p) * 1})
    comp = kb.init("data", metric="auc", id="id", target="y")
    assert drop_in(comp, "only", 0.5 + p / 2, None) == []
    assert drop_in(comp, "only", confidence(p), None)[0] == ("only", "label-confidence", "left out")


def test_scores_of_any_scale_are_kept_under_a_ranking_metric():
    comp, made = competition(models=2)
    score = comp.save("scores", oof=100 * made.oof["m0"] - 7, test=100 * made.test["m0"] - 7)
    assert score == pytest.approx(roc_auc_score(made.y, made.oof["m0"]))
    comp.remove("m0")
    assert [(finding.code, finding.action) for finding in comp.check()] == [("rescaled", "warning")]
    assert comp.blend().weights["scores"] > 0.2


@pytest.mark.parametrize("with_samples", [False, True])
def test_models_says_what_a_blend_leaves_out_and_writes_nothing(with_samples, monkeypatch):
    if with_samples:
        monkeypatch.setattr("kaggle_blend.audit.stored_sample.MIN_MODEL_BYTES", 0)
    comp, made, oof, test = with_suspect("binary")
    comp.save("muddled", oof=oof, test=shuffled(test))
    comp.save("twin", oof=made.oof["m1"], test=made.test["m1"])
    damaged = Path("artifacts/models/m4.parquet")
    content = bytearray(damaged.read_bytes())
    content[2_000] ^= 1
    damaged.write_bytes(content)
    os.utime(damaged, (1, 1))
    before = {path: path.stat().st_mtime_ns for path in Path("artifacts").rglob("*")}
    out = {"muddled": "left out: test-misaligned", "twin": "left out: copy", "m4": "left out: damaged"}
    assert statuses(comp) == dict.fromkeys(["m1", "m2", "m3"], "ok") | out
    assert set(comp.blend().left_out) == set(out)
    assert before == {path: path.stat().st_mtime_ns for path in Path("artifacts").rglob("*")}


def test_models_does_not_read_large_models_whole(monkeypatch):
    monkeypatch.setattr("kaggle_blend.audit.stored_sample.MIN_MODEL_BYTES", 0)
    comp, _ = competition("multiclass")
    monkeypatch.delattr("kaggle_blend.store.models.StoredModel.read")
    assert set(statuses(comp).values()) == {"ok"}


def test_a_stub_test_set_skips_the_checks_that_need_it():
    comp, made = competition(rows=2_000, test_rows=3)
    comp.save("stub", oof=made.oof["m0"] ** 2, test=[0.5] * 3)
    comp.save("untested", oof=made.oof["m1"] ** 2)
    assert comp.check() == []


def test_save_warns_at_once_of_what_a_blend_would_leave_out():
    comp, made = competition(saved=False)
    with pytest.warns(kb.BlendWarning, match="other class's probability.*leave it out"):
        comp.save("flipped", oof=1 - made.oof["m0"])
    with pytest.raises(kb.BlendError, match="No model is usable"):
        comp.blend()


@pytest.mark.parametrize(
    ("kind", "metric", "change", "wanted"),
    [
        ("binary", "auc", lambda f: f[::-1], {}),
        ("binary", "auc", lambda f: f.rename(columns={"target": "pred"}), {"wrong-header": "error"}),
        ("binary", "auc", lambda f: f.rename(columns={"id": "ID"}), {"header-case": "warning"}),
        ("binary", "auc", lambda f: pd.concat([f, f[:1]]), {"repeated-ids": "error"}),
        ("binary", "auc", lambda f: f.assign(id=f["id"] + ".0"), {"missing-ids": "error", "extra-ids": "error"}),
        ("binary", "auc", lambda f: f.assign(target=["", *f["target"][1:]]), {"not-finite": "error"}),
        ("binary", "auc", lambda f: f.assign(target=f["target"].astype(float).round()), {"hard-labels": "warning"}),
        ("binary", "auc", lambda f: f.assign(target=0.5), {"constant": "warning"}),
        ("binary", "logloss", lambda f: f.assign(target=f["target"].astype(float) * 5), {"not-probabilities": "error"}),
        ("binary", "accuracy", lambda f: f.assign(target=0.7), {"unknown-labels": "error"}),
        ("binary", "accuracy", lambda f: f.assign(target=f["target"] + ".0"), {"label-spelling": "warning"}),
        ("regression", "rmsle", lambda f: f.assign(target=["-2", *f["target"][1:]]), {"negative": "error"}),
        (
            "regression",
            "rmse",
            lambda f: f.assign(target=np.log1p(f["target"].astype(float))),
            {"wrong-scale": "warning"},
        ),
        ("multiclass", "logloss", lambda f: f.assign(target_0=0.5), {"row-sums": "warning"}),
        ("multiclass", "map@2", lambda f: f.assign(target="1"), {"too-few-guesses": "warning"}),
        (
            "multiclass",
            "map@2",
            lambda f: f.assign(target="1 1 x"),
            dict.fromkeys(["unknown-labels", "repeated-guesses", "too-many-guesses"], "warning"),
        ),
    ],
)
def test_a_submission_is_checked(kind, metric, change, wanted):
    comp, _ = competition(kind, metric, models=1)
    change(as_text(comp.blend().to_csv())).to_csv("changed.csv", index=False)
    assert {finding.code: finding.action for finding in comp.check("changed.csv")} == wanted


def test_a_submission_with_semicolons_would_be_rejected():
    comp, _ = competition(models=1)
    as_text(comp.blend().to_csv()).to_csv("changed.csv", index=False, sep=";")
    assert [finding.code for finding in comp.check("changed.csv")] == ["not-plain-csv"]


def test_a_teammates_folds_that_split_our_groups_are_a_leak():
    _, made = competition("regression", models=1, columns={"shop": np.arange(600) // 6}, init={"artifacts": "t"})
    comp = kb.init("data", metric="rmse", groups="shop")
    comp.add("t")
    comp.save("by_shop", oof=made.oof["m0"] + 0.01, test=made.test["m0"], folds=np.arange(600) // 120)
    assert [(one.model, one.code, one.action) for one in comp.check()] == [
        ("by_shop", "other-folds", "warning"),
        ("m0", "leak", "left out"),
    ]
