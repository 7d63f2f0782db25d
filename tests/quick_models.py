"""The built-in models cut short, for tests of what surrounds them."""

from dataclasses import replace
from functools import partial

from kaggle_blend.models.registry import FAMILIES

BOOSTER = {"max_rounds": 5}
SETTINGS = {
    **dict.fromkeys(["lgbm", "lgbm_shallow", "lgbm_random", "xgb", "catboost"], BOOSTER),
    "extra_trees": {"n_estimators": 5},
    "forest": {"n_estimators": 5},
    "mlp": {"max_epochs": 2},
}


def make_quick(monkeypatch):
    for name, settings in SETTINGS.items():
        monkeypatch.setitem(FAMILIES, name, replace(FAMILIES[name], make=partial(FAMILIES[name].make, **settings)))
