"""What a built-in model is made of, as its footer keeps it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kaggle_blend.features.steps import FeatureSet
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.registry import make_estimator
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.model_info import MADE_BY
from kaggle_blend.training.cache_key import cache_key
from kaggle_blend.training.data import TrainingData
from kaggle_blend.training.feature_sets import AUTO
from kaggle_blend.training.trial import Trial


def context_of(artifacts: Artifacts) -> ModelContext:
    return ModelContext(artifacts.task, artifacts.metric, artifacts.manifest.train_rows, artifacts.folds.in_time_order)


@dataclass(frozen=True)
class ModelRecipe:
    """`settings` are plain values. `speed` is `ModelContext`'s, and the rest are `Trial`'s. The names are stored."""

    family: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    feature_sets: Sequence[str] = (AUTO,)
    seed: int | None = None
    shares_rounds: bool = False
    speed: float = 1.0
    max_rows: int | None = None

    @classmethod
    def from_footer(cls, footer: Mapping[str, Any]) -> ModelRecipe | None:
        if MADE_BY not in footer:
            return None
        return cls(**footer[MADE_BY]["recipe"])

    def data_digest(self, data: TrainingData, context: ModelContext) -> str:
        """Of all that it learns from, apart from the target and the folds: columns, weights and the loss."""
        objective = data.objective
        functions = [getattr(one, "__name__", None) for one in (objective.weighting, objective.target_scale)]
        saved = [digest for name in self.feature_sets if (digest := data.set_digest(name))]
        return cache_key(data.key, saved, functions, context.classify, context.loss)

    def trial(
        self, name: str, data: TrainingData, feature_sets: tuple[FeatureSet, ...], context: ModelContext
    ) -> Trial:
        return Trial(
            name,
            make_estimator(self.family, replace(context, speed=self.speed), self.settings),
            feature_sets=feature_sets,
            refit=data.refit(None),
            seeds=() if self.seed is None else (self.seed,),
            shares_rounds=self.shares_rounds,
            max_rows=self.max_rows,
            info={MADE_BY: {"recipe": asdict(self), "data": self.data_digest(data, context), "files": data.version}},
        )
