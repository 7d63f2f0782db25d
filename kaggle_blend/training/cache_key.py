"""What a model is made of, so that folds from an interrupted run are reused only for the same model."""

import copyreg
import dis
import os
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.io.ids import fingerprint
from kaggle_blend.lazy import pd

_PLAIN = (bool, int, float, str, type(None))
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# Raised when the same model comes to have another key, or the same key another model.
KEY_VERSION = 2
# Parallel scripts of one run differ in these.
_WHERE_IT_RUNS = re.compile(
    r"(trn_|train_|selected_|used_)?folds?(_id|_idx|_index|_to_run)?|(cuda_visible_)?devices?|gpu(_id)?", re.IGNORECASE
)


def cache_key(*things: Any) -> str:
    return Hasher().cache_key(*things)


@dataclass
class Hasher:
    """`hidden` gathers the types of what could not be looked into."""

    hidden: set[str] = field(default_factory=set)
    # Each object is held, so that its id is not given to another.
    _seen: dict[int, tuple[Any, str]] = field(default_factory=dict)

    def cache_key(self, *things: Any) -> str:
        return fingerprint(*map(self._digest, things))

    def _digest(self, thing: Any) -> str:
        if isinstance(thing, _PLAIN):
            return repr(thing)
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, ""
            try:
                digest = _of_table(thing) or fingerprint(type(thing).__name__, *map(self._digest, self._parts(thing)))
            except Exception:
                # Any object of the user's may be here, and may refuse in any way.
                self.hidden.add(digest := type(thing).__name__)
            self._seen[id(thing)] = thing, digest
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, dict):
            return [item for item in thing.items() if not _says_where(*item)]
        if isinstance(thing, list | tuple):
            return list(thing)
        if isinstance(thing, type):
            if is_users(thing):
                return [repr(thing), thing.__bases__, _members(thing)]
            return [repr(thing)]
        if hasattr(type(thing), "tocsr"):
            return [(rows := thing.tocsr()).data, rows.indices, rows.indptr]
        if hasattr(type(thing), "get_params"):
            if is_users(type(thing)):
                return [thing.get_params(deep=False), type(thing), _members(thing)]
            return [thing.get_params(deep=False)]
        if isinstance(thing, types.CodeType):
            return [thing.co_code.hex(), thing.co_names, thing.co_consts]
        if isinstance(thing, types.FunctionType):
            return self._function_parts(thing)
        if hasattr(type(thing), "func") and hasattr(thing, "keywords"):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, np.generic | range) or type(thing).__module__.startswith(("sklearn", "pathlib")):
            return [re.sub(r" at 0x\w+", "", repr(thing))]
        return self._object_parts(thing)

    def _function_parts(self, function: types.FunctionType) -> list[Any]:
        """Its code, and the data, helpers and settings that it names."""
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if not is_users(function):
            # A decorator's closure holds the user's function. A library's globals are its own affair.
            return [function.__module__, function.__qualname__, function.__code__, closure]
        codes = list(code_objects(function.__code__))
        names = [name for code in codes for name in code.co_names]
        named = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
        named = [(name, part) for name, part in named if not _says_where(name, part)]
        used = [
            part
            for name, part in named
            if not callable(part)
            or hasattr(part, "fit")
            or getattr(part, "__module__", None) == function.__module__
            or is_users(part)
            or getattr(part, "__name__", None) != name
        ]
        parts = [function.__code__, function.__defaults__, closure, used]
        tables = [
            getattr(part, name)
            for part in (*closure, *used)
            for name in ("train", "test")
            if name in names and _is_competition(part)
        ]
        reads_environment = {"environ", "getenv"} & set(names)
        texts = [text for code in codes for text in code.co_consts if isinstance(text, str) and reads_environment]
        environment = {text: os.environ[text] for text in texts if text in os.environ}
        more = [function.__kwdefaults__, vars(function), list(_users_imports(codes)), environment, tables]
        return parts + [part for part in more if part]

    def _object_parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, set | frozenset):
            return sorted(map(self._digest, thing))
        if isinstance(thing, bytes):
            return [np.frombuffer(thing, np.uint8)]
        if isinstance(thing, types.ModuleType):
            if is_users(thing):
                return [_members(thing)]
            return []
        if isinstance(thing, types.MethodType):
            return [thing.__func__, thing.__self__]
        if isinstance(thing, property):
            return [thing.fget]
        if hasattr(type(thing), "__array__") and not is_users(type(thing)):
            return [np.asarray(thing), list(getattr(thing, "columns", ()))]
        if isinstance(thing, staticmethod | classmethod) or "__wrapped__" in getattr(thing, "__dict__", ()):
            return [thing.__wrapped__]
        if _is_competition(thing):
            return []
        # The state that pickle would store. Open files, locks and connections raise here.
        reduce = copyreg.dispatch_table.get(type(thing))
        reduced = reduce(thing) if reduce else thing.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [type(thing), *(list(part) if isinstance(part, Iterator) else part for part in reduced[1:])]


