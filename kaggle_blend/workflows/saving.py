"""Checking predictions and saving them, whole or a fold at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kaggle_blend.audit.alone import judge_alone, other_folds
from kaggle_blend.audit.glimpse import Viewer
from kaggle_blend.audit.validity import require_usable, require_valid
from kaggle_blend.errors import BlendError, counted, listed, warn
from kaggle_blend.finding import Fault
from kaggle_blend.folds import REFIT
from kaggle_blend.store import footers
from kaggle_blend.store.aligning import Part
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.interpreting import Hints, interpret
from kaggle_blend.store.models import Arrays, Shelf, StoredModel, already_saved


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
    return Part(f"fold {fold}", artifacts.train_rows.take(rows), None, artifacts.truth.y[rows]), rows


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
    for finding in judge_alone(viewer.glimpse(name, arrays), arrays, viewer):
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
    return info["score"]


def save_fold(
    artifacts: Artifacts, name: str, fold: int, arrays: Arrays, info: dict[str, Any], overwrite: bool
) -> None:
    shelf = Shelf(artifacts)
    rows = artifacts.train_rows.take(np.flatnonzero(artifacts.folds.numbers == fold)[: len(arrays.oof)])
    require_usable(f"{name!r} (fold {fold})", arrays.oof, rows, artifacts)
    if arrays.test is not None:
        require_usable(f"{name!r} (test, fold {fold})", arrays.test, artifacts.test_rows, artifacts)
    try:
        shelf.write(shelf.part_path(name, fold), arrays, {"versions": footers.versions(), **info}, overwrite, rows)
    except FileExistsError:
        raise already_saved(f"Fold {fold} of {name!r}") from None


def open_folds(artifacts: Artifacts, name: str) -> dict[int, StoredModel]:
    """The sound ones among a model's saved folds."""
    shelf, found = Shelf(artifacts), {}
    for fold in range(REFIT, artifacts.folds.count):
        with suppress(Fault):
            part = shelf.open(shelf.part_path(name, fold))
            if part.info["fingerprints"]["folds"] == artifacts.manifest.fingerprints["folds"]:
                found[fold] = part
    return found


def assemble(artifacts: Artifacts, name: str, overwrite: bool) -> tuple[bool, float | None]:
    """Publish the model if every fold is there. Return whether it was, and its score."""
    parts = open_folds(artifacts, name)
    count = artifacts.folds.count
    shelf = Shelf(artifacts)
    first = REFIT if any(part.info.get("refit") for part in parts.values()) else 0
    if any(fold not in parts for fold in range(first, count)):
        return False, None
    if len({part.info.get("signature") for part in parts.values()}) > 1:
        warn(f"The folds of {name!r} were made with different settings or features. If that is a slip, fit it again.")
    try:
        read = {fold: part.read() for fold, part in parts.items()}
        arrays = _joined(artifacts, name, read, any(p.info.get("keep_folds") for p in parts.values()))
        last = parts[count - 1].info
        seconds = [part.info["seconds"] for part in parts.values()]
        info = {key: last[key] for key in ("params", "versions", "signature", "trial") if key in last}
        score = save_model(
            artifacts, name, arrays, info | {"seconds": None if None in seconds else sum(seconds)}, overwrite
        )
    except BlendError:
        # Another process that saved the last fold at the same moment may have got there first.
        if shelf.path(name).exists() and (not overwrite or not shelf.saved_folds(name)):
            return True, shelf.open(shelf.path(name)).info["score"]
        raise
    shelf.drop_parts(name)
    return True, score


def _joined(artifacts: Artifacts, name: str, read: dict[int, Arrays], keep_folds: bool) -> Arrays:
    folds = range(artifacts.folds.count)
    tests = [test for fold in folds if (test := read[fold].test) is not None]
    if len({read[fold].oof.shape[1] for fold in folds}) > 1 or len(tests) not in (0, len(folds)):
        raise BlendError(
            f"The folds of {name!r} differ in their columns, or only some have test predictions. Save them alike."
        )
    oof = np.full((artifacts.train_rows.count, read[0].oof.shape[1]), np.nan, read[0].oof.dtype)
    for fold in folds:
        oof[artifacts.folds.numbers == fold] = read[fold].oof
    test = read[REFIT].test if REFIT in read else None
    if test is None and tests and artifacts.metric.in_log_space:
        test = np.expm1(np.log1p(np.maximum(tests, 0)).mean(axis=0))
    elif test is None and tests:
        test = np.mean(tests, axis=0, dtype=float).astype(oof.dtype)
    return Arrays(oof, test, None, np.array(tests) if keep_folds and tests else None)
