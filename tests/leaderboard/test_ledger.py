import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import competition, write

import kaggle_blend as kb
from kaggle_blend.store.ledger import archive

SMALL = {"rows": 240, "test_rows": 60, "models": 3}
SHAPES = [("binary", "auc"), ("binary", "f1"), ("regression", "rmsle"), ("multiclass", "logloss")]
SHAPES += [("multiclass", "balanced_accuracy"), ("multiclass", "map@2"), ("ordinal", "qwk")]


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
@pytest.mark.parametrize(("kind", "metric"), SHAPES)
def test_entries_outlive_their_models_and_are_written_again(kind, metric):
    comp, made = competition(kind, metric, **SMALL)
    blend, model_score = comp.blend("mean"), comp.load("m0").info["score"]
    blend.save("kept")
    first = blend.to_csv("first.csv").read_bytes()
    comp.record("m0", public=0.5)
    comp.record("kept", public=0.52)
    comp.save("m0", oof=made.oof["m2"], test=made.test["m2"], overwrite=True)
    comp.record("first.csv", public=0.52)
    comp.record("m0", public=0.4)
    comp.record("theirs", public=0.51, test=comp.export("m0", "theirs.csv"))
    comp.remove("m*", "kept")
    ledger = comp.submissions().set_index("name")
    assert ledger["cv"][["m0", "kept", "first.csv"]].tolist() == [model_score, blend.score, blend.score]
    assert ledger["public"][["m0", "m0@2"]].tolist() == [0.5, 0.4]
    assert np.isnan(ledger["cv"]["theirs"]) and ledger["margin"].notna().all()
    assert ledger["inputs"]["first.csv"] == pytest.approx(dict.fromkeys(made.oof, 1 / 3))
    assert comp.export("first.csv").read_bytes() == comp.export("kept").read_bytes() == first
    assert comp.export("theirs").read_bytes() == Path("theirs.csv").read_bytes()
    assert len(set(comp.final())) == 2
    for result in (comp.blend("public"), blend.mix({"theirs.csv": 0.2, "m0@2": 0.1})):
        assert [finding for finding in comp.check(result.to_csv()) if finding.action == "error"] == []


@pytest.mark.filterwarnings("ignore:These weights")
def test_a_melted_submission_with_cells_that_are_not_asked_for():
    rng, ids = np.random.default_rng(0), np.array([f"r{row}" for row in range(260)])
    y = rng.normal(size=(260, 2))
    asked = [(row, column) for row in range(200, 260) for column in range(2) if (row + column) % 7]
    sample = pd.DataFrame({"id": [f"{ids[row]}_{'uv'[column]}" for row, column in asked], "value": 0.0})
    write({"id": ids[:200], "u": y[:200, 0], "v": y[:200, 1]}, {"id": ids[200:]}, sample)
    comp, cells = kb.init("data", metric="mse"), tuple(np.transpose(asked))
    ours, theirs = (y / 2 + rng.normal(size=y.shape) / 4 + 0.1 for _ in range(2))
    comp.save("ours", oof=ours[:200], test=ours[200:])
    sample.assign(value=theirs[cells])[::-1].to_csv("theirs.csv", index=False)
    comp.record("ours", public=1.0)
    comp.record("theirs", public=1.0, test="theirs.csv")
    mixed = comp.blend({"ours": 1}).mix({"theirs": 0.25}).to_frame()["value"].to_numpy()
    assert mixed == pytest.approx((0.75 * ours + 0.25 * theirs)[cells])
    blend = comp.blend("public")
    expected = blend.weights["ours"] * ours + blend.weights["theirs"] * theirs
    assert blend.to_frame()["value"].to_numpy() == pytest.approx(expected[cells])
    sample.assign(value=np.r_[np.nan, theirs[cells][1:]]).to_csv("gap.csv", index=False)
    with pytest.raises(kb.BlendError, match=r"gap\.csv.*NaN"):
        comp.record("gap", public=1.0, test="gap.csv")


