"""A rename or a removal beside another writer, a link, or a drive with no `flock`, loses nothing."""

import errno
import threading
from pathlib import Path

import numpy as np
import pytest
from simulation import competition

import kaggle_blend as kb
from kaggle_blend.catalog import rename
from kaggle_blend.io import lock


def rename_beside(monkeypatch, comp, old, new, other_work):
    """`other_work` starts once the rename has read what it needs, and gets as far as it is let."""
    other, is_held_up_or_done = (
        threading.Thread(target=lambda: (other_work(), is_held_up_or_done.set())),
        threading.Event(),
    )
    write, sleep = rename.atomic_write, lock.time.sleep

    def write_late(*arguments, **options):
        if other.ident is None:
            other.start()
            is_held_up_or_done.wait(30)
        write(*arguments, **options)

    monkeypatch.setattr(rename, "atomic_write", write_late)
    monkeypatch.setattr(lock.time, "sleep", lambda seconds: (is_held_up_or_done.set(), sleep(seconds)))
    comp.rename(old, new)
    other.join()


def test_a_model_that_is_saved_during_its_rename_is_kept(monkeypatch):
    comp, made = competition(rows=100, models=2)
    rename_beside(monkeypatch, comp, "m0", "old", lambda: comp.save("m0", oof=made.oof["m1"], overwrite=True))
    assert np.array_equal(comp.load("old").oof, made.oof["m0"])
    assert np.array_equal(comp.load("m0").oof, made.oof["m1"])


def test_two_renames_at_once_both_reach_a_saved_blend(monkeypatch):
    comp, _ = competition(rows=100, models=2)
    comp.blend("mean").save("both")
    rename_beside(monkeypatch, comp, "m0", "a", lambda: comp.rename("m1", "b"))
    assert sorted(kb.load_blend("both").models) == ["a", "b"]


def test_a_link_is_never_left_as_the_only_copy():
    comp, made = competition(rows=100, models=1)
    Path("artifacts/models/best.parquet").symlink_to("m0.parquet")
    for attempt in (lambda: comp.rename("m0", "best"), lambda: comp.rename("m0", "new"), lambda: comp.remove("m0")):
        with pytest.raises(kb.BlendError, match="'best' is only a link"):
            attempt()
    assert comp.remove("best") == ["best"]
    assert np.array_equal(comp.load("m0").oof, made.oof["m0"])


def test_nothing_needs_flock(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    comp, _ = competition(rows=100, models=1)
    comp.rename("m0", "a")
    assert comp.record("a", public=0.8)["public"] == 0.8
