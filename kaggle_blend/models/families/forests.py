"""scikit-learn's random forests and extra trees."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import Estimator
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.family import Family, Settings, Size
from kaggle_blend.models.learner import LibraryLearner, Matrix, Report
from kaggle_blend.models.rows import FitOptions, Rows

if TYPE_CHECKING:
    from optuna.trial import BaseTrial

TREES_AT_A_TIME = 8
# So many pairs of a row and a tree are followed at once.
PATHS_AT_A_TIME = 100_000


@dataclass(frozen=True)
class ForestNodes:
    """All the trees' splits in one list. A negative root or child `n` is the row `~n` of `leaves`."""

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    leaves: np.ndarray
    classify: bool

    @classmethod
    def of(cls, forest: Estimator, classify: bool) -> ForestNodes:
        roots, columns, thresholds, children, leaves = [], [], [], [], []
        split_count = leaf_count = 0
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            is_split = tree.children_left >= 0
            numbers = np.where(is_split, split_count + is_split.cumsum() - 1, -leaf_count - (~is_split).cumsum())
            roots.append(numbers[0])
            columns.append(tree.feature[is_split].astype(np.int32))
            thresholds.append(tree.threshold[is_split])
            sides = np.column_stack([tree.children_left, tree.children_right])[is_split]
            children.append(numbers[sides].astype(np.int32))
            leaves.append(tree.value[~is_split, 0])
            split_count, leaf_count = split_count + len(sides), leaf_count + len(leaves[-1])
        joined = [np.concatenate(parts) for parts in (columns, thresholds, children, leaves)]
        return cls(np.array(roots), joined[0], joined[1], joined[2], joined[3], classify)

    def predict(self, x: Matrix) -> np.ndarray:
        x = np.ascontiguousarray(x, np.float32)
        totals = np.zeros((len(x), self.leaves.shape[1]))
        step = max(1, PATHS_AT_A_TIME // len(x))
        for start in range(0, len(self.roots), step):
            totals += self.leaves[self._leaves_reached(x, self.roots[start : start + step])].sum(axis=0)
        totals /= len(self.roots)
        if self.classify:
            return totals
        return totals[:, 0]

    def _leaves_reached(self, x: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """`(trees, rows)`."""
        reached = np.repeat(roots, len(x))
        paths = np.flatnonzero(reached >= 0)
        nodes, starts = reached[paths], paths % len(x) * x.shape[1]
        while len(paths):
            goes_right = x.take(starts + self.columns.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children.take(2 * nodes + goes_right)
            if not (goes_on := nodes >= 0).all():
                reached[paths] = nodes
                paths, nodes, starts = paths[goes_on], nodes[goes_on], starts[goes_on]
        return ~reached.reshape(len(roots), -1)


class Forest(LibraryLearner):
    """`settings` are scikit-learn's. With `random_splits` it is extra trees."""

    def __init__(self, classify: bool = False, random_splits: bool = False, **settings: Any) -> None:
        self.classify = classify
        self.random_splits = random_splits
        self.settings = settings

    def _standardises(self) -> bool:
        return False

    def _estimator(self) -> Estimator:
        from sklearn import ensemble

        kind = "ExtraTrees" if self.random_splits else "RandomForest"
        task = "Classifier" if self.classify else "Regressor"
        return getattr(ensemble, kind + task)(**self.settings)

    def check_settings(self, classes: int) -> None:
        self._estimator()
        if "monotonic_cst" in self.settings:
            raise BlendError("The built-in forests take no monotonic_cst. Give scikit-learn's own to comp.fit.")

    def _fit(self, rows: Rows, weight: np.ndarray, options: FitOptions) -> Report:
        self.model_ = forest = self._estimator()
        wanted = forest.n_estimators
        # Grown in steps, a forest has the same trees as one grown at once.
        step = TREES_AT_A_TIME if options.deadline.is_set else wanted
        for trees in range(step, wanted + step, step):
            forest.set_params(n_estimators=min(trees, wanted), warm_start=trees > step)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "class_weight presets")
                forest.fit(rows.x, rows.y, sample_weight=rows.weight)
            if trees < wanted and options.deadline.must_stop():
                break
        return {}

    def _predict(self, x: Matrix) -> np.ndarray:
        if self.classify:
            return self.model_.predict_proba(x)
        return self.model_.predict(x)

    def _state(self) -> ForestNodes:
        return ForestNodes.of(self.model_, self.classify)


@dataclass(frozen=True)
class MakeForest:
    random_splits: bool

    def __call__(self, context: ModelContext, **settings: Any) -> Forest:
        trees = 300 if context.rows < 5_000 else 120
        usual: Settings = {"n_estimators": round(trees / context.speed), "n_jobs": -1, "random_state": 0}
        if context.classify:
            usual |= {"min_samples_leaf": max(2, int(context.rows**0.5 / 25)), "max_features": 0.3}
            usual["criterion"] = "entropy"
        else:
            usual |= {"min_samples_leaf": max(1, int(context.rows**0.5 / 60)), "max_features": 0.4}
        return Forest(context.classify, self.random_splits, **usual | settings)


@dataclass(frozen=True)
class ForestCost:
    factor: float

    def __call__(self, size: Size) -> float:
        return 0.4 + self.factor * 1e-6 * size.rows * (size.columns + 10)


def space(trial: BaseTrial, context: ModelContext) -> Settings:
    return {
        "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 50, log=True),
        "max_features": trial.suggest_float("max_features", 0.1, 1),
    }


EXTRA_TREES = Family("extra_trees", "filled", MakeForest(random_splits=True), ForestCost(2.6), space, max_speed=3.0)
FOREST = Family("forest", "filled", MakeForest(random_splits=False), ForestCost(18), space, max_speed=3.0)
