"""The built-in metrics, by name."""

import re
from functools import partial
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.metrics import classification, probability, ranking, regression
from kaggle_blend.metrics.aggregation import Score
from kaggle_blend.metrics.losses import AbsoluteError, LogLoss, Loss, SquaredError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.postprocess import threshold_search
from kaggle_blend.postprocess.rules import TopK
from kaggle_blend.tasks.prediction_types import LogValues


def _of_values(name: str, function: Score, greater_is_better: bool, loss: Loss, **traits: Any) -> Scorer:
    return Scorer(
        name, function, greater_is_better, "values", loss, tuned_rule=threshold_search.clip_to_target, **traits
    )


def _of_labels(
    name: str, formula: classification.Formula, derive: threshold_search.Decider | None, **traits: Any
) -> Scorer:
    return Scorer(
        name,
        partial(classification.score_labels, formula),
        True,
        "labels",
        LogLoss(),
        default_rule=derive or partial(threshold_search.by_marginal_gain, formula),
        tuned_rule=partial(threshold_search.swept_threshold, formula),
        **traits,
    )


METRICS = {
    metric.name: metric
    for metric in (
        _of_values("rmse", regression.rmse, False, SquaredError(), loss_is_exact=True),
        _of_values("mse", regression.mse, False, SquaredError(), loss_is_exact=True),
        _of_values("rmsle", regression.rmsle, False, SquaredError(), loss_is_exact=True, prediction=LogValues),
        _of_values("r2", regression.r2, True, SquaredError(), loss_is_exact=True),
        _of_values("mae", regression.mae, False, AbsoluteError()),
        _of_values("mape", regression.mape, False, AbsoluteError(relative=True)),
        _of_values("smape", regression.smape, False, AbsoluteError(relative=True)),
        Scorer("auc", ranking.auc, True, "ranking", LogLoss()),
        Scorer("gini", ranking.gini, True, "ranking", LogLoss()),
        Scorer("average_precision", ranking.average_precision, True, "ranking", LogLoss()),
        Scorer("logloss", probability.log_loss, False, "probabilities", LogLoss(), loss_is_exact=True),
        Scorer("brier", probability.brier, False, "probabilities", SquaredError(), loss_is_exact=True),
        _of_labels("accuracy", classification.accuracy, threshold_search.likeliest),
        _of_labels("balanced_accuracy", classification.balanced_accuracy, threshold_search.by_class_priors),
        _of_labels("f1", classification.f1, None, two_classes_only=True),
        _of_labels("f1_macro", classification.f1_macro, None),
        _of_labels("f1_micro", classification.accuracy, threshold_search.likeliest),
        _of_labels("mcc", classification.mcc, None),
        Scorer(
            "qwk",
            classification.quadratic_kappa,
            True,
            "labels",
            LogLoss(),
            ordinal=True,
            default_rule=threshold_search.stretched_by_kappa,
            tuned_rule=threshold_search.swept_cuts,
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


def built_in(name: str) -> Scorer:
    spelling = re.sub(r"^neg|score$", "", re.sub(r"[\s_-]", "", str(name).lower()))
    if top := re.fullmatch(r"map@?([1-9]\d*)", spelling):
        return Scorer(
            f"map@{top[1]}",
            classification.mean_average_precision,
            True,
            "top",
            LogLoss(),
            k=int(top[1]),
            default_rule=lambda *_: TopK(int(top[1])),
        )
    if spelling not in _SPELLINGS:
        raise BlendError(
            f"There is no metric {name!r}. Choose from {', '.join(METRICS)}, map@K, "
            "or wrap your own function in kb.Metric."
        )
    return METRICS[_SPELLINGS[spelling]]
