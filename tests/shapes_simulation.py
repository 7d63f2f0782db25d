"""Made-up competitions of every shape, with models of unequal skill and an independent way to score them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, softmax
from simulation import write
from sklearn import metrics

import kaggle_blend as kb

ROWS = 1_200
TRAIN, TEST = slice(ROWS), slice(ROWS, None)
ERRORS = {"a": 0.6, "b": 0.65, "c": 0.8, "d": 2.0}
IDS = 100 + np.arange(2 * ROWS)
SHAPES = {}


@dataclass
class Shape:
    """`model` makes predictions from a noisy `signal`. `error(rows, what the metric takes)` is lower when better."""

    options: dict
    answers: dict
    cells: dict
    signal: np.ndarray
    model: Callable
    error: Callable
    columns: dict = field(default_factory=dict)
    sample: pd.DataFrame | None = None


def shape(function):
    SHAPES[function.__name__] = function
    return function


def start(name, seed=0):
    """The competition with its models saved, the shape, and each model's predictions for all rows."""
    random = np.random.default_rng(seed)
    made = SHAPES[name](random)
    table = pd.DataFrame({"id": IDS, "x": made.signal.reshape(len(IDS), -1)[:, 0], **made.columns})
    sample = pd.DataFrame({"id": IDS[TEST], **made.cells}) if made.sample is None else made.sample
    comp = kb.init(write(table.assign(**made.answers)[TRAIN], table[TEST], sample), **made.options)
    models = {
        name: made.model(made.signal + error * random.normal(size=made.signal.shape), place)
        for place, (name, error) in enumerate(ERRORS.items())
    }
    for name, values in models.items():
        comp.save(name, oof=values[TRAIN], test=values[TEST])
    return comp, made, models


def normal(random, *columns):
    return random.normal(size=(len(IDS), *columns))


def any_scale(z, place):
    return (1000 + 50 * z, expit(z), np.exp(z), -5 + z / 100)[place]


def classes(z, _):
    return softmax(z, axis=1)


@shape
def one_hot(random):
    z = 1.5 * normal(random, 3)
    y = np.eye(3, dtype=int)[(z + random.gumbel(size=z.shape)).argmax(axis=1)]
    error = lambda rows, p: -np.log((y[rows] * p).sum(axis=1)).mean()
    return Shape(
        {"metric": "logloss"}, dict(zip("uts", y.T, strict=True)), dict.fromkeys("uts", 0.3), z, classes, error
    )


@shape
def votes(random):
    z = 1.5 * normal(random, 3)
    y = random.multinomial(6, softmax(z, axis=1))
    error = lambda rows, p: stats.entropy(y[rows], p, axis=1).mean()
    return Shape({"metric": "kl"}, dict(zip("uts", y.T, strict=True)), dict.fromkeys("uts", 0.3), z, classes, error)


@shape
def fractions(random):
    z = 1.5 * normal(random)
    y = random.binomial(5, expit(z)) / 5
    error = lambda rows, p: -(y[rows] * np.log(p) + (1 - y[rows]) * np.log(1 - p)).mean()
    return Shape({"metric": "logloss"}, {"y": y}, {"y": 0.5}, z, lambda v, _: expit(v), error)


@shape
def label_sets(random):
    z, words = 2.5 * normal(random, 6) - 1, np.array(["ant", "bee", "cat", "dog", "eel", "fox"])
    y = z + random.logistic(size=z.shape) > 0
    error = lambda rows, p: -metrics.f1_score(y[rows], p > 0.5, average="micro")
    answers = {"tags": [" ".join(words[row]) for row in y]}
    return Shape({"metric": "f1_micro"}, answers, {"tags": "ant bee"}, z, lambda v, _: expit(v), error)


@shape
def empty_cells(random):
    z, scale, weights = normal(random, 2), np.array([50, 0.1]), {"u": 1, "v": 400}
    y = np.where(random.random(z.shape) < [0.4, 0.8], scale * (z + normal(random, 2) / 2), np.nan)
    error = lambda rows, p: np.average(np.sqrt(np.nanmean((y[rows] - p) ** 2, axis=0)), weights=[1, 400])
    options = {"metric": "rmse", "target_weights": weights}
    return Shape(options, dict(zip("uv", y.T, strict=True)), {"u": 0.0, "v": 0.0}, z, lambda v, _: scale * v, error)


@shape
def many_targets(random):
    z, names = normal(random, 40), [f"t{k}" for k in range(40)]
    scale, offset = np.geomspace(0.1, 10, 40), np.linspace(-100, 100, 40)
    y = offset + scale * (z + normal(random, 40) / 2)
    error = lambda rows, p: np.sqrt(((y[rows] - p) ** 2).mean(axis=0)).mean()
    answers, cells = dict(zip(names, y.T, strict=True)), dict.fromkeys(names, 0.0)
    return Shape({"metric": "rmse"}, answers, cells, z, lambda v, _: offset + scale * v, error)


