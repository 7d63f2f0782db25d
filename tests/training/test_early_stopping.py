"""Finding the rounds on the training side, and the scaled refit."""

from pathlib import Path

import lightgbm
import numpy as np
import pytest
from lightgbm import LGBMRegressor
from simulation import competition, write
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import kaggle_blend as kb
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.models.boosting.lightgbm import LightGBM

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def small(kind="regression", folds=2, **options):
    comp, made = competition(kind, saved=False, rows=200, test_rows=20, init={"folds": folds}, **options)
    return comp, comp.train[["x"]], made.y, comp.test[["x"]]


def booster(library, rounds, **settings):
    if library == "lightgbm":
        return LGBMRegressor(n_estimators=rounds, learning_rate=0.3, verbose=-1, **settings)
    if library == "xgboost":
        return pytest.importorskip("xgboost").XGBRegressor(n_estimators=rounds, max_depth=2, **settings)
    quiet = {"verbose": 0, "allow_writing_files": False, "depth": 2, "learning_rate": 0.4}
    return pytest.importorskip("catboost").CatBoostRegressor(iterations=rounds, **quiet | settings)


def best_rounds(comp, name):
    return [result["best_iteration"] for result in comp.load(name).info["fold_results"]]


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_fold_runs_the_rounds_that_it_reports_and_the_refit_scales_their_mean(library, in_pipeline):
    comp, x, y, x_test = small()

    def made(rounds):
        model = booster(library, rounds)
        return make_pipeline(FunctionTransformer(np.negative), make_pipeline(model)) if in_pipeline else model

    comp.fit("m", made(200), early_stopping=4, refit=1.5)
    saved, rounds, (train, valid) = comp.load("m"), best_rounds(comp, "m"), comp.split()[0]
    assert saved.oof[valid] == pytest.approx(made(rounds[0]).fit(x.iloc[train], y[train]).predict(x.iloc[valid]))
    assert 2 < min(rounds) <= max(rounds) < 60
    assert saved.test == pytest.approx(made(round(1.5 * np.mean(rounds))).fit(x, y).predict(x_test))
    assert saved.info["early_stopping"] == 4


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_the_scored_rows_targets_have_no_say_in_the_rounds(library):
    comp, _ = competition("regression", saved=False, rows=200, columns={"f": np.arange(200) % 2}, init={"folds": "f"})
    comp.fit("m", booster(library, 100), early_stopping=4)
    write(comp.train.assign(target=np.where(comp.train["f"], comp.y, -comp.y)))
    spoilt = kb.init("data", metric="rmse", folds="f", artifacts="spoilt")
    spoilt.fit("m", booster(library, 100), early_stopping=4)
    assert np.array_equal(spoilt.load("m").oof[::2], comp.load("m").oof[::2])


ASKING = [
    ("lightgbm", lambda: {"n_iter_no_change": 4}),
    ("xgboost", lambda: {"early_stopping_rounds": 4}),
    ("xgboost", lambda: {"callbacks": [pytest.importorskip("xgboost").callback.EarlyStopping(rounds=4)]}),
    ("catboost", lambda: {"early_stopping_rounds": 4}),
    ("catboost", lambda: {"od_type": "Iter", "od_wait": 4, "use_best_model": True}),
]


@pytest.mark.parametrize(("library", "settings"), ASKING)
def test_an_estimator_that_asks_for_it_gets_the_same(library, settings):
    comp, *_ = small()
    comp.fit("told", booster(library, 200), early_stopping=4, refit=True)
    comp.fit("asks", booster(library, 200, **settings()), refit=True)
    assert best_rounds(comp, "asks") == best_rounds(comp, "told")
    assert comp.load("asks").test == pytest.approx(comp.load("told").test)


def test_catboosts_refit_keeps_the_rate_that_it_chose_for_the_folds():
    comp, x, y, x_test = small()
    comp.fit("m", booster("catboost", 60, learning_rate=None), early_stopping=2, refit=True)
    rate = np.mean([result["learning_rate"] for result in comp.load("m").info["fold_results"]])
    by_hand = booster("catboost", round(np.mean(best_rounds(comp, "m"))), learning_rate=rate)
    assert comp.load("m").test == pytest.approx(by_hand.fit(x, y).predict(x_test))


def test_a_class_that_only_the_validation_fold_has_is_not_stopped_on():
    comp, made = competition("ordinal", "accuracy", saved=False, rows=200, test_rows=20, init={"folds": 2})
    model = lightgbm.LGBMClassifier(n_estimators=200, learning_rate=0.3, num_leaves=3, verbose=-1)
    assert comp.fit("m", model, early_stopping=3, train_mask=made.y != 4) > 0.4
    assert max(best_rounds(comp, "m")) < 50


