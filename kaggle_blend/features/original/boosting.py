"""The small booster that is fitted to the original, and that judges its uses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from kaggle_blend.features.auto.made import finite_float32
from kaggle_blend.lazy import pd

if TYPE_CHECKING:
    import lightgbm

MAX_COLUMNS = 100


@dataclass(frozen=True)
class Outputs:
    """The targets as a few columns of numbers, with no gaps."""

    names: tuple[str, ...]
    values: np.ndarray
    loss: Literal["binary", "l2", "l1"]


def model_columns(typed: pd.DataFrame) -> tuple[str, ...]:
    names = [name for name, column in typed.items() if column.dtype.kind in "fM" or _is_category(column)]
    return tuple(name for name in names if typed[name].notna().any())[:MAX_COLUMNS]


def _is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def categorical_places(typed: pd.DataFrame, names: Sequence[str]) -> list[int]:
    return [place for place, name in enumerate(names) if _is_category(typed[name])]


def as_matrix(typed: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A category is its code, which the column types fix."""
    matrix = np.empty((len(typed), len(names)), np.float32)
    for place, name in enumerate(names):
        column = typed[name]
        if _is_category(column):
            column = column.cat.codes.where(column.notna())
        elif column.dtype.kind == "M":
            column = (column - pd.Timestamp(2000, 1, 1)).dt.total_seconds()
        matrix[:, place] = finite_float32(column.to_numpy(float))
    return matrix


def boost(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray | None, categorical: list[int], loss: str, rounds: int
) -> lightgbm.Booster:
    import lightgbm

    settings = {
        "objective": loss,
        "learning_rate": 10 / rounds,
        "num_leaves": int(np.clip(len(x) // 100, 6, 31)),
        "min_data_in_leaf": 10,
        "lambda_l2": 2.0,
        "feature_fraction": 0.7,
        "max_bin": 127,
        "bin_construct_sample_cnt": 10_000,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(x, y, weight=weight, categorical_feature=categorical, params=settings)
    return lightgbm.train(settings, data, rounds)
