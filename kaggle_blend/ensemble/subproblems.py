"""Restating any task as weighted problems of one plain target each, which is all that a method can fit.

Unknown cells are dropped, soft labels become weighted hard ones, and order-only scores are fitted by least squares
within their groups (RankRLS; Pahikkala and others, 2009). Many targets with few rows share one problem.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kaggle_blend.ensemble.matrix.storage import DenseMatrix, MatrixView
from kaggle_blend.ensemble.problem import BlendProblem, RowScorer, finite_score
from kaggle_blend.metrics.losses import AbsoluteError, Loss, SquaredError
from kaggle_blend.metrics.scorer import Response, Scorer
from kaggle_blend.tasks.codecs import usual_task
from kaggle_blend.tasks.ground_truth import GroundTruth, RowSelection, group_means
from kaggle_blend.tasks.prediction_types import Output
from kaggle_blend.tasks.targets import Continuous, flat
from kaggle_blend.tasks.task import Task

# Targets share weights if there are so many, and a typical one has fewer telling rows than this for each model and
# target.
MIN_POOLED_TARGETS, POOLED_ROWS = 5, 10
# A pooled problem is a copy, so it holds a sample of the cells.
MAX_POOLED_VALUES, MAX_POOLED_ROWS = 40_000_000, 1_000_000
MIN_TRAINING_ROWS = 5
# The mean of log |z| for a standard normal z.
MEAN_LOG_ERROR = -0.635
MIN_SLOPE = 0.01


@dataclass(frozen=True)
class Subproblem:
    """`problem` is fitted for some of the task's `outputs`, by their indices.

    If the outputs share it in standard units, `units` has each one's offset and scale.
    """

    problem: BlendProblem
    outputs: list[int]
    units: list[tuple[float, float]] | None = None

    def can_fit(self, train_masks: Sequence[np.ndarray]) -> bool:
        """Whether each training set has rows, and there is more than one answer among them all."""
        sizes, y = np.diff(self.problem.bounds), self.problem.truth.y
        return all(sizes[mask].sum() >= MIN_TRAINING_ROWS for mask in train_masks) and bool(y.min() < y.max())


class _Rows(NamedTuple):
    """What one output is fitted to. Row i is row `rows[i]` of the dataset."""

    truth: GroundTruth
    rows: np.ndarray | None
    loss: Loss | None
    is_restated: bool

    @property
    def positions(self) -> np.ndarray:
        if self.rows is None:
            return np.arange(len(self.truth))
        return self.rows


def subproblems(
    columns: Sequence[BlendProblem], outputs: Sequence[Output], truth: GroundTruth, metric: Scorer, centre: bool
) -> list[Subproblem]:
    """`columns` has each of `outputs` on every row. `centre` is for methods that are linear in their inputs."""
    if metric.joint and metric.loss is None and len(outputs) > 1:
        return [_jointly_scored(columns, truth, metric)]
    alike: dict[tuple[float | None, bool], list[int]] = {}
    for index, output in enumerate(outputs):
        alike.setdefault((output.quantile, output.spread_of is None), []).append(index)
    found = []
    for indices in alike.values():
        members = [columns[index] for index in indices]
        parts = [_restated(columns, outputs, index, metric) for index in indices]
        if metric.loss and _should_pool(members):
            found.append(_pooled(members, parts, indices, truth.target_weights, metric))
        else:
            is_whole = len(outputs) == len(truth.task.targets) and not (metric.joint and len(outputs) > 1)
            found += [
                Subproblem(_alone(column, part, metric, is_whole, centre), [index])
                for index, column, part in zip(indices, members, parts, strict=True)
            ]
    return found


def _restated(columns: Sequence[BlendProblem], outputs: Sequence[Output], index: int, metric: Scorer) -> _Rows:
    column, output, loss = columns[index], outputs[index], metric.loss
    truth, rows = column.truth.scored, column.truth.scored_rows
    if not len(truth):
        return _Rows(truth, rows, loss, False)
    plain = truth.task.target.plain(truth.y)
    if plain.rows is not None:
        truth, rows = truth.take(plain.rows), plain.rows if rows is None else rows[plain.rows]
    factors, y = [truth.weight, plain.weight], plain.y
    if output.quantile is not None:
        loss = AbsoluteError(quantile=output.quantile)
    elif output.spread_of is not None:
        errors = np.abs(y - _consensus(columns[output.spread_of.start], rows))
        y, loss = np.log(errors + (errors.mean() or 1) / 100) - MEAN_LOG_ERROR, SquaredError()
    elif spreads := [place for place, other in enumerate(outputs) if other.spread_of == output.columns]:
        # The likelihood counts an error for less where the spread is wide.
        spread = np.exp(_consensus(columns[spreads[0]], rows))
        factors.append(np.maximum(spread, np.quantile(spread, 0.02)) ** (-1 if isinstance(loss, AbsoluteError) else -2))
    elif not output.prediction.has_target_units and truth.task.target == plain.target:
        y = y if metric.target_scale is None else metric.target_scale(y)
    is_restated = y is not truth.y or plain.weight is not None or loss is not metric.loss or len(factors) > 2
    if is_restated:
        prediction = output.prediction if output.spread_of is None else usual_task(plain.target).prediction
        truth = replace(truth, task=Task(replace(prediction, target=plain.target)), y=y)
    if loss and loss.weighting:
        factors.append(loss.weighting(replace(truth, weight=_product(factors))))
        is_restated = True
    return _Rows(replace(truth, weight=_product(factors)) if is_restated else truth, rows, loss, is_restated)


def _product(factors: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [factor for factor in factors if factor is not None]
    if given:
        return np.prod(given, axis=0)
    return None


def _consensus(column: BlendProblem, rows: np.ndarray | None) -> np.ndarray:
    median = column.consensus()
    if rows is None:
        return median
    return median[rows]


def _stand_in(metric: Scorer, part: _Rows) -> Scorer:
    """The loss as a metric of its own, for rows on which the real one cannot be worked out."""
    loss = part.loss or SquaredError()
    response: Response = "probabilities" if part.truth.task.prediction.holds_probabilities else "values"
    return Scorer(
        metric.name,
        loss.score,
        False,
        metric.response if metric.order_only else response,
        part.loss and replace(loss, weighting=None),
        loss_is_exact=part.loss is not None and not isinstance(loss, AbsoluteError),
    )


def _alone(column: BlendProblem, part: _Rows, metric: Scorer, is_whole: bool, centre: bool) -> BlendProblem:
    """`is_whole` says that the metric can be worked out from this output alone."""
    is_scores = not column.prediction.has_target_units
    if part.rows is None and is_whole and not (part.is_restated or is_scores):
        return column
    problem = replace(column, truth=part.truth)
    if part.loss and part.loss.weighting and column.link != "identity" and len(part.truth):
        given, weight = column.truth.scored.weight, part.truth.weight
        if weight is not None and len(weight) == len(column.truth.scored):
            problem.overdispersion = max(1.0, _design_effect(weight) / (1 if given is None else _design_effect(given)))
    if part.rows is not None:
        problem.matrix = MatrixView(column.matrix, part.rows)
        problem.bounds = np.searchsorted(part.rows, column.bounds)
        if column.features is None:
            problem.features = None
        else:
            problem.features = column.features[part.rows]
    if part.is_restated or is_scores or not is_whole:
        problem.metric, problem.truth = _stand_in(metric, part), replace(part.truth, by=None)
        if is_whole and (is_scores or metric.loss is None) and len(part.truth) == len(column.truth.scored):
            problem.metric = replace(problem.metric, loss_is_exact=False)
            problem.exact_scorer = _exact_scorer(column.truth.scored, metric, 1)
    if is_scores and len(part.truth):
        return centred_scores(problem, part.truth.by, centre)
    return problem


def _design_effect(weight: np.ndarray) -> float:
    """Kish's: the rows, over the number of equal ones that would tell as much."""
    return float(np.mean(weight**2) / (np.mean(weight) ** 2 or 1)) or 1.0


