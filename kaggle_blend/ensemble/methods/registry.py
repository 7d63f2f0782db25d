"""The methods, by name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.methods.estimator import Estimator
from kaggle_blend.ensemble.methods.fixed import Fixed
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd

# Each one's module and class, imported when it is asked for.
METHODS = {
    "auto": ("auto", "Auto"),
    "thorough": ("thorough", "Thorough"),
    "mean": ("fixed", "Mean"),
    "rank": ("rank", "Rank"),
    "slsqp": ("slsqp", "Slsqp"),
    "greedy": ("greedy", "Greedy"),
    "optuna": ("optuna", "Optuna"),
    "linear": ("linear", "Linear"),
    "lightgbm": ("lightgbm", "LightGBM"),
}


def method_of(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        module, name = METHODS[method.lower()]
        return getattr(import_module(f"kaggle_blend.ensemble.methods.{module}"), name)()
    if isinstance(method, Mapping | pd.Series):
        return Fixed({str(name): weight for name, weight in method.items()})
    if hasattr(method, "fit") and hasattr(method, "predict") and not isinstance(method, type):
        return Estimator(method)
    raise BlendError(
        f"There is no method {method!r}. Choose from {', '.join(METHODS)}, "
        "or give fixed weights or a scikit-learn estimator."
    )
