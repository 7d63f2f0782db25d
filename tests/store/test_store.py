import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import competition, library, write
from sklearn.metrics import roc_auc_score

import kaggle_blend as kb
from kaggle_blend.findings import InputError
from kaggle_blend.store import parquet
from kaggle_blend.store.models import StoredModel


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass", "ordinal"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_is_saved_is_loaded_exactly(kind, dtype):
    comp, made = competition(kind, saved=False)
    oof, test = made.oof["m0"].astype(dtype), made.test["m0"].astype(dtype)
    comp.save("m", oof=oof, test=test)
    loaded = kb.Competition().load("m")
    assert np.array_equal(loaded.oof, oof)
    assert np.array_equal(loaded.test, test)
    assert loaded.oof.dtype == dtype


def test_the_footer_records_how_a_model_was_made():
    comp, made = competition(saved=False)
    comp.save("m", oof=made.oof["m0"], params={"depth": 3}, seconds=1.5)
    info = comp.load("m").info
    assert info["fold_scores"] == pytest.approx([roc_auc_score(made.y[r], made.oof["m0"][r]) for _, r in comp.split()])
    assert (info["params"], info["seconds"], info["versions"]["numpy"]) == ({"depth": 3}, 1.5, np.__version__)
    assert pd.read_parquet("artifacts/models/m.parquet").columns.tolist() == ["id", "part", "pred"]


def test_frames_join_on_the_id_and_a_shuffled_index_is_not_guessed_at():
    comp, made = competition(saved=False)
    frame = pd.DataFrame({"id": comp.train["id"], "p": made.oof["m0"]}).sample(frac=1, random_state=0)
    wanted = comp.score(made.oof["m0"])
    assert comp.score(frame) == comp.score(frame.set_index("id")["p"]) == wanted
    with pytest.raises(kb.BlendError, match="another order"):
        comp.score(frame["p"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p[:-1], "299 rows and no ids"),
        (lambda p: np.c_[p, p, p], "3 columns"),
        (lambda p: np.where(np.arange(300) == 13, np.nan, p), r"'m' \(test\) has NaN in 1 row \(first id 713\)"),
        (lambda p: 9 * p - 5, "should hold probabilities"),
        (lambda p: ["high"] * 300, "must hold numbers"),
    ],
)
def test_unusable_predictions_are_refused_at_once(change, message):
    comp, made = competition(metric="logloss", saved=False)
    with pytest.raises(kb.BlendError, match=message):
        comp.save("m", oof=made.oof["m0"], test=change(made.test["m0"]))
    assert comp.models().empty


def test_overwriting_must_be_asked_for_and_remove_is_all_or_nothing():
    comp, made = competition()
    with pytest.raises(kb.BlendError, match="overwrite=True"):
        comp.save("m0", oof=made.oof["m1"])
    comp.save("m0", oof=made.oof["m1"], overwrite=True)
    assert np.array_equal(comp.load("m0").oof, made.oof["m1"])
    with pytest.raises(kb.BlendError, match="no saved model 'typo'"):
        comp.remove("m0", "typo")
    comp.remove("m0", "m1")
    assert sorted(comp.models()["name"]) == ["m2", "m3"]


@pytest.mark.parametrize("name", ["../escape", "/tmp/escape", "a\\b", "..", "", "line\nbreak", "x" * 300])
def test_a_name_cannot_reach_outside(name):
    comp, made = competition(saved=False)
    for act in (lambda: comp.save(name, oof=made.oof["m0"]), lambda: comp.remove(name), lambda: comp.load(name)):
        with pytest.raises(kb.BlendError, match="name"):
            act()


@pytest.mark.parametrize("name", ["lgbm v2.1", "a:b*c?", "[x]", "50%25", "модель"])
def test_odd_names_survive(name):
    comp, made = competition(models=2)
    comp.save(name, oof=made.oof["m0"] ** 2, test=made.test["m0"] ** 2)
    assert comp.blend(models=name).models == [name]


def test_any_one_flipped_bit_is_noticed():
    comp = kb.init(write({"id": range(10), "y": np.arange(10.0)}, {"id": [10]}), metric="rmse")
    comp.save("m", oof=np.arange(10.0) + 0.1, test=[1.0])
    sound, path = Path("artifacts/models/m.parquet").read_bytes(), Path("flipped.parquet")
    for place in range(len(sound)):
        path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            StoredModel.open(path).read()


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-50], lambda data: b"", lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_model_is_named_and_the_rest_blend(spoil):
    comp, _ = competition()
    path = Path("artifacts/models/m1.parquet")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.warns(kb.BlendWarning, match="m1.parquet is damaged"):
        blend = comp.blend()
    assert list(blend.left_out) == ["m1"]
    assert list(blend.weights.index) == ["m0", "m2", "m3"]


