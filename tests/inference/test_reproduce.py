"""Making a submission again from its members' recipes."""

import json

import numpy as np
import pandas as pd
import pytest
from simulation import write

import kaggle_blend as kb
from kaggle_blend.deadline import Deadline

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
X, NOISE = np.random.default_rng(0).normal(size=(2, 230))
Y = 3 * X + NOISE


def started(x=X, **options):
    rows = pd.DataFrame({"id": 1_000 + np.arange(230), "x": x})
    write(rows.assign(y=Y)[:200], rows[200:])
    return kb.init("data", target="y", id="id", folds=2, metric="rmse", **options)


@pytest.mark.parametrize("options", [{}, {"time": "id"}])
def test_it_is_the_same_and_names_what_it_cannot_train(cli, options):
    comp = started(**options)
    comp.fit_built_in("linear", "lgbm", jobs=1)
    comp.save("mine", oof=2.9 * X[:200], test=2.9 * X[200:])
    comp.blend("mean", keep="*").to_csv("submission.csv")
    found = json.loads(cli("reproduce", "-o", "again.csv", "--jobs", 1, "--json").out)
    assert found["is_same"] and found["members"]["lgbm"] == "the same" and "not trained" in found["members"]["mine"]
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("submission.csv"))
    started(X + NOISE, **options)
    assert "The data is not what" in cli("reproduce", code=1).err


@pytest.mark.parametrize(("family", "is_same"), [("lgbm", True), ("forest", False)])
def test_a_fit_that_the_deadline_cut_short(family, is_same, monkeypatch):
    comp = started()
    with monkeypatch.context() as patch:
        patch.setattr(Deadline, "seconds_left", property(lambda deadline: 0 if deadline.is_set else np.inf))
        patch.setattr(np, "__version__", "99.0.0")
        comp.fit_built_in(family, seconds=0.001, jobs=1)
    comp.blend(keep="*").to_csv("submission.csv")
    found = comp.reproduce(jobs=1)
    assert found.is_same == is_same and ("cut it short" in str(found)) != is_same
    assert list(found.causes) == [f"numpy was 99.0.0, and is {np.__version__}."]
    if is_same:
        comp.fit_built_in(family, jobs=1, keep_models=True)
        np.testing.assert_allclose(comp.predict(comp.test)["y"], pd.read_csv("submission.csv")["y"])
        assert comp.reproduce(jobs=1).is_same
