"""Blending a saved blend with models that it was made from, or with another blend of them.

A blend's OOF predictions in a fold come from weights that were fitted to the other folds. Beside its parents, the
small differences between those weights show, and each of them points away from its own fold's targets. A negative
weight on the blend turns that round, and the held-out score becomes an in-sample one. So such a blend is kept out
of any method that is free to subtract it, and joins that method's result in a weighted average.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.codec import FloatArray
from kaggle_blend.ensemble.combiners import Average, Combiner, SubsetCombiner, Wrapper
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.derived_models import derived_models
from kaggle_blend.ensemble.matrix.blocks import PredictionSource
from kaggle_blend.ensemble.matrix.storage import DenseMatrix
from kaggle_blend.ensemble.methods.base import Method, MethodTags
from kaggle_blend.ensemble.methods.subset import AtMost
from kaggle_blend.ensemble.optim.simplex import fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import pluralize


@dataclass(frozen=True)
class WithBlends(Wrapper):
    """`inner` takes the share that the blends' `weights` leave."""

    stored_name = "with blends"

    weights: FloatArray

    @property
    def _share(self) -> float:
        return 1 - float(self.weights.sum())

    @property
    def stack_share(self) -> float:
        return 0.0

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return self._share * self.inner.combine(columns) + Average(self.weights, normalize=False).combine(columns)

    def model_weights(self) -> np.ndarray | None:
        weights = self.inner.model_weights()
        if weights is None:
            return None
        return self._share * weights + self.weights

    def uses(self, models: int) -> np.ndarray:
        return self.inner.uses(models) | (self.weights != 0)

    def __str__(self) -> str:
        blends = pluralize(np.count_nonzero(self.weights), "second-level input")
        return f"{1 - self._share:.0%} {blends} + {self._share:.0%} ({self.inner})"


@dataclass(frozen=True)
class ConvexBlends(Method):
    """`method` sees every input but `blends`, which get weights from 0 to 1 beside its held-out predictions."""

    method: Method
    blends: frozenset[str]

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def tags(self) -> MethodTags:
        return self.method.tags

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> Sequence[Combiner]:
        return next(self.fit_targets([problem], train_masks))

    def fit_targets(
        self, problems: Sequence[BlendProblem], train_masks: Sequence[FoldMask]
    ) -> Iterator[list[Combiner]]:
        is_blend = np.isin(problems[0].names, list(self.blends))
        if not is_blend.any():
            yield from self.method.fit_targets(problems, train_masks)
            return
        if is_blend.all() and (self.tags.is_meta_learner or self.tags.picks_features):
            # One blend alone has nothing to be subtracted from.
            is_blend[0] = False
        if is_blend.all():
            for problem in problems:
                yield [Average(weights) for weights in fit_weights(problem, train_masks)]
            return
        others = np.flatnonzero(~is_blend).tolist()
        fits = self.method.fit_targets([problem.select(others) for problem in problems], train_masks)
        for problem, combiners in zip(problems, fits, strict=True):
            yield _joined(
                problem, train_masks, [SubsetCombiner(others, len(is_blend), one) for one in combiners], is_blend
            )


def guarded(method: Method, dataset: OOFDataset) -> Method:
    """The method, unable to subtract the dataset's overlapping blends."""
    if not (method.tags.recalibrates and dataset.metric.loss):
        return method
    if isinstance(method, AtMost):
        return AtMost(method.count, guarded(method.method, dataset))
    if blends := dataset.overlapping_blends | derived_models(dataset.columns[0]):
        return ConvexBlends(method, blends)
    return method


def _joined(
    problem: BlendProblem, train_masks: Sequence[FoldMask], fits: Sequence[Combiner], is_blend: np.ndarray
) -> list[Combiner]:
    # Each fold is predicted by the largest fit that left it out, as the blends' own predictions were.
    sizes = np.sum(train_masks, axis=1)
    plan = {
        fold: fits[int((sizes * ~trained).argmax())].combine for fold, trained in enumerate(np.transpose(train_masks))
    }
    blends = problem.matrix.select(np.flatnonzero(is_blend).tolist()).block(slice(None))
    values = np.concatenate([problem.outputs([plan])[0][None], blends], dtype=blends.dtype)
    beside = replace(problem, names=list(map(str, range(len(values)))), matrix=DenseMatrix(values), features=None)
    joined: list[Combiner] = []
    for fit, found in zip(fits, fit_weights(beside, train_masks), strict=True):
        weights = np.zeros(len(is_blend))
        weights[is_blend] = found[1:]
        if not weights.any():
            joined.append(fit)
        elif found[0]:
            joined.append(WithBlends(fit, weights))
        else:
            joined.append(Average(weights))
    return joined
