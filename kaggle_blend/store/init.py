"""`init`: read a competition's files, make the folds, and freeze them in `artifacts/`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kaggle_blend.errors import BlendError, BlendNotice, format_list, pluralize, warn
from kaggle_blend.findings import InputError
from kaggle_blend.io.dtypes import as_values
from kaggle_blend.io.files import File, expanded
from kaggle_blend.io.ids import RowIndex, fingerprint
from kaggle_blend.io.table import TableReader
from kaggle_blend.metrics.custom import Metric, metric_traits, scorer_of
from kaggle_blend.metrics.names import check_label, check_label_options
from kaggle_blend.metrics.registry import built_in
from kaggle_blend.metrics.scorer import Scorer
from kaggle_blend.schema.answers import rows_fingerprint, target_weights
from kaggle_blend.schema.columns import CompetitionFiles
from kaggle_blend.schema.cv import FoldMaker, Tie, warn_of_rare_classes
from kaggle_blend.schema.discover import data_root, label_files, locate, stored_name
from kaggle_blend.schema.metric_numbers import completed_metric
from kaggle_blend.schema.options import Options
from kaggle_blend.schema.shape import Shape
from kaggle_blend.schema.splitters import OwnFolds
from kaggle_blend.store.artifacts import BLENDS, FOLDS, MODELS, PARTS, SAMPLE
from kaggle_blend.store.file_stamps import FileStamp
from kaggle_blend.store.fold_choice import Earlier, choose_folds
from kaggle_blend.store.manifest import Manifest
from kaggle_blend.store.models import has_other_columns
from kaggle_blend.store.options import earlier_set_up, merged_options
from kaggle_blend.store.parquet import ChecksummedParquet, write_parquet
from kaggle_blend.store.rows import id_names, rows_to_tables
from kaggle_blend.tasks.ground_truth import GroundTruth
from kaggle_blend.tasks.task import Task


def init_competition(
    data: Path, root: Path, metric: str | Metric, options: Options, own_folds: OwnFolds | None = None
) -> None:
    data, root = data_root(expanded(data)), expanded(root)
    before = earlier_set_up(root, data, options)
    options = merged_options(options, before)
    files, found = _open_files(data, before, options)
    scorer = scorer_of(completed_metric(metric, files) if isinstance(metric, str) else metric)
    shape = Shape.infer(files, scorer, options)
    train, columns, test_rows = files.train, shape.columns, shape.rows.test
    extra = [train.require(name, f"metric {scorer.name!r}") for name in getattr(metric, "columns", ())]

    table = train.read([*columns.ids, *columns.targets, *columns.reserved.values(), *columns.units, *extra])
    if not len(table):
        raise BlendError(f"{train.file} has no rows. Check train= (--train).")
    rows = RowIndex.of(table, columns.ids)
    _refuse_totals(train.file, table)
    rows.check_unique(train.file, "Remove the repeats, or pass id= (--id) with other columns, or --id none.")
    try:
        task, scorer, y = shape.task(table, scorer, options)
        units, scores_units = shape.units(table, task, y)
        tie = None
        if units is not None:
            tie = Tie(format_list(columns.units), units)
        maker = FoldMaker(table, columns.reserved, options, GroundTruth(task, y), tie)
        answers_print = rows_fingerprint(rows, task, y)
        choice = choose_folds(maker, shape, own_folds, Earlier(root, before, rows, answers_print))
    except BlendError as error:
        raise BlendError(f"{train.file}: {error}") from None
    weights = None
    if isinstance(options.target_weights, dict):
        weights = target_weights(options.target_weights, task)
    check_label(metric, task.target)
    has_weights = bool(weights) or "weights" in columns.reserved
    check_label_options(metric, scorer.name, has_weights=has_weights, has_groups="by" in columns.reserved)
    submission_format, submission_rows = shape.submission(table, task, scorer, options.positive is not None)
    folds, kept = choice.chosen.folds, maker.stored_columns(choice.chosen)
    warn_of_rare_classes(task, y, folds)

    if units is not None and scores_units:
        kept["unit"] = units
    scoring = [_scoring_name(metric, scorer), kept.get("weight"), kept.get("group")]
    if weights or kept.keys() & {"by", "unit"}:
        scoring += [kept.get("by"), kept.get("unit"), str(weights)]
    prints = {
        "rows": answers_print,
        "folds": fingerprint(folds.numbers, folds.steps, str(folds.gap)),
        "test": test_rows.fingerprint if test_rows else "",
        "scoring": fingerprint(*scoring),
    }
    _check_models_stay_valid(root, prints, task, before)
    manifest = Manifest(
        metric=scorer.name,
        custom=metric_traits(metric) if isinstance(metric, Metric) else None,
        task=task,
        submission_format=submission_format,
        train_ids=columns.ids,
        test_ids=list(test_rows.names) if test_rows else [],
        train_columns=train.names,
        reserved=columns.reserved | choice.reserved,
        train_rows=rows.count,
        test_rows=test_rows.count if test_rows else 0,
        fold_count=folds.count,
        scheme=choice.chosen.scheme,
        gap=folds.gap,
        fingerprints=prints,
        data=_places_of(data.resolve(), root.resolve()),
        files={role: stored_name(data, file) for role, file in found.items() if file},
        options=options,
        units=columns.units if scores_units else [],
        target_weights=weights,
        empty_cells=int(np.count_nonzero(~task.target.known(y))),
        split=choice.split,
        imitates_split=choice.imitates_split,
        stamps=_stamps(found),
    )
    frozen = dict(zip(id_names(len(rows.ids)), rows.ids, strict=True))
    answers = zip(task.target.y_columns, y.reshape(len(y), -1).T, strict=True)
    frozen |= {f"target:{name}": column for name, column in answers} | {"fold": folds.numbers} | kept
    frozen |= {f"column:{name}": as_values(table[name]) for name in extra}
    write_parquet(root / FOLDS, [pa.table(frozen)], {"fingerprints": prints})
    if test_rows and submission_rows:
        tables = rows_to_tables(submission_rows, test_rows, submission_format)
        write_parquet(root / SAMPLE, tables, {"fingerprints": prints, "tables": len(tables)})
    manifest.write(root)
    if choice.remark and choice.imitates_split:
        warn(choice.remark, BlendNotice)
    elif choice.remark:
        warn(choice.remark)


def _stamps(files: dict[str, File | None]) -> dict[str, FileStamp]:
    paths = {role: file.path for role, file in files.items() if file}
    # They may all be in one zip.
    by_path = {path: FileStamp.of(path) for path in set(paths.values())}
    return {role: by_path[path] for role, path in paths.items()}


def _refuse_totals(file: File, table: pa.Table) -> None:
    """A spreadsheet's last row may add up the others. `table` starts with the id, if there is one."""
    column, word = table.column(0), table.column(0)[-1].as_py()
    is_total = isinstance(word, str) and re.fullmatch(r"(grand )?totals?:?|sum:?", word.strip(), re.IGNORECASE)
    if is_total and column[:-1].index(word).as_py() < 0 and any(map(str.isdigit, str(column[0].as_py()))):
        raise BlendError(f"{file} ends with a row of totals ({word!r}), which is no training row. Delete it.")


