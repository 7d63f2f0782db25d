"""`fit`: the user's model, its features and its training rows, over the folds."""

from dataclasses import dataclass, replace
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.extra_rows import with_extra_rows, with_train_mask
from kaggle_blend.training.features import competition_features, own_features
from kaggle_blend.training.fold import Objective, TrainingData
from kaggle_blend.training.runners import runner_for
from kaggle_blend.training.spec import ModelSpec, checked
from kaggle_blend.training.trainer import Trainer


@dataclass(frozen=True)
class DataOptions:
    """What the user said about the columns and rows to train on."""

    features: Any = None
    test_features: Any = None
    extra: Any = None
    train_mask: Any = None

    def read(self, competition: CompetitionData, refit: bool | float | None = None) -> TrainingData:
        artifacts = competition.artifacts
        if self.features is None and self.test_features is None:
            x, x_test = competition_features(competition)
        else:
            x, x_test = own_features(competition, self.features, self.test_features)
        metric = artifacts.metric
        objective = Objective(metric.loss.weighting if metric.loss else None, metric.target_scale, metric.takes_event)
        data = TrainingData(x, x_test, replace(artifacts.truth, columns=None), artifacts.folds, objective)
        if self.extra is not None:
            data = with_extra_rows(data, competition, self.extra, bool(data.refit(refit)))
        if self.train_mask is not None:
            data = with_train_mask(data, competition, self.train_mask)
            for fold in range(data.folds.count):
                if not len(data.rows_of(fold)[0]) and fold not in data.extra:
                    raise BlendError(f"train_mask leaves fold {fold} no training row. True marks the rows to keep.")
        return data


def fit(
    competition: CompetitionData, spec: ModelSpec, options: DataOptions, overwrite: bool, jobs: int, scheduler: Any
) -> float | None:
    spec = checked(spec)
    ModelStore(competition.artifacts).check_free(spec.name, overwrite)
    data = options.read(competition, spec.refit)
    with runner_for(data, jobs, scheduler) as runner:
        (result,) = Trainer(competition.artifacts, data, overwrite).run([spec], runner)
    if result.failure:
        raise result.failure
    return result.score
