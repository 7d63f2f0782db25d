"""Files and arrays for targets and predictions that are not one plain column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shaped_predictions import IDS, ROWS, shaped

import kaggle_blend as kb


def frames(parts, names):
    pairs = zip(np.split(IDS, [ROWS]), parts, strict=True)
    return [pd.DataFrame(values, columns=names).assign(id=ids) for ids, values in pairs]


def added(comp, oof, test):
    Path("theirs").mkdir(exist_ok=True)
    oof.sample(frac=1, random_state=0).to_csv("theirs/oof_m.csv", index=False)
    test.sample(frac=1, random_state=0).to_csv("theirs/submission_m.csv", index=False)
    comp.add("theirs", overwrite=True)


def assert_holds(comp, parts, name="m"):
    loaded = comp.load(name)
    np.testing.assert_allclose(loaded.oof, parts[0])
    np.testing.assert_allclose(loaded.test, parts[1])


@pytest.mark.parametrize(
    ("shape", "spellings"),
    [
        ("quantiles", ["q10 q50 q90", "0.1 0.5 0.9", "pred_p10 pred_p50 pred_p90", "lower pred upper", "0 1 2"]),
        ("spread", ["mean std", "pred sigma", "y y_sd"]),
        ("two_quantiles", ["t0_q10 t0_q50 t0_q90 t1_q10 t1_q50 t1_q90"]),
        ("one_hot", ["win lose tie", "pred_win pred_lose pred_tie"]),
        ("label_sets", ["ant bee cat"]),
    ],
)
def test_columns_are_known_by_their_names_in_any_order(shape, spellings):
    made = shaped(shape)
    for names in spellings:
        oof, test = (frame.iloc[:, ::-1] for frame in frames(made.model(), names.split()))
        made.comp.save("m", oof=oof, test=test, overwrite=True)
        assert_holds(made.comp, made.model())


@pytest.mark.parametrize(
    ("shape", "names", "message"),
    [("quantiles", "q05 q25 q75", "do not name 'y_0.1'"), ("spread", "mean var", "np.sqrt of a variance")],
)
def test_columns_that_name_something_else_are_refused(shape, names, message):
    made = shaped(shape)
    with pytest.raises(kb.BlendError, match=message):
        made.comp.save("m", oof=frames(made.model(), names.split())[0])


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        ("two_quantiles", [lambda p: p.reshape(-1, 2, 3), lambda p: list(p.reshape(-1, 2, 3).transpose(2, 0, 1))]),
        ("spread", [lambda p: tuple(p.T)]),
        ("label_sets", [lambda p: [np.column_stack([1 - column, column]) for column in p.T]]),
    ],
)
def test_arrays_as_libraries_give_them(shape, changes):
    made = shaped(shape)
    oof, test = made.model()
    for change in changes:
        made.comp.save("m", oof=change(oof), test=change(test), overwrite=True)
        assert_holds(made.comp, (oof, test))


@pytest.mark.parametrize("shape", ["one_hot", "votes", "fractions", "gaps", "many", "survival"])
def test_true_values_beside_the_predictions_are_set_aside_and_check_the_order(shape):
    made = shaped(shape)
    parts = made.model()
    oof, test = frames(parts, [f"pred_{name}" for name in made.answers] if parts[0].ndim > 1 else ["pred"])
    added(made.comp, pd.concat([made.answers, oof], axis=1), test)
    assert_holds(made.comp, parts)
    with pytest.raises(kb.BlendError, match="target in another order"):
        made.comp.save("n", oof=pd.concat([made.answers, oof.drop(columns="id")], axis=1)[::-1].reset_index(drop=True))


def test_a_wide_file_of_quantiles_holds_several_models():
    made = shaped("quantiles")
    models = made.model(seed=1), made.model(seed=2)
    names = [f"{model}_q{level}" for model in ("lgb", "nn2") for level in (10, 50, 90)]
    added(made.comp, *frames(map(np.hstack, zip(*models, strict=True)), names))
    assert_holds(made.comp, models[0], "m_lgb")
    assert_holds(made.comp, models[1], "m_nn2")


def test_test_predictions_in_a_melted_submission():
    made = shaped("melted")
    oof, test = made.model()
    submission = pd.read_csv("data/sample_submission.csv").assign(p=test.ravel())
    added(made.comp, frames((oof, test), list(made.answers))[0], submission)
    assert_holds(made.comp, (oof, test))
    with pytest.raises(kb.BlendError, match=r"'n' \(test\) has 2,399 rows. It needs 2,400"):
        made.comp.save("n", oof=oof, test=submission[1:])


def test_test_predictions_that_were_averaged_for_the_submission():
    made = shaped("units")
    oof, test = made.model()
    means = test.reshape(-1, 2).mean(axis=1)
    added(made.comp, frames((oof, test), ["pred"])[0], pd.read_csv("data/sample_submission.csv").assign(y=means))
    assert_holds(made.comp, (oof, means.repeat(2)))
