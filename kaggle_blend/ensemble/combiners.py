"""Fitted combiners: predictions in, one blended `(columns, rows)` out. Each can be written as JSON."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from kaggle_blend.codec import FloatArray, Stored
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions, PredictionSource
from kaggle_blend.ensemble.optim.design import StackDesign
from kaggle_blend.errors import pluralize
from kaggle_blend.tasks.links import inverse_link


class Combiner(ABC):
    @property
    def uses_features(self) -> bool:
        """Whether it reads original columns, if there are any."""
        return False

    @property
    def is_corrected(self) -> bool:
        """Whether one of `thorough`'s learners moves its output."""
        return False

    @abstractmethod
    def combine(self, columns: PredictionSource) -> np.ndarray: ...

    def model_weights(self) -> np.ndarray | None:
        """A weight for each model, if there is such a thing."""
        return None

    def uses(self, models: int) -> np.ndarray:
        return np.ones(models, bool)

    @property
    def stack_share(self) -> float:
        """How much of the output comes from a linear stack."""
        return 0.0

    @property
    def lone_model(self) -> int | None:
        """The model whose predictions come out unchanged, if that is all that happens."""
        return None


@dataclass(frozen=True)
class Average(Combiner):
    """`floor` keeps probabilities inside 0 to 1 where negative weights could push them out.

    `normalize` makes each row's class probabilities add up to 1.
    """

    stored_name = "average"

    weights: FloatArray
    floor: float | None = None
    normalize: bool = True

    def combine(self, columns: PredictionSource) -> np.ndarray:
        weights, used = self.weights, np.flatnonzero(self.weights)
        if len(used) < len(weights) / 2 or isinstance(columns, LazyPredictions):
            weights, columns = weights[used], columns.select(used.tolist())
        output = columns.sums("identity", weights[None])[:, 0].astype(float, copy=False)
        if self.floor is not None:
            output = output.clip(self.floor, 1 - self.floor)
        if self.normalize and len(output) > 1:
            return output / output.sum(axis=0)
        return output

    def model_weights(self) -> np.ndarray:
        return self.weights

    def uses(self, models: int) -> np.ndarray:
        return self.weights != 0

    @property
    def lone_model(self) -> int | None:
        used = np.flatnonzero(self.weights)
        if len(used) == 1:
            return int(used[0])
        return None

    def __str__(self) -> str:
        return f"weighted average of {pluralize(np.count_nonzero(self.weights), 'model')}"


@dataclass(frozen=True)
class LinearCombiner(Combiner):
    stored_name = "linear"

    design: Annotated[StackDesign, Stored(write=StackDesign.to_json, read=StackDesign.from_json)]
    coef: Annotated[FloatArray, Stored(key="theta")]
    alpha: Annotated[float, Stored(key="strength")]

    @property
    def stack_share(self) -> float:
        return 1.0

    def combine(self, columns: PredictionSource) -> np.ndarray:
        scores = self.design.forward(columns, self.coef[None])[0][:, 0]
        return inverse_link(scores.astype(float, copy=False), self.design.link)

    def model_weights(self) -> np.ndarray:
        return self.design.model_weights(self.coef)

    @property
    def settings(self) -> str:
        """In words, for the report."""
        shape = "curved" if self.design.nonlinear else "linear"
        text = f"{shape}, penalty {float(f'{self.alpha:.2g}'):,.10g}"
        if self.design.clips is None:
            return text
        return f"{text}, extreme probabilities kept apart"

    def __str__(self) -> str:
        return f"stack of {pluralize(self.design.models, 'model')}"


@dataclass(frozen=True)
class Mixture(Combiner):
    """`share` of a stack, and the rest of an average."""

    stored_name = "mixture"

    average: Average
    stack: LinearCombiner
    share: float

    @property
    def stack_share(self) -> float:
        return self.share

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return np.sum([share * part.combine(columns) for share, part in self._parts()], axis=0)

    def _parts(self) -> list[tuple[float, Combiner]]:
        return [pair for pair in ((self.share, self.stack), (1 - self.share, self.average)) if pair[0]]

    def model_weights(self) -> np.ndarray:
        return self.share * self.stack.model_weights() + (1 - self.share) * self.average.weights

    def uses(self, models: int) -> np.ndarray:
        return np.any([part.uses(models) for _, part in self._parts()], axis=0)

    def __str__(self) -> str:
        return " + ".join(f"{share:.0%} {part}" for share, part in self._parts())


@dataclass(frozen=True)
class Wrapper(Combiner):
    """Another combiner, with something done to its input or its output."""

    inner: Combiner

    @property
    def uses_features(self) -> bool:
        return self.inner.uses_features

    @property
    def is_corrected(self) -> bool:
        return self.inner.is_corrected

    @property
    def stack_share(self) -> float:
        return self.inner.stack_share

    def model_weights(self) -> np.ndarray | None:
        return self.inner.model_weights()

    def uses(self, models: int) -> np.ndarray:
        return self.inner.uses(models)


@dataclass(frozen=True)
class SubsetCombiner(Combiner):
    """Another combiner, fitted to some of the `among` models."""

    stored_name = "subset"

    models: list[int]
    among: int
    inner: Combiner

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return self.inner.combine(columns.select(self.models))

    def _spread(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros(self.among, values.dtype)
        spread[self.models] = values
        return spread

    def model_weights(self) -> np.ndarray | None:
        weights = self.inner.model_weights()
        if weights is None:
            return None
        return self._spread(weights)

    def uses(self, models: int) -> np.ndarray:
        return self._spread(self.inner.uses(len(self.models)))

    @property
    def uses_features(self) -> bool:
        return self.inner.uses_features

    @property
    def is_corrected(self) -> bool:
        return self.inner.is_corrected

    @property
    def lone_model(self) -> int | None:
        if self.inner.lone_model is None:
            return None
        return self.models[self.inner.lone_model]

    def __str__(self) -> str:
        return str(self.inner)
