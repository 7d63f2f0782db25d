"""`fit`: the user's model, its features and its training rows, over the folds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kaggle_blend.audit.target_encoding import leaking_columns
from kaggle_blend.errors import BlendError
from kaggle_blend.features.steps import FeatureSet
from kaggle_blend.lazy import pd
from kaggle_blend.schema.options import NONE
from kaggle_blend.store.artifacts import ORIGINAL
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.data import Objective, TrainingData
from kaggle_blend.training.extra_rows import with_extra_rows, with_train_mask
from kaggle_blend.training.feature_sets import with_feature_sets
from kaggle_blend.training.features import competition_features, own_features
from kaggle_blend.training.original import set_original, with_original
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.saved_runs import SaveAll, SavedRun
from kaggle_blend.training.scheduler import Scheduler
from kaggle_blend.training.trial import Trial, checked
from kaggle_blend.training.written_dates import written_dates


@dataclass(frozen=True)
class DataOptions:
    """What the user said about the columns and rows to train on."""

    features: Any = None
    test_features: Any = None
    extra: Any = None
    train_mask: Any = None
    feature_sets: Sequence[str] = ("raw",)

    def columns(self, competition: CompetitionData) -> TrainingData:
        """With train's rows alone, and no feature set."""
        artifacts = competition.artifacts
        is_from_files = self.features is None and self.test_features is None
        if is_from_files:
            x, x_test = competition_features(competition)
        else:
            x, x_test = own_features(competition, self.features, self.test_features)
            _refuse_leaks(competition, x)
        truth = replace(artifacts.truth, columns=None)
        time_columns = tuple(filter(None, [competition.manifest.reserved.get("time")]))
        split = competition.manifest.split
        if not time_columns and split and split.kind == "time":
            time_columns = tuple(split.columns)
        return TrainingData(
            x, x_test, truth, artifacts.folds, Objective.of(artifacts.metric), time_columns, is_from_files
        )

    def read(
        self, competition: CompetitionData, refit: bool | float | None = None
    ) -> tuple[TrainingData, tuple[FeatureSet, ...]]:
        data = self.columns(competition)
        if data.is_from_files:
            data = replace(data, written_dates=written_dates(competition, data.x), version=competition.version)
        if self.extra is not None:
            data = with_extra_rows(data, competition, self.extra, refit)
        if self.train_mask is not None:
            data = with_train_mask(data, competition, self.train_mask)
        if data.is_from_files:
            data = with_original(data, competition)
        return with_feature_sets(data, competition.artifacts, self.feature_sets)


def init_original(competition: CompetitionData, given: Any) -> None:
    """`given` is a file or a frame. "none" clears the stored original, and None keeps it."""
    if isinstance(given, str) and given == NONE:
        (competition.artifacts.root / ORIGINAL).unlink(missing_ok=True)
    else:
        set_original(DataOptions().columns(competition), competition, given)


def _refuse_leaks(competition: CompetitionData, x: Any) -> None:
    if hasattr(x, "tocsr") or x.ndim > 2:
        return
    try:
        train = competition.train
    except BlendError:
        # Features of one's own need no train file.
        train = pd.DataFrame(index=range(len(x)))
    if found := leaking_columns(pd.DataFrame(x), train, competition.artifacts.truth):
        raise BlendError(
            f"{' '.join(found.values())} Leave it out, and encode inside the folds: with feature_sets=['auto'], "
            "or a TargetEncoder in a Pipeline."
        )


def fit(
    competition: CompetitionData,
    trial: Trial,
    options: DataOptions,
    folds: Sequence[int] | None,
    overwrite: bool,
    jobs: int,
    cluster: Any,
) -> float | None:
    artifacts, trial = competition.artifacts, checked(trial)
    if folds is not None and not isinstance(folds, Iterable):
        raise BlendError(f"folds must list the folds to run now, such as [0, 1], not {folds!r}. `init` sets how many.")
    # Only its data can tell whether it is the saved model, now to be kept.
    ModelStore(artifacts).check_free(trial.name, overwrite or trial.keep_models)
    data, feature_sets = options.read(competition, trial.refit)
    saved = SavedRun(artifacts, data, replace(trial, feature_sets=feature_sets, refit=data.refit(trial.refit)))
    overwrite = overwrite or saved.is_saved_but_not_kept()
    ModelStore(artifacts).check_free(trial.name, overwrite)
    with runner_for(data, jobs, cluster) as runner:
        (result,) = SaveAll({saved.resume(folds): saved}, overwrite).results(Scheduler(artifacts, runner))
    if result.failure:
        raise result.failure
    return result.score
