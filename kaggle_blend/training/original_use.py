"""How a fold uses the original: as lookups, as rows, as both or not at all. Only its training rows decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kaggle_blend.features.auto.made import AddedFeatures, Columns, Feature, Made
from kaggle_blend.features.auto.quick_model import MAX_OUTPUTS, as_outputs
from kaggle_blend.features.auto.targets import MAX_CLASSES
from kaggle_blend.features.original.boosting import Outputs, as_matrix, boost, categorical_places, model_columns
from kaggle_blend.features.original.lookups import OriginalFlag, fit_lookups
from kaggle_blend.lazy import pd
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.training.data import TrainingData

ROW_WEIGHTS = (1.0, 0.3)
ROUNDS = 50
SAMPLE_ROWS, HELD_ROWS, INNER_FOLDS = 30_000, 1_500, 4
MIN_TRAINING_ROWS = 40


@dataclass(frozen=True)
class OriginalUse:
    """`lookups` are places among all that there are. With a `row_weight` of 0 the rows are not trained on."""

    lookups: tuple[int, ...] = ()
    row_weight: float = 0.0


def outputs_of(truth: GroundTruth, is_absolute: bool) -> Outputs:
    """Of the first few targets or classes. An empty cell gets its target's mean."""
    task = truth.task
    columns: dict[str, np.ndarray] = {}
    is_classes = task.target.has_codes and not task.target.is_ordered
    for single in truth.by_target()[:MAX_CLASSES]:
        target, y = single.task.target, single.y
        name = "mean target"
        if len(task.targets) != 1:
            name = f"mean {single.task.targets[0]}"
        if is_classes and len(task.classes) > 2:
            commonest = np.sort(np.argsort(-np.bincount(y[y >= 0]), kind="stable")[:MAX_CLASSES])
            columns |= {f"share of class {code}": y == code for code in commonest if len(columns) < MAX_CLASSES}
        elif y.ndim == 1:
            known = target.known(y)
            values = np.where(known, y, y[known].sum() / max(known.sum(), 1))
            columns[name] = np.log1p(values) if task.prediction.in_log_space else values
        elif (plain := target.plain(y)).rows is None:
            columns[name] = plain.y
        else:
            columns |= {f"share of class {code}": shares for code, shares in enumerate(y.T[:MAX_CLASSES])}
    values = np.column_stack(list(columns.values())).astype(float)
    if is_classes and np.isin(values, (0, 1)).all():
        return Outputs(tuple(columns), values, "binary")
    return Outputs(tuple(columns), values, "l1" if is_absolute else "l2")


class OriginalColumns:
    """The lookups for every row. `typed` has train's rows first, and the original's last."""

    def __init__(self, data: TrainingData, typed: pd.DataFrame) -> None:
        assert data.original is not None
        self._data, self._original, self._typed = data, data.original, typed
        self.start = len(typed) - len(data.original.y)
        self._uses: dict[int, OriginalUse] = {}

    @cached_property
    def _lookups(self) -> list[Made]:
        contest = self._typed[: self.start]
        outputs = outputs_of(GroundTruth(self._data.truth.task, self._original.y), self._data.objective.is_absolute)
        lookups = []
        for made in fit_lookups(self._original.x, outputs, contest):
            columns = made.feature.columns(contest)
            lookups.append(Made(made.feature, {name: np.append(columns[name], made.columns[name]) for name in columns}))
        return lookups

    def step(self, use: OriginalUse) -> AddedFeatures:
        features: list[Feature] = [self._lookups[place].feature for place in use.lookups]
        if use.row_weight:
            features.append(OriginalFlag())
        return AddedFeatures(tuple(features))

    def columns(self, use: OriginalUse, rows: np.ndarray) -> Columns:
        """What `step` makes, but with the original's own rows flagged and cross-fitted."""
        columns: Columns = {}
        for place in use.lookups:
            columns |= {name: values[rows] for name, values in self._lookups[place].columns.items()}
        if use.row_weight:
            columns[OriginalFlag.name] = (rows >= self.start).astype(np.float32)
        return columns

    def use_in(self, fold: int) -> OriginalUse:
        if fold not in self._uses:
            self._uses[fold] = self._choose(fold)
        return self._uses[fold]

    def _choose(self, fold: int) -> OriginalUse:
        judge = UseJudge(self._data, self, self._typed, fold)
        if not judge.splits:
            return OriginalUse()
        best = OriginalUse()
        losses = judge.losses(best)
        every = tuple(range(len(self._lookups)))
        # The first is the model. More columns must gain a standard error.
        for lookups in (every[:1], every):
            if lookups != best.lookups and _gain(losses, tried := judge.losses(OriginalUse(lookups))) > 1:
                best, losses = OriginalUse(lookups), tried
        for weight in ROW_WEIGHTS:
            use = replace(best, row_weight=weight)
            if _gain(losses, tried := judge.losses(use)) > 0:
                best, losses = use, tried
        return best


def _gain(before: np.ndarray, after: np.ndarray) -> float:
    """In standard errors."""
    gains = before - after
    return float(gains.sum() / max(float(np.linalg.norm(gains)), 1e-300))


class UseJudge:
    """A small booster's losses on held-out training rows of one fold, with each use of the original."""

    def __init__(self, data: TrainingData, source: OriginalColumns, typed: pd.DataFrame, fold: int) -> None:
        assert data.original is not None
        train = data.rows_of(fold)[0]
        step = 1 + len(train) // SAMPLE_ROWS
        places = np.arange(0, len(train), step)
        train, added = train[places], data.original_rows[::step]
        self.splits: Sequence[tuple[np.ndarray, np.ndarray]] = []
        names = model_columns(typed[:: 1 + len(typed) // SAMPLE_ROWS])
        if len(train) < MIN_TRAINING_ROWS or not names:
            return
        used = int(np.ceil(INNER_FOLDS * HELD_ROWS / len(train)))
        self.splits = data.inner_splitter(fold).take(places).split(INNER_FOLDS, used)
        self._source, self._rows = source, np.append(train, source.start + added)
        self._added = np.arange(len(train), len(self._rows))
        self._x, self._categorical = as_matrix(typed.take(self._rows), names), categorical_places(typed, names)
        y = np.concatenate([data.truth.y[train], data.original.y[added]])
        outputs = outputs_of(GroundTruth(data.truth.task, y), data.objective.is_absolute)
        self._loss, self._y = outputs.loss, outputs.values[:, :MAX_OUTPUTS]
        if len(data.truth.task.targets) == 1:
            self._y = as_outputs(outputs.values)
        self._weight = np.ones(len(self._rows))
        if data.truth.weight is not None:
            self._weight[: len(train)] = data.truth.weight[train] / data.truth.weight.mean()

    def losses(self, use: OriginalUse) -> np.ndarray:
        x = np.column_stack([self._x, *self._source.columns(use, self._rows).values()])
        weight, losses = self._weight.copy(), []
        weight[self._added] = use.row_weight
        for fitted, held in self.splits:
            rows, loss = np.append(fitted, self._added) if use.row_weight else fitted, np.zeros(len(held))
            for y in self._y.T:
                booster = boost(x[rows], y[rows], weight[rows], self._categorical, self._loss, ROUNDS)
                scores = np.asarray(booster.predict(x[held], raw_score=True, num_threads=1))
                if self._loss == "binary":
                    loss += np.logaddexp(0, scores) - y[held] * scores
                else:
                    loss += np.abs(y[held] - scores) ** (1 if self._loss == "l1" else 2)
            losses.append(weight[held] * loss)
        return np.concatenate(losses)
