"""Encodings over the whole of train are found, in features and in models, and honest ones pass."""

import numpy as np
import pandas as pd
import pytest

from kaggle_blend.audit.target_encoding import leaking_columns
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import Values
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.tasks.task import Task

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


def test_the_mean_of_a_column_that_gives_the_target_passes():
    train = shops(300).assign(y=lambda table: table.x + table.hour / 100)
    assert not found_in({"mean of x": train.groupby("shop").x.transform("mean")}, train)


def test_the_size_of_a_race_with_one_winner_passes():
    train = shops(300).assign(y=lambda table: 1.0 - table.shop.duplicated())
    assert not found_in({"chance": 1 / train.groupby("shop").y.transform("size")}, train)
