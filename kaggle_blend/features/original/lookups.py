"""Columns that say what the original knows of a row. They use none of train's labels, so all folds share them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kaggle_blend.features.auto.keys import Key, Levels
from kaggle_blend.features.auto.made import Columns, Made
from kaggle_blend.features.auto.screen import FEW_LEVELS
from kaggle_blend.features.auto.terms import Category, Number, Term, category_columns, number_columns
from kaggle_blend.features.original.boosting import Outputs, as_matrix, boost, categorical_places, model_columns
from kaggle_blend.lazy import pd

SMOOTHING = 5.0
MEAN_FOLDS, MODEL_FOLDS = 12, 3
MODEL_ROWS, MODEL_ROUNDS = 100_000, 100
SAMPLE_ROWS = 20_000
MAX_TERMS, MAX_PAIRED_TERMS, MAX_COLUMNS = 20, 6, 60
# A key is looked up if this share of the contest's rows find their value in the original.
MIN_FOUND = 0.05


@dataclass(frozen=True)
class KeyLookup:
    """`table` has a row for each level, and a last one for a level that the original lacks."""

    levels: Levels
    names: tuple[str, ...]
    table: np.ndarray

    def columns(self, frame: pd.DataFrame) -> Columns:
        return dict(zip(self.names, self.table[self.levels.codes(frame)].T, strict=True))

    def describe(self) -> str:
        return f"the count and the target's mean of each value of {self.levels.key.name} in the original"


@dataclass(frozen=True)
class OriginalModel:
    """`boosters` are LightGBM's model texts, one for each of `names`."""

    inputs: tuple[str, ...]
    names: tuple[str, ...]
    boosters: tuple[str, ...]

    def columns(self, frame: pd.DataFrame) -> Columns:
        import lightgbm

        x, columns = as_matrix(frame, self.inputs), {}
        for name, text in zip(self.names, self.boosters, strict=True):
            scores = np.zeros(0)
            if len(x):
                scores = np.asarray(lightgbm.Booster(model_str=text).predict(x, raw_score=True, num_threads=1))
            columns[name] = scores.astype(np.float32)
        return dict(columns)

    def describe(self) -> str:
        return "the prediction of a model fitted to the original alone"


@dataclass(frozen=True)
class OriginalFlag:
    name = "is from the original"

    def columns(self, frame: pd.DataFrame) -> Columns:
        return {self.name: np.zeros(len(frame), np.float32)}

    def describe(self) -> str:
        return "a flag for the original's rows, which were trained on too"


def fit_lookups(original: pd.DataFrame, outputs: Outputs, contest: pd.DataFrame) -> list[Made]:
    """With their columns on the original's own rows, each made without that row and its copies."""
    hashes = pd.util.hash_pandas_object(original, index=False).to_numpy()
    folds = (pd.util.hash_array(hashes) % np.uint64(MEAN_FOLDS)).astype(np.intp)
    keys = _keys(original, contest)[: MAX_COLUMNS // (1 + len(outputs.names))]
    made = [_look_up(key, original, outputs, folds) for key in keys]
    if len(np.unique(folds % MODEL_FOLDS)) > 1 and model_columns(original):
        made.insert(0, _model(original, outputs, folds % MODEL_FOLDS))
    return made


def _keys(original: pd.DataFrame, contest: pd.DataFrame) -> list[Key]:
    """Columns of many levels, which a tree cannot learn one by one, and their pairs."""
    sample = contest[:: 1 + len(contest) // SAMPLE_ROWS]

    def is_found(key: Key) -> bool:
        is_filled = sample[[term.column for term in key.terms]].notna().all(axis=1).to_numpy()
        return bool((pd.Index(key.tokens(sample)).isin(key.tokens(original)) & is_filled).mean() > MIN_FOUND)

    terms: list[Term] = [*map(Number, number_columns(original)), *map(Category, category_columns(original))]
    levels = {term.column: original[term.column].nunique() for term in terms}
    terms = [term for term in terms if levels[term.column] > FEW_LEVELS and is_found(Key((term,)))]
    terms = sorted(terms, key=lambda term: -levels[term.column])[:MAX_TERMS]
    pairs = map(Key, combinations(terms[:MAX_PAIRED_TERMS], 2))
    return [*(Key((term,)) for term in terms), *filter(is_found, pairs)]


def _look_up(key: Key, original: pd.DataFrame, outputs: Outputs, folds: np.ndarray) -> Made:
    levels, codes = Levels.fit(key, original)
    cells, size = pd.factorize(codes * MEAN_FOLDS + folds)[0], len(levels.tokens) + 1
    counts = np.bincount(codes, minlength=size)
    other_counts = counts[codes] - np.bincount(cells)[cells]
    table, cross_fitted = [counts], [other_counts]
    for values in outputs.values.T:
        prior, sums = SMOOTHING * values.mean(), np.bincount(codes, values, size)
        table.append((sums + prior) / (counts + SMOOTHING))
        cross_fitted.append((sums[codes] - np.bincount(cells, values)[cells] + prior) / (other_counts + SMOOTHING))
    names = (
        f"count of {key.name} in the original",
        *(f"{name} by {key.name} in the original" for name in outputs.names),
    )
    feature = KeyLookup(levels, names, np.array(table, np.float32).T)
    return Made(feature, dict(zip(names, np.array(cross_fitted, np.float32), strict=True)))


def _model(original: pd.DataFrame, outputs: Outputs, folds: np.ndarray) -> Made:
    inputs = model_columns(original)
    x, categorical = as_matrix(original, inputs), categorical_places(original, inputs)
    rows = np.arange(0, len(x), 1 + len(x) * len(outputs.names) // MODEL_ROWS)
    boosters = []
    columns: Columns = {}
    for name, y in zip(outputs.names, outputs.values.T, strict=True):
        scores = np.empty(len(x), np.float32)
        for fold in np.unique(folds):
            fitted = rows[folds[rows] != fold]
            booster = boost(x[fitted], y[fitted], None, categorical, outputs.loss, MODEL_ROUNDS)
            scores[folds == fold] = booster.predict(x[folds == fold], raw_score=True, num_threads=1)
        columns[f"{name} by a model of the original"] = scores
        boosters.append(boost(x[rows], y[rows], None, categorical, outputs.loss, MODEL_ROUNDS).model_to_string())
    return Made(OriginalModel(inputs, tuple(columns), tuple(boosters)), columns)
