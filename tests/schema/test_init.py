import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import as_text, competition, write
from sklearn.model_selection import StratifiedKFold

import kaggle_blend as kb

TRAIN = pd.DataFrame({"Id": range(20), "x": np.arange(20) / 4, "Sold": np.arange(20) % 2})
TEST = pd.DataFrame({"Id": [21, 20], "x": [0.5, 1.5]})
SAMPLE = pd.DataFrame({"Id": [20, 21], "Sold": 0})


def submitted(comp, test, oof=None):
    comp.save("m", oof=0.3 + 0.4 * comp.codes if oof is None else oof, test=test)
    return Path(comp.blend().to_csv()).read_text()


@pytest.mark.parametrize(
    "packing", ["plain", "gzip", "parquet", "zip", "zip in a folder", "zips in a zip", "subfolder"]
)
def test_files_are_found_however_they_are_packed(packing):
    data = Path(write(TRAIN, TEST, SAMPLE, "data/inner" if packing == "subfolder" else "data").split("/")[0])
    for path in list(data.glob("*.csv")) if packing in ("gzip", "parquet", "zips in a zip") else ():
        frame = pd.read_csv(path)
        frame.to_parquet(path.with_suffix(".parquet")) if packing == "parquet" else frame.to_csv(
            f"{path}.{'gz' if packing == 'gzip' else 'zip'}", index=False
        )
        path.unlink()
    if packing.startswith("zip"):
        Path("download").mkdir()
        archive = shutil.make_archive("download/competition", "zip", data)
        shutil.rmtree(data)
        data = "download" if packing == "zip in a folder" else archive
    comp = kb.init(data, metric="auc")
    assert comp.train.equals(TRAIN)
    assert submitted(comp, [0.25, 0.125]) == "Id,Sold\n20,0.125\n21,0.25\n"


def test_the_default_folds_are_those_of_public_notebooks():
    comp, made = competition(saved=False)
    theirs = StratifiedKFold(5, shuffle=True, random_state=42).split(made.y, made.y)
    assert all(np.array_equal(a[1], b[1]) for a, b in zip(comp.split(), theirs, strict=True))


@pytest.mark.parametrize(
    ("labels", "shown", "wanted"),
    [(["False", "True"], "False", "True"), (["FALSE", "TRUE"], "False", "True"), (["0.0", "1.0"], "0", "1"),
     (["NA", "None"], "NA", "None"), (["007", "08"], "007", "08"), (["9", "10"], "9", "10")],
)  # fmt: skip
def test_labels_are_spelt_as_the_sample_spells_them(labels, shown, wanted):
    comp = kb.init(write(TRAIN.assign(Sold=labels * 10), TEST, SAMPLE.assign(Sold=shown)), metric="accuracy")
    assert submitted(comp, [0.9, 0.1]) == f"Id,Sold\n20,{shown}\n21,{wanted}\n"


def test_the_positive_class_can_be_chosen():
    comp = kb.init(write(TRAIN.assign(Sold=["ill", "well"] * 10), TEST, SAMPLE), metric="f1", positive="ill")
    assert comp.classes.tolist() == ["well", "ill"]
    assert comp.y[:2].tolist() == comp.train["Sold"][:2].tolist() == ["ill", "well"]


@pytest.mark.parametrize(
    ("train", "test", "sample", "wanted"),
    [
        (TRAIN, TEST, None, "Id,Sold\n21,0.25\n20,0.125\n"),
        (TRAIN, TEST, SAMPLE.rename(columns={"Sold": "p", "Id": "row"}), "row,p\n20,0.125\n21,0.25\n"),
        (TRAIN, TEST, {"Id": [20, 21], "is_1": 0, "is_0": 1}, "Id,is_1,is_0\n20,0.125,0.875\n21,0.25,0.75\n"),
        (TRAIN, TEST.assign(Sold=None), SAMPLE, "Id,Sold\n20,0.125\n21,0.25\n"),
        (TRAIN.drop(columns="Id"), TEST, SAMPLE, "Id,Sold\n20,0.125\n21,0.25\n"),
        (TRAIN.drop(columns="Id"), TEST[["x"]], {"ImageId": [1, 2], "Label": 0}, "ImageId,Label\n1,0.25\n2,0.125\n"),
        (TRAIN.drop(columns="Id"), TEST[["x"]], {"Sold": [0, 0]}, "Sold\n0.25\n0.125\n"),
        (TRAIN, TEST, {"Id": [20, 21], "x": [1.5, 0.5], "Sold": 0}, "Id,x,Sold\n20,1.5,0.125\n21,0.5,0.25\n"),
    ],
    ids=["no sample", "other names", "a column a class", "blank target", "no train id", "counter", "no id", "two ids"],
)
def test_the_submission_takes_the_samples_shape(train, test, sample, wanted):
    assert submitted(kb.init(write(train, test, sample), metric="auc"), [0.25, 0.125]) == wanted


