"""Each shape of competition, from files to a replayed submission."""

import numpy as np
import pytest
from shapes_simulation import SHAPES, TEST, TRAIN, start
from simulation import as_text, write
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")


@pytest.mark.parametrize("name", SHAPES)
def test_the_default_beats_its_models_and_replays(name):
    comp, shape, models = start(name)
    if name != "label_sets":
        assert abs(comp.score(models["a"][TRAIN])) == pytest.approx(abs(shape.error(TRAIN, models["a"][TRAIN])), 1e-5)
    blend, fresh = comp.blend(), {name: values[TEST] for name, values in models.items()}
    assert not blend.left_out
    error = shape.error(TEST, blend.predict(fresh) if name == "label_sets" else blend.test)
    assert error < min(shape.error(TEST, values) for values in fresh.values())
    assert abs(blend.score) == pytest.approx(abs(error), 0.15)
    assert blend.gain.value > 0 and 0 < blend.gain.margin < np.inf
    assert np.isfinite(blend.drop_one).all()
    assert not comp.check(blend.to_csv())
    kb.load_blend(blend.save("kept")).to_csv("again.csv", test=fresh, ids="data/test.csv")
    first, again = as_text(), as_text("again.csv")
    numbers = name not in ("label_sets", "candidates")
    assert np.allclose(first.astype(float), again.astype(float), atol=1e-4) if numbers else first.equals(again)


@pytest.mark.parametrize("name", ["votes", "empty_cells", "rare_labels", "candidates", "quantiles", "spread"])
def test_other_methods_suit_a_shape_or_are_refused_by_name(name):
    comp, shape, models = start(name)
    poor = shape.error(TEST, models["d"][TEST])
    learner = LogisticRegression() if name in ("votes", "rare_labels") else Ridge()
    for method in ("mean", "rank", "slsqp", "greedy", "linear", kb.AtMost(2), {"a": 2, "b": 1}, learner):
        try:
            blend = comp.blend(method)
        except kb.BlendError as error:
            assert shape.options["metric"] in str(error) and method in ("rank", learner)
        else:
            assert shape.error(TEST, blend.test) < poor, method


def test_many_targets_with_few_rows_share_their_weights():
    blend = start("many_targets")[0].blend()
    assert "shared by 40 targets" in str(blend)


@pytest.mark.parametrize("name", ["ranks", "many_targets", "votes"])
def test_one_model_passes_through(name):
    comp, _, models = start(name)
    assert np.allclose(comp.blend(models="a").test, models["a"][TEST], rtol=1e-6, atol=0)


def test_a_target_with_almost_no_answers_borrows_the_weights_of_the_others():
    random = np.random.default_rng(0)
    signal = random.normal(size=(400, 2))
    y = np.where(np.arange(400)[:, None] < [400, 3], signal, np.nan)
    oof = {"good": signal + random.normal(size=y.shape) / 10, "poor": random.normal(size=y.shape)}
    predicted = kb.blend(oof, y, metric="rmse").predict(oof)
    assert np.sqrt(np.mean((predicted - signal)[:, 1] ** 2)) < 0.15


def test_soft_labels_are_fitted_as_the_votes_behind_them():
    random = np.random.default_rng(0)
    p = random.uniform(0.1, 0.9, 300)
    votes = random.random((300, 4)) < p[:, None]
    oof = {name: (p + random.normal(size=300) / 8).clip(0.02, 0.98) for name in "abc"}
    options = {"metric": "logloss", "method": "slsqp", "crossfit": False}
    soft = kb.blend(oof, votes.mean(axis=1), **options)
    hard = kb.blend({name: values.repeat(4) for name, values in oof.items()}, votes.ravel(), **options)
    assert np.allclose(soft.weights, hard.weights, atol=1e-3) and soft.fit_score == pytest.approx(hard.fit_score, 1e-6)


def test_fractions_beside_a_column_for_each_are_classes():
    random = np.random.default_rng(0)
    codes, proba = random.integers(0, 3, 90), random.dirichlet(np.ones(3), 90)
    assert kb.blend({"a": proba}, codes / 2, metric="logloss").score == pytest.approx(log_loss(codes, proba))


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_a_models_level_in_each_group_does_not_cost_the_blend(metric):
    random, groups = np.random.default_rng(0), np.arange(2_000) // 50
    signal, errors, levels = random.normal(size=2_000), random.normal(size=(3, 2_000)), random.normal(size=40)[groups]
    train = {"id": range(2_000), "g": groups, "y": signal + random.normal(size=2_000)}
    comp, scores = kb.init(write(train), metric=metric, by="g", target="y"), []
    for size in (0, 20):
        for number, error in enumerate(errors):
            comp.save(f"m{number}", oof=signal + (0.5 + number) * error + size * levels * (not number), overwrite=True)
        scores.append(comp.blend().score)
    assert scores[1] == pytest.approx(scores[0], abs=0.002)
