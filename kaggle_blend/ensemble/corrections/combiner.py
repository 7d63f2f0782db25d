"""A blend with fitted corrections added to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaggle_blend.ensemble.combiners import Combiner, Wrapper
from kaggle_blend.ensemble.corrections.inputs import Basis, Inputs, model_views, scores_of
from kaggle_blend.ensemble.corrections.learner import Learner, Rows, size_of
from kaggle_blend.ensemble.corrections.network import Network
from kaggle_blend.ensemble.corrections.trees import Trees
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions, Link, PredictionSource
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.links import inverse_link

LEARNER_TYPES: dict[str, type[Network | Trees]] = {"network": Network, "trees": Trees}
CHUNK_CELLS = 32_768


@dataclass(frozen=True)
class Correction:
    """`step` times the mean of some learners of one kind."""

    name: str
    step: float
    learners: Sequence[Learner]

    def predict(self, inputs: Inputs, rows: Rows = slice(None)) -> np.ndarray:
        return self.step * np.mean([learner.predict(inputs, rows) for learner in self.learners], axis=0)

    def fields(self) -> dict[str, Any]:
        return {"name": self.name, "step": self.step, "learners": [learner.fields() for learner in self.learners]}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Correction":
        learners = [LEARNER_TYPES[own["type"]].from_fields(own) for own in fields["learners"]]
        return cls(fields["name"], fields["step"], learners)


@dataclass(frozen=True)
class CorrectedCombiner(Wrapper):
    """The learners see the models through the `(views, models)` weights in `directions`."""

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
        features = np.empty((scores.shape[1], 0)) if columns.features is None else columns.features
        size = max(1, CHUNK_CELLS // len(scores))

        def corrected(start: int) -> np.ndarray:
            rows = slice(start, start + size)
            own = features[rows].astype(np.float32)
            inputs = Inputs(self.link, scores[:, rows], views[..., rows], own, self.basis.expand(own), self.center)
            total = sum(correction.predict(inputs) for correction in self.corrections)
            return inputs.scores + total * size_of(inputs.scores, self.relative)

        # Blocks in memory are already spread over the threads.
        run = thread_map if isinstance(columns, LazyPredictions) else map
        return inverse_link(np.concatenate(list(run(corrected, range(0, scores.shape[1], size))), axis=1), self.link)

    def uses(self, models: int) -> np.ndarray:
        return np.ones(models, bool)

    def fields(self) -> dict[str, Any]:
        return {
            "link": self.link,
            "directions": self.directions.tolist(),
            "basis": self.basis.fields(),
            "center": self.center,
            "relative": self.relative,
            "corrections": [correction.fields() for correction in self.corrections],
        }

    @classmethod
    def from_fields(cls, inner: Combiner, fields: dict[str, Any]) -> "CorrectedCombiner":
        corrections = [Correction.from_fields(own) for own in fields["corrections"]]
        basis = Basis.from_fields(fields["basis"])
        directions = np.array(fields["directions"])
        return cls(inner, fields["link"], directions, basis, fields["center"], fields["relative"], corrections)

    def __str__(self) -> str:
        return f"{self.inner}, corrected by " + " + ".join(f"{one.step:.0%} {one.name}" for one in self.corrections)
