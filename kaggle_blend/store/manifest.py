"""`competition.json`: what `init` found."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.store.parquet import check_known_format
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.tasks.codecs import task_format, task_from_json, task_to_json
from kaggle_blend.tasks.task import Task

MANIFEST = "competition.json"
# As an option's value, this clears it. As a file, it says to use none.
NONE = "none"


@dataclass(frozen=True)
class Options:
    """What the user told `init`."""

    train: str | None = None
    test: str | None = None
    sample: str | None = None
    id: list[str] | None = None
    target: list[str] | None = None
    positive: Any = None
    folds: int | str | None = None
    groups: str | None = None
    time: str | None = None
    gap: int | None = None
    weights: str | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Manifest:
    """`custom` holds a custom metric's direction, input and stand-in. `options` are those given to `init`."""

    metric: str
    custom: dict[str, Any] | None
    task: Task
    form: SubmissionFormat
    train_ids: list[str]
    test_ids: list[str]
    train_columns: list[str]
    reserved: dict[str, str]
    train_rows: int
    test_rows: int
    fold_count: int
    scheme: str
    gap: int
    fingerprints: dict[str, str]
    data: list[str]
    files: dict[str, str]
    options: dict[str, Any]

    @property
    def format(self) -> int:
        """Format 1 cannot say that the labels are in a file of their own."""
        return 2 if "labels" in self.files else max(self.form.format, task_format(self.task))

    def write(self, root: Path) -> None:
        fields = {"format": self.format, **asdict(self), "task": task_to_json(self.task), "form": self.form.to_json()}
        atomic_write(root / MANIFEST, [json.dumps(fields | {"checksum": _checksum(fields)}, indent=2).encode()])

    @classmethod
    def read(cls, root: Path) -> "Manifest":
        path = root / MANIFEST
        if not path.is_file():
            raise BlendError(
                f"There is no competition in {root}. Run `kaggle-blend init DATA --metric M` (or kb.init) first, "
                "or point --artifacts at the right folder."
            )
        try:
            fields = json.loads(path.read_bytes())
            check_known_format(path, fields)
            sound = fields.pop("checksum") == _checksum(fields)
        except BlendError:
            raise
        except (ValueError, KeyError, TypeError):
            sound = False
        if not sound:
            raise BlendError(f"{path} is damaged or was edited. Run `init` again as before; the models are kept.")
        del fields["format"]
        task = task_from_json(fields["task"], "rmsle" in _built_in_names(fields))
        return cls(**fields | {"task": task, "form": SubmissionFormat(**fields["form"])})


def _built_in_names(fields: dict[str, Any]) -> list[str]:
    if fields["custom"] is None:
        return [fields["metric"]]
    return [built_in(name).name for name in [fields["custom"]["stand_in"]] if name]


def _checksum(fields: dict[str, Any]) -> str:
    return fingerprint(json.dumps(fields, sort_keys=True))
