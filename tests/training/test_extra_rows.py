"""Extra rows, dropped rows and seeds, and what is recorded of a fit."""

from argparse import Namespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from simulation import competition, raw_competition, write
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import ExtraTreeRegressor

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def small(metric=None, columns=None, **init):
    options = {"rows": 60, "test_rows": 20, "columns": columns, "init": {"folds": 3} | init}
    return competition("regression", metric, saved=False, **options)[0]


def folds_seen(comp, **options):
    seen = {}

    def look(fold):
        seen[fold.number] = fold
        return np.full(len(fold.valid_rows), 0.5), np.full(len(comp.test), 0.5)

    comp.fit("look", look, overwrite=True, **options)
    return seen


@pytest.mark.parametrize("as_given", [None, np.asarray, sparse.csr_matrix])
def test_extra_rows_and_a_mask_change_the_training_rows_alone(as_given):
    comp = small(columns={"w": np.arange(60) + 1}, weights="w")
    y, w, keep = comp.y.to_numpy(), comp.train["w"].to_numpy(), comp.y < 21
    extra = pd.DataFrame({"Target": [50, 70], "x": [1, 2], "w": [30.5, 30.5]}, index=[7, 7])
    options = {"extra": extra}
    if as_given:
        x, x_test, x_extra = (as_given(part[["x"]].to_numpy(float)) for part in (comp.train, comp.test, extra))
        options = {"features": x, "test_features": x_test, "extra": (x_extra, extra["Target"])}
    comp.fit("m", DummyRegressor(), train_mask=keep, refit=True, **options)

    def mean(rows):
        return np.average([*y[rows], 50, 70], weights=[*w[rows], 30.5, 30.5])

    for train, valid in comp.split():
        assert comp.load("m").oof[valid] == pytest.approx(mean(train[keep[train]]))
    assert comp.load("m").test == pytest.approx(mean(keep))
    assert [comp.load("m").info["params"][key] for key in ("extra_rows", "dropped_rows")] == [2, (~keep).sum()]


def test_a_copy_of_a_validation_row_is_left_out_of_that_fold():
    comp = small()
    with pytest.warns(kb.BlendWarning, match="repeat a validation row, or nearly: up to 20"):
        seen = folds_seen(comp, extra=comp.train.drop(columns="id")[::-1].astype(np.float32), refit=True)
    for number, (train, _) in enumerate(comp.split()):
        assert np.sort(seen[number].y_train) == pytest.approx(np.sort(comp.y[train].repeat(2)))
    assert len(seen[-1].y_train) == 120