def test_a_built_in_boosters_refit_scales_its_rounds_too():
    comp, *_ = small()
    comp.fit("told", comp.estimator("lgbm", learning_rate=0.3), early_stopping=3, refit=2)
    comp.fit(
        "fixed", comp.estimator("lgbm", learning_rate=0.3, n_estimators=sum(best_rounds(comp, "told"))), refit=True
    )
    assert comp.load("told").test == pytest.approx(comp.load("fixed").test)
    assert not comp.load("fixed").info.get("early_stopping")


def test_a_booster_that_runs_out_of_rounds_is_named():
    with pytest.warns(kb.BlendWarning, match="did not stop early within its 2 rounds"):
        small()[0].fit("m", booster("lightgbm", 2), early_stopping=5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {"early_stopping": 5}, "needs LightGBM"),
        (Ridge(), {"refit": 1.25}, "Pass refit=True"),
        (LGBMRegressor(), {"early_stopping": True}, "number of rounds"),
        (LGBMRegressor(), {"refit": -1}, "refit must be"),
        (TransformedTargetRegressor(LGBMRegressor(early_stopping_round=5)), {}, "Pipeline's last step"),
        (lambda fold: None, {"early_stopping": 5}, "Stop inside it"),
        (lambda fold: (fold.x_valid["x"], fold.x_test["x"]), {"refit": 1.25}, "no fold reported one"),
        (lambda fold: (fold.x_valid["x"], None, {"model": Ridge()}), {}, "'model' cannot be stored"),
    ],
)
def test_what_cannot_stop_is_refused(model, options, message):
    with pytest.raises(kb.BlendError, match=message):
        small()[0].fit("m", model, **options)


@pytest.mark.parametrize("calls", [[[0, 1], None], [[2], [0], [1]]])
def test_a_functions_results_reach_the_refit_whatever_the_order_of_the_calls(calls):
    comp, *_ = small(folds=3)

    def run(fold):
        with open("calls", "a") as log:
            log.write(f"{fold.number} ")
        found = {"best_iteration": np.int64(10 * fold.number + 10), "sizes": np.ones(2)}
        return fold.x_valid["x"], fold.x_test["x"] + (fold.rounds or 0) + len(fold.results), found

    for folds in calls:
        comp.fit("m", run, folds=folds, refit=1.5)
    assert sorted(Path("calls").read_text().split()) == ["-1", "0", "1", "2"]
    assert comp.load("m").test == pytest.approx(comp.test["x"] + 30 + 3)
    assert comp.load("m").info["fold_results"] == [{"best_iteration": n, "sizes": [1, 1]} for n in (10, 20, 30)]


@pytest.mark.parametrize("role", ["groups", "time"])
def test_a_built_in_models_stopping_rows_respect_groups_and_time(role, monkeypatch):
    key = np.random.default_rng(0).permutation(200) // 8
    options = {"folds": 2, role: "key"} | ({"gap": 1} if role == "time" else {})
    comp, _ = competition("binary", saved=False, rows=200, test_rows=20, columns={"key": key}, init=options)
    seen, fit_and_stop = [], LightGBM.fit_and_stop

    def watching(self, booster, rows, watched, *others):
        seen.append((rows.x, watched.x))
        return fit_and_stop(self, booster, rows, watched, *others)

    monkeypatch.setattr(LightGBM, "fit_and_stop", watching)
    features = comp.train[["key"]].assign(is_extra=0)
    extra = features.assign(is_extra=1, target=comp.y)
    comp.fit("m", comp.estimator("lgbm", max_rounds=2), features=features, test_features=features[:20], extra=extra)
    assert len(seen) >= 2
    for fitted, held in seen:
        assert fitted[:, 1].any() and not held[:, 1].any()
        assert not set(fitted[:, 0]) & set(held[:, 0])
        assert role == "groups" or fitted[:, 0].max() + 1 < held[:, 0].min()


@pytest.mark.parametrize("seed", range(20))
def test_inner_splits_are_apart_and_fit_every_class(seed):
    random = np.random.default_rng(seed)
    units, steps, classes = random.integers(0, [[1 + seed], [1 + seed % 7], [3]], (3, 12))
    splitter = InnerSplitter(units, random.random(12) < 0.2, steps if seed % 2 else None)
    for fitted, held in splitter.split(3, 3, seed, classes):
        assert not set(fitted) & set(held) and not splitter.is_extra[held].any()
        assert set(classes[fitted]) == set(classes)
