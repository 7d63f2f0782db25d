"""Scorers that are made to order: from each row's term, or from the numbers in a name such as f2 or pinball@0.1,0.9."""

from dataclasses import replace
from functools import partial

import numpy as np

from kaggle_blend.errors import format_list
from kaggle_blend.metrics import classification, multilabel, probability, ranking, top_k
from kaggle_blend.metrics.groups import RowTerms, mean_by_group
from kaggle_blend.metrics.losses import AbsoluteError, LogLoss, Loss, SquaredError
from kaggle_blend.metrics.scorer import Response, Scorer
from kaggle_blend.postprocess import label_sets, recalibration, threshold_search
from kaggle_blend.postprocess.confusion import Formula
from kaggle_blend.postprocess.rules import TopK
from kaggle_blend.postprocess.threshold_search import Decider
from kaggle_blend.tasks.distributions import Quantiles
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.targets import LabelSets, Relevance, Target

AT_K = {"map": top_k.average_precision, "ndcg": top_k.ndcg, "ndcg_exp": top_k.ndcg_exp, "recall": top_k.recall}
F_FORMULAS = {"": classification.f_positive, "macro": classification.f_macro, "weighted": classification.f_weighted}


def numbers_text(*numbers: float) -> str:
    return ",".join(np.format_float_positional(number, trim="-") for number in numbers)


def mean_loss(name: str, terms: RowTerms, response: Response, loss: Loss, *, root: bool = False) -> Scorer:
    """The mean of a term for each row, or the `root` of that."""
    by_group = partial(mean_by_group, terms, root=root)
    return Scorer(name, partial(_mean, terms, root), False, response, loss, by_group=by_group)


def _mean(terms: RowTerms, root: bool, truth: GroundTruth, y_pred: np.ndarray) -> float:
    mean = truth.mean(terms(truth, y_pred))
    if root:
        return float(np.sqrt(mean))
    return mean


def of_labels(name: str, formula: Formula, derive: Decider | None = None) -> Scorer:
    return Scorer(
        name,
        partial(classification.score_labels, formula),
        True,
        "labels",
        LogLoss(),
        by_group=partial(mean_by_group, classification.is_right) if formula is classification.accuracy else None,
        default_rule=derive or partial(threshold_search.by_marginal_gain, formula),
        tuned_rule=partial(threshold_search.swept_threshold, formula),
    )


def f_score(beta: float, average: str = "") -> Scorer:
    """`average` is "micro", "macro", "weighted" or "samples". Without one, it is the positive class's score."""
    name = f"f{numbers_text(beta)}{average and '_'}{average}"
    if average in ("micro", "samples"):
        # With one class a row, each miss is also one false alarm.
        scorer = of_labels(name, classification.accuracy, threshold_search.likeliest)
    else:
        scorer = of_labels(name, partial(F_FORMULAS[average], beta))
    return replace(scorer, two_classes_only=not average, variant=partial(_f_of_several_labels, beta, average))


def _f_of_several_labels(beta: float, average: str, metric: Scorer, target: Target) -> Scorer:
    if len(target.names) == 1:
        return metric
    if not average and isinstance(target, LabelSets):
        cure = f"Say how to average: {metric.name}_samples (by row), {metric.name}_micro or {metric.name}_macro."
        raise metric.refusal(target, cure)
    # The first release scored f1_micro as accuracy by cell, and f1_macro with each label's negative class in it.
    if average in ("", "macro") and not isinstance(target, LabelSets):
        scorer = of_labels(metric.name, partial(classification.f_positive, beta))
        return replace(scorer, function=partial(classification.f_of_label, beta), revision=1)
    if average == "micro":
        score, rule = partial(multilabel.f_micro, beta), partial(label_sets.micro_thresholds, beta)
    elif average == "samples":
        score, rule = partial(multilabel.f_samples, beta), partial(label_sets.samples_threshold, beta)
    else:
        score = partial(multilabel.f_over_labels, beta, average == "weighted")
        rule = partial(label_sets.macro_thresholds, beta, average == "weighted")
    return Scorer(metric.name, score, True, "labels", LogLoss(), joint=True, default_rule=rule, revision=1)


def probabilistic_f(beta: float) -> Scorer:
    return Scorer(
        f"pf{numbers_text(beta)}",
        partial(probability.probabilistic_f, beta),
        True,
        "probabilities",
        LogLoss(),
        # Without it, a search for weights would favour whichever model is surest of itself.
        default_rule=partial(recalibration.sharpened, f_score(beta).default_rule),
        tuned_rule=partial(recalibration.sharpened, f_score(beta).fit_rule),
        two_classes_only=True,
    )


def partial_auc(min_tpr: float) -> Scorer:
    return Scorer(f"pauc@{numbers_text(min_tpr)}", partial(ranking.partial_auc, min_tpr), True, "ranking", LogLoss())


def weighted_log_loss(weights: tuple[float, ...], balanced: bool) -> Scorer:
    """`weights` are in the classes' order. If `balanced`, they weigh each class's mean loss and not each row's."""
    class_weights = partial(probability.class_weights, weights, balanced)

    def checked(metric: Scorer, target: Target) -> Scorer:
        if weights and len(weights) != len(target.classes):
            raise metric.refusal(
                target,
                f"It has {len(weights)} weights for the classes {format_list(target.classes)}. Give one for each "
                "class, in that order. Whole columns are weighted by target_weights= (--target-weights).",
            )
        return metric

    return Scorer(
        f"{'balanced' if balanced else 'weighted'}_logloss{'@' if weights else ''}{numbers_text(*weights)}",
        partial(probability.weighted_log_loss, weights, balanced),
        False,
        "probabilities",
        LogLoss(weighting=lambda truth: class_weights(truth)[truth.y]),
        variant=checked,
        tuned_rule=partial(recalibration.scaled_classes, class_weights),
        takes_soft_labels=True,
    )


def of_quantiles(family: str, terms: RowTerms, levels: tuple[float, ...]) -> Scorer:
    scorer = mean_loss(f"{family}@{numbers_text(*levels)}", terms, "distribution", AbsoluteError())
    return replace(scorer, prediction=partial(Quantiles, levels=levels), tuned_rule=recalibration.sorted_quantiles)


def at_k(family: str, k: int) -> Scorer:
    """Of a row's K likeliest classes, unless the target has labels or candidates."""
    guesses = partial(top_k.of_guesses, AT_K[family], k)
    return Scorer(
        f"{family}@{k}",
        partial(_mean, top_k.reciprocal_ranks, False) if family == "map" else guesses,
        True,
        "top",
        LogLoss(),
        k=k,
        default_rule=lambda *_: TopK(k),
        variant=partial(_at_k_for, family),
    )


def _at_k_for(family: str, metric: Scorer, target: Target) -> Scorer:
    if not isinstance(target, Relevance):
        guesses = partial(top_k.of_guesses, AT_K[family], metric.k)
        if len(target.names) == 1:
            return metric
        return replace(metric, function=guesses, joint=True)
    score = partial(top_k.of_candidates, AT_K[family], metric.k)
    gain = {"ndcg": None, "ndcg_exp": top_k.exponential_gain}.get(family, lambda y: (y > 0).astype(float))
    return Scorer(metric.name, score, True, "scores", SquaredError(), by_group=score, target_scale=gain, k=metric.k)
