"""The blocks of terms that add up to a stack's scores.

Scores and their gradients are `(columns, fits, rows)`, and the models' values `(models, columns, rows)`, on the
link's scale. A block's `basis` is whatever it needs of the models' mean score, which for several classes comes as
probabilities. Scores are linear in the coefficients, so the Hessian is `J' W J`, and each block gives its rows of `J`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import Clips, InMemoryBlock, PredictionSource
from kaggle_blend.ensemble.optim.curves import Curve
from kaggle_blend.tasks.links import Link

# These scale the terms, and so set how hard the one penalty holds each of them.
CLASS_MIXING_SCALE, CLASS_INTERACTION_SCALE, INTERACTION_SCALE = 3.6, 1.4, 0.7
# Class mixing has a parameter for each pair of classes.
MAX_MIXED_CLASSES = 12


class SharedTerms(ABC):
    """Weighted sums of the models, with the same coefficients for every column.

    The design takes all blocks' sums in one product, between `model_weights` and `forward`, and their
    transposes in another, between `row_weights` and `backward`.
    """

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def basis(self, mean_score: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def model_weights(self, coefs: np.ndarray) -> np.ndarray:
        """`(fits, models)`, for `(fits, size)` coefficients."""

    @abstractmethod
    def forward(self, sums: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The block's part of the scores."""

    def row_weights(self, gradients: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """`forward` scales each row, and so is its own transpose."""
        return self.forward(gradients, basis)

    @abstractmethod
    def backward(self, by_model: np.ndarray) -> np.ndarray:
        """The gradient `(fits, size)`, from that in the model weights."""

    @abstractmethod
    def jacobian(self, values: np.ndarray, basis: np.ndarray, reference: np.ndarray, out: np.ndarray) -> None:
        """Fill `(size, columns, rows)`."""


@dataclass(frozen=True)
class Weights(SharedTerms):
    """A weight for each model."""

    models: int

    @property
    def size(self) -> int:
        return self.models

    def basis(self, mean_score: np.ndarray) -> np.ndarray:
        return mean_score

    def model_weights(self, coefs: np.ndarray) -> np.ndarray:
        return coefs

    def forward(self, sums: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return sums

    def backward(self, by_model: np.ndarray) -> np.ndarray:
        return by_model

    def jacobian(self, values: np.ndarray, basis: np.ndarray, reference: np.ndarray, out: np.ndarray) -> None:
        """Less the `reference`, which keeps near-copies apart in float32. `fold_reference` adds it back."""
        np.subtract(values, reference, out=out)


@dataclass(frozen=True, eq=False)
class Interactions(SharedTerms):
    """The weights drift with the mean score, along the principal `components` of the models' disagreement."""

    components: np.ndarray
    curve: Curve | None

    @property
    def size(self) -> int:
        return len(self.components)

    def basis(self, mean_score: np.ndarray) -> np.ndarray:
        if self.curve is None:
            return CLASS_INTERACTION_SCALE * (mean_score - 1 / len(mean_score))
        return INTERACTION_SCALE * self.curve.gate(mean_score)

    def model_weights(self, coefs: np.ndarray) -> np.ndarray:
        return coefs @ self.components

    def forward(self, sums: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return sums * basis[:, None]

    def backward(self, by_model: np.ndarray) -> np.ndarray:
        return by_model @ self.components.T

    def jacobian(self, values: np.ndarray, basis: np.ndarray, reference: np.ndarray, out: np.ndarray) -> None:
        projected = self.components.astype(values.dtype) @ values.transpose(1, 0, 2)
        np.multiply(projected.transpose(1, 0, 2), basis, out=out)


class ColumnTerms(ABC):
    """Features of a row, for which each column has coefficients of its own.

    Here coefficients, scores and gradients have one first axis, which runs over the columns and then the fits.
    """

    @property
    @abstractmethod
    def size(self) -> int:
        """For one column."""

    @abstractmethod
    def basis(self, mean_score: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def forward(self, columns: PredictionSource, coefs: np.ndarray, basis: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def backward(self, block: InMemoryBlock, gradients: np.ndarray, basis: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def jacobian(self, block: InMemoryBlock, basis: np.ndarray) -> np.ndarray:
        """`(size, rows)`."""


@dataclass(frozen=True)
class Calibration(ColumnTerms):
    """The intercept, then the `curve` of the mean score, or the probabilities of `mixed_classes`."""

    unit: float
    curve: Curve | None = None
    mixed_classes: int = 0

    @property
    def size(self) -> int:
        return 1 + (self.curve.size if self.curve else 0) + self.mixed_classes

    def basis(self, mean_score: np.ndarray) -> np.ndarray:
        features = np.empty((self.size, mean_score.shape[1]), mean_score.dtype)
        features[0] = self.unit
        if self.mixed_classes:
            features[1:] = CLASS_MIXING_SCALE * mean_score
        elif self.curve:
            self.curve.features(mean_score, out=features[1:])
            features[1:] *= self.unit
        return features

    def forward(self, columns: PredictionSource, coefs: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return coefs.astype(basis.dtype) @ basis

    def backward(self, block: InMemoryBlock, gradients: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return (gradients @ basis.T).astype(float)

    def jacobian(self, block: InMemoryBlock, basis: np.ndarray) -> np.ndarray:
        return basis


@dataclass(frozen=True, eq=False)
class CrossClass(ColumnTerms):
    """Each class draws on the principal `components`, `(size, models, classes)`, of what is said of every class."""

    components: np.ndarray
    link: Link
    clips: Clips

    @property
    def size(self) -> int:
        return len(self.components)

    def basis(self, mean_score: np.ndarray) -> np.ndarray:
        return mean_score

    def forward(self, columns: PredictionSource, coefs: np.ndarray, basis: np.ndarray) -> np.ndarray:
        return columns.crossed_sums(self.link, np.tensordot(coefs, self.components, 1), self.clips)

    def backward(self, block: InMemoryBlock, gradients: np.ndarray, basis: np.ndarray) -> np.ndarray:
        by_value = gradients @ block.view(self.link, self.clips).reshape(-1, gradients.shape[1]).T
        return by_value @ self.components.reshape(self.size, -1).T

    def jacobian(self, block: InMemoryBlock, basis: np.ndarray) -> np.ndarray:
        return block.crossed_sums(self.link, self.components, self.clips)