def test_a_score_is_corrected_completed_and_removed():
    comp, made = competition(**SMALL)
    comp.record("m0", public=0.18)
    comp.record("m0", public=0.81)
    comp.record("m1", public=0.7)
    comp.save("m0", oof=made.oof["m2"], test=made.test["m2"], overwrite=True)
    comp.record("m0", public=0.81, private=0.8)
    assert comp.remove("submissions/m1") == ["submissions/m1"]
    assert comp.submissions()[["name", "public", "private"]].values.tolist() == [["m0", 0.81, 0.8]]
    assert len(comp.models()) == 3 and len(list(Path("artifacts/ledger/kept").iterdir())) == 2


def test_a_file_from_a_training_script_gets_its_models_cv():
    comp, made = competition(**SMALL)
    comp.test[["id"]].assign(target=made.test["m1"])[::-1].to_csv("own.csv", index=False, float_format="%.6f")
    assert comp.record("own.csv", public=0.8)["cv"] == comp.load("m1").info["score"]
    pd.read_csv("own.csv").eval("target = target ** 2").to_csv("edited.csv", index=False)
    with pytest.warns(kb.BlendWarning, match="no CV score"):
        assert np.isnan(comp.record("edited.csv", public=0.8)["cv"])
    with pytest.raises(kb.BlendError, match="record NAME --public"):
        comp.add(shutil.copy("edited.csv", "submission_theirs.csv"))


def test_a_cv_score_is_not_shown_under_another_metric():
    comp, _ = competition(**SMALL, init={"public_share": 0.5})
    comp.record("m0", public=0.8)
    assert kb.init("data", metric="logloss").submissions()["cv"].isna().all()
    assert json.loads(Path("artifacts/ledger/entries.json").read_text())["public_share"] == 0.5


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m9", {}, "no model, saved blend, file or entry"),
        ("m0", {"public": float("nan")}, "as a number"),
        ("m0", {"public": 81.5}, "at most 1"),
        ("x", {"test": np.ones(59)}, "59"),
        ("x", {"test": np.full(60, np.nan)}, "NaN"),
        ("x", {"test": "absent.csv"}, "does not exist"),
    ],
)
def test_bad_records_are_refused(name, options, message):
    comp, _ = competition(**SMALL)
    with pytest.raises(kb.BlendError, match=message):
        comp.record(name, **{"public": 0.8} | options)
    assert comp.submissions().empty


def test_written_files_take_bounded_room_and_are_still_known(monkeypatch):
    monkeypatch.setattr(archive, "MAX_RECENT_FILES", 4)
    comp, _ = competition(**SMALL)
    blends = [comp.blend({"m0": 1, "m1": weight}) for weight in range(1, 6)]
    for number, blend in enumerate(blends):
        blend.to_csv(f"{number}.csv")
    assert len(list(Path("artifacts/ledger/recent").iterdir())) == 4
    assert comp.record("0.csv", public=0.8)["cv"] == blends[0].score
    assert comp.export("0.csv").read_bytes() == Path("0.csv").read_bytes()
    assert (len(comp.models()), comp.check()) == (3, [])


@pytest.mark.filterwarnings("error")
def test_a_submission_is_written_where_the_ledger_cannot_be():
    comp, _ = competition(**SMALL)
    # Permissions would not stop root.
    Path("artifacts/ledger").write_text("")
    assert comp.check(comp.blend("mean").to_csv()) == []
    with pytest.raises(kb.BlendError, match=r"Cannot write in .*ledger"):
        comp.record("m0", public=0.8)


def test_parallel_records_are_all_kept():
    comp, made = competition(**SMALL)

    def record(number):
        kb.Competition().record(f"file{number}", public=number / 100, test=made.test["m0"] ** (1 + number))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(record, range(12)))
    assert comp.submissions().set_index("name")["public"].to_dict() == {f"file{n}": n / 100 for n in range(12)}


