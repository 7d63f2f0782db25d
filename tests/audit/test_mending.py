"""Wrong test predictions with few peers or none: repaired where the files show how, and otherwise left out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import write

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
ROWS = 500


def made(metric="rmse", offset=10.0, features=True, shift=0.0, count=2):
    """The competition, each model's predictions over train and test, and the test ids, which are shuffled."""
    random = np.random.default_rng(0)
    a, noise = random.normal(size=(2, 2 * ROWS))
    a[ROWS:] += shift
    y = a + noise / 2 + offset if metric == "rmse" else (a + noise / 2 > 0.5) * 1
    table = pd.DataFrame({"id": random.permutation(2 * ROWS) + 5, **({"a": a} if features else {}), "y": y})
    write(table[:ROWS], table[ROWS:].drop(columns="y"))
    signals = [a + 0.3 * random.normal(size=2 * ROWS) for _ in range(count)]
    models = {f"m{n}": z + offset if metric == "rmse" else expit(3 * z - 1.5) for n, z in enumerate(signals)}
    return kb.init("data", metric=metric, id="id", target="y"), models, table["id"][ROWS:].to_numpy()


def save(comp, models, slip=None, spoilt=("m0", "m1")):
    for name, values in models.items():
        test = slip(values[ROWS:]) if slip and name in spoilt else values[ROWS:]
        comp.save(name, oof=values[:ROWS], test=test, overwrite=True)
    return {(finding.model, finding.code, finding.action) for finding in comp.check()}


SLIPS = {
    "sum": ("rmse", 10, "test-scale", lambda p, ids: 5 * p),
    "sum around zero": ("rmse", 0, "test-scale", lambda p, ids: 5 * p),
    "log": ("rmse", 10, "test-scale", lambda p, ids: np.log1p(p)),
    "divided twice": ("logloss", 0, "test-scale", lambda p, ids: p / 5),
    "other class": ("auc", 0, "classes-swapped", lambda p, ids: 1 - p),
    "sorted by id": ("auc", 0, "test-misaligned", lambda p, ids: p[np.argsort(ids)]),
    "sorted as text": ("rmse", 10, "test-misaligned", lambda p, ids: p[np.argsort(ids.astype(str))]),
}


@pytest.mark.parametrize("spoilt", [["m0"], ["m0", "m1"]])
@pytest.mark.parametrize(("metric", "offset", "code", "slip"), SLIPS.values(), ids=SLIPS)
def test_a_slip_that_the_features_show_is_undone(metric, offset, code, slip, spoilt):
    comp, models, ids = made(metric, offset)
    assert save(comp, models, lambda p: slip(p, ids), spoilt) == {(name, code, "repaired") for name in spoilt}
    right = (models["m0"] + models["m1"])[ROWS:] / 2
    assert comp.blend("mean").test == pytest.approx(right, abs=1e-4)
    comp.to_csv(right)
    assert comp.blend("mean", keep=spoilt).test != pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize("features", [True, False])
@pytest.mark.parametrize("slip", [lambda p: 10 * p, lambda p: np.roll(p, 7)], ids=["sum of ten", "rolled"])
def test_a_slip_with_no_sure_repair_never_reaches_the_submission(slip, features):
    comp, models, _ = made(features=features)
    found = save(comp, models, slip, ["m0"])
    # Without features, nothing tells which of two models has its rows in order.
    if any(code == "no-models" for _, code, _ in found):
        assert not features and ("m1", "test-misaligned", "left out") in found
    else:
        assert comp.blend("mean").test == pytest.approx(models["m1"][ROWS:])


def test_rows_in_an_unknown_order_in_every_model_stop_the_blend():
    comp, models, _ = made()
    save(comp, models, lambda p: np.roll(p, 7))
    with pytest.raises(kb.BlendError, match="'m0' has test rows under the wrong ids"):
        comp.blend()


def test_an_oof_in_another_order_is_seen_without_peers():
    comp, models, _ = made(count=1)
    comp.save("m0", oof=np.roll(models["m0"][:ROWS], 7), test=models["m0"][ROWS:])
    assert comp.check()[0].code == "oof-misaligned"


def test_a_model_without_skill_on_new_groups_is_not_taken_for_one_in_another_order():
    random, patient = np.random.default_rng(0), np.arange(2 * ROWS) // 10
    height, age, level = random.normal(size=(3, 100))[:, patient]
    table = pd.DataFrame({"id": range(2 * ROWS), "patient": patient, "height": height, "age": age, "y": level})
    write(table[:ROWS], table[ROWS:].drop(columns="y"))
    comp = kb.init("data", metric="rmse", id="id", target="y", groups="patient")
    comp.save("m", oof=random.normal(size=ROWS), test=height[ROWS:])
    assert {finding.action for finding in comp.check()} <= {"warning"}


@pytest.mark.parametrize(("offset", "shift"), [(1, 4), (10, 40), (0, -6)])
def test_a_feature_that_moves_as_far_as_a_sum_would_is_no_slip(offset, shift):
    comp, models, _ = made(offset=offset, shift=shift)
    assert {code for _, code, _ in save(comp, models)} <= {"drift"}


def test_a_forecast_that_grows_fivefold_is_no_sum():
    time = np.arange(2 * ROWS)
    level, noise = np.exp(time / 200), np.random.default_rng(0).normal(1, 0.03, (3, 2 * ROWS))
    table = pd.DataFrame({"id": time + 5, "t": time, "y": level * noise[0]})
    write(table[:ROWS], table[ROWS:].drop(columns="y"))
    comp = kb.init("data", metric="rmse", id="id", target="y", time="t")
    assert not save(comp, {"m0": level * noise[1], "m1": level * noise[2]})


@pytest.mark.parametrize("count", [2, 4])
def test_a_few_wild_rows_take_the_other_models_values(count):
    comp, models, _ = made(count=count)
    wild = np.isin(np.arange(ROWS), [3, 40, 77])
    assert save(comp, models, lambda p: p + 12 * wild, ["m0"]) == {("m0", "test-outliers", "repaired")}
    first, *others = (values[ROWS:] for values in models.values())
    right = np.mean([np.where(wild, np.median(others, axis=0), first), *others], axis=0)
    assert comp.blend("mean").test == pytest.approx(right)
