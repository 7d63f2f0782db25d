"""`Blend`, `kb.blend` and `kb.load_blend`: what users hold."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.blending.blend_submission import as_frame, held_submission, write_blend
from kaggle_blend.blending.evaluation import Evaluation
from kaggle_blend.blending.fitted_blend import FittedBlend
from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.report.blend_report import blend_tables, plot_blend, write_report
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.report.tables import Findings


class Blend(DisplayMixin):
    """A fitted blend, from `Competition.blend`, `blend` or `load_blend`.

    Attributes
    ----------
    score : float or None
        Cross-fitted: each fold is predicted by a blend that never saw it. None if there was no cross-fit.
    fit_score : float
        On the rows that the blend was fitted to, and so hopeful.
    metric, method : str
        Their names.
    findings : list of Finding
        What the audit found.
    left_out : dict
        The reason, for each model that the audit excluded.

    Examples
    --------
    >>> blend = comp.blend()
    >>> blend.method, blend.metric, blend.score > 0.8
    ('auto', 'auc', True)
    """

    def __init__(self, fitted: FittedBlend) -> None:
        self._fitted = fitted
        self.metric, self.method = fitted.decision.metric, fitted.method
        self.score: float | None = None
        self.fit_score = np.nan
        if fitted.evaluation:
            self.score, self.fit_score = fitted.evaluation.score, fitted.evaluation.fit_score
        self.findings = Findings(fitted.origin.findings)
        self.left_out = fitted.left_out

    @property
    def _evaluation(self) -> Evaluation:
        return self._fitted.require_evaluation()

    @property
    def weights(self) -> pd.Series | None:
        """Each model's weight, averaged over targets. Indicative for `auto`, and None for a meta-learner.

        Examples
        --------
        >>> comp.blend({"a": 3, "b": 1}).weights[["a", "b"]].tolist()
        [0.75, 0.25]
        """
        weights = self._fitted.weights
        if weights is None:
            return None
        return pd.Series(weights, name="weight")

    @property
    def models(self) -> list[str]:
        """The base models whose predictions the blend needs, those of its lower levels included.

        Examples
        --------
        >>> comp.blend("mean", exclude="c").models
        ['a', 'b']
        """
        predictor = self._fitted.predictor
        if predictor:
            return predictor.models
        return self._fitted.inputs

    def predict(self, test: Any, *, features: Any = None) -> np.ndarray:
        """Blend predictions for any rows into what the metric scores.

        Parameters
        ----------
        test : dict or DataFrame
            Each model's predictions for the rows, under its name. Frames and series that carry the id are joined on it.
        features : DataFrame, optional
            The same rows' original columns, if the blend uses any.

        Returns
        -------
        ndarray
            Labels, top labels, probabilities or values.

        Examples
        --------
        >>> kb.blend(oof, y, metric="accuracy", method="mean").predict(test).shape
        (100,)
        """
        return self._fitted.require_predictor().predict(test, features)

    def predict_proba(self, test: Any, *, features: Any = None) -> np.ndarray:
        """Blend predictions for any rows into probabilities.

        Parameters
        ----------
        test : dict or DataFrame
            Each model's predictions for the rows, under its name. Frames and series that carry the id are joined on it.
        features : DataFrame, optional
            The same rows' original columns, if the blend uses any.

        Returns
        -------
        ndarray
            `(rows,)` for the positive class of two, or a column for each class or target.

        Examples
        --------
        >>> blend = comp.blend("mean", models=["a", "b"])
        >>> np.allclose(blend.predict_proba(test), (test["a"] + test["b"]) / 2)
        True
        """
        return self._fitted.require_predictor().predict_proba(test, features)

    def to_csv(
        self, path: str | Path = "submission.csv", *, test: Any = None, ids: Any = None, features: Any = None
    ) -> Path:
        """Write the submission in the sample's shape. The data and the stored models are never replaced.

        A file at `path` that holds your own work is first copied aside, to a name that ends in `.bak`.

        Parameters
        ----------
        path : str or Path, default "submission.csv"
            Its ending sets the format: .csv, .tsv, .parquet or .feather, also compressed.
        test : dict or DataFrame, optional
            Each model's predictions for fresh rows, under its name. By default the competition's test rows.
        ids : path, DataFrame or array, optional
            The fresh rows: the test file, a frame of it, or the ids, unless `test` carries them.
        features : DataFrame, optional
            The fresh rows' original columns, if the blend uses any.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> comp.blend("mean").to_csv("submission.csv").name
        'submission.csv'
        """
        return write_blend(self._fitted, self.test, path, test, ids, features)

    def to_frame(self, *, test: Any = None, ids: Any = None, features: Any = None) -> pd.DataFrame:
        """Return the submission as a frame. `Competition.to_csv` checks and writes it after any change.

        Parameters
        ----------
        test : dict or DataFrame, optional
            Each model's predictions for fresh rows, under its name. By default the competition's test rows.
        ids : path, DataFrame or array, optional
            The fresh rows: the test file, a frame of it, or the ids, unless `test` carries them.
        features : DataFrame, optional
            The fresh rows' original columns, if the blend uses any.

        Returns
        -------
        DataFrame
            The sample's columns and rows.

        Examples
        --------
        >>> list(comp.blend("mean").to_frame())
        ['id', 'target']
        """
        return as_frame(held_submission(self._fitted, self.test, test, ids, features))

    @cached_property
    def oof(self) -> np.ndarray:
        """Cross-fitted probabilities or values in train's order, with NaN where no fold scores the blend.

        Examples
        --------
        >>> comp.blend("mean").oof.shape
        (300,)
        """
        return self._evaluation.oof.copy()

    @cached_property
    def test(self) -> np.ndarray | None:
        """Probabilities or values for the competition's test rows in file order, or None if there are none.

        If you change or set them, `to_csv` and `to_frame` use your values and warn that they do.

        Examples
        --------
        >>> comp.blend("mean").test.shape
        (100,)
        """
        test = self._fitted.origin.test
        if test:
            return test.values.copy()
        return None

    @cached_property
    def fold_tests(self) -> np.ndarray:
        """For each fold, test predictions made without its targets: pseudo-labels to train that fold on.

        They come from that fold's models and from weights fitted to the other folds, so the models need
        `keep_folds=True`. The first time fold, which has no earlier one, gets the plain mean.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> score = comp.fit("kept", LogisticRegression(), keep_folds=True)
        >>> comp.blend(models="kept").fold_tests.shape
        (5, 100)
        """
        return self._fitted.fold_tests()

    @property
    def gain(self) -> Gain:
        """The cross-fitted `Gain` over the best single model on the same rows, with a paired error bar.

        Examples
        --------
        >>> comp.blend("mean").gain.model
        'a'
        """
        return self._evaluation.gain

    @property
    def drop_one(self) -> pd.Series:
        """For each model, the relative rise in held-out smooth loss when the weights are refitted without it.

        Examples
        --------
        >>> comp.blend().drop_one.index[0]
        'a'
        """
        return self._evaluation.drop_one

    def mix(self, shares: Mapping[str | Path, float]) -> Blend:
        """A new blend with a fixed share for submissions that have no OOF. It has no CV score.

        Parameters
        ----------
        shares : dict
            A share from 0 to 1 for each file or entry of the ledger. This blend gets the rest.

        Returns
        -------
        Blend
            It can be written, but not saved or applied to other rows.

        Examples
        --------
        >>> _ = comp.record("notebook", public=0.815, test=test["b"] ** 1.2)
        >>> mixed = comp.blend().mix({"notebook": 0.3})
        >>> float(mixed.weights["notebook"]), mixed.score
        (0.3, None)
        """
        from kaggle_blend.leaderboard.mix import mix_in

        return Blend(mix_in(self._fitted, self.test, shares))

    def compare(self) -> pd.DataFrame:
        """Try every named method on these same models.

        Returns
        -------
        DataFrame
            A row for each method, best first: `score`, `fit_score`, `gain`, `margin`, `models` and `seconds`.

        Examples
        --------
        >>> "greedy" in comp.blend("mean", models=["a", "b"]).compare().index
        True
        """
        from kaggle_blend.ensemble.evaluation.compare import compare_methods

        return compare_methods(self._evaluation.cross_fit[0])

    def save(self, name: str, *, overwrite: bool = False, note: str | None = None) -> Path:
        """Keep the blend in `artifacts/blends/`, to replay it or to name it as an input of the next level.

        Parameters
        ----------
        name : str
            What to call it.
        overwrite : bool, default False
            Replace a saved blend of that name.
        note : str, optional
            What to remember it by.

        Returns
        -------
        Path
            The file, which alone is enough for `load_blend`.

        Examples
        --------
        >>> comp.blend("mean").save("first").name
        'first.parquet'
        """
        from kaggle_blend.blending.save_blend import save_blend

        return save_blend(self._fitted, self.test, name, note, overwrite)

    def plot(self, kind: str = "scores", ax: Any = None) -> Any:
        """Draw one plot of the blend.

        Parameters
        ----------
        kind : str, default "scores"
            "scores", "folds", "weights", "drop_one", "correlation", "distributions", "fit" or "leaderboard".
        ax : matplotlib Axes, optional
            Where to draw. By default on a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> comp.blend("mean").plot("weights").get_xlabel()
        'weight'
        """
        return plot_blend(self._fitted, kind, ax)

    def report(self, path: str | Path = "report.html") -> Path:
        """Write one HTML page with the score, the findings, the models and the plots.

        Parameters
        ----------
        path : str or Path, default "report.html"
            The page, which needs no other file and no network.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> comp.blend("mean").report().name
        'report.html'
        """
        return write_report(self._fitted, path)

    def _tables(self) -> list[Table]:
        return blend_tables(self._fitted)


def blend(
    oof: Any,
    y: Any,
    *,
    metric: str | Metric,
    method: Any = "auto",
    folds: Any = 5,
    sample_weight: Any = None,
    features: Any = None,
    crossfit: bool = True,
) -> Blend:
    """Blend arrays, with no files and no audit. Unusable input is refused, and no model is dropped.

    Frames and series, pandas' or polars', that carry an id (a column `id`, or their index) are joined on it, and the
    result is in the order of `y`. Large arrays are not copied, so leave them as they are while you use the result.

    Parameters
    ----------
    oof : dict or DataFrame
        Each model's `(rows,)` or `(rows, columns)` out-of-fold predictions, under its name.
    y : array, Series or DataFrame
        The target.
    metric : str or Metric
        Such as "auc", "rmse" or "map@3".
    method : str, method object, dict or estimator, default "auto"
        A method's name, one such as `Greedy(...)`, fixed weights, or a scikit-learn meta-learner.
    folds : int or array, default 5
        How many, or each row's fold, with -1 for none. Give the models' own if you have them.
    sample_weight : array, optional
        How much each row counts.
    features : DataFrame, optional
        Original columns, for a meta-learner or a custom metric.
    crossfit : bool, default True
        False skips the out-of-sample score.

    Returns
    -------
    Blend

    Examples
    --------
    >>> blend = kb.blend(oof, y, metric="auc")
    >>> blend.predict(test).shape
    (100,)
    """
    from kaggle_blend.blending.blend_arrays import blend_arrays

    return Blend(blend_arrays(oof, y, metric, method, folds, sample_weight, features, crossfit))


def load_blend(
    path: str | Path, *, method: Any = None, data: str | Path | None = None, artifacts: str | Path | None = None
) -> Blend:
    """Open a saved blend, ready to predict fresh rows and to write their submission or its own.

    It keeps its score, gain, weights, findings and report. Plots also need its inputs, unchanged, in `artifacts`.

    Parameters
    ----------
    path : str or Path
        Its name, or its file. The file alone is enough, unless one of its levels is a scikit-learn estimator.
    method : estimator, optional
        That estimator again, which is refitted to the OOF predictions in `artifacts`.
    data : str or Path, optional
        Where the competition's data is now, if that estimator also used original columns.
    artifacts : str or Path, optional
        The competition's folder. By default the file's own, or `artifacts/` for a name.

    Returns
    -------
    Blend

    Examples
    --------
    >>> path = comp.blend("mean").save("first")
    >>> kb.load_blend("first").to_csv(test=test, ids="data/test.csv").name
    'submission.csv'
    """
    from kaggle_blend.blending.replay import open_blend

    return Blend(open_blend(path, method, data, artifacts))
