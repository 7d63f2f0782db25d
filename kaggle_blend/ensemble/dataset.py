"""All the models' out-of-fold predictions, held once, with what they are scored against."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.matrix.repaired import RepairedMatrix, Substitutes
from kaggle_blend.ensemble.matrix.storage import DenseMatrix, Matrix
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.ensemble.rescaling import Rescalings, fit_rescalings, needs_rescaling, rescaled, takes_any_scale
from kaggle_blend.ensemble.subproblems import Subproblem, subproblems
from kaggle_blend.features.blend_encodings import FeatureEncoding, OneHotEncoding, OrdinalEncoding
from kaggle_blend.folds import Folds
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.parallel import thread_map
from kaggle_blend.postprocess.rules import DecisionRule
from kaggle_blend.tasks.ground_truth import GroundTruth, RowSelection, group_means
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat

MAX_FLOAT64_VALUES = 10_000_000
# Beyond this ratio of a target's size to its spread, float32 would round away real differences.
FLOAT32_HEADROOM = 100
# Single models' thresholds are fitted to so many rows between them, and to at least so many each. Those of the
# best few are then fitted again to every row.
RULE_ROWS, MIN_RULE_ROWS, EXACT_MODELS = 3_000_000, 5_000, 3
# Enough to tell scores from probabilities.
SPAN_ROWS = 50_000


def matrix_type(models: int, truth: GroundTruth, prediction: PredictionType) -> np.dtype:
    is_small = models * prediction.width * len(truth) <= MAX_FLOAT64_VALUES
    if prediction.has_target_units and not truth.task.classes and not is_small:
        y = pd.DataFrame(truth.y[:: max(1, len(truth) // 10_000)])
        if prediction.in_log_space:
            y = np.log1p(y)
        if (y.mean().abs() > FLOAT32_HEADROOM * y.std()).any() or not 1e-12 < y.std().max() < 1e12:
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
    prediction: PredictionType
    features: pd.DataFrame | None = None
    known_scores: dict[str, float] = field(default_factory=dict)
    # Gives the named model's `(train rows, columns)` as they came, neither encoded nor rounded to float32.
    load_oof: Callable[[str], np.ndarray] | None = None
    rescalings: Rescalings = field(default_factory=dict)
    # Whether each feature becomes one number, and not a column for each category.
    ordinal_features: bool = False
    # The saved blends that rest on the same models as another input.
    overlapping_blends: frozenset[str] = frozenset()
    # The models whose folds are on one scale here, though not in their files.
    aligned: frozenset[str] = frozenset()
    _rules: dict[str, list[DecisionRule]] = field(default_factory=dict, init=False)
    _subproblems: dict[bool, list[Subproblem]] = field(default_factory=dict, init=False)

    def prepare(self, spans: Mapping[str, tuple[float, float]] | None = None) -> None:
        """Average each unit's rows, and bring scores to one scale. `spans` are the models' lowest and highest values.

        It is called once, and writes over a dense matrix. Models that have `rescalings` already are left as they are.
        """

        def span_of(name: str) -> tuple[float, float]:
            if spans:
                return spans[name]
            some = self.values(name, slice(SPAN_ROWS))
            return some.min(), some.max()

        any_scale = takes_any_scale(self.truth, self.metric.order_only)
        waiting = [name for name in self.names if any_scale and name not in self.rescalings]
        scaled = [name for name in waiting if needs_rescaling(self.truth, span_of(name))]
        if not scaled and self.truth.units is None:
            return
        if not isinstance(self.matrix, DenseMatrix):
            self.matrix = DenseMatrix(self.matrix.block(slice(None)))
        models, units = dict(zip(self.names, self.matrix.values, strict=True)), self.truth.units
        if units is not None:
            for values in models.values():
                values[:] = self.prediction.encode(group_means(self.prediction.decode(values.T), units)).T
        self.rescalings |= fit_rescalings({name: models[name] for name in scaled}, self.truth)

        def rescale(name: str) -> None:
            models[name][:] = rescaled(models[name].T, self.rescalings[name]).T

        list(thread_map(rescale, scaled))

    def select(self, models: Sequence[int]) -> OOFDataset:
        return replace(self, names=[self.names[model] for model in models], matrix=self.matrix.select(models))

    def with_aligned(self, models: Mapping[str, np.ndarray]) -> OOFDataset:
        """With these `(columns, rows)` in place of the named models'."""
        substitutes = Substitutes({self.names.index(name): values for name, values in models.items()})
        return replace(
            self,
            matrix=RepairedMatrix(self.matrix, substitutes),
            known_scores={name: score for name, score in self.known_scores.items() if name not in models},
            load_oof=None,
            aligned=self.aligned.union(models),
        )

    @cached_property
    def encoding(self) -> FeatureEncoding | None:
        if self.features is None or self.features.columns.empty:
            return None
        if self.ordinal_features:
            return OrdinalEncoding.of(self.features)
        return OneHotEncoding.of(self.features)

    @cached_property
    def columns(self) -> list[BlendProblem]:
        """Each output on every row, for predicting. Methods fit `subproblems`."""
        features = None
        if self.encoding:
            features = self.encoding.encode(self.features)[self.order]
        cv_folds = np.searchsorted(self.bounds, self._piece_bounds[:-1], "right") - 1
        truths, shared = self.truth.by_target(), (self._piece_bounds, cv_folds, self.metric)
        make = partial(BlendProblem, self.names, features=features, in_time_order=self.folds.in_time_order)
        return [
            make(self.matrix.columns(one.columns), truths[one.target], *shared, one.prediction)
            for one in self.prediction.outputs
        ]

    def subproblems(self, centre: bool = True) -> list[Subproblem]:
        """`centre` takes each group's mean off order-only scores, which suits a method that is linear in them."""
        centre = centre or self.truth.by is None or self.prediction.has_target_units
        if centre not in self._subproblems:
            found = subproblems(self.columns, self.prediction.outputs, self.truth, self.metric, centre)
            self._subproblems[centre] = found
        return self._subproblems[centre]

    @property
    def problems(self) -> list[BlendProblem]:
        return [one.problem for one in self.subproblems()]

    @cached_property
    def _training_ends(self) -> np.ndarray:
        return self.folds.training_ends(self.order, self.bounds[:-1])

    @cached_property
    def _piece_bounds(self) -> np.ndarray:
        if self.folds.gap:
            return np.union1d(self.bounds, self._training_ends)
        return self.bounds

    @property
    def first_scored_fold(self) -> int:
        """In time order, the first fold has no earlier one for a blend to learn from."""
        if self.folds.in_time_order:
            return int(np.count_nonzero(self._training_ends == 0))
        return 0

    @cached_property
    def splits(self) -> list[FoldSplit]:
        starts, splits = self._piece_bounds[:-1], []
        for fold in range(self.first_scored_fold, len(self.bounds) - 1):
            start, stop = self.bounds[fold : fold + 2].tolist()
            held = (start <= starts) & (starts < stop)
            if self.folds.in_time_order:
                training = starts < self._training_ends[fold]
            else:
                training = ~held
            splits.append(FoldSplit(training, held, slice(start, stop)))
        return splits

    @property
    def scored_rows(self) -> slice:
        return slice(int(self.bounds[self.first_scored_fold]), None)

    def values(self, name: str, rows: RowSelection = slice(None)) -> np.ndarray:
        """One model's `(columns, rows)` as the blend sees them."""
        return self.matrix.select([self.names.index(name)]).block(rows)[0]

    def decided(self, name: str) -> np.ndarray:
        """What is scored of one model, under rules that are cross-fitted as a blend's are."""
        output = self._output(name)
        if not self.metric.fits_rule:
            return self.metric.plain_rule(self.truth, output).apply(output)
        if name not in self._rules:
            self._rules[name] = self._fit_rules(output, self._rows_per_rule)
        # Rows before the first scored fold go with it.
        parts = np.split(output, [split.rows.start for split in self.splits[1:]])
        return np.concatenate([rule.apply(part) for rule, part in zip(self._rules[name], parts, strict=True)])

    def _output(self, name: str) -> np.ndarray:
        values = self.values(name).T
        return flat(self.prediction.decode(values if self.metric.order_only else values.astype(float, copy=False)))

    @property
    def _rows_per_rule(self) -> int:
        return max(MIN_RULE_ROWS, RULE_ROWS // (len(self.names) * len(self.splits) * len(self.columns)))

    def training_rows(self, split: FoldSplit) -> RowSelection:
        return self.columns[0].rows_of(split.training)

    @cached_property
    def target_rules(self) -> list[DecisionRule]:
        """For each split, the rule of a metric whose rule depends on the target alone. All models share them."""
        unread = np.broadcast_to(0.0, (len(self.truth), self.prediction.width))
        truths = (self.truth.take(self.training_rows(split)) for split in self.splits)
        return [self.metric.fit_rule(truth, flat(unread[: len(truth)])) for truth in truths]

    def _fit_rules(self, output: np.ndarray, max_rows: int) -> list[DecisionRule]:
        """One for each split."""
        if not self.metric.rule_reads_output:
            return self.target_rules
        samples = self.columns[0].cached(
            ("rule rows", max_rows),
            lambda: [_thinned(self.training_rows(split), max_rows, self.truth.by) for split in self.splits],
        )
        return [self.metric.fit_rule(self.truth.take(rows), output[rows]) for rows in samples]

    def _needs_no_rule(self, name: str) -> bool:
        """Whether the model scores the same here as on its own."""
        if not self.metric.fits_rule or self.metric.rule_reads_output:
            return not self.metric.fits_rule
        values = self.values(name)
        ends = flat(self.prediction.decode(np.array([values.min(axis=1), values.max(axis=1)])))
        return all(np.array_equal(clip.apply(ends), ends) for clip in self.target_rules)

    def _score(self, name: str) -> float:
        if name in self.known_scores and not self.first_scored_fold and self._needs_no_rule(name):
            return self.known_scores[name]
        return self.metric.score_rows(self.truth, self.decided(name), self.scored_rows)

    @cached_property
    def model_scores(self) -> dict[str, float]:
        """Each model's score on the rows where a blend is scored, and under the same kind of rule. Best first."""

        def best_first(scores: dict[str, float]) -> dict[str, float]:
            names, values = list(scores), np.array(list(scores.values()), float)
            return {names[place]: float(values[place]) for place in np.argsort(-self.metric.sign * values, stable=True)}

        def exact_score(name: str) -> float:
            self._rules[name] = self._fit_rules(self._output(name), len(self.truth))
            return self._score(name)

        scores = best_first(dict(zip(self.names, thread_map(self._score, self.names), strict=True)))
        exact: list[str] = []
        was_thinned = self.metric.rule_reads_output and self._rows_per_rule < len(self.truth)
        while was_thinned and next(iter(scores)) not in exact:
            leaders = [name for name in scores if name not in exact][:EXACT_MODELS]
            scores.update(zip(leaders, thread_map(exact_score, leaders), strict=True))
            scores, exact = best_first(scores), exact + leaders
        return scores

    @property
    def best_model(self) -> str:
        return next(iter(self.model_scores))

    @property
    def best_score(self) -> float:
        return self.model_scores[self.best_model]

    @cached_property
    def plain_mean(self) -> OOFDataset:
        """The models' mean as a dataset's one model, which takes a single pass."""
        equal = Average(np.full(len(self.names), 1 / len(self.names)))
        mean = np.concatenate([column.output(equal.combine, column.all_folds) for column in self.columns])
        return replace(self, names=["mean"], matrix=DenseMatrix(mean[None]), features=None, known_scores={})

    def in_file_order(self, values: np.ndarray, rows: slice) -> np.ndarray:
        """Spread values for some of the dataset's rows over the train rows, with NaN elsewhere."""
        spread = np.full((len(self.folds.numbers), *values.shape[1:]), np.nan)
        spread[self.order[rows]] = values
        return spread


def _thinned(rows: RowSelection, max_rows: int, by: np.ndarray | None) -> RowSelection:
    if isinstance(rows, slice):
        every = np.arange(rows.start, rows.stop)
    else:
        every = rows
    if len(every) <= max_rows:
        return rows
    if by is not None:
        groups = np.random.default_rng(0).permutation(np.unique(by[every]))
        return every[np.isin(by[every], groups[: -(-len(groups) * max_rows // len(every))])]
    # Not a fixed stride, which could fall in step with a pattern in the rows.
    return every[np.sort(np.random.default_rng(0).choice(len(every), max_rows, replace=False, shuffle=False))]