def test_several_targets_go_by_name():
    comp = kb.init(write(TRAIN.assign(b=np.arange(20) % 3), TEST, {"Id": [20, 21], "b": 0, "Sold": 0}), metric="mae")
    oof = comp.y[["Sold", "b"]] + np.array([0.1, 0.3])
    assert comp.score(oof) == pytest.approx(0.2)
    assert submitted(comp, pd.DataFrame({"Sold": [1.0, 2], "b": [3.0, 4]}), oof) == "Id,b,Sold\n20,4,2\n21,3,1\n"


def test_top_labels_share_a_cell():
    comp = kb.init(write(TRAIN.assign(Sold=list("abcd") * 5), TEST, SAMPLE.assign(Sold="a b c")), metric="map@3")
    submitted(comp, [[0.1, 0.2, 0.3, 0.4], [0.3, 0.1, 0.4, 0.2]], 0.1 + 0.6 * np.eye(4)[comp.codes])
    assert as_text()["Sold"].tolist() == ["c a d", "d c b"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ((TRAIN.assign(Id=[0, 0, *range(2, 20)]), TEST, SAMPLE), {}, r"train.csv repeats an earlier 'Id'.*first id 0"),
        ((TRAIN.assign(Sold=None), TEST, SAMPLE), {}, r"train.csv.*'Sold' is empty in every row"),
        ((TRAIN.assign(Sold=list("ab") * 10), TEST, SAMPLE), {"metric": "rmse"}, "needs a numeric target.*'a'"),
        ((TRAIN.assign(Sold=-1), TEST, SAMPLE), {"metric": "rmsle"}, "never negative"),
        ((TRAIN.assign(Sold=list("abcd") * 5), TEST, SAMPLE), {}, "one column for them"),
        ((TRAIN.assign(Sold=list("abcd") * 5), TEST, SAMPLE), {"metric": "f1"}, "f1_macro"),
        ((TRAIN.assign(Sold=list("wxyz") * 5), TEST, SAMPLE), {"metric": "qwk"}, "ordered classes"),
        ((TRAIN.assign(other=1), TEST, None), {}, "'Sold', 'other'. Pass --target"),
        ((TRAIN, TEST, SAMPLE.assign(Id=[20, 99])), {}, "first id 99"),
        ((TRAIN, TEST, SAMPLE[:1]), {}, "must hold the same rows"),
        ((TRAIN, TEST, {"key": ["b", "a"], "Sold": 0}), {}, "Pass id="),
        ((TRAIN, TEST, SAMPLE), {"groups": "shop"}, "no column 'shop' for groups="),
        ((TRAIN, TEST, SAMPLE), {"gap": 2}, "Pass time="),
        (
            (TRAIN.assign(t=[f"0{1 + n % 9}/0{1 + n // 9}/2024" for n in range(20)]), TEST, SAMPLE),
            {"time": "t"},
            "day or the month",
        ),
        ((TRAIN[:0], TEST, SAMPLE), {}, "has no rows"),
        ((None, TEST, SAMPLE), {}, "no train file"),
    ],
)
def test_what_cannot_be_used_is_named(files, options, message):
    with pytest.raises(kb.BlendError, match=message):
        kb.init(write(*files), **{"metric": "auc"} | options)
    assert not Path("artifacts").exists()


def test_dates_order_time_folds_whatever_their_spelling():
    days = pd.date_range("2024-01-25", periods=20)[::-1]
    comp = kb.init(write(TRAIN.assign(t=days.strftime("%d/%m/%Y")), TEST, SAMPLE), metric="auc", time="t", folds=3)
    assert [held.tolist() for _, held in comp.split()] == [list(range(start, start + 5)) for start in (10, 5, 0)]


