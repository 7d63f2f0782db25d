"""Probabilities that are ranked within groups, where a group's level counts for nothing.

A pooled loss would shun a model that ranks best but puts each group at the wrong level. So the log odds and the
target are centred within groups, and the weights are fitted by least squares (RankRLS; Pahikkala and others, 2009).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaggle_blend.ensemble.combiners import LinearCombiner
from kaggle_blend.ensemble.matrix.blocks import Clips, apply_link
from kaggle_blend.ensemble.matrix.repaired import RepairedMatrix
from kaggle_blend.ensemble.matrix.storage import Matrix
from kaggle_blend.ensemble.optim.design import StackDesign
from kaggle_blend.ensemble.optim.mixture import fit_mixture
from kaggle_blend.ensemble.optim.ridge_path import RidgePath
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.remedies.tails import wide_clips
from kaggle_blend.ensemble.subproblems import centred_scores
from kaggle_blend.metrics.losses import SquaredError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.ground_truth import GroundTruth, RowSelection
from kaggle_blend.tasks.targets import Continuous


def ranks_within_groups(problem: BlendProblem) -> bool:
    return problem.metric.order_only and problem.truth.by is not None and problem.link != "identity"


class _LogOdds:
    def __init__(self, clips: Clips) -> None:
        self.clips = clips

    def repair(self, values: np.ndarray, models: Sequence[int], source: Matrix, rows: RowSelection) -> None:
        apply_link(values, "logit", values, None if self.clips is None else self.clips[list(models)])


def within_groups(problem: BlendProblem) -> BlendProblem:
    """A problem of two classes, restated as one of centred log odds."""

    def make() -> BlendProblem:
        task, loss = usual_task(Continuous()), SquaredError()
        scores = replace(
            problem,
            matrix=RepairedMatrix(problem.matrix, _LogOdds(wide_clips(problem))),
            truth=GroundTruth(task, problem.truth.y.astype(float), problem.truth.weight),
            metric=Scorer(problem.metric.name, loss.score, False, "values", loss, loss_is_exact=True),
            prediction=task.prediction,
        )
        return centred_scores(scores, problem.truth.by, centre=True)

    return problem.cached("within groups", make)


def fit_within_groups(problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[LinearCombiner]:
    design, combiners = StackDesign("logit", problem.model_count, 1, clips=wide_clips(problem)), []
    scores = within_groups(problem)
    for fit, training in zip(fit_mixture(scores, train_masks), train_masks, strict=True):
        weights = fit.combiner.model_weights()
        assert weights is not None
        # Only the order counts, and at this size the probabilities do not run into 0 or 1.
        coef = np.append(weights / (np.abs(weights).sum() or 1), 0)
        combiners.append(LinearCombiner(design, coef, RidgePath.of(scores, nonlinear=False).alpha(training)))
    return combiners
