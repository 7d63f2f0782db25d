"""What `init` makes of targets, groups and candidates."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from simulation import as_text, write
from sklearn import metrics
from sklearn import model_selection as splitters
from sklearn.linear_model import Ridge

import kaggle_blend as kb

N = 60
RANDOM = np.random.default_rng(0)
TRAIN = pd.DataFrame({"id": np.arange(N), "x": RANDOM.normal(size=N), "g": np.arange(N) // 4})
TEST = TRAIN[:12].assign(id=100 + np.arange(12))
Y, P = np.arange(N) % 2, RANDOM.random(N)


def init(answers, metric, sample=None, **options):
    sample = None if sample is None else {"id": TEST["id"], **sample}
    return kb.init(write(TRAIN.assign(**answers), TEST, sample), metric=metric, **options)


def test_cells_that_may_be_classes_or_lists_must_be_settled():
    cells = np.resize([f"{first} {second}" for first in "abcd" for second in "wxyz"], N)
    with pytest.raises(kb.BlendError, match="one class or lists labels"):
        init({"y": cells}, "f1_macro")
    assert "multiclass, 16 classes" in str(init({"y": cells}, "f1_macro", separator=""))
    assert "label sets, 8 labels" in str(init({"y": cells}, "f1_macro", separator=" "))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a", "b", "a b", "c", "b c"], "label sets, 3 labels"),
        (["10 2", "2", "3 10 7"], "label sets, 4 labels"),
        (["New York;Oslo", "Oslo", "New York", "Rome;Oslo", "Rome"], "label sets, 3 labels"),
        (["Very High", "Very Low", "High", "Low", "Medium"], "multiclass, 5 classes"),
        (["light rain", "heavy rain", "rain", "light snow", "heavy snow", "snow"], "multiclass, 6 classes"),
        (["red fox", "red panda", "grey fox", "grey panda", "red wolf", "grey wolf"], "multiclass, 6 classes"),
        (["Approved", "Not Approved"], "binary"),
        (["Smith, J", "Jones, K", "Smith, K"], "multiclass, 3 classes"),
    ],
)
def test_label_sets_are_told_from_class_names(cells, expected):
    assert f"({expected})" in str(comp := init({"y": np.resize(cells, N)}, "f1_macro"))
    assert comp.train["y"].tolist() == np.resize(cells, N).tolist()


def test_the_separator_settles_what_is_not_evident():
    cells = {"y": np.resize(["cat", "dog", "cat bird"], N)}
    assert "label sets" in str(init(cells, "f1_macro", separator=" "))
    assert "multiclass" in str(init({"y": np.resize(["a", "b", "a b"], N)}, "f1_macro", separator=""))
    assert "label sets" in str(kb.init("data", metric="f1_macro", separator="none"))


def test_fractions_are_classes_if_the_sample_has_a_column_for_each():
    halves = {"y": np.arange(N) % 3 / 2}
    assert "3 classes" in str(init(halves, "logloss", {"y_0.0": 0.3, "y_0.5": 0.3, "y_1.0": 0.3}))
    assert "fractional labels" in str(init(halves, "logloss", {"y": 0.5}))


def test_empty_cells_are_counted_and_not_scored():
    comp = init({"y": np.where(np.arange(N) < 7, np.nan, Y)}, "auc")
    assert "7, not trained on or scored" in str(comp)
    assert comp.score(P) == pytest.approx(metrics.roc_auc_score(Y[7:], P[7:]))
    assert (comp.y.isna().sum(), len(comp.train)) == (7, N)


@pytest.mark.filterwarnings("ignore:.m. predicts 0")
def test_by_and_target_weights_are_kept_cleared_and_part_of_the_score(cli):
    answers, oof = {"a": P, "b": 3 * P}, np.zeros((N, 2))
    init(answers, "rmse", {"a": 0, "b": 0}).save("m", oof=oof)
    cli("init", "data", "--metric", "rmse", "--target-weights", "b=3")
    plain = np.sqrt(np.mean(P**2))
    assert kb.init("data", metric="rmse").models()["score"][0] == pytest.approx(plain * (1 + 3 * 3) / 4)
    assert kb.init("data", metric="rmse", target_weights="none").models()["score"][0] == pytest.approx(2 * plain)
    comp = kb.init("data", metric="rmse", by="g", artifacts="other")
    assert comp.score(oof) == pytest.approx(2 * np.sqrt(np.mean(P.reshape(-1, 4) ** 2, axis=1)).mean())
    assert all(not set(TRAIN["g"][fit]) & set(TRAIN["g"][held]) for fit, held in comp.split())


@pytest.mark.parametrize(
    ("answers", "metric", "options", "message"),
    [
        ({"a": P, "b": P}, "rmse", {"target": ["a", "b"], "target_weights": {"c": 1}}, "names 'c'"),
        ({"a": P, "b": P}, "rmse", {"target": ["a", "b"], "target_weights": {"a": -1}}, "from 0 up"),
        ({"a": P, "b": P}, "rmse", {"target": ["a", "b"], "target_weights": [1, 2]}, "each name a number"),
        ({"t": P, "e": Y, "f": Y}, "c_index", {}, "could be 'e', 'f'.*event="),
        ({"t": P, "e": 2 * Y}, "c_index", {"event": "e"}, "'e' holds '2'"),
        ({"t": P, "e": Y}, "rmse", {"event": "e"}, "no use for event="),
        ({"y": Y}, "auc", {"by": np.arange(N)}, "name of one train column"),
        ({"y": Y}, "auc", {"folds": splitters.RepeatedKFold(n_splits=2, n_repeats=2)}, "more than one fold"),
        ({"y": Y}, "auc", {"folds": splitters.TimeSeriesSplit(3, max_train_size=9)}, "max_train_size"),
        ({"y": Y}, "auc", {"folds": splitters.GroupKFold(3)}, "groups="),
        ({"y": Y}, "auc", {"folds": [0, 1]}, "train has 60 rows"),
        ({"y": Y}, "auc", {"folds": 2.5}, "a count"),
    ],
)
def test_what_does_not_fit_is_refused(answers, metric, options, message):
    with pytest.raises(kb.BlendError, match=message):
        init(answers, metric, **options)


@pytest.mark.parametrize(
    ("splitter", "options"),
    [
        (splitters.StratifiedKFold(3, shuffle=True, random_state=7), {}),
        (splitters.GroupKFold(4), {"groups": "g"}),
        (splitters.TimeSeriesSplit(3, gap=2, test_size=10), {}),
        (splitters.PredefinedSplit(np.arange(N) % 3 - 1), {}),
    ],
)
def test_a_splitters_folds_are_kept_exactly(splitter, options):
    expected = list(splitter.split(TRAIN, Y, TRAIN["g"] if options else None))
    np.testing.assert_equal(init({"y": Y}, "auc", folds=splitter, **options).split(), expected)
    np.testing.assert_equal(kb.init("data", metric="logloss").split(), expected)
    np.testing.assert_equal(kb.init("data", metric="auc", folds=iter(expected)).split(), expected)
    assert len(kb.init("data", metric="auc", folds="none").split()) == 5


def test_with_a_time_column_a_splitter_splits_the_timestamps():
    day = (N - 1 - np.arange(N)) // 4
    comp = init({"y": Y, "day": day}, "auc", folds=splitters.TimeSeriesSplit(2, test_size=3, gap=1), time="day")
    days = [(set(day[fit]), set(day[held])) for fit, held in comp.split()]
    assert days == [(set(range(8)), {9, 10, 11}), (set(range(11)), {12, 13, 14})]


def test_a_metric_that_reads_the_target_otherwise_is_refused_while_models_are_saved():
    comp = init({"a": Y, "b": 1 - Y}, "auc", {"a": 0.5, "b": 0.5})
    comp.save("m", oof=(oof := np.column_stack([P, 1 - P])))
    with pytest.raises(kb.BlendError, match=r"how the target is read, from binary.* to one-hot"):
        kb.init("data", metric="logloss")
    comp.remove("m")
    assert kb.init("data", metric="logloss").score(oof) == pytest.approx(metrics.log_loss(Y, P))


@pytest.mark.parametrize(
    ("name", "event", "options"),
    [
        *((name, 0, {}) for name in ("censored", "is_censored", "RightCensored", "alive", "CNSR", "event_free")),
        *((name, 0, {}) for name in ("still_active", "lost_to_follow_up")),
        *((name, 1, {}) for name in ("died", "status", "uncensored", "not_censored")),
        ("censored", 0, {"event": "censored"}),
        ("censored", 1, {"positive": 1}),
        ("cens", 0, {"positive": 0}),
    ],
)
def test_the_event_column_is_read_as_its_name_says(name, event, options):
    comp = init({"time": P, name: Y}, "c_index", {"risk": 0}, **options)
    risk = np.random.default_rng(0).normal(size=N)
    pairs = (event == Y)[:, None] & (P[:, None] < P)
    assert comp.score(risk) == pytest.approx((risk[:, None] > risk)[pairs].mean())
    assert np.array_equal(kb.Competition().train[name], Y)
    assert np.array_equal(comp.y[name], Y)


@pytest.mark.parametrize("censored", [0, 1])
def test_rows_cut_off_together_show_which_value_is_censored(censored):
    times = np.where(np.arange(N) < 15, 2, P)
    flags = np.where(times == 2, censored, Y)
    comp = init({"time": times, "censor": flags}, "c_index", {"risk": 0})
    assert np.array_equal(comp._artifacts.truth.y[:, 1], flags != censored)


@pytest.mark.parametrize(
    "labels",
    [
        ["low", "medium", "high"],
        ["Low Risk", "High Risk"],
        ["poor", "fair", "good", "Very Good"],
        ["class_2", "class_10", "class_11"],
        ["Not Approved", "Approved"],
    ],
)
def test_words_are_numbered_by_their_meaning(labels):
    y = np.resize(labels, N)
    form = init(
        {"y": y}, "accuracy", {"y": np.resize(range(len(labels)), len(TEST))}
    )._artifacts.manifest.submission_format
    assert dict(zip(form.class_labels, map(int, form.codes), strict=True)) == {w: n for n, w in enumerate(labels)}
    if len(labels) > 2:
        assert list(init({"y": y}, "qwk", {"y": labels[0]}).classes) == labels


def test_the_sample_completes_the_metrics_name():
    with pytest.warns(kb.BlendWarning, match="taken to mean map@2"):
        init({"y": np.resize(list("abc"), N)}, "MAP@{K}", {"y": "a b"})
    with pytest.warns(kb.BlendWarning, match="taken to mean pinball@0.05,0.5"):
        init({"y": P}, "pinball", {"p50": 0, "p05": 0})


def test_a_melted_sample_with_no_test_file_and_some_cells_left_out():
    cells = ["1.2_all", "1.2_C1_all", "1.3_C1_all", "1.3_all", "1.4_all"]
    write({"study_id": np.arange(N), "C1_all": Y, "all": 1 - Y}, None, {"row_id": cells, "p": 0.5})
    comp = kb.init("data", metric="auc")
    comp.to_csv(np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]), "submission.csv")
    assert as_text().to_dict("list") == {"row_id": cells, "p": ["0.2", "0.1", "0.3", "0.4", "0.6"]}
    assert not comp.check("submission.csv")
    as_text().replace("0.3", "").to_csv("holes.csv", index=False)
    assert "data row 3" in comp.check("holes.csv")[0].message


def test_a_melted_sample_may_count_its_rows_and_spell_labels_as_truth_values():
    sample = {"row": range(24), "id": np.repeat(TEST["id"], 2), "bird": ["b", "a"] * 12, "heard": False}
    write(TRAIN.assign(y=np.resize(["a", "b", "a b"], N)), TEST, sample)
    comp = kb.init("data", metric="f1_macro")
    comp.to_csv(np.tile([1, 0], (12, 1)), "submission.csv")
    assert as_text()[:2].to_numpy().tolist() == [["0", "100", "b", "False"], ["1", "100", "a", "True"]]


def candidates(sample_users=("u9", "u1", "u2")):
    train = {"user": np.arange(N) // 4, "item_id": np.arange(N) % 7, "x": P, "bought": np.arange(N) % 4 // 3}
    test = {"user": ["u1", "u2", "u1", "u1"], "item_id": [5, 5, 16, 7], "x": [0.1, 0.2, 0.9, 0.5]}
    write(train, test, {"user": sample_users, "items": "005,016"})


def test_candidates_are_inferred_listed_checked_and_replayed():
    candidates()
    with pytest.warns(kb.BlendWarning, match="lists will be empty"):
        comp = kb.init("data", metric="map@2")
    assert "best 2 of 'item_id'" in str(comp)
    comp.save("m", oof=comp.y + P, test=comp.test["x"].to_numpy())
    (blend := comp.blend(keep="m")).to_csv("submission.csv")
    assert as_text().to_numpy().tolist() == [["u9", ""], ["u1", "016,007"], ["u2", "005"]]
    assert not comp.check("submission.csv")
    artifacts = comp._artifacts
    read = artifacts.manifest.submission_format.read(
        artifacts.submission_rows, pa.table(as_text()[::-1].to_dict("list"))
    )
    assert read.ravel().tolist() == [0, 1, 1, 0.5]
    as_text().replace({"016,007": "16,007", "005": "005,005"}).to_csv("wrong.csv", index=False)
    assert [finding.code for finding in comp.check("wrong.csv")] == ["unknown-labels", "repeated-guesses"]
    shutil.copy(blend.save("kept"), "kept.parquet")
    fresh = pd.DataFrame({"user": ["b", "a", "b", "b"], "item_id": [1, 2, 3, 4], "m": [0.5, 0.1, 0.2, 1.5]})
    kb.load_blend("kept.parquet").to_csv("fresh.csv", test=fresh)
    assert as_text("fresh.csv").to_numpy().tolist() == [["b", "004,001"], ["a", "002"]]


def test_test_groups_that_the_sample_lacks_are_refused():
    candidates(["u1"])
    with pytest.raises(kb.BlendError, match=r"1 value of 'user' that .* lacks"):
        kb.init("data", metric="map@2")


def test_rows_of_a_unit_are_averaged_and_scored_once():
    y = np.arange(N) // 4 % 2
    write(TRAIN.assign(y=y), TEST, {"g": [2, 0, 1], "y": 0.5})
    comp = kb.init("data", metric="logloss")
    assert comp.score(P) == pytest.approx(metrics.log_loss(y[::4], P.reshape(-1, 4).mean(axis=1)))
    comp.to_csv(P[:12], "submission.csv")
    np.testing.assert_allclose(pd.read_csv("submission.csv")["y"], P[:12].reshape(3, 4).mean(axis=1)[[2, 0, 1]])
    assert all(not set(TRAIN["g"][fit]) & set(TRAIN["g"][held]) for fit, held in comp.split())
    write(TRAIN.assign(y=Y))
    with pytest.warns(kb.BlendWarning, match="differs within some 'g'"):
        assert kb.init("data", metric="logloss").score(P) == pytest.approx(metrics.log_loss(Y, P))


def test_slips_in_the_files_are_named():
    with pytest.raises(kb.BlendError, match="row of totals"):
        init({"id": [*map(str, range(N - 1)), "Total"], "y": P}, "rmse", {"y": 0})
    with pytest.raises(kb.BlendError, match="'CAT' in 'y'"):
        init({"y": ["CAT", *["cat", "dog", "eel"] * N][:N]}, "logloss", dict.fromkeys(["cat", "dog", "eel"], 0.3))
    with pytest.raises(kb.BlendError, match="lists in brackets"):
        init({"y": ["['a', 'b']", "[]", "['b']"] * (N // 3)}, "f1_samples", {"y": "['a']"})
    with pytest.raises(kb.BlendError, match="no 'id' in data row 1"):
        init({"y": ["a", "b", "c"] * (N // 3)}, "logloss", {"id": [None, *TEST["id"][1:]], "a": P[:12], "b": 0, "c": 0})
    with pytest.raises(kb.BlendError, match=r"Cannot tell whether 'cens'.*--positive 0"):
        init({"time": P, "cens": Y}, "c_index", {"risk": 0})


def test_a_melted_sample_may_be_for_groups_under_any_name():
    train = TRAIN.assign(z=0.5, w=0.5, bag=[f"s{g}" for g in TRAIN.g], a=TRAIN.g % 2, b=TRAIN.g // 2 % 2).drop(
        columns="g"
    )
    test = train[:12].drop(columns=["a", "b"]).assign(id=TEST["id"])
    sample = {"row_id": [f"s{g}_{name}" for g in range(3) for name in "ab"], "p": 0.5}
    written = pd.read_csv(kb.init(write(train, test, sample), metric="logloss").to_csv(P[:24].reshape(12, 2)))
    assert written["p"].to_numpy() == pytest.approx(P[:24].reshape(3, 4, 2).mean(axis=1).ravel())


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
def test_quantiles_keep_their_levels_and_their_cells():
    sample = pd.DataFrame({"row": [f"{row}_{level}" for row in TEST["id"] for level in (0.1, 0.5, 0.9)], "y": 0.0})
    asked, values = np.arange(36) % 7 != 3, 50 * P[:, None] + [-1, 0, 1]
    data = write(TRAIN.assign(y=50 * P + TRAIN.x), TEST, sample[asked])
    comp = kb.init(data, metric="pinball")
    np.save("oof.npy", values)
    sample.assign(y=values[:12].ravel())[asked].to_csv("theirs.csv", index=False)
    comp.add(name="a", oof="oof.npy", test="theirs.csv")
    assert comp.blend("mean").to_frame()["y"].to_numpy() == pytest.approx(values[:12].ravel()[asked])
    with pytest.raises(kb.BlendError, match="same for each quantile"):
        comp.blend(Ridge())
    with pytest.raises(kb.BlendError, match="would change the task"):
        kb.init(data, metric="pinball@0.2,0.5,0.8", sample="none")
    with pytest.raises(kb.BlendError, match=r"holds 'y_0\.1'"):
        kb.init(data, metric="pinball@0.2,0.5,0.8", sample="none", artifacts="other").add("artifacts")


def test_the_labels_of_label_sets_may_name_the_columns():
    comp = init({"tags": ["a", "b", "a b"] * (N // 3)}, "f1_micro", {"tags": "a"})
    values = np.column_stack([np.arange(N) % 3 != 1, np.arange(N) % 3 != 0]) * 0.3 + P[:, None] * 0.7
    comp.save("m", oof=values[:, ::-1], test=values[:12, ::-1], classes=["b", "a"])
    assert comp.load("m").oof == pytest.approx(values)
