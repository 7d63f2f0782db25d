"""A built-in regressor starts from the seasonal forecast, where its features have one, and learns the remainder.

Trees cannot follow a level beyond those that they saw, and need many splits for a product of seasons.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from kaggle_blend.estimators import Estimator
from kaggle_blend.features.forecast.baseline import Scale
from kaggle_blend.features.forecast.step import BASELINE, SeriesFeatures
from kaggle_blend.lazy import pd
from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.boosting.library import OBJECTIVE
from kaggle_blend.models.rows import Features, Rows
from kaggle_blend.training.data import Objective
from kaggle_blend.training.fitted_model import predict_values
from kaggle_blend.training.fold_features import FittedFeatures, FoldFeatures


@dataclass(frozen=True)
class FeaturesAndBaseline(FittedFeatures):
    """The model's columns may be scaled or cut, so the forecast follows them as it is."""

    def encode(self, frame: pd.DataFrame) -> Features:
        return _followed_by_baseline(super().encode(frame), frame)


@dataclass(frozen=True)
class FromBaseline:
    """It takes the columns of `FeaturesAndBaseline`."""

    model: Estimator
    scale: Scale
    in_log_space: bool

    def predict(self, x: Features) -> list[np.ndarray]:
        last = x[:, -1:]
        if sparse.issparse(last):
            last = sparse.csr_matrix(last).toarray()
        values = self.scale.restored(predict_values(self.model, x[:, :-1]), last[:, 0].astype(float))
        if self.in_log_space:
            return [np.expm1(values)]
        return [values]


def baseline_scale(features: FittedFeatures, learner: Estimator) -> Scale | None:
    """None if there is no forecast that the learner can start from."""
    steps = [step for fitted in features.sets for step in fitted.steps if isinstance(step, SeriesFeatures)]
    if not steps or steps[0].baseline is None or features.encoder is None:
        return None
    scale = steps[0].baseline.scale
    # A loss such as Poisson's or a relative one suits a ratio, but no difference.
    has_loss_for_sizes = isinstance(learner, Booster) and (
        OBJECTIVE in learner.given or learner.metric_loss == "relative"
    )
    if scale.shift is None and has_loss_for_sizes:
        return None
    return scale


def remainder_rows(rows: Rows, typed: FoldFeatures, scale: Scale, objective: Objective) -> Rows:
    """Weighted so that their loss is that of the target."""
    forecast = np.asarray(typed.train[BASELINE])
    rows = replace(rows, y=scale.remainder(rows.y, forecast))
    if scale.shift is None or objective.is_relative:
        return rows
    weight = forecast + scale.shift
    if not objective.is_absolute:
        weight = weight**2
    if rows.weight is not None:
        weight = weight * rows.weight
    return replace(rows, weight=weight)


def with_baseline(made: FoldFeatures, typed: FoldFeatures) -> FoldFeatures:
    """For `FromBaseline`, from the same rows encoded and typed."""
    fitted = made.fitted
    test = None
    if typed.test is not None:
        test = _followed_by_baseline(made.test, typed.test)
    return replace(
        made,
        fitted=FeaturesAndBaseline(fitted.types, fitted.sets, fitted.model_input, fitted.encoder),
        valid=_followed_by_baseline(made.valid, typed.valid),
        test=test,
    )


def _followed_by_baseline(x: Features, typed: pd.DataFrame) -> Features:
    column = typed[[BASELINE]].to_numpy(np.float32)
    if sparse.issparse(x):
        return sparse.hstack([x, sparse.csr_matrix(column)], "csr")
    return np.hstack([x, column])
