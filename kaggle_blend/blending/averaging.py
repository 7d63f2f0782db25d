"""Weights from 0 to 1 that add up to 1, fitted to the metric's smooth loss.

They minimise `sum of row weight * loss(y, weights @ predictions)`, with no penalty, by Newton's method on the
simplex. Its sources and tolerances are in newton.py and quadratic.py.
"""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.blending.design import AverageDesign
from kaggle_blend.blending.newton import Descent, Landscape, Solver, descend, starting_weights, survey
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.quadratic import simplex_minimum
from kaggle_blend.blending.surface import surface_of


def errors_are_finite(problem: Problem) -> bool:
    """For squared error. No NaN or infinity survives the pass that the fit needs, so checking needs no other."""
    surface = surface_of(problem, AverageDesign(problem.model_count))
    return bool(np.isfinite(surface.hessians(np.zeros(problem.model_count))).all())


def average_landscape(problem: Problem) -> Landscape:
    def make() -> Landscape:
        surface = surface_of(problem, AverageDesign(problem.model_count))
        return survey(surface, surface.points(starting_weights(problem)[None])[0], simplex_minimum)

    return problem.remembered("average landscape", make)


def fit_weights(problem: Problem, trainings: Sequence[Training], solve: Solver = simplex_minimum) -> list[np.ndarray]:
    landscape = average_landscape(problem)
    return descend([Descent(landscape, folds, solve) for folds in trainings])


def rough_weights(problem: Problem, folds: Training) -> np.ndarray:
    """From the quadratic models alone, with no pass over the rows."""
    landscape = average_landscape(problem)
    return problem.remembered(("rough weights", folds.tobytes()), lambda: simplex_minimum(landscape.quadratic(folds)))
