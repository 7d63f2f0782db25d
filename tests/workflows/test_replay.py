"""Saved blends: replay on fresh rows, and further levels."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import as_text, competition
from sklearn.linear_model import LogisticRegression, Ridge

import kaggle_blend as kb

CASES = [("binary", "auc", method) for method in ("auto", "rank", "slsqp", "linear", "lightgbm", kb.AtMost(2))]
CASES += [
    ("regression", "rmsle", "auto"),
    ("multiclass", "f1_macro", "auto"),
    ("multiclass", "map@2", "lightgbm"),
    ("ordinal", "qwk", "auto"),
]


@pytest.mark.parametrize(("kind", "metric", "method"), CASES, ids=lambda value: getattr(value, "name", value))
def test_the_file_alone_replays_a_blend(kind, metric, method):
    comp, made = competition(kind, metric)
    blend = comp.blend(method)
    blend.to_csv("original.csv")
    shutil.copy(blend.save("final"), "final.parquet")
    shutil.rmtree("artifacts")
    loaded = kb.load_blend("final.parquet")
    assert np.array_equal(loaded.predict(made.test), blend.predict(made.test))
    assert (loaded.score, loaded.models) == (blend.score, blend.models)
    assert np.array_equal(loaded.oof, blend.oof)
    assert loaded.to_csv().read_text() == Path("original.csv").read_text()
    assert (
        loaded.to_csv("replayed.csv", test=made.test, ids="data/test.csv").read_text()
        == Path("original.csv").read_text()
    )


def test_replay_in_another_process_needs_no_learner_and_no_data():
    comp, _ = competition(models=2)
    comp.blend("mean").save("final")
    shutil.rmtree("data")
    script = """
import sys, kaggle_blend as kb
kb.load_blend("artifacts/blends/final.parquet").to_csv(test={"m0": [0.25], "m1": [0.75]}, ids=["007"])
assert not {"sklearn", "lightgbm", "optuna", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("submission.csv").read_text() == "id,target\n007,0.5\n"


def test_fresh_frames_are_joined_by_id():
    blend = competition(models=2)[0].blend("mean")
    fresh = {"m0": pd.DataFrame({"id": [1, 2], "p": [0.25, 0.5]}), "m1": pd.DataFrame({"id": [2, 1], "p": [1, 0.25]})}
    assert blend.predict(fresh).tolist() == [0.25, 0.75]
    blend.to_csv(test=fresh, ids=pd.DataFrame({"id": [2, 1]}))
    assert as_text().to_dict("list") == {"id": ["2", "1"], "target": ["0.75", "0.25"]}
    blend.to_csv(test=pd.DataFrame({"id": [5], "m0": [0.5], "m1": [1.0]}))
    assert as_text().to_dict("list") == {"id": ["5"], "target": ["0.75"]}
    with pytest.raises(kb.BlendError, match="needs 'm1'"):
        blend.predict({"m0": [0.5]})


@pytest.mark.filterwarnings("error::kaggle_blend.BlendWarning")
def test_an_estimator_is_refitted_when_passed_again():
    comp, made = competition()
    blend = comp.blend(LogisticRegression(), features="x")
    path, features = blend.save("stack"), comp.test[["x"]]
    with pytest.raises(kb.BlendError, match="Pass it again"):
        kb.load_blend(path).predict(made.test, features=features)
    assert kb.load_blend(path, method=LogisticRegression()).predict(made.test, features=features) == pytest.approx(
        blend.test
    )
    with pytest.warns(kb.BlendWarning, match="same settings"):
        kb.load_blend(path, method=LogisticRegression(class_weight={0: 1, 1: 50}))
    comp.save("m0", oof=made.oof["m0"] ** 2, test=made.test["m0"] ** 2, overwrite=True)
    with pytest.raises(kb.BlendError, match="'m0' changed"):
        kb.load_blend(path, method=LogisticRegression())


def test_a_saved_blend_feeds_the_next_level_only_when_asked():
    comp, made = competition()
    first = comp.blend("slsqp", models="m[01]")
    first.save("level1")
    assert "level1" not in comp.blend().weights
    second = comp.blend("mean", models=["level1", "m2"])
    assert second.oof == pytest.approx((first.oof + made.oof["m2"]) / 2)
    assert kb.load_blend(second.save("level2")).predict(made.test) == pytest.approx(second.test)
    assert comp.save("as_model", oof=second.oof, test=second.test) == pytest.approx(second.score)
    comp.save("m0", oof=made.oof["m0"] ** 2, test=made.test["m0"] ** 2, overwrite=True)
    assert {(finding.model, finding.code) for finding in comp.check()} == {
        ("level1", "stale-blend"),
        ("level2", "stale-blend"),
    }


def test_each_level_of_time_folds_starts_a_fold_later():
    comp, _ = competition("regression", columns={"t": np.arange(600)}, init={"time": "t"})
    comp.blend().save("level1")
    assert np.isnan(comp.blend(models=["level1", "m0"]).oof).sum() == 300


def test_a_blend_is_loaded_by_name_and_keeps_the_samples_order():
    comp, _ = competition(models=2)
    pd.read_csv("data/sample_submission.csv").sample(frac=1, random_state=0).to_csv("sample.csv", index=False)
    other = kb.init("data", metric="auc", sample=Path("sample.csv").absolute(), artifacts="other")
    other.add("artifacts")
    blend = other.blend("mean")
    wanted = blend.to_csv("wanted.csv").read_text()
    shutil.copy(blend.save("v1.2"), "alone.parquet")
    assert kb.load_blend("v1.2", artifacts="other").to_csv().read_text() == wanted
    assert kb.load_blend("alone.parquet").to_csv().read_text() == wanted
    with pytest.raises(kb.BlendError, match=r"no saved blend 'v1\.2'.*artifacts="):
        kb.load_blend("v1.2")
    with pytest.raises(kb.BlendError, match="without test="):
        kb.load_blend("alone.parquet").to_csv(ids=comp.test)


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
@pytest.mark.parametrize("overwritten", ["m0", "a"])
def test_a_blend_over_an_overwritten_input_is_not_saved(overwritten):
    comp, made = competition("regression")
    comp.blend("mean", models="m[01]").save("a")
    comp.blend("mean", models=["a", "m2"]).save("b")
    assert kb.load_blend("b").models == ["m2", "m0", "m1"]
    if overwritten == "a":
        comp.blend("mean", models="m[23]").save("a", overwrite=True)
    else:
        comp.save("m0", oof=made.oof["m0"] + 0.1, test=made.test["m0"] + 0.1, overwrite=True)
    with pytest.raises(kb.BlendError, match=f"'b' rests on '{overwritten}'"):
        comp.blend("mean", models=["b", "m3"]).save("top")
    assert kb.load_blend("b").predict(made.test) == pytest.approx(comp.load("b").test)


@pytest.mark.filterwarnings("error::kaggle_blend.BlendWarning")
def test_one_level_may_be_an_estimator():
    comp, made = competition("regression")
    comp.blend(Ridge(), models="m[01]").save("low")
    top = comp.blend("mean", models=["low", "m2"])
    top.save("top")
    assert kb.load_blend("top", method=Ridge()).predict(made.test) == pytest.approx(top.test)
    assert kb.load_blend("top").predict(made.test | {"low": comp.load("low").test}) == pytest.approx(top.test)
    with pytest.raises(kb.BlendError, match="several levels"):
        comp.blend(Ridge(), models=["top", "m3"]).save("third")
