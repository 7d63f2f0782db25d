"""A fitted blend, complete enough to be applied to fresh predictions anywhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kaggle_blend.codec import from_json, to_json
from kaggle_blend.ensemble.combiners import Combiner
from kaggle_blend.ensemble.decision import Decision
from kaggle_blend.ensemble.matrix.blocks import LazyPredictions, LinkedLoader
from kaggle_blend.ensemble.methods.estimator import EstimatorCombiner, learner_in
from kaggle_blend.ensemble.rescaling import Rescalings, rescaled
from kaggle_blend.ensemble.summaries import InputSummary
from kaggle_blend.errors import BlendError, format_list
from kaggle_blend.features.blend_encodings import FeatureEncoding, encoding_from_json
from kaggle_blend.lazy import pd
from kaggle_blend.parallel import single_threaded_blas
from kaggle_blend.postprocess.rules import RULE_TYPES, Clip, DecisionRule, PerTarget, target_rules
from kaggle_blend.tasks.codecs import task_from_json, task_to_json
from kaggle_blend.tasks.ground_truth import group_means
from kaggle_blend.tasks.prediction_types import Output

# Gives some columns of the named model's `(rows, columns)` predictions.
Loader = Callable[[str, slice], np.ndarray]
MAX_DESCRIBED_OUTPUTS = 8
# With many outputs, a model is read so many columns at a time and not once for each.
COLUMNS_PER_READ, MAX_READ_VALUES = 64, 50_000_000


class Share(NamedTuple):
    """Which combiner blends an output. It is applied to `(predictions - offset) / scale`."""

    combiner: int
    offset: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Recipe(Decision):
    """Models are blended as `prediction`, which has one of `shares` for each of its outputs.

    `inputs` says what each input looked like, if that is known.
    """

    method: str
    names: list[str]
    combiners: list[Combiner]
    shares: list[Share]
    rescalings: Rescalings = field(default_factory=dict)
    encoding: FeatureEncoding | None = None
    inputs: dict[str, InputSummary] = field(default_factory=dict)

    @property
    def used(self) -> list[str]:
        uses = np.any([combiner.uses(len(self.names)) for combiner in self.combiners], axis=0)
        return [name for name, used in zip(self.names, uses, strict=True) if used]

    @property
    def estimator(self) -> EstimatorCombiner | None:
        """The first scikit-learn meta-learner, which a file cannot hold."""
        found = (learner_in(combiner, range(len(self.names))) for combiner in self.combiners)
        return next((learner for learner, _ in filter(None, found)), None)

    @property
    def passes_through(self) -> bool:
        """Whether a lone model's output is on the model's own scale."""
        return not self.prediction.on_class_scale and not self.rescalings.keys() & self.used

    @property
    def _has_own_combiners(self) -> bool:
        return self.shares == [Share(place) for place in range(len(self.shares))]

    @property
    def _rules(self) -> list[DecisionRule]:
        """One for each target, unless the rule sees them all."""
        if self.rule == Clip():
            return [self.rule] * len(self.task.targets)
        return target_rules(self.rule)

    @property
    def _output_names(self) -> tuple[str, ...]:
        if len(self.shares) == len(self.task.targets):
            return self.task.targets
        return self.prediction.column_names

    def weights(self) -> dict[str, float] | None:
        """Each model's, averaged over the outputs."""
        weights = [combiner.model_weights() for combiner in self.combiners]
        if any(of_combiner is None for of_combiner in weights):
            return None
        mean = np.array([weights[one.combiner] for one in self.shares]).mean(axis=0)
        return dict(zip(self.names, mean.tolist(), strict=True))

    def output(
        self,
        load: Loader,
        features: Any = None,
        units: np.ndarray | None = None,
        linked: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """`(rows, columns)` before the decision rule. Rows with one code in `units` are averaged first.

        `linked` may have some models' `(columns, rows)` through the link already.
        """
        if self.encoding and features is None:
            raise BlendError(
                f"The blend was fitted with features ({format_list(self.encoding.names)}). "
                "Pass the same columns for these rows in features=."
            )
        encoded = None
        if self.encoding:
            encoded = self.encoding.encode(pd.DataFrame(features))
        if len(self.shares) > 1:
            load = _ReadAhead(load, len(self.names))

        def encode(name: str, output: Output, share: Share) -> np.ndarray:
            values = load(name, output.columns)
            if encoded is not None and len(encoded) != len(values):
                raise BlendError(f"features has {len(encoded):,} rows, but {name!r} has {len(values):,}. Match them.")
            if units is not None:
                values = group_means(values, units)
            if name in self.rescalings:
                values = rescaled(values, self.rescalings[name][output.columns])
            if not output.prediction.holds_probabilities:
                values = output.prediction.encode(values.astype(float, copy=False))
            if share == Share(share.combiner):
                return values
            return (values - share.offset) / share.scale

        def loader(name: str, output: Output, share: Share) -> Callable[[], np.ndarray]:
            plain = partial(encode, name, output, share)
            is_unchanged = units is None and name not in self.rescalings and share == Share(share.combiner)
            if linked and name in linked and is_unchanged:
                return LinkedLoader(plain, output.prediction.link, linked[name][output.columns])
            return plain

        columns = []
        with single_threaded_blas():
            for output, share in zip(self.prediction.outputs, self.shares, strict=True):
                loaders = [loader(name, output, share) for name in self.names]
                blended = self.combiners[share.combiner].combine(LazyPredictions(loaders, encoded))
                columns.append(blended * share.scale + share.offset)
        return self.prediction.decode(np.concatenate(columns).T)

    def __str__(self) -> str:
        combiners = [str(self.combiners[share.combiner]) for share in self.shares]
        if len(self._rules) == len(combiners) == len(self.combiners) <= MAX_DESCRIBED_OUTPUTS:
            parts = [", then ".join(filter(None, pair)) for pair in zip(combiners, map(str, self._rules), strict=True)]
            named = [f"{name}: {part}" for name, part in zip(self._output_names, parts, strict=True)]
            text = "\n".join(named if parts[1:] else parts)
        elif len(self.combiners) == 1:
            text = ", then ".join(filter(None, [f"{combiners[0]}, shared by {len(combiners)} targets", str(self.rule)]))
        else:
            lines = [f"{name}: {part}" for name, part in zip(self._output_names, combiners, strict=True)]
            more = len(lines) - MAX_DESCRIBED_OUTPUTS
            rest = [f"and {more} more" if more > 0 else "", str(self.rule) and f"then {self.rule}"]
            text = "\n".join(filter(None, [*lines[:MAX_DESCRIBED_OUTPUTS], *rest]))
        scaled = [name for name in self.used if name in self.rescalings]
        if scaled and self.prediction.holds_probabilities:
            text += f"\nscores made probabilities: {format_list(scaled, 4)}"
        return text

    def to_json(self) -> dict[str, Any]:
        from kaggle_blend.ensemble.combiner_types import COMBINER_TYPES

        space = "plain"
        if self.prediction.on_class_scale:
            space = "class scale"
        elif self.prediction.in_log_space:
            space = "log1p"
        fields: dict[str, Any] = {
            "method": self.method,
            "metric": self.metric,
            "needs": self.response,
            "names": self.names,
            "space": space,
            "task": task_to_json(self.task),
            "combiners": to_json(self.combiners, list[Combiner], types=COMBINER_TYPES),
            "rules": to_json(self._rules, list[DecisionRule], types=RULE_TYPES),
            "features": self.encoding and self.encoding.to_json(),
            "spread": self.spread,
            "inputs": to_json(self.inputs, dict[str, InputSummary]),
        }
        if not self._has_own_combiners:
            fields["shares"] = [[share.combiner, share.offset, share.scale] for share in self.shares]
        if self.rescalings:
            fields["rescalings"] = to_json(self.rescalings, Rescalings)
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Recipe:
        from kaggle_blend.ensemble.combiner_types import COMBINER_TYPES

        task = task_from_json(fields["task"], fields["space"] == "log1p")
        rules: list[DecisionRule] = from_json(fields["rules"], list[DecisionRule], types=RULE_TYPES)
        shares = fields.get("shares") or [[place] for place in range(len(fields["combiners"]))]
        return cls(
            method=fields["method"],
            metric=fields["metric"],
            response=fields["needs"],
            names=fields["names"],
            task=task,
            prediction=task.prediction.for_width(1) if fields["space"] == "class scale" else task.prediction,
            combiners=from_json(fields["combiners"], list[Combiner], types=COMBINER_TYPES),
            shares=[Share(*share) for share in shares],
            rule=PerTarget(rules, list(map(task.prediction.columns_of, range(len(rules))))) if rules[1:] else rules[0],
            rescalings=from_json(fields.get("rescalings", {}), Rescalings),
            encoding=encoding_from_json(fields["features"]),
            spread=fields["spread"],
            inputs=from_json(fields.get("inputs", {}), dict[str, InputSummary]),
        )


class _ReadAhead:
    """A loader of single columns, asked for in order, that reads the next ones with them."""

    def __init__(self, load: Loader, models: int) -> None:
        self.load, self.models = load, models
        self.held: dict[str, tuple[int, np.ndarray]] = {}

    def __call__(self, name: str, columns: slice) -> np.ndarray:
        start, values = self.held.get(name, (0, np.empty((0, 0))))
        if not start <= columns.start < start + values.shape[1]:
            count = 1
            if values.size:
                count = int(np.clip(MAX_READ_VALUES // (self.models * len(values)), 1, COLUMNS_PER_READ))
            start, values = columns.start, self.load(name, slice(columns.start, columns.start + count))
            self.held[name] = start, values
        return values[:, columns.start - start, None]
