"""A nonlinear stack mixed with a weighted average, in the shares that held-out rows favour.

Let `z[j]` be model j's prediction as a value, a logit or log probabilities, and `m` their mean. The stack's score is

    s = sum_j w[j] z[j] + b + g(m) sum_k u[k] d[k] + sum_l c[l] h[l](m)

The `d[k]` are principal components of `z - m` and `g` is a tanh, so the weights can drift as the prediction rises. The
`h[l]` are ramps between quantiles of `m`, which recalibrate it. With several classes, `g` and `h` come from the
probabilities of `m`, and each class has its own `b` and `c`. The stack minimises

    sum_i v[i] loss(y[i], s[i]) + phi / 2 (alpha (|w - mean(w)|^2 + |u|^2 + |c|^2) + (sum(w) - 1)^2 + 0.01 |b|^2)

subject to rising with `m` (design.py). The row weights `v` have the mean 1. `phi` puts the loss on the scale of a log
likelihood: 1 for classes (times Kish's design effect, if the metric weights them), and otherwise the mean squared or
absolute error. Values are centred, and their `b` and `c` are in units of the models' typical error.

The blend is a share of the stack and the rest of the `slsqp` average, which steadies it where rows are few. That share
and `log(alpha)` are each averaged over a grid, with weights `exp(-L / (2 phi))`, where `L` is the loss cross-validated
within the training folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner, LinearCombiner, Mixture
from kaggle_blend.ensemble.matrix.blocks import Clips, InMemoryBlock
from kaggle_blend.ensemble.optim.objective import GramObjective
from kaggle_blend.ensemble.optim.ridge_path import RidgePath, softmin_weights
from kaggle_blend.ensemble.optim.simplex import average_weights, rough_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask, RowChunk
from kaggle_blend.metrics.row_losses import LogOfAverage
from kaggle_blend.tasks.links import inverse_link

# The average steadies the stack where rows are few. From here on it was measured to add nothing.
STACK_ALONE_FROM, ROWS_PER_MODEL = 100_000, 200
SHARES = np.linspace(0, 1, 11)


@dataclass(frozen=True)
class StackFit:
    """`inner()` has a combiner for each training fold, fitted without it. It is empty if there is only one fold."""

    combiner: Combiner
    inner: Callable[[], dict[int, Combiner]]

    def wrapped(self, wrap: Callable[[Combiner], Combiner]) -> "StackFit":
        return StackFit(wrap(self.combiner), lambda: {fold: wrap(one) for fold, one in self.inner().items()})


def held_out_outputs(problem: BlendProblem, fit: StackFit) -> np.ndarray | None:
    """`(columns, training rows)`, each predicted without its fold."""
    plan = {fold: combiner.combine for fold, combiner in fit.inner().items()}
    if plan:
        return problem.outputs([plan])[0]
    return None


def fit_mixture(problem: BlendProblem, train_masks: Sequence[FoldMask], clips: Clips = None) -> list[StackFit]:
    ridge_path = RidgePath.of(problem, nonlinear=not problem.linear_only, clips=clips)
    stacks = ridge_path.fit(train_masks)
    fits: Sequence[Mixture | LinearCombiner] = stacks
    if not (len(problem.truth) >= STACK_ALONE_FROM and _has_rows_to_spare(problem)):
        losses = _mixture_losses(problem, ridge_path, train_masks)
        shares = [
            round(float(softmin_weights(loss, ridge_path.quadratics.dispersion(training)) @ SHARES), 2)
            for loss, training in zip(losses, train_masks, strict=True)
        ]
        fits = list(map(Mixture, map(Average, average_weights(problem, train_masks)), stacks, shares))
    return [
        StackFit(fit, partial(_inner_fits, ridge_path, fit, mask)) for fit, mask in zip(fits, train_masks, strict=True)
    ]


def _inner_fits(ridge_path: RidgePath, fit: Mixture | LinearCombiner, training: FoldMask) -> dict[int, Combiner]:
    problem, alpha_weights = ridge_path.problem, ridge_path.alpha_weights(training)
    fits: dict[int, Combiner] = {}
    for fitted, held in problem.inner_splits(training):
        stack = LinearCombiner(ridge_path.design, alpha_weights @ ridge_path.path(fitted), 0.0)
        inner = (
            Mixture(Average(rough_weights(problem, fitted)), stack, fit.share) if isinstance(fit, Mixture) else stack
        )
        fits |= dict.fromkeys(np.flatnonzero(held).tolist(), inner)
    return fits


def _has_rows_to_spare(problem: BlendProblem) -> bool:
    """Among classes, only the rows outside the commonest one tell much."""
    truth = problem.truth
    telling = len(truth) - np.bincount(truth.y).max() if truth.task.classes else len(truth)
    return bool(telling >= ROWS_PER_MODEL * problem.model_count)


def _mixture_losses(problem: BlendProblem, ridge_path: RidgePath, train_masks: Sequence[FoldMask]) -> np.ndarray:
    """For each training set and share, the loss on its own folds of fits that left those folds out."""
    inner: list[list[tuple[int, np.ndarray, np.ndarray]]] = [[] for _ in range(problem.fold_count)]
    for number, training in enumerate(train_masks):
        alpha_weights = ridge_path.alpha_weights(training)
        for fitted, held in problem.inner_splits(training):
            for fold in np.flatnonzero(held).tolist():
                inner[fold].append((number, rough_weights(problem, fitted), alpha_weights @ ridge_path.path(fitted)))
    fits = {fold: [np.array(part) for part in zip(*found, strict=True)] for fold, found in enumerate(inner) if found}
    losses = np.zeros((len(train_masks), len(SHARES)))
    objective = ridge_path.quadratics.objective
    if isinstance(objective, GramObjective):
        # Both parts are linear in the stack's own parameters, so no pass is needed.
        for fold, (numbers, weights, coefs) in fits.items():
            averages = np.pad(weights, ((0, 0), (0, coefs.shape[1] - weights.shape[1])))
            mixed = (averages + SHARES[:, None, None] * (coefs - averages)).reshape(-1, coefs.shape[1])
            losses[numbers] += objective.losses(mixed, np.arange(problem.fold_count) == fold).reshape(len(SHARES), -1).T
        return losses
    needed = np.isin(np.arange(problem.fold_count), list(fits))
    for chunk, found in problem.each_chunk(
        lambda chunk: _chunk_losses(ridge_path, chunk, *fits[chunk.fold][1:]), needed
    ):
        losses[fits[chunk.fold][0]] += found
    return losses


def _chunk_losses(ridge_path: RidgePath, chunk: RowChunk, weights: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    objective = ridge_path.quadratics.objective
    problem, loss = objective.problem, objective.loss
    block = problem.block(chunk)
    stacked = inverse_link(ridge_path.design.forward(block, coefs)[0], problem.link)
    if problem.link == "log":
        block = InMemoryBlock(problem.matrix, chunk.rows, classes=problem.goal[chunk.rows])
        loss = LogOfAverage(None)
        stacked = np.take_along_axis(stacked, problem.goal[None, None, chunk.rows], axis=0)
    averaged = block.sums("identity", weights)
    if problem.link == "logit":
        stacked, averaged = (np.abs(1 - problem.goal[chunk.rows] - part.clip(0, 1)) for part in (stacked, averaged))
        loss = LogOfAverage(None)
    weight = None
    if problem.weight is not None:
        weight = problem.weight[chunk.rows]
    apart = stacked - averaged
    values = (loss.value(averaged + share * apart, chunk.rows) for share in SHARES.tolist())
    return np.array([(value if weight is None else value * weight).sum(axis=1) for value in values]).T
