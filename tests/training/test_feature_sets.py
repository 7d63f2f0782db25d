"""Named feature sets, what each adds, and features that are made once for all trials."""

import numpy as np
import pandas as pd
import pytest
from simulation import write
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import kaggle_blend as kb
from kaggle_blend.training import fold_features

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
TRAIN = 300


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 2)), columns=["a", "b"]).assign(id=1_000 + np.arange(400))
    rows["key"] = [f"k{key}" for key in random.integers(0, 100, 400)]
    return rows.assign(y=rows.a + 2 * rows.a * rows.b + random.normal(size=400) / 3)


@pytest.fixture
def comp(rows):
    return kb.init(write(rows[:TRAIN], rows[TRAIN:].drop(columns="y")), metric="rmse", folds=3)


def product(frame):
    return frame.assign(ab=frame.a * frame.b)


@pytest.mark.parametrize("given", ["frames", "function", "sorting function"])
def test_a_set_gives_each_row_its_own_columns(comp, rows, given):
    made = product(rows)[["id", "ab"]]
    if given == "frames":
        columns = comp.save_features("product", made[:TRAIN][::-1], made[TRAIN:].sample(frac=1, random_state=0))
    else:
        columns = comp.save_features(
            "product", product if given == "function" else lambda x: product(x).sort_values("a")
        )
    kb.Competition().fit("m", LinearRegression(), feature_sets="product", refit=True)
    x, y, saved = made[["ab"]], rows.y[:TRAIN], comp.load("m")
    assert saved.oof == pytest.approx(cross_val_predict(LinearRegression(), x[:TRAIN], y, cv=comp.split()))
    assert saved.test == pytest.approx(LinearRegression().fit(x[:TRAIN], y).predict(x[TRAIN:]))
    assert columns == saved.info["features"] == ["ab"] and saved.info["params"]["feature_sets"] == ["product"]
    assert comp.features()["name"].tolist() == ["raw", "auto", "product"]


def test_a_transformer_gives_what_it_would_in_a_pipeline(comp):
    encoder = make_column_transformer((TargetEncoder(target_type="continuous"), ["key"]))
    comp.save_features("encoded", encoder)
    comp.fit("by_name", Ridge(), feature_sets="encoded", refit=True)
    comp.fit("pipeline", make_pipeline(encoder, Ridge()), refit=True)
    assert comp.load("by_name").oof == pytest.approx(comp.load("pipeline").oof, abs=1e-6)
    assert comp.load("by_name").test == pytest.approx(comp.load("pipeline").test, abs=1e-6)


def test_folds_may_make_different_columns_and_ordered_categories_keep_their_order(comp, rows):
    assert (
        len(comp.save_features("hot", make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["key"])))) > 90
    )
    grade = pd.DataFrame({"grade": pd.qcut(rows.a, 3, labels=["poor", "fair", "good"])})
    comp.save_features("grade", grade[:TRAIN], grade[TRAIN:].reset_index(drop=True))
    seen = []
    comp.fit(
        "m",
        lambda fold: seen.append(fold.x_test) or (fold.valid_rows, rows.a[TRAIN:].values),
        feature_sets=["grade", "hot"],
    )
    assert seen[0]["grade"].cat.codes.tolist() == grade["grade"].cat.codes[TRAIN:].tolist()


def test_a_changed_set_is_not_mixed_with_the_old(comp):
    comp.save_features("idea", lambda x: x.assign(f=x.b**3))
    comp.fit("m", Ridge(), feature_sets=["raw", "idea"], folds=[0, 1])
    with pytest.raises(kb.BlendError, match="already saved"):
        comp.save_features("idea", product)
    comp.save_features("idea", product, overwrite=True)
    assert comp.fit("m", Ridge(), feature_sets=["raw", "idea"]) == comp.fit(
        "anew", Ridge(), feature_sets=["raw", "idea"]
    )


def test_a_set_of_columns_that_changed_is_refused(comp, rows):
    comp.save_features("product", product)
    write(rows[:TRAIN].assign(b=rows.b + 1))
    with pytest.raises(kb.BlendError, match="Save it again"):
        kb.Competition().fit("m", Ridge(), feature_sets="product")


def test_an_encoding_over_the_whole_of_train_is_refused_as_a_set_and_as_features(comp, rows):
    leak = pd.DataFrame({"key_mean": rows.key.map(rows[:TRAIN].groupby("key").y.mean())})
    train, test = leak[:TRAIN], leak[TRAIN:].reset_index(drop=True)
    with pytest.raises(kb.BlendError, match="key_mean"):
        comp.save_features("means", train, test)
    with pytest.raises(kb.BlendError, match="key_mean"):
        comp.fit("m", Ridge(), features=train, test_features=test)


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (lambda x: x[1:], "returned 399"),
        (lambda x: x, "0 new columns"),
        (lambda x: product(x).sort_values("a", ignore_index=True), "another order"),
        (Ridge(), "no transform"),
    ],
)
def test_a_slip_is_named(comp, made, message):
    with pytest.raises(kb.BlendError, match=message):
        comp.save_features("idea", made)


def test_ablate_gives_the_difference_of_the_two_models_scores(comp, rows, cli):
    comp.save_features("product", product)
    comp.save_features("noise", lambda x: x.assign(noise=np.sin(1_000 * x.a)))
    found = comp.ablate(LinearRegression(), feature_sets=["product", "noise"]).set_index("name")
    x, y = product(rows).assign(noise=np.sin(1_000 * rows.a))[:TRAIN], rows.y[:TRAIN]
    both, alone = (
        root_mean_squared_error(y, cross_val_predict(LinearRegression(), x[columns], y, cv=comp.split()))
        for columns in (["ab", "noise"], ["noise"])
    )
    assert found.gain["product"] == pytest.approx(alone - both)
    assert found.gain["product"] > found.margin["product"] and found.gain["noise"] < found.margin["noise"]
    assert "helps" in cli("ablate", "linear", "--feature-sets", "raw", "product", "--jobs", 1).out
    assert comp.models().empty and "'ab'" in cli("features").out


def test_trials_share_each_folds_encoding(comp, monkeypatch):
    fits, fit_encoder = [], fold_features.fit_encoder
    monkeypatch.setattr(fold_features, "fit_encoder", lambda *given: fits.append(1) or fit_encoder(*given))
    comp.tune("linear", trials=4, feature_sets="raw", jobs=1)
    assert len(fits) == 3


def test_a_validation_rows_target_never_reaches_its_automatic_features(rows):
    rows["fold"] = np.arange(400) % 2
    seen = []
    for name, y in {"plain": rows.y, "spoilt": rows.y.where(rows.fold == 1, -rows.y)}.items():
        data = write(rows.assign(y=y)[:TRAIN], rows[TRAIN:].drop(columns=["y", "fold"]))
        comp = kb.init(data, metric="rmse", folds="fold", artifacts=name)
        comp.fit("m", comp.estimator("linear"), feature_sets="auto")
        seen.append(comp.load("m").oof[::2])
    assert np.array_equal(*seen)
