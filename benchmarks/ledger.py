"""What the ledger's note adds to writing a submission, in CPU time and on disk. Prints a Markdown table."""

import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import expit

import kaggle_blend as kb

SIZES = [(600_000, 400_000), (3_000_000, 3_000_000)]


def blend_of(folder, train_rows, test_rows):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=train_rows + test_rows)
    table = pd.DataFrame({"id": np.arange(len(signal)), "y": 1 * (rng.random(len(signal)) < expit(signal))})
    table[:train_rows].to_parquet(folder / "train.parquet", index=False)
    table[train_rows:][["id"]].to_parquet(folder / "test.parquet", index=False)
    comp = kb.init(folder, metric="auc", artifacts=folder / "artifacts")
    for name in "ab":
        values = expit(signal + rng.normal(size=len(signal)) / 2)
        comp.save(name, oof=values[:train_rows], test=values[train_rows:])
    return comp.blend("mean")


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def row(train_rows, test_rows):
    with tempfile.TemporaryDirectory() as scratch:
        blend, path = blend_of(Path(scratch), train_rows, test_rows), Path(scratch, "out.csv")
        with patch("kaggle_blend.blending.write_submission.remember_file"):
            plain = min(seconds(lambda: blend.to_csv(path)) for _ in range(2))
        noted = seconds(lambda: blend.to_csv(path))
        size = sum(file.stat().st_size for file in Path(scratch, "artifacts/ledger").glob("*/*"))
    return f"| {train_rows:,} | {test_rows:,} | {plain:.2f} s | {noted:.2f} s | {size / 1e6:.1f} MB |"


if __name__ == "__main__":
    print("| Train rows | Test rows | `to_csv` alone | With the note | On disk |\n|---|---|---|---|---|")
    for size in SIZES:
        print(row(*size))
