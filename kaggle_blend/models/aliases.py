"""The boosting libraries' other names for each parameter that we set or read, from their documentation."""

from collections.abc import Mapping
from typing import Any

_ROUNDS = "n_estimators num_boost_round num_round num_rounds nrounds num_trees"
_PATIENCE = "early_stopping_round early_stopping n_iter_no_change"
ALIASES = {
    "lightgbm": {
        "rounds": f"{_ROUNDS} num_iterations num_iteration n_iter num_tree max_iter",
        "early_stopping_rounds": _PATIENCE,
        "num_threads": "num_thread nthread nthreads n_jobs",
        "objective": "objective_type app application loss",
        "num_class": "num_classes",
        "learning_rate": "shrinkage_rate eta",
        "num_leaves": "num_leaf max_leaves max_leaf max_leaf_nodes",
        "min_data_in_leaf": "min_data_per_leaf min_data min_child_samples min_samples_leaf",
        "bagging_fraction": "sub_row subsample bagging",
        "bagging_freq": "subsample_freq",
        "feature_fraction": "sub_feature colsample_bytree",
        "extra_trees": "extra_tree",
        "lambda_l2": "reg_lambda lambda l2_regularization",
        "max_bin": "max_bins",
        "verbosity": "verbose",
        "seed": "random_seed random_state",
    },
    "xgboost": {
        "rounds": _ROUNDS,
        "num_threads": "nthread n_jobs",
        "learning_rate": "eta",
        "lambda": "reg_lambda",
        "seed": "random_state",
    },
    "catboost": {
        "rounds": f"{_ROUNDS} iterations",
        "early_stopping_rounds": "od_wait",
        "num_threads": "thread_count n_jobs",
        "loss_function": "objective",
        "learning_rate": "eta",
        "depth": "max_depth",
        "border_count": "max_bin",
        "l2_leaf_reg": "reg_lambda",
        "random_seed": "random_state",
    },
}


def names_of(library: str, main: str) -> list[str]:
    return [main, *ALIASES[library].get(main, "").split()]


def by_main_name(library: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of two names for one parameter, the later counts. None means unset, as in the libraries."""
    main = {alias: name for name, aliases in ALIASES[library].items() for alias in aliases.split()}
    return {main.get(key, key): value for key, value in settings.items() if value is not None}
