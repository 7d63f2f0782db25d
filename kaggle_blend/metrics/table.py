"""The built-in metrics, by name."""

import re
from functools import partial
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.metrics import deciding, labels, probabilities, ranking, values
from kaggle_blend.metrics.objective import Objective


def _of_labels(name: str, formula: labels.Formula, derive: deciding.Decider | None, **traits: Any) -> Objective:
    return Objective(
        name,
        partial(labels.score_labels, formula),
        True,
        "labels",
        "log",
        derive=derive or partial(deciding.by_marginal_gain, formula),
        sweep=partial(deciding.swept_threshold, formula),
        **traits,
    )


METRICS = {
    metric.name: metric
    for metric in (
        Objective("rmse", values.rmse, False, "values", "squared", loss_is_exact=True),
        Objective("mse", values.mse, False, "values", "squared", loss_is_exact=True),
        Objective("rmsle", values.rmsle, False, "values", "squared", loss_is_exact=True, in_log_space=True),
        Objective("r2", values.r2, True, "values", "squared", loss_is_exact=True),
        Objective("mae", values.mae, False, "values", "absolute"),
        Objective("mape", values.mape, False, "values", "relative"),
        Objective("smape", values.smape, False, "values", "relative"),
        Objective("auc", ranking.auc, True, "ranking", "log"),
        Objective("gini", ranking.gini, True, "ranking", "log"),
        Objective("average_precision", ranking.average_precision, True, "ranking", "log"),
        Objective("logloss", probabilities.log_loss, False, "probabilities", "log", loss_is_exact=True),
        Objective("brier", probabilities.brier, False, "probabilities", "squared", loss_is_exact=True),
        _of_labels("accuracy", labels.accuracy, deciding.likeliest),
        _of_labels("balanced_accuracy", labels.balanced_accuracy, deciding.by_class_priors),
        _of_labels("f1", labels.f1, None, two_classes_only=True),
        _of_labels("f1_macro", labels.f1_macro, None),
        _of_labels("f1_micro", labels.accuracy, deciding.likeliest),
        _of_labels("mcc", labels.mcc, None),
        Objective(
            "qwk",
            labels.quadratic_kappa,
            True,
            "labels",
            "log",
            ordinal=True,
            derive=deciding.stretched_by_kappa,
            sweep=deciding.swept_cuts,
        ),
    )
}

# Without separators, and without scikit-learn's "neg_" and "_score".
_SPELLINGS = {name.replace("_", ""): name for name in METRICS} | {
    "rootmeansquarederror": "rmse",
    "meansquarederror": "mse",
    "rootmeansquaredlogerror": "rmsle",
    "meanabsoluteerror": "mae",
    "meanabsolutepercentageerror": "mape",
    "rocauc": "auc",
    "rocaucovr": "auc",
    "normalizedgini": "gini",
    "brierscoreloss": "brier",
    "mlogloss": "logloss",
    "macrof1": "f1_macro",
    "microf1": "f1_micro",
    "matthewscorrcoef": "mcc",
    "quadratickappa": "qwk",
    "quadraticweightedkappa": "qwk",
}


def built_in(name: str) -> Objective:
    spelling = re.sub(r"^neg|score$", "", re.sub(r"[\s_-]", "", str(name).lower()))
    if top := re.fullmatch(r"map@?([1-9]\d*)", spelling):
        return Objective(f"map@{top[1]}", labels.mean_average_precision, True, "top", "log", guesses=int(top[1]))
    if spelling not in _SPELLINGS:
        raise BlendError(
            f"There is no metric {name!r}. Choose from {', '.join(METRICS)}, map@K, "
            "or wrap your own function in kb.Metric."
        )
    return METRICS[_SPELLINGS[spelling]]
