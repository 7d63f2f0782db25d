"""The blend that was last written as a submission, which `predict` and `reproduce` go through."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.store.artifacts import LEDGER
from kaggle_blend.store.parquet import FORMAT, check_known_format


def last_blend_path(root: Path) -> Path:
    return root / LEDGER / "last_blend.json"


@dataclass(frozen=True)
class LastBlend:
    """Either the name of a `saved` blend, or what its footer would hold. A mix of submissions has neither."""

    saved: str | None = None
    recipe: dict[str, Any] | None = None
    below: Mapping[str, Any] = field(default_factory=dict)
    parents: Mapping[str, str] = field(default_factory=dict)

    def write(self, root: Path) -> None:
        text = json.dumps({"format": FORMAT, **vars(self)})
        atomic_write(last_blend_path(root), [f'{{"checksum": "{fingerprint(text)}", {text[1:]}'.encode()], sync=False)

    @classmethod
    def read(cls, root: Path) -> "LastBlend":
        path = last_blend_path(root)
        if not path.is_file():
            raise BlendError(f"No blend has been written from {root}. Write one with `blend`, or name a saved one.")
        try:
            fields = json.loads(path.read_bytes())
            is_sound = fields.pop("checksum") == fingerprint(json.dumps(fields))
        except (ValueError, KeyError, TypeError, AttributeError):
            is_sound = False
        if not is_sound:
            raise BlendError(f"{path} is damaged. Restore it from a copy, or write the blend again.")
        check_known_format(path, fields)
        return cls(fields["saved"], fields["recipe"], fields["below"], fields["parents"])
