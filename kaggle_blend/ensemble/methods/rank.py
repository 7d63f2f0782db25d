"""The mean of each model's rank among its own out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.matrix.blocks import PredictionSource
from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.metrics.losses import SquaredError
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import GroundTruth

MAX_KNOTS = 1_025


@dataclass(frozen=True)
class RankCombiner(Combiner):
    """For each model and column, `(2, knots)` values and their ranks, so a row's rank needs no other row.

    `normalize` makes each row's class columns add up to 1.
    """

    stored_name = "ranks"

    tables: list[list[np.ndarray]]
    normalize: bool = False

    def combine(self, columns: PredictionSource) -> np.ndarray:
        total = sum(
            np.array([_rank(column, table) for column, table in zip(values, tables, strict=True)])
            for values, tables in zip(columns.each(), self.tables, strict=True)
        )
        return np.divide(total, np.sum(total, axis=0) if self.normalize else len(self.tables))

    def model_weights(self) -> np.ndarray:
        return np.full(len(self.tables), 1 / len(self.tables))

    def __str__(self) -> str:
        return f"mean rank of {pluralize(len(self.tables), 'model')}"


def _rank(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    knots, ranks = table
    # Values beyond the table keep their order, in the room left at either end.
    beyond = values - values.clip(knots[0], knots[-1])
    return np.interp(values, knots, ranks) + min(ranks[0], 1 - ranks[-1]) * beyond / (1 + np.abs(beyond))


def _table(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, MAX_KNOTS).round().astype(int)])
    middles = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return np.array([knots, middles / len(ordered)])


def in_ranks(problem: BlendProblem) -> BlendProblem:
    """The problem as a rank average sees it. Squared error on ranks falls as AUC rises, so it is the stand-in."""

    def make() -> BlendProblem:
        values = np.empty(problem.matrix.shape, problem.matrix.dtype)
        for model, ranks in enumerate(values):
            ranks[:] = [_rank(column, _table(column)) for column in problem.column(model, problem.all_folds)]
        if problem.metric.loss:
            metric = replace(problem.metric, loss=SquaredError())
        else:
            metric = problem.metric
        return replace(problem, matrix=DenseMatrix(values), metric=metric)

    return problem.cached("in ranks", make)


def holds_probabilities(problem: BlendProblem) -> bool:
    """Whether the models would also do for a method that is not scale invariant."""
    for model, name in enumerate(problem.names):
        values = problem.column(model, problem.all_folds).T
        try:
            problem.truth.task.prediction.validate(
                name, values, (values.min(), values.max()), problem.metric.order_only
            )
        except BlendError:
            return False
    return True


class Rank(Method):
    name = "rank"
    tags = MethodTags(scale_invariant=True)

    def check(self, metric: Scorer, truth: GroundTruth) -> None:
        if not (metric.order_only or metric.response == "scores"):
            raise BlendError(
                f"Method 'rank' keeps only the order of the rows, and metric {metric.name!r} needs more. "
                "Choose mean or auto."
            )

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        if problem.model_count == 1 and holds_probabilities(problem):
            return [Average(np.ones(1))] * len(train_masks)

        # Ranks use no target, so one table serves every fold.
        def tables_of(model: int) -> list[np.ndarray]:
            return [_table(column) for column in problem.column(model, problem.all_folds)]

        tables = list(thread_map(tables_of, range(problem.model_count)))
        return [RankCombiner(tables, normalize=problem.matrix.shape[1] > 1)] * len(train_masks)
