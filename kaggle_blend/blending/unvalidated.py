"""A blend that rests on test predictions alone, and so has no CV score and cannot be replayed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from kaggle_blend.blending.evaluation import Evaluation
from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FittedBlend, TestPredictions
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.ensemble.combiners import Average
from kaggle_blend.ensemble.recipe import Recipe, Share
from kaggle_blend.errors import BlendError
from kaggle_blend.postprocess.rules import Argmax, DecisionRule, PerTarget, Thresholds
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat

_NO_OOF = (
    "This blend holds submissions that have no OOF predictions, so it has no CV score, and cannot be saved, plotted or "
    "applied to other rows. Write it with to_csv; `record` or `submit` then keeps it in the ledger."
)


class NoEvaluation(Evaluation):
    why_lacking = _NO_OOF

    def __init__(self) -> None:
        super().__init__(np.nan)


@dataclass(frozen=True, kw_only=True)
class SubmissionsRecipe(Recipe):
    """It has weights to show and a decision rule to apply, but no inputs for other rows."""

    description: str

    def __str__(self) -> str:
        return self.description


class _NoPredictor(Predictor):
    def output(self, *_: object, **__: object) -> NoReturn:
        raise BlendError(_NO_OOF)


def rule_without_oof(artifacts: Artifacts, output: np.ndarray) -> DecisionRule:
    """Votes and probabilities decide by majority, since no threshold can be tuned."""
    scorer, prediction = artifacts.metric, artifacts.task.prediction
    if scorer.response != "labels":
        # Such a rule looks only at the output's width, but wants a row of it for each answer.
        alike = np.broadcast_to(output[:1], (len(artifacts.truth), output.shape[1]))
        return scorer.plain_rule(artifacts.truth, flat(alike))
    if output.shape[1] > 1 and prediction.has_class_columns:
        return Argmax()
    halves = Thresholds((np.arange(len(artifacts.task.classes) - 1) + 0.5).tolist())
    columns = [prediction.columns_of(target) for target in range(output.shape[1])]
    return PerTarget([halves] * len(columns), columns) if columns[1:] else halves


def unvalidated_blend(
    data: CompetitionData,
    method: str,
    description: str,
    weights: Mapping[str, float],
    prediction: PredictionType,
    output: np.ndarray,
    *,
    rule: DecisionRule,
    spread: float | None = None,
) -> FittedBlend:
    """`output` is for the test rows, as the decision rule takes it."""
    scorer = data.artifacts.metric
    recipe = SubmissionsRecipe(
        method=method,
        metric=scorer.name,
        response=scorer.response,
        names=list(weights),
        task=data.artifacts.task,
        prediction=prediction,
        combiners=[Average(np.array(list(weights.values())))],
        shares=[Share(0)] * len(prediction.outputs),
        rule=rule,
        spread=spread,
        description=description,
    )
    origin = CompetitionOrigin(data=data, parents={}, test=TestPredictions(output, flat(recipe.as_model(output))))
    return FittedBlend(_NoPredictor(recipe), NoEvaluation(), origin)
