"""The methods, by name."""

from collections.abc import Mapping
from typing import Any

from kaggle_blend.ensemble.methods.auto import Auto
from kaggle_blend.ensemble.methods.base import Method
from kaggle_blend.ensemble.methods.estimator import Estimator
from kaggle_blend.ensemble.methods.fixed import Fixed, Mean
from kaggle_blend.ensemble.methods.greedy import Greedy
from kaggle_blend.ensemble.methods.lightgbm import LightGBM
from kaggle_blend.ensemble.methods.linear import Linear
from kaggle_blend.ensemble.methods.optuna import Optuna
from kaggle_blend.ensemble.methods.rank import Rank
from kaggle_blend.ensemble.methods.slsqp import Slsqp
from kaggle_blend.ensemble.methods.thorough import Thorough
from kaggle_blend.errors import BlendError
from kaggle_blend.lazy import pd

METHODS: dict[str, Method] = {
    method.name: method
    for method in (Auto(), Thorough(), Mean(), Rank(), Slsqp(), Greedy(), Optuna(), Linear(), LightGBM())
}


def method_of(method: Any) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]
    if isinstance(method, Mapping | pd.Series):
        return Fixed({str(name): weight for name, weight in method.items()})
    if hasattr(method, "fit") and hasattr(method, "predict") and not isinstance(method, type):
        return Estimator(method)
    raise BlendError(
        f"There is no method {method!r}. Choose from {', '.join(METHODS)}, "
        "or give fixed weights or a scikit-learn estimator."
    )
