"""Folders that earlier releases made (see format_*/make.py) still open, and predict what they did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import kaggle_blend as kb

STORED = Path(__file__).parent
FOLDERS = sorted(path.parent.relative_to(STORED).as_posix() for path in STORED.glob("format_*/*/expected.json"))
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


def test_the_folders_hold_every_combiner_rule_and_layout():
    paths = STORED.glob("format_*/*/artifacts/blends/*")
    footers = [json.loads(pq.read_metadata(path).metadata[b"kaggle_blend"]) for path in paths]
    assert set(types_in(footers)) >= {
        *("average", "linear", "mixture", "subset", "ranks", "lightgbm", "estimator"),
        *("aligned", "limited", "median", "snapped", "corrected", "boosted", "with blends", "network", "trees"),
        *("clip", "cuts", "best_class", "top", "label_cuts", "scaled_classes", "sharpen", "zero_below", "affine"),
        *("sorted_quantiles", "scaled_spread", "chain", "test_rows", "aggregated", "candidates", "melted"),
    }


@pytest.mark.parametrize("folder", FOLDERS)
def test_models_score_and_blends_predict_as_they_did(folder):
    comp, expected = opened(folder)
    for name, score in expected["scores"].items():
        assert comp.score(comp.load(name).oof) == pytest.approx(score)
    fresh = {name: comp.load(name).test for name in expected["scores"]}
    for name, stored in expected["blends"].items():
        blend = kb.load_blend(f"artifacts/blends/{name}.parquet", method=Ridge() if name == "ridge" else None)
        reads_features = name in ("trees", "thorough") or (folder, name) == ("format_2/plain", "upper")
        predicted = blend.predict(fresh, features=comp.test if reads_features else None)
        wanted = np.array(stored["predicted"])
        assert blend.score == stored["score"]
        assert predicted == pytest.approx(wanted) if wanted.dtype.kind == "f" else np.array_equal(predicted, wanted)


@pytest.mark.parametrize("folder", FOLDERS)
def test_work_carries_on_in_a_stored_folder(folder):
    comp, expected = opened(folder)
    assert kb.init("data", metric=expected["metric"]).y.equals(comp.y)
    submission = comp.blend("mean", models=["auto", "a"], keep="*").to_csv()
    assert [finding for finding in comp.check(submission) if finding.action == "error"] == []


@pytest.mark.parametrize("folder", [name for name in FOLDERS if (STORED / name / "submitted.csv").exists()])
def test_a_saved_blend_writes_the_file_that_it_wrote(folder):
    opened(folder)
    written = kb.load_blend("auto").to_csv("again.csv")
    pd.testing.assert_frame_equal(pd.read_csv(written), pd.read_csv("submitted.csv"), rtol=1e-5)


@pytest.mark.parametrize("folder", ["format_2/plain", "format_2/label_sets"])
def test_a_ledger_keeps_its_scores_and_its_files(folder):
    comp, expected = opened(folder)
    comp.record("b", public=0.72)
    listed = comp.submissions().set_index("name")
    assert listed["public"].to_dict() == expected["entries"] | {"b": 0.72}
    assert listed.loc["a", "cv"] == pytest.approx(expected["scores"]["a"])
    assert comp.export("submitted.csv", "again.csv").read_bytes() == Path("submitted.csv").read_bytes()


@pytest.mark.parametrize("folder", ["format_1/timed", "format_2/plain"])
def test_unfinished_folds_and_a_study_resume(folder):
    comp, _ = opened(folder)
    arrays = {"features": comp.train[["x"]].to_numpy(), "test_features": comp.test[["x"]].to_numpy()}
    assert comp.fit("unfinished", Ridge(), **arrays) == pytest.approx(comp.fit("afresh", Ridge(), **arrays))
    assert comp.load("unfinished").test == pytest.approx(comp.load("afresh").test)
    journal = Path("artifacts/studies/linear.log")
    before = journal.read_text()
    assert comp.tune("linear", trials=2, jobs=1, **arrays)["name"].tolist() == ["linear_tuned"]
    assert journal.read_text().count("datetime_start") == before.count("datetime_start") == 2
