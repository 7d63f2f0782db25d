"""`init`: read a competition's files, make the folds, and freeze them in `artifacts/`."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kaggle_blend.errors import BlendError, format_list, pluralize
from kaggle_blend.findings import InputError
from kaggle_blend.io.dtypes import as_labels, as_values
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.table import TableReader
from kaggle_blend.metrics.custom import Metric, scorer_of
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.metrics.task_inference import infer_task
from kaggle_blend.schema.columns import CompetitionFiles
from kaggle_blend.schema.cv import make_folds, warn_of_rare_classes
from kaggle_blend.schema.discover import data_root, label_files, locate, stored_name
from kaggle_blend.store.artifacts import BLENDS, FOLDS, MODELS, PARTS, SAMPLE, id_names
from kaggle_blend.store.manifest import Manifest, Options
from kaggle_blend.store.options import earlier_set_up, merged_options
from kaggle_blend.store.parquet import ChecksummedParquet, write_parquet
from kaggle_blend.submission.infer import infer_format
from kaggle_blend.tasks.task import Task


def init_competition(data: Path, root: Path, metric: str | Metric, options: Options) -> None:
    objective, data, root = scorer_of(metric), data_root(expanded(data)), expanded(root)
    before = earlier_set_up(root, data, options)
    options = merged_options(options, before)
    found = {role: locate(data, role, getattr(options, role)) for role in ("train", "test", "sample")}
    if _is_our_own_submission(found["sample"], before, options):
        found["sample"] = None
    sheets = {role: TableReader(file) for role, file in found.items() if file}
    files = CompetitionFiles(sheets["train"], sheets.get("test"), sheets.get("sample"))
    found["labels"] = files.join_labels(label_files(data, files.train.file), options.target or ())
    train = files.train
    named = {role: getattr(options, role) for role in ("folds", "groups", "time", "weights")}
    reserved = {role: train.require(name, f"--{role}") for role, name in named.items() if isinstance(name, str)}
    targets = [train.require(name, "--target") for name in options.target or ()]
    sources = files.id_sources([] if _must_stay_without_id(root, before, files, options) else options.id, targets)
    test_rows, places = files.test_rows(sources, options.id)
    keys = [train.find(name) for name in (test_rows.names if test_rows else sources.values())]
    ids = [key for key in keys if key] if all(keys) else []
    predicted = [name for name in files.header if name not in sources]
    targets = targets or files.targets(predicted, [*ids, *reserved.values()])
    extra = [train.require(name, f"metric {objective.name!r}") for name in getattr(metric, "columns", ())]

    table = train.read([*ids, *targets, *reserved.values(), *extra])
    if not len(table):
        raise BlendError(f"{train.file} has no rows. Check --train.")
    rows = RowIndex.of(table, ids)
    rows.check_unique(train.file, "Remove the repeats, or pass --id with other columns, or --id none.")
    try:
        task, y = read_targets(table, targets, objective, options.positive)
        folds, scheme, columns = make_folds(table, reserved, options, task, y)
    except BlendError as fault:
        raise BlendError(f"{train.file}: {fault}") from None
    form = infer_format(files, task, objective, sources, table[targets[0]], options.positive is not None)
    warn_of_rare_classes(task, y, folds)

    columns |= {f"column:{name}": as_values(table[name]) for name in extra}
    prints = {
        "rows": rows_fingerprint(rows, task, y),
        "folds": fingerprint(folds.numbers, folds.steps, str(folds.gap)),
        "test": test_rows.fingerprint if test_rows else "",
        "scoring": fingerprint(_scoring_name(metric, objective), columns.get("weight"), columns.get("group")),
    }
    _check_models_stay_valid(root, prints, task)
    manifest = Manifest(
        metric=objective.name,
        custom=_traits(metric),
        task=task,
        form=form,
        train_ids=ids,
        test_ids=list(test_rows.names) if test_rows else [],
        train_columns=train.names,
        reserved=reserved,
        train_rows=rows.count,
        test_rows=len(places),
        fold_count=folds.count,
        scheme=scheme,
        gap=folds.gap,
        fingerprints=prints,
        data=_places_of(data.resolve(), root.resolve()),
        files={role: stored_name(data, file) for role, file in found.items() if file},
        options=asdict(options),
    )
    frozen = dict(zip(id_names(len(ids)), rows.ids, strict=True))
    frozen |= {f"target:{name}": column for name, column in zip(targets, y.reshape(len(y), -1).T, strict=True)}
    write_parquet(root / FOLDS, [pa.table(frozen | {"fold": folds.numbers} | columns)], {"fingerprints": prints})
    if test_rows and test_rows.count:
        sample = dict(zip(id_names(len(sources)), files.submission_ids(sources), strict=True)) | {"place": places}
        write_parquet(root / SAMPLE, [pa.table(sample)], {"fingerprints": prints})
    manifest.write(root)


def _is_our_own_submission(sample: File | None, before: Manifest | None, options: Options) -> bool:
    """A submission that turned up beside the data since the last `init` is no sample."""
    if sample is None or before is None or options.sample or "sample" in before.files:
        return False
    return not re.search("sample|example|format|template", sample.stem, re.IGNORECASE)


def _must_stay_without_id(root: Path, before: Manifest | None, files: CompetitionFiles, options: Options) -> bool:
    """Finding an id where an earlier `init` found none would invalidate the saved models."""
    if before is None or before.form.sources or options.id is not None or files.sample:
        return False
    return "sample" not in before.files and any(root.glob(f"{MODELS}/*.parquet"))


def _scoring_name(metric: str | Metric, objective: Scorer) -> str:
    """The scores of a custom `rmse` must not pass for those of the built-in one."""
    if isinstance(metric, Metric):
        with suppress(BlendError):
            return f"custom {scorer_of(metric.name).name}"
    return objective.name


def _places_of(data: Path, root: Path) -> list[str]:
    """Relative first, so that both folders can move together."""
    try:
        return [os.path.relpath(data, root).replace(os.sep, "/"), str(data)]
    except ValueError:  # Windows has no path from one drive to another.
        return [str(data)]


def _traits(metric: str | Metric) -> dict[str, Any] | None:
    if not isinstance(metric, Metric):
        return None
    return {"greater_is_better": metric.greater_is_better, "needs": metric.needs, "stand_in": metric.stand_in}


def read_targets(
    table: pa.Table, names: Sequence[str], metric: Scorer, positive: Any, as_numbers: bool = False
) -> tuple[Task, np.ndarray]:
    typed = as_values if as_numbers or metric.reads_numbers else as_labels
    task, _, y = infer_task(pd.DataFrame({name: typed(table[name]).to_pandas() for name in names}), metric, positive)
    return task, y


def rows_fingerprint(rows: RowIndex, task: Task, y: np.ndarray) -> str:
    return fingerprint(rows.fingerprint, y, str([str(label).removesuffix(".0") for label in task.classes]))


def _check_models_stay_valid(root: Path, prints: dict[str, str], task: Task) -> None:
    """Judged by each model's own footer, so that it holds even if `competition.json` was lost."""
    words = {"rows": "train's ids, target or classes", "folds": "the folds", "test": "the test rows"}
    spoilt: dict[str, str] = {}
    for path in (path for folder in (MODELS, BLENDS, PARTS) for path in sorted((root / folder).rglob("*.parquet"))):
        with suppress(InputError):
            info = ChecksummedParquet.open(path).info
            changed = [word for key, word in words.items() if info["fingerprints"][key] not in (prints[key], "")]
            if len(info["columns"]) != task.width and not task.target.is_ordered:
                changed.append("the task")
            if changed and not _was_foreign(root, info):
                spoilt[path.stem if path.parent.parent == root else path.parent.name] = changed[0]
    if spoilt:
        raise BlendError(
            f"This would change {next(iter(spoilt.values()))}, and {root} holds {pluralize(len(spoilt), 'model')} made "
            f"for the old ones ({format_list(spoilt, 4)}). Leave that as it was, or use another --artifacts folder."
        )


def _was_foreign(root: Path, info: dict[str, Any]) -> bool:
    """A file copied in from another set-up does not hold this one back."""
    with suppress(BlendError):
        before = Manifest.read(root).fingerprints
        return any(info["fingerprints"][key] not in (before[key], "") for key in ("rows", "folds", "test"))
    return False
