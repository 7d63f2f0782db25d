"""What people pass to `fit`, and the threads that it gets."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from simulation import competition
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import kaggle_blend as kb
from kaggle_blend.estimators import limit_threads, seeded_copy
from kaggle_blend.parallel import core_count

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def small(kind="regression"):
    comp, made = competition(kind, saved=False, rows=100, test_rows=20, init={"folds": 2})
    return comp, made.y, comp.train[["x"]].copy(), comp.test[["x"]].copy()


@pytest.mark.parametrize("in_pipeline", [False, True])
@pytest.mark.parametrize("categories", [["c"], [1]])
def test_catboost_takes_its_categories_with_gaps_and_class_weights(categories, in_pipeline):
    catboost = pytest.importorskip("catboost")
    comp, y, x, x_test = small("binary")
    x, x_test = (part.assign(c=np.resize(["u", None, "v"], len(part))) for part in (x, x_test))
    settings = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "class_weights": [1, 3]}
    model = catboost.CatBoostClassifier(cat_features=categories, **settings)
    comp.fit("m", make_pipeline(model) if in_pipeline else model, features=x, test_features=x_test)
    (train, valid), filled = comp.split()[0], x.fillna("(missing)")
    by_hand = model.set_params(thread_count=1).fit(filled.iloc[train], y[train])
    assert comp.load("m").oof[valid] == pytest.approx(by_hand.predict_proba(filled.iloc[valid], thread_count=1)[:, 1])


def test_class_weights_may_go_by_label():
    comp, y, x, _ = small("ordinal")
    model, (train, valid) = LogisticRegression(class_weight={6: 5}), comp.split()[0]
    comp.fit("m", model)
    assert comp.load("m").oof[valid] == pytest.approx(model.fit(x.iloc[train], y[train]).predict_proba(x.iloc[valid]))


@pytest.mark.parametrize("as_given", [pd.DataFrame, np.asarray])
@pytest.mark.parametrize(("model", "odd"), [(Ridge(), np.nan), (Ridge(), np.inf), (DecisionTreeRegressor(), -np.inf)])
def test_one_odd_value_in_test_or_in_train(model, odd, as_given):
    comp, _, x, x_test = small()
    comp.fit("clean", model)
    x_test.loc[0, "x"] = odd
    comp.fit("in_test", model, features=as_given(x), test_features=as_given(x_test))
    assert comp.load("in_test").test[1:] == pytest.approx(comp.load("clean").test[1:])
    x.loc[0, "x"] = odd
    assert comp.fit("in_train", model, features=as_given(x), test_features=as_given(x_test)) < 1.8


@pytest.mark.parametrize("as_given", [np.array, sparse.csr_matrix])
def test_a_function_that_changes_its_input_does_not_change_the_next_folds(as_given):
    comp, y, x, x_test = small()

    def spoiling(fold):
        assert np.array_equal(fold.y_train, y[fold.train_rows])
        parts = [part * 1 @ np.ones(1) for part in (fold.x_valid, fold.x_test)]
        for values in (fold.x_train, fold.x_valid, fold.x_test, fold.y_train, fold.train_rows, fold.valid_rows):
            values *= 0
        return tuple(parts)

    comp.fit("m", spoiling, features=as_given(x), test_features=as_given(x_test))
    assert comp.load("m").oof == pytest.approx(x["x"])
    assert comp.load("m").test == pytest.approx(x_test["x"])


ALIASES = [
    ("lgbm", "reg_lambda", "lambda_l2", 500),
    ("lgbm", "subsample", "bagging_fraction", 0.5),
    ("lgbm", "random_state", "seed", 7),
    ("lgbm", "loss", "objective", "l1"),
    ("xgb", "eta", "learning_rate", 0.5),
    ("xgb", "random_state", "seed", 7),
    ("catboost", "max_depth", "depth", 1),
    ("catboost", "objective", "loss_function", "MAE"),
]


@pytest.mark.parametrize(("name", "alias", "main", "value"), ALIASES)
def test_an_alias_does_what_the_main_name_does(name, alias, main, value):
    pytest.importorskip({"lgbm": "lightgbm", "xgb": "xgboost"}.get(name, name))
    comp, y, x, _ = small()
    usual, by_alias, by_main = (
        comp.estimator(name, n_estimators=5, verbose=0, **settings)[-1].fit(x, y).predict(x)
        for settings in ({}, {alias: value}, {main: value})
    )
    assert np.array_equal(by_alias, by_main)
    assert not np.array_equal(by_alias, usual)


def test_rounds_and_threads_are_taken_under_the_librarys_names():
    comp, y, x, _ = small()
    booster = comp.estimator("lgbm", num_iterations=7, nthread=3)[-1].fit(x, y).model_.booster_
    assert (booster.num_trees(), booster.params["num_threads"]) == (7, 3)
    stopped = comp.estimator("lgbm", num_boost_round=7, early_stopping_round=2)[-1].fit(x, y)
    assert stopped.model_.booster_.num_trees() <= 7


def test_a_seed_under_another_name_is_left_alone():
    assert seeded_copy(LGBMRegressor(random_seed=7)).random_state is None
    assert seeded_copy(make_pipeline(LGBMRegressor()))[0].random_state == 0


@pytest.mark.parametrize(
    ("model", "key", "expected"),
    [
        (LGBMRegressor(), "n_jobs", 3),
        (LGBMRegressor(num_threads=0), "num_threads", 3),
        (LGBMRegressor(n_jobs=5), "n_jobs", 5),
        (RandomForestRegressor(), "n_jobs", None),
        (make_pipeline(FunctionTransformer(), RandomForestRegressor(n_jobs=-1)), "randomforestregressor__n_jobs", 3),
    ],
)
def test_only_what_would_take_every_core_is_limited(model, key, expected):
    limit_threads(model, 3)
    assert model.get_params()[key] == expected


def test_catboost_is_limited_too():
    model = pytest.importorskip("catboost").CatBoostRegressor()
    limit_threads(model, 3)
    assert model.get_params() == {"loss_function": "RMSE", "thread_count": 3}


class PredictsItsThreads(BaseEstimator):
    def __init__(self, n_jobs=-1):
        self.n_jobs = n_jobs

    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.full(len(x), self.n_jobs)


@pytest.mark.parametrize(("asked", "values_per_thread", "expected"), [("8", 10, 4), ("2", 10, 2), ("8", 1_000, 1)])
def test_threads_follow_the_cores_the_environment_and_the_size(asked, values_per_thread, expected, monkeypatch):
    comp, *_ = small()
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr("kaggle_blend.parallel._cpu_quota", lambda: 4)
    monkeypatch.setattr("kaggle_blend.parallel.MIN_VALUES_PER_THREAD", values_per_thread)
    comp.fit("m", PredictsItsThreads())
    assert set(comp.load("m").test) == {expected}
    assert core_count() == min(4, int(asked))


def test_a_built_in_model_refuses_a_list_of_categories():
    with pytest.raises(kb.BlendError, match="take no categorical_feature"):
        small()[0].estimator("lgbm", categorical_feature=["x"])


def test_a_target_encoder_in_a_pipeline_is_seeded():
    comp, _, x, x_test = small()
    x, x_test = (part.assign(c=np.resize(list("abcdefg"), len(part))) for part in (x, x_test))
    for name in ("first", "second"):
        comp.fit(
            name, make_pipeline(TargetEncoder(target_type="continuous"), Ridge()), features=x, test_features=x_test
        )
    assert np.array_equal(comp.load("first").oof, comp.load("second").oof)
