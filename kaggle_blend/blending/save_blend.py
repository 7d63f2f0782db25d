"""Keeping a blend, to replay it or to make it an input of the next level."""

from pathlib import Path

import numpy as np

from kaggle_blend.blending.blend_submission import changed_test
from kaggle_blend.blending.fitted_blend import CompetitionOrigin, FileOrigin, FittedBlend
from kaggle_blend.blending.stored_evaluation import evaluation_to_json
from kaggle_blend.catalog.save import check_note
from kaggle_blend.codec import to_json
from kaggle_blend.errors import BlendError, warn
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import BLENDS
from kaggle_blend.store.models import ModelStore, PredictionSet, already_saved
from kaggle_blend.store.provenance import provenance


def _fold_tests(blend: FittedBlend) -> np.ndarray | None:
    try:
        fold_tests = blend.fold_tests()
    except BlendError:
        return None
    return fold_tests.reshape(*fold_tests.shape[:2], -1)


def save_blend(blend: FittedBlend, held: object, name: str, note: str | None, overwrite: bool) -> Path:
    """`held` is `blend.test` as the user has it."""
    predictor, evaluation, origin = blend.require_predictor(), blend.require_evaluation(), blend.origin
    if isinstance(origin, FileOrigin):
        raise BlendError("This blend is saved already. Use comp.rename for another name, or blend again.")
    dataset, _ = evaluation.cross_fit
    if not isinstance(origin, CompetitionOrigin):
        raise BlendError("A blend of arrays has no artifacts folder to be saved in. Make it with comp.blend().")
    if origin.why_not_saved:
        raise BlendError(origin.why_not_saved)
    artifacts, form = origin.data.artifacts, origin.submission_format()
    store = ModelStore(artifacts)
    store.check_free(name, overwrite, BLENDS)
    if name in origin.parents:
        raise BlendError(f"{name!r} is one of this blend's own inputs. Choose another name.")
    check_note(note)
    if changed_test(blend, held) is not None:
        warn(f"blend.test was changed. {name!r} is saved without those changes, so that it replays exactly.")
    oof = evaluation.oof.reshape(len(evaluation.oof), -1)
    test = None
    if origin.test:
        test = origin.test.values.reshape(len(origin.test.values), -1)
    first_fold = int(dataset.folds.numbers[dataset.order[dataset.scored_rows.start]])
    info = model_info.scores(artifacts, oof, first_fold) | {
        "score": evaluation.score,
        "fit_score": evaluation.fit_score,
        "first_fold": first_fold,
        **provenance(),
        "recipe": predictor.summarized.to_json(),
        "below": {lower: recipe.to_json() for lower, recipe in predictor.below.items()},
        "form": to_json(form),
        "data_files": {role: Path(file).name for role, file in artifacts.manifest.files.items()},
        "parents": dict(origin.parents),
        "evaluation": evaluation_to_json(evaluation, origin.findings),
        "note": note,
    }
    try:
        store.write(store.path(name, BLENDS), PredictionSet(oof, test, fold_tests=_fold_tests(blend)), info, overwrite)
    except FileExistsError:
        raise already_saved(repr(name)) from None
    return store.path(name, BLENDS)
