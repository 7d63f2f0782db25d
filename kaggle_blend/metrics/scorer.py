"""Everything that the package knows about one metric."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from kaggle_blend.postprocess.calibration import calibrated_rule
from kaggle_blend.postprocess.rules import Clip, DecisionRule, Thresholds, TopK
from kaggle_blend.postprocess.threshold_search import Decider, Score, better_rule, clip_to_target, likeliest
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task, flat
from kaggle_blend.tasks.transforms import Space

Needs = Literal["values", "probabilities", "ranking", "labels", "top"]
Loss = Literal["squared", "absolute", "relative", "log"]


@dataclass(frozen=True)
class Scorer:
    """`loss` is the smooth stand-in that weights are fitted to; `loss_is_exact` if it has the same optimum."""

    name: str
    score: Score
    greater_is_better: bool
    needs: Needs
    loss: Loss | None
    loss_is_exact: bool = False
    in_log_space: bool = False
    ordinal: bool = False
    two_classes_only: bool = False
    guesses: int = 0
    derive: Decider = likeliest
    sweep: Decider | None = None

    @property
    def sign(self) -> int:
        return 1 if self.greater_is_better else -1

    @property
    def direction(self) -> str:
        return f"{'higher' if self.greater_is_better else 'lower'} is better"

    @property
    def scores_labels(self) -> bool:
        return self.needs in ("labels", "top")

    def gain(self, truth: GroundTruth, decided: np.ndarray) -> float:
        """The score with its sign turned so that more is better."""
        return self.sign * self.score(truth, decided)

    def space(self, task: Task, narrowest: int) -> Space:
        """The space for models of which the narrowest has that many columns."""
        if task.kind == "ordinal" and narrowest == 1:
            return Space("class scale", task)
        return Space("log1p" if self.in_log_space else "plain", task)

    def plain_rule(self, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        """The rule with no free parameter."""
        if self.needs == "labels":
            return self.derive(truth, output)
        return TopK(self.guesses) if self.needs == "top" else Clip()

    def fit_rule(self, truth: GroundTruth, output: np.ndarray) -> DecisionRule:
        """The rule for a blend of one target. Only label metrics look at `output`."""
        if self.needs == "values":
            return clip_to_target(truth)
        if self.needs != "labels":
            return self.plain_rule(truth, output)
        # Of a metric with no stand-in, we cannot tell that calibration serves it.
        derive = partial(calibrated_rule, self.derive, self.gain) if self.loss else self.derive
        if self.sweep and (self.ordinal or output.ndim == 1):
            return better_rule(derive, self.sweep, self.gain, truth, output)
        return derive(truth, output)

    def decide_model(self, truth: GroundTruth, values: np.ndarray) -> list[np.ndarray]:
        """What is scored, for each target, of one model's `(n, columns)` predictions."""
        task, decided = truth.task, []
        if task.kind == "ordinal":
            values = self.space(task, values.shape[1]).encode(values)
        for target, own in enumerate(truth.by_target()):
            output = flat(values[:, task.columns_of(target)])
            if self.needs == "labels" and np.array_equal(output, output.round()):
                # The model has already decided.
                halves = np.arange(len(task.classes) - 1) + 0.5
                rule = Thresholds(halves.tolist()) if output.ndim == 1 else likeliest(own, output)
            else:
                rule = self.plain_rule(own, output)
            decided.append(rule.apply(output))
        return decided

    def score_decided(
        self, truth: GroundTruth, decided: list[np.ndarray], rows: slice | np.ndarray = slice(None)
    ) -> float:
        """The mean over the targets, on some of the rows."""
        pairs = zip(truth.take(rows).by_target(), decided, strict=True)
        return float(np.mean([self.score(own, column[rows]) for own, column in pairs]))

    def score_model(self, truth: GroundTruth, values: np.ndarray) -> float:
        return self.score_decided(truth, self.decide_model(truth, values))
