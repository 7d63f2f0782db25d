"""`kaggle-blend blend` from saved models to the submission, for large made-up competitions. Prints a Markdown table.

    python benchmarks/from_files.py [WORKLOAD...]        (the largest needs 6 GB of disk)

The memory allowed is 1.5 times the OOF predictions as float32, plus 1 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import kaggle_blend as kb

# The first blend reads the models' files, the second also writes the cache, and the rest read it.
RUNS = 5


def two_classes(random, rows):
    signal = random.standard_normal(rows * 10 // 7, np.float32)
    ids, answers = pd.DataFrame({"id": range(len(signal))}), {"y": (signal > random.logistic(size=len(signal))) * 1}
    return signal, expit, ids, answers, ids[rows:].assign(y=0.5), {"metric": "auc"}


def seven_classes(random, rows):
    signal = random.standard_normal((rows * 10 // 7, 7), np.float32)
    ids, answers = (
        pd.DataFrame({"id": range(len(signal))}),
        {"y": (signal + random.gumbel(size=signal.shape)).argmax(1)},
    )
    sample = ids[rows:].assign(**{f"y_{label}": 0.5 for label in range(7)})
    return signal, partial(softmax, axis=1), ids, answers, sample, {"metric": "logloss"}


def many_targets(random, rows):
    signal, names = random.standard_normal((rows * 7 // 5, 200), np.float32), [f"t{k}" for k in range(200)]
    answers = dict(zip(names, (signal + random.standard_normal(signal.shape, np.float32)).T, strict=True))
    ids = pd.DataFrame({"id": range(len(signal))})
    sample = ids[rows:].join(pd.DataFrame(0.0, ids.index, names))
    return signal, np.asarray, ids, answers, sample, {"metric": "rmse"}


def candidates(random, rows):
    signal, numbers = random.standard_normal(rows * 6 // 5, np.float32), np.arange(rows * 6 // 5)
    ids = pd.DataFrame({"user": numbers // 50, "item": numbers % 997})
    answers = {"bought": (signal + random.normal(size=len(signal)) > 2.3) * 1}
    sample = pd.DataFrame({"user": ids.user[rows::50], "prediction": "1 2 3"})
    options = {"metric": "map@12", "by": "user", "id": ["user", "item"], "target": "bought"}
    return signal, np.asarray, ids, answers, sample, options


def survival(random, rows):
    signal = random.standard_normal(rows * 7 // 5, np.float32)
    death, last_seen = random.exponential(np.exp(-signal)), random.exponential(2, len(signal))
    ids, answers = pd.DataFrame({"id": range(len(signal))}), {"time": np.minimum(death, last_seen)}
    answers["died"] = (death < last_seen) * 1
    options = {"metric": "c_index", "target": "time", "event": "died"}
    return signal, np.asarray, ids, answers, ids[rows:].assign(risk=0.0), options


# Title, data, models, train rows and columns.
WORKLOADS = {
    "typical": ("AUC", two_classes, 100, 600_000, 1),
    "models": ("AUC", two_classes, 500, 700_000, 1),
    "classes": ("Log loss, 7 classes", seven_classes, 135, 750_000, 7),
    "rows": ("AUC", two_classes, 80, 11_000_000, 1),
    "targets": ("RMSE, 200 targets", many_targets, 20, 25_000, 200),
    "candidates": ("MAP@12, 100,000 groups", candidates, 20, 5_000_000, 1),
    "survival": ("Concordance", survival, 20, 500_000, 1),
}


def prepare(folder, make, models, rows):
    random = np.random.default_rng(0)
    signal, as_prediction, ids, answers, sample, options = make(random, rows)
    (data := folder / "data").mkdir()
    ids.join(pd.DataFrame(answers))[:rows].to_parquet(data / "train.parquet", index=False)
    ids[rows:].to_parquet(data / "test.parquet", index=False)
    sample.to_csv(data / "sample_submission.csv", index=False)
    comp = kb.init(data, artifacts=folder / "artifacts", **options)
    shared = signal + np.float32(0.4) * random.standard_normal(signal.shape, np.float32)
    for number in range(models):
        own = np.float32(0.1 + 0.3 * number / models) * random.standard_normal(signal.shape, np.float32)
        values = as_prediction(shared + own)
        comp.save(f"m{number}", oof=values[:rows], test=values[rows:])


def blend(folder):
    """Seconds and peak bytes."""
    start = time.perf_counter()
    command = subprocess.Popen([sys.executable, "-m", "kaggle_blend", "blend"], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit("The blend failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def measure(make, models, rows):
    """Each run's time and the highest peak. Another process makes the files, or the command would inherit its peak."""
    with tempfile.TemporaryDirectory() as folder:
        worker = get_context("spawn").Process(target=prepare, args=(Path(folder), make, models, rows))
        worker.start()
        worker.join()
        if worker.exitcode:
            sys.exit("The models could not be saved.")
        seconds, peaks = zip(*(blend(folder) for _ in range(RUNS)), strict=True)
    return seconds, max(peaks)


if __name__ == "__main__":
    print("| | Models | Train rows | First | Second | Later | Peak memory | Allowed |\n" + "|---" * 8 + "|")
    for title, make, models, rows, columns in (WORKLOADS[name] for name in sys.argv[1:] or WORKLOADS):
        (first, second, *later), peak = measure(make, models, rows)
        times = " | ".join(f"{seconds:.1f} s" for seconds in (first, second, np.median(later)))
        memory = f"{peak / 1e9:.2f} GB | {1.5 * models * rows * columns * 4 / 1e9 + 1:.2f} GB"
        print(f"| {title} | {models} | {rows:,} | {times} | {memory} |", flush=True)
