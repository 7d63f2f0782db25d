"""The cache changes no result, is never stale, and may be damaged, deleted or out of reach."""

import os
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from shapes_simulation import start
from simulation import competition

import kaggle_blend as kb
from kaggle_blend.store.cache import INPUT, Entry, ModelCache
from kaggle_blend.store.models import StoredModel
from kaggle_blend.store.parquet import ChecksummedParquet

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
CACHE = Path("artifacts/.cache")


@pytest.fixture(autouse=True)
def reads(monkeypatch):
    """Every competition counts as large. The list has the models that are read from their own files."""
    monkeypatch.setattr("kaggle_blend.catalog.blend_inputs.MIN_CACHED_VALUES", 0)
    monkeypatch.setattr("kaggle_blend.ensemble.dataset.MAX_FLOAT64_VALUES", 0)
    names, read = [], StoredModel.read
    monkeypatch.setattr(StoredModel, "read", lambda model, *more: names.append(model.name) or read(model, *more))
    return names


def result(method="linear", **options):
    blend = kb.Competition().blend(method, **options)
    return str(blend), blend.score, blend.oof.tobytes(), blend.test.tobytes(), list(blend.findings)


def cached():
    return sorted(path.name.rsplit(".", 2)[0] for path in CACHE.glob("*.input"))


def entry(name):
    (path,) = CACHE.glob(f"{name}.*.input")
    return path


def warmed(*args, **options):
    comp, made = competition(*args, **options)
    first = result()
    assert not cached()
    assert result() == first and cached() == sorted(made.oof)
    return comp, made, first


def without_cache(**options):
    shutil.rmtree(CACHE)
    return result(**options)


@pytest.mark.parametrize("method", ["auto", "slsqp", "rank"])
@pytest.mark.parametrize(("kind", "metric"), [("binary", "auc"), ("multiclass", "logloss"), ("regression", "rmsle")])
def test_the_result_is_the_same_to_the_last_bit(kind, metric, method, reads):
    competition(kind, metric, rows=3_000)
    method = "mean" if method == "rank" and metric != "auc" else method
    first, second = result(method), result(method)
    reads.clear()
    assert result(method) == first == second and not reads


@pytest.mark.parametrize("name", ["empty_cells", "rare_labels", "margins", "candidates", "survival", "quantiles"])
def test_so_it_is_for_other_shapes(name):
    start(name)
    assert result() == result() == result() and cached()


def test_so_it_is_with_faulty_rescaled_and_wild_models():
    comp, made = competition("binary", rows=3_000, test_rows=1_000, models=6)
    wild = np.where(np.arange(3_000) % 50, made.oof["m2"], 1 - 1e-9)
    comp.save("flipped", oof=1 - made.oof["m0"], test=1 - made.test["m0"])
    comp.save("twin", oof=made.oof["m3"], test=made.test["m3"])
    comp.save("muddled", oof=made.oof["m4"] ** 2, test=made.test["m4"][::-1] ** 2)
    comp.save("m1", oof=np.float32(9 * made.oof["m1"] - 4), test=np.float32(9 * made.test["m1"] - 4), overwrite=True)
    comp.save("m2", oof=wild, test=made.test["m2"], overwrite=True)
    first = result("auto")
    assert {finding.model for finding in first[-1]} >= {"flipped", "twin", "muddled", "m1"}
    assert result("auto") == result("auto") == first


def test_only_a_new_or_replaced_model_is_read(reads):
    comp, made, first = warmed()
    comp.save("m1", oof=made.oof["m1"] ** 2, test=made.test["m1"] ** 2, overwrite=True)
    comp.save("new", oof=made.oof["m2"] ** 0.5, test=made.test["m2"] ** 0.5)
    reads.clear()
    found = result()
    assert sorted(reads) == ["m1", "new"]
    assert first != found == without_cache()


def test_another_metric_makes_every_entry_a_miss():
    first = warmed("regression", "rmse")[2]
    kb.init("data", metric="rmsle")
    assert first != result() == without_cache()


def test_other_code_makes_every_entry_a_miss(reads, monkeypatch):
    warmed()
    reads.clear()
    monkeypatch.setattr("kaggle_blend.store.cache.CODE_VERSION", "later")
    result()
    assert len(reads) == 4


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps no time of change")
def test_damage_to_a_model_shows_though_its_size_and_date_are_kept():
    warmed()
    path = Path("artifacts/models/m2.parquet")
    status, content = path.stat(), bytearray(path.read_bytes())
    content[2_000] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(kb.Competition().blend("linear").left_out) == ["m2"]


