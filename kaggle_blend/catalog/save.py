"""Saving predictions, whole or a fold at a time. They go one way: read and aligned, validated, written."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.audit.feature_sample import feature_sample
from kaggle_blend.audit.sample import RowSampler
from kaggle_blend.audit.single_model import check_model, other_folds
from kaggle_blend.audit.stored_sample import write_sample
from kaggle_blend.audit.validation import check_usable, check_valid
from kaggle_blend.catalog.audit import other_folds_finding
from kaggle_blend.catalog.fold_parts import Parts, complete, conflict_between, join, open_folds
from kaggle_blend.catalog.read_given import GivenModel, read_given, read_model
from kaggle_blend.errors import BlendError, BlendNotice, format_list, warn
from kaggle_blend.importers.align import Split
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.models import ModelStore, PredictionSet, already_saved
from kaggle_blend.store.provenance import provenance

_IMPORTED_NS = time.time_ns()


def check_note(note: object) -> None:
    if not isinstance(note, str | None):
        raise BlendError(f"note= must be text, not a {type(note).__name__}. Convert it with str().")


def experiment_info(params: Mapping[str, Any] | None, seconds: float | None, note: str | None) -> dict[str, Any]:
    check_note(note)
    return {"params": {str(key): value for key, value in (params or {}).items()}, "seconds": seconds, "note": note}


def save_given(
    artifacts: Artifacts, name: str, given: GivenModel, info: dict[str, Any], overwrite: bool
) -> float | None:
    ModelStore(artifacts).check_free(name, overwrite)
    arrays = read_model(artifacts, name, given)
    if given.fold is None:
        return save_model(artifacts, name, arrays, info, overwrite)
    save_fold(artifacts, name, given.fold, arrays, info | {"keep_folds": given.keep_folds}, overwrite)
    return assemble(artifacts, name, overwrite)[1]


def score_given(artifacts: Artifacts, oof: Any) -> float:
    artifacts.check_metric()
    values = read_given(artifacts, "oof", oof, Split.oof(artifacts))[0]
    return model_info.scores(artifacts, values, check_valid("oof", PredictionSet(values), artifacts))["score"]


def save_model(
    artifacts: Artifacts, name: str, arrays: PredictionSet, info: dict[str, Any], overwrite: bool
) -> float | None:
    """Return the score. What is unusable is refused; what only looks wrong is saved with a warning."""
    store = ModelStore(artifacts)
    store.check_free(name, overwrite)
    first_fold = check_valid(name, arrays, artifacts)
    unvalidated = artifacts.folds.numbers < 0
    if artifacts.folds.in_time_order and _are_predictions(arrays.oof[unvalidated]):
        info = info | {model_info.COVERS_START: True}
    if unvalidated.any():
        oof = np.where(unvalidated[:, None], np.nan, arrays.oof)
    else:
        oof = arrays.oof
    arrays = replace(arrays, oof=oof, folds=other_folds(arrays.folds, artifacts.folds.numbers))
    sampler = RowSampler(artifacts, artifacts.task.prediction.for_width(oof.shape[1]))
    seen = sampler.row_sample(name, arrays, info)
    findings = check_model(seen, sampler)
    if (by_folds := other_folds_finding(artifacts, name, arrays.folds)).action == "left out":
        findings.append(by_folds)
    for finding in findings:
        if finding.action == "repaired":
            warn(finding.message, BlendNotice)
        elif finding.action == "left out":
            warn(f"{finding.message} Blends will leave it out.")
        else:
            warn(finding.message)
    info = {
        **_with_provenance(info),
        "first_fold": first_fold,
        **model_info.scores(artifacts, oof, first_fold),
    }
    try:
        store.write(store.path(name), arrays, info, overwrite)
    except FileExistsError:
        raise already_saved(repr(name)) from None
    write_sample(store.path(name), arrays.digest, seen, sampler)
    # Made now, once, so that the first blend need not read the data.
    feature_sample(sampler)
    return info["score"]


def _are_predictions(values: np.ndarray) -> bool:
    """And not gaps, or the zeros that an array started with."""
    return bool(values.size and np.isfinite(values).all() and np.ptp(values, axis=0).any())


def save_fold(
    artifacts: Artifacts, name: str, fold: int, arrays: PredictionSet, info: dict[str, Any], overwrite: bool
) -> None:
    store = ModelStore(artifacts)
    rows = artifacts.train_rows.take(np.flatnonzero(artifacts.folds.numbers == fold)[: len(arrays.oof)])
    check_usable(f"{name!r} (fold {fold})", arrays.oof, rows, artifacts)
    if arrays.test is not None:
        check_usable(f"{name!r} (test, fold {fold})", arrays.test, artifacts.test_rows, artifacts)
    info = {**_with_provenance(info), "written_ns": time.time_ns(), "process": _process()}
    try:
        store.write(store.part_path(name, fold), arrays, info, overwrite, rows)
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
    store = ModelStore(artifacts)
    try:
        score = save_model(artifacts, name, *join(artifacts, name, parts), overwrite)
    except BlendError:
        # Another process that saved the last fold at the same moment may have got there first.
        if store.path(name).exists() and (not overwrite or not store.saved_folds(name)):
            return True, store.open(store.path(name)).info.score
        raise
    if early := _possible_leftovers(parts):
        warn(
            f"{name!r} was completed with fold {format_list(early)}, saved before its fold 0. "
            "If that was another run's, save it again with overwrite=True. "
            "Give each run its own params= to keep them apart."
        )
        _set_aside(store, name, parts)
    else:
        store.drop_parts(name)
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
    if _in_order(parts, range(early[0])):
        return early
    return []


def _in_order(parts: Parts, folds: Iterable[int]) -> bool:
    times = [parts[fold].info.get("written_ns", 0) for fold in folds]
    return times == sorted(times)


def _joined_folder(store: ModelStore, name: str) -> Path:
    return store.part_path(name, 0).parent / "joined"


def _set_aside(store: ModelStore, name: str, parts: Parts) -> None:
    """Out of the next run's way, but at hand in case the loop goes on."""
    folder = _joined_folder(store, name)
    # Another process may have published and dropped the same parts.
    with suppress(FileNotFoundError):
        folder.mkdir(exist_ok=True)
        for part in parts.values():
            part.file.path.replace(folder / part.file.path.name)


