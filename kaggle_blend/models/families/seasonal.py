"""The seasonal forecast of `auto`, moved to the mean or the median that the metric asks for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.features.forecast.step import BASELINE
from kaggle_blend.models.boosting.library import Loss
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import Learner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

ROWS_PER_BIN = 1_000


@dataclass(frozen=True)
class Corrections:
    """For each of the `sizes` of the forecast, which is the column at `place`."""

    place: int
    sizes: np.ndarray
    centres: np.ndarray

    def predict(self, x: Matrix) -> np.ndarray:
        return np.interp(x[:, self.place], self.sizes, self.centres)


class SeasonalModel(Learner):
    """Like any built-in regressor it is fitted to what the forecast leaves, of which it learns only the centre.

    Small counts need another correction than large ones, so there is one for each of up to `bins` sizes of forecast.
    """

    def __init__(self, classify: bool = False, metric_loss: Loss = "squared", bins: int = 8) -> None:
        self.classify = classify
        self.metric_loss = metric_loss
        self.bins = bins

    def _standardises(self) -> bool:
        return False

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        if options.encoder is None or BASELINE not in options.encoder.names:
            raise BlendError(
                "The model 'seasonal' needs a numeric target in regular series, folds in time order, and the feature "
                "set 'auto'. See docs/forecasts.md, or choose another model."
            )
        place = options.encoder.names.index(BASELINE)
        forecast = rows.x[:, place]
        count = int(np.clip(len(rows) // ROWS_PER_BIN, 1, self.bins))
        bins = np.searchsorted(np.quantile(forecast, np.arange(1, count) / count), forecast)
        parts = [np.flatnonzero(bins == number) for number in np.unique(bins[weight > 0])]
        sizes = np.array([np.median(forecast[part]) for part in parts], float)
        centres = np.array([self._centre(rows.y[part], weight[part]) for part in parts])
        self.fitted_ = Corrections(place, sizes, centres)
        return {}

    def _centre(self, y: np.ndarray, weight: np.ndarray) -> float:
        if self.metric_loss == "squared":
            return float(np.average(y, weights=weight))
        if self.metric_loss == "relative" and y.min() > 0:
            weight = weight / y
        return float(np.quantile(y, 0.5, weights=weight, method="inverted_cdf"))


def make(context: ModelContext, **settings: Any) -> SeasonalModel:
    return SeasonalModel(context.classify, context.loss, **settings)


def cost(size: Size) -> float:
    return 0.02 + 2e-7 * size.rows


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {"bins": trial.suggest_int("bins", 1, 30, log=True)}


SEASONAL = Family("seasonal", "gaps", make, cost, space, is_random=False, needs_series=True)
