"""Tables whose faults and effects are planted."""

import numpy as np
import pandas as pd
from simulation import write

import kaggle_blend as kb


def table(rows=2_000, seed=0):
    """Train and test in one frame, and the generator. The target is `2a + b` and noise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "junk"])
    frame["shop"] = random.choice(["north", "south", "east", "west"], rows)
    return frame.assign(y=2 * frame.a + frame.b + random.normal(size=rows)), random


def start(frame, metric="rmse", only_in_train=(), **options):
    """The first half is train."""
    frame, half = frame.assign(id=np.arange(len(frame))), len(frame) // 2
    test = frame[half:].drop(columns=["y", *only_in_train])
    return kb.init(write(frame[:half], test, frame[half:][["id", "y"]]), metric=metric, **options)


def explained(frame, predictions, metric="rmse", **options):
    comp, predictions, half = start(frame, metric, **options), np.asarray(predictions), len(frame) // 2
    comp.save("model", oof=predictions[:half], test=predictions[half:])
    return comp.explain("model")
