"""The paired comparison of two models, and what a blend keeps for later."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from simulation import competition
from sklearn.metrics import mean_absolute_error, roc_auc_score

import kaggle_blend as kb


def test_the_gain_and_its_interval_are_those_of_a_paired_t_test():
    comp, made = competition("regression", "mae", rows=2000, models=2)
    gains = np.abs(made.oof["m1"] - made.y) - np.abs(made.oof["m0"] - made.y)
    gain, back = comp.compare("m0", "m1"), comp.compare("m1", "m0")
    assert isinstance(gain, kb.Gain)
    assert gain.value == pytest.approx(gains.mean()) == -back.value
    assert gain.margin == back.margin == pytest.approx(1.96 * stats.sem(gains), rel=0.3)
    assert gain.fold_gains == pytest.approx({k: gains[held].mean() for k, (_, held) in enumerate(comp.split())})
    assert gain.folds_won == 5 - back.folds_won == sum(gains[held].mean() > 0 for _, held in comp.split())
    assert gain.verdict == back.verdict == "m0 is better"
    assert comp.compare("m0", "m0").value == comp.compare("m0", "m0").folds_won == 0


def test_an_idea_is_screened_on_the_folds_that_it_has(cli):
    comp, made = competition(models=2)
    held = [rows for _, rows in comp.split()]
    for name, folds in (("idea", (1, 3)), ("other", (0,))):
        for fold in folds:
            comp.save(name, oof=made.oof["m1"][held[fold]], fold=fold, params={"depth": 3}, note="shallow")
    rows = np.r_[held[1], held[3]]
    result = json.loads(cli("compare", "idea", "m0", "--json").out)
    scores = [roc_auc_score(made.y[rows], made.oof[name][rows]) for name in ("m1", "m0")]
    assert [result["score"], result["model_score"]] == pytest.approx(scores)
    assert (list(result["fold_gains"]), result["folds"]) == (["1", "3"], 2)
    assert result["differences"] == {"note": ["shallow", None], "depth": [3, None]}
    assert all(words in cli("compare", "idea", "m0").out for words in ("folds won", "seed", "shallow"))
    with pytest.raises(kb.BlendError, match="share no rows"):
        comp.compare("idea", "other")
    cli("compare", "idea", code=2)


def test_time_folds_count_from_the_first_that_both_have():
    comp, made = competition("regression", "mae", models=2, columns={"t": np.arange(600) // 10}, init={"time": "t"})
    rows = np.concatenate([held for _, held in comp.split()])
    assert comp.compare("m0", "m1").score == pytest.approx(mean_absolute_error(made.y[rows], made.oof["m0"][rows]))
    blend = comp.blend("mean")
    gain = comp.compare(blend, blend.gain.model)
    assert (list(gain.fold_gains), gain.value) == (
        [1, 2, 3, 4],
        pytest.approx(blend.gain.value),
    )


@pytest.mark.parametrize(("kind", "metric"), [("binary", "f1"), ("ordinal", "qwk"), ("regression", "rmse")])
def test_a_blend_of_one_model_gains_nothing_on_it(kind, metric):
    comp, _ = competition(kind, metric, models=1)
    blend = comp.blend("mean")
    blend.save("same")
    assert comp.compare("same", "m0").value == comp.compare(blend, "m0").value == pytest.approx(0, abs=1e-12)


def with_fold_tests(made, comp):
    tests = {name: [values + fold / 10 for fold in range(5)] for name, values in made.test.items()}
    for name in made.oof:
        comp.save(name, oof=made.oof[name], test=tests[name], keep_folds=True)
    return tests


@pytest.mark.parametrize("method", ["auto", "slsqp", "greedy"])
def test_a_folds_targets_do_not_reach_its_test_predictions(method):
    comp, made = competition("regression", saved=False, columns={"k": np.arange(600) % 5}, init={"folds": "k"})
    with_fold_tests(made, comp)
    before, train = comp.blend(method).fold_tests, comp.train
    train.loc[train["k"] == 2, "target"] = made.oof["m3"][2::5]
    train.to_csv("data/train.csv", index=False)
    with_fold_tests(made, other := kb.init("data", metric="rmse", folds="k", artifacts="other"))
    changes = np.abs(other.blend(method, keep="*").fold_tests - before).max(axis=1)
    assert changes[2] < 1e-6 < 1e-2 < np.delete(changes, 2).min()


def test_fold_tests_are_saved_and_reach_the_next_level():
    comp, made = competition("regression", models=2, saved=False)
    tests = with_fold_tests(made, comp)
    comp.blend({"m0": 3, "m1": 1}).save("low")
    assert kb.load_blend("low").fold_tests == pytest.approx(np.average(list(tests.values()), 0, [3, 1]))
    assert comp.blend({"low": 2, "m1": 1}).fold_tests == pytest.approx(np.mean(list(tests.values()), 0))
    comp.save("plain", oof=made.oof["m0"] + made.oof["m1"] - 20, test=made.test["m0"] + made.test["m1"] - 20)
    with pytest.raises(kb.BlendError, match=r"'plain' did not keep.*keep_folds"):
        _ = comp.blend("mean").fold_tests


def test_a_loaded_blend_keeps_its_evaluation_even_alone():
    comp, made = competition(models=3)
    comp.save("untested", oof=made.oof["m0"] ** 2)
    with pytest.warns(kb.BlendWarning):
        blend = comp.blend()
    alone = kb.load_blend(shutil.copy(blend.save("kept"), "alone.parquet"))
    assert (alone.gain, alone.findings, repr(alone)) == (blend.gain, blend.findings, repr(blend))
    assert alone.drop_one.equals(blend.drop_one)
    assert "artifacts=" in alone.report().read_text(encoding="utf-8")
    comp.rename(blend.gain.model, "best")
    assert kb.load_blend("kept").gain.model == "best"
    assert kb.load_blend("kept").plot("scores").get_yticklabels()[2].get_text() == "best"
    assert "m1" in Path("report.html").read_text(encoding="utf-8")
