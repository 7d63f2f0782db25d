"""`reproduce`: train a blend's members again from their recipes, and compare the submissions. Nothing is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.blending.fitted_blend import FittedBlend, TestPredictions
from kaggle_blend.blending.write_submission import Submission, blend_submission
from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.folds import REFIT
from kaggle_blend.inference.final_blend import final_blend
from kaggle_blend.inference.predict import checked_output, write_elsewhere
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.kept import CUT_SHORT
from kaggle_blend.store.model_info import MADE_BY
from kaggle_blend.store.models import StoredModel
from kaggle_blend.store.provenance import installed_version
from kaggle_blend.training.retrain import data_for, stops_to_repeat, trial_of
from kaggle_blend.training.run_all import RunAll
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.scheduler import Scheduler, TrialRun

# Of a column's largest value. Less than this is the rounding of single precision.
TOLERANCE = 1e-6


@dataclass(frozen=True)
class Reproduction:
    """`members` says what became of each, and `causes` are what else has changed since they were saved."""

    is_same: bool
    differing_rows: int
    members: Mapping[str, str]
    causes: Sequence[str]

    def __repr__(self) -> str:
        width = max(map(len, self.members))
        verdict = "The submission is the same."
        if not self.is_same:
            verdict = f"The submission differs in {pluralize(self.differing_rows, 'row')}."
        lines = [f"{name:<{width}}  {outcome}" for name, outcome in self.members.items()]
        return "\n".join([*lines, "", verdict, *self.causes])


def reproduce(
    competition: CompetitionData, name: str | None, path: str | Path | None, jobs: int, cluster: Any
) -> Reproduction:
    output = None
    if path is not None:
        output = checked_output(competition, path, {})
    final = final_blend(competition, name)
    if untested := [model.name for model in final.members.values() if not model.info.has_test]:
        raise BlendError(f"There is no submission to make again, as {format_list(untested)} has no test predictions.")
    ours = {name: model for name, model in final.members.items() if MADE_BY in model.info}
    if not ours:
        raise BlendError(
            f"None of {format_list(final.members)} has a recipe, which only the built-in models of `run`, `train` and "
            "`tune` get. Run your own scripts again."
        )
    before = {name: model.read_test(slice(None)) for name, model in final.members.items()}
    after = before | _trained_again(competition, ours, jobs, cluster)
    first, second = (_submission(final.blend, competition, tests) for tests in (before, after))
    if output is not None:
        write_elsewhere(competition, second, output)
    members = {model.name: _outcome(model, before[name], after[name]) for name, model in final.members.items()}
    differing = _differing_rows(first.table, second.table)
    return Reproduction(not differing, differing, members, _other_versions(list(ours.values())))


def _trained_again(
    competition: CompetitionData, models: Mapping[str, StoredModel], jobs: int, cluster: Any
) -> dict[str, np.ndarray]:
    artifacts, data = competition.artifacts, data_for(competition, models.values())
    runs = {}
    for name, model in models.items():
        trial = trial_of(artifacts, data, model)
        if trial.info[MADE_BY]["data"] != model.info[MADE_BY]["data"] or model.info.on_other_folds(artifacts):
            raise BlendError(
                f"The data is not what {model.name!r} was trained on: its columns, weights, folds or feature sets have "
                "changed. Restore them, or train and blend again."
            )
        folds = list(range(artifacts.folds.count))
        if trial.refit:
            folds = [0, REFIT] if trial.shares_rounds else [REFIT]
        runs[name] = TrialRun(trial, folds)
        runs[name].repeats = stops_to_repeat(model)
    with runner_for(data, jobs, cluster) as runner:
        RunAll(list(runs.values()), "training").run(Scheduler(artifacts, runner))
    return {name: _test_of(artifacts, run) for name, run in runs.items()}


def _test_of(artifacts: Artifacts, run: TrialRun) -> np.ndarray:
    tests = [test for fold in sorted(run.finished) if (test := run.finished[fold].predictions.test) is not None]
    if run.trial.refit:
        return tests[0]
    return artifacts.task.prediction.average(tests)


def _submission(blend: FittedBlend, competition: CompetitionData, tests: Mapping[str, np.ndarray]) -> Submission:
    predictor = blend.require_predictor()
    features = None
    if predictor.feature_names:
        features = dict(competition.test[predictor.feature_names].items())
    output = predictor.output(tests, features, units=competition.artifacts.test_units)
    origin = replace(blend.origin, test=TestPredictions(output, predictor.recipe.as_model(output)))
    return blend_submission(replace(blend, origin=origin), None, None, None)


def _differs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.dtype.kind != "f":
        return first != second
    return np.abs(first - second) > TOLERANCE * np.nanmax(np.abs(first), axis=0)


def _differing_rows(first: pa.Table, second: pa.Table) -> int:
    pairs = zip(first.columns, second.columns, strict=True)
    by_column = [_differs(one.to_numpy(), other.to_numpy()) for one, other in pairs if not one.equals(other)]
    return int(np.any(by_column, axis=0).sum())


def _outcome(model: StoredModel, before: np.ndarray, after: np.ndarray) -> str:
    if MADE_BY not in model.info:
        return "not trained: it has no recipe, so its saved predictions are used"
    if not _differs(before, after).any():
        return "the same"
    outcome = f"differs by up to {np.abs(before - after).max():.3g}"
    if model.info.get(CUT_SHORT) and not stops_to_repeat(model):
        return f"{outcome}: the search's time limit cut it short, which cannot be repeated"
    return outcome


def _other_versions(models: Sequence[StoredModel]) -> list[str]:
    then = dict.fromkeys(pair for model in models for pair in model.info.versions.items())
    return [
        f"{library} was {version}, and is {now}."
        for library, version in then
        if (now := installed_version(library)) not in (version, None)
    ]
