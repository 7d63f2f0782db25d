"""The kept models, feature set and recipe in format_3/kept (see make.py there) still give what they did."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


@pytest.fixture
def comp():
    shutil.copytree(Path(__file__).parents[1] / "format_3/kept", ".", dirs_exist_ok=True)
    return kb.Competition(data="data")


def test_it_predicts_its_submission(comp):
    pytest.importorskip("xgboost")
    pytest.importorskip("catboost")
    rows = pd.read_csv("data/test.csv")
    found = comp.predict(rows.assign(**{"x squared": rows["x"] ** 2}))
    pd.testing.assert_frame_equal(found, pd.read_csv("submission.csv"), rtol=1e-5)


def test_its_feature_set_and_recipe_are_still_of_use(comp):
    assert comp.fit("again", comp.estimator("linear"), feature_sets=["raw", "squares"]) > 0.8
    assert comp.fit_built_in("linear", jobs=1)["status"].tolist() == ["already there"]
