"""One target's blending problem: the prediction matrix, sorted by fold and cut into blocks."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from kaggle_blend.ensemble.matrix.blocks import InMemoryBlock, block_rows
from kaggle_blend.ensemble.matrix.scratch import with_scratch
from kaggle_blend.ensemble.matrix.storage import Matrix
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import GroundTruth, RowSelection
from kaggle_blend.tasks.links import Link
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat

Result = TypeVar("Result")
# A flag for each fold: is it among the rows to fit?
FoldMask = np.ndarray
# Scores a `(columns, rows)` output, with more being better.
RowScorer = Callable[[np.ndarray], float]
Combine = Callable[[InMemoryBlock], np.ndarray]

MIN_THREADED_VALUES = 2_000_000
SCREENING_ROWS = 10_000
# Rows are sampled in runs of one cache line.
RUN = 16


def finite_score(metric: Scorer, truth: GroundTruth, output: np.ndarray) -> float:
    """The signed score under the plain rule. What cannot be scored is worse than anything."""
    found = metric.signed_score(truth, metric.plain_rule(truth, output).apply(output))
    if np.isnan(found):
        return -np.inf
    return found


@dataclass(frozen=True)
class RowChunk:
    """A block's rows, which all belong to one fold."""

    fold: int
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(eq=False)
class BlendProblem:
    """`matrix` is `(models, columns, rows)` as `prediction` encodes it. Fold f has rows `bounds[f]:bounds[f + 1]`.

    Where time folds have a gap, each is cut where a gap begins, so that any training set is a union of the
    pieces. The pieces are the folds here, and `cv_folds` says which of the competition's folds each is from.
    """

    names: Sequence[str]
    matrix: Matrix
    truth: GroundTruth
    bounds: np.ndarray
    cv_folds: np.ndarray
    metric: Scorer
    prediction: PredictionType
    features: np.ndarray | None = None
    in_time_order: bool = False
    # The inputs are centred within groups here and not when predicting, so only a linear combiner carries over.
    linear_only: bool = False
    # How many times noisier the loss is than a log likelihood, because a few rows hold much of the weight.
    overdispersion: float = 1.0
    # The competition's metric on some rows, where `metric` is only its stand-in.
    exact_scorer: Callable[[RowSelection], RowScorer] | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def model_count(self) -> int:
        return self.matrix.shape[0]

    @property
    def is_large(self) -> bool:
        return math.prod(self.matrix.shape) >= MIN_THREADED_VALUES

    @property
    def fold_count(self) -> int:
        return len(self.bounds) - 1

    @property
    def all_folds(self) -> FoldMask:
        return np.ones(self.fold_count, bool)

    @property
    def link(self) -> Link:
        return self.prediction.link

    @cached_property
    def goal(self) -> np.ndarray:
        """The target as the blend sees it: class codes, or values of the matrix's type."""
        if self.link == "log":
            return self.truth.y
        return (np.log1p(self.truth.y) if self.prediction.in_log_space else self.truth.y).astype(self.matrix.dtype)

    @cached_property
    def weight(self) -> np.ndarray | None:
        """Row weights with a mean of 1, so that penalties do not depend on their scale."""
        given = self.truth.weight
        if given is None:
            return None
        return (given / given.mean()).astype(self.matrix.dtype)

    @cached_property
    def spans(self) -> list[RowChunk]:
        size = block_rows(self.matrix.shape[0] * self.matrix.shape[1])
        spans = []
        for fold, (start, stop) in enumerate(pairwise(self.bounds)):
            edges = np.linspace(start, stop, -((start - stop) // size) + 1).astype(int).tolist()
            spans += [RowChunk(fold, *pair) for pair in pairwise(edges)]
        # The folds' rows are interleaved in the user's arrays, so blocks that lie together are read together.
        sizes = np.diff(self.bounds)
        return sorted(spans, key=lambda span: (span.start - self.bounds[span.fold]) / sizes[span.fold])

    def cached(self, key: Any, make: Callable[[], Result]) -> Result:
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]

    def each_chunk(
        self, work: Callable[[RowChunk], Result], folds: FoldMask | None = None
    ) -> Iterable[tuple[RowChunk, Result]]:
        """One pass over the rows. Blocks are in scratch memory, so `work` must return no view of one."""
        spans = [span for span in self.spans if folds is None or folds[span.fold]]
        run = thread_map if self.is_large else map
        return zip(spans, run(partial(with_scratch, work), spans), strict=True)

    def block(self, span: RowChunk) -> InMemoryBlock:
        features = None if self.features is None else self.features[span.rows]
        return InMemoryBlock(self.matrix, span.rows, features, fold=span.fold)

    def rows_of(self, folds: FoldMask) -> slice | np.ndarray:
        chosen = np.flatnonzero(folds)
        if chosen[-1] - chosen[0] + 1 == len(chosen):
            return slice(int(self.bounds[chosen[0]]), int(self.bounds[chosen[-1] + 1]))
        return np.flatnonzero(np.repeat(folds, np.diff(self.bounds)))

    def inner_splits(self, training: FoldMask, max_splits: int = 5) -> Iterator[tuple[FoldMask, FoldMask]]:
        """Cross-validation within a training set: the folds to fit and the folds to hold out."""
        folds = np.unique(self.cv_folds[training])
        for part in np.array_split(folds, min(len(folds), max_splits)) if len(folds) > 1 else ():
            held = training & np.isin(self.cv_folds, part)
            yield training & ~held, held

    def column(self, model: int, folds: FoldMask) -> np.ndarray:
        """One model's `(columns, rows)` on some folds."""
        return self.matrix.select([model]).block(self.rows_of(folds))[0].astype(float, copy=False)

    def output(self, combine: Combine, folds: FoldMask) -> np.ndarray:
        """A combiner's `(columns, rows)` on some folds."""
        return self.outputs([dict.fromkeys(np.flatnonzero(folds).tolist(), combine)])[0]

    def outputs(self, plans: Sequence[Mapping[int, Combine]]) -> list[np.ndarray]:
        """Several outputs in one pass. A plan says which combiner predicts each of its folds."""
        covered = np.array([[fold in plan for fold in range(self.fold_count)] for plan in plans])
        skipped = np.cumsum(np.diff(self.bounds) * ~covered, axis=1)
        outputs = [np.empty((self.matrix.shape[1], self.bounds[-1] - gaps[-1])) for gaps in skipped]

        def predict(span: RowChunk) -> None:
            block = self.block(span)
            for plan, output, gap in zip(plans, outputs, skipped[:, span.fold], strict=True):
                if span.fold in plan:
                    output[:, span.start - gap : span.stop - gap] = plan[span.fold](block)

        list(self.each_chunk(predict, covered.any(axis=0)))
        return outputs

    def consensus(self) -> np.ndarray:
        """The models' median in each row of the first column."""
        return self.output(lambda block: np.median(block.view("identity"), axis=0), self.all_folds)[0]

    def judge(self, rows: RowSelection) -> RowScorer:
        """The exact metric on some rows."""
        if self.exact_scorer:
            return self.exact_scorer(rows)
        truth = self.truth.take(rows)
        return lambda output: finite_score(self.metric, truth, flat(self.prediction.decode(output.T)))

    def best_member(self, folds: FoldMask, shortlist: int | None = 3) -> tuple[int, float]:
        """The best single model and its gain. With many rows, only a shortlist is scored on them all."""
        rows, models = self.rows_of(folds), list(range(self.model_count))
        every = np.arange(self.matrix.shape[2])[rows]
        if shortlist and len(every) > 2 * SCREENING_ROWS and (self.metric.loss or not self.exact_scorer):
            if self.truth.by is None:
                runs = np.arange(len(every)) // RUN
            else:
                runs = self.truth.by[every]
            few = every[runs % (len(every) // SCREENING_ROWS) == runs[0] % (len(every) // SCREENING_ROWS)]
            # A sample would cut the exact metric's groups, so its stand-in does the screening.
            gains = list(thread_map(replace(self, exact_scorer=None).judge(few), self.matrix.block(few)))
            models = np.argsort(gains)[::-1][:shortlist].tolist()
        exact = self.judge(rows)
        gains = list((thread_map if self.is_large else map)(lambda model: exact(self.column(model, folds)), models))
        return models[int(np.argmax(gains))], max(gains)

    def select(self, models: Sequence[int]) -> "BlendProblem":
        return replace(self, names=[self.names[model] for model in models], matrix=self.matrix.select(models))

    def sample(self, size: int) -> "Sample":
        return self.cached(("sample", size), lambda: self._sample(size))

    def _sample(self, size: int) -> "Sample":
        total = self.matrix.shape[2]
        if total <= 1.5 * size:
            return Sample(np.arange(total), np.ones(total), self.bounds)
        rates, classes = np.array([size / total]), np.zeros(total, np.int8)
        if self.truth.task.classes:
            # Rare classes carry most of the curvature, so they are thinned less.
            counts, classes = np.maximum(np.bincount(self.truth.y), 1), self.truth.y
            rates = np.minimum(1, np.maximum(rates, size / 4 / len(counts) / counts))
        draws = np.random.default_rng(0).random(total // RUN + 1)
        rows = (np.flatnonzero(draws < rates.max())[:, None] * RUN + np.arange(RUN)).ravel()
        rows = rows[rows < total]
        rows = rows[draws[rows // RUN] < rates[classes[rows]]]
        return Sample(rows, 1 / rates[classes[rows]], np.searchsorted(rows, self.bounds))


@dataclass(frozen=True)
class Sample:
    """Random rows, for estimating curvature. Each stands for `multiples` rows."""

    rows: np.ndarray
    multiples: np.ndarray
    bounds: np.ndarray
