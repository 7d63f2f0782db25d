"""Kept models, and new rows through them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from simulation import raw_competition, write
from sklearn.linear_model import LinearRegression

import kaggle_blend as kb
from kaggle_blend.inference import predict
from kaggle_blend.store.kept import KeptFolder

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(2, 150))
Y = 3 * X + NOISE


def plain(answers=None, columns=None, metric="rmse", **options):
    answers = answers or {"y": Y}
    rows = pd.DataFrame({"id": 1_000 + np.arange(150), "g": np.arange(150) % 10, "x": X, **(columns or {})})
    write(pd.concat([rows, pd.DataFrame(answers)], axis=1)[:120], rows[120:])
    target = [name for name in answers if name != options.get("event")]
    return kb.init("data", target=target, id="id", folds=2, metric=metric, **options)


def keep(comp, name="line", **options):
    return comp.fit(name, comp.estimator("linear"), keep_models=True, **options)


def small_booster():
    return LGBMRegressor(n_estimators=8, min_child_samples=5, verbose=-1)


def written(comp, method="mean", **options):
    return pd.read_csv(comp.blend(method, **options).to_csv("submission.csv"))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_dtype=False, rtol=1e-6, atol=1e-7)


def kept_files():
    return sorted(Path("artifacts/kept").rglob("*.zip"))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_raw_rows_give_the_submission_elsewhere_and_in_pieces(kind, cli, monkeypatch):
    raw_competition(kind, folds=2)
    comp = kb.Competition()
    keep(comp, feature_sets="auto")
    comp.fit("trees", comp.estimator("lgbm", n_estimators=10), feature_sets="auto", seeds=2, keep_models=True)
    expected, test = written(comp), pd.read_csv("data/test.csv")
    shutil.move("data/test.csv", "rows.csv")
    shutil.move("artifacts", "attached")
    shutil.rmtree("data")
    before = {path: path.stat().st_mtime_ns for path in Path("attached").rglob("*")}
    monkeypatch.setattr(predict, "MAX_PIECE_ROWS", 25)
    test.to_parquet("rows.parquet")
    for rows in ("rows.csv", "rows.parquet"):
        cli("predict", rows, "-o", "out.csv", "--artifacts", "attached")
        assert_same(pd.read_csv("out.csv"), expected)
    assert_same(kb.Competition("attached").predict(test[7:8].iloc[:, ::-1].set_index("id")), expected[7:8])
    assert {path: path.stat().st_mtime_ns for path in Path("attached").rglob("*")} == before


@pytest.mark.parametrize(
    ("answers", "options"),
    [
        ({"y": np.exp(Y / 3)}, {"metric": "rmsle"}),
        ({"y": np.digitize(Y, [-2, 0, 2])}, {"metric": "qwk"}),
        ({"y": Y}, {"metric": "pinball@0.1,0.9"}),
        ({"y": Y}, {"metric": "gaussian_nll"}),
        ({"a": np.where(NOISE > 0, Y, np.nan), "b": -Y}, {"metric": "mae"}),
        ({"y": np.array(["p", "p q", "q r"])[np.digitize(Y, [-1, 1])]}, {"metric": "f1_micro", "separator": " "}),
        ({"y": Y}, {"time": "id"}),
    ],
)
def test_every_shape_of_target(answers, options):
    comp = plain(answers, **options)
    keep(comp)
    expected = written(comp, "auto")
    assert_same(comp.predict(comp.test), expected)
    assert len(kept_files()) == (1 if "time" in options else 2)


def test_a_forecast():
    days = pd.date_range("2020-01-01", periods=300)
    rows = pd.DataFrame({"date": days.repeat(2), "shop": ["a", "b"] * 300}).rename_axis("id").reset_index()
    sales = 50 + 9 * (rows.date.dt.day_of_week > 4) + 20 * (rows.shop == "a") + np.resize(NOISE, 600)
    write(rows.assign(y=sales)[:540], rows[540:])
    comp = kb.init("data", target="y", metric="rmse", time="date", folds=2)
    comp.fit_built_in("seasonal", "linear", jobs=1, keep_models=True)
    expected = written(comp, keep="*")
    assert_same(comp.predict("data/test.csv"), expected)
    assert_same(comp.predict(comp.test[41:42]), expected[41:42])


@pytest.mark.parametrize("columns", [{}, {"shop name": np.array(["a", "b", "c"])[np.digitize(Y, [-1, 1])]}])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_booster_of_the_users(library, columns):
    module, comp = pytest.importorskip(library), plain({"y": (Y > 0) * 1}, columns, "logloss")
    if library == "lightgbm":
        model = LGBMClassifier(n_estimators=20, verbose=-1)
    elif library == "xgboost":
        model = module.XGBClassifier(n_estimators=20, enable_categorical=True, missing=3)
    else:
        model = module.CatBoostClassifier(iterations=20, verbose=0, allow_writing_files=False)
    comp.fit("mine", model, early_stopping=3, keep_models=True)
    expected = written(comp)
    assert_same(comp.predict(comp.test.iloc[:, ::-1]), expected)


@pytest.mark.parametrize("model", [LinearRegression(), lambda fold: None])
def test_any_other_model_says_at_once_that_it_cannot_be_kept(model):
    with pytest.raises(kb.BlendError, match="cannot be kept"):
        plain().fit("mine", model, keep_models=True)


def test_one_date_is_read_as_the_files_wrote_them():
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.argsort(np.argsort(X)), "D")
    comp = plain(columns={"when": days.strftime("%d/%m/%Y"), "x": NOISE})
    keep(comp)
    expected, unclear = written(comp), np.flatnonzero((days.day <= 12)[120:] & (days.day != days.month)[120:])[:1]
    assert_same(comp.predict(comp.test.iloc[unclear]), expected.iloc[unclear])


def test_the_users_features_are_named_and_can_be_supplied(cli):
    comp = plain()
    comp.save_features("cubes", lambda rows: rows[["x"]] ** 3)
    keep(comp, feature_sets=["raw", "cubes"])
    train, test = (np.sin(rows[["x"]].to_numpy()) for rows in (comp.train, comp.test))
    comp.fit("mine", small_booster(), features=train, test_features=test, keep_models=True)
    expected, cubes = written(comp), comp.test.assign(x=comp.test.x**3)[::-1]
    with pytest.raises(kb.BlendError, match=r"feature set 'cubes'.*--features cubes=FILE"):
        comp.predict(comp.test, features={"mine": test})
    with pytest.raises(kb.BlendError, match="'mine' was fitted to your own features"):
        comp.predict(comp.test, features={"cubes": cubes})
    with pytest.raises(kb.BlendError, match="has 29 rows"):
        comp.predict(comp.test, features={"cubes": cubes, "mine": test[1:]})
    assert_same(comp.predict(comp.test, features={"cubes": cubes, "mine": test}), expected)
    expected = written(comp, models="line")
    cubes.to_csv("cubes.csv", index=False)
    cli("predict", "data/test.csv", "--features", "cubes=cubes.csv", "-o", "out.csv")
    assert_same(pd.read_csv("out.csv"), expected)


def test_each_fault_has_its_error():
    comp = plain()
    keep(comp)
    with pytest.raises(kb.BlendError, match="No blend has been written"):
        comp.predict(comp.test)
    comp.fit("other", small_booster())
    written(comp)
    with pytest.raises(kb.BlendError, match="needs 'other'"):
        comp.predict(comp.test)
    written(comp, exclude="other")
    for column in ("x", "id"):
        with pytest.raises(kb.BlendError, match=f"no column '{column}'"):
            comp.predict(comp.test.drop(columns=column))
    with pytest.raises(kb.BlendError, match="no new rows"):
        comp.predict(comp.test[:0])
    file = kept_files()[0]
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(kb.BlendError, match=f"{file.name} is damaged"):
        kb.Competition().predict(comp.test)
    keep(comp)
    assert len(kb.Competition().predict(comp.test)) == 30
    comp.fit("line", small_booster(), overwrite=True, keep_models=True)
    with pytest.raises(kb.BlendError, match="'line', which was removed or replaced"):
        kb.Competition().predict(comp.test)


def test_a_named_blend_of_blends_and_loading_once(monkeypatch):
    comp = plain()
    keep(comp)
    comp.fit("trees", small_booster(), keep_models=True)
    comp.blend("mean").save("first")
    second = comp.blend("mean", models=["first", "line"])
    second.save("second")
    alone = written(comp, models="trees")
    assert_same(comp.predict(comp.test), alone)
    with monkeypatch.context() as patch:
        patch.delattr(KeptFolder, "read")
        assert_same(comp.predict(comp.test[:1]), alone[:1])
    assert_same(comp.predict(comp.test, blend="second"), second.to_frame())
    for blend in (second, kb.load_blend("first")):
        blend.to_csv("submission.csv")
        assert_same(comp.predict(comp.test), blend.to_frame())


def test_kept_files_follow_their_model(cli):
    comp = plain()
    keep(comp)
    expected = written(comp)
    comp.rename("line", "ridge")
    assert_same(comp.predict(comp.test), expected)
    assert comp.models()["kept_bytes"].tolist() == [sum(path.stat().st_size for path in kept_files())]
    assert "kept (0.1 MB)" in cli("models").out
    comp.fit("ridge", small_booster(), overwrite=True, keep_models=True)
    assert len(kept_files()) == 2
    comp.save("ridge", oof=Y[:120] + X[:120], test=Y[120:] + X[120:], overwrite=True)
    assert not kept_files()
    keep(comp, folds=[0])
    assert len(kept_files()) == 1
    comp.remove("line")
    assert not list(Path("artifacts/kept").iterdir())


def test_what_was_saved_without_being_kept_ends_up_kept():
    comp = plain()
    comp.fit("line", comp.estimator("linear"))
    comp.fit("half", comp.estimator("linear", alpha=9), folds=[0])
    comp.fit_built_in("knn", jobs=1)
    comp.tune("linear", trials=1, jobs=1)
    expected = written(comp, exclude="half", keep="*")
    with pytest.raises(kb.BlendError, match="already saved"):
        comp.fit("line", small_booster(), keep_models=True)
    keep(comp)
    comp.fit("half", comp.estimator("linear", alpha=9), keep_models=True)
    assert comp.fit_built_in("knn", jobs=1, keep_models=True)["status"].tolist() == ["trained"]
    assert comp.fit_built_in("knn", jobs=1, keep_models=True)["status"].tolist() == ["already there"]
    comp.tune("linear", trials=1, jobs=1, keep_models=True)
    assert comp.models()["kept_bytes"].gt(0).tolist() == [True] * 4
    assert_same(comp.predict(comp.test), expected)


def test_a_stale_model_frees_its_files():
    comp = plain()
    comp.fit_built_in("knn", jobs=1, keep_models=True)
    plain(columns={"x": X + NOISE}).fit_built_in("linear", jobs=1)
    assert not kept_files()


def test_the_word_none_predicts_the_same_whoever_reads_it():
    kind = np.array(["None", "brick", "stone", ""])[np.arange(150) % 4]
    comp = plain({"y": Y + 5 * (kind == "None")}, {"kind": kind})
    keep(comp)
    expected = written(comp)
    assert_same(comp.predict(pd.read_csv("data/test.csv")), expected)


@pytest.mark.parametrize(
    ("change", "said"),
    [({"x": X[120:] + 50}, "'x' lies around"), ({"x": np.nan}, "'x' is empty"), ({"c": 1}, "'c' has only unknown")],
)
def test_a_column_unlike_trains_is_named(change, said, recwarn):
    comp = plain(columns={"c": np.resize(list("pqr"), 150)})
    keep(comp)
    written(comp)
    recwarn.clear()
    comp.predict(comp.test)
    assert not recwarn
    with pytest.warns(kb.BlendWarning, match=said):
        comp.predict(comp.test.assign(**change))


def test_a_cell_that_is_no_number_is_named():
    comp = plain()
    keep(comp)
    written(comp)
    rows = comp.test.astype({"x": object})
    rows.loc[[3, 4], "x"] = ["1.2.3", "?"]
    with pytest.warns(kb.BlendWarning, match=r"'x' has cells that are not numbers, such as '1.2.3'") as caught:
        found = comp.predict(rows)
    assert len(caught) == 1
    assert_same(found, comp.predict(comp.test.assign(x=comp.test["x"].drop([3, 4]))))


def test_other_rows_do_not_replace_the_submission_without_a_copy(cli):
    comp = plain()
    keep(comp)
    expected = written(comp)
    comp.test[:3].to_csv("few.csv", index=False)
    cli("predict", "few.csv")
    assert_same(pd.read_csv("submission.csv.1.bak"), expected)


def test_models_are_not_trained_again_past_the_deadline():
    comp = plain()
    comp.fit_built_in("linear", jobs=1)
    with pytest.raises(kb.BlendError, match="'linear' must be trained again"):
        comp.fit_built_in("linear", seconds=0.001, keep_models=True, jobs=1)
