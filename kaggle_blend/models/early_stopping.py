"""Early stopping and a set number of rounds, in each boosting library's own terms."""

import inspect
from typing import Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import estimators_in, last_step, library_of
from kaggle_blend.models.aliases import by_main_name, names_of

LIBRARIES = ("lightgbm", "xgboost", "catboost")
# CatBoost's own, for an overfitting detector that is given no `od_wait`.
DEFAULT_PATIENCE = 20
Rows = tuple[Any, np.ndarray, np.ndarray | None]


def is_booster(estimator: Any) -> bool:
    """XGBoost's forests take one round, so there is nothing to stop."""
    is_forest = any(kind.__name__.startswith("XGBRF") for kind in type(estimator).__mro__)
    return _is_built_in(estimator) or (library_of(estimator) in LIBRARIES and not is_forest)


def _is_built_in(estimator: Any) -> bool:
    return hasattr(estimator, "stop_on")


def _settings(booster: Any) -> dict[str, Any]:
    """LightGBM lets any other name for the rounds overrule `n_estimators`, and lists those last."""
    if _is_built_in(booster):
        return {"rounds": booster.max_rounds} | by_main_name(booster.library, booster.settings or {})
    return by_main_name(library_of(booster), booster.get_params())


def _stopping_callbacks(settings: dict[str, Any]) -> list[Any]:
    return [callback for callback in settings.get("callbacks") or () if hasattr(callback, "stopping_history")]


def _own_patience(estimator: Any) -> int | None:
    if library_of(estimator) not in LIBRARIES:
        return None
    settings = _settings(estimator)
    if (patience := settings.get("early_stopping_rounds", 0)) > 0:
        return int(patience)
    if callbacks := _stopping_callbacks(settings):
        return int(callbacks[0].rounds)
    return DEFAULT_PATIENCE if any(settings.get(key) for key in ("od_type", "od_pval", "use_best_model")) else None


def patience_of(model: Any) -> int | None:
    """The rounds without gain after which the estimator itself asks to stop."""
    last = last_step(model)
    for part in estimators_in(model):
        if part is not last and _own_patience(part):
            raise BlendError(
                f"The {type(part).__name__} inside {type(model).__name__} asks for early stopping, which works only "
                "on its own or as a Pipeline's last step. Take that setting out, or give a function of one fold."
            )
    return _own_patience(last)


def fit_and_stop(
    booster: Any, rows: Rows, validation: Rows, patience: int, arguments: dict[str, Any], queries: dict[str, Any]
) -> dict[str, float]:
    """Fit until `validation` stops improving. Return what a refit needs to know; rounds are counted from 1.

    `arguments` go to its `fit`. `queries` are a ranker's for the validation rows.
    """
    (x, y, weight), (x_valid, y_valid, weight_valid) = rows, validation
    library, weights = library_of(booster), None if weight_valid is None else [weight_valid]
    groups = {"eval_group": [queries["group"]]} if "group" in queries else {}
    if _is_built_in(booster):
        booster.set_params(settings=(booster.settings or {}) | {"early_stopping_rounds": patience})
        booster.stop_on(*validation).fit(x, y, weight, **arguments)
        return {"best_iteration": booster.rounds_}
    if library == "lightgbm":
        _set(booster, "early_stopping_rounds", patience)
        # 4.7 replaces `eval_set`.
        is_new = "eval_X" in inspect.signature(booster.fit).parameters
        given: dict[str, Any] = (
            {"eval_X": (x_valid,), "eval_y": (y_valid,)} if is_new else {"eval_set": [(x_valid, y_valid)]}
        )
        if (class_weight := booster.get_params().get("class_weight")) and hasattr(booster, "predict_proba"):
            given["eval_class_weight"] = [class_weight]
        booster.fit(x, y, sample_weight=weight, eval_sample_weight=weights, **given, **groups, **arguments)
        return {"best_iteration": booster.best_iteration_ or booster.booster_.current_iteration()}
    if library == "xgboost":
        callbacks = _stopping_callbacks(_settings(booster))
        for callback in callbacks:
            callback.rounds = patience
        booster.set_params(early_stopping_rounds=None if callbacks else patience)
        given = {"eval_set": [(x_valid, y_valid)], "sample_weight_eval_set": weights}
        booster.fit(x, y, sample_weight=weight, verbose=False, **given, **groups, **arguments)
        return {"best_iteration": booster.best_iteration + 1}
    from catboost import Pool

    settings = booster.get_params()
    columns = {key: settings.get(key) for key in ("cat_features", "text_features", "embedding_features")}
    pool = Pool(x_valid, y_valid, weight=weight_valid, **columns, **queries)
    keeps_its_detector = patience == _own_patience(booster) and not settings.get("use_best_model")
    waits = None if keeps_its_detector else patience
    booster.fit(x, y, sample_weight=weight, eval_set=pool, early_stopping_rounds=waits, **arguments)
    # Unless it is set, CatBoost picks a rate from the number of rounds, which a refit changes.
    return {"best_iteration": booster.get_best_iteration() + 1, "learning_rate": booster.learning_rate_}


def round_limit(booster: Any) -> int:
    return int(_settings(booster).get("rounds", 1_000 if library_of(booster) == "catboost" else 100))


def set_rounds(booster: Any, rounds: int, learning_rate: float | None = None) -> None:
    """Have it run just so many rounds, with no validation rows."""
    if _is_built_in(booster):
        settings = by_main_name(booster.library, booster.settings or {})
        booster.set_params(settings=settings | {"rounds": rounds, "early_stopping_rounds": None})
    elif (library := library_of(booster)) == "lightgbm":
        _set(booster, "rounds", rounds)
        _set(booster, "early_stopping_rounds", 0)
    elif library == "xgboost":
        settings = _settings(booster)
        others = [
            callback for callback in settings.get("callbacks", ()) if callback not in _stopping_callbacks(settings)
        ]
        booster.set_params(n_estimators=rounds, early_stopping_rounds=None, callbacks=others or None)
    else:
        _set(booster, "rounds", rounds)
        booster.set_params(use_best_model=False)
        if learning_rate:
            _set(booster, "learning_rate", learning_rate)


def _set(booster: Any, main: str, value: float) -> None:
    """Under each name that it has for the parameter already, so that none contradicts another."""
    names, settings = names_of(library_of(booster), main), booster.get_params()
    taken = [name for name in names if settings.get(name) is not None]
    booster.set_params(**dict.fromkeys(taken or ["n_estimators" if main == "rounds" else main], value))
