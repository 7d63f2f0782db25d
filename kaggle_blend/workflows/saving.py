"""Checking predictions and saving them, whole or a fold at a time."""

import os
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.audit.alone import check_model, other_folds
from kaggle_blend.audit.glimpse import Viewer
from kaggle_blend.audit.samples import write_sample
from kaggle_blend.audit.validity import require_usable, require_valid
from kaggle_blend.errors import BlendError, counted, listed, warn
from kaggle_blend.finding import Fault
from kaggle_blend.store import footers
from kaggle_blend.store.aligning import Part
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.interpreting import Hints, interpret
from kaggle_blend.store.models import Arrays, Shelf, already_saved
from kaggle_blend.workflows.parts import Parts, complete, conflict_between, join, open_folds

_IMPORTED_NS = time.time_ns()


def read_given(
    artifacts: Artifacts, name: str, values: Any, part: Part, classes: Sequence[Any] | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Predictions as a script hands them over, in file order; and their own folds, if a frame carries them."""
    who = f"{name!r} ({part.label})"
    if not part.rows.count:
        raise BlendError(f"This competition has no test rows for {name!r}. Leave test out, or run `init` with --test.")
    try:
        reading = interpret(who, values, part, artifacts.manifest, Hints(classes=classes))
    except Fault:
        raise
    except (ValueError, TypeError, RuntimeError) as fault:
        raise Fault(
            "not-numbers", f"{who} is not an array of numbers ({fault}). Give a NumPy array or a frame."
        ) from fault
    if len(reading.models) != 1:
        found = (
            f"{len(reading.models)} columns of predictions ({listed(reading.models)})"
            if reading.models
            else "no predictions"
        )
        raise Fault("wrong-shape", f"{who} has {found}. Give one model's, a row a case.")
    if reading.extra_rows:
        warn(f"{who} has {counted(reading.extra_rows, 'row')} with unknown ids, which were left out.")
    return next(iter(reading.models.values())), reading.folds


def fold_part(artifacts: Artifacts, fold: int) -> tuple[Part, np.ndarray]:
    if not isinstance(fold, int | np.integer) or not 0 <= fold < artifacts.folds.count:
        raise BlendError(f"There is no fold {fold!r}. Choose from 0 to {artifacts.folds.count - 1}.")
    rows = np.flatnonzero(artifacts.folds.numbers == fold)
    own = artifacts.train_rows.take(rows)
    return replace(Part.oof(artifacts), label=f"fold {fold}", rows=own, required=None, y=artifacts.truth.y[rows]), rows


def save_given(
    artifacts: Artifacts,
    name: str,
    oof: Any,
    test: Any,
    classes: Sequence[Any] | None,
    fold: int | None,
    keep_folds: bool,
    info: dict[str, Any],
    overwrite: bool,
) -> float | None:
    shelf = Shelf(artifacts)
    shelf.require_free(name, overwrite)
    values, folds = read_given(
        artifacts, name, oof, Part.oof(artifacts) if fold is None else fold_part(artifacts, fold)[0], classes
    )
    on_test = None if test is None else read_given(artifacts, name, test, Part.test(artifacts), classes)[0]
    if fold is not None:
        save_fold(artifacts, name, fold, Arrays(values, on_test), info | {"keep_folds": keep_folds}, overwrite)
        return assemble(artifacts, name, overwrite)[1]
    if keep_folds and (test is None or len(test) != artifacts.folds.count):
        raise BlendError(
            f"keep_folds needs test predictions for each fold of {name!r}. Give them as a list, or use fold=."
        )
    by_fold = (
        [read_given(artifacts, name, own, Part.test(artifacts), classes)[0] for own in test] if keep_folds else None
    )
    return save_model(
        artifacts, name, Arrays(values, on_test, folds, np.array(by_fold) if by_fold else None), info, overwrite
    )


def score_given(artifacts: Artifacts, oof: Any) -> float:
    artifacts.require_metric()
    values = read_given(artifacts, "oof", oof, Part.oof(artifacts))[0]
    return footers.scores(artifacts, values, require_valid("oof", Arrays(values), artifacts))["score"]


def save_model(artifacts: Artifacts, name: str, arrays: Arrays, info: dict[str, Any], overwrite: bool) -> float | None:
    """Return the score. What is unusable is refused; what only looks wrong is saved with a warning."""
    shelf = Shelf(artifacts)
    shelf.require_free(name, overwrite)
    first_fold = require_valid(name, arrays, artifacts)
    unvalidated = artifacts.folds.numbers < 0
    oof = np.where(unvalidated[:, None], np.nan, arrays.oof) if unvalidated.any() else arrays.oof
    arrays = replace(arrays, oof=oof, folds=other_folds(arrays.folds, artifacts.folds.numbers))
    viewer = Viewer(artifacts, artifacts.metric.space(artifacts.task, oof.shape[1]))
    seen = viewer.glimpse(name, arrays, info)
    for finding in check_model(seen, viewer):
        warn(finding.message + (" Blends will leave it out." if finding.action == "left out" else ""))
    info = {
        "versions": footers.versions(),
        **info,
        "first_fold": first_fold,
        **footers.scores(artifacts, oof, first_fold),
    }
    try:
        shelf.write(shelf.path(name), arrays, info, overwrite)
    except FileExistsError:
        raise already_saved(repr(name)) from None
    write_sample(shelf.path(name), seen, artifacts)
    return info["score"]


def save_fold(
    artifacts: Artifacts, name: str, fold: int, arrays: Arrays, info: dict[str, Any], overwrite: bool
) -> None:
    shelf = Shelf(artifacts)
    rows = artifacts.train_rows.take(np.flatnonzero(artifacts.folds.numbers == fold)[: len(arrays.oof)])
    require_usable(f"{name!r} (fold {fold})", arrays.oof, rows, artifacts)
    if arrays.test is not None:
        require_usable(f"{name!r} (test, fold {fold})", arrays.test, artifacts.test_rows, artifacts)
    info = {"versions": footers.versions(), **info, "written_ns": time.time_ns(), "process": _process()}
    try:
        shelf.write(shelf.part_path(name, fold), arrays, info, overwrite, rows)
    except FileExistsError:
        raise already_saved(f"Fold {fold} of {name!r}") from None


def assemble(artifacts: Artifacts, name: str, overwrite: bool) -> tuple[bool, float | None]:
    """Publish the model if every fold of one run is there. Return whether it was, and its score."""
    parts = complete(artifacts, open_folds(artifacts, name))
    if parts is None:
        return _replace_leftovers(artifacts, name)
    if conflict := conflict_between(name, parts):
        warn(conflict)
        return False, None
    shelf = Shelf(artifacts)
    try:
        score = save_model(artifacts, name, *join(artifacts, name, parts), overwrite)
    except BlendError:
        # Another process that saved the last fold at the same moment may have got there first.
        if shelf.path(name).exists() and (not overwrite or not shelf.saved_folds(name)):
            return True, shelf.open(shelf.path(name)).info["score"]
        raise
    if early := _possible_leftovers(parts):
        warn(
            f"{name!r} was completed with fold {listed(early)}, saved before its fold 0. If that was another run's, "
            "save it again with overwrite=True. Give each run its own params= to keep them apart."
        )
        _set_aside(shelf, name, parts)
    else:
        shelf.drop_parts(name)
    return True, score


def _possible_leftovers(parts: Parts) -> list[int]:
    """The last folds, if they were there before a loop from fold 0 reached them.

    They are either a faster script's share of this run or left from an earlier run, and only what is saved
    next can tell which. Folds from `fit` are told apart by their signature instead.
    """
    if any(part.info.get("signature") for part in parts.values()):
        return []
    times = [parts[fold].info.get("written_ns", 0) for fold in sorted(parts)]
    early = [fold for fold, written in enumerate(times) if written < times[0]]
    if not early or early != list(range(early[0], len(times))):
        return []
    return early if _in_order(parts, range(early[0])) else []


def _in_order(parts: Parts, folds: Iterable[int]) -> bool:
    times = [parts[fold].info.get("written_ns", 0) for fold in folds]
    return times == sorted(times)


def _joined_folder(shelf: Shelf, name: str) -> Path:
    return shelf.part_path(name, 0).parent / "joined"


def _set_aside(shelf: Shelf, name: str, parts: Parts) -> None:
    """Out of the next run's way, but at hand in case the loop goes on."""
    folder = _joined_folder(shelf, name)
    # Another process may have published and dropped the same parts.
    with suppress(FileNotFoundError):
        folder.mkdir(exist_ok=True)
        for part in parts.values():
            part.file.path.replace(folder / part.file.path.name)


def _replace_leftovers(artifacts: Artifacts, name: str) -> tuple[bool, float | None]:
    """If the loop went on to save all the folds that `_possible_leftovers` named, publish the model with those."""
    shelf = Shelf(artifacts)
    folder = _joined_folder(shelf, name)
    joined = complete(artifacts, open_folds(artifacts, name, folder)) if folder.is_dir() else None
    if joined is None or not shelf.path(name).exists():
        return False, None
    early, again = _possible_leftovers(joined), open_folds(artifacts, name)
    parts = {**joined, **again}
    if not early or sorted(again) != early or not _in_order(again, early) or conflict_between(name, parts):
        return False, None
    if shelf.open(shelf.path(name)).info["digest"] != join(artifacts, name, joined)[0].digest:
        return False, None
    score = save_model(artifacts, name, *join(artifacts, name, parts), True)
    if parts[early[0] - 1].info.get("process") == _process():
        shelf.drop_parts(name)
    else:
        # They may instead be the faster script's share of the next run, so they stay for that run too.
        warn(f"{name!r} now has the new fold {listed(early)}. If this is a new run, save its other folds too.")
        shutil.rmtree(folder, ignore_errors=True)
    return True, score


def _process() -> str:
    return f"{_IMPORTED_NS}-{os.getpid()}"
