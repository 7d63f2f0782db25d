import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from kaggle_blend.deadline import Deadline
from kaggle_blend.estimators import logistic_regression
from kaggle_blend.models.linear_solver import DENSE_PENALTY, LinearProblem


@pytest.mark.parametrize("has_levels", [False, True])
@pytest.mark.parametrize("classes", [0, 2, 4])
def test_it_finds_scikit_learns_solution(classes, has_levels):
    random = np.random.default_rng(0)
    dense, levels = (
        3 + random.normal(size=(400, 3)) @ random.normal(size=(3, 3)),
        np.eye(20)[random.integers(0, 20, 400)],
    )
    y, weight = dense[:, 0] + levels[:, :10].sum(axis=1) + random.normal(size=400), random.uniform(0.5, 1.5, 400)
    if classes:
        y = np.argsort(np.argsort(y)) * classes // 400
    ours = theirs = dense
    if has_levels:
        ours, theirs = sparse.csr_matrix(np.hstack([dense, levels])), np.hstack([dense / DENSE_PENALTY**0.5, levels])
    problem = LinearProblem(ours, y, weight, classes)
    found = problem.solve(2.0, problem.solve(50.0, None, 1e-4, Deadline()), 1e-9, Deadline()).predict(ours)
    model = logistic_regression(2.0).set_params(tol=1e-9, max_iter=5_000) if classes else Ridge(2.0)
    model.fit(theirs, y, sample_weight=weight)
    assert found == pytest.approx(model.predict_proba(theirs) if classes else model.predict(theirs), abs=2e-3)
