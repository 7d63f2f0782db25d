import shutil
from contextlib import chdir
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from quick_models import make_quick
from simulation import competition, raw_competition, write
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kaggle_blend as kb
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.models import registry
from kaggle_blend.models.context import ModelContext
from kaggle_blend.search.portfolio import TargetKind, fixed_list
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.targets import Binary

# Clearly better than guessing, which gets about 2.2, 0.5, 1.1, 0 and 0.5. Losses are negated.
GOOD = {"regression": -1.9, "binary": 0.8, "multiclass": -1.02, "ordinal": 0.45, "several": 0.8}


@pytest.fixture
def quick_models(monkeypatch):
    make_quick(monkeypatch)


def few_columns(comp):
    columns = ["x", "gappy", "colour"]
    return {"features": comp.train[columns], "test_features": comp.test[columns]}


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """One competition of each kind, for tests that only add models to it."""

    @cache
    def made(kind):
        with chdir(folder := tmp_path_factory.mktemp(kind)):
            raw_competition(kind, folds=2)
        return kb.Competition(folder / "artifacts")

    return made


@pytest.mark.parametrize("kind", GOOD)
@pytest.mark.parametrize("name", [name for name, family in registry.FAMILIES.items() if not family.needs_series])
def test_each_built_in_model_learns_from_raw_files(name, kind, raw):
    if not registry.FAMILIES[name].is_installed:
        pytest.skip("its library is optional")
    comp = raw(kind)
    quick = {"mlp": {"max_epochs": 12}, "forest": {"n_estimators": 15}, "extra_trees": {"n_estimators": 15}}
    # Each booster finds its own rounds in one kind, which takes four fits.
    rounds = {"max_rounds" if kind == "binary" else "n_estimators": 25, "learning_rate": 0.15}
    quick |= dict.fromkeys(["lgbm", "lgbm_shallow", "lgbm_random", "xgb", "catboost"], rounds)
    # Encoding takes most of the time. All the columns go to every model in one kind, and to two in every kind.
    columns = {} if kind == "binary" or name in ("lgbm", "linear") else few_columns(comp)
    score = comp.fit(name, comp.estimator(name, **quick.get(name, {})), **columns)
    assert np.sign(GOOD[kind]) * score > GOOD[kind]


