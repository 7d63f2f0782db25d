"""All the models' out-of-fold predictions, held once, with what they are scored against."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from kaggle_blend.ensemble.features import FeatureEncoding
from kaggle_blend.ensemble.matrix.storage import Matrix, RowSelection
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.folds import Folds
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.parallel import thread_map
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.postprocess.threshold_search import clip_to_target
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import flat
from kaggle_blend.tasks.transforms import Space

MAX_FLOAT64_VALUES = 10_000_000
# Beyond this ratio of a target's size to its spread, float32 would round away real differences.
FLOAT32_HEADROOM = 100
# Single models' thresholds are fitted to so many rows between them, and to at least so many each. Those of the
# best few are then fitted again to every row.
RULE_ROWS, MIN_RULE_ROWS, EXACT_MODELS = 3_000_000, 5_000, 3


def matrix_type(models: int, truth: GroundTruth, space: Space) -> np.dtype:
    is_small = models * space.width * len(truth) <= MAX_FLOAT64_VALUES
    if truth.task.kind == "regression" and not is_small:
        y = space.encode(truth.y[:: max(1, len(truth) // 10_000)])
        if np.any(np.abs(y.mean(axis=0)) > FLOAT32_HEADROOM * y.std(axis=0)) or not 1e-12 < y.std() < 1e12:
            return np.dtype(np.float64)
    return np.dtype(np.float64 if is_small else np.float32)


def fill(row: np.ndarray, values: np.ndarray, order: np.ndarray) -> None:
    """Copy a model's `(train rows, columns)` into its `(columns, rows)` of an owned matrix."""
    for column, source in zip(row, values.T, strict=True):
        source.astype(row.dtype, copy=False).take(order, out=column, mode="wrap")


@dataclass(frozen=True)
class FoldSplit:
    """One fold of the cross-fit: what may be learnt from, what is held out, and the held-out rows."""

    training: FoldMask
    held: FoldMask
    rows: slice


