"""Finding, renaming and removing experiments, their tables, and a teammate's models."""

import json
import runpy
import shutil
import subprocess
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import competition
from sklearn.model_selection import KFold

import kaggle_blend as kb
from kaggle_blend.store.models import ModelStore


def test_models_are_listed_and_removed_by_glob(cli):
    comp, made = competition(models=2)
    for name in ("exp1", "exp[2]"):
        comp.save(name, oof=made.oof["m0"] ** len(name), test=made.test["m0"], note=f"tries {name}")
    comp.blend("mean", models="m*").save("both")
    assert dict(comp.models("exp*")[["name", "note"]].values) == {"exp1": "tries exp1", "exp[2]": "tries exp[2]"}
    assert comp.models("blends/*")["name"].tolist() == ["both"]
    assert comp.models("nothing*").empty
    assert "tries exp1" in cli("models", "exp?").out
    with pytest.raises(kb.BlendError, match="no saved model 'slip"):
        comp.remove("exp*", "slip*")
    assert comp.remove("exp[2]") == ["exp[2]"]
    assert json.loads(cli("remove", "m?", "--json").out)["removed"] == ["m0", "m1"]
    assert sorted(comp.models()["name"]) == ["both", "exp1"]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_model_records_its_script_and_commit():
    comp, _ = competition(models=1)
    script = Path("exp.py")
    script.write_text(
        "import kaggle_blend as kb\nc = kb.Competition()\nc.save('e', oof=c.load('m0').oof, overwrite=True)"
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "exp.py"], ["commit", "-m", "Try"], ["rev-parse", "HEAD"]):
        head = subprocess.run([*git, *words], capture_output=True, text=True, check=True).stdout.strip()
    for dirty in (False, True):
        runpy.run_path("exp.py", run_name="__main__")
        info = comp.load("e").info
        assert (info["script"], info["commit"], info["dirty"]) == ("exp.py", head, dirty)
        script.write_text(script.read_text() + "\n# edited")
    assert comp.load("m0").info["script"] is None


def test_renaming_keeps_saved_blends_whole():
    comp, made = competition("regression", models=3)
    comp.blend({"m0": 1, "m1": 3}).save("low")
    comp.blend({"low": 1, "m2": 1}).save("top")
    wanted = made.test["m0"] / 8 + 3 * made.test["m1"] / 8 + made.test["m2"] / 2
    for old, new in (("m0", "first"), ("first", "First"), ("low", "lower"), ("top", "final")):
        comp.rename(old, new)
    saved = kb.load_blend("final")
    assert sorted(saved.models) == ["First", "m1", "m2"]
    assert not comp.check()
    assert saved.predict({name: comp.load(name).test for name in saved.models}) == pytest.approx(wanted)
    assert saved.predict(made.test) == pytest.approx(wanted)
    assert saved.test == pytest.approx(wanted)
    assert sorted(comp.models()["name"]) == ["First", "final", "lower", "m1", "m2"]


def test_a_rename_never_replaces_or_confuses_models():
    comp, made = competition(models=3)
    comp.blend("mean").save("all")
    comp.remove("m2")
    for new, message in (
        ("m1", "already saved"),
        ("M1", "only in case"),
        ("m2", "another model"),
        ("a/b", "cannot name"),
    ):
        with pytest.raises(kb.BlendError, match=message):
            comp.rename("m0", new)
    assert np.array_equal(comp.load("m0").oof, made.oof["m0"])


def test_an_interrupted_rename_can_be_run_again(monkeypatch):
    comp, _ = competition(models=2)
    comp.blend("mean").save("all")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(ModelStore, "remove", None)
        comp.rename("m0", "new")
    comp.rename("m0", "new")
    assert sorted(comp.models()["name"]) == ["all", "m1", "new"]
    assert not comp.check()


def test_an_unfinished_model_goes_on_under_its_new_name():
    comp, made = competition(saved=False, init={"folds": 2})
    (_, first), (_, second) = comp.split()
    comp.save("idea", oof=made.oof["m0"][first], fold=0)
    comp.rename("idea", "keeper")
    assert comp.save("keeper", oof=made.oof["m0"][second], fold=1, note="good") == comp.score(made.oof["m0"])
    assert comp.load("keeper").info["note"] == "good"


