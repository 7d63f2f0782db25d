"""Fitting training sets apart from each other, or in groups that made the same choice."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask

Fit = TypeVar("Fit")
Choice = TypeVar("Choice", bound=Hashable)

MAX_ROWS_APART, MAX_VALUES_APART = 2_500, 100_000


def on_rows(problem: BlendProblem, rows: np.ndarray, multiples: np.ndarray | None = None) -> BlendProblem:
    """A copy of some rows, given in order, with the same folds. Each stands for `multiples` rows."""
    truth = problem.truth.take(rows)
    if multiples is not None and np.ptp(multiples):
        truth = replace(truth, weight=multiples * (1 if truth.weight is None else truth.weight))
    return replace(
        problem,
        matrix=DenseMatrix(problem.matrix.block(rows)),
        truth=truth,
        bounds=np.searchsorted(rows, problem.bounds),
        features=None,
        exact_scorer=None,
    )


def fit_apart(
    fit: Callable[[BlendProblem, Sequence[FoldMask]], Sequence[Fit]],
    problem: BlendProblem,
    train_masks: Sequence[FoldMask],
) -> list[Fit]:
    """With few rows, fit each training set on a copy that holds nothing else.

    Training sets that share passes also share a few scales and an expansion point, which all the targets have
    moved. That matters less as rows grow, while the passes matter more.
    """
    if problem.matrix.shape[2] > MAX_ROWS_APART or math.prod(problem.matrix.shape) > MAX_VALUES_APART:
        return list(fit(problem, train_masks))

    def alone(training: FoldMask) -> BlendProblem:
        rows = np.flatnonzero(np.repeat(training, np.diff(problem.bounds)))
        has_weight = len(rows) and (problem.weight is None or problem.weight[rows].any())
        if has_weight and not training.all():
            return on_rows(problem, rows)
        return problem

    return [fit(alone(training), [training])[0] for training in train_masks]


def fit_by_choice(
    fit: Callable[[Choice, list[FoldMask]], Sequence[Fit]], choices: Sequence[Choice], train_masks: Sequence[FoldMask]
) -> list[Fit]:
    """One call for each distinct choice, so that the training sets that made it share their passes."""
    fits: dict[int, Fit] = {}
    for choice in dict.fromkeys(choices):
        places = [place for place, other in enumerate(choices) if other == choice]
        fits.update(zip(places, fit(choice, [train_masks[place] for place in places]), strict=True))
    return [fits[place] for place in range(len(choices))]
