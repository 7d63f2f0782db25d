"""Competitions' files as other platforms and tools write them."""

import io
import ntpath
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from simulation import write

import kaggle_blend as kb
from kaggle_blend.io.dtypes import as_values, without_exponents
from kaggle_blend.io.files import File
from kaggle_blend.io.table import TableReader

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")

TRAIN = pd.DataFrame({"id": range(20), "x": np.arange(20) / 4, "w": 1 + np.arange(20) % 3, "y": np.arange(20) % 2})
TEST = pd.DataFrame({"id": [21, 20], "x": [0.5, 1.5], "w": 1})
WORDS = TRAIN.assign(y=["late", "paid"] * 10)
THREE = TRAIN.assign(y=list("abc") * 6 + ["a", "b"])


def with_sample(text, train=TRAIN, test=TEST, **options):
    data = write(train, test, None)
    Path(data, "sample_submission.csv").write_text(text)
    return kb.init(data, **{"metric": "auc"} | options)


def blended(comp, test=(0.875, 0.125)):
    count = len(comp.classes)
    comp.save("m", oof=0.3 + 0.4 * comp.codes if count == 2 else 0.125 + 0.625 * np.eye(3)[comp.codes], test=test)
    return comp.blend()


def submitted(comp, test=(0.875, 0.125)):
    return blended(comp, test).to_csv().read_text()


def codes(findings):
    return [finding.code for finding in findings]


def read(text):
    Path("file.csv").write_text(text)
    table = TableReader(File(Path("file.csv")), header=None).read()
    return {name: as_values(table[name]).to_pylist() for name in table.column_names}


@pytest.mark.parametrize(
    "text",
    [
        "id,p\n7,0.5,\n8,0.25,\n",
        "id,p\n7,0.5,,\n8,0.25,,\n",
        "id,p,\n7,0.5\n8,0.25\n",
        "id;p\n7;0,5;\n8;0,25;\n",
        "# id,p\n7.000e+00,5.000e-01\n8.000e+00,2.500e-01\n",
        "# my model\n# id p\n7.000e+00 5.000e-01\n8.000e+00 2.500e-01\n",
        "# lr 3, depth 4\nid,p\n7,0.5\n8,0.25\n",
        "id,p\nnp.int64(7),np.float64(0.5)\nnp.int64(8),np.float32(0.25)\n",
        'id,p\n7,"0,5"\n8,"0,25"\n',
    ],
)
def test_one_table_however_it_is_written(text):
    assert read(text) == {"id": [7, 8], "p": [0.5, 0.25]}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('"p","ok"\n"2",0.5,TRUE\n"1",NA,FALSE\n', {"Unnamed: 0": [2, 1], "p": [0.5, None], "ok": [True, False]}),
        ('"x"\n"2" 0.5\n"1" 1e-04\n', {"Unnamed: 0": [2, 1], "x": [0.5, 1e-4]}),
        ('"x"\n"2",1\n"1",0\n', {"Unnamed: 0": [2, 1], "x": [1, 0]}),
        ("A title\nid,p\n7,0.5\n8,0.25\n", {"id": [7, 8], "p": [0.5, 0.25]}),
        ("p\n0.5,\n0.25,\n", {"p": [0.5, 0.25]}),
        ("p\n0,5\n0,25\n", {"p": [0.5, 0.25]}),
        ("42,2024\n0.5,0.25\n", {"42": [0.5], "2024": [0.25]}),
        ("7,1\n8,0\n", {"0": [7, 8], "1": [1, 0]}),
        ("0,1200\n1,1300\n", {"0": [0, 1], "1": [1200, 1300]}),
        ("id,1.1,1.10\n7,0.5,0.5\n", {"id": [7], "1.1": [0.5], "1.10": [0.5]}),
        ("# of rooms,p\n7,0.5\n", {"# of rooms": [7], "p": [0.5]}),
        ('id,p\n7,"1,234"\n', {"id": [7], "p": ["1,234"]}),
        ("p\n3 1 2\n2 1 3\n", {"p": ["3 1 2", "2 1 3"]}),
    ],
)
def test_headers_are_told_from_titles_and_from_data(text, wanted):
    assert read(text) == wanted


def test_train_and_test_always_have_a_header():
    names = {"id": "sample", "x": "400.5", "w": "401.5"}
    train, test = (part.assign(id="s" + part["id"].astype(str)).rename(columns=names) for part in (TRAIN, TEST))
    comp = kb.init(write(train, test, None), metric="auc", id="sample")
    assert comp.test.to_dict("list") == {"sample": ["s21", "s20"], "400.5": [0.5, 1.5], "401.5": [1, 1]}


