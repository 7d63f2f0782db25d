"""Folds are reused and joined only within one run."""

import sys
import threading
from argparse import Namespace
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from simulation import competition
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

import kaggle_blend as kb
from kaggle_blend.training.cache_key import Hasher, cache_key

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


@dataclass(slots=True)
class Slotted:
    shift: float

    def __call__(self, fold):
        return self.shift


def in_a_class(shift):
    class Base:
        value = shift

    class Settings(Base):
        pass

    return lambda fold: Settings.value


def in_a_module(shift):
    settings = ModuleType("settings")
    settings.shift = shift
    return lambda fold: settings.shift


def in_an_estimators_class(shift):
    class Own(BaseEstimator):
        value = shift

    return Own()


def holding(value):
    return lambda fold: value


MAKERS = {
    "class": in_a_class,
    "module": in_a_module,
    "estimator's class": in_an_estimators_class,
    "callable object": Slotted,
    "method": lambda shift: Slotted(shift).__call__,
    "namespace": lambda shift: holding(Namespace(inner=Namespace(shift=shift))),
    "set": lambda shift: holding({shift, "a"}),
    "keyword default": lambda shift: lambda fold, *, by=shift: by,
    "partial": lambda shift: partial(holding, Slotted(shift)),
    "decorated": lambda shift: lru_cache(in_a_class(shift)),
    "ufunc": lambda shift: FunctionTransformer([np.log, np.sqrt][shift]),
    "generator of numbers": lambda shift: holding(np.random.default_rng(shift)),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_settings_are_seen_wherever_they_are_kept(make):
    hasher = Hasher()
    assert hasher.cache_key(make(0)) == cache_key(make(0)) != cache_key(make(1))
    assert not hasher.hidden


def test_a_module_imported_in_the_function_and_the_environment_are_seen(monkeypatch):
    def run(fold):
        import os

        import own_settings

        return own_settings.shift, os.environ["SHIFT"]

    Path("own_settings.py").write_text("shift = 0")
    monkeypatch.syspath_prepend(".")
    seen = {cache_key(run)}
    sys.modules["own_settings"].shift = 1
    seen.add(cache_key(run))
    monkeypatch.setenv("SHIFT", "2")
    assert len(seen | {cache_key(run)}) == 3
    del sys.modules["own_settings"]


@pytest.fixture
def small():
    comp, made = competition("regression", saved=False, rows=60, test_rows=20, init={"folds": 3})
    return comp, made.oof["m0"], made.test["m0"]


def shifted_by(settings):
    return lambda fold: (fold.x_valid["x"] + settings.shift, fold.x_test["x"])


def test_folds_of_other_settings_are_neither_joined_nor_reused(small):
    comp, oof, _ = small
    comp.fit("m", shifted_by(Namespace(shift=0)), folds=[0, 1])
    with pytest.warns(kb.BlendWarning, match="different runs"):
        assert comp.fit("m", shifted_by(Namespace(shift=1)), folds=[2]) is None
    with pytest.raises(kb.BlendError, match="different runs"):
        comp.load("m")
    comp.fit("m", shifted_by(Namespace(shift=1)))
    assert comp.load("m").oof == pytest.approx(oof + 1)


def test_scripts_that_differ_only_in_their_fold_and_device_make_one_model(small):
    comp, oof, _ = small
    for fold in (2, 0, 1):
        comp.fit("m", shifted_by(Namespace(shift=1, fold=fold, device=f"cuda:{fold}")), folds=[fold])
    assert comp.load("m").oof == pytest.approx(oof + 1)


def test_a_function_that_keeps_notes_carries_on_its_own_run(small):
    (comp, _, _), calls = small, []

    def noting(fold):
        calls.append(fold.number)
        return fold.x_valid["x"], fold.x_test["x"]

    comp.fit("m", noting, folds=[0])
    comp.fit("m", noting)
    assert calls == [0, 1, 2]


def test_what_cannot_be_compared_is_run_again(small):
    (comp, oof, _), lock = small, threading.Lock()

    def run(fold):
        return fold.x_valid["x"] + lock.locked(), fold.x_test["x"]

    comp.fit("m", run, folds=[0, 1])
    with lock, pytest.warns(kb.BlendWarning, match="cannot be compared"):
        comp.fit("m", run)
    assert comp.load("m").oof == pytest.approx(oof + 1)


def save_folds(small, folds, shift, params=lambda fold: None):
    comp, oof, test = small
    for fold in folds:
        valid = oof[comp.split()[fold][1]]
        score = comp.save("m", oof=valid + shift, test=test + shift, fold=fold, overwrite=True, params=params(fold))
    return score


def assert_shifted_by(small, shift):
    comp, oof, test = small
    assert comp.load("m").oof == pytest.approx(oof + shift)
    assert comp.load("m").test == pytest.approx(test + shift)


@pytest.mark.parametrize("leftovers", [[0], [2], [1, 2], [0, 2]])
@pytest.mark.parametrize("named", [False, True])
def test_leftover_folds_do_not_stay_in_the_next_runs_model(small, leftovers, named):
    save_folds(small, leftovers, 1, lambda fold: {"run": "trial"} if named else None)
    assert save_folds(small, range(3), 0, lambda fold: {"run": "real"} if named else None) is not None
    assert_shifted_by(small, 0)
    assert not Path("artifacts/parts/m").exists()


def test_folds_with_other_params_complete_nothing(small):
    save_folds(small, [2], 1, lambda fold: {"rate": 0.1})
    assert save_folds(small, [0, 1], 0, lambda fold: {"rate": 0.2}) is None


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0), (1, 0, 2)])
def test_parallel_scripts_make_one_model_in_any_order_run_after_run(small, order, monkeypatch):
    for shift in (1, 2):
        for fold in order:
            monkeypatch.setattr("kaggle_blend.catalog.save._IMPORTED_NS", (shift, fold))
            save_folds(small, [fold], shift, lambda fold: {"fold": fold, "seed": fold, "best_iteration": fold // 2})
        assert_shifted_by(small, shift)


def test_reading_complete_folds_changes_no_file(small):
    comp, _, _ = small
    other = kb.init("data", metric="rmse", folds=3, artifacts="other")
    comp.fit("m", Ridge(), folds=[0, 1])
    other.fit("m", Ridge(), folds=[2])
    Path("other/parts/m/fold_2.parquet").rename("artifacts/parts/m/fold_2.parquet")
    before = sorted(Path("artifacts").rglob("*.parquet"))
    other.fit("whole", Ridge())
    assert np.array_equal(comp.load("m").test, other.load("whole").test)
    assert comp.blend().score == pytest.approx(comp.models()["score"].item())
    assert sorted(Path("artifacts").rglob("*.parquet")) == before


def test_rmsles_folds_are_averaged_in_log_space_however_they_are_given():
    comp, made = competition("regression", "rmsle", saved=False, rows=60, test_rows=20, init={"folds": 2})
    oof, tests = made.oof["m0"], [made.test["m0"], 3 * made.test["m0"]]
    for fold, (_, valid) in enumerate(comp.split()):
        comp.save("by_fold", oof=oof[valid], test=tests[fold], fold=fold)
    comp.save("listed", oof=oof, test=tests)
    for name in ("by_fold", "listed"):
        assert comp.load(name).test == pytest.approx(np.sqrt((1 + tests[0]) * (1 + tests[1])) - 1)


def test_a_fold_that_waits_beside_a_finished_model_is_reported():
    comp, made = competition("regression", models=1)
    valid = list(comp.split())[2][1]
    comp.save("m0", oof=made.oof["m0"][valid] + 1, test=made.test["m0"], fold=2, overwrite=True)
    assert [(one.code, one.action) for one in comp.check()] == [("unfinished", "warning")]
    assert comp.load("m0").oof == pytest.approx(made.oof["m0"])
