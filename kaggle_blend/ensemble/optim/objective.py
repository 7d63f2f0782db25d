"""The loss as a function of a design's parameters, fold by fold."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import InMemoryBlock, block_rows
from kaggle_blend.ensemble.matrix.scratch import scratch, with_scratch
from kaggle_blend.ensemble.matrix.stacked import StackedMatrix
from kaggle_blend.ensemble.matrix.storage import ArrayViewMatrix
from kaggle_blend.ensemble.optim.design import AverageDesign, Design, StackDesign, fold_reference
from kaggle_blend.ensemble.optim.losses import average_loss, stack_loss
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask, RowChunk
from kaggle_blend.metrics.row_losses import LogOfAverage, RowLoss, Squared
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import RowSelection

HESSIAN_ROWS = 30_000
HESSIAN_ROWS_PER_PARAMETER = 150


@dataclass(frozen=True)
class Evaluation:
    """Parameters, with each fold's exact loss and gradient there."""

    coef: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray


class Objective(Protocol):
    problem: BlendProblem
    loss: RowLoss

    @property
    def is_sampled(self) -> bool:
        """Whether Hessians are estimates. Losses and gradients never are."""

    def points(self, coefs: np.ndarray) -> list[Evaluation]:
        """One pass, however many parameter vectors."""

    def losses(self, coefs: np.ndarray, folds: FoldMask) -> np.ndarray: ...

    def hessians(self, coef: np.ndarray, sample_factor: int = 1) -> np.ndarray:
        """One for each fold."""


class ChunkedObjective:
    """Any loss, by passes over the rows."""

    def __init__(self, problem: BlendProblem, design: Design, loss: RowLoss) -> None:
        self.problem, self.design, self.loss = problem, design, loss
        self._true_class_only = isinstance(loss, LogOfAverage) and loss.y is None
        wanted = max(HESSIAN_ROWS, HESSIAN_ROWS_PER_PARAMETER * design.size)
        self._sample_rows = wanted // min(problem.matrix.shape[1], 3)

    @property
    def is_sampled(self) -> bool:
        return len(self.problem.sample(self._sample_rows).rows) < self.problem.matrix.shape[2]

    def block(self, rows: RowSelection) -> InMemoryBlock:
        return InMemoryBlock(
            self.problem.matrix, rows, classes=self.problem.truth.y[rows] if self._true_class_only else None
        )

    def _chunk_terms(self, coefs: np.ndarray, with_gradients: bool, chunk: RowChunk) -> tuple[np.ndarray, np.ndarray]:
        block = self.block(chunk.rows)
        scores, bases = self.design.forward(block, coefs)
        values, row_gradients = self.loss.value_and_gradient(scores, chunk.rows)
        if (weight := self.problem.weight) is not None:
            values, row_gradients = values * weight[chunk.rows], row_gradients * weight[chunk.rows]
        return values.sum(axis=1), self.design.backward(block, row_gradients, bases) if with_gradients else np.empty(0)

    def points(self, coefs: np.ndarray) -> list[Evaluation]:
        losses = np.zeros((len(coefs), self.problem.fold_count))
        gradients = np.zeros((*losses.shape, self.design.size))
        for chunk, (loss, gradient) in self.problem.each_chunk(partial(self._chunk_terms, coefs, True)):
            losses[:, chunk.fold] += loss
            gradients[:, chunk.fold] += gradient
        return [Evaluation(*parts) for parts in zip(coefs, losses, gradients, strict=True)]

    def losses(self, coefs: np.ndarray, folds: FoldMask) -> np.ndarray:
        parts = self.problem.each_chunk(partial(self._chunk_terms, coefs, False), folds)
        return sum((loss for _, (loss, _) in parts), np.zeros(len(coefs)))

    def hessians(self, coef: np.ndarray, sample_factor: int = 1) -> np.ndarray:
        problem = self.problem
        sample = self.problem.sample(sample_factor * self._sample_rows)
        size = block_rows(2 * problem.matrix.shape[0] * problem.matrix.shape[1])
        chunks = [
            RowChunk(fold, start, min(start + size, stop))
            for fold, stop in enumerate(sample.bounds[1:])
            for start in range(sample.bounds[fold], stop, size)
        ]

        def part(chunk: RowChunk) -> np.ndarray:
            block = self.block(rows := sample.rows[chunk.rows])
            scores, bases = self.design.forward(block, coef[None])
            weight = sample.multiples[chunk.rows] * (1 if problem.weight is None else problem.weight[rows])
            row_hessian = (self.loss.hessian(scores, rows)[:, 0] * weight).astype(scores.dtype)
            return self.design.hessian(block, scores[:, 0], row_hessian, bases)

        hessians = np.zeros((problem.fold_count, self.design.size, self.design.size))
        run = thread_map if problem.is_large else map
        for chunk, hessian in zip(chunks, run(partial(with_scratch, part), chunks), strict=True):
            hessians[chunk.fold] += hessian
        return hessians