def test_test_predictions_are_verified_when_the_rest_came_from_the_cache():
    competition()
    path = Path("artifacts/models/m2.parquet")
    model, content = StoredModel.open(path), bytearray(path.read_bytes())
    content[2_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(kb.BlendError, match="damaged"):
        model.read_test(slice(None))


def test_a_damaged_entry_is_a_miss():
    comp, _ = competition(models=1)
    model, cache = ChecksummedParquet.open(Path("artifacts/models/m0.parquet")), ModelCache(comp._artifacts, INPUT)
    random = np.random.default_rng(0)
    arrays = {"a": random.random((3, 700), np.float32), "b": random.random(1_024), "none": np.empty((1, 0))}
    cache.write(model, Entry(arrays, [1, "é"]))
    found = cache.read(model)
    assert found.facts == [1, "é"] and all(np.array_equal(found.arrays[name], arrays[name]) for name in arrays)
    whole = (path := entry("m0")).read_bytes()
    damages = [whole[:size] for size in (0, 3, 8, 4_096, len(whole) - 1)]
    damages += [whole + b"\0", bytes(4_096) + whole[4_096:], whole[4_096:8_192] + whole[:4_096] + whole[8_192:]]
    for place in [*random.integers(0, len(whole), 50), *range(len(whole) - 200, len(whole))]:
        damages.append(whole[:place] + bytes([whole[place] ^ 1 << random.integers(8)]) + whole[place + 1 :])
    del found
    for damaged in damages:
        path.write_bytes(damaged)
        assert cache.read(model) is None


def test_a_blend_mends_damaged_and_missing_entries(reads):
    first = warmed()[2]
    entry("m0").unlink()
    (path := entry("m1")).unlink()
    path.write_bytes(b"junk")
    next(CACHE.glob("m2.*.sample")).unlink()
    reads.clear()
    assert result() == first and set(reads) == {"m0", "m1", "m2"}
    reads.clear()
    assert result() == first and not reads


@pytest.mark.parametrize("obstacle", ["a file in its place", "a full disk", "little room"])
def test_a_cache_that_cannot_be_written_is_passed_over_in_silence(obstacle, monkeypatch):
    competition()
    first = result()
    if obstacle == "a file in its place":
        shutil.rmtree(CACHE)
        CACHE.write_text("mine")
    elif obstacle == "a full disk":
        monkeypatch.setattr("kaggle_blend.io.atomic._write_and_rename", lambda *_: os.stat("no/room"))
    else:
        monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=50_000))
    with warnings.catch_warnings(action="error"):
        assert result() == result() == first and not cached()


def test_links_are_left_out_where_they_would_take_too_much_memory(monkeypatch):
    first = warmed()[2]
    size = entry("m0").stat().st_size
    monkeypatch.setattr("kaggle_blend.catalog.blend_inputs.SPARE_BYTES", 0)
    assert result() == result() == first
    assert entry("m0").stat().st_size < size


def test_entries_go_with_their_models_and_nothing_else_does():
    comp = warmed()[0]
    (CACHE / "notes.txt").write_text("mine")
    comp.remove("m0")
    comp.rename("m1", "renamed")
    assert cached() == ["m2", "m3"]
    Path("artifacts/models/m2.parquet").unlink()
    result()
    assert cached() == ["m3", "renamed"] and (CACHE / "notes.txt").exists()


def test_a_backup_copied_over_the_folder_does_not_change_an_open_blend():
    comp, made, first = warmed()
    shutil.copytree("artifacts", "backup")
    comp.save("m0", oof=made.oof["m0"] ** 3, test=made.test["m0"] ** 3, overwrite=True)
    expected, blend = str(comp.blend("linear")), comp.blend("linear")
    shutil.copytree("backup", "artifacts", dirs_exist_ok=True)
    assert str(blend) == expected != first[0]
    assert result() == first and cached() == sorted(made.oof)


def test_a_models_entry_does_not_displace_that_of_a_longer_name():
    comp, made, _ = warmed()
    comp.rename("m1", "m0.v2")
    result()
    comp.save("m0", oof=made.oof["m0"] ** 3, test=made.test["m0"] ** 3, overwrite=True)
    result()
    assert cached() == ["m0", "m0.v2", "m2", "m3"]


def test_what_a_killed_blend_left_goes_once_it_is_old():
    warmed()
    for name in (".old.tmp", ".new.tmp"):
        (CACHE / name).touch()
    os.utime(CACHE / ".old.tmp", (0, 0))
    result()
    assert [path.name for path in CACHE.glob("*.tmp")] == [".new.tmp"]


def test_check_reads_every_file(reads):
    comp = warmed()[0]
    reads.clear()
    assert comp.check() == [] and len(reads) == 4


def test_an_open_blend_outlives_files_that_are_cut_short():
    comp, _, _ = warmed()
    wanted, blend = comp.blend("linear").drop_one.tolist(), comp.blend("linear")
    for path in CACHE.glob("*.input"):
        os.truncate(path, 0)
    assert blend.drop_one.tolist() == wanted
