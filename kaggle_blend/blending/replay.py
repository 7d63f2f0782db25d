"""Opening a saved blend."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kaggle_blend.blending.fitted_blend import FileOrigin, FittedBlend, TestPredictions
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.blending.stored_evaluation import StoredEvaluation, stored_findings
from kaggle_blend.catalog.catalog import Catalog
from kaggle_blend.catalog.load_and_audit import load_and_audit
from kaggle_blend.codec import from_json, to_json
from kaggle_blend.ensemble.cross_fit import fit_combiners
from kaggle_blend.ensemble.methods.estimator import Estimator, EstimatorCombiner, learner_in, with_learner
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.ensemble.recipe import Recipe
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.files import expanded
from kaggle_blend.store.artifacts import BLENDS, Artifacts
from kaggle_blend.store.competition_data import CompetitionData
from kaggle_blend.store.models import PredictionSet, StoredModel, saved_path, saved_paths
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.submission.layouts import SubmissionRows
from kaggle_blend.tasks.targets import flat


def open_blend(path: str | Path, method: object, data: str | Path | None, artifacts: str | Path | None) -> FittedBlend:
    saved = StoredModel.open(_blend_file(path, expanded(artifacts or "artifacts")))
    if "recipe" not in saved.info:
        raise BlendError(f"{path} is a model, not a blend. Give a file from artifacts/blends/, made by Blend.save.")
    info, file = saved.info, saved.file.path
    recipe = Recipe.from_json(info["recipe"])
    given = {"task": recipe.task, "response": recipe.response}
    submission_format: SubmissionFormat = from_json(info["form"], SubmissionFormat, given=given)
    below = {name: Recipe.from_json(fields) for name, fields in info["below"].items()}
    root, competition = expanded(artifacts) if artifacts else file.parent.parent, None
    with suppress(BlendError):
        competition = CompetitionData(Artifacts(root), None if data is None else expanded(data).absolute())
    if method is not None:
        competition = competition or CompetitionData(Artifacts(root), None)
        lower = next((name for name, level in below.items() if level.estimator), None)
        if lower and not recipe.estimator:
            below[lower] = _refitted(lower, None, below[lower], method, competition)
        else:
            recipe = _refitted(saved.name, dict(info.parents), recipe, method, competition)
    stored = saved.read(with_fold_tests=True)
    predictor = Predictor(
        recipe, submission_format.row_ids(info["ids"][1]), below, former_names=info.get("former_names", {})
    )
    origin = FileOrigin(
        data=competition,
        findings=stored_findings(info),
        test=_test_predictions(recipe, stored),
        file=file,
        format=submission_format,
        rows=None if stored.test is None else _submission_rows(saved, submission_format, competition),
        data_files=info.get("data_files", {}),
    )
    return FittedBlend(predictor, StoredEvaluation(info, recipe, stored.oof, competition), origin)


def _test_predictions(recipe: Recipe, stored: PredictionSet) -> TestPredictions | None:
    if stored.test is None:
        return None
    test, by_fold = TestPredictions(recipe.from_model(stored.test)[1], flat(stored.test)), stored.fold_tests
    if by_fold is None:
        return test
    return replace(test, by_fold=lambda: np.array([flat(fold_test) for fold_test in by_fold]))


def _blend_file(given: str | Path, root: Path) -> Path:
    path = expanded(given)
    if len(path.parts) == 1 and not (path.suffix == ".parquet" and path.is_file()):
        with suppress(BlendError):
            if (named := saved_path(root / BLENDS, str(given))).is_file():
                return named.absolute()
        if not path.is_file():
            known = format_list(saved_paths(root / BLENDS)) or "none"
            raise BlendError(
                f"There is no saved blend {str(given)!r} in {root}, which has {known}. "
                "Pass the right folder as artifacts=, or give the file's path."
            )
    return path.absolute()


def _submission_rows(
    saved: StoredModel, submission_format: SubmissionFormat, competition: CompetitionData | None
) -> SubmissionRows | None:
    """From the sample if it is at hand, and otherwise from the ids in the file, if it needs no other column."""
    if competition and to_json(competition.manifest.submission_format) == to_json(submission_format):
        with suppress(BlendError):
            if competition.manifest.fingerprints["test"] == saved.info["fingerprints"]["test"]:
                return competition.artifacts.submission_rows
    ids, places = saved.test_rows()
    if not all(name in ids for name in submission_format.test_columns):
        return None
    rows = submission_format.rows_for(ids, len(places))
    if (np.diff(places) == 1).all():
        return rows
    return rows.take(places)


def _refitted(
    name: str, parents: dict[str, str] | None, recipe: Recipe, method: object, data: CompetitionData
) -> Recipe:
    """`parents` is None for a lower level, whose own file has them."""
    chosen, models = method_of(method), range(len(recipe.names))
    found = {place: one for place, combiner in enumerate(recipe.combiners) if (one := learner_in(combiner, models))}
    if not found:
        # The saved blends among its inputs may have left the meta-learner no share.
        if isinstance(chosen, Estimator) and chosen.name == recipe.method:
            return recipe
        raise BlendError(f"{name!r} is stored whole ({recipe.method}). Leave method out.")
    first, (learner, subset) = min(found.items())
    if not isinstance(chosen, Estimator) or chosen.name != learner.name:
        raise BlendError(f"{name!r} was made with a {learner.name}. Pass one, with the same settings.")
    catalog = Catalog.read(data.artifacts)
    sources = catalog.sources
    if parents is None:
        parents = sources[name].info.get("parents", {}) if name in sources else {}
    changed = [n for n, digest in parents.items() if n not in sources or sources[n].info["digest"] != digest]
    dataset = None if changed else load_and_audit(catalog, recipe.names, recipe.names, meta_learner=True).dataset
    if dataset is None or dataset.names != recipe.names:
        raise BlendError(
            f"{name!r} cannot be refitted, because {format_list(changed) or 'a parent'} changed since it was saved. "
            "Restore the old predictions, or blend and save it again."
        )
    if recipe.encoding:
        dataset.features = data.train[list(recipe.encoding.names)]
    learners = fit_combiners(dataset.select(subset), chosen)
    refitted = learners[first]
    assert isinstance(refitted, EstimatorCombiner)
    if not np.allclose(refitted.check_predictions, learner.check_predictions, rtol=1e-4, atol=0):
        warn(
            f"The refitted {learner.name} does not predict what it did when {name!r} was saved. "
            "Pass the estimator with the same settings, under the same library versions."
        )
    return replace(recipe, combiners=[with_learner(*pair) for pair in zip(recipe.combiners, learners, strict=True)])
