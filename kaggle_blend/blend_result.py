"""`Blend`, `kb.blend` and `kb.load_blend`: what users hold."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.ensemble.evaluation.compare import compare_methods
from kaggle_blend.ensemble.evaluation.gain import Gain
from kaggle_blend.metrics.custom import Metric
from kaggle_blend.report.display import DisplayMixin, Table
from kaggle_blend.report.plots import draw
from kaggle_blend.report.tables import Findings
from kaggle_blend.workflows.blend_arrays import blend_arrays
from kaggle_blend.workflows.fitted_blend import FittedBlend
from kaggle_blend.workflows.replay import open_blend
from kaggle_blend.workflows.report import blend_tables, plot_data, write_report
from kaggle_blend.workflows.save_blend import save_blend
from kaggle_blend.workflows.write_submission import write_blend


class Blend(DisplayMixin):
    """A fitted blend, from `comp.blend`, `kb.blend` or `kb.load_blend`.

    `score` is cross-fitted: each fold is predicted by a blend that never saw it. `fit_score` is on the
    rows that the blend was fitted to, and so is hopeful. `findings` are the audit's, and `left_out`
    maps each model that it excluded to the reason.
    """

    def __init__(self, fitted: FittedBlend) -> None:
        self._fitted, self._predictor, self._evaluation = fitted, fitted.predictor, fitted.evaluation
        self.metric = fitted.predictor.recipe.metric
        self.method = fitted.predictor.recipe.method
        self.score = fitted.evaluation.score
        self.fit_score = fitted.evaluation.fit_score
        self.findings = Findings(fitted.origin.findings)
        self.left_out = fitted.left_out

    @property
    def weights(self) -> pd.Series | None:
        """By model name; averaged over several targets. Indicative for `auto`, and None for a meta-learner."""
        return self._predictor.weights

    @property
    def models(self) -> list[str]:
        """The base models whose predictions the blend needs, those of its lower levels included."""
        return self._predictor.models

    def predict(self, test: Any, *, features: Any = None) -> np.ndarray:
        """What the metric scores: labels, top labels, probabilities or values. `test` is matched by model name."""
        return self._predictor.predict(test, features)

    def predict_proba(self, test: Any, *, features: Any = None) -> np.ndarray:
        """`(n,)` for the positive class of two, or a column for each class or target."""
        return self._predictor.predict_proba(test, features)

    def to_csv(
        self, path: str | Path = "submission.csv", *, test: Any = None, ids: Any = None, features: Any = None
    ) -> Path:
        """Write the submission in the sample's shape, and in the format that the ending of `path` names.

        For fresh rows, pass their predictions as `test`, as `ids` the test file's path or a frame of it, and as
        `features` any original columns that the blend uses. The data and the stored models are never replaced.
        """
        return write_blend(self._fitted, path, test, ids, features)

    @property
    def oof(self) -> np.ndarray:
        """Cross-fitted probabilities or values in train's order, with NaN where no fold scores the blend."""
        return self._evaluation.oof

    @property
    def test(self) -> np.ndarray | None:
        """Probabilities or values for the competition's test rows, in file order."""
        test = self._fitted.origin.test
        return test.values.copy() if test else None

    @property
    def gain(self) -> Gain:
        """The cross-fitted gain over the best single model on the same rows, with a paired error bar."""
        return self._evaluation.gain

    @property
    def drop_one(self) -> pd.Series:
        """For each model, the relative rise in held-out smooth loss when the weights are refitted without it."""
        return self._evaluation.drop_one

    def compare(self) -> pd.DataFrame:
        """Every named method on these same models: cross-fitted score, gain, error bar and time."""
        return compare_methods(self._evaluation.cross_fit[0])

    def save(self, name: str, *, overwrite: bool = False) -> Path:
        """Keep the blend in `artifacts/blends/`, to replay it or to name it as an input of the next level."""
        return save_blend(self._fitted, name, overwrite)

    def plot(self, kind: str = "scores", ax: Any = None) -> Any:
        """Draw `scores`, `folds`, `weights`, `drop_one`, `correlation`, `distributions` or `fit`; return the Axes."""
        return draw(plot_data(self._fitted), kind, ax)

    def report(self, path: str | Path = "report.html") -> Path:
        """Write one HTML page with the score, the models, the plots and the findings."""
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
    """Blend arrays, with no files.

    `oof` maps names to `(n,)` or `(n, classes)` out-of-fold predictions, or is a DataFrame with a column
    a model. `folds` is a count, or each row's fold (-1 for none). `features` are original columns for
    a meta-learner or a custom metric. Frames and series that carry an id, as a column `id` or as their index,
    are joined on it, and the result is in the order of `y`. `crossfit=False` skips the out-of-sample score.
    Unusable input is refused; no model is ever dropped. Large arrays are not copied, so leave them as they
    are while you use the result.
    """
    return Blend(blend_arrays(oof, y, metric, method, folds, sample_weight, features, crossfit))


def load_blend(
    path: str | Path, *, method: Any = None, data: str | Path | None = None, artifacts: str | Path | None = None
) -> Blend:
    """Open a saved blend, ready to `predict` for fresh rows and write their submission, or its own.

    `path` is its file, or its name in the folder `artifacts` (by default `artifacts/`). The file alone is
    enough, unless one of its levels is a scikit-learn estimator. Pass that again as `method`, and it is
    refitted from the OOF predictions in `artifacts`, which is by default the file's own folder; `data` says
    where the competition's data is now, if the estimator also used original columns.
    """
    return Blend(open_blend(path, method, data, artifacts))
