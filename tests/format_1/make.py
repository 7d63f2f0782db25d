"""Makes the folders beside this file, and records what they predict. It must be run by the release itself:

git archive --prefix=release/ ea3f850 kaggle_blend | tar x && PYTHONPATH=release python tests/format_1/make.py
"""

import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

import kaggle_blend as kb
from kaggle_blend.blending import design
from kaggle_blend.store.manifest import Manifest

ROWS, TEST_ROWS = 150, 8
TREES = kb.LightGBM(rounds=2, params={"min_data_in_leaf": 10, "num_leaves": 3})
# For each folder: the metric, the options of init, and the blends.
COMPETITIONS = {
    "binary": ("auc", {"groups": "shop", "weights": "w"}, {"rank": "rank", "two": kb.AtMost(2, "slsqp")}),
    "threshold": ("f1", {}, {"negative": {"a": 3, "b": -1}}),
    "classes": ("f1_macro", {}, {"linear": "linear"}),
    "ranked_classes": ("auc", {}, {"rank": "rank"}),
    "top": ("map@2", {}, {"trees": TREES}),
    "ordinal": ("qwk", {}, {}),
    "timed": ("rmsle", {"time": "day", "gap": 1}, {"trees": TREES, "ridge": Ridge()}),
    "several": ("rmse", {}, {}),
}


def simulate(name, x, random):
    """The target columns, and a function from noise to one model's predictions."""
    if name in ("binary", "threshold"):
        return {"y": np.where(random.random(len(x)) < expit(2 * x), "yes", "no")}, lambda e: expit(2 * x + e[:, 0])
    if name in ("classes", "ranked_classes", "top"):
        logits = np.outer(x, [-2, 0, 2])
        codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        return {"y": np.array(list("pqr"))[codes]}, lambda e: softmax(logits + e, axis=1)
    noisy = x + random.normal(size=len(x)) / 2
    if name == "ordinal":
        return {"y": np.digitize(noisy, [-0.5, 0.5]) + 1}, lambda e: 2 + (x + e[:, 0]) / 2
    if name == "several":
        return {"u": noisy, "v": (-noisy).clip(0)}, lambda e: np.c_[x, (-x).clip(0)] + e[:, :2] / 2
    return {"y": np.exp(noisy)}, lambda e: np.exp(x + e[:, 0] / 2)


def make(name, metric, options, methods, random):
    count = ROWS + TEST_ROWS
    x = random.normal(size=count).round(2)
    targets, predict = simulate(name, x, random)
    rows = pd.DataFrame({"id": [f"{n:03}" for n in range(count)], "x": x, "shop": [f"s{n % 9}" for n in range(count)]})
    rows = rows.assign(day=np.arange(count) // 5, w=1 + np.arange(count) % 2)
    Path("data").mkdir()
    rows.assign(**targets)[:ROWS].round(2).to_csv("data/train.csv", index=False)
    rows[ROWS:].to_csv("data/test.csv", index=False)
    comp = kb.init("data", metric=metric, folds=3, target=list(targets), **options)
    # Keep the relative place of the data alone, so that the folder says nothing of where it was made.
    manifest = Manifest.read(Path("artifacts"))
    del manifest.data[1:]
    manifest.write(Path("artifacts"))
    expected = {"metric": metric, "scores": {}, "blends": {}}
    for model in "abc":
        values = predict(0.6 * random.normal(size=(count, 3))).astype(np.float32)
        expected["scores"][model] = comp.save(model, oof=values[:ROWS], test=values[ROWS:])
    fresh = {model: comp.load(model).test for model in "abc"}
    for label, method in {"auto": "auto", **methods, "upper": "mean"}.items():
        features = ["x", "shop"] if label == "trees" else []
        blend = comp.blend(method, models=["auto", "c"] if label == "upper" else "*", features=features, keep=["*"])
        blend.save(label)
        predicted = blend.predict(fresh, features=comp.test if features else None)
        expected["blends"][label] = {"score": blend.score, "predicted": predicted.tolist()}
    if name == "timed":
        own = {"features": comp.train[["x"]].to_numpy(), "test_features": comp.test[["x"]].to_numpy()}
        comp.fit("unfinished", Ridge(), folds=[0], **own)
        comp.tune("linear", trials=2, jobs=1, **own)
        comp.remove("linear_tuned")
    Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    design.CROSSED_FROM_ROWS = 0  # Terms that only large data gets must be in the folder too.
    home, random = Path(__file__).absolute().parent, np.random.default_rng(0)
    for name, settings in COMPETITIONS.items():
        shutil.rmtree(home / name, ignore_errors=True)
        (home / name).mkdir()
        os.chdir(home / name)
        make(name, *settings, random)
