"""How time and memory grow with ten times the rows, and with ten times the models. Prints a Markdown table."""

import time
import tracemalloc

import numpy as np
from scipy.special import expit, softmax

import kaggle_blend as kb

SIZES = [(20, 100_000), (20, 1_000_000), (200, 100_000)]
CASES = [
    *((metric, "auto") for metric in ("rmse", "mae", "auc", "f1", "qwk", "map@3", "auc, 3 targets")),
    *(("auc", method) for method in ("mean", "rank", "slsqp", "greedy", "linear", "lightgbm")),
    ("auc", kb.Optuna(trials=10)),
]


def simulate(case, models, rows):
    random = np.random.default_rng(0)
    signal = 1.5 * random.standard_normal((rows, 4 if case == "map@3" else 3 if "targets" in case else 1), np.float32)
    if case == "map@3":
        y, link = (signal + random.gumbel(size=signal.shape)).argmax(axis=1), lambda z: softmax(z, axis=1)
    elif case in ("rmse", "mae", "qwk"):
        y, link = signal + random.normal(size=signal.shape), np.asarray
        y = y.round().clip(-2, 2) if case == "qwk" else y
    else:
        y, link = signal + random.logistic(size=signal.shape) > 0, expit
    errors = (random.standard_normal(signal.shape, np.float32) for _ in range(models))
    return y, {f"m{j}": link(signal + (0.3 + 0.6 * j / models) * error) for j, error in enumerate(errors)}


def measure(case, method, models, rows):
    y, oof = simulate(case, models, rows)
    start = time.perf_counter()
    kb.blend(oof, y, metric=case.split(",")[0], method=method)
    seconds = time.perf_counter() - start
    tracemalloc.start()
    kb.blend(oof, y, metric=case.split(",")[0], method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


if __name__ == "__main__":
    measure("auc", "auto", 5, 1_000)  # Imports are not part of any row.
    print("| | " + " | ".join(f"{models} models, {rows:,} rows" for models, rows in SIZES) + " |\n|---|---|---|---|")
    for case, method in CASES:
        cells = " | ".join(measure(case, method, *size) for size in SIZES)
        print(f"| {case}, `{getattr(method, 'name', method)}` | {cells} |", flush=True)