@pytest.mark.parametrize("lines", [900, 20_000, 200_000])
@pytest.mark.parametrize("line", ["a line, of code\n", 'x = "a"; y; z; 1\r\n'])
def test_a_first_row_with_a_long_quoted_cell(line, lines):
    cell = (line * lines).strip()
    quoted = cell.replace('"', '""')
    assert read(f'id,code,y\n1,"{quoted}",0\n2,5" disk,1\n') == {"id": [1, 2], "code": [cell, '5" disk'], "y": [0, 1]}


def test_a_sample_whose_header_is_an_id_and_numbers():
    train, test = (
        part.assign(id="s" + part["id"].astype(str)).rename(columns={"id": "sample"}) for part in (TRAIN, TEST)
    )
    comp = with_sample("sample,0.5,1.5\ns20,0,0\ns21,0,0\n", train.assign(y=[0.5, 1.5] * 10), test)
    assert submitted(comp) == "sample,0.5,1.5\ns20,0.875,0.125\ns21,0.125,0.875\n"


def test_chosen_rows_are_counted_without_the_empty_ones():
    Path("file.csv").write_text("a,b\n0,x\n,\n1,\n\n2,z\n3,w\n")
    assert TableReader(File(Path("file.csv"))).read_rows(["b"], np.array([1, 3])).to_pydict() == {"b": ["", "w"]}


@pytest.mark.parametrize("first", ["train", "test"])
@pytest.mark.parametrize(
    ("in_train", "in_test", "wanted"),
    [
        (["007", "X99"], ["007", "012"], ["007", "X99", "007", "012"]),
        (["TRUE", "FALSE"], ["TRUE", "unknown"], ["TRUE", "FALSE", "TRUE", "unknown"]),
        (["1,5", "2,5"], ["1,234", "2,500"], [1.5, 2.5, 1.234, 2.5]),
        (["1", "2"], ["1.5", "007"], [1, 2, 1.5, 7]),
    ],
)
def test_train_and_test_agree_on_a_columns_type(in_train, in_test, wanted, first):
    comp = kb.init(write(TRAIN.assign(x=in_train * 10), TEST.assign(x=in_test), None), metric="auc")
    getattr(comp, first)
    assert [*comp.train["x"][:2], *comp.test["x"]] == wanted


def test_only_whole_numbers_lose_their_exponent():
    cells = pa.chunked_array([["1e+05", "7.000e+00", "1.5e+00", "12e34", "1e+20", "007", None]])
    assert without_exponents(cells).to_pylist() == ["100000", "7", "1.5e+00", "12e34", "1e+20", "007", None]


@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_an_index_in_the_metadata_is_a_column(kind, monkeypatch):
    def columns(index):
        getattr(pd.DataFrame({"p": [0.5, 0.25], "q": 1}, index), f"to_{kind}")(f"file.{kind}")
        sheet = TableReader(File(Path(f"file.{kind}")))
        return sheet.read([name for name in sheet.names if name != "q"]).to_pydict()

    assert columns(pd.RangeIndex(2, name="id")) == {"id": [0, 1], "p": [0.5, 0.25]}
    assert columns(pd.RangeIndex(1, -1, -1)) == {"__index_level_0__": [1, 0], "p": [0.5, 0.25]}
    assert columns(pd.RangeIndex(2)) == {"p": [0.5, 0.25]}
    monkeypatch.setattr("kaggle_blend.io.files.MAX_ROWS", 1)
    with pytest.raises(kb.BlendError, match="2 rows, and the limit is 1"):
        columns(pd.RangeIndex(2))


def test_train_can_be_written_back_to_its_feather_file():
    Path("data").mkdir()
    TRAIN.to_feather("data/train.feather", compression="uncompressed")
    comp = kb.init("data", metric="auc", target="y")
    train = comp.train
    Path("data/train.feather").write_bytes(bytes(Path("data/train.feather").stat().st_size))
    assert train.equals(TRAIN)
    assert comp._data.train.equals(TRAIN)


def test_decimals_become_the_nearest_floats():
    Path("data").mkdir()
    TRAIN.assign(x=[Decimal(f"{n}.7") for n in range(20)]).to_parquet("data/train.parquet")
    assert kb.init("data", metric="auc", target="y").train["x"].tolist() == [float(f"{n}.7") for n in range(20)]


