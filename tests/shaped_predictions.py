"""Small competitions of each shape, with a way to make honest models for them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from simulation import write

import kaggle_blend as kb

ROWS, TOTAL = 1_200, 2_000
IDS = 100 + np.arange(TOTAL)


@dataclass
class Shaped:
    comp: kb.Competition
    answers: pd.DataFrame
    signal: np.ndarray
    link: Callable

    def model(self, noise=0.5, seed=0):
        """Its OOF and test predictions."""
        error = np.random.default_rng(100 + seed).normal(size=self.signal.shape)
        return np.split(self.link(self.signal + noise * error), [ROWS])

    def save_peers(self):
        for seed, noise in enumerate((0.55, 0.6, 0.75, 2.6), 1):
            oof, test = self.model(noise, seed)
            self.comp.save(f"peer{seed}", oof=oof, test=test)
        return self

    def findings(self, oof, test):
        self.comp.save("suspect", oof=oof, test=test, overwrite=True)
        return [(finding.model, finding.code, finding.action) for finding in self.comp.check()]


def shaped(shape, seed=0):
    random = np.random.default_rng(seed)
    z = 1.5 * random.normal(size=(TOTAL, {"many": 60, "two_quantiles": 2}.get(shape, 3)))
    first, value, group = z[:, 0], 20 + z + random.normal(size=z.shape), np.arange(TOTAL) // 10
    flags = (random.random(z.shape) < expit(z - np.linspace(0, 5 if shape == "many" else 1, z.shape[1]))) * 1
    features, sample, link, signal = {}, None, np.asarray, z

    def named(values):
        return {f"t{index}": column for index, column in enumerate(values.T)}

    if shape in ("one_hot", "votes"):
        counts = random.multinomial(1 if shape == "one_hot" else random.integers(3, 9, TOTAL), softmax(z, axis=1))
        answers, link = dict(zip(["win", "lose", "tie"], counts.T, strict=True)), lambda v: softmax(v, axis=1)
        options = {"metric": "logloss" if shape == "one_hot" else "kl"}
    elif shape == "fractions":
        answers, signal, link, options = (
            {"y": random.binomial(7, expit(first)) / 7},
            first,
            expit,
            {"metric": "logloss"},
        )
    elif shape == "label_sets":
        answers = {"tags": [" ".join(np.array(["ant", "bee", "cat"])[row == 1]) for row in flags]}
        sample, link, options = {"id": IDS[ROWS:], "tags": "ant bee"}, expit, {"metric": "f1_micro"}
    elif shape in ("many", "melted"):
        answers, options = named(flags), {"metric": "logloss"}
        link = lambda v: expit(v - np.linspace(0, 5 if shape == "many" else 1, z.shape[1]))  # noqa: E731
        if shape == "melted":
            sample = {"row_id": [f"{row}_{name}" for row in IDS[ROWS:] for name in answers], "p": 0.5}
    elif shape == "gaps":
        answers = named(np.where(random.random(z.shape) < [0.2, 0.6, 0.9], value * [100, 1, 0.01], np.nan))
        link, options = lambda v: (20 + v) * [100, 1, 0.01], {"metric": "mae"}
    elif shape == "units":
        unit = np.arange(TOTAL) // 2
        features, answers, signal, link = {"side": unit + 9_000}, {"y": flags[unit, 0]}, first[unit], expit
        sample, options = {"side": unit[ROWS::2] + 9_000, "y": 0.5}, {"metric": "auc"}
    elif shape == "by_group":
        # Across groups the target falls with the signal, and within each it rises.
        level = 3 * random.normal(size=TOTAL // 10)[group]
        features, answers, signal = {"day": group}, {"y": value[:, 0] - level}, first + level
        options = {"metric": "pearson", "by": "day"}
    elif shape == "survival":
        event, left = random.exponential(np.exp(-first)), random.exponential(2, TOTAL)
        answers, signal = {"days": np.minimum(event, left), "died": (event < left) * 1}, first
        sample, options = {"id": IDS[ROWS:], "risk": 0.5}, {"metric": "c_index", "target": "days", "event": "died"}
    elif shape == "quantiles":
        answers, signal, link = {"y": value[:, 0]}, first, lambda v: 20 + v[:, None] + [-1.3, 0, 1.3]
        sample = {"id": IDS[ROWS:], "low": 0.0, "middle": 0.0, "high": 0.0}
        options = {"metric": "pinball@0.1,0.5,0.9", "target": "y"}
    elif shape == "two_quantiles":
        answers, link = named(value), lambda v: np.repeat(20 + v, 3, axis=1) + [-1.3, 0, 1.3] * 2
        sample = {"id": IDS[ROWS:], **{f"{name}_q{level}": 0.0 for name in answers for level in (10, 50, 90)}}
        options = {"metric": "pinball@0.1,0.5,0.9", "target": list(answers)}
    else:
        spread = 10 * random.uniform(0.5, 2, TOTAL)
        answers, signal = {"y": 300 + 10 * first + spread * random.normal(size=TOTAL)}, first
        sample, options = {"id": IDS[ROWS:], "y": 0.0, "sigma": 1.0}, {"metric": "gaussian_nll", "target": "y"}
        link = lambda v: np.column_stack([300 + 10 * v, spread])  # noqa: E731
    rows = pd.DataFrame({"id": IDS, "x": random.normal(size=TOTAL), **features})
    write(rows.assign(**answers)[:ROWS], rows[ROWS:], sample or {"id": IDS[ROWS:], **dict.fromkeys(answers, 0.5)})
    return Shaped(kb.init("data", **options), pd.DataFrame(answers)[:ROWS], signal, link)
