"""From a blend's output to what is scored, and to what a model would have given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.scorer import Response
from kaggle_blend.postprocess.rules import Clip, DecisionRule
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat
from kaggle_blend.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class Decision:
    """An output is `(rows, columns)` of `prediction`, before `rule`. `spread` is its error on the class scale."""

    metric: str
    response: Response
    task: Task
    prediction: PredictionType
    rule: DecisionRule
    spread: float | None = None

    @property
    def gives_labels(self) -> bool:
        return self.response in ("labels", "top")

    def decide(self, output: np.ndarray) -> np.ndarray:
        """What the metric scores, with classes as codes."""
        return self.rule.apply(flat(output))

    def as_model(self, output: np.ndarray) -> np.ndarray:
        """As a base model would give them: probabilities, or values in the target's units."""
        if self.gives_labels:
            return flat(self.prediction.to_model(output))
        return self.decide(output)

    def from_model(self, values: np.ndarray) -> tuple[Self, np.ndarray]:
        """The way back from `as_model`: an output, and what decides it, less a rule that is in it already."""
        output = values.reshape(len(values), -1)
        if not self.gives_labels:
            return replace(self, rule=Clip()), output
        if self.prediction.on_class_scale:
            return self, self.prediction.encode(output)
        return self, output

    def probabilities(self, output: np.ndarray) -> np.ndarray:
        if not self.task.classes:
            raise BlendError(f"A blend for {self.metric} has no probabilities. Call predict.")
        if self.spread is None:
            return self.as_model(output).clip(0, 1)
        from scipy.special import ndtr

        below = ndtr((np.arange(len(self.task.classes) - 1) + 0.5 - output) / self.spread)
        return np.diff(below, prepend=0, append=1, axis=1)
