"""One target's blending problem: the prediction matrix, sorted by fold and cut into blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from kaggle_blend.blending.columns import Block, Link, block_rows, linked
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.metrics.space import Space
from kaggle_blend.metrics.truth import Truth
from kaggle_blend.task import flat
from kaggle_blend.threads import in_threads

Result = TypeVar("Result")
# A flag for each fold: is it among the rows to fit?
Training = np.ndarray

THREADS_FROM_VALUES = 2_000_000
SCREENING_ROWS = 20_000


def cache_bytes(matrix_bytes: int) -> int:
    """How much memory may go to keeping logits between passes."""
    return int(0.25 * matrix_bytes + 400e6)


@dataclass(frozen=True)
class Span:
    """A block's rows, which all belong to one fold."""

    fold: int
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(eq=False)
class Problem:
    """`matrix` is `(models, columns, rows)` in the blend's space. Fold f has rows `bounds[f]:bounds[f + 1]`."""

    names: Sequence[str]
    matrix: np.ndarray
    truth: Truth
    bounds: np.ndarray
    metric: Objective
    space: Space
    features: np.ndarray | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    _views: dict[tuple[str, Span], np.ndarray] = field(default_factory=dict, init=False)
    _stores: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def model_count(self) -> int:
        return len(self.matrix)

    @property
    def fold_count(self) -> int:
        return len(self.bounds) - 1

    @property
    def all_folds(self) -> Training:
        return np.ones(self.fold_count, bool)

    @property
    def link(self) -> Link:
        if not self.space.holds_probabilities:
            return "identity"
        return "logit" if self.matrix.shape[1] == 1 else "log"

    @cached_property
    def goal(self) -> np.ndarray:
        """The target in the blend's space: class codes, or values of the matrix's type."""
        if self.link == "log":
            return self.truth.y
        return (np.log1p(self.truth.y) if self.space.name == "log1p" else self.truth.y).astype(self.matrix.dtype)

    @cached_property
    def weight(self) -> np.ndarray | None:
        """Row weights with a mean of 1, so that penalties do not depend on their scale."""
        given = self.truth.weight
        return None if given is None else (given / given.mean()).astype(self.matrix.dtype)

    @cached_property
    def spans(self) -> list[Span]:
        size, spans = block_rows(self.matrix.shape[0] * self.matrix.shape[1]), []
        for fold, (start, stop) in enumerate(pairwise(self.bounds)):
            edges = np.linspace(start, stop, -((start - stop) // size) + 1).astype(int).tolist()
            spans += [Span(fold, *pair) for pair in pairwise(edges)]
        return spans

    def remembered(self, key: Any, make: Callable[[], Result]) -> Result:
        if key not in self.memo:
            self.memo[key] = make()
        return self.memo[key]

    def each_span(self, work: Callable[[Span], Result], folds: Training | None = None) -> Iterable[tuple[Span, Result]]:
        """One pass over the rows."""
        spans = [span for span in self.spans if folds is None or folds[span.fold]]
        run = in_threads if self.matrix.size >= THREADS_FROM_VALUES else map
        return zip(spans, run(work, spans), strict=True)

    def block(self, span: Span) -> Block:
        features = None if self.features is None else self.features[span.rows]
        return Block(cache(partial(self._linked, span)), features)

    def _linked(self, span: Span, link: Link) -> np.ndarray:
        values = self.matrix[:, :, span.rows]
        if link == "identity":
            return values
        return self._kept(link, span, values.shape[1], lambda out: linked(values, link, out))

    def truth_block(self, span: Span) -> Block:
        """Each model's probability of the true class, which is all that log loss needs of an average."""

        def gather(out: np.ndarray | None) -> np.ndarray:
            picked = self.matrix[:, self.truth.y[span.rows], np.arange(span.start, span.stop)]
            return np.maximum(picked[:, None], 0, out=out)

        values = self._kept("truth", span, 1, gather)
        return Block(lambda link: values)

    def keep_views(self, **widths: int) -> None:
        """Set memory aside for the named views, in order, as far as the allowance goes."""
        left = cache_bytes(self.matrix.nbytes) - sum(store.nbytes for store in self._stores.values())
        for name, width in widths.items():
            if name not in self._stores and name != "identity":
                wanted = self.model_count * width * self.matrix.shape[2]
                self._stores[name] = np.empty(min(wanted, max(left, 0) // self.matrix.itemsize), self.matrix.dtype)
                left -= self._stores[name].nbytes

    def _kept(self, name: str, span: Span, width: int, make: Callable[[np.ndarray | None], np.ndarray]) -> np.ndarray:
        if (name, span) in self._views:
            return self._views[name, span]
        per_row, store = self.model_count * width, self._stores.get(name)
        if store is None or span.stop * per_row > len(store):
            return make(None)
        room = store[span.start * per_row : span.stop * per_row].reshape(self.model_count, width, -1)
        return self._views.setdefault((name, span), make(room))

    def release_views(self) -> None:
        self._views.clear()
        self._stores.clear()

    def rows_of(self, folds: Training) -> slice | np.ndarray:
        chosen = np.flatnonzero(folds)
        if chosen[-1] - chosen[0] + 1 == len(chosen):
            return slice(int(self.bounds[chosen[0]]), int(self.bounds[chosen[-1] + 1]))
        return np.flatnonzero(np.repeat(folds, np.diff(self.bounds)))

    def column(self, model: int, folds: Training) -> np.ndarray:
        """One model's `(columns, rows)` on some folds."""
        parts = [self.matrix[model, :, self.bounds[fold] : self.bounds[fold + 1]] for fold in np.flatnonzero(folds)]
        return np.concatenate(parts, axis=1, dtype=float)

    def output(self, combine: Callable[[Block], np.ndarray], folds: Training) -> np.ndarray:
        """A combiner's `(columns, rows)` on some folds."""
        parts = self.each_span(lambda span: combine(self.block(span)), folds)
        return np.concatenate([part for _, part in parts], axis=1, dtype=float)

    def judge(self, rows: slice | np.ndarray) -> Callable[[np.ndarray], float]:
        """The exact metric of a `(columns, rows)` output, with more being better."""
        truth = self.truth.take(rows)

        def gain(output: np.ndarray) -> float:
            decoded = flat(self.space.decode(output).T)
            found = self.metric.gain(truth, self.metric.plain_rule(truth, decoded).apply(decoded))
            return -np.inf if np.isnan(found) else found

        return gain

    def best_member(self, folds: Training, shortlist: int | None = 3) -> tuple[int, float]:
        """The best single model and its gain. With many rows, only a shortlist is scored on them all."""
        rows, models = self.rows_of(folds), list(range(self.model_count))
        every = np.arange(self.matrix.shape[2])[rows]
        if shortlist and len(every) > 2 * SCREENING_ROWS:
            few = every[:: len(every) // SCREENING_ROWS]
            rough = self.judge(few)
            gains = list(in_threads(lambda model: rough(self.matrix[model].take(few, axis=1)), models))
            models = np.argsort(gains)[::-1][:shortlist].tolist()
        exact = self.judge(rows)
        gains = [exact(self.column(model, folds)) for model in models]
        return models[int(np.argmax(gains))], max(gains)

    def select(self, models: Sequence[int]) -> "Problem":
        return replace(self, names=[self.names[model] for model in models], matrix=self.matrix[list(models)])

    def sample(self, size: int) -> "Sample":
        return self.remembered(("sample", size), lambda: self._sample(size))

    def _sample(self, size: int) -> "Sample":
        total = self.matrix.shape[2]
        if total <= 1.5 * size:
            return Sample(self.matrix, np.arange(total), np.ones(total), self.bounds)
        # Rare classes carry most of the curvature, so they are thinned less.
        rate = np.float32(size / total)
        if self.truth.task.classes:
            counts = np.maximum(np.bincount(self.truth.y), 1)
            rate = np.minimum(1, np.maximum(rate, size / 4 / len(counts) / counts)).astype(np.float32)[self.truth.y]
        rows = np.flatnonzero(np.random.default_rng(0).random(total, np.float32) < rate)
        values = np.empty((*self.matrix.shape[:2], len(rows)), self.matrix.dtype)

        def gather(model: int) -> None:
            self.matrix[model].take(rows, axis=1, out=values[model], mode="wrap")

        list(in_threads(gather, range(self.model_count)))
        return Sample(values, rows, 1 / np.broadcast_to(rate, total)[rows], np.searchsorted(rows, self.bounds))


@dataclass(frozen=True)
class Sample:
    """Random rows, for estimating curvature. Each stands for `multiples` rows."""

    values: np.ndarray
    rows: np.ndarray
    multiples: np.ndarray
    bounds: np.ndarray


def inner_splits(training: Training, most: int = 5) -> Iterator[tuple[Training, Training]]:
    """Cross-validation within a training set: the folds to fit and the folds to hold out."""
    folds = np.flatnonzero(training)
    for part in np.array_split(folds, min(len(folds), most)) if len(folds) > 1 else ():
        held = np.isin(np.arange(len(training)), part)
        yield training & ~held, held
