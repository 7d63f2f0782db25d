"""Any scikit-learn estimator as the meta-learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from kaggle_blend.codec import Stored
from kaggle_blend.ensemble.combiners import Combiner, SubsetCombiner, Wrapper
from kaggle_blend.ensemble.matrix.blocks import PredictionSource
from kaggle_blend.ensemble.methods.base import OVERSHOOT_FLOOR, Method, MethodTags
from kaggle_blend.ensemble.problem import BlendProblem, FoldMask
from kaggle_blend.errors import BlendError
from kaggle_blend.estimators import class_probabilities, is_classifier, last_step, seeded_copy, weight_argument
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.postprocess.rules import expected_class
from kaggle_blend.progress import progress
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.prediction_types import PredictionType

CHECK_ROWS = 16


def design_matrix(columns: PredictionSource) -> np.ndarray:
    """`(rows, each model's columns, then any features)`, as StackingClassifier lays them out."""
    features = [] if columns.features is None else [columns.features.T]
    return np.concatenate([*columns.each(), *features]).T


def training_matrix(problem: BlendProblem, folds: FoldMask) -> np.ndarray:
    parts = problem.each_chunk(lambda span: design_matrix(problem.block(span)), folds)
    return np.concatenate([part for _, part in sorted(parts, key=lambda pair: pair[0].start)])


@dataclass(frozen=True)
class EstimatorCombiner(Combiner):
    """A fitted estimator. Nothing is pickled: a recipe keeps its name, and a few outputs that a refit must match."""

    stored_name = "estimator"

    name: str
    check_predictions: Annotated[Sequence[float], Stored(key="witness", write=list)] = ()
    fitted: Annotated[Any, Stored(is_given=True)] = None
    prediction: Annotated[PredictionType | None, Stored(is_given=True)] = None
    seen: Annotated[np.ndarray | None, Stored(is_given=True)] = None
    floor: Annotated[float | None, Stored(is_given=True)] = None

    uses_features = True

    def combine(self, columns: PredictionSource) -> np.ndarray:
        return self.predict(design_matrix(columns))

    def predict(self, x: np.ndarray) -> np.ndarray:
        if self.prediction is None:
            raise BlendError(
                f"This blend's meta-learner is a {self.name}, which is not stored. "
                f"Pass it again: kb.load_blend(path, method={self.name}(...))."
            )
        if self.seen is not None:
            proba = class_probabilities(self.fitted, x, self.seen, len(self.prediction.target.classes))
            by_class = self.prediction.holds_probabilities and self.prediction.has_class_columns
            if by_class:
                return proba.T
            return expected_class(proba)[None]
        output = np.asarray(self.fitted.predict(x), float).reshape(len(x), -1).T
        if self.floor is not None:
            output = output.clip(self.floor, 1 - self.floor)
        if len(output) == 1:
            return output
        return output / output.sum(axis=0)

    def __str__(self) -> str:
        return "a meta-learner on the predictions"


def learner_in(combiner: Combiner, models: Sequence[int]) -> tuple[EstimatorCombiner, Sequence[int]] | None:
    """The estimator within any layers, and which of the `models` it sees."""
    if isinstance(combiner, SubsetCombiner):
        return learner_in(combiner.inner, [models[place] for place in combiner.models])
    if isinstance(combiner, Wrapper):
        return learner_in(combiner.inner, models)
    if isinstance(combiner, EstimatorCombiner):
        return combiner, models
    return None


def with_learner(combiner: Combiner, learner: Combiner) -> Combiner:
    """With `learner` in place of its estimator, if it has one."""
    if isinstance(combiner, SubsetCombiner | Wrapper):
        return replace(combiner, inner=with_learner(combiner.inner, learner))
    if isinstance(combiner, EstimatorCombiner):
        return learner
    return combiner


@dataclass(frozen=True)
class Estimator(Method):
    estimator: Any
    tags = MethodTags(is_meta_learner=True, recalibrates=True)

    @property
    def name(self) -> str:
        return type(last_step(self.estimator)).__name__

    def check(self, metric: Scorer, truth: GroundTruth) -> None:
        weight_argument(self.estimator, truth.weight)
        if len({output.quantile for output in truth.task.prediction.outputs}) > 1:
            raise BlendError(
                f"Method {self.name} would predict the same for each quantile of metric {metric.name!r}. "
                "Choose auto or lightgbm."
            )
        if not is_classifier(self.estimator):
            return
        pairing = f"Method {self.name} is a classifier, and metric {metric.name!r} needs"
        if metric.reads_numbers:
            raise BlendError(f"{pairing} values. Choose a regressor.")
        if metric.response == "probabilities" and not hasattr(self.estimator, "predict_proba"):
            raise BlendError(f"{pairing} probabilities, which it does not give. Choose one with predict_proba.")

    def fit(self, problem: BlendProblem, train_masks: Sequence[FoldMask]) -> list[EstimatorCombiner]:
        learned = []
        with progress(self.name, len(train_masks)) as advance:
            for folds in train_masks:
                learned.append(self._fit_one(problem, folds))
                advance()
        return learned

    def _fit_one(self, problem: BlendProblem, folds: FoldMask) -> EstimatorCombiner:
        rows, model = problem.rows_of(folds), seeded_copy(self.estimator)
        y, seen, floor = problem.goal[rows], None, None
        if is_classifier(model):
            seen, y = np.unique(problem.truth.y[rows], return_inverse=True)
        elif problem.link == "log":
            y, floor = np.eye(problem.matrix.shape[1])[y], OVERSHOOT_FLOOR
        elif problem.link == "logit" and not problem.metric.order_only:
            floor = OVERSHOOT_FLOOR
        weight = problem.truth.take(rows).weight
        x = training_matrix(problem, folds)
        checked = x[np.linspace(0, len(x) - 1, CHECK_ROWS, dtype=int)]
        try:
            model.fit(x, y, **weight_argument(model, weight))
        except (TypeError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise BlendError(f"The meta-learner {self.name} failed ({cause}). Check it and its features.") from error
        learned = EstimatorCombiner(self.name, (), model, problem.prediction, seen, floor)
        return replace(learned, check_predictions=learned.predict(checked)[-1].tolist())