@shape
def rare_labels(random):
    z, names = 1.5 * normal(random, 12) - 4, [f"t{k}" for k in range(12)]
    y = (z + random.logistic(size=z.shape) > 0) * 1
    y[:, 0] = 0
    error = lambda rows, p: metrics.log_loss(y[rows].ravel(), p.ravel())
    answers, cells = dict(zip(names, y.T, strict=True)), dict.fromkeys(names, 0.5)
    return Shape({"metric": "logloss"}, answers, cells, z, lambda v, _: expit(v), error)


def worst_column(y_true, y_pred):
    return np.abs(y_true - y_pred).mean(axis=0).max()


@shape
def joint_metric(random):
    z = normal(random, 3)
    y, metric = z + normal(random, 3) / 2, kb.Metric(worst_column, greater_is_better=False, needs="values", joint=True)
    error = lambda rows, p: worst_column(y[rows], p)
    answers, cells = dict(zip("uvw", y.T, strict=True)), dict.fromkeys("uvw", 0.0)
    return Shape({"metric": metric}, answers, cells, z, lambda v, _: v, error)


@shape
def ranks(random):
    z = normal(random)
    y = np.exp(z + normal(random) / 2)
    error = lambda rows, p: -stats.spearmanr(y[rows], p)[0]
    return Shape({"metric": "spearman"}, {"y": y}, {"y": 0.0}, z, any_scale, error)


@shape
def margins(random):
    z = 1.5 * normal(random)
    y = (z + random.logistic(size=z.shape) > 0) * 1
    error = lambda rows, p: -metrics.roc_auc_score(y[rows], p)
    return Shape({"metric": "auc"}, {"y": y}, {"y": 0.5}, z, any_scale, error)


@shape
def by_day(random):
    z, day = normal(random), np.arange(len(IDS)) // 30
    y, shifts = z + normal(random) + 3 * normal(random)[day], 2 * normal(random, 4)[day]
    pairs = lambda rows, p: zip(y[rows].reshape(-1, 30), p.reshape(-1, 30), strict=True)
    error = lambda rows, p: -np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs(rows, p)])
    model = lambda v, place: 10**place * (v + shifts[:, place])
    return Shape({"metric": "pearson", "by": "day"}, {"y": y}, {"y": 0.0}, z, model, error, {"day": day})


@shape
def candidates(random):
    z, user = 1.5 * normal(random), np.arange(len(IDS)) // 8
    y = (z + normal(random) / 2 > 0.5) * 1
    y[8 * np.arange(user[-1] + 1) + z.reshape(-1, 8).argmax(axis=1)] = 1
    error = lambda rows, p: -metrics.ndcg_score(y[rows].reshape(-1, 8), p.reshape(-1, 8), k=3)
    options = {"metric": "ndcg@3", "by": "user", "id": ["user", "id"], "target": "y"}
    sample = pd.DataFrame({"user": np.unique(user[TEST]), "items": "1 2 3"})
    return Shape(options, {"y": y}, {}, z, any_scale, error, {"user": user}, sample)


@shape
def survival(random):
    z = 1.5 * normal(random)
    death, last_seen = random.exponential(np.exp(-z)), random.exponential(2, len(z))
    time, died = np.minimum(death, last_seen), (death < last_seen) * 1

    def error(rows, p):
        earlier = (time[rows, None] < time[rows]) & (died[rows, None] == 1)
        return -(np.sign(p[:, None] - p)[earlier].mean() + 1) / 2

    options = {"metric": "c_index", "target": "time", "event": "died"}
    return Shape(options, {"time": time, "died": died}, {"risk": 0.0}, z, any_scale, error)


@shape
def quantiles(random):
    z, levels = 2 * normal(random), (0.1, 0.5, 0.9)
    y = z + normal(random)
    losses = lambda rows, p: [metrics.mean_pinball_loss(y[rows], p[:, k], alpha=q) for k, q in enumerate(levels)]
    model = lambda v, _: v[:, None] + 0.5 * stats.norm.ppf(levels)
    options, cells = {"metric": "pinball@0.1,0.5,0.9", "target": "y"}, dict.fromkeys(("q10", "q50", "q90"), 0.0)
    return Shape(options, {"y": y}, cells, z, model, lambda rows, p: np.mean(losses(rows, p)))


@shape
def spread(random):
    z, sigma = 2 * normal(random), random.uniform(0.5, 2, len(IDS))
    y = z + sigma * normal(random)
    error = lambda rows, p: -stats.norm.logpdf(y[rows], *p.T).mean()
    model = lambda v, _: np.column_stack([v, sigma / 2])
    return Shape({"metric": "gaussian_nll", "target": "y"}, {"y": y}, {"y": 0.0, "sigma": 1.0}, z, model, error)


@shape
def units(random):
    patient = np.arange(len(IDS)) // 3
    z = 1.5 * normal(random)[patient]
    y = (z + random.logistic(size=len(z))[patient] > 0) * 1
    error = lambda rows, p: metrics.log_loss(y[rows][::3], p.reshape(-1, 3).mean(axis=1))
    sample = pd.DataFrame({"patient": np.unique(patient[TEST]), "y": 0.5})
    return Shape(
        {"metric": "logloss"}, {"y": y}, {}, z, lambda v, _: expit(2 * v - z), error, {"patient": patient}, sample
    )
