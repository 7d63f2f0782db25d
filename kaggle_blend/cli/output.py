"""What commands print: text for people, or JSON for programs."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import TextIO

from kaggle_blend.report.display import Table, as_text, printable, wrapped


def show(*tables: Table) -> None:
    print(as_text(tables), flush=True)


def say(line: str) -> None:
    print(*wrapped(line), sep="\n", flush=True)


def suggest(step: str) -> None:
    """End a printout with the next thing worth doing."""
    print("", *wrapped(f"Next: {step}"), sep="\n", flush=True)


def complain(label: str, message: object) -> None:
    """In a log it stays one line, which can be searched for."""
    lines = [f"{label}: {printable(message)}"]
    if sys.stderr.isatty():
        lines = wrapped(lines[0], indent="  ")
    print(*lines, sep="\n", file=sys.stderr)


def print_json(value: object, warnings: list[str], stream: TextIO) -> None:
    """An object carries the warnings too. A list cannot, and stays a list for the scripts that read it."""
    document = plain(value)
    print(
        json.dumps(document | {"warnings": warnings} if isinstance(document, dict) else document, indent=2), file=stream
    )


def plain(value: object) -> object:
    """In JSON's types. A frame is a list of rows; a series, or a dataclass with its properties, is an object."""
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.DataFrame):
            value = value.to_dict("records")
        elif isinstance(value, pandas.Series):
            value = value.to_dict()
        elif value is pandas.NA or value is pandas.NaT:
            value = None
    if is_dataclass(value):
        properties = [name for name in dir(type(value)) if isinstance(getattr(type(value), name), property)]
        names = [*(field.name for field in fields(value)), *properties]
        value = {name: getattr(value, name) for name in names if not name.startswith("_")}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return None
    if isinstance(value, str | int | None):
        return value
    return str(value)
