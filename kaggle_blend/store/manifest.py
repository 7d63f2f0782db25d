"""`competition.json`: what `init` found."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from kaggle_blend.codec import Stored, from_json, to_json
from kaggle_blend.errors import BlendError
from kaggle_blend.io.atomic import atomic_write
from kaggle_blend.io.ids import fingerprint
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.schema.options import Options
from kaggle_blend.schema.split.data_split import DataSplit
from kaggle_blend.store.file_stamps import FileStamp
from kaggle_blend.store.parquet import FORMAT, check_known_format
from kaggle_blend.submission.formats import SubmissionFormat
from kaggle_blend.tasks.codecs import task_from_json, task_to_json
from kaggle_blend.tasks.task import Task

MANIFEST = "competition.json"


@dataclass(frozen=True)
class Manifest:
    """`custom` holds the arguments of a custom metric, but for its function. `options` are those given to `init`.

    `reserved` has the train column for each role, such as "weights" or "by". `units` are the train columns within
    which rows are averaged before they are scored. `empty_cells` counts the answers that train lacks. `split` is how
    test differs from train, if `init` looked, and `imitates_split` says that the folds were chosen by it.
    `stamps` are those of the `files`.
    """

    metric: str
    custom: dict[str, Any] | None
    task: Annotated[Task, Stored(is_given=True, write=task_to_json)]
    submission_format: Annotated[SubmissionFormat, Stored(key="form")]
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
    options: Options
    units: list[str] = field(default_factory=list)
    target_weights: list[float] | None = None
    empty_cells: int = 0
    split: DataSplit | None = None
    imitates_split: bool = False
    stamps: dict[str, FileStamp] = field(default_factory=dict)

    def write(self, root: Path) -> None:
        fields = {"format": FORMAT, **to_json(self)}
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
        target = task_from_json(fields["task"]).target
        scorer = stored_scorer(fields["metric"], fields["custom"]).for_target(target)
        task = task_from_json(fields["task"], scorer.task_for(target).prediction.in_log_space)
        return from_json(fields, cls, given={"task": task, "response": scorer.response})


def stored_scorer(name: str, custom: dict[str, Any] | None) -> Scorer:
    """That of a custom metric has all its traits, but cannot score."""
    if custom is None:
        return built_in(name, quiet=True)
    return scorer_of(Metric(float, name=name, **custom))


def _checksum(fields: dict[str, Any]) -> str:
    return fingerprint(json.dumps(fields, sort_keys=True))
