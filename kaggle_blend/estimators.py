"""Calling any scikit-learn-style estimator, as a base model or as a meta-learner."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kaggle_blend.errors import BlendError
from kaggle_blend.tasks.links import inverse_link

# Any library's estimator, in scikit-learn's style. They share no base class.
Estimator: TypeAlias = Any
_SEEDS = ("random_state", "seed", "random_seed")
_THREADS = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads", "thread_count")


def last_step(estimator: Estimator) -> Estimator:
    if hasattr(estimator, "steps"):
        return last_step(estimator.steps[-1][1])
    return estimator


def is_classifier(estimator: Estimator) -> bool:
    from sklearn import base

    model = last_step(estimator)
    if hasattr(model, "predict_proba") or getattr(model, "_estimator_type", None) == "classifier":
        return True
    return isinstance(model, base.BaseEstimator) and base.is_classifier(model)


def library_of(estimator: Estimator) -> str:
    """The boosting library that an estimator or its base class is from, or else its own package."""
    packages = [kind.__module__.partition(".")[0] for kind in type(estimator).__mro__]
    return next((name for name in packages if name in ("lightgbm", "xgboost", "catboost")), packages[0])


def estimators_in(thing: Any) -> Iterator[Any]:
    """An estimator, and all those inside it."""
    if isinstance(thing, list | tuple):
        for item in thing:
            yield from estimators_in(item)
    elif hasattr(thing, "get_params") and not isinstance(thing, type):
        yield thing
        yield from estimators_in(list(thing.get_params(deep=False).values()))


def seed_of(estimator: Estimator) -> int:
    """The seed that its last step was given, or else 0."""
    model = last_step(estimator)
    settings = {}
    if hasattr(model, "get_params"):
        settings = model.get_params(deep=False)
    return next((int(settings[key]) for key in _SEEDS if isinstance(settings.get(key), int | np.integer)), 0)


def seeded_copy(estimator: Estimator, seed: int | None = None, params: Mapping[str, Any] | None = None) -> Estimator:
    """An unfitted copy with `params`. Every part gets `seed`; without one, those that have none get 0."""
    copy = unfitted(estimator)
    if params:
        copy.set_params(**params)
    for part in estimators_in(copy):
        settings = part.get_params(deep=False)
        splitter = settings.get("cv")
        if getattr(splitter, "shuffle", False) and getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed or 0
        if _shuffles_its_own_folds(part):
            part.set_params(cv=SeededFolds(part.cv, seed or 0, part.target_type))
            continue
        taken = [key for key in _SEEDS if settings.get(key) is not None]
        # CatBoost lists only the parameters that were set.
        usual = [key for key in _SEEDS if key in settings][:1] or ["random_seed"] * (library_of(part) == "catboost")
        if seed is not None:
            part.set_params(**dict.fromkeys(taken or usual, seed))
        elif "random_state" in settings and not taken:
            part.set_params(random_state=0)
    return copy


def _shuffles_its_own_folds(estimator: Estimator) -> bool:
    """From scikit-learn 1.9, a TargetEncoder's seed belongs to its splitter, which it makes itself from a count."""
    from sklearn.preprocessing import TargetEncoder

    if not isinstance(estimator, TargetEncoder) or not isinstance(estimator.cv, int):
        return False
    settings = estimator.get_params()
    return settings.get("shuffle") not in (True, False) and not isinstance(settings.get("random_state"), int)


@dataclass(frozen=True)
class SeededFolds:
    """A TargetEncoder's usual folds: stratified for classes, and shuffled."""

    count: int
    seed: int
    target_type: str

    def get_n_splits(self, *_: object, **__: object) -> int:
        return self.count

    def split(self, x: Any, y: np.ndarray, groups: object = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from sklearn.model_selection import KFold, StratifiedKFold
        from sklearn.utils.multiclass import type_of_target

        if self.target_type == "auto":
            target_type = type_of_target(y)
        else:
            target_type = self.target_type
        splitter = KFold if target_type == "continuous" else StratifiedKFold
        return splitter(self.count, shuffle=True, random_state=self.seed).split(x, y)


def unfitted(thing: Any) -> Any:
    from sklearn.base import clone

    if not any(library_of(part) == "catboost" for part in estimators_in(thing)):
        return clone(thing, safe=False)
    # CatBoost copies its lists, which `clone` takes for a fault.
    if isinstance(thing, list | tuple):
        return type(thing)(map(unfitted, thing))
    settings = {key: unfitted(value) for key, value in thing.get_params(deep=False).items()}
    if library_of(thing) == "catboost":
        return type(thing)().set_params(**settings)
    return type(thing)(**settings)


def limit_threads(estimator: Estimator, threads: int) -> None:
    """Give `threads` to each part that would take every core. A count that the user chose stays."""
    for part in estimators_in(estimator):
        settings, library = part.get_params(deep=False), library_of(part)
        counts = {key: settings[key] for key in _THREADS if isinstance(settings.get(key), int | np.integer)}
        if greedy := [key for key, count in counts.items() if count <= 0]:
            part.set_params(**dict.fromkeys(greedy, threads))
        elif not counts and library == "catboost":
            part.set_params(thread_count=threads)
        # To scikit-learn an unset `n_jobs` means one core, and to the boosting libraries all of them.
        elif not counts and library != "sklearn" and "n_jobs" in settings:
            part.set_params(n_jobs=threads)


def predict_argument(estimator: Estimator) -> dict[str, int]:
    """CatBoost predicts on every core, whatever it was fitted on, unless it is told again."""
    model = last_step(estimator)
    threads = None
    if type(model).__module__.startswith("catboost"):
        threads = model.get_params().get("thread_count")
    if threads:
        return {"thread_count": threads}
    return {}


def weight_argument(estimator: Estimator, weight: np.ndarray | None) -> dict[str, np.ndarray]:
    if weight is None:
        return {}
    if hasattr(estimator, "steps"):
        name, step = estimator.steps[-1]
        return {f"{name}__{key}": value for key, value in weight_argument(step, weight).items()}
    parameters = inspect.signature(estimator.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise BlendError(
            f"The rows have weights, but {type(estimator).__name__}.fit takes no sample_weight. "
            "Choose an estimator that does."
        )
    return {"sample_weight": weight}


def class_probabilities(fitted: Estimator, x: Any, seen: np.ndarray, classes: int) -> np.ndarray:
    """`(rows, classes)` from a classifier fitted on the places of the codes in `seen`. The rest get 0."""
    if hasattr(fitted, "predict_proba"):
        known = np.asarray(fitted.predict_proba(x, **predict_argument(fitted)), float)
    elif hasattr(fitted, "decision_function"):
        scores = np.asarray(fitted.decision_function(x), float)
        known = inverse_link(np.stack([0 * scores, scores]) if scores.ndim == 1 else scores.T, "log").T
    else:
        known = np.eye(len(seen))[np.ravel(fitted.predict(x)).astype(int)]
    proba = np.zeros((len(known), classes))
    proba[:, seen] = known[:, : len(seen)]
    return proba


def logistic_regression(alpha: float) -> Estimator:
    """scikit-learn 1.10 replaces `C` with its inverse."""
    from sklearn.linear_model import LogisticRegression

    if "alpha" in inspect.signature(LogisticRegression).parameters:
        strength = {"alpha": alpha}
    else:
        strength = {"C": 1 / alpha}
    return LogisticRegression(**strength, max_iter=300)
