"""A blend as a function from its models' predictions to its own. It knows nothing of how good it is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.ensemble.summaries import InputSummary
from kaggle_blend.lazy import pd

if TYPE_CHECKING:
    from kaggle_blend.importers.new_rows import RowOrder


@dataclass(frozen=True)
class Predictor:
    """`below` holds the recipes of saved blends among the inputs. `summarize_inputs` is called on first need.

    `former_names` maps the old names of renamed inputs to their present ones.
    """

    recipe: Recipe
    id_names: Sequence[str] = ("id",)
    below: Mapping[str, Recipe] = field(default_factory=dict)
    summarize_inputs: Callable[[], dict[str, InputSummary]] = dict
    former_names: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def summarized(self) -> Recipe:
        """The recipe, with what each input looked like."""
        return replace(self.recipe, inputs=self.recipe.inputs or self.summarize_inputs())

    @property
    def weights(self) -> pd.Series | None:
        weights = self.recipe.weights()
        if weights is None:
            return None
        return pd.Series(weights, name="weight")

    @property
    def models(self) -> list[str]:
        from kaggle_blend.blending.levels import needed_inputs

        return needed_inputs(self.recipe, dict(self.below))

    @property
    def feature_names(self) -> list[str]:
        """The original columns that any level reads."""
        encodings = [recipe.encoding for recipe in (self.recipe, *self.below.values()) if recipe.encoding]
        return list(dict.fromkeys(name for encoding in encodings for name in encoding.names))

    def output(
        self, test: object, features: object, order: RowOrder | None = None, units: np.ndarray | None = None
    ) -> np.ndarray:
        """For fresh rows, before the decision rule. Rows with one code in `units` are averaged."""
        from kaggle_blend.blending.levels import fresh_output
        from kaggle_blend.importers.new_rows import match_rows

        wanted = {*self.models, *self.below, *self.former_names}
        models, others = match_rows("test", test, {"features": features}, self.id_names, order, wanted)
        renamed = {now: models[old] for old, now in self.former_names.items() if old in models}
        models = renamed | models
        return fresh_output(self.summarized, dict(self.below), models, others["features"], units)

    def predict(self, test: object, features: object) -> np.ndarray:
        decided = self.recipe.decide(self.output(test, features))
        if self.recipe.response in ("labels", "top"):
            return self.recipe.task.labels(decided)
        return decided

    def predict_proba(self, test: object, features: object) -> np.ndarray:
        return self.recipe.probabilities(self.output(test, features))
