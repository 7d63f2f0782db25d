"""The competition's columns as models see them, and samples of its rows that keep tied rows together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kaggle_blend.features.column_types import ColumnTypes
from kaggle_blend.lazy import pd
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.training.features import competition_features

MAX_ROWS, MIN_ROWS, MAX_CELLS = 100_000, 2_000, 3_000_000
# With fewer, their spread says too little about chance.
MIN_CLUSTERS = 30


@dataclass(frozen=True)
class RawColumns:
    """Every row of the columns that train and test share. Their types come from all of them, as in training."""

    train: pd.DataFrame
    test: pd.DataFrame | None
    types: ColumnTypes

    @classmethod
    def read(cls, data: CompetitionData) -> RawColumns:
        train, test = competition_features(data)
        time = list(filter(None, [data.manifest.reserved.get("time")]))
        return cls(train, test, ColumnTypes.infer(train, test, keep=time))

    @property
    def sources(self) -> dict[str, str]:
        """The raw column that each typed one comes from, for those that are used."""
        sources = {column.name: column.name for column in self.types.columns if column.kind != "unused"}
        for name, further in self.types.further_names.items():
            sources |= dict.fromkeys(further, name)
        return sources

    @property
    def sample_size(self) -> int:
        return int(np.clip(MAX_CELLS // max(len(self.sources), 1), MIN_ROWS, MAX_ROWS))

    def typed(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.types.conform(rows)[list(self.sources)]


def sample_rows(rows: np.ndarray, most: int, together: np.ndarray | None = None) -> np.ndarray:
    """About `most` of `rows`, in order. Those with one code in `together` come or go as one, if there are many."""
    if len(rows) <= most:
        return rows
    random, share = np.random.default_rng(0), most / len(rows)
    if together is not None and together.max() * share >= MIN_CLUSTERS:
        return rows[(random.random(together.max() + 1) < share)[together[rows]]]
    return np.sort(random.choice(rows, most, replace=False))


def tied_rows(artifacts: Artifacts) -> np.ndarray | None:
    """A code for each of train's rows, shared by those that are not independent: a group, or a step in time."""
    truth = artifacts.truth
    for codes in (truth.groups, artifacts.folds.steps, truth.by, truth.units):
        if codes is not None:
            return codes
    return None


def clusters_of(artifacts: Artifacts, rows: np.ndarray) -> np.ndarray:
    """Codes from 0 up for what counts as one observation among `rows`."""
    tied = tied_rows(artifacts)
    if tied is not None:
        codes = pd.factorize(tied[rows])[0]
        if codes.max() >= MIN_CLUSTERS:
            return codes
    return np.arange(len(rows))


def halves_of(clusters: np.ndarray) -> np.ndarray:
    """Flags for a random half of the clusters."""
    return np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % 2 == 1
