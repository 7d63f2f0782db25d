"""The slips that people make in test predictions, and how to undo each. The audit and replay try the same ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kaggle_blend.io.arrays import to_numpy
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import ModelInfo
from kaggle_blend.store.models import ModelSource, PredictionSet
from kaggle_blend.tasks.links import inverse_link
from kaggle_blend.tasks.prediction_types import PredictionType


@dataclass(frozen=True)
class Repair:
    """`slip` completes "the predictions are", and `cure` "they were". `apply` takes `(rows, columns)`.

    A slip `is_like_drift` if other rows could as well give all the models such predictions, as with fewer positives.
    """

    code: str
    slip: str
    cure: str
    apply: Callable[[np.ndarray], np.ndarray]
    is_like_drift: bool = False


@dataclass(frozen=True)
class RepairedModel:
    """A model whose test predictions are repaired as they are read. Its file stays as it is."""

    source: ModelSource
    repair: Repair

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def info(self) -> ModelInfo:
        return self.source.info

    def read(self) -> PredictionSet:
        arrays = self.source.read()
        assert arrays.test is not None
        return replace(arrays, test=self.repair.apply(arrays.test.astype(float)), fold_tests=None)

    def read_test(self, columns: slice) -> np.ndarray:
        return self.repair.apply(self.source.read_test(slice(None)).astype(float))[:, columns]


def value_repairs(prediction: PredictionType, folds: int) -> Iterator[Repair]:
    """Each changes a row by its own values alone."""

    def scale(slip: str, cure: str, apply: Callable[[np.ndarray], np.ndarray]) -> Repair:
        return Repair("test-scale", slip, cure, apply)

    if prediction.has_spread_columns:
        yield scale("variances for standard deviations", "given their square roots", _with_roots)
    if prediction.target.is_binary:
        yield Repair("classes-swapped", "those of the other class", "taken from 1", lambda values: 1 - values, True)
    if not prediction.has_target_units or prediction.target.is_binary:
        yield Repair("reversed", "of the opposite sign", "negated", np.negative, True)
        yield scale("logits for probabilities", "put through a sigmoid", lambda values: inverse_link(values, "logit"))
        yield scale("probabilities for logits", "turned into logits", _logits)
    if folds > 1:
        yield scale("a sum over folds", f"divided by {folds}", lambda values: values / folds)
        slip = "divided by the number of folds twice"
        yield Repair("test-scale", slip, f"multiplied by {folds}", lambda values: values * folds, True)
    if not prediction.holds_probabilities:
        # Clipped where squares would overflow.
        yield scale("on a log scale", "put through np.expm1", lambda values: np.expm1(values.clip(max=80)))
        yield scale("on a log scale", "put through np.exp", lambda values: np.exp(values.clip(max=80)))
        yield scale("put through np.expm1 twice", "put through np.log1p", lambda values: np.log1p(values.clip(0)))


def _with_roots(values: np.ndarray) -> np.ndarray:
    points, variances = np.array_split(values, 2, axis=1)
    return np.hstack([points, np.sqrt(np.abs(variances))])


def _logits(values: np.ndarray) -> np.ndarray:
    proba = values.clip(1e-12, 1 - 1e-12)
    return np.log(proba / (1 - proba))


def order_repairs(artifacts: Artifacts) -> Iterator[Repair]:
    """For rows that were saved in one of the orders that the files suggest, or put into it once too often."""
    ids = [to_numpy(column) for column in reversed(artifacts.test_rows.ids)]
    orders = {"in reverse order": np.arange(artifacts.manifest.test_rows)[::-1]}
    if ids:
        orders["in the order of their ids"] = np.lexsort(ids)
        orders["in the order of their ids as text"] = np.lexsort([column.astype(str) for column in ids])
    if artifacts.sample_order is not None:
        orders["in the sample submission's order"] = artifacts.sample_order
    for slip, order in orders.items():
        if len(order) == artifacts.manifest.test_rows:
            yield _taking(np.argsort(order), slip)
            yield _taking(order, f"shuffled as if they had been {slip}")


def _taking(rows: np.ndarray, slip: str) -> Repair:
    return Repair("test-misaligned", slip, "put in the test file's order", lambda values: values[rows])
