"""TabM: several small nets that share piecewise-linear embeddings of the numbers. PyTorch fits, NumPy predicts."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from kaggle_blend.deadline import Deadline
from kaggle_blend.errors import BlendError
from kaggle_blend.models.boosting.library import Loss
from kaggle_blend.models.context import MANY_FITS, ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import Learner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial
    from torch import Tensor

MEMBERS, WIDTH, EMBEDDING_SIZE = 8, 64, 4
# Further columns go in as they are, so that a wide table costs little more than its width.
MAX_EMBEDDED = 40
# The bins are placed, and the embedded columns chosen, on about this many rows.
SAMPLE_ROWS = 30_000
MAX_HELD_ROWS = 10_000
PREDICTED_AT_ONCE = 1_024
# Shares of the training: the learning rate rises in the first, and falls to nothing in the second.
WARM_UP, COOL_DOWN = 0.05, 0.6
# The weights that are kept are a running mean over about the last of so many parts of the steps.
AVERAGED_PARTS = 8
# PyTorch's one random generator draws the first weights, and a Dask worker may fit in several threads.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Embedding:
    """Of one column: a vector at each edge, and straight lines between them."""

    column: int
    edges: np.ndarray
    vectors: np.ndarray

    def of(self, x: np.ndarray) -> np.ndarray:
        places = np.interp(x[:, self.column], self.edges, np.arange(len(self.edges)))
        lower = np.minimum(places.astype(int), len(self.edges) - 2)
        shares = (places - lower).astype(np.float32)[:, None]
        return (1 - shares) * self.vectors[lower] + shares * self.vectors[lower + 1]


@dataclass(frozen=True)
class FittedTabM:
    """Each layer has `(members, inputs, outputs)` weights. The first takes the columns, and then their embeddings."""

    embeddings: tuple[Embedding, ...]
    weights: tuple[np.ndarray, ...]
    offsets: tuple[np.ndarray, ...]
    classify: bool

    def predict(self, x: Matrix) -> np.ndarray:
        if sparse.issparse(x):
            x = sparse.csr_matrix(x)
        starts = range(0, max(x.shape[0], 1), PREDICTED_AT_ONCE)
        return np.concatenate([self._output(_dense(x[start : start + PREDICTED_AT_ONCE])) for start in starts])

    def _output(self, x: np.ndarray) -> np.ndarray:
        scores = np.hstack([x, *(embedding.of(x) for embedding in self.embeddings)])
        for layer, (weights, offsets) in enumerate(zip(self.weights, self.offsets, strict=True)):
            if layer:
                np.maximum(scores, 0, out=scores)
            scores = scores @ weights
            scores += offsets[:, None]
        if self.classify:
            return np.exp(log_softmax(scores.astype(float), axis=2)).mean(axis=0)
        return scores[:, :, 0].mean(axis=0, dtype=float)


class TabM(Learner):
    """It plans `max_epochs`, by default as many as suit the rows, and keeps the one that is best on inner rows."""

    def __init__(
        self,
        classify: bool = False,
        metric_loss: Loss = "squared",
        in_time_order: bool = False,
        speed: float = 1.0,
        members: int = MEMBERS,
        width: int = WIDTH,
        layers: int = 2,
        bins: int = 24,
        embedding_size: int = EMBEDDING_SIZE,
        learning_rate: float = 0.005,
        weight_decay: float = 0.05,
        max_epochs: int | None = None,
    ) -> None:
        self.classify = classify
        self.metric_loss = metric_loss
        self.in_time_order = in_time_order
        self.speed = speed
        self.members = members
        self.width = width
        self.layers = layers
        self.bins = bins
        self.embedding_size = embedding_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_epochs = max_epochs

    def check_settings(self, classes: int) -> None:
        smallest = {"members": 1, "width": 1, "layers": 1, "bins": 2, "embedding_size": 1}
        if self.max_epochs is not None:
            smallest["max_epochs"] = 1
        for name, least in smallest.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise BlendError(f"tabm's {name} must be a whole number of at least {least}, not {value!r}.")
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate < 1:
            raise BlendError(f"tabm's learning_rate must lie between 0 and 1, not {self.learning_rate!r}.")
        if not isinstance(self.weight_decay, Real) or not self.weight_decay >= 0:
            raise BlendError(f"tabm's weight_decay must be 0 or more, not {self.weight_decay!r}.")

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        if not self.classify and self.metric_loss == "relative":
            sizes = np.abs(self.centre_ + self.spread_ * rows.y)
            weight = weight / np.maximum(sizes, sizes.mean() / 100 or 1)
        rows = replace(rows, x=_by_rows(rows.x), weight=(weight / weight.mean()).astype(np.float32))
        every = np.arange(len(rows))
        splits = rows.inner_splits(max(12, len(rows) // MAX_HELD_ROWS), 1, options.seed) or [(every, every)]
        fitted, held = splits[0]
        random = np.random.default_rng(options.seed or 0)
        edges = _bin_edges(rows.take(random.permutation(fitted)[:SAMPLE_ROWS]), self.bins)
        with _torch_on_one_thread():
            outputs = len(self.classes_) if self.classify else 1
            net = _Net(self, edges, rows.x.shape[1], outputs, int(random.integers(2**32)))
            return {"epochs": self._train(net, rows, fitted, rows.take(held), random, options.deadline)}

    def _train(
        self, net: _Net, rows: Rows, fitted: np.ndarray, held: Rows, random: np.random.Generator, deadline: Deadline
    ) -> int:
        """Sets `fitted_`, and returns its epoch."""
        batches = math.ceil(len(fitted) / _batch_size(len(fitted)))
        epochs = self.max_epochs or math.ceil(_usual_epochs(len(fitted)) / math.sqrt(self.speed))
        schedule = _Schedule(epochs * batches, deadline)
        best_loss, best_epoch, epoch = math.inf, 0, 0
        while not schedule.is_over:
            epoch += 1
            for batch in np.array_split(random.permutation(fitted), batches):
                net.step(rows, batch, self.learning_rate * schedule.advance())
                if schedule.is_over:
                    break
            state = net.state()
            loss = self._loss(state, held)
            if loss <= best_loss or epoch == 1:
                self.fitted_, best_loss, best_epoch = state, loss, epoch
            # Cooling down wins back a small loss, so only a long decline ends it.
            if epoch - best_epoch > max(4, epochs // 2):
                break
        return best_epoch

    def _loss(self, state: FittedTabM, rows: Rows) -> float:
        output = state.predict(rows.x)
        if self.classify:
            losses = -np.log(output[np.arange(len(rows)), rows.y] + 1e-7)
        elif self.metric_loss == "squared":
            losses = (output - rows.y) ** 2
        else:
            losses = np.abs(output - rows.y)
        return float(losses @ rows.weight)


class _Schedule:
    """The share of the learning rate for each step. If time is short it takes fewer steps, and still cools down."""

    # The first steps are slow, and a few more are needed to know the pace.
    UNTIMED_STEPS, TIMED_STEPS = 3, 20

    def __init__(self, steps: int, deadline: Deadline) -> None:
        self.steps = steps
        # The rest is for predicting.
        self.deadline = deadline.share(0.92)
        self.done, self.progress, self.timed_from = 0, 0.0, 0.0
        self.is_over = False

    def advance(self) -> float:
        if self.done == self.UNTIMED_STEPS:
            self.timed_from = time.time()
        steps_left = max(1.0, min(self.steps - self.done, self._steps_in_time()))
        middle = self.progress + 0.5 * (1 - self.progress) / steps_left
        self.progress += (1 - self.progress) / steps_left
        self.done += 1
        self.is_over = steps_left == 1
        if self.is_over and self.done < self.steps:
            self.deadline.stops.append(self.deadline.at)
        return min(1, middle / WARM_UP, (1 - middle) / COOL_DOWN)

    def _steps_in_time(self) -> float:
        timed = self.done - self.UNTIMED_STEPS
        if self.deadline.seconds_left <= 0:
            return 0
        if timed < self.TIMED_STEPS:
            return math.inf
        return timed * self.deadline.seconds_left / max(time.time() - self.timed_from, 1e-6)


class _Net:
    """The libraries' modules while they are fitted."""

    def __init__(self, learner: TabM, edges: dict[int, np.ndarray], columns: int, outputs: int, seed: int) -> None:
        import tabm
        import torch
        from rtdl_num_embeddings import PiecewiseLinearEmbeddings

        self.learner, self.edges = learner, edges
        self.lowest = np.array([values[0] for values in edges.values()], np.float32)
        self.highest = np.array([values[-1] for values in edges.values()], np.float32)
        with _DRAWING, torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            # Members that share their weights would be no quicker on a CPU.
            members = tabm.TabM.make(
                arch_type="tabm-packed",
                n_num_features=columns + len(edges) * learner.embedding_size,
                d_out=outputs,
                k=math.ceil(learner.members / math.sqrt(learner.speed)),
                d_block=learner.width,
                n_blocks=learner.layers,
                dropout=0.0,
            )
            self.modules = torch.nn.ModuleDict({"members": members})
            if edges:
                bins = [torch.from_numpy(values) for values in edges.values()]
                size = learner.embedding_size
                self.modules["embed"] = PiecewiseLinearEmbeddings(bins, size, activation=False, version="B")
            self.parameters = list(self.modules.float().parameters())
            self.averaged = deepcopy(self.modules).requires_grad_(False)
            self.averages = list(self.averaged.parameters())
            self.means = [torch.zeros_like(values) for values in self.parameters]
            self.squares = [torch.zeros_like(values) for values in self.parameters]
            self.counts = [torch.zeros((), dtype=torch.float32) for _ in self.parameters]

    def step(self, rows: Rows, batch: np.ndarray, learning_rate: float) -> None:
        import torch
        from torch.optim.adamw import adamw

        assert rows.weight is not None
        x = _dense(rows.x[batch])
        inputs = torch.from_numpy(x)
        if self.edges:
            embedded = torch.from_numpy(x[:, list(self.edges)].clip(self.lowest, self.highest))
            inputs = torch.cat([inputs, self.modules["embed"](embedded).flatten(1)], dim=1)
        losses = self._losses(self.modules["members"](inputs), rows.y[batch])
        loss = (losses.mean(dim=1) * torch.from_numpy(rows.weight[batch])).mean()
        gradients = [values.contiguous() for values in torch.autograd.grad(loss, self.parameters)]
        # The optimiser's class would import PyTorch's compiler, which takes seconds.
        with torch.no_grad():
            adamw(
                self.parameters,
                gradients,
                self.means,
                self.squares,
                [],
                self.counts,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=learning_rate,
                weight_decay=self.learner.weight_decay,
                eps=1e-8,
                maximize=False,
            )
            share = AVERAGED_PARTS / (AVERAGED_PARTS - 1 + float(self.counts[0]))
            for average, values in zip(self.averages, self.parameters, strict=True):
                average.lerp_(values, share)

    def _losses(self, scores: Tensor, y: np.ndarray) -> Tensor:
        """`(rows, members)`: each member learns by itself, and only their predictions are averaged."""
        import torch

        if self.learner.classify:
            classes = torch.from_numpy(y.astype(np.int64))[:, None].expand(-1, scores.shape[1])
            return torch.nn.functional.cross_entropy(scores.transpose(1, 2), classes, reduction="none")
        errors = scores[:, :, 0] - torch.from_numpy(y.astype(np.float32))[:, None]
        if self.learner.metric_loss == "squared":
            return errors.square()
        return errors.abs()

    def state(self) -> FittedTabM:
        import tabm

        layers = [module for module in self.averaged.modules() if isinstance(module, tabm.LinearEnsemble)]
        weights = tuple(layer.weight.numpy().copy() for layer in layers)
        offsets = tuple(layer.bias.numpy().copy() for layer in layers)
        return FittedTabM(self._embeddings(), weights, offsets, self.learner.classify)

    def _embeddings(self) -> tuple[Embedding, ...]:
        import torch

        if not self.edges:
            return ()
        most = max(map(len, self.edges.values()))
        at_edges = np.column_stack([np.pad(values, (0, most - len(values))) for values in self.edges.values()])
        vectors = self.averaged["embed"](torch.from_numpy(at_edges)).numpy()
        return tuple(
            Embedding(column, values, vectors[: len(values), place].copy())
            for place, (column, values) in enumerate(self.edges.items())
        )


