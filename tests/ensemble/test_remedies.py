"""What `auto` does where competitors step in by hand, judged on fresh rows against the answer by hand."""

import json

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from simulation import library
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score, root_mean_squared_error

import kaggle_blend as kb
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.ensemble import training_sets
from kaggle_blend.ensemble.combiner_types import COMBINER_TYPES
from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.from_arrays import dataset_from_arrays
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions
from kaggle_blend.ensemble.matrix.repaired import RepairedMatrix
from kaggle_blend.ensemble.methods.auto import Auto
from kaggle_blend.ensemble.optim.quadratic import Quadratic, constrained_minimum
from kaggle_blend.ensemble.remedies import evidence, inputs
from kaggle_blend.ensemble.remedies.consensus import row_median
from kaggle_blend.ensemble.remedies.outliers import candidate_limits
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.report.blend_score import stack_settings

ROWS = 3_000
FOLDS = np.arange(ROWS) % 5
SCALES, OFFSETS = np.array([0.4, 1, 1.7, 0.7, 1.2])[FOLDS], np.array([1, -0.7, 0.1, 0.4, -0.8])[FOLDS]


def fitted(models, y, metric, **options):
    """The blend of the first `ROWS`, and its predictions for the rest."""
    oof = {name: values[:ROWS] for name, values in models.items()}
    blend = kb.blend(oof, y[:ROWS], metric=metric, folds=FOLDS, **{"crossfit": False, **options})
    return blend, blend.predict({name: values[ROWS:] for name, values in models.items()})


def scores(noises=(0.3, 0.8, 0.8), shape=(), seed=0):
    random = np.random.default_rng(seed)
    signal = 1.5 * random.normal(size=(4 * ROWS, *shape))
    return (
        random,
        signal,
        {f"m{j}": signal + noise * random.normal(size=signal.shape) for j, noise in enumerate(noises)},
    )


def problem_of(models, y, metric):
    oof = {name: values[:ROWS] for name, values in models.items()}
    return dataset_from_arrays(oof, y[:ROWS], built_in(metric), FOLDS, None, None, Auto(), True).problems[0]


@pytest.mark.parametrize("side", [-1, 1])
def test_probabilities_near_0_or_1_keep_their_order(side):
    random, signal, models = scores((0.4, 0.4, 0.4))
    y = (random.random(len(signal)) < expit(signal + 3 * side)) * 1
    blend, predicted = fitted({name: expit(4 * (z + 3 * side)) for name, z in models.items()}, y, "auc")
    assert roc_auc_score(y[ROWS:], predicted) > roc_auc_score(y[ROWS:], sum(models.values())[ROWS:]) - 0.002
    assert "extreme probabilities" in stack_settings(blend._fitted.predictor.recipe)[0]


def test_tiny_class_probabilities_are_recalibrated_beside_a_model_with_exact_zeros():
    random, signal, models = scores((0.4, 0.4, 0.4), (3,))
    y = (signal + random.gumbel(size=signal.shape)).argmax(axis=1)
    sharp = {name: softmax(8 * z, axis=1) for name, z in models.items()}
    _, predicted = fitted(sharp | {"votes": np.eye(3)[models["m0"].argmax(axis=1)]}, y, "logloss")
    by_hand = softmax(sum(models.values())[ROWS:] / 3, axis=1)
    assert log_loss(y[ROWS:], predicted) < 1.005 * log_loss(y[ROWS:], by_hand)


@pytest.mark.parametrize("metric", ["rmse", "logloss"])
@pytest.mark.parametrize("shift", [0, 1])
def test_folds_on_other_scales_cost_nothing_even_where_folds_really_differ(metric, shift):
    random, signal, models = scores()
    real = shift * np.resize([-1, 0, 1, 0.5, -0.5], len(signal))
    signal, models = signal + real, {name: z + real for name, z in models.items()}
    y, link, error = signal + 0.5 * random.normal(size=len(signal)), np.asarray, root_mean_squared_error
    if metric == "logloss":
        y, link, error = (random.random(len(signal)) < expit(signal)) * 1, expit, log_loss
    uneven = models | {"m0": np.append(models["m0"][:ROWS] * SCALES + OFFSETS, models["m0"][ROWS:])}
    (even, wanted), (blend, predicted) = (
        fitted({name: link(z) for name, z in own.items()}, y, metric, crossfit=True) for own in (models, uneven)
    )
    assert error(y[ROWS:], predicted) < 1.003 * error(y[ROWS:], wanted)
    assert blend.score == pytest.approx(even.score, rel=0.01)
    assert "folds of 'm0' put on one scale" in repr(blend) and "one scale" not in repr(even)


