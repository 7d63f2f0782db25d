"""Encodings over the whole of train are found, in features and in models, and honest ones pass."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from simulation import write
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import TargetEncoder

import kaggle_blend as kb
from kaggle_blend.audit.levels import levels_in
from kaggle_blend.audit.target_encoding import leaking_columns
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import Values
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.tasks.task import Task

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
ROWS = 2_000


def shops(levels, binary=False, effect=0.5, rows=ROWS):
    random = np.random.default_rng(levels)
    shop, x = random.integers(0, levels, rows), random.normal(size=rows)
    level = random.normal(size=levels)[shop]
    y = x + effect * level + random.normal(size=rows)
    table = pd.DataFrame({"shop": shop.astype(str), "x": x, "size": level, "y": (y > 0) * 1 if binary else y + 10})
    return table.assign(day=random.integers(0, 15, rows), hour=random.integers(0, 12, rows))


def encoded(fitted, rows, smoothing=0, key="shop"):
    sums, counts = (rows[key].map(fitted.groupby(key).y.agg(how)).fillna(0) for how in ("sum", "count"))
    return ((sums + smoothing * fitted.y.mean()) / (counts + smoothing)).fillna(fitted.y.mean())


def out_of_fold(train, folds, smoothing=0):
    return pd.concat(encoded(train[folds != k], train[folds == k], smoothing) for k in set(folds)).sort_index()


def found_in(features, train):
    truth = GroundTruth(Task(Values(Continuous(("y",)))), train.y.to_numpy(float))
    return leaking_columns(pd.DataFrame(features), train, truth)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("levels", [30, 600, 5_000])
def test_only_features_from_the_whole_target_are_named(levels, binary):
    train = shops(levels, binary, effect=2)
    by_shop = train.groupby("shop")
    leaking = {
        "mean": encoded(train, train),
        "smoothed": encoded(train, train, 20).astype("float32"),
        "sum": by_shop.y.transform("sum"),
        "pair": train.groupby(["day", "hour"]).y.transform("mean"),
        "binned": train.groupby(train.x.round(2)).y.transform("mean"),
    }
    honest = {
        "out of fold": out_of_fold(train, np.arange(ROWS) % 5, 10),
        "count": by_shop.y.transform("size"),
        "true effect": train["size"] * 3,
        "strong": train.y + np.random.default_rng(0).normal(size=ROWS) / 100,
        "mean of x": by_shop.x.transform("mean"),
        "lag": by_shop.y.shift(),
        "text": train.shop,
    }
    found = found_in(leaking | honest, train)
    assert list(found) == list(leaking)
    assert "by 'shop' over" in found["mean"] and "by 'day' and 'hour' over" in found["pair"]


def with_rare_shops(rows, seed=0):
    """Many shops have one row, and a few have hundreds. One row in ten is positive."""
    random = np.random.default_rng(seed)
    shop, x = random.zipf(1.25, rows) % 20_000, random.normal(size=rows)
    effect = random.normal(size=20_000)[shop]
    return pd.DataFrame({"shop": shop, "x": x, "y": (x + effect + random.normal(size=rows) > 2.2) * 1}), effect


def test_an_encoding_that_is_smoothed_by_each_levels_variance_is_named():
    train, effect = with_rare_shops(ROWS)
    features = {"mean": TargetEncoder().fit(train[["shop"]], train.y).transform(train[["shop"]])[:, 0], "true": effect}
    assert list(found_in(features, train)) == ["mean"]


@pytest.mark.parametrize("peers", [[], ["in each fold", "true effect"]])
def test_trees_that_read_the_target_of_rows_alone_in_their_level_are_left_out(peers, monkeypatch):
    monkeypatch.setattr("kaggle_blend.audit.encoded_models.leak_in", lambda *_: None)
    table, effect = with_rare_shops(8_000)
    table.insert(0, "id", table.index)
    write(train := table[:4_000], table[4_000:].drop(columns="y"))
    comp, tests = kb.init("data", metric="auc", id="id", target="y"), {}
    oof = {name: np.empty(len(train)) for name in ("whole", *peers)}
    for fitted, held in comp.split():
        halves = train.iloc[fitted[::2]], fitted[1::2]
        inputs = {
            "whole": (encoded(train, table, 20), fitted),
            "in each fold": (encoded(halves[0], table, 20), halves[1]),
            "true effect": (effect, fitted),
        }
        for name in oof:
            x, rows = np.c_[table.x, table.shop, inputs[name][0]], inputs[name][1]
            model = LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1).fit(x[rows], train.y.iloc[rows])
            predicted = model.predict_proba(x)[:, 1]
            oof[name][held], tests[name] = predicted[held], [*tests.get(name, []), predicted[4_000:]]
    for name in oof:
        comp.save(name, oof=oof[name], test=tests[name])
    assert left_out(comp) == {"whole": "leak"}
    assert any("alone in their level" in finding.message for finding in comp.check())


def left_one_out(train):
    by_shop = train.groupby("shop").y
    return ((by_shop.transform("sum") - train.y) / (by_shop.transform("size") - 1)).fillna(train.y.mean())


@pytest.mark.parametrize("binary", [False, True])
def test_a_feature_that_leaves_out_only_its_own_row_is_named(binary):
    train = shops(100, binary)
    features = {"one out": left_one_out(train), "fold out": out_of_fold(train, np.arange(ROWS) % 10)}
    found = found_in(features, train)
    assert list(found) == ["one out"]
    assert "by 'shop' over all of train's other rows" in found["one out"]


def test_trees_on_a_mean_that_leaves_each_row_out_are_left_out():
    train = shops(30, binary=True)
    comp, test = with_honest_models(train, binary=True)
    x, x_test = np.c_[train.x, left_one_out(train)], np.c_[test.x, encoded(train, test) + 0.007]
    model = LGBMClassifier(n_estimators=60, min_child_samples=5, verbose=-1, n_jobs=1)
    oof = cross_val_predict(model, x, train.y, cv=comp.split(), method="predict_proba")
    comp.save("one out", oof=oof[:, 1], test=model.fit(x, train.y).predict_proba(x_test)[:, 1])
    assert left_out(comp) == {"one out": "leak"}
    assert any("within its levels" in finding.message for finding in comp.check())


def test_the_mean_of_a_column_that_gives_the_target_passes():
    train = shops(300).assign(y=lambda table: table.x + table.hour / 100)
    assert not found_in({"mean of x": train.groupby("shop").x.transform("mean")}, train)


def test_the_size_of_a_race_with_one_winner_passes():
    train = shops(300).assign(y=lambda table: 1.0 - table.shop.duplicated())
    assert not found_in({"chance": 1 / train.groupby("shop").y.transform("size")}, train)


def with_honest_models(train, binary=False, features=True):
    """The test rows are train's with new values of `x`."""
    random = np.random.default_rng(1)
    test = train.drop(columns="y").assign(x=random.normal(size=ROWS))
    parts = [part.assign(id=start + np.arange(ROWS)) for start, part in ((5, train), (9_000, test))]
    write(*(part if features else part.filter(["id", "y"]) for part in parts))
    comp = kb.init("data", metric="auc" if binary else "rmse", id="id", target="y")
    for name in "abc":
        oof, on_test = (part.x.to_numpy() + 0.2 * random.normal(size=ROWS) for part in (train, test))
        comp.save(name, oof=expit(oof) if binary else oof + 10, test=expit(on_test) if binary else on_test + 10)
    return comp, test


