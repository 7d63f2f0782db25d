"""Faults that users of other blending tools report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from simulation import as_text, competition, write
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression

import kaggle_blend as kb


def test_the_first_rows_of_time_folds_have_no_oof():
    write({"id": range(12), "t": range(12), "y": np.arange(12.0)}, {"id": [12], "t": [12]})
    comp = kb.init("data", metric="mae", time="t", folds=3)
    score = comp.fit("mean", DummyRegressor())
    oof, test = comp.load("mean")
    assert np.isnan(oof[:3]).all()
    assert oof[3:].tolist() == [1] * 3 + [2.5] * 3 + [4] * 3
    assert score == pytest.approx(4.5)
    assert test.tolist() == [5.5]  # From a refit on all rows.
    comp.save("zeros", oof=np.r_[0, 0, 0, oof[3:]], test=test)
    assert np.isnan(comp.load("zeros").oof[:3]).all()


def test_one_fold_column_serves_groups_at_every_level():
    groups = np.arange(600) // 6
    comp, made = competition("regression", columns={"g": groups}, init={"groups": "g"})
    folds = np.zeros(600, int)
    for fold, (fitted, held) in enumerate(comp.split()):
        assert not set(groups[fitted]) & set(groups[held])
        folds[held] = fold
    assert comp.blend().oof == pytest.approx(kb.blend(made.oof, made.y, metric="rmse", folds=folds).oof)


def test_weights_reach_the_model_the_metric_and_the_blend():
    train = {"id": range(4), "x": 0, "w": [9, 1, 9, 1], "fold": [0, 0, 1, 1], "y": [0, 10, 0, 10]}
    comp = kb.init(write(train, {"id": [4], "x": [0]}), metric="mse", folds="fold", weights="w")
    assert comp.fit("mean", DummyRegressor()) == pytest.approx(9)
    assert comp.load("mean").oof == pytest.approx([1] * 4)
    comp.save("a", oof=[0.0, 0.0, 0.0, 0.001], test=[0])
    comp.save("b", oof=[10.0, 10.0, 10.0, 10.001], test=[10])
    assert comp.blend("slsqp", models=["a", "b"]).weights["b"] == pytest.approx(0.1, abs=1e-3)


def test_a_class_whose_only_row_is_held_out():
    train = {"id": range(21), "x": range(21), "y": ["a", "c"] * 10 + ["b"]}
    with pytest.warns(kb.BlendWarning, match="fewer rows"):
        comp = kb.init(write(train, {"id": [21], "x": [3]}), metric="logloss")
    with pytest.warns(kb.BlendWarning, match="no training row of class 'b'"):
        comp.fit("linear", LogisticRegression())
    assert comp.load("linear").oof[20, 1] == 0


def test_labels_keep_their_spelling_and_columns_go_by_label():
    y = np.resize(["H", "D", "A"], 30)
    comp = kb.init(write({"id": range(30), "y": y}, {"id": [30, 31]}, {"id": [30, 31], "y": "H"}), metric="accuracy")
    oof = pd.DataFrame({f"p_{label}": 0.1 + 0.7 * (y == label) for label in "HDA"})
    assert comp.save("m", oof=oof, test=oof[1:3][["p_A", "p_H", "p_D"]].reset_index(drop=True)) == 1
    comp.blend().to_csv()
    assert as_text()["y"].tolist() == ["D", "A"]


def test_classes_as_text_in_one_file_and_numbers_in_another():
    y = np.resize(np.arange(11), 110)
    comp = kb.init(write({"id": range(110), "y": y}, {"id": [110]}), metric="logloss")
    as_words = sorted(map(str, range(11)))
    oof = 0.01 + 0.89 * (y.astype(str)[:, None] == as_words)
    assert comp.classes.tolist() == list(range(11))
    assert comp.save("array", oof=oof, classes=as_words) == pytest.approx(-np.log(0.9))
    assert comp.score(pd.DataFrame(oof, columns=as_words)) == pytest.approx(-np.log(0.9))


def test_classes_given_out_of_order():
    y = np.resize(["z", "a"], 20)
    comp = kb.init(write({"id": range(20), "y": y}, {"id": [20]}), metric="logloss")
    oof = np.where(y[:, None] == ["z", "a"], 0.9, 0.1)
    assert comp.save("m", oof=oof, classes=["z", "a"]) == pytest.approx(0.105, abs=1e-3)


def test_rmsle_is_clipped_alike_in_the_score_and_the_submission():
    y = np.arange(10.0)
    comp = kb.init(write({"id": range(10), "y": y}, {"id": [10, 11]}), metric="rmsle")
    assert comp.save("m", oof=np.r_[0, -1.5, y[2:]], test=[-1.5, 2]) == pytest.approx(np.log(2) / np.sqrt(10))
    blend = comp.blend()
    assert blend.score == pytest.approx(np.log(2) / np.sqrt(10))
    assert pd.read_csv(blend.to_csv())["y"].tolist() == pytest.approx([0, 2])


@pytest.mark.parametrize("model", ["own", "built in"])
def test_awkward_feature_names_and_a_category_seen_only_in_test(model):
    x = np.linspace(0, 1, 200)
    train = {"id": range(200), "a,b": x, "c[0]": np.resize(["u", "v"], 200), "y": 10 * x}
    comp = kb.init(write(train, {"id": [200, 201], "a,b": [0.2, 0.8], "c[0]": ["new", "u"]}), metric="rmse")
    comp.fit("m", LGBMRegressor(verbose=-1, min_child_samples=3) if model == "own" else comp.estimator("lgbm"))
    assert comp.load("m").test == pytest.approx([2, 8], abs=0.6)


@pytest.mark.parametrize("ids", [["007", "7"], [str(2**53), str(2**53 + 1)], ["0013_01", "13_01"], ["NA", 'a,"b"']])
def test_ids_stay_distinct_and_are_written_back_exactly(ids):
    comp = kb.init(
        write({"id": range(100, 110), "y": np.arange(10.0)}, {"id": ids}, {"id": ids[::-1], "y": 0}), metric="rmse"
    )
    comp.save("m", oof=np.arange(10.0) + 0.1, test=pd.DataFrame({"id": ids[::-1], "pred": [2.5, 1.5]}))
    comp.blend().to_csv()
    assert as_text().to_dict("list") == {"id": ids[::-1], "y": ["2.5", "1.5"]}
    assert comp.test["id"].astype(str).tolist() == ids


def test_check_names_a_missing_id_and_pandas_index(cli):
    comp, _ = competition()
    good = pd.read_csv(comp.blend().to_csv())
    assert "No findings" in cli("check", "submission.csv").out
    good[1:].to_csv("short.csv", index=False)
    assert "lacks 1 id (first id 700)" in cli("check", "short.csv", code=1).out
    good.to_csv("indexed.csv")
    assert [finding.code for finding in comp.check(Path("indexed.csv"))] == ["index-column"]
