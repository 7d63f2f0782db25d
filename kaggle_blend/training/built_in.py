"""The built-in models by name: how each is made, what it costs, and what `tune` searches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kaggle_blend.errors import BlendError
from kaggle_blend.metrics.objective import Objective
from kaggle_blend.task import Task

if TYPE_CHECKING:
    from kaggle_blend.training.prepare import Style

# Seconds on one core that the default set may take, unless one LightGBM alone needs a good part of it.
USUAL_SECONDS = 200


@dataclass(frozen=True)
class Job:
    """What a built-in model is configured for."""

    task: Task
    metric: Objective
    rows: int
    in_time_order: bool = False

    @property
    def classify(self) -> bool:
        """Kappa is served better by a regression on the class."""
        return self.task.kind in ("binary", "multiclass")

    @property
    def outputs(self) -> int:
        return len(self.task.classes) if self.task.kind == "multiclass" else 1


@dataclass(frozen=True)
class BuiltIn:
    """`cost` is rough seconds on one core for one fit, from rows, columns and outputs. `start` is the first trial."""

    style: "Style"
    make: Callable[..., Any]
    cost: Callable[[int, int, int], float]
    space: Callable[[Any, Job], dict[str, Any]]
    start: dict[str, Any] = field(default_factory=dict)
    library: str | None = None

    @property
    def is_installed(self) -> bool:
        return self.library is None or find_spec(self.library) is not None


def _booster(kind: str, **usual: Any) -> Callable[..., Any]:
    def make(job: Job, **settings: Any) -> Any:
        from kaggle_blend.training import boosters

        own = {key: settings.pop(key) for key in ("max_rounds", "n_jobs") if key in settings}
        rate = usual["learning_rate"] * (2 if job.rows > 100_000 else 1)
        loss = job.metric.loss if job.metric.loss in ("absolute", "relative") else "squared"
        return getattr(boosters, kind)(
            job.classify, usual | {"learning_rate": rate} | settings, loss, job.in_time_order, **own
        )

    return make


def _lgbm(**usual: Any) -> Callable[..., Any]:
    return _booster(
        "Lgbm", **{"learning_rate": 0.04, "bagging_fraction": 0.8, "bagging_freq": 1, "max_bin": 255} | usual
    )


def _forest(kind: str) -> Callable[..., Any]:
    def make(job: Job, **settings: Any) -> Any:
        from sklearn import ensemble

        leaf = max(2 if job.classify else 1, int(job.rows**0.5 / (25 if job.classify else 60)))
        usual: dict[str, Any] = {
            "n_estimators": 300 if job.rows < 5_000 else 120,
            "min_samples_leaf": leaf,
            "n_jobs": -1,
            "random_state": 0,
        }
        usual |= {"max_features": 0.3, "criterion": "entropy"} if job.classify else {"max_features": 0.4}
        return getattr(ensemble, kind + ("Classifier" if job.classify else "Regressor"))(**usual | settings)

    return make


def _learner(module: str, kind: str) -> Callable[..., Any]:
    def make(job: Job, **settings: Any) -> Any:
        from importlib import import_module

        return getattr(import_module(f"kaggle_blend.training.{module}"), kind)(job.classify, **settings)

    return make


def _lgbm_space(trial: Any, job: Job) -> dict[str, Any]:
    return {
        "num_leaves": trial.suggest_int("num_leaves", 4, 200, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 3, max(30, min(500, job.rows // 20)), log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.15, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
        "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 100, log=True),
        "extra_trees": trial.suggest_categorical("extra_trees", [False, True]),
    }


def _xgb_space(trial: Any, job: Job) -> dict[str, Any]:
    return {
        "max_depth": trial.suggest_int("max_depth", 2, 10),
        "min_child_weight": trial.suggest_float("min_child_weight", 0.3, 100, log=True),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.15, 1),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "lambda": trial.suggest_float("lambda", 0.01, 100, log=True),
    }


def _cat_space(trial: Any, job: Job) -> dict[str, Any]:
    return {
        "depth": trial.suggest_int("depth", 3, 8),
        "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.5, 50, log=True),
        "random_strength": trial.suggest_float("random_strength", 0.1, 10, log=True),
    }


def _forest_space(trial: Any, job: Job) -> dict[str, Any]:
    return {
        "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 50, log=True),
        "max_features": trial.suggest_float("max_features", 0.1, 1),
    }


def _linear_space(trial: Any, job: Job) -> dict[str, Any]:
    return {"alpha": trial.suggest_float("alpha", 0.01, 3_000, log=True)}


def _knn_space(trial: Any, job: Job) -> dict[str, Any]:
    return {"n_neighbors": trial.suggest_int("n_neighbors", 2, 300, log=True)}


def _net_space(trial: Any, job: Job) -> dict[str, Any]:
    return {
        "hidden": (trial.suggest_int("width", 16, 256, log=True),) * trial.suggest_int("layers", 1, 3),
        "alpha": trial.suggest_float("alpha", 1e-4, 3, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 5e-4, 1e-2, log=True),
    }


def _svm_space(trial: Any, job: Job) -> dict[str, Any]:
    from kaggle_blend.training.svm import KERNELS

    kernel = trial.suggest_categorical("kernel", list(KERNELS))
    settings = {"kernel": kernel, "C": trial.suggest_float("C", 0.03, 30, log=True)}
    if "gamma" in KERNELS[kernel][1]:
        settings["gamma_scale"] = trial.suggest_float("gamma_scale", 0.1, 5, log=True)
    if "degree" in KERNELS[kernel][1]:
        settings["degree"] = trial.suggest_int("degree", 2, 4)
    if "coef0" in KERNELS[kernel][1]:
        settings["coef0"] = trial.suggest_float("coef0", 0, 1)
    if not job.classify:
        settings["epsilon"] = trial.suggest_float("epsilon", 0.01, 0.5, log=True)
    return settings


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
        _lgbm_space,
        {"num_leaves": 12, "feature_fraction": 0.4, "extra_trees": False},
    ),
    "linear": BuiltIn(
        "sparse",
        _learner("classic", "Linear"),
        lambda rows, columns, outputs: 0.1 + 3e-7 * rows * columns * outputs,
        _linear_space,
    ),
    "extra_trees": BuiltIn("filled", _forest("ExtraTrees"), _forest_cost(1.2), _forest_space),
    "lgbm_shallow": BuiltIn(
        "gaps",
        _lgbm(num_leaves=6, feature_fraction=0.35, learning_rate=0.06, min_data_in_leaf=10),
        _boosting_cost(0.7),
        _lgbm_space,
    ),
    "mlp": BuiltIn(
        "scaled",
        _learner("classic", "Net"),
        lambda rows, columns, outputs: 0.8 + 5e-7 * rows * (columns + 60),
        _net_space,
    ),
    "catboost": BuiltIn(
        "gaps",
        _booster("Cat", learning_rate=0.07, depth=5, border_count=128),
        _boosting_cost(4),
        _cat_space,
        library="catboost",
    ),
    "svm": BuiltIn(
        "scaled", _learner("svm", "Svm"), _svm_cost, _svm_space, {"kernel": "laplacian", "C": 2.0, "gamma_scale": 1.0}
    ),
    "lgbm_random": BuiltIn(
        "gaps",
        _lgbm(num_leaves=64, feature_fraction=0.7, extra_trees=True, min_data_in_leaf=8, lambda_l2=3),
        _boosting_cost(2),
        _lgbm_space,
    ),
    "xgb": BuiltIn(
        "gaps",
        _booster("Xgb", learning_rate=0.05, max_depth=5, subsample=0.8, colsample_bytree=0.5, min_child_weight=3),
        _boosting_cost(1.5),
        _xgb_space,
        library="xgboost",
    ),
    "forest": BuiltIn("filled", _forest("RandomForest"), _forest_cost(8), _forest_space),
    "knn": BuiltIn(
        "scaled",
        _learner("classic", "Neighbours"),
        lambda rows, columns, outputs: 0.1 + 5e-11 * rows**2 * (columns + 50),
        _knn_space,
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


def make_estimator(name: str, job: Job, settings: dict[str, Any]) -> Any:
    from sklearn.pipeline import Pipeline

    from kaggle_blend.training.prepare import Prepare

    spec = built_in(name)
    try:
        model = spec.make(job, **settings)
    except TypeError as fault:
        raise BlendError(f"The model {name!r} does not take those settings ({fault}). See docs/models.md.") from None
    return Pipeline([("prepare", Prepare(spec.style, job.classify)), ("model", model)])


def fit_cost(name: str, job: Job, columns: int) -> float:
    """Rough seconds for one fold."""
    return len(job.task.targets) * BUILT_IN[name].cost(int(0.8 * job.rows), columns, job.outputs)


def default_set(job: Job, columns: int, folds: int) -> list[str]:
    """As varied a set as the data's size allows. It does not depend on the machine."""
    left = max(USUAL_SECONDS, 3 * folds * fit_cost("lgbm", job, columns))
    chosen: list[str] = []
    for name in (name for name, spec in BUILT_IN.items() if spec.is_installed):
        if (cost := folds * fit_cost(name, job, columns)) <= left or len(chosen) < 2:
            chosen.append(name)
            left -= cost
    return chosen
