"""The penalised linear stack, with its penalty chosen inside each training set."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from kaggle_blend.blending.combiners import Linear
from kaggle_blend.blending.design import stack_design
from kaggle_blend.blending.newton import Descent, descend, dispersion_at, starting_weights, survey
from kaggle_blend.blending.problem import Problem, Training
from kaggle_blend.blending.quadratic import Quadratic, cholesky, free_minimum
from kaggle_blend.blending.surface import surface_of
from kaggle_blend.threads import in_threads

# Cross-validated losses are noisy, so choices within a few units of log likelihood share the vote.
TEMPERATURE = 2.0


def votes(losses: np.ndarray, dispersion: float) -> np.ndarray:
    shares = np.exp(-np.minimum((losses - losses.min()) / (TEMPERATURE * dispersion), 700))
    return shares / shares.sum()


class Stacker:
    """A strength is the prior precision of each weight about the weights' mean."""

    def __init__(self, problem: Problem, curved: bool) -> None:
        self.problem = problem
        self.design = design = stack_design(problem, curved)
        self.strengths = 10.0 ** np.arange(-1.5, np.log10(10 * max(design.models, 20) ** 2) + 0.3, 0.5)
        self.usual_strength = 3.0 * max(design.models, 10)
        surface = surface_of(problem, design)
        theta = design.neutral.copy()
        theta[: design.models] = starting_weights(problem)
        start = surface.points(theta[None])[0]
        penalty = self.penalty(self.usual_strength, dispersion_at(surface, start))
        self.landscape = survey(surface, start, free_minimum, penalty)
        self._paths: dict[bytes, np.ndarray] = {}

    @classmethod
    def of(cls, problem: Problem, curved: bool) -> "Stacker":
        return problem.remembered(("stacker", curved), lambda: cls(problem, curved))

    def penalty(self, strength: float, dispersion: float | None = None) -> Quadratic:
        chosen, fixed = self.design.penalties
        hessian = (dispersion or self.landscape.dispersion) * (strength * chosen + fixed)
        return Quadratic(self.design.neutral, 0.0, np.zeros(self.design.size), hessian)

    def path(self, folds: Training) -> np.ndarray:
        """The parameters at every strength, from one eigendecomposition of the quadratic model."""
        if folds.tobytes() not in self._paths:
            model, neutral = self.landscape.quadratic(folds), self.design.neutral
            lower = cholesky(model.hessian + self.penalty(self.usual_strength).hessian)
            whiten = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
            stiffness, axes = np.linalg.eigh(whiten @ self.design.penalties[0] @ whiten.T * self.landscape.dispersion)
            axes = whiten.T @ axes
            stiffness = stiffness.clip(0, 1 / self.usual_strength)
            damping = 1 + np.outer(self.strengths - self.usual_strength, stiffness)
            self._paths[folds.tobytes()] = neutral - (model.slope_at(neutral) @ axes / damping) @ axes.T
        return self._paths[folds.tobytes()]

    def strength_votes(self, training: Training) -> np.ndarray:
        """Only folds of the training set are looked at, so the choice cannot flatter another fold."""
        losses = np.zeros(len(self.strengths))
        for fitted, held in self.problem.inner_splits(training):
            losses += self.landscape.quadratic(held).at(self.path(fitted))
        return votes(losses, self.landscape.dispersion)

    def strength(self, training: Training) -> float:
        return float(np.exp(self.strength_votes(training) @ np.log(self.strengths)))

    def fit(self, trainings: Sequence[Training]) -> list[Linear]:
        if self.problem.is_large:
            # Training sets share inner splits, so each path is worked out once here and remembered.
            inner = {fitted.tobytes(): fitted for folds in trainings for fitted, _ in self.problem.inner_splits(folds)}
            list(in_threads(self.path, inner.values()))
        strengths = [self.strength(folds) for folds in trainings]
        descents = [
            Descent(self.landscape, folds, free_minimum, self.penalty(strength))
            for folds, strength in zip(trainings, strengths, strict=True)
        ]
        return [Linear(self.design, *pair) for pair in zip(descend(descents), strengths, strict=True)]
