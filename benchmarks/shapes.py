"""`kaggle-blend blend` from files to submission, for large competitions of three other shapes.

Prints a Markdown table. The memory allowed is 1.5 times the predictions as float32, plus 1 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import kaggle_blend as kb

MODELS = 20


def many_targets(random):
    signal, names = random.standard_normal((35_000, 200), np.float32), [f"t{k}" for k in range(200)]
    answers = dict(zip(names, (signal + random.standard_normal(signal.shape, np.float32)).T, strict=True))
    ids = pd.DataFrame({"id": range(len(signal))})
    return signal, 25_000, ids, answers, ids[25_000:].join(pd.DataFrame(0.0, ids.index, names)), {"metric": "rmse"}


def candidates(random):
    signal, rows = random.standard_normal(6_000_000, np.float32), np.arange(6_000_000)
    ids = pd.DataFrame({"user": rows // 50, "item": rows % 997})
    answers = {"bought": (signal + random.normal(size=len(signal)) > 2.3) * 1}
    sample = pd.DataFrame({"user": ids.user[5_000_000::50], "prediction": "1 2 3"})
    options = {"metric": "map@12", "by": "user", "id": ["user", "item"], "target": "bought"}
    return signal, 5_000_000, ids, answers, sample, options


def survival(random):
    signal = random.standard_normal(700_000, np.float32)
    death, last_seen = random.exponential(np.exp(-signal)), random.exponential(2, len(signal))
    ids, answers = pd.DataFrame({"id": range(len(signal))}), {"time": np.minimum(death, last_seen)}
    answers["died"] = (death < last_seen) * 1
    options = {"metric": "c_index", "target": "time", "event": "died"}
    return signal, 500_000, ids, answers, ids[500_000:].assign(risk=0.0), options


WORKLOADS = {
    "targets": ("200 targets of 25,000 rows", many_targets, 200 * 25_000),
    "candidates": ("5 million candidates in 100,000 groups", candidates, 5_000_000),
    "survival": ("Concordance on 500,000 rows", survival, 500_000),
}


def prepare(folder, make):
    random = np.random.default_rng(0)
    signal, rows, ids, answers, sample, options = make(random)
    (data := folder / "data").mkdir()
    ids.join(pd.DataFrame(answers))[:rows].to_parquet(data / "train.parquet", index=False)
    ids[rows:].to_parquet(data / "test.parquet", index=False)
    sample.to_csv(data / "sample_submission.csv", index=False)
    comp = kb.init(data, artifacts=folder / "artifacts", **options)
    for number in range(MODELS):
        values = signal + np.float32(0.5 + number / MODELS) * random.standard_normal(signal.shape, np.float32)
        comp.save(f"m{number}", oof=values[:rows], test=values[rows:])


def measure(make):
    """Seconds and peak bytes. The files are made by another process, whose memory the command would inherit."""
    with tempfile.TemporaryDirectory() as folder:
        worker = get_context("spawn").Process(target=prepare, args=(Path(folder), make))
        worker.start()
        worker.join()
        start = time.perf_counter()
        command = subprocess.Popen([sys.executable, "-m", "kaggle_blend", "blend"], cwd=folder, stdout=sys.stderr)
        _, status, usage = os.wait4(command.pid, 0)
        if worker.exitcode or status:
            sys.exit("The blend failed.")
        return time.perf_counter() - start, usage.ru_maxrss * 1024


if __name__ == "__main__":
    print(f"| {MODELS} models | Time | Peak memory | Allowed |\n|---|---|---|---|")
    for title, make, values in (WORKLOADS[name] for name in sys.argv[1:] or WORKLOADS):
        seconds, peak = measure(make)
        print(f"| {title} | {seconds:.0f} s | {peak / 1e9:.2f} GB | {1.5 * MODELS * values * 4 / 1e9 + 1:.2f} GB |")