def test_init_again_is_harmless_and_keeps_its_options():
    comp, made = competition(init={"folds": 3, "seed": 1})
    before = comp.blend().score
    assert kb.init("data", metric="auc").blend().score == before
    scores = kb.init("data", metric="brier").models().set_index("name")["score"]
    assert scores["m0"] == pytest.approx(np.mean((made.oof["m0"] - made.y) ** 2))


@pytest.mark.parametrize("change", [{"seed": 7}, {"folds": 4}, {"positive": 0}, {"metric": "rmse"}])
def test_a_change_that_would_invalidate_models_is_refused(change):
    competition()
    before = Path("artifacts/competition.json").read_text()
    with pytest.raises(kb.BlendError, match="holds 4 models"):
        kb.init("data", **{"metric": "auc"} | change)
    assert Path("artifacts/competition.json").read_text() == before


@pytest.mark.parametrize("name", ["competition.json", "folds.parquet", "sample.parquet"])
def test_damaged_set_up_files_are_named_and_init_mends_them(name):
    before, path = competition()[0].blend().score, Path("artifacts", name)
    path.write_bytes(path.read_bytes().replace(b"6", b"7", 1))
    with pytest.raises(kb.BlendError, match=f"{name}.*`init` again"):
        kb.Competition().blend()
    assert kb.init("data", metric="auc").blend().score == before


def test_changed_data_is_noticed():
    competition()
    pd.read_csv("data/train.csv")[::-1].to_csv("data/train.csv", index=False)
    with pytest.raises(kb.BlendError, match="no longer has"):
        len(kb.Competition().train)


def test_archives_that_unpack_without_end_are_refused(monkeypatch):
    monkeypatch.setattr("kaggle_blend.io.files.PACKING_CHECKED_FROM", 10**6)
    Path("data").mkdir()
    Path("data/train.csv.gz").write_bytes(gzip.compress(b"0" * 10**7))
    with pytest.raises(kb.BlendError, match="250 times"):
        kb.init("data", metric="auc")
    with zipfile.ZipFile("wide.zip", "w") as archive:
        archive.writestr("train.csv", ",".join(f"c{n}" for n in range(20_001)))
    with pytest.raises(kb.BlendError, match="20,001 columns"):
        kb.init("wide.zip", metric="auc")


def test_init_again_keeps_what_it_is_not_given_and_none_clears_it():
    weights, oof = 1 + np.arange(20) % 3, np.arange(20) / 20
    data = write(TRAIN.assign(w=weights), TEST.assign(w=1), SAMPLE)
    kb.init(data, metric="mae", folds=3, seed=1).save("m", oof=oof, test=[0.1, 0.2])
    errors = np.abs(oof - TRAIN["Sold"])

    def listed_score(data, **options):
        return kb.init(data, metric="mae", **options).models()["score"].iloc[0]

    assert listed_score(data, weights="w") == pytest.approx(np.average(errors, weights=weights))
    assert listed_score(data, folds=3) == pytest.approx(np.average(errors, weights=weights))
    assert listed_score(shutil.move(data, "moved")) == pytest.approx(np.average(errors, weights=weights))
    assert listed_score("moved", weights="none") == pytest.approx(errors.mean())


def test_a_new_kind_of_folds_replaces_the_old():
    data = write(TRAIN, TEST, SAMPLE)
    assert "gap 1" in str(kb.init(data, metric="auc", time="x", gap=1, folds=2))
    assert "2, by groups" in str(kb.init(data, metric="auc", groups="x"))
    assert "2, in time order" in str(kb.init(data, metric="auc", time="x"))


def test_a_custom_metric_leaves_no_stale_score():
    def metric(factor):
        return kb.Metric(lambda y, p: factor * abs(y - p).mean(), greater_is_better=False, needs="values", name="mae")

    data, oof = write(TRAIN, TEST, SAMPLE), np.arange(20) / 20
    kb.init(data, metric=metric(10)).save("m", oof=oof, test=[0.1, 0.2])
    for given, factor in ((metric(100), 100), ("mae", 1)):
        score = kb.init(data, metric=given).models()["score"].iloc[0]
        assert score == pytest.approx(factor * np.abs(oof - TRAIN["Sold"]).mean())


def test_our_own_submission_does_not_become_the_sample():
    data = write(TRAIN, TEST, None)
    kb.init(data, metric="auc")
    SAMPLE.to_csv(f"{data}/submission.csv", index=False)
    assert "submission.csv" not in str(kb.init(data, metric="auc"))
