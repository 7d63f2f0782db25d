"""The audit of targets and predictions that are not one plain column."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import spearmanr
from shaped_predictions import shaped
from simulation import competition

import kaggle_blend as kb
from kaggle_blend.tasks.targets import Survival

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


def same(values):
    return values


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


def swapped(values):
    return values[:, [1, 0, *range(2, values.shape[1])]]


def squared_spread(values):
    return values ** [1, 2]


MISTAKES = {
    "one_hot": [("classes-swapped", swapped, swapped)],
    "votes": [("classes-swapped", same, swapped)],
    "fractions": [("classes-swapped", lambda p: 1 - p, lambda p: 1 - p)],
    "label_sets": [("hard-test", same, np.round)],
    "gaps": [("wrong-scale", lambda p: p * [0.01, 1, 1], same), ("test-scale", same, lambda p: 5 * p)],
    "many": [("classes-swapped", swapped, swapped)],
    "units": [("oof-misaligned", shuffled, same)],
    "by_group": [("reversed", np.negative, np.negative)],
    "survival": [
        ("reversed", np.negative, np.negative),
        ("reversed", same, np.negative),
        ("test-scale", same, lambda p: 5 * p),
        ("test-scale", same, expit),
    ],
    "quantiles": [("log-scale", np.log1p, np.log1p), ("test-scale", same, lambda p: p + np.array([-3, 0, 3]))],
    "spread": [("classes-swapped", swapped, swapped), ("test-scale", same, squared_spread)],
}


@pytest.mark.parametrize("shape", MISTAKES)
def test_honest_models_pass_and_each_mistake_is_named_once(shape):
    made = shaped(shape).save_peers()
    oof, test = made.model()
    assert made.findings(oof, test) == []
    for code, change_oof, change_test in [("test-misaligned", same, shuffled), *MISTAKES[shape]]:
        ((name, found, action),) = made.findings(change_oof(oof), change_test(test))
        assert (name, found) == ("suspect", code)
        if action != "left out":
            repaired = made.comp.blend("mean", models="suspect").test
            made.findings(oof, test)
            assert (action, repaired) == ("repaired", pytest.approx(made.comp.blend("mean", models="suspect").test))


def test_a_variance_is_left_out():
    made = shaped("spread")
    assert made.findings(*map(squared_spread, made.model()))[0] == ("suspect", "variance", "left out")


def test_scores_that_saw_their_targets_are_left_out():
    made = shaped("survival").save_peers()
    oof, test = made.model()
    earliness = Survival().plain(made.answers.to_numpy(float)).y
    leaky = 0.3 * oof + 2.2 * earliness
    assert made.findings(leaky, test) == [("suspect", "leak", "left out")]


def test_scores_on_scales_of_their_own_blend_as_on_one(monkeypatch):
    monkeypatch.setattr("kaggle_blend.ensemble.dataset.MAX_FLOAT64_VALUES", 0)
    made, blends = shaped("survival"), []
    for changes in ([same] * 3, [lambda p: 1e9 + p, lambda p: np.exp(3 * p), lambda p: 1e-50 * p]):
        for seed, change in enumerate(changes):
            oof, test = map(change, made.model(1, seed))
            made.comp.save(f"m{seed}", oof=oof, test=test, overwrite=True)
        assert made.comp.check() == []
        blends.append(made.comp.blend())
    assert blends[1].score == pytest.approx(blends[0].score, abs=1e-3)
    assert spearmanr(blends[0].test, blends[1].test)[0] > 0.999


def test_a_model_may_skip_the_cells_whose_target_is_empty_and_no_others():
    made = shaped("gaps").save_peers()
    oof, test = made.model()
    made.findings(oof, test)
    whole, gappy = made.comp.blend("slsqp"), np.where(made.answers.isna(), np.nan, oof)
    assert made.findings(gappy, test) == []
    assert made.comp.blend("slsqp").test == pytest.approx(whole.test)
    gappy[made.answers["t2"].first_valid_index(), 2] = np.nan
    with pytest.raises(kb.BlendError, match="NaN in 1 row"):
        made.findings(gappy, test)


@pytest.mark.parametrize("test_rows", [3, 300])
def test_logits_under_auc_are_replayed_without_a_false_alarm(test_rows, recwarn):
    comp, made = competition(test_rows=test_rows, models=2)
    comp.save("m0", oof=logit(made.oof["m0"]), test=logit(made.test["m0"]), overwrite=True)
    saved = kb.load_blend(comp.blend().save("mixed"))
    recwarn.clear()
    saved.predict(made.oof | {"m0": logit(made.oof["m0"])})
    assert not recwarn.list
    with pytest.warns(kb.BlendWarning, match="'m0'.*turned into logits"):
        repaired = saved.predict(made.oof)
    assert repaired == pytest.approx(saved.predict(made.oof | {"m0": logit(made.oof["m0"])}), abs=1e-6)
