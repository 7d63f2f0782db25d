"""Dataclasses to JSON and back, by their type hints.

Keys and type names are the file format. They are the Python names, unless a class says otherwise:

    @dataclass(frozen=True)
    class Thresholds:
        stored_name = "cuts"
        values: Annotated[NDArray[np.float32], Stored(key="cuts")]
        strict: Annotated[bool, Stored(omit_default=True)] = False

A file can only choose among the types that the hints and the caller allow. Nothing that it names is imported.
"""

import dataclasses
from base64 import b64decode, b64encode
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from kaggle_blend.errors import BlendError

TYPE_KEY = "type"
ATTACHMENT_KEY = "attachment"
# Marks a dataclass where the hint is `Any`.
RECORD_KEY = "dataclass"

Attachment = np.ndarray | bytes
FloatArray = np.ndarray[Any, np.dtype[np.float64]]
T = TypeVar("T")

_SEQUENCES = {list: list, tuple: tuple, set: set, frozenset: frozenset, abc.Sequence: list}
_MAPPINGS = (dict, abc.Mapping)
_NUMBERS = (bool, int, float)


class CodecError(BlendError):
    """A value does not fit its hint."""


class UnknownTypeError(BlendError):
    """A file names a type that is not allowed there."""


@dataclass(frozen=True)
class Stored:
    """How a field is stored, as `Annotated[hint, Stored(...)]`.

    `write` and `read` replace the hint's way to JSON and back. A field that `is_given` is passed by name by its reader,
    and is stored only if it has a `write`. The keys of one that `is_inline` stand among those of its owner. One that
    `is_later` is missing from earlier files.
    """

    key: str | None = None
    omit_default: bool = False
    is_given: bool = False
    is_inline: bool = False
    is_later: bool = False
    write: Callable[[Any], Any] | None = None
    read: Callable[[Any], Any] | None = None


def to_json(
    value: object, hint: Any = None, *, types: Iterable[type] = (), attachments: list[Attachment] | None = None
) -> Any:
    """`types` are the dataclasses that may stand for a Protocol or a base class. `hint` is by default the value's type.

    A type's name is stored if the hint leaves a choice. Arrays and bytes are added to
    `attachments`. Without that list, arrays become lists, and are read with the dtype of an `NDArray[...]` hint.
    """
    return _Writer(tuple(types), attachments).write(value, hint or type(value))


def from_json(
    stored: Any,
    hint: type[T] | Any,
    *,
    types: Iterable[type] = (),
    attachments: list[Attachment] | None = None,
    given: Mapping[str, object] | None = None,
    needs_every_key: bool = False,
) -> T:
    """The reverse of `to_json`. Keys that no field has are passed over.

    A missing key gives the field's default. `needs_every_key` is for a file with no checksum, where it shows damage.
    """
    return _Reader(tuple(types), attachments, given or {}, needs_every_key).read(stored, hint)


def stored_name(kind: type) -> str:
    """It is not inherited."""
    return vars(kind).get("stored_name", kind.__name__)


@dataclass(frozen=True)
class _Field:
    name: str
    key: str
    hint: Any
    how: Stored
    make_default: Callable[[], object] | None


@cache
def _fields(kind: type) -> tuple[_Field, ...]:
    hints, found = get_type_hints(kind, include_extras=True), []
    for field in dataclasses.fields(kind):
        if not field.init:
            continue
        hint, how = hints[field.name], Stored()
        if get_origin(hint) is Annotated:
            how = next((note for note in hint.__metadata__ if isinstance(note, Stored)), how)
        found.append(_Field(field.name, how.key or field.name, hint, how, _default_maker(field)))
    return tuple(found)


def _default_maker(field: dataclasses.Field[Any]) -> Callable[[], object] | None:
    if field.default is not dataclasses.MISSING:
        return lambda: field.default
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory
    return None


