"""A blend after the competition's files or set-up changed."""

import os
import shutil

import pandas as pd
import pytest
from simulation import raw_competition

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


@pytest.fixture(autouse=True)
def trained():
    comp = raw_competition("regression", folds=2)
    comp.fit_built_in("linear", jobs=1)
    comp.save("mine", oof=20 + 2 * comp.train.x, test=20 + 2 * comp.test.x)
    return comp.blend().test


def edit(part, **columns):
    pd.read_csv(path := f"data/{part}.csv", float_precision="round_trip").assign(**columns).to_csv(path, index=False)


@pytest.mark.parametrize("part", ["train", "test"])
def test_an_edited_column_spoils_only_the_built_in_models(part):
    edit(part, gappy=lambda rows: -rows.gappy)
    for comp in (kb.Competition(), kb.init("data", metric="rmse")):
        with pytest.raises(kb.BlendError, match="changed after 'linear'"):
            comp.blend()
        assert "changed-data" in [finding.code for finding in comp.check()]
        assert comp.blend(exclude="linear").models == ["mine"]
        assert "linear" in comp.blend(keep="linear").weights
    comp.fit_built_in("linear", jobs=1)
    assert len(kb.Competition().blend().weights) == 2


def test_a_saved_blend_of_a_stale_model_is_stale():
    kb.Competition().blend("mean").save("both")
    edit("test", x=lambda rows: -rows.x)
    with pytest.raises(kb.BlendError, match="changed after 'linear'"):
        kb.Competition().blend(models="both")


def test_a_feature_set_with_new_values_sets_its_models_aside():
    comp = kb.Competition()
    comp.save_features("more", lambda rows: rows.assign(z=rows.x**2))
    comp.fit_built_in("linear", feature_sets=["raw", "more"], jobs=1)
    comp.save_features("more", lambda rows: rows.assign(z=rows.x**2), overwrite=True)
    assert len(comp.models()) == 3
    comp.save_features("more", lambda rows: rows.assign(z=rows.x**3), overwrite=True)
    assert sorted(comp.models().name) == ["linear", "mine"]


def test_a_sample_with_another_header_needs_init_but_one_with_other_values_does_not():
    pd.read_csv("data/test.csv")[["id"]].assign(y=0).to_csv("data/sample_submission.csv", index=False)
    kb.init("data", metric="rmse")
    edit("sample_submission", y=1.5)
    kb.Competition().blend().to_csv()
    pd.read_csv("data/test.csv")[["id"]].assign(price=0).to_csv("data/sample_submission.csv", index=False)
    with pytest.raises(kb.BlendError, match="now has the columns 'id', 'price'"):
        kb.Competition().blend().to_csv()
    assert list(pd.read_csv(kb.init("data", metric="rmse").blend().to_csv())) == ["id", "price"]


def test_weights_that_came_later_spoil_them_too():
    edit("train", w=lambda rows: 1 + rows.index % 3)
    with pytest.raises(kb.BlendError, match="changed after 'linear'"):
        kb.init("data", metric="rmse", weights="w").blend()


def test_an_edited_target_spoils_every_model():
    edit("train", y=lambda rows: -rows.y)
    with pytest.raises(kb.BlendError, match="no longer has the ids, target"):
        kb.Competition().blend(models="mine")


def test_other_test_rows_get_a_replay_and_not_the_old_ids():
    edit("test", id=lambda rows: rows.id + 1_000)
    comp = kb.Competition()
    blend = comp.blend()
    with pytest.raises(kb.BlendError, match="has other rows than the saved predictions"):
        blend.to_csv()
    path = blend.to_csv(test={name: comp.load(name).test for name in blend.models}, ids="data/test.csv")
    assert pd.read_csv(path).id.min() == 1_240


@pytest.mark.parametrize("change", ["touched", "saved again", "gone"])
def test_the_same_data_changes_nothing(trained, change):
    if change == "touched":
        os.utime("data/train.csv", (1, 1))
    elif change == "saved again":
        with open("data/train.csv", "a") as file:
            file.write("\n")
    else:
        shutil.rmtree("data")
    assert pd.read_csv(kb.Competition().blend().to_csv()).y.to_numpy() == pytest.approx(trained)
