"""What a blend's inputs looked like when it was made, in a few numbers for each model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kaggle_blend.lazy import pd
from kaggle_blend.tasks.prediction_types import PredictionType

MAX_ROWS, MAX_COLUMNS, CHECK_ROWS = 4_000, 16, 8
LEVELS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class InputSummary:
    """`quantiles` and `agreement`, the rank correlation with the other inputs, have an entry for each column.

    `tied` is the share of the commonest row, and `whole` that of rows of whole numbers. `check_values` stand
    for a few rows, by which the very same predictions are known again. `folds` is the number of folds.
    """

    rows: int
    quantiles: list[list[float]]
    agreement: list[float]
    tied: float
    whole: float
    check_values: list[float]
    folds: int


def sample_rows(count: int) -> np.ndarray:
    """Drawn at random, since even steps could keep time with a pattern in the rows."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, MAX_ROWS), replace=False))


def sample_columns(prediction: PredictionType) -> np.ndarray:
    """Of many, some from each end, so that spreads are among them."""
    return np.linspace(0, prediction.width - 1, min(prediction.width, MAX_COLUMNS)).round().astype(int)


def sample_of(values: np.ndarray, prediction: PredictionType) -> np.ndarray:
    """Some of a model's `(rows, columns)`, before any rescaling, in the target's units."""
    sample = values[sample_rows(len(values))].astype(float)
    return prediction.to_model(prediction.decode(prediction.encode(sample)))[:, sample_columns(prediction)]


def summarize(samples: Mapping[str, np.ndarray], folds: int) -> dict[str, InputSummary]:
    ranks = {name: _standardized(pd.DataFrame(sample).rank().to_numpy()) for name, sample in samples.items()}
    total = sum(ranks.values())
    summaries = {}
    for name, sample in samples.items():
        # Weighted, so that two columns that changed places give another number.
        row_values = (sample * np.sqrt(np.arange(1, sample.shape[1] + 1))).sum(axis=1)
        summaries[name] = InputSummary(
            rows=len(sample),
            quantiles=np.quantile(sample, LEVELS, axis=0).T.tolist(),
            agreement=(ranks[name] * _standardized(total - ranks[name])).mean(axis=0).tolist(),
            tied=float(np.unique(row_values, return_counts=True)[1].max() / len(sample)),
            whole=float((np.abs(sample - sample.round()) < 1e-12).all(axis=1).mean()),
            check_values=row_values[np.linspace(0, len(sample) - 1, CHECK_ROWS, dtype=int)].tolist(),
            folds=folds,
        )
    return summaries


def _standardized(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(1e-6)
