"""A base model on features of your own, with outside rows. Text and gaps are still handled."""

from itertools import combinations
from pathlib import Path

import pandas as pd

import kaggle_blend as kb

comp = kb.Competition()
pairs = list(combinations(comp.test.select_dtypes("float").columns[:8], 2))


def features(frame):
    return frame.drop(columns="id", errors="ignore").assign(**{f"{a} * {b}": frame[a] * frame[b] for a, b in pairs})


# Rows with train's columns, such as the data set that a Playground was generated from.
extra = features(pd.read_csv("outside.csv")) if Path("outside.csv").exists() else None
x, x_test, model = features(comp.train[comp.test.columns]), features(comp.test), comp.estimator("linear")
print("products", comp.fit("products", model, features=x, test_features=x_test, extra=extra, overwrite=True))
