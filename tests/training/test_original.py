"""The original data set: how it is matched, what `auto` makes of it, and what it must never give away."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import METRIC_OF, raw_competition, write
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import kaggle_blend as kb
from kaggle_blend.cli.main import main
from kaggle_blend.features.original.boosting import Outputs
from kaggle_blend.features.original.lookups import fit_lookups
from kaggle_blend.training.fold_features import FeatureCache
from kaggle_blend.training.original_use import OriginalColumns, OriginalUse
from kaggle_blend.training.row_copies import copies_among
from kaggle_blend.training.target_rows import function_supervision
from kaggle_blend.training.train import DataOptions
from kaggle_blend.training.trial import Trial
from kaggle_blend.training.worker import FoldJob, run_fold

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def people(count, seed):
    random = np.random.default_rng(seed)
    shop, size = random.integers(0, 150, count), random.normal(size=count).round(4)
    smokes, plan = random.integers(0, 2, count), random.choice(3, count, p=[0.6, 0.3, 0.1])
    effect = 2 * np.random.default_rng(0).normal(size=150)[shop] + size / 2
    return pd.DataFrame(
        {
            "shop": [f"s{number}" for number in shop],
            "size": size,
            "share_paid": random.random(count).round(2),
            "height": random.normal(170, 10, count).round(1),
            "smokes": smokes,
            "plan": plan,
            "travel": random.choice(["On_Foot", "By_Bus"], count),
            "target": (random.random(count) < expit(effect)).astype(int),
        }
    )


def start(original, train=None, **options):
    train = people(300, 1) if train is None else train
    test = people(200, 2).reindex(columns=train.columns).drop(columns="target")
    write(train.assign(id=train.index), test.assign(id=test.index + len(train)))
    return kb.init("data", metric="auc", id="id", target="target", folds=2, original=original, **options)


def used(comp):
    return DataOptions().read(comp._data)[0].original


def test_names_codes_units_and_rounding_are_matched():
    clean = people(800, 3)
    messy = pd.DataFrame(
        {
            "Row#": range(800),
            "TARGET": clean["target"].map({0: "No", 1: "Yes"}),
            "Travel": clean["travel"].str.replace("_", " ").str.lower(),
            "plan": clean["plan"].map({0: "silver", 1: "basic", 2: "gold"}),
            "Smokes": clean["smokes"].map({0: "no", 1: "yes"}),
            "Height (cm)": clean["height"] + 0.012,
            "Share Paid": clean["share_paid"] * 100,
            "sizes": clean["size"],
        }
    )
    messy.to_csv("original.csv.gz", index=False)
    comp = start("original.csv.gz")
    stored = pd.read_parquet("artifacts/original.parquet")
    for name in ("size", "share_paid", "height", "smokes", "plan", "travel", "target"):
        assert stored[name].astype(clean[name].dtype).tolist() == clean[name].tolist(), name
    for words in ("800 rows, with 6 of 7 features", "lacks 'shop'", "not used: 'Row#'", "silver as 0"):
        assert words in str(comp)


def test_flags_match_a_target_of_true_and_false():
    train, original = people(300, 1), people(100, 3)
    comp = start(original, train.assign(target=train["target"] == 1))
    assert used(comp).y.mean() == pytest.approx(original["target"].mean(), abs=0.02)


def test_codes_that_nothing_tells_apart_are_left_out():
    original = people(800, 3)
    comp = start(original.assign(smokes=original["smokes"].map({0: "u", 1: "v"})))
    assert used(comp).x["smokes"].isna().all()
    assert "'smokes' left out" in str(comp)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: frame.assign(target=frame["target"] + 1), "not one of the classes"),
        (lambda frame: frame.drop(columns="target"), "lacks the target"),
        (lambda frame: frame[["target"]].assign(other=1), "none of train's features"),
        (lambda frame: "absent.csv", "no file absent.csv"),
    ],
)
def test_a_wrong_original_is_refused_and_the_earlier_one_stays(change, words):
    digest = used(comp := start(people(100, 3))).digest
    with pytest.raises(kb.BlendError, match=words):
        start(change(people(100, 4)))
    assert used(comp).digest == digest


def test_a_second_init_keeps_it_and_none_clears_it():
    start(None)
    people(100, 3).to_parquet("original.parquet")
    assert main(["init", "data", "--metric", "auc", "--original", "original.parquet"]) == 0
    Path("original.parquet").unlink()
    assert "original.parquet, 100 rows" in str(start(None))
    assert used(start("none")) is None


@pytest.mark.parametrize(
    "disguise",
    [
        lambda rows: rows,
        lambda rows: rows.round(1),
        lambda rows: rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2),
        lambda rows: rows.assign(a=rows["a"] * 2.54),
        lambda rows: rows + np.random.default_rng(0).normal(0, 0.02, rows.shape),
    ],
)
def test_copies_are_found_and_strangers_stay(disguise):
    random = np.random.default_rng(1)
    known, strangers = (pd.DataFrame(random.normal(size=(1000, 7)), columns=list("abcdefg")) for _ in range(2))
    flags = copies_among(known, disguise(pd.concat([known[:200], strangers], ignore_index=True)))
    assert flags[:200].all()
    assert flags[200:].mean() < 0.15


def test_rows_of_train_test_and_extra_are_left_out_whatever_their_label():
    copies = pd.concat([people(300, 1), people(200, 2)])
    comp = start(pd.concat([copies.assign(target=1 - copies["target"]), people(100, 3), people(100, 4)]))
    is_used = pd.read_parquet("artifacts/original.parquet").iloc[:, -1]
    assert not is_used[:500].any()
    assert is_used[500:].sum() == len(used(comp).y) > 180
    assert len(DataOptions(extra=people(100, 4)).read(comp._data)[0].original.y) <= 100


def test_rows_of_trains_groups_or_of_validated_times_are_left_out():
    train, original = people(300, 1).assign(day=np.arange(300) // 10), people(200, 3)
    comp = start(original.assign(day=np.repeat([-5, 29], 100)), train, time="day")
    assert np.flatnonzero(pd.read_parquet("artifacts/original.parquet").iloc[:, -1]).max() == 99
    comp = start(original, groups="shop", artifacts="grouped")
    assert f"{original['shop'].isin(train['shop']).sum()} left out that share a 'shop'" in str(comp)


def test_an_original_row_never_sees_its_own_label():
    random = np.random.default_rng(0)
    once = pd.DataFrame({"key": random.integers(0, 200, 400).astype(float), "x": random.normal(size=400)})
    frame, y = pd.concat([once, once], ignore_index=True), np.tile(random.normal(size=400), 2)
    made = fit_lookups(frame, Outputs(("mean",), y[:, None], "l2"), once)
    for one in made:
        for name, values in one.columns.items():
            assert not np.ptp(values) or np.corrcoef(values, y)[0, 1] < 0.15, name
    new = made[[one.feature.describe().endswith("of key in the original") for one in made].index(True)]
    by_key = pd.Series(y).groupby(frame["key"])
    expected = (by_key.transform("sum") + 5 * y.mean()) / (by_key.transform("size") + 5)
    np.testing.assert_allclose(new.feature.columns(frame)["mean by key in the original"], expected, atol=1e-6)


def test_auto_gains_and_raw_is_untouched():
    def scores(comp):
        model = LogisticRegression(max_iter=300)
        return [comp.fit(name, model, feature_sets=[name], overwrite=True, jobs=1) for name in ("raw", "auto")]

    raw, auto = scores(start(None))
    raw_after, auto_after = scores(comp := start(people(3000, 3)))
    assert raw_after == raw
    assert auto_after > auto + 0.1
    assert roc_auc_score(people(200, 2)["target"], comp.load("auto").test) == pytest.approx(auto_after, abs=0.06)


def test_rows_that_mislead_are_not_trained_on():
    def use(sign):
        train, original = (people(count, seed).drop(columns="shop") for count, seed in ((300, 1), (2000, 3)))
        train["target"] = (np.sin(3 * train["size"]) > 0).astype(int)
        original["target"] = (np.sin(sign * original["size"]) > 0).astype(int)
        return FeatureCache(DataOptions().read(start(original, train)._data)[0], 1)._original.use_in(0)

    assert use(3) != OriginalUse()
    assert use(-11).row_weight == 0


def test_rows_are_flagged_and_weighted_and_new_rows_need_no_original():
    comp = start(people(400, 3))
    data, sets = DataOptions(feature_sets=["auto"]).read(comp._data)
    cache, count = FeatureCache(data, 1), len(data.original.y)
    cache._original._uses[0] = OriginalUse((0, 1), 0.3)
    trial = Trial("m", comp.estimator("lgbm"), feature_sets=sets)
    view = cache.serving(trial, 0)
    made = view.typed(0, sets, function_supervision(view.data, 0))
    assert made.train["is from the original"].tolist() == [0] * 150 + [1] * count
    assert view.data.training_truth(0).weight.tolist() == [1] * 150 + [0.3] * count
    pd.testing.assert_frame_equal(made.fitted.transform(comp.test), made.test)
    assert cache.serving(replace(trial, model=KNeighborsClassifier()), 0).data.training_truth(0).weight is None
    assert len(cache.serving(replace(trial, model=print), 0).data.training_truth(0)) == 150


def test_a_model_takes_the_same_rows_whatever_is_trained_beside_it(monkeypatch):
    monkeypatch.setattr(OriginalColumns, "use_in", lambda *_: OriginalUse((0, 1), 0.3))
    comp = start(people(400, 3))
    comp.save_features(
        "mine", lambda rows: pd.DataFrame({"n": rows["id"] % 7, "c": (rows["id"] % 3).map("abc".__getitem__)})
    )
    comp.fit_built_in("linear", jobs=1)
    comp.fit_built_in("linear", feature_sets=["auto", "mine"], jobs=1)
    assert "is from the original" in comp.load("linear_auto_mine").info["features"]
    comp.blend("mean").to_csv("submission.csv")
    assert comp.reproduce(jobs=1).is_same


def test_a_changed_original_makes_only_automatic_models_stale():
    def statuses(comp):
        runs = [comp.fit_built_in("linear", feature_sets=[name], jobs=1) for name in ("raw", "auto")]
        return [run["status"].item() == "already there" for run in runs]

    statuses(start(people(100, 3)))
    assert statuses(start(people(100, 3))) == [True, True]
    assert statuses(start(people(100, 4))) == [True, False]


@pytest.mark.parametrize("kind", ["regression", "multiclass"])
def test_every_kind_of_column_is_stored_and_read_back(kind):
    raw_competition(kind, folds=2)
    random, train = np.random.default_rng(0), pd.read_csv("data/train.csv")
    original = train.apply(lambda column: random.permutation(column.to_numpy())).assign(x=random.normal(size=240))
    comp = kb.init("data", metric=METRIC_OF[kind], original=original)
    assert "lacks" not in str(comp)
    data, sets = DataOptions(feature_sets=["auto"]).read(comp._data)
    for name in ("colour", "town", "seat", "when"):
        assert data.original.x[name].isin(data.types.conform(data.x)[name]).all(), name
    assert run_fold(FeatureCache(data, 1), FoldJob(Trial("m", comp.estimator("lgbm"), feature_sets=sets), 0), 1).seeds


def test_kept_models_predict_without_the_original(monkeypatch):
    monkeypatch.setattr(OriginalColumns, "use_in", lambda *_: OriginalUse((0, 1), 0.3))
    comp = start(people(400, 3))
    comp.fit_built_in("lgbm", keep_models=True, jobs=1)
    comp.blend().to_csv("submission.csv")
    Path("artifacts/original.parquet").unlink()
    predicted = kb.Competition().predict(comp.test)
    np.testing.assert_allclose(predicted["target"], pd.read_csv("submission.csv")["target"], atol=1e-5)