def test_rows_that_are_common_in_train_are_not_taken_for_copies():
    train = pd.DataFrame({"id": range(60), "x": np.arange(60) % 2, "y": np.arange(60) // 30})
    comp = kb.init(write(train, {"id": [60, 61], "x": [0, 1]}), metric="auc", folds=2)
    assert [len(fold.y_train) for fold in folds_seen(comp, extra=train).values()] == [90, 90]


def test_extra_rows_of_a_validation_group_are_left_out():
    comp = small(columns={"g": np.arange(60) % 6}, groups="g")
    seen = folds_seen(comp, extra=pd.DataFrame({"g": list("0123459"), "x": 0, "target": [0, 1, 2, 3, 4, 5, 9]}))
    for number, (train, _) in enumerate(comp.split()):
        assert set(seen[number].y_train[len(train) :]) == {*comp.train["g"][train], 9}


def test_extra_rows_must_come_before_the_validation_rows_and_the_gap():
    days = pd.date_range("2024-01-02", periods=12, freq="2D")
    comp = small(columns={"day": days.repeat(5).strftime("%Y-%m-%d")}, time="day", gap=1)
    every = pd.date_range("2024-01-01", periods=30)
    seen = folds_seen(comp, extra=pd.DataFrame({"day": every, "x": 0, "target": every.day}))
    for number, (train, _) in enumerate(comp.split()):
        last = pd.Timestamp(comp.train["day"][train].max()).day
        assert seen[number].y_train[len(train) :].tolist() == list(range(1, last + 2))
    assert len(seen[-1].y_train) == 90


def test_extra_rows_get_trains_types_and_codes():
    comp = raw_competition(rows=60, folds=2)
    extra = comp.train[:2].assign(x=["1.5", "2"], y=["yes", "no"], when=["2030-01-02", None], colour=["pink", None])
    fold = folds_seen(comp, extra=extra)[0]
    assert fold.x_train.dtypes.equals(fold.x_valid.dtypes)
    assert (fold.y_train[-2:].tolist(), fold.x_train["when"].iloc[-2].year) == ([1, 0], 2030)
    x, x_test = (part[["colour"]].astype("category") for part in (comp.train, comp.test))
    fold = folds_seen(comp, extra=extra, features=x, test_features=x_test)[0]
    assert list(fold.x_test["colour"].cat.categories) == list(fold.x_train["colour"].cat.categories)
    assert fold.x_train["colour"].iloc[-2] == "pink"
    with pytest.raises(kb.BlendError, match="Turn any probabilities into classes"):
        comp.fit("m", Ridge(), extra=extra.assign(y=0.7))


def test_pseudo_labels_go_by_fold():
    comp = small()
    seen = folds_seen(comp, extra=lambda fold: comp.test.assign(target=20 + fold))
    assert [set(seen[number].y_train[40:]) for number in range(3)] == [{20}, {21}, {22}]


@pytest.mark.parametrize("as_given", [lambda rows: rows, lambda rows: lambda fold: rows.copy()])
def test_one_set_of_pseudo_labels_reaches_the_test_predictions_and_not_the_score(as_given):
    comp = small()
    labelled = comp.test.assign(target=22.0)
    with pytest.warns(kb.BlendWarning, match="only the refit"):
        comp.fit("m", DummyRegressor(), extra=as_given(labelled))
    for train, valid in comp.split():
        assert comp.load("m").oof[valid] == pytest.approx(comp.y[train].mean())
    assert comp.load("m").test == pytest.approx(np.r_[comp.y, labelled.target].mean())
    with pytest.raises(kb.BlendError, match="Leave out refit=False"):
        comp.fit("other", DummyRegressor(), extra=labelled, refit=False)


@pytest.mark.parametrize("metric", ["rmse", "auc"])
@pytest.mark.parametrize(
    "blur", [lambda x, noise: x.round(2), lambda x, noise: x + noise / 50, lambda x, noise: x.assign(d=12 * x.d + 40)]
)
def test_a_near_copy_follows_its_rows_fold_and_fresh_rows_are_all_used(metric, blur):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(900, 4)), columns=list("abcd")).assign(id=range(900))
    rows["y"] = random.normal(size=900) if metric == "rmse" else random.integers(0, 2, 900)
    comp = kb.init(write(rows[:300], rows[300:600].drop(columns="y")), metric=metric, folds=3)
    copies = blur(rows[:300][list("abcd")], random.normal(size=(300, 4))).assign(y=rows.y[:300])
    for number, fold in folds_seen(comp, extra=copies).items():
        assert np.allclose(fold.x_train[200:], copies.iloc[comp.split()[number][0], :4])
    assert all(len(fold.y_train) >= 497 for fold in folds_seen(comp, extra=rows[600:]).values())


def test_extra_targets_on_a_log_scale_are_refused():
    comp = small()
    with pytest.raises(kb.BlendError, match="no log or scaling"):
        comp.fit("m", Ridge(), extra=pd.DataFrame({"x": range(60), "target": np.log1p(comp.y)}))


def test_tune_takes_the_options_of_fit():
    comp = small()
    options = {"extra": pd.DataFrame({"x": range(10), "target": 21}), "train_mask": comp.y < 22, "refit": True}
    comp.tune("m", Ridge(), lambda trial: {"alpha": trial.suggest_categorical("alpha", [3])}, trials=1, **options)
    comp.fit("by_hand", Ridge(3), **options)
    assert np.array_equal(comp.load("m_tuned").oof, comp.load("by_hand").oof)
    assert np.array_equal(comp.load("m_tuned").test, comp.load("by_hand").test)


def coarse(random, rows):
    x = random.integers(0, 150, rows)
    return pd.DataFrame({"x": x, "y": (random.random(rows) < 0.3 + 0.4 * (x % 2)) * 1})


def test_which_look_alikes_a_fold_trains_on_does_not_depend_on_its_targets():
    random = np.random.default_rng(0)
    train, extra, seen = coarse(random, 200).assign(id=range(200), fold=np.arange(200) % 2), coarse(random, 300), []
    for number, y in enumerate((train.y, train.y.where(train.fold == 1, 1 - train.y))):
        data = write(train.assign(y=y), {"id": [200, 201], "x": [0, 1]})
        comp = kb.init(data, metric="auc", target="y", folds="fold", artifacts=f"artifacts{number}")
        seen.append(folds_seen(comp, extra=extra)[0])
    assert len(seen[0].y_train) == 400
    assert np.array_equal(seen[0].x_train, seen[1].x_train) and np.array_equal(seen[0].y_train, seen[1].y_train)


def test_a_copy_of_train_does_not_give_a_fold_a_target_that_only_it_has():
    train = coarse(np.random.default_rng(0), 200).assign(id=range(200))
    comp = kb.init(write(train, {"id": [200, 201], "x": [0, 1]}), metric="auc", target="y", folds=2)
    seen = folds_seen(comp, extra=train)
    for number, (rows, _) in enumerate(comp.split()):
        pairs = set(zip(seen[number].x_train["x"], seen[number].y_train, strict=True))
        assert pairs == set(zip(train.x[rows], train.y[rows], strict=True))


