"""Models' predictions as combiners read them: a block in memory, or a stream of a few models at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from kaggle_blend.ensemble.matrix.scratch import scratch, with_scratch
from kaggle_blend.ensemble.matrix.stacked import StackedMatrix
from kaggle_blend.ensemble.matrix.storage import ArrayViewMatrix, Matrix
from kaggle_blend.parallel import thread_map
from kaggle_blend.tasks.ground_truth import RowSelection
from kaggle_blend.tasks.links import Link

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]
# The lowest and highest probability that a link takes from each model, `(models, 2)`. None stands for `LINK_CLIP`.
Clips = np.ndarray | None
LINK_CLIP = 1e-4
BLOCK_VALUES = 1_700_000
# A link takes several steps, which are quicker on a part that stays in one core's cache.
LINK_VALUES = 120_000
# Models are added up a few at a time, so that one batch's memory serves the next.
STREAM_BATCH_MODELS, STREAM_BATCH_VALUES = 10, 40_000_000
# BLAS repacks the block for a matrix product, which only pays from this many weight vectors on.
MIN_MATRIX_PRODUCT_SUMS = 4


def apply_link(values: np.ndarray, link: Link, out: np.ndarray | None = None, clips: Clips = None) -> np.ndarray:
    if link == "identity":
        return values
    if out is None:
        out = np.empty_like(values)
    step = max(1, LINK_VALUES * len(values) // max(values.size, 1))
    rest = scratch(out[:step].shape, out.dtype)
    for start in range(0, len(values), step):
        some = slice(start, start + step)
        if clips is None:
            part = values[some].clip(LINK_CLIP, 1 - LINK_CLIP if link == "logit" else 1, out=out[some])
        else:
            part = values[some].clip(*clips[some].astype(values.dtype).T[:, :, None, None], out=out[some])
        if link == "logit":
            part /= np.subtract(1, part, out=rest[: len(part)])
        np.log(part, out=part)
    return out


def weighted_sums(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`(sums, models)` and `(models, columns, rows)` give `(columns, sums, rows)`."""
    weights = weights.astype(values.dtype)
    by_column = values.transpose(1, 0, 2)
    if len(weights) >= MIN_MATRIX_PRODUCT_SUMS:
        return weights @ by_column
    return (weights[None, :, None] @ by_column[:, None])[:, :, 0]