def test_a_model_that_alone_knows_how_the_folds_differ_is_not_aligned():
    random, signal, models = scores()
    trend = np.resize(OFFSETS, len(signal))
    blend, _ = fitted(models | {"m0": models["m0"] + trend}, signal + trend + random.normal(size=len(signal)), "rmse")
    assert "'m0'" not in repr(blend).splitlines()[0]


def on_a_grid(grid, seed=0):
    random = np.random.default_rng(seed)
    y = random.choice(grid, 4 * ROWS)
    return y, {f"m{j}": y + 0.1 * random.standard_t(2, len(y)) for j in range(7)}


@pytest.mark.parametrize(
    "grid", [np.arange(900) * 0.3 - 7.1, np.cumsum(np.random.default_rng(1).uniform(0.1, 0.5, 60))]
)
def test_absolute_error_on_a_grid_equals_the_snapped_median(grid):
    y, models = on_a_grid(grid)
    blend, predicted = fitted(models, y, "mae")
    median = np.median(list(models.values()), axis=0)[ROWS:]
    by_hand = grid[np.abs(median[:, None] - grid).argmin(axis=1)]
    assert mean_absolute_error(y[ROWS:], predicted) < 1.03 * mean_absolute_error(y[ROWS:], by_hand)
    assert "median of 7 models" in repr(blend) and "snapped" in repr(blend)


def test_whole_numbers_are_not_snapped_under_squared_error():
    random, signal, models = scores()
    blend, _ = fitted(models, (signal + random.normal(size=len(signal))).round(), "rmse")
    assert "snapped" not in repr(blend) and "median" not in repr(blend)


@pytest.mark.parametrize(
    ("count", "rate", "wild_from"), [(4, 0.003, 0), (4, 0.015, 0), (2, 0.003, 0), (4, 0.003, ROWS)], ids=str
)
def test_wild_rows_cost_nothing_even_if_only_the_test_has_them(count, rate, wild_from):
    random, signal, models = scores((0.2, 0.4, 0.4, 0.4)[:count])
    y, is_wild = signal + 0.3 * random.normal(size=len(signal)), random.random(len(signal)) < rate
    is_wild[:wild_from] = False
    (_, wanted), (blend, predicted) = (
        fitted(models | {"m0": models["m0"] + size * is_wild}, y, "rmse") for size in (0, 25)
    )
    assert root_mean_squared_error(y[ROWS:], predicted) < 1.015 * root_mean_squared_error(y[ROWS:], wanted)
    assert ("guarded against wild rows" if wild_from else "wild rows of 'm0' limited") in " ".join(repr(blend).split())


def test_wild_logits_are_limited():
    random, signal, models = scores()
    y, wild = (random.random(len(signal)) < expit(signal)) * 1, 15 * (random.random(len(signal)) < 0.008)
    clean = {name: expit(z) for name, z in models.items()}
    wanted, predicted = (fitted(own, y, "logloss")[1] for own in (clean, clean | {"m0": expit(models["m0"] + wild)}))
    assert log_loss(y[ROWS:], predicted) < 1.002 * log_loss(y[ROWS:], wanted)


def test_a_model_that_is_right_where_it_stands_alone_is_not_limited():
    random, signal, models = scores()
    jumps = 20 * (random.random(len(signal)) < 0.005)
    _, predicted = fitted(models | {"m0": models["m0"] + jumps}, signal + jumps, "rmse")
    assert (predicted - signal[ROWS:])[jumps[ROWS:] > 0].min() > 17