def _open_files(
    data: Path, before: Manifest | None, options: Options
) -> tuple[CompetitionFiles, dict[str, File | None]]:
    found = {role: locate(data, role, getattr(options, role)) for role in ("train", "test", "sample")}
    if _is_our_own_submission(found["sample"], before, options):
        found["sample"] = None
    # Some platforms' samples have no header. Train and test always have one.
    headers = {"train": True, "test": True, "sample": None}
    readers = {role: TableReader(file, headers[role]) for role, file in found.items() if file}
    files = CompetitionFiles(readers["train"], readers.get("test"), readers.get("sample"))
    return files, found | {"labels": files.join_labels(label_files(data, files.train.file), options.target or ())}


def _is_our_own_submission(sample: File | None, before: Manifest | None, options: Options) -> bool:
    """A submission that turned up beside the data since the last `init` is no sample."""
    if sample is None or before is None or options.sample or "sample" in before.files:
        return False
    return not re.search("sample|example|format|template", sample.stem, re.IGNORECASE)


def _scoring_name(metric: str | Metric, scorer: Scorer) -> str:
    """The scores of a custom `rmse` must not pass for those of the built-in one."""
    if isinstance(metric, Metric):
        with suppress(BlendError):
            return f"custom {built_in(metric.name, quiet=True).name}"
    return scorer.name


def _places_of(data: Path, root: Path) -> list[str]:
    """Relative first, so that both folders can move together."""
    try:
        return [os.path.relpath(data, root).replace(os.sep, "/"), str(data)]
    except ValueError:  # Windows has no path from one drive to another.
        return [str(data)]


def _check_models_stay_valid(root: Path, prints: dict[str, str], task: Task, before: Manifest | None) -> None:
    """Judged by each model's own footer, so that it holds even if `competition.json` was lost."""
    words = {"rows": "train's ids, target or classes", "folds": "the folds", "test": "the test rows"}
    if before and before.task.target.columns == task.target.columns and str(before.task) != str(task):
        words["rows"] = f"how the target is read, from {before.task} to {task}"
    if before is None:
        words["folds"] += " (--time none and --groups none keep them from being inferred)"
    spoilt: dict[str, str] = {}
    for path in (path for folder in (MODELS, BLENDS, PARTS) for path in sorted((root / folder).rglob("*.parquet"))):
        with suppress(InputError):
            info = ChecksummedParquet.open(path).info
            changed = [word for key, word in words.items() if info["fingerprints"][key] not in (prints[key], "")]
            if len(info["columns"]) not in task.prediction.widths or has_other_columns(info["columns"], task):
                changed.append("the task")
            if changed and not _was_foreign(root, info):
                spoilt[path.stem if path.parent.parent == root else path.parent.name] = changed[0]
    if spoilt:
        raise BlendError(
            f"This would change {next(iter(spoilt.values()))}, and {root} holds {pluralize(len(spoilt), 'model')} made "
            f"for the old ones ({format_list(spoilt, 4)}). Leave that as it was, or use another folder "
            "as artifacts= (--artifacts)."
        )


def _was_foreign(root: Path, info: dict[str, Any]) -> bool:
    """A file copied in from another set-up does not hold this one back."""
    with suppress(BlendError):
        before = Manifest.read(root).fingerprints
        return any(info["fingerprints"][key] not in (before[key], "") for key in ("rows", "folds", "test"))
    return False