def test_the_tables_have_a_column_for_each_model_and_class():
    comp, made = competition("multiclass", models=2)
    comp.blend("mean").save("mean")
    comp.save("untested", oof=made.oof["m0"])
    with pytest.warns(kb.BlendWarning, match="'untested' has no test"):
        oof, test = comp.predictions()
    assert list(oof) == list(test) == [f"{name}_{label}" for name in ("m0", "m1", "untested") for label in comp.classes]
    assert np.array_equal(oof.filter(like="m1"), made.oof["m1"])
    assert np.array_equal(test.filter(like="m0"), made.test["m0"])
    assert test.filter(like="untested").isna().all(axis=None)
    assert np.array_equal(comp.predictions("mean")[1], comp.load("mean").test)


def test_other_folds_get_one_warning():
    comp, made = competition(saved=False)
    rows = len(made.y)
    given = {
        "m0": np.arange(rows) % 7,
        "m1": KFold(3).split(made.y),
        "m2": list("ab" * (rows // 2)),
        "m3": comp.split(),
    }
    for name, folds in given.items():
        comp.save(name, oof=made.oof[name], test=made.test[name], folds=folds)
    assert [(f.model, f.code) for f in comp.check()] == [(name, "other-folds") for name in ("m0", "m1", "m2")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(comp.blend().findings) == len(comp.blend("mean").findings) == 3
    assert [str(warning.message)[:27] for warning in caught] == ["3 models ('m0', 'm1', 'm2')"]
    with pytest.raises(kb.BlendError, match="3 values for 600 rows"):
        comp.save("short", oof=made.oof["m0"], folds=[0, 1, 2])


def test_our_folds_under_other_numbers_and_in_another_order_are_ours():
    comp, made = competition("regression", saved=False)
    frame = comp.train[["id"]].assign(pred=made.oof["m0"], theirs=0)
    for fold, (_, held) in enumerate(comp.split()):
        frame.loc[held, "theirs"] = 4 - fold
    shuffled, tests = frame.sample(frac=1, random_state=0), [made.test["m0"] + fold / 100 for fold in range(5)]
    for folds in (shuffled["theirs"].to_numpy(), shuffled["theirs"], frame["theirs"], frame[["id", "theirs"]]):
        comp.save("m", oof=shuffled[["id", "pred"]], test=tests, folds=folds, keep_folds=True, overwrite=True)
        assert not comp.check()
        assert np.array_equal(comp.load("m").fold_tests, tests[::-1])


def test_a_teammates_folder_comes_with_a_prefix_and_its_blends_are_listed():
    theirs, made = competition(models=2, init={"seed": 1})
    theirs.blend("mean").save("best")
    Path("artifacts").rename("theirs")
    comp = kb.init("data", metric="auc")
    added = comp.add("theirs", prefix="team_").set_index("name")
    assert added.loc[["team_m0", "team_m1", "best"], "status"].tolist() == ["added", "added", "skipped"]
    assert "other folds" in added.loc["team_m0", "note"]
    comp.add(added.loc["best", "source"], prefix="team_")
    assert comp.load("team_best").test == pytest.approx(pd.DataFrame(made.test).mean(axis=1).to_numpy())


def test_a_score_under_an_older_definition_of_the_metric_is_worked_out_again(monkeypatch):
    comp, made = competition("regression", "mae", models=1)
    doubled = replace(comp._artifacts.metric, function=lambda truth, p: 2 * np.abs(truth.y - p).mean(), revision=9)
    monkeypatch.setattr(comp._artifacts, "metric", doubled)
    wanted = pytest.approx(2 * np.abs(made.y - made.oof["m0"]).mean())
    assert comp.models()["score"][0] == wanted
    assert comp.load("m0").info["score"] == wanted


def test_polars_works_wherever_pandas_does():
    pl = pytest.importorskip("polars")
    comp, made = competition(models=2)
    train, test = pl.from_pandas(comp.train), pl.from_pandas(comp.test)
    own = train.select("id", pred=made.oof["m0"]).reverse()
    assert comp.score(own.lazy()) == comp.save("own", oof=own, folds=train.select("id", fold=pl.col("id") % 3))
    assert np.array_equal(comp.load("own").oof, made.oof["m0"])
    blend = comp.blend("mean", models="m?")
    fresh = pl.DataFrame(made.test).with_columns(id=test["id"]).reverse()
    pd.testing.assert_frame_equal(blend.to_frame(test=fresh.lazy(), ids=test), blend.to_frame())
    wanted = blend.to_csv().read_text()
    for values in (pl.Series(blend.test), pl.from_pandas(blend.to_frame()).reverse()):
        assert comp.to_csv(values).read_text() == wanted
    assert kb.blend(pl.DataFrame(made.oof), train["target"], metric="auc", method="mean").score == blend.score