@dataclass(eq=False)
class OOFDataset:
    """Row i of `matrix` and of `truth` is train row `order[i]`: the validated rows, fold after fold."""

    names: list[str]
    matrix: Matrix
    truth: GroundTruth
    folds: Folds
    order: np.ndarray
    bounds: np.ndarray
    metric: Scorer
    space: Space
    features: pd.DataFrame | None = None
    known_scores: dict[str, float] = field(default_factory=dict)
    # Gives the named model's `(train rows, columns)` as they came, untouched by the space or by float32.
    load_oof: Callable[[str], np.ndarray] | None = None
    _rules: dict[str, list[list[DecisionRule]]] = field(default_factory=dict, init=False)

    @cached_property
    def encoding(self) -> FeatureEncoding | None:
        return None if self.features is None else FeatureEncoding.of(self.features)

    @cached_property
    def problems(self) -> list[BlendProblem]:
        features = self.encoding.encode(self.features)[self.order] if self.encoding else None
        cv_folds = np.searchsorted(self.bounds, self._piece_bounds[:-1], "right") - 1
        task, shared = self.truth.task, (self._piece_bounds, cv_folds, self.metric, self.space, features)
        return [
            BlendProblem(self.names, self.matrix.columns(task.columns_of(target)), truth, *shared)
            for target, truth in enumerate(self.truth.by_target())
        ]

    @cached_property
    def _training_ends(self) -> np.ndarray:
        return self.folds.training_ends(self.order, self.bounds[:-1])

    @cached_property
    def _piece_bounds(self) -> np.ndarray:
        return np.union1d(self.bounds, self._training_ends) if self.folds.gap else self.bounds

    @property
    def first_scored_fold(self) -> int:
        """In time order, the first fold has no earlier one for a blend to learn from."""
        return int(np.count_nonzero(self._training_ends == 0)) if self.folds.in_time_order else 0

    @cached_property
    def splits(self) -> list[FoldSplit]:
        starts, splits = self._piece_bounds[:-1], []
        for fold in range(self.first_scored_fold, len(self.bounds) - 1):
            start, stop = self.bounds[fold : fold + 2].tolist()
            held = (start <= starts) & (starts < stop)
            training = starts < self._training_ends[fold] if self.folds.in_time_order else ~held
            splits.append(FoldSplit(training, held, slice(start, stop)))
        return splits

    @property
    def scored_rows(self) -> slice:
        return slice(int(self.bounds[self.first_scored_fold]), None)

    def values(self, name: str, rows: RowSelection = slice(None)) -> np.ndarray:
        """One model's `(columns, rows)` in the blend's space."""
        return self.matrix.select([self.names.index(name)]).block(rows)[0]

    def decided(self, name: str) -> list[np.ndarray]:
        """What is scored of one model, for each target, under rules that are cross-fitted as a blend's are."""
        outputs = self._outputs(name)
        if self.metric.needs not in ("values", "labels"):
            return [self.metric.plain_rule(self.truth, output).apply(output) for output in outputs]
        if name not in self._rules:
            self._rules[name] = self._fit_rules(outputs, self._rows_per_rule)
        # Rows before the first scored fold go with it.
        cuts = [split.rows.start for split in self.splits[1:]]
        return [
            np.concatenate([rule.apply(part) for rule, part in zip(rules, np.split(output, cuts), strict=True)])
            for rules, output in zip(self._rules[name], outputs, strict=True)
        ]

    def _outputs(self, name: str) -> list[np.ndarray]:
        values = self.values(name)
        decoded = self.space.decode(values if self.metric.needs == "ranking" else values.astype(float, copy=False))
        return [flat(decoded[self.truth.task.columns_of(target)].T) for target in range(len(self.problems))]

    @property
    def _rows_per_rule(self) -> int:
        return max(MIN_RULE_ROWS, RULE_ROWS // (len(self.names) * len(self.splits) * len(self.problems)))

    @cached_property
    def _clips(self) -> list[list[DecisionRule]]:
        """They depend on the target alone, so all models share them."""
        return [
            [clip_to_target(problem.truth.take(problem.rows_of(split.training))) for split in self.splits]
            for problem in self.problems
        ]

    def _fit_rules(self, outputs: list[np.ndarray], max_rows: int) -> list[list[DecisionRule]]:
        """For each target and split."""
        if self.metric.needs == "values":
            return self._clips
        first = self.problems[0]
        samples = first.cached(
            ("rule rows", max_rows),
            lambda: [_thinned(first.rows_of(split.training), max_rows) for split in self.splits],
        )
        return [
            [self.metric.fit_rule(problem.truth.take(rows), output[rows]) for rows in samples]
            for problem, output in zip(self.problems, outputs, strict=True)
        ]

    def _needs_no_rule(self, name: str) -> bool:
        """Whether the model scores the same here as on its own."""
        if self.metric.needs != "values":
            return self.metric.needs != "labels"
        values = self.values(name)
        ends = self.space.decode(np.column_stack([values.min(axis=1), values.max(axis=1)]))
        return all(
            np.array_equal(clip.apply(own), own) for own, clips in zip(ends, self._clips, strict=True) for clip in clips
        )

    def _score(self, name: str) -> float:
        if name in self.known_scores and not self.first_scored_fold and self._needs_no_rule(name):
            return self.known_scores[name]
        return self.metric.score_decided(self.truth, self.decided(name), self.scored_rows)

    @cached_property
    def model_scores(self) -> pd.Series:
        """Each model's score on the rows where a blend is scored, and under the same kind of rule. Best first."""

        def best_first(scores: pd.Series) -> pd.Series:
            return scores.sort_values(ascending=not self.metric.greater_is_better, kind="stable")

        def exact_score(name: str) -> float:
            self._rules[name] = self._fit_rules(self._outputs(name), len(self.truth))
            return self._score(name)

        scores = best_first(pd.Series(list(thread_map(self._score, self.names)), self.names, name=self.metric.name))
        exact: list[str] = []
        was_thinned = self.metric.needs == "labels" and self._rows_per_rule < len(self.truth)
        while was_thinned and scores.index[0] not in exact:
            leaders = [name for name in scores.index if name not in exact][:EXACT_MODELS]
            scores[leaders] = list(thread_map(exact_score, leaders))
            scores, exact = best_first(scores), exact + leaders
        return scores

    def in_file_order(self, values: np.ndarray, rows: slice) -> np.ndarray:
        """Spread values for some of the panel's rows over the train rows, with NaN elsewhere."""
        spread = np.full((len(self.folds.numbers), *values.shape[1:]), np.nan)
        spread[self.order[rows]] = values
        return spread


def _thinned(rows: RowSelection, max_rows: int) -> RowSelection:
    every = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    if len(every) <= max_rows:
        return rows
    # Not a fixed stride, which could fall in step with a pattern in the rows.
    return every[np.sort(np.random.default_rng(0).choice(len(every), max_rows, replace=False, shuffle=False))]
