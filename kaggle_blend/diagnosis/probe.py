"""A quick booster from the typed columns to some goal, which tells how much of it each raw column carries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kaggle_blend.features.encoding import fit_encoder
from kaggle_blend.features.steps import Labels
from kaggle_blend.features.target_encoding import fit_means
from kaggle_blend.inner_splits import InnerSplitter
from kaggle_blend.lazy import pd

if TYPE_CHECKING:
    from lightgbm import Booster

# A column with more values than this, if they repeat, is also read as a key with a mean for each.
FEW_LEVELS = 16
MAX_OUTPUTS, KEPT_VARIANCE = 6, 0.95


@dataclass(frozen=True)
class Inputs:
    """`sources` has the raw column behind each of the matrix's, and `keys` has codes for those that are keys."""

    matrix: np.ndarray
    sources: list[str]
    categorical: list[int]
    keys: dict[int, np.ndarray]

    @classmethod
    def of(cls, typed: pd.DataFrame, sources: Mapping[str, str]) -> Inputs:
        encoder, encoded = fit_encoder(typed, "categories", None)
        matrix, categorical, keys = np.ascontiguousarray(encoded), [], {}
        for place in range(matrix.shape[1]):
            values = matrix[:, place]
            if place < typed.shape[1] and typed.dtypes.iloc[place].kind == "f":
                # Long codes do not survive float32.
                values = typed.iloc[:, place].to_numpy()
            codes, levels = pd.factorize(values, use_na_sentinel=False)
            if FEW_LEVELS < len(levels) <= 0.8 * len(typed):
                keys[place] = codes
            if place in encoder.code_counts and len(levels) > FEW_LEVELS:
                matrix[:, place] = np.bincount(codes)[codes]
            elif place in encoder.code_counts:
                categorical.append(place)
        return cls(matrix, [sources[name] for name in encoder.sources], categorical, keys)


@dataclass(frozen=True)
class Effort:
    rounds: int
    rate: float
    most_leaves: int
    smoothing: float


@dataclass(frozen=True)
class Probe:
    """Fitted to some rows, and asked about others. `x` has every row, and `sources` names its columns."""

    booster: Booster
    x: np.ndarray
    sources: np.ndarray

    @classmethod
    def fit(
        cls, inputs: Inputs, goal: np.ndarray, is_fitted: np.ndarray, clusters: np.ndarray, effort: Effort
    ) -> Probe:
        import lightgbm

        y = goal[is_fitted]
        labels = Labels(y, 0, None, InnerSplitter(clusters[is_fitted], np.zeros(len(y), bool)))
        means = np.empty((len(goal), len(inputs.keys)), np.float32)
        for place, codes in enumerate(inputs.keys.values()):
            fitted, cross_fitted = fit_means(codes[is_fitted], codes.max() + 1, y[:, None], labels, effort.smoothing)
            means[:, place] = fitted.encode(codes)[:, 0]
            means[is_fitted, place] = cross_fitted[:, 0]
        x = np.hstack([inputs.matrix, means])
        settings = {
            "objective": "l2",
            "learning_rate": effort.rate,
            "num_leaves": int(np.clip(len(y) // 100, 4, effort.most_leaves)),
            "min_data_in_leaf": int(np.clip(len(y) // 50, 2, 20)),
            "min_data_per_group": 10,
            "max_cat_to_onehot": FEW_LEVELS,
            # Out-of-fold errors of one level add up to nothing, so a falling mean would give a row's own away.
            "monotone_constraints": [0] * inputs.matrix.shape[1] + [1] * len(inputs.keys),
            "max_bin": 127,
            "bin_construct_sample_cnt": 10_000,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "deterministic": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(x[is_fitted], y, categorical_feature=inputs.categorical, params=settings)
        sources = [*inputs.sources, *(inputs.sources[place] for place in inputs.keys)]
        return cls(lightgbm.train(settings, rows, effort.rounds), x, np.array(sources, object))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self._predict(self.x[rows])

    def _predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.booster.predict(x, num_threads=1))

    @property
    def used(self) -> list[str]:
        """The raw columns that it splits on, by their gain."""
        gains = pd.Series(self.booster.feature_importance("gain")).groupby(self.sources).sum()
        return list(gains[gains > 0].sort_values(ascending=False).index)

    def effects(self, rows: np.ndarray, names: list[str]) -> Iterator[tuple[str, np.ndarray]]:
        """For each raw column, the predictions less those made with that column shuffled."""
        x, order = self.x[rows], np.random.default_rng(0).permutation(len(rows))
        whole = self._predict(x)
        for name in names:
            places = np.flatnonzero(self.sources == name)
            kept = x[:, places]
            x[:, places] = kept[order]
            yield name, whole - self._predict(x)
            x[:, places] = kept


def main_directions(values: np.ndarray) -> np.ndarray:
    """The first principal components of `(rows, columns)`, a row for each, so that many classes cost as a few do."""
    centred = values - values.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    variances, directions = variances[::-1], directions[:, ::-1]
    count = np.count_nonzero(variances.cumsum() - variances < KEPT_VARIANCE * variances.sum())
    return (centred @ directions[:, : min(count, MAX_OUTPUTS)]).T
