"""Times kaggle_blend beside three other blenders on made-up predictions, and prints a Markdown table.

python benchmarks/speed.py [SHARE_OF_THE_ROWS]
"""

import sys
import time
from functools import partial

import numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from scipy.optimize import minimize
from scipy.special import logit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

import kaggle_blend as kb

# Title, models, rows, classes (1 for values), our name for the metric, AutoGluon's, and scikit-learn's function.
WORKLOADS = [
    ("RMSE", 100, 500_000, 1, "rmse", "root_mean_squared_error", metrics.root_mean_squared_error),
    ("Log loss", 100, 500_000, 2, "logloss", "log_loss", metrics.log_loss),
    ("AUC", 100, 500_000, 2, "auc", "roc_auc", metrics.roc_auc_score),
    ("Log loss, 5 classes", 100, 200_000, 5, "logloss", "log_loss", metrics.log_loss),
    ("RMSE", 5, 1_000, 1, "rmse", "root_mean_squared_error", metrics.root_mean_squared_error),
]
PLAIN_SLSQP_SECONDS = 30


def simulate(models, rows, classes, seed):
    """Each model's error is a blend of ten that all share and one of its own."""
    traits, random = np.random.default_rng(0), np.random.default_rng(seed)
    signal = random.standard_normal((rows, classes), np.float32)
    shared = random.standard_normal((10, rows, classes), np.float32)
    y = (
        (signal + random.gumbel(size=signal.shape)).argmax(axis=1)
        if classes > 1
        else signal[:, 0] + random.normal(size=rows)
    )
    predictions = {}
    for model in range(models):
        error = np.tensordot(traits.dirichlet(np.full(10, 0.3)).astype(np.float32), shared, 1)
        seen = (
            signal + 0.5 * error + float(traits.uniform(0.05, 0.3)) * random.standard_normal(signal.shape, np.float32)
        )
        values = seen if classes == 1 else softmax(float(traits.uniform(0.8, 1.05)) * seen, axis=1)
        predictions[f"m{model}"] = values if classes > 2 else values[:, -1].copy()
    return y, predictions


def ours(oof, y, metric, **options):
    return kb.blend(oof, y, metric=metric, **options).predict


def autogluon(oof, y, metric, classes):
    kind = {1: "regression", 2: "binary"}.get(classes, "multiclass")
    fitted = EnsembleSelection(25, kind, get_metric(metric, kind)).fit(list(oof.values()), y)
    return lambda test: fitted.predict_proba(list(test.values()))


def linear_stack(oof, y, classes):
    def inputs(part):
        link = {1: np.asarray, 2: logit}.get(classes, np.log)
        return np.column_stack([link(values) for values in part.values()])

    if classes == 1:
        fitted = Ridge().fit(inputs(oof), y)
        return lambda test: fitted.predict(inputs(test))
    fitted = LogisticRegression().fit(inputs(oof), y)
    return lambda test: fitted.predict_proba(inputs(test))[:, 1 if classes == 2 else slice(None)]


def plain_slsqp(oof, y, score):
    """The usual notebook cell: numerical gradients of the exact metric. It is stopped after a while."""
    matrix, deadline, sign = np.array(list(oof.values()), float), time.monotonic() + PLAIN_SLSQP_SECONDS, 1
    if score is metrics.roc_auc_score:
        sign = -1

    def average(weights, values):
        blended = np.tensordot(weights / weights.sum(), values, 1)
        return blended / blended.sum(axis=1, keepdims=True) if blended.ndim > 1 else blended

    def loss(weights):
        if time.monotonic() > deadline:
            raise TimeoutError
        return sign * score(y, average(weights, matrix))

    count, adds_to_one = len(matrix), {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    found = minimize(loss, np.full(count, 1 / count), method="SLSQP", bounds=[(0, 1)] * count, constraints=adds_to_one)
    return lambda test: average(found.x, np.array(list(test.values()), float))


def measure(fit, test, score, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        try:
            predict = fit()
        except TimeoutError:
            return f"over {PLAIN_SLSQP_SECONDS} s"
        seconds.append(time.perf_counter() - start)
    return f"{np.median(seconds):.3g} s, {score(predict(test)):.5f}"


def main(share):
    print("| | `auto`, cross-fitted | `slsqp` | `greedy` | AutoGluon | scikit-learn stack | plain SLSQP |")
    print("|---|---|---|---|---|---|---|")
    for title, models, rows, classes, metric, their_metric, score in WORKLOADS:
        rows = max(1_000, int(rows * share))
        (y, oof), (y_test, test) = simulate(models, rows, classes, 1), simulate(models, max(rows, 100_000), classes, 2)
        fits = [
            (partial(ours, oof, y, metric), 3),
            *((partial(ours, oof, y, metric, method=method, crossfit=False), 3) for method in ("slsqp", "greedy")),
            (partial(autogluon, oof, y, their_metric, classes), 1),
            (partial(linear_stack, oof, y, classes), 1),
            (partial(plain_slsqp, oof, y, score), 1),
        ]
        cells = [measure(fit, test, partial(score, y_test), repeats) for fit, repeats in fits]
        print(f"| {title}, {models} models, {rows:,} rows | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1.0)
