"""The CPU time and peak memory of `auto` for five folds, test rows included. Prints a Markdown table.

python benchmarks/features.py [ROWS...]
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

from kaggle_blend.features.auto.recipe import auto_features
from kaggle_blend.features.steps import Labels
from kaggle_blend.inner_splits import InnerSplitter

FOLDS = 5


def simulate(rows):
    """Twenty columns, in which most blocks have something to find."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"x{j}": random.normal(size=rows).round(3) for j in range(10)})
    logit = frame.x0 + frame.x1 * frame.x2 + np.sin(5 * frame.x3 + frame.x4**2) + frame.x3 / 2 + frame.x4 / 2
    for j, levels in enumerate((300, 3_000, 30_000)):
        codes = (levels * random.random(rows) ** 2).astype(int)
        frame[f"price{j}"] = random.uniform(1, 900, levels).round(2)[codes]
        logit += random.normal(0, 0.5, levels)[codes]
    for j, levels in enumerate((3, 5, 12, 40, 40, 500, 20_000)):
        frame[f"k{j}"] = pd.Categorical(random.integers(0, levels, rows))
    logit += random.normal(size=(40, 40))[frame.k3.cat.codes, frame.k4.cat.codes]
    return frame, (random.random(rows) < expit(logit)).to_numpy(int)


def measure(rows):
    """There are half as many test rows as train rows."""
    frame, y = simulate(rows * 3 // 2)
    plain, screened = auto_features().steps
    start, added = time.process_time(), []
    widened = plain.fit(frame, None)[1]
    for fold in range(FOLDS):
        held = np.arange(rows) % FOLDS == fold
        fitted_rows = np.flatnonzero(~held)
        labels = Labels(y[fitted_rows], 2, None, InnerSplitter.of_rows(len(fitted_rows)))
        fitted = screened.fit(widened.iloc[fitted_rows], labels)[0]
        fitted.transform(widened.iloc[np.flatnonzero(held)])
        added.append(fitted.transform(widened.iloc[rows:]).shape[1] - frame.shape[1])
    return time.process_time() - start, np.mean(added)


if __name__ == "__main__":
    measure(500)  # Imports are not part of any row.
    print("| Train rows | CPU time | Peak memory of the process | Columns added |\n|---|---|---|---|")
    for rows in sorted(map(int, sys.argv[1:])) or [25_000, 200_000, 1_000_000]:
        seconds, added = measure(rows)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        print(f"| {rows:,} | {seconds:.1f} s | {peak:.1f} GB | {added:.0f} |", flush=True)
