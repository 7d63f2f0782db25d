"""Hill climbing: each step moves weight toward one model, or back away from it.

It improves the metric itself on the training rows. This is ensemble selection (Caruana and others, 2004) with the
line search and away steps of Frank-Wolfe (Guelat and Marcotte, 1986), worked out on the smooth loss's quadratic model.
It ends when no step gains `SMALLEST_GAIN` of the score, and warns if that takes over `MAX_EXACT_STEPS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.methods.base import Method, MethodTags, average_of
from kaggle_blend.ensemble.optim.quadratic import Quadratic, warn_not_converged
from kaggle_blend.ensemble.optim.simplex import average_quadratics, fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask

# A model, and the share of the blend to move toward it.
Move = tuple[int, float]

MAX_SMOOTH_STEPS, MAX_EXACT_STEPS = 1_000, 100
SMALLEST_GAIN = 1e-7
# How many of the stand-in's favourite steps are scored exactly before giving up.
SHORTLIST = 6
STRIDE = 8
BLIND_STEPS = (0.5, 0.2, 0.05, 0.01)


@dataclass(frozen=True, kw_only=True)
class Greedy(Method):
    """Hill climbing from the best single model, on the metric itself.

    Each step moves weight toward one model or back from it, and is kept only if the metric improves.

    Parameters
    ----------
    negative : bool, default False
        Let weights go below zero. They still add up to 1.

    Examples
    --------
    >>> blend = comp.blend(kb.Greedy(negative=True))
    >>> round(float(blend.weights.sum()), 6)
    1.0
    """

    negative: bool = False
    name = "greedy"
    tags = MethodTags(uses_inner_cv=False)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[Average]:
        if problem.metric.loss_is_exact:
            found = fit_weights(problem, train_masks, self._climb_quadratic)
        else:
            found = [self.climb(problem, folds) for folds in train_masks]
        return [average_of(problem, weights) for weights in found]

    def _lowest_steps(self, weights: np.ndarray) -> np.ndarray:
        """The step toward each model that takes its weight to zero, or further if that is allowed."""
        if self.negative:
            return np.full(len(weights), -1.0)
        return -weights / np.maximum(1 - weights, 1e-12)

    def _best_steps(self, model: Quadratic, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each model, the best step toward it on the quadratic, and what it gains."""
        gradient, pull = model.gradient_at(weights), model.hessian @ weights
        descent = gradient @ weights - gradient
        curvature = np.maximum(model.hessian.diagonal() - 2 * pull + weights @ pull, 1e-12 * abs(model.value) + 1e-300)
        steps = np.clip(descent / curvature, self._lowest_steps(weights), 1)
        return steps, steps * descent - steps**2 * curvature / 2

    def _moves(self, model: Quadratic, weights: np.ndarray, most: int) -> list[Move]:
        """The best steps on the quadratic, one after another."""
        moves: list[Move] = []
        while len(moves) < most:
            steps, gains = self._best_steps(model, weights)
            if gains.max() <= SMALLEST_GAIN / 10 * abs(model.value):
                break
            moves.append((int(gains.argmax()), steps[gains.argmax()]))
            weights = _moved(weights, moves[-1:])
        return moves

    def _climb_quadratic(self, model: Quadratic) -> np.ndarray:
        singles = np.eye(len(model.centre))
        start = singles[model.at(singles).argmin()]
        return _moved(start, self._moves(model, start, MAX_SMOOTH_STEPS))

    def climb(self, problem: BlendProblem, folds: FoldMask, most_models: int | None = None) -> np.ndarray:
        """Take only steps that improve the exact metric."""
        gain = problem.judge(problem.rows_of(folds))
        model = None
        if problem.metric.loss:
            model = average_quadratics(problem).quadratic(folds)
        start, best_score = problem.best_member(folds)
        weights = np.eye(problem.model_count)[start]
        blended = problem.column(start, folds)
        for _ in range(MAX_EXACT_STEPS):
            best, bar = None, best_score + SMALLEST_GAIN * abs(best_score)
            for moves in self._guided(model, weights) if model else self._blind(weights):
                moved, tried = _moved(weights, moves), blended
                if np.count_nonzero(moved) > (most_models or len(moved)):
                    continue
                for candidate, step in moves:
                    tried = tried + step * (problem.column(candidate, folds) - tried)
                if (found := gain(tried)) > bar:
                    best, bar = (moved, tried), found
                    if model:
                        break
            if best is None:
                break
            (weights, blended), best_score = best, bar
        else:
            warn_not_converged("Hill climbing")
        return weights

    def _guided(self, model: Quadratic, weights: np.ndarray) -> Iterator[list[Move]]:
        """First a stride of several steps for the price of one score, then single steps."""
        yield self._moves(model, weights, STRIDE)
        steps, gains = self._best_steps(model, weights)
        favourites = [int(candidate) for candidate in np.argsort(-gains)[:SHORTLIST] if gains[candidate] > 0]
        yield from ([(candidate, share * steps[candidate])] for share in (1, 0.3) for candidate in favourites)

    def _blind(self, weights: np.ndarray) -> Iterator[list[Move]]:
        for candidate, lowest in enumerate(self._lowest_steps(weights)):
            backward = {max(-step, lowest) for step in BLIND_STEPS} - {0}
            yield from ([(candidate, step)] for step in (*BLIND_STEPS, *sorted(backward)))


def _moved(weights: np.ndarray, moves: Sequence[Move]) -> np.ndarray:
    for model, step in moves:
        weights = (1 - step) * weights
        weights[model] += step
        weights[np.abs(weights) < 1e-12] = 0
    return weights
