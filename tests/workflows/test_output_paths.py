"""Writing files: nothing of the user's is lost, on any system or drive."""

import errno
import io
import os
import shutil
import stat
import sys
from collections import deque
from pathlib import Path

import numpy as np
import pytest
from simulation import competition

import kaggle_blend as kb
from kaggle_blend.blending import keep_file
from kaggle_blend.cli.main import main

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permissions")


@pytest.fixture
def blend():
    return competition(models=2)[0].blend("mean")


def failing(number):
    def call(*_):
        raise OSError(number, os.strerror(number))

    return call


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def kept():
    return [path.read_bytes() for path in sorted(Path().glob("*.bak"))]


def test_a_file_that_we_did_not_write_is_kept(blend, cli):
    path = Path("submission.csv")
    path.write_bytes(b"id,y\n1,0.5\n")
    assert "submission.csv.1.bak" in cli("blend").err
    path.write_bytes(edited := path.read_bytes().replace(b"0.", b"0.0", 1))
    with pytest.warns(kb.BlendWarning, match=r"submission\.csv\.2\.bak"):
        blend.to_csv()
    assert kept() == [b"id,y\n1,0.5\n", edited]


def test_a_page_that_we_did_not_write_is_kept(blend):
    Path("report.html").write_bytes(b"<p>My notes</p>")
    blend.report()
    blend.report()
    assert [path.read_bytes() for path in Path().glob("report.html.*")] == [b"<p>My notes</p>"]


def test_our_own_files_are_replaced_but_values_that_were_given_outlive_a_blend(blend, cli, monkeypatch):
    # As if each were written by another process.
    monkeypatch.setattr(keep_file, "_in_this_process", deque(maxlen=0))
    comp = kb.Competition()
    blend.to_csv()
    cli("blend")
    comp.to_csv(blend.test**2)
    given = comp.to_csv(blend.test**1.5).read_bytes()
    assert kept() == []
    cli("blend")
    assert kept() == [given]


@posix
def test_the_data_and_the_store_are_never_replaced(blend, cli):
    blend.save("final")
    for name in ("oof_nn.csv", "sub_nn.csv"):
        Path("artifacts", name).write_text("pred\n0.5\n")
    Path("link.csv").symlink_to("data/test.csv")
    os.link("data/train.csv", "hard.csv")
    before = files()
    for path in (*before, "artifacts/models/new.parquet", "data/../data/train.csv"):
        for write in (blend.to_csv, blend.report, kb.load_blend("final").to_csv):
            with pytest.raises(kb.BlendError, match="left as it is"):
                write(path)
    assert "train file" in cli("blend", "-o", "data/train.csv", "--save", "other", code=1).err
    assert "test file" in cli("run", "data", "--metric", "auc", "-o", "data/test.csv", code=1).err
    assert files().keys() == before.keys()
    assert all(path.read_bytes() == before[path] for path in Path("data").iterdir())


def test_a_blends_file_alone_keeps_itself_and_the_data_beside_its_ids(blend):
    shutil.copy(blend.save("final"), "final.parquet")
    shutil.rmtree("artifacts")
    saved, before = kb.load_blend("final.parquet"), files()
    for path in before:
        with pytest.raises(kb.BlendError, match="left as it is"):
            saved.to_csv(path, test={"m0": saved.test, "m1": saved.test}, ids="data/test.csv")
    assert files() == before


@pytest.mark.filterwarnings("ignore:.*held your own work")
def test_an_earlier_submission_is_replaced_wherever_it_is(blend):
    for path in ("submission.csv", "data/submission.csv", "artifacts/submission.csv", "artifacts/blend.csv"):
        Path(path).write_text("old")
        assert blend.to_csv(path).read_text().startswith("id,target\n700,")


def test_a_folder_is_refused_and_the_home_folder_is_found(blend, monkeypatch):
    for path in ("data", "new/", ""):
        with pytest.raises(kb.BlendError, match="is a folder"):
            blend.to_csv(path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(Path("home").absolute()))
    assert blend.to_csv("~/out.csv").samefile("home/out.csv")