@pytest.mark.parametrize(
    ("train", "sample", "options", "wanted"),
    [
        (TRAIN, "20,0.5\n21,0.5\n", {}, "20,0.125\n21,0.875\n"),
        (TRAIN, "20,0\n21,0\n", {"metric": "accuracy"}, "20,0\n21,1\n"),
        (TRAIN, "0\n0\n", {"metric": "accuracy"}, "1\n0\n"),
        (WORDS, "20,late\n21,late\n", {"metric": "accuracy"}, "20,late\n21,paid\n"),
        (TRAIN.assign(y=["low", "high"] * 10), "id,y\n20,0\n21,0\n", {"metric": "accuracy"}, "id,y\n20,1\n21,0\n"),
        (TRAIN, "id,yAUC,yLogLoss\n20,0,0\n21,0,0\n", {}, "id,yAUC,yLogLoss\n20,0.125,0.125\n21,0.875,0.875\n"),
        (
            TRAIN,
            "id,AUC,F1,Brier\n20,0,0,0\n21,0,0,0\n",
            {"target": "y"},
            "id,AUC,F1,Brier\n20,0.125,0,0.125\n21,0.875,1,0.875\n",
        ),
        (WORDS, "id,y\n20,1\n21,1\n", {"metric": "accuracy", "positive": "late"}, "id,y\n20,0\n21,1\n"),
        (TRAIN.assign(y=[-1, 1] * 10), "id,y\n20,1\n21,0\n", {"metric": "accuracy"}, "id,y\n20,0\n21,1\n"),
        (TRAIN.assign(y=[1, 2] * 10), "id,y\n20,0\n21,0\n", {"metric": "accuracy"}, "id,y\n20,1\n21,2\n"),
        (TRAIN, "id,yF1,yAUC\n20,0,0\n21,0,0\n", {}, "id,yF1,yAUC\n20,0,0.125\n21,1,0.875\n"),
        (WORDS, "id,a,b\n20,0.5,late\n21,0.5,late\n", {"metric": "f1"}, "id,a,b\n20,0.125,late\n21,0.875,paid\n"),
        (TRAIN, "what,is,this\n1,2,3\n", {"sample": "none"}, "id,y\n21,0.875\n20,0.125\n"),
        (TRAIN.assign(y=["1.1", "1.10"] * 10), "id,y\n20,1.1\n21,1.1\n", {"metric": "f1"}, "id,y\n20,1.1\n21,1.10\n"),
        (TRAIN.assign(y=["1,2", "1,3"] * 10), "id,y\n20,\n21,\n", {"metric": "f1"}, 'id,y\n20,"1,2"\n21,"1,3"\n'),
        (TRAIN.assign(y=["0.0e+00", "1.0e+00"] * 10), "id,y\n20,0\n21,0\n", {"metric": "f1"}, "id,y\n20,0\n21,1\n"),
    ],
)
def test_the_submission_is_what_the_sample_shows(train, sample, options, wanted):
    comp = with_sample(sample, train, **options)
    blend = blended(comp)
    assert blend.to_csv().read_text() == wanted
    assert not codes(comp.check("submission.csv"))
    replayed = kb.load_blend(blend.save("final")).to_csv("again.csv", test={"m": [0.875, 0.125]}, ids="data/test.csv")
    assert sorted(replayed.read_text().splitlines()) == sorted(wanted.splitlines())


@pytest.mark.parametrize(
    ("sample", "metric", "wanted", "findings"),
    [
        ("20,0,0,0\n21,0,0,0\n", "logloss", "20,0.5,0.25,0.25\n21,0.25,0.25,0.5\n", []),
        ("id,y,c,b,a\n20,a,0,0,1\n21,a,0,0,1\n", "logloss", "id,y,c,b,a\n20,a,0.25,0.25,0.5\n21,c,0.5,0.25,0.25\n", []),
        ("id,y\n20,0\n21,0\n", "accuracy", "id,y\n20,0\n21,2\n", ["coded-labels"]),
    ],
)
def test_samples_for_three_classes(sample, metric, wanted, findings):
    comp = with_sample(sample, THREE, metric=metric)
    assert submitted(comp, [[0.25, 0.25, 0.5], [0.5, 0.25, 0.25]]) == wanted
    assert codes(comp.check("submission.csv")) == findings


def test_numbers_for_words_with_no_order_are_not_guessed():
    with pytest.raises(kb.BlendError, match=r"'late', 'paid'.*--positive.*--sample none"):
        with_sample("id,y\n20,0\n21,0\n", WORDS, metric="accuracy")


