"""LightGBM as the meta-learner, boosting onward from the default blend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.combiners import Average, Combiner, Wrapper
from kaggle_blend.ensemble.corrections.inputs import scores_of
from kaggle_blend.ensemble.matrix.blocks import PredictionSource, apply_link
from kaggle_blend.ensemble.methods.auto import Auto
from kaggle_blend.ensemble.methods.base import Method, MethodTags, check_positive
from kaggle_blend.ensemble.methods.estimator import design_matrix, training_matrix
from kaggle_blend.ensemble.optim.losses import stack_loss
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError, pluralize
from kaggle_blend.metrics.losses import AbsoluteError, SquaredError
from kaggle_blend.metrics.row_losses import Absolute
from kaggle_blend.parallel import single_threaded_blas, threads_for
from kaggle_blend.progress import progress
from kaggle_blend.tasks.links import Link, inverse_link
from kaggle_blend.tasks.targets import flat

if TYPE_CHECKING:
    import lightgbm

MAX_ROUNDS, PATIENCE = 2_000, 30
# A leaf holds at least one row in so many, within these limits.
LEAF_DIVISOR, ROWS_PER_LEAF = 100, (40, 200)
SETTINGS = {
    "learning_rate": 0.05,
    "num_leaves": 8,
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
class _Boosted(Combiner):
    """`trees` is LightGBM's own text format. They see the models, any features, and the output of `inner`."""

    inner: Combiner
    link: Link
    trees: str

    uses_features = True

    @cached_property
    def _booster(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.trees)

    def _scores(self, start: np.ndarray) -> np.ndarray:
        return scores_of(start, self.link)

    def combine(self, columns: PredictionSource) -> np.ndarray:
        start = self.inner.combine(columns)
        x = np.hstack([design_matrix(columns), start.T], dtype=np.float32)
        correction = self._booster.predict(x, raw_score=True, num_threads=threads_for(x.size))
        return inverse_link(self._scores(start) + np.reshape(correction, (len(x), -1)).T, self.link)

    def __str__(self) -> str:
        return f"LightGBM, {pluralize(self._booster.current_iteration(), 'round')} on top of a {self.inner}"


class LightGBMCombiner(_Boosted, Wrapper):
    stored_name = "boosted"

    def model_weights(self) -> None:
        return None

    def uses(self, models: int) -> np.ndarray:
        return np.ones(models, bool)


class BoostedAverage(_Boosted):
    """What format 1 holds: trees on top of a weighted average, whose probabilities are clipped as a model's are."""

    stored_name = "lightgbm"

    inner: Annotated[Average, Stored(key="start")]

    def _scores(self, start: np.ndarray) -> np.ndarray:
        return apply_link(start, self.link)


@dataclass(frozen=True, kw_only=True)
class LightGBM(Method):
    """A LightGBM meta-learner that boosts onward from the default blend.

    The trees see each model's predictions, then any features, and last the default blend's prediction.

    Parameters
    ----------
    params : mapping, optional
        LightGBM's own parameters, under any of their names. They replace ours.
    rounds : int, optional
        How many rounds to boost. By default it is found by early stopping on the last quarter of the training rows.

    Examples
    --------
    >>> blend = kb.blend(oof, y, metric="auc", method=kb.LightGBM(params={"num_leaves": 4}, rounds=5))
    >>> blend.predict(test).shape
    (100,)
    """

    params: Mapping[str, object] = field(default_factory=dict)
    rounds: int | None = None
    name = "lightgbm"
    tags = MethodTags(needs_smooth_loss=True, is_meta_learner=True, recalibrates=True)

    def __post_init__(self) -> None:
        check_positive("LightGBM", rounds=self.rounds)

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[LightGBMCombiner]:
        from lightgbm.basic import LightGBMError

        boosted = []
        with progress(self.name, len(train_masks)) as advance:
            with single_threaded_blas():
                starts = Auto(finish=False).fit(problem, train_masks)
            for folds, start in zip(train_masks, starts, strict=True):
                try:
                    boosted.append(self._fit_one(problem, folds, start))
                except LightGBMError as error:
                    raise BlendError(f"The LightGBM meta-learner failed ({error}). Check its params.") from error
                advance()
        return boosted

    def _fit_one(self, problem: BlendProblem, folds: FoldMask, start: Combiner) -> LightGBMCombiner:
        import lightgbm

        rows = problem.rows_of(folds)
        blended = problem.output(start.combine, folds)
        x = np.hstack([training_matrix(problem, folds), blended.T], dtype=np.float32)
        y, offsets = problem.goal[rows], scores_of(blended, problem.link).T
        if problem.weight is None:
            weight = np.ones(len(y))
        else:
            weight = problem.weight[rows].astype(float)
        if problem.link == "identity":
            # LightGBM holds labels in float32, so it is given only what is left to explain.
            if problem.metric.loss == AbsoluteError(relative=True):
                weight = weight / np.maximum(np.abs(y), np.abs(y).mean() / 100) * np.abs(y).mean()
            elif isinstance(loss := stack_loss(problem), Absolute):
                weight = weight * loss.scale[rows] / (loss.scale[rows].mean() or 1)
            y, offsets = y - offsets[:, 0], 0 * offsets
        sized = {
            "min_data_in_leaf": int(np.clip(len(y) // LEAF_DIVISOR, *ROWS_PER_LEAF)),
            "num_threads": threads_for(x.size),
        }
        settings = _overridden({**SETTINGS, **sized, **_objective(problem)}, self.params)
        data = lightgbm.Dataset(x, y, weight=weight, init_score=flat(offsets), params=settings, free_raw_data=False)
        rounds, held = self.rounds, np.arange(len(y)) >= 0.75 * len(y)
        if rounds is None and held.any():
            fitted, watched = (data.subset(np.flatnonzero(part).tolist()) for part in (~held, held))
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            rounds = lightgbm.train(settings, fitted, MAX_ROUNDS, [watched], callbacks=[stop]).best_iteration
        return LightGBMCombiner(start, problem.link, lightgbm.train(settings, data, rounds or 1).model_to_string())


def _overridden(ours: Mapping[str, object], theirs: Mapping[str, object]) -> dict[str, object]:
    kept = {name: value for name, value in ours.items() if ALIASES.get(name, set()).isdisjoint(theirs)}
    return kept | dict(theirs)


def _objective(problem: BlendProblem) -> Mapping[str, object]:
    if problem.link == "identity":
        return (problem.metric.loss or SquaredError()).lightgbm
    if problem.link == "logit":
        return {"objective": "binary"}
    return {"objective": "multiclass", "num_class": problem.matrix.shape[1]}
