"""Submitting values that no blend made as they are."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import competition, write

import kaggle_blend as kb

SHAPES = [
    ("regression", "rmse"),
    ("binary", "auc"),
    ("binary", "f1"),
    ("multiclass", "logloss"),
    ("multiclass", "accuracy"),
    ("multiclass", "map@2"),
    ("ordinal", "qwk"),
]


@pytest.mark.parametrize(("kind", "metric"), SHAPES)
def test_a_blends_own_frame_and_predictions_give_its_own_file(kind, metric):
    comp, made = competition(kind, metric, models=2)
    blend = comp.blend("mean")
    wanted, frame = blend.to_csv("own.csv").read_text(), blend.to_frame()
    pd.testing.assert_frame_equal(frame, pd.read_csv("own.csv"))
    for values in (frame, frame[::-1], blend.predict(made.test)):
        with warnings.catch_warnings(action="error"):
            assert comp.to_csv(values).read_text() == wanted
    assert len(comp.models()) == 2


@pytest.mark.parametrize(
    ("kind", "metric", "power"),
    [("binary", "f1", 1), ("binary", "f2", 3), ("multiclass", "balanced_accuracy", 1), ("ordinal", "qwk", 1)],
)
def test_probabilities_become_the_labels_that_a_blend_of_them_gives(kind, metric, power):
    comp, _ = competition(kind, metric, models=3, rows=1500)
    blend = comp.blend("mean")
    with pytest.warns(kb.BlendWarning, match="became labels"):
        ours = pd.read_csv(comp.to_csv(blend.test**power))
    assert (ours == blend.to_frame()).all(axis=1).mean() > 0.98


def test_values_are_written_as_they_are_in_the_samples_order():
    write({"id": range(10), "y": np.arange(10.0) / 3}, {"id": [20, 21, 22]}, {"id": [22, 20, 21], "y": 0})
    comp = kb.init("data", metric="rmse")
    for values in ([0.5, 2.25, 4], pd.Series([4, 2.25, 0.5], pd.Index([22, 21, 20], name="id"))):
        assert comp.to_csv(values).read_text() == "id,y\n22,4\n20,0.5\n21,2.25\n"


def test_labels_are_taken_as_train_spells_them():
    write({"id": range(12), "y": ["no", "yes"] * 6}, {"id": [20, 21]}, {"id": [20, 21], "y": "no"})
    comp = kb.init("data", metric="f1", positive="no")
    assert comp.to_csv(["yes", "no"]).read_text() == "id,y\n20,yes\n21,no\n"
    with pytest.raises(kb.BlendError, match="no stored model resembles"):
        comp.to_csv([0.2, 0.9])
    with pytest.raises(kb.BlendError, match="'maybe', and the classes"):
        comp.to_csv(["yes", "maybe"])


def test_values_that_would_fail_on_kaggle_are_refused():
    comp, made = competition(metric="logloss", models=1)
    values, frame = made.test["m0"], comp.blend().to_frame()
    for bad, message in (
        (values[1:], "299 rows"),
        (np.r_[np.nan, values[1:]], "NaN in 1 row"),
        (values * 3, "probabilities"),
        (frame[1:], "lacks 1 id"),
        ("submission.csv", "values first"),
    ):
        with pytest.raises(kb.BlendError, match=message):
            comp.to_csv(bad)
    with pytest.raises(kb.BlendError, match="train file"):
        comp.to_csv(values, "data/train.csv")
    assert not Path("submission.csv").exists()


def test_a_change_to_a_blends_test_predictions_reaches_the_file_and_not_the_store():
    comp, _ = competition("regression", models=2)
    blend = comp.blend("mean")
    own = blend.test.copy()
    blend.test[:2] = 99
    with pytest.warns(kb.BlendWarning, match="changed in 2 rows"):
        assert pd.read_csv(blend.to_csv())["target"].tolist() == pytest.approx([99, 99, *own[2:]])
    blend.test = own.round()
    with pytest.warns(kb.BlendWarning, match="changed"):
        assert np.array_equal(blend.to_frame()["target"], own.round())
    with pytest.warns(kb.BlendWarning, match="without those changes"):
        blend.save("kept")
    assert np.array_equal(kb.load_blend("kept").test, own)


@pytest.mark.parametrize(("kind", "metric"), [("binary", "auc"), ("binary", "accuracy"), ("multiclass", "logloss")])
def test_values_in_the_wrong_order_or_for_the_wrong_class_are_refused(kind, metric):
    comp, _ = competition(kind, metric, models=2, test_rows=2_000)
    blend = comp.blend("mean")
    with pytest.raises(kb.BlendError, match="is unrelated to"):
        comp.to_csv(np.random.default_rng(0).permutation(blend.test))
    with pytest.raises(kb.BlendError, match="runs opposite to"):
        comp.to_csv((1 - blend.test) / (1 if kind == "binary" else blend.test.shape[1] - 1))
    with warnings.catch_warnings(action="error"):
        comp.to_csv(blend.predict({name: comp.load(name).test for name in ("m0", "m1")}))
    with pytest.raises(kb.BlendError, match=r"blend\.to_csv"):
        comp.to_csv(blend)
