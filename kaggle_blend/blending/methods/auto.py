"""The default: a curved stack mixed with a weighted average, in the shares that held-out rows favour."""

from collections.abc import Sequence

import numpy as np

from kaggle_blend.blending.averaging import fit_weights, rough_weights
from kaggle_blend.blending.columns import Block, unlinked
from kaggle_blend.blending.combiners import Average, Combiner, Mixture
from kaggle_blend.blending.losses import LogOfAverage
from kaggle_blend.blending.methods.base import Method, MethodTags
from kaggle_blend.blending.methods.fixed import Mean
from kaggle_blend.blending.methods.greedy import Greedy
from kaggle_blend.blending.problem import Problem, Span, Training
from kaggle_blend.blending.stacking import Stacker, votes
from kaggle_blend.blending.surface import GramSurface

# The average steadies the stack where rows are few. From here on it was measured to add nothing.
STACK_ALONE_FROM, ROWS_PER_MODEL = 100_000, 200
SHARES = np.linspace(0, 1, 11)


class Auto(Method):
    name = "auto"
    tags = MethodTags(recalibrates=True)

    def fit(self, problem: Problem, trainings: Sequence[Training]) -> Sequence[Combiner]:
        if problem.model_count == 1:
            return Mean().fit(problem, trainings)
        if problem.metric.loss is None:
            return Greedy().fit(problem, trainings)
        stacker = Stacker.of(problem, nonlinear=True)
        stacks = stacker.fit(trainings)
        if len(problem.truth) >= STACK_ALONE_FROM and _has_rows_to_spare(problem):
            return stacks
        weights = fit_weights(problem, trainings)
        losses = _mixture_losses(problem, stacker, trainings)
        shares = [round(float(votes(loss, stacker.landscape.dispersion) @ SHARES), 2) for loss in losses]
        return list(map(Mixture, map(Average, weights), stacks, shares))


def _has_rows_to_spare(problem: Problem) -> bool:
    """Among classes, only the rows outside the commonest one tell much."""
    truth = problem.truth
    telling = len(truth) - np.bincount(truth.y).max() if truth.task.classes else len(truth)
    return bool(telling >= ROWS_PER_MODEL * problem.model_count)


def _mixture_losses(problem: Problem, stacker: Stacker, trainings: Sequence[Training]) -> np.ndarray:
    """For each training set and share, the loss on its own folds of fits that left those folds out."""
    inner: list[list[tuple[int, np.ndarray, np.ndarray]]] = [[] for _ in range(problem.fold_count)]
    for number, training in enumerate(trainings):
        alpha_weights = stacker.alpha_weights(training)
        for fitted, held in problem.inner_splits(training):
            for fold in np.flatnonzero(held).tolist():
                inner[fold].append((number, rough_weights(problem, fitted), alpha_weights @ stacker.path(fitted)))
    fits = {fold: [np.array(part) for part in zip(*found, strict=True)] for fold, found in enumerate(inner) if found}
    losses = np.zeros((len(trainings), len(SHARES)))
    surface = stacker.landscape.surface
    if isinstance(surface, GramSurface):
        # Both parts are linear in the stack's own parameters, so no pass is needed.
        for fold, (numbers, weights, coefs) in fits.items():
            averages = np.pad(weights, ((0, 0), (0, coefs.shape[1] - weights.shape[1])))
            mixed = (averages + SHARES[:, None, None] * (coefs - averages)).reshape(-1, coefs.shape[1])
            losses[numbers] += surface.losses(mixed, np.arange(problem.fold_count) == fold).reshape(len(SHARES), -1).T
        return losses
    needed = np.isin(np.arange(problem.fold_count), list(fits))
    for span, found in problem.each_span(lambda span: _span_losses(stacker, span, *fits[span.fold][1:]), needed):
        losses[fits[span.fold][0]] += found
    return losses


def _span_losses(stacker: Stacker, span: Span, weights: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    surface = stacker.landscape.surface
    problem, loss = surface.problem, surface.loss
    block = problem.block(span)
    stacked = unlinked(stacker.design.forward(block, coefs)[0], problem.link)
    if problem.link == "log":
        block = Block(problem.matrix, span.rows, classes=problem.goal[span.rows])
        loss = LogOfAverage(None)
        stacked = np.take_along_axis(stacked, problem.goal[None, None, span.rows], axis=0)
    averaged = block.sums("identity", weights)
    if problem.link == "logit":
        stacked, averaged = (np.abs(1 - problem.goal[span.rows] - part.clip(0, 1)) for part in (stacked, averaged))
        loss = LogOfAverage(None)
    weight = None if problem.weight is None else problem.weight[span.rows]
    apart = stacked - averaged
    values = (loss.value(averaged + share * apart, span.rows) for share in SHARES.tolist())
    return np.array([(value if weight is None else value * weight).sum(axis=1) for value in values]).T
