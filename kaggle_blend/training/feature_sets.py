"""From the names of feature sets to their steps and their saved columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.auto.recipe import BLOCKS, auto_features
from kaggle_blend.features.forecast.panel import Panel
from kaggle_blend.features.forecast.step import OnRemainder, SeriesStep
from kaggle_blend.features.steps import FeatureSet
from kaggle_blend.models.context import MANY_FITS
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.feature_sets import FeatureStore
from kaggle_blend.tasks.prediction_types import LogValues, Values
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.trial import RAW

AUTO = "auto"
# Its variants suit other families, and blend well with it.
AUTO_SETS: dict[str, dict[str, Any]] = {
    AUTO: {},
    "auto_keys": {"as_categories": True},
    "auto_columns": {"blocks": [block for block in BLOCKS if block != "additive"]},
}
BUILT_IN_SETS = (RAW.name, *AUTO_SETS)


def with_feature_sets(
    data: TrainingData, artifacts: Artifacts, names: Sequence[str]
) -> tuple[TrainingData, tuple[FeatureSet, ...]]:
    """The data with what the sets need, and the sets: ours first, so that the raw columns keep their places."""
    if not names:
        raise BlendError("feature_sets names no set. Give 'raw', 'auto' or sets that you saved.")
    sets = []
    automatic = [name for name in AUTO_SETS if name in names]
    if automatic[1:]:
        raise BlendError(f"{format_list(automatic)} are variants of one set. Choose one of them.")
    if automatic:
        # It includes the raw columns.
        made = auto_features(uses_target=len(data.truth.task.targets) < MANY_FITS, **AUTO_SETS[automatic[0]])
        sets.append(_for_series(replace(made, name=automatic[0]), data))
    elif RAW.name in names:
        sets.append(RAW)
    for name in dict.fromkeys(names):
        if name not in BUILT_IN_SETS:
            data = _with_saved(data, FeatureStore(artifacts), name)
            sets.append(FeatureSet(name))
    return data, tuple(sets)


def has_baseline(data: TrainingData, names: Sequence[str] | None = None) -> bool:
    """Whether the sets, or else `auto`, hold a seasonal forecast.

    Its errors on the training rows are too small to learn a quantile or a spread from.
    """
    task = data.truth.task
    is_automatic = not names or any(name in AUTO_SETS for name in names)
    has_values = isinstance(task.target, Continuous) and type(task.prediction) in (Values, LogValues)
    return is_automatic and has_values and data.objective.target_scale is None and _panel(data) is not None


def _panel(data: TrainingData) -> Panel | None:
    if len(data.truth.task.targets) >= MANY_FITS:
        return None
    return data.panel


def _for_series(automatic: FeatureSet, data: TrainingData) -> FeatureSet:
    if (panel := _panel(data)) is None:
        return automatic
    is_logarithm = data.truth.task.prediction.in_log_space
    series = SeriesStep(panel, has_baseline(data), is_logarithm)
    if series.has_baseline and not panel.covariates:
        # The forecast holds all that the other blocks could find in keys and dates.
        return replace(automatic, steps=(series,))
    plain = [step for step in automatic.steps if not step.uses_target]
    screened = [OnRemainder(step, is_logarithm) for step in automatic.steps if step.uses_target]
    return replace(automatic, steps=(*plain, series, *screened))


def _with_saved(data: TrainingData, store: FeatureStore, name: str) -> TrainingData:
    if name in data.saved_sets:
        return data
    if not isinstance(name, str) or not store.path(name).exists():
        raise BlendError(
            f"There is no feature set {name!r}. There are {format_list([*BUILT_IN_SETS, *store.names()])}."
        )
    if data.extra:
        raise BlendError(
            f"The feature set {name!r} has no columns for the extra rows. Give those columns in features=, "
            "test_features= and extra= instead."
        )
    saved = store.read(name)
    if data.is_from_files and saved.made_from not in (None, data.columns_key):
        raise BlendError(
            f"The feature set {name!r} was made from columns that have changed. Save it again, with overwrite=True."
        )
    return replace(data, saved_sets={**data.saved_sets, name: saved})
