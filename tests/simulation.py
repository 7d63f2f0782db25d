"""Made-up predictions and competitions for the tests."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import kaggle_blend as kb

# Of one column of values or classes, and with no rule that moves a value or a probability.
PLAIN_METRICS = [
    *("rmse", "mse", "rmsle", "r2", "mae", "mape", "smape", "auc", "gini", "average_precision", "logloss", "brier"),
    *("accuracy", "balanced_accuracy", "f1", "f1_macro", "f1_micro", "mcc", "qwk"),
]
METRIC_OF = {"regression": "rmse", "binary": "auc", "multiclass": "logloss", "ordinal": "qwk"}


@dataclass
class Library:
    y: np.ndarray
    oof: dict
    y_test: np.ndarray
    test: dict


def library(kind, rows=600, models=4, seed=0, test_rows=300, classes=3):
    """Models that see one signal through errors of their own. The first is the best."""
    random, total = np.random.default_rng(seed), rows + test_rows
    signal = 1.5 * random.normal(size=(total, classes) if kind == "multiclass" else total)
    noise = random.normal(size=total)
    y, link = {
        "regression": lambda: (20 + signal + noise, lambda z: 20 + z),
        "binary": lambda: ((random.random(total) < expit(signal - 0.5)).astype(int), lambda z: expit(z - 0.5)),
        "multiclass": lambda: ((signal + random.gumbel(size=signal.shape)).argmax(1), lambda z: softmax(z, axis=1)),
        "ordinal": lambda: (np.digitize(signal + noise, [-1.5, 0, 1.5]) + 3, lambda z: 4.5 + z / 2),
    }[kind]()
    made = {f"m{j}": link(signal + (0.45 + 0.4 * j / models) * random.normal(size=signal.shape)) for j in range(models)}
    return Library(y[:rows], {n: p[:rows] for n, p in made.items()}, y[rows:], {n: p[rows:] for n, p in made.items()})


def write(train, test=None, sample=None, folder="data"):
    """Each part is a dict of columns, a frame, or the file's text."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, part in (("train", train), ("test", test), ("sample_submission", sample)):
        if isinstance(part, str):
            Path(folder, f"{name}.csv").write_text(part, encoding="utf-8")
        elif part is not None:
            pd.DataFrame(part).to_csv(f"{folder}/{name}.csv", index=False)
    return folder


def competition(kind="binary", metric=None, saved=True, columns=None, init=None, **size):
    """Ids start at 100, so that they cannot pass for row numbers."""
    made = library(kind, **size)
    ids, test_ids = np.split(100 + np.arange(len(made.y) + len(made.y_test)), [len(made.y)])
    first, first_test = (part["m0"].reshape(len(part["m0"]), -1)[:, -1] for part in (made.oof, made.test))
    by_class = kind == "multiclass" and metric in (None, "logloss")
    cells = {f"target_{c}": 0.3 for c in np.unique(made.y)} if by_class else {"target": made.y[0]}
    train = {"id": ids, "x": first, **(columns or {}), "target": made.y}
    write(train, {"id": test_ids, "x": first_test}, {"id": test_ids, **cells})
    comp = kb.init("data", metric=metric or METRIC_OF[kind], **(init or {}))
    for name in made.oof if saved else ():
        comp.save(name, oof=made.oof[name], test=made.test[name])
    return comp, made


def raw_competition(kind="binary", rows=240, metric=None, **init):
    """Text, categories, codes, dates and gaps, with a signal in `x` and `colour`."""
    random, total = np.random.default_rng(0), rows + 60
    x, colour = random.normal(size=total), random.choice(["red", "green", "blue"], total)
    signal = 2 * x + 1.5 * (colour == "red") + 0.5 * random.normal(size=total)
    frame = pd.DataFrame(
        {
            "id": np.arange(total),
            "x": x,
            "gappy": np.where(random.random(total) < 0.2, np.nan, random.normal(size=total)),
            "colour": colour,
            "town": [f"t{n}" for n in random.integers(0, 45, total)],
            "seat": [f"{'ABC'[n % 3]}/{n}" for n in random.integers(0, 99, total)],
            "note": [" ".join(random.choice(["aa", "bb", "cc", "dd", "ee", "ff"], 5)) for _ in range(total)],
            "when": (np.datetime64("2024-01-01") + random.integers(0, 300, total).astype("m8[D]")).astype(str),
        }
    )
    targets = {
        "regression": {"y": 20 + signal},
        "binary": {"y": np.where(signal > 0.5, "yes", "no")},
        "multiclass": {"y": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.5, 1.5])]},
        "ordinal": {"y": np.digitize(signal, [-1, 0.5, 2]) + 1},
        "several": {"y": (signal > 0) * 1, "z": (x < 0.3) * 1},
    }[kind]
    write(frame.assign(**targets)[:rows], frame[rows:])
    return kb.init("data", metric=metric or METRIC_OF.get(kind, "auc"), target=list(targets), **init)


def as_text(path="submission.csv"):
    return pd.read_csv(path, dtype=str, keep_default_na=False)
