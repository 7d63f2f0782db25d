"""Rows and columns are matched in one way, wherever they are given."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from simulation import competition, write
from sklearn.linear_model import Ridge

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("error:.*row numbers:kaggle_blend.BlendWarning")

CARRYING_THE_ID = {
    "column": lambda frame: frame.reset_index(drop=True),
    "upper case": lambda frame: frame.rename(columns={"id": "ID"}),
    "named index": lambda frame: frame.set_index("id").rename_axis("Id"),
    "unnamed index": lambda frame: frame.set_index("id").rename_axis(None),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame),
    "lazy polars": lambda frame: pytest.importorskip("polars").from_pandas(frame).lazy(),
}


def shuffled(frame):
    return pd.DataFrame(frame).sample(frac=1, random_state=0)


def first_feature(fold):
    return fold.x_valid["a"], fold.x_test["a"]


@pytest.mark.parametrize("way", CARRYING_THE_ID)
def test_save_and_fit_join_on_the_id(way):
    comp, made = competition("regression", saved=False)
    p, q = made.oof["m0"], made.test["m0"]
    train, test = comp.train[["id"]].assign(a=p, b=-p), comp.test[["id"]].assign(b=-q, a=q)
    given = [CARRYING_THE_ID[way](shuffled(frame)) for frame in (train, test, train[["id", "a"]], test[["id", "a"]])]
    comp.fit("fitted", first_feature, features=given[0], test_features=given[1])
    comp.save("saved", oof=given[2], test=given[3])
    for name in ("fitted", "saved"):
        assert comp.load(name).oof == pytest.approx(p)
        assert comp.load(name).test == pytest.approx(q)


def test_features_may_hold_an_encoded_id_or_have_another_index():
    comp, made = competition("regression", saved=False)
    train, test = (
        pd.DataFrame({"id": ids.to_numpy() / 7.5, "a": p}, pd.date_range("2020", periods=len(p))[::-1])
        for ids, p in ((comp.train["id"], made.oof["m0"]), (comp.test["id"], made.test["m0"]))
    )
    comp.fit("m", lambda fold: tuple(p.to_numpy() for p in first_feature(fold)), features=train, test_features=test)
    assert comp.load("m").test == pytest.approx(made.test["m0"])


def test_features_with_wrong_ids_or_columns_are_refused():
    comp, _ = competition("regression", saved=False)
    train, test = comp.train[["id", "x"]], comp.test[["id", "x"]]
    for features, test_features, message in (
        (train.assign(id=train["id"] + 1), test, "features lacks 1 of the 600"),
        (train, pd.concat([test, test[:1]]), "test_features has 1 id more than once"),
        (train, test.rename(columns={"x": "z"}), "Only one of .* 'x', 'z'"),
        (train.to_numpy(), test[["x"]].to_numpy(), "same columns"),
    ):
        with pytest.raises(kb.BlendError, match=message):
            comp.fit("m", Ridge(), features=features, test_features=test_features)


def test_decimal_features_reach_the_model_as_floats():
    x = [Decimal(n) / 8 for n in range(60)]
    pd.DataFrame({"id": range(40), "a": x[:40], "y": np.arange(40.0) ** 2}).to_parquet(f"{write(None)}/train.parquet")
    pd.DataFrame({"id": range(40, 60), "a": [None, *x[41:]]}).to_parquet("data/test.parquet")
    comp = kb.init("data", metric="rmse")

    def model(fold):
        assert fold.x_train["a"].dtype == fold.x_test["a"].dtype == float
        return fold.x_valid["a"], fold.x_test["a"].fillna(5)

    comp.fit("shared", model)
    comp.fit("own", model, features=comp.train[["a"]], test_features=comp.test[["a"]])
    assert comp.load("shared").test.tolist() == comp.load("own").test.tolist() == (np.arange(40, 60) / 8).tolist()


@pytest.mark.parametrize(("name", "start"), [("rowIndex", 1), ("row_number", 0), ("val_idx", 0), (".row", 1)])
def test_a_row_number_puts_the_rows_in_order(name, start):
    comp, made = competition("regression", saved=False)
    comp.save("m", oof=shuffled({name: np.arange(600) + start, "pred": made.oof["m0"]}).reset_index(drop=True))
    assert comp.load("m").oof.tolist() == made.oof["m0"].tolist()


def test_a_row_number_of_any_name_is_used_only_if_the_true_values_agree():
    comp, made = competition("regression", saved=False)
    frame = shuffled({"place": np.arange(600) + 1, "answer": made.y, "pred": made.oof["m0"]}).reset_index(drop=True)
    assert comp.score(frame) == comp.score(made.oof["m0"])
    with pytest.raises(kb.BlendError, match=r"'place'.*another order"):
        comp.score(frame.drop(columns="answer"))


@pytest.mark.parametrize(
    ("kind", "spell"),
    [
        ("regression", np.asarray),
        ("regression", np.log1p),
        ("binary", np.asarray),
        ("binary", lambda y: y + 1),
        ("binary", lambda y: np.where(y, "yes", "no")),
    ],
)
@pytest.mark.parametrize("name", ["obs", "answer"])
def test_true_values_of_any_name_and_spelling_check_the_order(kind, spell, name):
    comp, made = competition(kind, saved=False)
    frame = pd.DataFrame({name: spell(made.y), "pred": made.oof["m0"]})
    assert comp.score(frame) == comp.score(made.oof["m0"])
    with pytest.raises(kb.BlendError, match=f"'{name}' that is train's target in another order"):
        comp.score(shuffled(frame).reset_index(drop=True))


def test_carets_saved_predictions():
    comp, made = competition(saved=False)
    p, folds = made.oof["m0"], pd.read_parquet("artifacts/folds.parquet")["fold"]
    labels = {"pred": np.where(p > 0.5, "X1", "X0"), "obs": np.where(made.y, "X1", "X0")}
    rest = {"X0": 1 - p, "X1": p, "rowIndex": np.arange(600) + 1, "mtry": 2, "Resample": "Fold" + folds.astype(str)}
    frame = pd.DataFrame(labels | rest).sort_values("Resample").set_axis(np.arange(600) + 1)
    frame.to_csv("oof.csv")
    comp.add(name="m", oof="oof.csv")
    assert comp.load("m").oof == pytest.approx(p)


def test_predictions_beside_a_large_offset_are_not_taken_for_the_target():
    y = 1e9 + np.random.default_rng(0).normal(size=50)
    comp = kb.init(write({"id": range(50), "y": y}), metric="rmse", target="y")
    assert comp.score(pd.DataFrame({"pred": y + 0.5, "y": y})) == pytest.approx(0.5)


def test_an_index_that_could_be_ids_or_row_numbers():
    ids, y = np.random.default_rng(0).permutation(50) + 1, np.arange(50.0)
    comp = kb.init(write({"id": ids, "y": y}), metric="rmse", target="y")
    frame = pd.DataFrame({"pred": y + 1, "y": y}, np.arange(50) + 1)
    assert comp.score(frame) == comp.score(frame.set_axis(ids).sort_index()) == 1
    with pytest.warns(kb.BlendWarning, match="read as the row numbers"):
        assert comp.score(frame["pred"]) == 1


def test_row_names_from_one_beside_ids_from_zero():
    comp = kb.init(write({"id": range(300), "y": np.arange(300.0)}), metric="rmse", target="y")
    assert comp.score(pd.Series(np.arange(300.0) + 1, np.arange(300) + 1)) == 1


def test_each_folds_test_frame_is_joined_on_its_own_ids():
    comp, made = competition("regression", saved=False)
    frames = [comp.test[["id"]].assign(p=made.test["m0"] + k).sample(frac=1, random_state=k) for k in range(5)]
    for name, folds in (("frames", frames), ("series", [frame.set_index("id")["p"] for frame in frames])):
        comp.save(name, oof=made.oof["m0"], test=folds)
        assert comp.load(name).test == pytest.approx(made.test["m0"] + 2)


def test_an_empty_column_is_no_prediction():
    comp, made = competition(saved=False)
    assert comp.score(pd.DataFrame({"note": None, "p": made.oof["m0"]})) == comp.score(made.oof["m0"])
