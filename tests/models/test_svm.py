import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import kaggle_blend as kb
from kaggle_blend.models.families.svm import KERNELS, Svm

FORMULAS = {
    "linear": lambda a, b: a @ b,
    "poly": lambda a, b: (0.3 * a @ b + 0.5) ** 2,
    "sigmoid": lambda a, b: np.tanh(0.3 * a @ b + 0.5),
    "rbf": lambda a, b: np.exp(-0.3 * np.sum((a - b) ** 2)),
    "laplacian": lambda a, b: np.exp(-0.3 * np.sum(np.abs(a - b))),
    "chi2": lambda a, b: np.exp(-0.3 * np.sum((a - b) ** 2 / (a + b))),
    "cosine": lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_equals_its_formula(kernel):
    x = np.random.default_rng(0).random((12, 3))
    fitted = Svm(kernel=kernel, gamma=0.3, degree=2, coef0=0.5).fit(x, x[:, 0])
    assert fitted.kernel_(x, x) == pytest.approx(np.array([[FORMULAS[kernel](a, b) for b in x] for a in x]))


@pytest.mark.filterwarnings("ignore::kaggle_blend.BlendWarning")
@pytest.mark.parametrize("exact_up_to", [8_000, 100], ids=["exact", "approximate"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_kernel_classifies_and_regresses_on_inputs_of_both_signs(kernel, exact_up_to):
    x = np.random.default_rng(0).normal(size=(700, 4))
    y, options = x[:, 0] - x[:, 1], {"kernel": kernel, "exact_up_to": exact_up_to}
    assert np.corrcoef(Svm(**options).fit(x[:500], y[:500]).predict(x[500:]), y[500:])[0, 1] > 0.9
    assert np.mean(Svm(True, **options).fit(x[:500], y[:500] > 0).predict(x[500:]) == (y[500:] > 0)) > 0.9


def test_on_nested_circles_rbf_succeeds_where_linear_is_at_chance():
    x, y = make_circles(800, noise=0.08, factor=0.5, random_state=0)
    rbf, linear = (
        np.mean(Svm(True, kernel).fit(x[:500], y[:500]).predict(x[500:]) == y[500:]) for kernel in ("rbf", "linear")
    )
    assert rbf > 0.95
    assert linear < 0.62


def test_the_margin_equals_scikit_learns():
    x, y = make_circles((200, 40), noise=0.2, factor=0.5, random_state=0)
    theirs = SVC(C=2, gamma=0.7, class_weight="balanced").fit(x, y).decision_function(x)
    assert Svm(True, C=2, gamma=0.7).fit(x, y).decision_function(x) == pytest.approx(theirs, abs=5e-3)


def test_a_rare_class_ranks_first_and_keeps_its_true_rate():
    random = np.random.default_rng(0)
    y = (np.arange(8_000) % 50 == 0).astype(int)
    x = random.normal(size=(8_000, 3)) + 1.8 * y[:, None]
    chances = Svm(True).fit(x[:3_000], y[:3_000]).predict_proba(x[3_000:])[:, 1]
    assert roc_auc_score(y[3_000:], chances) > 0.93
    assert chances.mean() == pytest.approx(0.02, abs=0.005)


def test_the_switch_to_an_approximation_is_announced():
    x, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    with pytest.warns(kb.BlendWarning, match="approximated"):
        assert np.mean(Svm(True, exact_up_to=500).fit(x, y).predict(x) == y) > 0.95
