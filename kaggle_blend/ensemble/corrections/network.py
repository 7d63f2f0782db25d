"""A small network that gives each cell an offset, and a weight for each of the models' distances.

It minimises the blend's own loss by AdamW (Loshchilov and Hutter, 2019) for a fixed number of epochs. It is not
meant to converge: stopping early is what regularises it.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np

from kaggle_blend.ensemble.corrections.inputs import Inputs
from kaggle_blend.ensemble.corrections.learner import Residuals, Rows
from kaggle_blend.ensemble.corrections.packing import EACH_PACKED, PACKED

HIDDEN = 64, 32
EPOCHS, MIN_BATCHES, MAX_BATCH_CELLS = 6, 100, 512
LEARNING_RATE, WARM_UP, WEIGHT_DECAY = 2.5e-3, 0.1, 1.2
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
# The size of a distance's term beside the offset, and the most standard deviations that an input may have.
GATE, INPUT_CLIP = 0.3, 5
SCALING_CELLS, PREDICTED_CELLS = 50_000, 8_192


@dataclass(frozen=True)
class Network:
    """`center` and `whitening` standardise the predictions. The output is in units of `unit`.

    `layers` are the first layer's weights for the predictions, for the original columns and for the class, and
    then each later layer's weights and bias.
    """

    stored_name = "network"

    center: Annotated[np.ndarray, PACKED]
    whitening: Annotated[np.ndarray, PACKED]
    layers: Annotated[list[np.ndarray], EACH_PACKED]
    unit: float

    def standardized(self, predictions: np.ndarray) -> np.ndarray:
        return ((predictions - self.center) @ self.whitening).clip(-INPUT_CLIP, INPUT_CLIP)

    def forward(self, predictions: np.ndarray, shared: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The output for `(columns, rows, inputs)` and `(rows, inputs)`, and each hidden layer's `(cells, units)`."""
        of_predictions, of_shared, of_class, *later = self.layers
        values = (predictions @ of_predictions + shared @ of_shared + of_class[:, None]).reshape(
            -1, of_predictions.shape[1]
        )
        hidden = []
        for weights, bias in zip(later[::2], later[1::2], strict=True):
            hidden.append(np.maximum(values, 0, out=values))
            values = values @ weights + bias
        values = values.reshape(*predictions.shape[:2], -1)
        return values[..., 0] + GATE * np.einsum("cri,cri->cr", values[..., 1:], predictions[..., 2:]), hidden

    def backward(
        self, predictions: np.ndarray, shared: np.ndarray, hidden: list[np.ndarray], gradient: np.ndarray
    ) -> list[np.ndarray]:
        """The gradient for each of `layers`, from that for the output."""
        predictions, error = predictions.reshape(gradient.size, -1), gradient.reshape(-1, 1)
        error = np.hstack([error, GATE * error * predictions[:, 2:]])
        later: list[np.ndarray] = []
        for values, weights in zip(hidden[::-1], self.layers[3::2][::-1], strict=True):
            later = [values.T @ error, error.sum(axis=0), *later]
            error = (error @ weights.T) * (values > 0)
        by_class = error.reshape(*gradient.shape, -1)
        return [predictions.T @ error, shared.T @ by_class.sum(axis=0), by_class.sum(axis=1), *later]

    def predict(self, inputs: Inputs, rows: Rows = slice(None)) -> np.ndarray:
        every = np.arange(inputs.scores.shape[1])[rows]
        parts = np.array_split(every, 1 + len(every) * len(inputs.scores) // PREDICTED_CELLS)
        outputs = [self.forward(self.standardized(inputs.predictions[:, p]), inputs.expanded[p])[0] for p in parts]
        return self.unit * np.concatenate(outputs, axis=1, dtype=float)


def fit_network(inputs: Inputs, rows: np.ndarray, residuals: Residuals, seed: int) -> Network:
    rng, classes = np.random.default_rng(seed), len(inputs.scores)
    predictions = inputs.predictions[:, rows]
    center, whitening = _standardization(
        predictions[:, :: 1 + predictions[..., 0].size // SCALING_CELLS].reshape(-1, predictions.shape[2])
    )
    coef, layers = _initial_layers(rng, whitening.shape[1], inputs.expanded.shape[1], classes)
    network = Network(center, whitening, layers, residuals.unit)
    predictions = network.standardized(predictions)
    size = max(1, min(len(rows) // MIN_BATCHES, MAX_BATCH_CELLS // classes))
    batches = np.concatenate([rng.permutation(len(rows))[len(rows) % size :] for _ in range(EPOCHS)]).reshape(-1, size)
    mean, square = np.zeros((2, len(coef)), np.float32)
    for step, batch in enumerate(batches, 1):
        seen = predictions[:, batch], inputs.expanded[rows[batch]]
        output, hidden = network.forward(*seen)
        error = residuals.value_and_gradient(network.unit * output, batch)[1]
        error = (error / (network.unit * residuals.curvature * output.size)).astype(np.float32)
        gradient = np.concatenate(network.backward(*seen, hidden, error), axis=None)
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - SQUARE_MOMENTUM) * (gradient * gradient - square)
        done = step / len(batches)
        rate = LEARNING_RATE * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        coef *= 1 - rate * WEIGHT_DECAY
        coef -= rate * (1 - SQUARE_MOMENTUM**step) ** 0.5 * mean / (np.sqrt(square) + 1e-8)
    return network


def _standardization(predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score and the spread are scaled. The distances are whitened, since similar models differ only a little."""
    center = predictions.mean(axis=0, dtype=float)
    apart = predictions - center
    variances, components = np.linalg.eigh(apart[:, 2:].T @ apart[:, 2:] / len(apart))
    # The blend is nearly a sum of the models, so one direction holds next to nothing, and copies make more.
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])
    kept = kept[kept > 0]
    whitening = np.zeros((len(center), 2 + len(kept)))
    whitening[[0, 1], [0, 1]] = [1 / size if size else 0 for size in apart[:, :2].std(axis=0)]
    whitening[2:, 2:] = components[:, kept] / np.sqrt(variances[kept])
    return center.astype(np.float32), whitening.astype(np.float32)


def _initial_layers(
    rng: np.random.Generator, per_class: int, shared: int, classes: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """All coefficients, and the layers as views of them. The last layer is zero, so the fit starts at the blend."""
    first = [rng.normal(0, (per_class + shared) ** -0.5, (count, HIDDEN[0])) for count in (per_class, shared)]
    layers = [*first, rng.normal(0, 0.3 * (classes > 1), (classes, HIDDEN[0]))]
    for before, after in pairwise(HIDDEN):
        layers += [rng.normal(0, before**-0.5, (before, after)), np.zeros(after)]
    layers += [np.zeros((HIDDEN[-1], per_class - 1)), np.zeros(per_class - 1)]
    coef = np.concatenate(layers, axis=None, dtype=np.float32)
    views = np.split(coef, np.cumsum([layer.size for layer in layers])[:-1])
    return coef, [view.reshape(layer.shape) for view, layer in zip(views, layers, strict=True)]
