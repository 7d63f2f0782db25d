import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from quick_models import make_quick
from simulation import competition
from sklearn.linear_model import Lasso, Ridge

import kaggle_blend as kb
from kaggle_blend.io import lock
from kaggle_blend.models.registry import FAMILIES


def trials_of(name):
    return optuna.load_study(
        study_name=name, storage=JournalStorage(JournalFileBackend(f"artifacts/studies/{name}.log"))
    ).trials


def space(trial):
    return {"alpha": trial.suggest_float("alpha", 0.1, 1e5, log=True)}


def test_the_best_trials_are_saved_and_poor_ones_pruned():
    comp, _ = competition("regression", saved=False)
    saved = comp.tune("ridge", Ridge(), space, trials=15, best=2)
    complete = sorted((trial for trial in trials_of("ridge") if trial.state.name == "COMPLETE"), key=lambda t: t.value)
    assert saved["name"].tolist() == ["ridge_tuned", f"ridge_tuned_{complete[1].number}"]
    assert 2 <= len(complete) < len(trials_of("ridge")) == 15
    comp.fit("by_hand", Ridge(**complete[0].params))
    assert np.array_equal(comp.load("ridge_tuned").oof, comp.load("by_hand").oof)
    assert np.mean(comp.load("by_hand").info["fold_scores"]) == pytest.approx(complete[0].value)


