"""Each fast kernel against a plain, slow version."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize, minimize_scalar
from scipy.special import expit, log_softmax
from simulation import library
from sklearn.metrics import log_loss

import kaggle_blend as kb
from kaggle_blend.ensemble import dataset, from_arrays
from kaggle_blend.ensemble.matrix import blocks
from kaggle_blend.ensemble.matrix.scratch import scratch, with_scratch
from kaggle_blend.ensemble.matrix.storage import ArrayViewMatrix, DenseMatrix
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.ensemble.optim import design, objective
from kaggle_blend.ensemble.optim.quadratic import Quadratic, free_minimum, simplex_minimum, slsqp_minimum
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.metrics.registry import built_in

CASES = [("regression", "rmse"), ("regression", "mae"), ("binary", "logloss"), ("multiclass", "logloss")]


def panel_of(made, metric, weight=None):
    return from_arrays.dataset_from_arrays(made.oof, made.y, built_in(metric), 3, weight, None, method_of("auto"), True)


def problem_of(kind, metric):
    return panel_of(library(kind, rows=200), metric, np.random.default_rng(1).uniform(0.5, 2, 200)).problems[0]


def plain_simplex_minimum(loss, count):
    start, adds_to_one = np.full(count, 1 / count), {"type": "eq", "fun": lambda w: w.sum() - 1}
    return minimize(loss, start, bounds=[(0, 1)] * count, constraints=adds_to_one, method="SLSQP", tol=1e-13)


@pytest.mark.parametrize(("kind", "metric"), CASES)
@pytest.mark.parametrize("nonlinear", [False, True])
def test_gradients_and_hessians_equal_finite_differences(kind, metric, nonlinear, monkeypatch):
    monkeypatch.setattr(design, "MIN_CROSS_CLASS_ROWS", 0)
    problem = problem_of(kind, metric)
    layout = design.stack_design(problem, nonlinear)
    fast, coef = (
        objective.objective_of(problem, layout),
        layout.prior_mean + np.random.default_rng(0).normal(0, 0.05, layout.size),
    )
    for fold in range(3):
        slope = approx_fprime(coef, lambda t, f=fold: fast.points(t[None])[0].losses[f], 1e-7)
        assert fast.points(coef[None])[0].gradients[fold] == pytest.approx(slope, abs=2e-3)
    curvature = approx_fprime(coef, lambda t: fast.points(t[None])[0].gradients[0], 1e-7)
    assert fast.hessians(coef)[0] == pytest.approx(curvature, abs=2e-3, rel=1e-4)


@pytest.mark.parametrize(("kind", "metric"), [CASES[0], *CASES[2:]])
def test_the_stacks_loss_equals_its_formula(kind, metric):
    problem = problem_of(kind, metric)
    layout, x, y = design.stack_design(problem, False), problem.matrix.block(slice(None)), problem.truth.y
    weights, intercepts = np.array([0.5, 0.4, -0.2, 0.1]), np.linspace(0.3, -0.2, layout.width)
    if kind == "regression":
        each = (weights @ (x[:, 0] - layout.centre) + layout.centre + layout.unit * intercepts - y) ** 2 / 2
    elif kind == "binary":
        odds = x[:, 0].clip(1e-4, 1 - 1e-4)
        each = -np.log(expit((2 * y - 1) * (weights @ np.log(odds / (1 - odds)) + intercepts)))
    else:
        each = -log_softmax(np.tensordot(weights, np.log(x.clip(1e-4)), 1) + intercepts[:, None], 0)[y, range(200)]
    found = objective.objective_of(problem, layout).losses(np.append(weights, intercepts)[None], problem.all_folds)
    assert found[0] == pytest.approx(each @ problem.weight)


def test_the_penalty_path_equals_one_solve_for_each_strength():
    problem = problem_of("binary", "logloss")
    ridge_path, folds = RidgePath(problem, nonlinear=True), np.array([True, False, True])
    for alpha, coef in zip(ridge_path.alphas, ridge_path.path(folds), strict=True):
        model, penalty = ridge_path.quadratics.quadratic(folds), ridge_path.penalty(alpha)
        both = Quadratic(
            model.centre, 0, model.gradient + penalty.gradient_at(model.centre), model.hessian + penalty.hessian
        )
        assert coef == pytest.approx(free_minimum(both), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("solve", [simplex_minimum, slsqp_minimum])
def test_simplex_solvers_equal_plain_slsqp(solve, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(5 if seed % 2 else 40, 8))  # Singular for odd seeds.
    model = Quadratic(random.dirichlet(np.ones(8)), 10.0, random.normal(size=8), rows.T @ rows)
    assert model.at(solve(model)) == pytest.approx(plain_simplex_minimum(model.at, 8).fun, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "metric", "tolerance"),
    [
        ("regression", "mse", 1e-9),
        ("regression", "rmsle", 1e-7),
        ("regression", "mae", 1e-3),
        ("regression", "mape", 1e-3),
        ("binary", "logloss", 1e-7),
        ("binary", "brier", 1e-9),
        ("multiclass", "logloss", 1e-7),
        ("multiclass", "brier", 1e-9),
    ],
)
def test_slsqp_reaches_the_optimum_of_the_exact_metric(kind, metric, tolerance):
    made = library(kind)

    data = panel_of(made, metric)
    values, to_maximise = data.matrix.block(slice(None)), data.problems[0].judge(slice(None))

    def score(weights):
        return -to_maximise(np.tensordot(weights / weights.sum(), values, 1))

    found = kb.blend(made.oof, made.y, metric=metric, method="slsqp").fit_score
    assert found <= plain_simplex_minimum(score, 4).fun * (1 + tolerance)


def test_log_loss_weights_survive_probabilities_of_zero():
    made = library("binary", rows=2_000)
    oof = {"coarse": (made.oof["m0"] * 3).round() / 3, "timid": 0.4 + 0.2 * made.oof["m1"]}
    best = minimize_scalar(lambda w: log_loss(made.y, w * oof["coarse"] + (1 - w) * oof["timid"]), bounds=(0.5, 1)).fun
    assert kb.blend(oof, made.y, metric="logloss", method="slsqp").fit_score <= best + 1e-6


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_borrowed_blocks_equal_plain_indexing(layout):
    random = np.random.default_rng(0)
    whole, order, own = random.random((3, 50, 8)), random.permutation(50)[:40], random.integers(0, 4, 10)
    given = [a[:, ::2] if layout == "strided" else np.array(a[:, ::2], order=layout) for a in whole]
    plain = whole[:, order, ::2].transpose(0, 2, 1)
    for matrix in (ArrayViewMatrix.of(given, order, np.dtype(np.float32)), DenseMatrix(plain)):
        for rows in (slice(5, 15), random.integers(0, 40, 10)):
            assert matrix.block(rows) == pytest.approx(plain[:, :, rows])
            assert matrix.select([2, 0]).columns(slice(1, 2)).block(rows) == pytest.approx(
                plain[[2, 0], 1:2][..., rows]
            )
            assert matrix.picked(rows, own)[:, 0] == pytest.approx(plain[:, :, rows][:, own, range(10)])


@pytest.mark.parametrize(("kind", "metric"), CASES)
@pytest.mark.parametrize("method", ["slsqp", "auto"])
def test_the_path_for_large_data_agrees_with_the_exact_one(kind, metric, method, monkeypatch):
    """Float32, borrowed arrays, small blocks, threads, sampled Hessians and streaming in batches."""
    made = library(kind, rows=24_000, models=6)
    before = {name: values.copy() for name, values in made.oof.items()}
    exact = kb.blend(made.oof, made.y, metric=metric, method=method)
    wanted = exact.predict(made.test)
    monkeypatch.setattr(from_arrays, "MAX_COPIED_VALUES", 0)
    monkeypatch.setattr(dataset, "MAX_FLOAT64_VALUES", 0)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(blocks, "STREAM_BATCH_VALUES", 1_000)
    monkeypatch.setattr(objective, "HESSIAN_ROWS", 8_000)
    monkeypatch.setattr("kaggle_blend.ensemble.problem.MIN_THREADED_VALUES", 0)
    fast = kb.blend(made.oof, made.y, metric=metric, method=method)
    assert fast.score == pytest.approx(exact.score, rel=1e-5 if method == "slsqp" else 2e-4)
    assert fast.predict(made.test) == pytest.approx(wanted, abs=3e-3 if method == "slsqp" else 0.04)
    assert all(np.array_equal(before[name], made.oof[name]) for name in before)


def test_scratch_arrays_are_apart_while_in_use_and_are_then_reused():
    def addresses(size):
        first, second = (scratch((size,), np.dtype(float)) for _ in range(2))
        inner = with_scratch(lambda _: np.shares_memory(scratch((size,), np.dtype(float)), first), None)
        assert not inner and not np.shares_memory(first, second)
        return first.ctypes.data, second.ctypes.data

    assert with_scratch(addresses, 1_000) == with_scratch(addresses, 500)


@pytest.mark.parametrize(
    ("method", "limit", "solver"),
    [("linear", "optim.newton.MAX_PASSES", "Newton"), ("greedy", "methods.greedy.MAX_EXACT_STEPS", "Hill climbing")],
)
def test_a_solver_that_runs_out_of_steps_warns(method, limit, solver, monkeypatch):
    made = library("binary")
    monkeypatch.setattr(f"kaggle_blend.ensemble.{limit}", 1)
    with pytest.warns(kb.BlendWarning, match=f"{solver}.* did not converge"):
        assert kb.blend(made.oof, made.y, metric="auc", method=method).score > 0.7
