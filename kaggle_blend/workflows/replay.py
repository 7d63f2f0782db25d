"""Opening a saved blend."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.blending.combiners import Subset
from kaggle_blend.blending.methods.estimator import Estimator, Learned
from kaggle_blend.blending.methods.table import method_of
from kaggle_blend.blending.recipe import Recipe
from kaggle_blend.errors import BlendError, listed, warn
from kaggle_blend.result import Blend, Setting
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.data import Data
from kaggle_blend.store.models import StoredModel
from kaggle_blend.store.submission import Form
from kaggle_blend.workflows.catalogue import Catalogue
from kaggle_blend.workflows.gathering import gather


def load_blend(path: str | Path, *, method: Any = None, data: str | Path | None = None) -> Blend:
    """Open a file of `artifacts/blends/`, ready to `predict` for fresh rows and write their submission.

    The file alone is enough, unless the meta-learner was a scikit-learn estimator. Pass that again as
    `method`, and it is refitted from the OOF predictions in the file's `artifacts/`; `data` says where
    the competition's data is now, if the estimator also used original columns.
    """
    saved = StoredModel.open(Path(path))
    if "recipe" not in saved.info:
        raise BlendError(f"{path} is a model, not a blend. Give a file from artifacts/blends/, made by Blend.save.")
    info, recipe = saved.info, Recipe.from_json(saved.info["recipe"])
    if method is not None:
        recipe = _refitted(saved, recipe, method, None if data is None else Path(data))
    setting = Setting(Form(**info["form"]), below=info["below"], stored=saved.read())
    return Blend(recipe, info["score"], info["fit_score"], setting)


def _refitted(saved: StoredModel, recipe: Recipe, method: Any, data: Path | None) -> Recipe:
    first, chosen = recipe.combiners[0], method_of(method)
    team, learner = (first.models, first.inner) if isinstance(first, Subset) else (range(len(recipe.names)), first)
    if not isinstance(learner, Learned):
        raise BlendError(f"{saved.name!r} is stored whole ({recipe.method}). Leave method out.")
    if not isinstance(chosen, Estimator) or chosen.name != learner.name:
        raise BlendError(f"{saved.name!r} was made with a {learner.name}. Pass one, with the same settings.")
    artifacts = Artifacts(saved.file.path.absolute().parent.parent)
    catalogue = Catalogue.read(artifacts)
    changed = [
        n
        for n, digest in saved.info["parents"].items()
        if n not in catalogue.sources or catalogue.sources[n].info["digest"] != digest
    ]
    panel = None if changed else gather(catalogue, recipe.names, recipe.names, meta_learner=True).panel
    if panel is None or panel.names != recipe.names:
        raise BlendError(
            f"{saved.name!r} cannot be refitted, because {listed(changed) or 'a parent'} changed since it was saved. "
            "Restore the old predictions, or blend and save it again."
        )
    if recipe.encoding:
        panel.features = Data(artifacts, data).train[list(recipe.encoding.categories)]
    learners = [chosen.fit(problem.select(team), [problem.all_folds])[0] for problem in panel.problems]
    if not np.allclose(learners[0].witness, learner.witness, rtol=1e-4, atol=0):
        warn(
            f"The refitted {learner.name} does not predict what it did when {saved.name!r} was saved. "
            "Pass the estimator with the same settings, under the same library versions."
        )
    return replace(recipe, combiners=[Subset(list(team), len(recipe.names), one) for one in learners])
