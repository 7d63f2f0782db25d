"""Ridge and logistic regression."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import Learner, Report
from kaggle_blend.models.linear_solver import LinearProblem, LinearWeights
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

ALPHAS = (1_000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
# The penalty is chosen on at most so many rows. With fewer than this, three splits vote.
MAX_CHOOSING_ROWS, FEW_ROWS = 100_000, 5_000
# Of the solver, while the penalty is chosen and in the last fit.
ROUGH, EXACT = 3e-4, 3e-6


class LinearModel(Learner):
    """Ridge or logistic regression. Unless given, `alpha` is chosen on the training rows."""

    def __init__(self, classify: bool = False, alpha: float | None = None) -> None:
        self.classify = classify
        self.alpha = alpha

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        rows, classes = replace(rows, weight=weight), len(self.classes_) if self.classify else 0
        self.alpha_ = self.alpha or _best_alpha(rows, classes, options)
        self.fitted_ = LinearProblem(rows.x, rows.y, weight, classes).solve(self.alpha_, None, EXACT, options.deadline)
        return {"alpha": self.alpha_}


def _best_alpha(rows: Rows, classes: int, options: FitOptions) -> float:
    """From strong to weak, each from the solution before, until it stops helping."""
    votes = 3 if len(rows) < FEW_ROWS and not options.quick else 1
    step = 1 + len(rows) // MAX_CHOOSING_ROWS
    splits = rows.inner_splits(4, votes, options.seed)
    fitted_parts, held_parts = ([rows.take(split[side][::step]) for split in splits] for side in (0, 1))
    problems = [LinearProblem(part.x, part.y, _weight(part), classes) for part in fitted_parts]
    deadline = options.deadline.share(0.6)
    solutions: list[LinearWeights | None] = [None] * len(problems)
    best_alpha, best_loss = ALPHAS[0], np.inf
    for alpha in ALPHAS:
        if alpha != ALPHAS[0] and deadline.must_stop():
            break
        loss = 0.0
        for place, (problem, held) in enumerate(zip(problems, held_parts, strict=True)):
            solutions[place] = solution = problem.solve(alpha, solutions[place], ROUGH, deadline)
            loss += _loss(solution, held)
        if loss > best_loss:
            break
        best_alpha, best_loss = alpha, loss
    return best_alpha


def _weight(rows: Rows) -> np.ndarray:
    assert rows.weight is not None
    return rows.weight


def _loss(solution: LinearWeights, rows: Rows) -> float:
    output = solution.predict(rows.x)
    if rows.classify:
        return float(-_weight(rows) @ np.log(output[np.arange(len(rows)), rows.y] + 1e-9))
    return float(_weight(rows) @ (output - rows.y) ** 2)


def make(context: ModelContext, **settings: Any) -> LinearModel:
    return LinearModel(context.classify, **settings)


def cost(size: Size) -> float:
    return 0.1 + 2e-7 * size.rows * (size.columns + 30 * size.outputs)


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {"alpha": trial.suggest_float("alpha", 0.01, 3_000, log=True)}


LINEAR = Family("linear", "sparse", make, cost, space, is_random=False)
