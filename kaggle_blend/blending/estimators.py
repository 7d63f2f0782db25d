"""Calling any scikit-learn-style estimator, as a base model or as a meta-learner."""

import inspect
from typing import Any

import numpy as np

from kaggle_blend.blending.columns import unlinked
from kaggle_blend.errors import BlendError


def last_step(estimator: Any) -> Any:
    return last_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def is_classifier(estimator: Any) -> bool:
    from sklearn import base

    model = last_step(estimator)
    if hasattr(model, "predict_proba") or getattr(model, "_estimator_type", None) == "classifier":
        return True
    return isinstance(model, base.BaseEstimator) and base.is_classifier(model)


def seeded_copy(estimator: Any) -> Any:
    """An unfitted copy. Any seed left open is fixed, so that the same input gives the same result."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    settings = copy.get_params() if hasattr(copy, "get_params") else {}
    open_seeds = {key: 0 for key, value in settings.items() if key.endswith("random_state") and value is None}
    return copy.set_params(**open_seeds) if open_seeds else copy


def weight_argument(estimator: Any, weight: np.ndarray | None) -> dict[str, np.ndarray]:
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


def class_probabilities(fitted: Any, x: Any, seen: np.ndarray, classes: int) -> np.ndarray:
    """`(rows, classes)` from a classifier fitted on the places of the codes in `seen`. The rest get 0."""
    if hasattr(fitted, "predict_proba"):
        known = np.asarray(fitted.predict_proba(x), float)
    elif hasattr(fitted, "decision_function"):
        scores = np.asarray(fitted.decision_function(x), float)
        known = unlinked(np.stack([0 * scores, scores]) if scores.ndim == 1 else scores.T, "log").T
    else:
        known = np.eye(len(seen))[np.ravel(fitted.predict(x)).astype(int)]
    chances = np.zeros((len(known), classes))
    chances[:, seen] = known[:, : len(seen)]
    return chances
