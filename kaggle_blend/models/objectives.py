"""Telling an estimator, in its library's terms, what to fit: a quantile, a hazard, a ranking or weighted classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.estimators import Estimator, estimators_in
from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.boosting.library import OBJECTIVE
from kaggle_blend.models.boosting.rounds import library_for

# Objectives that are unset, a library's default, or a quantile loss already.
_REPLACEABLE = (
    "none",
    "regression",
    "l2",
    "reg:squarederror",
    "rmse",
    "squared_error",
    "quantile",
    "reg:quantileerror",
)


def _objective(model: Estimator) -> str:
    if isinstance(model, Booster):
        objective = model.given.get(OBJECTIVE)
    elif library := library_for(model):
        # In CatBoost this name overrules `loss_function`.
        objective = model.get_params().get(OBJECTIVE) or library.settings(model).get(OBJECTIVE)
    else:
        objective = getattr(model, "loss", None)
    return str(objective).partition(":alpha")[0].lower()


def set_quantile(model: Estimator, level: float) -> bool:
    """Return False if it has no quantile loss, or if the user chose another."""
    if _objective(model) not in _REPLACEABLE:
        return False
    scikit_learn: dict[str, dict[str, Any]] = {
        "HistGradientBoostingRegressor": {"loss": "quantile", "quantile": level},
        "GradientBoostingRegressor": {"loss": "quantile", "alpha": level},
        "QuantileRegressor": {"quantile": level},
    }
    if isinstance(model, Booster):
        model.set_params(**model.adapter.quantile_settings(level))
    elif library := library_for(model):
        library.set(model, library.quantile_settings(level))
    elif type(model).__name__ in scikit_learn:
        model.set_params(**scikit_learn[type(model).__name__])
    else:
        return False
    return True


def cox_labels(model: Estimator, y: np.ndarray) -> np.ndarray | None:
    """For a model with a survival objective of its own, times and events as it takes them."""
    objective = _objective(model)
    if objective.startswith(("survival:aft", "survivalaft")):
        raise BlendError("An AFT model predicts a time, and a risk is needed. Negate it in a function of one fold.")
    if objective not in ("survival:cox", "cox"):
        return None
    if isinstance(model, Booster):
        raise BlendError("The built-in models take no Cox objective. Give the library's own estimator to comp.fit.")
    # The sign marks censoring, so no time may be 0. Only their order counts.
    times = np.unique(y[:, 0], return_inverse=True)[1] + 1.0
    return np.where(y[:, 1] == 1, times, -times)


def is_ranker(model: Estimator) -> bool:
    return any(kind.__name__ in ("LGBMRanker", "XGBRanker", "CatBoostRanker") for kind in type(model).__mro__)


def recode_class_weights(model: Estimator, labels: Sequence[Any], seen: np.ndarray) -> None:
    """The model is fitted to places in `seen`, while its class weights go by label or by class code."""
    codes = range(len(labels))
    for part in estimators_in(model):
        for key, given in part.get_params(deep=False).items():
            if key == "class_weights" and isinstance(given, list | tuple) and len(given) == len(codes):
                part.set_params(class_weights=[given[code] for code in seen])
            elif key in ("class_weight", "class_weights") and isinstance(given, dict):
                names = next((names for names in (codes, labels) if set(given) <= set(names)), None)
                if names is None:
                    raise BlendError(
                        f"Its {key} names {format_list(given)}, and the classes are {format_list(labels)}."
                    )
                part.set_params(**{key: {place: given.get(names[code], 1) for place, code in enumerate(seen)}})
