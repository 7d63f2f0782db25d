"""A blend with fitted corrections added to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.combiners import Wrapper
from kaggle_blend.ensemble.corrections.inputs import Basis, Inputs, model_views, scores_of
from kaggle_blend.ensemble.corrections.learner import Learner, Rows, size_of
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions, Link, PredictionSource
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.links import inverse_link

CHUNK_CELLS = 32_768


@dataclass(frozen=True)
class Correction:
    """`step` times the mean of some learners of one kind."""

    name: str
    step: float
    learners: Sequence[Learner]

    def predict(self, inputs: Inputs, rows: Rows = slice(None)) -> np.ndarray:
        return self.step * np.mean([learner.predict(inputs, rows) for learner in self.learners], axis=0)


@dataclass(frozen=True)
class CorrectedCombiner(Wrapper):
    """The learners see the models through the `(views, models)` weights in `directions`."""

    stored_name = "corrected"

    link: Link
    directions: np.ndarray
    basis: Basis
    center: float
    relative: bool
    corrections: Sequence[Correction]

    @property
    def uses_features(self) -> bool:
        return bool(self.basis.knots)

    @property
    def is_corrected(self) -> bool:
        return True

    def combine(self, columns: PredictionSource) -> np.ndarray:
        scores = scores_of(self.inner.combine(columns), self.link)
        views = model_views(self.inner, self.link, self.directions, columns)
        if columns.features is None:
            features = np.empty((scores.shape[1], 0))
        else:
            features = columns.features
        size = max(1, CHUNK_CELLS // len(scores))

        def corrected(start: int) -> np.ndarray:
            rows = slice(start, start + size)
            chunk = features[rows].astype(np.float32)
            inputs = Inputs(self.link, scores[:, rows], views[..., rows], chunk, self.basis.expand(chunk), self.center)
            total = sum(correction.predict(inputs) for correction in self.corrections)
            return inputs.scores + total * size_of(inputs.scores, self.relative)

        # Blocks in memory are already spread over the threads.
        run = thread_map if isinstance(columns, LazyPredictions) else map
        return inverse_link(np.concatenate(list(run(corrected, range(0, scores.shape[1], size))), axis=1), self.link)

    def uses(self, models: int) -> np.ndarray:
        return np.ones(models, bool)

    def __str__(self) -> str:
        return f"{self.inner}, corrected by " + " + ".join(f"{one.step:.0%} {one.name}" for one in self.corrections)
