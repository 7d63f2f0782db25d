"""`Blend` and `kb.blend`: what users hold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.blending.arrays import by_model, fresh_output, panel_from_arrays
from kaggle_blend.blending.comparison import compare_methods
from kaggle_blend.blending.crossfit import Fit, HeldOut, fit_blend
from kaggle_blend.blending.drop_one import drop_one
from kaggle_blend.blending.gain import Gain, gain_over_best
from kaggle_blend.blending.methods.table import method_of
from kaggle_blend.blending.panel import Panel
from kaggle_blend.blending.recipe import Recipe
from kaggle_blend.errors import BlendError
from kaggle_blend.finding import Finding
from kaggle_blend.metrics.custom import Metric, objective_of
from kaggle_blend.report import tables
from kaggle_blend.report.display import Displayed, Table, number, score_format
from kaggle_blend.report.page import render_page
from kaggle_blend.report.plots import Subject, draw
from kaggle_blend.store import footers
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.atomic import publish
from kaggle_blend.store.fresh import fresh_ids, joined_by_id
from kaggle_blend.store.models import Arrays, Shelf, already_saved
from kaggle_blend.store.submission import Form, write_submission
from kaggle_blend.task import flat

REPORT_ROWS = 40


@dataclass(frozen=True)
class Setting:
    """What a blend knows of its competition. `below` holds the recipes of saved blends among its inputs."""

    form: Form | None = None
    artifacts: Artifacts | None = None
    test_output: np.ndarray | None = None
    why_no_test: str = "This blend holds no test predictions. Pass test= and ids= for the rows to submit."
    findings: Sequence[Finding] = ()
    parents: dict[str, str] = field(default_factory=dict)
    below: dict[str, dict[str, Any]] = field(default_factory=dict)
    stored: Arrays | None = None


class Blend(Displayed):
    """A fitted blend, from `comp.blend`, `kb.blend` or `kb.load_blend`.

    `score` is cross-fitted: each fold is predicted by a blend that never saw it. `fit_score` is on the
    rows that the blend was fitted to, and so is hopeful. `findings` are the audit's, and `left_out`
    maps each model that it excluded to the reason.
    """

    def __init__(
        self, recipe: Recipe, score: float | None, fit_score: float, setting: Setting, fit: Fit | None = None
    ) -> None:
        self._recipe, self._setting, self._fit = recipe, setting, fit
        self.metric = recipe.metric
        self.method = recipe.method
        self.score = score
        self.fit_score = fit_score
        self.findings = tables.Findings(setting.findings)
        self.left_out = {f.model: f.message for f in reversed(setting.findings) if f.model and f.action == "left out"}

    @property
    def weights(self) -> pd.Series | None:
        """By model name; averaged over several targets. Indicative for `auto`, and None for a meta-learner."""
        by_target = self._recipe.target_weights()
        return None if by_target is None else by_target.mean(axis=1).rename("weight")

    @property
    def models(self) -> list[str]:
        """The models whose predictions the blend needs."""
        return self._recipe.used

    def predict(self, test: Any, *, features: Any = None) -> np.ndarray:
        """What the metric scores: labels, top labels, probabilities or values. `test` is matched by model name."""
        decided = self._recipe.decide(self._output(test, features))
        return self._recipe.task.labels(decided) if self._recipe.needs in ("labels", "top") else decided

    def predict_proba(self, test: Any, *, features: Any = None) -> np.ndarray:
        """`(n,)` for the positive class of two, or a column for each class or target."""
        return self._recipe.probabilities(self._output(test, features))

    def _output(self, test: Any, features: Any, ids: dict[str, pa.ChunkedArray] | None = None) -> np.ndarray:
        models, form = by_model(test, "test"), self._setting.form
        if form and isinstance(test, pd.DataFrame) and (keys := [key for key in form.sources.values() if key in test]):
            models = {name: test[[*keys, name]] for name in models if name not in keys} if ids else models
        return fresh_output(
            self._recipe, self._setting.below, joined_by_id(models, form, ids) if form else models, features
        )

    def to_csv(
        self, path: str | Path = "submission.csv", *, test: Any = None, ids: Any = None, features: Any = None
    ) -> Path:
        """Write the submission in the sample's shape.

        For fresh rows, pass their predictions as `test`, and as `ids` the test file's path or a frame of it.
        """
        setting, form = self._setting, self._setting.form
        if form is None:
            raise BlendError("A blend of arrays knows no submission format. Use predict, or make it with comp.blend().")
        if test is not None:
            columns = fresh_ids(test if ids is None and isinstance(test, pd.DataFrame) else ids, form)
            output = self._output(test, features, columns)
            if any(len(column) != len(output) for column in columns.values()):
                raise BlendError(
                    f"test has {len(output):,} rows, and ids has another number. Give the same rows in both."
                )
        elif setting.artifacts and setting.test_output is not None:
            columns, places = setting.artifacts.submission_rows
            output = setting.test_output[places]
        else:
            raise BlendError(setting.why_no_test)
        if not np.isfinite(output).all():
            raise BlendError("The blend is not finite on some test rows. Look for extreme predictions or features.")
        write_submission(Path(path), form.table(columns, self._cells(form, output)))
        return Path(path)

    def _cells(self, form: Form, output: np.ndarray) -> list[pa.Array]:
        recipe = self._recipe
        if recipe.needs in ("labels", "top") and not form.per_class:
            return form.label_cells(recipe.decide(output), ranked=recipe.needs == "top")
        values = recipe.probabilities(output) if form.per_class else recipe.decide(output)
        values = np.column_stack([1 - values, values]) if form.per_class and values.ndim == 1 else values
        return [pa.array(column) for column in values.reshape(len(values), -1).T]

    @property
    def _fitted(self) -> tuple[Panel, HeldOut]:
        if self._fit is None or self._fit.held_out is None:
            raise BlendError("This needs the cross-fit, which a loaded blend or crossfit=False lacks. Blend again.")
        return self._fit.panel, self._fit.held_out

    @cached_property
    def oof(self) -> np.ndarray:
        """Cross-fitted probabilities or values in train's order, with NaN where no fold scores the blend."""
        if self._setting.stored:
            return flat(self._setting.stored.oof)
        panel, held_out = self._fitted
        return panel.in_file_order(self._recipe.as_model(held_out.output), panel.scored_rows)

    @property
    def test(self) -> np.ndarray | None:
        """Probabilities or values for the competition's test rows, in file order."""
        output, stored = self._setting.test_output, self._setting.stored
        if stored and stored.test is not None:
            return flat(stored.test)
        return None if output is None else self._recipe.as_model(output)

    @cached_property
    def gain(self) -> Gain:
        """The cross-fitted gain over the best single model on the same rows, with a paired error bar."""
        panel, held_out = self._fitted
        return gain_over_best(panel, held_out.decided, held_out.score)

    @cached_property
    def drop_one(self) -> pd.Series:
        """For each model, the relative rise in held-out smooth loss when the weights are refitted without it."""
        return drop_one(*self._fitted)

    def compare(self) -> pd.DataFrame:
        """Every named method on these same models: cross-fitted score, gain, error bar and time."""
        return compare_methods(self._fitted[0])

    def save(self, name: str, *, overwrite: bool = False) -> Path:
        """Keep the blend in `artifacts/blends/`, to replay it or to name it as an input of the next level."""
        setting, (panel, _) = self._setting, self._fitted
        if setting.artifacts is None or setting.form is None:
            raise BlendError("A blend of arrays has no artifacts folder to be saved in. Make it with comp.blend().")
        shelf = Shelf(setting.artifacts)
        oof = self.oof.reshape(len(self.oof), -1)
        test = self.test
        shelf.require_free(name, overwrite, BLENDS)
        if name in setting.parents:
            raise BlendError(f"{name!r} is one of this blend's own inputs. Choose another name.")
        first_fold = int(panel.folds.numbers[panel.order[panel.scored_rows.start]])
        info = footers.scores(setting.artifacts, oof, first_fold) | {
            "score": self.score,
            "fit_score": self.fit_score,
            "first_fold": first_fold,
            "versions": footers.versions(),
            "recipe": self._recipe.to_json(),
            "below": setting.below,
            "form": asdict(setting.form),
            "parents": setting.parents,
        }
        try:
            shelf.write(
                shelf.path(name, BLENDS),
                Arrays(oof, None if test is None else test.reshape(len(test), -1)),
                info,
                overwrite,
            )
        except FileExistsError:
            raise already_saved(repr(name)) from None
        return shelf.path(name, BLENDS)

    def plot(self, kind: str = "scores", ax: Any = None) -> Any:
        """Draw `scores`, `folds`, `weights`, `drop_one`, `correlation`, `distributions` or `fit`; return the Axes."""
        return draw(self._subject(), kind, ax)

    def _subject(self) -> Subject:
        return Subject(
            *self._fitted, self._recipe.rules[0], self.weights, lambda: self.drop_one, self._setting.test_output
        )

    def report(self, path: str | Path = "report.html") -> Path:
        """Write one HTML page with the score, the models, the plots and the findings."""
        subject, gain = self._subject(), self.gain
        headline = f"Blend: {self.metric} {number(self.score, score_format([self.score, gain.model_score]))}"
        answer = [
            tables.answer_table(self._recipe, self.score, self.fit_score, gain),
            tables.left_out_table(self.left_out, 10),
        ]
        models = tables.models_table(self._recipe, self.weights, subject.panel.model_scores, self.drop_one, REPORT_ROWS)
        publish(
            Path(path), [render_page(headline, answer, models, tables.findings_table(self.findings), subject).encode()]
        )
        return Path(path)

    def _tables(self) -> list[Table]:
        crossfitted = self._fit is not None and self._fit.held_out is not None
        scores = self._fitted[0].model_scores if crossfitted else None
        return [
            tables.answer_table(self._recipe, self.score, self.fit_score, self.gain if crossfitted else None),
            tables.models_table(self._recipe, self.weights, scores),
            tables.left_out_table(self.left_out, tables.MOST_ROWS),
        ]


def from_fit(fit: Fit, setting: Setting) -> Blend:
    return Blend(fit.recipe, fit.held_out.score if fit.held_out else None, fit.fit_score, setting, fit)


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
    a meta-learner or a custom metric. `crossfit=False` skips the out-of-sample score. Unusable input is
    refused; no model is ever dropped. Large arrays are not copied, so leave them as they are
    while you use the result.
    """
    chosen = method_of(method)
    if features is not None and not isinstance(metric, Metric):
        chosen.require_learner()
    panel = panel_from_arrays(oof, y, objective_of(metric), folds, sample_weight, features, chosen, crossfit)
    return from_fit(fit_blend(panel, chosen, crossfit), Setting())