def test_a_damaged_list_of_entries_is_mended_from_its_spare():
    comp, _ = competition(**SMALL)
    comp.record("m0", public=0.8)
    (path := Path("artifacts/ledger/entries.json")).write_text(cut := path.read_text()[:-9])
    with pytest.warns(kb.BlendWarning, match="spare copy"):
        comp.record("m1", public=0.7)
    assert [entry["public"] for entry in json.loads(path.read_text())["entries"]] == [0.8, 0.7]
    assert path.with_suffix(".damaged").read_text() == cut


@pytest.mark.parametrize("part", ["cells", "oof"])
def test_a_damaged_part_is_passed_over_and_recording_again_mends_it(part):
    comp, _ = competition(**SMALL)
    comp.record("m0", public=0.8)
    (path,) = Path("artifacts/ledger/kept").glob(f"*.{part}")
    whole = path.read_bytes()
    path.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    comp.record("m1", public=0.81)
    with pytest.warns(kb.BlendWarning, match="predictions of 'm0' are damaged"):
        assert comp.submissions()["public"].tolist() == [0.8, 0.81]
    assert set(comp.final()) == {"m0", "m1"}
    comp.record("m0", public=0.8)
    assert path.read_bytes() == whole


def test_a_refused_remove_keeps_the_entry():
    comp, _ = competition(**SMALL)
    comp.record("m0", public=0.8)
    for names in (["submissions/m0", "m9"], ["submissions/m9", "m0"]):
        with pytest.raises(kb.BlendError, match="m9"):
            comp.remove(*names)
    assert (comp.submissions()["name"].tolist(), len(comp.models())) == (["m0"], 3)


def test_a_ledger_with_no_sound_copy_is_named_and_left_alone():
    comp, _ = competition(**SMALL)
    comp.record("m0", public=0.8)
    (path := Path("artifacts/ledger/entries.json")).write_text(cut := path.read_text()[:-9])
    path.with_suffix(".spare").unlink()
    with pytest.raises(kb.BlendError, match=r"entries\.json is damaged"):
        comp.record("m1", public=0.8)
    assert path.read_text() == cut
    assert comp.blend("mean").to_csv().exists()


def test_the_commands(cli):
    comp, made = competition(**SMALL)
    assert "No submissions yet" in cli("submissions").out
    assert "No entry has a public score" in cli("final", code=1).err
    assert "--kaggle" in cli("submissions", "--sync", code=1).err
    np.save("theirs.npy", made.test["m2"] ** 1.3)
    cli("record", "m0", "--public", 0.81)
    cli("record", "<b>$x$", "--public", 0.8, "--file", "theirs.npy")
    assert {row["name"] for row in json.loads(cli("final", "--json").out)} == {"m0", "<b>$x$"}
    assert "within noise" in cli("submissions").out
    blended = json.loads(cli("blend", "--method", "public", "--json").out)
    assert (blended["score"], blended["fit_score"], blended["gain"]) == (None, None, None)
    assert "fit the public rows" in blended["warnings"][0]
    cli("export", "m0", "-o", "m0.csv")
    assert pd.read_csv("m0.csv")["target"].to_numpy() == pytest.approx(made.test["m0"])
    assert "CV against" in comp.blend("mean").plot("leaderboard").get_title("left")


def test_an_entry_is_corrected_after_its_file_was_overwritten():
    comp, _ = competition("binary", "auc", **SMALL)
    comp.record(comp.blend("mean").to_csv("sub.csv"), public=0.57)
    comp.blend("mean", models=["m0", "m1"]).to_csv("sub.csv")
    comp.record("submissions/sub.csv", public=0.75)
    assert comp.submissions()[["name", "public"]].to_numpy().tolist() == [["sub.csv", 0.75]]
    with pytest.warns(kb.BlendWarning, match="record submissions/sub.csv"):
        comp.record("sub.csv", public=0.7)


def test_the_same_predictions_under_a_second_name_are_pointed_out():
    comp, _ = competition("binary", "auc", **SMALL)
    comp.record("m0", public=0.7)
    comp.rename("m0", "first")
    with pytest.warns(kb.BlendWarning, match="same predictions as the entry 'm0'"):
        comp.record("first", public=0.7)
