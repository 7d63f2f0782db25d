"""LightGBM as the meta-learner, boosting onward from the weighted average."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kaggle_blend.ensemble.combiners import Average, Combiner
from kaggle_blend.ensemble.matrix.blocks import PredictionSource, apply_link
from kaggle_blend.ensemble.methods.base import Method, MethodTags, check_positive
from kaggle_blend.ensemble.methods.estimator import design_matrix, training_matrix
from kaggle_blend.ensemble.optim.simplex import fit_weights
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.metrics.losses import AbsoluteError, SquaredError
from kaggle_blend.parallel import threads_for
from kaggle_blend.progress import progress
from kaggle_blend.tasks.links import Link, inverse_link
from kaggle_blend.tasks.targets import flat

MAX_ROUNDS, PATIENCE = 2_000, 30
SETTINGS = {
    "learning_rate": 0.05,
    "num_leaves": 8,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.6,
    "lambda_l2": 10.0,
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
# The parameters that take the place of each of ours. Given both, LightGBM would heed the main name.
ALIASES = {
    "learning_rate": {"eta", "shrinkage_rate"},
    "num_leaves": {"max_leaf", "max_leaf_nodes", "max_leaves", "num_leaf"},
    "min_data_in_leaf": {"min_child_samples", "min_data", "min_data_per_leaf", "min_samples_leaf"},
    "feature_fraction": {"colsample_bytree", "sub_feature"},
    "lambda_l2": {"l2_regularization", "lambda", "reg_lambda"},
    "force_col_wise": {"force_row_wise"},
    "verbosity": {"verbose"},
    "objective": {"app", "application", "loss", "objective_type"},
    "num_class": {"num_classes"},
    "num_threads": {"n_jobs", "nthread", "nthreads", "num_thread"},
}


@dataclass(frozen=True)
class LightGBMCombiner(Combiner):
    """`trees` is LightGBM's own text format. They see the models, any features, and the average."""

    start: Average
    link: Link
    trees: str

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.trees)

    def combine(self, columns: PredictionSource) -> np.ndarray:
        start = self.start.combine(columns)
        x = np.hstack([design_matrix(columns), start.T], dtype=np.float32)
        correction = self._booster.predict(x, raw_score=True, num_threads=threads_for(x.size)).reshape(len(x), -1).T
        return inverse_link(apply_link(start, self.link) + correction, self.link)

    def fields(self) -> dict[str, Any]:
        return {"start": self.start.fields(), "link": self.link, "trees": self.trees}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "LightGBMCombiner":
        return cls(Average.from_fields(fields["start"]), fields["link"], fields["trees"])

    def __str__(self) -> str:
        return f"LightGBM, {pluralize(self._booster.current_iteration(), 'round')} on top of a {self.start}"


@dataclass(frozen=True, kw_only=True)
class LightGBM(Method):
    """A LightGBM meta-learner. `params` are LightGBM's own. Unless given, `rounds` is found by early stopping."""

    params: Mapping[str, Any] = field(default_factory=dict)
    rounds: int | None = None
    name = "lightgbm"
    tags = MethodTags(needs_smooth_loss=True, is_meta_learner=True, recalibrates=True)

    def __post_init__(self) -> None:
        check_positive("LightGBM", rounds=self.rounds)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[LightGBMCombiner]:
        import lightgbm

        boosted = []
        with progress("lightgbm", len(train_masks)) as advance:
            for folds, weights in zip(train_masks, fit_weights(problem, train_masks), strict=True):
                try:
                    boosted.append(self._fit_one(lightgbm, problem, folds, Average(weights)))
                except lightgbm.basic.LightGBMError as fault:
                    raise BlendError(f"The LightGBM meta-learner failed ({fault}). Check its params.") from fault
                advance()
        return boosted

    def _fit_one(self, lightgbm: Any, problem: BlendProblem, folds: FoldMask, start: Average) -> LightGBMCombiner:
        rows = problem.rows_of(folds)
        averaged = problem.output(start.combine, folds)
        x = np.hstack([training_matrix(problem, folds), averaged.T], dtype=np.float32)
        y, offsets = problem.goal[rows], apply_link(averaged, problem.link).T
        weight = np.ones(len(y)) if problem.weight is None else problem.weight[rows].astype(float)
        if problem.link == "identity":
            # LightGBM holds labels in float32, so it is given only what is left to explain.
            if problem.metric.loss == AbsoluteError(relative=True):
                weight = weight / np.maximum(np.abs(y), np.abs(y).mean() / 100) * np.abs(y).mean()
            y, offsets = y - offsets[:, 0], 0 * offsets
        settings = _overridden({**SETTINGS, **_objective(problem), "num_threads": threads_for(x.size)}, self.params)
        data = lightgbm.Dataset(x, y, weight=weight, init_score=flat(offsets), params=settings, free_raw_data=False)
        rounds, held = self.rounds, np.arange(len(y)) >= 0.75 * len(y)
        if rounds is None and held.any():
            fitted, watched = (data.subset(np.flatnonzero(part).tolist()) for part in (~held, held))
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            rounds = lightgbm.train(settings, fitted, MAX_ROUNDS, [watched], callbacks=[stop]).best_iteration
        return LightGBMCombiner(start, problem.link, lightgbm.train(settings, data, rounds or 1).model_to_string())


def _overridden(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in ours.items() if ALIASES.get(name, set()).isdisjoint(theirs)}
    return kept | dict(theirs)


def _objective(problem: BlendProblem) -> dict[str, Any]:
    if problem.link == "identity":
        return (problem.metric.loss or SquaredError()).lightgbm
    if problem.link == "logit":
        return {"objective": "binary"}
    return {"objective": "multiclass", "num_class": problem.matrix.shape[1]}
