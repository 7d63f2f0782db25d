"""What every family of built-in models must do, and what the boosters' settings mean."""

import numpy as np
import optuna
import pandas as pd
import pytest
from simulation import competition, write
from sklearn.base import clone

import kaggle_blend as kb
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.deadline import Deadline
from kaggle_blend.models.families.svm import KERNELS, Svm
from kaggle_blend.models.registry import FAMILIES
from kaggle_blend.models.rows import FitOptions
from kaggle_blend.store.kept import pack, unpack
from kaggle_blend.training.kept_model import kept_types
from kaggle_blend.training.model_recipe import context_of

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
GENERAL = [name for name, family in FAMILIES.items() if not family.needs_series]
BOOSTERS = ["lgbm", "xgb", "catboost"]
QUICK = {"mlp": {"max_epochs": 8}, "tabm": {"max_epochs": 8}, "forest": {"n_estimators": 12}}
QUICK["extra_trees"] = QUICK["forest"]


def estimator(comp, name, **settings):
    if not FAMILIES[name].is_installed:
        pytest.skip("its library is optional")
    quick = {"n_estimators": 30, "learning_rate": 0.2} if FAMILIES[name].finds_rounds else QUICK.get(name, {})
    return comp.estimator(name, **quick | settings)


def frame(rows=240):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"shop": random.choice(list("abc"), rows), "a": random.normal(size=rows)})
    return x.assign(b=random.normal(size=rows)), (x.a + 2 * (x.shop == "b")).to_numpy()


@pytest.mark.parametrize("kind", ["regression", "multiclass"])
@pytest.mark.parametrize("name", GENERAL)
def test_it_learns_repeats_itself_and_predicts_each_row_alone(name, kind):
    comp, (x, signal) = competition(kind, saved=False, rows=60)[0], frame()
    y = 1_000 + signal if kind == "regression" else np.array(["low", "mid", "top"])[np.digitize(signal, [0, 1.5])]
    model = estimator(comp, name)
    first, second = (clone(model).fit(x, y) for _ in range(2))
    predict = "predict" if kind == "regression" else "predict_proba"
    whole = getattr(first, predict)(x)
    assert np.allclose(whole, getattr(second, predict)(x))
    assert np.allclose(whole[7:8], getattr(first, predict)(x[7:8][["b", "shop", "a"]]), atol=1e-4)
    if kind == "regression":
        assert np.std(whole - y) < 0.6 * np.std(y)
    else:
        assert np.allclose(whole.sum(axis=1), 1) and np.mean(first.predict(x) == y) > 0.7


def stored_and_read(learner):
    attachments = []
    packed = pack({"model": to_json(learner.kept(), types=kept_types(), attachments=attachments)}, attachments)
    fields, attachments = unpack(packed, None)
    return from_json(fields["model"], type(learner.kept()), types=kept_types(), attachments=attachments)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", GENERAL)
def test_a_kept_model_predicts_what_it_did(name, classes):
    comp, (x, y) = competition("multiclass" if classes else "regression", saved=False, rows=60)[0], frame(120)
    model = estimator(comp, name).fit(x, np.digitize(y, [0, 1.5][: classes - 1]) if classes else 1_000 + y)
    predict = "predict_proba" if classes else "predict"
    found = getattr(stored_and_read(model[-1]), predict)(model[0].transform(x))
    np.testing.assert_allclose(found, getattr(model, predict)(x), rtol=0, atol=1e-6)


@pytest.mark.parametrize("exact_up_to", [10, 1_000])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_an_svm_predicts_from_arrays_what_its_machine_does(kernel, exact_up_to, classes):
    x, y = frame(80)
    x, y = x[["a", "b"]].to_numpy(), np.digitize(y, [0, 1, 2][: classes - 1]) if classes else y
    svm = Svm(bool(classes), kernel, exact_up_to=exact_up_to).fit(x, y)
    if classes:
        expected = svm.calibration_.predict_proba(svm.decision_function(x + 0.1).reshape(80, -1))
        np.testing.assert_allclose(svm.predict_proba(x + 0.1), expected, atol=1e-6)
    else:
        expected = svm.centre_ + svm.spread_ * svm.machine_.predict(svm._features(svm._inputs(x + 0.1)))
        np.testing.assert_allclose(svm.predict(x + 0.1), expected, atol=1e-6)


