"""Blend out-of-fold predictions into a checked Kaggle submission, with an honest score.

The names here are the whole public interface. The modules behind them are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from kaggle_blend.blend_result import Blend as Blend
    from kaggle_blend.blend_result import blend as blend
    from kaggle_blend.blend_result import load_blend as load_blend
    from kaggle_blend.catalog.load import Predictions as Predictions
    from kaggle_blend.competition import Competition as Competition
    from kaggle_blend.competition import init as init
    from kaggle_blend.ensemble.evaluation.gain import Gain as Gain
    from kaggle_blend.ensemble.methods.greedy import Greedy as Greedy
    from kaggle_blend.ensemble.methods.lightgbm import LightGBM as LightGBM
    from kaggle_blend.ensemble.methods.optuna import Optuna as Optuna
    from kaggle_blend.ensemble.methods.subset import AtMost as AtMost
    from kaggle_blend.errors import BlendError as BlendError
    from kaggle_blend.errors import BlendWarning as BlendWarning
    from kaggle_blend.findings import Finding as Finding
    from kaggle_blend.metrics.custom import Metric as Metric
    from kaggle_blend.training.fold import Fold as Fold

# Imported on first use, so that `--help` loads no numerical library.
_HOMES = {
    "AtMost": "ensemble.methods.subset",
    "Blend": "blend_result",
    "BlendError": "errors",
    "BlendWarning": "errors",
    "Competition": "competition",
    "Finding": "findings",
    "Fold": "training.fold",
    "Gain": "ensemble.evaluation.gain",
    "Greedy": "ensemble.methods.greedy",
    "LightGBM": "ensemble.methods.lightgbm",
    "Metric": "metrics.custom",
    "Optuna": "ensemble.methods.optuna",
    "Predictions": "catalog.load",
    "blend": "blend_result",
    "init": "competition",
    "load_blend": "blend_result",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kaggle_blend' has no attribute {name!r}")
    return getattr(import_module(f"kaggle_blend.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
