"""How often does the 95% interval of a blend's gain hold the gain on fresh rows, and how wide is it?

    python benchmarks/coverage.py [--repeats N] [CASE...]

`width` is the mean margin over the least fixed margin that would have held 95% of the repeats.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics

import kaggle_blend as kb

# Gives the target, each model's predictions and each row's group, for so many times the training rows.
Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, dict[str, np.ndarray], np.ndarray | None]]
FRESH_MULTIPLE = 60
# More is better in each.
SCORES = {
    "auc": metrics.roc_auc_score,
    "logloss": lambda y, p: -metrics.log_loss(y, p),
    "rmse": lambda y, p: -metrics.root_mean_squared_error(y, p),
}
UNEQUAL = 0.4, 0.55, 0.7, 0.9


def classes(rows: int, offset: float, noises: tuple[float, ...]) -> Draw:
    def draw(rng: np.random.Generator, multiple: int):
        z = 1.5 * rng.normal(size=rows * multiple) + offset
        y = (rng.random(len(z)) < expit(z)).astype(int)
        return y, {f"m{i}": expit(z + noise * rng.normal(size=len(z))) for i, noise in enumerate(noises)}, None

    return draw


def grouped(groups: int, size: int, spread: float = 0.0) -> Draw:
    """Each model errs in its own way on each group. `spread` makes the groups' sizes unequal."""

    def draw(rng: np.random.Generator, multiple: int):
        count = groups * multiple * (2 if multiple > 1 else 1)
        group = np.repeat(np.arange(count), (size * rng.lognormal(0, spread, count)).astype(int) + 5)
        z = rng.normal(size=len(group))

        def error(noise: float) -> np.ndarray:
            return noise * (rng.normal(size=len(z)) + 0.7 * rng.normal(size=count)[group])

        return z + error(0.6), {f"m{i}": z + error(noise) for i, noise in enumerate(UNEQUAL)}, group

    return draw


@dataclass(frozen=True)
class Case:
    """`role` is the option of `init` that names the groups. Without one, they show only in the folds."""

    metric: str
    draw: Draw
    role: str | None = None


CASES = {
    "equal_models": Case("auc", classes(2_000, 0, (0.45,) * 8)),
    "many_equal_models": Case("logloss", classes(2_000, 0, (0.45,) * 30)),
    "rare_positives": Case("auc", classes(2_000, -5.3, UNEQUAL)),
    "rare_positives_logloss": Case("logloss", classes(2_000, -5.3, UNEQUAL)),
    "few_groups": Case("rmse", grouped(8, 100), "groups"),
    "few_unequal_groups": Case("rmse", grouped(15, 40, 1.0), "groups"),
    "undeclared_groups": Case("rmse", grouped(15, 100)),
    "metric_by_group": Case("rmse", grouped(30, 20, 0.7), "by"),
}


def blend_of(case: Case, y: np.ndarray, oof: dict[str, np.ndarray], group: np.ndarray | None) -> kb.Blend:
    if case.role is None:
        return kb.blend(oof, y, metric=case.metric, folds=5 if group is None else group % 5)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"id": range(len(y)), "group": group, "target": y}).to_csv(Path(folder) / "train.csv", index=False)
        options = {"target": "target", "artifacts": Path(folder) / "artifacts", case.role: "group"}
        comp = kb.init(folder, metric=case.metric, **options)
        for name, values in oof.items():
            comp.save(name, oof=values)
        blend = comp.blend(keep=list(oof))
        # Both read the folder, which is about to go.
        blend.gain, blend.predict(oof)
        return blend


def coverage(case: Case, repeats: int) -> dict[str, float]:
    fresh, *generators = np.random.default_rng(0).spawn(repeats + 1)
    y, test, group = case.draw(fresh, FRESH_MULTIPLE)

    def score(values: np.ndarray) -> float:
        if case.role == "by":
            return -np.sqrt(np.bincount(group, (values - y) ** 2) / np.bincount(group)).mean()
        return SCORES[case.metric](y, values)

    singles = {name: score(values) for name, values in test.items()}
    errors, margins = [], []
    for rng in generators:
        blend = blend_of(case, *case.draw(rng, 1))
        errors.append(blend.gain.value - (score(blend.predict(test)) - singles[blend.gain.model]))
        margins.append(blend.gain.margin)
    held = np.abs(errors) <= margins
    return {
        "covers": held.mean(),
        "margin": np.mean(margins),
        "width": np.mean(margins) / np.quantile(np.abs(errors), 0.95),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.cases or CASES:
        found = coverage(CASES[name], arguments.repeats)
        print(
            f"{name:26} covers {found['covers']:.0%}  margin {found['margin']:.4f}  width {found['width']:.2f}",
            flush=True,
        )