def left_out(comp):
    return {finding.model: finding.code for finding in comp.check() if finding.action == "left out"}


@pytest.mark.parametrize(("binary", "levels", "key"), [(False, 150, "shop"), (True, 900, "shop"), (False, 5, "pair")])
def test_a_model_with_an_encoding_of_all_rows_is_left_out(binary, levels, key):
    train = shops(levels, binary, effect=0.2)
    comp, test = with_honest_models(train, binary)
    train, test = (part.assign(pair=part.day * 12 + part.hour) for part in (train, test))
    x, x_test = (np.c_[part.x, encoded(train, part, 2, key)] for part in (train, test))
    oof = cross_val_predict(Ridge(), x, train.y, cv=comp.split())
    comp.save("real", oof=oof.clip(0, 1 if binary else None), test=Ridge().fit(x, train.y).predict(x_test).clip(0))
    comp.save("alone", oof=x[:, 1], test=x_test[:, 1])
    assert left_out(comp) == {"real": "leak", "alone": "leak"}
    assert comp.blend().test == pytest.approx(comp.blend(models=["a", "b", "c"]).test)


@pytest.mark.parametrize("seed", [None, 3])
def test_a_model_that_encodes_out_of_fold_stays_on_any_folds(seed):
    train = shops(400)
    comp, test = with_honest_models(train)
    folds = np.empty(ROWS, int)
    for fold, (_, held) in enumerate(comp.split()):
        folds[held] = fold
    folds = folds if seed is None else np.random.default_rng(seed).permutation(folds)
    comp.save("honest", oof=(train.x + out_of_fold(train, folds)).values, test=(test.x + encoded(train, test)).values)
    assert left_out(comp) == {}


def test_a_public_score_shows_a_leak_that_the_files_cannot():
    train = shops(150, effect=0)
    comp, test = with_honest_models(train, features=False)
    comp.save("leaky", oof=(0.7 * train.x + 0.3 * train.y + 7).values, test=(test.x + 10).values)
    comp.remove("c")
    answers = test.x + 10 + np.random.default_rng(2).normal(size=ROWS)
    assert left_out(comp) == {}
    for name in ("a", "b", "leaky"):
        comp.record(name, public=np.sqrt(np.mean((comp.load(name).test - answers)[:400] ** 2)))
    assert left_out(comp) == {"leaky": "leak"}
    comp.save("leaky", oof=(train.x + 10).values, test=(test.x + 10).values, overwrite=True)
    assert left_out(comp) == {}


def test_a_pair_formed_on_a_sample_keeps_its_levels_whole(monkeypatch):
    monkeypatch.setattr("kaggle_blend.audit.levels.MAX_PAIRED_ROWS", 1_000)
    table = pd.DataFrame(np.random.default_rng(0).integers(0, (40, 10), (8_000, 2)), columns=["a", "b"])
    pair = levels_in(table)[-1]
    sizes = table.groupby(["a", "b"])["a"].transform("size").to_numpy()
    assert pair.key == "'a' and 'b'" and 1_000 <= len(pair.rows) < 1_300
    assert pair.counts[pair.codes].tolist() == sizes[pair.rows].tolist()
