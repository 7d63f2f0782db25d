"""The feature step of a forecast."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from kaggle_blend.features.auto.made import with_columns
from kaggle_blend.features.forecast.baseline import Baseline, Scale
from kaggle_blend.features.forecast.curves import Waves
from kaggle_blend.features.forecast.lags import Lags
from kaggle_blend.features.forecast.panel import Panel
from kaggle_blend.features.steps import FittedStep, Labels, Step
from kaggle_blend.lazy import pd

BASELINE = "seasonal forecast"


@dataclass(frozen=True)
class FittedForecast:
    """The `others` are steps that add columns of their own to the same frame."""

    others: tuple[FittedStep, ...]
    lags: Lags | None = None
    baseline: Baseline | None = None

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        made = frame
        for step in self.others:
            made = step.transform(made)
        return self.added_to(made, frame)

    def added_to(self, made: pd.DataFrame, frame: pd.DataFrame) -> pd.DataFrame:
        if self.lags is not None:
            made = with_columns(made, [self.lags.columns(frame)])
        if self.baseline is None:
            return made
        # The name is ours, since models look for it.
        made = made.rename(columns={BASELINE: f"{BASELINE} (given)"})
        return made.assign(**{BASELINE: self.baseline.predict(frame)})

    def describe(self) -> list[str]:
        lines = [line for step in self.others if hasattr(step, "describe") for line in step.describe()]
        if self.lags is not None:
            lines += [f"its series' {lag.name}" for lag in self.lags.lags]
        if self.baseline is not None:
            curves = [curve for layer in self.baseline.decomposition.layers for curve in layer.curves]
            lengths = sorted({curve.length for curve in curves if isinstance(curve, Waves)})
            seasons = ", ".join(f"{length:.4g}" for length in lengths) or "no"
            lines.append(f"a forecast from each series' level and seasons of {seasons} periods")
        return lines


@dataclass(frozen=True)
class ForecastStep:
    """Adds lags, and with `has_baseline` a forecast, from which the `others` then learn what it leaves.

    On the training rows that forecast is a fit to them all, as a first stage of boosting is. `is_logarithm` says that
    the labels are logarithms already.
    """

    panel: Panel
    others: tuple[Step, ...]
    has_baseline: bool
    is_logarithm: bool = False
    uses_target = True

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[FittedForecast, pd.DataFrame]:
        assert labels is not None
        periods = self.panel.clock.periods(frame)
        # Extra rows may be from any time, or none.
        is_usable = (periods >= 0) & (labels.unit_weight > 0) & ~labels.splitter.is_extra
        fitted = FittedForecast(())
        if is_usable.any() and labels.classes <= 2:
            rows, y = frame[is_usable], labels.y[is_usable].astype(float)
            fitted = replace(fitted, lags=Lags.fit(rows, y, self.panel))
            if self.has_baseline and not labels.classes:
                scale = Scale.of(labels.y, self.is_logarithm)
                with threadpool_limits(1):
                    baseline = Baseline.fit(rows, y, self.panel, scale)
                fitted = replace(fitted, baseline=baseline)
                if self.others:
                    labels = replace(labels, y=scale.additive(labels.y) - scale.additive(baseline.predict(frame)))
        made = frame
        for step in self.others:
            other, made = step.fit(made, labels)
            fitted = replace(fitted, others=(*fitted.others, other))
        return fitted, fitted.added_to(made, frame)
