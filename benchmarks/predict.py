"""How fast kept models predict new rows, in CPU time. Prints a Markdown table."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import kaggle_blend as kb

TRAIN_ROWS, NEW_ROWS, SINGLE_CALLS = 5_000, 50_000, 10
FAMILIES = ("lgbm", "linear", "extra_trees")


def table(rows):
    """Eight columns of numbers and four of categories."""
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(8, rows)).round(2), rng.integers(0, 12, (4, rows))
    signal = numbers[0] * numbers[1] + numbers[2] + codes[0] % 3 - 1
    columns = {f"x{place}": values for place, values in enumerate(numbers)}
    columns |= {f"c{place}": np.array(list("abcdefghijkl"))[values] for place, values in enumerate(codes)}
    return pd.DataFrame({"id": np.arange(rows), **columns, "y": 1 * (rng.random(rows) < expit(signal))})


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def row(folder, names, new):
    comp = kb.Competition(folder / "artifacts")
    comp.blend("mean", models=names).to_csv(folder / "submission.csv")
    size = comp.models(names)["kept_bytes"].sum() / 1e6
    first = seconds(lambda: comp.predict(new[:1]))
    one = np.median([seconds(lambda: comp.predict(new[1:2])) for _ in range(SINGLE_CALLS)])
    rate = len(new) / seconds(lambda: comp.predict(new))
    return f"| {', '.join(names)} | {size:.1f} MB | {first:.1f} s | {1_000 * one:.0f} ms | {rate:,.0f} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore", kb.BlendWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), table(TRAIN_ROWS + NEW_ROWS)
        new = rows[TRAIN_ROWS:].drop(columns="y")
        rows[:TRAIN_ROWS].to_csv(folder / "train.csv", index=False)
        new[:1_000].to_csv(folder / "test.csv", index=False)
        kb.init(folder, metric="auc", artifacts=folder / "artifacts").fit_built_in(*FAMILIES, keep_models=True, jobs=1)
        print("| Members | Kept | First call | One row | Rows a second |\n|---|---|---|---|---|")
        for names in [*([name] for name in FAMILIES), list(FAMILIES)]:
            print(row(folder, names, new), flush=True)