def _exact_scorer(truth: GroundTruth, metric: Scorer, width: int) -> Callable[[RowSelection], RowScorer]:
    """For a problem that has `width` rows for each of the truth's."""

    def on_rows(rows: RowSelection) -> RowScorer:
        row_truth = truth.take(np.arange(len(truth) * width)[rows][::width] // width)

        def score(output: np.ndarray) -> float:
            decoded = flat(truth.task.prediction.decode(output.T.reshape(len(row_truth), -1)))
            return finite_score(metric, row_truth, decoded)

        return score

    return on_rows


def centred_scores(problem: BlendProblem, by: np.ndarray | None, centre: bool) -> BlendProblem:
    """Put the target on the scale of the models' mean, so that an average needs no slope of its own."""
    y = problem.truth.y
    y = y - (y.mean() if by is None else group_means(y[:, None], by)[:, 0])
    if by is not None and centre:
        sizes = np.maximum(np.bincount(by), 1)
        models = (problem.column(model, problem.all_folds)[0] for model in range(problem.model_count))
        means = np.array([np.bincount(by, scores) / sizes for scores in models], problem.matrix.dtype)
        problem = replace(problem, matrix=MatrixView(problem.matrix, offsets=means, groups=by), linear_only=True)
    mean = problem.output(lambda block: block.view("identity").mean(axis=0), problem.all_folds)[0]
    correlation = y @ mean / (np.linalg.norm(y) * np.linalg.norm(mean) or 1)
    # Rounded, so that no one fold's answers move it.
    slope = float(f"{max(correlation, MIN_SLOPE) * (y.std() or 1) / (mean.std() or 1):.1g}")
    return replace(problem, truth=replace(problem.truth, y=y / slope))


def _should_pool(columns: Sequence[BlendProblem]) -> bool:
    if len(columns) < MIN_POOLED_TARGETS:
        return False
    telling = [_telling_rows(column.truth.scored) for column in columns[:: len(columns) // 50 + 1]]
    return bool(np.median(telling) < POOLED_ROWS * columns[0].model_count * len(columns))


def _telling_rows(truth: GroundTruth) -> float:
    """Of a yes or a no, it is the rarer that tells."""
    return float(min(truth.y.sum(), len(truth) - truth.y.sum()) if truth.task.target.is_binary else len(truth))


def _pooled(
    columns: Sequence[BlendProblem], parts: list[_Rows], outputs: list[int], weights: np.ndarray | None, metric: Scorer
) -> Subproblem:
    """The targets' rows in one problem, fold after fold. Values are in each target's standard units."""
    first, random = columns[0], np.random.default_rng(0)
    model = max(parts, key=lambda part: len(part.truth))
    is_scores = not first.prediction.has_target_units
    is_relative = isinstance(model.loss, AbsoluteError) and model.loss.relative
    standardize = first.link == "identity" and not is_relative and not (metric.loss and metric.loss.weighting)
    rate = min(MAX_POOLED_VALUES / first.model_count, MAX_POOLED_ROWS) / sum(len(part.truth) for part in parts)
    units, cells = [], []
    for index, (column, part) in enumerate(zip(columns, parts, strict=True)):
        y = replace(column, truth=part.truth).goal
        rates = np.full(len(y), min(rate, 1.0))
        if first.link != "identity" and len(y):
            # Rare labels carry most of what there is to learn, so they are thinned less.
            rates = np.minimum(1, np.maximum(rates, rate / 4 / np.where(y, y.mean(), 1 - y.mean())))
        kept = np.flatnonzero(random.random(len(y)) < rates)
        rows, y = part.positions[kept], y[kept]
        weight = (1 if part.truth.weight is None else part.truth.weight[kept]) / rates[kept]
        # Each target counts alike, however many of its cells are known.
        weight = weight * (1 if weights is None else weights[index]) / (weight.sum() or 1)
        offset, scale = 0.0, 1.0
        if is_scores and len(y):
            y = (y - y.mean()) / (y.std() or 1)
        elif standardize and len(y):
            # From the predictions, since the target's own mean would leak into its held-out rows.
            offset = float(np.median(column.matrix.block(rows[:: len(rows) // 2_000 + 1])))
            scale = float(f"{y.std():.1g}") or 1.0
        units.append((offset, scale))
        cells.append((rows, (y - offset) / scale, weight))
    rows, y, weight = map(np.concatenate, zip(*cells, strict=True))
    order = np.argsort(rows, kind="stable")
    places = np.split(np.argsort(order), np.cumsum([len(cell[0]) for cell in cells]))
    values = np.empty((first.model_count, 1, len(rows)), first.matrix.dtype)
    for column, (taken, *_), place, (offset, scale) in zip(columns, cells, places, units, strict=False):
        values[:, :, place] = (column.matrix.block(taken) - offset) / scale
    task = usual_task(model.truth.task.target if first.link != "identity" else Continuous())
    y, rows = y[order].astype(np.int16 if task.target.has_codes else float), rows[order]
    truth = GroundTruth(task, y, None if np.allclose(weight, weight[0], atol=0) else weight[order])
    problem = replace(
        first,
        matrix=DenseMatrix(values),
        truth=truth,
        bounds=np.searchsorted(rows, first.bounds),
        metric=_stand_in(metric, model),
        prediction=task.prediction,
        features=None if first.features is None else first.features[rows],
    )
    if is_scores:
        return Subproblem(centred_scores(problem, None, False), outputs)
    return Subproblem(problem, outputs, units if standardize else None)


def _jointly_scored(columns: Sequence[BlendProblem], truth: GroundTruth, metric: Scorer) -> Subproblem:
    """For a metric of all targets that has no stand-in: every cell, row after row, under the metric itself."""
    first, width = columns[0], len(columns)
    values = np.stack([column.matrix.block(slice(None))[:, 0] for column in columns], axis=2)
    cells = GroundTruth(first.truth.task, np.nan_to_num(truth.y.clip(0) if first.link == "logit" else truth.y).ravel())
    problem = replace(
        first,
        matrix=DenseMatrix(values.reshape(len(values), 1, -1)),
        truth=cells,
        bounds=first.bounds * width,
        features=None if first.features is None else first.features.repeat(width, axis=0),
        exact_scorer=_exact_scorer(truth, metric, width),
    )
    return Subproblem(problem, list(range(width)))