def _replace_leftovers(artifacts: Artifacts, name: str) -> tuple[bool, float | None]:
    """If the loop went on to save all the folds that `_possible_leftovers` named, publish the model with those."""
    store = ModelStore(artifacts)
    folder = _joined_folder(store, name)
    joined = None
    if folder.is_dir():
        joined = complete(artifacts, open_folds(artifacts, name, folder))
    if joined is None or not store.path(name).exists():
        return False, None
    early, again = _possible_leftovers(joined), open_folds(artifacts, name)
    parts = {**joined, **again}
    if not early or sorted(again) != early or not _in_order(again, early) or conflict_between(name, parts):
        return False, None
    if store.open(store.path(name)).info.digest != join(artifacts, name, joined)[0].digest:
        return False, None
    score = save_model(artifacts, name, *join(artifacts, name, parts), True)
    if parts[early[0] - 1].info.get("process") == _process():
        store.drop_parts(name)
    else:
        # They may instead be the faster script's share of the next run, so they stay for that run too.
        warn(f"{name!r} now has the new fold {format_list(early)}. If this is a new run, save its other folds too.")
        shutil.rmtree(folder, ignore_errors=True)
    return True, score


def _with_provenance(info: dict[str, Any]) -> dict[str, Any]:
    """Imported models and joined folds were made elsewhere, and come with their own."""
    if "versions" in info:
        return info
    return provenance() | info


def _process() -> str:
    return f"{_IMPORTED_NS}-{os.getpid()}"