@posix
def test_links_permissions_and_pipes_are_kept(blend):
    wanted = blend.to_csv("plain.csv").read_bytes()
    Path("real.csv").touch(0o600)
    Path("link.csv").symlink_to("real.csv")
    assert blend.to_csv("link.csv").is_symlink()
    assert (Path("real.csv").read_bytes(), stat.S_IMODE(os.stat("real.csv").st_mode)) == (wanted, 0o600)
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert blend.to_csv("pipe").is_fifo()
        assert reader.read() == wanted


@posix
def test_standard_output_gets_the_submission_alone(blend, capfd):
    assert main(["blend", "--method", "mean", "-o", "/dev/stdout"]) == 0
    assert capfd.readouterr().out == blend.to_csv().read_text()


@posix
def test_overwriting_a_linked_model_spares_the_original():
    comp, made = competition(models=2)
    Path("artifacts/models/m0.parquet").rename("theirs.parquet")
    Path("artifacts/models/m0.parquet").symlink_to("../../theirs.parquet")
    before = Path("theirs.parquet").read_bytes()
    comp.save("m0", oof=made.oof["m1"], overwrite=True)
    assert Path("theirs.parquet").read_bytes() == before


def test_a_drive_with_no_fsync_links_or_permissions(monkeypatch):
    for name, number in (("fsync", errno.EINVAL), ("link", errno.EPERM), ("chmod", errno.ENOTSUP)):
        monkeypatch.setattr(os, name, failing(number))
    comp, made = competition(models=2)
    comp.save("m0", oof=made.oof["m1"], overwrite=True)
    assert np.array_equal(comp.load("m0").oof, made.oof["m1"])


@pytest.mark.parametrize(
    ("call", "number", "cure"), [("replace", errno.EACCES, "Excel"), ("fsync", errno.ENOSPC, "room")]
)
def test_a_failed_write_names_the_cure_and_leaves_the_old_file(blend, monkeypatch, call, number, cure):
    Path("submission.csv").write_text("old")
    before = files()
    monkeypatch.setattr(os, call, failing(number))
    with pytest.raises(kb.BlendError, match=cure):
        blend.to_csv()
    assert files() == before


def test_names_that_are_one_file_on_other_systems(blend):
    comp, oof = kb.Competition(), blend.oof
    for save in (lambda: comp.save("M0", oof=oof, overwrite=True), lambda: blend.save("M0")):
        with pytest.raises(kb.BlendError, match="'m0' only in case"):
            save()
    comp.save("cafe\u0301", oof=oof)
    assert np.array_equal(comp.load("caf\u00e9").oof, oof)
    with pytest.raises(kb.BlendError, match="already saved"):
        comp.save("caf\u00e9", oof=oof)


def test_names_that_windows_reserves(blend):
    comp = kb.Competition()
    comp.save("aux", oof=blend.oof)
    assert Path("artifacts/models/%61ux.parquet").is_file()
    assert "aux" in set(comp.models()["name"])
    if os.name == "posix":
        Path("artifacts/models/%61ux.parquet").rename("artifacts/models/aux.parquet")
    assert np.array_equal(comp.load("aux").oof, blend.oof)
    comp.remove("aux")
    assert len(comp.models()) == 2


def test_a_console_that_is_not_utf8_and_a_store_on_another_drive(blend, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    monkeypatch.setattr(os.path, "relpath", None)
    code = main(["blend", "--method", "mean", "--save", "я"])
    monkeypatch.undo()
    assert code == 0
    assert b"\\u044f.parquet" in console.buffer.getvalue()


def test_a_blend_file_on_its_own_still_spares_train(blend):
    alone, before = shutil.copy(blend.save("final"), "final.parquet"), Path("data/train.csv").read_bytes()
    with pytest.raises(kb.BlendError, match="competition's train file"):
        kb.load_blend(alone).to_csv("data/train.csv")
    assert Path("data/train.csv").read_bytes() == before


def test_a_mix_spares_the_files_that_it_mixes(blend):
    before = blend.to_csv("theirs.csv").read_bytes()
    with pytest.raises(kb.BlendError, match="files that this blend mixes"):
        blend.mix({"theirs.csv": 0.3}).to_csv("theirs.csv")
    assert Path("theirs.csv").read_bytes() == before
