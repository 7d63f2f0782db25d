"""The models that are worth trying first, and those of them that a run with no time limit trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kaggle_blend.models.context import MANY_FITS, ModelContext
from kaggle_blend.models.registry import FAMILIES, fold_cost
from kaggle_blend.tasks.prediction_types import Values
from kaggle_blend.tasks.targets import Continuous
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import has_baseline

# Seconds on one core that the fixed list may take, unless one LightGBM alone needs a good part of it.
USUAL_SECONDS = 150
MIN_SKEWNESS = 1.0
# Poisson's loss works in the target's units, and grows no trees for tiny values.
MIN_MEAN_AMOUNT = 0.01


@dataclass(frozen=True)
class Entry:
    """`gain` is what it usually takes off a blend's loss, in percent. It is not tried on more than `max_rows`.

    With more than two classes, it takes any `multiclass_set` in place of its `feature_set`.
    """

    name: str
    family: str
    gain: float
    settings: Mapping[str, Any] = field(default_factory=dict)
    feature_set: str = "auto"
    max_rows: float = float("inf")
    in_fixed_list: bool = True
    multiclass_set: str | None = None
    needs_amounts: bool = False

    def suited_to(self, context: ModelContext) -> "Entry":
        if self.multiclass_set and context.classes > 2:
            return replace(self, feature_set=self.multiclass_set)
        return self


@dataclass(frozen=True)
class TargetKind:
    """`is_amounts` says that it is never negative and has a long upper tail, as prices and counts do."""

    is_forecast: bool = False
    is_amounts: bool = False

    @classmethod
    def of(cls, data: TrainingData, context: ModelContext, feature_sets: Sequence[str] | None) -> "TargetKind":
        if has_baseline(data, feature_sets):
            return cls(is_forecast=True)
        task = context.task
        is_mean = isinstance(task.target, Continuous) and type(task.prediction) is Values and context.loss == "squared"
        if not is_mean or data.objective.target_scale or len(task.targets) > 1:
            return cls()
        y = data.truth.y[np.isfinite(data.truth.y)]
        is_skewed = np.mean((y - y.mean()) ** 3) > MIN_SKEWNESS * y.std() ** 3
        return cls(is_amounts=bool(is_skewed and y.min() >= 0 and y.mean() >= MIN_MEAN_AMOUNT))

    def suits(self, entry: Entry) -> bool:
        if FAMILIES[entry.family].needs_series:
            return self.is_forecast
        return self.is_amounts or not entry.needs_amounts


# One of these comes first and is kept cheap, so that there is always a submission.
LINEAR_RAW = Entry("linear_raw", "linear", 0.05, feature_set="raw", in_fixed_list=False)
QUICK = (Entry("lgbm_quick", "lgbm", 0, feature_set="raw"), LINEAR_RAW)
DEEP = {"num_leaves": 96, "feature_fraction": 0.25, "min_data_in_leaf": 40, "lambda_l2": 20}
FINE = {"num_leaves": 10, "feature_fraction": 0.3, "max_bin": 2047}
# The effects of columns then multiply. LightGBM's own safeguard on the step would halve the learning rate.
POISSON = {"objective": "poisson", "poisson_max_delta_step": 0.1}
PORTFOLIO = (
    Entry("lgbm", "lgbm", 20),
    Entry("seasonal", "seasonal", 20),
    Entry("lgbm_poisson", "lgbm", 6, POISSON, needs_amounts=True),
    Entry("linear", "linear", 1, feature_set="auto_keys"),
    Entry("mlp", "mlp", 1),
    # It encodes each key for each class, which takes six times as long with seven.
    Entry("catboost", "catboost", 2, feature_set="auto_keys", multiclass_set="auto_columns"),
    Entry("tabm", "tabm", 1.5),
    Entry("xgb", "xgb", 1, feature_set="auto_columns"),
    Entry("lgbm_random", "lgbm_random", 0.8, feature_set="auto_columns"),
    Entry("extra_trees", "extra_trees", 0.4),
    Entry("lgbm_shallow", "lgbm_shallow", 0.3, feature_set="raw"),
    Entry("svm", "svm", 0.3, max_rows=5_000),
    Entry("forest", "forest", 0.1, feature_set="raw", max_rows=5_000),
    Entry("lgbm_deep", "lgbm", 0.4, DEEP, in_fixed_list=False),
    Entry("lgbm_fine", "lgbm_shallow", 0.4, FINE, "auto_columns", in_fixed_list=False),
    Entry("catboost_raw", "catboost", 0.5, {"max_ctr_complexity": 3}, "raw", in_fixed_list=False),
    LINEAR_RAW,
    Entry("knn", "knn", 0.05, feature_set="raw", max_rows=5_000),
)


def entry_of(family: str, context: ModelContext) -> Entry:
    """What a family's bare name stands for."""
    entry = next((entry for entry in PORTFOLIO if entry.name == family), Entry(family, family, 1))
    return entry.suited_to(context)


def model_name(entry: Entry, feature_sets: Sequence[str] | None) -> str:
    """The sets that the user named are part of it."""
    if not feature_sets or list(feature_sets) == [entry.feature_set]:
        return entry.name
    return "_".join([entry.name, *feature_sets])


def usable_entries(context: ModelContext, kind: TargetKind, families: Sequence[str] = ()) -> list[Entry]:
    """Those of the named families, or else all that are installed and suit the data's size."""
    entries = [entry.suited_to(context) for entry in PORTFOLIO if kind.suits(entry)]
    if families:
        named = [entry_of(family, context) for family in dict.fromkeys(families)]
        return named + [entry for entry in entries if entry.family in families and entry not in named]
    return [entry for entry in entries if FAMILIES[entry.family].is_installed and context.rows <= entry.max_rows]


def fixed_list(context: ModelContext, kind: TargetKind, columns: int, folds: int) -> list[Entry]:
    """As varied a list as the data's size allows. It does not depend on the machine."""
    lightgbms = 3 if context.fits < MANY_FITS else 1
    left = max(USUAL_SECONDS, lightgbms * folds * fold_cost("lgbm", context, columns))
    chosen: list[Entry] = []
    for entry in usable_entries(context, kind):
        cost = folds * fold_cost(entry.family, context, columns)
        if entry.in_fixed_list and (cost <= left or len(chosen) < 2):
            chosen.append(entry)
            left -= cost
    return chosen
