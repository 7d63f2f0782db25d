"""`Blend` and `kb.blend`: what users hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.ensemble.cross_fit import CrossFitResult, FitResult, fit_blend
from kaggle_blend.ensemble.dataset import OOFDataset
from kaggle_blend.ensemble.evaluation.compare import compare_methods
from kaggle_blend.ensemble.evaluation.drop_one import drop_one
from kaggle_blend.ensemble.evaluation.gain import Gain, blend_gain
from kaggle_blend.ensemble.from_arrays import dataset_from_arrays
from kaggle_blend.ensemble.levels import fresh_output, needed_inputs
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.ensemble.summaries import InputSummary
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.findings import Finding
from kaggle_blend.importers.new_rows import RowOrder, fresh_ids, match_rows
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.files import expanded
from kaggle_blend.io.ids import RowIndex
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.report import tables
from kaggle_blend.report.display import DisplayMixin, Table, number, score_format
from kaggle_blend.report.html import render_page
from kaggle_blend.report.plots import PlotData, draw
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import BLENDS
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import ModelStore, PredictionSet, already_saved
from kaggle_blend.store.outputs import output_path
from kaggle_blend.submission.formats import SubmissionFormat, write_submission
from kaggle_blend.tasks.task import flat

REPORT_ROWS = 40


# The submission's columns other than predictions, and each row's place in the test file.
SubmissionRows = tuple[dict[str, pa.ChunkedArray], np.ndarray]


@dataclass(frozen=True)
class BlendContext:
    """What a blend knows of its competition. `below` holds the recipes of saved blends among its inputs.

    A loaded blend has its predictions in `stored`. It must not write over `own_file`, or over the files with
    the names of `data_files` that lie beside a test file.
    """

    form: SubmissionFormat | None = None
    data: CompetitionData | None = None
    id_names: Sequence[str] = ("id",)
    test_output: np.ndarray | None = None
    submission_rows: Callable[[], SubmissionRows] | None = None
    why_no_test: str = "This blend holds no test predictions. Pass test= and ids= for the rows to submit."
    why_not_saved: str | None = None
    findings: Sequence[Finding] = ()
    parents: dict[str, str] = field(default_factory=dict)
    below: dict[str, Recipe] = field(default_factory=dict)
    summarize_inputs: Callable[[], dict[str, InputSummary]] | None = None
    stored: PredictionSet | None = None
    own_file: Path | None = None
    data_files: dict[str, str] = field(default_factory=dict)


class Blend(DisplayMixin):
    """A fitted blend, from `comp.blend`, `kb.blend` or `kb.load_blend`.

    `score` is cross-fitted: each fold is predicted by a blend that never saw it. `fit_score` is on the
    rows that the blend was fitted to, and so is hopeful. `findings` are the audit's, and `left_out`
    maps each model that it excluded to the reason.
    """

    def __init__(
        self, recipe: Recipe, score: float | None, fit_score: float, setting: BlendContext, fit: FitResult | None = None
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
        """The base models whose predictions the blend needs, those of its lower levels included."""
        return needed_inputs(self._recipe, self._setting.below)

    def predict(self, test: Any, *, features: Any = None) -> np.ndarray:
        """What the metric scores: labels, top labels, probabilities or values. `test` is matched by model name."""
        decided = self._recipe.decide(self._output(test, features))
        return self._recipe.task.labels(decided) if self._recipe.needs in ("labels", "top") else decided

    def predict_proba(self, test: Any, *, features: Any = None) -> np.ndarray:
        """`(n,)` for the positive class of two, or a column for each class or target."""
        return self._recipe.probabilities(self._output(test, features))

    @cached_property
    def _summarized(self) -> Recipe:
        summarize = self._setting.summarize_inputs
        return replace(self._recipe, inputs=summarize()) if summarize else self._recipe

    def _output(self, test: Any, features: Any, order: RowOrder | None = None) -> np.ndarray:
        setting = self._setting
        wanted = {*self.models, *setting.below}
        models, others = match_rows("test", test, {"features": features}, setting.id_names, order, wanted)
        return fresh_output(self._summarized, setting.below, models, others["features"])

    def to_csv(
        self, path: str | Path = "submission.csv", *, test: Any = None, ids: Any = None, features: Any = None
    ) -> Path:
        """Write the submission in the sample's shape, and in the format that the ending of `path` names.

        For fresh rows, pass their predictions as `test`, as `ids` the test file's path or a frame of it, and as
        `features` any original columns that the blend uses. The data and the stored models are never replaced.
        """
        setting, form = self._setting, self._setting.form
        if form is None:
            raise BlendError("A blend of arrays knows no submission format. Use predict, or make it with comp.blend().")
        path = self._output_path(path, ids)
        if test is not None:
            columns, index = fresh_ids(ids, test, form)
            by_source = {form.sources[name]: column for name, column in columns.items()}
            keys = [by_source[name] for name in setting.id_names]
            output = self._output(
                test, features, RowOrder(RowIndex(setting.id_names, keys, len(keys[0])), index) if keys else None
            )
            if any(len(column) != len(output) for column in columns.values()):
                raise BlendError(
                    f"test has {len(output):,} rows, and ids has another number. Give the same rows in both."
                )
        elif setting.submission_rows and setting.test_output is not None:
            if ids is not None:
                message = "ids= was given without test=. Pass the predictions for those rows too, or leave ids= out."
                if setting.stored:
                    raise BlendError(message)
                warn(message)
            columns, places = setting.submission_rows()
            output = setting.test_output[places]
        else:
            raise BlendError(setting.why_no_test)
        if not np.isfinite(output).all():
            raise BlendError("The blend is not finite on some test rows. Look for extreme predictions or features.")
        write_submission(path, form.table(columns, self._cells(form, output)), header=form.has_header)
        return path

    def _output_path(self, path: str | Path, ids: Any = None) -> Path:
        setting = self._setting
        inputs = {setting.own_file: "this blend's own file"} if setting.own_file else {}
        if isinstance(ids, str | Path):
            for role, name in setting.data_files.items():
                inputs[expanded(ids).parent / name] = f"the competition's {role} file"
            inputs[expanded(ids)] = "the file given as ids="
        return output_path(path, setting.data, inputs)

    def _cells(self, form: SubmissionFormat, output: np.ndarray) -> list[pa.Array]:
        recipe = self._recipe
        if form.label_column:
            codes = recipe.decide(output) if recipe.needs == "labels" else None
            return form.cells_with_label(recipe.probabilities(output), codes)
        if recipe.needs in ("labels", "top") and not form.per_class:
            return form.label_cells(recipe.decide(output), ranked=recipe.needs == "top")
        values = recipe.probabilities(output) if form.per_class else recipe.decide(output)
        values = np.column_stack([1 - values, values]) if form.per_class and values.ndim == 1 else values
        return [pa.array(column) for column in values.reshape(len(values), -1).T]

    @property
    def _fitted(self) -> tuple[OOFDataset, CrossFitResult]:
        if self._fit is None or self._fit.held_out is None:
            raise BlendError("This needs the cross-fit, which a loaded blend or crossfit=False lacks. Blend again.")
        return self._fit.dataset, self._fit.held_out

    @cached_property
    def oof(self) -> np.ndarray:
        """Cross-fitted probabilities or values in train's order, with NaN where no fold scores the blend."""
        if self._setting.stored:
            return flat(self._setting.stored.oof)
        dataset, held_out = self._fitted
        return dataset.in_file_order(self._recipe.as_model(held_out.output), dataset.scored_rows)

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
        return blend_gain(*self._fitted)

    @cached_property
    def drop_one(self) -> pd.Series:
        """For each model, the relative rise in held-out smooth loss when the weights are refitted without it."""
        return drop_one(*self._fitted)

    def compare(self) -> pd.DataFrame:
        """Every named method on these same models: cross-fitted score, gain, error bar and time."""
        return compare_methods(self._fitted[0])

    def save(self, name: str, *, overwrite: bool = False) -> Path:
        """Keep the blend in `artifacts/blends/`, to replay it or to name it as an input of the next level."""
        setting, (dataset, _) = self._setting, self._fitted
        if setting.data is None or setting.form is None:
            raise BlendError("A blend of arrays has no artifacts folder to be saved in. Make it with comp.blend().")
        if setting.why_not_saved:
            raise BlendError(setting.why_not_saved)
        artifacts = setting.data.artifacts
        model_store = ModelStore(artifacts)
        oof = self.oof.reshape(len(self.oof), -1)
        test = self.test
        model_store.check_free(name, overwrite, BLENDS)
        if name in setting.parents:
            raise BlendError(f"{name!r} is one of this blend's own inputs. Choose another name.")
        first_fold = int(dataset.folds.numbers[dataset.order[dataset.scored_rows.start]])
        info = model_info.scores(artifacts, oof, first_fold) | {
            "format": max(
                setting.form.format, *(level.min_format for level in (self._recipe, *setting.below.values()))
            ),
            "score": self.score,
            "fit_score": self.fit_score,
            "first_fold": first_fold,
            "versions": model_info.versions(),
            "recipe": self._summarized.to_json(),
            "below": {lower: recipe.to_json() for lower, recipe in setting.below.items()},
            "form": setting.form.to_json(),
            "data_files": {role: Path(file).name for role, file in artifacts.manifest.files.items()},
            "parents": setting.parents,
        }
        try:
            model_store.write(
                model_store.path(name, BLENDS),
                PredictionSet(oof, None if test is None else test.reshape(len(test), -1)),
                info,
                overwrite,
            )
        except FileExistsError:
            raise already_saved(repr(name)) from None
        return model_store.path(name, BLENDS)

    def plot(self, kind: str = "scores", ax: Any = None) -> Any:
        """Draw `scores`, `folds`, `weights`, `drop_one`, `correlation`, `distributions` or `fit`; return the Axes."""
        return draw(self._subject(), kind, ax)

    def _subject(self) -> PlotData:
        return PlotData(
            *self._fitted, self._recipe.rules[0], self.weights, lambda: self.drop_one, self._setting.test_output
        )

    def report(self, path: str | Path = "report.html") -> Path:
        """Write one HTML page with the score, the models, the plots and the findings."""
        path = self._output_path(path)
        subject, gain = self._subject(), self.gain
        headline = f"Blend: {self.metric} {number(self.score, score_format([self.score, gain.model_score]))}"
        answer = [tables.answer_table(self._recipe, self.score, self.fit_score, gain)]
        models = tables.models_table(
            self._recipe, self.weights, subject.dataset.model_scores, self.drop_one, REPORT_ROWS
        )
        atomic_write(
            path, [render_page(headline, answer, models, tables.findings_table(self.findings), subject).encode()]
        )
        return path

    def _tables(self) -> list[Table]:
        crossfitted = self._fit is not None and self._fit.held_out is not None
        scores = self._fitted[0].model_scores if crossfitted else None
        return [
            tables.answer_table(self._recipe, self.score, self.fit_score, self.gain if crossfitted else None),
            tables.models_table(self._recipe, self.weights, scores),
            tables.left_out_table(self.left_out, tables.MAX_ROWS),
        ]


def from_fit(fit: FitResult, setting: BlendContext) -> Blend:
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
    a meta-learner or a custom metric. Frames and series that carry an id, as a column `id` or as their index,
    are joined on it, and the result is in the order of `y`. `crossfit=False` skips the out-of-sample score.
    Unusable input is refused; no model is ever dropped. Large arrays are not copied, so leave them as they
    are while you use the result.
    """
    chosen = method_of(method)
    if features is not None and not isinstance(metric, Metric):
        chosen.check_learner()
    index = getattr(y, "index", None)
    id_names = [str(name) for name in index.names] if isinstance(index, pd.Index) and all(index.names) else ["id"]
    others = {"y": y, "folds": folds, "sample_weight": sample_weight, "features": features}
    models, others = match_rows("oof", oof, others, id_names)
    y, folds, sample_weight, features = others.values()
    dataset = dataset_from_arrays(models, y, scorer_of(metric), folds, sample_weight, features, chosen, crossfit)
    return from_fit(fit_blend(dataset, chosen, crossfit), BlendContext(id_names=id_names))