def test_a_later_format_is_refused_by_name(monkeypatch):
    comp, made = competition()
    monkeypatch.setattr(parquet, "FORMAT", parquet.FORMAT + 1)
    comp.save("future", oof=made.oof["m0"])
    monkeypatch.setattr(parquet, "FORMAT", parquet.FORMAT - 1)
    assert [finding.code for finding in comp.check()] == ["newer-format"]


@pytest.mark.parametrize(("call", "survivor"), [("fsync", "old"), ("replace", "old"), ("path.exists", "new")])
def test_a_killed_save_leaves_the_old_model_or_the_new(call, survivor, monkeypatch):
    comp, made = competition()
    script = f"""
import os, kaggle_blend as kb
from kaggle_blend.store import models
comp, publish = kb.Competition(), models.atomic_write
oof, test = comp.load("m1")
def doomed(*arguments, **options):
    os.{call} = lambda *_: os._exit(9)
    publish(*arguments, **options)
models.atomic_write = doomed
comp.save("m0", oof=oof, test=test, overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert np.array_equal(comp.load("m0").oof, made.oof["m0" if survivor == "old" else "m1"])
    assert len(comp.models()) == 4
    monkeypatch.setattr("kaggle_blend.io.lock.STALE_SECONDS", 0.05)
    assert comp.remove("m0") == ["m0"]


def test_of_many_saves_at_once_each_name_has_one_winner():
    comp, made = competition(saved=False, models=8)

    def save(number):
        try:
            return kb.Competition().save(f"n{number % 2}", oof=made.oof[f"m{number}"])
        except kb.BlendError:
            return None

    with ThreadPoolExecutor(8) as pool:
        winners = [score for score in pool.map(save, range(8)) if score is not None]
    assert sorted(winners) == sorted(comp.models()["score"])
    assert len(winners) == 2


def test_the_store_works_when_moved_and_never_writes_to_read(monkeypatch):
    score = competition()[0].blend().score
    shutil.move("artifacts", "elsewhere/store")
    shutil.move("data", "input")
    for name in ("link", "replace", "mkdir"):
        monkeypatch.setattr(os, name, None)
    assert kb.Competition("elsewhere/store").blend().score == score
    with pytest.raises(kb.BlendError, match="--data"):
        len(kb.Competition("elsewhere/store").train)
    assert len(kb.Competition("elsewhere/store", data="input").train) == 600


def test_a_model_of_another_competition_is_left_out():
    competition(seed=1, init={"artifacts": "other"})
    comp, _ = competition()
    shutil.copy("other/models/m0.parquet", "artifacts/models/stray.parquet")
    assert [(finding.model, finding.code) for finding in comp.check()] == [("stray", "other-data")]


def test_a_hidden_test_set_holds_oof_alone(cli):
    made = library("binary")
    comp = kb.init(write({"id": range(600), "y": made.y}), metric="auc")
    for name, oof in made.oof.items():
        comp.save(name, oof=oof)
    assert not comp.check()
    assert "no submission to write" in cli("blend").err
    assert not Path("submission.csv").exists()


def test_folds_can_be_saved_one_at_a_time():
    comp, made = competition("regression", models=2)
    for fold, (_, held) in enumerate(comp.split()):
        if fold == 2:
            assert comp.models().set_index("name").loc["slow", "status"] == "2 of 5 folds"
            with pytest.warns(kb.BlendWarning, match="2 of 5 folds"):
                assert "slow" in comp.blend().left_out
        comp.save("slow", oof=made.oof["m0"][held], test=made.test["m0"] + fold, fold=fold, keep_folds=True)
    loaded = comp.load("slow")
    assert np.array_equal(loaded.oof, made.oof["m0"])
    assert loaded.test == pytest.approx(made.test["m0"] + 2)
    assert np.array_equal(loaded.fold_tests[4], made.test["m0"] + 4)


def test_listing_the_models_scores_none_again(monkeypatch):
    _, made = competition()
    monkeypatch.setattr("kaggle_blend.store.model_info.scores", None)
    board = kb.Competition().models()
    assert board["score"].tolist() == pytest.approx(
        sorted((roc_auc_score(made.y, p) for p in made.oof.values()), reverse=True)
    )


def test_a_blend_too_large_for_memory_is_refused_before_loading(monkeypatch):
    comp, _ = competition()
    monkeypatch.setattr("kaggle_blend.ensemble.memory.available_bytes", lambda: 1_000)
    monkeypatch.setattr(StoredModel, "read", None)
    with pytest.raises(kb.BlendError, match=r"needs about .* GB.*--models"):
        comp.blend()
