"""The models that are worth trying first, and those of them that a run with no time limit trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kaggle_blend.models.context import MANY_FITS, ModelContext
from kaggle_blend.models.registry import FAMILIES, fold_cost

# Seconds on one core that the fixed list may take, unless one LightGBM alone needs a good part of it.
USUAL_SECONDS = 150


@dataclass(frozen=True)
class Entry:
    """`gain` is what it usually takes off a blend's loss, in percent. It is not tried on more than `max_rows`."""

    name: str
    family: str
    gain: float
    settings: Mapping[str, Any] = field(default_factory=dict)
    feature_set: str = "auto"
    max_rows: float = float("inf")
    in_fixed_list: bool = True


# One of these comes first and is kept cheap, so that there is always a submission.
LINEAR_RAW = Entry("linear_raw", "linear", 0.05, feature_set="raw", in_fixed_list=False)
QUICK = (Entry("lgbm_quick", "lgbm", 0, feature_set="raw"), LINEAR_RAW)
DEEP = {"num_leaves": 96, "feature_fraction": 0.25, "min_data_in_leaf": 40, "lambda_l2": 20}
FINE = {"num_leaves": 10, "feature_fraction": 0.3, "max_bin": 2047}
PORTFOLIO = (
    Entry("lgbm", "lgbm", 20),
    Entry("seasonal", "seasonal", 20),
    Entry("linear", "linear", 1, feature_set="auto_keys"),
    Entry("mlp", "mlp", 1),
    Entry("catboost", "catboost", 2, feature_set="auto_keys"),
    Entry("tabm", "tabm", 1.5),
    Entry("xgb", "xgb", 1, feature_set="auto_columns"),
    Entry("lgbm_random", "lgbm_random", 0.8, feature_set="auto_columns"),
    Entry("extra_trees", "extra_trees", 0.4),
    Entry("lgbm_shallow", "lgbm_shallow", 0.3, feature_set="raw"),
    Entry("svm", "svm", 0.3, feature_set="raw", max_rows=5_000),
    Entry("forest", "forest", 0.1, feature_set="raw", max_rows=5_000),
    Entry("lgbm_deep", "lgbm", 0.4, DEEP, in_fixed_list=False),
    Entry("lgbm_fine", "lgbm_shallow", 0.4, FINE, "auto_columns", in_fixed_list=False),
    Entry("catboost_raw", "catboost", 0.5, {"max_ctr_complexity": 3}, "raw", in_fixed_list=False),
    LINEAR_RAW,
    Entry("knn", "knn", 0.05, feature_set="raw", max_rows=5_000),
)


def entry_of(family: str) -> Entry:
    """What a family's bare name stands for."""
    return next((entry for entry in PORTFOLIO if entry.name == family), Entry(family, family, 1))


def model_name(family: str, feature_sets: Sequence[str] | None) -> str:
    """The sets that the user named are part of it."""
    if not feature_sets or list(feature_sets) == [entry_of(family).feature_set]:
        return family
    return "_".join([family, *feature_sets])


def usable_entries(context: ModelContext, families: Sequence[str] = (), is_forecast: bool = False) -> list[Entry]:
    """Those of the named families, or else all that are installed and suit the data's size."""
    if families:
        named = [entry_of(family) for family in dict.fromkeys(families)]
        return named + [entry for entry in PORTFOLIO if entry.family in families and entry not in named]
    entries = [entry for entry in PORTFOLIO if is_forecast or not FAMILIES[entry.family].needs_series]
    return [entry for entry in entries if FAMILIES[entry.family].is_installed and context.rows <= entry.max_rows]


def fixed_list(context: ModelContext, columns: int, folds: int, is_forecast: bool = False) -> list[Entry]:
    """As varied a list as the data's size allows. It does not depend on the machine."""
    lightgbms = 3 if context.fits < MANY_FITS else 1
    left = max(USUAL_SECONDS, lightgbms * folds * fold_cost("lgbm", context, columns))
    chosen: list[Entry] = []
    for entry in usable_entries(context, is_forecast=is_forecast):
        cost = folds * fold_cost(entry.family, context, columns)
        if entry.in_fixed_list and (cost <= left or len(chosen) < 2):
            chosen.append(entry)
            left -= cost
    return chosen
