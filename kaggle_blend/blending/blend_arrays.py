"""A blend of arrays, with no files."""

from typing import Any

from kaggle_blend.blending.evaluation import evaluation_of
from kaggle_blend.blending.fitted_blend import FittedBlend, Origin
from kaggle_blend.blending.predictor import Predictor
from kaggle_blend.ensemble.candidates import fit_supported
from kaggle_blend.ensemble.from_arrays import dataset_from_arrays
from kaggle_blend.ensemble.methods.registry import method_of
from kaggle_blend.errors import warn
from kaggle_blend.importers.new_rows import match_rows
from kaggle_blend.lazy import pd
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.metrics.names import doubt_about


def blend_arrays(
    oof: Any, y: Any, metric: str | Metric, method: Any, folds: Any, sample_weight: Any, features: Any, crossfit: bool
) -> FittedBlend:
    chosen = method_of(method)
    if features is not None and not isinstance(metric, Metric):
        chosen.check_learner()
    index = getattr(y, "index", None)
    if isinstance(index, pd.Index) and all(index.names):
        id_names = [str(name) for name in index.names]
    else:
        id_names = ["id"]
    others = {"y": y, "folds": folds, "sample_weight": sample_weight, "features": features}
    models, others = match_rows("oof", oof, others, id_names)
    y, folds, sample_weight, features = others.values()
    dataset = dataset_from_arrays(models, y, scorer_of(metric), folds, sample_weight, features, chosen, crossfit)
    if doubt := doubt_about(metric, dataset.truth.task.target):
        warn(f"Metric {metric!r} is taken to mean {dataset.metric.name}. {doubt}")
    fit = fit_supported(dataset, chosen, crossfit)
    return FittedBlend(Predictor(fit.recipe, id_names), evaluation_of(fit), Origin())