def test_extra_targets_in_other_units_are_warned_of():
    comp = small()
    with pytest.warns(kb.BlendWarning, match="in train's units"):
        comp.fit("m", Ridge(), extra=pd.DataFrame({"x": range(30), "target": comp.y.min() - 1}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra": pd.DataFrame({"x": [1]})}, "lacks the target"),
        ({"extra": pd.DataFrame({"target": [1]})}, "lacks the feature 'x'"),
        ({"extra": pd.DataFrame({"x": ["a"], "target": [1]})}, "numbers in train"),
        ({"extra": pd.DataFrame({"x": [1], "target": [np.nan]})}, "has nan in 'target'"),
        ({"extra": (pd.DataFrame({"x": [1, 2]})[::-1], pd.Series([1, 2]))}, "different orders"),
        ({"folds": 3}, "must list the folds"),
        ({"extra": "outside.csv"}, "Give a frame"),
        ({"train_mask": np.arange(60)}, "not positions"),
        ({"train_mask": np.ones(59, bool)}, "each of the 60"),
        ({"train_mask": np.zeros(60, bool)}, "no training row"),
        ({"seeds": 0}, "seeds must be"),
    ],
)
def test_a_slip_in_the_options_is_named(options, message):
    with pytest.raises(kb.BlendError, match=message):
        small().fit("m", Ridge(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"extra": pd.DataFrame({"x": [1], "target": [1]})},
        {"train_mask": np.arange(60) > 0},
        {"seeds": 2},
        {"early_stopping": 2},
    ],
    ids=lambda options: next(iter(options)),
)
def test_folds_run_with_other_options_are_not_joined(options):
    comp, model = small(), LGBMRegressor(n_estimators=2, verbose=-1)
    comp.fit("m", model, folds=[0], **options)
    with pytest.warns(kb.BlendWarning, match="different runs"):
        assert comp.fit("m", model, folds=[1, 2]) is None


@pytest.mark.parametrize("seeds", [3, [7, 8, 9]])
def test_seeds_give_the_mean_of_the_single_models(seeds):
    comp = small("rmsle")
    for seed in (7, 8, 9):
        comp.fit(f"s{seed}", ExtraTreeRegressor(max_depth=2, random_state=seed))
    comp.fit("m", make_pipeline(ExtraTreeRegressor(max_depth=2, random_state=7)), seeds=seeds)
    for part in (0, 1):
        singles = [np.log1p(list(comp.load(f"s{seed}"))[part]) for seed in (7, 8, 9)]
        assert list(comp.load("m"))[part] == pytest.approx(np.expm1(np.mean(singles, axis=0)))


def test_a_function_gets_each_seed_and_seeds_that_change_nothing_are_named():
    comp = small()
    comp.fit("m", lambda fold: (fold.x_valid["x"] + fold.seed, fold.x_test["x"], {"n": fold.seed}), seeds=3)
    assert comp.load("m").oof == pytest.approx(comp.train["x"] + 1)
    assert comp.load("m").info["fold_results"][0] == {"n": 1, "by_seed": [{"n": 0}, {"n": 1}, {"n": 2}]}
    with pytest.warns(kb.BlendWarning, match="same with every seed"):
        comp.fit("ridge", Ridge(), seeds=2)


def test_the_note_the_features_and_the_settings_are_recorded():
    comp, config, api_token = small(), Namespace(shift=1, password="a"), "b"
    comp.fit("m", make_pipeline(StandardScaler(), Ridge(3)), note="scaled")
    info = comp.load("m").info
    assert (info["note"], info["features"]) == ("scaled", ["x"])
    assert [info["params"][f"ridge__{key}"] for key in ("alpha", "random_state")] == [3, 0]
    comp.fit("f", lambda fold: (fold.x_valid["x"] + config.shift + len(api_token), fold.x_test["x"]))
    assert comp.load("f").info["params"] == {"function": "<lambda>", "config.shift": 1}


def test_polars_gives_what_pandas_gives():
    pl = pytest.importorskip("polars")
    comp = small()
    given = {"features": comp.train[["x"]], "test_features": comp.test[["x"]], "extra": comp.train[:5] + 1}
    lazy = {key: pl.from_pandas(frame).lazy() for key, frame in given.items()}
    expected = comp.fit("pandas", Ridge(), train_mask=comp.y < 21, **given)
    assert comp.fit("polars", Ridge(), train_mask=pl.Series(comp.y < 21), **lazy) == expected
    del lazy["extra"]
    assert comp.tune("t", Ridge(), lambda trial: {}, trials=1, **lazy)["score"][0] == comp.fit("plain", Ridge())
