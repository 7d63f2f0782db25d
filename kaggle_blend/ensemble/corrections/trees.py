"""Gradient boosting onward from the blend's scores."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.corrections.inputs import Inputs
from kaggle_blend.ensemble.corrections.learner import Residuals, Rows
from kaggle_blend.ensemble.corrections.packing import pack_text, unpack_text

if TYPE_CHECKING:
    import lightgbm

ROUNDS = 60
CELLS_PER_LEAF, MIN_LEAVES, MAX_LEAVES = 800, 8, 63
SETTINGS = {
    "lambda_l2": 10.0,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    # The fits run side by side, and so give the same trees on any number of cores.
    "num_threads": 1,
    "verbosity": -1,
}
# The models' distances are many and noisy, so trees that see them are held back more.
WITH_MODELS = {"learning_rate": 0.06, "min_data_in_leaf": 100, "feature_fraction": 0.4, "max_bin": 63}
COLUMNS_ALONE = {"learning_rate": 0.08, "min_data_in_leaf": 50, "feature_fraction": 0.7}
# Lines of LightGBM's text format that prediction does not read. They are half of its length.
_STATISTICS = re.compile(r"^(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Trees:
    """`text` is LightGBM's own format. Its output is in units of `unit`."""

    stored_name = "trees"

    text: Annotated[str, Stored(write=pack_text, read=unpack_text)]
    with_models: bool
    unit: float

    @cached_property
    def _booster(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def predict(self, inputs: Inputs, rows: Rows = slice(None)) -> np.ndarray:
        output = self._booster.predict(inputs.table(self.with_models, rows), raw_score=True, num_threads=1)
        return self.unit * np.asarray(output).reshape(len(inputs.scores), -1)


def fit_trees(inputs: Inputs, rows: np.ndarray, residuals: Residuals, seed: int, with_models: bool) -> Trees:
    import lightgbm

    table, unit, curvature = inputs.table(with_models, rows), residuals.unit, residuals.curvature

    def objective(output: np.ndarray, _: lightgbm.Dataset) -> tuple[np.ndarray, np.ndarray]:
        correction = unit * output.reshape(residuals.scores.shape)
        gradient = residuals.value_and_gradient(correction)[1] / (unit * curvature)
        # Where the loss is almost flat, a full Newton step would be far too long.
        hessian = 0.8 * residuals.hessian(correction) / curvature + 0.2 * residuals.weight
        return gradient.ravel(), hessian.ravel()

    leaves = int(np.clip(len(table) // CELLS_PER_LEAF, MIN_LEAVES, MAX_LEAVES))
    settings = SETTINGS | (WITH_MODELS if with_models else COLUMNS_ALONE) | {"num_leaves": leaves, "seed": seed}
    data = lightgbm.Dataset(table, np.zeros(len(table)), params=settings)
    booster = lightgbm.train(settings | {"objective": objective}, data, ROUNDS, keep_training_booster=True)
    text = booster.model_to_string().partition("end of trees")[0] + "end of trees\n"
    return Trees(_STATISTICS.sub("", text), with_models, unit)