@pytest.mark.parametrize("name", GENERAL)
def test_it_still_predicts_when_its_time_is_up_and_its_space_suits_it(name):
    comp, (x, y) = competition("regression", saved=False, rows=60)[0], frame()
    learner, deadline = estimator(comp, name)[-1], Deadline(0)
    learner.fit(x[["a", "b"]], y, options=FitOptions(deadline=deadline))
    assert np.isfinite(learner.predict(x[["a", "b"]])).all()
    assert deadline.stops or name in ("svm", "knn")
    drawn = FAMILIES[name].space(optuna.create_study().ask(), context_of(comp._artifacts))
    assert set(drawn) <= set(comp.estimator(name, **drawn)[-1].get_params())


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lgbm", {"objective": "poisson"}),
        ("lgbm", {"objective": "tweedie"}),
        ("lgbm", {"objective": "gamma"}),
        ("lgbm", {"objective": "mape"}),
        ("lgbm", {"objective": "huber", "alpha": 3}),
        ("xgb", {"objective": "count:poisson"}),
        ("xgb", {"base_score": 3.0}),
        ("catboost", {"loss_function": "Poisson"}),
        ("catboost", {"objective": "Tweedie:variance_power=1.5"}),
    ],
)
def test_a_setting_that_depends_on_the_targets_units_gives_what_the_library_gives(name, settings):
    comp, (x, signal) = competition("regression", saved=False, rows=60)[0], frame()
    x, y = x[["a", "b"]].to_numpy(np.float32), 1.0 + np.random.default_rng(1).poisson(np.exp(1 + signal / 3))
    ours = estimator(comp, name, **settings)[-1].fit(x, y)
    theirs = type(ours.model_)(**ours.model_.get_params()).fit(x, y)
    assert ours.predict(x) == pytest.approx(theirs.predict(x))
    assert np.median(ours.predict(x)) == pytest.approx(np.median(y), rel=0.35)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lgbm", {"data_sample_strategy": "goss"}),
        ("lgbm", {"objective": "multiclassova"}),
        ("lgbm", {"class_weight": {0: 2}}),
        ("xgb", {"objective": "multi:softmax"}),
        ("xgb", {"booster": "gblinear"}),
        ("catboost", {"subsample": 0.7}),
    ],
)
def test_our_usual_settings_give_way(name, settings):
    comp, (x, signal) = competition("multiclass", saved=False, rows=60)[0], frame()
    y = np.digitize(signal, [0, 1.5])
    probabilities = estimator(comp, name, **settings).fit(x, y).predict_proba(x)
    assert np.allclose(probabilities.sum(axis=1), 1) and np.mean(probabilities.argmax(axis=1) == y) > 0.75


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lgbm", {"num_leafs": 3}, "no use of 'num_leafs'"),
        ("lgbm", {"callbacks": [print]}, "take no callbacks"),
        ("lgbm", {"cat_feature": [0]}, "take no categorical_feature"),
        ("lgbm", {"early_stopping": True}, "number of rounds"),
        ("lgbm", {"objective": "nonsense"}, "refuses the settings"),
        ("xgb", {"num_leaves": 3}, "no use of 'num_leaves'"),
        ("xgb", {"objective": "binary:logitraw"}, "each class's probability"),
        ("catboost", {"depht": 3}, "depht"),
        ("forest", {"depht": 3}, "depht"),
    ],
)
def test_a_setting_that_would_fail_or_do_nothing_is_refused_at_once(name, settings, message):
    with pytest.raises(kb.BlendError, match=message):
        estimator(competition(saved=False, rows=60)[0], name, **settings)


@pytest.mark.parametrize("constraints", [(0, -1, 0), {"a": -1}])
@pytest.mark.parametrize("name", BOOSTERS)
def test_a_constraint_lands_on_the_users_column(name, constraints):
    comp, (x, y) = competition("regression", saved=False, rows=60)[0], frame()
    model = estimator(comp, name, monotone_constraints=constraints).fit(x, y)
    assert (model.predict(x.assign(a=1.0)) <= model.predict(x.assign(a=-1.0)) + 1e-6).all()


def test_catboost_gets_real_categories():
    x, y = frame()
    comp = kb.init(write(x.assign(id=x.index, y=y)[:200], x.assign(id=x.index)[200:]), metric="rmse")
    assert estimator(comp, "catboost").fit(x, y)[-1].model_.get_cat_feature_indices() == [0]
