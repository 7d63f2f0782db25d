"""`kb.init` and `Competition`: the facade over one `artifacts/` folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.blend_result import Blend
from kaggle_blend.ensemble.methods.base import check_positive
from kaggle_blend.errors import BlendError
from kaggle_blend.importers.parse import ReadOptions
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.models.registry import make_estimator
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.report.tables import Findings, competition_table
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.manifest import Options
from kaggle_blend.store.models import ModelStore
from kaggle_blend.training.runners import runner_for
from kaggle_blend.workflows import save as saving
from kaggle_blend.workflows import train as training
from kaggle_blend.workflows import tune as tuning
from kaggle_blend.workflows.add import add_files
from kaggle_blend.workflows.blend import blend_competition, check_competition
from kaggle_blend.workflows.catalog import Catalog
from kaggle_blend.workflows.init import init_competition
from kaggle_blend.workflows.load import Predictions, load_predictions, prediction_tables
from kaggle_blend.workflows.rename import remove_saved, rename_saved

Names = str | Sequence[str]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _flattened(groups: Sequence[Names]) -> list[str]:
    return [name for names in groups for name in _listed(names)]


def init(
    data: str | Path,
    *,
    metric: str | Metric,
    artifacts: str | Path = "artifacts",
    train: str | Path | None = None,
    test: str | Path | None = None,
    sample: str | Path | None = None,
    id: Names | None = None,
    target: Names | None = None,
    positive: Any = None,
    folds: int | str | None = None,
    groups: str | None = None,
    time: str | None = None,
    gap: int | None = None,
    weights: str | None = None,
    seed: int | None = None,
) -> "Competition":
    """Read a competition's folder or zip, work out its ids, target and submission, and freeze the folds.

    `train`, `test`, `sample`, `id` (`[]` for none) and `target` settle what cannot be told from the
    files. `folds` is a count (5) or a column; `groups`, `time` and `weights` are columns; `gap` counts
    timestamps; `seed` is 42. Calling it again is harmless, and a change that would invalidate saved
    models is refused.
    """
    if not isinstance(folds, int | np.integer | str | None):
        raise BlendError("folds must be a count, or the name of a train column that holds each row's fold.")
    given = {"train": train, "test": test, "sample": sample, "positive": positive, "groups": groups, "time": time}
    options: dict[str, Any] = {
        key: str(value) for key, value in (given | {"weights": weights}).items() if value is not None
    }
    options |= {key: _listed(value) for key, value in (("id", id), ("target", target)) if value is not None}
    numbers = {"folds": folds, "gap": gap, "seed": seed}
    options |= {
        key: value if isinstance(value, str) else int(value) for key, value in numbers.items() if value is not None
    }
    init_competition(Path(data).expanduser(), Path(artifacts).expanduser(), metric, Options(**options))
    return Competition(artifacts, metric=metric)


class Competition(DisplayMixin):
    """An `artifacts/` folder made by `kb.init`, which may be read-only.

    `data` says where the competition's files are now, if they moved. `metric` supplies a custom
    metric again, since only its name is stored.
    """

    def __init__(
        self, artifacts: str | Path = "artifacts", *, data: str | Path | None = None, metric: str | Metric | None = None
    ) -> None:
        self._artifacts = Artifacts(Path(artifacts).expanduser(), metric)
        self._data = CompetitionData(self._artifacts, None if data is None else Path(data).expanduser().absolute())

    @cached_property
    def train(self) -> pd.DataFrame:
        """The train file, read on first use. Changing it does not change the features that `fit` uses."""
        return self._data.train.copy()

    @cached_property
    def test(self) -> pd.DataFrame:
        """The test file, read on first use."""
        return self._data.test.copy()

    @property
    def y(self) -> pd.Series | pd.DataFrame:
        """The target as train has it; a DataFrame if there are several."""
        task, y = self._artifacts.task, self._artifacts.truth.y
        frame = pd.DataFrame(task.labels(y) if task.classes else y.copy(), columns=task.targets)
        return frame.squeeze(axis=1)

    @property
    def classes(self) -> np.ndarray | None:
        """Sorted, numbers as numbers. Of two, the last is the positive one. None for regression."""
        task = self._artifacts.task
        return task.labels(np.arange(len(task.classes))) if task.classes else None

    @property
    def codes(self) -> np.ndarray | None:
        """Each row's index into `classes`. None for regression."""
        return self._artifacts.truth.y.astype(int) if self._artifacts.task.classes else None

    def split(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The frozen train and validation positions of each fold. scikit-learn takes it as `cv=`."""
        return self._artifacts.folds.split()

    def save(
        self,
        name: str,
        *,
        oof: Any,
        test: Any = None,
        overwrite: bool = False,
        classes: Sequence[Any] | None = None,
        fold: int | None = None,
        params: Mapping[str, Any] | None = None,
        seconds: float | None = None,
        keep_folds: bool = False,
        folds: Any = None,
        note: str | None = None,
    ) -> float | None:
        """Check and save probabilities, or values in the target's units, and return the OOF score.

        Frames that carry the id are joined on it. Arrays are in file order, with columns as in
        `classes` (by default `comp.classes`). With `fold`, `oof` holds that fold's validation rows alone,
        and the model is published when its last fold arrives. `keep_folds` keeps each fold's own test
        predictions. `params` and `seconds` are recorded.
        """
        given = saving.GivenModel(oof, test, classes, fold, folds, keep_folds)
        return saving.save_given(self._artifacts, name, given, saving.experiment_info(params, seconds, note), overwrite)

    def score(self, oof: Any) -> float:
        """The score of out-of-fold predictions, as `save` takes them, without saving."""
        return saving.score_given(self._artifacts, oof)

    def load(self, name: str) -> Predictions:
        """A model's or a saved blend's `.oof` and `.test` in file order, with `.fold_tests` and `.info`."""
        return load_predictions(self._artifacts, name)

    def models(self, *patterns: Names) -> pd.DataFrame:
        """List the models and saved blends, best first."""
        return Catalog.read(self._artifacts).summary(_flattened(patterns))

    def predictions(self, *patterns: Names) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the out-of-fold table and the test table, with a column for each model."""
        return prediction_tables(self._artifacts, _flattened(patterns))

    def rename(self, old: str, new: str) -> None:
        """Rename a model or a saved blend."""
        rename_saved(self._artifacts, old, new)

    def remove(self, *names: Names) -> list[str]:
        """Delete models, saved blends or unfinished folds."""
        return remove_saved(self._artifacts, _flattened(names))

    def add(
        self,
        *paths: str | Path,
        name: str | None = None,
        oof: str | Path | None = None,
        test: str | Path | None = None,
        id: Names | None = None,
        column: Names | None = None,
        classes: Sequence[Any] | None = None,
        overwrite: bool = False,
        prefix: str = "",
    ) -> pd.DataFrame:
        """Bring in prediction files and folders, or one named pair. Returns what was taken and skipped.

        `id` (`[]` for file order), `column` and `classes` settle files that can be read in two ways.
        """
        hints = ReadOptions(None if id is None else _listed(id), None if column is None else _listed(column), classes)
        return pd.DataFrame(add_files(self._artifacts, paths, name, oof, test, hints, prefix, overwrite))

    def estimator(self, name: str, **settings: Any) -> Any:
        """A built-in model as a scikit-learn Pipeline for this task, such as `estimator("svm", C=3)`."""
        return make_estimator(name, training.context_of(self._artifacts), settings)

    def fit(
        self,
        name: str,
        model: Any,
        *,
        features: Any = None,
        test_features: Any = None,
        refit: bool | None = None,
        keep_folds: bool = False,
        folds: Sequence[int] | None = None,
        overwrite: bool = False,
        jobs: int = 1,
        scheduler: Any = None,
    ) -> float | None:
        """Run an estimator, or a function of one `kb.Fold`, over the folds; save it and return its score.

        Test predictions are the mean over folds, or with `refit` (the default for time folds) come from
        a fit to all rows. `keep_folds` keeps each fold's own too. `folds` runs only some. An interrupted
        run resumes. `jobs` is a number of processes; `scheduler` is a Dask client or address.
        """
        training.check_model(name, model)
        ModelStore(self._artifacts).check_free(name, overwrite)
        entry = training.ModelSpec(name, model, refit=refit, keep_folds=keep_folds, folds=folds)
        training_data = training.training_data_of(self._data, features, test_features)
        return training.fit_one(self._artifacts, training_data, entry, overwrite, jobs, scheduler)

    def fit_built_in(
        self, *names: str, seconds: float | None = None, overwrite: bool = False, jobs: int = -1, scheduler: Any = None
    ) -> pd.DataFrame:
        """Train built-in models: those named, or a varied set that suits the data and the time in `seconds`.

        One failure does not stop the others, and models that are already saved are skipped.
        """
        check_positive("Training", seconds=seconds)
        return training.as_frame(training.fit_built_in(self._data, names, seconds, overwrite, jobs, scheduler))

    def tune(
        self,
        name: str,
        model: Any = None,
        space: Callable[[Any], Mapping[str, Any]] | None = None,
        *,
        trials: int | None = None,
        seconds: float | None = None,
        best: int = 1,
        features: Any = None,
        test_features: Any = None,
        overwrite: bool = False,
        jobs: int | None = None,
        scheduler: Any = None,
    ) -> pd.DataFrame:
        """Search with Optuna on the frozen folds, and save the `best` trials as `NAME_tuned`.

        `name` alone tunes that built-in model. Otherwise `space(trial)` returns parameters for `model`.
        `trials` (30) counts the whole study, so a second call carries on. `jobs` defaults to every core
        for a built-in model and to 1 for your own.
        """
        artifacts = self._artifacts
        artifacts.check_metric()
        check_positive("Tuning", trials=trials, seconds=seconds, best=best)
        if model is None and space is not None:
            raise BlendError(f"space= needs the model that it is for, such as comp.estimator({name!r}).")
        search = tuning.built_in_search(artifacts, name) if model is None else tuning.own_search(name, model, space)
        training_data = training.training_data_of(self._data, features, test_features)
        with runner_for(training_data, jobs or (-1 if model is None else 1), scheduler) as runner:
            return training.as_frame(
                tuning.Tuner(artifacts, training_data, search, runner).tune(trials, seconds, best, overwrite)
            )

    def check(self, submission: str | Path | None = None) -> Findings:
        """The audit's findings on every model, or those on a submission file. Each has a `code` and a `message`."""
        return Findings(
            check_competition(self._artifacts, None if submission is None else Path(submission).expanduser())
        )

    def blend(
        self,
        method: Any = "auto",
        *,
        models: Names = "*",
        exclude: Names = (),
        keep: Names = (),
        features: Names = (),
        strict: bool = False,
    ) -> Blend:
        """Find the models, audit them, and blend those that pass.

        `method` is a name, a method object, a dict of weights or a scikit-learn estimator. `models`,
        `exclude` and `keep` take names or globs; a saved blend counts only if named. `keep` overrules
        the audit, and `strict` stops at any finding. `features` are original columns for a meta-learner.
        """
        models, exclude, keep, features = map(_listed, (models, exclude, keep, features))
        return Blend(blend_competition(self._data, method, models, exclude, keep, features, strict))

    def _tables(self) -> list[Table]:
        artifacts = self._artifacts
        return [competition_table(artifacts.manifest, artifacts.metric.direction, len(ModelStore(artifacts).paths()))]
