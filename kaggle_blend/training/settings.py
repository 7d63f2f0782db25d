"""The settings that a model really ran with, for its footer."""

import inspect
import re
import types
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from kaggle_blend.estimators import Estimator, last_step, seeded_copy
from kaggle_blend.models.boosting.booster import Booster
from kaggle_blend.models.learner import Learner
from kaggle_blend.training.cache_key import code_objects, is_users
from kaggle_blend.training.trial import RAW, Trial

MAX_ITEMS = 200
# Models are shared with teammates.
_PRIVATE = re.compile(r"^_|secret|passw|credential|(^|_)(key|apikey|token|auth|url|uri|dsn)$", re.IGNORECASE)


def settings_of(trial: Trial) -> dict[str, Any]:
    model = trial.model
    if trial.is_function:
        inner = model.func if isinstance(model, partial) else model
        named = {key: value for key, value in _named_by(model) if not _PRIVATE.search(key.rpartition(".")[2])}
        settings = {"function": getattr(inner, "__name__", type(inner).__name__), **_plain(named), **trial.params}
    elif hasattr(model, "get_params"):
        settings = _of_estimator(seeded_copy(model, None, trial.params)) | dict(trial.params)
    else:
        settings = {"estimator": type(model).__name__, **_plain(getattr(model, "__dict__", {}))}
    options: dict[str, Any] = {"early_stopping": trial.early_stopping, "seeds": list(trial.seeds), "refit": trial.refit}
    if trial.feature_sets != (RAW,):
        options["feature_sets"] = [feature_set.name for feature_set in trial.feature_sets]
    return settings | {key: value for key, value in options.items() if value}


def _of_estimator(model: Estimator) -> dict[str, Any]:
    last, given = last_step(model), model.get_params()
    if isinstance(last, Booster):
        prefix = "".join(f"{name}__" for name, _ in getattr(model, "steps", ())[-1:])
        given.pop(f"{prefix}usual", None)
        given = {prefix + name: value for name, value in (last.usual or {}).items()} | given
    steps = {}
    if not isinstance(last, Learner):
        steps = {name: type(step).__name__ for name, step in getattr(model, "steps", ())[:-1] if hasattr(step, "fit")}
    return {"estimator": type(last).__name__, **steps, **_plain(given)}


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    numbers = {key: value.item() if isinstance(value, np.generic) else value for key, value in settings.items()}
    return {key: value for key, value in numbers.items() if _is_plain(value)}


def _is_plain(value: object, depth: int = 3) -> bool:
    if isinstance(value, dict | list | tuple):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return bool(depth) and len(value) <= MAX_ITEMS and all(_is_plain(item, depth - 1) for item in items)
    return isinstance(value, bool | int | float | str | None)


def _named_by(function: Any) -> Iterator[tuple[str, Any]]:
    """The values that a function takes from around it. Those in a dict or a class of settings are listed singly."""
    if isinstance(function, partial):
        yield from _named_by(function.func)
        named = function.keywords
    elif isinstance(function, types.FunctionType):
        codes = {name for code in code_objects(function.__code__) for name in code.co_names}
        named = {name: value for name, value in function.__globals__.items() if name in codes}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            named |= {name: cell.cell_contents} if "empty" not in repr(cell) else {}
        defaults = inspect.signature(function).parameters.values()
        named |= {one.name: one.default for one in defaults if one.default is not one.empty}
    else:
        named = getattr(function, "__dict__", {})
    for name, value in named.items():
        is_namespace = "Namespace" in type(value).__name__ or is_users(value if inspect.isclass(value) else type(value))
        members = value if isinstance(value, dict) else getattr(value, "__dict__", None) if is_namespace else None
        if members is None:
            yield name, value
        elif len(members) <= MAX_ITEMS and not _PRIVATE.search(name):
            yield from ((f"{name}.{key}", member) for key, member in members.items())
