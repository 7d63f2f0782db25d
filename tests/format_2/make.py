"""Makes the folders beside this file, and records what they predict. It must be run by release 0.1.0:

git archive --prefix=release/ d9d7063 | tar x && PYTHONPATH=release:release/tests python tests/format_2/make.py
"""

import json
import os
import shutil
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapes_simulation as shapes
from scipy.special import expit
from simulation import write
from sklearn.linear_model import Ridge

import kaggle_blend as kb
from kaggle_blend.ensemble.corrections import network, trees
from kaggle_blend.ensemble.methods import thorough
from kaggle_blend.store.manifest import Manifest

TEST_ROWS = 24
TREES = kb.LightGBM(rounds=2, params={"min_data_in_leaf": 10, "num_leaves": 3})


def values(random, metric="rmse", floor=0.0):
    z = shapes.normal(random)
    y = (np.exp(z + shapes.normal(random) / 2) * (z > -0.3) + floor).round(2)
    return shapes.Shape({"metric": metric}, {"y": y}, {"y": 0.0}, z, lambda v, _: np.exp(v) / 2, None)


def binary(random, metric):
    return replace(shapes.margins(random), options={"metric": metric}, model=lambda v, _: expit(v))


def melted(random):
    made = shapes.empty_cells(random)
    ids = [f"{row}_{target}" for row in shapes.IDS[shapes.TEST] for target in "uv"]
    return replace(made, options=made.options | {"target": ["u", "v"]}, sample=pd.DataFrame({"id": ids, "value": 0.0}))


def on_a_grid(random):
    """The first model's folds are on other scales, and the second has wild rows."""
    y, row = random.integers(0, 30, len(shapes.IDS)) * 0.5, np.arange(len(shapes.IDS))
    mishaps = [np.array([1, -1, 0.3])[row % 3] * (row < shapes.TRAIN.stop), 40 * (row % 100 == 0), 0]
    model = lambda _, place: y + 0.1 * random.standard_t(2, len(y)) + mishaps[place]
    return shapes.Shape({"metric": "mae", "folds": "fold"}, {"y": y}, {"y": 0.0}, y, model, None, {"fold": row % 3})


def missed_column(random):
    z, flag = shapes.normal(random), random.integers(0, 2, len(shapes.IDS))
    y = (z + 3 * flag + np.sin(3 * z) + shapes.normal(random) / 9).round(2)
    return shapes.Shape({"metric": "rmse"}, {"y": y}, {"y": 0.0}, z, lambda v, _: v, None, {"flag": flag})


# For each folder: its shape, its train rows, and the blends besides the default.
FOLDERS = {
    **{name: (shapes.SHAPES[name], 120, {}) for name in ["one_hot", "votes", "fractions", "label_sets", "candidates"]},
    **{name: (shapes.SHAPES[name], 120, {}) for name in ["by_day", "survival", "quantiles", "spread", "units"]},
    "melted": (melted, 120, {}),
    "zeros": (lambda random: values(random, "smape"), 120, {}),
    "shifted": (lambda random: values(random, "rmspe", floor=1.0), 300, {"mean": "mean"}),
    "sharpened": (lambda random: binary(random, "pf1"), 120, {}),
    "balanced": (lambda random: binary(random, "balanced_logloss"), 120, {}),
    "grid": (on_a_grid, 900, {}),
    "corrected": (missed_column, 600, {"thorough": "thorough"}),
    "plain": (values, 120, {"trees": TREES, "ridge": Ridge(), "two": kb.AtMost(2, "slsqp")}),
}


def make(name, shape, rows, methods):
    random = np.random.default_rng(0)
    train, test = shapes.TRAIN, shapes.TEST = slice(rows), slice(rows, None)
    shapes.IDS = 100 + np.arange(rows + TEST_ROWS)
    made = shape(random)
    table = pd.DataFrame({"id": shapes.IDS, "x": made.signal.reshape(len(shapes.IDS), -1)[:, 0], **made.columns})
    sample = pd.DataFrame({"id": shapes.IDS[test], **made.cells}) if made.sample is None else made.sample
    write(table.assign(**made.answers)[train].round(2), table[test].round(2), sample)
    comp = kb.init("data", **{"folds": 3, **made.options})
    # Keep the relative place of the data alone, so that the folder says nothing of where it was made.
    manifest = Manifest.read(Path("artifacts"))
    del manifest.data[1:]
    manifest.write(Path("artifacts"))
    expected = {"metric": made.options["metric"], "scores": {}, "blends": {}}
    for place, model in enumerate("abc"):
        noisy = made.signal + 0.6 * random.normal(size=made.signal.shape)
        predicted = made.model(noisy, place).astype(np.float32)
        expected["scores"][model] = comp.save(model, oof=predicted[train], test=predicted[test])
    fresh = {model: comp.load(model).test for model in "abc"}
    blends = {label: {"method": method, "models": list("abc")} for label, method in {"auto": "auto", **methods}.items()}
    if name == "plain":
        blends["upper"] = {"method": "linear", "models": ["trees", "a", "b"]}
        blends["trees"]["features"] = ["x"]
    for label, options in blends.items():
        blend = comp.blend(**options, keep=["*"])
        blend.save(label)
        predicted = blend.predict(fresh, features=comp.test if label in ("trees", "thorough", "upper") else None)
        expected["blends"][label] = {"score": blend.score, "predicted": predicted.tolist()}
    comp.blend(models=list("abc"), keep=["*"]).to_csv("submitted.csv")
    if name in ("plain", "label_sets"):
        expected["entries"] = {"submitted.csv": 0.75, "a": 0.7}
        for entry, public in expected["entries"].items():
            comp.record(entry, public=public)
    if name == "plain":
        arrays = {"features": comp.train[["x"]].to_numpy(), "test_features": comp.test[["x"]].to_numpy()}
        comp.fit("unfinished", Ridge(), folds=[0], **arrays)
        comp.tune("linear", trials=2, jobs=1, **arrays)
        comp.remove("linear_tuned")
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    Path("artifacts/ledger/.entries.lock").unlink(missing_ok=True)
    for unneeded in (".cache", "ledger/recent", *([] if "entries" in expected else ["ledger"])):
        shutil.rmtree(Path("artifacts", unneeded), ignore_errors=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # Corrections that only large data gets must be in the folders too, at a small size.
    thorough.MIN_ROWS, thorough.SPLITS, network.HIDDEN, trees.ROUNDS = 0, 2, (8, 4), 10
    home = Path(__file__).absolute().parent
    del sys.modules["__main__"].__file__  # Or each model would store this script's path.
    for name, settings in FOLDERS.items():
        shutil.rmtree(home / name, ignore_errors=True)
        (home / name).mkdir()
        os.chdir(home / name)
        make(name, *settings)