@pytest.mark.parametrize("name", ["lgbm", "linear", "forest", "knn", "mlp", "svm"])
def test_sample_weights_reach_each_built_in_model(name):
    rows = np.arange(400)
    train = {"id": rows, "x": rows // 2 % 5, "w": np.resize([19, 1], 400), "y": np.resize([0.0, 10.0], 400)}
    comp = kb.init(write(train, {"id": [400], "x": [1]}), metric="rmse", weights="w", folds=2)
    quick = {"forest": {"n_estimators": 10}, "mlp": {"max_epochs": 5}, "lgbm": {"max_rounds": 20}}
    comp.fit(name, comp.estimator(name, **quick.get(name, {})))
    assert comp.load(name).oof.mean() < 2


def test_fit_equals_cross_val_predict_and_averages_the_test_predictions():
    comp, made = competition("regression", saved=False)
    x, x_test = comp.train[["x"]], comp.test[["x"]]
    comp.fit("mean", LinearRegression(), keep_folds=True)
    by_fold = [LinearRegression().fit(x.iloc[rows], made.y[rows]).predict(x_test) for rows, _ in comp.split()]
    loaded = comp.load("mean")
    assert loaded.oof == pytest.approx(cross_val_predict(LinearRegression(), x, made.y, cv=comp.split()))
    assert loaded.test == pytest.approx(np.mean(by_fold, axis=0))
    assert loaded.fold_tests == pytest.approx(np.array(by_fold))
    comp.fit("refit", LinearRegression(), features=x.to_numpy(), test_features=x_test.to_numpy(), refit=True)
    assert comp.load("refit").test == pytest.approx(LinearRegression().fit(x, made.y).predict(x_test))


def test_rmsle_is_fitted_in_log_space():
    comp, made = competition("regression", "rmsle", saved=False)
    comp.fit("m", DummyRegressor(), refit=True)
    assert comp.load("m").test == pytest.approx(np.expm1(np.log1p(made.y).mean()))


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=20, verbose=-1),
        HistGradientBoostingClassifier(max_iter=20),
        RidgeClassifier(),
        LinearRegression(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(make_column_transformer(("passthrough", ["x"])), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_users_estimator_takes_raw_files(model, raw):
    assert raw("binary").fit("own", model, overwrite=True) > 0.88


def test_features_are_the_shared_columns_with_dates_parsed():
    days = pd.date_range("2024-01-01", periods=42).strftime("%d/%m/%Y")
    shared = pd.DataFrame({"day": days, "x": 1, "fold": np.arange(42) % 2, "w": 1})
    write(shared.assign(leak=2, y=np.arange(42.0))[:40], shared[40:], {"day": days[40:], "y": 0})
    seen = []

    def look(fold):
        seen.append(fold.x_test)
        return fold.valid_rows + 0.5, [1, 2]

    kb.init("data", metric="rmse", folds="fold", weights="w").fit("m", look)
    assert seen[0].to_dict("list") == {"day": list(pd.to_datetime(["2024-02-10", "2024-02-11"])), "x": [1, 1]}


def test_target_encoding_is_cross_fitted():
    random = np.random.default_rng(0)
    x, y = pd.DataFrame({"user": [f"u{n}" for n in random.integers(0, 1_500, 2_000)]}), random.integers(0, 2, 2_000)
    assert roc_auc_score(y, TabularPreprocessor("gaps", True).fit_transform(x, y)[:, 0]) < 0.56


def test_free_text_is_learnt_from():
    random, y = np.random.default_rng(0), np.arange(300) % 2
    text = [" ".join([f"w{n}" for n in random.integers(0, 300, 12)] + [["awful", "lovely"][label]]) for label in y]
    comp = kb.init(
        write({"id": range(300), "review": text, "y": y}, {"id": [300], "review": ["lovely"]}), metric="auc", folds=2
    )
    assert comp.fit("linear", comp.estimator("linear", alpha=1)) > 0.99
    assert comp.fit("lgbm", comp.estimator("lgbm", max_rounds=20)) > 0.99


@pytest.mark.parametrize("name", ["lgbm", "mlp"])
def test_early_stopping_never_sees_the_validation_targets(name):
    comp, _ = competition("regression", saved=False, columns={"f": np.arange(600) % 2}, init={"folds": "f"})
    model = comp.estimator(name, **{"lgbm": {"learning_rate": 0.3}, "mlp": {"hidden": (8,), "max_epochs": 8}}[name])
    comp.fit(name, model)
    write(comp.train.assign(target=np.where(comp.train["f"], comp.y, -comp.y)))
    spoilt = kb.init("data", metric="rmse", folds="f", artifacts="spoilt")
    spoilt.fit(name, model)
    assert np.array_equal(spoilt.load(name).oof[::2], comp.load(name).oof[::2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda comp: {"features": comp.train, "test_features": comp.test}, "holds the target"),
        (lambda comp: {"features": comp.train[["x"]]}, "needs test_features"),
        (lambda comp: {"features": comp.train[["x"]][1:], "test_features": comp.test[["x"]]}, "599 rows"),
        (lambda comp: {"features": comp.train[["x"]].sort_values("x"), "test_features": comp.test[["x"]]}, "row order"),
        (lambda comp: {"model": LogisticRegression()}, "is a classifier"),
        (lambda comp: {"model": KNeighborsRegressor()}, "takes no sample_weight"),
        (lambda comp: {"model": LinearRegression}, "Give an estimator"),
        (lambda comp: {"model": lambda fold: fold.y_train}, "must return a tuple"),
        (lambda comp: {"model": lambda fold: (fold.y_train, None)}, "480 rows"),
    ],
)
def test_a_slip_in_fit_is_named(options, message):
    comp, _ = competition("regression", saved=False, columns={"w": np.ones(600)}, init={"weights": "w"})
    with pytest.raises(kb.BlendError, match=message):
        comp.fit("m", **{"model": LinearRegression()} | options(comp))


def logged_function(shift):
    def run(fold):
        if fold.number == 3 and Path("interrupt").exists():
            raise KeyboardInterrupt
        with open("calls", "a") as calls:
            calls.write(str(fold.number))
        return fold.x_valid["x"].to_numpy() + shift, fold.x_test["x"].to_numpy()

    return run


@pytest.mark.parametrize(("shift", "calls"), [(0.1, "01234"), (0.2, "01201234")])
def test_a_second_run_does_only_the_rest_unless_the_model_changed(shift, calls):
    comp, made = competition("regression", saved=False)
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        comp.fit("m", logged_function(0.1))
    Path("interrupt").unlink()
    assert comp.models()["status"].tolist() == ["3 of 5 folds"]
    comp.fit("m", logged_function(shift))
    assert Path("calls").read_text() == calls
    assert comp.load("m").oof == pytest.approx(made.oof["m0"] + shift)


def test_folds_from_two_machines_make_one_model():
    comp, _ = competition("regression", saved=False)
    other = kb.init("data", metric="rmse", artifacts="other")
    assert comp.fit("m", LinearRegression(), folds=[0, 1]) is None
    other.fit("m", LinearRegression(), folds=[2, 3, 4])
    shutil.copytree("other/parts", "artifacts/parts", dirs_exist_ok=True)
    assert comp.models()["score"][0] == other.fit("whole", LinearRegression())


def test_parallel_runs_give_the_serial_predictions(quick_models):
    comp, names = raw_competition(folds=2), ["lgbm", "mlp", "extra_trees"]
    parallel = kb.init("data", metric="auc", folds=2, artifacts="parallel")
    comp.fit_built_in(*names, jobs=1)
    parallel.fit_built_in(*names, jobs=2)
    for name in names:
        assert parallel.load(name).test == pytest.approx(comp.load(name).test, abs=1e-12)


def test_one_failure_does_not_stop_the_others_and_finished_models_stay(monkeypatch, quick_models):
    comp, _ = competition(saved=False, init={"folds": 2})
    monkeypatch.setattr("kaggle_blend.models.families.neighbors.Neighbors._fit", None)
    with pytest.warns(kb.BlendWarning, match="'knn' failed in fold 0"):
        assert comp.fit_built_in("knn", "linear", jobs=1)["status"].tolist() == ["failed", "trained"]
    assert comp.fit_built_in("linear", "lgbm", jobs=1)["status"].tolist() == ["already there", "trained"]


def test_the_fixed_list_shrinks_as_the_data_grows():
    contexts = [ModelContext(usual_task(Binary(classes=(0, 1))), built_in("auc"), rows) for rows in (1_000, 5_000_000)]
    small, large = ({entry.name for entry in fixed_list(context, TargetKind(), 30, 5)} for context in contexts)
    assert {"lgbm", "linear", "extra_trees", "mlp", "svm"} <= small
    assert ("xgb" in small) == (find_spec("xgboost") is not None)
    assert {"lgbm", "linear"} <= large
    assert not {"svm", "knn", "forest"} & large


def test_the_competitions_own_columns_show_that_features_are_out_of_order():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["u", "v"]).assign(id=range(80))
    comp = kb.init(write(x[:60].assign(y=x.u), x[60:]), metric="rmse")
    train, test = comp.train[["u", "v"]], comp.test[["u", "v"]]
    with pytest.raises(kb.BlendError, match="test file's values of 'u', 'v' in another order"):
        comp.fit("m", Ridge(), features=train, test_features=test.sort_values("u", ignore_index=True))
    comp.fit("m", Ridge(1e-9), features=train.assign(v=train.v.to_numpy()[::-1]), test_features=test)
    assert comp.load("m").test == pytest.approx(test.u, abs=1e-5)
