"""Everything that the package knows about one metric."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal

import numpy as np

from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.metrics.aggregation import Score, on_scored_rows, per_group, per_target
from kaggle_blend.metrics.losses import Loss
from kaggle_blend.postprocess.calibration import calibrated_rule
from kaggle_blend.postprocess.rules import Clip, DecisionRule, PerTarget, Thresholds
from kaggle_blend.postprocess.threshold_search import Decider, better_rule, clip_to_target, likeliest
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.ground_truth import GroundTruth, group_means
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import LabelSets, Relevance, SoftBinary, SoftClasses, Survival, Target, flat
from kaggle_blend.tasks.task import Task

# What the metric is given. "ranking" is probabilities of which only the order counts, and "top" the K best classes.
Response = Literal["values", "scores", "distribution", "probabilities", "ranking", "labels", "top"]


def no_rule(truth: GroundTruth, output: np.ndarray) -> DecisionRule:
    return Clip()


@dataclass(frozen=True)
class Scorer:
    """`function(truth, y_pred)` scores one target on rows whose answers are known, or all targets if `joint`.

    `y_pred` is what a decision rule gives: `(n,)` if that is one column. A joint function heeds `truth.known` and
    `truth.target_weights` itself.
    """

    name: str
    function: Score
    greater_is_better: bool
    response: Response
    # The smooth stand-in that weights are fitted to. It is exact if it has the metric's optimum.
    loss: Loss | None
    _: KW_ONLY
    loss_is_exact: bool = False
    joint: bool = False
    # The mean of `function` over `truth.by`, where that can be had without a loop.
    by_group: Score | None = None
    # The type of prediction, where it is not the target's usual one.
    prediction: Callable[[Target], PredictionType] | None = None
    # What scores should be linear in, where that is not the target itself but, say, its ranks.
    target_scale: Callable[[np.ndarray], np.ndarray] | None = None
    # The metric as it applies to some kind of target. It raises BlendError for one that does not suit.
    variant: Callable[["Scorer", Target], "Scorer"] | None = None
    # The rule with no free parameter, and the one that is fitted to training rows.
    default_rule: Decider = no_rule
    tuned_rule: Decider | None = None
    # The K of "at K".
    k: int = 0
    # What the metric makes of a target, for `infer_target`.
    ordinal: bool = False
    two_classes_only: bool = False
    takes_soft_labels: bool = False
    takes_event: bool = False
    # Raised when a definition is corrected, so that stored scores are worked out again.
    revision: int = 0

    @property
    def sign(self) -> int:
        if self.greater_is_better:
            return 1
        return -1

    @property
    def direction(self) -> str:
        return f"{'higher' if self.greater_is_better else 'lower'} is better"

    @property
    def scores_labels(self) -> bool:
        return self.response in ("labels", "top")

    @property
    def reads_numbers(self) -> bool:
        """Whether the target is read as numbers, and not as labels."""
        return self.response in ("values", "scores", "distribution")

    @property
    def order_only(self) -> bool:
        """Whether it takes probabilities, but looks only at their order."""
        return self.response == "ranking"

    @property
    def fits_rule(self) -> bool:
        """Whether `fit_rule` can differ from `plain_rule`."""
        return self.response == "labels" or self.tuned_rule is not None

    @property
    def rule_reads_output(self) -> bool:
        """Whether `fit_rule` looks at the predictions, and not at the target alone."""
        return self.fits_rule and self.tuned_rule is not clip_to_target

    def for_target(self, target: Target) -> "Scorer":
        """The metric as it applies to the target. One that does not suit is refused."""
        scorer = self.variant(self, target) if self.variant else self
        if isinstance(target, Survival) and not scorer.takes_event:
            raise self.refusal(target, "Choose c_index, or leave out event= (--event).")
        if isinstance(target, Relevance) and scorer.response != "scores":
            raise self.refusal(target, "Choose map@K, ndcg@K or recall@K.")
        if isinstance(target, SoftBinary | SoftClasses) and not scorer.takes_soft_labels:
            raise self.refusal(target, "Choose logloss, brier or kl.")
        if isinstance(target, LabelSets) and (scorer.reads_numbers or scorer.ordinal):
            raise self.refusal(target, "Choose a metric of labels, such as f1_micro, f1_samples, lwlrap or map@K.")
        return scorer

    def refusal(self, target: Target, cure: str) -> BlendError:
        return BlendError(f"Metric {self.name!r} does not suit {format_list(target.columns, 4)} ({target}). {cure}")

    def task_for(self, target: Target) -> Task:
        if self.prediction:
            return Task(self.prediction(target))
        return usual_task(target)

    def score(self, truth: GroundTruth, y_pred: np.ndarray) -> float:
        """Of all targets, by group if the truth has groups. NaN if nothing can be scored."""
        if truth.by is None:
            score = self.function
        else:
            score = self.by_group or partial(per_group, self.function)
        return (on_scored_rows if self.joint else per_target)(score, truth, y_pred)

    def score_rows(self, truth: GroundTruth, y_pred: np.ndarray, rows: slice | np.ndarray) -> float:
        return self.score(truth.take(rows), y_pred[rows])

    def signed_score(self, truth: GroundTruth, y_pred: np.ndarray) -> float:
        """The score with its sign turned so that more is better."""
        return self.sign * self.score(truth, y_pred)

    def plain_rule(self, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        """The rule with no free parameter, for the whole output."""
        if self.default_rule is no_rule:
            return Clip()
        return self._for_all_targets(self.default_rule, truth, output)

    def fit_rule(self, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        """The rule for a blend's whole output."""
        return self._for_all_targets(self._fit_rule, truth, output)

    def _fit_rule(self, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        if self.response != "labels" or (self.joint and len(truth.task.targets) > 1):
            return (self.tuned_rule or self.default_rule)(truth, output)
        # Of a metric with no stand-in, we cannot tell that calibration serves it.
        derive = partial(calibrated_rule, self.default_rule, self.signed_score) if self.loss else self.default_rule
        if self.tuned_rule and (self.ordinal or output.ndim == 1):
            return better_rule(derive, self.tuned_rule, self.signed_score, truth, output)
        return derive(truth, output)

    def _for_all_targets(self, decide: Decider, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        def on_known_rows(target_truth: GroundTruth, columns: np.ndarray) -> DecisionRule:
            if not len(target_truth.scored):
                if self.response == "labels":
                    return likeliest(target_truth, columns)
                return Clip()
            return decide(
                target_truth.scored, columns if target_truth.scored_rows is None else columns[target_truth.scored_rows]
            )

        targets = range(len(truth.task.targets))
        if len(targets) == 1 or (self.joint and self.scores_labels):
            return on_known_rows(truth, output)
        columns = [truth.task.prediction.columns_of(target) for target in targets]
        outputs = (flat(output[:, place]) for place in columns)
        rules = [on_known_rows(*pair) for pair in zip(truth.by_target(), outputs, strict=True)]
        return PerTarget(rules, columns)

    def decide_model(self, truth: GroundTruth, values: np.ndarray) -> np.ndarray:
        """What is scored of one model's `(n, columns)` predictions."""
        prediction = truth.task.prediction.for_width(values.shape[1])
        if truth.units is not None:
            values = group_means(values, truth.units)
        output = flat(prediction.encode(values) if prediction.on_class_scale else values)
        if self.response == "labels" and np.array_equal(output, output.round()):
            # The model has already decided.
            if output.ndim == 1:
                return Thresholds((np.arange(len(truth.task.classes) - 1) + 0.5).tolist()).apply(output)
            if prediction.has_class_columns:
                return output.argmax(axis=1)
            return output.astype(np.intp)
        if self.scores_labels:
            return self.plain_rule(truth, output).apply(output)
        return output

    def score_model(self, truth: GroundTruth, values: np.ndarray) -> float:
        return self.score(truth, self.decide_model(truth, values))
