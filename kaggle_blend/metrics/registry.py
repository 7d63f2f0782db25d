"""The built-in metrics, by name."""

import re
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.metrics import (
    classification,
    correlation,
    distribution,
    families,
    multilabel,
    probability,
    ranking,
    regression,
    survival,
)
from kaggle_blend.metrics.aggregation import Score
from kaggle_blend.metrics.families import mean_loss, of_labels
from kaggle_blend.metrics.groups import RowScores, RowTerms, group_mean
from kaggle_blend.metrics.losses import AbsoluteError, LogLoss, Loss, SquaredError
from kaggle_blend.metrics.names import loose_meaning, short_name
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.postprocess import recalibration, threshold_search
from kaggle_blend.postprocess.confusion import quadratic_kappa
from kaggle_blend.tasks.distributions import ValueAndSpread
from kaggle_blend.tasks.prediction_types import LogValues, Scores
from kaggle_blend.tasks.targets import Survival, Target


def _of_values(name: str, function: Score, greater_is_better: bool, loss: Loss) -> Scorer:
    return Scorer(name, function, greater_is_better, "values", loss, tuned_rule=threshold_search.clip_to_target)


def _mean_error(name: str, terms: RowTerms, loss: Loss, *, root: bool = False, exact: bool = False) -> Scorer:
    scorer = mean_loss(name, terms, "values", loss, root=root)
    return replace(scorer, tuned_rule=threshold_search.clip_to_target, loss_is_exact=exact)


def _of_probabilities(name: str, terms: RowTerms, loss: Loss) -> Scorer:
    return replace(mean_loss(name, terms, "probabilities", loss), loss_is_exact=True, takes_soft_labels=True)


def _of_spread(name: str, terms: RowTerms, loss: Loss, derivatives: recalibration.SpreadDerivatives) -> Scorer:
    rule = partial(recalibration.scaled_spread, derivatives)
    return replace(mean_loss(name, terms, "distribution", loss), prediction=ValueAndSpread, tuned_rule=rule)


def _correlation(name: str, row_scores: RowScores) -> Scorer:
    score = partial(group_mean, row_scores)
    return Scorer(name, score, True, "scores", SquaredError(), by_group=score, prediction=Scores)


def _by_row(name: str, row_scores: RowScores) -> Scorer:
    """Targets are compared with each other, so their units matter and the predictions are values."""
    score = partial(correlation.across_targets, row_scores)
    return Scorer(name, score, True, "values", SquaredError(), joint=True, variant=_needs_several_targets)


def _needs_several_targets(metric: Scorer, target: Target) -> Scorer:
    if len(target.names) == 1:
        raise metric.refusal(target, f"It compares a row's targets. Choose {metric.name.removeprefix('row_')}.")
    return metric


def _cosine_for(metric: Scorer, target: Target) -> Scorer:
    if len(target.names) == 1:
        return metric
    return _by_row(metric.name, correlation.cosine)


def _label_ranking(name: str, per_label: bool) -> Scorer:
    score = partial(multilabel.label_ranking_precision, per_label)
    return Scorer(name, score, True, "probabilities", LogLoss(), joint=True, variant=_needs_several_labels)


def _needs_several_labels(metric: Scorer, target: Target) -> Scorer:
    if len(target.names) == 1 and target.is_binary:
        raise metric.refusal(target, "It ranks a row's labels, and there is only one. Choose average_precision.")
    return metric


def _needs_event(metric: Scorer, target: Target) -> Scorer:
    if not isinstance(target, Survival):
        raise metric.refusal(
            target,
            "Name the time as target= (--target), and as event= (--event) the column that is 1 where the event "
            "happened and 0 where the row was censored.",
        )
    return metric


_MEDAE = _of_values("medae", regression.medae, False, AbsoluteError())

