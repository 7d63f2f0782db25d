"""From the names of feature sets to their steps and their saved columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.auto.recipe import BLOCKS, auto_features
from kaggle_blend.features.steps import FeatureSet
from kaggle_blend.models.context import MANY_FITS
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.feature_sets import FeatureStore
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
        sets.append(replace(made, name=automatic[0]))
    elif RAW.name in names:
        sets.append(RAW)
    for name in dict.fromkeys(names):
        if name not in BUILT_IN_SETS:
            data = _with_saved(data, FeatureStore(artifacts), name)
            sets.append(FeatureSet(name))
    return data, tuple(sets)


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
