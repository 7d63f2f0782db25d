"""A model's saved folds: whether they are of one run, and the model that they make. Nothing here writes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kaggle_blend.audit.validation import check_valid
from kaggle_blend.errors import format_list
from kaggle_blend.findings import InputError
from kaggle_blend.folds import REFIT
from kaggle_blend.store import model_info
from kaggle_blend.store.artifacts import Artifacts
from kaggle_blend.store.kept import CUT_SHORT, KEPT_FILES
from kaggle_blend.store.model_info import ModelInfo
from kaggle_blend.store.models import ModelStore, PredictionSet, StoredModel

Parts = Mapping[int, StoredModel]
# Entries of `params` that tell of one fold, not of the run's settings.
_OF_ONE_FOLD = re.compile(r"(^|_)(fold|best|score|seconds|device|gpu)($|_)", re.IGNORECASE)


@dataclass(frozen=True)
class JoinedFolds:
    """All the folds of one run, as a model that is not stored."""

    name: str
    info: ModelInfo
    arrays: PredictionSet

    def read(self) -> PredictionSet:
        return self.arrays

    def read_test(self, columns: slice) -> np.ndarray:
        assert self.arrays.test is not None
        return self.arrays.test[:, columns]


def joined_folds(artifacts: Artifacts, name: str) -> JoinedFolds | None:
    """None while folds are missing. Raises InputError if they are all there and make no model."""
    parts = complete(artifacts, open_folds(artifacts, name))
    if parts is None:
        return None
    if conflict := conflict_between(name, parts):
        raise InputError("unfinished", conflict)
    arrays, info = join(artifacts, name, parts)
    first_fold = check_valid(name, arrays, artifacts)
    last = parts[artifacts.folds.count - 1].info
    stored = {key: last[key] for key in ("fingerprints", "columns", "classes", "ids", "own_folds", "saved")}
    facts = {
        "parts": ["oof"] if arrays.test is None else ["oof", "test"],
        "digest": arrays.digest,
        "first_fold": first_fold,
        "fingerprints": artifacts.manifest.fingerprints,
    }
    footer = stored | info | facts | model_info.scores(artifacts, arrays.oof, first_fold)
    return JoinedFolds(name, ModelInfo.from_footer(footer), arrays)


def open_folds(artifacts: Artifacts, name: str, folder: Path | None = None) -> dict[int, StoredModel]:
    """The sound ones among a model's saved folds, in their usual folder or in `folder`."""
    model_store, found = ModelStore(artifacts), {}
    for fold in range(REFIT, artifacts.folds.count):
        path = model_store.part_path(name, fold)
        with suppress(InputError):
            part = model_store.open(folder / path.name if folder else path)
            if part.info["fingerprints"]["folds"] == artifacts.manifest.fingerprints["folds"]:
                found[fold] = part
    return found


def complete(artifacts: Artifacts, parts: Parts) -> Parts | None:
    """The parts that the model needs, if none is missing."""
    has_refit = any(part.info.get("refit") for fold, part in parts.items() if fold != REFIT)
    needed = range(REFIT if has_refit else 0, artifacts.folds.count)
    if all(fold in parts for fold in needed):
        return {fold: parts[fold] for fold in needed}
    return None


def fold_results(parts: Parts) -> list[dict[str, Any]]:
    """What each fold reported, in their order."""
    return [parts[fold].info.get("result", {}) for fold in sorted(parts) if fold != REFIT]


def conflict_between(name: str, parts: Parts) -> str | None:
    """A message, if the parts are seen to be of more than one run."""
    newest = max(parts, key=lambda fold: parts[fold].info.get("written_ns", 0))
    compared: dict[str, dict[int, Any]] = {
        "model, settings or features": {fold: part.info.get("signature") for fold, part in parts.items()}
    }
    given = {fold: part.info["params"] for fold, part in parts.items() if part.info.get("params")}
    for key in dict.fromkeys(key for params in given.values() for key in params):
        values = {fold: re.sub(r" at 0x\w+", "", repr(params.get(key))) for fold, params in given.items()}
        differs_in_each = len(set(values.values())) >= max(3, len(parts) - 1)
        if not (differs_in_each or _OF_ONE_FOLD.search(key) or parts[newest].info.get("signature")):
            compared[f"params[{key!r}]"] = values
    for what, values in compared.items():
        reference = newest if newest in values else max(values)
        if others := ["refit" if fold == REFIT else fold for fold in values if values[fold] != values[reference]]:
            return (
                f"The folds of {name!r} are of different runs, so they are not joined: fold {format_list(others)} had "
                f"other {what} than the latest. Run those again with overwrite=True, or remove {name!r}."
            )
    return None


def join(artifacts: Artifacts, name: str, parts: Parts) -> tuple[PredictionSet, dict[str, Any]]:
    """The predictions of a complete set of parts, and how they were made."""
    folds = range(artifacts.folds.count)
    read = {fold: part.read() for fold, part in parts.items()}
    tests = [test for fold in folds if (test := read[fold].test) is not None]
    if len({read[fold].oof.shape[1] for fold in folds}) > 1 or len(tests) not in (0, len(folds)):
        raise InputError(
            "wrong-shape",
            f"The folds of {name!r} differ in their columns, or only some have test predictions. Save them alike.",
        )
    dtype = np.result_type(*(read[fold].oof for fold in folds))
    oof = np.full((artifacts.train_rows.count, read[0].oof.shape[1]), np.nan, dtype)
    for fold in folds:
        oof[artifacts.folds.numbers == fold] = read[fold].oof
    test = read[REFIT].test if REFIT in read else None
    if test is None and tests:
        test = artifacts.task.prediction.average(tests).astype(dtype)
    keep_folds = any(part.info.get("keep_folds") for part in parts.values())
    last = parts[folds[-1]].info
    seconds = [part.info["seconds"] for part in parts.values()]
    info: dict[str, Any] = {
        key: last[key] for key in (*model_info.EXPERIMENT_KEYS, "signature", "trial", "notes", "made_by") if key in last
    }
    # A note may have been given to only one of the calls.
    if notes := [note for part in parts.values() if (note := part.info.get("note"))]:
        info["note"] = last.get("note") or notes[-1]
    if any(results := fold_results(parts)):
        info["fold_results"] = results
    testing = [REFIT] if REFIT in parts else folds
    if all(KEPT_FILES in parts[fold].info for fold in testing):
        info[KEPT_FILES] = [file for fold in testing for file in parts[fold].info[KEPT_FILES]]
    if stopped := {key: report for part in parts.values() for key, report in part.info.get(CUT_SHORT, {}).items()}:
        info[CUT_SHORT] = stopped
    info["seconds"] = None if None in seconds else sum(seconds)
    return PredictionSet(oof, test, None, np.array(tests) if keep_folds and tests else None), info