METRICS = {
    metric.name: metric
    for metric in (
        _mean_error("rmse", regression.squared_errors, SquaredError(), root=True, exact=True),
        _mean_error("mse", regression.squared_errors, SquaredError(), exact=True),
        replace(
            _mean_error("rmsle", regression.squared_log_errors, SquaredError(), root=True, exact=True),
            prediction=LogValues,
        ),
        replace(_of_values("r2", regression.r2, True, SquaredError()), loss_is_exact=True),
        replace(_of_values("r2_zero_mean", regression.r2_zero_mean, True, SquaredError()), loss_is_exact=True),
        _mean_error("mae", regression.absolute_errors, AbsoluteError()),
        _mean_error("mape", regression.relative_errors, AbsoluteError(relative=True)),
        replace(
            _mean_error("smape", regression.symmetric_errors, AbsoluteError(relative=True, symmetric=True)),
            tuned_rule=partial(recalibration.small_to_zero, regression.symmetric_errors),
        ),
        replace(_MEDAE, tuned_rule=partial(recalibration.median_shift, _MEDAE.signed_score)),
        replace(
            _of_values("rmspe", regression.rmspe, False, SquaredError(weighting=regression.inverse_squares)),
            tuned_rule=recalibration.relative_line,
        ),
        replace(_of_values("mrrmse", regression.mrrmse, False, SquaredError()), joint=True),
        replace(_correlation("pearson", correlation.pearson), prediction=partial(Scores, order_only=False)),
        replace(_correlation("spearman", correlation.spearman), target_scale=correlation.target_ranks),
        replace(_correlation("cosine", correlation.cosine), response="values", prediction=None, variant=_cosine_for),
        _by_row("row_pearson", correlation.pearson),
        _by_row("row_spearman", correlation.spearman),
        _of_spread("gaussian_nll", distribution.gaussian_nll, SquaredError(), distribution.gaussian_derivatives),
        _of_spread("laplace_nll", distribution.laplace_nll, AbsoluteError(), distribution.laplace_derivatives),
        _of_spread("crps", distribution.gaussian_crps, SquaredError(), distribution.crps_derivatives),
        Scorer("c_index", survival.concordance, True, "scores", SquaredError(), variant=_needs_event, takes_event=True),
        Scorer("auc", ranking.auc, True, "ranking", LogLoss(), by_group=ranking.auc_by_group),
        Scorer("gini", ranking.gini, True, "ranking", LogLoss(), by_group=ranking.gini_by_group),
        Scorer("average_precision", ranking.average_precision, True, "ranking", LogLoss()),
        _of_probabilities("logloss", probability.log_losses, LogLoss()),
        _of_probabilities("kl", probability.divergences, LogLoss()),
        _of_probabilities("brier", probability.brier_scores, SquaredError()),
        families.weighted_log_loss((), balanced=True),
        families.probabilistic_f(1),
        _label_ranking("lwlrap", per_label=True),
        _label_ranking("lrap", per_label=False),
        of_labels("accuracy", classification.accuracy, threshold_search.likeliest),
        of_labels("balanced_accuracy", classification.balanced_accuracy, threshold_search.by_class_priors),
        *(families.f_score(1, average) for average in ("", "macro", "micro", "weighted", "samples")),
        of_labels("mcc", classification.mcc),
        Scorer(
            "qwk",
            quadratic_kappa,
            True,
            "labels",
            LogLoss(),
            ordinal=True,
            default_rule=threshold_search.stretched_by_kappa,
            tuned_rule=threshold_search.swept_cuts,
        ),
    )
}

# The metrics that take numbers after an @: what these must be, and an example.
FAMILIES = {
    **dict.fromkeys(families.AT_K, ("K, the length of the list (see the competition's Evaluation page)", "5")),
    "pauc": ("the lowest true positive rate, from 0 and below 1", "0.8"),
    "pinball": ("the quantiles' levels, rising, and between 0 and 1", "0.1,0.5,0.9"),
    "crps": ("the quantiles' levels, rising, and between 0 and 1", "0.1,0.5,0.9"),
    "weighted_logloss": ("a weight above 0 for each class", "1,2,4"),
    "balanced_logloss": ("a weight above 0 for each class", "1,2,4"),
}


def built_in(name: str, *, quiet: bool = False) -> Scorer:
    """By its short name, scikit-learn's or Kaggle's. Unless `quiet`, a loose name warns of what it was taken for."""
    short = short_name(name, [*METRICS, *FAMILIES])
    family, _, numbers = short.partition("@")
    if short in METRICS:
        metric = METRICS[short]
    elif (f := re.fullmatch(r"(p?)f(\d*\.?\d+)(?:_([a-z]+))?", short)) and float(f[2]) and not (f[1] and f[3]):
        if f[1]:
            metric = families.probabilistic_f(float(f[2]))
        else:
            metric = families.f_score(float(f[2]), f[3] or "")
    elif family not in FAMILIES:
        choices = [*METRICS, "f2 and any other beta", *(f"{one}@{example}" for one, (_, example) in FAMILIES.items())]
        if close := get_close_matches(str(name).lower(), choices):
            raise BlendError(
                f"There is no metric {name!r}. The nearest are {format_list(close)}; docs/metrics.md has all."
            )
        raise BlendError(
            f"There is no metric {name!r}. Choose from {', '.join(choices)}, or wrap your own function in kb.Metric."
        )
    elif found := _with_numbers(family, numbers):
        metric = found
    else:
        wanted, example = FAMILIES[family]
        raise BlendError(f"Metric {name!r} needs {wanted}. Give it as in metric='{family}@{example}' (--metric).")
    if not quiet and (meaning := loose_meaning(name)):
        warn(f"Metric {name!r} is taken to mean {metric.name}. {meaning}")
    return metric


def _with_numbers(family: str, text: str) -> Scorer | None:
    if not re.fullmatch(r"\d*\.?\d+(,\d*\.?\d+)*", text):
        return None
    numbers = tuple(map(float, text.split(",")))
    if family in families.AT_K:
        if text.isdigit() and int(text):
            return families.at_k(family, int(text))
        return None
    if family == "pauc":
        if len(numbers) == 1 and numbers[0] < 1:
            return families.partial_auc(numbers[0])
        return None
    if family.endswith("logloss"):
        if min(numbers) > 0:
            return families.weighted_log_loss(numbers, family == "balanced_logloss")
        return None
    if not (numbers[0] > 0 and numbers[-1] < 1 and list(numbers) == sorted(set(numbers))):
        return None
    if family == "pinball":
        terms = distribution.pinball
    else:
        terms = distribution.quantile_crps
    return families.of_quantiles(family, partial(terms, numbers), numbers)


def lacks_k(name: object) -> bool:
    """Whether this is a name such as Kaggle's "MAP@{K}", which does not say how long the lists are."""
    return isinstance(name, str) and short_name(name, FAMILIES).removesuffix("@k") in families.AT_K


def with_k(name: str, k: int) -> str:
    """The name with its K filled in, if it `lacks_k`."""
    if lacks_k(name):
        return f"{short_name(name, FAMILIES).partition('@')[0]}@{k}"
    return name
