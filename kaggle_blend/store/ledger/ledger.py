"""`ledger/entries.json`: the competition on Kaggle, and every submission with its scores."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from kaggle_blend.codec import CodecError, from_json, to_json
from kaggle_blend.errors import BlendError, format_list, warn
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.lock import locked
from kaggle_blend.store.artifacts import LEDGER
from kaggle_blend.store.ledger.entry import Entry
from kaggle_blend.store.parquet import FORMAT, check_known_format

# Typed scores exist nowhere else, so they are written twice.
ENTRIES, SPARE, DAMAGED = "entries.json", "entries.spare", "entries.damaged"
# That of Kaggle's Playground series.
USUAL_PUBLIC_SHARE = 0.2


@dataclass
class Ledger:
    """`kaggle` is the competition's name in Kaggle's addresses."""

    kaggle: str | None = None
    public_share: float | None = None
    entries: list[Entry] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path) -> "Ledger":
        """It needs no lock, since the file is replaced in one step."""
        path, spare = root / LEDGER / ENTRIES, root / LEDGER / SPARE
        if not path.is_file():
            return cls()
        if ledger := cls._parse(path):
            return ledger
        if spare.is_file() and (ledger := cls._parse(spare)):
            warn(f"{path} is damaged, so its spare copy is used. The next change to the ledger mends it.")
            return ledger
        raise BlendError(
            f"{path} is damaged. Mend it or restore a copy; or move it away, "
            "and run `init --kaggle SLUG` and `submissions --sync`."
        )

    @classmethod
    def _parse(cls, path: Path) -> "Ledger | None":
        """None if the file is damaged."""
        try:
            fields = json.loads(path.read_bytes())
            check_known_format(path, fields)
            return from_json(fields, cls, needs_every_key=True)
        except CodecError:
            return None
        except BlendError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError):
            return None

    @classmethod
    @contextmanager
    def editing(cls, root: Path) -> Iterator["Ledger"]:
        """One process at a time. Nothing is changed if the block raises."""
        folder = root / LEDGER
        with locked(folder / ".editing"):
            yield (ledger := cls.read(root))
            if (folder / ENTRIES).is_file() and not cls._parse(folder / ENTRIES):
                # It may hold an edit by hand.
                atomic_write(folder / DAMAGED, [(folder / ENTRIES).read_bytes()])
            text = json.dumps({"format": FORMAT, **to_json(ledger)}, indent=1)
            for name in (ENTRIES, SPARE):
                atomic_write(folder / name, [text.encode()])

    def find(self, name: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.name == name), None)

    def named(self, name: str) -> Entry:
        if entry := self.find(name):
            return entry
        known = format_list(entry.name for entry in reversed(self.entries)) or "none yet"
        raise BlendError(f"The ledger has no entry {name!r}. It has {known}; `submissions` lists them.")

    def add(self, entry: Entry) -> Entry:
        """An entry keeps its name for good, so a later one of that name becomes `name@2`."""
        taken = {other.name for other in self.entries}
        names = chain([entry.name], (f"{entry.name}@{number}" for number in count(2)))
        entry.name = next(name for name in names if name not in taken)
        self.entries.append(entry)
        return entry
