"""What a model is made of, so that folds from an interrupted run are reused only for the same model."""

import re
import types
from typing import Any

import numpy as np
import pandas as pd

from kaggle_blend.store.rows import fingerprint

_PLAIN = (bool, int, float, str, type(None))


def described(model: Any) -> dict[str, Any]:
    """Parameters for the model's footer."""
    if not hasattr(model, "get_params"):
        return {"function": getattr(model, "__name__", type(model).__name__)}
    settings = model.get_params()
    kept = {key: value for key, value in settings.items() if isinstance(value, (*_PLAIN, dict, tuple))}
    return {"estimator": type(model.steps[-1][1] if hasattr(model, "steps") else model).__name__, **kept}


def signature(*things: Any) -> str:
    return fingerprint(*(_digest(thing, set()) for thing in things))


def _digest(thing: Any, visited: set[int]) -> str:
    if isinstance(thing, _PLAIN):
        return repr(thing)
    if isinstance(thing, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(thing)
        # Cells that hold lists cannot be hashed as they are.
        frame = frame.astype({name: str for name, kind in frame.dtypes.items() if kind == np.dtype(object)})
        return fingerprint(str(list(frame)), pd.util.hash_pandas_object(frame, index=False).to_numpy())
    if isinstance(thing, np.ndarray):
        return fingerprint(str(thing.tolist()) if thing.dtype.kind in "OMm" else thing)
    if id(thing) in visited:
        return ""
    return fingerprint(type(thing).__name__, *(_digest(part, visited | {id(thing)}) for part in _parts(thing)))


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, dict):
        return list(thing.items())
    if isinstance(thing, list | tuple):
        return list(thing)
    if hasattr(thing, "tocsr") and not isinstance(thing, type):
        return [(rows := thing.tocsr()).data, rows.indices, rows.indptr]
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        return [thing.get_params(deep=False)]
    if isinstance(thing, types.CodeType):
        return [thing.co_code.hex(), thing.co_names, thing.co_consts]
    if isinstance(thing, types.FunctionType):
        # The function's code, and the data and helpers of its own module that it names.
        named = [thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__]
        own = [
            part
            for part in named
            if not callable(part) or hasattr(part, "fit") or getattr(part, "__module__", None) == thing.__module__
        ]
        return [thing.__code__, thing.__defaults__, [cell.cell_contents for cell in thing.__closure__ or ()], own]
    if hasattr(thing, "func") and hasattr(thing, "keywords"):
        return [thing.func, thing.args, thing.keywords]
    shown = isinstance(thing, np.generic | range | type) or type(thing).__module__.startswith(("sklearn", "pathlib"))
    return [re.sub(r" at 0x\w+", "", repr(thing))] if shown else []


def _names(code: types.CodeType) -> list[str]:
    inner = (name for part in code.co_consts if isinstance(part, types.CodeType) for name in _names(part))
    return [*code.co_names, *inner]
