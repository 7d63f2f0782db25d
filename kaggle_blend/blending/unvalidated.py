"""A blend that rests on test predictions alone, and so has no CV score and cannot be replayed."""

from collections.abc import Mapping

import numpy as np

from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FittedBlend, Shares, TestPredictions
from kaggle_blend.ensemble.decision import Decision
from kaggle_blend.postprocess.rules import Argmax, DecisionRule, PerTarget, Thresholds
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.tasks.prediction_types import PredictionType
from kaggle_blend.tasks.targets import flat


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
    if columns[1:]:
        return PerTarget([halves] * len(columns), columns)
    return halves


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
    decision = Decision(
        metric=scorer.name,
        response=scorer.response,
        task=data.artifacts.task,
        prediction=prediction,
        rule=rule,
        spread=spread,
    )
    origin = CompetitionOrigin(data=data, parents={}, test=TestPredictions(output, flat(decision.as_model(output))))
    shares = Shares(method=method, description=description, weights=weights, decision=decision)
    return FittedBlend(predictor=None, evaluation=None, origin=origin, shares=shares)