def test_a_study_resumes_after_a_kill_and_keeps_what_it_saved():
    comp, _ = competition("regression", saved=False, init={"folds": 2})
    script = """
import os, kaggle_blend as kb
from sklearn.linear_model import Ridge
space = lambda trial: os._exit(9) if trial.number == 3 else {"alpha": trial.suggest_float("alpha", 0.1, 1e5, log=True)}
kb.Competition().tune("ridge", Ridge(), space, trials=5)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    comp.tune("ridge", Ridge(), space, trials=5)
    assert len(trials_of("ridge")) == 6
    before = comp.load("ridge_tuned").oof
    assert comp.tune("ridge", Ridge(), space, trials=5)["status"].tolist() == ["already there"]
    comp.tune("ridge", Ridge(), space, trials=20)
    assert np.array_equal(comp.load("ridge_tuned").oof, before)
    with pytest.raises(kb.BlendError, match="another model"):
        comp.tune("ridge", Lasso(), space)


def test_two_processes_share_a_study():
    comp, _ = competition("regression", saved=False, init={"folds": 2})
    command = [sys.executable, "-m", "kaggle_blend", "tune", "linear", "--trials", "12", "--jobs", "1"]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    alphas = [trial.params["alpha"] for trial in trials_of("linear")]
    assert 12 <= len(set(alphas)) == len(alphas) <= 13
    assert "linear_tuned" in comp.models()["name"].tolist()


def test_tuners_that_finish_together_save_the_best_trial_once():
    comp, _ = competition("regression", saved=False)

    def slow(fold):
        # Counted in a file, since a list in its closure would change the function's identity meanwhile.
        with open("fits.txt", "a") as file:
            file.write("x")
        time.sleep(0.02)
        return fold.x_valid["x"] + fold.params["shift"], fold.x_test["x"] + fold.params["shift"]

    def tune(_):
        return kb.Competition().tune("f", slow, lambda trial: {"shift": trial.suggest_float("shift", -1, 1)}, trials=2)

    tune(0)
    comp.remove("f_tuned")
    Path("fits.txt").unlink()
    with ThreadPoolExecutor(2) as pool:
        statuses = sorted(table["status"].item() for table in pool.map(tune, range(2)))
    assert (statuses, Path("fits.txt").read_text()) == (["already there", "trained"], "xxxxx")


def test_a_function_of_one_fold_is_tuned_through_its_params():
    comp, made = competition("regression", saved=False)

    def shifted(fold):
        return fold.x_valid["x"] + fold.params["shift"], fold.x_test["x"] + fold.params["shift"]

    comp.tune("f", shifted, lambda trial: {"shift": trial.suggest_categorical("shift", [-3, 0, 3])}, trials=8)
    assert comp.load("f_tuned").oof == pytest.approx(made.oof["m0"])


def test_a_space_in_which_nothing_works_is_given_up():
    comp, _ = competition("regression", saved=False)
    with pytest.warns(kb.BlendWarning), pytest.raises(kb.BlendError, match="failed in fold 0"):
        comp.tune("ridge", Ridge(), lambda trial: {"alpha": -1})


@pytest.mark.parametrize("kind", ["binary", "regression"])
@pytest.mark.parametrize("name", ["lgbm", "linear", "knn", "mlp", "svm", "extra_trees", "xgb", "catboost"])
def test_each_built_in_space_works(name, kind, monkeypatch):
    if not FAMILIES[name].is_installed:
        pytest.skip("its library is optional")
    make_quick(monkeypatch)
    comp, _ = competition(kind, saved=False, rows=120, init={"folds": 2})
    saved = comp.tune(name, trials=2, jobs=1)
    assert saved["name"].tolist() == [f"{name}_tuned"]
    assert [trial.state.name for trial in trials_of(name)] == ["COMPLETE"] * 2


def small_competition(metric=None):
    return competition("regression", metric, saved=False, rows=60, init={"folds": 2})


@pytest.mark.parametrize("written_after", [b"", b'{"op_code":0}\n'])
def test_half_a_line_loses_only_its_own_trial(written_after):
    comp, _ = small_competition()
    comp.tune("ridge", Ridge(), space, trials=3)
    before, path = [trial.value for trial in trials_of("ridge")], Path("artifacts/studies/ridge.log")
    path.write_bytes(path.read_bytes() + b'{"op_code":4,"work' + written_after)
    comp.tune("ridge", Ridge(), space, trials=4)
    assert [trial.value for trial in trials_of("ridge")][:-1] == before


def test_a_dead_process_lock_is_taken_over_and_no_flock_is_needed(monkeypatch):
    comp, _ = small_competition()
    monkeypatch.setattr(lock, "STALE_SECONDS", 0.05)
    monkeypatch.setattr("fcntl.flock", None)
    Path("artifacts/studies").mkdir()
    for name in ("ridge.log.lock", "ridge.saving"):
        Path("artifacts/studies", name).touch()
    assert comp.tune("ridge", Ridge(), space, trials=1)["status"].item() == "trained"
    assert [path.name for path in Path("artifacts/studies").iterdir()] == ["ridge.log"]


@pytest.mark.parametrize("choices", [[(9, 9), (1, -1)], [{"a": (9,)}, {"a": (0,)}], [np.ones(2), np.zeros(2)]])
def test_choices_come_back_as_they_were_given(choices):
    comp, made = small_competition()

    def shifted(fold):
        shift = fold.params["shift"]
        assert type(shift) is type(choices[0])
        return fold.x_valid["x"] + sum(shift["a"] if isinstance(shift, dict) else shift), fold.x_test["x"]

    for trials in (2, 5):
        comp.tune(
            "f", shifted, lambda t: {"shift": t.suggest_categorical("shift", choices)}, trials=trials, overwrite=True
        )
    assert comp.load("f_tuned").oof == pytest.approx(made.oof["m0"])


def test_a_study_notices_edited_settings_but_not_the_functions_own_notes():
    comp, _ = small_competition()

    class Settings:
        shift, calls = 0, 0

    def shifted(fold):
        Settings.calls += 1
        return fold.x_valid["x"] + Settings.shift, fold.x_test["x"]

    comp.tune("f", shifted, space, trials=1)
    comp.tune("f", shifted, space, trials=2)
    assert len(trials_of("f")) == 2
    Settings.shift = 1
    with pytest.raises(kb.BlendError, match="another model, settings"):
        comp.tune("f", shifted, space, trials=3)


def test_a_study_notices_an_edited_metric():
    def metric(factor):
        return kb.Metric(lambda y, p: factor * abs(y - p).mean(), greater_is_better=False, needs="values", name="mine")

    small_competition(metric(1))[0].tune("ridge", Ridge(), space, trials=1)
    kb.Competition(metric=metric(1)).tune("ridge", Ridge(), space, trials=2)
    with pytest.raises(kb.BlendError, match="or metric"):
        kb.Competition(metric=metric(2)).tune("ridge", Ridge(), space, trials=3)