@contextmanager
def _torch_on_one_thread() -> Iterator[None]:
    """The matrices are too small to share out, and the result must not depend on the cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)


def _by_rows(x: Matrix) -> Matrix:
    """In a layout from which rows are quickly taken."""
    if sparse.issparse(x):
        return sparse.csr_matrix(x)
    return np.ascontiguousarray(x, np.float32)


def _dense(x: Matrix) -> np.ndarray:
    if isinstance(x, sparse.csr_matrix):
        x = x.toarray()
    return np.asarray(x, np.float32)


def _bin_edges(sample: Rows, bins: int) -> dict[int, np.ndarray]:
    """For the columns of over two values whose bins say most about the target."""
    if sparse.issparse(sample.x):
        return {}
    levels = np.linspace(0, 1, min(bins, max(2, len(sample) // 100)) + 1)
    edges, strengths = {}, {}
    for column, values in enumerate(sample.x.T):
        found = np.unique(np.sort(values)[np.round(levels * (len(values) - 1)).astype(int)])
        # The library's float32 arithmetic cannot resolve a narrower bin.
        found = found[np.diff(found, prepend=-np.inf) > 1e-4]
        if len(found) > 2:
            edges[column] = found
            strengths[column] = _strength(np.searchsorted(found, values), sample)
    strongest = sorted(strengths, key=lambda column: -strengths[column])[:MAX_EMBEDDED]
    return {column: edges[column] for column in sorted(strongest)}


def _strength(places: np.ndarray, sample: Rows) -> float:
    """The squared error that a mean for each bin takes off, but for a constant."""
    counts = np.maximum(np.bincount(places), 1)
    if not sample.classify:
        return float(np.sum(np.bincount(places, sample.y) ** 2 / counts))
    classes = sample.y.max() + 1
    table = np.bincount(places * classes + sample.y, minlength=len(counts) * classes).reshape(-1, classes)
    return float(np.sum(table**2 / counts[:, None]))


def _batch_size(rows: int) -> int:
    return int(np.clip(1.8 * math.sqrt(rows), 8, 512))


def _usual_epochs(rows: int) -> float:
    return float(np.clip(9 * (20_000 / max(rows, 1)) ** 0.3, 4, 30))


def make(context: ModelContext, **settings: Any) -> TabM:
    speed = context.speed
    if context.fits >= MANY_FITS:
        speed *= 4
    return TabM(context.classify, context.loss, context.in_time_order, speed, **settings)


def cost(size: Size) -> float:
    inputs = size.columns + EMBEDDING_SIZE * min(size.columns, MAX_EMBEDDED)
    a_row = 3e-3 / _batch_size(size.rows) + 1e-5 + 1.5e-7 * (inputs + size.outputs)
    return 0.1 + _usual_epochs(size.rows) * size.rows * a_row


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "width": 16 * trial.suggest_int("width_in_16s", 2, 10, log=True),
        "layers": trial.suggest_int("layers", 1, 3),
        "bins": trial.suggest_int("bins", 4, 128, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 1e-3, 2e-2, log=True),
        "weight_decay": trial.suggest_float("weight_decay", 3e-3, 0.5, log=True),
    }


TABM = Family("tabm", "scaled", make, cost, space, library="tabm", extra="nets", max_speed=4.0)