@pytest.mark.parametrize(
    ("sample", "given", "code"),
    [
        ("20,0.5\n21,0.5\n", "id,y\n20,0.5\n21,0.25\n", "wrong-header"),
        ("20,0.5\n21,0.5\n", "0,20,0.5\n1,21,0.25\n", "wrong-header"),
        ("id,y\n20,0\n21,0\n", "# id,y\n20,0.5\n21,0.25\n", "not-plain-csv"),
        ("id,y\n20,0\n21,0\n", "id,y\n20,0.5,\n21,0.25,\n", "not-plain-csv"),
        ("id,y\n20,0\n21,0\n", 'id,y\n20,"0,5"\n21,"0,25"\n', "not-plain-csv"),
        ("id,y\n20,0\n21,0\n", "id,y\n20,np.float64(0.5)\n21,np.float64(0.25)\n", "not-plain-csv"),
    ],
)
def test_check_is_stricter_than_our_reader(sample, given, code):
    Path("given.csv").write_text(given)
    assert codes(with_sample(sample).check("given.csv")) == [code]


@pytest.mark.parametrize(
    ("sample", "header"), [("id,p\n31,0\n", "id,p\n"), ("row,p\n25,0\n", "row,p\n"), ("25,0\n", "")]
)
def test_a_sample_of_a_few_rows_gives_only_the_format(sample, header):
    test = pd.DataFrame({"id": range(31, 19, -1), "x": 0.5, "w": 1})
    wanted = header + "".join(f"{number},{number / 32}\n" for number in test["id"])
    assert submitted(with_sample(sample, test=test), test["id"].to_numpy() / 32) == wanted


def test_columns_that_cannot_be_told_apart_name_the_way_out():
    with pytest.raises(kb.BlendError, match=r"asks for 'a', 'b'.*--sample none"):
        with_sample("id,a,b\n20,0,0\n21,0,0\n")


@pytest.mark.parametrize("name", ["Index", "line"])
def test_an_id_may_restart_in_test(name):
    train, test = TRAIN.rename(columns={"id": name}), TEST.assign(id=[0, 1]).rename(columns={"id": name})
    assert submitted(kb.init(write(train, test, None), metric="auc")) == f"{name},y\n0,0.875\n1,0.125\n"


@pytest.mark.parametrize(
    "names",
    [("train_values", "train_labels", "test_values"), ("X_train", "y_train", "X_test"), ("train", "labels", "test")],
)
def test_labels_in_their_own_file_are_joined_by_id(names):
    Path("data").mkdir()
    features, labels, test = (f"data/{name}.csv" for name in names)
    TRAIN.drop(columns="y").to_csv(features, index=False)
    TEST.to_csv(test, index=False)
    TRAIN[["id", "y"]][:0:-1].to_csv(labels, index=False)
    with pytest.raises(kb.BlendError, match=r"no label for 1 row.*first id 0"):
        kb.init("data", metric="auc")
    TRAIN[["id", "y"]][::-1].to_csv(labels, index=False)
    assert kb.init("data", metric="auc").train.equals(TRAIN)


def test_the_home_folder_macos_litter_and_another_drive(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    Path("data").mkdir()
    Path("data/._all.zip").write_bytes(b"\0\5\26\7")
    with zipfile.ZipFile("data/all.zip", "w") as archive:
        archive.writestr("train.csv", TRAIN.to_csv(index=False))
        archive.writestr("._train.csv", b"\0\5\26\7")
    TEST.to_csv("rows.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("os.path.relpath", lambda *_: ntpath.relpath("D:\\data", "C:\\work"))
        comp = kb.init("~/data", metric="auc", test="~/rows.csv", artifacts="~/kept")
    assert comp.train.equals(TRAIN)
    assert kb.Competition("kept").test.equals(TEST)


@pytest.mark.parametrize(
    "ending",
    [".csv.zip", ".zip", ".csv.gz", ".csv.bz2", ".csv.xz", ".csv.zst", ".tsv", ".parquet", ".feather", "_0.91"],
)
def test_an_ending_gets_its_format(ending):
    comp = with_sample("id,y\n20,0\n21,0\n")
    path = blended(comp).to_csv(f"out{ending}")
    if ending == ".csv.zst":
        frame = pd.read_csv(io.BytesIO(pa.input_stream(path, "zstd").read()))
    else:
        frame = {".tsv": pd.read_table, ".parquet": pd.read_parquet, ".feather": pd.read_feather}.get(
            ending, pd.read_csv
        )(path)
    assert frame.to_dict("list") == {"id": [20, 21], "y": [0.125, 0.875]}
    assert not codes(comp.check(path))


def test_an_ending_that_we_do_not_write_is_refused():
    blend = blended(with_sample("id,y\n20,0\n21,0\n"))
    for name in ("out.xlsx", "out.JSON", "out.npy", "out.tar.gz"):
        with pytest.raises(kb.BlendError, match="is not written as"):
            blend.to_csv(name)
        assert not Path(name).exists()