class GramObjective:
    """Squared error, from each fold's products of the models' errors. One pass serves every fit."""

    is_sampled = False

    def __init__(self, problem: BlendProblem, design: Design, loss: RowLoss) -> None:
        self.problem, self.design, self.loss = problem, design, loss
        models = problem.model_count
        if isinstance(design, StackDesign):
            self._products = self._one_pass(design)
            self._hessians = np.array([fold_reference(fold, models, design.size) for fold in self._products])
            problem.memo.setdefault("error products", self._products[:, :models, :models])
        else:
            self._products = self._hessians = problem.cached("error products", lambda: self._one_pass(None))

    def _one_pass(self, design: StackDesign | None) -> np.ndarray:
        """Rows: each model's error; then, for a stack, its other features and the centred target."""
        problem, models = self.problem, self.problem.model_count
        size = design.size + 1 if design else models

        def part(chunk: RowChunk) -> np.ndarray:
            block, y = problem.block(chunk), problem.goal[chunk.rows]
            values = block.view("identity")
            # What a view has just gathered is ours to overwrite.
            in_place = design is None and isinstance(problem.matrix, ArrayViewMatrix | StackedMatrix)
            if in_place:
                rows = values[:, 0]
            else:
                rows = scratch((size, len(y)), values.dtype)
            if design is None:
                np.subtract(values[:, 0], y, out=rows)
            else:
                mean_score = design.prior_mean[:models].astype(values.dtype) @ values[:, 0]
                shared, bases = rows[: design.shared_size, None], design.bases(mean_score[None])
                rows[design.shared_size : -1] = design.jacobians(block, bases, y, shared)
                rows[-1] = y - design.centre
            if problem.weight is not None:
                rows *= np.sqrt(problem.weight[chunk.rows])
            return rows @ rows.T

        products = np.zeros((problem.fold_count, size, size))
        for chunk, product in problem.each_chunk(part):
            products[chunk.fold] += product
        return products

    def _mixtures(self, coefs: np.ndarray) -> np.ndarray:
        """The blend's error as a combination of the rows of the pass."""
        if isinstance(self.design, AverageDesign):
            return coefs
        return np.column_stack([coefs, coefs[:, : self.problem.model_count].sum(axis=1) - 1])

    def points(self, coefs: np.ndarray) -> list[Evaluation]:
        points = []
        for coef, mixture in zip(coefs, self._mixtures(coefs), strict=True):
            products = self._products @ mixture
            gradients = products[:, : len(coef)].copy()
            gradients[:, : self.problem.model_count] += products[:, len(coef) :].sum(axis=1, keepdims=True)
            points.append(Evaluation(coef, np.maximum(products @ mixture / 2, 0), gradients))
        return points

    def losses(self, coefs: np.ndarray, folds: FoldMask) -> np.ndarray:
        mixtures = self._mixtures(coefs)
        return (mixtures @ self._products[folds].sum(axis=0) * mixtures).sum(axis=1) / 2

    def hessians(self, coef: np.ndarray, sample_factor: int = 1) -> np.ndarray:
        return self._hessians


def objective_of(problem: BlendProblem, design: Design) -> Objective:
    if isinstance(design, AverageDesign):
        loss = average_loss(problem)
    else:
        loss = stack_loss(problem)
    has_gram = isinstance(loss, Squared) and problem.matrix.shape[1] == 1
    return (GramObjective if has_gram else ChunkedObjective)(problem, design, loss)
