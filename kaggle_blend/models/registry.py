"""The built-in models by name: how each is made, what it costs, and what `tune` searches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import Pipeline

from kaggle_blend.errors import BlendError
from kaggle_blend.features.preprocessing import Style, TabularPreprocessor
from kaggle_blend.metrics.losses import AbsoluteError
from kaggle_blend.models import search_spaces
from kaggle_blend.models.aliases import by_main_name
from kaggle_blend.models.base import Learner
from kaggle_blend.models.boosting import Booster, CatBoost, Lgbm, Xgb
from kaggle_blend.models.context import MANY_FITS, ModelContext
from kaggle_blend.models.linear import LinearModel
from kaggle_blend.models.mlp import MLP
from kaggle_blend.models.neighbors import Neighbors
from kaggle_blend.models.svm import Svm

# Seconds on one core that the default set may take, unless one LightGBM alone needs a good part of it.
USUAL_SECONDS = 200
# Limits on a booster that is fitted to each of many targets.
CHEAPER = {"num_leaves": 8, "max_bin": 63, "border_count": 32, "max_depth": 4, "depth": 4}


@dataclass(frozen=True)
class BuiltIn:
    """`cost` is rough seconds on one core for one fit, from rows, columns and outputs. `start` is the first trial."""

    style: Style
    make: Callable[..., Any]
    cost: Callable[[int, int, int], float]
    space: Callable[[Any, ModelContext], dict[str, Any]]
    start: dict[str, Any] = field(default_factory=dict)
    library: str | None = None

    @property
    def is_installed(self) -> bool:
        return self.library is None or find_spec(self.library) is not None


def _booster(kind: type[Booster], **usual: Any) -> Callable[..., Any]:
    def make(context: ModelContext, **settings: Any) -> Any:
        own = {key: settings.pop(key) for key in ("max_rounds", "n_jobs") if key in settings}
        if named := {"cat_features", "text_features", "categorical_feature"} & set(settings):
            raise BlendError(
                f"The built-in models encode columns themselves, and take no {named.pop()}. "
                "Give the library's own estimator to comp.fit instead."
            )
        settings = by_main_name(kind.library, settings)
        rate = usual["learning_rate"] * (3 if context.fits >= MANY_FITS else 2 if context.rows > 100_000 else 1)
        limits = CHEAPER if context.fits >= MANY_FITS else {}
        cheaper = {key: min(usual[key], most) for key, most in limits.items() if key in usual}
        own_loss, loss = context.metric.loss, "squared"
        if isinstance(own_loss, AbsoluteError):
            loss = "relative" if own_loss.relative and not own_loss.symmetric else "absolute"
        return kind(
            context.classify, usual | {"learning_rate": rate} | cheaper | settings, loss, context.in_time_order, **own
        )

    return make


def _lgbm(**usual: Any) -> Callable[..., Any]:
    return _booster(Lgbm, **{"learning_rate": 0.04, "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 255} | usual)


def _forest(classifier: type, regressor: type) -> Callable[..., Any]:
    def make(context: ModelContext, **settings: Any) -> Any:
        leaf = max(2 if context.classify else 1, int(context.rows**0.5 / (25 if context.classify else 60)))
        usual: dict[str, Any] = {
            "n_estimators": 300 if context.rows < 5_000 else 120,
            "min_samples_leaf": leaf,
            "n_jobs": -1,
            "random_state": 0,
        }
        usual |= {"max_features": 0.3, "criterion": "entropy"} if context.classify else {"max_features": 0.4}
        return (classifier if context.classify else regressor)(**usual | settings)

    return make


def _learner(kind: Callable[..., Learner]) -> Callable[..., Learner]:
    return lambda context, **settings: kind(context.classify, **settings)


def _boosting_cost(factor: float) -> Callable[[int, int, int], float]:
    return lambda rows, columns, outputs: factor * outputs * (0.1 + 2e-6 * rows * (columns + 10))


def _forest_cost(factor: float) -> Callable[[int, int, int], float]:
    return lambda rows, columns, outputs: 0.4 + factor * 1e-6 * rows * (columns + 10)


def _svm_cost(rows: int, columns: int, outputs: int) -> float:
    return 0.1 + (6e-8 * rows**2 if rows <= 8_000 else 1.5e-4 * rows * outputs)


# In the order in which they join the default set.
BUILT_IN = {
    "lgbm": BuiltIn(
        "gaps",
        _lgbm(num_leaves=24, feature_fraction=0.6, lambda_l2=5),
        _boosting_cost(1),
        search_spaces.lgbm,
        {"num_leaves": 12, "feature_fraction": 0.4, "extra_trees": False},
    ),
    "linear": BuiltIn(
        "sparse",
        _learner(LinearModel),
        lambda rows, columns, outputs: 0.1 + 3e-7 * rows * columns * outputs,
        search_spaces.linear,
    ),
    "extra_trees": BuiltIn(
        "filled", _forest(ExtraTreesClassifier, ExtraTreesRegressor), _forest_cost(1.2), search_spaces.forest
    ),
    "lgbm_shallow": BuiltIn(
        "gaps",
        _lgbm(num_leaves=6, feature_fraction=0.35, learning_rate=0.06, min_data_in_leaf=10),
        _boosting_cost(0.7),
        search_spaces.lgbm,
    ),
    "mlp": BuiltIn(
        "scaled",
        _learner(MLP),
        lambda rows, columns, outputs: 0.8 + 5e-7 * rows * (columns + 60),
        search_spaces.mlp,
    ),
    "catboost": BuiltIn(
        "gaps",
        _booster(CatBoost, learning_rate=0.07, depth=5, border_count=128),
        _boosting_cost(4),
        search_spaces.catboost,
        library="catboost",
    ),
    "svm": BuiltIn(
        "scaled",
        _learner(Svm),
        _svm_cost,
        search_spaces.svm,
        {"kernel": "laplacian", "C": 2.0, "gamma_scale": 1.0},
    ),
    "lgbm_random": BuiltIn(
        "gaps",
        _lgbm(num_leaves=64, feature_fraction=0.7, extra_trees=True, min_data_in_leaf=8, lambda_l2=3),
        _boosting_cost(2),
        search_spaces.lgbm,
    ),
    "xgb": BuiltIn(
        "gaps",
        _booster(Xgb, learning_rate=0.05, max_depth=5, subsample=0.8, colsample_bytree=0.5, min_child_weight=3),
        _boosting_cost(1.5),
        search_spaces.xgb,
        library="xgboost",
    ),
    "forest": BuiltIn(
        "filled", _forest(RandomForestClassifier, RandomForestRegressor), _forest_cost(8), search_spaces.forest
    ),
    "knn": BuiltIn(
        "scaled",
        _learner(Neighbors),
        lambda rows, columns, outputs: 0.1 + 5e-11 * rows**2 * (columns + 50),
        search_spaces.knn,
    ),
}


def built_in(name: str) -> BuiltIn:
    if name not in BUILT_IN:
        raise BlendError(f"There is no built-in model {name!r}. Choose from {', '.join(BUILT_IN)}.")
    if not BUILT_IN[name].is_installed:
        raise BlendError(
            f"The model {name!r} needs a library that is missing. Run `pip install {BUILT_IN[name].library}`."
        )
    return BUILT_IN[name]


def make_estimator(name: str, context: ModelContext, settings: dict[str, Any]) -> Pipeline:
    spec = built_in(name)
    try:
        model = spec.make(context, **settings)
    except TypeError as error:
        cause = str(error).rpartition("() ")[2]
        raise BlendError(f"The model {name!r} does not take those settings ({cause}). See docs/models.md.") from None
    return Pipeline([("prepare", TabularPreprocessor(spec.style, context.classify)), ("model", model)])


def fit_cost(name: str, context: ModelContext, columns: int) -> float:
    """Rough seconds for one fold."""
    return context.fits * BUILT_IN[name].cost(int(0.8 * context.rows), columns, context.outputs)


def default_set(context: ModelContext, columns: int, folds: int) -> list[str]:
    """As varied a set as the data's size allows. It does not depend on the machine."""
    left = max(USUAL_SECONDS, (3 if context.fits < MANY_FITS else 1) * folds * fit_cost("lgbm", context, columns))
    chosen: list[str] = []
    for name in (name for name, spec in BUILT_IN.items() if spec.is_installed):
        if (cost := folds * fit_cost(name, context, columns)) <= left or len(chosen) < 2:
            chosen.append(name)
            left -= cost
    return chosen
