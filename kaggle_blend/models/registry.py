"""The built-in models by name."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.pipeline import Pipeline

from kaggle_blend.errors import BlendError
from kaggle_blend.features.preprocessing import TabularPreprocessor
from kaggle_blend.models.context import ModelContext
from kaggle_blend.models.families import boosters, forests, linear, mlp, neighbors, seasonal, svm, tabm
from kaggle_blend.models.family import Family, Size
from kaggle_blend.models.learner import Learner
from kaggle_blend.models.rows import FitOptions

FAMILIES = {
    family.name: family
    for family in (
        boosters.LGBM,
        boosters.LGBM_SHALLOW,
        boosters.LGBM_RANDOM,
        boosters.XGB,
        boosters.CATBOOST,
        linear.LINEAR,
        forests.EXTRA_TREES,
        forests.FOREST,
        mlp.SMALL_NET,
        tabm.TABM,
        svm.SVM,
        neighbors.KNN,
        seasonal.SEASONAL,
    )
}


class BuiltInPipeline(Pipeline):
    """Tells its learner which columns the encoder made, when it is fitted outside `Competition.fit`."""

    def fit(self, x: Any, y: Any = None, **params: Any) -> Self:
        if len(self.steps) != 2 or not isinstance(self[0], TabularPreprocessor) or not isinstance(self[1], Learner):
            return super().fit(x, y, **params)
        learner_params = {key.removeprefix(f"{self.steps[1][0]}__"): value for key, value in params.items()}
        encoded = self[0].fit_transform(x, y)
        self[1].fit(encoded, y, options=FitOptions(encoder=getattr(self[0], "encoder_", None)), **learner_params)
        return self


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise BlendError(f"There is no built-in model {name!r}. Choose from {', '.join(FAMILIES)}.")
    family = FAMILIES[name]
    if not family.is_installed:
        raise BlendError(f"The model {name!r} needs a library that is missing. Run `pip install {family.requirement}`.")
    return family


def make_estimator(name: str, context: ModelContext, settings: Mapping[str, Any]) -> Pipeline:
    family = family_named(name)
    prepare = TabularPreprocessor(family.takes, context.classify)
    return BuiltInPipeline([("prepare", prepare), ("model", family.make(context, **settings))])


def checked_estimator(name: str, context: ModelContext, settings: Mapping[str, Any]) -> Pipeline:
    """For settings that the user chose."""
    try:
        estimator = make_estimator(name, context, settings)
        estimator[-1].check_settings(context.classes)
    except TypeError as error:
        cause = str(error).rpartition("() ")[2]
        raise BlendError(f"The model {name!r} does not take those settings ({cause}). See docs/models.md.") from None
    return estimator


def fold_cost(name: str, context: ModelContext, columns: int) -> float:
    """Rough seconds on one core."""
    return context.fits * FAMILIES[name].cost(Size(int(0.8 * context.rows), columns, context.outputs))
