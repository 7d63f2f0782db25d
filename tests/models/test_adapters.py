import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from kaggle_blend import BlendError
from kaggle_blend.estimators import seeded_copy
from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.features.encoding import fit_encoder
from kaggle_blend.models.adapters import input_for

ROWS = 300
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(900, size=ROWS), "D"),
        "store": RNG.integers(8, size=ROWS),
        "price [$]": RNG.normal(size=ROWS),
        "shop": RNG.choice(["u", "v", None], ROWS),
    }
)
NUMBERS = X[["store", "price [$]"]].set_axis(["store", "price"], axis=1)


def chosen(estimator, x, x_test=None):
    types = ColumnTypes.infer(x, x_test)
    frame = pd.concat([types.conform(part) for part in (x, x_test) if part is not None], ignore_index=True)
    return input_for(estimator, x, types, frame), types


def fitted(estimator, x, y):
    """Its function of raw rows."""
    model_input, types = chosen(estimator, x)
    frame, model = types.conform(x), seeded_copy(estimator)
    encoder, matrix = fit_encoder(model_input.retyped(frame), model_input.takes, None)
    model_input.configure(model, encoder)
    model.fit(model_input.wrap(matrix, encoder, frame), y)
    return lambda rows: model.predict(model_input.encode(types.conform(rows), encoder))


def booster(library, depth=1, **settings):
    if library == "lightgbm":
        small = {"min_data_per_group": 5, "cat_smooth": 0, "cat_l2": 0, "verbose": -1, "n_jobs": 1}
        return LGBMRegressor(n_estimators=3, max_depth=depth, learning_rate=1, **small, **settings)
    if library == "sklearn":
        return HistGradientBoostingRegressor(max_iter=3, max_depth=depth, learning_rate=1, **settings)
    module = pytest.importorskip(library)
    if library == "xgboost":
        return module.XGBRegressor(n_estimators=3, max_depth=depth, learning_rate=1, n_jobs=1, **settings)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "random_strength": 0}
    return module.CatBoostRegressor(iterations=10, depth=depth, learning_rate=0.7, **quiet, **settings)


WRAPPERS = [
    lambda model: model,
    lambda model: TransformedTargetRegressor(make_pipeline(model), transformer=StandardScaler()),
    lambda model: GridSearchCV(model, {}, cv=2),
    lambda model: StackingRegressor([("only", model)], Ridge(), cv=2),
]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_pipeline_that_picks_its_columns_gets_them_raw(wrap):
    picks = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"])), Ridge())
    assert chosen(wrap(picks), X)[0].takes is None
    assert chosen(wrap(Ridge()), X)[0].takes == "filled"
    assert chosen(wrap(booster("lightgbm")), X)[0].takes == "categories"


def test_plain_numbers_go_as_given_unless_they_would_mislead():
    trees, gappy = booster("lightgbm"), NUMBERS.assign(price=NUMBERS.price.where(X.store > 0))
    assert chosen(Ridge(), NUMBERS.assign(constant=1))[0].takes is None
    assert chosen(trees, gappy, gappy)[0].takes is None
    assert chosen(trees, gappy.fillna(-999))[0].takes is None
    assert chosen(trees, NUMBERS, gappy)[0].takes == "categories"
    assert chosen(trees, gappy, gappy.fillna(np.inf))[0].takes == "categories"
    assert chosen(trees, NUMBERS.reset_index())[0].takes == "categories"
    assert chosen(Ridge(), gappy.fillna(-999))[0].takes == "filled"
    assert chosen(BaggingRegressor(trees), X)[0].takes == "filled"


@pytest.mark.parametrize("wrap", WRAPPERS[::2])
@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("lightgbm", {"categorical_feature": "name:store"}),
        ("sklearn", {"categorical_features": [1]}),
        ("sklearn", {"categorical_features": [False, True, False, True]}),
        ("xgboost", {"feature_types": ["q", "c", "q", "c"]}),
        ("catboost", {"cat_features": ["store"]}),
    ],
)
def test_a_number_that_is_named_as_a_category_is_one(library, settings, wrap):
    y = X.store % 2
    assert np.abs(fitted(wrap(booster(library, **settings)), X, y)(X) - y).mean() < 0.1


def test_members_that_cannot_all_take_categories_get_them_encoded():
    members = [("trees", booster("catboost", cat_features=["store"])), ("line", Ridge())]
    assert np.abs(fitted(VotingRegressor(members), X, X.store % 2)(X) - X.store % 2).mean() < 0.1


@pytest.mark.parametrize("wrap", [WRAPPERS[2], lambda model: make_pipeline(StandardScaler(), model)])
@pytest.mark.parametrize(
    ("library", "settings"),
    [
        ("lightgbm", {"monotone_constraints": [0, 0, -1, 0], "interaction_constraints": [[0, 1], [2, 3]]}),
        ("sklearn", {"monotonic_cst": {"price [$]": -1}, "interaction_cst": [{0, 1}]}),
        ("xgboost", {"monotone_constraints": "(0,0,-1,0)", "interaction_constraints": [["day", "store"]]}),
        ("catboost", {"monotone_constraints": "2:-1", "feature_weights": {"day": 0.5}, "ignored_features": ["shop"]}),
    ],
)
def test_a_constraint_stays_with_its_column(library, settings, wrap):
    predict = fitted(wrap(booster(library, **settings)), X, 3 * X["price [$]"] + X.store)
    low, high = (predict(X.assign(**{"price [$]": price})) for price in (-1, 1))
    assert (high <= low + 1e-6).all()
    assert np.corrcoef(low, X.store)[0, 1] > 0.5


def test_catboost_encodes_the_text_and_the_lists_that_it_names():
    y = RNG.integers(2, size=ROWS)
    x = X.assign(
        remark=[f"so {['bad', 'good'][n]} w{RNG.integers(999)}" for n in y], vector=RNG.random((ROWS, 3)).tolist()
    )
    model = booster("catboost", text_features=["remark"], embedding_features=["vector"])
    model_input = chosen(model, x)[0]
    assert (model_input.texts, model_input.embeddings) == (("remark",), (("vector", "vector[1]", "vector[2]"),))
    assert np.abs(fitted(model, x, y)(x) - y).mean() < 0.1


def test_a_setting_that_names_no_feature_is_refused():
    with pytest.raises(BlendError, match="categorical_features names 'town'"):
        chosen(booster("sklearn", categorical_features=["town"]), X)
