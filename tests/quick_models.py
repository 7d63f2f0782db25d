"""The built-in models cut short, for tests of what surrounds them."""

from dataclasses import replace
from functools import partial

from kaggle_blend.models.registry import BUILT_IN

SETTINGS = {
    "lgbm": {"max_rounds": 5},
    "xgb": {"max_rounds": 5},
    "catboost": {"max_rounds": 5},
    "extra_trees": {"n_estimators": 5},
    "mlp": {"max_epochs": 2},
}


def make_quick(monkeypatch):
    for name, settings in SETTINGS.items():
        monkeypatch.setitem(BUILT_IN, name, replace(BUILT_IN[name], make=partial(BUILT_IN[name].make, **settings)))
