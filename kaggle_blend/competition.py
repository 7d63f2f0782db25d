"""`kb.init` and `Competition`: the facade over one `artifacts/` folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kaggle_blend.blend_result import Blend
from kaggle_blend.ensemble.methods.base import check_positive
from kaggle_blend.errors import BlendError
from kaggle_blend.importers.parse import ReadOptions
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.report.tables import Findings, competition_table
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.manifest import Options
from kaggle_blend.store.models import ModelStore
from kaggle_blend.workflows import save as saving
from kaggle_blend.workflows.add import add_files
from kaggle_blend.workflows.blend import blend_competition, check_competition
from kaggle_blend.workflows.catalog import Catalog
from kaggle_blend.workflows.init import init_competition
from kaggle_blend.workflows.load import Predictions, load_predictions, prediction_tables
from kaggle_blend.workflows.rename import remove_saved, rename_saved

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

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

    def estimator(self, name: str, **settings: Any) -> "Pipeline":
        """A built-in model for this competition, to pass to `fit` or `tune`.

        Parameters
        ----------
        name : str
            Such as "lgbm", "linear" or "svm". docs/models.md lists them.
        **settings
            The model's own settings. A booster takes its library's parameters, under any of their names.

        Returns
        -------
        sklearn.pipeline.Pipeline
            An encoder of raw columns, and then the model.

        Examples
        --------
        >>> comp.estimator("svm", C=3)[-1].C
        3
        """
        from kaggle_blend.workflows.train_built_in import context_of, make_estimator

        return make_estimator(name, context_of(self._artifacts), settings)

    def fit(
        self,
        name: str,
        model: Any,
        *,
        features: Any = None,
        test_features: Any = None,
        extra: Any = None,
        train_mask: Any = None,
        early_stopping: int | None = None,
        refit: bool | float | None = None,
        seeds: int | Sequence[int] | None = None,
        keep_folds: bool = False,
        folds: Sequence[int] | None = None,
        note: str | None = None,
        overwrite: bool = False,
        jobs: int = 1,
        scheduler: Any = None,
    ) -> float | None:
        """Run a model over the frozen folds and save it. An interrupted run resumes.

        Parameters
        ----------
        name : str
            What to save it as.
        model : estimator or callable
            A scikit-learn-style estimator, or a function of one `Fold`.
        features, test_features : DataFrame, array or sparse matrix, optional
            Columns of your own, in file order or with the id; pandas or polars. By default, those that train and
            test share.
        extra : DataFrame, tuple or callable, optional
            More training rows: a frame with the features and the target, a pair ``(features, target)``, or a
            function that returns one of those for a fold's number (-1 for the refit). A fold leaves out those that
            repeat one of its validation rows, share its group, or are not from before it in time.
        train_mask : array of bool, optional
            False for the train rows not to train on. They are still validated.
        early_stopping : int, optional
            Stop LightGBM, XGBoost or CatBoost after so many rounds without gain on the validation fold.
            By default, what the estimator asks for itself.
        refit : bool or float, optional
            Take the test predictions from a fit to all rows, not from the mean over folds. A booster then runs this
            multiple of the mean best round. The default is True for time folds only.
        seeds : int or list of int, optional
            Save the mean over so many seeds, counted from the estimator's own, or over those listed.
        keep_folds : bool, default False
            Keep each fold's own test predictions too, for pseudo-labels.
        folds : list of int, optional
            Run only these.
        note : str, optional
            Shown by `models`.
        overwrite : bool, default False
            Replace a saved model of that name.
        jobs : int, default 1
            Processes, or -1 for one on each core.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run the folds on.

        Returns
        -------
        float or None
            The OOF score, or None while folds are missing.

        Examples
        --------
        >>> from lightgbm import LGBMClassifier
        >>> model = LGBMClassifier(n_estimators=500, num_leaves=4, verbose=-1)
        >>> score = comp.fit("lgbm", model, early_stopping=5, refit=1.25, note="small trees")
        >>> list(comp.load("lgbm").info["fold_results"][0])
        ['best_iteration']
        """
        from kaggle_blend.training.spec import ModelSpec, seeds_of
        from kaggle_blend.workflows import train

        spec = ModelSpec(
            name,
            model,
            early_stopping=early_stopping,
            refit=refit,
            seeds=seeds_of(model, seeds),
            keep_folds=keep_folds,
            folds=folds,
            info={} if note is None else {"note": str(note)},
        )
        options = train.DataOptions(features, test_features, extra, train_mask)
        return train.fit(self._data, spec, options, overwrite, jobs, scheduler)

    def fit_built_in(
        self, *names: str, seconds: float | None = None, overwrite: bool = False, jobs: int = -1, scheduler: Any = None
    ) -> pd.DataFrame:
        """Train built-in models. One failure does not stop the others.

        Parameters
        ----------
        *names : str
            Such as "lgbm" or "linear". By default, a varied set that suits the data's size.
        seconds : float, optional
            Start no model that is unlikely to end within this time.
        overwrite : bool, default False
            Train again those that are already saved, which are otherwise skipped.
        jobs : int, default -1
            Processes, or -1 for one on each core.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run the folds on.

        Returns
        -------
        DataFrame
            Each model's name, score, seconds and status.

        Examples
        --------
        >>> comp.fit_built_in("knn", jobs=1)["status"].tolist()
        ['trained']
        """
        from kaggle_blend.workflows import train_built_in, trainer

        check_positive("Training", seconds=seconds)
        return trainer.as_frame(train_built_in.fit_built_in(self._data, names, seconds, overwrite, jobs, scheduler))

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
        """Search with Optuna on the frozen folds, and save the best trial as ``NAME_tuned``.

        Parameters
        ----------
        name : str
            The study's name. Alone, it is the built-in model to tune.
        model : estimator or callable, optional
            As for `fit`. A booster that asks for early stopping itself gets it.
        space : callable, optional
            Takes an Optuna trial, and returns parameters for `model`. A function finds them in ``fold.params``.
        trials : int, optional
            In the whole study, so that a second call carries on. 30 unless `seconds` is given.
        seconds : float, optional
            Start no trial after this time.
        best : int, default 1
            How many of the best trials to save.
        features, test_features : DataFrame, array or sparse matrix, optional
            As for `fit`.
        overwrite : bool, default False
            Replace ``NAME_tuned`` by a better trial, which is otherwise saved under its number.
        jobs : int, optional
            Processes. By default one on each core for a built-in model, and 1 for your own.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run the trials on.

        Returns
        -------
        DataFrame
            Each saved model's name, score, seconds and status.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> def space(trial):
        ...     return {"max_depth": trial.suggest_int("max_depth", 2, 4)}
        >>> comp.tune("tree", DecisionTreeClassifier(), space, trials=2)["name"].tolist()
        ['tree_tuned']
        """
        from kaggle_blend.training.runners import runner_for
        from kaggle_blend.workflows import train, trainer, tune

        self._artifacts.check_metric()
        check_positive("Tuning", trials=trials, seconds=seconds, best=best)
        search = tune.search_for(self._artifacts, name, model, space)
        data = train.DataOptions(features, test_features).read(self._data)
        with runner_for(data, jobs or (-1 if model is None else 1), scheduler) as runner:
            results = tune.Tuner(self._artifacts, data, search, runner, overwrite).tune(trials, seconds, best)
        return trainer.as_frame(results)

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
