"""The timed search, on a clock that moves only as folds end, and stale models."""

import numpy as np
import pandas as pd
import pytest
from quick_models import make_quick
from simulation import competition, write

import kaggle_blend as kb
from kaggle_blend.search.pool import Pool
from kaggle_blend.search.portfolio import TargetKind, fixed_list
from kaggle_blend.store.search_history import SearchHistory
from kaggle_blend.training import runners
from kaggle_blend.training.model_recipe import context_of
from kaggle_blend.training.train import DataOptions

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


class Clock:
    """Each fold takes a second. `jobs` are those that ran, and `interrupt` is the count of them at a Ctrl-C."""

    def __init__(self, monkeypatch):
        self.now, self.jobs, self.interrupt = 0.0, [], None
        run_fold = runners.run_fold

        def counted(features, job, cores):
            if len(self.jobs) == self.interrupt:
                self.interrupt = None
                raise KeyboardInterrupt
            result = run_fold(features, job, cores)
            self.now += 1
            self.jobs.append((job.trial.name, job.fold))
            result.seconds, result.feature_seconds = 1.0, 0.0
            return result

        monkeypatch.setattr(runners, "run_fold", counted)
        monkeypatch.setattr("kaggle_blend.deadline.time", self)
        monkeypatch.setattr("kaggle_blend.search.timed_search.time", self)

    def time(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    make_quick(monkeypatch)
    return Clock(monkeypatch)


def rows(count=260):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"]).assign(id=range(count))
    return table.assign(y=10 + table.a + 2 * (table.b > 0) + random.normal(size=count) / 3)


def started(table, metric="rmse", **options):
    return kb.init(write(table[:200], table[200:].drop(columns="y")), metric=metric, folds=2, **options)


def test_it_uses_its_time_keeps_its_deadline_and_carries_on(clock):
    comp = started(rows())
    first = comp.fit_built_in("lgbm", "linear", seconds=16, jobs=1)
    assert 11 <= clock.now <= 16 and first["name"][0] == "lgbm_quick"
    assert sorted(comp.models()["name"]) == sorted(first["name"])
    before = {name: comp.load(name).oof for name in first["name"]}
    comp.fit_built_in("lgbm", "linear", seconds=10, jobs=1)
    assert all(np.array_equal(comp.load(name).oof, oof) for name, oof in before.items())
    trials = SearchHistory.read(comp._artifacts.root).trials
    assert len({str(trial.recipe) for trial in trials}) == len(trials) > len(first)
    assert {trial.recipe["family"] for trial in trials} == {"lgbm", "linear"}
    assert comp.blend().score < first["score"][0]


def test_a_cheap_model_with_no_seed_does_not_fill_the_time(clock):
    comp = started(rows())
    comp.fit_built_in("linear", "knn", "lgbm", seconds=40, jobs=1)
    entries = [trial.entry for trial in SearchHistory.read(comp._artifacts.root).trials]
    assert entries.count("linear") <= 3 and clock.now > 30


def test_one_model_is_trained_however_little_time_there_is(clock):
    assert started(rows()).fit_built_in("linear", "knn", seconds=1e-6, jobs=1)["status"].tolist() == ["trained"]


def test_a_slow_start_does_not_cut_the_first_model_to_one_round(clock):
    comp = started(rows())
    comp.fit_built_in("lgbm", seconds=0.01, jobs=1)
    assert comp.load("lgbm_quick").info["fold_results"][0]["rounds"] == 5


def test_after_ctrl_c_no_finished_fold_is_run_again(clock):
    comp, clock.interrupt = started(rows()), 3
    with pytest.warns(kb.BlendWarning, match="interrupted"):
        assert len(comp.fit_built_in("lgbm", "linear", seconds=30, jobs=1)) == 1
    unfinished = clock.jobs[-1][0]
    comp.fit_built_in("lgbm", "linear", seconds=12, jobs=1)
    assert clock.jobs[2:4] == [(unfinished, 0), (unfinished, 1)]


def test_a_trial_that_fails_costs_only_itself(clock, monkeypatch):
    monkeypatch.setattr("kaggle_blend.models.families.linear.LinearModel._fit", None)
    with pytest.warns(kb.BlendWarning, match="'linear' failed"):
        results = started(rows()).fit_built_in("lgbm", "linear", seconds=14, jobs=1)
    assert set(results["status"]) == {"trained", "failed"}


def test_nothing_is_saved_beside_a_model_that_cannot_be_bettered(clock):
    comp = started(table := rows())
    signal = (10 + table.a + 2 * (table.b > 0)).to_numpy()
    comp.save("mine", oof=signal[:200], test=signal[200:])
    comp.fit_built_in("lgbm", seconds=8, jobs=1)
    assert len(clock.jobs) >= 4 and comp.blend().weights["mine"] > 0.9


def test_a_models_gain_is_that_of_the_best_mix_on_the_other_folds():
    comp, made = competition("regression", saved=False, models=2)
    comp.save("m0", oof=made.oof["m0"], test=made.test["m0"])
    (pool := Pool(comp._artifacts)).add_saved_models()
    old, new, losses = made.oof["m0"], made.oof["m1"], np.zeros(2)
    for train, valid in comp.split():
        share = (new - old)[train] @ (made.y - old)[train] / np.sum((new - old)[train] ** 2)
        losses += [np.sum((values - made.y)[valid] ** 2) for values in (old, old + share * (new - old))]
    addition = pool.judge("m1", {fold: new[valid, None] for fold, (_, valid) in enumerate(comp.split())})
    assert addition.is_used and addition.gain == pytest.approx(1 - losses[1] / losses[0], rel=1e-3)
    assert not pool.judge(
        "far", {fold: 3 * old[valid, None] - 2 * made.y[valid, None] for fold, (_, valid) in enumerate(comp.split())}
    ).is_used


@pytest.mark.parametrize("change", ["train", "test", "weights", "metric"])
def test_a_stale_built_in_model_is_trained_again_and_the_users_own_stays(change):
    table = rows().assign(w=np.resize([1.0, 30.0], 260))
    comp = started(table)
    comp.fit_built_in("linear", "knn", jobs=1)
    comp.save("mine", oof=table.a[:200].values + 11, test=table.a[200:].values + 11)
    assert set(started(table).fit_built_in("linear", jobs=1)["status"]) == {"already there"}
    edited = {"train": table.index < 200, "test": table.index >= 200}.get(change, False)
    table = table.assign(b=table.b + edited * np.sin(table.id))
    options = {"weights": {"weights": "w"}, "metric": {"metric": "rmsle"}}.get(change, {})
    comp, fresh = started(table, **options), started(table, artifacts="fresh", **options)
    with pytest.warns(kb.BlendWarning, match="not blended"):
        comp.fit_built_in("linear", jobs=1)
    fresh.fit_built_in("linear", jobs=1)
    assert np.array_equal(comp.load("linear").test, fresh.load("linear").test)
    assert sorted(comp.models()["name"]) == ["linear", "mine"]
    assert (comp._artifacts.root / "stale" / "knn.parquet").exists()


@pytest.mark.parametrize(
    ("change", "metric", "is_tried"),
    [
        (np.exp, "rmse", True),
        (np.exp, "rmsle", False),
        (np.exp, "mae", False),
        (np.positive, "rmse", False),
        (lambda y: np.exp(y) - 1e5, "rmse", False),
    ],
)
def test_only_skewed_amounts_get_a_multiplicative_model(change, metric, is_tried):
    table = rows()
    comp = started(table.assign(y=change(table.y)), metric)
    context, data = context_of(comp._artifacts), DataOptions().read(comp._data)[0]
    names = [entry.name for entry in fixed_list(context, TargetKind.of(data, context, None), 2, 2)]
    assert ("lgbm_poisson" in names) == is_tried
