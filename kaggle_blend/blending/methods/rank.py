"""The mean of each model's rank among its own out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.blending.columns import Columns
from kaggle_blend.blending.combiners import Combiner
from kaggle_blend.blending.methods.base import Method, MethodTags
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.errors import BlendError, counted
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.truth import Truth
from kaggle_blend.threads import in_threads

MOST_KNOTS = 1_025


@dataclass(frozen=True)
class Ranks(Combiner):
    """For each model and column, `(2, knots)` values and their ranks, so a row's rank needs no other row."""

    tables: list[list[np.ndarray]]

    def combine(self, columns: Columns) -> np.ndarray:
        total = sum(
            np.array([_rank(column, table) for column, table in zip(values, tables, strict=True)])
            for values, tables in zip(columns.each(), self.tables, strict=True)
        )
        return np.divide(total, len(self.tables))

    def shares(self) -> np.ndarray:
        return np.full(len(self.tables), 1 / len(self.tables))

    def fields(self) -> dict[str, Any]:
        return {"tables": [[table.tolist() for table in tables] for tables in self.tables]}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Ranks":
        return cls([[np.array(table) for table in tables] for tables in fields["tables"]])

    def __str__(self) -> str:
        return f"mean rank of {counted(len(self.tables), 'model')}"


def _rank(values: np.ndarray, table: np.ndarray) -> np.ndarray:
    knots, ranks = table
    # Values beyond the table keep their order, in the room left at either end.
    beyond = values - values.clip(knots[0], knots[-1])
    return np.interp(values, knots, ranks) + min(ranks[0], 1 - ranks[-1]) * beyond / (1 + np.abs(beyond))


def _table(column: np.ndarray) -> np.ndarray:
    ordered = np.sort(column)
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, MOST_KNOTS).round().astype(int)])
    middles = (np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")) / 2
    return np.array([knots, middles / len(ordered)])


class Rank(Method):
    name = "rank"
    tags = MethodTags(scale_invariant=True)

    def check(self, metric: Objective, truth: Truth) -> None:
        if metric.needs != "ranking":
            raise BlendError(
                f"Method 'rank' keeps only the order of the rows, and metric {metric.name!r} needs more. "
                "Choose mean or auto."
            )

    def fit(self, problem: Problem, trainings: Sequence[Training]) -> list[Ranks]:
        # Ranks use no target, so one table serves every fold.
        def tables_of(model: int) -> list[np.ndarray]:
            return [_table(column) for column in problem.column(model, problem.all_folds)]

        tables = list(in_threads(tables_of, range(problem.model_count)))
        return [Ranks(tables)] * len(trainings)