def _of_table(thing: Any) -> str | None:
    if isinstance(thing, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(thing)
        # Cells that hold lists cannot be hashed as they are.
        frame = frame.astype({name: str for name, kind in frame.dtypes.items() if kind == np.dtype(object)})
        return fingerprint(str(list(frame)), pd.util.hash_pandas_object(frame, index=False).to_numpy())
    if isinstance(thing, np.ndarray):
        return fingerprint(str(thing.tolist()) if thing.dtype.kind in "OMm" else thing)
    return None


def _says_where(name: Any, value: Any) -> bool:
    """Whether a setting only says which folds to run, or on what device."""
    if not (isinstance(name, str) and _WHERE_IT_RUNS.fullmatch(name)):
        return False
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | np.integer | str | None) or type(item).__name__ == "device" for item in items)


def _members(owner: Any) -> dict[str, Any]:
    """What the user wrote in a class, module or estimator, without Python's own entries and what was fitted."""
    members = {}
    for name, value in vars(owner).items():
        if name.endswith("_"):
            # Methods that `dataclass` generates have no file.
            written = isinstance(value, types.FunctionType) and is_users(value) and not name.startswith("__annot")
            if written and value.__code__.co_filename != "<string>":
                members[name] = value
        elif name != "_abc_impl" and not isinstance(value, types.MemberDescriptorType):
            members[name] = value
    return members


def _is_competition(thing: Any) -> bool:
    return type(thing).__module__ == "kaggle_blend.competition"


def is_users(thing: Any) -> bool:
    """Whether a module, class or function is the user's own, which may change between runs, and no library's."""
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    if isinstance(thing, types.FunctionType):
        name = thing.__globals__.get("__name__")
    elif name is None:
        return False
    package = (name or "").partition(".")[0]
    if package == "kaggle_blend" or package in sys.builtin_module_names:
        return False
    return package == "__main__" or not _is_installed(getattr(sys.modules.get(package), "__file__", None))


def _is_installed(file: str | None) -> bool:
    if file is None:
        return False
    path = Path(file)
    if file.startswith(_STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    top = path.parent if path.stem == "__init__" else path
    return top.name in _installed_in(top.parent)


@cache
def _installed_in(folder: Path) -> set[str]:
    """What `pip install --target` put there."""
    records = (record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line, maxsplit=1)[0] for record in records for line in record.splitlines()}


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from code_objects(inner)


def _users_imports(codes: list[types.CodeType]) -> Iterator[types.ModuleType]:
    """The user's modules that a function imports in its body."""
    for step in (step for code in codes for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"):
        with suppress(ImportError, ValueError):
            spec = find_spec(step.argval.partition(".")[0])
            if spec and spec.origin not in ("built-in", "frozen") and not _is_installed(spec.origin):
                yield import_module(step.argval)
