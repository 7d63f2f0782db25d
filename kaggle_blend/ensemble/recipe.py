"""A fitted blend, complete enough to be applied to fresh predictions anywhere."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.ensemble.codecs import combiner_from_json, combiner_to_json
from kaggle_blend.ensemble.combiners import Combiner, SubsetCombiner
from kaggle_blend.ensemble.features import FeatureEncoding
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions
from kaggle_blend.ensemble.methods.estimator import EstimatorCombiner
from kaggle_blend.ensemble.summaries import InputSummary
from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.scorer import Needs
from kaggle_blend.parallel import single_threaded_blas
from kaggle_blend.postprocess.rules import DecisionRule, rule_from_json, rule_to_json
from kaggle_blend.tasks.task import Task, flat
from kaggle_blend.tasks.transforms import Space

# Gives some columns of the named model's `(rows, columns)` predictions.
Loader = Callable[[str, slice], np.ndarray]


@dataclass(frozen=True)
class Recipe:
    """A combiner and a decision rule for each target. `spread` is the typical error on the class scale.

    `inputs` says what each input looked like, if that is known.
    """

    method: str
    metric: str
    needs: Needs
    names: list[str]
    space: Space
    combiners: list[Combiner]
    rules: list[DecisionRule]
    encoding: FeatureEncoding | None = None
    spread: float | None = None
    inputs: dict[str, InputSummary] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.space.task

    @property
    def used(self) -> list[str]:
        uses = np.any([combiner.uses(len(self.names)) for combiner in self.combiners], axis=0)
        return [name for name, used in zip(self.names, uses, strict=True) if used]

    @property
    def estimator(self) -> EstimatorCombiner | None:
        """The first target's scikit-learn meta-learner, which a file cannot hold."""
        first = self.combiners[0]
        learner = first.inner if isinstance(first, SubsetCombiner) else first
        return learner if isinstance(learner, EstimatorCombiner) else None

    @property
    def min_format(self) -> int:
        return max(combiner.min_format for combiner in self.combiners)

    def target_weights(self) -> pd.DataFrame | None:
        shares = [combiner.model_weights() for combiner in self.combiners]
        return (
            None if shares[0] is None else pd.DataFrame(dict(zip(self.task.targets, shares, strict=True)), self.names)
        )

    def output(self, load: Loader, features: Any = None) -> np.ndarray:
        """`(rows, columns)` before the decision rule: probabilities, values, or places on the class scale."""
        if self.encoding and features is None:
            raise BlendError("The blend was fitted with features. Pass the same columns for these rows in features=.")
        encoded = self.encoding.encode(pd.DataFrame(features)) if self.encoding else None

        def encode(name: str, columns: slice) -> np.ndarray:
            values = load(name, columns)
            if encoded is not None and len(encoded) != len(values):
                raise BlendError(f"features has {len(encoded):,} rows, but {name!r} has {len(values):,}. Match them.")
            return values if self.space.name == "plain" else self.space.encode(values.astype(float))

        outputs = []
        with single_threaded_blas():
            for target, combiner in enumerate(self.combiners):
                loaders = [partial(encode, name, self.task.columns_of(target)) for name in self.names]
                outputs.append(combiner.combine(LazyPredictions(loaders, encoded)))
        return self.space.decode(np.concatenate(outputs)).T

    def decide(self, output: np.ndarray) -> np.ndarray:
        """What the metric scores, with classes as codes."""
        decided = [rule.apply(flat(output[:, self.task.columns_of(target)])) for target, rule in enumerate(self.rules)]
        return decided[0] if len(decided) == 1 else np.column_stack(decided)

    def as_model(self, output: np.ndarray) -> np.ndarray:
        """As a base model would give them: probabilities, or values in the target's units."""
        return self.decide(output) if self.needs == "values" else flat(self.space.in_target_units(output))

    def probabilities(self, output: np.ndarray) -> np.ndarray:
        if self.task.kind == "regression":
            raise BlendError(f"A blend for {self.metric} has no probabilities. Call predict.")
        if self.spread is None:
            return flat(output).clip(0, 1)
        from scipy.special import ndtr

        below = ndtr((np.arange(len(self.task.classes) - 1) + 0.5 - output) / self.spread)
        return np.diff(below, prepend=0, append=1, axis=1)

    def __str__(self) -> str:
        parts = [", then ".join(filter(None, map(str, pair))) for pair in zip(self.combiners, self.rules, strict=True)]
        if len(parts) == 1:
            return parts[0]
        return "\n".join(f"{target}: {part}" for target, part in zip(self.task.targets, parts, strict=True))

    def to_json(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "metric": self.metric,
            "needs": self.needs,
            "names": self.names,
            "space": self.space.name,
            "task": asdict(self.task),
            "combiners": [combiner_to_json(combiner) for combiner in self.combiners],
            "rules": [rule_to_json(rule) for rule in self.rules],
            "features": self.encoding and self.encoding.categories,
            "spread": self.spread,
            "inputs": {name: asdict(summary) for name, summary in self.inputs.items()},
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Recipe":
        inputs = {name: InputSummary(**summary) for name, summary in fields.get("inputs", {}).items()}
        return cls(
            fields["method"],
            fields["metric"],
            fields["needs"],
            fields["names"],
            Space(fields["space"], Task.from_json(fields["task"])),
            [combiner_from_json(combiner) for combiner in fields["combiners"]],
            [rule_from_json(rule) for rule in fields["rules"]],
            FeatureEncoding(fields["features"]) if fields["features"] else None,
            fields["spread"],
            inputs,
        )
