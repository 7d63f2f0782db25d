"""Folders that the first release made (see format_1/make.py) still open, and predict what they did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import kaggle_blend as kb

STORED = Path(__file__).parent / "format_1"
FOLDERS = sorted(path.parent.name for path in STORED.glob("*/expected.json"))
pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def opened(folder):
    shutil.copytree(STORED / folder, ".", dirs_exist_ok=True)
    return kb.Competition(), json.loads(Path("expected.json").read_text())


def types_in(part):
    if isinstance(part, dict):
        yield from [part["type"]] if "type" in part else []
        part = list(part.values())
    for item in part if isinstance(part, list) else ():
        yield from types_in(item)


def test_the_folders_hold_every_combiner_and_rule():
    footers = (pq.read_metadata(path).metadata[b"kaggle_blend"] for path in STORED.glob("*/artifacts/blends/*"))
    assert set(types_in([json.loads(footer)["recipe"] for footer in footers])) == {
        *("average", "linear", "mixture", "subset", "ranks", "lightgbm", "estimator"),
        *("clip", "cuts", "best_class", "top"),
    }


@pytest.mark.parametrize("folder", FOLDERS)
def test_models_score_and_blends_predict_as_they_did(folder):
    comp, expected = opened(folder)
    for name, score in expected["scores"].items():
        assert comp.score(comp.load(name).oof) == pytest.approx(score)
    fresh = {name: comp.load(name).test for name in expected["scores"]}
    for name, stored in expected["blends"].items():
        blend = kb.load_blend(f"artifacts/blends/{name}.parquet", method=Ridge() if name == "ridge" else None)
        predicted = blend.predict(fresh, features=comp.test if name == "trees" else None)
        wanted = np.array(stored["predicted"])
        assert blend.score == stored["score"]
        assert predicted == pytest.approx(wanted) if wanted.dtype.kind == "f" else np.array_equal(predicted, wanted)


@pytest.mark.parametrize("folder", FOLDERS)
def test_work_carries_on_in_a_stored_folder(folder):
    comp, expected = opened(folder)
    assert kb.init("data", metric=expected["metric"]).y.equals(comp.y)
    submission = comp.blend("mean", models=["auto", "a"], keep="*").to_csv()
    assert [finding for finding in comp.check(submission) if finding.action == "error"] == []


def test_unfinished_folds_and_a_study_resume():
    comp, _ = opened("timed")
    own = {"features": comp.train[["x"]].to_numpy(), "test_features": comp.test[["x"]].to_numpy()}
    assert comp.fit("unfinished", Ridge(), **own) == pytest.approx(comp.fit("afresh", Ridge(), **own))
    assert comp.load("unfinished").test == pytest.approx(comp.load("afresh").test)
    journal = Path("artifacts/studies/linear.log")
    before = journal.read_text()
    assert comp.tune("linear", trials=2, jobs=1, **own)["name"].tolist() == ["linear_tuned"]
    assert journal.read_text().count("datetime_start") == before.count("datetime_start") == 2
