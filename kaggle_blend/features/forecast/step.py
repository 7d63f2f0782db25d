"""The feature steps of a forecast."""

from __future__ import annotations

from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from kaggle_blend.features.forecast.baseline import Baseline, Scale
from kaggle_blend.features.forecast.curves import Waves
from kaggle_blend.features.forecast.lags import Lags
from kaggle_blend.features.forecast.panel import Panel
from kaggle_blend.features.steps import FittedStep, Labels, Step
from kaggle_blend.lazy import pd

# The names of the columns that are made start with it.
PREFIX = "its series' "
BASELINE = f"{PREFIX}seasonal forecast"


@dataclass(frozen=True)
class SeriesFeatures:
    lags: Lags | None = None
    baseline: Baseline | None = None

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        if self.lags is not None:
            columns = {PREFIX + name: values for name, values in self.lags.columns(frame).items()}
        if self.baseline is not None:
            columns[BASELINE] = self.baseline.predict(frame)
        return frame.assign(**columns)

    def describe(self) -> list[str]:
        lines = []
        if self.lags is not None:
            lines = [PREFIX + lag.name for lag in self.lags.lags]
        if self.baseline is not None:
            curves = [curve for layer in self.baseline.decomposition.layers for curve in layer.curves]
            lengths = sorted({curve.length for curve in curves if isinstance(curve, Waves)})
            lines.append(", ".join([BASELINE, *(f"with a season of {length:.5g} periods" for length in lengths)]))
        return lines


@dataclass(frozen=True)
class SeriesStep:
    """Adds lags, and with `has_baseline` a forecast. `is_logarithm` says that the labels are logarithms already.

    On the training rows that forecast is a fit to them all, as the first stage of boosting is.
    """

    panel: Panel
    has_baseline: bool
    is_logarithm: bool = False
    uses_target = True

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[SeriesFeatures, pd.DataFrame]:
        assert labels is not None
        # Extra rows may be from another source, with other levels.
        is_usable = (self.panel.clock.periods(frame) >= 0) & (labels.unit_weight > 0) & ~labels.splitter.is_extra
        if not is_usable.any() or labels.classes > 2:
            return SeriesFeatures(), frame
        rows, y = frame[is_usable], labels.y[is_usable].astype(float)
        with threadpool_limits(1):
            fitted = SeriesFeatures(Lags.fit(rows, y, self.panel))
            if self.has_baseline:
                scale = Scale.of(labels.y, self.is_logarithm)
                fitted = replace(fitted, baseline=Baseline.fit(rows, y, self.panel, scale))
            return fitted, fitted.transform(frame)


@dataclass(frozen=True)
class FittedOnRemainder:
    step: FittedStep

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        made = _series_columns(frame)
        return self.step.transform(frame.drop(columns=list(made))).assign(**made)

    def describe(self) -> list[str]:
        lines: list[str] = getattr(self.step, "describe", list)()
        return lines


@dataclass(frozen=True)
class OnRemainder:
    """A `step` that learns what the baseline leaves of the target, without seeing the columns of `SeriesStep`."""

    step: Step
    is_logarithm: bool = False
    uses_target = True

    def fit(self, frame: pd.DataFrame, labels: Labels | None) -> tuple[FittedOnRemainder, pd.DataFrame]:
        assert labels is not None
        made = _series_columns(frame)
        if BASELINE in made:
            scale = Scale.of(labels.y, self.is_logarithm)
            labels = replace(labels, y=scale.additive(labels.y) - scale.additive(made[BASELINE].to_numpy()))
        fitted, frame = self.step.fit(frame.drop(columns=list(made)), labels)
        return FittedOnRemainder(fitted), frame.assign(**made)


def _series_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    return {name: frame[name] for name in frame if name.startswith(PREFIX)}