def _choices(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or the hint alone."""
    origin = get_origin(hint)
    if origin is Annotated:
        return _choices(get_args(hint)[0])
    if origin in (Union, UnionType):
        return tuple(choice for member in get_args(hint) for choice in _choices(member))
    if hasattr(origin, "__value__"):
        # NumPy's `NDArray` is a `type` statement from 2.5 on.
        return _choices(origin.__value__[get_args(hint)])
    return (hint,)


def _is_record(hint: Any) -> bool:
    """Whether it stands for dataclasses: it is one, a Protocol or a base class."""
    if not isinstance(hint, type) or hint in (Any, object, Path, np.ndarray):
        return False
    return hint.__module__ not in ("builtins", "collections.abc")


def _stands_for(kind: type, hint: type) -> bool:
    if not vars(hint).get("_is_protocol"):
        return issubclass(kind, hint)
    methods = [name for name, member in vars(hint).items() if callable(member) and not name.startswith("_")]
    return all(hasattr(kind, name) for name in methods)


@cache
def _allowed(records: tuple[type, ...], types: tuple[type, ...]) -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    for kind in dict.fromkeys([*records, *types]):
        if dataclasses.is_dataclass(kind) and any(_stands_for(kind, record) for record in records):
            by_name.setdefault(stored_name(kind), []).append(kind)
    return by_name


def _item_hints(hint: Any, count: int) -> list[Any]:
    arguments = get_args(hint) or (Any, ...)
    if get_origin(hint) is not tuple or arguments[-1] is ...:
        return [arguments[0]] * count
    if len(arguments) != count:
        raise CodecError(f"{count} items are not a {hint}")
    return list(arguments)


def _dtype(hint: Any) -> Any:
    for scalar in (get_args(argument) for argument in get_args(hint)[1:]):
        if scalar and isinstance(scalar[0], type) and scalar[0] is not Any:
            return scalar[0]
    return None


@cache
def _plain_types(hint: Any) -> frozenset[type]:
    """Those whose values are stored as they are. Most values are settled by this one look-up."""
    choices = [choice for choice in _choices(hint) if get_origin(choice) is not Literal]
    return frozenset(type(value) for value in ("", 0, 0.0, False, None) for kind in choices if _is_scalar(value, kind))


def _are_plain(items: Iterable[object], hints: list[Any]) -> bool:
    return not hints or (hints.count(hints[0]) == len(hints) and set(map(type, items)) <= _plain_types(hints[0]))


def _is_scalar(value: object, hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return isinstance(value, str | int | None) and value in get_args(hint)
    if hint in _NUMBERS:
        return isinstance(value, _NUMBERS)
    if hint in (Any, object):
        return isinstance(value, str | int | float | None)
    return hint in (str, NoneType) and isinstance(value, hint)


def _first_fit(convert: Callable[[Any, Any], Any], value: object, choices: Iterable[Any]) -> Any:
    refusal = CodecError(f"{type(value).__name__} is not expected there")
    for choice in choices:
        if choice is not NoneType and not _is_record(choice):
            try:
                return convert(value, choice)
            except CodecError as error:
                refusal = error
    raise refusal


@dataclass(frozen=True)
class _Writer:
    types: tuple[type, ...]
    attachments: list[Attachment] | None

    def write(self, value: Any, hint: Any) -> Any:
        if type(value) in _plain_types(hint):
            return value
        choices = _choices(hint)
        if isinstance(value, np.generic):
            value = value.item()
        if any(_is_scalar(value, choice) for choice in choices):
            return value
        if dataclasses.is_dataclass(value):
            if Any in choices:
                return {RECORD_KEY: self._record(value, (object,))}
            return self._record(value, tuple(filter(_is_record, choices)))
        return _first_fit(self._container, value, choices)

    def _record(self, value: object, records: tuple[type, ...]) -> dict[str, Any]:
        kind: type = type(value)
        name = stored_name(kind)
        stored: dict[str, Any] = {}
        if records != (kind,):
            if _allowed(records, self.types).get(name) != [kind]:
                raise CodecError(f"{kind.__name__} is not allowed there, or shares its stored name")
            stored[TYPE_KEY] = name
        for field in _fields(kind):
            item = getattr(value, field.name)
            if field.how.is_given and not field.how.write:
                continue
            if field.how.omit_default and _is_default(item, field):
                continue
            if field.key in stored:
                raise CodecError(f"{kind.__name__} uses the key {field.key!r} twice")
            try:
                written = self._field(item, field)
            except CodecError as error:
                raise CodecError(f"{kind.__name__}.{field.name}: {error}") from None
            if field.how.is_inline:
                stored |= written
            else:
                stored[field.key] = written
        return stored

    def _field(self, value: object, field: _Field) -> Any:
        if field.how.write is not None:
            return field.how.write(value)
        return self.write(value, field.hint)

    def _container(self, value: Any, hint: Any) -> Any:
        origin = get_origin(hint) or hint
        is_any = origin in (Any, object)
        if (origin in _SEQUENCES or is_any) and isinstance(value, list | tuple | set | frozenset):
            items = sorted(value) if isinstance(value, set | frozenset) else value
            hints = _item_hints(hint, len(items))
            if _are_plain(items, hints):
                return list(items)
            return [self.write(*pair) for pair in zip(items, hints, strict=True)]
        if (origin in _MAPPINGS or is_any) and isinstance(value, Mapping):
            key_hint, item_hint = get_args(hint) or (str, Any)
            pairs = [[self.write(key, key_hint), self.write(item, item_hint)] for key, item in value.items()]
            if key_hint is str:
                return dict(pairs)
            return pairs
        if origin is Path and isinstance(value, Path):
            return value.as_posix()
        if origin in (np.ndarray, bytes) and isinstance(value, origin):
            return self._binary(value)
        raise CodecError(f"{type(value).__name__} cannot be stored as {hint}")

    def _binary(self, value: Attachment) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return {"objects": self.write(value.tolist(), Any)}
        if self.attachments is not None:
            self.attachments.append(value)
            return {ATTACHMENT_KEY: len(self.attachments) - 1}
        if isinstance(value, bytes):
            return b64encode(value).decode()
        return value.tolist()


def _is_default(value: object, field: _Field) -> bool:
    if field.make_default is None or isinstance(value, np.ndarray):
        return False
    return value == field.make_default()


@dataclass(frozen=True)
class _Reader:
    types: tuple[type, ...]
    attachments: list[Attachment] | None
    given: Mapping[str, object]
    needs_every_key: bool

    def read(self, stored: Any, hint: Any) -> Any:
        if type(stored) in _plain_types(hint):
            return stored
        choices = _choices(hint)
        if any(_is_scalar(stored, choice) for choice in choices):
            return stored
        records = tuple(filter(_is_record, choices))
        if records and isinstance(stored, dict) and not self._is_attached(stored):
            return self._record(stored, self._type_of(stored, records))
        return _first_fit(self._container, stored, choices)

    def _is_attached(self, stored: object) -> bool:
        return self.attachments is not None and isinstance(stored, dict) and list(stored) == [ATTACHMENT_KEY]

    def _type_of(self, stored: dict[str, Any], records: tuple[type, ...]) -> type:
        first = records[0]
        is_sole = len(records) == 1 and dataclasses.is_dataclass(first)
        if is_sole and (TYPE_KEY not in stored or any(field.key == TYPE_KEY for field in _fields(first))):
            return first
        name = stored.get(TYPE_KEY)
        if not isinstance(name, str):
            raise CodecError("the type's name is missing")
        found = _allowed(records, self.types).get(name, [])
        if len(found) != 1:
            raise UnknownTypeError(f"This file uses {name!r}, which this version does not know. Upgrade kaggle_blend.")
        return found[0]

    def _record(self, stored: dict[str, Any], kind: type) -> object:
        arguments = {}
        for field in _fields(kind):
            if field.how.is_given and field.name in self.given:
                arguments[field.name] = self.given[field.name]
            elif field.how.is_inline:
                arguments[field.name] = self._field({key: stored[key] for key in stored if key != TYPE_KEY}, field)
            elif field.key in stored and not field.how.is_given:
                try:
                    arguments[field.name] = self._field(stored[field.key], field)
                except CodecError as error:
                    raise CodecError(f"{field.key}: {error}") from None
            elif field.make_default is None or (self.needs_every_key and not field.how.is_later):
                raise CodecError(f"{field.key} is missing")
        return kind(**arguments)

    def _field(self, stored: object, field: _Field) -> object:
        if field.how.read is not None:
            return field.how.read(stored)
        return self.read(stored, field.hint)

    def _container(self, stored: Any, hint: Any) -> object:
        origin = get_origin(hint) or hint
        if origin in (Any, object):
            if self.types and isinstance(stored, dict) and list(stored) == [RECORD_KEY]:
                return self._record(stored[RECORD_KEY], self._type_of(stored[RECORD_KEY], (object,)))
            return stored
        if origin in _SEQUENCES and isinstance(stored, list):
            hints = _item_hints(hint, len(stored))
            if _are_plain(stored, hints):
                return _SEQUENCES[origin](stored)
            return _SEQUENCES[origin](self.read(*pair) for pair in zip(stored, hints, strict=True))
        if origin in _MAPPINGS:
            key_hint, item_hint = get_args(hint) or (str, Any)
            if key_hint is not str:
                return dict(self.read(stored, list[tuple[key_hint, item_hint]]))  # type: ignore[valid-type]
            if isinstance(stored, dict):
                return {key: self.read(item, item_hint) for key, item in stored.items()}
        if origin is Path and isinstance(stored, str):
            return Path(stored)
        if origin in (np.ndarray, bytes):
            return self._binary(stored, hint, origin)
        raise CodecError(f"{type(stored).__name__} cannot be read as {hint}")

    def _binary(self, stored: Any, hint: Any, origin: type) -> object:
        try:
            if self.attachments is not None and self._is_attached(stored):
                found = self.attachments[stored[ATTACHMENT_KEY]]
            elif origin is bytes:
                found = b64decode(stored)
            elif isinstance(stored, dict):
                found = np.array(stored["objects"], object)
            elif isinstance(stored, list | int | float):
                found = np.array(stored, _dtype(hint))
            else:
                raise TypeError(stored)
        except (LookupError, TypeError, ValueError):
            raise CodecError(f"{type(stored).__name__} cannot be read as {origin.__name__}") from None
        if not isinstance(found, origin):
            raise CodecError(f"the attachment is not {origin.__name__}")
        return found
