"""The settings that a model really ran with, for its footer."""

import inspect
import re
import types
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from kaggle_blend.estimators import last_step, seeded_copy
from kaggle_blend.training.cache_key import code_objects, is_users
from kaggle_blend.training.spec import ModelSpec

MAX_ITEMS = 200
# Models are shared with teammates.
_PRIVATE = re.compile(r"^_|secret|passw|credential|(^|_)(key|apikey|token|auth|url|uri|dsn)$", re.IGNORECASE)


def settings_of(spec: ModelSpec) -> dict[str, Any]:
    model = spec.model
    if spec.is_function:
        inner = model.func if isinstance(model, partial) else model
        named = {key: value for key, value in _named_by(model) if not _PRIVATE.search(key.rpartition(".")[2])}
        settings = {"function": getattr(inner, "__name__", type(inner).__name__), **_plain(named), **spec.params}
    elif hasattr(model, "get_params"):
        model = seeded_copy(model, None, spec.params)
        given = model.get_params()
        # A built-in booster keeps the library's parameters in a dict.
        for key in [key for key in given if key.endswith("settings") and isinstance(given[key], dict)]:
            given |= {key.removesuffix("settings") + name: value for name, value in given.pop(key).items()}
        steps = {name: type(step).__name__ for name, step in getattr(model, "steps", ())[:-1] if hasattr(step, "fit")}
        if hasattr(last_step(model), "chosen_settings"):
            steps = {}
        settings = {"estimator": type(last_step(model)).__name__, **steps, **_plain(given), **spec.params}
    else:
        settings = {"estimator": type(model).__name__, **_plain(getattr(model, "__dict__", {}))}
    return settings | spec.options | ({"refit": spec.refit} if spec.refit else {})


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