def test_wild_rows_that_the_trial_sample_misses_are_found(monkeypatch):
    for module, name in ((evidence, "MIN_TRIAL_ROWS"), (evidence, "MAX_TRIAL_ROWS"), (inputs, "MAX_GUARDED_ROWS")):
        monkeypatch.setattr(module, name, 500)
    _, signal, models = scores()
    unsampled = np.setdiff1d(np.arange(ROWS // 5), problem_of(models, signal, "rmse").sample(500).rows)
    models["m0"][5 * unsampled[:3]] = 500
    assert fitted(models, signal, "rmse")[0].weights["m0"] > 0.6


@pytest.mark.parametrize("metric", ["rmse", "logloss"])
def test_the_blend_rises_with_the_level_and_goes_on_straight(metric):
    random, signal, models = scores((0.1, 0.1, 0.1))
    # The truth falls in the middle, which a free curve would follow.
    truth, levels = signal - 3 * np.sin(signal), np.linspace(-8, 8, 161)
    y, link, back = truth + random.normal(size=len(signal)), np.asarray, np.asarray
    if metric == "logloss":
        y, link, back = (random.random(len(signal)) < expit(truth + signal)) * 1, expit, logit
    blend, _ = fitted({name: link(z) for name, z in models.items()}, y, metric)
    steps = np.diff(back(blend.predict(dict.fromkeys(models, link(levels)))))
    assert steps.min() > 0 and steps.max() > 2 * steps.min()
    if metric == "rmse":
        assert np.r_[steps[:30], steps[-30:]] == pytest.approx(steps[0], rel=1e-6)


def test_every_remedy_is_stored_and_streams_to_what_blocks_give():
    y, models = on_a_grid(np.arange(50) * 0.3)
    models["m0"][:ROWS] += 0.5 * OFFSETS
    _, signal, logits = scores()
    logits["m1"][::200] += 12
    sharp = {name: expit(5 * z - 25) for name, z in logits.items()}
    types = ""
    for problem in (problem_of(models, y, "mae"), problem_of(sharp, (signal > 2) * 1, "logloss")):
        combiner = Auto().fit(problem, [problem.all_folds])[0]
        text = json.dumps(to_json(combiner, Combiner, types=COMBINER_TYPES), allow_nan=False)
        values = problem.matrix.block(slice(None))
        before, stream = values.copy(), LazyPredictions([lambda own=own: own.T for own in values])
        loaded = from_json(json.loads(text), Combiner, types=COMBINER_TYPES)
        assert np.array_equal(loaded.combine(stream), combiner.combine(stream)) and np.array_equal(values, before)
        assert loaded.combine(stream) == pytest.approx(problem.output(loaded.combine, problem.all_folds))
        assert str(loaded) == str(combiner)
        types += text
    words = ('"aligned"', '"limited"', '"median"', '"snapped"', '"clips": [[')
    assert [word for word in words if word not in types] == []


def test_a_repaired_matrix_gives_the_same_values_however_it_is_read():
    random, signal, models = scores(shape=(3,))
    models["m1"][::150, 0] += 9
    problem = problem_of({name: softmax(z, axis=1) for name, z in models.items()}, signal.argmax(axis=1), "logloss")
    matrix, rows = RepairedMatrix(problem.matrix, candidate_limits(problem, None)[0]), random.integers(0, ROWS, 900)
    whole = matrix.block(slice(None))
    assert 0 < (whole != problem.matrix.block(slice(None))).mean() < 0.01
    assert matrix.select([2, 1]).columns(slice(0, 2)).block(rows) == pytest.approx(whole[[2, 1], :2][..., rows])
    assert matrix.picked(rows, rows % 3)[:, 0] == pytest.approx(whole[:, rows % 3, rows])


@pytest.mark.parametrize("count", [1, 2, 3, 6, 9, 12])
def test_the_row_median_equals_numpys(count):
    values = np.random.default_rng(count).normal(size=(count, 2, 50))
    assert row_median(values) == pytest.approx(np.median(values, axis=0))


@pytest.mark.parametrize("seed", range(3))
def test_the_constrained_minimum_equals_slsqps(seed):
    random = np.random.default_rng(seed)
    rows, constraints = random.normal(size=(20, 6)), random.normal(size=(4, 6))
    model = Quadratic(random.normal(size=6), 1.0, random.normal(size=6), rows.T @ rows)
    wanted = minimize(model.at, np.zeros(6), constraints={"type": "ineq", "fun": constraints.dot}, tol=1e-12).x
    assert constrained_minimum(model, constraints) == pytest.approx(wanted, abs=1e-5)


LEAK_CASES = [("regression", "rmse"), ("regression", "mae"), ("binary", "logloss"), ("multiclass", "logloss")]


def with_reversed_fold(kind, metric, method, rows):
    """One fold's held-out predictions before and after its own targets are reversed, and those targets."""
    made, folds = library(kind, rows=rows), np.arange(rows) % 5
    spoilt = made.y.copy()
    spoilt[folds == 2] = made.y[folds == 2][::-1]
    blends = (kb.blend(made.oof, y, metric=metric, method=method, folds=folds) for y in (made.y, spoilt))
    return *(blend.oof[folds == 2] for blend in blends), made.y[folds == 2]


@pytest.mark.parametrize(("kind", "metric"), LEAK_CASES)
@pytest.mark.parametrize("method", ["auto", "linear", "slsqp"])
def test_with_few_rows_a_folds_own_targets_do_not_move_its_predictions(kind, metric, method):
    first, second, _ = with_reversed_fold(kind, metric, method, 300)
    assert first == pytest.approx(second, abs=1e-5)


@pytest.mark.parametrize(("kind", "metric"), LEAK_CASES)
def test_with_shared_passes_a_folds_own_targets_move_its_predictions_and_its_score_little(kind, metric):
    first, second, y = with_reversed_fold(kind, metric, "auto", training_sets.MAX_ROWS_APART + 500)
    errors = first - (np.eye(3)[y] if first.ndim > 1 else y)
    assert np.linalg.norm(first - second) < 0.03 * np.linalg.norm(errors)
    error = {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "logloss": log_loss}[metric]
    assert error(y, first) == pytest.approx(error(y, second), rel=0.002)


def smape(y, predicted):
    return 200 * np.mean(np.abs(predicted - y) / np.maximum(np.abs(predicted) + np.abs(y), 1e-300))


def on_fresh_rows(models, y, metric, rows, method="auto"):
    blend = kb.blend({f"m{j}": own[:rows] for j, own in enumerate(models)}, y[:rows], metric=metric, method=method)
    return blend, blend.predict({f"m{j}": own[rows:] for j, own in enumerate(models)})


@pytest.mark.parametrize("method", ["auto", "lightgbm"])
def test_smape_is_not_pulled_down_as_mape_would_be(method):
    random = np.random.default_rng(0)
    level = 2 + random.normal(size=8_000)
    y, models = np.exp(level + 0.75 * random.normal(size=8_000)), np.exp(level + 0.15 * random.normal(size=(3, 8_000)))
    # With errors that are symmetric in logarithms, the median is the best that can be said.
    best = smape(y[2_000:], np.exp(level[2_000:]))
    assert smape(y[2_000:], on_fresh_rows(models, y, "smape", 2_000, method)[1]) < 1.03 * best


def test_smape_gets_exact_zeros_where_the_target_is_likely_to_be_zero():
    random = np.random.default_rng(0)
    y = np.where(random.random(4_000) < 0.5, 0, random.uniform(5, 10, 4_000))
    blend, predicted = on_fresh_rows(y + random.uniform(0, 1, (3, 4_000)), y, "smape", 1_000)
    assert np.array_equal(predicted == 0, y[1_000:] == 0)
    assert blend.score == pytest.approx(smape(y[1_000:], predicted), rel=0.15)


def test_a_best_model_whose_probabilities_hardly_vary_gets_its_weight():
    random = np.random.default_rng(0)
    z = 2 * random.normal(size=10_000)
    y, models = random.random(10_000) < expit(z), [expit(0.02 * z), *expit(z + random.normal(size=(2, 10_000)))]
    predicted = on_fresh_rows(models, y, "auc", 4_000)[1]
    assert roc_auc_score(y[4_000:], predicted) > roc_auc_score(y[4_000:], z[4_000:]) - 0.003


def test_class_weights_do_not_pass_twenty_positives_off_as_thousands():
    ratios = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        z = 3 * random.normal(size=40_000) - 9.5
        y, models = random.random(40_000) < expit(z), expit(z + random.normal(size=(10, 40_000)))
        weight = np.where(y, 1 / y.mean(), 1)[4_000:]
        auto, mean = (
            log_loss(y[4_000:], on_fresh_rows(models, y, "balanced_logloss", 4_000, method)[1], sample_weight=weight)
            for method in ("auto", "mean")
        )
        ratios.append(auto / mean)
    assert np.mean(ratios) < 1.15
