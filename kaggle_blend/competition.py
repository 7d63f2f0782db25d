"""`kb.init` and `Competition`: the facade over one `artifacts/` folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kaggle_blend.blend_result import Blend
from kaggle_blend.deadline import Deadline
from kaggle_blend.ensemble.methods.base import check_positive
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.report.tables import Findings, competition_table
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore
from kaggle_blend.store.original import original_report

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from kaggle_blend.catalog.load import Predictions
    from kaggle_blend.inference.predict import LoadedBlends
    from kaggle_blend.inference.reproduce import Reproduction
    from kaggle_blend.report.compare import Comparison
    from kaggle_blend.report.explanation import Explanation
    from kaggle_blend.report.inspection import Inspection
    from kaggle_blend.report.leaderboard import FinalTwo
    from kaggle_blend.schema.splitters import OwnFolds

Names = str | Sequence[str]


def _listed(names: Names) -> list[str]:
    if isinstance(names, str):
        return [names]
    return list(names)


def _flattened(groups: Sequence[Names]) -> list[str]:
    names = [name for names in groups for name in (_listed(names) if np.iterable(names) else [names])]
    if others := [name for name in names if not isinstance(name, str)]:
        raise BlendError(f"{others[0]!r} is no name or glob. Give text, such as 'exp*'.")
    return names


def init(
    data: str | Path | None = None,
    *,
    metric: str | Metric | None = None,
    artifacts: str | Path = "artifacts",
    train: str | Path | None = None,
    test: str | Path | None = None,
    sample: str | Path | None = None,
    id: Names | None = None,
    target: Names | None = None,
    positive: Any = None,
    folds: int | str | OwnFolds | None = None,
    groups: str | None = None,
    time: str | None = None,
    gap: int | str | None = None,
    weights: str | None = None,
    seed: int | str | None = None,
    by: str | None = None,
    event: str | None = None,
    target_weights: Mapping[str, float] | str | None = None,
    separator: str | None = None,
    kaggle: str | None = None,
    public_share: float | None = None,
    original: str | Path | pd.DataFrame | None = None,
) -> Competition:
    """Read a competition's files, work out its ids, target and submission, and freeze the folds.

    Unless options name them, the folds imitate the way test was split off: in time order, by groups, or with copies
    together. Print the result to see what was inferred. A second call keeps the options of the first, and "none"
    clears one. A change that would invalidate saved models is refused.

    Parameters
    ----------
    data : str or Path
        The competition's folder or zip. With `kaggle` it is "data" by default, and is downloaded if it is not there.
    metric : str or Metric
        Such as "auc" or "map@3", or the name that Kaggle shows. With `kaggle`, Kaggle is asked if none is given.
    artifacts : str or Path, default "artifacts"
        The folder that will hold the folds, models and blends.
    train, test, sample : str or Path, optional
        The files, where their names do not tell. `sample="none"` sets the sample aside, and `test="none"` the test.
    id : str or list of str, optional
        The columns that tell rows apart; `[]` for none. For candidates, the group and the item.
    target : str or list of str, optional
        The target columns. For survival, the time.
    positive : label, optional
        The positive one of two classes. By default, the last in sorted order. For survival, the value of `event`
        where the event happened.
    folds : int, str, splitter or array, optional
        By default 5, or 3 to 5 for inferred time folds.
        A count; a train column of fold numbers; a scikit-learn splitter, or a list of its splits; or each row's
        fold number, with -1 for rows that are never validated. A splitter gets `groups`, and with `time` it splits
        the distinct timestamps.
    groups : str, optional
        The column whose groups folds keep whole. By default that is `by`, the rows that share a submission row,
        or groups or copies that test does not share. "none" infers none.
    time : str, optional
        The column of times. Each fold then trains on earlier rows only. By default it is inferred where test comes
        later. "none" infers none.
    gap : int, optional
        The number of timestamps left out between training and validation. By default 0, or the pause before test if
        the time is inferred.
    weights : str, optional
        The column of sample weights.
    seed : int, default 42
        For the shuffle.
    by : str, optional
        The metric is worked out within each value of this column, and averaged. With map@K, ndcg@K or recall@K a
        row is a candidate, and the submission lists each group's best.
    event : str, optional
        For survival: the column that is 1 if the event happened at the target time, and 0 if the row was censored.
        A name such as `censored` or `alive` is read the other way round.
    target_weights : dict, optional
        How much each target counts in the metric. One that is not named counts 1.
    separator : str, optional
        What the target's cells list labels with, where that is not evident. "" says that each cell is one class.
    kaggle : str, optional
        The competition's name on Kaggle, as in its address.
    public_share : float, default 0.2
        The share of the test rows on the public leaderboard.
    original : str, Path or DataFrame, optional
        The data set that the contest was made from, or other outside rows with the target. `auto` uses it.

    Returns
    -------
    Competition

    Examples
    --------
    >>> from sklearn.model_selection import KFold
    >>> other = kb.init("data", metric="logloss", artifacts="other", folds=KFold(3))
    >>> [len(valid) for train, valid in other.split()]
    [100, 100, 100]
    """
    from kaggle_blend.leaderboard.download import data_and_metric, remember_competition
    from kaggle_blend.schema.options import given_options
    from kaggle_blend.store.init import init_competition

    options, own_folds = given_options(
        texts={"train": train, "test": test, "sample": sample, "positive": positive, "separator": separator},
        columns={"groups": groups, "time": time, "weights": weights, "by": by, "event": event},
        lists={"id": id, "target": target},
        numbers={"gap": gap, "seed": seed},
        folds=folds,
        target_weights=target_weights,
    )
    root = Path(artifacts).expanduser()
    data, metric = data_and_metric(data, metric, root, kaggle, public_share)
    init_competition(Path(data).expanduser(), root, metric, options, own_folds)
    remember_competition(root, kaggle, public_share)
    comp = Competition(artifacts, metric=metric if isinstance(metric, Metric) else None)
    if original is not None or original_report(comp._artifacts):
        from kaggle_blend.training.train import init_original

        init_original(comp._data, original)
    return comp


class Competition(DisplayMixin):
    """An `artifacts/` folder made by `init`, which may be read-only.

    Parameters
    ----------
    artifacts : str or Path, default "artifacts"
        The folder.
    data : str or Path, optional
        Where the competition's files are now, if they moved.
    metric : Metric, optional
        Your own metric again, since only its name is stored.

    Examples
    --------
    >>> len(kb.Competition("artifacts").models())
    3
    """

    def __init__(
        self, artifacts: str | Path = "artifacts", *, data: str | Path | None = None, metric: str | Metric | None = None
    ) -> None:
        self._artifacts = Artifacts(Path(artifacts).expanduser(), metric)
        self._data = CompetitionData(self._artifacts, None if data is None else Path(data).expanduser().absolute())

    @cached_property
    def train(self) -> pd.DataFrame:
        """The train file, read on first use. Changing it does not change the features that `fit` uses.

        Examples
        --------
        >>> list(comp.train)
        ['id', 'x1', 'x2', 'target']
        """
        return self._data.train.copy()

    @cached_property
    def test(self) -> pd.DataFrame:
        """The test file, read on first use.

        Examples
        --------
        >>> comp.test.shape
        (100, 3)
        """
        return self._data.test.copy()

    @property
    def y(self) -> pd.Series | pd.DataFrame:
        """The target as train has it; a DataFrame if it has several columns.

        Examples
        --------
        >>> comp.y.name, len(comp.y)
        ('target', 300)
        """
        return self._artifacts.task.target.decode(self._artifacts.truth.y).squeeze(axis=1)

    @property
    def classes(self) -> np.ndarray | None:
        """The classes, sorted, or None if there are none. Of two, the last is the positive one.

        Examples
        --------
        >>> comp.classes.tolist()
        [0, 1]
        """
        task = self._artifacts.task
        if task.classes:
            return task.labels(np.arange(len(task.classes)))
        return None

    @property
    def codes(self) -> np.ndarray | None:
        """Each row's index into `classes`, or None if rows have no single class.

        Examples
        --------
        >>> np.array_equal(comp.classes[comp.codes], comp.y)
        True
        """
        if self._artifacts.task.target.has_codes:
            return self._artifacts.truth.y.astype(int)
        return None

    def split(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the frozen folds. scikit-learn takes them as `cv=`.

        Returns
        -------
        list of (ndarray, ndarray)
            Each fold's train and validation positions.

        Examples
        --------
        >>> [len(valid_rows) for train_rows, valid_rows in comp.split()]
        [60, 60, 60, 60, 60]
        """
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
        """Check and save a model's predictions: probabilities, or values in the target's units.

        Frames and series, pandas' or polars', that carry the id are joined on it. Arrays are in file order.
        The script that is running and its git commit are recorded too.

        Parameters
        ----------
        name : str
            What to call the model.
        oof : array, Series or DataFrame
            Out-of-fold predictions for train's rows.
        test : array, Series, DataFrame or list, optional
            Predictions for the test rows, or a list of each fold's, which are averaged.
        overwrite : bool, default False
            Replace a model of that name.
        classes : sequence, optional
            The class of each column. By default `comp.classes`.
        fold : int, optional
            Save this fold alone: `oof` holds its validation rows. The model is published when its last fold arrives.
        params : dict, optional
            Settings to record.
        seconds : float, optional
            The training time to record.
        keep_folds : bool, default False
            Keep each fold's own test predictions.
        folds : array, Series or iterable of (train, validation), optional
            The folds that made `oof`, if they may not be the competition's: a fold for each of its rows.
        note : str, optional
            What to remember the model by.

        Returns
        -------
        float or None
            The OOF score. None while folds are missing.

        Examples
        --------
        >>> comp.save("d", oof=oof["a"] * oof["b"], test=test["a"] * test["b"], note="a product") > 0.8
        True
        """
        from kaggle_blend.catalog.save import GivenModel, experiment_info, save_given

        given = GivenModel(oof, test, classes, fold, folds, keep_folds)
        return save_given(self._artifacts, name, given, experiment_info(params, seconds, note), overwrite)

    def score(self, oof: Any) -> float:
        """Score out-of-fold predictions without saving them.

        Parameters
        ----------
        oof : array, Series or DataFrame
            As `save` takes them.

        Returns
        -------
        float

        Examples
        --------
        >>> comp.score(y)
        1.0
        """
        from kaggle_blend.catalog.save import score_given

        return score_given(self._artifacts, oof)

    def load(self, name: str) -> Predictions:
        """Read a model's or a saved blend's predictions.

        Parameters
        ----------
        name : str
            The model or saved blend.

        Returns
        -------
        Predictions

        Examples
        --------
        >>> np.array_equal(comp.load("a").oof, oof["a"])
        True
        """
        from kaggle_blend.catalog.load import load_predictions

        return load_predictions(self._artifacts, name)

    def models(self, *patterns: Names) -> pd.DataFrame:
        """List the models and saved blends, best first.

        Parameters
        ----------
        *patterns : str
            Names or globs. "blends/*" matches the saved blends. By default all are listed.

        Returns
        -------
        DataFrame
            `name`, `score`, `fold_std`, `status`, `seconds`, `fold_scores`, `saved` and `note`.

        Examples
        --------
        >>> comp.models("[ab]")["name"].tolist()
        ['a', 'b']
        """
        from kaggle_blend.catalog.catalog import Catalog

        return Catalog.read(self._artifacts).summary(_flattened(patterns))

    def predictions(self, *patterns: Names) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the models' predictions as two tables, such as a second level trains on.

        Parameters
        ----------
        *patterns : str
            Names or globs. By default all models; a saved blend counts only if named.

        Returns
        -------
        oof, test : DataFrame
            With the rows of `train` and `test`, and a column for each model, or `model_class` where one has several.

        Examples
        --------
        >>> oof_table, test_table = comp.predictions()
        >>> list(oof_table), test_table.shape
        (['a', 'b', 'c'], (100, 3))
        """
        from kaggle_blend.catalog.load import prediction_tables

        return prediction_tables(self._artifacts, _flattened(patterns))

    def compare(self, a: str | Blend, b: str | Blend) -> Comparison:
        """Tell how much better `a` is than `b`, on the folds that both have.

        The interval is paired, so that hard and easy rows cancel. It covers the luck of the rows, and not of the seed.

        Parameters
        ----------
        a, b : str or Blend
            Models, finished or not, saved blends, or blends.

        Returns
        -------
        Gain
            Its `value` is positive if `a` is better, and `model` is `b`. It also has `a`'s `name` and `score`,
            `fold_gains` by fold, `folds_won` out of `folds`, and `differences`: each recorded fact in which the two
            differ, with both values.

        Examples
        --------
        >>> gain = comp.compare("a", "c")
        >>> gain.verdict, gain.folds
        ('a is better', 5)
        """
        from kaggle_blend.report.compare import compare_pair

        first, second = (one._fitted if isinstance(one, Blend) else one for one in (a, b))
        return compare_pair(self._artifacts, first, second)

    def inspect(self) -> Inspection:
        """Look at the data before any model: the target, the columns, how test differs, and what would mislead.

        Returns
        -------
        Inspection
            Its `findings` each have a `code`, `columns` and a `message`. Its `columns` is a frame of `name`, `kind`,
            `description`, `strength`, `train_gaps`, `test_gaps`, `unseen`, `drift`, `difference`, and whether that
            `is_expected` from the split. It also has `target`, `folds`, `adversarial_auc`, `train_copies`,
            `test_copies`, `train_rows`, `test_rows`, `sampled_rows`, and `plot(kind, ax)` for "target", "strength" or
            "drift".

        Examples
        --------
        >>> comp.inspect().findings
        []
        """
        from kaggle_blend.diagnosis.inspect import diagnose_data
        from kaggle_blend.report.inspection import Inspection

        return Inspection(**vars(diagnose_data(self._data)))

    def explain(self, name: str | Blend) -> Explanation:
        """Tell what a model relies on, where it is worst and what it has missed, from its OOF predictions alone.

        Parameters
        ----------
        name : str or Blend
            A model, a saved blend or a blend.

        Returns
        -------
        Explanation
            `importance` is each raw column's share in a quick model that imitates it, and `imitation` is that model's
            R². `slices` is a frame of `column`, `value`, `rows`, `error`, its `ratio` to the overall `error`, and what
            that is `at_least`. `missed` is the share of the errors that a column still predicts. Each of the three is
            largest first, and is a kind for `plot(kind, ax)`. `error_name` names the error, over `rows` rows.

        Examples
        --------
        >>> round(float(comp.explain("a").importance.sum()), 2)
        1.0
        """
        from kaggle_blend.diagnosis.explain import diagnose_model
        from kaggle_blend.report.explanation import Explanation

        return Explanation(**vars(diagnose_model(self._data, name._fitted if isinstance(name, Blend) else name)))

    def rename(self, old: str, new: str) -> None:
        """Rename a model, a saved blend or unfinished folds. Saved blends that rest on it follow, and take either name.

        Parameters
        ----------
        old, new : str
            Its name, and one that is not in use.

        Examples
        --------
        >>> comp.rename("a", "baseline")
        >>> sorted(comp.models()["name"])
        ['b', 'baseline', 'c']
        """
        from kaggle_blend.catalog.rename import rename_saved

        rename_saved(self._artifacts, old, new)

    def remove(self, *names: Names) -> list[str]:
        """Delete models, saved blends or unfinished folds. If any name matches nothing, nothing is deleted.

        Parameters
        ----------
        *names : str
            Names or globs, as `models` takes them. "submissions/NAME" is an entry of the ledger.

        Returns
        -------
        list of str
            What was deleted.

        Examples
        --------
        >>> comp.remove("[bc]")
        ['b', 'c']
        """
        from kaggle_blend.catalog.rename import remove_saved
        from kaggle_blend.leaderboard.record import forget_entries

        forgotten, saved = forget_entries(self._artifacts, _flattened(names))
        return forgotten + (remove_saved(self._artifacts, saved) if saved or not forgotten else [])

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
        """Bring in prediction files and folders, a teammate's `artifacts/`, or one named pair of files.

        Parameters
        ----------
        *paths : str or Path
            Files or folders, in which OOF and test files are paired by name.
        name : str, optional
            In place of `paths`: the name of one model.
        oof, test : str or Path, optional
            That model's files.
        id : str or list, optional
            The files' id columns, or `[]` for file order.
        column : str or list, optional
            The columns that hold the predictions.
        classes : sequence, optional
            The class of each of those columns.
        overwrite : bool, default False
            Replace models of the same name.
        prefix : str, optional
            Put before each name.

        Returns
        -------
        DataFrame
            What was taken and skipped: `name`, `status`, `score`, `source` and `note`.

        Examples
        --------
        >>> np.save("oof_nn.npy", oof["a"] * oof["b"])
        >>> np.save("test_nn.npy", test["a"] * test["b"])
        >>> comp.add("oof_nn.npy", "test_nn.npy", prefix="team_")["name"].tolist()
        ['team_nn']
        """
        from kaggle_blend.catalog.add import add_files
        from kaggle_blend.importers.parse import ReadOptions

        hints = ReadOptions(None if id is None else _listed(id), None if column is None else _listed(column), classes)
        return pd.DataFrame(add_files(self._artifacts, paths, name, oof, test, hints, prefix, overwrite))

    def save_features(self, name: str, train: Any, test: Any = None, *, overwrite: bool = False) -> list[str]:
        """Keep a feature set, which `fit`, `fit_built_in`, `tune` and `ablate` then take by name.

        A column that was made from the whole of train's target is refused.

        Parameters
        ----------
        name : str
            What to save it as.
        train : DataFrame, callable or transformer
            Train's columns, in file order or with the id. Or a function, which gets train's and test's rows in one
            frame, without the target, and returns the new columns. Or a scikit-learn transformer, which may use the
            target, and is fitted once in each fold.
        test : DataFrame, optional
            With a frame for `train`, the same columns for the test rows.
        overwrite : bool, default False
            Replace a saved set of that name.

        Returns
        -------
        list of str
            The set's columns.

        Examples
        --------
        >>> comp.save_features("product", lambda rows: rows.assign(x1_x2=rows.x1 * rows.x2))
        ['x1_x2']
        """
        from kaggle_blend.training.save_features import save_features

        return save_features(self._data, name, train, test, overwrite)

    def features(self) -> pd.DataFrame:
        """List the feature sets.

        Returns
        -------
        DataFrame
            Each set's `name`, its `source`, the number of its `columns`, and what it `holds`.

        Examples
        --------
        >>> comp.features()["name"].tolist()
        ['raw', 'auto']
        """
        from kaggle_blend.training.save_features import list_features

        return list_features(self._artifacts)

    def ablate(
        self, model: Any, *, feature_sets: Names | None = None, jobs: int = 1, scheduler: Any = None
    ) -> pd.DataFrame:
        """Measure what each feature set adds: fit the model to all of them, and then without each in turn.

        Parameters
        ----------
        model : str, estimator or callable
            A built-in model's name, or a model as for `fit`.
        feature_sets : str or list of str, optional
            By default "auto" and all that you saved. Without "auto", the raw columns stay.
        jobs : int, default 1
            Processes, or -1 for one on each core.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run the folds on.

        Returns
        -------
        DataFrame
            Each set's `name`, its `gain` (positive if it helps), the `margin` of that gain's paired 95% interval,
            and the `score_with` and `score_without` it.

        Examples
        --------
        >>> columns = comp.save_features("square", lambda rows: rows.assign(square=rows.x1**2))
        >>> sorted(comp.ablate("linear", feature_sets=["raw", "square"])["name"])
        ['raw', 'square']
        """
        from kaggle_blend.report.feature_sets import Ablation
        from kaggle_blend.search.ablate import ablate

        names = None if feature_sets is None else _listed(feature_sets)
        return Ablation.of(ablate(self._data, model, names, jobs, scheduler), self._artifacts.metric.name)

    def estimator(self, name: str, **settings: Any) -> Pipeline:
        """A built-in model for this competition, to pass to `fit` or `tune`.

        Parameters
        ----------
        name : str
            Such as "lgbm", "linear" or "svm". docs/models.md lists them.
        **settings
            The model's own settings. A booster takes its library's parameters, under any of their names. One that
            would fail or do nothing is refused.

        Returns
        -------
        sklearn.pipeline.Pipeline
            An encoder of raw columns, and then the model.

        Examples
        --------
        >>> comp.estimator("svm", C=3)[-1].C
        3
        """
        from kaggle_blend.models.registry import checked_estimator
        from kaggle_blend.training.model_recipe import context_of

        return checked_estimator(name, context_of(self._artifacts), settings)

    def fit(
        self,
        name: str,
        model: Any,
        *,
        feature_sets: Names = "raw",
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
        keep_models: bool = False,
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
        feature_sets : str or list of str, default "raw"
            The sets that it sees: "raw", "auto" (which includes "raw"), or any that you saved.
        features, test_features : DataFrame, array or sparse matrix, optional
            Columns of your own to stand for "raw", in file order or with the id; pandas or polars. By default,
            those that train and test share.
        extra : DataFrame, tuple or callable, optional
            More training rows: a frame with the features and the target, a pair ``(features, target)``, or a
            function that returns one of those for a fold's number (-1 for the refit). A fold leaves out those that
            repeat or nearly repeat one of its validation rows, share its group, or are not from before it in time.
        train_mask : array of bool, optional
            False for the train rows not to train on. They are still validated.
        early_stopping : int, optional
            Find the rounds of LightGBM, XGBoost or CatBoost on a fifth of the training rows, waiting so many for a
            gain, and then fit to all of them. By default, what the estimator asks for itself.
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
        keep_models : bool, default False
            Keep the fitted models and their feature steps, for `predict`. It takes a built-in model, or
            LightGBM, XGBoost or CatBoost on its own.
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
        from kaggle_blend.training import train
        from kaggle_blend.training.trial import Trial, seeds_of

        trial = Trial(
            name,
            model,
            early_stopping=early_stopping,
            refit=refit,
            seeds=seeds_of(model, seeds),
            keep_folds=keep_folds,
            keep_models=keep_models,
            info={} if note is None else {"note": str(note)},
        )
        options = train.DataOptions(features, test_features, extra, train_mask, _listed(feature_sets))
        return train.fit(self._data, trial, options, folds, overwrite, jobs, scheduler)

    def fit_built_in(
        self,
        *names: str,
        feature_sets: Names | None = None,
        seconds: float | None = None,
        keep_models: bool = False,
        overwrite: bool = False,
        jobs: int = -1,
        scheduler: Any = None,
    ) -> pd.DataFrame:
        """Train built-in models: a fixed list, or the best that `seconds` can buy. One failure stops no other.

        Parameters
        ----------
        *names : str
            Such as "lgbm" or "linear". By default, a varied set that suits the data's size.
        feature_sets : str or list of str, optional
            As for `fit`. By default each model has its usual set, which is "auto" or a variant for most. With others,
            its name has theirs too, as in "lgbm_raw".
        seconds : float, optional
            Search for this long for the models that help the blend most, and save those. A second call carries on.
            At least one model is trained.
        keep_models : bool, default False
            Keep the fitted models and their feature steps, for `predict`. Built-in models that were saved
            without that are trained again.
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
        check_positive("Training", seconds=seconds)
        deadline = Deadline.after(seconds)
        from kaggle_blend.search.built_in import Request, fit_built_in
        from kaggle_blend.training.saved_runs import as_frame

        sets = None if feature_sets is None else _listed(feature_sets)
        request = Request(names, sets, deadline, overwrite, jobs, scheduler, keep_models)
        return as_frame(fit_built_in(self._data, request))

    def tune(
        self,
        name: str,
        model: Any = None,
        space: Callable[[Any], Mapping[str, Any]] | None = None,
        *,
        trials: int | None = None,
        seconds: float | None = None,
        best: int = 1,
        feature_sets: Names | None = None,
        features: Any = None,
        test_features: Any = None,
        extra: Any = None,
        train_mask: Any = None,
        early_stopping: int | None = None,
        refit: bool | float | None = None,
        seeds: int | Sequence[int] | None = None,
        keep_models: bool = False,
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
            Stop at this time, inside a fit where the model allows it. One trial is always finished.
        best : int, default 1
            How many of the best trials to save.
        feature_sets : str or list of str, optional
            As for `fit`. By default a built-in model's usual set, and otherwise "raw".
        features, test_features, extra, train_mask, early_stopping, refit, seeds : optional
            As for `fit`.
        keep_models : bool, default False
            Keep the fitted models and their feature steps, for `predict`.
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
        from kaggle_blend.search import tune
        from kaggle_blend.search.portfolio import entry_of
        from kaggle_blend.training.model_recipe import context_of
        from kaggle_blend.training.saved_runs import as_frame
        from kaggle_blend.training.train import DataOptions
        from kaggle_blend.training.trial import Trial, seeds_of

        self._artifacts.check_metric()
        check_positive("Tuning", trials=trials, seconds=seconds, best=best)
        if trials is None and seconds is None:
            trials = tune.DEFAULT_TRIALS
        if feature_sets is None:
            feature_sets = "raw"
            if model is None and features is None:
                feature_sets = entry_of(name, context_of(self._artifacts)).feature_set
        seeds = seeds_of(model, seeds)
        base = Trial(name, model, early_stopping=early_stopping, refit=refit, seeds=seeds, keep_models=keep_models)
        options = DataOptions(features, test_features, extra, train_mask, _listed(feature_sets))
        limits = tune.Limits(trials, Deadline.after(seconds), best)
        jobs = jobs or (-1 if model is None else 1)
        return as_frame(tune.tune(self._data, base, space, options, limits, overwrite, jobs, scheduler))

    def check(self, submission: str | Path | None = None) -> Findings:
        """Audit every model, or check a submission against the sample.

        Parameters
        ----------
        submission : str or Path, optional
            The file to check in place of the models.

        Returns
        -------
        list of Finding

        Examples
        --------
        >>> comp.check()
        No findings.
        """
        from kaggle_blend.blending.blend import check_competition
        from kaggle_blend.training.changed_data import refuse_changed_data

        path = None if submission is None else Path(submission).expanduser()
        return Findings(check_competition(self._data, path, refuse_changed_data))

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

        Parameters
        ----------
        method : str, method object, dict or estimator, default "auto"
            A method's name, one such as `Greedy(...)`, fixed weights, or a scikit-learn meta-learner.
            "public" weighs the ledger's entries by their public scores, and `models` then chooses among those.
        models : str or list, default "*"
            Names or globs. A saved blend counts only if named, or matched by "blends/*".
        exclude : str or list, optional
            Names or globs to leave out.
        keep : str or list, optional
            Names or globs to keep whatever the audit thinks.
        features : str or list, optional
            Original columns, for a meta-learner.
        strict : bool, default False
            Stop at any finding.

        Returns
        -------
        Blend

        Examples
        --------
        >>> comp.blend("greedy", exclude="c").models
        ['a', 'b']
        """
        from kaggle_blend.blending.blend import blend_competition
        from kaggle_blend.training.changed_data import refuse_changed_data

        models, exclude, keep, features = map(_listed, (models, exclude, keep, features))
        if isinstance(method, str) and method.lower() == "public":
            from kaggle_blend.leaderboard.blend_public import blend_by_public_scores

            return Blend(blend_by_public_scores(self._data, models, exclude, features))
        return Blend(
            blend_competition(self._data, method, models, exclude, keep, features, strict, refuse_changed_data)
        )

    def predict(
        self, rows: pd.DataFrame | str | Path, *, blend: str | None = None, features: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Take raw rows to a submission, with the models that `keep_models` kept. They are loaded on the first call.

        Parameters
        ----------
        rows : DataFrame or path
            With the test file's columns, in any order.
        blend : str, optional
            A saved blend. By default, the blend that was last written.
        features : dict, optional
            Your own features for these rows, by the name of their set, or of the model that took them as features=.

        Returns
        -------
        DataFrame
            The submission's rows.

        Examples
        --------
        >>> score = comp.fit("line", comp.estimator("linear"), keep_models=True)
        >>> path = comp.blend(models="line").to_csv("line.csv")
        >>> len(comp.predict(comp.test[:3]))
        3
        """
        from kaggle_blend.blending.blend_submission import as_frame

        return as_frame(self._loaded_blends.get(blend).submission(rows, features))

    @cached_property
    def _loaded_blends(self) -> LoadedBlends:
        from kaggle_blend.inference.predict import LoadedBlends

        return LoadedBlends(self._data)

    def reproduce(
        self, path: str | Path | None = None, *, blend: str | None = None, jobs: int = -1, scheduler: Any = None
    ) -> Reproduction:
        """Train a blend's built-in models again from their recipes, and compare the submission. Nothing is saved.

        Parameters
        ----------
        path : str or Path, optional
            Where to write the new submission.
        blend : str, optional
            A saved blend. By default, the blend that was last written.
        jobs : int, default -1
            Processes, or -1 for one on each core.
        scheduler : str or distributed.Client, optional
            A Dask cluster to run the folds on.

        Returns
        -------
        Reproduction
            With ``is_same``, ``differing_rows``, what became of each of the ``members``, and other ``causes``.

        Examples
        --------
        >>> trained = comp.fit_built_in("knn", jobs=1)
        >>> path = comp.blend(models="knn").to_csv("knn.csv")
        >>> comp.reproduce(jobs=1).is_same
        True
        """
        from kaggle_blend.inference.reproduce import reproduce

        return reproduce(self._data, blend, path, jobs, scheduler)

    def to_csv(self, values: Any, path: str | Path = "submission.csv") -> Path:
        """Check your own values and write them as the submission. No model is saved.

        Parameters
        ----------
        values : array, Series or DataFrame
            Test predictions as `save` takes them, labels as `Blend.predict` gives them, or a frame with the sample's
            header. They are written as they are. Where labels are due, probabilities get the thresholds of the saved
            models that they resemble.
        path : str or Path, default "submission.csv"
            Its ending sets the format, as in `Blend.to_csv`.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> comp.to_csv(comp.blend("mean").test.round(3), "rounded.csv").name
        'rounded.csv'
        """
        from kaggle_blend.blending.own_values import write_values

        return write_values(self._data, values, path)

    def submit(
        self, file: str | Path = "submission.csv", message: str | None = None, *, force: bool = False
    ) -> pd.Series:
        """Check a file, upload it to Kaggle once, wait for its score and record it. Nothing else uploads.

        It needs `kb.init(kaggle=...)`, the `kaggle` package and its login. A failed upload is never repeated.

        Parameters
        ----------
        file : str or Path, default "submission.csv"
            The submission.
        message : str, optional
            Its description on Kaggle. By default, the recipe and the CV score.
        force : bool, default False
            Upload predictions that were already scored.

        Returns
        -------
        Series
            The entry's `name`, `cv` and `public`, and the uploads `left_today`.

        Examples
        --------
        >>> comp.submit(comp.blend().to_csv(), "first blend")["public"]  # doctest: +SKIP
        0.91234
        """
        from kaggle_blend.leaderboard.submit import submit_file

        return submit_file(self._artifacts, file, message, force)

    def record(self, name: str | Path, *, public: float, private: float | None = None, test: Any = None) -> pd.Series:
        """Type in a leaderboard score, from any platform. Calling it again corrects the score.

        Parameters
        ----------
        name : str or Path
            A model, a saved blend, a file that was written here, or an entry as ``"submissions/NAME"``.
            With `test`, a name of your choice.
        public : float
            The score on the public leaderboard.
        private : float, optional
            The score on the private one.
        test : path, array or frame, optional
            Someone's submission, which has no OOF predictions.

        Returns
        -------
        Series
            The entry's `name`, `cv`, `public` and `private`.

        Examples
        --------
        >>> comp.record("a", public=0.812)["public"]
        0.812
        >>> comp.record("notebook", public=0.815, test=test["b"] ** 2)["cv"]
        nan
        """
        from kaggle_blend.leaderboard.record import record_score
        from kaggle_blend.leaderboard.submissions import entry_facts

        return entry_facts(self._artifacts, record_score(self._artifacts, name, public, private, test))

    def submissions(self, *, sync: bool = False) -> pd.DataFrame:
        """The ledger, oldest first: CV against the leaderboard.

        Parameters
        ----------
        sync : bool, default False
            First bring in what Kaggle lists.

        Returns
        -------
        DataFrame
            `name`, `cv`, `public` and `private`. `surprise` marks a gap between CV and public score that chance does
            not explain. An entry is `behind` the best public score, which is noise if that is less than its `margin`
            (95%). Then `status`, `recipe`, `inputs`, `file`, `message`, `date` and Kaggle's `error`.

        Examples
        --------
        >>> _ = comp.record("a", public=0.812)
        >>> comp.submissions()[["name", "public"]].values.tolist()
        [['a', 0.812]]
        """
        from kaggle_blend.leaderboard.submissions import ledger_frame
        from kaggle_blend.leaderboard.submit import sync_ledger

        if sync:
            sync_ledger(self._artifacts)
        return ledger_frame(self._artifacts)[0]

    def final(self) -> FinalTwo:
        """The two entries to select, whose better private score is expected to be the best.

        Returns
        -------
        list of str
            Their names, or one if no other is sound: it passes over rejected entries and leaks. It prints the reasons
            and the files, and its `table` has each entry's `chance`.

        Examples
        --------
        >>> _ = comp.record("a", public=0.812), comp.record("b", public=0.809)
        >>> sorted(comp.final())
        ['a', 'b']
        """
        from kaggle_blend.leaderboard.submissions import final_two
        from kaggle_blend.report.leaderboard import FinalTwo

        standings, choice = final_two(self._artifacts)
        return FinalTwo(standings, choice, self._artifacts.metric.name)

    def export(self, name: str, path: str | Path = "submission.csv") -> Path:
        """Write an entry's submission again, even if its models were overwritten or removed since.

        Parameters
        ----------
        name : str
            An entry of `submissions`.
        path : str or Path, default "submission.csv"
            Where to write it.

        Returns
        -------
        Path

        Examples
        --------
        >>> _ = comp.record("a", public=0.812)
        >>> comp.export("a", "again.csv").name
        'again.csv'
        """
        from kaggle_blend.leaderboard.record import export_entry

        return export_entry(self._data, name, path)

    def _tables(self) -> list[Table]:
        artifacts = self._artifacts
        table = competition_table(artifacts.manifest, artifacts.metric.direction, len(ModelStore(artifacts).paths()))
        original = [("" if place else "original", line) for place, line in enumerate(original_report(artifacts))]
        return [Table((), [*table.rows[:-1], *original, table.rows[-1]])]
