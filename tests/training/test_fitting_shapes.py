"""Training for targets and predictions that are not one plain column."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from scipy.special import expit, softmax
from simulation import write
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression

import kaggle_blend as kb

pytestmark = pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")

ROWS = 240
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=ROWS), RANDOM.normal(size=ROWS)
SHARES = softmax(np.outer(X, [-2, 0, 2]), axis=1)
VOTES, ONE_HOT = RANDOM.multinomial(5, SHARES), RANDOM.multinomial(1, SHARES)
Y = 3 * X + NOISE

# The answers, the options of `init`, and a score well past guessing. Losses are negated.
SHAPES = {
    "one-hot": (dict(zip("abc", ONE_HOT.T, strict=True)), {"metric": "logloss"}, -0.9),
    "votes": (dict(zip("abc", VOTES.T, strict=True)), {"metric": "kl"}, -0.35),
    "fractions": ({"y": expit(Y).round(2)}, {"metric": "logloss"}, -0.5),
    "label sets": (
        {"y": np.array(["p", "p q", "q r"])[np.digitize(Y, [-1, 1])]},
        {"metric": "f1_micro", "separator": " "},
        0.85,
    ),
    "empty cells": ({"a": np.where(NOISE > 0, Y, np.nan), "b": -Y}, {"metric": "mae"}, -1.2),
    "survival": ({"t": np.exp(-Y), "e": np.arange(ROWS) % 4 > 0}, {"metric": "c_index", "event": "e"}, 0.8),
    "candidates": ({"y": (Y > 1) * 1}, {"metric": "ndcg@2", "by": "g"}, 0.7),
    "order only": ({"y": np.exp(Y / 5)}, {"metric": "spearman"}, 0.85),
    "quantiles": ({"y": Y}, {"metric": "pinball@0.1,0.5,0.9"}, -0.45),
    "spread": ({"y": Y}, {"metric": "gaussian_nll"}, -1.9),
}


def started(answers, **options):
    features = pd.DataFrame({"id": np.arange(ROWS) + 1_000, "g": np.arange(ROWS) % 30, "x": X})
    write(pd.concat([features, pd.DataFrame(answers)], axis=1), features[:30].assign(id=np.arange(30)))
    target = [name for name in answers if name != options.get("event")]
    return kb.init("data", target=target, id="id", folds=2, **options)


def shaped(name):
    return started(SHAPES[name][0], **SHAPES[name][1])


@pytest.mark.parametrize("shape", SHAPES)
def test_built_in_models_and_early_stopping_learn_every_shape(shape):
    comp, good = shaped(shape), SHAPES[shape][2]
    learner = LGBMRegressor if comp.classes is None else LGBMClassifier
    own = learner(n_estimators=30, learning_rate=0.3, num_leaves=4, min_child_samples=8, verbose=-1)
    scores = [
        comp.fit("lgbm", comp.estimator("lgbm", n_estimators=15, learning_rate=0.3, min_data=8, feature_fraction=1)),
        comp.fit("linear", comp.estimator("linear", alpha=1)),
        comp.fit("own", own, early_stopping=2, refit=1.2, extra=comp.train[:9]),
    ]
    assert all(np.sign(good) * score > good for score in scores), scores
    assert comp.load("own").info["features"] == ["g", "x"]


def test_votes_count_by_their_shares():
    comp = shaped("votes")
    comp.fit("m", DummyClassifier(), refit=True)
    assert comp.load("m").test[0] == pytest.approx(VOTES.mean(axis=0) / 5)


def test_empty_cells_are_not_trained_on_and_a_function_sees_them_as_nan():
    comp, seen = started({"a": np.where(NOISE > 0, X > 0, np.nan), "b": (Y > 0) * 1}, metric="auc"), []
    comp.fit("m", DummyClassifier(), refit=True)
    assert comp.load("m").test[0] == pytest.approx([(X[NOISE > 0] > 0).mean(), (Y > 0).mean()])
    comp.fit("f", lambda fold: seen.append(fold) or (np.full((120, 2), 0.5), None), folds=[0])
    assert np.array_equal(np.isnan(seen[0].y_train[:, 0]), NOISE[seen[0].train_rows] <= 0)


def test_a_model_with_no_quantile_loss_gets_the_quantiles_of_its_errors():
    comp = shaped("quantiles")
    comp.fit("m", LinearRegression())
    assert (Y[:, None] < comp.load("m").oof).mean(axis=0) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)


def test_the_spread_is_that_of_the_errors():
    comp = shaped("spread")
    comp.fit("m", DummyRegressor())
    assert comp.load("m").oof[:, 1] == pytest.approx(Y.std(), rel=0.2)


def test_a_ranker_gets_its_queries_and_a_classifier_may_score_candidates():
    comp, settings = shaped("candidates"), {"n_estimators": 10, "min_child_samples": 5, "verbose": -1}
    for name, model in (("ranker", LGBMRanker(**settings)), ("classifier", LGBMClassifier(**settings))):
        assert comp.fit(name, model, early_stopping=3, refit=True) > 0.7


def test_a_cox_objective_gets_the_times_and_the_events():
    model = pytest.importorskip("xgboost").XGBRegressor(objective="survival:cox", n_estimators=10, max_depth=2)
    assert shaped("survival").fit("m", model) > 0.8


def test_very_many_targets_are_fitted_through_their_components(monkeypatch):
    monkeypatch.setattr("kaggle_blend.training.fit_estimator.MAX_SEPARATE_TARGETS", 5)
    monkeypatch.setattr("kaggle_blend.training.fit_estimator.TARGET_COMPONENTS", 2)
    comp = started({f"t{k}": k * X + 10 * k for k in range(1, 9)}, metric="rmse")
    assert comp.fit("m", comp.estimator("linear", alpha=1e-6)) < 1e-3
    assert len(comp.load("m").info["fold_results"][0]["alpha"]) == 2


def test_a_shape_is_tuned_and_the_wrong_kind_of_estimator_is_refused():
    comp = shaped("quantiles")
    assert comp.tune("linear", trials=1, jobs=1)["status"].item() == "trained"
    with pytest.raises(kb.BlendError, match="needs quantiles"):
        comp.fit("m", DummyClassifier())
