"""The default plus corrections: what they find, what they leave alone, and their replay."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from simulation import library, write
from sklearn.metrics import log_loss, mean_absolute_error

import kaggle_blend as kb
from kaggle_blend.ensemble.corrections import network, sample, trees
from kaggle_blend.ensemble.corrections.inputs import Basis, main_directions
from kaggle_blend.ensemble.corrections.learner import Residuals
from kaggle_blend.ensemble.corrections.steps import folds_are_random, held_out_loss, loss_on_test_rows
from kaggle_blend.ensemble.methods import thorough
from kaggle_blend.features.blend_encodings import OrdinalEncoding, encoding_from_json
from kaggle_blend.metrics.row_losses import Squared

ROWS = 1_500
FOLDS = np.arange(ROWS) % 3


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(thorough, "MIN_ROWS", 1_000)
    monkeypatch.setattr(trees, "ROUNDS", 20)
    monkeypatch.setattr(network, "MIN_BATCHES", 10)


def missed_column(kind, effect=1.5, seed=0):
    """Three models that all miss the effect of `x`."""
    rng, shape = np.random.default_rng(seed), (2 * ROWS, 3) if kind == "multiclass" else (2 * ROWS,)
    z, x = rng.normal(size=shape), rng.normal(size=2 * ROWS)
    full = z + effect * (np.sign(x)[:, None] * [1, 0, -1] if kind == "multiclass" else np.sign(x))
    y, link = {
        "regression": lambda: (full + rng.normal(size=shape), np.asarray),
        "binary": lambda: ((rng.random(shape) < expit(full)).astype(int), expit),
        "multiclass": lambda: ((full + rng.gumbel(size=shape)).argmax(axis=1), lambda v: softmax(v, axis=1)),
    }[kind]()
    models, features = {name: link(z + 0.4 * rng.normal(size=shape)) for name in "abc"}, pd.DataFrame({"x": x})
    parts = slice(ROWS), slice(ROWS, None)
    return [({name: p[rows] for name, p in models.items()}, y[rows], features[rows]) for rows in parts]


@pytest.mark.parametrize(
    ("kind", "metric", "error"),
    [("regression", "mae", mean_absolute_error), ("binary", "logloss", log_loss), ("multiclass", "logloss", log_loss)],
)
def test_it_finds_what_the_models_missed_and_claims_no_more(kind, metric, error):
    (oof, y, x), (test, y_test, x_test) = missed_column(kind)
    default = kb.blend(oof, y, metric=metric, folds=FOLDS)
    blend = kb.blend(oof, y, metric=metric, folds=FOLDS, method="thorough", features=x)
    found = error(y_test, blend.predict(test, features=x_test))
    assert found < 0.88 * error(y_test, default.predict(test))
    assert 0.95 * found < blend.score < 0.92 * default.score
    assert "the same as auto" not in str(blend)


def test_useless_columns_cost_next_to_nothing():
    (oof, y, x), (test, y_test, x_test) = missed_column("binary", effect=0)
    default = kb.blend(oof, y, metric="logloss", folds=FOLDS)
    blend = kb.blend(oof, y, metric="logloss", folds=FOLDS, method="thorough", features=x)
    assert log_loss(y_test, blend.predict(test, features=x_test)) < 1.002 * log_loss(y_test, default.predict(test))
    assert blend.score == pytest.approx(default.score, rel=0.003)


def test_with_few_rows_it_is_the_default_and_needs_no_features():
    made = library("binary")
    blend = kb.blend(made.oof, made.y, metric="auc", method="thorough", features=made.oof["m0"])
    default = kb.blend(made.oof, made.y, metric="auc")
    assert blend.score == default.score
    assert np.array_equal(blend.predict(made.test), default.predict(made.test))
    assert "the same as auto" in str(blend)
    assert "the same as auto" not in str(default)


def test_a_folds_predictions_do_not_depend_on_its_own_targets():
    (oof, y, x), _ = missed_column("regression")
    spoilt = np.where(FOLDS == 1, -y, y)
    first, second = (
        kb.blend(oof, v, metric="rmse", folds=FOLDS, method="thorough", features=x).oof for v in (y, spoilt)
    )
    assert first[FOLDS == 1] == pytest.approx(second[FOLDS == 1], abs=1e-4)
    assert first[FOLDS != 1] != pytest.approx(second[FOLDS != 1], abs=0.1)


def test_many_rows_and_models_are_learnt_from_a_sample_and_a_few_views(monkeypatch):
    monkeypatch.setattr(thorough, "MAX_CELLS", 800)
    monkeypatch.setattr(thorough, "MIN_CELLS", 800)
    monkeypatch.setattr(thorough, "PREDICTED_CELLS", 1)
    monkeypatch.setattr(sample, "MIN_ROWS", 800)
    monkeypatch.setattr(sample, "MAX_VIEWS", 2)
    (oof, y, x), (test, y_test, x_test) = missed_column("regression")
    oof, test = ({name: values + 1e9 for name, values in part.items()} for part in (oof, test))
    blend = kb.blend(oof, y + 1e9, metric="rmse", folds=FOLDS, method="thorough", features=x, crossfit=False)
    assert np.std(blend.predict(test, features=x_test) - y_test) < 1.3
    (combiner,) = blend._fitted.predictor.recipe.combiners
    assert (len(combiner.directions), {len(one.learners) for one in combiner.corrections}) == (2, {2})


def test_a_competition_picks_its_columns_and_a_replay_finds_them():
    rng, total = np.random.default_rng(0), ROWS + 200
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, total), "D")
    frame = pd.DataFrame(
        {
            "id": np.arange(total),
            "row": np.arange(total) + 7,
            "fold": np.arange(total) % 3,
            "w": rng.uniform(1, 2, total),
            "name": [f"person {number}" for number in range(total)],
            "same": 1,
            "city": rng.choice(["Oslo", "007", None], total),
            "age": np.where(rng.random(total) < 0.3, np.nan, rng.normal(size=total)),
            "day": dates.strftime("%d/%m/%Y"),
        }
    )
    z = rng.normal(size=total)
    y = z + 2 * (frame["city"] == "007") + 2 * frame["age"].isna() + 2 * (dates.day_of_week > 4)
    write(frame.assign(target=y)[:ROWS], frame[ROWS:], {"id": frame["id"][ROWS:], "target": 0.0})
    comp = kb.init("data", metric="rmse", folds="fold", weights="w")
    models = {name: z + 1.8 + 0.3 * rng.normal(size=total) for name in "ab"}
    for name, values in models.items():
        comp.save(name, oof=values[:ROWS], test=values[ROWS:])
    blend = comp.blend("thorough")
    assert blend._fitted.predictor.feature_names == ["city", "age", "day"]
    assert np.std(blend.test - y[ROWS:]) < 0.6
    loaded = kb.load_blend(blend.save("mine"))
    # Alone, these rows would read as numbers and as dates of either order.
    rows = ROWS + np.flatnonzero(((frame["city"] == "007") & (dates.day < 13))[ROWS:])
    frame.iloc[rows].to_csv("fresh.csv", index=False)
    for ids in ("fresh.csv", frame.iloc[rows]):
        path = loaded.to_csv("again.csv", test={name: values[rows] for name, values in models.items()}, ids=ids)
        assert pd.read_csv(path)["target"].to_numpy() == pytest.approx(blend.test[rows - ROWS], abs=1e-5)
    with pytest.raises(kb.BlendError, match=r"city.*features="):
        loaded.predict({name: values[rows] for name, values in models.items()})


def test_lightgbm_starts_from_the_default():
    made = library("binary")
    still = kb.LightGBM(params={"learning_rate": 1e-9}, rounds=1)
    boosted, default = (kb.blend(made.oof, made.y, metric="logloss", method=method) for method in (still, "auto"))
    assert boosted.predict(made.test) == pytest.approx(default.predict(made.test), abs=1e-7)


def test_columns_of_every_type_are_encoded_and_the_encoding_is_stored():
    frame = pd.DataFrame(
        {
            "large": 10**12 + np.array([0, 1, 2]),
            "flag": [True, None, False],
            "kind": pd.Categorical([5, 9, 9]),
            "when": pd.to_datetime(["1970-01-02 06:00", None, "1970-01-09 00:00"], utc=True),
            "wild": [np.inf, 0, 1],
        }
    )
    encoding = encoding_from_json(json.loads(json.dumps(OrdinalEncoding.of(frame).to_json())))
    wanted = [[0, 1, 1, 1.25, 1, 0.25, 1e38], [1, np.nan, 0, np.nan, np.nan, np.nan, 0], [2, 0, 0, 8, 1, 0, 1]]
    np.testing.assert_allclose(encoding.encode(frame), wanted, rtol=1e-6)
    assert np.isfinite(Basis.of(encoded := encoding.encode(frame)).expand(encoded)).all()
    for change, message in ({"when": "soon"}, "'when' was a date"), ({"large": "x"}, "'large' was a number"):
        with pytest.raises(kb.BlendError, match=message):
            encoding.encode(frame.assign(**change))


def test_views_of_many_models_move_with_their_level():
    assert main_directions(np.random.default_rng(0).normal(size=(30, 1, 99)), 5).sum(axis=1) == pytest.approx([1] * 5)


def test_the_networks_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=layer.shape) for layer in network._initial_layers(rng, 5, 4, 3)[1]]
    net = network.Network(np.zeros(5), np.eye(5), layers, 1.0)
    own, shared, weights = rng.normal(size=(3, 7, 5)), rng.normal(size=(7, 4)), rng.normal(size=(3, 7))
    output, hidden = net.forward(own, shared)
    for layer, gradient in zip(layers, net.backward(own, shared, hidden, weights), strict=True):
        layer += (step := 1e-8 * rng.normal(size=layer.shape))
        change = np.sum((net.forward(own, shared)[0] - output) * weights)
        layer -= step
        assert change == pytest.approx(np.sum(gradient * step), rel=1e-4)


def test_steps_are_least_squares_and_longer_for_a_mean_of_learners():
    rng, rows = np.random.default_rng(0), 100_000
    signal = rng.normal(size=rows)
    y = signal + rng.normal(size=rows)
    residuals = Residuals(Squared(y), np.zeros((1, rows)), np.arange(rows), np.ones(rows))
    by_fold, by_row = signal + 2 * rng.normal(size=(2, 1, 1, rows))
    assert held_out_loss(residuals, by_fold).best_steps() == pytest.approx([1 / 5], abs=0.015)
    assert loss_on_test_rows(residuals, by_fold, by_row, 5, 8).best_steps() == pytest.approx([1 / 1.5], abs=0.05)
    assert not held_out_loss(residuals, -by_fold).best_steps().any()


def test_folds_of_groups_or_of_time_are_not_taken_for_random():
    rng, rows = np.random.default_rng(0), np.arange(5_000)
    noise, of_group = rng.normal(size=(5_000, 2)), rng.normal(size=500)[rows // 10]
    assert folds_are_random(rng.integers(5, size=5_000), np.column_stack([rows, of_group]), of_group)
    assert not folds_are_random(rows // 1_000, rows[:, None], noise[:, 0])
    assert not folds_are_random(rows // 10 % 5, of_group[:, None] + 0.05 * noise, noise[:, 0])
    assert not folds_are_random(rows // 10 % 5, noise, of_group)