def _crossed_sums(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return weights.reshape(len(weights), -1).astype(values.dtype) @ values.reshape(-1, values.shape[2])


def correlations(gradients: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The transpose of `weighted_sums`: `(columns, sums, rows)` back to `(sums, models)`."""
    by_column = values.transpose(1, 2, 0)
    if gradients.shape[1] >= MIN_MATRIX_PRODUCT_SUMS:
        return (gradients @ by_column).sum(axis=0, dtype=float)
    return (gradients[:, :, None] @ by_column[:, None])[:, :, 0].sum(axis=0, dtype=float)


def block_rows(values_per_row: int) -> int:
    return int(np.clip(BLOCK_VALUES // values_per_row, 512, 65_536))


class PredictionSource(Protocol):
    """Some rows of every model's predictions for one target, and any original features for those rows."""

    @property
    def features(self) -> np.ndarray | None: ...

    def sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        """`(columns, sums, rows)`, for `(sums, models)` weights."""

    def crossed_sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        """`(sums, rows)`, for `(sums, models, columns)` weights."""

    def each(self) -> Iterator[np.ndarray]:
        """Each model's `(columns, rows)`."""

    def select(self, models: Sequence[int]) -> "PredictionSource": ...


@dataclass(frozen=True)
class InMemoryBlock:
    """Rows few enough for the processor's cache. With `classes`, it holds only each row's own class."""

    matrix: Matrix
    rows: RowSelection
    features: np.ndarray | None = None
    classes: np.ndarray | None = None
    # The problem's fold that all the rows are in, if that is known.
    fold: int | None = None
    _views: dict[tuple[Link, int], np.ndarray] = field(default_factory=dict, init=False)

    def view(self, link: Link, clips: Clips = None) -> np.ndarray:
        """`(models, columns, rows)` through a link."""
        plain: tuple[Link, int] = ("identity", 0)
        key = (link, 0 if clips is None else hash(clips.tobytes()))
        is_usual = clips is None and self.classes is None
        if (
            key not in self._views
            and is_usual
            and isinstance(self.matrix, StackedMatrix)
            and link in self.matrix.linked
        ):
            self._views[key] = self.matrix.linked[link].block(self.rows)
        if key not in self._views:
            values = self._views.get(plain)
            if values is None:
                if self.classes is None:
                    values = self.matrix.block(self.rows)
                else:
                    values = self.matrix.picked(self.rows, self.classes)
            # What has just been gathered is ours to overwrite.
            is_scratch = isinstance(self.matrix, ArrayViewMatrix | StackedMatrix) and plain not in self._views
            if is_scratch or link == "identity":
                out = values
            else:
                out = scratch(values.shape, values.dtype)
            self._views[key] = apply_link(values, link, out, clips)
        return self._views[key]

    def sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        return weighted_sums(weights, self.view(link, clips))

    def crossed_sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        return _crossed_sums(weights, self.view(link, clips))

    def each(self) -> Iterator[np.ndarray]:
        return iter(self.view("identity"))

    def select(self, models: Sequence[int]) -> "InMemoryBlock":
        return replace(self, matrix=self.matrix.select(models))


@dataclass(frozen=True)
class LinkedLoader:
    """A loader that also has the model's `(columns, rows)` through `link`, in float64 and with the usual clip."""

    load: Callable[[], np.ndarray]
    link: Link
    linked: np.ndarray

    def __call__(self) -> np.ndarray:
        return self.load()


@dataclass(frozen=True)
class LazyPredictions:
    """Loads a model's `(rows, columns)` only when it is needed, and adds up in float64."""

    loaders: Sequence[Callable[[], np.ndarray]]
    features: np.ndarray | None = None

    def sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        return self._added_up(weighted_sums, link, weights, clips)

    def crossed_sums(self, link: Link, weights: np.ndarray, clips: Clips = None) -> np.ndarray:
        return self._added_up(_crossed_sums, link, weights, clips)

    def _added_up(self, product: Product, link: Link, weights: np.ndarray, clips: Clips) -> np.ndarray:
        total, batch, models = None, [], self.each()
        linked = [load.linked for load in self.loaders if isinstance(load, LinkedLoader) and load.link == link]
        if clips is None and len(linked) == len(self.loaders):
            models, link = iter(linked), "identity"
        for place, values in enumerate(models, 1):
            if total is None:
                shape = product(weights[:, :1], values[None, :, :1]).shape[:-1]
                total = np.zeros((*shape, values.shape[1]))
            batch.append(values)
            size = len(batch) * values.size
            is_full = size >= STREAM_BATCH_VALUES or (size >= BLOCK_VALUES and len(batch) >= STREAM_BATCH_MODELS)
            if is_full or place == len(self.loaders):
                in_batch = slice(place - len(batch), place)
                _add_batch(
                    total,
                    partial(product, weights[:, in_batch]),
                    batch,
                    link,
                    clips if clips is None else clips[in_batch],
                )
                batch = []
        assert total is not None
        return total

    def each(self) -> Iterator[np.ndarray]:
        return thread_map(lambda load: load().T, self.loaders)

    def select(self, models: Sequence[int]) -> "LazyPredictions":
        return replace(self, loaders=[self.loaders[model] for model in models])


def _add_batch(
    total: np.ndarray, product: Callable[[np.ndarray], np.ndarray], batch: list[np.ndarray], link: Link, clips: Clips
) -> None:
    size = block_rows(4 * len(batch) * len(batch[0]))

    def add(start: int) -> None:
        parts = [model[:, start : start + size] for model in batch]
        values = np.stack(parts, out=scratch((len(parts), *parts[0].shape), np.dtype(float)))
        total[..., start : start + size] += product(apply_link(values, link, values, clips))

    list(thread_map(partial(with_scratch, add), range(0, total.shape[-1], size)))
